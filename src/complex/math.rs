//! Element-wise functions.

use super::operators::leaves;
use super::{Complex, ComplexOperand};
use crate::array::{Array, Float, check_broadcast, for_sections, power, result_unit};
use crate::composite::{Holomorphic, Planes};
use crate::ir::Value;
use crate::run::apply_one;
use crate::unit::{Dimensionless, Int, Integer, Pow, Product, SameUnit, Unit};
use std::f64::consts::{LOG2_E, LOG10_E};

/// The functions of the table that say how they extend to complex numbers.
macro_rules! methods {
    ($E:ident, $rule:ident, $kind:ident, $parameters:tt { $($docs:tt $name:ident $real:tt $complex:tt)* }) => {
        impl<E: Float, U: Unit> Complex<Array<E, U>> {
            $(methods!($rule $name $complex);)*
        }
    };
    ($rule:ident $name:ident []) => {};
    (Plain $name:ident $complex:tt) => { methods!(@where [U: Dimensionless] Plain $name $complex); };
    ($rule:ident $name:ident $complex:tt) => { methods!(@where [] $rule $name $complex); };
    (@where [$($bound:tt)*] $rule:ident $name:ident [$(#[$doc:meta])* ($function:expr)]) => {
        #[doc = concat!("The complex [`Array::", stringify!($name), "`].")]
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self) -> Complex<Array<E, result_unit!($rule U)>> where $($bound)* {
            let () = <result_unit!($rule U)>::CHECK;
            self.map($function)
        }
    };
}
for_sections!(methods);

/// The exponential is taken on the side where it cannot overflow.
fn sigmoid(z: Planes) -> Planes {
    let is_left = z.re.less(0.0);
    let small = (-z).unless(is_left, z).apply(Holomorphic::Exp);
    Planes::real(z.re.full_like(1.0)).unless(is_left, small) / small.plus(1.0)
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

    /// `z` to a power from −64 to 64, by repeated squaring.
    #[track_caller]
    pub fn powi<const N: i8>(&self) -> Complex<Array<E, Pow<U, N>>>
    where
        Int<N>: Integer,
    {
        let () = <Pow<U, N>>::CHECK;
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
