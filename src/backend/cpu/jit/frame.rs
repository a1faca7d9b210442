//! What emitted code is given: a frame of its own to write in, and a pool of constants.
//!
//! The frame starts with the fields below. Then come the streams' pointers, and then the kernel's locals
//! and the vectors that do not fit in registers.

use super::listing::Address;
use super::listing::General::Frame;
use crate::backend::cpu::prepared::LINE;
use crate::compile::Mapping;

/// How many rows to run, and whole blocks in each.
pub(super) const ROWS: Address = Address::new(Frame, 0);
pub(super) const BLOCKS: Address = Address::new(Frame, 8);
/// Whether to run the lanes after the last whole block too.
pub(super) const WITH_TAIL: Address = Address::new(Frame, 16);
pub(super) const BLOCKS_LEFT: Address = Address::new(Frame, 24);
/// Zero, or one more than the position of the check or the guard that ended the call.
pub(super) const FAILED_AT: Address = Address::new(Frame, 32);
/// The first of the counters of the inner axes.
pub(super) const INNER_LEFT: Address = Address::new(Frame, 40);
const _: () = assert!(INNER_LEFT.displacement as usize + 8 * Mapping::MOST_INNER_AXES <= LINE);
/// The lanes in which a check has failed. Their details are in [`SCRATCH`].
pub(super) const FAILED: Address = Address::new(Frame, LINE as i32);
/// A vector on its way to or from general registers.
pub(super) const SCRATCH: Address = Address::new(Frame, 2 * LINE as i32);

pub(super) fn pointer(stream: usize) -> Address {
    Address::new(Frame, (3 * LINE + 8 * stream) as i32)
}

/// Where vectors start, after this many streams.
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
