//! The Cholesky factorisation.

use crate::Lower;
use crate::array::{Array, Float, Operand, check_right_side};
use crate::composite::condition;
use crate::ir::Factors;
use crate::run::apply_one;
use crate::unit::{Dimensionless, One, Quotient, Sqrt, Unit};

/// Symmetric, positive definite matrices, factored as `L·Lᵀ`.
///
/// ```
/// use covector::Array;
/// use covector::linalg::Cholesky;
///
/// let factors = Cholesky::new(&Array::from([[4.0, 2.0], [2.0, 5.0]]));
/// assert_eq!(factors.solve(Array::from([8.0, 12.0])).to_vec(), [1.0, 2.0]);
/// assert_eq!(format!("{:.3}", factors.log_det().exp()), "16.000");
/// ```
#[derive(Debug, Clone, PartialEq, Lower)]
pub struct Cholesky<E: Float = f64, U: Unit = One> {
    #[hi(features = 2)]
    matrix: Array<E, U>,
    /// In SI units. The root of `U` may have no type.
    #[hi(features = 2)]
    lower: Array<E>,
}

impl<E: Float, U: Unit> Cholesky<E, U> {
    /// Factors the mean of each matrix and its transpose.
    ///
    /// # Panics
    /// As [`Array::cholesky`] does.
    #[track_caller]
    pub fn new(matrix: &Array<E, U>) -> Self {
        Self { matrix: matrix.clone(), lower: matrix.retyped::<One>().cholesky() }
    }

    /// `L`, as from [`Array::cholesky`].
    #[track_caller]
    pub fn lower(&self) -> Array<E, Sqrt<U>> {
        self.lower.retyped()
    }

    /// As [`Array::solve`], without factoring again.
    #[track_caller]
    pub fn solve<R: Operand<E>>(&self, right: R) -> Array<E, Quotient<R::Unit, U>> {
        let right = right.to_leaf(E::DTYPE);
        check_right_side("solve", self.matrix.shape(), right.shape());
        Array::from_leaf(apply_one(
            [self.matrix.leaf(), self.lower.leaf(), &right],
            |[a, lower, b]| b.as_columns(|b| Factors::Cholesky(lower).solve(a, b)),
        ))
    }

    /// The logarithm of each determinant.
    #[track_caller]
    pub fn log_det(&self) -> Array<E>
    where
        U: Dimensionless,
    {
        Array::from_leaf(apply_one([self.matrix.leaf(), self.lower.leaf()], |[a, lower]| {
            Factors::Cholesky(lower).log_det(a)
        }))
    }

    /// As [`Lu::condition`](super::Lu::condition).
    #[track_caller]
    pub fn condition(&self) -> Array<E> {
        Array::from_leaf(apply_one([self.matrix.leaf(), self.lower.leaf()], |[a, lower]| {
            condition(a.symmetric_part(), Factors::Cholesky(lower))
        }))
    }
}
