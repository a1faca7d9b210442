//! The regularised incomplete gamma functions `P(a, x)` and `Q(a, x) = 1 − P(a, x)`.
//!
//! The smaller of the two is computed, by a series if `x` is small and otherwise by a fixed quadrature. So
//! there is no loop whose length grows with `a`, and the steps themselves give the derivative by `a`.
//! Each formula gets harmless arguments where it does not apply, so that it leaves no NaN in a derivative.

use super::gamma::{STIRLING_START, gamma, inverse_factorial_excess, stirling_correction};
use super::{by_width, factorial, nan_where, polynomial, with_slopes};
use crate::autodiff::{Mode, Tangent, jvp};
use crate::composite::coefficients::{GAUSS_NODES, GAUSS_WEIGHTS};
use crate::ir::{Binary, Data, Unary, Value, broadcast_shapes};
use std::f64::consts::TAU;

/// Below this magnitude, [`exp_defect`] is a series.
const DEFECT_SERIES_END: f64 = 0.7;

/// `P` or `Q`.
#[derive(Clone, Copy)]
pub(crate) enum Tail {
    Lower,
    Upper,
}

impl Tail {
    pub fn of<'b>(self, a: Value<'b>, x: Value<'b>) -> Value<'b> {
        let shape = broadcast_shapes(&a.shape(), &x.shape()).expect("they broadcast");
        let (name, sign) = [("gammainc", 1.0), ("gammaincc", -1.0)][self as usize];
        with_slopes(
            name,
            [a, x].map(|x| x.broadcast(&shape)),
            |[a, x]| both_tails(a, x)[self as usize],
            move |[a, x], y| {
                let (builder, tangents) = (y.builder, [y.full_like(1.0).into(), Tangent::ZERO]);
                let steps = builder
                    .nested(&[a.ty(), x.ty()], |_, x| vec![both_tails(x[0], x[1])[self as usize]]);
                let by_a = jvp(builder, &steps, &[a, x], &tangents, Mode::Forward).1[0];
                [by_a.dense(builder, &y.ty()), sign * density(a, x)]
            },
        )
    }
}

/// The arguments for the formulas of a small `a`, and for those of a large one.
struct Arguments<'b> {
    is_small: Value<'b>,
    small_a: Value<'b>,
    small_x: Value<'b>,
    large_a: Value<'b>,
    large_x: Value<'b>,
}

impl<'b> Arguments<'b> {
    /// Beyond its bounds on `x`, the smaller tail has vanished.
    fn new(a: Value<'b>, x: Value<'b>) -> Self {
        let is_small = a.less(STIRLING_START);
        let large_a = a.unless(is_small | a.is_infinite(), STIRLING_START);
        Self {
            is_small,
            small_a: a.unless(!is_small, 1.0),
            small_x: x.minimum(by_width(x, 200.0, 1000.0)),
            large_a,
            large_x: x.maximum(1e-30 * large_a).minimum(4.0 * large_a + 1000.0),
        }
    }
}

fn is_undefined<'b>(a: Value<'b>, x: Value<'b>) -> Value<'b> {
    !((-a).at_most(0.0) & (-x).at_most(0.0)) | a.equal(x) & (a.equal(0.0) | a.is_infinite())
}

/// `∂P/∂x = xᵃ⁻¹·e⁻ˣ / Γ(a)`.
fn density<'b>(a: Value<'b>, x: Value<'b>) -> Value<'b> {
    let Arguments { is_small, small_a, small_x, large_a, large_x } = Arguments::new(a, x);
    let (power, decay) = (small_x.binary(Binary::Pow, small_a - 1.0), (-0.5 * small_x).exp());
    let small = small_a * inverse_factorial(small_a) * power * decay * decay;
    let density = is_small.select(small, large_weight(large_a, large_x) / large_x);
    nan_where(is_undefined(a, x), density.unless(a.is_infinite(), 0.0))
}

fn both_tails<'b>(a: Value<'b>, x: Value<'b>) -> [Value<'b>; 2] {
    let Arguments { is_small, small_a, small_x, large_a, large_x } = Arguments::new(a, x);
    let leading = small_x.binary(Binary::Pow, small_a) * inverse_factorial(small_a);
    let decay = (-0.5 * small_x).exp();
    let weight = is_small.select(small_a * leading * decay * decay, large_weight(large_a, large_x));
    let integrated = by_quadrature(
        is_small.select(small_a, large_a),
        is_small.select(small_x.maximum(1.0), large_x),
        weight,
    );
    let is_series = is_small & x.less(1.0);
    let summed = by_series(small_a, x.unless(!is_series, 0.5), leading);
    [0, 1].map(|tail| {
        let y = is_series.select(summed[tail], integrated[tail]);
        nan_where(is_undefined(a, x), y.unless(a.is_infinite(), tail as f64))
    })
}

