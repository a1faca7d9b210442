//! Loop fusion: a long loop takes in the element-wise steps that make its streams, and those that use
//! its rows:
//!
//! ```text
//! Σ g(scan(f, h(x)))   →   one loop, which computes h, f, g and the sum on each step
//! ```
//!
//! The arrays between them are then never stored. A loop of few lanes cannot use vectors for that
//! work, so it takes in no more than a few operations for each array that it saves, and what it can
//! do while it waits for the elementary functions of its carry.

use super::views::same_axis;
use crate::compile::kernel::lower;
use crate::compile::schedule::lanes::{Lanes, MANY_LANES};
use crate::compile::{Threshold, costs};
use crate::ir::{
    Builder, DType, Primitive, Program, Reduction, Scan, Shape, Step, Type, Value, Var,
};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The elements, over all steps, below which a loop's arrays stay in a cache.
const LARGE: Threshold = Threshold { usual: 1 << 15, small: 4 };
/// Each loop costs a few passes over the whole program.
const MOST_LOOPS: usize = 32;
/// A step of more instructions than this is not repeated, nor done without vectors.
const CHEAP: usize = 2;
/// A step of more instructions than this is an elementary function, such as `exp`.
const ELEMENTARY: usize = 16;
/// The operations that fit beside each one of an elementary function that the next step has to wait for.
const IDLE_SLOTS: usize = 2;

/// `None` if no loop takes anything in.
pub(crate) fn fuse_loops(program: &Program) -> Option<Program> {
    let bodies = program.steps.iter().rev().filter_map(|step| match &step.primitive {
        Primitive::Scan(scan) if !scan.sweep.conditional && scan.sweep.length > 1 => {
            let arrays = step.inputs.iter().chain(&step.outputs);
            arrays
                .map(|&var| program[var].len())
                .any(|len| len >= LARGE.get())
                .then_some(&scan.body)
        }
        _ => None,
    });
    // A later loop goes first, since it would rather compute a stream than have it stored.
    bodies.take(MOST_LOOPS).fold(None, |latest: Option<Program>, body| {
        let around = Surroundings::of(latest.as_ref().unwrap_or(program), body);
        let choices = [(true, true), (false, true), (true, false)];
        let fused = around.and_then(|around| {
            choices.into_iter().find_map(|(producers, consumers)| {
                let wanted = around.consumers().into_iter().map(|wanted| wanted && consumers);
                around.fused(producers, &Vec::from_iter(wanted))
            })
        });
        fused.or(latest)
    })
}

/// Has each parallel loop stack the elementary functions of its rows too. Those are mostly its own slopes,
/// which share their work with its step.
pub(super) fn stack_slopes(program: &Program) -> Option<Program> {
    let bodies = program.steps.iter().filter_map(|step| match &step.primitive {
        Primitive::Scan(scan) if scan.sweep.parallel && scan.sweep.length > 1 => Some(&scan.body),
        _ => None,
    });
    bodies.take(MOST_LOOPS).fold(None, |latest: Option<Program>, body| {
        let around = Surroundings::of(latest.as_ref().unwrap_or(program), body);
        around.and_then(|around| around.fused(false, &around.costly_consumers())).or(latest)
    })
}

/// A loop, and the program around it. An array that has a row for each step has a *time* axis.
struct Surroundings<'p> {
    program: &'p Program,
    step: &'p Step,
    scan: &'p Scan,
    lanes: usize,
    /// The operations that a step can take on without taking longer.
    idle: usize,
    // For each variable:
    origins: Vec<Option<&'p Step>>,
    readers: Vec<usize>,
    /// Whether it depends on the loop.
    is_later: Vec<bool>,
    /// Its time axis, if each step of the loop could compute a row of it from that step's results.
    times: Vec<Option<usize>>,
}

