//! Logarithms, and the inverse hyperbolic functions.
//!
//! With `x = 2ᵉ · (1 + f)` and `s = f / (2 + f)`: `ln x = e·ln 2 + 2s + 2s³/3 + 2s⁵/5 + …`.

use super::extended::Pair;
use super::{Digits, Scalar, ln2};
use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

/// `(e, f)`, with `1 + f` between √½ and √2, for a positive finite `x`.
fn reduce(x: Scalar) -> (Scalar, Scalar) {
    let (e, m) = x.decomposed();
    let upper = m.greater(SQRT_2);
    (e.unless(upper, e + 1.0), m.unless(upper, m * 0.5) - 1.0)
}

/// `ln(1 + f)`, as `f` less a correction, so that the leading term is exact.
fn near_one(f: Scalar) -> Scalar {
    let s = f / (2.0 + f);
    let z = s * s;
    s.mul_add(z.mul_add(z.series(f.by_width(4, 10), |k| 2.0 / f64::from(2 * k + 3)), -f), f)
}

/// `y`, corrected where `x` is not positive and finite.
fn with_limits<'k>(x: Scalar<'k>, y: Scalar<'k>) -> Scalar<'k> {
    let y = y.unless(!x.less(f64::INFINITY), x).unless(x.less(0.0), f64::NAN);
    y.unless(x.equal(0.0), f64::NEG_INFINITY)
}

/// `ln x + tail`.
fn log_plus<'k>(x: Scalar<'k>, tail: Option<Scalar<'k>>) -> Scalar<'k> {
    let ((e, f), (high, low)) = (reduce(x), ln2(x));
    let small = tail.map_or(e.mul_add(low, near_one(f)), |tail| near_one(f) + e.mul_add(low, tail));
    with_limits(x, e.mul_add(high, small))
}

pub fn log(x: Scalar) -> Scalar {
    log_plus(x, None)
}

/// What rounding `1 + x` loses comes back as the first term of a Taylor series.
pub fn log1p(x: Scalar) -> Scalar {
    let sum = 1.0 + x;
    log_plus(sum, Some((x - (sum - 1.0)) / sum)).unless(sum.equal(1.0), x)
}

pub fn log2(x: Scalar) -> Scalar {
    let (e, f) = reduce(x);
    with_limits(x, e + near_one(f) * LOG2_E)
}

/// In extended precision, so that powers of ten give integers.
pub fn log10(x: Scalar) -> Scalar {
    const LOG10_E: Digits<2> = Digits([0x6F2D_EC54_9B94_38CA, 0x9AAD_D557_D699_EE19]);
    let factor = Pair::constant(x, LOG10_E.part(0, x.digits()), LOG10_E.part(x.digits(), 60));
    with_limits(x, extended_log(x).times(factor).rounded())
}

/// `ln x` to about a dozen more bits than usual, for a positive finite `x`.
pub(super) fn extended_log(x: Scalar) -> Pair {
    const TWO_THIRDS: Digits<2> = Digits([0xAAAA_AAAA_AAAA_AAAA; 2]);
    let (e, f) = reduce(x);
    let divisor = Pair::sum(f.constant(2.0), f);
    let quotient = f / divisor.high;
    let back = Pair::product(quotient, divisor.high);
    let remainder = (f - back.high) - back.low - quotient * divisor.low;
    let s = Pair { high: quotient, low: remainder / divisor.high };

    let square = s.times(s);
    let z = square.high;
    let rest = z * z.series(x.by_width(5, 11), |k| 2.0 / f64::from(2 * k + 5));
    let leading =
        Pair::constant(x, TWO_THIRDS.part(0, x.digits()), TWO_THIRDS.part(x.digits(), 60));
    let odd_terms = square.times(s).times(leading.plus(rest));

    let (high, low) = ln2(x);
    let sum = Pair::sum(e * high, 2.0 * s.high).plus(odd_terms.high);
    Pair::sum(sum.high, sum.low + (2.0 * s.low + odd_terms.low) + e * low)
}

/// `ln(1 + excess)`, or `ln(2x)` where `x` is so large that the two agree and `excess` may overflow.
fn log_of_root<'k>(x: Scalar<'k>, excess: Scalar<'k>) -> Scalar<'k> {
    let huge = x.greater(libm::ldexp(1.0, x.digits()));
    let y = log1p(excess.unless(huge, x));
    y.unless(huge, y + LN_2)
}

pub fn asinh(x: Scalar) -> Scalar {
    log_of_root(x.abs(), x.abs() + x * x / (1.0 + (1.0 + x * x).sqrt())).copysign(x)
}

pub fn acosh(x: Scalar) -> Scalar {
    let t = x - 1.0;
    log_of_root(x, t + (t * (t + 2.0)).sqrt()).unless(x.less(1.0), f64::NAN)
}

pub fn atanh(x: Scalar) -> Scalar {
    let a = x.abs();
    (0.5 * log1p(2.0 * a / (1.0 - a))).unless(a.greater(1.0), f64::NAN).copysign(x)
}
