//! The functions of an angle that exponential maps need, as functions of its square.
//!
//! A derivative evaluates the map at exactly zero, where the closed forms are 0/0 and even the angle
//! has no slope. Near there each is its Taylor series, which is smooth at every order.

use covector::{Array, Float};

/// Below this square, seven terms are exact in `f64`.
const SMALL: f64 = 0.25;
const TERMS: usize = 7;

/// `Σ coefficients[k] · xᵏ`.
pub(super) fn polynomial<E: Float>(x: &Array<E>, coefficients: &[f64]) -> Array<E> {
    let (last, others) = coefficients.split_last().expect("it has a term");
    others.iter().rev().fold(x.zeros_like() + *last, |sum, &coefficient| sum * x + coefficient)
}

fn even<E: Float>(
    square: &Array<E>,
    series: [f64; TERMS],
    closed: impl Fn(&Array<E>) -> Array<E>,
) -> Array<E> {
    square.less(SMALL).select(polynomial(square, &series), closed(&square.sqrt()))
}

/// The coefficients of `Σ (−x)ᵏ / (2k + shift)!`.
fn alternating<const N: usize>(shift: usize) -> [f64; N] {
    let factorial = |n: usize| (1..=n).map(|i| i as f64).product::<f64>();
    std::array::from_fn(|k| if k % 2 == 0 { 1.0 } else { -1.0 } / factorial(2 * k + shift))
}

/// `cos θ`.
pub(super) fn cosine<E: Float>(square: &Array<E>) -> Array<E> {
    even(square, alternating(0), Array::cos)
}

/// `sin θ / θ`.
pub(super) fn sinc<E: Float>(square: &Array<E>) -> Array<E> {
    even(square, alternating(1), |angle| angle.sin() / angle)
}

/// The same for `|θ| ≤ π/2`, where twelve terms of the series are exact in `f64`.
pub(super) fn sinc_within_quarter_turn<E: Float>(square: &Array<E>) -> Array<E> {
    polynomial(square, &alternating::<12>(1))
}

/// `(θ − sin θ) / θ³`.
pub(super) fn sine_defect<E: Float>(square: &Array<E>) -> Array<E> {
    even(square, alternating(3), |angle| (angle - angle.sin()) / (angle * square))
}

/// `(1 − (θ/2)·cot(θ/2)) / θ²`, whose coefficients are `|B₂ₖ| / (2k)!` from the Bernoulli numbers.
pub(super) fn cotangent_defect<E: Float>(square: &Array<E>) -> Array<E> {
    let inverses = [
        12.0,
        720.0,
        30_240.0,
        1_209_600.0,
        47_900_160.0,
        1_307_674_368_000.0 / 691.0,
        74_724_249_600.0,
    ];
    even(square, inverses.map(f64::recip), |angle| {
        let half = 0.5 * angle;
        (1.0 - &half * half.cos() / half.sin()) / square
    })
}
