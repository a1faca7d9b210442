//! Element-wise functions.

use super::operators::leaves;
use super::{Complex, ComplexOperand};
use crate::array::{Array, Float, check_broadcast, power};
use crate::composite::{Holomorphic, Planes};
use crate::ir::Value;
use crate::run::apply_one;
use crate::unit::{
    Dimensionless, Int, Integer, Inverse, Pow, Product, SameUnit, Sqrt, Unit, assert_valid,
};
use std::f64::consts::{LOG2_E, LOG10_E};

macro_rules! plain_functions {
    ($($(#[$doc:meta])* $method:ident |$z:ident| $body:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $method(&self) -> Complex<Array<E>>
        where
            U: Dimensionless,
        {
            self.map(|$z| $body)
        }
    )*};
}

impl<E: Float, U: Unit> Complex<Array<E, U>> {
    #[track_caller]
    fn real<V: Unit>(&self, f: for<'b> fn(Planes<'b>) -> Value<'b>) -> Array<E, V> {
        Array::from_leaf(apply_one(self.leaves().each_ref(), |parts| f(parts.into())))
    }

    /// The conjugate.
    #[track_caller]
    pub fn conj(&self) -> Self {
        Self { re: self.re.clone(), im: -&self.im }
    }

    /// The magnitude, free of overflow. Its derivative at zero is 0.
    #[track_caller]
    pub fn abs(&self) -> Array<E, U> {
        self.real(|z| z.abs())
    }

    /// `z·z̄`, which is smooth at zero.
    #[track_caller]
    pub fn abs_squared(&self) -> Array<E, Product<U, U>> {
        self.real(|z| power(z.re, 2) + power(z.im, 2))
    }

    /// The angle, from −π to π. Its derivative at zero is 0.
    #[track_caller]
    pub fn arg(&self) -> Array<E> {
        self.real(|z| z.arg())
    }

    /// `z / |z|`, or zero.
    #[track_caller]
    pub fn sign(&self) -> Complex<Array<E>> {
        self.map(|z| z.sign())
    }

    /// `z · z`.
    #[track_caller]
    pub fn square(&self) -> Complex<Array<E, Product<U, U>>> {
        self.map(|z| z * z)
    }

    /// `1 / z`.
    #[track_caller]
    pub fn recip(&self) -> Complex<Array<E, Inverse<U>>> {
        self.map(|z| z.recip())
    }

    /// The root whose real part is not negative.
    #[track_caller]
    pub fn sqrt(&self) -> Complex<Array<E, Sqrt<U>>> {
        const { assert_valid::<Sqrt<U>>() };
        self.map(|z| z.sqrt())
    }

    /// `z` to a power from −24 to 24, by repeated squaring.
    #[track_caller]
    pub fn powi<const N: i8>(&self) -> Complex<Array<E, Pow<U, N>>>
    where
        Int<N>: Integer,
    {
        const { assert_valid::<Pow<U, N>>() };
        self.map(|z| {
            let (base, n) = (if N < 0 { z.recip() } else { z }, N.unsigned_abs());
            let Some(top) = n.checked_ilog2() else { return Planes::real(z.re.full_like(1.0)) };
            (0..top).rev().fold(base, |y, bit| if n >> bit & 1 == 1 { y * y * base } else { y * y })
        })
    }

    /// `exp(exponent · log z)`, or its limit at zero.
    #[track_caller]
    pub fn pow<R: ComplexOperand<E>>(&self, exponent: R) -> Complex<Array<E>>
    where
        U: Dimensionless,
        R::Unit: Dimensionless,
    {
        let exponent = leaves(&exponent, E::DTYPE);
        check_broadcast("pow", &[self.shape(), exponent[0].shape()]);
        Complex::of(&[self.leaves(), exponent].concat(), |z| z[0].pow(z[1]))
    }

    plain_functions! {
        /// The exponential.
        exp |z| z.apply(Holomorphic::Exp);
        /// `exp(z) − 1`, accurate near zero.
        expm1 |z| z.apply(Holomorphic::Expm1);
        /// The natural logarithm, whose imaginary part is the [`arg`](Self::arg).
        log |z| z.apply(Holomorphic::Log);
        /// `log(1 + z)`, accurate near zero.
        log1p |z| z.apply(Holomorphic::Log1p);
        /// The logarithm to base 2.
        log2 |z| z.apply(Holomorphic::Log).map(|x| x * LOG2_E);
        /// The logarithm to base 10.
        log10 |z| z.apply(Holomorphic::Log).map(|x| x * LOG10_E);
        /// The sine.
        sin |z| z.sin();
        /// The cosine.
        cos |z| z.cos();
        /// The tangent.
        tan |z| z.times_i().apply(Holomorphic::Tanh).over_i();
        /// The inverse sine, cut along the real axis beyond ±1.
        asin |z| z.apply(Holomorphic::Asin);
        /// The inverse cosine, cut along the real axis beyond ±1.
        acos |z| z.apply(Holomorphic::Acos);
        /// The inverse tangent, cut along the imaginary axis beyond ±i.
        atan |z| z.times_i().apply(Holomorphic::Atanh).over_i();
        /// The hyperbolic sine.
        sinh |z| z.apply(Holomorphic::Sinh);
        /// The hyperbolic cosine.
        cosh |z| z.apply(Holomorphic::Cosh);
        /// The hyperbolic tangent.
        tanh |z| z.apply(Holomorphic::Tanh);
        /// The inverse hyperbolic sine, cut along the imaginary axis beyond ±i.
        asinh |z| z.times_i().apply(Holomorphic::Asin).over_i();
        /// The inverse hyperbolic cosine, cut along the real axis below 1.
        acosh |z| z.apply(Holomorphic::Acosh);
        /// The inverse hyperbolic tangent, cut along the real axis beyond ±1.
        atanh |z| z.apply(Holomorphic::Atanh);
        /// `1 / (1 + exp(−z))`.
        sigmoid |z| {
            let is_left = z.re.less(0.0);
            let small = (-z).unless(is_left, z).apply(Holomorphic::Exp);
            Planes::real(z.re.full_like(1.0)).unless(is_left, small) / small.plus(1.0)
        };
    }

    /// Whether both parts of each element are those of `other`.
    #[track_caller]
    pub fn equal<R: ComplexOperand<E, Unit: SameUnit<U>>>(&self, other: R) -> Array<bool> {
        let other = leaves(&other, E::DTYPE);
        check_broadcast("equal", &[self.shape(), other[0].shape()]);
        let parts = [self.re.leaf(), self.im.leaf(), &other[0], &other[1]];
        Array::from_leaf(apply_one(parts, |[a, b, c, d]| a.equal(c) & b.equal(d)))
    }

    /// Whether either part of each element is NaN.
    #[track_caller]
    pub fn is_nan(&self) -> Array<bool> {
        self.re.is_nan() | self.im.is_nan()
    }

    /// Whether both parts of each element are finite.
    #[track_caller]
    pub fn is_finite(&self) -> Array<bool> {
        self.re.is_finite() & self.im.is_finite()
    }

    /// `then` where `condition` is true, and `otherwise` where it is not, as in [`Array::select`].
    #[track_caller]
    pub fn select<A, B>(condition: &Array<bool>, then: A, otherwise: B) -> Self
    where
        A: ComplexOperand<E, Unit = U>,
        B: ComplexOperand<E, Unit: SameUnit<U>>,
    {
        let [a, b] = [leaves(&then, E::DTYPE), leaves(&otherwise, E::DTYPE)]
            .map(|parts| parts.map(Array::<E>::from_leaf));
        let (re, im) = (condition.select(&a[0], &b[0]), condition.select(&a[1], &b[1]));
        Self { re: re.retyped(), im: im.retyped() }
    }
}
