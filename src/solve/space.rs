//! Typed values as the plain numbers that the iterations work on.

use crate::autodiff::Mode;
use crate::backend::allocation::copy_of;
use crate::error::{Error, Site, checked, fail, wrong_shape};
use crate::hi::{Floats, HiType, Layout, Linear, Lower, converted, flatten, leaf_names, numbers};
use crate::hi::{same_structure, with_starts};
use crate::ir::{Problem, Type, broadcast_shapes};
use crate::run::{Leaf, Purpose, apply};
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

/// `step`, with zeros where `mask` is zero. An empty mask keeps everything.
pub(super) fn masked(step: &Floats, mask: &[Leaf]) -> Floats {
    if mask.is_empty() {
        return step.clone();
    }
    Floats(apply(step.0.iter().chain(mask), |_, values| {
        let (step, mask) = values.split_at(mask.len());
        step.iter().zip(mask).map(|(step, mask)| step.unless(mask.equal(0.0), -0.0)).collect()
    }))
}

/// The same value with arrays that are not traced, for a method that iterates on the host.
pub(super) fn concrete<T: Lower>(operation: &'static str, at: Site, value: &T) -> T {
    let (layout, leaves) = flatten(value);
    layout.raise(concrete_leaves(operation, at, &leaves))
}

fn concrete_leaves(operation: &'static str, at: Site, leaves: &[Leaf]) -> Vec<Leaf> {
    let read = |leaf: &Leaf| {
        if !leaf.is_traced() {
            return leaf.clone();
        }
        let transform = match leaf.read(Purpose::Compute, at, copy_of).flatten() {
            Ok(data) => return Leaf::from_data(leaf.shape(), data),
            Err(Error::Unreadable { transform, .. }) => format!("`{transform}`"),
            Err(Error::LostDerivative { .. }) => "a derivative".into(),
            Err(other) => fail(other),
        };
        let problem = format!(
            "returns a report of plain numbers, which cannot depend on an argument of {transform}; \
             call the solver's `solve` or `try_solve` instead"
        );
        refuse(operation, at, problem)
    };
    leaves.iter().map(read).collect()
}

/// The names of the `chosen` numbers of a vector. An array that is chosen whole is named once.
pub(super) fn names<T: Linear>(vector: &T, chosen: &[bool]) -> Vec<String> {
    if chosen.contains(&true) {
        chosen_names(&flatten(vector).0.types, leaf_names(vector), chosen)
    } else {
        Vec::new()
    }
}

fn chosen_names(types: &[Type], arrays: Vec<String>, chosen: &[bool]) -> Vec<String> {
    let mut names = Vec::new();
    for ((start, ty), name) in with_starts(types).zip(arrays) {
        let name = parameter_name(name);
        let positions = Vec::from_iter((0..ty.len()).filter(|i| chosen[start + i]));
        if positions.len() == ty.len() && !positions.is_empty() {
            names.push(name);
        } else {
            names.extend(positions.into_iter().map(|i| element_name(&name, ty, i)));
        }
    }
    names
}

/// The name of an array of the parameters, from its path within them.
pub(super) fn parameter_name(path: String) -> String {
    match path.chars().next() {
        None | Some('[') => format!("parameters{path}"),
        Some('0'..='9') => format!("parameters.{path}"),
        Some(_) => path,
    }
}

/// The name of the element at a row-major `position`, in the array of this `name` and type.
pub(super) fn element_name(name: &str, ty: &Type, position: usize) -> String {
    let stride = |axis: usize| ty.shape[axis + 1..].iter().product::<usize>();
    match Vec::from_iter((0..ty.shape.len()).map(|axis| position / stride(axis) % ty.shape[axis])) {
        index if index.is_empty() => name.into(),
        index => format!("{name}{index:?}"),
    }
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
