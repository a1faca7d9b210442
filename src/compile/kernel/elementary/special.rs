//! The logistic functions, the error function and the logarithm of the gamma function.

use super::exp::exp;
use super::log::{log, log1p};
use super::trig::near_zero;
use super::{Scalar, alternating, factorial};
use std::f64::consts::{EULER_GAMMA, FRAC_2_SQRT_PI, PI, TAU};

pub fn sigmoid(x: Scalar) -> Scalar {
    let small = exp(-x.abs());
    small.unless(x.greater(0.0), 1.0) / (1.0 + small)
}

pub fn log_add_exp<'k>(a: Scalar<'k>, b: Scalar<'k>) -> Scalar<'k> {
    a.unless(a.less(b), b) + log1p(exp(-(a - b).abs().unless(a.equal(b), 0.0)))
}

/// The Taylor series below 1. Above it, the trapezoid rule for `erfc x = (2x/π) e^(−x²)
/// ∫ e^(−t²) / (t² + x²) dt`, whose error is that of the integrand's poles, and is known.
pub fn erf(x: Scalar) -> Scalar {
    const STEP: f64 = 0.5;
    let a = x.abs().clamp(0.0, 6.0);
    let z = a * a;
    let term = |k: u32| FRAC_2_SQRT_PI * alternating(k) / (factorial(k) * f64::from(2 * k + 1));
    let near = a + a * z.series(x.by_width(11, 19), |k| term(k) - f64::from(k == 0));
    // The second term may be subnormal, and so be flushed, where the sum is not.
    let near = near.unless(z.equal(0.0), a * FRAC_2_SQRT_PI);

    let node = |n: u32| (f64::from(n) * STEP).powi(2);
    let nodes = (1..=x.by_width(8, 12)).rev();
    let sum =
        nodes.fold(x.constant(0.0), |sum, n| sum + (-node(n)).exp() / (z + node(n))) + 0.5 / z;
    let rest = a * (2.0 * STEP / PI) * exp(-z) * sum - 2.0 / (exp(a * (TAU / STEP)) - 1.0);
    (1.0 - rest).unless(a.less(1.0), near).copysign(x)
}

/// With `x = n + t` for an integer `n`, the recurrence leads from `x` to `2 + t`, where a Taylor
/// series converges as 4⁻ᵏ. Far from zero it is Stirling's series, reflected on the left.
pub fn lgamma(x: Scalar) -> Scalar {
    let reach = x.by_width(12, 32);
    let (a, n, negative) = (x.abs(), x.round(), x.less(0.0));
    let t = x - n;
    let coefficient = |k: u32| match k {
        0 => 1.0 - EULER_GAMMA,
        _ => -alternating(k) * zeta_less_one(k + 1) / f64::from(k + 1),
    };
    let at_two = t * t.series(x.by_width(12, 27), coefficient);

    // Γ(x) / Γ(2 + t) is (t + 2)…(t + n − 1) above, and ±1 / ((t + 1)·t·(1 − t)…(−n − t)) below.
    let below = n.less(2.0);
    let (step, most) = (t.unless(below, -t), (n - 1.0).unless(below, -n));
    let first =
        (t + 1.0) * t.abs().unless(n.equal(1.0), 1.0) * (1.0 - t).unless(n.greater(-1.0), 1.0);
    let product = (2..=reach).map(f64::from).fold(first.unless(!below, 1.0), |product, j| {
        product * (step + j).unless(most.less(j), 1.0)
    });

    let far = a.greater(f64::from(reach));
    let (sine, cosine) = near_zero(PI * t.abs().unless(t.abs().greater(0.25), 0.5 - t.abs()));
    let reflection = a * sine.unless(t.abs().greater(0.25), cosine) * (1.0 / PI);
    let logarithm = log(product.unless(far, reflection));
    let near = at_two + logarithm.unless(below, -logarithm);

    const STIRLING: [f64; 4] = [1. / 12., -1. / 360., 1. / 1260., -1. / 1680.];
    let tail = (1.0 / (a * a)).series(4, |k| STIRLING[k as usize]) / a;
    let large = (a - 0.5) * (log(a) - 1.0) + (tail + 0.5 * (TAU.ln() - 1.0));
    let y = near.unless(far, large.unless(negative, -logarithm - large));
    y.unless(a.is_infinite() | (t.equal(0.0) & !x.greater(0.0)), f64::INFINITY)
}

/// ζ(k) − 1, with the tail of its sum by Euler and Maclaurin's formula.
fn zeta_less_one(k: u32) -> f64 {
    const TERMS: u32 = 200;
    let (power, end) = (f64::from(k), f64::from(TERMS));
    let curvature = power * (power + 1.0) * (power + 2.0) / (720.0 * end.powi(3));
    let tail = (end / (power - 1.0) + 0.5 + power / (12.0 * end) - curvature) / end.powi(k as i32);
    (2..TERMS).rev().fold(tail, |sum, n| sum + f64::from(n).powi(-(k as i32)))
}