/// `1/Γ(1 + a)`, for `a ≥ 0`. Adding the 1 would round `a`.
fn inverse_factorial(a: Value) -> Value {
    let above = a.maximum(0.5);
    a.less(0.5).select(1.0 + inverse_factorial_excess(a.minimum(0.5)), 1.0 / (above * gamma(above)))
}

/// `xᵃ·e⁻ˣ / Γ(a)` by Stirling's formula, in which the large terms of the exponent cancel exactly.
fn large_weight<'b>(a: Value<'b>, x: Value<'b>) -> Value<'b> {
    let is_near = (x - a).abs().less(0.5 * a);
    let log_ratio =
        is_near.select(((x - a) / a).unless(!is_near, 0.0).unary(Unary::Log1p), (x / a).log());
    let exponent = log_ratio
        .abs()
        .less(DEFECT_SERIES_END)
        .select(a * exp_defect(log_ratio), (x - a) - a * log_ratio);
    (a / TAU).sqrt() * (-exponent - stirling_correction(a)).exp()
}

/// `P = leading·(1 + a·Σ (−x)ⁿ / (n!·(a + n)))` from `n = 1`, where `leading` is `xᵃ / Γ(1 + a)` and `x < 1`.
fn by_series<'b>(a: Value<'b>, x: Value<'b>, leading: Value<'b>) -> [Value<'b>; 2] {
    let terms = (1..=by_width(x, 12, 20)).rev();
    let sum =
        terms.fold(x.full_like(0.0), |sum, n| -x * (sum + (1.0 / factorial(n)) / (a + n as f64)));
    let lower = leading * (1.0 + a * sum);
    // For a small `a`, `P` is near 1. The factors of `leading` are too, so their distances from 1 give `Q`.
    let is_cancelling = a.less(0.5) & (-lower).less(-0.5);
    let power = (a * x.unless(!is_cancelling, 1.0).log()).unary(Unary::Expm1);
    let excess = inverse_factorial_excess(a.minimum(0.5));
    let upper = -(power + excess + power * excess + leading * a * sum);
    [lower, is_cancelling.select(upper, 1.0 - lower)]
}

/// With `t = x·exp(±s)`, a tail of `∫ tᵃ⁻¹·e⁻ᵗ dt / Γ(a)` is `weight·∫ exp(−g(s)) ds` from 0 to ∞, where
/// `g(s) = ±(x − a)·s + x·(exp(±s) − 1 ∓ s)`. That is convex, and its integral is cut where `exp(−g)` is negligible.
fn by_quadrature<'b>(a: Value<'b>, x: Value<'b>, weight: Value<'b>) -> [Value<'b>; 2] {
    let is_upper = (a - 1.0).at_most(x);
    let sign = x.full_like(-1.0).unless(is_upper, 1.0);
    let exponent =
        |[a, x, sign]: [Value<'b>; 3], s: Value<'b>| sign * (x - a) * s + x * exp_defect(sign * s);

    // The cut is where the parabola of `g` reaches `depth`, improved by a step of the fixed point
    // `s = ln(1 + (depth + a·s) / x)` for the upper tail, and then by one of Newton's.
    let (depth, slope) = (by_width(x, 21.0_f64, 42.0), sign * (x - a));
    let cut = 2.0 * depth / (slope + slope.binary(Binary::Hypot, (2.0 * depth).sqrt() * x.sqrt()));
    let cut = cut.unless(is_upper, cut.minimum(((depth + a * cut) / x).unary(Unary::Log1p)));
    let steepness = slope + sign * x * (sign * cut).unary(Unary::Expm1);
    let cut = (cut - (exponent([a, x, sign], cut) - depth) / steepness).stop_gradient(None);

    let [nodes, weights] = [GAUSS_NODES, GAUSS_WEIGHTS].map(|table| {
        let table = by_width(x, table.single, table.double);
        x.builder.array(&[table.len()], Data::from_f64s(x.dtype(), table.iter().copied()))
    });
    let heights = (-exponent([a, x, sign].map(Value::as_column), cut.as_column() * nodes)).exp();
    let tail = weight * (cut * (weights * heights).sum(&[x.rank()]));
    [tail.unless(is_upper, 1.0 - tail), tail.unless(!is_upper, 1.0 - tail)]
}

/// `eˢ − 1 − s`, without cancellation.
fn exp_defect(s: Value) -> Value {
    let series = Vec::from_iter((2..by_width(s, 11, 18)).map(|n| 1.0 / factorial(n)));
    s.abs().less(DEFECT_SERIES_END).select(s * s * polynomial(s, &series), s.exp() - 1.0 - s)
}
