//! The exponential, and the hyperbolic functions.

use super::{Scalar, factorial, ln2};
use std::f64::consts::{LN_2, LOG2_E};

/// `(k, p)` such that `exp(x + tail) = 2ᵏ · (1 + p)`, with `k` an integer.
fn reduce<'k>(x: Scalar<'k>, tail: Option<Scalar<'k>>) -> (Scalar<'k>, Scalar<'k>) {
    // Beyond this the result is 0 or infinite anyway, and `k` would overflow.
    let limit = f64::from(x.max_exponent() + x.digits() + 4) * LN_2;
    let x = x.clamp(-limit, limit);
    let k = x.round_times(LOG2_E);
    (k, remainder(x, k, tail))
}

/// The `p` that goes with `k`.
fn remainder<'k>(x: Scalar<'k>, k: Scalar<'k>, tail: Option<Scalar<'k>>) -> Scalar<'k> {
    let (high, low) = ln2(x);
    let rough = k.mul_add(-high, x);
    near_zero(tail.map_or(k.mul_add(-low, rough), |tail| rough + k.mul_add(-low, tail)))
}

/// `exp(r) − 1`, for an `r` within about ln 2 / 2 of zero.
fn near_zero(r: Scalar) -> Scalar {
    (r * r).mul_add(r.shallow_series(r.by_width(6, 12), |n| 1.0 / factorial(n + 2)), r)
}

pub fn exp(x: Scalar) -> Scalar {
    exp_with_tail(x, None)
}

/// `exp(x + tail)`, for a `tail` far below 1.
pub(super) fn exp_with_tail<'k>(x: Scalar<'k>, tail: Option<Scalar<'k>>) -> Scalar<'k> {
    let (k, p) = reduce(x, tail);
    (1.0 + p).scale(k)
}

/// `exp(x) − 1`, for an `x` at which `exp` neither overflows nor underflows.
fn moderate_expm1(x: Scalar) -> Scalar {
    let (k, p) = reduce(x, None);
    k.pow2().mul_add(p, k.pow2() - 1.0)
}

/// Beyond this, 1 and `exp(x)` are too far apart for their sum to hold both.
fn lopsided(like: Scalar) -> f64 {
    f64::from(like.digits() + 2) * LN_2
}

pub fn expm1(x: Scalar) -> Scalar {
    let (k, p) = reduce(x, None);
    let far = x.abs().greater(lopsided(x));
    moderate_expm1(x).unless(far, (1.0 + p).scale(k) - 1.0).unless(x.equal(0.0), x)
}

/// `exp(x) / 2`, which is finite a little further out than `exp(x)`.
fn half_exp(x: Scalar) -> Scalar {
    let (k, p) = reduce(x, None);
    (1.0 + p).scale(k - 1.0)
}

pub fn sinh(x: Scalar) -> Scalar {
    let t = moderate_expm1(x.abs());
    let near = 0.5 * (t + t / (t + 1.0));
    near.unless(x.abs().greater(lopsided(x)), half_exp(x.abs())).copysign(x)
}

pub fn cosh(x: Scalar) -> Scalar {
    let half = half_exp(x.abs());
    half + 0.25 / half
}

/// `(e²ˣ − 1) / (e²ˣ + 1)`, in few dependent operations, since loops often carry it.
pub fn tanh(x: Scalar) -> Scalar {
    let [below, above] = around_exp_of_twice(x.abs());
    (below / above).unless(x.abs().greater(lopsided(x) / 2.0), 1.0).copysign(x)
}

/// `r·(2 − r)` with `r = 2 / (e²ˣ + 1)`, which shares most of its work with [`tanh`].
pub fn sech_squared(x: Scalar) -> Scalar {
    let [_, above] = around_exp_of_twice(x.abs());
    let (r, limit) = (2.0 / above, f64::from(x.max_exponent() - 1) * LN_2 / 2.0);
    (r * (2.0 - r)).unless(x.abs().greater(limit), 0.0)
}

/// `e²ᵃ − 1` and `e²ᵃ + 1`, while those are in range.
fn around_exp_of_twice(a: Scalar) -> [Scalar; 2] {
    let k = a.round_times(2.0 * LOG2_E);
    // One part of ln 2 is enough: it costs less than the rounding of `a` already has.
    let (power, p) = (k.pow2(), near_zero(k.mul_add(-LN_2, a + a)));
    [power.mul_add(p, power - 1.0), power.mul_add(p, power + 1.0)]
}
