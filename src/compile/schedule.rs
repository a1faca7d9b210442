//! Which axes of a group are lanes, and which one is the loop.
//!
//! A *sum* here is any reduction. Without sums, every axis is a lane. With them, the longest summed
//! axis is the loop. A long one is cut into lanes, whose partial sums a further kernel adds in the
//! same way. That keeps the work parallel, the loops short and the rounding error logarithmic, in an
//! order that depends on neither the threads nor the instruction set.

use super::affine::coalesce;
use super::draft::{Code, Draft, Scalar};
use super::plan::Task;
use super::planner::Planner;
use super::{Affine, Instruction, Op, lower};
use crate::ir::{Reduction, Shape, Type};

/// The terms in a partial sum, unless that would make more than [`MOST_PARTIALS`] of them.
const BLOCK: usize = 128;
const LONGEST_BLOCK: usize = 4096;
const MOST_PARTIALS: usize = 1 << 22;
/// The lanes of a run on a processor: some vectors of the widest kind.
const RUN_WIDTH: usize = 32;

/// Sums some consecutive terms. Lane `l` of run `r` takes term `(r·trips + t)·width + l` on trip `t`.
struct Pass {
    runs: usize,
    width: usize,
    trips: usize,
}

/// For a GPU: one run, as wide as can be, so that neighbouring lanes read neighbouring terms.
fn interleaved(terms: usize, block: usize) -> Vec<Pass> {
    let trips = block.min(terms);
    let rest = Pass { runs: 1, width: 1, trips: terms % trips };
    [Pass { runs: 1, width: terms / trips, trips }, rest]
        .into_iter()
        .filter(|pass| pass.trips > 0)
        .collect()
}

/// For a processor: narrow runs, so that it streams through memory. If the terms are not `dense`, its
/// vectors lie along another axis.
fn in_runs(terms: usize, block: usize, dense: bool) -> Vec<Pass> {
    let width =
        if dense && terms >= RUN_WIDTH { RUN_WIDTH.min(1 << (terms / 8).ilog2()) } else { 1 };
    let rows = terms / width;
    let passes = [
        Pass { runs: rows / block, width, trips: block },
        Pass { runs: 1, width, trips: rows % block },
        Pass { runs: 1, width: terms % width, trips: 1 },
    ];
    passes.into_iter().filter(|pass| pass.runs * pass.width * pass.trips > 0).collect()
}

