//! Determinants, by an elimination that can be differentiated even where the matrix is singular.
//!
//! Each step takes the largest remaining entry as its pivot, so a zero pivot comes last, and the
//! last two rows are not eliminated at all. First and second derivatives then divide by no zero,
//! whatever the rank.

use super::elimination::for_each_pivot;
use crate::ir::{Reduction, Sweep, Value};

/// The matrix after so many `steps`, and the product of their pivots, with the sign of their
/// exchanges, as a number near 1 and a power of two.
fn eliminate(a: Value, steps: usize) -> [Value; 3] {
    let row = a.rank() - 2;
    let one = a.builder.scalar(a.dtype(), 1.0).broadcast(&[&a.shape()[..row], &[1, 1]].concat());
    if steps == 0 {
        return [a, one, one.full_like(0.0)];
    }
    let first = [a, one, one.full_like(0.0)];
    let results = for_each_pivot(Sweep::new(steps, false), &first, &[], |k, carries, _| {
        let ((rows, columns), size) = (carries[0].grid(), carries[0].abs());
        let largest = size.unless(columns.less(k), 0.0).reduce(Reduction::Max, &[row + 1]);
        let p = largest.insert_axis(row + 1).greatest(row, k.at_most(rows));
        let q = size.pick(row, p).greatest(row + 1, k.at_most(columns));
        let a = carries[0].exchange(row, k, p).exchange(row + 1, k, q);

        let (top, left) = (a.pick(row, k), a.pick(row + 1, k));
        let pivot = top.pick(row + 1, k);
        let reduced = a - left / pivot.unless(pivot.equal(0.0), 1.0) * top;
        let (signed, own) = (pivot.unless(p.equal(k) ^ q.equal(k), -pivot), pivot.exponent());
        let own = own.unless(pivot.equal(0.0), 0.0);
        let product = carries[1] * (signed * (-own).pow2());
        let carried = product.exponent().unless(product.equal(0.0), 0.0);
        vec![reduced, product * (-carried).pow2(), carries[2] + own + carried]
    });
    [results[0], results[1], results[2]]
}

pub(crate) fn determinant(a: Value) -> Value {
    let (row, n) = (a.rank() - 2, a.shape()[a.rank() - 1]);
    let [rest, product, exponent] = eliminate(a, n.saturating_sub(2));
    let entry = |i: usize, j: usize| rest.narrow(row, n - i, 1).narrow(row + 1, n - j, 1);
    let whole = match n {
        0 => product,
        1 => a,
        2 => entry(2, 2) * entry(1, 1) - entry(2, 1) * entry(1, 2),
        _ => {
            let corner = rest.narrow(row, n - 2, 2).narrow(row + 1, n - 2, 2).stop_gradient(None);
            let size = corner.abs().max(&[row, row + 1]).align_left(a.rank());
            let own = size.exponent().unless(size.equal(0.0), 0.0);
            let entry = |i, j| entry(i, j) * (-own).pow2();
            let last = entry(2, 2) * entry(1, 1) - entry(2, 1) * entry(1, 2);
            (product * last).scale(exponent + 2.0 * own)
        }
    };
    whole.reshape(&a.shape()[..row])
}

/// The sign of the determinant, and the logarithm of its magnitude.
pub(crate) fn log_determinant(a: Value) -> [Value; 2] {
    let row = a.rank() - 2;
    let [_, product, exponent] = eliminate(a, a.shape()[row]);
    let logarithm = product.abs().log() + exponent * std::f64::consts::LN_2;
    [product.sign(), logarithm].map(|result| result.reshape(&a.shape()[..row]))
}
