//! Linear algebra. Matrices lie along the last two axes, and the axes before those broadcast.

use super::{Array, Element, Float, Number, Operand, check_broadcast, check_size};
use crate::composite::{determinant, log_determinant};
use crate::error::wrong_shape;
use crate::ir::{Composite, Value, broadcast_shapes};
use crate::run::{apply, apply_one};
use crate::unit::{Dimensionless, Inverse, Product, Quotient, Sqrt, Unit};

impl<E: Element, U: Unit> Array<E, U> {
    /// The matrix with this vector on its diagonal; for more axes, a matrix for each last one.
    #[track_caller]
    pub fn diag(&self) -> Self {
        let Some(&n) = self.shape().last() else {
            wrong_shape("diag", &[self.shape()], "it needs a vector")
        };
        check_size("diag", &[self.shape(), &[n]].concat());
        self.map(|x| x.diag())
    }

    /// The transpose of each matrix. [`transpose`](Self::transpose) reverses all the axes.
    #[track_caller]
    pub fn matrix_transpose(&self) -> Self {
        if self.ndim() < 2 {
            wrong_shape("matrix_transpose", &[self.shape()], "it needs a matrix")
        }
        self.map(|x| x.adjoint())
    }

    /// The diagonal of each matrix.
    #[track_caller]
    pub fn diagonal(&self) -> Self {
        self.with_diagonal("diagonal", |diagonal| diagonal)
    }

    #[track_caller]
    fn with_diagonal(
        &self,
        operation: &'static str,
        f: impl for<'b> FnOnce(Value<'b>) -> Value<'b>,
    ) -> Self {
        if self.ndim() < 2 {
            wrong_shape(operation, &[self.shape()], "it needs a matrix")
        }
        self.map(|x| f(x.main_diagonal()))
    }

    /// The last two axes, which must hold square matrices.
    #[track_caller]
    fn matrix_axes(&self, operation: &'static str) -> [usize; 2] {
        self.square_size(operation);
        [self.ndim() - 2, self.ndim() - 1]
    }

    /// The number of rows of each matrix.
    #[track_caller]
    fn square_size(&self, operation: &'static str) -> usize {
        match *self.shape() {
            [.., rows, columns] if rows == columns => rows,
            _ => wrong_shape(
                operation,
                &[self.shape()],
                "it needs square matrices along the last two axes",
            ),
        }
    }

    /// The numbers of rows and of columns of matrices that are to be factored.
    #[track_caller]
    pub(crate) fn size_to_factor(&self, operation: &'static str) -> (usize, usize) {
        match *self.shape() {
            [.., rows, columns] if rows.min(columns) > 0 => (rows, columns),
            [.., _, _] => wrong_shape(operation, &[self.shape()], "the matrix is empty"),
            _ => {
                wrong_shape(operation, &[self.shape()], "it needs matrices along the last two axes")
            }
        }
    }

    /// The same for square ones.
    #[track_caller]
    pub(crate) fn square_size_to_factor(&self, operation: &'static str) -> usize {
        self.square_size(operation);
        self.size_to_factor(operation).0
    }
}

impl<E: Number, U: Unit> Array<E, U> {
    /// The sum of the diagonal of each matrix.
    #[track_caller]
    pub fn trace(&self) -> Self {
        self.with_diagonal("trace", |diagonal| diagonal.sum(&[diagonal.rank() - 1]))
    }

    /// The product of each element with each of `other`, whose axes follow this array's.
    #[track_caller]
    pub fn outer<R: Operand<E>>(&self, other: R) -> Array<E, Product<U, R::Unit>> {
        let () = <Product<U, R::Unit>>::CHECK;
        let other = other.to_leaf(E::DTYPE);
        check_size("outer", &[self.shape(), other.shape()].concat());
        Array::from_leaf(apply_one([&self.leaf, &other], |[a, b]| {
            a.align_left(a.rank() + b.rank()) * b
        }))
    }

    /// The cross product of vectors along the last axis, which has length 3.
    #[track_caller]
    pub fn cross<R: Operand<E>>(&self, other: R) -> Array<E, Product<U, R::Unit>> {
        let () = <Product<U, R::Unit>>::CHECK;
        let other = other.to_leaf(E::DTYPE);
        let shapes = [self.shape(), other.shape()];
        if shapes.iter().any(|shape| shape.last() != Some(&3)) {
            wrong_shape("cross", &shapes, "the last axis of each must have length 3");
        }
        check_broadcast("cross", &shapes);
        Array::from_leaf(apply_one([&self.leaf, &other], |vectors| {
            let [a, b] = vectors.map(|x| [0, 1, 2].map(|i| x.narrow(x.rank() - 1, i, 1)));
            let parts = [(1, 2), (2, 0), (0, 1)].map(|(i, j)| a[i] * b[j] - a[j] * b[i]);
            Value::concat(&parts, parts[0].rank() - 1)
        }))
    }
}

