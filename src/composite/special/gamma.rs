//! The gamma function, and the derivative of its logarithm.

use super::{by_width, fitted, nan_where, polynomial, with_slope};
use crate::autodiff::lgamma_slope;
use crate::composite::coefficients::INVERSE_FACTORIAL;
use crate::ir::{Binary, Unary, Value};
use std::f64::consts::{PI, TAU};

/// The least argument at which [`stirling_correction`] is exact in `f64`.
pub(super) const STIRLING_START: f64 = 12.0;

pub(crate) fn gamma(x: Value) -> Value {
    with_slope("gamma", x, reflected, |x, y| y * digamma(x))
}

pub(crate) fn digamma(x: Value) -> Value {
    nan_where(is_negative_integer(x), lgamma_slope(x))
}

/// On the left it is `Γ(x) = π / (|x|·sin πx·Γ(|x|))`.
fn reflected(x: Value) -> Value {
    let is_left = x.less(-0.5);
    let a = x.unless(is_left, -x);
    let [first, second] = factors(a);
    let whole = a.unary(Unary::Round);
    let sine = (PI * (a - whole)).sin();
    let sine = sine.unless((0.5 * whole).unary(Unary::Floor).equal(0.5 * whole), -sine);
    let y = is_left.select(PI / (a * sine) / first / second, first * second);
    nan_where(is_negative_integer(x), y)
}

/// Two numbers whose product is `Γ(x)`, for `x ≥ −½`. Each stays in range where the product does not.
///
/// With `x = n + t` for an integer `n`, it is `Γ(1 + t)·(t + 1)…(t + n − 1)`, as far as that gives exact
/// factorials. Beyond, it is Stirling's formula.
fn factors(x: Value) -> [Value; 2] {
    let (reach, farthest) = by_width(x, (14_u8, 45.0), (23, 200.0));
    let whole = x.unary(Unary::Round);
    let t = x - whole;
    let rising = (1..reach)
        .map(f64::from)
        .fold(x.full_like(1.0), |product, j| product * (t + j).unless(whole.at_most(j), 1.0));
    let near = rising.unless(whole.equal(0.0), 1.0 / x) / (1.0 + inverse_factorial_excess(t));

    let (is_near, x) = (x.at_most(f64::from(reach)), x.minimum(farthest));
    let root = x.binary(Binary::Pow, 0.5 * x - 0.25);
    let far = root * (-x).exp() * (TAU.sqrt() * stirling_correction(x).exp());
    [is_near.select(near, far), root.unless(is_near, 1.0)]
}

/// `1/Γ(1 + x) − 1`, for `|x| ≤ 1`.
pub(super) fn inverse_factorial_excess(x: Value) -> Value {
    x * fitted(&INVERSE_FACTORIAL, 0.5 * x + 0.5)
}

/// `ln Γ(x) − ln(√(2π/x)·(x/e)ˣ)`, by Stirling's series.
pub(super) fn stirling_correction(x: Value) -> Value {
    /// `B₂ₖ / (2k·(2k − 1))`, from the Bernoulli numbers.
    const SERIES: [f64; 7] =
        [1. / 12., -1. / 360., 1. / 1260., -1. / 1680., 1. / 1188., -691. / 360_360., 1. / 156.];
    let inverse = 1.0 / x;
    inverse * polynomial(inverse * inverse, &SERIES)
}

fn is_negative_integer(x: Value) -> Value {
    x.less(0.0) & x.equal(x.unary(Unary::Round))
}
