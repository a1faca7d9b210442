//! Matrices as faer sees them: views, scratch space, and copies from rows to columns.

use crate::error::{Error, Result};
use faer::dyn_stack::{MemBuffer, StackReq};
use faer::{MatMut, MatRef};

/// The side of a block that stays in the first cache while it is transposed.
const TILE: usize = 32;

pub(super) fn by_rows(elements: &[f64], rows: usize) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(elements, rows, elements.len() / rows)
}

pub(super) fn by_rows_mut(elements: &mut [f64], rows: usize) -> MatMut<'_, f64> {
    let columns = elements.len() / rows;
    MatMut::from_row_major_slice_mut(elements, rows, columns)
}

pub(super) fn by_columns(elements: &[f64], rows: usize) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(elements, rows, elements.len() / rows)
}

pub(super) fn by_columns_mut(elements: &mut [f64], rows: usize) -> MatMut<'_, f64> {
    let columns = elements.len() / rows;
    MatMut::from_column_major_slice_mut(elements, rows, columns)
}

pub(super) fn zeros(len: usize) -> Result<Vec<f64>> {
    let needed = (len as u64).saturating_mul(size_of::<f64>() as u64);
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| Error::OutOfHostMemory { needed })
}

pub(super) fn workspace(size: StackReq) -> Result<MemBuffer> {
    MemBuffer::try_new(size)
        .map_err(|_| Error::OutOfHostMemory { needed: size.size_bytes() as u64 })
}

/// Copies block by block, which is fast even if one matrix is row-major and the other is not.
pub(super) fn copy(mut to: MatMut<'_, f64>, from: MatRef<'_, f64>) {
    let (m, n) = from.shape();
    for i in (0..m).step_by(TILE) {
        for j in (0..n).step_by(TILE) {
            let (rows, columns) = (TILE.min(m - i), TILE.min(n - j));
            to.as_mut()
                .submatrix_mut(i, j, rows, columns)
                .copy_from(from.submatrix(i, j, rows, columns));
        }
    }
}

/// Calls `f` with the position of each entry on or above the diagonal of a row-major `n × n` matrix, and
/// that of its mirror image, block by block.
#[inline]
pub(super) fn for_each_mirrored(n: usize, mut f: impl FnMut(usize, usize)) {
    for top in (0..n).step_by(TILE) {
        for left in (top..n).step_by(TILE) {
            for i in top..n.min(top + TILE) {
                (left.max(i)..n.min(left + TILE)).for_each(|j| f(i * n + j, j * n + i));
            }
        }
    }
}

/// Writes the mean of the square `a` and its transpose to the lower triangle of the column-major `to`.
pub(super) fn symmetrise(to: &mut [f64], a: &[f64], n: usize) {
    for_each_mirrored(n, |own, mirror| to[own] = 0.5 * a[own] + 0.5 * a[mirror]);
}

pub(super) fn transpose_in_place(square: &mut [f64], n: usize) {
    for_each_mirrored(n, |own, mirror| square.swap(own, mirror));
}
