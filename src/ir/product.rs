//! The matrix product of operands whose leading axes broadcast.

use super::{Primitive, Shape, Value, broadcast_shapes};

/// A matrix of up to this many entries is simply repeated, which leaves a batch's lanes apart.
const SMALL_MATRIX: usize = 64;

impl Value<'_> {
    /// Both operands have at least two axes.
    ///
    /// An axis that only one operand has becomes part of its rows or columns. Repeating the other
    /// instead would give that a cotangent for each repeat.
    pub fn matmul(self, right: Self, absorbing: bool) -> Self {
        let rank = self.shape().len().max(right.shape().len());
        let (row, column) = (rank - 2, rank - 1);
        let batch = {
            let (a, b) = (self.shape(), right.shape());
            broadcast_shapes(&a[..a.len() - 2], &b[..b.len() - 2]).expect("the batches broadcast")
        };
        let [left, right] = [self, right].map(|x| {
            let mut shape = x.shape();
            let matrix = shape.drain(shape.len() - 2..).collect::<Shape>();
            let ones = [1].repeat(batch.len() - shape.len());
            match matrix[0] * matrix[1] <= SMALL_MATRIX {
                true => x.broadcast(&[&batch[..], &matrix].concat()),
                false => x.reshape(&[&ones[..], &shape, &matrix].concat()),
            }
        });

        let (a, b) = (left.shape(), right.shape());
        let axes = |keep: &dyn Fn(usize) -> bool| (0..row).filter(|&i| keep(i)).collect::<Vec<_>>();
        let both = axes(&|i| a[i] == b[i]);
        let (only_left, only_right) =
            (axes(&|i| a[i] != 1 && b[i] == 1), axes(&|i| a[i] == 1 && b[i] != 1));
        let (rows, columns) =
            ([&only_left[..], &[row]].concat(), [&only_right[..], &[column]].concat());
        let lengths =
            |shape: &[usize], axes: &[usize]| axes.iter().map(|&i| shape[i]).collect::<Vec<_>>();
        let (shared, heights, widths) =
            (lengths(&a, &both), lengths(&a, &rows), lengths(&b, &columns));

        let left = left.permute(&[&both[..], &only_right, &rows, &[column]].concat());
        let left = left.reshape(&[&shared[..], &[heights.iter().product(), a[column]]].concat());
        let right = right.permute(&[&both[..], &only_left, &[row], &columns].concat());
        let right = right.reshape(&[&shared[..], &[b[row], widths.iter().product()]].concat());
        let product = self.builder.apply(Primitive::MatMul { absorbing }, &[left, right]);
        product
            .reshape(&[shared, heights, widths].concat())
            .unpermute(&[both, rows, columns].concat())
    }
}
