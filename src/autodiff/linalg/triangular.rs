//! The tangents of LU, Cholesky and QR, and of what their factors give.

use crate::autodiff::Tangent;
use crate::ir::{CANCELLATION, Factors, Solve, Value};

/// With `M = L⁻¹·P·dA·U⁻¹`, `dL` is `L` times the part of `M` below the diagonal, and `dU` is the rest times `U`.
pub(super) fn lu<'b>(results: &[Value<'b>], da: Tangent<'b>) -> Vec<Tangent<'b>> {
    let (l, u, order) = (results[0], results[1], results[2]);
    let m = da.map(|da| da.rows_in_order(order)).solved_by(l, Solve::UNIT_LOWER);
    let m = m.solved_on_right(u, Solve::UPPER);
    let (below, rest) = (l.in_triangle(false, true), l.in_triangle(true, false));
    let (dl, du) = (m.only(below).matmul_by(l), m.only(rest).matmul(u));
    vec![dl.only(below), du.only(rest), Tangent::ZERO, Tangent::ZERO]
}

/// `dL = L·Φ(L⁻¹·dA·L⁻ᵀ)`, where `Φ` keeps the lower triangle and halves the diagonal.
pub(super) fn cholesky<'b>(l: Value<'b>, da: Tangent<'b>) -> Tangent<'b> {
    let m =
        da.symmetric_part().solved_by(l, Solve::LOWER).solved_on_right(l, Solve::LOWER.transpose());
    let is_lower = l.in_triangle(false, false);
    (m * (1.0 - 0.5 * l.identity_like())).only(is_lower).matmul_by(l).only(is_lower)
}

/// With `C = dA·R⁻¹` on the leading columns, `Ω = Qᵀ·dQ` is antisymmetric, and equals `Qᵀ·C` below the diagonal.
/// Then `dR = Qᵀ·dA − Ω·R` and `dQ = Q·Ω + (I − Q·Qᵀ)·C`.
pub(super) fn qr<'b>(q: Value<'b>, r: Value<'b>, da: Tangent<'b>) -> Vec<Tangent<'b>> {
    let (row, (m, k)) = (q.rank() - 2, q.matrix_size());
    let square = r.narrow(row + 1, 0, k);
    // A column in the span of those before it leaves `Q` free, so there is no derivative.
    let noise = CANCELLATION * r.dtype().epsilon() * square.abs().max(&[row]).as_row();
    let square = square.unless(square.on_diagonal() & square.at_most(noise), f64::NAN);
    let c = da.map(|da| da.narrow(row + 1, 0, k)).solved_on_right(square, Solve::UPPER);
    let projected = c.matmul_by(q.adjoint());
    let below = projected.only(square.in_triangle(false, true));
    let turn = below - below.adjoint();
    let dq = if m > k { c + (turn - projected).matmul_by(q) } else { turn.matmul_by(q) };
    let dr = da.matmul_by(q.adjoint()) - turn.matmul(r);
    vec![dq, dr.only(r.in_triangle(true, false))]
}

/// `dx = A⁻¹·(db − dA·x)`.
pub(super) fn solution<'b>(
    factors: &[Value<'b>],
    x: Value<'b>,
    da: Tangent<'b>,
    db: Tangent<'b>,
) -> Tangent<'b> {
    let factors = Factors::from_operands(factors);
    let change = match factors {
        Factors::Lu { .. } => da.matmul(x),
        Factors::Cholesky(_) => (da.matmul(x) + da.matmul_by(x.adjoint()).adjoint()).halved(),
    };
    // Under `vmap` the right side may have an axis of length 1 where the factors have a batch.
    let [db, change] = [db, change].map(|term| term.map(|term| term.broadcast(&x.shape())));
    (db - change).map(|right| factors.substitute(right, false, true))
}

/// `d log |det A| = Σ A⁻ᵀ ∘ dA`.
pub(super) fn log_det<'b>(factors: &[Value<'b>], da: Tangent<'b>) -> Tangent<'b> {
    let (row, identity) = (factors[0].rank() - 2, factors[0].identity_like());
    let slopes = Factors::from_operands(factors).substitute(identity, true, false);
    (da * slopes).map(|terms| terms.sum(&[row, row + 1]))
}
