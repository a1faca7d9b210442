//! The time that scalar code takes on a processor, for any way of laying its axes over loops and vectors.

use crate::compile::affine::{AxisSet, coalesce};
use crate::compile::kernel::dependences;
use crate::compile::{Affine, Instruction, Kernel, Mapping, Op, costs};
use crate::ir::{DType, Shape};

/// The narrowest vector.
const LEAST_BYTES: usize = 16;
/// The inner axes of a [`Mapping`] have up to this many lanes in all.
const INNER_LANES: usize = 256;
/// A row up to this long is not worth a call.
const SHORT_ROW: usize = 64;

/// All that the time of some code depends on. Its axes are some lanes, and then the trips of a loop.
#[derive(Clone)]
pub(super) struct Counts {
    pub lane_bytes: usize,
    /// The cost of the arithmetic that varies along each set of axes.
    pub arithmetic: Vec<(AxisSet, usize)>,
    pub transfers: Vec<Transfer>,
}

/// A load or a store.
#[derive(Clone)]
pub(super) struct Transfer {
    /// That of its instruction.
    pub position: usize,
    pub index: Affine,
    /// The bytes of an element, and those between the first and the last that it touches.
    pub bytes: usize,
    pub span: usize,
    /// The axes along which it is repeated, and those along which a computed index varies.
    pub axes: AxisSet,
    pub indexed_by: AxisSet,
    pub count: usize,
}

impl Transfer {
    /// One with no computed index, over a box of `extents`.
    pub fn plain(index: Affine, dtype: DType, extents: &[usize]) -> Self {
        let ((least, greatest), bytes) = (index.range(extents), dtype.bytes());
        let (span, axes, indexed_by) =
            ((greatest - least) as usize * bytes, index.axes(), AxisSet::NONE);
        Self { position: usize::MAX, index, bytes, span, axes, indexed_by, count: 1 }
    }

    pub fn is_gathered_along(&self, axis: usize) -> bool {
        self.index.stride(axis).abs() > 1 || self.indexed_by.has(axis)
    }
}

impl Counts {
    /// From an instruction's position and the axes along which it varies, `repeats` gives the axes along which
    /// it is repeated, and how often it runs at each point of those.
    pub fn new(
        instructions: &[Instruction],
        extents: &[usize],
        repeats: impl Fn(usize, AxisSet) -> (AxisSet, usize),
    ) -> Self {
        // Integers are divided as `f64`s.
        let size = |instruction: &Instruction| match instruction {
            Instruction { op: Op::Div, dtype: DType::I32, .. } => 8,
            _ => instruction.dtype.bytes(),
        };
        let lane_bytes = instructions.iter().map(size).fold(4, usize::max);
        let mut counts = Self { lane_bytes, arithmetic: Vec::new(), transfers: Vec::new() };
        let dependences = dependences(instructions);
        for (position, Instruction { op, args, dtype, .. }) in instructions.iter().enumerate() {
            let (axes, count) = repeats(position, dependences[position]);
            match op.access() {
                _ if count == 0 => {}
                Some(access) => counts.transfers.push(Transfer {
                    position,
                    axes,
                    indexed_by: match op.reach() {
                        0 => AxisSet::NONE,
                        _ => dependences[args[0].index()],
                    },
                    count,
                    ..Transfer::plain(access.index.clone(), *dtype, extents)
                }),
                None => counts.add_arithmetic(axes, count * costs::arithmetic(op)),
            }
        }
        counts
    }

    pub fn of(kernel: &Kernel) -> Self {
        let (repeats, trip) = (kernel.usual_repeats(), kernel.lanes.len());
        Self::new(&kernel.instructions, &kernel.extents(), |position, axes| {
            match kernel.body.contains(&position) {
                true => (axes | AxisSet::only(trip), repeats[position] / kernel.trips.max(1)),
                false => (axes.iter().filter(|&axis| axis != trip).collect(), repeats[position]),
            }
        })
    }

    fn add_arithmetic(&mut self, axes: AxisSet, cost: usize) {
        match self.arithmetic.iter_mut().find(|(known, _)| *known == axes) {
            Some((_, total)) => *total += cost,
            None => self.arithmetic.push((axes, cost)),
        }
    }

    /// The same over new axes, given each old coordinate in terms of them.
    pub fn substitute(&self, coordinates: &[Affine]) -> Self {
        let moved = |transfer: &Transfer| Transfer {
            index: transfer.index.substitute(coordinates),
            axes: transfer.axes.substitute(coordinates),
            indexed_by: transfer.indexed_by.substitute(coordinates),
            ..*transfer
        };
        let arithmetic = self.arithmetic.iter();
        Self {
            lane_bytes: self.lane_bytes,
            arithmetic: arithmetic.map(|&(axes, n)| (axes.substitute(coordinates), n)).collect(),
            transfers: self.transfers.iter().map(moved).collect(),
        }
    }

