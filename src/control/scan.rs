//! The in-order loop.

use crate::array::check_size;
use crate::error::{wrong_argument, wrong_shape};
use crate::hi::{Lower, flatten, same_structure};
use crate::ir::{Loop, Sweep, Type, kept};
use crate::run::{Arguments, Closure, Leaf, apply, trace};

/// Runs `f` on each row of `xs` in order, passing a carry from step to step.
///
/// `f` returns the next carry, and an output. The results are the last carry, and the outputs
/// stacked along a new leading axis. `f` is traced once, and may capture differentiated values.
///
/// # Panics
/// If the arrays of `xs` differ in their leading length, or the carry changes structure or shape.
///
/// ```
/// use covector::{Array, scan};
///
/// let xs = Array::from([1.0, 2.0, 3.0]);
/// let (total, before) = scan(|sum, x| (sum + x, sum.clone()), &Array::scalar(0.0), &xs);
/// assert_eq!((total.item(), before.to_vec()), (6.0, vec![0.0, 1.0, 3.0]));
/// ```
#[track_caller]
pub fn scan<C: Lower, X: Lower, Y: Lower>(
    f: impl FnOnce(&C, &X) -> (C, Y),
    init: &C,
    xs: &X,
) -> (C, Y) {
    run("scan", f, init, xs, leading_length("scan", &flatten(xs).1))
}

/// A [`scan`] of so many `steps`, with no input to read.
#[track_caller]
pub fn iterate<C: Lower, Y: Lower>(f: impl FnOnce(&C) -> (C, Y), init: &C, steps: usize) -> (C, Y) {
    run("iterate", |carry, ()| f(carry), init, &(), steps)
}

/// The length of the leading axis, which all `leaves` must share.
#[track_caller]
pub(crate) fn leading_length(operation: &'static str, leaves: &[Leaf]) -> usize {
    let Some(first) = leaves.first().map(Leaf::shape) else {
        wrong_argument(operation, "needs at least one array to run along")
    };
    for shape in leaves.iter().map(Leaf::shape) {
        if shape.is_empty() {
            wrong_shape(operation, &[shape], "each array needs a leading axis; capture the others");
        }
        if shape[0] != first[0] {
            wrong_shape(operation, &[first, shape], "their leading lengths differ");
        }
    }
    first[0]
}

#[track_caller]
fn run<C: Lower, X: Lower, Y: Lower>(
    operation: &'static str,
    f: impl FnOnce(&C, &X) -> (C, Y),
    init: &C,
    xs: &X,
    length: usize,
) -> (C, Y) {
    let ((carry, carries), (element, streams)) = (flatten(init), flatten(xs));
    let types: Vec<_> =
        carry.types.iter().cloned().chain(element.types.iter().map(Type::row)).collect();
    let (Closure { program, captured }, (next, output)) =
        trace(operation, Arguments::Unknown, &types, |leaves| {
            let mut leaves = leaves.into_iter();
            let (next, y) = f(&carry.raise(&mut leaves), &element.raise(leaves));
            let ((next, carries), (output, rows)) = (flatten(&next), flatten(&y));
            ([carries, rows].concat(), (next, output))
        });
    same_structure(operation, "a carry", &carry.meta, &next.meta);
    if let Some((before, after)) = carry.types.iter().zip(&next.types).find(|(a, b)| a != b) {
        wrong_shape(
            operation,
            &[&before.shape, &after.shape],
            "a step must not change the carry's shape",
        );
    }

    for ty in &output.types {
        check_size(operation, &ty.stacked(length).shape);
    }

    // A carry that no step changes is captured instead, so that reverse mode does not store it.
    let n = carries.len();
    let changes: Vec<_> = (0..n).map(|i| program.inputs[i] != program.outputs[i]).collect();
    let mut results =
        apply(carries.iter().chain(&streams).chain(&captured), |builder, operands| {
            let (first, rest) = operands.split_at(n);
            let (streams, captured) = rest.split_at(streams.len());
            let (carries, captured) = (&kept(first, &changes), &[first, captured].concat());
            let sweep = Sweep { length, reverse: false };
            builder.scan(sweep, Loop { carries, streams, captured }, |builder, arguments| {
                let (first, captured) = arguments.captured.split_at(n);
                let carries = merge(&changes, &mut arguments.carries.iter().copied(), first);
                let outputs =
                    program.inline(builder, &[&carries, arguments.streams, captured].concat());
                [&kept(&outputs[..n], &changes), &outputs[n..]].concat()
            })
        })
        .into_iter();
    (carry.raise(merge(&changes, &mut results, &carries)), output.raise(results))
}

/// The next of `changed` where a flag is set, and the item of `original` elsewhere.
fn merge<T: Clone>(
    flags: &[bool],
    changed: &mut impl Iterator<Item = T>,
    original: &[T],
) -> Vec<T> {
    let item = |(&flag, own): (&bool, &T)| if flag { changed.next() } else { Some(own.clone()) };
    flags.iter().zip(original).filter_map(item).collect()
}
