//! Typed values as the plain numbers that the iterations work on.

use crate::autodiff::Mode;
use crate::backend::allocation::collected;
use crate::error::{Error, Site, checked, fail, or_fail, wrong_shape};
use crate::hi::{HiType, Layout, Linear, Lower, converted, flatten, leaf_names, numbers};
use crate::hi::{same_structure, sizes, tangent_layout, with_starts};
use crate::ir::{Problem, Type, broadcast_shapes};
use crate::run::{Leaf, apply};
use crate::transform::Chart;

/// Runs a trial step. `None` if the numbers in it made an operation fail, which a shorter step may not.
pub(super) fn attempt<T>(f: impl FnOnce() -> T) -> Option<T> {
    fn is_numerical(error: &Error) -> bool {
        match error {
            Error::AtKey { cause, .. } => is_numerical(cause),
            Error::Singular { .. }
            | Error::NotPositiveDefinite { .. }
            | Error::Argument { .. }
            | Error::OutOfRange { .. }
            | Error::Index { .. }
            | Error::Nan { .. }
            | Error::Host { .. } => true,
            _ => false,
        }
    }
    match checked(f) {
        Err(error) if !is_numerical(&error) => fail(error),
        outcome => outcome.ok(),
    }
}

/// Fails, for the user's line `at`.
pub(super) fn refuse(operation: &'static str, at: Site, problem: impl Into<String>) -> ! {
    fail(Error::Argument { operation, problem: problem.into(), at })
}

pub(super) fn check_tolerance(operation: &'static str, at: Site, tolerance: Option<f64>) {
    if let Some(bad) = tolerance.filter(|tolerance| !(0.0..1.0).contains(tolerance)) {
        refuse(operation, at, format!("needs a tolerance of at least 0 and below 1, not {bad}"));
    }
}

pub(super) fn flat(value: &impl Lower, at: Site) -> Vec<f64> {
    numbers(value, at).concat()
}

pub(super) fn max_norm(vector: &[f64]) -> f64 {
    vector.iter().fold(0.0, |largest, x| x.abs().max(largest))
}

/// The magnitude of each parameter, to which its rounding error is proportional.
pub(super) fn magnitudes(x: &impl HiType, at: Site) -> Vec<f64> {
    let sizes = sizes(x, 1.0 / 1024.0, at).concat().into_iter();
    sizes.map(|size| if size.is_finite() { size } else { 0.0 }).collect()
}

/// The point that `step` leads to, and the step that this is once it has been rounded. `None` if it
/// fails, or [leaves the space](stays_inside).
pub(super) fn retracted<X: HiType>(x: &X, step: &[f64], at: Site) -> Option<(X, Vec<f64>)> {
    let outcome = attempt(|| {
        let moved = x.retract(&tangent_layout(x).with_numbers(step.iter().copied()));
        let taken = flat(&x.local(&moved), at);
        (moved, taken)
    });
    outcome.filter(|(_, taken)| stays_inside(taken))
}

/// Whether a step, as it was `taken`, ends a finite distance away. One that rounds a positive quantity
/// to zero does not, and no later step could undo it.
pub(super) fn stays_inside(taken: &[f64]) -> bool {
    !taken.iter().any(|change| change.is_infinite())
}

/// It has the structure of the result, with a leading axis of parameters.
pub(super) fn jacobian<X: HiType, Y: HiType>(
    operation: &'static str,
    f: impl FnOnce(&X) -> Y,
    x: &X,
) -> Y::Tangent {
    let chart = Chart::new(operation, |x| (f(x), ()), x);
    chart.change.raise(chart.stacks(Mode::Forward, 0..chart.step.len()))
}

/// The same, where only the `free` parameters move. A zero among the others is then a zero of the data.
pub(super) fn free_jacobian<X: HiType, Y: HiType>(
    operation: &'static str,
    f: impl FnOnce(&X) -> Y,
    x: &X,
    free: &[bool],
) -> Y::Tangent {
    if !free.contains(&false) {
        return jacobian(operation, f, x);
    }
    let layout = tangent_layout(x);
    let (_, flags) =
        flatten(&layout.with_numbers::<X::Tangent>(free.iter().map(|&free| f64::from(free))));
    let moved = |step: &X::Tangent| {
        let step = apply(flatten(step).1.iter().chain(&flags), |_, values| {
            let (step, flags) = values.split_at(flags.len());
            step.iter()
                .zip(flags)
                .map(|(step, flags)| step.unless(flags.equal(0.0), -0.0))
                .collect()
        });
        f(&x.retract(&layout.raise(step)))
    };
    jacobian(operation, moved, &x.zero_tangent())
}

/// The columns of a [`jacobian`] by `n` parameters.
pub(super) fn columns(stacks: &impl Lower, n: usize, at: Site) -> Vec<Vec<f64>> {
    let parts = numbers(stacks, at);
    let column =
        |j: usize| parts.iter().flat_map(move |part| &part[j * part.len() / n..][..part.len() / n]);
    (0..n).map(|j| or_fail(collected(column(j).copied()))).collect()
}

/// The names of the `chosen` numbers of a vector. An array that is chosen whole is named once.
pub(super) fn names<T: Linear>(vector: &T, chosen: &[bool]) -> Vec<String> {
    let mut names = Vec::new();
    for ((start, ty), name) in with_starts(&flatten(vector).0.types).zip(leaf_names(vector)) {
        let name = match name.chars().next() {
            None | Some('[') => format!("parameters{name}"),
            Some('0'..='9') => format!("parameters.{name}"),
            Some(_) => name,
        };
        let positions = Vec::from_iter((0..ty.len()).filter(|i| chosen[start + i]));
        if positions.len() == ty.len() && !positions.is_empty() {
            names.push(name);
        } else {
            names.extend(positions.into_iter().map(|i| format!("{name}{:?}", index(ty, i))));
        }
    }
    names
}

fn index(ty: &Type, position: usize) -> Vec<usize> {
    let stride = |axis: usize| ty.shape[axis + 1..].iter().product::<usize>();
    (0..ty.shape.len()).map(|axis| position / stride(axis) % ty.shape[axis]).collect()
}

/// The arrays of `scales`, in the units and the shapes of the tangents with this `layout`.
#[track_caller]
pub(super) fn spread<T: Linear>(
    operation: &'static str,
    layout: &Layout<T::Meta>,
    scales: &T,
) -> Vec<Leaf> {
    same_structure(operation, "array count", &layout.types.len(), &flatten(scales).1.len());
    let scales = converted(layout, scales);
    for (array, scale) in
        layout.types.iter().map(|ty| &*ty.shape).zip(scales.iter().map(Leaf::shape))
    {
        if broadcast_shapes(array, scale).as_deref() != Some(array) {
            wrong_shape(operation, &[array, scale], "each scale must broadcast to its array");
        }
    }
    apply(&scales, |_, scales| {
        let problem = Problem::Stated("needs scales that are positive and finite");
        let each = scales.iter().zip(&layout.types).map(|(&scale, ty)| {
            let is_bad = scale.at_most(0.0) | !scale.less(f64::INFINITY);
            scale.check(operation, problem, is_bad, None).cast(ty.dtype).broadcast(&ty.shape)
        });
        each.collect()
    })
}
