//! Choosing a group's [`Schedule`]: listing those that it could have, and taking the fastest.
//!
//! The [costs] are those of a processor. A GPU has one candidate, in which neighbouring lanes read
//! neighbouring terms.

use super::outline::Outline;
use super::{IterationSpace, Order, Packing, Schedule, Split, Tiling};
use crate::compile::schedule::Planner;
use crate::compile::{Op, Threshold, costs};

/// The terms in a partial sum, unless that would make more than [`MOST_PARTIALS`] of them.
const BLOCK: Threshold = Threshold { usual: 128, small: 3 };
const LONGEST_BLOCK: usize = 4096;
const MOST_PARTIALS: usize = 1 << 22;
/// More terms than this are never stored, however costly they are to compute again.
const MOST_STORED_TERMS: Threshold = Threshold { usual: MOST_PARTIALS, small: 64 };
/// The most rows in a tile, whose sums should stay in a cache.
const MOST_ROWS: usize = 512;
/// A tile may have this many columns, however few rows there are.
const LISTED_COLUMNS: usize = 1 << 14;
/// A subgroup's lanes take at least this many terms each, and more if there would be over `MOST_LANES` lanes.
const SUBGROUP_BLOCK: Threshold = Threshold { usual: 16, small: 2 };
const MOST_LANES: usize = 1 << 18;
/// On a GPU, an axis this long has enough lanes to lie along.
const LONG_AXIS: Threshold = Threshold { usual: 32, small: 8 };

impl Planner<'_> {
    pub(super) fn choose(&self, space: &IterationSpace, may_store_terms: bool) -> Schedule {
        if space.sums.is_empty() && packings(space).next().is_none() {
            return Schedule { packing: None, order: Order::Parallel };
        }
        let outline = Outline::of(space);
        let schedules = self.candidates(space, &outline, may_store_terms);
        costs::cheapest(schedules, |schedule| self.time(space, &outline, schedule))
            .expect("a group has a schedule")
    }

    pub(super) fn candidates(
        &self,
        space: &IterationSpace,
        outline: &Outline,
        may_store_terms: bool,
    ) -> Vec<Schedule> {
        let (rank, sums) = (space.extents.len(), &space.sums);
        let is_reduced = |axis: usize| sums.iter().any(|sum| sum.is_along(axis));
        let is_common = |axis: usize| sums.iter().all(|sum| sum.is_along(axis));
        let mut orders = Vec::new();
        if !(0..rank).any(is_reduced) {
            orders.push(Order::Parallel);
        } else if !self.target.vectors {
            let common = (0..rank).filter(|&axis| is_common(axis));
            let axis = common.max_by_key(|&axis| space.extents[axis]).expect("fusion leaves one");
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
        let parting = parting.filter(|_| self.target.vectors);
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
    pub(super) fn loops(&self, outline: &Outline, may_store_terms: bool) -> Vec<Order> {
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
        // The plan lists each run of columns, which only enough rows repay.
        let is_listable = move |columns: usize| {
            extents[columns] <= LISTED_COLUMNS.max(outline.elements() / extents[columns])
        };
        let pairs = pairs.filter(move |pair| {
            pair.iter().copied().all(is_needed) && covers(pair) && is_listable(pair[1])
        });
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
