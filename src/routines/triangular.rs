//! LU, Cholesky and substitution, with the tests for a matrix that is singular to working precision.
//!
//! Each test needs an inverse. A few solves with random right sides first estimate its size, and spare
//! a matrix that is far from singular that cost.

use super::layout::{by_columns, by_columns_mut, by_rows, by_rows_mut, copy, for_each_mirrored};
use super::layout::{symmetrise, transpose_in_place, workspace, zeros};
use crate::error::Result;
use crate::ir::SINGULAR_MARGIN;
use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::lu::partial_pivoting::factor as plu;
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve as solve;
use faer::{Accum, MatMut, MatRef, Par};

const PROBES: usize = 4;
/// The factor by which an estimate from the probes may be too small. The chance of more is about 10⁻⁸.
const UNDERESTIMATE: f64 = 100.0;

/// Replaces `x` by the solution with the `upper` or lower triangle of `a`, whose diagonal is ones if `unit`.
pub(super) fn substitute(a: MatRef<'_, f64>, upper: bool, unit: bool, x: MatMut<'_, f64>) {
    match (upper, unit) {
        (false, false) => solve::solve_lower_triangular_in_place(a, x, Par::Seq),
        (false, true) => solve::solve_unit_lower_triangular_in_place(a, x, Par::Seq),
        (true, false) => solve::solve_upper_triangular_in_place(a, x, Par::Seq),
        (true, true) => solve::solve_unit_upper_triangular_in_place(a, x, Par::Seq),
    }
}

/// Writes `L` and `U` to `both`, and the `order` of their rows. Returns whether `a` is singular.
pub(super) fn lu(
    a: MatRef<'_, f64>,
    epsilon: f64,
    both: &mut [f64],
    order: &mut [f64],
) -> Result<bool> {
    let n = a.nrows();
    let (mut rows, mut inverse_order) = (vec![0; n], vec![0; n]);
    let size = plu::lu_in_place_scratch::<usize, f64>(n, n, Par::Seq, Default::default());
    let mut scratch = workspace(size)?;
    let (stack, mut factors) = (MemStack::new(&mut scratch), by_columns_mut(both, n));
    copy(factors.as_mut(), a);
    plu::lu_in_place(factors, &mut rows, &mut inverse_order, Par::Seq, stack, Default::default());
    if both.iter().step_by(n + 1).all(|pivot| pivot.is_normal()) {
        transpose_in_place(both, n);
    } else {
        rows = lu_past_zero_pivots(a, both);
    }
    order.iter_mut().zip(&rows).for_each(|(order, &row)| *order = row as f64);
    is_singular(a, &rows, by_rows(both, n), epsilon)
}

/// Unblocked elimination. faer multiplies by the reciprocal of each pivot, so one that is zero or
/// subnormal fills its factors with NaN.
fn lu_past_zero_pivots(a: MatRef<'_, f64>, both: &mut [f64]) -> Vec<usize> {
    let n = a.nrows();
    copy(by_rows_mut(both, n), a);
    let mut order = Vec::from_iter(0..n);
    for k in 0..n {
        let size = |i: usize| both[i * n + k].abs();
        let largest = (k..n).rev().max_by(|&i, &j| size(i).total_cmp(&size(j))).unwrap_or(k);
        (0..n).for_each(|j| both.swap(k * n + j, largest * n + j));
        order.swap(k, largest);
        let (top, rest) = both[k * n..].split_at_mut(n);
        for row in rest.chunks_exact_mut(n) {
            let multiple = if row[k] == 0.0 { 0.0 } else { row[k] / top[k] };
            row[k] = multiple;
            row[k + 1..].iter_mut().zip(&top[k + 1..]).for_each(|(x, top)| *x -= multiple * top);
        }
    }
    order
}