impl<'p> Surroundings<'p> {
    fn of(program: &'p Program, body: &Arc<Program>) -> Option<Self> {
        let (step, scan) = program.steps.iter().find_map(|step| match &step.primitive {
            Primitive::Scan(scan) if Arc::ptr_eq(&scan.body, body) => Some((step, scan)),
            _ => None,
        })?;
        let mut around = Self {
            program,
            step,
            scan,
            lanes: Lanes::of(scan).filter(Lanes::are_light)?.len(),
            idle: idle_operations(scan),
            origins: program.origins(),
            readers: program.readers(),
            is_later: vec![false; program.types.len()],
            times: vec![None; program.types.len()],
        };
        step.outputs.iter().for_each(|var| around.is_later[var.index()] = true);
        step.outputs[scan.carries..].iter().for_each(|var| around.times[var.index()] = Some(0));
        for consumer in &program.steps {
            if consumer.inputs.iter().any(|var| around.is_later[var.index()]) {
                consumer.outputs.iter().for_each(|var| around.is_later[var.index()] = true);
                around.times[consumer.outputs[0].index()] = around.time_of(consumer);
            }
        }
        Some(around)
    }

    fn time_of(&self, step: &Step) -> Option<usize> {
        let later = step.inputs.iter().filter(|var| self.is_later[var.index()]);
        let mut times = later.map(|var| self.times[var.index()]);
        let time = times.next()??;
        let [from, to] = [step.inputs[0], step.outputs[0]].map(|var| &self.program[var].shape);
        match &step.primitive {
            Primitive::Permute(axes) => axes.iter().position(|&axis| axis == time),
            Primitive::Reshape(_) => same_axis(from, time, to),
            _ => {
                let is_affordable = cost(self.program, step)? <= CHEAP.max(self.idle)
                    || self.lanes >= MANY_LANES.get();
                (is_affordable && times.all(|other| other == Some(time))).then_some(time)
            }
        }
    }

    /// The time axis of the operand, if the step sums a function of the loop's rows along it.
    fn summed_time(&self, step: &Step) -> Option<usize> {
        let Primitive::Reduce(Reduction::Sum, axes) = &step.primitive else { return None };
        // A mapped loop can carry nothing from step to step.
        self.times[step.inputs[0].index()]
            .filter(|time| axes.contains(time) && !self.scan.sweep.mapped)
    }

    /// For each variable, whether the loop should compute it, since that leads to a sum or to an array
    /// that is stored anyway.
    fn consumers(&self) -> Vec<bool> {
        let mut is_wanted = vec![false; self.times.len()];
        self.program.outputs.iter().for_each(|var| is_wanted[var.index()] = true);
        for step in self.program.steps.iter().rev() {
            let (primitive, result) = (&step.primitive, step.outputs[0].index());
            let fuses = primitive.is_elementwise()
                || primitive.is_view()
                || matches!(primitive, Primitive::Reduce(..)) && self.summed_time(step).is_none();
            let keeps_rows =
                self.times[result].is_some() || matches!(primitive, Primitive::Reshape(_));
            if !fuses || is_wanted[result] && keeps_rows {
                step.inputs.iter().for_each(|var| is_wanted[var.index()] = true);
            }
        }
        is_wanted.iter().zip(&self.times).map(|(&wanted, time)| wanted && time.is_some()).collect()
    }

    /// For each variable, whether it is an elementary function of the loop's rows, and is not summed.
    fn costly_consumers(&self) -> Vec<bool> {
        let mut is_wanted = vec![false; self.times.len()];
        for step in &self.program.steps {
            let result = step.outputs[0].index();
            is_wanted[result] =
                self.times[result].is_some() && cost(self.program, step) > Some(ELEMENTARY);
            if self.summed_time(step).is_some() {
                is_wanted[step.inputs[0].index()] = false;
            }
        }
        is_wanted
    }

