//! Derivatives and batches by a user's own rules.
//!
//! | mode | by its own rule | by the other's |
//! |---|---|---|
//! | forward | the forward rule | the transpose of the reverse rule |
//! | reverse | a [`Deferred`] step, whose transpose is the reverse rule | the forward rule, which is then transposed like any other steps |
//!
//! The second column needs a rule that is linear.

use super::batch::{Batched, batch_stacked};
use super::jvp::Duals;
use super::named::{defer, undefined};
use super::rule::{after, apply, opened, pull_back};
use super::tangent::dense;
use super::{Mode, Tangent};
use crate::error::{Error, Result};
use crate::ir::{Builder, Custom, Named, Primitive, Program, Role, Rule, Value};
use crate::ir::{kept, merged};
use std::sync::Arc;

pub(super) fn jvp<'b>(
    builder: &'b Builder,
    named: &Named,
    custom: &Custom,
    x: &[Value<'b>],
    dx: &[Tangent<'b>],
    mode: Mode,
) -> Duals<'b> {
    let y = builder.push(Primitive::Named(named.clone()), x);
    let known = [x, &y].concat();
    let given = kept(dx, &floats(&x[..custom.arguments]));
    let dy = match moves_with_captured(&named.body, custom.arguments, dx) {
        true => Err(Error::Argument {
            operation: custom.name,
            problem: "captures a value that is being differentiated, which its rule cannot \
                      account for; pass that value as part of the argument"
                .into(),
            at: builder.source().site,
        }),
        false if given.iter().all(|dx| dx.is_zero()) => Ok(Vec::new()),
        false => by_rule(builder, custom, &known, &given, mode),
    };
    let dy = match dy {
        Ok(dy) => {
            let mut dy = dy.into_iter().chain(std::iter::repeat(Tangent::ZERO));
            merged(&floats(&y), &mut dy, &vec![Tangent::ZERO; y.len()])
        }
        Err(error) => undefined(builder, &y, dx, error),
    };
    (y, dy)
}

/// The tangents of the float results, from the `known` operands and results.
fn by_rule<'b>(
    builder: &'b Builder,
    custom: &Custom,
    known: &[Value<'b>],
    dx: &[Tangent<'b>],
    mode: Mode,
) -> Result<Vec<Tangent<'b>>> {
    let linear = |rule: &Rule, wanted, own, remedy| {
        let rule = rule.program()?;
        opened(rule, &after(rule, known.len())).ok_or_else(|| Error::NoDerivative {
            operation: custom.name,
            problem: format!(
                "has no {wanted}-mode derivative, since its `{own}` rule is not linear or runs \
                 host code; give it a `{remedy}` rule too, with `#[primitive]`"
            ),
            at: builder.source().site,
        })
    };
    Ok(match (mode, &custom.forward, &custom.backward) {
        (Mode::Reverse, _, Some(rule)) => {
            let rule = rule.program()?;
            let dx = dense(builder, dx, &rule.types_of(&rule.outputs));
            let results = rule.types_of(&rule.inputs[known.len()..]);
            defer(builder, known, &dx, &results, Ok(rule.clone()))
        }
        (Mode::Reverse, Some(rule), None) => {
            apply(builder, &linear(rule, "reverse", "jvp", "vjp")?, known, dx, mode)
        }
        (_, Some(rule), _) => apply(builder, rule.program()?, known, dx, mode),
        (_, None, Some(rule)) => {
            let rule = linear(rule, "forward", "vjp", "jvp")?;
            pull_back(builder, &rule, &after(&rule, known.len()), known, dx)
        }
        (_, None, None) => unreachable!("its body is differentiated"),
    })
}

/// Whether the tangents of the operands after the `arguments` reach a result of `body`.
fn moves_with_captured(body: &Program, arguments: usize, dx: &[Tangent]) -> bool {
    if dx[arguments..].iter().all(|dx| dx.is_zero()) {
        return false;
    }
    let builder = Builder::new();
    let x: Vec<_> = body.types_of(&body.inputs).into_iter().map(|ty| builder.input(ty)).collect();
    let mut dx: Vec<_> =
        dx.iter().zip(&x).map(|(dx, &x)| Tangent::when(!dx.is_zero(), x)).collect();
    dx[..arguments].fill(Tangent::ZERO);
    !super::jvp(&builder, body, &x, &dx, Mode::Forward).1.iter().all(|dy| dy.is_zero())
}

/// A custom function again, whose rules are the batched rules.
pub(super) fn batch<'b>(
    builder: &'b Builder,
    single: &Named,
    custom: &Custom,
    operands: &[Batched<'b>],
    size: usize,
) -> Vec<Batched<'b>> {
    let (x, mapped, batched_body): (Vec<_>, _, _);
    if let Some(rule) = &custom.batched {
        let (arguments, constants) = operands.split_at(custom.arguments);
        x = arguments.iter().map(|x| x.stacked(size)).chain(Batched::values(constants)).collect();
        mapped = [vec![true; arguments.len()], Batched::flags(constants)].concat();
        batched_body = builder.nested(&Value::types(&x), |builder, x| {
            rule(size).inline(builder, &x[..arguments.len()])
        });
    } else {
        (x, mapped) = (Batched::values(operands), Batched::flags(operands));
        batched_body = over_rows(&single.body, &mapped, &[], size);
    }
    let known = [mapped.clone(), vec![true; single.body.outputs.len()]].concat();
    let arguments = kept(&mapped, &floats(&x[..custom.arguments]));
    let batched = |rule: &Option<Rule>, inputs: Vec<bool>, outputs: Vec<bool>| {
        let rule = rule.clone()?;
        Some(Rule::new(move || Ok(over_rows(rule.program()?, &inputs, &outputs, size))))
    };
    let custom = Custom {
        forward: batched(&custom.forward, [&known[..], &arguments].concat(), Vec::new()),
        backward: batched(&custom.backward, known, arguments),
        batch_of: Some((single.clone(), mapped)),
        is_continuous: custom.is_continuous,
        ..Custom::new(custom.name, custom.arguments)
    };
    let named = Named::new(Role::Custom(Arc::new(custom)), batched_body);
    Batched::all(&builder.push(Primitive::Named(named), &x))
}

/// `program` for `size` rows. The flags say which inputs and outputs have that axis, and those past
/// the end of either list do. An output without it is the sum of its rows.
pub(super) fn over_rows(
    program: &Program,
    inputs: &[bool],
    outputs: &[bool],
    size: usize,
) -> Program {
    let has_rows = |flags: &[bool], i: usize| flags.get(i).copied().unwrap_or(true);
    let mapped: Vec<_> = (0..program.inputs.len()).map(|i| has_rows(inputs, i)).collect();
    let types = program.inputs.iter().zip(&mapped).map(|(&var, &mapped)| match mapped {
        true => program[var].stacked(size),
        false => program[var].clone(),
    });
    let batched = Program::build(&types.collect::<Vec<_>>(), |builder, x| {
        let rows = batch_stacked(builder, program, &Batched::zip(x, &mapped), size);
        let result = |(i, y)| if has_rows(outputs, i) { y } else { Value::sum(y, &[0]) };
        rows.into_iter().enumerate().map(result).collect()
    });
    batched.pruned()
}

fn floats(values: &[Value]) -> Vec<bool> {
    values.iter().map(|value| value.dtype().is_float()).collect()
}
