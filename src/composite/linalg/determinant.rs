//! Determinants, by an elimination that can be differentiated even where the matrix is singular.
//!
//! Each step takes the largest remaining entry as its pivot, so a zero pivot comes last, and the
//! last two rows are not eliminated at all. First and second derivatives then divide by no zero,
//! whatever the rank. Higher ones would below rank n − 2, and are NaN there.
//!
//! That is slow for a large matrix, which takes an LU factorisation instead unless it is close to singular.

use super::pivots::for_each_pivot;
use crate::ir::{CANCELLATION, DType, Factors, Loop, Mark, Reduction, Sweep, Value};

/// A larger determinant comes from an LU factorisation, which has a fast routine.
const FULLY_PIVOTED: usize = 16;

/// The matrix after so many `steps`, and the product of their pivots, with the sign of their
/// exchanges, as a number near 1 and a power of two. Then the last of those pivots.
fn eliminate(a: Value, steps: usize) -> [Value; 4] {
    let row = a.rank() - 2;
    let one = a.builder.scalar(a.dtype(), 1.0).broadcast(&[&a.shape()[..row], &[1, 1]].concat());
    let first = [a, one, one.full_like(0.0), one];
    if steps == 0 {
        return first;
    }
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
        vec![reduced, product, carries[2] + own + carried, pivot]
    });
    [results[0], results[1], results[2], results[3]]
}

pub(crate) fn determinant(a: Value) -> Value {
    let row = a.rank() - 2;
    if a.shape()[row] <= FULLY_PIVOTED {
        return by_full_pivoting(a);
    }
    let [lower, upper, order, is_singular] = a.lu(None);
    // Second derivatives by way of the inverse lose the digits by which the pivots differ.
    let sizes = upper.diagonal().abs();
    let is_lost = !(a.dtype().epsilon().sqrt() * sizes.max(&[row]).as_column()).less(sizes);
    let is_unsafe = (is_lost.any(&[row]) | is_singular).any(&Vec::from_iter(0..row));
    a.builder.call(&[is_unsafe], &[a, lower, upper, order], |branch, _, x| {
        vec![if branch == 0 { by_full_pivoting(x[0]) } else { from_lu(x[0], x[1], x[2], x[3]) }]
    })[0]
}

/// The product of the pivots, times a factor that is exactly 1 and has the derivatives of `|det a|` over its value.
fn from_lu<'b>(a: Value<'b>, lower: Value<'b>, upper: Value<'b>, order: Value<'b>) -> Value<'b> {
    let (row, sign) = (a.rank() - 2, sign_from_lu(upper, order));
    let sizes = upper.stop_gradient(None).diagonal().abs().move_axis(row, 0);
    let operands = Loop { carries: &[sign, sign.full_like(0.0)], streams: &[sizes], captured: &[] };
    let results = a.builder.scan(Sweep::new(a.shape()[row], false), operands, |_, step| {
        let (size, own) = split(step.streams[0]);
        let (product, carried) = split(step.carries[0] * size);
        vec![product, step.carries[1] + own + carried]
    });
    let logarithm = Factors::Lu { lower, upper, order }.log_det(a);
    (results[0] * (logarithm - logarithm.stop_gradient(None)).exp()).scale(results[1])
}

fn by_full_pivoting<'b>(a: Value<'b>) -> Value<'b> {
    let (row, n) = (a.rank() - 2, a.shape()[a.rank() - 1]);
    let [rest, product, exponent, last_pivot] = eliminate(a, n.saturating_sub(2));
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
    let flat = |x: Value<'b>| x.reshape(&a.shape()[..row]);
    if n < 3 {
        return flat(whole);
    }
    // From the fourth derivative on, terms in the reciprocal of a pivot must cancel, which they do not
    // if it is only rounding error.
    let noise = CANCELLATION * a.dtype().epsilon() * a.abs().max(&[row, row + 1]);
    let (is_zero, is_noise) = (flat(product).equal(0.0), flat(last_pivot).abs().less(noise));
    let whole = flat(whole).mark(Mark::Singular { order: 3 }, &[a, is_zero]);
    whole.mark(Mark::Singular { order: 4 }, &[a, is_noise])
}

/// `x` as a number near 1, or zero, and a power of two.
fn split(x: Value) -> (Value, Value) {
    let exponent = x.exponent().unless(x.equal(0.0), 0.0);
    (x * (-exponent).pow2(), exponent)
}

/// The sign of the determinant, and the logarithm of its magnitude.
pub(crate) fn log_determinant(a: Value) -> [Value; 2] {
    let row = a.rank() - 2;
    let [sign, logarithm] = if a.shape()[row] > FULLY_PIVOTED {
        let [lower, upper, order, _] = a.lu(None);
        let logarithm = Factors::Lu { lower, upper, order }.log_det(a);
        [sign_from_lu(upper, order).unless(logarithm.is_nan(), f64::NAN), logarithm]
    } else {
        let [_, product, exponent, _] = eliminate(a, a.shape()[row]);
        let logarithm = product.abs().log() + exponent * std::f64::consts::LN_2;
        [product.sign(), logarithm].map(|x| x.reshape(&a.shape()[..row]))
    };
    [sign, logarithm.mark(Mark::Singular { order: 1 }, &[a, sign.equal(0.0)])]
}

/// The sign of the determinant, from the `upper` factor of an LU factorisation and the `order` of its rows.
pub(crate) fn sign_from_lu<'b>(upper: Value<'b>, order: Value<'b>) -> Value<'b> {
    let (row, pivots) = (upper.rank() - 2, upper.diagonal());
    let is_inversion = order.as_row().less(order.as_column()) & upper.in_triangle(true, true);
    let inversions = is_inversion.cast(DType::I32).sum(&[row + 1]) & 1.0;
    let is_odd = ((inversions + pivots.less(0.0).cast(DType::I32)).sum(&[row]) & 1.0).equal(1.0);
    (1.0 - 2.0 * is_odd.cast(upper.dtype())).unless(pivots.equal(0.0).any(&[row]), 0.0)
}
