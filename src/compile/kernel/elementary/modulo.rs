//! The exact remainder of a division.
//!
//! With whole significands, `a = A·2ⁱ` and `b = B·2ʲ`, it is `(A·2ⁱ⁻ʲ mod B)·2ʲ`. The power is taken
//! modulo `B` by repeated squaring, so the work is the same however far apart `a` and `b` are.

use super::Scalar;
use crate::ir::DType;

/// C's `fmod`: what is left of `a` after a whole number of `b`, with the sign of `a`.
pub fn fmod<'k>(a: Scalar<'k>, b: Scalar<'k>) -> Scalar<'k> {
    let undefined = !a.abs().less(f64::INFINITY) | !b.abs().greater(0.0);
    let plain = undefined | a.abs().less(b.abs());
    let [(i, top), (j, modulus)] = [a, b].map(|x| {
        let (exponent, mantissa) = x.abs().unless(plain, 1.0).decomposed();
        (exponent - f64::from(a.digits() - 1), mantissa * libm::ldexp(1.0, a.digits() - 1))
    });
    let (gap, near) = (i - j, f64::from(a.digits() - 1));
    let far = gap.greater(near);
    let power = gap.unless(far, 0.0).pow2().unless(far, far.rarely(|| power_of_two(gap, modulus)));
    let rest = product(top, power, modulus);
    let rest = rest.unless(rest.less(0.0), rest + modulus).scale(j).copysign(a);
    rest.unless(plain, a).unless(undefined, f64::NAN)
}

/// `2ⁿ` modulo `modulus`, one bit of `n` at a time after the first four.
fn power_of_two<'k>(n: Scalar<'k>, modulus: Scalar<'k>) -> Scalar<'k> {
    let bits = n.by_width(5, 8);
    let leading = |bit: i32| (n * libm::ldexp(1.0, -bit)).floor();
    (0..bits).rev().fold(leading(bits).pow2(), |power, bit| {
        product(power, power * (1.0 + leading(bit) - 2.0 * leading(bit + 1)), modulus)
    })
}

/// `x·y` less the nearest multiple of `modulus`, all whole numbers. The floats estimate that
/// multiple, and integers that wrap give the small difference exactly.
fn product<'k>(x: Scalar<'k>, y: Scalar<'k>, modulus: Scalar<'k>) -> Scalar<'k> {
    let (whole, inverse) = (x.by_width(DType::I32, DType::I64), 1.0 / modulus);
    let multiple = |near: Scalar<'k>| (near * inverse).round().cast(whole) * modulus.cast(whole);
    let rough = x.cast(whole) * y.cast(whole) - multiple(x * y);
    (rough - multiple(rough.cast(x.dtype))).cast(x.dtype)
}
