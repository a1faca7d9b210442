//! The tuned executor: kernels as machine code.
//!
//! ```text
//! layout (pointers and loops) → emit (a listing) → registers → bytes
//! ```
//!
//! Those stages know no instruction set. [`isa`] lists what they ask of one, and `x86` or `aarch64` provides it.
//! The code computes the same bits as the interpreter, which runs the few kernels that it cannot.
#![allow(unsafe_code, reason = "it calls the code that it has written")]

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod composed;
mod emit;
mod frame;
mod isa;
mod layout;
#[cfg_attr(target_arch = "aarch64", expect(dead_code, reason = "some kinds of operand are x86's"))]
mod listing;
mod locals;
mod pages;
mod registers;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(super) use host::widest_vector;

use super::prepared::{Addresses, Blocks, LINE};
use crate::compile::{Kernel, Mapping, Op};
use crate::error::{Error, Result};
use crate::ir::Fault;
#[cfg(target_arch = "aarch64")]
use aarch64 as host;
use frame::Aligned;
use layout::Layout;
use listing::Address;
use pages::Pages;
use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
#[cfg(target_arch = "x86_64")]
use x86 as host;

/// A kernel in executable memory.
pub(super) struct Native {
    pages: Arc<Pages>,
    entry: usize,
    pool: Aligned,
    frame_bytes: usize,
    layout: Layout,
    /// Each check's position and fault.
    checks: Vec<(usize, Fault)>,
    block_work: usize,
    loop_instructions: usize,
}

/// Each kernel, by its mapping. There are none if the system forbids executable memory, or the processor has
/// no such vectors.
pub(super) fn compile(kernels: &[Kernel], mappings: &[Mapping]) -> Option<Vec<Option<Native>>> {
    widest_vector().filter(|&widest| mappings.iter().all(|mapping| mapping.bytes <= widest))?;
    let mut code = Vec::new();
    let mut emit = |(kernel, mapping): (&Kernel, &Mapping)| {
        let layout = Layout::new(kernel, mapping)?;
        let function = emit::emit(kernel, &layout);
        code.resize(code.len().next_multiple_of(LINE), 0);
        code.extend(&function.code);
        Some((code.len() - function.code.len(), function, layout))
    };
    let functions: Vec<_> = kernels.iter().zip(mappings).map(&mut emit).collect();
    let pages = Arc::new(Pages::new(&code)?);
    let natives =
        functions.into_iter().zip(kernels).zip(mappings).map(|((emitted, kernel), mapping)| {
            emitted.map(|(entry, function, layout)| Native {
                pages: pages.clone(),
                entry,
                pool: Aligned::of(&function.pool),
                frame_bytes: function.frame_bytes,
                checks: checks(kernel),
                loop_instructions: function.loop_instructions,
                block_work: mapping.vectors * mapping.work,
                layout,
            })
        });
    Some(natives.collect())
}

fn checks(kernel: &Kernel) -> Vec<(usize, Fault)> {
    let ops = kernel.instructions.iter().map(|instruction| &instruction.op).enumerate();
    ops.filter_map(
        |(position, op)| if let Op::Check(fault) = op { Some((position, *fault)) } else { None },
    )
    .collect()
}

thread_local! {
    static FRAME: RefCell<Aligned> = RefCell::default();
}

impl Blocks for Native {
    /// Those of all rows, with their tails.
    fn count(&self) -> usize {
        self.layout.outer.iter().product::<usize>()
            * self.layout.rows
            * self.layout.blocks_and_tail()
    }

    fn work(&self) -> usize {
        self.block_work
    }

    fn run(&self, addresses: Addresses, part: Range<usize>) -> Result<()> {
        let (layout, per_row) = (&self.layout, self.layout.blocks_and_tail());
        pages::synchronise();
        FRAME.with_borrow_mut(|frame| {
            let frame = frame.at_least(self.frame_bytes);
            frame[word(frame::FAILED_AT)] = 0;
            let mut next = part.start;
            while next < part.end {
                let (row, block, left) = (next / per_row, next % per_row, part.end - next);
                let whole_rows = (left / per_row).min(layout.rows - row % layout.rows);
                let rows = row..row + if block == 0 { whole_rows.max(1) } else { 1 };
                let blocks = block..per_row.min(block + left);
                next += rows.len() * blocks.len();
                self.call(addresses, frame, rows, blocks);
                if let Some(position) = frame[word(frame::FAILED_AT)].checked_sub(1) {
                    return Err(self.failure(position as usize, frame));
                }
            }
            Ok(())
        })
    }
}

impl Native {
    /// The machine instructions of its longest innermost loop, or of all its code if it has no loop, and the lanes that one
    /// trip round that takes.
    pub fn inner_loop(&self) -> (usize, usize) {
        (self.loop_instructions, self.layout.block_len().min(self.layout.row_len))
    }

    /// The error of the instruction at `position`, in the first lane where it failed.
    fn failure(&self, position: usize, frame: &[u64]) -> Error {
        let Some((_, fault)) = self.checks.iter().find(|check| check.0 == position) else {
            return Error::guard_fired();
        };
        let words = |field: Address| bytemuck::cast_slice::<_, i32>(&frame[word(field)..]);
        let first = words(frame::FAILED).iter().position(|&failed| failed != 0);
        fault.error(words(frame::SCRATCH)[first.expect("a lane has failed")])
    }

    /// Runs some whole rows of one position on the outer axes, or some blocks of one row.
    fn call(
        &self,
        addresses: Addresses,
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
            let start = stream.operand.map_or(0, |operand| addresses.of(operand));
            *pointer =
                start.wrapping_add_signed(stream.index.at(&at) * stream.element_bytes) as u64;
        }
        frame[word(frame::ROWS)] = rows.len() as u64;
        frame[word(frame::BLOCKS)] = (blocks.end.min(layout.blocks()) - blocks.start) as u64;
        frame[word(frame::WITH_TAIL)] = (blocks.end > layout.blocks()).into();

        // SAFETY: `compile` put a function of this signature at `entry`, in instructions that this
        // processor has, and the pages can no longer be written. It touches `frame_bytes` of the frame,
        // its own pool, and the elements that the kernel's accesses name for these lanes, with each
        // index clamped to its span. `Addresses` vouches for those. Other threads run other lanes, which write
        // no element that these read, and the same one only with the same bits.
        unsafe {
            let entry =
                std::mem::transmute::<*const u8, host::Entry>(self.pages.start().add(self.entry));
            entry(frame.as_mut_ptr(), self.pool.words().as_ptr());
        }
    }
}

fn word(field: Address) -> usize {
    field.displacement as usize / 8
}
