//! Values that have a row for each of some points along one axis.

use crate::array::{Array, Float, check_indexed};
use crate::control::common_length;
use crate::error::{wrong_argument, wrong_shape};
use crate::hi::{Layout, Lower, flatten};
use crate::ir::{Sweep, Value};
use crate::run::Leaf;
use crate::unit::Unit;

/// Takes apart `ys`, which must have a row of floats for each of at least so many points `xs`.
#[track_caller]
pub(super) fn sampled<Y: Lower, E: Float, U: Unit>(
    operation: &'static str,
    xs: &Array<E, U>,
    ys: &Y,
    fewest: usize,
) -> (Layout<Y::Meta>, Vec<Leaf>) {
    if xs.ndim() != 1 || xs.len() < fewest {
        let problem = format!("the points must be a vector of at least {fewest}");
        wrong_shape(operation, &[xs.shape()], problem);
    }
    check_indexed(operation, xs.shape(), xs.len());
    let (layout, leaves) = floats(operation, ys);
    if common_length(operation, ys, 0) != xs.len() {
        let problem = "the values must have a row for each point";
        wrong_shape(operation, &[xs.shape(), leaves[0].shape()], problem);
    }
    (layout, leaves)
}

/// Takes apart a vector. Only a tree can hold arrays that are not floats.
#[track_caller]
pub(super) fn floats<Y: Lower>(operation: &'static str, ys: &Y) -> (Layout<Y::Meta>, Vec<Leaf>) {
    let (layout, leaves) = flatten(ys);
    if let Some(other) = leaves.iter().find(|leaf| !leaf.dtype().is_float()) {
        let problem = format!("needs floats, but got an array of {}; `cast` it", other.dtype());
        wrong_argument(operation, problem);
    }
    (layout, leaves)
}

/// The rows but the last, and the rows but the first.
pub(super) fn neighbours(rows: Value) -> (Value, Value) {
    let pairs = rows.shape()[0] - 1;
    (rows.narrow(0, 0, pairs), rows.narrow(0, 1, pairs))
}

/// A number for each row of `rows`, ready to be combined with them.
pub(super) fn per_row<'b>(numbers: Value<'b>, rows: Value<'b>) -> Value<'b> {
    numbers.cast(rows.dtype()).align_left(rows.rank())
}

/// Zero, and then the sum of the rows up to each.
pub(super) fn running_sum(rows: Value) -> Value {
    let (sweep, zero) =
        (Sweep::new(rows.shape()[0], false), rows.builder.full(&rows.ty().row(), 0.0));
    let sums = rows.builder.recur(sweep, &[zero], &[], &[rows]);
    Value::concat(&[sums[1], sums[0].insert_axis(0)], 0)
}
