//! What the triangular factors of a square matrix give: solutions, and its determinant.

use super::{Linalg, Solve};
use crate::ir::Value;

#[derive(Clone, Copy)]
pub(crate) enum Factors<'b> {
    /// The product of `lower` and `upper` is the matrix with its rows in this `order`. Each is read only in
    /// its own triangle, and `lower` not on its diagonal, so the two may be one array.
    Lu { lower: Value<'b>, upper: Value<'b>, order: Value<'b> },
    /// `L·Lᵀ` is the symmetric part of the matrix.
    Cholesky(Value<'b>),
}

impl<'b> Factors<'b> {
    /// From `L`, or from `L`, `U` and the order.
    pub fn from_operands(operands: &[Value<'b>]) -> Self {
        match *operands {
            [lower] => Self::Cholesky(lower),
            [lower, upper, order] => Self::Lu { lower, upper, order },
            _ => unreachable!("a factorisation has one array or three"),
        }
    }

    fn operands(self) -> Vec<Value<'b>> {
        match self {
            Self::Cholesky(lower) => vec![lower],
            Self::Lu { lower, upper, order } => vec![lower, upper, order],
        }
    }

    /// `A⁻¹·right` or `A⁻ᵀ·right`, by two substitutions. The flags are those of a [`Solve`].
    pub fn substitute(self, right: Value<'b>, transposed: bool, absorbing: bool) -> Value<'b> {
        let by = |triangle: Value<'b>, solve: Solve, right| {
            triangle.solve(right, Solve { absorbing, ..solve })
        };
        match self {
            Self::Cholesky(lower) => {
                by(lower, Solve::LOWER.transpose(), by(lower, Solve::LOWER, right))
            }
            Self::Lu { lower, upper, order } if transposed => {
                let half = by(upper, Solve::UPPER.transpose(), right);
                let permuted = by(lower, Solve::UNIT_LOWER.transpose(), half);
                permuted.rows_in_order(order.argsort(order.rank() - 1))
            }
            Self::Lu { lower, upper, order } => {
                by(upper, Solve::UPPER, by(lower, Solve::UNIT_LOWER, right.rows_in_order(order)))
            }
        }
    }

    /// `matrix⁻¹·right`, for the `matrix` that has these factors.
    pub fn solve(self, matrix: Value<'b>, right: Value<'b>) -> Value<'b> {
        let rank = matrix.rank().max(right.rank());
        let padded =
            |x: Value<'b>, axes: usize| x.reshape(&[&[1].repeat(axes)[..], &x.shape()].concat());
        let mut operands = Vec::from_iter(
            [matrix].into_iter().chain(self.operands()).map(|x| padded(x, rank - matrix.rank())),
        );
        operands.insert(1, padded(right, rank - right.rank()));
        Linalg::FactoredSolve.call(&operands, |x| {
            vec![Factors::from_operands(&x[2..]).substitute(x[1], false, false)]
        })[0]
    }

    /// `log |det matrix|`, for the `matrix` that has these factors.
    pub fn log_det(self, matrix: Value<'b>) -> Value<'b> {
        Linalg::LogDet.call(&[vec![matrix], self.operands()].concat(), |x| {
            let logarithms = match Factors::from_operands(&x[1..]) {
                Factors::Cholesky(lower) => 2.0 * lower.diagonal().log(),
                Factors::Lu { upper, .. } => upper.diagonal().abs().log(),
            };
            vec![logarithms.sum(&[logarithms.rank() - 1])]
        })[0]
    }
}
