//! What the compiler hands to a back end, and the walk through it that all back ends share.

use super::{Affine, Kernel};
use crate::ir::{DType, Shape};
use smallvec::SmallVec;

/// A buffer: an input, an output or scratch space.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Slot {
    pub dtype: DType,
    pub len: usize,
}

pub(crate) struct Plan {
    /// The inputs, then the outputs, then scratch space.
    pub slots: Vec<Slot>,
    pub inputs: usize,
    pub outputs: usize,
    pub kernels: Vec<Kernel>,
    pub(super) tasks: Vec<Task>,
}

/// Where an array starts. The offset is a function of the counters of the enclosing repeats.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub slot: usize,
    pub offset: Affine,
}

pub(super) enum Task {
    Launch(Work, Vec<Place>),
    /// After each round, the two slots of each pair swap roles. They swap back at the end.
    Repeat {
        times: usize,
        swaps: Vec<[usize; 2]>,
        tasks: Vec<Task>,
    },
}

pub(crate) enum Work {
    /// A position in [`Plan::kernels`].
    Kernel(usize),
    MatMul(MatMul),
}

/// Multiplies operand 0 by operand 1 into operand 2, which is row-major.
pub(crate) struct MatMul {
    pub batch: Shape,
    /// Rows, terms and columns.
    pub size: [usize; 3],
    /// Positions by batch coordinates, row and column.
    pub left: Affine,
    pub right: Affine,
    pub absorbing: bool,
}

impl Place {
    pub fn start_of(slot: usize) -> Self {
        Self { slot, offset: Affine::default() }
    }
}

impl Plan {
    /// Calls `launch` for each piece of work in order, with the slot and offset of each operand.
    pub fn walk<E>(
        &self,
        mut launch: impl FnMut(&Work, &[(usize, usize)]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut roles: Vec<_> = (0..self.slots.len()).collect();
        walk(&self.tasks, &mut roles, &mut Shape::new(), &mut launch)
    }
}

fn walk<E>(
    tasks: &[Task],
    roles: &mut [usize],
    counters: &mut Shape,
    launch: &mut impl FnMut(&Work, &[(usize, usize)]) -> Result<(), E>,
) -> Result<(), E> {
    for task in tasks {
        match task {
            Task::Launch(work, places) => {
                let locate =
                    |place: &Place| (roles[place.slot], place.offset.at(counters) as usize);
                launch(work, &places.iter().map(locate).collect::<SmallVec<[_; 16]>>())?;
            }
            Task::Repeat { times, swaps, tasks } => {
                let swap = |roles: &mut [usize]| swaps.iter().for_each(|&[a, b]| roles.swap(a, b));
                for round in 0..*times {
                    counters.push(round);
                    walk(tasks, roles, counters, launch)?;
                    counters.pop();
                    swap(roles);
                }
                if times % 2 == 1 {
                    swap(roles);
                }
            }
        }
    }
    Ok(())
}
