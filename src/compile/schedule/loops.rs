//! Tasks for a `scan`: the loop inside one kernel if it fits, or else its kernels repeated.
//!
//! Either way a round reads the carries from one set of slots and writes them to another, and the
//! two swap. A carry that is updated in place has only one. A loop too long for one kernel is cut into
//! rounds of as many steps as are allowed. If a conditional loop is repeated, the host reads its first
//! carry before each round.

use super::lanes::{Lanes, MANY_LANES};
use super::{Planner, nest};
use crate::compile::decisions::Decisions;
use crate::compile::fuse::stands_alone;
use crate::compile::kernel::builder::Code;
use crate::compile::plan::{Task, lines};
use crate::compile::{Affine, Kernel, Op, Place, Slot, Target, Threshold};
use crate::error::Site;
use crate::ir::{Primitive, Program, Scan, Step, Type, Var, kept};
use rustc_hash::FxHashSet;

/// A loop of this many steps, counting those of the loops around it, may have a larger kernel.
const LONG_LOOP: Threshold = Threshold { usual: 48, small: 5 };
/// A loop's kernel may have this many times the loads and stores of another.
const LOOP_ACCESSES: usize = 4;

/// An array in memory: where it starts, and the position of each element by its coordinates.
#[derive(Clone)]
pub(super) struct Strided {
    pub place: Place,
    pub layout: Affine,
}

impl Strided {
    pub fn dense(place: Place, shape: &[usize]) -> Self {
        Self { place, layout: Affine::row_major(shape) }
    }
}

/// A loop, with its operands and then its results.
struct Placed<'a> {
    scan: &'a Scan,
    arrays: &'a [Strided],
}

impl Placed<'_> {
    /// The positions of the arrays that have a row for each step, and the variables that those are.
    fn stacks(&self) -> impl Iterator<Item = (usize, Var)> {
        let Scan { body, carries, streams, .. } = self.scan;
        let streams = (0..).zip(body.inputs.iter().copied()).skip(*carries).take(*streams);
        streams.chain((body.inputs.len()..).zip(body.outputs.iter().copied()).skip(*carries))
    }

    /// The two places of each carry.
    fn carries(&self) -> [Vec<Place>; 2] {
        [0, self.scan.body.inputs.len()].map(|first| {
            self.arrays[first..][..self.scan.carries]
                .iter()
                .map(|array| array.place.clone())
                .collect()
        })
    }

    fn swaps(&self) -> Vec<[usize; 2]> {
        let [first, second] = self.carries();
        let pairs = first.iter().zip(second).map(|(first, second)| [first.slot, second.slot]);
        pairs.filter(|[first, second]| first != second).collect()
    }

    /// The places for a round that starts after `done` steps.
    fn round(&self, done: Affine) -> Vec<Place> {
        let row = match self.scan.sweep.reverse {
            true => Affine::constant(self.scan.sweep.length as isize - 1).plus(-1, &done),
            false => done,
        };
        let mut places: Vec<_> = self.arrays.iter().map(|array| array.place.clone()).collect();
        for (i, _) in self.stacks() {
            places[i].offset = places[i].offset.plus(self.arrays[i].layout.stride(0), &row);
        }
        places
    }
}

