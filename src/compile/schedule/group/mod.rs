//! The loops of a fused group.
//!
//! Its code runs at each point of a box, and has *sums*, which here are any reductions, along some of the
//! axes. A [`Schedule`] says how that becomes launches. `search` chooses one by its `timing`, and
//! `packing`, `reduction` and `two_axis` carry it out.

mod outline;
mod packing;
mod reduction;
mod search;
mod timing;
mod two_axis;

pub(super) use reduction::reduced;

use super::Planner;
use crate::compile::affine::{AxisSet, coalesce};
use crate::compile::kernel::builder::Code;
use crate::compile::plan::Task;
use crate::compile::{Affine, Instruction, Kernel, Op, Place};
use crate::ir::{DType, Reduction, Shape};

#[derive(Clone, Debug)]
struct Schedule {
    packing: Option<Packing>,
    order: Order,
}

/// The loads at these positions read copies, in which neighbours along an axis are neighbours in memory.
#[derive(Clone, Debug)]
struct Packing {
    axis: usize,
    loads: Vec<usize>,
}

/// The order of the terms in each sum. It depends on neither the threads nor the instruction set.
#[derive(Clone, Debug)]
enum Order {
    /// Nothing is summed, so every axis is a lane.
    Parallel,
    /// A kernel for each part of an axis has its loop along that. Further kernels finish the sums.
    Loop {
        axis: usize,
        splits: Vec<Split>,
    },
    Tiles(Tiling),
    /// The sums along this axis, and then the others. Each lot computes its own terms.
    InTurn(usize),
}

/// Sums some consecutive terms. Lane `l` of run `r` takes term `(r·trips + t)·width + l` on trip `t`,
/// if there is one.
#[derive(Clone, Copy, Debug)]
struct Split {
    runs: usize,
    width: usize,
    trips: usize,
    /// Whether the lanes of a run go on to add up their sums.
    is_subgroup: bool,
}

/// Each sum is along the axis of the rows or that of the columns. A tile has up to `height` rows, and goes
/// through `width` columns at a time.
#[derive(Clone, Copy, Debug)]
struct Tiling {
    rows: usize,
    columns: usize,
    height: usize,
    width: usize,
}

/// Scalar code, and the box that its accesses are over. An axis is reduced if any sum is along it, and
/// otherwise parallel.
struct IterationSpace {
    code: Code,
    extents: Shape,
    sums: Vec<Sum>,
}

#[derive(Clone)]
struct Sum {
    /// The position of the instruction that stores it, and where that stores it.
    store: usize,
    place: Place,
    index: Affine,
    reduction: Reduction,
    dtype: DType,
}

impl Sum {
    fn is_along(&self, axis: usize) -> bool {
        self.index.stride(axis) == 0
    }

    /// Those that it is along, in a box of this `rank`.
    fn axes(&self, rank: usize) -> AxisSet {
        (0..rank).filter(|&axis| self.is_along(axis)).collect()
    }
}

impl IterationSpace {
    /// The `code` stores these `reductions` in this order.
    fn new(code: &Code, extents: &[usize], reductions: &[Reduction]) -> Self {
        let (extents, merge) = coalesce(extents, &code.indices());
        let code = code.substitute(&merge);
        let stores = code.instructions.iter().enumerate().filter_map(|(position, instruction)| {
            let Instruction { op: Op::Store(access), args, dtype, .. } = instruction else {
                return None;
            };
            (code.instructions[args[0].index()].op == Op::Last)
                .then_some((position, access, *dtype))
        });
        let sums = stores.zip(reductions).map(|((store, access, dtype), &reduction)| {
            let (place, index) = (code.places[access.operand].clone(), access.index.clone());
            Sum { store, place, index, reduction, dtype }
        });
        Self { sums: sums.collect(), code, extents }
    }

    /// The sums along an axis with all other stores, and the remaining sums.
    fn parted(&self, axis: usize) -> [Self; 2] {
        [true, false].map(|is_first| {
            let (kept, dropped): (Vec<_>, Vec<_>) =
                self.sums.iter().partition(|sum| sum.is_along(axis) == is_first);
            let mut instructions = self.code.instructions.clone();
            for (position, Instruction { op, .. }) in instructions.iter_mut().enumerate() {
                let is_dropped = match is_first {
                    true => dropped.iter().any(|sum| sum.store == position),
                    false => op.writes() && kept.iter().all(|sum| sum.store != position),
                };
                if is_dropped {
                    *op = Op::Copy;
                }
            }
            for sum in dropped {
                instructions[self.code.parts_of_sum(sum.store)[1]].op = Op::Copy;
            }
            let instructions = Kernel::new(self.extents.clone(), 1, &instructions).instructions;
            let reductions = Vec::from_iter(kept.iter().map(|sum| sum.reduction));
            let code = Code { instructions, places: self.code.places.clone() };
            Self::new(&code, &self.extents, &reductions)
        })
    }
}

impl Planner<'_> {
    /// Launches `code`, whose accesses are over a box of `extents`, and which stores these
    /// `reductions` in this order.
    pub(super) fn launch_group(
        &mut self,
        code: &Code,
        extents: &[usize],
        reductions: &[Reduction],
    ) -> Vec<Task> {
        self.launch_space(IterationSpace::new(code, extents, reductions), true)
    }

    /// Kernels that finish a sum may not store its terms again, or they would never end.
    fn launch_space(&mut self, mut space: IterationSpace, may_store_terms: bool) -> Vec<Task> {
        let Schedule { packing, order } = self.choose(&space, may_store_terms);
        let mut tasks = packing.map_or(Vec::new(), |packing| self.pack(&mut space, &packing));
        match order {
            Order::Parallel => tasks.push(self.launch(space.extents, 1, space.code)),
            Order::Loop { axis, splits } => tasks.extend(self.loop_along(space, axis, &splits)),
            Order::Tiles(tiling) => tasks.extend(self.in_tiles(&space, tiling)),
            Order::InTurn(axis) => tasks.extend(
                space.parted(axis).into_iter().flat_map(|part| self.launch_space(part, true)),
            ),
        }
        tasks
    }
}

impl Code {
    /// The positions of the carry and the update of the sum that is stored here.
    fn parts_of_sum(&self, store: usize) -> [usize; 2] {
        let first_arg = |position: usize| self.instructions[position].args[0].index();
        let update = first_arg(first_arg(store));
        [first_arg(update), update]
    }
}
