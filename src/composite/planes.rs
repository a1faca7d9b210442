//! Complex arithmetic, on a real and an imaginary plane.
//!
//! It is all real steps, so it needs no rules, and its derivatives are real-linear maps whether or
//! not a function is holomorphic.

use crate::ir::{Binary, Value};
use std::ops::{Add, Div, Mul, Neg, Sub};

/// The two have one shape.
#[derive(Clone, Copy)]
pub(crate) struct Planes<'b> {
    pub re: Value<'b>,
    pub im: Value<'b>,
}

impl<'b> From<[Value<'b>; 2]> for Planes<'b> {
    fn from([re, im]: [Value<'b>; 2]) -> Self {
        Self { re, im }
    }
}

impl<'b> Planes<'b> {
    pub fn real(re: Value<'b>) -> Self {
        Self { re, im: re.full_like(0.0) }
    }

    pub fn both(self) -> [Value<'b>; 2] {
        [self.re, self.im]
    }

    /// A real-linear function of each plane.
    pub fn map(self, f: impl Fn(Value<'b>) -> Value<'b>) -> Self {
        self.both().map(f).into()
    }

    pub fn conj(self) -> Self {
        Self { re: self.re, im: -self.im }
    }

    /// `i · conj(z)`.
    pub fn swapped(self) -> Self {
        Self { re: self.im, im: self.re }
    }

    pub fn times_i(self) -> Self {
        Self { re: -self.im, im: self.re }
    }

    pub fn over_i(self) -> Self {
        Self { re: self.im, im: -self.re }
    }

    /// Adding a real number keeps the sign of an imaginary zero, which picks the side of a cut.
    pub fn plus(self, real: f64) -> Self {
        Self { re: self.re + real, im: self.im }
    }

    pub fn abs(self) -> Value<'b> {
        self.re.binary(Binary::Hypot, self.im)
    }

    pub fn is_zero(self) -> Value<'b> {
        self.re.equal(0.0) & self.im.equal(0.0)
    }

    /// At the origin it is what `atan2` makes of the zeros, and its derivative is 0.
    pub fn arg(self) -> Value<'b> {
        let angle = self.im.binary(Binary::Atan2, self.re);
        angle.unless(self.is_zero(), angle.stop_gradient(None))
    }

    /// `z / |z|`, or zero.
    pub fn sign(self) -> Self {
        let scale = self.normaliser();
        let near = self.map(|x| x * scale);
        let radius = near.abs();
        near.map(|x| (x / radius).unless(radius.equal(0.0), 0.0))
    }

    pub fn unless(self, condition: Value<'b>, instead: Self) -> Self {
        Self {
            re: self.re.unless(condition, instead.re),
            im: self.im.unless(condition, instead.im),
        }
    }

    /// A power of two that brings the larger part near 1.
    pub(super) fn normaliser(self) -> Value<'b> {
        (-self.re.abs().maximum(self.im.abs()).exponent()).pow2()
    }

    pub fn recip(self) -> Self {
        Self::real(self.re.full_like(1.0)) / self
    }

    /// The extension to complex numbers of a function that is linear in each of its arguments.
    pub fn bilinear(self, other: Self, f: impl Fn(Value<'b>, Value<'b>) -> Value<'b>) -> Self {
        Self {
            re: f(self.re, other.re) - f(self.im, other.im),
            im: f(self.re, other.im) + f(self.im, other.re),
        }
    }
}

impl Add for Planes<'_> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl Sub for Planes<'_> {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl Neg for Planes<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.map(Value::neg)
    }
}

impl Mul for Planes<'_> {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        self.bilinear(other, Value::mul)
    }
}

/// The divisor is scaled first, so that its square can neither overflow nor vanish. As for real
/// numbers, a finite number over an infinite one is zero, and over zero is not finite.
impl Div for Planes<'_> {
    type Output = Self;
    fn div(self, divisor: Self) -> Self {
        let scale = divisor.normaliser();
        let [wide, tall] = divisor.both().map(Value::is_infinite);
        let (endless, zero) = (wide | tall, divisor.is_zero());
        let near = divisor.map(|x| (x * scale).unless(endless, x.sign()));
        let square = near.re * near.re + near.im * near.im;
        // Half the reciprocal has a magnitude below 1, so the product cannot overflow.
        let quotient = self * near.conj().map(|x| x / square * 0.5);
        let quotient = quotient.map(|x| x * (2.0 * scale).unless(endless, 0.0));
        quotient.unless(zero, self.map(|x| x / divisor.re.abs()))
    }
}
