//! `+ - * /` and negation, between complex arrays and anything that can stand beside one.

use super::Complex;
use crate::array::{Array, Float, IntoLeaf, Operand, binary_leaf, check_broadcast};
use crate::ir::{Binary, DType};
use crate::run::{Leaf, apply_one};
use crate::unit::{
    Dimensionless, Dimensions, Inverse, Named, One, Product, Quotient, SameUnit, Unit,
};
use dimensioned::si::SI;
use ndarray::{ArrayBase, Data, Dimension};
use num_complex::Complex64;
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

/// What goes with complex arrays of `E`: another, a real array or ndarray of `E`, a number, a unit, or a
/// [`Complex64`]. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be combined with a complex array of `{E}`",
    note = "arrays of different precisions need a `cast`, and a plain number is an `f64` or a `Complex64`"
)]
pub trait ComplexOperand<E>: Parts {
    /// Its unit.
    type Unit: Unit;
}

pub trait Parts {
    /// The real part, and the imaginary one unless it is real.
    fn parts(&self) -> (&dyn IntoLeaf, Option<&dyn IntoLeaf>);
}

macro_rules! operands {
    ($([$($generics:tt)*] $ty:ty, $unit:ty $(, E: $E:ident)?, |$own:ident| $parts:expr;)*) => {$(
        impl<$($generics)*> Parts for $ty {
            fn parts(&self) -> (&dyn IntoLeaf, Option<&dyn IntoLeaf>) {
                let $own = self;
                $parts
            }
        }

        impl<$(E: $E,)? $($generics)*> ComplexOperand<E> for $ty {
            type Unit = $unit;
        }
    )*};
}

operands! {
    [E: Float, U: Unit] Complex<Array<E, U>>, U, |z| (&z.re, Some(&z.im));
    [E: Float, U: Unit] &Complex<Array<E, U>>, U, |z| (&z.re, Some(&z.im));
    [E: Float, U: Unit] Array<E, U>, U, |x| (x, None);
    [E: Float, U: Unit] &Array<E, U>, U, |x| (x, None);
    [] Complex64, One, E: Float, |z| (&z.re, Some(&z.im));
    [E: Float, S: Data<Elem = E>, D: Dimension] ArrayBase<S, D>, One, |x| (x, None);
    [E: Float, S: Data<Elem = E>, D: Dimension] &ArrayBase<S, D>, One, |x| (x, None);
    [U: Unit] Named<U>, U, E: Float, |x| (x, None);
    [V: Float, T: Dimensions] SI<V, T>, T::Unit, E: Float, |x| (x, None);
}

impl<F: Float> Parts for F {
    fn parts(&self) -> (&dyn IntoLeaf, Option<&dyn IntoLeaf>) {
        (self, None)
    }
}

impl<E, F: Float + Operand<E>> ComplexOperand<E> for F {
    type Unit = One;
}

/// Both parts of any operand.
#[track_caller]
pub(crate) fn leaves(operand: &dyn Parts, dtype: DType) -> [Leaf; 2] {
    let (re, im) = operand.parts();
    let re = re.to_leaf(dtype);
    let im = match im {
        Some(im) => im.to_leaf(dtype),
        None => Leaf::filled(re.ty(), 0.0),
    };
    [re, im]
}

/// A real operand is not given an imaginary zero, which would make NaN of an infinity.
#[track_caller]
fn binary<E: Float, U: Unit>(
    operation: &'static str,
    op: Binary,
    left: &dyn Parts,
    right: &dyn Parts,
) -> Complex<Array<E, U>> {
    let dtype = E::DTYPE;
    let ((a, b), (c, d)) = (left.parts(), right.parts());
    if d.is_some() && (op == Binary::Div || op == Binary::Mul && b.is_some()) {
        let operands = [leaves(left, dtype), leaves(right, dtype)];
        check_broadcast(operation, &operands.each_ref().map(|[re, _]| re.shape()));
        return Complex::of(operands.as_flattened(), |z| {
            if op == Binary::Mul { z[0] * z[1] } else { z[0] / z[1] }
        });
    }
    let re = binary_leaf(operation, op, dtype, [a, c]);
    let im = match (op, b, d) {
        (Binary::Mul | Binary::Div, ..) | (_, Some(_), Some(_)) => {
            binary_leaf(operation, op, dtype, [b.unwrap_or(a), d.unwrap_or(c)])
        }
        (Binary::Sub, None, Some(d)) => apply_one([&d.to_leaf(dtype)], |[d]| -d),
        _ => b.or(d).expect("one is complex").to_leaf(dtype),
    };
    Complex::joined(operation, [re, im])
}

/// The four operators for one pair of operand types, given the unit of each and of their results.
macro_rules! arithmetic {
    ($generics:tt $left:ty: $u:ty, $right:ty: $v:ty => $product:ty, $quotient:ty) => {
        arithmetic!(@one $generics $left, $right, Add add, $u, $v: SameUnit<$u>);
        arithmetic!(@one $generics $left, $right, Sub sub, $u, $v: SameUnit<$u>);
        arithmetic!(@one $generics $left, $right, Mul mul, $product,);
        arithmetic!(@one $generics $left, $right, Div div, $quotient,);
    };
    (@one [$($generics:tt)*] $left:ty, $right:ty, $op:ident $method:ident, $unit:ty, $($bound:tt)*) => {
        impl<E: Float, U: Unit, $($generics)*> $op<$right> for $left where $($bound)* {
            type Output = Complex<Array<E, $unit>>;
            #[track_caller]
            fn $method(self, right: $right) -> Self::Output {
                let () = <$unit>::CHECK;
                binary(stringify!($method), Binary::$op, &self, &right)
            }
        }
    };
}

macro_rules! operators {
    ($($Own:ty),*) => {$(
        arithmetic!([R: ComplexOperand<E>] $Own: U, R: R::Unit => Product<U, R::Unit>, Quotient<U, R::Unit>);
        arithmetic!([V: Unit] Array<E, V>: V, $Own: U => Product<V, U>, Quotient<V, U>);
        arithmetic!([V: Unit] &Array<E, V>: V, $Own: U => Product<V, U>, Quotient<V, U>);
        arithmetic!([] f64: One, $Own: U => U, Inverse<U>);
        arithmetic!([] Complex64: One, $Own: U => U, Inverse<U>);

        impl<E: Float, U: Unit> Neg for $Own {
            type Output = Complex<Array<E, U>>;
            #[track_caller]
            fn neg(self) -> Self::Output {
                self.map(|z| -z)
            }
        }
    )*};
}
operators!(Complex<Array<E, U>>, &Complex<Array<E, U>>);
arithmetic!([] Complex64: One, Array<E, U>: U => U, Inverse<U>);
arithmetic!([] Complex64: One, &Array<E, U>: U => U, Inverse<U>);

macro_rules! assignments {
    ($($trait:ident $method:ident $op:ident $name:literal where $bound:path;)*) => {$(
        impl<E: Float, U: Unit, R: ComplexOperand<E, Unit: $bound>> $trait<R> for Complex<Array<E, U>> {
            #[track_caller]
            fn $method(&mut self, right: R) {
                *self = binary($name, Binary::$op, &*self, &right);
            }
        }
    )*};
}

assignments! {
    AddAssign add_assign Add "add" where SameUnit<U>;
    SubAssign sub_assign Sub "sub" where SameUnit<U>;
    MulAssign mul_assign Mul "mul" where Dimensionless;
    DivAssign div_assign Div "div" where Dimensionless;
}
