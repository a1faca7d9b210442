//! Follows an axis back through the views that a value has come through.

use crate::ir::{Primitive, Value, strides};

/// How an array plainly depends on the position along one axis.
#[derive(PartialEq)]
pub(super) enum Variation {
    Constant,
    /// Each element is that position.
    Counts,
    Unknown,
}

pub(super) fn variation(mut array: Value, mut axis: usize) -> Variation {
    while array.shape()[axis] > 1 {
        (array, axis) = match array.definition() {
            Some((Primitive::Iota(_), _)) => return Variation::Counts,
            Some((Primitive::Broadcast(_), Some(operand))) => (operand, axis),
            Some((view, Some(operand)))
                if let Some(from) = source_axis(&view, operand, array, axis) =>
            {
                (operand, from)
            }
            _ if array.literal().is_some() => return Variation::Constant,
            _ => return Variation::Unknown,
        };
    }
    Variation::Constant
}

/// The axis of its `operand` that a view leaves as it is, and that is `axis` of its `result`.
pub(super) fn source_axis(
    view: &Primitive,
    operand: Value,
    result: Value,
    axis: usize,
) -> Option<usize> {
    let (from, to) = (operand.shape(), result.shape());
    match view {
        Primitive::Broadcast(_) => (from[axis] == to[axis]).then_some(axis),
        Primitive::Slice(slice) => (slice.axis != axis).then_some(axis),
        Primitive::Permute(axes) => Some(axes[axis]),
        Primitive::Reshape(_) => same_axis(&to, axis, &from),
        _ => None,
    }
}

/// The axis that a reshape to `other` makes of this one, if it stays whole.
pub(super) fn same_axis(shape: &[usize], axis: usize, other: &[usize]) -> Option<usize> {
    let (wanted, others) = ((shape[axis], strides(shape)[axis]), strides(other));
    (0..other.len()).find(|&axis| (other[axis], others[axis]) == wanted)
}