impl Planner<'_> {
    /// The tasks for a loop with these operands and results, and where its last carries then are.
    pub(super) fn scan(
        &mut self,
        scan: &Scan,
        arrays: &[Strided],
        repeats: &[usize],
    ) -> (Vec<Task>, Vec<Place>) {
        let placed = Placed { scan, arrays };
        self.lines = lines(sites(&scan.body));
        let Decisions { loop_kernels, .. } = self.decisions;
        if let Some((tasks, rounds)) = loop_kernels.attempt(|| self.in_kernel(&placed, repeats)) {
            return (tasks, placed.carries()[rounds % 2].clone());
        }
        // A body's kernels expect each row in one piece.
        let (mut dense, mut before, mut after) = (arrays.to_vec(), Vec::new(), Vec::new());
        for (i, var) in placed.stacks() {
            let row = &scan.body[var];
            if row.len() > 0 && !arrays[i].layout.is_contiguous(&row.stacked(1).shape) {
                let ty = row.stacked(scan.sweep.length);
                dense[i] = Strided::dense(self.allocate(&ty), &ty.shape);
                match i < scan.body.inputs.len() {
                    true => before.push(self.copy(&ty.shape, &arrays[i], &dense[i])),
                    false => after.push(self.copy(&ty.shape, &dense[i], &arrays[i])),
                }
            }
        }
        let placed = Placed { scan, arrays: &dense };
        let (tasks, last) = match scan.sweep.conditional {
            true => self.while_true(&placed, repeats),
            false => self.step_by_step(&placed, repeats),
        };
        (before.into_iter().chain(tasks).chain(after).collect(), last)
    }

    fn while_true(&mut self, placed: &Placed, repeats: &[usize]) -> (Vec<Task>, Vec<Place>) {
        let (Scan { body, sweep, carries, .. }, swaps) = (placed.scan, placed.swaps());
        let (times, places) = (sweep.length, placed.round(Affine::along(repeats.len(), 1)));
        let (inputs, outputs) = places.split_at(body.inputs.len());
        let tasks = self.program(body, inputs, outputs, &[repeats, &[times]].concat());
        let [first, second] = placed.carries();
        let is_swapped: Vec<_> =
            first.iter().zip(&second).map(|(first, second)| first != second).collect();
        let copy = Program::build(
            &body.types_of(&kept(&body.inputs[..*carries], &is_swapped)),
            |builder, x| {
                x.iter().map(|x| builder.apply(Primitive::Reshape(x.shape()), &[*x])).collect()
            },
        );
        let restore =
            self.program(&copy, &kept(&second, &is_swapped), &kept(&first, &is_swapped), repeats);
        (vec![Task::While { flag: first[0].clone(), times, swaps, tasks, restore }], first)
    }

    /// A carry that is stacked before each step, as for a gradient, moves along its stack and is not copied.
    fn step_by_step(&mut self, placed: &Placed, repeats: &[usize]) -> (Vec<Task>, Vec<Place>) {
        let (Scan { body, sweep, carries, .. }, mut swaps) = (placed.scan, placed.swaps());
        let (times, mut inputs) = (sweep.length, placed.round(Affine::along(repeats.len(), 1)));
        let (mut outputs, mut last) =
            (inputs.split_off(body.inputs.len()), placed.carries()[times % 2].clone());
        let (mut tasks, mut is_computed) = (Vec::new(), vec![true; outputs.len()]);
        for carry in (0..*carries).rev().filter(|_| !sweep.reverse) {
            let stack = self.decisions.carry_stacking.attempt(|| self.stack_of(placed, carry));
            let Some(result) = stack else { continue };
            let (ty, stack) =
                (&body[body.inputs[carry]], &placed.arrays[body.inputs.len() + result].place);
            let later = |row: &Place, rows: usize| Place {
                offset: row.offset.shifted((rows * ty.len()) as isize),
                ..*row
            };
            self.slots[stack.slot].len += ty.len();
            tasks.push(self.copy(
                &ty.shape,
                &placed.arrays[carry],
                &Strided::dense(stack.clone(), &ty.shape),
            ));
            (inputs[carry], outputs[carry]) = (outputs[result].clone(), later(&outputs[result], 1));
            (last[carry], is_computed[result]) = (later(stack, times), false);
            swaps.remove(carry);
        }
        let body = match is_computed.contains(&false) {
            true => &Program::extract(
                &body.types,
                &body.inputs,
                &body.steps,
                &kept(&body.outputs, &is_computed),
            )
            .pruned(),
            false => &**body,
        };
        let round = self.program(
            body,
            &inputs,
            &kept(&outputs, &is_computed),
            &[repeats, &[times]].concat(),
        );
        tasks.push(Task::Repeat { times, swaps, tasks: round });
        (tasks, last)
    }

    /// The result that stacks copies of a carry, if it has a slot to itself, which may grow by a row.
    fn stack_of(&self, placed: &Placed, carry: usize) -> Option<usize> {
        let Scan { body, sweep, carries, .. } = placed.scan;
        let var = body.inputs[carry];
        let is_copy =
            |step: &&Step| matches!(step.primitive, Primitive::Reshape(_)) && step.inputs[0] == var;
        let mut copies = body.steps.iter().filter(is_copy).map(|step| step.outputs[0]);
        let result = copies
            .find_map(|copy| (*carries..body.outputs.len()).find(|&i| body.outputs[i] == copy))?;
        let Strided { place, layout } = &placed.arrays[body.inputs.len() + result];
        // A routine cannot read the slot that it writes.
        let is_private = place.slot >= self.given
            && !body.contains(&stands_alone)
            && *place == Place::start_of(place.slot)
            && layout.stride(0) == body[var].len() as isize
            && self.slots[place.slot].len == sweep.length * body[var].len();
        is_private.then_some(result)
    }

    /// The tasks and the number of rounds, if the loop fits a kernel.
    fn in_kernel(&mut self, placed: &Placed, repeats: &[usize]) -> Option<(Vec<Task>, usize)> {
        let (scan, lanes) = (placed.scan, Lanes::of(placed.scan)?);
        let (length, first) = (scan.sweep.length, placed.round(Affine::default()));
        let enclosing = repeats.iter().fold(1, |steps: usize, &times| steps.saturating_mul(times));
        let lower = |planner: &Self, round: &[Place]| {
            let arrays = placed.arrays.iter().zip(round);
            let arrays: Vec<_> = arrays
                .map(|(array, place)| Strided { place: place.clone(), ..array.clone() })
                .collect();
            code(scan, &lanes, &arrays, &planner.slots, planner.target, enclosing)
        };
        let whole = lower(self, &first)?;
        let trips = most_trips(&whole, &lanes, self.target)?.min(length);
        if scan.sweep.conditional || scan.sweep.mapped {
            return Some((vec![self.launch_coalesced(&lanes.extents, 1, &whole)], 1));
        }
        if trips == length {
            return Some((vec![self.launch_coalesced(&lanes.extents, length, &whole)], 1));
        }
        let mut launch = |round: Vec<Place>, trips: usize| {
            let code = lower(self, &round)?;
            Some(self.launch_coalesced(&lanes.extents, trips, &code))
        };
        let (times, left_over) = (length / trips, length % trips);
        let tasks =
            vec![launch(placed.round(Affine::along(repeats.len(), trips as isize)), trips)?];
        let mut tasks = vec![Task::Repeat { times, swaps: placed.swaps(), tasks }];
        if left_over > 0 {
            let mut last = placed.round(Affine::constant((times * trips) as isize));
            if times % 2 == 1 {
                (0..scan.carries).for_each(|i| last.swap(i, scan.body.inputs.len() + i));
            }
            tasks.push(launch(last, left_over)?);
        }
        Some((tasks, length.div_ceil(trips)))
    }
}

