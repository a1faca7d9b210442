//! Choosing a group's [`Schedule`]: listing those that it could have, and estimating the time of each.
//!
//! The [costs] are those of a processor. A GPU has one candidate, in which neighbouring lanes read
//! neighbouring terms.

use super::packing::Packed;
use super::reduction::SplitAxis;
use super::{IterationSpace, Order, Packing, Schedule, Split, Sum, Tiling};
use crate::compile::affine::{AxisSet, coalesce};
use crate::compile::schedule::Planner;
use crate::compile::schedule::estimate::{Counts, Transfer};
use crate::compile::{Affine, Mapping, Op, Threshold, costs};
use crate::ir::Shape;
use std::cell::LazyCell;

/// The terms in a partial sum, unless that would make more than [`MOST_PARTIALS`] of them.
const BLOCK: Threshold = Threshold { usual: 128, small: 3 };
const LONGEST_BLOCK: usize = 4096;
const MOST_PARTIALS: usize = 1 << 22;
/// More terms than this are never stored, however costly they are to compute again.
const MOST_STORED_TERMS: Threshold = Threshold { usual: MOST_PARTIALS, small: 64 };
/// The size of the vectors that the estimates assume. It is the same on every processor, since a schedule
/// decides how a sum rounds.
const VECTOR_BYTES: Threshold = Threshold { usual: 64, small: 16 };
/// A loop is short if it has no more instructions than this for each of its sums.
const SHORT_PER_SUM: usize = 12;
/// The most rows in a tile, whose sums should stay in a cache.
const MOST_ROWS: usize = 512;
/// A subgroup's lanes take at least this many terms each, and more if there would be over `MOST_LANES` lanes.
const SUBGROUP_BLOCK: Threshold = Threshold { usual: 16, small: 2 };
const MOST_LANES: usize = 1 << 18;
/// On a GPU, an axis this long has enough lanes to lie along.
const LONG_AXIS: Threshold = Threshold { usual: 32, small: 8 };

/// An iteration space without its code.
#[derive(Clone)]
struct Outline {
    extents: Shape,
    /// Without the stores of the sums, which depend on the schedule.
    counts: Counts,
    sums: Vec<Sum>,
    instructions: usize,
}

impl Outline {
    fn of(IterationSpace { code, extents, sums }: &IterationSpace) -> Self {
        let is_counted = |position: usize| {
            code.instructions[position].guard.is_none()
                && sums.iter().all(|sum| sum.store != position)
        };
        let counts =
            Counts::new(&code.instructions, extents, |at| (is_counted(at).into(), AxisSet::NONE));
        let (extents, sums) = (extents.clone(), sums.clone());
        Self { extents, counts, sums, instructions: code.instructions.len() }
    }

    /// That of the kernel which finishes a sum, from terms that fill a box of `extents`.
    fn finishing(sum: &Sum, extents: &[usize]) -> Self {
        let terms = Affine::row_major(extents);
        let (extents, merge) = coalesce(extents, &[&terms, &sum.index]);
        let load = Transfer::plain(terms.substitute(&merge), sum.dtype, &extents);
        let (lane_bytes, arithmetic) = (sum.dtype.bytes().max(4), vec![(load.axes, 1)]);
        let sums = vec![Sum { index: sum.index.substitute(&merge), ..sum.clone() }];
        let counts = Counts { lane_bytes, arithmetic, transfers: vec![load] };
        Self { extents, counts, sums, instructions: 0 }
    }

    fn elements(&self) -> usize {
        self.extents.iter().product()
    }

    /// The lanes in a vector, and in a block of them.
    fn widths(&self) -> [usize; 2] {
        let vector = VECTOR_BYTES.get() / self.counts.lane_bytes;
        [vector, vector * Mapping::MOST_VECTORS]
    }

