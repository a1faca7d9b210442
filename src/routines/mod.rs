//! Factorisations and triangular solves on the host, by faer.
//!
//! All compute in `f64` and on one thread, and no function here is generic, so faer is compiled once.
//! Operands and results are row-major. faer factors column-major matrices fastest.

mod dense;
mod layout;
mod orthogonal;
mod sparse_cholesky;
mod sparse_lu;
mod triangular;

pub(crate) use dense::{invert_upper, r_factor, spectrum, times_gram};
pub(crate) use sparse_cholesky::{SparseCholesky, elimination_order};
pub(crate) use sparse_lu::solve_compressed;
use triangular::cholesky;

use crate::error::Result;
use crate::ir::{Decomposition, Host, Primitive, Solve, System, Type};
use layout::{by_rows, by_rows_mut};

/// The step that computes `primitive` on the host, for operands of these `types`. There is none for a
/// general solve, which is made of others, nor for one whose zeros absorb NaN.
pub(crate) fn on_host(primitive: &Primitive, types: &[Type]) -> Option<Host> {
    let [ref batch @ .., m, n] = *types[0].shape else { return None };
    let routine = match *primitive {
        Primitive::Decomposition(kind) => Routine::Decomposition(kind),
        Primitive::Solve(Solve {
            system: System::Triangular { upper, unit },
            transposed,
            absorbing: false,
        }) if n > 0 => Routine::Substitute { upper, unit, transposed },
        _ => return None,
    };
    let (count, epsilon) = (batch.iter().product::<usize>(), types[0].dtype.epsilon());
    Some(Host::routine(primitive, types, move |operands, results| {
        (0..count).try_for_each(|i| {
            let part = |len: usize| i * (len / count)..(i + 1) * (len / count);
            let operands = Vec::from_iter(operands.iter().map(|x| &x[part(x.len())]));
            let results = results.iter_mut().map(|y| {
                let range = part(y.len());
                &mut y[range]
            });
            routine.run((m, n), epsilon, &operands, &mut Vec::from_iter(results))
        })
    }))
}

#[derive(Clone, Copy)]
enum Routine {
    Decomposition(Decomposition),
    Substitute { upper: bool, unit: bool, transposed: bool },
}

impl Routine {
    /// For one `m × n` matrix, whose entries have the relative error `epsilon`.
    fn run(
        self,
        (m, n): (usize, usize),
        epsilon: f64,
        operands: &[&[f64]],
        results: &mut [&mut [f64]],
    ) -> Result<()> {
        let (a, k) = (by_rows(operands[0], m), m.min(n));
        match (self, results) {
            (Self::Substitute { upper, unit, transposed }, [x]) => {
                x.copy_from_slice(operands[1]);
                let a = if transposed { a.transpose() } else { a };
                triangular::substitute(a, upper != transposed, unit, by_rows_mut(x, n));
            }
            (Self::Decomposition(Decomposition::Lu), [both, order, is_singular]) => {
                is_singular[0] = triangular::lu(a, epsilon, both, order)?.into();
            }
            (Self::Decomposition(Decomposition::Cholesky), [lower, row]) => {
                let least = crate::ir::CANCELLATION * epsilon;
                row[0] = cholesky(operands[0], n, least, lower)?.unwrap_or(n) as f64;
            }
            // An iteration might not end on such a matrix, which the caller's check refuses.
            (Self::Decomposition(_), results) if !operands[0].iter().all(|x| x.is_finite()) => {
                results.iter_mut().for_each(|result| result.fill(f64::NAN));
            }
            (Self::Decomposition(Decomposition::Qr), [q, r]) => {
                orthogonal::qr(a, by_rows_mut(q, m), by_rows_mut(r, k))?;
            }
            (Self::Decomposition(Decomposition::Eigh), [values, vectors]) => {
                orthogonal::eigh(operands[0], values, vectors)?
            }
            (Self::Decomposition(Decomposition::Svd), [values, left, right]) => {
                orthogonal::svd(a, values, by_rows_mut(left, m), by_rows_mut(right, n))?;
            }
            _ => unreachable!("each routine has its number of results"),
        }
        Ok(())
    }
}
