//! Elementary functions as kernel code, for both widths and every back end.
//!
//! Vulkan has none in `f64`, and poor ones in `f32`. Each is a reduction of its argument and a
//! Taylor series, cut where the next term is below the rounding error. A `mul_add` need not be
//! fused, and everything assumes that arithmetic is not reassociated.

mod angle;
mod exp;
mod extended;
mod log;
mod modulo;
mod power;
mod special;
mod trig;

pub(super) use exp::{cosh, exp, expm1, sech_squared, sinh, tanh};
pub(super) use log::{acosh, asinh, atanh, log, log1p, log2, log10};
pub(super) use modulo::fmod;
pub(super) use power::{cbrt, exponent, hypot, pow, pow2};
pub(super) use special::{erf, lgamma, log_add_exp, sigmoid};
pub(super) use trig::{acos, asin, atan, atan2, cos, sin, tan};

use super::builder::Scalar;
use crate::ir::DType;

impl<'k> Scalar<'k> {
    fn by_width<T>(self, single: T, double: T) -> T {
        if self.dtype == DType::F32 { single } else { double }
    }

    /// The bits of precision.
    fn digits(self) -> i32 {
        self.by_width(24, 53)
    }

    /// Every finite number is below 2 to this power.
    fn max_exponent(self) -> i32 {
        self.by_width(128, 1024)
    }

    /// `(e, m)` such that a positive finite number is `m · 2ᵉ`, with `m` from 1 to 2.
    fn decomposed(self) -> (Self, Self) {
        let subnormal = self.less(libm::ldexp(1.0, 2 - self.max_exponent()));
        let normal = self.unless(subnormal, self * libm::ldexp(1.0, self.digits()));
        let (e, m) = (normal.exponent(), normal.mantissa());
        (e.unless(subnormal, e - f64::from(self.digits())), m)
    }

    /// `Σ coefficient(k) · selfᵏ`, for `k` below `terms`.
    fn series(self, terms: u32, coefficient: impl Fn(u32) -> f64) -> Self {
        let last = self.constant(coefficient(terms - 1));
        (0..terms - 1).rev().fold(last, |sum, k| sum.mul_add(self, coefficient(k)))
    }

    /// The same by Estrin's scheme, whose longest chain of operations is logarithmic.
    fn shallow_series(self, terms: u32, coefficient: impl Fn(u32) -> f64) -> Self {
        let mut sums: Vec<_> = (0..terms).map(|k| self.constant(coefficient(k))).collect();
        let mut power = self;
        while sums.len() > 1 {
            let join =
                |pair: &[Self]| pair.get(1).map_or(pair[0], |high| high.mul_add(power, pair[0]));
            (sums, power) = (sums.chunks(2).map(join).collect(), power * power);
        }
        sums[0]
    }

    /// The integer nearest to `self · factor`, which must be far below 2 to the number of digits.
    fn round_times(self, factor: f64) -> Self {
        // A sum this large has no room for a fraction.
        let shifter = libm::ldexp(1.5, self.digits() - 1);
        self.mul_add(factor, shifter) - shifter
    }

    /// `self · 2ᵏ`, in two steps so that `k` may pass the range of exponents.
    fn scale(self, k: Self) -> Self {
        let half = k.round_times(0.5);
        self * half.pow2() * (k - half).pow2()
    }
}

fn factorial(n: u32) -> f64 {
    (1..=n).map(f64::from).product()
}

/// (−1)ᵏ.
fn alternating(k: u32) -> f64 {
    if k.is_multiple_of(2) { 1.0 } else { -1.0 }
}

/// The binary digits of a constant in [0, 1).
struct Digits<const N: usize>([u64; N]);

impl<const N: usize> Digits<N> {
    /// `count` digits, after skipping `skip`, as an integer.
    fn integer(&self, skip: i32, count: i32) -> f64 {
        let digit = |i: i32| (self.0[i as usize / 64] >> (63 - i % 64)) & 1;
        (skip..skip + count).fold(0_u64, |sum, i| 2 * sum + digit(i)) as f64
    }

    /// What those digits add to the constant.
    fn part(&self, skip: i32, count: i32) -> f64 {
        libm::ldexp(self.integer(skip, count), -skip - count)
    }
}

/// ln 2 in two parts, of which the first times any exponent is exact.
fn ln2(like: Scalar) -> (f64, f64) {
    const LN_2: Digits<2> = Digits([0xB172_17F7_D1CF_79AB, 0xC9E3_B398_03F2_F6AF]);
    let leading = like.by_width(15, 41);
    (LN_2.part(0, leading), LN_2.part(leading, 60))
}
