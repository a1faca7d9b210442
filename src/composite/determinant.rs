//! Determinants, by an elimination that can be differentiated even where the matrix is singular.
//!
//! Each step takes the largest remaining entry as its pivot, so a zero pivot comes last, and the
//! last two rows are not eliminated at all. First and second derivatives then divide by no zero,
//! whatever the rank.

use super::elimination::for_each_pivot;
use crate::ir::{Binary, Reduction, Sweep, Value};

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
        let (signed, own) = split(pivot.unless(p.equal(k) ^ q.equal(k), -pivot));
        let (product, carried) = split(carries[1] * signed);
        vec![reduced, product, carries[2] + own + carried]
    });
    [results[0], results[1], results[2]]
}

pub(crate) fn determinant(a: Value) -> Value {
    let (row, n) = (a.rank() - 2, a.shape()[a.rank() - 1]);
    let [rest, product, exponent] = eliminate(a, n.saturating_sub(2));
    let entry = |i: usize, j: usize| split(rest.narrow(row, n - i, 1).narrow(row + 1, n - j, 1));
    let whole = match n {
        0 => product,
        1 => a,
        _ => {
            let [(down, e), (up, f)] = [[entry(2, 2), entry(1, 1)], [entry(2, 1), entry(1, 2)]]
                .map(|[(x, e), (y, f)]| (x * y, e + f));
            let top = e.unless(down.equal(0.0), f).maximum(f.unless(up.equal(0.0), e));
            (product * (down.scale(e - top) - up.scale(f - top))).scale(exponent + top)
        }
    };
    whole.reshape(&a.shape()[..row])
}

/// `x` as a number near 1, or zero, and a power of two.
fn split(x: Value) -> (Value, Value) {
    let exponent = x.exponent().unless(x.equal(0.0), 0.0);
    (x * (-exponent).pow2(), exponent)
}

/// The sign of the determinant, and the logarithm of its magnitude.
pub(crate) fn log_determinant(a: Value) -> [Value; 2] {
    let row = a.rank() - 2;
    let [_, product, exponent] = eliminate(a, a.shape()[row]);
    let logarithm = product.abs().log() + exponent * std::f64::consts::LN_2;
    // A singular matrix has no slope. This adds nothing to the value, and NaN to its derivative.
    let change =
        a.binary(Binary::Gap, a.stop_gradient(None)).sum(&[row, row + 1]).align_left(a.rank());
    let undefined = product.full_like(0.0).unless(product.equal(0.0), f64::NAN);
    [product.sign(), logarithm + change.binary(Binary::MulAbsorbing, undefined)]
        .map(|result| result.reshape(&a.shape()[..row]))
}
