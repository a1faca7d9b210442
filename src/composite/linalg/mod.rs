//! Linear algebra in the IR. Small matrices are factored here, so that a batch of them shares its kernels.

mod condition;
mod determinant;
mod elimination;
mod equilibration;
mod exponential;
mod hermitian;
mod householder;
mod jacobi;
mod pivots;

pub(crate) use condition::{condition, has_dependent_columns};
pub(crate) use determinant::{determinant, log_determinant, sign_from_lu};
pub(crate) use equilibration::{equilibrated_solve, solve_or_nan};
pub(crate) use exponential::exponential;
pub(crate) use hermitian::hermitian_eigh;

use crate::ir::{Decomposition, Factors, Primitive, Problem, Solve, System, Value};

/// The results of a `Decomposition` or a `Solve`, from simpler steps. A general solve leaves an LU factorisation
/// and two triangular solves among them.
pub(crate) fn linalg_in_steps<'b>(primitive: &Primitive, x: &[Value<'b>]) -> Vec<Value<'b>> {
    match *primitive {
        Primitive::Decomposition(Decomposition::Lu) => elimination::lu(x[0]),
        Primitive::Decomposition(Decomposition::Cholesky) => elimination::cholesky(x[0]),
        Primitive::Decomposition(Decomposition::Qr) => householder::qr(x[0]).into(),
        Primitive::Decomposition(Decomposition::Eigh) => jacobi::eigh(x[0]),
        Primitive::Decomposition(Decomposition::Svd) => jacobi::svd(x[0]),
        Primitive::Solve(_) if x[1].ty().len() == 0 => vec![x[1]],
        Primitive::Solve(Solve { system, transposed, absorbing }) => vec![match system {
            System::Triangular { upper, unit } => {
                let matrix = if transposed { x[0].adjoint() } else { x[0] };
                elimination::substitute(matrix, x[1], upper != transposed, unit, absorbing)
            }
            System::General { singular, refuses_nan } => {
                let (results, row) = (Decomposition::Lu.of(x[0]), x[0].rank() - 2);
                let (both, mut is_singular) = (results[0], results[2]);
                if refuses_nan {
                    let has_nan = x[0].is_nan().any(&[row, row + 1]);
                    is_singular = x[0].builder.at(singular.at, || {
                        is_singular.check(singular.operation, Problem::NAN, has_nan, None)
                    });
                }
                let order = x[0].builder.at(singular.at, || {
                    results[1].check(
                        singular.operation,
                        singular.problem,
                        is_singular.as_column(),
                        None,
                    )
                });
                Factors::Lu { lower: both, upper: both, order }
                    .substitute(x[1], transposed, absorbing)
            }
        }],
        ref other => unreachable!("`{other}` is not linear algebra"),
    }
}