    /// The time of a call, with its lanes coalesced and its vectors along the best axis.
    pub fn least_time(&self, lanes: &[usize], trips: usize, widest: usize) -> usize {
        let indices = Vec::from_iter(self.transfers.iter().map(|transfer| &transfer.index));
        let (lanes, mut merge) = coalesce(lanes, &indices);
        merge.push(Affine::along(lanes.len(), 1));
        let merged = self.substitute(&merge);
        let time = |axis| merged.time(&lanes, trips, axis, widest);
        (0..lanes.len()).map(|axis| time(Some(axis))).min().unwrap_or_else(|| time(None))
    }

    /// The size of the vectors along an axis of this length, if none is larger than `widest`.
    pub fn vector_bytes(&self, length: usize, widest: usize) -> usize {
        (length * self.lane_bytes).next_power_of_two().clamp(LEAST_BYTES, widest)
    }

    /// The time with vectors of up to `widest` bytes along a lane axis, which only scalar code lacks.
    pub fn time(
        &self,
        lanes: &[usize],
        trips: usize,
        along: Option<usize>,
        widest: usize,
    ) -> usize {
        // No index moves along the axis after the trips.
        let (trip, axis) = (lanes.len(), along.unwrap_or(lanes.len() + 1));
        let length = along.map_or(1, |axis| lanes[axis]);
        let width = (self.vector_bytes(length, widest) / self.lane_bytes).min(length);
        let gathers =
            |transfer: &Transfer| transfer.axes.has(trip) && transfer.index.stride(axis).abs() > 1;
        let side_by_side =
            if self.transfers.iter().any(gathers) { 1 } else { Mapping::MOST_VECTORS };
        let vectors = length.div_ceil(width);
        let blocks = vectors.div_ceil(side_by_side);
        // The vectors of a block share what does not vary along them.
        let copies = |axes: AxisSet| if axes.has(axis) { vectors } else { blocks };

        let (row_axis, inner) = loops(lanes, axis);

        // The time of a row: outside the loop, and on each trip.
        let mut times = [0_usize; 2];
        let mut add = |axes: AxisSet, time: usize| times[usize::from(axes.has(trip))] += time;
        for &(axes, cost) in &self.arithmetic {
            add(axes, costs::side_by_side(cost, copies(axes), blocks));
        }
        for transfer @ Transfer { index, bytes, span, axes, count, .. } in &self.transfers {
            let [apart, step] = [axis, trip].map(|axis| index.stride(axis).unsigned_abs());
            // What it passes over from one trip to the next, or from one row to the next if there is no loop.
            let gap = match trips {
                1 => row_axis
                    .map_or(0, |row| index.stride(row).unsigned_abs())
                    .saturating_sub(length),
                _ => step.saturating_sub((side_by_side * width).min(length)),
            };
            let time = match transfer.is_gathered_along(axis) {
                true => costs::lane_by_lane(length, apart * bytes, *span),
                false if trips == 1 => copies(*axes) + costs::jump(gap * bytes, *span),
                false => copies(*axes) + blocks * costs::jump(gap * bytes, *span),
            };
            add(*axes, time * count);
        }
        let in_loop = match trips {
            1 => times[1],
            _ => {
                let each = (times[1] + blocks * costs::TRIP).max(blocks * costs::LATENCY);
                each.saturating_mul(trips).saturating_add(blocks * costs::LOOP.get())
            }
        };
        let rows = lanes.iter().product::<usize>() / length;
        let calls = row_axis.into_iter().chain(inner).fold(rows, |calls, axis| calls / lanes[axis]);
        let row = in_loop.saturating_add(times[0] + blocks * costs::TRIP);
        rows.saturating_mul(row).saturating_add(calls * costs::CALL.get())
    }
}

/// The row axis and the inner axes of a [`Mapping`], given the axis of its vectors.
///
/// Short axes that come after that one are inner, so that each cache line is visited once. So are those just
/// before it, if its rows are short.
pub(super) fn loops(lanes: &[usize], vector_axis: usize) -> (Option<usize>, Shape) {
    let mut others: Shape = (0..lanes.len()).filter(|&axis| axis != vector_axis).collect();
    let (mut inner, mut count) = (Shape::new(), 1);
    while let Some(&axis) = others.last()
        && (axis > vector_axis || others.len() > 1 && lanes[vector_axis] <= SHORT_ROW)
        && count * lanes[axis] <= INNER_LANES
        && inner.len() < Mapping::MOST_INNER_AXES
    {
        count *= lanes[axis];
        inner.insert(0, axis);
        others.pop();
    }
    (others.last().copied(), inner)
}
