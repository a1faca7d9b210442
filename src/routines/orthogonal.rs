//! QR, eigenvalues and singular values. An iteration that does not converge gives NaN.

use super::layout::{
    by_columns, by_columns_mut, copy, symmetrise, transpose_in_place, workspace, zeros,
};
use crate::error::Result;
use faer::diag::DiagMut;
use faer::dyn_stack::MemStack;
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch as reflection_scratch,
    apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect,
};
use faer::linalg::qr::no_pivoting::factor as householder;
use faer::linalg::{evd, svd};
use faer::{Conj, MatMut, MatRef, Par};

pub(super) fn qr(a: MatRef<'_, f64>, q: MatMut<'_, f64>, mut r: MatMut<'_, f64>) -> Result<()> {
    let ((m, n), k) = (a.shape(), r.nrows());
    let block = householder::recommended_block_size::<f64>(m, n);
    let size = householder::qr_in_place_scratch::<f64>(m, n, block, Par::Seq, Default::default());
    let mut scratch = workspace(size.or(reflection_scratch::<f64>(m, block, k)))?;
    let stack = MemStack::new(&mut scratch);
    let (mut packed, mut coefficients, mut columns) =
        (zeros(m * n)?, zeros(block * k)?, zeros(m * k)?);
    let (mut packed, mut coefficients) =
        (by_columns_mut(&mut packed, m), by_columns_mut(&mut coefficients, block));
    copy(packed.as_mut(), a);
    householder::qr_in_place(
        packed.as_mut(),
        coefficients.as_mut(),
        Par::Seq,
        stack,
        Default::default(),
    );
    copy(r.as_mut(), packed.as_ref().subrows(0, k));
    (1..k).for_each(|i| r.as_mut().row_mut(i).subcols_mut(0, i).fill(0.0));

    // From the last block of reflections to the first, each meets only its own corner of the identity.
    columns.iter_mut().step_by(m + 1).for_each(|one| *one = 1.0);
    let mut columns = by_columns_mut(&mut columns, m);
    for start in (0..k).step_by(block).rev() {
        let width = block.min(k - start);
        let normals = packed.as_ref().submatrix(start, start, m - start, width);
        let factor = coefficients.as_ref().submatrix(0, start, width, width);
        let corner = columns.as_mut().submatrix_mut(start, start, m - start, k - start);
        reflect(normals, factor, Conj::No, corner, Par::Seq, stack);
    }
    copy(q, columns.as_ref());
    Ok(())
}

/// For the row-major `a`.
pub(super) fn eigh(a: &[f64], values: &mut [f64], vectors: &mut [f64]) -> Result<()> {
    let (n, wanted) = (values.len(), evd::ComputeEigenvectors::Yes);
    let size = evd::self_adjoint_evd_scratch::<f64>(n, wanted, Par::Seq, Default::default());
    let (mut scratch, mut symmetric) = (workspace(size)?, zeros(n * n)?);
    symmetrise(&mut symmetric, a, n);
    let outcome = evd::self_adjoint_evd(
        by_columns(&symmetric, n),
        DiagMut::from_slice_mut(values),
        Some(by_columns_mut(vectors, n)),
        Par::Seq,
        MemStack::new(&mut scratch),
        Default::default(),
    );
    transpose_in_place(vectors, n);
    if outcome.is_err() {
        values.fill(f64::NAN);
        vectors.fill(f64::NAN);
    }
    Ok(())
}

pub(super) fn svd(
    a: MatRef<'_, f64>,
    values: &mut [f64],
    left: MatMut<'_, f64>,
    right: MatMut<'_, f64>,
) -> Result<()> {
    let ((m, n), k, thin) = (a.shape(), values.len(), svd::ComputeSvdVectors::Thin);
    let mut scratch =
        workspace(svd::svd_scratch::<f64>(m, n, thin, thin, Par::Seq, Default::default()))?;
    let (mut u, mut v) = (zeros(m * k)?, zeros(n * k)?);
    let outcome = svd::svd(
        a,
        DiagMut::from_slice_mut(values),
        Some(by_columns_mut(&mut u, m)),
        Some(by_columns_mut(&mut v, n)),
        Par::Seq,
        MemStack::new(&mut scratch),
        Default::default(),
    );
    if outcome.is_err() {
        [values, &mut u, &mut v].into_iter().for_each(|result| result.fill(f64::NAN));
    }
    copy(left, by_columns(&u, m));
    copy(right, by_columns(&v, n));
    Ok(())
}
