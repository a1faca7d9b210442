//! The typed array. Its methods check what the user passed, and leave the work to `run`.

mod axis;
mod compare;
mod convert;
mod create;
mod cumulative;
mod division;
mod einsum;
mod elementwise;
pub(crate) mod foreign;
mod indexing;
mod integer;
mod linalg;
mod math;
mod operand;
mod operators;
mod plus_minus;
mod print;
pub(crate) mod quantities;
mod reduce;
mod repeat;
mod shape;
mod sliding;
mod zero;

pub use axis::{AxisIndex, AxisList, Keep, ReducedAxes, ReducedAxis};
pub(crate) use axis::{Reduced, new_axis, position_among, resolve_axes};
pub use convert::Holds;
pub(crate) use division::divide;
pub use einsum::{Factors, einsum};
pub(crate) use elementwise::{Elementwise, UnitRule, for_sections, result_unit};
pub use foreign::ForeignElement;
pub(crate) use linalg::check_right_side;
pub(crate) use math::{lerp, power};
pub(crate) use operand::{IntoLeaf, check_fits, check_range};
pub use operand::{Operand, Quantity};
pub(crate) use operators::binary_leaf;
pub use plus_minus::PlusMinus;
pub(crate) use plus_minus::{paired, print_pairs};
pub(crate) use print::{Notation, print, print_complex, printing};
pub use shape::{concat, stack};
pub use sliding::Sliding;
pub use zero::{Alternative, InUnit, ZERO, Zero};

use crate::error::wrong_shape;
use crate::ir::{LONGEST_INDEXED, Shape, Stored, Value, broadcast_shapes};
use crate::run::{Leaf, apply_one};
use crate::unit::{One, Unit};
use std::fmt::Debug;
use std::marker::PhantomData;

/// A [`Number`] or `bool`. This trait is sealed.
pub trait Element: Stored + Debug {}
impl Element for f32 {}
impl Element for f64 {}
impl Element for i32 {}
impl Element for i64 {}
impl Element for bool {}

/// A [`Float`] or an [`Integer`]. This trait is sealed.
pub trait Number: Element {}
impl Number for f32 {}
impl Number for f64 {}
impl Number for i32 {}
impl Number for i64 {}

/// `f32` or `f64`. This trait is sealed.
pub trait Float: Number {}
impl Float for f32 {}
impl Float for f64 {}

/// `i32` or `i64`. Their arithmetic wraps, and they have no derivatives. This trait is sealed.
pub trait Integer: Number {}
impl Integer for i32 {}
impl Integer for i64 {}

/// An immutable array of elements `E` in unit `U`, whose shape is known at run time.
///
/// It is a cheap shared handle, to numbers on some device or to a value in a trace. Operators
/// take it owned or borrowed, take plain numbers and ndarrays on either side, and broadcast as in NumPy.
///
/// A wrong shape panics at the caller's line; [`checked`](crate::checked) returns it as an error.
///
/// ```
/// use covector::Array;
/// use covector::units::{KM, S};
///
/// let distance = Array::from([[3.0, 4.0], [6.0, 8.0]]) * KM;
/// let speed = distance.norm_axis(1) / (2.0 * S);
/// assert_eq!(speed.to_string(), "[2500, 5000] m/s");
/// ```
pub struct Array<E = f64, U = One> {
    leaf: Leaf,
    marker: PhantomData<fn() -> (E, U)>,
}

impl<E, U> Clone for Array<E, U> {
    fn clone(&self) -> Self {
        Self { leaf: self.leaf.clone(), marker: PhantomData }
    }
}

impl<E: Element, U: Unit> Array<E, U> {
    #[track_caller]
    pub(crate) fn from_leaf(leaf: Leaf) -> Self {
        let () = U::CHECK;
        fn check(leaf: &Leaf, dtype: crate::ir::DType) {
            assert_eq!(
                leaf.dtype(),
                dtype,
                "`raise` must take leaves in the order that `lower` gave them"
            );
        }
        check(&leaf, E::DTYPE);
        Self { leaf, marker: PhantomData }
    }

    pub(crate) fn leaf(&self) -> &Leaf {
        &self.leaf
    }

    /// The same numbers, in another unit.
    pub(crate) fn retyped<V: Unit>(&self) -> Array<E, V> {
        Array::from_leaf(self.leaf.clone())
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.leaf.shape()
    }

    /// The number of axes.
    pub fn ndim(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.leaf.ty().len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[track_caller]
    fn map<F: Element, V: Unit>(
        &self,
        f: impl for<'b> FnOnce(Value<'b>) -> Value<'b>,
    ) -> Array<F, V> {
        Array::from_leaf(apply_one([&self.leaf], |[x]| f(x)))
    }

    /// The axes in increasing order. Each must exist, and be given once.
    #[track_caller]
    pub(crate) fn checked_axes(&self, operation: &'static str, axes: &[isize]) -> Shape {
        let mut axes = resolve_axes(operation, self.shape(), "axis", axes);
        axes.sort_unstable();
        axes
    }

    /// The position of an axis, which must exist.
    #[track_caller]
    pub(crate) fn axis(&self, operation: &'static str, axis: impl AxisIndex) -> usize {
        self.checked_axes(operation, &[axis.signed()])[0]
    }

    /// The same for an axis whose positions become values.
    #[track_caller]
    fn indexed_axis(&self, operation: &'static str, axis: impl AxisIndex) -> usize {
        let axis = self.axis(operation, axis);
        check_indexed(operation, self.shape(), self.shape()[axis]);
        axis
    }
}

/// An element-wise function of operands that must broadcast together.
#[track_caller]
fn zip<E: Element, U: Unit, const N: usize>(
    operation: &'static str,
    operands: [&Leaf; N],
    f: impl for<'b> FnOnce([Value<'b>; N]) -> Value<'b>,
) -> Array<E, U> {
    check_broadcast(operation, &operands.map(Leaf::shape));
    Array::from_leaf(apply_one(operands, f))
}

#[track_caller]
pub(crate) fn check_broadcast(operation: &'static str, shapes: &[&[usize]]) {
    match shapes.iter().try_fold(Shape::new(), |all, next| broadcast_shapes(&all, next)) {
        Some(shape) => check_size(operation, &shape),
        None => wrong_shape(operation, shapes, "from the last axis on, lengths must be equal or 1"),
    }
}

/// Positions within an array must fit an `isize`, with room to spare for its bytes.
#[track_caller]
pub(crate) fn check_size(operation: &'static str, shape: &[usize]) {
    let size = shape.iter().try_fold(1_usize, |size, &length| size.checked_mul(length.max(1)));
    if size.is_none_or(|size| size > isize::MAX as usize / 16) {
        wrong_shape(operation, &[shape], "it has too many elements to address");
    }
}

/// Positions that are values have 32 bits, which every device has.
#[track_caller]
pub(crate) fn check_indexed(operation: &'static str, shape: &[usize], length: usize) {
    if length >= LONGEST_INDEXED {
        wrong_shape(operation, &[shape], "it takes fewer than 2³¹ − 1 positions");
    }
}
