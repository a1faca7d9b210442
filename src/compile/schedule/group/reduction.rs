//! Sums as a loop along one axis.
//!
//! A long axis is cut into lanes, whose partial sums a further kernel adds in the same way. That keeps the
//! work parallel, the loops short and the rounding error logarithmic. On a GPU, the lanes of a subgroup add
//! up their own partial sums first. A sum that is not along the loop stores its terms.

use super::{IterationSpace, Split, Sum};
use crate::compile::affine::AxisSet;
use crate::compile::kernel::builder::{Code, KernelBuilder, Scalar};
use crate::compile::kernel::lower;
use crate::compile::plan::Task;
use crate::compile::schedule::Planner;
use crate::compile::{Access, Affine, Op, Place};
use crate::ir::{Reduction, Shape, Type};

impl Split {
    fn partials(&self) -> usize {
        if self.is_subgroup { self.runs } else { self.runs * self.width }
    }
}

/// The kernel of one [`Split`].
pub(super) struct Part {
    pub split: Split,
    pub lanes: Shape,
    /// The point of the box, and that of the partial sums, by the lanes and the trip.
    pub coordinates: Vec<Affine>,
    partial: Vec<Affine>,
    /// The first term after it, which may be past the end of the axis.
    end: usize,
}

/// A box whose `axis` is cut into parts.
pub(super) struct SplitAxis<'a> {
    extents: &'a [usize],
    axis: usize,
    pub parts: Vec<Part>,
    /// The box of the partial sums.
    partials: Shape,
}

impl<'a> SplitAxis<'a> {
    pub fn new(extents: &'a [usize], axis: usize, splits: &[Split]) -> Self {
        let (mut start, mut partials) = (0, Shape::from(extents));
        partials[axis] = 0;
        let part = |&split: &Split| {
            // The axis becomes two: the runs, and the lanes of each. Those of a subgroup come last.
            let Split { runs, width, trips, is_subgroup } = split;
            let (mut lanes, within) =
                (Shape::from(extents), if is_subgroup { extents.len() } else { axis + 1 });
            lanes[axis] = runs;
            lanes.insert(within, width);
            let lane = |old: usize| Affine::along(old + usize::from(old >= within), 1);
            let mut coordinates: Vec<_> = (0..extents.len()).map(lane).collect();
            let (mut partial, in_run) = (coordinates.clone(), Affine::along(within, 1));
            if !is_subgroup {
                partial[axis] =
                    in_run.plus(width as isize, &lane(axis)).shifted(partials[axis] as isize);
            }
            let trip = Affine::along(lanes.len(), width as isize).shifted(start as isize);
            coordinates[axis] = in_run.plus((trips * width) as isize, &lane(axis)).plus(1, &trip);
            start += runs * width * trips;
            partials[axis] += split.partials();
            Part { split, lanes, coordinates, partial, end: start }
        };
        let parts = splits.iter().map(part).collect();
        Self { extents, axis, parts, partials }
    }

    /// The box of what the parts leave of a sum, unless they finish it.
    pub fn unfinished(&self, sum: &Sum) -> Option<&[usize]> {
        let is_finished = sum.axes(self.extents.len()) == AxisSet::only(self.axis)
            && self.partials[self.axis] == 1;
        (!is_finished).then_some(if sum.is_along(self.axis) {
            &self.partials
        } else {
            self.extents
        })
    }

    /// Where a part stores that, or else the sum itself.
    pub fn destination(&self, sum: &Sum, part: &Part) -> Affine {
        let point = if sum.is_along(self.axis) { &part.partial } else { &part.coordinates };
        self.unfinished(sum).map_or(sum.index.clone(), Affine::row_major).substitute(point)
    }
}

/// Sums that are still to be finished. Those over the same axes of one box share a kernel.
#[derive(Default)]
pub(super) struct Unfinished(Vec<(Shape, AxisSet, KernelBuilder, Vec<Reduction>)>);

