//! What emitted code is given: a frame of its own to write in, and a pool of constants.
//!
//! The frame starts with the fields below. Then come the streams' pointers, and then the vectors that
//! do not fit in registers.

use super::assembler::Address;
use iced_x86::Register;

/// The size of the widest vector, and of a cache line.
pub(super) const LINE: usize = 64;

/// The two arguments of a call.
pub(super) const FRAME: Register = Register::RDI;
pub(super) const POOL: Register = Register::RSI;

/// How many rows to run, and whole blocks in each.
pub(super) const ROWS: Address = Address::new(FRAME, 0);
pub(super) const BLOCKS: Address = Address::new(FRAME, 8);
/// Whether to run the lanes after the last whole block too.
pub(super) const WITH_TAIL: Address = Address::new(FRAME, 16);
pub(super) const BLOCKS_LEFT: Address = Address::new(FRAME, 24);
/// A vector in which a check that fails sets bits.
pub(super) const FAILED: Address = Address::new(FRAME, LINE as i32);
/// A vector on its way to or from general registers.
pub(super) const SCRATCH: Address = Address::new(FRAME, 2 * LINE as i32);

pub(super) fn pointer(stream: usize) -> Address {
    Address::new(FRAME, (3 * LINE + 8 * stream) as i32)
}

/// Where vectors start, after so many streams.
pub(super) fn first_slot(streams: usize) -> usize {
    (pointer(streams).displacement as usize).next_multiple_of(LINE)
}

/// Words that start on a cache line, so that no vector straddles two.
#[derive(Default)]
pub(super) struct Aligned(Vec<u64>);

impl Aligned {
    pub fn of(words: &[u32]) -> Self {
        let mut aligned = Self::default();
        bytemuck::cast_slice_mut(aligned.at_least(size_of_val(words)))[..words.len()]
            .copy_from_slice(words);
        aligned
    }

    fn start(&self) -> usize {
        self.0.as_ptr().addr().wrapping_neg() % LINE / 8
    }

    pub fn words(&self) -> &[u64] {
        &self.0[self.start()..]
    }

    pub fn at_least(&mut self, bytes: usize) -> &mut [u64] {
        self.0.resize(self.0.len().max((bytes + LINE).div_ceil(8)), 0);
        let start = self.start();
        &mut self.0[start..]
    }
}
