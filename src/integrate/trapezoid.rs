//! Integrals of samples, joined by straight lines.

use super::samples::{neighbours, per_row, running_sum, sampled};
use crate::array::{Array, Float};
use crate::hi::{Linear, Scaled, scaled};
use crate::ir::Value;
use crate::run::apply;
use crate::unit::Unit;

/// The integral of the straight lines through the rows `ys` at the points `xs`.
///
/// `ys` is an array or any other vector. The points may be uneven, and where they fall the area counts
/// as negative.
///
/// # Panics
/// Unless `xs` is a vector of at least one point, and `ys` has a row for each.
///
/// ```
/// use covector::Array;
/// use covector::integrate::trapezoid;
/// use covector::units::*;
///
/// let (power, times) = (Array::from([0.0, 4.0, 4.0]) * WATT, Array::from([0.0, 1.0, 3.0]) * S);
/// assert_eq!(trapezoid(&power, &times).to_string(), "10 J");
/// ```
#[track_caller]
pub fn trapezoid<Y: Linear, E: Float, U: Unit>(ys: &Y, xs: &Array<E, U>) -> Scaled<Y, U> {
    of_areas("trapezoid", ys, xs, |areas| areas.sum(&[0]))
}

/// The [`trapezoid`] integral from the first point to each, so its first row is zero.
#[track_caller]
pub fn cumulative_trapezoid<Y: Linear, E: Float, U: Unit>(
    ys: &Y,
    xs: &Array<E, U>,
) -> Scaled<Y, U> {
    of_areas("cumulative_trapezoid", ys, xs, running_sum)
}

/// `total` of the areas between neighbouring points, for each array of `ys`.
#[track_caller]
fn of_areas<Y: Linear, E: Float, U: Unit>(
    operation: &'static str,
    ys: &Y,
    xs: &Array<E, U>,
    total: fn(Value) -> Value,
) -> Scaled<Y, U> {
    let (layout, leaves) = sampled(operation, xs, ys, 1);
    scaled::<Y, U>(&layout.raise(apply([xs.leaf()].into_iter().chain(&leaves), |_, values| {
        let (left, right) = neighbours(values[0]);
        let sides = values[1..].iter().copied().map(neighbours);
        sides.map(|(a, b)| total(per_row(0.5 * (right - left), a) * (a + b))).collect()
    })))
}