impl Planner<'_> {
    pub(super) fn loop_along(
        &mut self,
        IterationSpace { mut code, extents, sums }: IterationSpace,
        axis: usize,
        splits: &[Split],
    ) -> Vec<Task> {
        let (cut, mut unfinished) = (SplitAxis::new(&extents, axis, splits), Unfinished::default());
        for sum in &sums {
            if let Some(extents) = cut.unfinished(sum) {
                let scratch = self.finish_later(&mut unfinished, sum, extents);
                code.instructions[sum.store].op =
                    Op::Store(code.access(&scratch, Affine::default()));
            }
            if !sum.is_along(axis) {
                code.store_terms(sum.store);
            }
        }
        let mut tasks = Vec::new();
        for part @ Part { split, lanes, coordinates, end, .. } in &cut.parts {
            let mut code = code.substitute(coordinates);
            for sum in &sums {
                let store = code.instructions[sum.store].op.access_mut().expect("a store");
                store.index = cut.destination(sum, part);
            }
            if *end > extents[axis] {
                code.extend(|builder| {
                    builder.stop_at(coordinates[axis].shifted(-(extents[axis] as isize)))
                });
            }
            for sum in sums.iter().filter(|_| split.is_subgroup) {
                code.total_in_subgroups(sum.store, sum.reduction, split.width);
            }
            tasks.push(self.launch_coalesced(lanes, split.trips, &code));
        }
        tasks.extend(self.finish(unfinished));
        tasks
    }

    /// A new row-major array of `extents`, whose elements will be the terms of a sum over that box.
    pub(super) fn finish_later(
        &mut self,
        Unfinished(kernels): &mut Unfinished,
        sum: &Sum,
        extents: &[usize],
    ) -> Place {
        let (scratch, axes) =
            (self.allocate(&Type::new(sum.dtype, extents)), sum.axes(extents.len()));
        let known = kernels.iter().position(|kernel| (&kernel.0[..], kernel.1) == (extents, axes));
        let position = known.unwrap_or_else(|| {
            kernels.push((extents.into(), axes, KernelBuilder::default(), Vec::new()));
            kernels.len() - 1
        });
        let (.., builder, reductions) = &mut kernels[position];
        let term = builder.load(sum.dtype, &scratch, Affine::row_major(extents));
        reduced(sum.reduction, term).store(&sum.place, sum.index.clone());
        reductions.push(sum.reduction);
        scratch
    }

    pub(super) fn finish(&mut self, Unfinished(kernels): Unfinished) -> Vec<Task> {
        let spaces = kernels.into_iter().map(|(extents, _, builder, reductions)| {
            IterationSpace::new(&builder.finish(), &extents, &reductions)
        });
        spaces.flat_map(|space| self.launch_space(space, false)).collect()
    }
}

/// The reduction of `term` over the trips of the loop.
pub(crate) fn reduced(reduction: Reduction, term: Scalar) -> Scalar {
    let total = term.constant(reduction.identity()).carry();
    total.update(lower::binary(reduction.op(), total, term))
}

impl Code {
    /// An access to a new operand.
    pub(super) fn access(&mut self, place: &Place, index: Affine) -> Access {
        self.places.push(place.clone());
        Access { operand: self.places.len() - 1, index }
    }

    fn extend(&mut self, write: impl FnOnce(&KernelBuilder)) {
        let builder = KernelBuilder::after(std::mem::take(&mut self.instructions));
        write(&builder);
        self.instructions = builder.finish().instructions;
    }

    /// Makes the store of a sum one of each term, as a sum of that term alone.
    fn store_terms(&mut self, store: usize) {
        let [carry, update] = self.parts_of_sum(store);
        self.instructions[store].args[0] = self.instructions[update].args[1];
        self.instructions[carry].op = Op::Copy;
        self.instructions[update].op = Op::Copy;
    }

    /// Makes a store of each lane's sum one of its subgroup's.
    fn total_in_subgroups(&mut self, store: usize, reduction: Reduction, subgroup: usize) {
        let Op::Store(access) = std::mem::replace(&mut self.instructions[store].op, Op::Copy)
        else {
            unreachable!("a sum ends in a store")
        };
        let partial = self.instructions[store].args[0];
        self.extend(|builder| {
            let total = (0..subgroup.ilog2()).fold(builder.value(partial), |total, power| {
                lower::binary(reduction.op(), total, total.rotated(1 << power))
            });
            total.store_at(access);
        });
    }
}
