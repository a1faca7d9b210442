//! From a program to a [`Plan`]: fused kernels, the buffers between them, and their order.
//!
//! ```text
//! simplify → expand → restructure → fuse (which steps share a kernel) → lower (scalar code)
//!          → schedule (lanes and loop) → tiles or bundle
//! ```
//!
//! A `scan` becomes one kernel if its lanes are independent and small (`lanes`), and otherwise a
//! repeated list of kernels (`loops`). Back ends differ only in the [`Limits`] that they pass.

mod absorb;
mod access;
mod affine;
mod bundle;
mod chains;
mod crossed;
mod draft;
mod elementary;
mod expand;
mod fuse;
mod group;
mod hopeful;
mod kernel;
mod lanes;
mod loops;
mod lower;
mod masked;
mod overwrite;
mod pieces;
mod plan;
mod planner;
mod restructure;
mod schedule;
mod simplify;
mod slots;
mod spread;
mod strands;
mod summary;
mod tiles;
mod totals;

pub(crate) use affine::Affine;
pub(crate) use kernel::{Access, Instruction, Kernel, Op, Reg, Table};
pub(crate) use plan::{
    Executor, Launch, Lines, Location, MatMul, Plan, Scatter, Slot, Tiles, Work,
};
pub(crate) use planner::compile;
pub(crate) use simplify::simplify;

/// What one kernel of a back end may do.
pub(crate) struct Limits<'a> {
    /// The most instructions in a kernel.
    pub instructions: usize,
    /// The same for a kernel that runs a long `scan`, which repays a slow compilation.
    pub loop_instructions: usize,
    /// The loads and stores at which a kernel stops growing.
    pub accesses: usize,
    /// The most trips round a kernel's loop.
    pub trips: usize,
    /// The most bindings in a kernel, and the number that a buffer takes.
    pub bindings: usize,
    pub bindings_of: &'a dyn Fn(Slot) -> usize,
    /// Whether the back end prefers to run loops in order, and has its own routines for large
    /// matrix products, sorts, scatters and Fourier transforms. If not, its launches are dear, and are
    /// bundled.
    pub in_order: bool,
    /// The neighbouring lanes that can exchange values: a power of two, and 1 if it runs in order.
    pub team: usize,
    /// The threads that may each need room for a tile. It changes no result.
    pub threads: usize,
}
