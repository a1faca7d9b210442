//! `+ - *` with an integer on the left.

use super::Array;
use super::operators::binary;
use crate::ir::Binary;
use std::ops::{Add, Mul, Sub};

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
