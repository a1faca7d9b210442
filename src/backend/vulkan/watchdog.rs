//! How much work goes into one submission.
//!
//! A driver resets a GPU whose submission runs for too long: after 2 s on Windows, and 2 to 10 s with
//! amdgpu. Every array on it is then lost. So work is cut into submissions that would take a slow GPU
//! about 100 ms. They follow one another with no wait, so a fast GPU loses little by that.
//!
//! The unit of work is one `f32` addition in one lane. The costs are rough, and err on the high side.

use super::product;
use super::source::WORKGROUP;
use crate::compile::{Instruction, Kernel, MatMul, Op};
use crate::ir::DType;
use std::ops::Range;
use vulkano::device::physical::PhysicalDeviceType;

/// Consumer GPUs run `f64` at 1/16 to 1/64 of the rate of `f32`.
const F64_COST: u64 = 32;
/// A division or a root takes so many operations of its type.
const DIVISION_COST: u64 = 10;
const ACCESS_COST: u64 = 48;
/// An access that depends on data misses the caches.
const GATHER_COST: u64 = 256;
/// A dispatch of fewer lanes takes as long as one of so many, since it leaves the rest idle.
const LEAST_LANES: usize = 1024;
/// What any dispatch and its barrier cost.
const DISPATCH_COST: u64 = 1_000_000;

/// The work that the slowest devices of a `kind` do in 100 ms. Software has no watchdog.
pub(super) fn submission_work(kind: PhysicalDeviceType) -> u64 {
    match kind {
        PhysicalDeviceType::Cpu => u64::MAX,
        PhysicalDeviceType::DiscreteGpu => 50_000_000_000,
        _ => 10_000_000_000,
    }
}

/// The instructions that one lane may run in a dispatch. Fewer lanes would not shorten it.
pub(super) fn lane_instructions(submission_work: u64) -> Option<usize> {
    let instructions = submission_work / LEAST_LANES as u64 / F64_COST;
    (submission_work < u64::MAX).then_some(instructions as usize)
}

fn arithmetic_cost(dtype: DType) -> u64 {
    if dtype == DType::F64 { F64_COST } else { 1 }
}

/// The work of one lane, if every guard holds.
pub(super) fn kernel_work(kernel: &Kernel) -> u64 {
    let cost = |(instruction, repeats): (&Instruction, usize)| {
        let once = match instruction.op {
            Op::Constant(_) | Op::Carry | Op::Update | Op::Last | Op::Copy => 0,
            Op::Load(_) | Op::Store(_) | Op::Lookup(_) | Op::Rotate(_) => ACCESS_COST,
            Op::Gather(..) | Op::Scatter(..) => GATHER_COST,
            Op::Read(_, span) | Op::Write(_, span) if span.length > 1 => ACCESS_COST,
            Op::Div | Op::DivAbsorbing | Op::Sqrt => {
                DIVISION_COST * arithmetic_cost(instruction.dtype)
            }
            _ => arithmetic_cost(instruction.dtype),
        };
        once * repeats as u64
    };
    kernel.instructions.iter().zip(kernel.repeats(usize::MAX)).map(cost).sum()
}

/// The work of one invocation, which has a square of entries, and loads a quarter of its side for each term.
pub(super) fn product_work(product: &MatMul, dtype: DType) -> u64 {
    let ([_, terms, _], vectors) = (product.size, product::vectors(product) as u64);
    terms as u64 * vectors * (16 * vectors * arithmetic_cost(dtype) + ACCESS_COST)
}

/// The work of an invocation that reads and moves some `entries` of a radix sort.
pub(super) fn sort_work(entries: usize) -> u64 {
    entries as u64 * (2 * ACCESS_COST + 3 * GATHER_COST)
}

/// The work of a dispatch of so many `lanes`.
pub(super) fn dispatch_work(lanes: usize, lane_work: u64) -> u64 {
    lane_work.saturating_mul(lanes.max(LEAST_LANES) as u64).saturating_add(DISPATCH_COST)
}

/// Cuts the `lanes` of a launch into ranges of whole workgroups, each of which fits a submission.
pub(super) fn split_lanes(
    lanes: usize,
    lane_work: u64,
    submission_work: u64,
) -> impl Iterator<Item = Range<usize>> {
    let fitting = submission_work.saturating_sub(DISPATCH_COST) / lane_work.max(1);
    let most = (fitting.min(u32::MAX.into()) as usize).max(LEAST_LANES) / WORKGROUP * WORKGROUP;
    (0..lanes).step_by(most).map(move |first| first..lanes.min(first + most))
}
