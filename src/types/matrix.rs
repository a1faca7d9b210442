//! The check that a matrix is a rotation.

use covector::{Array, Error, Float};

const NAME: &str = "from_matrix";
/// How far an entry of `MᵀM` may be from the identity's. A matrix that was printed to three decimals passes.
const TOLERANCE: f64 = 0.01;

type Entries<E, const N: usize> = [[Array<E>; N]; N];

/// The entries of `N × N` matrices, by rows. Using one is an error unless its matrix is nearly a rotation.
#[track_caller]
pub(super) fn rotation_entries<E: Float, const N: usize>(
    matrix: &Array<E>,
    determinant: impl Fn(&Entries<E, N>) -> Array<E>,
) -> Entries<E, N> {
    if !matrix.shape().ends_with(&[N, N]) {
        let problem = format!("needs {N} × {N} matrices, but got the shape {:?}", matrix.shape());
        Error::argument(NAME, problem).raise();
    }
    let row = matrix.ndim() - 2;
    let entries = |matrix: &Array<E>| -> Entries<E, N> {
        std::array::from_fn(|i| {
            let own_row = matrix.index_axis(row, i);
            std::array::from_fn(|j| own_row.index_axis(row, j))
        })
    };
    let defect = (matrix.matrix_transpose().matmul(matrix) - Array::eye(N)).abs();
    let is_orthogonal = defect.max_axes([row, row + 1]).less_equal(TOLERANCE);
    let is_reflection = determinant(&entries(matrix)).less(0.0) & &is_orthogonal;
    let for_each_entry = |flags: Array<bool>| flags.insert_axis(row).insert_axis(row);
    let distorted = "got a matrix that is far from orthogonal, or is not finite";
    let matrix = matrix.refuse_where(&for_each_entry(!is_orthogonal), NAME, distorted);
    let reflected = "got a reflection, whose determinant is −1";
    entries(&matrix.refuse_where(&for_each_entry(is_reflection), NAME, reflected))
}
