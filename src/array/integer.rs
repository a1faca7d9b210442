//! What only integers do.

use super::operators::binary;
use super::{Array, Integer, Operand, zip};
use crate::ir::{Binary, Problem, Value};
use std::ops::{Add, Mul, Sub};

impl<I: Integer> Array<I> {
    /// The quotient, rounded towards −∞ as in NumPy. Dividing by zero is an error.
    #[track_caller]
    pub fn floor_divide(&self, divisor: impl Operand<I>) -> Self {
        let operands = [&self.leaf, &divisor.to_leaf(I::DTYPE)];
        zip("floor_divide", operands, |[a, b]| floor_divide("floor_divide", a, b))
    }

    /// What [`floor_divide`](Self::floor_divide) leaves, which has the sign of the divisor.
    #[track_caller]
    pub fn remainder(&self, divisor: impl Operand<I>) -> Self {
        let operands = [&self.leaf, &divisor.to_leaf(I::DTYPE)];
        zip("remainder", operands, |[a, b]| a - b * floor_divide("remainder", a, b))
    }
}

/// A device need not survive dividing by 0, or its least integer by −1, so neither reaches it.
fn floor_divide<'b>(operation: &'static str, a: Value<'b>, b: Value<'b>) -> Value<'b> {
    let (by_zero, negates) = (b.equal(0.0), b.equal(-1.0));
    let truncated = (a / b.unless(by_zero | negates, 1.0)).unless(negates, -a);
    let rest = a - truncated * b;
    let quotient =
        truncated.unless(!rest.equal(0.0) & (rest.less(0.0) ^ b.less(0.0)), truncated - 1.0);
    quotient.check(operation, Problem::DivisionByZero, by_zero, None)
}

macro_rules! integer_first {
    (@one $I:ty, $right:ty, $($op:ident $method:ident),*) => {$(
        impl $op<$right> for $I {
            type Output = Array<$I>;
            #[track_caller]
            fn $method(self, right: $right) -> Array<$I> {
                binary(stringify!($method), Binary::$op, &self, &right)
            }
        }
    )*};
    ($($I:ty),*) => {$(
        integer_first!(@one $I, Array<$I>, Add add, Sub sub, Mul mul);
        integer_first!(@one $I, &Array<$I>, Add add, Sub sub, Mul mul);
    )*};
}
integer_first!(i32, i64);
