//! Whole derivatives, first and second.

use super::chart::{Chart, change};
use super::first_order::{forward, gradient};
use crate::autodiff::Mode;
use crate::error::Site;
use crate::hi::{
    Argument, Cotangent, Hessian, HiType, Jacobian, LinearMap, Lower, Scalar, block_types,
    with_starts,
};
use crate::ir::Type;
use crate::run::{Leaf, apply, is_overloading};
use std::panic::Location;

/// The Jacobian of `f` at `x`, in forward mode: best when there are more outputs than inputs.
#[track_caller]
pub fn jacfwd<X: HiType, Y: HiType>(
    f: impl FnOnce(&X) -> Y,
    x: impl Argument<X>,
) -> Jacobian<Y, X> {
    let () = <Jacobian<Y, X>>::CHECK_UNITS;
    let x = &*x.lend();
    from_columns(Chart::new("jacfwd", |x| (f(x), ()), x))
}

/// The Jacobian of `f` at `x`, in reverse mode: best when there are more inputs than outputs.
#[track_caller]
pub fn jacrev<X: HiType, Y: HiType>(
    f: impl FnOnce(&X) -> Y,
    x: impl Argument<X>,
) -> Jacobian<Y, X> {
    let () = <Jacobian<Y, X>>::CHECK_UNITS;
    let x = &*x.lend();
    let chart = Chart::new("jacrev", |x| (f(x), ()), x);
    let (rows, columns) = (&chart.change.types, &chart.step.types);
    let gradients = by_array(&chart, Mode::Reverse);
    let blocks = apply(gradients.iter().flat_map(|(_, stacks)| stacks), |_, stacks| {
        let block = |(at, ty): (usize, Type)| {
            let (i, (start, _)) = (at / columns.len(), &gradients[at / columns.len()]);
            stacks[at].narrow(0, *start, rows[i].len()).reshape(&ty.shape)
        };
        block_types(rows, columns).enumerate().map(block).collect()
    });
    LinearMap::from_leaves(chart.change, chart.step, blocks)
}

#[track_caller]
fn from_columns<X: HiType, Y: HiType>(chart: Chart<X, Y>) -> Jacobian<Y, X> {
    let (rows, columns) = (&chart.change.types, &chart.step.types);
    let changes = by_array(&chart, Mode::Forward);
    let blocks = apply(changes.iter().flat_map(|(_, stacks)| stacks), |_, stacks| {
        let block = |(at, ty): (usize, Type)| {
            let (i, j) = (at / columns.len(), at % columns.len());
            let block = stacks[j * rows.len() + i].narrow(0, changes[j].0, columns[j].len());
            block
                .reshape(&[columns[j].len(), rows[i].len()])
                .adjoint()
                .reshape(&ty.shape)
                .cast(ty.dtype)
        };
        block_types(rows, columns).enumerate().map(block).collect()
    });
    LinearMap::from_leaves(chart.change, chart.step, blocks)
}

/// For each array of the input in forward mode, or of the output in reverse: the chart's columns or
/// rows over a range of unit vectors that has that array's, and where those start.
///
/// One range serves all arrays, except under `overload`: there they may come to have different
/// units, which one stack could not hold.
#[track_caller]
fn by_array<X: HiType, Y: HiType>(chart: &Chart<X, Y>, mode: Mode) -> Vec<(usize, Vec<Leaf>)> {
    let types = if mode == Mode::Forward { &chart.step.types } else { &chart.change.types };
    if !is_overloading() {
        let all = chart.stacks(mode, 0..types.iter().map(Type::len).sum());
        return with_starts(types).map(|(start, _)| (start, all.clone())).collect();
    }
    let mut stacks = Vec::new();
    for (start, ty) in with_starts(types) {
        stacks.push((0, chart.stacks(mode, start..start + ty.len())));
    }
    stacks
}

/// The second derivative of a scalar function at `x`.
///
/// Both derivatives are taken in the one chart at `x`, so the result is symmetric even where steps
/// do not commute.
#[track_caller]
pub fn hessian<X: HiType, Y: HiType<Tangent: Scalar>>(
    f: impl FnOnce(&X) -> Y,
    x: impl Argument<X>,
) -> Hessian<X, Y> {
    let () = <Hessian<X, Y>>::CHECK_UNITS;
    let x = &*x.lend();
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
    x: impl Argument<X>,
    tangent: &X::Tangent,
) -> Cotangent<X, Y> {
    let () = <Cotangent<X, Y>>::CHECK_UNITS;
    let x = &*x.lend();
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
