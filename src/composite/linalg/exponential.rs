//! The matrix exponential, by scaling and squaring: `exp(A) = r(A / 2ˢ)^(2ˢ)`.
//!
//! `r` is the Padé approximant of degree 9. It is a rational function of the matrix, so its derivatives
//! hold where eigenvalues repeat.
//!
//! The largest entry sets the scale, and leaves a slow rate as a diagonal entry that rounds to 1. So the diagonal's
//! *excess* over 1 is carried through the squarings too.

use crate::ir::{Loop, Problem, Solve, Sweep, System, Value};

const DEGREE: usize = 9;

pub(crate) fn exponential<'b>(operation: &'static str, a: Value<'b>) -> Value<'b> {
    let (builder, row) = (a.builder, a.rank() - 2);
    let norm = a.stop_gradient(None).abs().sum(&[row]).max(&[row]);
    // With a 1-norm below 1, `r` is exact to rounding, and its solve swaps no small row for a large one.
    let squarings = (norm.exponent() + 1.0).maximum(0.0);
    let squarings = squarings.unless(norm.equal(0.0) | !norm.is_finite(), 0.0);
    let squarings = squarings.check(operation, Problem::NOT_FINITE, !norm.is_finite(), None);
    let excess = pade_less_identity(operation, a * (-squarings).pow2().align_left(row + 2));

    let carries = [remaining(squarings), excess + a.identity_like(), excess.diagonal(), squarings];
    let operands = Loop { carries: &carries, streams: &[], captured: &[] };
    builder.scan(Sweep::WHILE, operands, |_, step| {
        let (power, excess, left) = (step.carries[1], step.carries[2], step.carries[3]);
        let (square, excess) = squared(power, excess);
        let square = square.unless(left.at_most(0.0).align_left(row + 2), power);
        vec![remaining(left - 1.0), square, excess, left - 1.0]
    })[1]
}

/// The square of a `matrix` whose diagonal has this `excess` over 1, and the same for the square.
fn squared<'b>(matrix: Value<'b>, excess: Value<'b>) -> (Value<'b>, Value<'b>) {
    let (square, rest) = (matrix.matmul(matrix, false), matrix.unless(matrix.on_diagonal(), 0.0));
    let excess = excess * (excess + 2.0) + (rest * rest.adjoint()).sum(&[matrix.rank() - 1]);
    let is_near_one = excess.abs().less(0.5);
    (
        square.unless(square.on_diagonal() & is_near_one.as_row(), (excess + 1.0).as_row()),
        excess.unless(!is_near_one, square.diagonal() - 1.0),
    )
}

/// Whether any matrix has squarings `left`.
fn remaining(left: Value) -> Value {
    (!left.at_most(0.0)).any(&Vec::from_iter(0..left.rank()))
}

/// `p(−a)⁻¹·p(a) − I`, with the even and the odd terms of `p` from five products.
fn pade_less_identity<'b>(operation: &'static str, a: Value<'b>) -> Value<'b> {
    let mut coefficients = [1.0; DEGREE + 1];
    for k in 0..DEGREE {
        coefficients[k + 1] =
            coefficients[k] * (DEGREE - k) as f64 / ((2 * DEGREE - k) * (k + 1)) as f64;
    }
    let square = a.matmul(a, false);
    let fourth = square.matmul(square, false);
    let every_other_term = |c: &[f64]| {
        let high = fourth.matmul(c[8] * fourth + c[6] * square, false);
        high + c[4] * fourth + c[2] * square + c[0] * a.identity_like()
    };
    let even = every_other_term(&coefficients);
    let odd = a.matmul(every_other_term(&coefficients[1..]), false);
    let singular = a.builder.fault(operation, Problem::Singular);
    (even - odd).solve(2.0 * odd, Solve::new(System::General { singular, refuses_nan: false }))
}
