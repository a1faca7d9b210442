//! The reduction of an angle to whole quarter turns and a remainder.

use super::extended::Pair;
use super::{Digits, Scalar};
use crate::compile::Table;
use crate::ir::Literal;
use std::f64::consts::FRAC_2_PI;

const QUARTER_PI: Digits<3> =
    Digits([0xC90F_DAA2_2168_C234, 0xC4C6_628B_80DC_1CD1, 0x2902_4E08_8A67_CC74]);

#[rustfmt::skip]
const TWO_OVER_PI: Digits<20> = Digits([
    0xA2F9_836E_4E44_1529, 0xFC27_57D1_F534_DDC0, 0xDB62_9599_3C43_9041, 0xFE51_63AB_DEBB_C561,
    0xB724_6E3A_424D_D2E0, 0x0649_2EEA_09D1_921C, 0xFE1D_EB1C_B129_A73E, 0xE882_35F5_2EBB_4484,
    0xE99C_7026_B45F_7E41, 0x3991_D639_8353_39F4, 0x9C84_5F8B_BDF9_283B, 0x1FF8_97FF_DE05_980F,
    0xEF2F_118B_5A0A_6D1F, 0x6D36_7ECF_27CB_09B7, 0x4F46_3F66_9E5F_EA2D, 0x7527_BAC7_EBE5_F17B,
    0x3D07_39F7_8A52_92EA, 0x6BFB_5FB1_1F8D_5D08, 0x5603_3046_FC7B_6BAB, 0xF0CF_BC20_9AF4_361D,
]);

/// `count` digits of π/2, after skipping `skip`.
pub(super) fn half_pi(skip: i32, count: i32) -> f64 {
    2.0 * QUARTER_PI.part(skip, count)
}

/// `(n, r)` such that `|x| = n·π/2 + r` up to whole turns, with `n` in −2..=2 and `|r| ≲ π/4`.
pub(super) fn reduce(x: Scalar) -> (Scalar, Scalar) {
    let a = x.abs();
    let (n, r) = moderate(a);
    let large = a.greater(libm::ldexp(1.0, x.by_width(10, 22))) & a.less(f64::INFINITY);
    let (large_n, large_r) = large.rarely(|| enormous(a));
    (modulo_four(n.unless(large, large_n)), r.unless(large, large_r))
}

fn modulo_four(n: Scalar) -> Scalar {
    (n * 0.25).round().mul_add(-4.0, n)
}

/// Cody and Waite's method: subtract π/2 in parts so short that their products with `n` are exact.
fn moderate(a: Scalar) -> (Scalar, Scalar) {
    let width = a.by_width(14, 31);
    let n = a.round_times(FRAC_2_PI);
    let part = |i: i32| -half_pi(i * width, width);
    // No difference has digits beyond those of the next part, so what rounding loses is found exactly.
    let first = n.mul_add(part(0), a);
    let second = n.mul_add(part(1), first);
    let lost = n.mul_add(part(1), first - second);
    let third = n.mul_add(part(2), second);
    let lost = lost + n.mul_add(part(2), second - third);
    (n, third + n.mul_add(-half_pi(3 * width, 60), lost))
}

/// Payne and Hanek's method: a long multiplication by 2/π, of only the columns near the point.
///
/// The digits are in base 2^`width`, small enough that a column's sum is exact. Columns to the
/// left of those computed are whole turns.
fn enormous(a: Scalar) -> (Scalar, Scalar) {
    const DIGITS: i32 = 4;
    const COLUMNS: i32 = 8;
    let width = a.by_width(10, 24);
    let base = libm::ldexp(1.0, width);
    // Entry `j` is the digit of weight base^(DIGITS − 1 − j), so the first few are zero.
    let digit =
        |j: i32| if j < DIGITS { 0.0 } else { TWO_OVER_PI.integer((j - DIGITS) * width, width) };
    let entries = 0..a.max_exponent() / width + DIGITS + COLUMNS;
    let table: Table = entries.map(|j| Literal::new(a.dtype, digit(j))).collect();

    // a = Σ digits[i] · base^(top − i), with digits of either sign.
    let top = ((a.exponent() + 0.5) / f64::from(width)).floor();
    let mut rest = a.mantissa() * (a.exponent() - top * f64::from(width)).pow2();
    let digits = [(); DIGITS as usize].map(|()| {
        let digit = rest.round();
        rest = (rest - digit) * base;
        digit
    });
    let column = |k: i32| {
        let product =
            |i: i32| digits[i as usize] * (top + f64::from(DIGITS - 1 + k - i)).lookup(&table);
        (1..DIGITS).fold(product(0), |sum, i| sum + product(i)) * base.powi(-k)
    };

    let (mut n, mut fraction) = (modulo_four(column(0)), a.constant(0.0));
    for k in 1..3 {
        let sum = fraction + column(k);
        (n, fraction) = (n + sum.round(), sum - sum.round());
    }
    let fraction = (4..COLUMNS).fold(Pair::sum(fraction, column(3)), |sum, k| sum.plus(column(k)));
    let quarter_turn = Pair::constant(a, half_pi(0, a.digits()), half_pi(a.digits(), 60));
    (n, fraction.times(quarter_turn).rounded())
}
