//! `+ - * /` and negation, on owned and borrowed values. Numbers and arrays count as quantities.

use super::Unitful;
use covector::units::Unit;
use covector::{Array, Float};
use std::ops::{Add, Div, Mul, Neg, Sub};

trait ToUnitful<E: Float> {
    #[track_caller]
    fn to_unitful(&self) -> Unitful<E>;
}

impl<E: Float> ToUnitful<E> for Unitful<E> {
    fn to_unitful(&self) -> Self {
        self.clone()
    }
}

impl<E: Float, U: Unit> ToUnitful<E> for Array<E, U> {
    fn to_unitful(&self) -> Unitful<E> {
        self.clone().into()
    }
}

impl<E: Float> ToUnitful<E> for f64 {
    fn to_unitful(&self) -> Unitful<E> {
        (Array::<E>::ones([]) * *self).into()
    }
}

macro_rules! arithmetic {
    (@one [$($generics:tt)*] $Left:ty, $Right:ty, $Op:ident $op:ident, |$a:ident, $b:ident| $result:expr) => {
        impl<E: Float, $($generics)*> $Op<$Right> for $Left {
            type Output = Unitful<E>;
            #[track_caller]
            fn $op(self, right: $Right) -> Unitful<E> {
                let ($a, $b): (Unitful<E>, Unitful<E>) = (self.to_unitful(), right.to_unitful());
                $result
            }
        }
    };
    ($($generics:tt $Left:ty, $Right:ty;)*) => {$(
        arithmetic!(@one $generics $Left, $Right, Add add, |a, b| a.with(&a.numbers + b.expect_in(&a.unit)));
        arithmetic!(@one $generics $Left, $Right, Sub sub, |a, b| a.with(&a.numbers - b.expect_in(&a.unit)));
        arithmetic!(@one $generics $Left, $Right, Mul mul, |a, b| Unitful::of_product(a.numbers * b.numbers, &a.unit * &b.unit));
        arithmetic!(@one $generics $Left, $Right, Div div, |a, b| Unitful::of_product(a.numbers / b.numbers, &a.unit / &b.unit));
    )*};
}

macro_rules! operators {
    ($($Own:ty),*) => {$(
        arithmetic! {
            [] $Own, Unitful<E>;
            [] $Own, &Unitful<E>;
            [U: Unit] $Own, Array<E, U>;
            [U: Unit] $Own, &Array<E, U>;
            [] $Own, f64;
            [] f64, $Own;
        }

        impl<E: Float> Neg for $Own {
            type Output = Unitful<E>;
            #[track_caller]
            fn neg(self) -> Unitful<E> {
                self.with(-&self.numbers)
            }
        }
    )*};
}
operators!(Unitful<E>, &Unitful<E>);
