//! Reshaping, slicing and joining.

use super::operand::IntoLeaf;
use super::{Array, AxisIndex, AxisList, Element, Operand, check_size, new_axis, position_among};
use crate::error::{wrong_argument, wrong_shape};
use crate::ir::{Shape, Slice, Value, broadcast_shapes};
use crate::run::{Leaf, apply};
use crate::unit::Unit;
use ndarray::SliceInfoElem;

impl<E: Element, U: Unit> Array<E, U> {
    /// The same elements, in row-major order, in another shape.
    #[track_caller]
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Self {
        let shape = shape.as_ref();
        check_size("reshape", shape);
        if shape.iter().product::<usize>() != self.len() {
            wrong_shape("reshape", &[self.shape(), shape], "their numbers of elements differ");
        }
        self.map(|x| x.reshape(shape))
    }

    /// All elements along one axis.
    #[track_caller]
    pub fn flatten(&self) -> Self {
        self.reshape([self.len()])
    }

    /// A new axis of length 1, which becomes the result's `axis`.
    #[track_caller]
    pub fn insert_axis(&self, axis: impl AxisIndex) -> Self {
        let axis = new_axis("insert_axis", self.shape(), axis.signed());
        self.map(|x| x.insert_axis(axis))
    }

    /// Adds leading axes, and stretches those of length 1.
    #[track_caller]
    pub fn broadcast(&self, shape: impl AsRef<[usize]>) -> Self {
        let shape = shape.as_ref();
        check_size("broadcast", shape);
        if broadcast_shapes(self.shape(), shape).as_deref() != Some(shape) {
            wrong_shape("broadcast", &[self.shape(), shape], "only axes of length 1 can stretch");
        }
        self.map(|x| x.broadcast(shape))
    }

    /// Axis `i` of the result is axis `axes[i]` of this array.
    #[track_caller]
    pub fn permute(&self, axes: impl AxisList) -> Self {
        let given = axes.listed();
        let axes: Shape =
            given.iter().filter_map(|&axis| position_among(self.ndim(), axis)).collect();
        if given.len() != self.ndim() || !(0..self.ndim()).all(|axis| axes.contains(&axis)) {
            wrong_shape("permute", &[self.shape()], format!("{given:?} must name each axis once"));
        }
        self.map(|x| x.permute(&axes))
    }

    /// The axes in reverse order.
    #[track_caller]
    pub fn transpose(&self) -> Self {
        self.permute((0..self.ndim()).rev().collect::<Shape>())
    }

    /// Exchanges two axes.
    #[track_caller]
    pub fn swap_axes(&self, a: impl AxisIndex, b: impl AxisIndex) -> Self {
        let (a, b) = (self.axis("swap_axes", a), self.axis("swap_axes", b));
        self.map(|x| x.swap_axes(a, b))
    }

    /// A part chosen with ndarray's [`s!`](crate::s) macro. Axes that it leaves out stay whole.
    ///
    /// Negative positions count from the end, and a negative step walks its range backwards.
    ///
    /// ```
    /// use covector::{Array, s};
    ///
    /// let x = <Array>::arange(12).reshape([3, 4]);
    /// assert_eq!(x.slice(s![-1, ..;-2]).to_vec(), [11.0, 9.0]);
    /// ```
    #[track_caller]
    pub fn slice(&self, parts: impl AsRef<[SliceInfoElem]>) -> Self {
        self.select_parts("slice", 0, parts.as_ref())
    }

    /// A range along one axis.
    #[track_caller]
    pub fn slice_axis(&self, axis: impl AxisIndex, range: impl Into<ndarray::Slice>) -> Self {
        let axis = self.axis("slice_axis", axis);
        self.select_parts("slice_axis", axis, &[range.into().into()])
    }

    /// One position along an axis, which the result lacks.
    #[track_caller]
    pub fn index_axis(&self, axis: impl AxisIndex, index: impl AxisIndex) -> Self {
        let axis = self.axis("index_axis", axis);
        self.select_parts("index_axis", axis, &[SliceInfoElem::Index(index.signed())])
    }

