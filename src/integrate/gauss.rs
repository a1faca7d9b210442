//! Gauss-Legendre quadrature, and its nodes and weights.

use super::samples::{floats, per_row};
use crate::array::{Array, Float};
use crate::error::{wrong_argument, wrong_shape};
use crate::hi::{Argument, Linear, Scaled, scaled};
use crate::ir::Data;
use crate::run::{Leaf, apply};
use crate::transform::vmap;
use crate::unit::{One, Unit};
use std::f64::consts::PI;

const NAME: &str = "gauss_legendre";
/// Finding the nodes takes time that grows as the square of their number.
const MOST_POINTS: usize = 4096;

/// The integral of `f` from one scalar to another, from its values at so many `points` between them.
///
/// It is exact for a polynomial of a degree below `2 · points`, and converges fast for any smooth
/// function. It gives no estimate of its error. `f` takes one point, and may return any vector.
///
/// # Panics
/// Unless the ends are scalars and not infinite, and there are 1 to 4,096 points.
///
/// ```
/// use covector::integrate::gauss_legendre;
/// use covector::units::*;
///
/// let work = gauss_legendre(|x| 4.0 * NEWTON / M * x, 0.0 * M, 3.0 * M, 2);
/// assert_eq!(format!("{work:.3}"), "18.000 J");
/// ```
#[track_caller]
pub fn gauss_legendre<Y: Linear, E: Float, U: Unit>(
    f: impl FnOnce(&Array<E, U>) -> Y,
    from: impl Argument<Array<E, U>>,
    to: impl Argument<Array<E, U>>,
    points: usize,
) -> Scaled<Y, U> {
    let (from, to) = (&*from.lend(), &*to.lend());
    if from.ndim() > 0 || to.ndim() > 0 {
        wrong_shape(
            NAME,
            &[from.shape(), to.shape()],
            "the ends must be scalars; `vmap` over more",
        );
    }
    if !(1..=MOST_POINTS).contains(&points) {
        wrong_argument(NAME, format!("takes 1 to {MOST_POINTS} points, but got {points}"));
    }
    let (from, to) = (from.retyped::<One>(), to.retyped::<One>());
    let is_infinite = from.abs().equal(f64::INFINITY) | to.abs().equal(f64::INFINITY);
    let problem = "needs finite ends; change the variable to bring an infinite one in";
    let half = (0.5 * (to - &from)).refuse_where(&is_infinite, NAME, problem);

    let (nodes, weights): (Vec<_>, Vec<_>) = (0..points).map(|i| node(points, i)).unzip();
    let [nodes, weights] = [nodes, weights]
        .map(|x| Array::<E>::from_leaf(Leaf::from_data(&[points], Data::from_f64s(E::DTYPE, x))));
    let (layout, rows) = floats(NAME, &vmap(f, &(from + &half + &half * nodes).retyped()));
    let weights = half * weights;
    scaled::<Y, U>(&layout.raise(apply([weights.leaf()].into_iter().chain(&rows), |_, values| {
        values[1..].iter().map(|&y| (per_row(values[0], y) * y).sum(&[0])).collect()
    })))
}

/// Root `i` of the Legendre polynomial of degree `n`, counted from −1, and its weight.
fn node(n: usize, i: usize) -> (f64, f64) {
    // Newton's method doubles the digits of this guess, which has at least two.
    const ITERATIONS: usize = 4;
    let guess = (PI * (i as f64 + 0.5 - 0.5 * n as f64) / (n as f64 + 0.5)).sin();
    let x = (0..ITERATIONS).fold(guess, |x, _| {
        let (value, slope) = legendre(n, x);
        x - value / slope
    });
    (x, 2.0 / ((1.0 - x) * (1.0 + x) * legendre(n, x).1.powi(2)))
}

/// `Pₙ(x)` by Bonnet's recurrence, and its slope.
fn legendre(n: usize, x: f64) -> (f64, f64) {
    let (before, value) = (1..n).map(|k| k as f64).fold((1.0, x), |(before, value), k| {
        (value, ((2.0 * k + 1.0) * x * value - k * before) / (k + 1.0))
    });
    (value, n as f64 * (before - x * value) / ((1.0 - x) * (1.0 + x)))
}
