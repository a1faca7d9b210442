//! The methods of a `DynArray`, with the element type of their results.

use super::{Unitful, UnitfulOperand};
use crate::array::{Array, Float, ReducedAxes, ReducedAxis, for_sections};
use crate::dynamic::with_reductions;

macro_rules! method {
    (Self $($method:tt)*) => { method!(@giving Self, |result| result.unitful(), $($method)*); };
    ($F:ident $($method:tt)*) => { method!(@giving Array<$F>, |result| Array::from_leaf(result.leaf), $($method)*); };
    (@giving $Result:ty, |$result:ident| $typed:expr, $name:ident($($argument:ident: $ty:ty),*)) => {
        #[doc = concat!("[`DynArray::", stringify!($name), "`](crate::dynamic::DynArray::", stringify!($name), ").")]
        #[track_caller]
        #[must_use]
        pub fn $name(&self, $($argument: $ty),*) -> $Result {
            let $result = self.array.$name($($argument),*);
            $typed
        }
    };
}

macro_rules! functions {
    ($E:ident, $rule:ident, $kind:ident, $parameters:tt { $($docs:tt $name:ident $real:tt $complex:tt)* }) => {
        impl<E: Float> Unitful<E> {
            $(functions!($rule $name $parameters);)*
        }
    };
    (Test $name:ident($x:ident $(, $operand:ident)*)) => {
        method!(bool $name($($operand: impl UnitfulOperand<E>),*));
    };
    ($rule:ident $name:ident($x:ident $(, $operand:ident)*)) => {
        method!(Self $name($($operand: impl UnitfulOperand<E>),*));
    };
}
for_sections!(functions);

macro_rules! reductions {
    ($($doc:literal $all:ident $one:ident $some:ident $features:ident ($($name:ident: $ty:ty),*) -> $F:tt: $($way:ident $method:ident),*;)*) => {$(
        method!($F $all($($name: $ty),*));
        method!($F $one($($name: $ty,)* axis: impl ReducedAxis));
        method!($F $some($($name: $ty,)* axes: impl ReducedAxes));
    )*};
}

impl<E: Float> Unitful<E> {
    with_reductions!(reductions);
    method!(Self lerp(end: impl UnitfulOperand<E>, share: impl UnitfulOperand<E>));
    method!(Self matmul(other: impl UnitfulOperand<E>));
    method!(Self reshape(shape: impl AsRef<[usize]>));
    method!(Self broadcast(shape: impl AsRef<[usize]>));
}
