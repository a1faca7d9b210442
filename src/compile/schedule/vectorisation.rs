//! Vectorisation: choosing each kernel's [`Mapping`].

use super::estimate::{Counts, loops};
use crate::compile::{Kernel, Mapping, Op, Plan, Target, costs};
use std::ops::Range;

/// A block has no more vectors than keep it within this many operations, unless they share much.
const BLOCK_OPERATIONS: usize = 1536;
/// One with a loop may have this many times as many.
const LONGER_LOOP: usize = 8;
/// A loop with no more operations than this for each carry keeps its carries within `CARRY_REGISTERS`.
const SHORT_PER_CARRY: usize = 12;
const CARRY_REGISTERS: usize = 16;

pub(crate) fn vectorise(plan: &mut Plan, target: &Target) -> bool {
    plan.mappings = plan.kernels.iter().map(|kernel| Mapping::choose(kernel, target)).collect();
    true
}

impl Mapping {
    pub(crate) fn choose(kernel: &Kernel, target: &Target) -> Self {
        let (lanes, counts) = (&kernel.lanes, Counts::of(kernel));
        let time =
            |&axis: &usize| counts.time(lanes, kernel.trips, Some(axis), target.vector_bytes);
        let vector_axis = costs::cheapest((0..lanes.len()).rev().collect(), time);
        let (row_axis, inner) = vector_axis.map(|axis| loops(lanes, axis)).unwrap_or_default();
        let length = vector_axis.map_or(1, |axis| lanes[axis]);
        let (bytes, lane_bytes) =
            (counts.vector_bytes(length, target.vector_bytes), counts.lane_bytes);
        let repeats: usize = inner.iter().map(|&axis| lanes[axis]).product();
        let work = repeats.saturating_mul(kernel.operations());

        // Each thread should have a block.
        let in_row = length.div_ceil(bytes / lane_bytes);
        let in_all = kernel.lane_count() / length / repeats * in_row;
        let threads = (in_all.saturating_mul(work) / costs::HANDOVER).clamp(1, target.threads);
        let vectors = match (in_row.min(in_all.div_ceil(threads)), vector_axis) {
            (most @ 2.., Some(axis)) => side_by_side(kernel, axis).min(most),
            _ => 1,
        };
        Self { bytes, lane_bytes, vector_axis, vectors, row_axis, inner, work }
    }
}

/// The most vectors that a block should have.
///
/// Independent vectors hide each other's latency, which is worth more than the spills that they cause.
/// They also share what does not vary, such as the values in a loop over a Jacobian's columns.
fn side_by_side(kernel: &Kernel, vector_axis: usize) -> usize {
    let Kernel { instructions, body, .. } = kernel;
    // Each lane of such an access streams through memory apart, and a processor follows few.
    let mut accesses = instructions[body.clone()].iter().filter_map(|each| each.op.access());
    if accesses.any(|access| access.index.stride(vector_axis).abs() > 1) {
        return 1;
    }
    let varies = kernel.varying(|index| index.stride(vector_axis) != 0);
    let count = |positions: Range<usize>, varying: bool| {
        positions.filter(|&at| varies[at] == varying && instructions[at].guard.is_none()).count()
    };
    let (each, shared) = (count(0..instructions.len(), true), count(body.clone(), false));
    // A short loop with many sums has little latency to hide, and spills on every trip.
    let carries = body.clone().filter(|&at| varies[at] && instructions[at].op == Op::Carry).count();
    let is_short = count(body.clone(), true) <= (SHORT_PER_CARRY * carries).min(Mapping::LONG_BODY);
    let spills = is_short && carries * Mapping::MOST_VECTORS > CARRY_REGISTERS;
    // Each trip of a recurrence waits for the one before, so only other vectors can fill the time.
    let has_loop = carries > 0 || kernel.is_ordered();
    let most = BLOCK_OPERATIONS * if has_loop { LONGER_LOOP } else { 1 };
    let fits = |&vectors: &usize| vectors * each <= most || 4 * shared >= each;
    [if spills { 2 } else { Mapping::MOST_VECTORS }, 2].into_iter().find(fits).unwrap_or(1)
}
