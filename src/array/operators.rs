//! `+ - * /` and negation, on owned and borrowed arrays, with numbers and units on either side.

use super::operand::{IntoLeaf, check_range};
use super::{Array, Float, ForeignElement, Number, Operand, Quantity, check_broadcast};
use crate::ir::{Binary, DType, Data};
use crate::run::{Leaf, apply_one};
use crate::unit::{
    Dimensionless, Dimensions, Inverse, Named, One, Product, Quotient, SameUnit, Unit,
};
use dimensioned::si::SI;
use ndarray::{ArrayBase, Dimension};
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

#[track_caller]
pub(super) fn binary<E: Number, U: Unit>(
    operation: &'static str,
    op: Binary,
    left: &impl IntoLeaf,
    right: &impl IntoLeaf,
) -> Array<E, U> {
    Array::from_leaf(binary_leaf(operation, op, E::DTYPE, [left, right]))
}

#[track_caller]
pub(crate) fn binary_leaf(
    operation: &'static str,
    op: Binary,
    dtype: DType,
    [left, right]: [&dyn IntoLeaf; 2],
) -> Leaf {
    let leaves = [left.to_leaf(dtype), right.to_leaf(dtype)];
    if dtype == DType::F32 {
        match (op, left.unit_size(), right.unit_size()) {
            (Binary::Mul, Some(size), _) => check_range(&leaves[1], &|value| size * value),
            (Binary::Mul, _, Some(size)) => check_range(&leaves[0], &|value| value * size),
            (Binary::Div, _, Some(size)) => check_range(&leaves[0], &|value| value / size),
            _ => {}
        }
    }
    check_broadcast(operation, &leaves.each_ref().map(Leaf::shape));
    apply_one(leaves.each_ref(), |[a, b]| a.binary(op, b))
}

/// The four operators for one pair of operand types, whose units are `$u` and `$v`. Division takes
/// floats, and the others take any `$E`.
macro_rules! arithmetic {
    ($E:ident $generics:tt $left:ty: $u:ty, $right:ty: $v:ty) => {
        arithmetic!(@one $E $generics $left, $right, Add add, $u, $v: SameUnit<$u>);
        arithmetic!(@one $E $generics $left, $right, Sub sub, $u, $v: SameUnit<$u>);
        arithmetic!(@one $E $generics $left, $right, Mul mul, Product<$u, $v>,);
        arithmetic!(@one Float $generics $left, $right, Div div, Quotient<$u, $v>,);
    };
    (@one $E:ident [$($generics:tt)*] $left:ty, $right:ty, $op:ident $method:ident, $result:ty, $($bound:tt)*) => {
        impl<E: $E, U: Unit, $($generics)*> $op<$right> for $left where $($bound)* {
            type Output = Array<E, $result>;
            #[track_caller]
            fn $method(self, right: $right) -> Self::Output {
                let () = <$result>::CHECK;
                binary(stringify!($method), Binary::$op, &self, &right)
            }
        }
    };
}

arithmetic!(Number [R: Operand<E> + Quantity] Array<E, U>: U, R: R::Unit);
arithmetic!(Number [R: Operand<E> + Quantity] &Array<E, U>: U, R: R::Unit);
arithmetic!(Float [V: Unit] Named<V>: V, Array<E, U>: U);
arithmetic!(Float [V: Unit] Named<V>: V, &Array<E, U>: U);
arithmetic!(Float [V: Float, T: Dimensions] SI<V, T>: T::Unit, Array<E, U>: U);
arithmetic!(Float [V: Float, T: Dimensions] SI<V, T>: T::Unit, &Array<E, U>: U);

macro_rules! ndarray_first {
    ($($left:ty),*) => {$(
        ndarray_first!(@each $left, Array<E, U>);
        ndarray_first!(@each $left, &Array<E, U>);
    )*};
    (@each $left:ty, $right:ty) => {
        arithmetic!(Number [C: ForeignElement<Element = E>, S: ndarray::Data<Elem = C>, D: Dimension] $left: C::Unit, $right: U);
    };
}
ndarray_first!(ArrayBase<S, D>, &ArrayBase<S, D>);

/// A number on the left is spelled out, so that `0.5 * x` has the unit of `x` in generic code. It cannot be an `f32`
/// as well, since the compiler would then not know the type of `0.5 * x` in time for a method call on it.
macro_rules! number_first {
    ($($right:ty),*) => {$(
        arithmetic!(@one Float [] f64, $right, Add add, U, U: SameUnit<One>);
        arithmetic!(@one Float [] f64, $right, Sub sub, U, U: SameUnit<One>);
        arithmetic!(@one Float [] f64, $right, Mul mul, U,);
        arithmetic!(@one Float [] f64, $right, Div div, Inverse<U>,);
    )*};
}
number_first!(Array<E, U>, &Array<E, U>);

fn quantity<U: Unit>(si_value: f64) -> Array<f64, U> {
    Array::from_leaf(Leaf::from_data(&[], Data::F64(vec![si_value])))
}

impl<U: Unit> Mul<Named<U>> for f64 {
    type Output = Array<f64, U>;
    fn mul(self, unit: Named<U>) -> Self::Output {
        quantity(self * unit.si_value())
    }
}

impl<U: Unit> Div<Named<U>> for f64 {
    type Output = Array<f64, Inverse<U>>;
    fn div(self, unit: Named<U>) -> Self::Output {
        quantity(self / unit.si_value())
    }
}

impl<U: Unit> Mul<f64> for Named<U> {
    type Output = Array<f64, U>;
    fn mul(self, factor: f64) -> Self::Output {
        factor * self
    }
}

impl<U: Unit> Div<f64> for Named<U> {
    type Output = Array<f64, U>;
    fn div(self, divisor: f64) -> Self::Output {
        quantity(self.si_value() / divisor)
    }
}

impl<U: Unit> Neg for Named<U> {
    type Output = Array<f64, U>;
    fn neg(self) -> Self::Output {
        quantity(-self.si_value())
    }
}

impl<E: Number, U: Unit> Neg for &Array<E, U> {
    type Output = Array<E, U>;
    #[track_caller]
    fn neg(self) -> Array<E, U> {
        self.map(|x| -x)
    }
}

impl<E: Number, U: Unit> Neg for Array<E, U> {
    type Output = Self;
    #[track_caller]
    fn neg(self) -> Self {
        -&self
    }
}

macro_rules! assignments {
    ($($trait:ident $method:ident $op:ident $name:literal for $E:ident where $unit:ty: $bound:path;)*) => {$(
        impl<E: $E, U: Unit, R: Operand<E>> $trait<R> for Array<E, U> where $unit: $bound {
            #[track_caller]
            fn $method(&mut self, right: R) {
                *self = binary($name, Binary::$op, self, &right);
            }
        }
    )*};
}

assignments! {
    AddAssign add_assign Add "add" for Number where R::Unit: SameUnit<U>;
    SubAssign sub_assign Sub "sub" for Number where R::Unit: SameUnit<U>;
    MulAssign mul_assign Mul "mul" for Number where R::Unit: Dimensionless;
    DivAssign div_assign Div "div" for Float where R::Unit: Dimensionless;
}

/// The sum of no arrays is a scalar zero.
impl<E: Number, U: Unit, R: Operand<E> + Quantity<Unit = U>> Sum<R> for Array<E, U> {
    #[track_caller]
    fn sum<I: Iterator<Item = R>>(mut terms: I) -> Self {
        let Some(first) = terms.next() else { return Self::zeros([]) };
        let mut total = Self::from_leaf(first.to_leaf(E::DTYPE));
        for term in terms {
            total += term;
        }
        total
    }
}