    /// The program in which the loop has taken in the `producers` of its streams, the `wanted` consumers of its
    /// rows, or both, if there are any and they are worth it.
    fn fused(&self, producers: bool, wanted: &[bool]) -> Option<Program> {
        let (program, builder) = (self.program, &Builder::new());
        let mut values = vec![None; program.types.len()];
        for &var in &program.inputs {
            values[var.index()] = Some(builder.input(program[var].clone()));
        }
        let is_later = |step: &&Step| self.is_later[step.outputs[0].index()];
        program
            .steps
            .iter()
            .filter(|step| !is_later(step))
            .for_each(|s| copy(builder, s, &mut values));

        let results =
            builder.at(self.step.source, || self.widened(builder, &values, producers, wanted))?;
        results.into_iter().for_each(|(var, value)| values[var.index()] = Some(value));
        for step in program.steps.iter().filter(is_later) {
            if values[step.outputs[0].index()].is_none() {
                copy(builder, step, &mut values);
            }
        }
        let outputs = program.outputs.iter().map(|var| values[var.index()].expect("defined").var);
        Some(builder.finish(outputs.collect()))
    }

    /// Adds the new loop, and returns each variable that it computes.
    fn widened<'b>(
        &self,
        builder: &'b Builder,
        values: &[Option<Value<'b>>],
        producers: bool,
        wanted: &[bool],
    ) -> Option<Vec<(Var, Value<'b>)>> {
        let (Self { program, scan, step, .. }, inner) = (self, &Builder::new());
        let arrays = scan.streams + step.outputs.len() - scan.carries;
        let budget = arrays
            * costs::SCALAR_ROUND_TRIP
            * if self.lanes < MANY_LANES.get() { 1 } else { MANY_LANES.get() }
            + self.idle;
        let (operands, rows) = Default::default();
        let mut body =
            Body { around: self, values, builder: inner, producers, budget, operands, rows };

        let (carries, streams, captured) = scan.split(&step.inputs);
        let mut x: Vec<_> =
            carries.iter().map(|&var| body.operand(CARRY, body.outer(var))).collect();
        x.extend(streams.iter().map(|&var| body.row(var, 0)).collect::<Option<Vec<_>>>()?);
        x.extend(captured.iter().map(|&var| body.operand(CAPTURED, body.outer(var))));
        let mut next = scan.body.inline(inner, &x);
        let mut stacks: Vec<_> = step.outputs[scan.carries..].iter().map(|&var| (var, 0)).collect();
        let mut rows = next.split_off(scan.carries);
        body.rows.extend(stacks.iter().copied().zip(rows.iter().copied()));

        let mut sums = Vec::new();
        for consumer in &program.steps {
            let result = consumer.outputs[0];
            if let Some(time) =
                self.summed_time(consumer).filter(|_| wanted[consumer.inputs[0].index()])
            {
                let term = body.row(consumer.inputs[0], time)?;
                let zeros = totals_of(&term.ty()).into_iter().map(|ty| builder.full(&ty, 0.0));
                let total: Vec<_> = zeros.map(|zero| body.operand(CARRY, zero)).collect();
                sums.push((consumer, time, next.len()..next.len() + total.len()));
                next.extend(inner.at(consumer.source, || add(&total, term)));
            } else if wanted[result.index()] && consumer.primitive.is_elementwise() {
                stacks.push((result, self.times[result.index()]?));
                rows.push(body.row(result, self.times[result.index()]?)?);
            }
        }

        let (counts, operands) = (body.operands.each_ref().map(Vec::len), body.operands.concat());
        let (operands, inputs): (Vec<_>, Vec<_>) = operands.into_iter().unzip();
        let steps = inner.finish(next.iter().chain(&rows).map(|value| value.var).collect());
        let widened = Scan {
            body: Arc::new(Program::extract(&steps.types, &inputs, &steps.steps, &steps.outputs)),
            sweep: scan.sweep,
            carries: counts[CARRY],
            streams: counts[STREAM],
        };
        let keeps_lanes = Lanes::of(&widened).is_some_and(|lanes| lanes.len() >= self.lanes);
        if body.budget == budget && sums.is_empty() || counts[STREAM] > arrays + 2 || !keeps_lanes {
            return None;
        }

        let results = builder.push(Primitive::Scan(widened), &operands);
        let carries = step.outputs.iter().copied().zip(results[..scan.carries].iter().copied());
        let stacks = stacks.iter().zip(&results[next.len()..]);
        let stacks = stacks.map(|(&(var, time), stack)| (var, stack.move_axis(0, time)));
        let sums = sums.into_iter().map(|(consumer, time, total)| {
            let Primitive::Reduce(_, axes) = &consumer.primitive else {
                unreachable!("it is a sum")
            };
            let others = axes.iter().filter(|&&axis| axis != time);
            let others: Shape = others.map(|&axis| axis - usize::from(axis > time)).collect();
            let sum =
                || rounded(&results[total]).sum(&others).cast(program[consumer.outputs[0]].dtype);
            (consumer.outputs[0], builder.at(consumer.source, sum))
        });
        Some(carries.chain(stacks).chain(sums).collect())
    }
}

