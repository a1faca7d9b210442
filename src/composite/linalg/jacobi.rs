//! Eigenvalues and singular values by Jacobi's rotations.
//!
//! Round `r` of a sweep rotates each column `i` with column `(r − i) mod n`. Those pairs are disjoint, so a
//! round is a few maps, and `n` rounds meet every pair. The number of sweeps is fixed, so that no matrix of
//! a batch waits for another, and no device has to report to the host.

use super::householder::qr;
use super::pivots::for_each_pivot;
use crate::ir::{Binary, Indexing, Loop, Sweep, Value};

/// The results of [`Decomposition::Eigh`](crate::ir::Decomposition::Eigh).
pub(super) fn eigh(a: Value) -> Vec<Value> {
    let row = a.rank() - 2;
    let [diagonalised, vectors] = swept(a.symmetric_part(), |a, partners| {
        let is_pair = partners.as_column().equal(a.grid().1) & !a.on_diagonal();
        let half = 0.5 * a.unless(!is_pair, 0.0).sum(&[row + 1]);
        let coupling = half + half.gather(Indexing::along(row), partners);
        let rotation = Rotation::decoupling(a.diagonal(), coupling, partners);
        let rotated = rotation.of_columns(rotation.of_columns(a).adjoint());
        (rotated.unless(is_pair, 0.0), rotation)
    });
    let values = diagonalised.diagonal();
    let order = values.argsort(row);
    vec![values.gather(Indexing::within(row), order), columns_in_order(vectors, order)]
}

/// The results of [`Decomposition::Svd`](crate::ir::Decomposition::Svd), by rotating columns until they are orthogonal.
pub(super) fn svd(a: Value) -> Vec<Value> {
    let (row, (m, n)) = (a.rank() - 2, a.matrix_size());
    if m < n {
        let results = svd(a.adjoint());
        return vec![results[0], results[2], results[1]];
    }
    let [orthogonal, right] = swept(a, |a, partners| {
        let coupling = (a * a.gather(Indexing::along(row + 1), partners)).sum(&[row]);
        let rotation = Rotation::decoupling((a * a).sum(&[row]), coupling, partners);
        (rotation.of_columns(a), rotation)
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
    round: impl for<'c> FnOnce(Value<'c>, Value<'c>) -> (Value<'c>, Rotation<'c>),
) -> [Value<'b>; 2] {
    let (row, n) = (a.rank() - 2, a.matrix_size().1);
    let identity = a.builder.full(&a.ty(), 1.0).narrow(row, 0, 1).remove_axis(row).diag();
    // Convergence is quadratic after about log₂ n sweeps, or twice that where values repeat.
    let sweeps = match n {
        1 => return [a, identity],
        2 => 3,
        _ => 5 + 2 * n.next_power_of_two().ilog2() as usize,
    };
    let operands = Loop { carries: &[a, identity], streams: &[], captured: &[] };
    let results = a.builder.scan(Sweep::new(sweeps, false), operands, |_, sweep| {
        for_each_pivot(Sweep::new(n, false), sweep.carries, &[], |r, carries, _| {
            let difference = r - r.builder.iota(n);
            let partners = difference.unless(difference.less(0.0), difference + n as f64);
            let (rotated, rotation) = round(carries[0], partners);
            vec![rotated, rotation.of_columns(carries[1])]
        })
    });
    [results[0], results[1]]
}

fn columns_in_order<'b>(a: Value<'b>, order: Value<'b>) -> Value<'b> {
    a.gather(Indexing { batch: a.rank() - 2, axis: a.rank() - 1 }, order)
}

/// Plane rotations of each column with its partner. The two have opposite sines.
#[derive(Clone, Copy)]
struct Rotation<'b> {
    cos: Value<'b>,
    sin: Value<'b>,
    partners: Value<'b>,
}

impl<'b> Rotation<'b> {
    /// The smallest that make each pair's symmetric 2 × 2 matrix diagonal.
    fn decoupling(diagonal: Value<'b>, coupling: Value<'b>, partners: Value<'b>) -> Self {
        let last = diagonal.rank() - 1;
        let (other, own) = (diagonal.gather(Indexing::along(last), partners), partners.positions(0));
        let (gap, twice) = (other - diagonal, 2.0 * coupling);
        let tan = twice / (gap.abs() + gap.binary(Binary::Hypot, twice));
        let tan = tan.unless(gap.less(0.0) | gap.equal(0.0) & partners.less(own), -tan);
        // Rotating by what is only rounding error would add more of it.
        let negligible = diagonal.dtype().epsilon() * (diagonal * other).abs().sqrt();
        let tan = tan.unless(twice.abs().at_most(negligible) | partners.equal(own), 0.0);
        let cos = 1.0 / (1.0 + tan * tan).sqrt();
        Self { cos, sin: tan * cos, partners }
    }

    fn of_columns(self, a: Value<'b>) -> Value<'b> {
        let others = a.gather(Indexing::along(a.rank() - 1), self.partners);
        a * self.cos.as_row() - others * self.sin.as_row()
    }
}
