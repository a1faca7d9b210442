//! Reading and writing at positions that are values, sorting, and searching.
//!
//! A negative index counts from the end. One out of range is an error, on every device.

use super::{
    Array, AxisIndex, Element, Float, InUnit, Integer, Number, Operand, check_indexed, check_size,
};
use crate::composite::{checked_increasing, interpolate, search_sorted};
use crate::error::wrong_shape;
use crate::ir::{Combine, DType, Indexing, Shape, Value, broadcast_shapes};
use crate::run::{Leaf, apply_one};
use crate::unit::{SameUnit, Unit};

impl<E: Element, U: Unit> Array<E, U> {
    /// The parts at `indices` along an axis, whose place the axes of `indices` take.
    ///
    /// A negative index counts from the end, and one out of range is an error.
    ///
    /// ```
    /// use covector::Array;
    ///
    /// let x = Array::from([10.0, 20.0, 30.0]);
    /// assert_eq!(x.take(0, &Array::from([2, 0, -1])).to_vec(), [30.0, 10.0, 30.0]);
    /// ```
    #[track_caller]
    pub fn take<I: Integer>(&self, axis: impl AxisIndex, indices: &Array<I>) -> Self {
        let axis = self.axis("take", axis);
        let length = self.length_for("take", axis, indices.shape());
        check_size("take", &self.shape_with(axis, indices.shape()));
        Self::from_leaf(apply_one([&self.leaf, &indices.leaf], |[x, indices]| {
            x.take(axis, indices.checked_index("take", length, true))
        }))
    }

    /// A [`take`](Self::take) with its own indices for each position of the other axes. `indices`
    /// has this array's shape, but for its length along `axis`.
    #[track_caller]
    pub fn take_along_axis<I: Integer>(&self, axis: impl AxisIndex, indices: &Array<I>) -> Self {
        const OPERATION: &str = "take_along_axis";
        let axis = self.axis(OPERATION, axis);
        let length = self.length_for(OPERATION, axis, indices.shape());
        if indices.ndim() != self.ndim()
            || *self.shape_with(axis, &[indices.shape()[axis]]) != *indices.shape()
        {
            wrong_shape(
                OPERATION,
                &[self.shape(), indices.shape()],
                format!("they may differ only along axis {axis}"),
            );
        }
        Self::from_leaf(apply_one([&self.leaf, &indices.leaf], |[x, indices]| {
            x.take_along(axis, indices.checked_index(OPERATION, length, true))
        }))
    }

    /// This array with `values` where [`take`](Self::take) would read. They broadcast to the shape that
    /// it would give. Of repeated indices, the last counts.
    ///
    /// On the state of a loop it costs only the elements that it sets, and so does its gradient.
    ///
    /// ```
    /// use covector::Array;
    ///
    /// let x = Array::from([10.0, 20.0, 30.0]);
    /// assert_eq!(x.put(0, &Array::from([2, 0]), Array::from([1.0, 2.0])).to_vec(), [2.0, 20.0, 1.0]);
    /// ```
    #[track_caller]
    pub fn put<I: Integer>(
        &self,
        axis: impl AxisIndex,
        indices: &Array<I>,
        values: impl InUnit<E, U>,
    ) -> Self {
        let axis = self.axis("put", axis);
        self.updated("put", axis, indices, values.to_leaf(E::DTYPE), |[x, values, list]| {
            x.update(Indexing::along(axis), Combine::Replace, values, list)
        })
    }

    /// What `f` makes of this array, the `updates` with one axis for all `indices`, and those as a list.
    #[track_caller]
    fn updated<I: Integer>(
        &self,
        operation: &'static str,
        axis: usize,
        indices: &Array<I>,
        updates: Leaf,
        f: impl Fn([Value; 3]) -> Value,
    ) -> Self {
        let length = self.length_for(operation, axis, indices.shape());
        let (shape, count) = (self.shape_with(axis, indices.shape()), indices.len());
        check_size(operation, &shape);
        if broadcast_shapes(updates.shape(), &shape).as_ref() != Some(&shape) {
            let problem = format!("the updates must broadcast to {shape:?}");
            wrong_shape(operation, &[self.shape(), indices.shape(), updates.shape()], problem);
        }
        Self::from_leaf(apply_one(
            [&self.leaf, &indices.leaf, &updates],
            |[x, indices, updates]| {
                let list = indices.checked_index(operation, length, true).reshape(&[count]);
                f([x, updates.broadcast(&shape).reshape(&self.shape_with(axis, &[count])), list])
            },
        ))
    }

