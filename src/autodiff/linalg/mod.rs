//! The rules for linear algebra: a closed form for each [`Linalg`] call.
//!
//! Each is written in the call's own results, so the same rule gives the higher derivatives.

mod spectral;
mod triangular;

use super::Tangent;
use super::batch::{Batched, batch_stacked};
use super::jvp::Duals;
use crate::ir::{Linalg, Named, Pass, Primitive, Solve, System, Value};

pub(super) fn jvp<'b>(
    function: Linalg,
    call: &Named,
    x: &[Value<'b>],
    dx: &[Tangent<'b>],
) -> Duals<'b> {
    let builder = x[0].builder;
    let y = builder.push(Primitive::Named(call.clone()), x);
    let dy = builder.during(Pass::Tangent, || match function {
        Linalg::Lu => triangular::lu(&y, dx[0]),
        Linalg::Cholesky => vec![triangular::cholesky(y[0], dx[0])],
        Linalg::Qr => triangular::qr(y[0], y[1], dx[0]),
        Linalg::FactoredSolve => vec![triangular::solution(&x[2..], y[0], dx[0], dx[1])],
        Linalg::LogDet => vec![triangular::log_det(&x[1..], dx[0])],
        Linalg::Eigh => spectral::eigh(y[0], &[y[1]], dx[0]),
        Linalg::HermitianEigh => spectral::eigh(y[0], &[y[1], y[1].stacked_times_i()], dx[0]),
        Linalg::Svd => spectral::svd(y[0], y[1], y[2], dx[0]),
        Linalg::Pinv => vec![spectral::pinv(x[0], y[0], dx[0])],
        Linalg::MatrixFunction => vec![spectral::matrix_function(x, dx)],
    });
    (y, dy)
}

/// `dx = A⁻¹·(db − dA·x)`, with only the part of `dA` that the solve reads.
pub(super) fn solve<'b>(
    solve: Solve,
    a: Value<'b>,
    x: Value<'b>,
    [da, db]: [Tangent<'b>; 2],
) -> Tangent<'b> {
    let da = match solve.system {
        System::General { .. } => da,
        System::Triangular { upper, unit } => da.only(a.in_triangle(upper, unit)),
    };
    let da = if solve.transposed { da.adjoint() } else { da };
    (db - da.matmul(x)).solved_by(a, solve)
}

/// An operand that the batch shares gets a leading axis of length 1, so it is not repeated.
pub(super) fn batch<'b>(
    function: Linalg,
    call: &Named,
    operands: &[Batched<'b>],
    size: usize,
) -> Vec<Batched<'b>> {
    let mapped = Batched::flags(operands);
    let aligned = operands.iter().map(|x| if x.mapped { x.value } else { x.value.insert_axis(0) });
    Batched::all(&function.call(&Vec::from_iter(aligned), |x| {
        let given = x.iter().zip(&mapped).map(|(&x, &mapped)| Batched {
            value: if mapped { x } else { x.remove_axis(0) },
            mapped,
        });
        batch_stacked(x[0].builder, &call.body, &Vec::from_iter(given), size)
    }))
}

impl<'b> Tangent<'b> {
    fn adjoint(self) -> Self {
        self.map(Value::adjoint)
    }

    /// Zero wherever `kept` is false.
    fn only(self, kept: Value<'b>) -> Self {
        Self::select(kept, self, Self::ZERO)
    }

    fn halved(self) -> Self {
        self.value()
            .map_or(self, |value| Self::from(value) * value.builder.scalar(value.dtype(), 0.5))
    }

    fn symmetric_part(self) -> Self {
        (self + self.adjoint()).halved()
    }

    /// `self · matrix⁻¹`.
    fn solved_on_right(self, matrix: Value<'b>, solve: Solve) -> Self {
        self.adjoint().solved_by(matrix, solve.transpose()).adjoint()
    }

    /// The diagonal of `leftᵀ · self`.
    fn column_products(self, left: Value<'b>) -> Self {
        (self * left).map(|terms| terms.sum(&[terms.rank() - 2]))
    }
}