/// The instructions of a step, if it is element-wise and cannot fail.
fn cost(program: &Program, step: &Step) -> Option<usize> {
    let (primitive, last) = (&step.primitive, *step.inputs.last()?);
    (primitive.is_elementwise() && !primitive.is_fallible())
        .then(|| lower::cost(primitive, program[last].dtype, step.inputs.len()))
}

/// The operations that fit beside the longest chain of elementary functions from a carry to the next.
fn idle_operations(scan: &Scan) -> usize {
    let body = &*scan.body;
    let mut chains = vec![None; body.types.len()];
    body.inputs[..scan.carries].iter().for_each(|var| chains[var.index()] = Some(0));
    for step in &body.steps {
        let longest = step.inputs.iter().filter_map(|var| chains[var.index()]).max();
        let added = || cost(body, step).filter(|&cost| cost > ELEMENTARY).unwrap_or(0);
        chains[step.outputs[0].index()] = longest.map(|chain| chain + added());
    }
    let carried = body.outputs[..scan.carries].iter().filter_map(|var| chains[var.index()]);
    IDLE_SLOTS * carried.max().unwrap_or(0)
}

fn copy<'b>(builder: &'b Builder, step: &Step, values: &mut [Option<Value<'b>>]) {
    let x: Vec<_> = step.inputs.iter().map(|var| values[var.index()].expect("defined")).collect();
    let results = builder.at(step.source, || builder.push(step.primitive.clone(), &x));
    step.outputs.iter().zip(results).for_each(|(var, value)| values[var.index()] = Some(value));
}

/// A sum in order must be as accurate as one in blocks. So that of `f32`s is an `f64`, and that of
/// `f64`s has a second number for what rounding has lost.
fn totals_of(term: &Type) -> Vec<Type> {
    match term.dtype {
        DType::F32 => vec![Type::new(DType::F64, &term.shape)],
        DType::F64 => vec![term.clone(); 2],
        _ => vec![term.clone()],
    }
}

fn add<'b>(total: &[Value<'b>], term: Value<'b>) -> Vec<Value<'b>> {
    let sum = total[0] + term.cast(total[0].dtype());
    let lost = total.get(1).map(|&lost| {
        let added = sum - total[0];
        lost + ((total[0] - (sum - added)) + (term - added))
    });
    [sum].into_iter().chain(lost).collect()
}

fn rounded<'b>(total: &[Value<'b>]) -> Value<'b> {
    total.get(1).map_or(total[0], |&lost| total[0] + lost.unless(lost.is_nan(), 0.0))
}

/// The kinds of a loop's operands, in their order.
const CARRY: usize = 0;
const STREAM: usize = 1;
const CAPTURED: usize = 2;

