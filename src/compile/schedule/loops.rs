//! Tasks for a `scan`: the loop inside one kernel if it fits, or else its kernels repeated.
//!
//! Either way a round reads the carries from one set of slots and writes them to another, and the
//! two swap. A loop too long for one kernel is cut into rounds of as many steps as are allowed.
//! A conditional loop is always repeated, and the host reads its first carry before each round.

use super::Planner;
use super::lanes::{Lanes, MANY_LANES};
use crate::compile::Affine;
use crate::compile::Place;
use crate::compile::Threshold;
use crate::compile::access::Element;
use crate::compile::decisions::Decisions;
use crate::compile::fuse::stands_alone;
use crate::compile::kernel::builder::{Code, KernelBuilder};
use crate::compile::kernel::lower::Elements;
use crate::compile::plan::{Task, lines};
use crate::ir::{Primitive, Program, Scan, Step, Var, kept};
use rustc_hash::{FxHashMap, FxHashSet};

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
        first.iter().zip(second).map(|(first, second)| [first.slot, second.slot]).collect()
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
        self.lines = lines(scan.body.steps.iter().map(|step| step.source.site));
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
        let copy = Program::build(&body.types_of(&body.inputs[..*carries]), |builder, x| {
            x.iter().map(|x| builder.apply(Primitive::Reshape(x.shape()), &[*x])).collect()
        });
        let [first, second] = placed.carries();
        let restore = self.program(&copy, &second, &first, repeats);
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
        let (scan, length) = (placed.scan, placed.scan.sweep.length);
        let lanes = (!scan.sweep.conditional).then(|| Lanes::of(scan))??;
        let is_long = repeats.iter().fold(length, |steps, &times| steps.saturating_mul(times))
            >= LONG_LOOP.get();
        let limit = if is_long { self.target.loop_instructions } else { self.target.instructions };
        let mut trips = length.min(self.target.trips);
        if let Some(most) = self.target.lane_instructions {
            let code = self.kernel(placed, &lanes, &placed.round(Affine::default()), limit)?;
            trips = trips.min((most / code.instructions.len().max(1)).max(1));
        }
        let mut launch = |round: Vec<Place>, trips: usize| {
            let code = self.kernel(placed, &lanes, &round, limit)?;
            Some(self.launch_coalesced(&lanes.extents, trips, &code))
        };
        if trips == length {
            return Some((vec![launch(placed.round(Affine::default()), length)?], 1));
        }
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

    /// Scalar code for the steps of one round, unless it would be too large or too slow.
    fn kernel(
        &self,
        placed: &Placed,
        lanes: &Lanes,
        round: &[Place],
        limit: usize,
    ) -> Option<Code> {
        let (scan, n, body) = (placed.scan, placed.scan.carries, &*placed.scan.body);
        let slots: FxHashSet<_> = round.iter().map(|place| place.slot).collect();
        let bindings = slots.iter().map(|&slot| (self.target.bindings_of)(self.slots[slot]));
        if lanes.work() > 8 * limit
            || (lanes.len() < MANY_LANES.get() && !lanes.are_light())
            || bindings.sum::<usize>() > self.target.bindings
        {
            return None;
        }

        // Where an element of this trip's row is, in the array at position `i`.
        let in_stack = |i: usize, (var, index): &Element| {
            let (layout, shape) = (&placed.arrays[i].layout, &body[*var].shape);
            let trip = Affine::along(lanes.extents.len(), if scan.sweep.reverse { -1 } else { 1 });
            let row = Affine::new(0, (1..=shape.len()).map(|axis| layout.stride(axis)));
            let within = match row.is_contiguous(shape) {
                true => index.clone(),
                false => {
                    row.substitute(&index.unflatten(shape, &lanes.extents).expect("lanes are axes"))
                }
            };
            within.plus(layout.stride(0), &trip)
        };
        let positions: FxHashMap<Var, usize> = body.inputs.iter().copied().zip(0..).collect();
        let builder = KernelBuilder::default();
        let mut elements = Elements {
            builder: &builder,
            program: body,
            extents: &lanes.extents,
            home: &|element| match positions[&element.0] {
                i if (n..n + scan.streams).contains(&i) => (round[i].clone(), in_stack(i, element)),
                i => (round[i].clone(), element.1.clone()),
            },
            known: FxHashMap::default(),
        };
        let all = |var: Var| lanes.elements(var).map(move |index| (var, index));

        for element in body.inputs[..n].iter().flat_map(|&var| all(var)) {
            elements.known.insert(element.clone(), elements.get(&element).carry());
        }
        for step in &body.steps {
            lanes.elements(step.outputs[0]).for_each(|index| elements.compute(step, &index));
            if builder.len() > limit {
                return None;
            }
        }
        for (i, &var) in body.outputs.iter().enumerate() {
            let result = body.inputs.len() + i;
            for element in all(var) {
                let (value, place) = (elements.get(&element), &round[result]);
                match i < n {
                    true => elements
                        .get(&(body.inputs[i], element.1.clone()))
                        .update(value)
                        .store(place, element.1),
                    false => value.store(place, in_stack(result, &element)),
                }
            }
        }
        let code = builder.finish();
        let accesses = code.instructions.iter().filter(|i| i.op.access().is_some()).count();
        (code.instructions.len() <= limit && accesses <= LOOP_ACCESSES * self.target.accesses)
            .then_some(code)
    }
}
