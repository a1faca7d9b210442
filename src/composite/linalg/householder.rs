//! QR by Householder's reflections.

use super::pivots::for_each_pivot;
use crate::ir::{Loop, Sweep, Value};

/// `Q` and `R`, whose diagonal has either sign.
pub(super) fn qr(a: Value) -> [Value; 2] {
    let (row, (m, n)) = (a.rank() - 2, a.matrix_size());
    let steps = m.min(n);
    let results = for_each_pivot(Sweep::new(steps, false), &[a], &[], |k, carries, _| {
        let rows = carries[0].grid().0;
        let column = carries[0].pick(row + 1, k).unless(rows.less(k), 0.0);
        let largest = column.abs().max(&[row]).as_row();
        let x = column / largest;
        let (length, head) = ((x * x).sum(&[row]).as_row().sqrt(), x.pick(row, k));
        // Adding the length with the sign of the head cannot cancel.
        let normal = x.unless(rows.equal(k), head + head.sign_or_one() * length);
        let normal = normal / (length * (length + head.abs())).sqrt();
        let normal = normal.unless(largest.equal(0.0), 0.0);
        vec![reflected(carries[0], normal), normal]
    });
    let r = results[0].narrow(row, 0, steps);
    let columns = a.narrow(row + 1, 0, steps);
    let identity = columns.identity_like().broadcast(&columns.shape());
    let operands = Loop { carries: &[identity], streams: &results[1..], captured: &[] };
    let q = a.builder.scan(Sweep::new(steps, true), operands, |_, step| {
        vec![reflected(step.carries[0], step.streams[0])]
    });
    [q[0], r.unless(r.in_triangle(false, true), 0.0)]
}

/// `(I − v·vᵀ)·a`, for a `normal` `v` of length √2 or 0.
fn reflected<'b>(a: Value<'b>, normal: Value<'b>) -> Value<'b> {
    a - normal * (normal * a).sum(&[a.rank() - 2]).as_row()
}
