//! Matrices along the last two axes: diagonals, products and solves. The other axes broadcast.

use super::{Primitive, Shape, Slice, Solve, Value, broadcast_shapes};

/// A matrix of up to this many entries is simply repeated, which leaves a batch's lanes apart.
const SMALL_MATRIX: usize = 64;

impl Value<'_> {
    /// A matrix with each vector on its diagonal.
    pub fn diag(self) -> Self {
        let own = self.positions(self.rank() - 1);
        self.insert_axis(self.rank()).unless(!own.insert_axis(1).equal(own), 0.0)
    }

    /// The diagonal of each square matrix.
    pub fn diagonal(self) -> Self {
        let (shape, row) = (self.shape(), self.rank() - 2);
        let (n, step) = (shape[row], shape[row] as isize + 1);
        let flat = self.reshape(&[&shape[..row], &[n * n]].concat());
        flat.slice(Slice { axis: row, start: 0, step: if n > 1 { step } else { 1 }, len: n })
    }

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

    /// Both operands have at least two axes. A matrix that many right sides share is factored once.
    pub fn solve(self, right: Self, solve: Solve) -> Self {
        let (a, b) = (self.shape(), right.shape());
        let batch = broadcast_shapes(&a[..a.len() - 2], &b[..b.len() - 2]).expect("they broadcast");
        let (row, n) = (batch.len(), a[a.len() - 1]);
        let a = [&[1].repeat(row + 2 - a.len())[..], &a].concat();
        let (own, shared): (Vec<_>, Vec<_>) = (0..row).partition(|&i| a[i] == batch[i]);
        let lengths: Shape = own.iter().map(|&i| batch[i]).collect();

        let order = [&own[..], &[row], &shared, &[row + 1]].concat();
        let right = right.broadcast(&[&batch[..], &b[b.len() - 2..]].concat()).permute(&order);
        let columns = right.shape()[own.len() + 1..].iter().product();
        let operands = [
            self.reshape(&[&lengths[..], &[n, n]].concat()),
            right.reshape(&[&lengths[..], &[n, columns]].concat()),
        ];
        let x = self.builder.apply(Primitive::Solve(solve), &operands);
        x.reshape(&right.shape()).unpermute(&order)
    }
}
