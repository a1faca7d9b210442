//! What the compiler hands to a back end, and the walk through it that all back ends share.

mod buffer_reuse;
mod bundling;
mod dependences;
mod duration;
mod in_place;
mod masking;
mod merging;
mod print;
mod summary;
mod tiling;
mod verify;

pub(super) use buffer_reuse::reuse_buffers;
pub(super) use bundling::bundle;
pub(crate) use duration::Speeds;
pub(super) use in_place::overwrite_inputs;
pub(super) use masking::skip_masked_work;
pub(super) use merging::merge;
pub(super) use tiling::tile;

use super::{Affine, Kernel, Mapping, Op, Place, Slot};
use crate::error::{Result, Site};
use crate::ir::{Fourier, Host, Shape, Type};
use std::ops::Range;
use std::sync::Arc;

pub(crate) struct Plan {
    /// The inputs, then the outputs, then scratch space.
    pub slots: Vec<Slot>,
    pub inputs: usize,
    pub outputs: usize,
    /// The number of first inputs that are replaced by results, which are not among the outputs.
    pub overwritten: usize,
    pub kernels: Vec<Kernel>,
    /// One for each kernel, if the target has vectors.
    pub mappings: Vec<Mapping>,
    /// Each with the type of its planes.
    pub transforms: Vec<(Fourier, Type)>,
    pub(super) tasks: Vec<Task>,
}

/// The user's lines that a launch comes from, in order.
pub(crate) type Lines = Arc<[Site]>;

pub(crate) struct Launch {
    pub work: Work,
    pub(super) places: Vec<Place>,
    pub lines: Lines,
}

pub(super) fn lines(sites: impl IntoIterator<Item = Site>) -> Lines {
    let mut sites: Vec<_> = sites.into_iter().collect();
    sites.dedup_by(|a, b| std::ptr::eq(*a, *b));
    sites.sort_unstable_by_key(|site| (site.line(), site.file()));
    sites.dedup_by_key(|site| (site.line(), site.file()));
    sites.into()
}

pub(crate) enum Task {
    Launch(Launch),
    /// After each round, the two slots of each pair swap roles. They swap back at the end.
    Repeat {
        times: usize,
        swaps: Vec<[usize; 2]>,
        tasks: Vec<Task>,
    },
    /// A repeat that also ends once `flag` is false. After an odd number of rounds the last results
    /// are in the second slot of each pair, and `restore` copies them to the first.
    While {
        flag: Place,
        times: usize,
        swaps: Vec<[usize; 2]>,
        tasks: Vec<Task>,
        restore: Vec<Task>,
    },
    /// The first list if `flag` is true, and the second if not.
    Choose {
        flag: Place,
        branches: [Vec<Task>; 2],
    },
}

pub(crate) enum Work {
    /// A position in [`Plan::kernels`].
    Kernel(usize),
    /// Independent kernels that differ only in sizes and strides. Each one's operands come in turn.
    Bundle(Vec<usize>),
    /// Independent kernels of any form, each with its operands among those of the launch.
    Merged(Vec<(usize, Range<usize>)>),
    Tiles(Tiles),
    MatMul(MatMul),
    Scatter(Scatter),
    /// Writes to operand 1 the positions that sort each row of operand 0.
    Argsort {
        rows: usize,
        length: usize,
    },
    RadixSort(RadixSort),
    /// A position in [`Plan::transforms`]. It reads two planes, and writes two more.
    Fourier(usize),
    /// Its operands, then its results, which have these sizes.
    Host(Host, Vec<Slot>),
}

/// Kernels that run in turn on each of `count` independent tiles, which `workers` share out.
#[derive(Default)]
pub(crate) struct Tiles {
    /// Each with its operands among those of the launch.
    pub kernels: Vec<(usize, Range<usize>)>,
    pub count: usize,
    pub workers: usize,
    /// For each operand, how far it moves from tile to tile, and from worker to worker.
    pub steps: Vec<[usize; 2]>,
}

impl Tiles {
    /// An operand that each worker has to itself may start up to this many elements later, to be aligned.
    pub const SLACK: usize = 64;
}