/// The test of [`SINGULAR_MARGIN`]. The elimination has the errors of `f64`, and `a` those of `epsilon`.
fn is_singular(
    a: MatRef<'_, f64>,
    order: &[usize],
    both: MatRef<'_, f64>,
    epsilon: f64,
) -> Result<bool> {
    let n = a.nrows();
    if (0..n).any(|k| both[(k, k)] == 0.0) {
        return Ok(true);
    }
    let solved = |right: &mut [f64]| {
        substitute(both, false, true, by_columns_mut(right, n));
        substitute(both, true, false, by_columns_mut(right, n));
    };
    let mut images = probes(n);
    solved(&mut images);
    let inverse_norm = by_columns(&images, n).norm_l2() / (PROBES as f64).sqrt();
    if UNDERESTIMATE * SINGULAR_MARGIN * epsilon * a.norm_l2() * inverse_norm < 1.0 {
        return Ok(false);
    }

    let (mut lower, mut upper, mut terms) = (zeros(n * n)?, zeros(n * n)?, zeros(n * n)?);
    for (i, j) in (0..n).flat_map(|i| (0..n).map(move |j| (i, j))) {
        *if j < i { &mut lower[i * n + j] } else { &mut upper[i * n + j] } = both[(i, j)].abs();
    }
    lower.iter_mut().step_by(n + 1).for_each(|one| *one = 1.0);
    let product = by_rows_mut(&mut terms, n);
    matmul(product, Accum::Replace, by_rows(&lower, n), by_rows(&upper, n), 1.0, Par::Seq);
    if !terms.iter().all(|term| term.is_finite()) {
        return Ok(false);
    }
    // Scaling each row keeps the inverse of a tiny matrix in range.
    let mut inverse = lower;
    inverse.fill(0.0);
    for (i, row) in terms.chunks_exact_mut(n).enumerate() {
        let scale = row.iter().copied().fold(0.0, f64::max);
        inverse[i * (n + 1)] = scale;
        for (j, term) in row.iter_mut().enumerate() {
            *term = (*term / scale * f64::EPSILON).max(a[(order[i], j)].abs() / scale * epsilon);
        }
    }
    solved(&mut inverse);
    let change: f64 = terms.iter().zip(&inverse).map(|(error, entry)| error * entry.abs()).sum();
    Ok(change.is_nan() || SINGULAR_MARGIN * change >= 1.0)
}

/// Writes the factor `L` of the symmetric part of the `n × n` matrix `a` to `lower`, or else returns the first
/// row whose pivot is [lost](crate::ir::CANCELLATION) in relative errors of `least`.
pub(super) fn cholesky(
    a: &[f64],
    n: usize,
    least: f64,
    lower: &mut [f64],
) -> Result<Option<usize>> {
    let size = llt::cholesky_in_place_scratch::<f64>(n, Par::Seq, Default::default());
    let (mut scratch, mut positive) = (workspace(size)?, n);
    // A pivot may have been lost before the one that is not positive, so the rows above that are factored again.
    while positive > 0 {
        symmetrise(lower, a, n);
        let block = by_columns_mut(lower, n).submatrix_mut(0, 0, positive, positive);
        let stack = MemStack::new(&mut scratch);
        match llt::cholesky_in_place(block, Default::default(), Par::Seq, stack, Default::default())
        {
            Ok(_) => break,
            Err(llt::LltError::NonPositivePivot { index }) => positive = index,
        }
    }
    if positive == 0 {
        return Ok((n > 0).then_some(0));
    }
    let roots = Vec::from_iter(a.iter().step_by(n + 1).take(positive).map(|entry| entry.sqrt()));
    let lost = first_lost(by_columns(lower, n).submatrix(0, 0, positive, positive), &roots, least)?;
    for_each_mirrored(n, |own, mirror| lower[mirror] = std::mem::replace(&mut lower[own], 0.0));
    Ok(lost.or((positive < n).then_some(positive)))
}

/// The first row of `L⁻¹·diag(roots)` whose squares add up to more than `1 / least`.
fn first_lost(lower: MatRef<'_, f64>, roots: &[f64], least: f64) -> Result<Option<usize>> {
    let n = roots.len();
    let first_above = |mut right: Vec<f64>, weight: f64| {
        substitute(lower, false, false, by_columns_mut(&mut right, n));
        let mut squares = vec![0.0; n];
        for column in right.chunks_exact(n) {
            squares.iter_mut().zip(column).for_each(|(sum, x)| *sum += x * x);
        }
        squares.iter().position(|sum| sum.is_nan() || weight * sum > 1.0)
    };
    let scaled = probes(n).iter().zip(roots.iter().cycle()).map(|(x, root)| x * root).collect();
    if first_above(scaled, UNDERESTIMATE.powi(2) * least / PROBES as f64).is_none() {
        return Ok(None);
    }
    let mut diagonal = zeros(n * n)?;
    diagonal.iter_mut().step_by(n + 1).zip(roots).for_each(|(entry, root)| *entry = *root);
    Ok(first_above(diagonal, least))
}

/// [`PROBES`] columns of `n` numbers with mean 0 and variance 1. They are the same each time.
fn probes(n: usize) -> Vec<f64> {
    let entry = |i: usize| std::f64::consts::SQRT_2 * libm::sin((i as f64).powi(2));
    (1..=n * PROBES).map(entry).collect()
}