impl Planner<'_> {
    /// Launches `code`, whose accesses are over a box of `extents`, and which stores these
    /// `reductions` in this order.
    pub(super) fn schedule(
        &mut self,
        code: Code,
        extents: &[usize],
        reductions: &[Reduction],
    ) -> Vec<Task> {
        let (extents, merge) = coalesce(extents, &code.indices());
        let mut code = code.substitute(&merge);
        let sums = sum_stores(&code.instructions);
        let Some(&first) = sums.first() else { return vec![self.launch(extents, 1, code)] };

        let result = &code.instructions[first].op.access().expect("a store").index;
        let summed: Shape = (0..extents.len()).filter(|&axis| result.stride(axis) == 0).collect();
        let axis = *summed.iter().max_by_key(|&&axis| extents[axis]).expect("a summed axis");
        let block = (extents.iter().product::<usize>() / MOST_PARTIALS).clamp(BLOCK, LONGEST_BLOCK);
        let passes = match self.limits.in_order {
            true => in_runs(extents[axis], block, code.is_dense_along(axis, extents.len())),
            false => interleaved(extents[axis], block.min(self.limits.trips)),
        };
        let mut partials = extents.clone();
        partials[axis] = passes.iter().map(|pass| pass.runs * pass.width).sum();
        let finish = (summed.len() > 1 || partials[axis] > 1).then(|| {
            let draft = Draft::default();
            for (&store, &reduction) in sums.iter().zip(reductions) {
                let Instruction { op: Op::Store(access), dtype, .. } =
                    &mut code.instructions[store]
                else {
                    unreachable!("`sum_stores` finds stores")
                };
                let scratch = self.allocate(&Type::new(*dtype, &partials));

                let term = draft.load(*dtype, &scratch, Affine::row_major(&partials));
                reduced(reduction, term).store(&code.places[access.operand], access.index.clone());
                access.operand = code.places.len();
                code.places.push(scratch);
            }
            draft.finish()
        });

        let (mut tasks, mut start, mut first_partial) = (Vec::new(), 0, 0);
        for Pass { runs, width, trips } in passes {
            // The summed axis becomes two: the runs, and the lanes of each.
            let mut lanes = extents.clone();
            lanes[axis] = width;
            lanes.insert(axis, runs);
            let lane = |a: usize| Affine::along(a + usize::from(a >= axis), 1);
            let mut coordinates: Vec<_> = (0..extents.len()).map(lane).collect();
            let (mut partial, run) = (coordinates.clone(), Affine::along(axis, width as isize));
            partial[axis] = partial[axis].plus(1, &run).shifted(first_partial as isize);
            let trip = Affine::along(lanes.len(), width as isize).shifted(start as isize);
            coordinates[axis] = coordinates[axis].plus(trips as isize, &run).plus(1, &trip);
            let mut code = code.substitute(&coordinates);
            for &store in sums.iter().filter(|_| finish.is_some()) {
                if let Op::Store(access) = &mut code.instructions[store].op {
                    access.index = Affine::row_major(&partials).substitute(&partial);
                }
            }
            tasks.push(self.launch_coalesced(&lanes, trips, &code));
            start += runs * width * trips;
            first_partial += runs * width;
        }
        tasks
            .extend(finish.into_iter().flat_map(|code| self.schedule(code, &partials, reductions)));
        tasks
    }

    /// Launches `code`, whose accesses are over `lanes` and then the loop, on the fewest lane axes.
    pub(super) fn launch_coalesced(&mut self, lanes: &[usize], trips: usize, code: &Code) -> Task {
        let (merged, mut merge) = coalesce(lanes, &code.indices());
        merge.push(Affine::along(merged.len(), 1));
        self.launch(merged, trips, code.substitute(&merge))
    }
}

/// The reduction of `term` over the trips of the loop.
pub(super) fn reduced(reduction: Reduction, term: Scalar) -> Scalar {
    let total = term.constant(reduction.identity()).carry();
    total.update(lower::binary(reduction.op(), total, term))
}

impl Code {
    fn indices(&self) -> Vec<&Affine> {
        self.instructions.iter().filter_map(|instruction| instruction.op.index()).collect()
    }

    /// Whether vectors along the summed `axis` would gather no more of each term than along another.
    fn is_dense_along(&self, axis: usize, axes: usize) -> bool {
        let accesses = || self.instructions.iter().filter_map(|own| own.op.access());
        let gathered = |along: usize| {
            let is_apart =
                |index: &Affine| index.stride(axis) != 0 && index.stride(along).abs() > 1;
            accesses().filter(|own| is_apart(&own.index)).count()
        };
        (0..axes).all(|other| gathered(axis) <= gathered(other))
    }

    fn substitute(&self, coordinates: &[Affine]) -> Code {
        let mut instructions = self.instructions.clone();
        for instruction in &mut instructions {
            if let Some(index) = instruction.op.index_mut() {
                *index = index.substitute(coordinates);
            }
        }
        Code { instructions, places: self.places.clone() }
    }
}

/// The positions of the instructions that store a finished sum.
fn sum_stores(instructions: &[Instruction]) -> Vec<usize> {
    let stores_sum = |&position: &usize| {
        let Instruction { op, args, .. } = &instructions[position];
        matches!(op, Op::Store(_)) && instructions[args[0].index()].op == Op::Last
    };
    (0..instructions.len()).filter(stores_sum).collect()
}