/// Sums operand 0 into operand 2, at the positions in operand 1. All three are row-major.
pub(crate) struct Scatter {
    /// The number of lists of positions, and the length of each.
    pub lists: usize,
    pub count: usize,
    /// Each list goes into `[outer, length, inner]`, along the middle axis.
    pub outer: usize,
    pub length: usize,
    pub inner: usize,
}

/// Does what [`Work::Argsort`] does, with further operands for its [scratch space](Self::scratch).
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct RadixSort {
    pub rows: usize,
    pub length: usize,
}

impl RadixSort {
    /// The values of a digit, which is one byte of a key.
    pub const DIGITS: usize = 256;
    /// The keys whose digits are counted together.
    pub const TILE: usize = 2048;

    /// Those of one row.
    pub fn tiles(self) -> usize {
        self.length.div_ceil(Self::TILE)
    }

    /// The lengths of its arrays of `i32`: a second order; 32 bits of the keys, in each order; the count of each digit in each
    /// tile, and in each row; and a flag for each byte of a key, with one more.
    pub fn scratch(self) -> [usize; 6] {
        let (keys, digits) = (self.rows * self.length, self.rows * Self::DIGITS);
        [keys, keys, keys, digits * self.tiles(), digits, size_of::<u64>() + 1]
    }
}

/// Multiplies operand 0 by operand 1 into operand 2, which is row-major.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct MatMul {
    pub batch: Shape,
    /// Rows, terms and columns.
    pub size: [usize; 3],
    /// Positions by batch coordinates, row and column.
    pub left: Affine,
    pub right: Affine,
    pub absorbing: bool,
}

impl MatMul {
    /// The rows, terms and columns of a product of arrays of these shapes.
    pub(super) fn size_of(left: &[usize], right: &[usize]) -> [usize; 3] {
        [left[left.len() - 2], left[left.len() - 1], right[right.len() - 1]]
    }
}

impl Launch {
    /// The kernels that it runs, each with the positions of its operands among those of the launch.
    pub fn kernels(&self) -> Vec<(usize, Range<usize>)> {
        match &self.work {
            Work::Kernel(kernel) => vec![(*kernel, 0..self.places.len())],
            Work::Bundle(members) => {
                let each = self.places.len() / members.len();
                members
                    .iter()
                    .zip(0..)
                    .map(|(&kernel, i)| (kernel, i * each..(i + 1) * each))
                    .collect()
            }
            Work::Merged(kernels) | Work::Tiles(Tiles { kernels, .. }) => kernels.clone(),
            _ => Vec::new(),
        }
    }
}

impl Task {
    /// Its own places, its pairs of slots that swap, and the lists of tasks inside it.
    pub fn parts(&mut self) -> (&mut [Place], &mut [[usize; 2]], Vec<&mut Vec<Task>>) {
        use std::slice::from_mut;
        match self {
            Self::Launch(launch) => (&mut launch.places, &mut [], Vec::new()),
            Self::Repeat { swaps, tasks, .. } => (&mut [], swaps, vec![tasks]),
            Self::While { flag, swaps, tasks, restore, .. } => {
                (from_mut(flag), swaps, vec![tasks, restore])
            }
            Self::Choose { flag, branches: [a, b] } => (from_mut(flag), &mut [], vec![a, b]),
        }
    }

    /// Every slot that it or a task inside it touches.
    pub fn slots(&mut self) -> Vec<usize> {
        let (places, swaps, lists) = self.parts();
        let inner = lists.into_iter().flatten().flat_map(Self::slots);
        let outer =
            places.iter().map(|place| place.slot).chain(swaps.as_flattened().iter().copied());
        outer.chain(inner).collect()
    }

    /// The same, each with whether it is written. All but a kernel may do either.
    pub fn uses(&mut self, kernels: &[Kernel]) -> Vec<(usize, bool)> {
        let Task::Launch(Launch { work: Work::Kernel(kernel), places, .. }) = self else {
            return self
                .slots()
                .into_iter()
                .flat_map(|slot| [(slot, false), (slot, true)])
                .collect();
        };
        let mut uses = Vec::new();
        for op in kernels[*kernel].instructions.iter().map(|instruction| &instruction.op) {
            let Some(slot) = op.access().map(|access| places[access.operand].slot) else {
                continue;
            };
            uses.push((slot, op.writes()));
            // A scatter changes what others have written, so it must wait for them as a reader does.
            uses.extend(matches!(op, Op::Scatter(..)).then_some((slot, false)));
        }
        uses
    }
}

