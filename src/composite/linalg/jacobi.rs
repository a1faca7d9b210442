//! Eigenvalues and singular values by Jacobi's rotations, in the order of a round-robin tournament.
//!
//! A round rotates each column with its mirror image, the first with the last and so on. It then moves the
//! columns on by one place, so that every pair meets once in a sweep. Each round is thus the same few maps,
//! and the number of rounds is fixed: no matrix of a batch waits for another, and the loop fits one kernel.

use super::householder::qr;
use crate::ir::{Indexing, Loop, Sweep, Value};

/// The results of [`Decomposition::Eigh`](crate::ir::Decomposition::Eigh).
pub(super) fn eigh(a: Value) -> Vec<Value> {
    let row = a.rank() - 2;
    let [diagonalised, vectors] = swept(a.symmetric_part(), |a| {
        let rotation = Rotation::decoupling(a.diagonal(), a.flip(row + 1).diagonal());
        let rotated = rotation.of_columns(rotation.of_columns(a).adjoint());
        let is_pair = a.grid().0.equal(a.grid().1.flip(0)) & !a.on_diagonal();
        (moved_on(moved_on(rotated.unless(is_pair, 0.0), row), row + 1), rotation)
    });
    let values = diagonalised.diagonal();
    let order = values.argsort(row);
    vec![values.gather(Indexing::within(row), order), columns_in_order(vectors, order)]
}

/// The results of [`Decomposition::Svd`](crate::ir::Decomposition::Svd), by rotating columns until they
/// are orthogonal.
pub(super) fn svd(a: Value) -> Vec<Value> {
    let (row, (m, n)) = (a.rank() - 2, a.matrix_size());
    if m < n {
        let results = svd(a.adjoint());
        return vec![results[0], results[2], results[1]];
    }
    let [orthogonal, right] = swept(a, |a| {
        let rotation = Rotation::decoupling((a * a).sum(&[row]), (a * a.flip(row + 1)).sum(&[row]));
        (moved_on(rotation.of_columns(a), row + 1), rotation)
    });
    let values = (orthogonal * orthogonal).sum(&[row]).sqrt();
    let order = (-values).argsort(row);
    // Dividing each column by its length would fail for those that are zero or rounding error.
    let [q, r] = qr(columns_in_order(orthogonal, order));
    let left = q * r.diagonal().sign_or_one().as_row();
    vec![values.gather(Indexing::within(row), order), left, columns_in_order(right, order)]
}

/// The matrix after every `round`, and the product of their rotations.
fn swept<'b>(
    a: Value<'b>,
    round: impl for<'c> FnOnce(Value<'c>) -> (Value<'c>, Rotation<'c>),
) -> [Value<'b>; 2] {
    let (row, n) = (a.rank() - 2, a.matrix_size().1);
    let identity = a.full_like(1.0).narrow(row, 0, 1).remove_axis(row).diag();
    // Convergence is quadratic after about log₂ n sweeps, or twice that where values repeat.
    let sweeps = match n {
        1 => return [a, identity],
        2 => 3,
        _ => 5 + 2 * n.next_power_of_two().ilog2() as usize,
    };
    let rounds = Sweep::new(sweeps * (n - 1 + n % 2), false);
    let operands = Loop { carries: &[a, identity], streams: &[], captured: &[] };
    let results = a.builder.scan(rounds, operands, |_, step| {
        let (rotated, rotation) = round(step.carries[0]);
        vec![rotated, moved_on(rotation.of_columns(step.carries[1]), row + 1)]
    });
    [results[0], results[1]]
}

/// Rolls `axis` by one place. Of an even number, the first stays where it is.
fn moved_on(a: Value, axis: usize) -> Value {
    let n = a.shape()[axis];
    if n % 2 == 1 {
        return a.roll(axis, 1);
    }
    Value::concat(&[a.narrow(axis, 0, 1), a.narrow(axis, 1, n - 1).roll(axis, 1)], axis)
}

fn columns_in_order<'b>(a: Value<'b>, order: Value<'b>) -> Value<'b> {
    a.gather(Indexing { batch: a.rank() - 2, axis: a.rank() - 1 }, order)
}

/// Plane rotations of each column with its mirror image. The two have opposite sines.
#[derive(Clone, Copy)]
struct Rotation<'b> {
    cos: Value<'b>,
    sin: Value<'b>,
}

impl<'b> Rotation<'b> {
    /// The smallest that make each pair's symmetric 2 × 2 matrix diagonal.
    fn decoupling(diagonal: Value<'b>, couplings: Value<'b>) -> Self {
        let (last, n) = (diagonal.rank() - 1, diagonal.shape()[diagonal.rank() - 1]);
        let [own, other, coupling] =
            [diagonal, diagonal.flip(last), couplings].map(|x| x.narrow(last, 0, n / 2));
        let cot_twice = (other - own) / (coupling + coupling);
        let tan =
            cot_twice.sign_or_one() / (cot_twice.abs() + (1.0 + cot_twice * cot_twice).sqrt());
        // Rotating by what is only rounding error would add more of it.
        let negligible = 0.5 * own.dtype().epsilon() * own.abs().minimum(other.abs());
        let tan = tan.unless(coupling.abs().at_most(negligible), 0.0);
        let cos = 1.0 / (1.0 + tan * tan).sqrt();
        let mirrored = |first: Value<'b>, middle: f64, second: Value<'b>| {
            Value::concat(&[first.pad_with(last, (0, n % 2), middle), second.flip(last)], last)
        };
        Self { cos: mirrored(cos, 1.0, cos), sin: mirrored(tan * cos, 0.0, -(tan * cos)) }
    }

    fn of_columns(self, a: Value<'b>) -> Value<'b> {
        a * self.cos.as_row() - a.flip(a.rank() - 1) * self.sin.as_row()
    }
}
