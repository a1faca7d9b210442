//! Whole derivatives, first and second.

use super::chart::{Chart, change};
use super::first_order::{forward, gradient};
use crate::error::Site;
use crate::hi::{Cotangent, Hessian, HiType, Jacobian, LinearMap, Scalar, block_type, with_starts};
use crate::run::apply;
use std::panic::Location;

/// The Jacobian of `f` at `x`, in forward mode: best when there are more outputs than inputs.
#[track_caller]
pub fn jacfwd<X: HiType, Y: HiType>(f: impl FnOnce(&X) -> Y, x: &X) -> Jacobian<Y, X> {
    from_columns(Chart::new("jacfwd", |x| (f(x), ()), x))
}

/// The Jacobian of `f` at `x`, in reverse mode: best when there are more inputs than outputs.
#[track_caller]
pub fn jacrev<X: HiType, Y: HiType>(f: impl FnOnce(&X) -> Y, x: &X) -> Jacobian<Y, X> {
    let chart = Chart::new("jacrev", |x| (f(x), ()), x);
    let blocks = apply(&chart.rows(), |_, gradients| {
        let mut blocks = Vec::new();
        for (start, row) in with_starts(&chart.change.types) {
            for (gradient, column) in gradients.iter().zip(&chart.step.types) {
                blocks.push(
                    gradient.narrow(0, start, row.len()).reshape(&block_type(row, column).shape),
                );
            }
        }
        blocks
    });
    LinearMap::from_leaves(chart.change, chart.step, blocks)
}

#[track_caller]
fn from_columns<X: HiType, Y: HiType>(chart: Chart<X, Y>) -> Jacobian<Y, X> {
    let blocks = apply(&chart.columns(), |_, changes| {
        let mut blocks = Vec::new();
        for (change, row) in changes.iter().zip(&chart.change.types) {
            for (start, column) in with_starts(&chart.step.types) {
                let block =
                    change.narrow(0, start, column.len()).reshape(&[column.len(), row.len()]);
                blocks.push(
                    block.adjoint().reshape(&block_type(row, column).shape).cast(column.dtype),
                );
            }
        }
        blocks
    });
    LinearMap::from_leaves(chart.change, chart.step, blocks)
}

/// The second derivative of a scalar function at `x`.
///
/// Both derivatives are taken in the one chart at `x`, so the result is symmetric even where steps
/// do not commute.
#[track_caller]
pub fn hessian<X: HiType, Y: HiType<Tangent: Scalar>>(
    f: impl FnOnce(&X) -> Y,
    x: &X,
) -> Hessian<X, Y> {
    let at = Location::caller();
    from_columns(Chart::new(
        "hessian",
        |step| (slope("hessian", at, f, x, step), ()),
        &x.zero_tangent(),
    ))
}

/// The [`hessian`] at `x` applied to `tangent`, for the cost of a few gradients.
#[track_caller]
pub fn hvp<X: HiType, Y: HiType<Tangent: Scalar>>(
    f: impl FnOnce(&X) -> Y,
    x: &X,
    tangent: &X::Tangent,
) -> Cotangent<X, Y> {
    let at = Location::caller();
    forward("hvp", |step| slope("hvp", at, f, x, step), &x.zero_tangent(), tangent).1
}

/// The gradient of `f` in the chart at `x`, a `step` away from its origin.
fn slope<X: HiType, Y: HiType<Tangent: Scalar>>(
    transform: &'static str,
    at: Site,
    f: impl FnOnce(&X) -> Y,
    x: &X,
    step: &X::Tangent,
) -> Cotangent<X, Y> {
    gradient(transform, at, |step| (change(&f(&x.retract(step)), 2), ()), step, false).1
}
