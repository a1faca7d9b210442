//! Gaussian elimination, Cholesky's method, and substitution.

use super::pivots::for_each_pivot;
use crate::ir::{Binary, CANCELLATION, SINGULAR_MARGIN, Sweep, Value};

/// The results of [`Decomposition::Lu`](crate::ir::Decomposition::Lu).
pub(super) fn lu(a: Value) -> Vec<Value> {
    let (row, shape) = (a.rank() - 2, a.shape());
    let order = a.grid().0.broadcast(&[&shape[..=row], &[1]].concat());
    let results =
        for_each_pivot(Sweep::new(shape[row], false), &[a, order], &[], |k, carries, _| {
            let (rows, columns) = carries[0].grid();
            let largest = carries[0].pick(row + 1, k).abs().greatest(row, k.at_most(rows));
            let [a, order] = [0, 1].map(|i| carries[i].exchange(row, k, largest));
            let (top, left) = (a.pick(row, k), a.pick(row + 1, k));
            let multiples = left.binary(Binary::DivAbsorbing, top.pick(row + 1, k));
            let reduced =
                a.unless(columns.equal(k), multiples).unless(k.less(columns), a - multiples * top);
            vec![a.unless(k.less(rows), reduced), order]
        });
    vec![results[0], results[1].remove_axis(row + 1), is_singular(results[0])]
}

/// The test of [`SINGULAR_MARGIN`], for `L` and `U` in one matrix.
fn is_singular(both: Value) -> Value {
    let (row, is_upper, sizes) = (both.rank() - 2, both.in_triangle(true, false), both.abs());
    let has_zero_pivot = both.diagonal().equal(0.0).any(&[row]);
    if both.matrix_size().0 == 1 {
        return has_zero_pivot;
    }
    let lower = sizes.unless(is_upper, both.identity_like());
    let terms = lower.matmul(sizes.unless(!is_upper, 0.0), false);
    // Scaling each row keeps the inverse of a tiny matrix in range.
    let scales = terms.max(&[row + 1]);
    let half = substitute(both, scales.diag(), false, true, false);
    let inverse = substitute(both, half, true, false, false);
    let sensitivity = (terms / scales.as_column() * inverse.abs().adjoint()).sum(&[row, row + 1]);
    let limit = sensitivity.full_like(1.0 / (SINGULAR_MARGIN * both.dtype().epsilon()));
    has_zero_pivot | limit.at_most(sensitivity)
}

/// Solves with the `upper` or the lower triangle of `matrix`, whose diagonal is ones if it is `unit`.
pub(super) fn substitute<'b>(
    matrix: Value<'b>,
    b: Value<'b>,
    upper: bool,
    unit: bool,
    absorbing: bool,
) -> Value<'b> {
    let (times, over) = if absorbing {
        (Binary::MulAbsorbing, Binary::DivAbsorbing)
    } else {
        (Binary::Mul, Binary::Div)
    };
    let row = b.rank() - 2;
    let diagonal = (!unit).then(|| matrix.diagonal().as_column());
    let captured: Vec<_> = [matrix].into_iter().chain(diagonal).collect();
    for_each_pivot(Sweep::new(b.shape()[row], upper), &[b], &captured, |k, carries, captured| {
        let (b, rows) = (carries[0], carries[0].grid().0);
        let x = captured[1..].iter().fold(b.pick(row, k), |x, d| x.binary(over, d.pick(row, k)));
        let later = if upper { rows.less(k) } else { k.less(rows) };
        vec![
            b.unless(rows.equal(k), x)
                .unless(later, b - x.binary(times, captured[0].pick(row + 1, k))),
        ]
    })[0]
}

/// The results of [`Decomposition::Cholesky`](crate::ir::Decomposition::Cholesky).
///
/// The same elimination runs on the roots of the diagonal, which gives the terms of [`CANCELLATION`].
pub(super) fn cholesky(a: Value) -> Vec<Value> {
    let (row, roots) = (a.rank() - 2, a.diagonal().abs().sqrt().diag());
    let sweep = Sweep::new(a.shape()[row], false);
    let results = for_each_pivot(sweep, &[a.symmetric_part(), roots], &[], |k, carries, _| {
        let (left, rows) = (carries[0].pick(row + 1, k), carries[0].grid().0);
        let root = left.pick(row, k).sqrt();
        let column = (left / root).unless(rows.less(k), 0.0);
        let weights = carries[1].pick(row, k) / root;
        vec![
            carries[0] - column * column.adjoint(),
            carries[1] - column * weights,
            column.remove_axis(row + 1),
            (weights * weights).sum(&[row, row + 1]),
        ]
    });
    // A pivot that is negative or zero leaves NaN or infinity here.
    let is_lost = !results[3].at_most(1.0 / (CANCELLATION * a.dtype().epsilon()));
    vec![results[2].move_axis(0, row + 1), is_lost.first_true(0)]
}
