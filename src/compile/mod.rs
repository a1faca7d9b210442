//! From a program to a [`Plan`]: fused kernels, the buffers between them, and their order.
//!
//! | folder | stage |
//! |---|---|
//! | [`graph`] | rewrites from program to program |
//! | [`fuse`] | which steps share a kernel |
//! | [`schedule`] | which axes are a kernel's lanes, and which is its loop |
//! | [`kernel`] | scalar code: its instructions, its builder and the elementary functions |
//! | [`plan`] | launches and buffers |
//!
//! [`PIPELINE`] lists the passes in order. Back ends differ only in the [`Target`] that they pass.

mod access;
mod affine;
pub(crate) mod costs;
mod decisions;
mod fuse;
mod graph;
mod kernel;
mod options;
mod ownership;
mod pipeline;
mod place;
mod plan;
mod schedule;
mod target;
#[cfg(test)]
mod tests;
mod threshold;
#[cfg(test)]
pub(crate) mod trial;

pub(crate) use affine::Affine;
pub(crate) use graph::simplify;
pub(crate) use kernel::{Access, Instruction, Kernel, Mapping, Op, Reg, Span, Table};
#[cfg(test)]
pub(crate) use options::Options;
pub(crate) use options::check_environment;
pub(crate) use pipeline::{PIPELINE, compile};
use place::Place;
pub(crate) use place::Slot;
pub(crate) use plan::{
    Executor, Launch, Lines, Location, MatMul, Plan, RadixSort, Scatter, Speeds, Tiles, Work,
};
pub(crate) use target::Target;
use threshold::Threshold;
