//! The form of a derivative that runs first: plain products, and a test that each result is finite.

use super::{exchanges_tangents, is_chain_product, is_unresolved};
use crate::ir::{Binary, DType, Mark, Primitive, Program, Solve, Step, Unary, Value, Var};
use std::sync::Arc;

pub(crate) fn speculative(program: &Program) -> Program {
    plain(program, true).pruned()
}

/// Only in the `outermost` program is it known that nothing comes after its last product.
fn plain(program: &Program, outermost: bool) -> Program {
    let (is_guarded, is_shared) = (guarded(program), shared_divisors(program));
    let multiplies = |step: &&Step| {
        let is_product = |primitive: &Primitive| {
            is_chain_product(primitive) || matches!(primitive, Primitive::Recurrence(_))
        };
        is_product(&step.primitive)
            || step.primitive.programs().iter().any(|p| p.contains(&is_product))
    };
    let mut products_left = program.steps.iter().filter(multiplies).count();
    Program::build(&program.types_of(&program.inputs), |builder, inputs| {
        program.rewrite(builder, inputs, |step, x| {
            products_left -= usize::from(multiplies(&step));
            let mut results: Vec<Value> = match step.primitive {
                Primitive::Mark(Mark::Quotient) => vec![nan_if_it_underflows(x[0], x[1])],
                Primitive::Mark(_) => vec![x[0]],
                Primitive::Binary(Binary::ChainDiv)
                    if is_shared[step.inputs[1].index()] && x[1].literal().is_none() =>
                {
                    vec![x[0] * reciprocal(x[1])]
                }
                ref primitive if exchanges_tangents(primitive) => {
                    let arrays =
                        x[1..].iter().map(|&x| sendable(x, products_left > 0 || !outermost));
                    let mut results = builder
                        .push(primitive.clone(), &Vec::from_iter([x[0]].into_iter().chain(arrays)));
                    results[1..].iter_mut().for_each(|received| *received = *received + 0.0);
                    results
                }
                ref primitive => builder.push(with_plain_products(primitive), x),
            };
            for (result, var) in results.iter_mut().zip(&step.outputs) {
                if is_guarded[var.index()] && result.literal().is_none() {
                    *result = result.unary(Unary::FiniteGuard);
                }
            }
            results
        })
    })
}

/// A tangent for other ranks, which cannot be taken back. The sign of each zero tells them whether it is
/// strong, so a zero that `meets_slopes` later is left to the exact form.
fn sendable(tangent: Value, meets_slopes: bool) -> Value {
    if tangent.literal().is_some_and(|number| number.value() == 0.0) {
        return tangent.full_like(-0.0);
    }
    let checked = match meets_slopes {
        true => tangent.unless(tangent.equal(0.0), f64::NAN),
        false => tangent + 0.0,
    };
    checked.unary(Unary::FiniteGuard)
}

/// The `quotient`, or NaN if a second division by its `divisor` would leave the normal numbers.
fn nan_if_it_underflows<'b>(quotient: Value<'b>, divisor: Value<'b>) -> Value<'b> {
    let underflows = (quotient.abs() * largest_invertible(quotient.dtype())).less(divisor.abs())
        & !quotient.equal(0.0);
    quotient.unless(underflows, f64::NAN)
}

/// The largest number whose reciprocal is a normal number.
fn largest_invertible(dtype: DType) -> f64 {
    2_f64.powi(if dtype == DType::F32 { 126 } else { 1022 })
}

/// `1 / divisor`, computed before any broadcast. It is not finite if it would leave the normal numbers.
fn reciprocal(divisor: Value) -> Value {
    if let Some((view, Some(source))) = divisor.definition()
        && repeats_elements(&view)
    {
        return divisor.builder.apply(view, &[reciprocal(source)]);
    }
    let is_huge = !divisor.abs().at_most(largest_invertible(divisor.dtype())) & divisor.is_finite();
    (1.0 / divisor).unless(is_huge, f64::NAN)
}

fn repeats_elements(primitive: &Primitive) -> bool {
    matches!(primitive, Primitive::Broadcast(_) | Primitive::Reshape(_))
}

/// For each variable, whether its elements divide several tangents, so that one division can serve them all.
fn shared_divisors(program: &Program) -> Vec<bool> {
    let mut sources = Vec::from_iter((0..program.types.len() as u32).map(Var));
    let mut divisions = vec![0; program.types.len()];
    for Step { primitive, inputs, outputs, .. } in &program.steps {
        if repeats_elements(primitive) {
            sources[outputs[0].index()] = sources[inputs[0].index()];
        } else if *primitive == Primitive::Binary(Binary::ChainDiv) {
            divisions[sources[inputs[1].index()].index()] += program[inputs[1]].len();
        }
    }
    sources.iter().map(|&source| divisions[source.index()] > program[source].len()).collect()
}

fn with_plain_products(primitive: &Primitive) -> Primitive {
    let mut primitive = match *primitive {
        Primitive::Binary(Binary::ChainMul) => Primitive::Binary(Binary::Mul),
        Primitive::Binary(Binary::ChainDiv) => Primitive::Binary(Binary::Div),
        Primitive::MatMul { .. } => Primitive::MatMul { absorbing: false },
        Primitive::Solve(solve) => Primitive::Solve(Solve { absorbing: false, ..solve }),
        ref other => other.clone(),
    };
    for inner in primitive.programs_mut().iter_mut().filter(|inner| is_unresolved(inner)) {
        *inner = Arc::new(plain(inner, false));
    }
    primitive
}

/// For each variable, whether to test that it is finite.
///
/// A guard moves back through the steps that only place elements, so that it joins the kernel that
/// computed them, and copies nothing. One that reaches an input of a nested program stays where it was.
fn guarded(program: &Program) -> Vec<bool> {
    let mut is_guarded = vec![false; program.types.len()];
    let origins = program.origins();
    for step in program.steps.iter().rev() {
        let result = step.outputs[0].index();
        is_guarded[result] |= step.primitive == Primitive::Mark(Mark::Guard);
        let sources = &step.inputs[..placed_operands(step)];
        if is_guarded[result]
            && !sources.is_empty()
            && sources.iter().all(|var| origins[var.index()].is_some())
        {
            is_guarded[result] = false;
            sources.iter().for_each(|var| is_guarded[var.index()] = true);
        }
    }
    is_guarded
}

/// The number of leading operands whose elements all reach the result, if the step computes no product.
fn placed_operands(step: &Step) -> usize {
    match step.primitive {
        Primitive::Concat { .. } => step.inputs.len(),
        Primitive::Mark(_)
        | Primitive::Reshape(_)
        | Primitive::Broadcast(_)
        | Primitive::Permute(_)
        | Primitive::Scatter(..) => 1,
        _ => 0,
    }
}
