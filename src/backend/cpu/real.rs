//! The kernel's operations on floats, written without branches or calls so that they vectorise.

use crate::ir::Stored;
use ndarray::LinalgScalar;
use std::ops::Neg;

pub(super) trait Real: Stored + LinalgScalar + Neg<Output = Self> + PartialOrd {
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn mul_add(self, factor: Self, term: Self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    fn round(self) -> Self;
    fn pow2(self) -> Self;
    fn exponent(self) -> Self;
    fn mantissa(self) -> Self;
    fn select(condition: bool, then: Self, otherwise: Self) -> Self;
}

macro_rules! real {
    ($float:ty, $bits:ty) => {
        const _: () = {
            const FRACTION: u32 = <$float>::MANTISSA_DIGITS - 1;
            const BIAS: $float = (<$float>::MAX_EXP - 1) as $float;
            /// Adding this to a small number leaves its nearest integer in the lowest bits.
            const SHIFTER: $float = ((1 as $bits) << FRACTION) as $float;

            impl Real for $float {
                #[inline(always)]
                fn abs(self) -> Self {
                    self.abs()
                }

                #[inline(always)]
                fn sqrt(self) -> Self {
                    self.sqrt()
                }

                #[inline(always)]
                fn mul_add(self, factor: Self, term: Self) -> Self {
                    self.mul_add(factor, term)
                }

                #[inline(always)]
                fn copysign(self, sign: Self) -> Self {
                    self.copysign(sign)
                }

                #[inline(always)]
                fn round(self) -> Self {
                    let nearest = ((self.abs() + SHIFTER) - SHIFTER).copysign(self);
                    Real::select(self.abs() < SHIFTER, nearest, self)
                }

                #[inline(always)]
                fn pow2(self) -> Self {
                    Self::from_bits((self + (SHIFTER + BIAS)).to_bits() << FRACTION)
                }

                #[inline(always)]
                fn exponent(self) -> Self {
                    Self::from_bits(SHIFTER.to_bits() | self.abs().to_bits() >> FRACTION)
                        - (SHIFTER + BIAS)
                }

                #[inline(always)]
                fn mantissa(self) -> Self {
                    Self::from_bits(self.to_bits() & ((1 << FRACTION) - 1) | Self::to_bits(1.0))
                }

                #[inline(always)]
                fn select(condition: bool, then: Self, otherwise: Self) -> Self {
                    let mask = <$bits>::from(condition).wrapping_neg();
                    Self::from_bits(then.to_bits() & mask | otherwise.to_bits() & !mask)
                }
            }
        };
    };
}
real!(f32, u32);
real!(f64, u64);
