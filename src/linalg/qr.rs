//! The QR factorisation.

use super::apply_many;
use crate::Lower;
use crate::array::{Array, Float, Operand, check_right_side};
use crate::composite::{has_dependent_columns, sign_from_lu};
use crate::error::wrong_shape;
use crate::ir::{Problem, Solve};
use crate::run::apply_one;
use crate::unit::{Dimensionless, One, Quotient, Unit};

/// Matrices of `m × n`, factored as `Q·R` with `min(m, n)` columns in `Q`. [`Array::qr`] makes it.
///
/// ```
/// use covector::Array;
///
/// // The line that fits three points.
/// let design = Array::from([[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]]);
/// let line = design.qr().solve(Array::from([1.0, 2.0, 6.0]));
/// assert_eq!(format!("{line:.1}"), "[0.5, 2.5]");
/// ```
#[derive(Debug, Clone, PartialEq, Lower)]
pub struct Qr<E: Float = f64, U: Unit = One> {
    #[hi(features = 2)]
    q: Array<E>,
    #[hi(features = 2)]
    r: Array<E, U>,
}

impl<E: Float, U: Unit> Array<E, U> {
    /// The QR factorisation of each matrix. Where its leading columns are dependent, the derivatives are NaN.
    ///
    /// # Panics
    /// If a matrix is empty, or has a NaN or an infinity.
    #[track_caller]
    pub fn qr(&self) -> Qr<E, U> {
        self.size_to_factor("qr");
        let [q, r] = apply_many([self.leaf()], |[a]| a.qr("qr"));
        Qr { q: Array::from_leaf(q), r: Array::from_leaf(r) }
    }
}

impl<E: Float, U: Unit> Qr<E, U> {
    /// `Q`, whose columns are orthonormal.
    pub fn q(&self) -> &Array<E> {
        &self.q
    }

    /// `R`, which is upper triangular. No entry of its diagonal is negative.
    pub fn r(&self) -> &Array<E, U> {
        &self.r
    }

    /// The `x` that brings `matrix.matmul(x)` nearest to `right`, which is one vector or else matrices.
    ///
    /// # Panics
    /// If the columns are dependent to working precision, or outnumber the rows. [`Array::lstsq`] takes those.
    #[track_caller]
    pub fn solve<R: Operand<E>>(&self, right: R) -> Array<E, Quotient<R::Unit, U>> {
        let (right, shape) = (right.to_leaf(E::DTYPE), self.shape());
        if self.q.shape() != shape {
            wrong_shape("solve", &[&shape], "it has more columns than rows; use `lstsq`");
        }
        check_right_side("solve", &shape, right.shape());
        Array::from_leaf(apply_one([self.q.leaf(), self.r.leaf(), &right], |[q, r, b]| {
            let failed = has_dependent_columns(r.stop_gradient(None)).align_left(r.rank());
            let r = r.check("solve", Problem::Singular, failed, None);
            b.as_columns(|b| r.solve(q.adjoint().matmul(b, false), Solve::UPPER))
        }))
    }

    /// For square matrices, the sign of each determinant and the logarithm of its magnitude.
    #[track_caller]
    pub fn slogdet(&self) -> (Array<E>, Array<E>)
    where
        U: Dimensionless,
    {
        if self.q.shape() != self.r.shape() {
            wrong_shape(
                "slogdet",
                &[&self.shape()],
                "it needs square matrices along the last two axes",
            );
        }
        let [sign, logarithm] = apply_many([self.q.leaf(), self.r.leaf()], |[q, r]| {
            let [_, upper, order, _] = q.stop_gradient(None).lu(None);
            let (pivots, last) = (r.diagonal(), r.rank() - 2);
            let sign = sign_from_lu(upper, order).unless(pivots.equal(0.0).any(&[last]), 0.0);
            [sign, pivots.log().sum(&[last])]
        });
        (Array::from_leaf(sign), Array::from_leaf(logarithm))
    }

    /// That of the matrices that were factored.
    fn shape(&self) -> Vec<usize> {
        let last = self.q.ndim() - 1;
        [&self.q.shape()[..last], &self.r.shape()[last..]].concat()
    }
}
