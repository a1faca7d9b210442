//! Tasks for a `scan`: the loop inside one kernel if it fits, or else its kernels repeated.
//!
//! Either way a round reads the carries from one set of slots and writes them to another, and the
//! two swap. A loop too long for one kernel is cut into rounds of as many steps as are allowed.
//! A conditional loop is always repeated, and the host reads its first carry before each round.

use super::Affine;
use super::draft::{Code, Draft};
use super::lanes::Lanes;
use super::lower::Elements;
use super::plan::{Place, Task, lines};
use super::planner::Planner;
use crate::ir::{Primitive, Program, Scan, Step, Var};
use rustc_hash::{FxHashMap, FxHashSet};

/// A loop of this many steps, counting those of the loops around it, may have a larger kernel.
const LONG_LOOP: usize = 48;
/// A loop's kernel may have this many times the loads and stores of another.
const LOOP_ACCESSES: usize = 4;
/// With fewer lanes than this, writing out arrays only pays if they are [`SHORT_ARRAY`] on average.
const MANY_LANES: usize = 8;
const SHORT_ARRAY: usize = 24;

/// The places of a body's inputs and outputs.
pub(super) struct Round {
    pub inputs: Vec<Place>,
    pub outputs: Vec<Place>,
}

impl Planner<'_> {
    /// The tasks for a loop whose operands and results are in the places of `whole`, and where its
    /// last carries then are.
    pub(super) fn scan(
        &mut self,
        scan: &Scan,
        whole: &Round,
        repeats: &[usize],
    ) -> (Vec<Task>, Vec<Place>) {
        let (n, length, depth) = (scan.carries, scan.sweep.length, repeats.len());
        let swaps: Vec<_> = (0..n).map(|i| [whole.inputs[i].slot, whole.outputs[i].slot]).collect();
        // The places for a round that starts after `done` steps.
        let round = |done: Affine| {
            let row = match scan.sweep.reverse {
                true => Affine::constant(length as isize - 1).plus(-1, &done),
                false => done,
            };
            let (mut inputs, mut outputs) = (whole.inputs.clone(), whole.outputs.clone());
            let streams = inputs.iter_mut().zip(&scan.body.inputs).skip(n).take(scan.streams);
            for (place, &var) in streams.chain(outputs.iter_mut().zip(&scan.body.outputs).skip(n)) {
                place.offset = place.offset.plus(scan.body[var].len() as isize, &row);
            }
            Round { inputs, outputs }
        };

        let step_by_step = |planner: &mut Self| {
            let Round { inputs, outputs } = round(Affine::along(depth, 1));
            planner.program(&scan.body, &inputs, &outputs, &[repeats, &[length]].concat())
        };
        let (first_slots, second_slots) = (&whole.inputs[..n], &whole.outputs[..n]);
        if scan.sweep.conditional {
            let copy = Program::build(&scan.body.types_of(&scan.body.inputs[..n]), |builder, x| {
                x.iter().map(|x| builder.apply(Primitive::Reshape(x.shape()), &[*x])).collect()
            });
            let (tasks, restore) =
                (step_by_step(self), self.program(&copy, second_slots, first_slots, repeats));
            let flag = first_slots[0].clone();
            return (
                vec![Task::While { flag, times: length, swaps, tasks, restore }],
                first_slots.to_vec(),
            );
        }

        let is_long =
            repeats.iter().fold(length, |steps, &times| steps.saturating_mul(times)) >= LONG_LOOP;
        let limit = if is_long { self.limits.loop_instructions } else { self.limits.instructions };
        let trips = length.min(self.limits.trips);
        let first = round(Affine::along(depth, trips as isize));
        let in_kernel = Lanes::of(scan)
            .and_then(|lanes| Some((self.kernel(scan, &lanes, &first, limit)?, lanes)));
        let (tasks, rounds) = match in_kernel {
            Some((code, lanes)) => {
                self.lines = lines(scan.body.steps.iter().map(|step| step.source.site));
                let (times, left_over) = (length / trips, length % trips);
                let tasks = vec![self.launch_coalesced(&lanes.extents, trips, &code)];
                let mut tasks = vec![Task::Repeat { times, swaps: swaps.clone(), tasks }];
                if left_over > 0 {
                    let mut last = round(Affine::constant((times * trips) as isize));
                    if times % 2 == 1 {
                        last.inputs[..n].swap_with_slice(&mut last.outputs[..n]);
                    }
                    let code = self.kernel(scan, &lanes, &last, limit).expect("it fitted before");
                    tasks.push(self.launch_coalesced(&lanes.extents, left_over, &code));
                }
                (tasks, length.div_ceil(trips))
            }
            None => {
                (vec![Task::Repeat { times: length, swaps, tasks: step_by_step(self) }], length)
            }
        };
        (tasks, if rounds % 2 == 0 { first_slots } else { second_slots }.to_vec())
    }

    /// Scalar code for the steps of one round, unless it would be too large or too slow.
    fn kernel(&self, scan: &Scan, lanes: &Lanes, round: &Round, limit: usize) -> Option<Code> {
        let (n, body) = (scan.carries, &*scan.body);
        let size = |step: &Step| match step.primitive {
            Primitive::Reduce(..) => lanes.count(step.inputs[0]),
            _ => lanes.count(step.outputs[0]),
        };
        let total: usize = body.steps.iter().map(size).sum();
        let few_lanes = lanes.extents.iter().product::<usize>() < MANY_LANES;
        let slots: FxHashSet<_> =
            round.inputs.iter().chain(&round.outputs).map(|p| p.slot).collect();
        let bindings = slots.iter().map(|&slot| (self.limits.bindings_of)(self.slots[slot]));
        if total > 8 * limit
            || (few_lanes && total > SHORT_ARRAY * body.steps.len())
            || bindings.sum::<usize>() > self.limits.bindings
        {
            return None;
        }

        let direction = if scan.sweep.reverse { -1 } else { 1 };
        let row =
            |var: Var| Affine::along(lanes.extents.len(), direction * body[var].len() as isize);
        let positions: FxHashMap<Var, usize> = body.inputs.iter().copied().zip(0..).collect();
        let draft = Draft::default();
        let mut elements = Elements {
            draft: &draft,
            program: body,
            extents: &lanes.extents,
            home: &|var| {
                let is_stream = (n..n + scan.streams).contains(&positions[&var]);
                let first = if is_stream { row(var) } else { Affine::default() };
                (round.inputs[positions[&var]].clone(), first)
            },
            known: FxHashMap::default(),
        };
        let all = |var: Var| lanes.elements(var).map(move |index| (var, index));

        for element in body.inputs[..n].iter().flat_map(|&var| all(var)) {
            elements.known.insert(element.clone(), elements.get(&element).carry());
        }
        for step in &body.steps {
            lanes.elements(step.outputs[0]).for_each(|index| elements.compute(step, &index));
            if draft.len() > limit {
                return None;
            }
        }
        for (i, (&var, place)) in body.outputs.iter().zip(&round.outputs).enumerate() {
            for element in all(var) {
                let (value, index) = (elements.get(&element), element.1);
                match i < n {
                    true => elements
                        .get(&(body.inputs[i], index.clone()))
                        .update(value)
                        .store(place, index),
                    false => value.store(place, index.plus(1, &row(var))),
                }
            }
        }
        let code = draft.finish();
        let accesses = code.instructions.iter().filter(|i| i.op.access().is_some()).count();
        (code.instructions.len() <= limit && accesses <= LOOP_ACCESSES * self.limits.accesses)
            .then_some(code)
    }
}
