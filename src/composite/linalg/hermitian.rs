//! The eigenvectors of a Hermitian matrix, from those of its real form `[[re, −im], [im, re]]`.
//!
//! That has each eigenvalue twice, with the vectors `z` and `i·z`. Where eigenvalues repeat, its eigenvectors
//! do not come in such pairs. So Gram-Schmidt takes the longest that remains, and removes both `z` and `i·z`
//! from the rest.

use super::pivots::for_each_pivot;
use crate::ir::{Indexing, Linalg, Reduction, Sweep, Value};

/// The results of [`Linalg::HermitianEigh`]. The phases of the vectors are unspecified.
pub(crate) fn hermitian_eigh<'b>(operation: &'static str, real_form: Value<'b>) -> [Value<'b>; 2] {
    let results = Linalg::HermitianEigh.call(&[real_form], |a| {
        let (doubled, row) = (a[0].eigh(operation), a[0].rank() - 2);
        let sweep = Sweep::new(a[0].matrix_size().0 / 2, false);
        let chosen = for_each_pivot(sweep, &[doubled.left], &[], |_, carries, _| {
            let rest = carries[0];
            let squares = (rest * rest).sum(&[row]);
            let longest = squares.arg_extreme(Reduction::Max, row);
            let z = rest.pick(row + 1, longest.align_left(row + 2))
                / squares.max(&[row]).sqrt().align_left(row + 2);
            let [along, across] =
                [z, z.stacked_times_i()].map(|z| z * (z * rest).sum(&[row]).as_row());
            vec![rest - along - across, z.remove_axis(row + 1), longest]
        });
        let (vectors, columns) = (chosen[1].move_axis(0, row + 1), chosen[2].move_axis(0, row));
        let (order, within) = (columns.argsort(row), Indexing::within(row));
        vec![
            doubled.values.gather(within, columns.gather(within, order)),
            vectors.gather(Indexing { batch: row, axis: row + 1 }, order),
        ]
    });
    [results[0], results[1]]
}
