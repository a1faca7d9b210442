//! What the solvers need of a dense Jacobian or Hessian that is already on the host.

use super::layout::{by_columns, by_columns_mut, by_rows, by_rows_mut, workspace, zeros};
use super::triangular::substitute;
use crate::error::Result;
use faer::dyn_stack::MemStack;
use faer::linalg::matmul::matmul;
use faer::linalg::qr::no_pivoting::factor as householder;
use faer::{Accum, Par};

/// The rows of the R factor of a column-major matrix, which is overwritten.
pub(crate) fn r_factor(matrix: &mut [f64], rows: usize) -> Result<Vec<Vec<f64>>> {
    let mut matrix = by_columns_mut(matrix, rows);
    let (m, n) = matrix.shape();
    let block = householder::recommended_block_size::<f64>(m, n);
    let size = householder::qr_in_place_scratch::<f64>(m, n, block, Par::Seq, Default::default());
    let (mut scratch, mut coefficients) = (workspace(size)?, zeros(block * m.min(n))?);
    let (coefficients, stack) =
        (by_columns_mut(&mut coefficients, block), MemStack::new(&mut scratch));
    householder::qr_in_place(matrix.as_mut(), coefficients, Par::Seq, stack, Default::default());
    let row = |i: usize| (0..n).map(|j| if j < i { 0.0 } else { matrix[(i, j)] }).collect();
    Ok((0..m.min(n)).map(row).collect())
}

/// The inverse of a row-major upper triangle of `n` rows.
pub(crate) fn invert_upper(upper: &[f64], n: usize) -> Result<Vec<f64>> {
    let mut inverse = zeros(n * n)?;
    if n > 0 {
        inverse.iter_mut().step_by(n + 1).for_each(|one| *one = 1.0);
        substitute(by_rows(upper, n), true, false, by_rows_mut(&mut inverse, n));
    }
    Ok(inverse)
}

/// Multiplies each of the columns in `x` by `S·Sᵀ`, for a row-major `S` of `n` rows.
pub(crate) fn times_gram(s: &[f64], n: usize, x: &mut [f64]) -> Result<()> {
    if s.is_empty() || x.is_empty() {
        x.fill(0.0);
        return Ok(());
    }
    let s = by_rows(s, n);
    let mut half = zeros(s.ncols() * (x.len() / n))?;
    let to = by_columns_mut(&mut half, s.ncols());
    matmul(to, Accum::Replace, s.transpose(), by_columns(x, n), 1.0, Par::Seq);
    matmul(by_columns_mut(x, n), Accum::Replace, s, by_columns(&half, s.ncols()), 1.0, Par::Seq);
    Ok(())
}

/// The eigenvalues of a symmetric matrix of `n` rows in increasing order, and its eigenvectors as the columns of
/// a row-major matrix.
pub(crate) fn spectrum(matrix: &[f64], n: usize) -> Result<(Vec<f64>, Vec<f64>)> {
    let (mut values, mut vectors) = (zeros(n)?, zeros(n * n)?);
    if n > 0 {
        super::orthogonal::eigh(matrix, &mut values, &mut vectors)?;
    }
    Ok((values, vectors))
}