    /// The sums of a short loop that hide each other's latency, as a power of two. Its runs can be that much
    /// narrower, so that one pass through memory has all their carries in registers.
    fn interleaved_sums(&self) -> usize {
        match self.instructions <= SHORT_PER_SUM * self.sums.len() {
            true => 1 << self.sums.len().min(Mapping::MOST_VECTORS).ilog2(),
            false => 1,
        }
    }
}

impl Planner<'_> {
    pub(super) fn choose(&self, space: &IterationSpace, may_store_terms: bool) -> Schedule {
        let outline = LazyCell::new(|| Outline::of(space));
        let schedules = self.candidates(space, &outline, may_store_terms);
        costs::cheapest(schedules, |schedule| self.time(space, &outline, schedule))
            .expect("a group has a schedule")
    }

    fn candidates(
        &self,
        space: &IterationSpace,
        outline: &LazyCell<Outline, impl FnOnce() -> Outline>,
        may_store_terms: bool,
    ) -> Vec<Schedule> {
        let (rank, sums) = (space.extents.len(), &space.sums);
        let is_reduced = |axis: usize| sums.iter().any(|sum| sum.is_along(axis));
        let is_common = |axis: usize| sums.iter().all(|sum| sum.is_along(axis));
        let mut orders = Vec::new();
        if !(0..rank).any(is_reduced) {
            orders.push(Order::Parallel);
        } else if !self.target.vectors {
            let reduced = (0..rank).filter(|&axis| is_reduced(axis));
            let axis = reduced.max_by_key(|&axis| space.extents[axis]).expect("there is one");
            orders.push(Order::Loop { axis, splits: vec![self.split_for_gpu(outline, axis)] });
        } else {
            orders.extend(self.loops(outline, may_store_terms));
            orders.extend(self.tilings(space, outline).map(Order::Tiles));
        }
        let packings = packings(space).filter(|_| self.decisions.packing.is_allowed());
        let mut schedules = Vec::new();
        for packing in [None].into_iter().chain(packings.map(Some)) {
            let with = |order: &Order| Schedule { packing: packing.clone(), order: order.clone() };
            schedules.extend(orders.iter().map(with));
        }
        let parting = (0..rank).rfind(|&axis| is_reduced(axis) && !is_common(axis));
        schedules
            .extend(parting.map(|axis| Schedule { packing: None, order: Order::InTurn(axis) }));
        schedules
    }

    /// The terms in a partial sum.
    fn block(&self, outline: &Outline) -> usize {
        (outline.elements() / MOST_PARTIALS)
            .clamp(BLOCK.get(), LONGEST_BLOCK)
            .min(self.target.trips)
    }

    /// A loop along each reduced axis. It takes one term at a time, so that vectors lie along another axis, or
    /// a run of neighbouring terms.
    fn loops(&self, outline: &Outline, may_store_terms: bool) -> Vec<Order> {
        let (Outline { extents, sums, .. }, block) = (outline, self.block(outline));
        let may_store_terms = may_store_terms && outline.elements() <= MOST_STORED_TERMS.get();
        let [vector, widest] = outline.widths();
        let mut orders = Vec::new();
        for (axis, &terms) in extents.iter().enumerate().rev() {
            let along = sums.iter().filter(|sum| sum.is_along(axis)).count();
            if along == 0 || along < sums.len() && !may_store_terms {
                continue;
            }
            let runs = (vector.ilog2()..=(widest / outline.interleaved_sums()).ilog2()).rev();
            let runs = runs.map(|power| 1 << power).filter(|width| 2 * width <= terms);
            let whole = (may_store_terms && terms < 2 * widest).then_some(terms);
            for width in [1].into_iter().chain(runs).chain(whole) {
                let rows = terms / width;
                let splits =
                    [[rows / block, width, block], [1, width, rows % block], [1, terms % width, 1]];
                let splits = splits.into_iter().filter(|split| !split.contains(&0));
                let split =
                    |[runs, width, trips]: [_; 3]| Split { runs, width, trips, is_subgroup: false };
                orders.push(Order::Loop { axis, splits: splits.map(split).collect() });
            }
        }
        orders
    }

    /// Each pair of axes that could be the rows and the columns, if no one loop would serve all sums.
    fn tilings<'a>(
        &self,
        space: &IterationSpace,
        outline: &'a Outline,
    ) -> impl Iterator<Item = Tiling> + use<'a> {
        let (Outline { extents, sums, .. }, block) = (outline, self.block(outline));
        let can_move = |op: &Op| match op {
            Op::Check(_) | Op::Index(_) => false,
            _ => op.index().is_none_or(|index| index.strides().iter().all(|&stride| stride >= 0)),
        };
        let is_possible = extents.len() <= 3
            && space.code.instructions.iter().all(|instruction| can_move(&instruction.op));
        let axes = 0..if is_possible { extents.len() } else { 0 };
        let pairs = axes.clone().flat_map(move |rows| axes.clone().map(move |other| [rows, other]));
        let is_needed = |axis: usize| sums.iter().any(|sum| !sum.is_along(axis));
        let covers =
            |pair: &[usize; 2]| sums.iter().all(|sum| pair.iter().any(|&a| sum.is_along(a)));
        let pairs = pairs.filter(move |pair| pair.iter().copied().all(is_needed) && covers(pair));
        pairs.map(move |[rows, columns]| Tiling {
            rows,
            columns,
            height: block.min(MOST_ROWS).min(extents[rows]),
            width: outline.widths()[1].min(extents[columns]),
        })
    }

    /// One run, as wide as can be. If the terms are neighbours in memory, subgroups take them instead.
    fn split_for_gpu(&self, outline: &Outline, axis: usize) -> Split {
        let (extents, block) = (&outline.extents, self.block(outline));
        let gathered = |along: usize| {
            let terms = outline.counts.transfers.iter().map(|transfer| &transfer.index);
            terms.filter(|index| index.stride(axis) != 0 && index.stride(along).abs() > 1).count()
        };
        let is_dense = (0..extents.len()).filter(|&other| other != axis).all(|other| {
            gathered(axis) < gathered(other) + usize::from(extents[other] < LONG_AXIS.get())
        });
        let terms = extents[axis];
        if !(is_dense && terms > block && block >= BLOCK.get()) {
            let width = terms.div_ceil(block);
            return Split { runs: 1, width, trips: terms.div_ceil(width), is_subgroup: false };
        }
        // One subgroup takes them all, if that is not too slow.
        let (width, rows) = (self.target.subgroup_size, terms.div_ceil(self.target.subgroup_size));
        let block = (outline.elements() / MOST_LANES).clamp(SUBGROUP_BLOCK.get(), block);
        let runs = if rows <= BLOCK.get() { 1 } else { rows.div_ceil(block) };
        Split { runs, width, trips: rows.div_ceil(runs), is_subgroup: true }
    }

    fn time(&self, space: &IterationSpace, outline: &Outline, schedule: &Schedule) -> usize {
        let packed = schedule.packing.as_ref().map(|packing| with_packing(outline, packing));
        let (outline, copying) = packed.as_ref().map_or((outline, 0), |(new, time)| (new, *time));
        let least_time = |part: IterationSpace| {
            let outline = LazyCell::new(|| Outline::of(&part));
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

/// For each axis, the loads that its vectors would gather, and that are read more than once.
fn packings(
    IterationSpace { code, extents, .. }: &IterationSpace,
) -> impl Iterator<Item = Packing> {
    (0..extents.len()).rev().filter_map(|axis| {
        let is_packed = |&position: &usize| match &code.instructions[position].op {
            Op::Load(load) => {
                load.index.stride(axis).abs() > 1
                    && load.index.axes().iter().count() < extents.len()
            }
            _ => false,
        };
        let loads = Vec::from_iter((0..code.instructions.len()).filter(is_packed));
        (!loads.is_empty()).then_some(Packing { axis, loads })
    })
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