    /// The length of an axis that is read at `indices` of this shape.
    #[track_caller]
    fn length_for(&self, operation: &'static str, axis: usize, indices: &[usize]) -> usize {
        let (length, count) =
            (self.shape()[self.indexed_axis(operation, axis)], indices.iter().product());
        if length == 0 && count > 0 {
            wrong_shape(
                operation,
                &[self.shape(), indices],
                format!("axis {axis} is empty, so no index is in range"),
            );
        }
        check_indexed(operation, indices, count);
        length
    }

    fn shape_with(&self, axis: usize, instead: &[usize]) -> Shape {
        [&self.shape()[..axis], instead, &self.shape()[axis + 1..]].concat().into()
    }
}

impl<E: Number, U: Unit> Array<E, U> {
    /// This array with `updates` added where [`take`](Self::take) would read. They broadcast to the
    /// shape that it would give. Repeated indices add up, in the same order on every run.
    #[track_caller]
    pub fn scatter_add<I: Integer, R: Operand<E>>(
        &self,
        axis: impl AxisIndex,
        indices: &Array<I>,
        updates: R,
    ) -> Self
    where
        R::Unit: SameUnit<U>,
    {
        let axis = self.axis("scatter_add", axis);
        self.updated(
            "scatter_add",
            axis,
            indices,
            updates.to_leaf(E::DTYPE),
            |[x, updates, list]| x + updates.scatter(Indexing::along(axis), list, x.shape()[axis]),
        )
    }

    /// In increasing order along an axis, with NaN last. Equal elements keep their order.
    #[track_caller]
    pub fn sort(&self, axis: impl AxisIndex) -> Self {
        let axis = self.indexed_axis("sort", axis);
        self.map(|x| x.take_along(axis, x.argsort(axis)))
    }

    /// The positions from which [`sort`](Self::sort) takes its elements.
    #[track_caller]
    pub fn argsort(&self, axis: impl AxisIndex) -> Array<i64> {
        let axis = self.indexed_axis("argsort", axis);
        self.map(|x| x.argsort(axis).cast(DType::I64))
    }

    /// For each of `values`, how many elements of this sorted vector are below it: the first place
    /// at which it could be inserted. A vector that is not sorted is an error.
    #[track_caller]
    pub fn searchsorted<R: Operand<E>>(&self, values: R) -> Array<i64>
    where
        R::Unit: SameUnit<U>,
    {
        self.search("searchsorted", &values.to_leaf(E::DTYPE), false)
    }

    /// The same as [`searchsorted`](Self::searchsorted), but the last such place.
    #[track_caller]
    pub fn searchsorted_right<R: Operand<E>>(&self, values: R) -> Array<i64>
    where
        R::Unit: SameUnit<U>,
    {
        self.search("searchsorted_right", &values.to_leaf(E::DTYPE), true)
    }

    #[track_caller]
    fn search(&self, operation: &'static str, values: &Leaf, or_equal: bool) -> Array<i64> {
        self.check_table(operation);
        Array::from_leaf(apply_one([&self.leaf, values], |[table, values]| {
            search_sorted(checked_increasing(operation, table), values, or_equal).cast(DType::I64)
        }))
    }

    #[track_caller]
    fn check_table(&self, operation: &'static str) {
        if self.ndim() != 1 {
            wrong_shape(operation, &[self.shape()], "the sorted table must have one axis");
        }
        self.indexed_axis(operation, 0);
    }
}

impl<E: Float, U: Unit> Array<E, U> {
    /// The piecewise linear function through the points `(xs, ys)`, at each element. It is constant
    /// beyond the ends, and at a point within has the slope of the piece to its right.
    ///
    /// `xs` must be sorted. `ys` has a row for each, and the result has the rows' axes last.
    ///
    /// ```
    /// use covector::Array;
    /// use covector::units::{KM, S};
    ///
    /// let (times, heights) = (Array::from([0.0, 10.0]) * S, Array::from([1.0, 2.0]) * KM);
    /// assert_eq!((2.5 * S).interp(&times, &heights).to_string(), "1250 m");
    /// ```
    #[track_caller]
    pub fn interp<V: Unit + SameUnit<U>, W: Unit>(
        &self,
        xs: &Array<E, V>,
        ys: &Array<E, W>,
    ) -> Array<E, W> {
        xs.check_table("interp");
        if xs.is_empty() || ys.shape().first() != xs.shape().first() {
            wrong_shape(
                "interp",
                &[xs.shape(), ys.shape()],
                "it needs at least one point, and a value for each",
            );
        }
        Array::from_leaf(apply_one([&self.leaf, &xs.leaf, &ys.leaf], |[x, xs, ys]| {
            interpolate(x, checked_increasing("interp", xs), ys)
        }))
    }
}
