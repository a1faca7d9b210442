//! The estimated time of a [`Schedule`]: that of each kernel which it would launch, and of the arrays between them.

use super::outline::{Outline, VECTOR_BYTES};
use super::packing::Packed;
use super::reduction::SplitAxis;
use super::{IterationSpace, Order, Packing, Schedule, Split, Sum, Tiling};
use crate::compile::schedule::Planner;
use crate::compile::schedule::estimate::{Counts, Transfer};
use crate::compile::{Affine, Mapping, costs};
use crate::ir::Shape;

impl Planner<'_> {
    pub(super) fn time(
        &self,
        space: &IterationSpace,
        outline: &Outline,
        schedule: &Schedule,
    ) -> usize {
        let packed = schedule.packing.as_ref().map(|packing| with_packing(outline, packing));
        let (outline, copying) = packed.as_ref().map_or((outline, 0), |(new, time)| (new, *time));
        let least_time = |part: IterationSpace| {
            let outline = Outline::of(&part);
            let schedules = self.candidates(&part, &outline, true);
            schedules.iter().map(|each| self.time(&part, &outline, each)).min().unwrap_or(0)
        };
        copying.saturating_add(match schedule.order {
            Order::Parallel => launch_time(&outline.counts, &outline.extents, 1),
            Order::Loop { axis, ref splits } => self.loop_time(outline, axis, splits, true),
            Order::Tiles(tiling) => self.tiles_time(outline, tiling),
            Order::InTurn(axis) => total(space.parted(axis).map(least_time)),
        })
    }

    fn loop_time(&self, outline: &Outline, axis: usize, splits: &[Split], searches: bool) -> usize {
        let cut = SplitAxis::new(&outline.extents, axis, splits);
        let parts = cut.parts.iter().map(|part| {
            let mut counts = outline.counts.substitute(&part.coordinates);
            let store =
                |sum: &Sum| Transfer::plain(cut.destination(sum, part), sum.dtype, &part.lanes);
            counts.transfers.extend(outline.sums.iter().map(store));
            launch_time(&counts, &part.lanes, part.split.trips)
        });
        let unfinished =
            outline.sums.iter().filter_map(|sum| Some((sum.clone(), cut.unfinished(sum)?)));
        total(parts).saturating_add(self.finishing_time(unfinished.collect(), searches))
    }

    /// The time to finish some sums from terms that fill these boxes. Unless it `searches` for their best
    /// schedule, it takes their terms to be loaded one by one.
    fn finishing_time(&self, sums: Vec<(Sum, &[usize])>, searches: bool) -> usize {
        let kind =
            |(sum, extents): &(Sum, &[usize])| (sum.axes(extents.len()), Shape::from(*extents));
        let firsts =
            (0..sums.len()).filter(|&i| sums[..i].iter().all(|s| kind(s) != kind(&sums[i])));
        total(firsts.map(|first| {
            let count = sums.iter().filter(|sum| kind(sum) == kind(&sums[first])).count();
            let (sum, extents) = &sums[first];
            let (outline, launch) = (Outline::finishing(sum, extents), costs::LAUNCH.get());
            let time = |order: Order| match order {
                Order::Loop { axis, splits } => self.loop_time(&outline, axis, &splits, false),
                _ => unreachable!("these are loops"),
            };
            let orders = if searches { self.loops(&outline, false) } else { Vec::new() };
            let least = orders.into_iter().map(time).min();
            let each =
                least.map_or(costs::lane_by_lane(outline.elements(), 0, 0), |time| time - launch);
            let scratch = costs::scratch(count * outline.elements() * sum.dtype.bytes());
            total([launch, each.saturating_mul(count), scratch])
        }))
    }

    fn tiles_time(&self, outline: &Outline, tiling: Tiling) -> usize {
        let Tiling { height, width, .. } = tiling;
        let ([rows, columns, batch], by_row) = tiling.axes(&outline.extents);
        // A tile's kernel has its lanes along the columns, and its loop along the rows.
        let in_tile = [Affine::along(1, 1), Affine::along(0, 1), Affine::default()];
        let mut counts = outline.counts.substitute(&by_row).substitute(&in_tile);
        let across = outline.sums.iter().filter(|sum| !sum.is_along(tiling.rows)).count();
        let (mut unfinished, growing) = (Vec::new(), across * height * width * counts.lane_bytes);
        let partials = [batch, rows.div_ceil(height), columns];
        for sum in &outline.sums {
            if sum.is_along(tiling.rows) {
                counts.transfers.push(Transfer::plain(Affine::along(0, 1), sum.dtype, &[width]));
                unfinished.push((Tiling::by_tile(sum, &by_row), &partials[..]));
            } else {
                let run = Transfer::plain(
                    Affine::new(0, [1, width as isize]),
                    sum.dtype,
                    &[width, height],
                );
                counts.transfers.push(Transfer { count: costs::sum_in_memory(growing), ..run });
            }
        }
        let run = |width: usize| counts.time(&[width], height, Some(0), VECTOR_BYTES.get());
        let rest = if columns % width > 0 { run(columns % width) } else { 0 };
        // The sums along the rows start at zero, and are added up in the end.
        let ends = across * height * (costs::lane_by_lane(width, 0, 0) + Mapping::MOST_VECTORS);
        let tile = columns / width * run(width)
            + rest
            + ends
            + (columns.div_ceil(width) + 2) * costs::TILE_CALL.get();
        // Each run of columns has operands of its own, and so has the last tile if it is shorter.
        let launches = 2 * columns.div_ceil(width) * (1 + usize::from(rows % height > 0));
        let tiles = (tile / height).saturating_mul(batch * rows);
        total([tiles, launches * costs::LAUNCH.get(), self.finishing_time(unfinished, true)])
    }
}

/// The outline once it reads copies, and the time to make those.
fn with_packing(outline: &Outline, packing: &Packing) -> (Outline, usize) {
    let (mut packed, mut time, mut bytes) = (outline.clone(), costs::LAUNCH.get(), 0);
    let loads = packed.counts.transfers.iter_mut();
    for load in loads.filter(|load| packing.loads.binary_search(&load.position).is_ok()) {
        let Packed { shape, source, index } = packing.of(&load.index, &outline.extents);
        let (elements, apart) = (shape.iter().product(), source.stride(shape.len() - 1));
        time +=
            costs::lane_by_lane(elements, apart.unsigned_abs() * load.bytes, elements * load.bytes);
        bytes += elements * load.bytes;
        (load.index, load.span) = (index, elements * load.bytes);
    }
    (packed, time + costs::scratch(bytes))
}

fn launch_time(counts: &Counts, lanes: &[usize], trips: usize) -> usize {
    counts.least_time(lanes, trips, VECTOR_BYTES.get()).saturating_add(costs::LAUNCH.get())
}

fn total(times: impl IntoIterator<Item = usize>) -> usize {
    times.into_iter().fold(0, usize::saturating_add)
}
