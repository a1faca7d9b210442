//! Powers and roots.

use super::Scalar;
use super::exp::{exp, exp_with_tail};
use super::extended::Pair;
use super::log::{extended_log, log};

/// `exp(y · ln |x|)`, with the special cases of C's `pow`.
pub fn pow<'k>(x: Scalar<'k>, y: Scalar<'k>) -> Scalar<'k> {
    let a = x.abs();
    // A larger exponent gives 0, 1 or infinity too, but would overflow the exact product.
    let limit = libm::ldexp(1.0, x.digits() + 12);
    let exponent = Pair { high: y.clamp(-limit, limit), low: y.constant(0.0) };
    let product = extended_log(a).times(exponent);
    let tail = product.low.unless(product.high.abs().greater(2048.0), 0.0);
    let at_ends =
        x.constant(0.0).unless((a - 1.0).copysign((a - 1.0) * y).greater(0.0), f64::INFINITY);
    let magnitude =
        exp_with_tail(product.high, Some(tail)).unless(a.equal(0.0) | a.is_infinite(), at_ends);

    let is_integer = |n: Scalar<'k>| n.round().equal(n);
    let odd = is_integer(y) & !is_integer(y * 0.5);
    let complex = x.less(0.0) & !a.is_infinite() & !is_integer(y);
    let signed = magnitude.unless(odd, magnitude.copysign(x));
    signed
        .unless(complex | x.is_nan() | y.is_nan(), f64::NAN)
        .unless(y.equal(0.0) | x.equal(1.0), 1.0)
}

/// One Newton step from `exp(ln |x| / 3)`.
pub fn cbrt(x: Scalar) -> Scalar {
    let a = x.abs();
    let guess = exp(log(a) * (1.0 / 3.0));
    let root = guess + (a / (guess * guess) - guess) * (1.0 / 3.0);
    root.copysign(x).unless(a.equal(0.0) | a.is_infinite(), x)
}

/// Scales by a power of two where the squares would overflow or underflow.
pub fn hypot<'k>(x: Scalar<'k>, y: Scalar<'k>) -> Scalar<'k> {
    let power = |eighths: i32| libm::ldexp(1.0, x.max_exponent() * eighths / 8);
    let size = x.abs() + y.abs();
    let scale = x
        .constant(1.0)
        .unless(size.greater(power(3)), power(-6))
        .unless(size.less(power(-3)), power(6));
    let (a, b) = (x * scale, y * scale);
    ((a * a + b * b).sqrt() / scale).unless(x.is_infinite() | y.is_infinite(), f64::INFINITY)
}

pub fn exponent(x: Scalar) -> Scalar {
    let most = f64::from(x.max_exponent() - 2);
    x.exponent().clamp(-most, most)
}

pub fn pow2(k: Scalar) -> Scalar {
    let (least, most) = (f64::from(2 - k.max_exponent()), f64::from(k.max_exponent() - 1));
    k.clamp(least, most).pow2().unless(k.less(least), 0.0).unless(k.greater(most), f64::INFINITY)
}
