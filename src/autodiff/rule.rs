//! Running a user's linear rule, and transposing it.
//!
//! A rule may apply a custom function to a tangent, as that of a linear solve does. If the function's
//! body is linear there, it is transposed as a whole, into a custom function again. Transposing the
//! bare body would lose its rule, which higher derivatives need.

use super::linearity::is_linear;
use super::named::{check_defined, defer};
use super::tangent::dense;
use super::{Mode, Tangent, jvp, transpose};
use crate::error::{Error, Result, Site};
use crate::ir::{
    Builder, Custom, Mark, Named, Primitive, Program, Role, Rule, Type, Value, kept, merged,
};
use std::sync::Arc;

/// A flag for each input of `rule` after the first `known`.
pub(super) fn after(rule: &Program, known: usize) -> Vec<bool> {
    (0..rule.inputs.len()).map(|i| i >= known).collect()
}

/// Runs a rule. One that is linear is its own derivative, and run as that it keeps zeros symbolic,
/// multiplies by chain products, and has only steps that can be transposed.
pub(super) fn apply<'b>(
    builder: &'b Builder,
    rule: &Program,
    known: &[Value<'b>],
    tangents: &[Tangent<'b>],
    mode: Mode,
) -> Vec<Tangent<'b>> {
    let linear = after(rule, known.len());
    if is_linear(rule, &linear) {
        return at_zero(builder, rule, &linear, known, tangents, mode);
    }
    let types = rule.types_of(&rule.inputs[known.len()..]);
    // The rule may hide a NaN from the guards after it, or fail on one.
    let tangents = dense(builder, tangents, &types).into_iter().map(|x| x.mark(Mark::Guard, &[]));
    plain(&rule.inline(builder, &Vec::from_iter(known.iter().copied().chain(tangents))))
}

/// The derivative of `program` by its `linear` inputs, where those are zero.
fn at_zero<'b>(
    builder: &'b Builder,
    program: &Program,
    linear: &[bool],
    known: &[Value<'b>],
    tangents: &[Tangent<'b>],
    mode: Mode,
) -> Vec<Tangent<'b>> {
    let mut known = known.iter().copied();
    let x = program.inputs.iter().zip(linear).filter_map(|(&var, &linear)| match linear {
        true => Some(builder.full(&program[var], 0.0)),
        false => known.next(),
    });
    let dx = merged(linear, &mut tangents.iter().copied(), &vec![Tangent::ZERO; linear.len()]);
    jvp(builder, program, &x.collect::<Vec<_>>(), &dx, mode).1
}

/// The shares of `g` of the `linear` inputs of a program that has been [`opened`].
pub(super) fn pull_back<'b>(
    builder: &'b Builder,
    program: &Program,
    linear: &[bool],
    known: &[Value<'b>],
    g: &[Tangent<'b>],
) -> Vec<Tangent<'b>> {
    let types = [Value::types(known), kept(&program.types_of(&program.inputs), linear)].concat();
    let derivative = builder.nested(&types, |builder, inputs| {
        let (known, tangents) = inputs.split_at(known.len());
        let results = at_zero(builder, program, linear, known, &plain(tangents), Mode::Reverse);
        dense(builder, &results, &program.types_of(&program.outputs))
    });
    let mut inputs: Vec<_> = known.iter().copied().map(Some).collect();
    inputs.resize(types.len(), None);
    transpose(builder, &derivative, &inputs, g).1.split_off(known.len())
}

fn plain<'b>(values: &[Value<'b>]) -> Vec<Tangent<'b>> {
    values.iter().map(|&value| value.into()).collect()
}

/// `program`, ready to be transposed in its `linear` inputs, unless it is not linear in them.
pub(super) fn opened(program: &Program, linear: &[bool]) -> Option<Program> {
    let opened = Program::build(&program.types_of(&program.inputs), |builder, inputs| {
        let inputs: Vec<_> = inputs.iter().copied().zip(linear.iter().copied()).collect();
        open(builder, program, &inputs).into_iter().map(|(y, _)| y).collect()
    });
    is_linear(&opened, linear).then_some(opened)
}

