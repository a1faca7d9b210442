//! Reductions of one leaf.

use super::{DynArray, with_float};
use crate::array::Array;
use crate::error::{blaming, user_site, wrong_shape};
use crate::ir::{DType, Shape};

/// Calls `$each!` with the three names of each reduction, its parameters, and how it is computed.
macro_rules! with_reductions {
    ($each:ident) => {
        $each! {
            "The sum. That of integers or booleans is an `i64`."
            sum sum_axes sum_features (): whole sum_axes, real sum_axes;
            "The sum of the elements that are not NaN."
            nansum nansum_axes nansum_features (): whole sum_axes, real nansum_axes;
            "The product. That of integers or booleans is an `i64`."
            prod prod_axes prod_features (): whole prod_axes, real prod_axes;
            "The greatest element. NaN propagates."
            max max_axes max_features (): extreme max_axes, real max_axes;
            "The least element. NaN propagates."
            min min_axes min_features (): extreme min_axes, real min_axes;
            "The row-major position, among the axes that go, of the first NaN or greatest element."
            argmax argmax_axes argmax_features (): position argmax_axis;
            "The row-major position, among the axes that go, of the first NaN or least element."
            argmin argmin_axes argmin_features (): position argmin_axis;
            "The mean."
            mean mean_axes mean_features (): real mean_axes;
            "The mean of the elements that are not NaN."
            nanmean nanmean_axes nanmean_features (): real nanmean_axes;
            "The variance, which divides by n."
            var var_axes var_features (): real var_axes;
            "The standard deviation, which divides by n."
            std std_axes std_features (): real std_axes;
            "The root of the sum of squares."
            norm norm_axes norm_features (): real norm_axes;
            "The logarithm of the sum of exponentials."
            logsumexp logsumexp_axes logsumexp_features (): real logsumexp_axes;
            "The value below which a `share` of the elements lie, from 0 to 1."
            quantile quantile_axes quantile_features (share: f64): real quantile_axes;
            "Whether every element is true, or not zero."
            all all_axes all_features (): logical all_axis;
            "Whether any element is true, or not zero."
            any any_axes any_features (): logical any_axis;
        }
    };
}
pub(in crate::tree) use with_reductions;

/// The result of a reduction, unless that way of computing it is not for this element type.
macro_rules! computed {
    (real $method:ident, $x:ident, $axes:ident, ($($argument:ident),*)) => {
        Some(with_float!($x.dtype(), E => $x.lifted::<E>(&|x| x.$method($($argument,)* $axes))))
    };
    (whole $method:ident, $x:ident, $axes:ident, ()) => {
        $x.integers().map(|x| x.$method($axes).into())
    };
    (extreme $method:ident, $x:ident, $axes:ident, ()) => {
        computed!(whole $method, $x, $axes, ()).map(|y: DynArray| y.as_type($x.dtype()))
    };
    (position $method:ident, $x:ident, $axes:ident, ()) => {{
        let (rows, last) = $x.merged($axes);
        let of_floats = || with_float!(rows.dtype(), E => rows.numbers::<E>().$method(last));
        Some(rows.integers().map_or_else(of_floats, |x| x.$method(last)).into())
    }};
    (logical $method:ident, $x:ident, $axes:ident, ()) => {{
        let (rows, last) = DynArray::plain($x.leaf.clone()).as_type(DType::Bool).merged($axes);
        Some(Array::<bool>::from_leaf(rows.leaf).$method(last).into())
    }};
}

macro_rules! reductions {
    ($($doc:literal $all:ident $some:ident $features:ident $parameters:tt: $($way:ident $method:ident),*;)*) => {
        $(reductions!(@one $doc $all $some $parameters $($way $method)*);)*
    };
    (@one $doc:literal $all:ident $some:ident ($($name:ident: $ty:ty),*) $($way:ident $method:ident)*) => {
        #[doc = $doc]
        #[track_caller]
        #[must_use]
        pub fn $all(&self, $($name: $ty),*) -> Self {
            self.$some($($name,)* Vec::from_iter(0..self.ndim() as isize))
        }

        #[doc = concat!("The [`", stringify!($all), "`](Self::", stringify!($all), ") over some axes. Negative ones count from the last.")]
        #[track_caller]
        #[must_use]
        pub fn $some(&self, $($name: $ty,)* axes: impl AsRef<[isize]>) -> Self {
            let reduce = |x: &Self, axes: &[usize]| {
                reductions!(@first x axes ($($name),*) $($way $method)*).expect("one way suits")
            };
            self.reduced(stringify!($all), axes.as_ref(), &reduce)
        }
    };
    (@first $x:ident $axes:ident $arguments:tt $($way:ident $method:ident)*) => {
        None::<DynArray>$(.or_else(|| computed!($way $method, $x, $axes, $arguments)))*
    };
}

impl DynArray {
    with_reductions!(reductions);

    #[track_caller]
    fn reduced(
        &self,
        operation: &'static str,
        axes: &[isize],
        f: &dyn Fn(&Self, &[usize]) -> Self,
    ) -> Self {
        let mut axes = resolve_axes(operation, self.shape(), "axis", axes);
        axes.sort_unstable();
        blaming(user_site(), || f(self, &axes))
    }

    /// Its elements as `i64`, unless they are floats.
    fn integers(&self) -> Option<Array<i64>> {
        (!self.dtype().is_float()).then(|| Array::from_leaf(self.as_type(DType::I64).leaf))
    }

    /// The array with one last axis for all of `axes`, and that axis.
    fn merged(&self, axes: &[usize]) -> (Self, usize) {
        (self.rearranged(|x| x.merge_last(axes)), self.ndim() - axes.len())
    }
}

/// Positions in `shape`, each given once, where −1 is the last. `noun` is what they are called.
#[track_caller]
pub(in crate::tree) fn resolve_axes(
    operation: &'static str,
    shape: &[usize],
    noun: &str,
    axes: &[isize],
) -> Shape {
    let (mut resolved, rank) = (Shape::new(), shape.len() as isize);
    for &axis in axes {
        if !(-rank..rank).contains(&axis) {
            wrong_shape(operation, &[shape], format!("there is no {noun} {axis}"));
        }
        let position = axis.rem_euclid(rank) as usize;
        if resolved.contains(&position) {
            wrong_shape(operation, &[shape], format!("{noun} {position} is given twice"));
        }
        resolved.push(position);
    }
    resolved
}
