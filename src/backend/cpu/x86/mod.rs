//! The tuned executor: kernels as x86 machine code, for AVX2 with FMA and for AVX-512.
//!
//! ```text
//! layout (vectors and loops) → emit, arithmetic, memory (a listing) → registers → assembler
//! ```
//!
//! It computes the same bits as the interpreter, which runs the few kernels that it cannot.
#![allow(unsafe_code, reason = "it calls the code that it has written")]

mod arithmetic;
mod assembler;
mod emit;
mod frame;
mod layout;
mod listing;
mod memory;
mod registers;
#[cfg(test)]
mod tests;

use super::{Operands, threads};
use crate::compile::{Kernel, Location, Op, Tiles};
use crate::ir::{DType, Data, Shape, Stored, with_element};
use assembler::Address;
use frame::{Aligned, LINE};
use layout::Layout;
use memmap2::{Mmap, MmapMut};
use smallvec::SmallVec;
use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// The size of the widest vectors that this processor has, if it has any that the emitter writes.
pub(super) fn widest_vector() -> Option<usize> {
    use std::is_x86_feature_detected as has;
    let avx512 = has!("avx512f") && has!("avx512dq") && has!("avx512bw") && has!("avx512vl");
    (has!("avx2") && has!("fma")).then_some(if avx512 { 64 } else { 32 })
}

/// A kernel in executable memory.
pub(super) struct Native {
    pages: Arc<Mmap>,
    entry: usize,
    pool: Aligned,
    frame_bytes: usize,
    layout: Layout,
    extents: Vec<Extent>,
    /// The operations in one block, over all its trips.
    block_work: usize,
}

/// The positions in an operand that a kernel can touch, from where the operand starts.
struct Extent {
    operand: usize,
    dtype: DType,
    least: isize,
    greatest: isize,
    is_written: bool,
}

/// Each kernel, for vectors of up to `widest` bytes. There are none if the system forbids executable
/// memory, or the processor has no such vectors.
pub(super) fn compile(kernels: &[Kernel], widest: usize) -> Option<Vec<Option<Native>>> {
    widest_vector().filter(|&own| own >= widest)?;
    let mut code = Vec::new();
    let mut emit = |kernel: &Kernel| {
        let layout = Layout::new(kernel, widest)?;
        let function = emit::emit(kernel, &layout);
        code.resize(code.len().next_multiple_of(LINE), 0);
        code.extend(&function.code);
        Some((code.len() - function.code.len(), function, layout))
    };
    let functions: Vec<_> = kernels.iter().map(&mut emit).collect();
    let mut pages = MmapMut::map_anon(code.len()).ok()?;
    pages.copy_from_slice(&code);
    let pages = Arc::new(pages.make_exec().ok()?);
    let natives = functions.into_iter().zip(kernels).map(|(emitted, kernel)| {
        emitted.map(|(entry, function, layout)| Native {
            pages: pages.clone(),
            entry,
            pool: Aligned::of(&function.pool),
            frame_bytes: function.frame_bytes,
            extents: extents(kernel),
            block_work: layout.vectors * kernel.operations(),
            layout,
        })
    });
    Some(natives.collect())
}

fn extents(kernel: &Kernel) -> Vec<Extent> {
    let all: Shape = kernel.lanes.iter().copied().chain([kernel.trips]).collect();
    let accesses = kernel.instructions.iter().filter_map(|own| Some((own, own.op.access()?)));
    let mut extents: Vec<_> = accesses
        .map(|(own, access)| {
            let (least, greatest) = access.index.range(&all);
            let further = match own.op {
                Op::Gather { stride, length, .. } => (stride * (length - 1)) as isize,
                _ => 0,
            };
            let is_written = matches!(own.op, Op::Store(_));
            let (operand, dtype) = (access.operand, own.dtype);
            Extent { operand, dtype, least, greatest: greatest + further, is_written }
        })
        .collect();
    extents.sort_by_key(|extent| extent.operand);
    extents.dedup_by(|next, kept| {
        let same = (next.operand, next.dtype) == (kept.operand, kept.dtype);
        if same {
            kept.least = kept.least.min(next.least);
            kept.greatest = kept.greatest.max(next.greatest);
            kept.is_written |= next.is_written;
        }
        same
    });
    extents
}

thread_local! {
    static FRAME: RefCell<Aligned> = RefCell::default();
}

/// Returns whether every check held.
pub(super) fn run_tiles(
    natives: &[&Native],
    tiles: &Tiles,
    buffers: &mut [Cow<Data>],
    places: &[Location],
) -> bool {
    // Each operand's address, and the bytes that it moves by with each tile and with each worker.
    let mut operands = Vec::new();
    for (native, (_, own)) in natives.iter().zip(&tiles.kernels) {
        let (places, steps) = (&places[own.clone()], &tiles.steps[own.clone()]);
        let further = |operand: usize| match steps[operand] {
            [step, 0] => (tiles.count - 1) * step,
            [_, step] => (tiles.workers - 1) * step + Tiles::SLACK,
        };
        let addresses = native.addresses(&mut Operands { buffers, places }, further);
        for ((address, &(slot, _)), steps) in addresses.into_iter().zip(places).zip(steps) {
            let start = if steps[1] > 0 { address.next_multiple_of(LINE) } else { address };
            operands.push((start, steps.map(|step| step * buffers[slot].dtype().bytes())));
        }
    }
    let (next, held) = (AtomicUsize::new(0), AtomicBool::new(true));
    threads::each(tiles.workers, &|worker| {
        let claims = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for tile in claims.take_while(|&tile| tile < tiles.count) {
            let moved =
                operands.iter().map(|(start, steps)| start + tile * steps[0] + worker * steps[1]);
            let addresses: SmallVec<[_; 64]> = moved.collect();
            for (native, (_, own)) in natives.iter().zip(&tiles.kernels) {
                if !native.run_blocks(&addresses[own.clone()], 0..native.blocks()) {
                    held.store(false, Ordering::Relaxed);
                }
            }
        }
    });
    held.into_inner()
}

