//! Making every rank take the same [`Collective`](super::Collective) steps, in the same order.
//!
//! The ranks' programs differ: one has no use for a result, or passes a constant where another passes
//! what is differentiated or mapped. A rewrite that dropped, merged, moved or skipped a step on one rank
//! alone would pair it with the wrong step of the others. Rewrites know nothing of this. Instead one
//! token runs through all such steps, as a carry in loops, so they are a chain of plain dependence:
//!
//! ```text
//! arguments → token → collective → token → collective → token → every output
//! ```
//!
//! The token has a tangent, and a batch axis, whenever an argument has. So each step has a derivative
//! and a transpose on every rank, even where all else that it takes is a symbolic zero.

use super::{Builder, DType, Loop, Named, Primitive, Program, Role, Shape, Value};

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Traced,
    /// Nothing will be differentiated or mapped any more.
    Final,
}

impl Program {
    /// The same function, whose chain starts at its first so many `arguments`.
    ///
    /// Only if the derivative `by_arguments` is about to be taken do the outputs need the token's
    /// tangent. Any later derivative makes a chain of its own.
    pub fn chained(&self, arguments: usize, outputs: usize, by_arguments: bool) -> Self {
        let chained = Self::build(&self.types_of(&self.inputs), |builder, inputs| {
            let first = builder.token().after(&inputs[..arguments]);
            let (results, last) = thread(builder, self, inputs, first, Stage::Traced);
            let last = if by_arguments { last } else { last.stop_gradient(None) };
            results[..outputs].iter().map(|y| y.after(&[last])).collect()
        });
        chained.pruned()
    }

    /// The same function with the last token as a further output, which is all that `simplify` heeds.
    /// These tokens are integers, since not every device has `f64`.
    pub fn sequenced(&self) -> Self {
        Self::build(&self.types_of(&self.inputs), |builder, inputs| {
            let (results, last) = thread(builder, self, inputs, builder.index(0), Stage::Final);
            [results, vec![last]].concat()
        })
    }
}

/// Copies `program`, with this `token` in place of any that its steps had. Returns the last token too.
fn thread<'b>(
    builder: &'b Builder,
    program: &Program,
    inputs: &[Value<'b>],
    mut token: Value<'b>,
    stage: Stage,
) -> (Vec<Value<'b>>, Value<'b>) {
    let outputs = program.rewrite(builder, inputs, |step, x| {
        if !step.primitive.communicates() {
            return builder.push(step.primitive.clone(), x);
        }
        let (results, next) = take(builder, &step.primitive, x, token, stage);
        // A derivative then needs the token's value, so it runs the step itself on every rank too.
        token = if stage == Stage::Traced { next * next } else { next };
        results
    });
    (outputs, token)
}

/// Adds one step that communicates, after `token`. Returns its results, and the next token.
fn take<'b>(
    builder: &'b Builder,
    primitive: &Primitive,
    x: &[Value<'b>],
    token: Value<'b>,
    stage: Stage,
) -> (Vec<Value<'b>>, Value<'b>) {
    if let Some(collective) = primitive.as_collective() {
        let mut results = collective.clone().of(&[&[token], &x[1..]].concat());
        let next = results[0];
        results[0] = next.cast(x[0].dtype()).broadcast(&x[0].shape());
        return (results, next);
    }
    match primitive {
        Primitive::Scan(scan) => {
            let (n, (carries, streams, captured)) = (scan.carries, scan.split(x));
            let operands = Loop { carries: &[carries, &[token]].concat(), streams, captured };
            let mut results = builder.scan(scan.sweep, operands, |builder, step| {
                let mut x = step.all();
                let token = x.remove(n);
                let (mut y, next) = thread(builder, &scan.body, &x, token, stage);
                y.insert(n, next);
                y
            });
            let next = results.remove(n);
            (results, next)
        }
        Primitive::Call(call) => {
            let (predicate, arguments) = call.split(x);
            let arguments = [&[token], arguments].concat();
            let mut results = builder.call(predicate, &arguments, |number, builder, x| {
                let (y, next) = thread(builder, &call.branches[number], &x[1..], x[0], stage);
                [vec![next], y].concat()
            });
            (results.split_off(1), results[0])
        }
        // Its rules have no place for a token, so the chain passes through its arguments and results.
        Primitive::Named(Named { role: Role::Custom(custom), .. }) if stage == Stage::Traced => {
            let (arguments, captured) = x.split_at(custom.arguments);
            let x = arguments.iter().map(|x| x.after(&[token])).chain(captured.iter().copied());
            let results = builder.push(primitive.clone(), &Vec::from_iter(x));
            let next = token.after(&results);
            (results, next)
        }
        // It chains the program that it is refined to, and must be refined alike on every rank.
        Primitive::Named(Named { role: Role::Adaptive(_), .. }) if stage == Stage::Traced => {
            let x = x.iter().map(|&x| if x.dtype().is_float() { x.after(&[token]) } else { x });
            let results = builder.push(primitive.clone(), &Vec::from_iter(x));
            let next = token.after(&results);
            (results, next)
        }
        Primitive::Named(named) => thread(builder, &named.body, x, token, stage),
        // Each rank would group the steps in its own way.
        Primitive::Associative(associative) => {
            let types = Value::types(x);
            let in_order = builder.nested(&types, |builder, x| associative.in_order(builder, x));
            thread(builder, &in_order, x, token, stage)
        }
        other => unreachable!("`{other}` runs no program"),
    }
}

impl<'b> Value<'b> {
    /// The same value, which depends on the `others` until `simplify` sees through it.
    ///
    /// There is a `select` on each side of the cast, so that the transpose leaves no cast behind either.
    fn after(self, others: &[Self]) -> Self {
        let never = self.builder.scalar(DType::Bool, 0.0);
        others.iter().fold(self, |value, other| {
            let other = if other.dtype().is_float() { *other } else { other.cast(DType::F64) };
            let sum = other.sum(&Shape::from_iter(0..other.rank()));
            let number = never.select(sum, sum.full_like(0.0));
            let unused = match self.dtype() {
                DType::Bool => number.equal(0.0),
                dtype => number.cast(dtype),
            };
            never.select(unused, value)
        })
    }
}