    /// Applies `parts` to the axes from `axis` on.
    #[track_caller]
    pub(crate) fn select_parts(
        &self,
        operation: &'static str,
        mut axis: usize,
        parts: &[SliceInfoElem],
    ) -> Self {
        let (mut slices, mut shape) = (Vec::new(), Shape::from(&self.shape()[..axis]));
        for &part in parts {
            if part == SliceInfoElem::NewAxis {
                shape.push(1);
                continue;
            }
            let length = self.shape()[self.axis(operation, axis)];
            let Some(slice) = resolve(part, axis, length) else {
                wrong_shape(operation, &[self.shape()], format!("{part} does not fit axis {axis}"))
            };
            shape.extend((!part.is_index()).then_some(slice.len));
            slices.push(slice);
            axis += 1;
        }
        shape.extend_from_slice(&self.shape()[axis..]);
        self.map(|x| slices.into_iter().fold(x, Value::slice).reshape(&shape))
    }
}

/// The positions that ndarray would take, or `None` where it would panic.
fn resolve(part: SliceInfoElem, axis: usize, length: usize) -> Option<Slice> {
    let position = |at: isize| {
        if at < 0 {
            length.checked_add_signed(at)
        } else {
            Some(at as usize).filter(|&at| at <= length)
        }
    };
    match part {
        SliceInfoElem::Index(at) => {
            Some(Slice { axis, start: position(at).filter(|&at| at < length)?, step: 1, len: 1 })
        }
        SliceInfoElem::Slice { step: 0, .. } | SliceInfoElem::NewAxis => None,
        SliceInfoElem::Slice { start, end, step } => {
            let (start, end) = (position(start)?, end.map_or(Some(length), position)?);
            let len = end.saturating_sub(start).div_ceil(step.unsigned_abs());
            let start = if step < 0 { end.saturating_sub(1) } else { start };
            Some(Slice { axis, start, step: if len > 1 { step } else { 1 }, len })
        }
    }
}

/// Joins arrays along an axis that they have.
#[track_caller]
pub fn concat<E: Element, A: Operand<E>>(
    axis: impl AxisIndex,
    parts: impl IntoIterator<Item = A>,
) -> Array<E, A::Unit> {
    let parts = leaves("concat", parts);
    let axis = Array::<E>::from_leaf(parts[0].clone()).axis("concat", axis);
    let first = parts[0].shape();
    let differs = |shape: &&[usize]| {
        shape.len() != first.len() || (0..first.len()).any(|a| a != axis && shape[a] != first[a])
    };
    if let Some(other) = parts.iter().map(Leaf::shape).find(differs) {
        wrong_shape("concat", &[first, other], format!("they may differ only along axis {axis}"));
    }
    Array::from_leaf(apply(&parts, |_, parts| vec![Value::concat(parts, axis)]).remove(0))
}

/// Joins arrays of one shape along a new axis at position `axis`.
#[track_caller]
pub fn stack<E: Element, A: Operand<E>>(
    axis: impl AxisIndex,
    parts: impl IntoIterator<Item = A>,
) -> Array<E, A::Unit> {
    let parts = leaves("stack", parts);
    let first = parts[0].shape();
    if let Some(other) = parts.iter().map(Leaf::shape).find(|shape| *shape != first) {
        wrong_shape("stack", &[first, other], "they must be equal");
    }
    let axis = new_axis("stack", first, axis.signed());
    let mut joined = apply(&parts, |_, parts| {
        vec![Value::concat(
            &parts.iter().map(|part| part.insert_axis(axis)).collect::<Vec<_>>(),
            axis,
        )]
    });
    Array::from_leaf(joined.remove(0))
}

#[track_caller]
fn leaves<E: Element>(
    operation: &'static str,
    parts: impl IntoIterator<Item: Operand<E>>,
) -> Vec<Leaf> {
    let mut leaves = Vec::new();
    for part in parts {
        leaves.push(part.to_leaf(E::DTYPE));
    }
    if leaves.is_empty() {
        wrong_argument(operation, "needs at least one array");
    }
    leaves
}