impl Native {
    /// Returns whether every check held.
    pub fn run(&self, operands: &mut Operands) -> bool {
        let (addresses, held) = (self.addresses(operands, |_| 0), AtomicBool::new(true));
        // Lanes are independent, so the results do not depend on how they are shared out.
        threads::share(self.blocks(), self.block_work, &|part| {
            if !self.run_blocks(&addresses, part) {
                held.store(false, Ordering::Relaxed);
            }
        });
        held.into_inner()
    }

    /// Those of all rows, with their tails.
    fn blocks(&self) -> usize {
        self.layout.outer.iter().product::<usize>()
            * self.layout.rows
            * self.layout.blocks_and_tail()
    }

    fn run_blocks(&self, addresses: &[usize], part: Range<usize>) -> bool {
        let (layout, per_row) = (&self.layout, self.layout.blocks_and_tail());
        FRAME.with_borrow_mut(|frame| {
            let frame = frame.at_least(self.frame_bytes);
            frame[word(frame::FAILED)..][..LINE / 8].fill(0);
            let mut next = part.start;
            while next < part.end {
                let (row, block, left) = (next / per_row, next % per_row, part.end - next);
                let whole_rows = (left / per_row).min(layout.rows - row % layout.rows);
                let rows = row..row + if block == 0 { whole_rows.max(1) } else { 1 };
                let blocks = block..per_row.min(block + left);
                next += rows.len() * blocks.len();
                self.call(addresses, frame, rows, blocks);
            }
            frame[word(frame::FAILED)..][..LINE / 8] == [0; LINE / 8]
        })
    }

    /// Where each operand starts. It panics unless all that the kernel touches is in bounds, even if an
    /// operand starts so much `further` on.
    fn addresses(
        &self,
        operands: &mut Operands,
        further: impl Fn(usize) -> usize,
    ) -> SmallVec<[usize; 16]> {
        let mut addresses = smallvec::smallvec![0; operands.places.len()];
        for &Extent { operand, dtype, least, greatest, is_written } in &self.extents {
            let (slot, offset) = operands.places[operand];
            let buffer = &mut operands.buffers[slot];
            let end = (offset + further(operand)) as isize + greatest;
            assert!(offset as isize + least >= 0 && end < buffer.len() as isize);
            let start = with_element!(dtype, T => match is_written {
                true => T::view_mut(buffer.to_mut()).as_mut_ptr().expose_provenance(),
                false => T::view(buffer).as_ptr().expose_provenance(),
            });
            addresses[operand] = start + offset * dtype.bytes();
        }
        addresses
    }

    /// Runs some whole rows of one position on the outer axes, or some blocks of one row.
    fn call(
        &self,
        addresses: &[usize],
        frame: &mut [u64],
        rows: Range<usize>,
        blocks: Range<usize>,
    ) {
        let layout = &self.layout;
        let (mut at, mut rest) = (layout.outer.clone(), rows.start / layout.rows);
        for coordinate in at.iter_mut().rev() {
            (*coordinate, rest) = (rest % *coordinate, rest / *coordinate);
        }
        let starts = [rows.start % layout.rows, blocks.start * layout.block_len()];
        for (axis, start) in [layout.row_axis, layout.vector_axis].into_iter().zip(starts) {
            at.get_mut(axis).into_iter().for_each(|coordinate| *coordinate = start);
        }
        for (pointer, stream) in frame[word(frame::pointer(0))..].iter_mut().zip(&layout.streams) {
            let start = stream.operand.map_or(0, |operand| addresses[operand]);
            *pointer =
                start.wrapping_add_signed(stream.index.at(&at) * stream.element_bytes) as u64;
        }
        frame[word(frame::ROWS)] = rows.len() as u64;
        frame[word(frame::BLOCKS)] = (blocks.end.min(layout.blocks()) - blocks.start) as u64;
        frame[word(frame::WITH_TAIL)] = (blocks.end > layout.blocks()).into();

        type Entry = unsafe extern "sysv64" fn(*mut u64, *const u64);
        // SAFETY: `compile` put a function of this signature at `entry`, in instructions that this
        // processor has, and the pages can no longer be written. It touches `frame_bytes` of the frame,
        // its own pool, and the elements that the kernel's accesses name for these lanes, with each
        // gather's index clamped. `addresses` found those in bounds, in buffers that the caller has
        // borrowed until it returns. Other threads run other lanes, which write no element that these read, and
        // the same one only with the same bits.
        unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(self.pages[self.entry..].as_ptr());
            entry(frame.as_mut_ptr(), self.pool.words().as_ptr());
        }
    }
}

fn word(field: Address) -> usize {
    field.displacement as usize / 8
}