/// The body of the new loop, under construction.
struct Body<'a, 'b, 'c> {
    around: &'a Surroundings<'a>,
    values: &'a [Option<Value<'b>>],
    builder: &'c Builder,
    producers: bool,
    /// The instructions that it may still take in.
    budget: usize,
    /// Of each kind, the operands and the inputs that they become.
    operands: [Vec<(Value<'b>, Var)>; 3],
    rows: FxHashMap<(Var, usize), Value<'c>>,
}

impl<'b, 'c> Body<'_, 'b, 'c> {
    fn outer(&self, var: Var) -> Value<'b> {
        self.values[var.index()].expect("it does not depend on the loop")
    }

    fn operand(&mut self, kind: usize, value: Value<'b>) -> Value<'c> {
        let input = self.builder.input(if kind == STREAM { value.ty().row() } else { value.ty() });
        self.operands[kind].push((value, input.var));
        input
    }

    /// This step's row of `var`, along its `time` axis. `None` if that passes the budget.
    fn row(&mut self, var: Var, time: usize) -> Option<Value<'c>> {
        // A depth-first search, with a stack of its own because a chain of steps may be long.
        let mut pending = vec![(var, time)];
        while let Some(&(var, time)) = pending.last() {
            let origin = self.around.origins[var.index()];
            let row = match origin.and_then(|step| Some((step, self.sources(step, time)?))) {
                _ if let Some(&row) = self.rows.get(&(var, time)) => row,
                None => self.operand(STREAM, self.outer(var).move_axis(time, 0)),
                Some((step, sources)) => {
                    if let Some(&missing) = sources.iter().find(|row| !self.rows.contains_key(row))
                    {
                        pending.push(missing);
                        continue;
                    }
                    let x: Vec<_> = sources.iter().map(|source| self.rows[source]).collect();
                    self.builder.at(step.source, || self.computed(step, time, &x))?
                }
            };
            self.rows.insert((var, time), row);
            pending.pop();
        }
        Some(self.rows[&(var, time)])
    }

    /// The rows that a row of a step's result is made from, each as a variable and its time axis.
    /// `None` if it had better be read from memory.
    fn sources(&self, step: &Step, time: usize) -> Option<Vec<(Var, usize)>> {
        let (first, result) = (*step.inputs.first()?, step.outputs[0]);
        let [from, to] = [first, result].map(|var| &self.around.program[var].shape);
        Some(match &step.primitive {
            Primitive::Permute(axes) => vec![(first, axes[time])],
            Primitive::Reshape(_) => vec![(first, same_axis(to, time, from)?)],
            Primitive::Broadcast(_) => {
                Vec::from_iter((from[time] == to[time]).then_some((first, time)))
            }
            _ if self.takes(result, cost(self.around.program, step)?) => {
                step.inputs.iter().map(|&operand| (operand, time)).collect()
            }
            _ => return None,
        })
    }

    /// The row of a step's result, from those of its [`sources`](Self::sources).
    fn computed(&mut self, step: &Step, time: usize, x: &[Value<'c>]) -> Option<Value<'c>> {
        let mut shape = self.around.program[step.outputs[0]].shape.clone();
        shape.remove(time);
        Some(match (&step.primitive, x) {
            (Primitive::Permute(axes), _) => {
                let others = axes.iter().filter(|&&axis| axis != axes[time]);
                x[0].permute(&Shape::from_iter(others.map(|&a| a - usize::from(a > axes[time]))))
            }
            (Primitive::Reshape(_), _) => x[0].reshape(&shape),
            (Primitive::Broadcast(_), [row]) => row.broadcast(&shape),
            (Primitive::Broadcast(_), _) => self
                .operand(CAPTURED, self.outer(step.inputs[0]).remove_axis(time))
                .broadcast(&shape),
            (primitive, _) => {
                self.budget = self.budget.checked_sub(cost(self.around.program, step)?.max(1))?;
                self.builder.apply(primitive.clone(), x)
            }
        })
    }

    fn takes(&self, var: Var, cost: usize) -> bool {
        let Surroundings { is_later, readers, lanes, .. } = self.around;
        let only_moves_here = *lanes >= MANY_LANES.get() && readers[var.index()] == 1;
        is_later[var.index()] || self.producers && (cost <= CHEAP || only_moves_here)
    }
}
