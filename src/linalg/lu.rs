//! The LU factorisation.

use super::apply_many;
use crate::Lower;
use crate::array::{Array, Float, Operand, check_right_side};
use crate::composite::{condition, sign_from_lu};
use crate::ir::{Factors, Problem};
use crate::run::{Leaf, apply_one};
use crate::unit::{Dimensionless, One, Quotient, Unit};

/// Square matrices, factored by elimination with partial pivoting. [`Array::lu`] makes it.
///
/// ```
/// use covector::Array;
///
/// let a = Array::from([[1.0, 2.0], [4.0, 4.0]]);
/// let lu = a.lu();
/// assert_eq!(lu.lower().matmul(lu.upper()).to_vec(), a.take(0, lu.order()).to_vec());
/// assert_eq!(lu.solve(Array::from([5.0, 12.0])).to_vec(), [1.0, 2.0]);
/// ```
#[derive(Debug, Clone, PartialEq, Lower)]
pub struct Lu<E: Float = f64, U: Unit = One> {
    #[hi(features = 2)]
    matrix: Array<E, U>,
    #[hi(features = 2)]
    lower: Array<E>,
    #[hi(features = 2)]
    upper: Array<E, U>,
    #[hi(features = 1)]
    order: Array<i32>,
    is_singular: Array<bool>,
}

impl<E: Float, U: Unit> Array<E, U> {
    /// The LU factorisation of each matrix, which may be singular.
    ///
    /// # Panics
    /// If a matrix is empty, or has a NaN or an infinity.
    #[track_caller]
    pub fn lu(&self) -> Lu<E, U> {
        self.square_size_to_factor("lu");
        let [lower, upper, order, is_singular] = apply_many([self.leaf()], |[a]| a.lu(Some("lu")));
        Lu {
            matrix: self.clone(),
            lower: Array::from_leaf(lower),
            upper: Array::from_leaf(upper),
            order: Array::from_leaf(order),
            is_singular: Array::from_leaf(is_singular),
        }
    }
}

impl<E: Float, U: Unit> Lu<E, U> {
    /// `L`, which has ones on its diagonal.
    pub fn lower(&self) -> &Array<E> {
        &self.lower
    }

    /// `U`.
    pub fn upper(&self) -> &Array<E, U> {
        &self.upper
    }

    /// For each row of `L·U`, the row of the matrix that it equals.
    pub fn order(&self) -> &Array<i32> {
        &self.order
    }

    /// Whether each matrix is singular to working precision, so that [`solve`](Self::solve) would refuse it.
    pub fn is_singular(&self) -> &Array<bool> {
        &self.is_singular
    }

    /// As [`Array::solve`], without factoring again.
    #[track_caller]
    pub fn solve<R: Operand<E>>(&self, right: R) -> Array<E, Quotient<R::Unit, U>> {
        let (right, [a, lower, upper, order]) = (right.to_leaf(E::DTYPE), self.leaves());
        check_right_side("solve", a.shape(), right.shape());
        let operands = [a, lower, upper, order, self.is_singular.leaf(), &right];
        Array::from_leaf(apply_one(operands, |[a, lower, upper, order, is_singular, b]| {
            let order = order.check("solve", Problem::Singular, is_singular.as_column(), None);
            b.as_columns(|b| Factors::Lu { lower, upper, order }.solve(a, b))
        }))
    }

    /// The sign of each determinant, and the logarithm of its magnitude. A zero pivot gives 0 and −∞.
    #[track_caller]
    pub fn slogdet(&self) -> (Array<E>, Array<E>)
    where
        U: Dimensionless,
    {
        let [sign, logarithm] = apply_many(self.leaves(), |[a, lower, upper, order]| {
            [sign_from_lu(upper, order), Factors::Lu { lower, upper, order }.log_det(a)]
        });
        (Array::from_leaf(sign), Array::from_leaf(logarithm))
    }

    /// An estimate of each condition number in the 1-norm, from a few substitutions. It is never too
    /// large, and is seldom too small by more than a factor of 3.
    #[track_caller]
    pub fn condition(&self) -> Array<E> {
        Array::from_leaf(apply_one(self.leaves(), |[a, lower, upper, order]| {
            condition(a, Factors::Lu { lower, upper, order })
        }))
    }

    fn leaves(&self) -> [&Leaf; 4] {
        [self.matrix.leaf(), self.lower.leaf(), self.upper.leaf(), self.order.leaf()]
    }
}