/// The user's lines of a program's steps, at any depth.
fn sites(program: &Program) -> Vec<Site> {
    let inner = program.steps.iter().flat_map(|step| step.primitive.programs());
    program
        .steps
        .iter()
        .map(|step| step.source.site)
        .chain(inner.flat_map(|inner| sites(inner)))
        .collect()
}

/// Whether the only step of a program, which is ready to be scheduled, is a loop that one kernel can run.
pub(crate) fn fits_kernel(program: &Program, target: &Target) -> bool {
    let fits = |step: &Step| {
        let Primitive::Scan(scan) = &step.primitive else { return Some(()) };
        let types: Vec<&Type> =
            step.inputs.iter().chain(&step.outputs).map(|&var| &program[var]).collect();
        let slots: Vec<_> = types.iter().map(|&ty| Slot::from(ty)).collect();
        let arrays: Vec<_> = (0..)
            .zip(&types)
            .map(|(slot, ty)| Strided::dense(Place::start_of(slot), &ty.shape))
            .collect();
        let lanes = Lanes::of(scan)?;
        most_trips(&code(scan, &lanes, &arrays, &slots, target, 1)?, &lanes, target).map(drop)
    };
    program.steps.iter().all(|step| fits(step).is_some())
}

/// Scalar code for a loop that runs this many `times`, unless it would be too large or too slow.
fn code(
    scan: &Scan,
    lanes: &Lanes,
    arrays: &[Strided],
    slots: &[Slot],
    target: &Target,
    times: usize,
) -> Option<Code> {
    let has_inner_loop = scan.body.contains(&|primitive| matches!(primitive, Primitive::Scan(_)));
    let is_long = has_inner_loop
        || scan.sweep.mapped
        || times.saturating_mul(scan.sweep.length) >= LONG_LOOP.get();
    let limit = if is_long { target.loop_instructions } else { target.instructions };
    let bound: FxHashSet<_> = arrays.iter().map(|array| array.place.slot).collect();
    let bindings = bound.iter().map(|&slot| (target.bindings_of)(slots[slot]));
    if lanes.work() > 8 * limit
        || (lanes.len() < MANY_LANES.get() && !lanes.are_light())
        || bindings.sum::<usize>() > target.bindings
    {
        return None;
    }
    let code = nest::lower(scan, lanes, arrays, target, limit)?;
    let accesses = code.instructions.iter().filter(|i| i.op.access().is_some()).count();
    (accesses <= LOOP_ACCESSES * target.accesses).then_some(code)
}

/// How often one launch may run this code, with all its inner loops. `None` if not even once.
fn most_trips(code: &Code, lanes: &Lanes, target: &Target) -> Option<usize> {
    if target.trips == usize::MAX && target.lane_instructions.is_none() {
        return Some(usize::MAX);
    }
    let once = Kernel::new(lanes.extents.clone(), 1, &code.instructions);
    let (mut trips, mut instructions) = (0_usize, 0_usize);
    for (instruction, repeats) in once.instructions.iter().zip(once.repeats(usize::MAX)) {
        instructions = instructions.saturating_add(repeats);
        trips =
            trips.saturating_add(if matches!(instruction.op, Op::While(_)) { repeats } else { 0 });
    }
    let in_time = target.lane_instructions.map_or(usize::MAX, |most| most / instructions.max(1));
    // A step with no loop inside cannot be cut any shorter.
    let most = (target.trips / trips.saturating_add(1)).min(in_time.max(usize::from(trips == 0)));
    (most > 0).then_some(most)
}
