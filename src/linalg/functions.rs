//! The operations that keep no factors: triangular solves, least squares, and the exponential.

use crate::array::{Array, Float, Operand, check_right_side};
use crate::composite::exponential;
use crate::ir::{Problem, Solve, System};
use crate::run::apply_one;
use crate::unit::{Dimensionless, Inverse, Quotient, Unit};

/// The half of a matrix that [`Array::solve_triangular`] reads, with its diagonal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Triangle {
    /// On and below the diagonal.
    Lower,
    /// On and above the diagonal.
    Upper,
}

impl<E: Float, U: Unit> Array<E, U> {
    /// As [`solve`](Self::solve), for matrices that are taken to be zero outside one `triangle`.
    ///
    /// # Panics
    /// If a matrix is empty, has a zero on its diagonal, or has a NaN or an infinity in that triangle.
    #[track_caller]
    pub fn solve_triangular<R: Operand<E>>(
        &self,
        triangle: Triangle,
        right: R,
    ) -> Array<E, Quotient<R::Unit, U>> {
        const NAME: &str = "solve_triangular";
        let (right, upper) = (right.to_leaf(E::DTYPE), triangle == Triangle::Upper);
        self.square_size_to_factor(NAME);
        check_right_side(NAME, self.shape(), right.shape());
        Array::from_leaf(apply_one([self.leaf(), &right], |[a, b]| {
            let a =
                a.if_finite(NAME, a.stop_gradient(None).unless(!a.in_triangle(upper, false), 0.0));
            let a = a.check(NAME, Problem::Singular, a.on_diagonal() & a.equal(0.0), None);
            b.as_columns(|b| a.solve(b, Solve::new(System::Triangular { upper, unit: false })))
        }))
    }

    /// The pseudo-inverse of each matrix. Singular values below `max(m, n)·ε` of the largest count as zero.
    /// Its derivatives are those at a constant rank, and hold where singular values repeat.
    ///
    /// # Panics
    /// If a matrix is empty, or has a NaN or an infinity.
    #[track_caller]
    pub fn pinv(&self) -> Array<E, Inverse<U>> {
        self.size_to_factor("pinv");
        Array::from_leaf(apply_one([self.leaf()], |[a]| a.pinv("pinv")))
    }

    /// The shortest `x` that brings `self.matmul(x)` nearest to `right`, which is one vector or else matrices.
    /// It finds the rank, and panics, as [`pinv`](Self::pinv) does.
    ///
    /// ```
    /// use covector::Array;
    /// use covector::units::{M, S};
    ///
    /// let times = Array::from([[1.0], [2.0], [3.0]]) * S;
    /// let speed = times.lstsq(Array::from([2.1, 3.9, 6.0]) * M);
    /// assert_eq!(format!("{speed:.2}"), "[1.99] m/s");
    /// ```
    #[track_caller]
    pub fn lstsq<R: Operand<E>>(&self, right: R) -> Array<E, Quotient<R::Unit, U>> {
        let right = right.to_leaf(E::DTYPE);
        self.size_to_factor("lstsq");
        check_right_side("lstsq", self.shape(), right.shape());
        Array::from_leaf(apply_one([self.leaf(), &right], |[a, b]| {
            let inverse = a.pinv("lstsq");
            // A product with an inverse leaves a large residual, which one step of refinement removes.
            b.as_columns(|b| {
                let x = inverse.matmul(b, false);
                x + inverse.matmul(b - a.matmul(x, false), false)
            })
        }))
    }

    /// The exponential of each matrix.
    ///
    /// # Panics
    /// If a matrix is empty, or has a NaN or an infinity.
    #[track_caller]
    pub fn expm(&self) -> Array<E>
    where
        U: Dimensionless,
    {
        self.square_size_to_factor("expm");
        Array::from_leaf(apply_one([self.leaf()], |[a]| exponential("expm", a)))
    }
}
