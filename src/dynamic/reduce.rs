//! Reductions of one leaf.

use super::{DynArray, with_float};
use crate::array::{Array, Reduced, ReducedAxes, ReducedAxis};
use crate::error::{blaming, user_site};
use crate::ir::DType;

/// Calls `$each!` with the four names of each reduction, its parameters, what it gives for floats, and how it is computed.
macro_rules! with_reductions {
    ($each:ident) => {
        $each! {
            "The sum. That of integers or booleans is an `i64`."
            sum sum_axis sum_axes sum_features () -> Self: whole sum_axes, real sum_axes;
            "The sum of the elements that are not NaN."
            nansum nansum_axis nansum_axes nansum_features () -> Self: whole sum_axes, real nansum_axes;
            "The product. That of integers or booleans is an `i64`."
            prod prod_axis prod_axes prod_features () -> Self: whole prod_axes, real prod_axes;
            "The greatest element. NaN propagates."
            max max_axis max_axes max_features () -> Self: extreme max_axes, real max_axes;
            "The least element. NaN propagates."
            min min_axis min_axes min_features () -> Self: extreme min_axes, real min_axes;
            "The row-major position, among the axes that go, of the first NaN or greatest element."
            argmax argmax_axis argmax_axes argmax_features () -> i64: position argmax_axes;
            "The row-major position, among the axes that go, of the first NaN or least element."
            argmin argmin_axis argmin_axes argmin_features () -> i64: position argmin_axes;
            "The mean."
            mean mean_axis mean_axes mean_features () -> Self: real mean_axes;
            "The mean of the elements that are not NaN."
            nanmean nanmean_axis nanmean_axes nanmean_features () -> Self: real nanmean_axes;
            "The variance, which divides by n."
            var var_axis var_axes var_features () -> Self: real var_axes;
            "The standard deviation, which divides by n."
            std std_axis std_axes std_features () -> Self: real std_axes;
            "The root of the sum of squares."
            norm norm_axis norm_axes norm_features () -> Self: real norm_axes;
            "The logarithm of the sum of exponentials."
            logsumexp logsumexp_axis logsumexp_axes logsumexp_features () -> Self: real logsumexp_axes;
            "The value below which a `share` of the elements lie, from 0 to 1."
            quantile quantile_axis quantile_axes quantile_features (share: f64) -> Self: real quantile_axes;
            "Whether every element is true, or not zero."
            all all_axis all_axes all_features () -> bool: logical all_axes;
            "Whether any element is true, or not zero."
            any any_axis any_axes any_features () -> bool: logical any_axes;
        }
    };
}
pub(crate) use with_reductions;

/// The result of a reduction, unless that way of computing it is not for this element type.
macro_rules! computed {
    (real $method:ident, $x:ident, $axes:ident, ($($argument:ident),*)) => {
        Some(with_float!($x.dtype(), E => $x.map::<E>(|x| x.$method($($argument,)* $axes.clone()))))
    };
    (whole $method:ident, $x:ident, $axes:ident, ()) => {
        $x.integers().map(|x| x.$method($axes.clone()).into())
    };
    (extreme $method:ident, $x:ident, $axes:ident, ()) => {
        computed!(whole $method, $x, $axes, ()).map(|y: DynArray| y.as_type($x.dtype()))
    };
    (position $method:ident, $x:ident, $axes:ident, ()) => {
        computed!(whole $method, $x, $axes, ())
            .or_else(|| Some(with_float!($x.dtype(), E => $x.numbers::<E>().$method($axes.clone()).into())))
    };
    (logical $method:ident, $x:ident, $axes:ident, ()) => {{
        let flags = DynArray::plain($x.leaf.clone()).as_type(DType::Bool);
        Some(Array::<bool>::from_leaf(flags.leaf).$method($axes.clone()).into())
    }};
}

macro_rules! reductions {
    ($($doc:literal $all:ident $one:ident $some:ident $features:ident $parameters:tt -> $F:tt: $($way:ident $method:ident),*;)*) => {
        $(reductions!(@one $doc $all $one $some $parameters $($way $method)*);)*
    };
    (@one $doc:literal $all:ident $one:ident $some:ident ($($name:ident: $ty:ty),*) $($way:ident $method:ident)*) => {
        #[doc = $doc]
        #[track_caller]
        #[must_use]
        pub fn $all(&self, $($name: $ty),*) -> Self {
            self.$some($($name,)* Reduced::all(self.ndim()))
        }

        #[doc = concat!("The [`", stringify!($all), "`](Self::", stringify!($all), ") along one axis.")]
        #[track_caller]
        #[must_use]
        pub fn $one(&self, $($name: $ty,)* axis: impl ReducedAxis) -> Self {
            self.$some($($name,)* axis.reduced_axis())
        }

        #[doc = concat!("The [`", stringify!($all), "`](Self::", stringify!($all), ") over several axes.")]
        #[track_caller]
        #[must_use]
        pub fn $some(&self, $($name: $ty,)* axes: impl ReducedAxes) -> Self {
            fn reduce(x: &DynArray, $($name: $ty,)* axes: &Reduced) -> DynArray {
                reductions!(@first x axes ($($name),*) $($way $method)*).expect("one way suits")
            }
            let axes = &axes.reduced_axes();
            blaming(user_site(), || reduce(self, $($name,)* axes))
        }
    };
    (@first $x:ident $axes:ident $arguments:tt $($way:ident $method:ident)*) => {
        None::<DynArray>$(.or_else(|| computed!($way $method, $x, $axes, $arguments)))*
    };
}

impl DynArray {
    with_reductions!(reductions);

    /// Its elements as `i64`, unless they are floats.
    fn integers(&self) -> Option<Array<i64>> {
        (!self.dtype().is_float()).then(|| Array::from_leaf(self.as_type(DType::I64).leaf))
    }
}