/// A slot, and an offset in it.
pub(crate) type Location = (usize, usize);

/// What a back end does at each point of a plan.
pub(crate) trait Executor {
    fn launch(&mut self, launch: &Launch, operands: &[Location]) -> Result<()>;

    /// Does whatever would otherwise delay this launch, such as earlier work and compiling.
    fn prepare(&mut self, _: &Launch, _: &[Location]) -> Result<()> {
        Ok(())
    }

    /// Waits for the work so far.
    fn wait(&mut self) -> Result<()> {
        Ok(())
    }

    /// Waits for the work so far, and reads a boolean.
    fn read(&mut self, flag: Location) -> Result<bool>;
}

impl Plan {
    pub fn walk(&self, executor: &mut impl Executor) -> Result<()> {
        let (roles, (counters, operands)) = ((0..self.slots.len()).collect(), Default::default());
        Walk { executor, roles, counters, operands }.run(&self.tasks)
    }

    /// Whether every walk launches the same kernels, with nothing for the host to do between them.
    pub fn is_fixed(&self) -> bool {
        fn is_fixed(task: &Task) -> bool {
            match task {
                Task::Launch(launch) => !matches!(launch.work, Work::Host(..)),
                Task::Repeat { tasks, .. } => tasks.iter().all(is_fixed),
                Task::While { .. } | Task::Choose { .. } => false,
            }
        }
        self.tasks.iter().all(is_fixed)
    }

    /// The bytes of its results and its scratch space, on the host.
    pub fn bytes(&self) -> u64 {
        self.slots[self.inputs..].iter().map(|slot| (slot.len * slot.dtype.bytes()) as u64).sum()
    }
}

struct Walk<'e, E> {
    executor: &'e mut E,
    /// The slot that each slot of the tasks stands for at the moment.
    roles: Vec<usize>,
    counters: Shape,
    /// Room for those of a launch.
    operands: Vec<Location>,
}

impl<E: Executor> Walk<'_, E> {
    fn locate(&self, place: &Place) -> Location {
        (self.roles[place.slot], place.offset.at(&self.counters) as usize)
    }

    fn run(&mut self, tasks: &[Task]) -> Result<()> {
        for task in tasks {
            match task {
                Task::Launch(launch) => {
                    let mut operands = std::mem::take(&mut self.operands);
                    operands.clear();
                    operands.extend(launch.places.iter().map(|place| self.locate(place)));
                    self.executor.launch(launch, &operands)?;
                    self.operands = operands;
                }
                Task::Repeat { times, swaps, tasks } => {
                    _ = self.repeat(None, *times, swaps, tasks)?
                }
                Task::While { flag, times, swaps, tasks, restore } => {
                    if self.repeat(Some(flag), *times, swaps, tasks)? % 2 == 1 {
                        self.run(restore)?;
                    }
                }
                Task::Choose { flag, branches } => {
                    let first = self.executor.read(self.locate(flag))?;
                    self.run(&branches[usize::from(!first)])?;
                }
            }
        }
        Ok(())
    }

    /// Returns the number of rounds.
    fn repeat(
        &mut self,
        flag: Option<&Place>,
        times: usize,
        swaps: &[[usize; 2]],
        tasks: &[Task],
    ) -> Result<usize> {
        let swap = |roles: &mut [usize]| swaps.iter().for_each(|&[a, b]| roles.swap(a, b));
        let mut rounds = 0;
        while rounds < times
            && flag.map_or(Ok(true), |flag| self.executor.read(self.locate(flag)))?
        {
            self.counters.push(rounds);
            self.run(tasks)?;
            self.counters.pop();
            swap(&mut self.roles);
            rounds += 1;
        }
        if rounds % 2 == 1 {
            swap(&mut self.roles);
        }
        Ok(rounds)
    }
}
