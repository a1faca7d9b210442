//! A value that is real or complex, so that one formula serves for both.

use crate::composite::{Holomorphic, Planes};
use crate::ir::{Unary, Value};
use std::ops::{Add, Div, Mul, Neg, Sub};

#[derive(Clone, Copy)]
pub enum Number<'b> {
    Real(Value<'b>),
    Complex(Planes<'b>),
}
use Number::{Complex, Real};

impl<'b> Number<'b> {
    pub fn from_parts(parts: &[Value<'b>]) -> Self {
        parts.get(1).map_or(Real(parts[0]), |&im| Complex([parts[0], im].into()))
    }

    pub fn parts(self) -> Vec<Value<'b>> {
        match self {
            Real(x) => vec![x],
            Complex(z) => z.both().into(),
        }
    }

    pub fn planes(self) -> Planes<'b> {
        match self {
            Real(x) => Planes::real(x),
            Complex(z) => z,
        }
    }

    pub fn re(self) -> Value<'b> {
        match self {
            Real(x) => x,
            Complex(z) => z.re,
        }
    }

    /// One formula for real numbers, or another for complex ones.
    pub fn either(
        self,
        real: impl FnOnce(Value<'b>) -> Value<'b>,
        complex: impl FnOnce(Planes<'b>) -> Planes<'b>,
    ) -> Self {
        match self {
            Real(x) => Real(real(x)),
            Complex(z) => Complex(complex(z)),
        }
    }

    /// The same for two operands.
    pub fn zip(
        self,
        other: Self,
        real: impl FnOnce(Value<'b>, Value<'b>) -> Value<'b>,
        complex: impl FnOnce(Planes<'b>, Planes<'b>) -> Planes<'b>,
    ) -> Self {
        self.either(|x| real(x, other.re()), |z| complex(z, other.planes()))
    }

    /// A real-linear function of each part.
    pub fn map(self, f: impl Fn(Value<'b>) -> Value<'b>) -> Self {
        self.either(&f, |z| z.map(&f))
    }

    pub fn apply(self, real: Unary, complex: Holomorphic) -> Self {
        self.either(|x| x.unary(real), |z| z.apply(complex))
    }

    /// The real number `value`, in this shape and type.
    pub fn full_like(self, value: f64) -> Self {
        self.either(|x| x.full_like(value), |z| Planes::real(z.re.full_like(value)))
    }

    pub fn plus(self, real: f64) -> Self {
        self.either(|x| x + real, |z| z.plus(real))
    }

    pub fn conj(self) -> Self {
        self.either(|x| x, Planes::conj)
    }

    pub fn recip(self) -> Self {
        self.either(|x| 1.0 / x, Planes::recip)
    }

    pub fn sqrt(self) -> Self {
        self.apply(Unary::Sqrt, Holomorphic::Sqrt)
    }

    pub fn exp(self) -> Self {
        self.apply(Unary::Exp, Holomorphic::Exp)
    }

    /// Whether `test` holds for every part.
    pub fn all(self, test: impl Fn(Value<'b>) -> Value<'b>) -> Value<'b> {
        match self {
            Real(x) => test(x),
            Complex(z) => test(z.re) & test(z.im),
        }
    }

    pub fn is_zero(self) -> Value<'b> {
        self.all(|part| part.equal(0.0))
    }

    pub fn unless(self, condition: Value<'b>, instead: Self) -> Self {
        self.zip(instead, |x, y| x.unless(condition, y), |z, w| z.unless(condition, w))
    }
}

macro_rules! operators {
    ($($op:ident $method:ident),*) => {$(
        impl $op for Number<'_> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.zip(other, $op::$method, $op::$method)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl Mul<f64> for Number<'_> {
    type Output = Self;
    fn mul(self, factor: f64) -> Self {
        self.map(|part| part * factor)
    }
}

impl Neg for Number<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.map(Value::neg)
    }
}