impl<E: Float, U: Unit> Array<E, U> {
    /// The matrix product, as in NumPy: a vector is a row on the left and a column on the right,
    /// and axes before the last two broadcast.
    #[track_caller]
    pub fn matmul<R: Operand<E>>(&self, other: R) -> Array<E, Product<U, R::Unit>> {
        let () = <Product<U, R::Unit>>::CHECK;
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

    /// The `x` for which `self.matmul(x)` is `right`, which is one vector or else matrices.
    ///
    /// # Panics
    /// If a matrix is empty, has a NaN, or is singular to working precision however its rows and columns are scaled.
    ///
    /// ```
    /// use covector::Array;
    /// use covector::units::{M, NEWTON};
    ///
    /// let stiffness = Array::from([[2.0, -1.0], [-1.0, 1.0]]) * NEWTON / M;
    /// assert_eq!(stiffness.solve(Array::from([0.0, 1.0]) * NEWTON).to_string(), "[1, 2] m");
    /// ```
    #[track_caller]
    pub fn solve<R: Operand<E>>(&self, right: R) -> Array<E, Quotient<R::Unit, U>> {
        let () = <Quotient<R::Unit, U>>::CHECK;
        let right = right.to_leaf(E::DTYPE);
        self.square_size_to_factor("solve");
        check_right_side("solve", self.shape(), right.shape());
        Array::from_leaf(apply_one([&self.leaf, &right], |[a, b]| {
            b.as_columns(|b| a.solve_or_fail("solve", b))
        }))
    }

    /// The inverse of each matrix. It panics as [`solve`](Self::solve) does.
    #[track_caller]
    pub fn inverse(&self) -> Array<E, Inverse<U>> {
        self.square_size_to_factor("inverse");
        self.map(|a| a.solve_or_fail("inverse", a.identity_like()))
    }

    /// The determinant of each matrix. Its first and second derivatives hold at any rank.
    /// Higher ones are NaN below rank n − 2.
    #[track_caller]
    pub fn det(&self) -> Array<E>
    where
        U: Dimensionless,
    {
        let axes = self.matrix_axes("det");
        self.map(|x| x.composite(Composite::Det, &axes, |x| vec![determinant(x)])[0])
    }

    /// The sign of each determinant, and the logarithm of its magnitude, which cannot overflow.
    /// For a singular matrix they are 0 and −∞, and the derivative is NaN.
    #[track_caller]
    pub fn slogdet(&self) -> (Array<E>, Array<E>)
    where
        U: Dimensionless,
    {
        let axes = self.matrix_axes("slogdet");
        let results = apply([&self.leaf], |_, x| {
            x[0].composite(Composite::Slogdet, &axes, |x| log_determinant(x).into())
        });
        (Array::from_leaf(results[0].clone()), Array::from_leaf(results[1].clone()))
    }

    /// The lower triangular `L` for which `L·Lᵀ` is the mean of the matrix and its transpose.
    ///
    /// # Panics
    /// If that is empty, is not positive definite to working precision, or has a NaN or an infinity.
    #[track_caller]
    pub fn cholesky(&self) -> Array<E, Sqrt<U>> {
        let () = <Sqrt<U>>::CHECK;
        self.square_size_to_factor("cholesky");
        self.map(|x| x.cholesky("cholesky", 1))
    }
}

/// A right side is one vector, or matrices whose leading axes broadcast with those of the `matrices`.
#[track_caller]
pub(crate) fn check_right_side(operation: &'static str, matrices: &[usize], right: &[usize]) {
    let (row, shapes) = (matrices.len() - 2, [matrices, right]);
    let n = matrices[row];
    let batch = match *right {
        [rows] if rows == n => &[][..],
        [ref batch @ .., rows, _] if rows == n => batch,
        _ => wrong_shape(operation, &shapes, format!("the right side must have {n} rows")),
    };
    if broadcast_shapes(&matrices[..row], batch).is_none() {
        wrong_shape(operation, &shapes, "the axes before the last two must be equal or 1");
    }
}