/// Copies `program`, with each custom function of a flagged value replaced by its body if it has no
/// rule, and otherwise by a step that waits to be transposed.
fn open<'b>(
    builder: &'b Builder,
    program: &Program,
    inputs: &[(Value<'b>, bool)],
) -> Vec<(Value<'b>, bool)> {
    program.rewrite(builder, inputs, |step, operands| {
        let (x, linear): (Vec<_>, Vec<_>) = operands.iter().copied().unzip();
        let varies = linear[..step.sources().len()].contains(&true);
        let results = match &step.primitive {
            Primitive::Named(named @ Named { role: Role::Custom(custom), body }) if varies => {
                if !custom.has_derivative() {
                    return open(builder, body, operands);
                }
                LinearCall::new(named, custom, linear, step.source.site)
                    .map(|call| call.deferred(builder, &x))
            }
            _ => None,
        };
        let results = results.unwrap_or_else(|| builder.push(step.primitive.clone(), &x));
        results.into_iter().map(|y| (y, varies)).collect()
    })
}

/// A custom function `y = g(a, v)` that is linear in `v`. Its transpose is `v̄ = T(ȳ, a)`.
struct LinearCall {
    named: Named,
    custom: Arc<Custom>,
    body: Program,
    /// Which operands are `v`, and which are `a`.
    linear: Vec<bool>,
    fixed: Vec<bool>,
    at: Site,
}

impl LinearCall {
    fn new(named: &Named, custom: &Arc<Custom>, linear: Vec<bool>, at: Site) -> Option<Arc<Self>> {
        let body = opened(&named.body, &linear)?;
        let types = [kept(&body.types_of(&body.inputs), &linear), body.types_of(&body.outputs)];
        let fixed = linear.iter().map(|linear| !linear).collect();
        let call = Self { named: named.clone(), custom: custom.clone(), body, linear, fixed, at };
        types.as_slice().concat().iter().all(|ty| ty.dtype.is_float()).then(|| Arc::new(call))
    }

    /// The types of `a`, `v` and `y`.
    fn types(&self) -> [Vec<Type>; 3] {
        let x = self.body.types_of(&self.body.inputs);
        [kept(&x, &self.fixed), kept(&x, &self.linear), self.body.types_of(&self.body.outputs)]
    }

    fn deferred<'b>(self: Arc<Self>, builder: &'b Builder, x: &[Value<'b>]) -> Vec<Value<'b>> {
        let [a, _, y] = self.types();
        let transposed = builder.nested(&[&a[..], &y].concat(), |builder, inputs| {
            let (a, g) = inputs.split_at(a.len());
            self.transposed(builder, g, a)
        });
        let results =
            defer(builder, &kept(x, &self.fixed), &kept(x, &self.linear), &y, Ok(transposed));
        dense(builder, &results, &y)
    }

    /// Adds `T(g, a)`. What `g` captures is last in `a`, so `T` captures it too.
    fn transposed<'b>(
        self: &Arc<Self>,
        builder: &'b Builder,
        g: &[Value<'b>],
        a: &[Value<'b>],
    ) -> Vec<Value<'b>> {
        let operands = [g, a].concat();
        let body = builder.nested(&Value::types(&operands), |builder, inputs| {
            let (g, a) = inputs.split_at(g.len());
            let shares = pull_back(builder, &self.body, &self.linear, a, &plain(g));
            dense(builder, &shares, &self.types()[1])
        });
        let (call, arguments) = (self.clone(), &self.fixed[..self.custom.arguments]);
        let custom = Custom {
            forward: Some(Rule::new(move || call.forward_rule())),
            ..Custom::new(self.custom.name, g.len() + kept(arguments, arguments).len())
        };
        builder.push(Primitive::Named(Named::new(Role::Custom(Arc::new(custom)), body)), &operands)
    }

    /// `dT = T(dȳ, a) +` the pullback of `ȳ` through `v ↦ dg(a, v; da, dv)`, by the rule of `g`.
    fn forward_rule(self: &Arc<Self>) -> Result<Program> {
        let ([a, v, y], x) = (self.types(), self.body.types_of(&self.body.inputs));
        let moves = |i: usize| self.fixed[i] && i < self.custom.arguments && x[i].dtype.is_float();
        let moving: Vec<_> = (0..x.len()).map(moves).collect();
        let da = kept(&x, &moving);

        let change = Program::build(&[&x[..], &da, &v].concat(), |builder, inputs| {
            let (x, tangents) = inputs.split_at(x.len());
            let (da, dv) = tangents.split_at(da.len());
            let dx = merged(&moving, &mut plain(da).into_iter(), &vec![Tangent::ZERO; x.len()]);
            let dx = merged(&self.linear, &mut plain(dv).into_iter(), &dx);
            let (_, dy) = builder
                .at(self.at, || super::named::jvp(builder, &self.named, x, &dx, Mode::Forward));
            dense(builder, &dy, &y)
        })
        .pruned();
        check_defined(&change)?;
        let linear = [self.linear.clone(), vec![false; da.len()], vec![true; v.len()]].concat();
        let change = opened(&change, &linear).ok_or_else(|| Error::NoDerivative {
            operation: self.custom.name,
            problem:
                "is applied to a tangent in another's rule, but its own rule is not linear in \
                      that argument; give the other both a `jvp` and a `vjp` rule"
                    .into(),
            at: self.at,
        })?;

        Ok(Program::build(&[&y[..], &a, &v, &y, &da].concat(), |builder, mut inputs| {
            let [g, a, _, dg] =
                [&y, &a, &v, &y].map(|types| inputs.split_off(..types.len()).expect("an input"));
            builder.at(self.at, || {
                let shares = pull_back(builder, &change, &linear, &[a, inputs].concat(), &plain(g));
                let terms = self.transposed(builder, dg, a).into_iter().zip(shares);
                dense(
                    builder,
                    &terms.map(|(own, share)| share + own.into()).collect::<Vec<_>>(),
                    &v,
                )
            })
        })
        .pruned())
    }
}
