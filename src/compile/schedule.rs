//! Which axes of a group are lanes, and which one is the loop.
//!
//! A *sum* here is any reduction. Without sums, every axis is a lane. With them, the longest summed axis is the loop. A long one
//! is cut into interleaved lanes, whose partial sums a further kernel adds in the same way. That
//! keeps the work parallel, the loops short and the rounding error logarithmic, in an order that
//! depends on the shape alone.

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
        let trips = block.min(self.limits.trips).min(extents[axis]);
        let (width, left_over) = (extents[axis] / trips, extents[axis] % trips);

        let mut partials = extents.clone();
        partials[axis] = width + usize::from(left_over > 0);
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

        // Lane `l` of `width`, on trip `t`, takes term `start + t·width + l`.
        let mut pass = |start: usize, width: usize, trips: usize, first_partial: usize| {
            let mut lanes = extents.clone();
            lanes[axis] = width;
            let mut coordinates: Vec<_> = (0..lanes.len()).map(|a| Affine::along(a, 1)).collect();
            let mut partial = coordinates.clone();
            partial[axis].offset = first_partial as isize;
            let trip = Affine::along(lanes.len(), width as isize).shifted(start as isize);
            coordinates[axis] = coordinates[axis].plus(1, &trip);
            let mut code = code.substitute(&coordinates);
            for &store in sums.iter().filter(|_| finish.is_some()) {
                if let Op::Store(access) = &mut code.instructions[store].op {
                    access.index = Affine::row_major(&partials).substitute(&partial);
                }
            }
            self.launch_coalesced(&lanes, trips, &code)
        };
        let mut tasks = vec![pass(0, width, trips, 0)];
        tasks.extend((left_over > 0).then(|| pass(width * trips, 1, left_over, width)));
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
