//! Sums, and what is made of them: means, norms and the matrix product.

use super::{Array, Float, Operand, check_size};
use crate::error::wrong_shape;
use crate::ir::{Compare, DType, Shape, Value, broadcast_shapes};
use crate::run::apply_one;
use crate::unit::{Product, Unit};

impl<E: Float, U: Unit> Array<E, U> {
    /// The sum of all elements. Long sums are blocked, so their error grows as log n.
    #[track_caller]
    pub fn sum(&self) -> Self {
        self.map(|x| x.sum(&self.all_axes()))
    }

    /// The sums along one axis, which the result lacks.
    #[track_caller]
    pub fn sum_axis(&self, axis: usize) -> Self {
        self.check_axis("sum_axis", axis);
        self.map(|x| x.sum(&[axis]))
    }

    /// The sums over several axes, which the result lacks.
    #[track_caller]
    pub fn sum_axes(&self, axes: impl AsRef<[usize]>) -> Self {
        let mut axes = Shape::from(axes.as_ref());
        axes.sort_unstable();
        if let Some(&last) = axes.last() {
            self.check_axis("sum_axes", last);
        }
        if let Some(pair) = axes.windows(2).find(|pair| pair[0] == pair[1]) {
            wrong_shape("sum_axes", &[self.shape()], format!("axis {} is given twice", pair[0]));
        }
        self.map(|x| x.sum(&axes))
    }

    /// The mean of all elements; NaN if there are none.
    #[track_caller]
    pub fn mean(&self) -> Self {
        self.map(|x| x.sum(&self.all_axes()) / self.len() as f64)
    }

    /// The means along one axis, which the result lacks.
    #[track_caller]
    pub fn mean_axis(&self, axis: usize) -> Self {
        self.check_axis("mean_axis", axis);
        self.map(|x| x.sum(&[axis]) / self.shape()[axis] as f64)
    }

    /// The root of the sum of squares, free of overflow. Its derivatives at zero are 0.
    #[track_caller]
    pub fn norm(&self) -> Self {
        self.map(|x| norm(x, &self.all_axes()))
    }

    /// The [`norm`](Self::norm) along one axis, which the result lacks.
    #[track_caller]
    pub fn norm_axis(&self, axis: usize) -> Self {
        self.check_axis("norm_axis", axis);
        self.map(|x| norm(x, &[axis]))
    }

    /// The matrix product, as in NumPy: a vector is a row on the left and a column on the right,
    /// and axes before the last two broadcast.
    #[track_caller]
    pub fn matmul<R: Operand<E>>(&self, other: R) -> Array<E, Product<U, R::Unit>> {
        let other = other.to_leaf(E::DTYPE);
        let shapes = [self.shape(), other.shape()];
        let (left_batch, rows, left_terms) = match *shapes[0] {
            [] => wrong_shape("matmul", &shapes, "use `*` to multiply by a scalar"),
            [terms] => (&[][..], None, terms),
            [ref batch @ .., rows, terms] => (batch, Some(rows), terms),
        };
        let (right_batch, terms, columns) = match *shapes[1] {
            [] => wrong_shape("matmul", &shapes, "use `*` to multiply by a scalar"),
            [terms] => (&[][..], terms, None),
            [ref batch @ .., terms, columns] => (batch, terms, Some(columns)),
        };
        if left_terms != terms {
            wrong_shape(
                "matmul",
                &shapes,
                format!("the inner lengths {left_terms} and {terms} differ"),
            );
        }
        let Some(mut shape) = broadcast_shapes(left_batch, right_batch) else {
            wrong_shape("matmul", &shapes, "the axes before the last two must be equal or 1")
        };
        shape.extend(rows.into_iter().chain(columns));
        check_size("matmul", &[&shape[..], &[terms]].concat());
        Array::from_leaf(apply_one([&self.leaf, &other], |[left, right]| {
            let left = if rows.is_some() { left } else { left.insert_axis(0) };
            let right = if columns.is_some() { right } else { right.insert_axis(1) };
            left.matmul(right, false).reshape(&shape)
        }))
    }

    fn all_axes(&self) -> Shape {
        (0..self.ndim()).collect()
    }
}

/// Where the plain sum of squares nears the ends of the range, `x` is scaled by a power of two.
fn norm<'b>(x: Value<'b>, axes: &[usize]) -> Value<'b> {
    let (limit, power) = if x.dtype() == DType::F32 { (1e30, 90) } else { (1e290, 600) };
    let rough = (x * x).sum(axes);
    let factor = |power: i32| rough.full_like(libm::ldexp(1.0, power));
    let moderate = rough.compare(Compare::Less, 1.0 / limit).select(factor(power), factor(0));
    let scale = rough.compare(Compare::Less, limit).select(moderate, factor(-power));

    let scaled = x * axes.iter().fold(scale, |scale, &axis| scale.insert_axis(axis));
    let squares = (scaled * scaled).sum(axes);
    squares.equal(0.0).select(squares.full_like(0.0), squares.sqrt()) / scale
}
