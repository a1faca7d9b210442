//! The decision that makes a program jump between two points that are next to each other.
//!
//! The program runs on both at once, through its loops and branches too. Every discrete step takes the outcome that it
//! has at the first point, so both take one course. The first such step whose outcome would differ at the second point
//! gives its level, which is a smooth function of the first.

use super::delay::first_of;
use super::switches::{Kind, differs};
use crate::integrate::bundle::{Bundle, bundle};
use crate::integrate::vector::{any, flag};
use crate::ir::{Builder, Compare, DType, Loop, Named, Primitive, Program, Role, Scan, Shape};
use crate::ir::{Sweep, Type, Value, kept, merged};

/// A variable at the two points. Only floats differ.
type Pair<'b> = (Value<'b>, Value<'b>);

bundle! {
    struct Decision<'b> {
        is_found: Value<'b>,
        level: Value<'b>,
    }
}

/// The level of the first decision that differs between the two sets of `inputs`, or zero if none does.
pub(super) fn deciding_level<'b>(
    builder: &'b Builder,
    program: &Program,
    inputs: &[Pair<'b>],
    dtype: DType,
) -> Value<'b> {
    let mut decision =
        Decision { is_found: flag(builder, false), level: builder.scalar(dtype, 0.0) };
    run(builder, program, inputs, &mut decision);
    decision.level
}

fn run<'b>(
    builder: &'b Builder,
    program: &Program,
    inputs: &[Pair<'b>],
    decision: &mut Decision<'b>,
) -> Vec<Pair<'b>> {
    program.rewrite(builder, inputs, |step, x| {
        let (here, there): (Vec<_>, Vec<_>) = x.iter().copied().unzip();
        let push = |operands: &[Value<'b>]| builder.push(step.primitive.clone(), operands);
        if x.iter().all(|(here, there)| here.var == there.var) {
            return push(&here).into_iter().map(|y| (y, y)).collect();
        }
        match &step.primitive {
            Primitive::Check(_) => return vec![(push(&here)[0], there[2])],
            Primitive::Scan(scan) => return looped(builder, scan, x, decision),
            Primitive::Associative(sweep) => {
                let in_order =
                    builder.nested(&Value::types(&here), |builder, x| sweep.in_order(builder, x));
                return run(builder, &in_order, x, decision);
            }
            Primitive::Call(call) => {
                let (predicate, arguments) = (call.split(&here).0, call.split(x).1);
                let operands = [decision.values(), flat(arguments)].concat();
                let results = builder.call(predicate, &operands, |number, builder, x| {
                    let (branch, mut decision) = (&call.branches[number], Decision::of(x));
                    let inputs =
                        paired(&branch.types_of(&branch.inputs), &mut x[2..].iter().copied());
                    let outputs = flat(&run(builder, branch, &inputs, &mut decision));
                    [decision.values(), outputs].concat()
                });
                *decision = Decision::of(&results);
                return paired(&program.types_of(&step.outputs), &mut results.into_iter().skip(2));
            }
            // One with rules of its own has the derivative that they give, whatever its body does.
            Primitive::Named(Named { role: Role::Custom(custom), body })
                if !custom.has_derivative() && !custom.is_continuous =>
            {
                return run(builder, body, x, decision);
            }
            primitive if let Some(kind) = Kind::of(primitive) => {
                let (level, mode) = kind.level_and_mode(&here);
                decision.consider(level, differs(mode, kind.level_and_mode(&there).1));
                let y = push(&here)[0];
                return vec![(y, if y.dtype().is_float() { kind.result(&there, mode) } else { y })];
            }
            _ => {}
        }
        let (y, other) = (push(&here), push(&there));
        match step.primitive {
            // The level of an equality that holds is zero throughout.
            Primitive::Compare(Compare::Equal) => {
                decision.consider(here[0] - here[1], other[0] & !y[0])
            }
            Primitive::Argsort => {
                let [first, second] =
                    [y[0], other[0]].map(|order| here[0].take_along(order.rank() - 1, order));
                decision.consider(first - second, !y[0].equal(other[0]));
            }
            _ => {}
        }
        let pair = |(y, other): Pair<'b>| (y, if y.dtype().is_float() { other } else { y });
        y.into_iter().zip(other).map(pair).collect()
    })
}

/// The same for a loop, which carries the decision too.
fn looped<'b>(
    builder: &'b Builder,
    scan: &Scan,
    x: &[Pair<'b>],
    decision: &mut Decision<'b>,
) -> Vec<Pair<'b>> {
    let ((carries, streams, captured), body) = (scan.split(x), &scan.body);
    let (inputs, outputs) = (body.types_of(&body.inputs), body.types_of(&body.outputs));
    let carries = [flat(carries), decision.values()].concat();
    let operands = Loop { carries: &carries, streams: &flat(streams), captured: &flat(captured) };
    let (sweep, own) = (Sweep { parallel: false, mapped: false, ..scan.sweep }, carries.len() - 2);
    let mut results = builder.scan(sweep, operands, |builder, step| {
        let (types, mut decision) = (scan.split(&inputs), Decision::of(&step.carries[own..]));
        let parts = [(types.0, step.carries), (types.1, step.streams), (types.2, step.captured)];
        let x = parts.map(|(types, values)| paired(types, &mut values.iter().copied())).concat();
        let y = run(builder, body, &x, &mut decision);
        [flat(&y[..scan.carries]), decision.values(), flat(&y[scan.carries..])].concat()
    });
    *decision = Decision::of(&Vec::from_iter(results.drain(own..own + 2)));
    let (mut results, (last, rows)) = (results.into_iter(), outputs.split_at(scan.carries));
    [paired(last, &mut results), paired(rows, &mut results)].concat()
}

impl<'b> Decision<'b> {
    fn of(values: &[Value<'b>]) -> Self {
        Self { is_found: values[0], level: values[1] }
    }

    /// Takes the first of these `levels` whose outcome `differs`, unless an earlier step's has.
    fn consider(&mut self, levels: Value<'b>, differs: Value<'b>) {
        if levels.ty().len() > 0 {
            let chosen = first_of(&vec![differs])[0];
            let level = levels.unless(!chosen, 0.0).sum(&Shape::from_iter(0..levels.rank()));
            self.level = self.is_found.select(self.level, level.cast(self.level.dtype()));
            self.is_found = self.is_found | any(levels.builder, [differs]);
        }
    }
}

/// All values at the first point, then the floats at the second.
fn flat<'b>(pairs: &[Pair<'b>]) -> Vec<Value<'b>> {
    let (here, there): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
    let there = kept(&there, &floats(&Value::types(&here)));
    [here, there].concat()
}

/// The inverse of [`flat`], for pairs of these `types`.
fn paired<'b>(types: &[Type], values: &mut impl Iterator<Item = Value<'b>>) -> Vec<Pair<'b>> {
    let here = Vec::from_iter(values.take(types.len()));
    let there = merged(&floats(types), values, &here);
    here.into_iter().zip(there).collect()
}

fn floats(types: &[Type]) -> Vec<bool> {
    types.iter().map(|ty| ty.dtype.is_float()).collect()
}
