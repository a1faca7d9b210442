//! How fast the terms of a function fall off far from their source, which tells whether a step can feel them from afar.
//!
//! A variable has the *degree* `n` if it grows as `sⁿ` when the moving inputs all grow as `s`. Terms that cancel are not noticed.

use super::liveness::{constant, data};
use crate::ir::{Binary, Composite, Named, Primitive, Program, Role, Step, Unary, kept};

/// An exponent that is not a constant is taken for a large one.
const UNKNOWN_EXPONENT: f64 = 8.0;

/// For each variable, the least degree of a term of the results that depends on it. So in `x + y / (x·x)²` that of the quotient is −3.
pub(super) fn tails(program: &Program, moving: &[bool]) -> Vec<f64> {
    let origins = program.origins();
    let mut degrees = vec![0.0; program.types.len()];
    kept(&program.inputs[..moving.len()], moving).iter().for_each(|x| degrees[x.index()] = 1.0);
    let mut are_products = Vec::new();
    for step in &program.steps {
        let operands = Vec::from_iter(data(step).iter().map(|x| degrees[x.index()]));
        let product = of_product(&origins, step, &operands);
        let degree = product.unwrap_or_else(|| of_other(&step.primitive, &operands));
        step.outputs.iter().for_each(|y| degrees[y.index()] = degree);
        are_products.push(product.is_some());
    }

    let mut tails = vec![f64::INFINITY; program.types.len()];
    program.outputs.iter().for_each(|y| tails[y.index()] = degrees[y.index()]);
    for (step, is_product) in program.steps.iter().zip(are_products).rev() {
        for (y, x) in step.outputs.iter().flat_map(|y| data(step).iter().map(move |x| (y, x))) {
            // A factor bears on all of a product, but a lesser term on only a small share of a sum.
            let share = if is_product { 0.0 } else { degrees[x.index()] - degrees[y.index()] };
            tails[x.index()] = tails[x.index()].min(tails[y.index()] + share.min(0.0));
        }
    }
    tails
}

/// The degree of a step's result, if that is a product of powers of its operands, which have the degrees `x`.
fn of_product(origins: &[Option<&Step>], step: &Step, x: &[f64]) -> Option<f64> {
    use {Binary::*, Unary::*};
    Some(match step.primitive {
        Primitive::Binary(Mul | MulAbsorbing | ChainMul) | Primitive::MatMul { .. } => x[0] + x[1],
        Primitive::Binary(Div | DivAbsorbing | ChainDiv) => x[0] - x[1],
        Primitive::Binary(Pow) => {
            x[0] * constant(origins, step.inputs[1]).unwrap_or(UNKNOWN_EXPONENT)
        }
        Primitive::Named(Named { role: Role::Composite(Composite::Power(n), _), .. }) => {
            x[0] * f64::from(n)
        }
        Primitive::Unary(Sqrt) => x[0] / 2.0,
        Primitive::Unary(Cbrt) => x[0] / 3.0,
        _ => return None,
    })
}

/// A sum, a norm or a rearrangement is as large as its greatest part. The functions of one number are taken to be bounded.
fn of_other(primitive: &Primitive, x: &[f64]) -> f64 {
    match primitive {
        Primitive::Unary(Unary::Neg | Unary::Abs) | Primitive::Gather(_) => x[0],
        Primitive::Unary(_)
        | Primitive::Compare(_)
        | Primitive::Binary(Binary::Atan2)
        | Primitive::Named(Named { role: Role::Composite(Composite::Direction, _), .. }) => 0.0,
        _ => x.iter().copied().reduce(f64::max).unwrap_or(0.0),
    }
}
