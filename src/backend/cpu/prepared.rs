//! Kernels that are ready to run, on either executor. This checks their bounds, and shares their
//! lanes among threads.

use super::interpreter::Code;
use super::settings::{Settings, no_executable_memory};
use super::{Operands, jit, threads};
use crate::backend::lock;
use crate::compile::{Kernel, Plan, Tiles};
use crate::error::{Error, Result};
use crate::ir::{DType, Stored, with_element};
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The size of a cache line, and of the widest vector.
pub(super) const LINE: usize = 64;

/// An executor's form of a kernel, whose lanes it has cut into independent blocks.
pub(super) trait Blocks: Send + Sync {
    fn count(&self) -> usize;

    /// The vector operations in one block, over all its trips.
    fn work(&self) -> usize;

    /// Runs some blocks in order, up to the first check that fails.
    fn run(&self, addresses: Addresses, blocks: Range<usize>) -> Result<()>;
}

/// Where each operand of a kernel starts.
///
/// Only this module makes one, for the kernel that it then runs. Every element that the kernel's accesses
/// name is in a buffer of its type, which is borrowed for as long, and exclusively if it is written.
#[derive(Clone, Copy)]
pub(super) struct Addresses<'a>(&'a [usize]);

impl Addresses<'_> {
    pub fn of(self, operand: usize) -> usize {
        self.0[operand]
    }
}

pub(super) struct Prepared {
    blocks: Box<dyn Blocks>,
    extents: Vec<Extent>,
}

/// The positions in an operand that a kernel can touch, from where the operand starts.
struct Extent {
    operand: usize,
    dtype: DType,
    least: isize,
    greatest: isize,
    is_written: bool,
}

impl Prepared {
    /// Each kernel as machine code if it can be, and otherwise for the interpreter.
    pub fn all(Plan { kernels, mappings, .. }: &Plan, settings: Settings) -> Result<Vec<Self>> {
        let natives = settings.vector_bytes.and_then(|_| jit::compile(kernels, mappings));
        if natives.is_none() && settings.is_required {
            return Err(no_executable_memory());
        }
        // All must round multiply-adds alike, or a value that is computed twice could differ from itself.
        let fuses = natives.is_some() || cfg!(any(target_feature = "fma", target_arch = "aarch64"));
        let mut natives = natives.into_iter().flatten();
        let prepare = |kernel: &Kernel| match natives.next().flatten() {
            Some(native) => {
                if settings.prints_loops {
                    let ((instructions, lanes), work) =
                        (native.inner_loop(), kernel.lane_count() * kernel.operations());
                    eprintln!(
                        "a kernel of {work} operations has an inner loop of {instructions} instructions for {lanes} lanes"
                    );
                }
                Self::new(kernel, native)
            }
            None => Self::new(kernel, Code::new(kernel, fuses)),
        };
        Ok(kernels.iter().map(prepare).collect())
    }

    /// The `blocks` must have been made from this `kernel`.
    pub fn new(kernel: &Kernel, blocks: impl Blocks + 'static) -> Self {
        Self { blocks: Box::new(blocks), extents: extents(kernel) }
    }

    pub fn run(&self, mut operands: Operands) -> Result<()> {
        let (addresses, failure) = (self.addresses(&mut operands, |_| 0), FirstFailure::default());
        // Lanes are independent, so the results do not depend on how they are shared out.
        threads::share(self.blocks.count(), self.blocks.work(), &|part| {
            failure.note(part.start, self.blocks.run(Addresses(&addresses), part));
        });
        failure.finish()
    }

    /// Where each operand starts. It panics unless all that the kernel touches is in bounds, even if an
    /// operand starts `further` on.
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
}

/// Runs some of the `kernels` in turn on each tile.
pub(super) fn run_tiles(kernels: &[Prepared], tiles: &Tiles, operands: Operands) -> Result<()> {
    let Operands { buffers, places } = operands;
    // Each operand's address, and the bytes that it moves by with each tile and with each worker.
    let mut starts = Vec::new();
    for (kernel, range) in &tiles.kernels {
        let (places, steps) = (&places[range.clone()], &tiles.steps[range.clone()]);
        let further = |operand: usize| match steps[operand] {
            [step, 0] => (tiles.count - 1) * step,
            [_, step] => (tiles.workers - 1) * step + Tiles::SLACK,
        };
        let addresses = kernels[*kernel].addresses(&mut Operands { buffers, places }, further);
        for ((address, &(slot, _)), steps) in addresses.into_iter().zip(places).zip(steps) {
            let start = if steps[1] > 0 { address.next_multiple_of(LINE) } else { address };
            starts.push((start, steps.map(|step| step * buffers[slot].dtype().bytes())));
        }
    }
    let (next, failure) = (AtomicUsize::new(0), FirstFailure::default());
    threads::each(tiles.workers, &|worker| {
        let claims = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for tile in claims.take_while(|&tile| tile < tiles.count) {
            let moved =
                starts.iter().map(|(start, steps)| start + tile * steps[0] + worker * steps[1]);
            let addresses: SmallVec<[_; 64]> = moved.collect();
            let run = |(kernel, range): &(usize, Range<usize>)| {
                let blocks = &kernels[*kernel].blocks;
                blocks.run(Addresses(&addresses[range.clone()]), 0..blocks.count())
            };
            failure.note(tile, tiles.kernels.iter().try_for_each(run));
        }
    });
    failure.finish()
}

/// The error of the earliest part that failed, which is what one thread would have met.
#[derive(Default)]
struct FirstFailure(Mutex<Option<(usize, Error)>>);

impl FirstFailure {
    fn note(&self, part: usize, outcome: Result<()>) {
        if let Err(error) = outcome {
            let mut first = lock(&self.0);
            if first.as_ref().is_none_or(|(earliest, _)| part < *earliest) {
                *first = Some((part, error));
            }
        }
    }

    fn finish(self) -> Result<()> {
        self.0.into_inner().ok().flatten().map_or(Ok(()), |(_, error)| Err(error))
    }
}

fn extents(kernel: &Kernel) -> Vec<Extent> {
    let (all, mut extents) = (kernel.extents(), Vec::new());
    for instruction in &kernel.instructions {
        let Some(access) = instruction.op.access() else { continue };
        let (least, greatest) = access.index.range(&all);
        extents.push(Extent {
            operand: access.operand,
            dtype: instruction.dtype,
            least,
            greatest: greatest + instruction.op.reach() as isize,
            is_written: instruction.op.writes(),
        });
    }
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
