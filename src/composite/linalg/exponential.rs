//! The matrix exponential, by scaling and squaring: `exp(A) = r(A / 2ˢ)^(2ˢ)`.
//!
//! `r` is the Padé approximant of degree 13. It is a rational function of the matrix, so its derivatives
//! hold where eigenvalues repeat.

use crate::ir::{Loop, Problem, Solve, Sweep, System, Value};

const DEGREE: usize = 13;
/// The matrix is scaled until its 1-norm is below 2 to this power, where `r` is exact to rounding in `f64`.
const NORM_EXPONENT: f64 = 2.0;

pub(crate) fn exponential<'b>(operation: &'static str, a: Value<'b>) -> Value<'b> {
    let (builder, row) = (a.builder, a.rank() - 2);
    let norm = a.stop_gradient(None).abs().sum(&[row]).max(&[row]);
    let squarings = (norm.exponent() + (1.0 - NORM_EXPONENT)).maximum(0.0);
    let squarings = squarings.unless(norm.equal(0.0) | !norm.is_finite(), 0.0);
    let squarings = squarings.check(operation, Problem::NOT_FINITE, !norm.is_finite(), None);
    let squarings = squarings.align_left(row + 2);
    let approximant = pade(operation, a * (-squarings).pow2());

    let carries = [remaining(squarings), approximant, squarings];
    let operands = Loop { carries: &carries, streams: &[], captured: &[] };
    builder.scan(Sweep::WHILE, operands, |_, step| {
        let (power, left) = (step.carries[1], step.carries[2]);
        let squared = power.matmul(power, false).unless(left.at_most(0.0), power);
        vec![remaining(left - 1.0), squared, left - 1.0]
    })[1]
}

/// Whether any matrix has squarings `left`.
fn remaining(left: Value) -> Value {
    (!left.at_most(0.0)).any(&Vec::from_iter(0..left.rank()))
}

/// `p(−a)⁻¹·p(a)`, with the even and the odd terms of `p` from six products.
fn pade<'b>(operation: &'static str, a: Value<'b>) -> Value<'b> {
    let mut coefficients = [1.0; DEGREE + 1];
    for k in 0..DEGREE {
        coefficients[k + 1] =
            coefficients[k] * (DEGREE - k) as f64 / ((2 * DEGREE - k) * (k + 1)) as f64;
    }
    let square = a.matmul(a, false);
    let fourth = square.matmul(square, false);
    let sixth = fourth.matmul(square, false);
    let every_other_term = |c: &[f64]| {
        let high = sixth.matmul(c[12] * sixth + c[10] * fourth + c[8] * square, false);
        high + c[6] * sixth + c[4] * fourth + c[2] * square + c[0] * a.identity_like()
    };
    let even = every_other_term(&coefficients);
    let odd = a.matmul(every_other_term(&coefficients[1..]), false);
    let singular = a.builder.fault(operation, Problem::Singular);
    (even - odd).solve(even + odd, Solve::new(System::General { singular, refuses_nan: false }))
}
