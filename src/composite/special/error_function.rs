//! The complementary error function, and `erfcx x = exp(x²)·erfc x`.

use super::{by_width, fitted, with_slope};
use crate::composite::coefficients::ERFCX;
use crate::ir::{Unary, Value};
use std::f64::consts::FRAC_2_SQRT_PI;

pub(crate) fn erfc(x: Value) -> Value {
    with_slope(
        "erfc",
        x,
        |x| {
            let tail = times_gaussian(erfcx_of_positive(x.abs()), x.abs(), -1.0);
            tail.unless(x.less(0.0), 2.0 - tail)
        },
        |x, _| -FRAC_2_SQRT_PI * (-x * x).exp(),
    )
}

pub(crate) fn erfcx(x: Value) -> Value {
    with_slope(
        "erfcx",
        x,
        |x| {
            let tail = erfcx_of_positive(x.abs());
            tail.unless(x.less(0.0), times_gaussian(x.full_like(2.0), x.abs(), 1.0) - tail)
        },
        erfcx_slope,
    )
}

/// `(1 + 2x)·erfcx x` stays between 1 and 1.3, so one fit serves all `x`.
fn erfcx_of_positive(x: Value) -> Value {
    let u = (x / (x + 4.0)).unless(x.is_infinite(), 1.0);
    0.5 * (1.0 + u * fitted(&ERFCX, u)) / (0.5 + x)
}

/// `factor · exp(sign·x²)`, for `x ≥ 0`. The exponential would magnify the rounding of `x²`, so `x` is split
/// into a part whose square is exact, and a rest.
fn times_gaussian<'b>(factor: Value<'b>, x: Value<'b>, sign: f64) -> Value<'b> {
    /// Beyond this, the result has overflowed or vanished in either width.
    const FARTHEST: f64 = 28.0;
    let x = x.minimum(FARTHEST);
    let head = (x * 64.0).unary(Unary::Round) / 64.0;
    factor * (sign * (x - head) * (x + head)).exp() * (sign * head * head).exp()
}

/// `2x·y − 2/√π`. That cancels for a large `x`, where it is the asymptotic series
/// `(2/√π)·Σ (−1)ᵏ·(2k − 1)!! / (2x²)ᵏ`, from `k = 1`.
fn erfcx_slope<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let (start, terms) = by_width(x, (4.5, 16), (7.0, 28));
    let is_near = x.less(start);
    let inverse = 1.0 / x.unless(is_near, start);
    let ratio = -0.5 * inverse * inverse;
    let nested = |sum: Value<'b>, k: u8| f64::from(2 * k - 1) * ratio * (1.0 + sum);
    let series = (1..=terms).rev().fold(x.full_like(0.0), nested);
    let near = 2.0 * x.unless(!is_near, 0.0) * y - FRAC_2_SQRT_PI;
    is_near.select(near, FRAC_2_SQRT_PI * series)
}
