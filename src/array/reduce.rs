//! Reductions: over all elements, along one axis, or over several.

use super::{Array, Float, Number, check_indexed, power};
use crate::composite::{deviations, quantile};
use crate::error::{wrong_argument, wrong_shape};
use crate::ir::{Composite, DType, Loop, Reduction, Shape, Value};
use crate::unit::{Dimensionless, Product, Unit};

/// The three methods for each reduction. `$check` is given the array and the axes first.
macro_rules! reductions {
    ($(
        $(#[$doc:meta])*
        $all:ident $one:ident $some:ident -> $unit:ty $(where U: $bound:ident)? $(, if $check:ident)?: |$x:ident, $axes:ident| $body:expr;
    )*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $all(&self) -> Array<E, $unit> $(where U: $bound)? {
            let $axes: &Shape = &(0..self.ndim()).collect();
            $(self.$check(stringify!($all), $axes);)?
            self.map(|$x| $body)
        }

        #[doc = concat!("The [`", stringify!($all), "`](Self::", stringify!($all), ") along one axis, which the result lacks.")]
        #[track_caller]
        pub fn $one(&self, axis: usize) -> Array<E, $unit> $(where U: $bound)? {
            let $axes = &self.checked_axes(stringify!($one), &[axis]);
            $(self.$check(stringify!($one), $axes);)?
            self.map(|$x| $body)
        }

        #[doc = concat!("The [`", stringify!($all), "`](Self::", stringify!($all), ") over several axes, which the result lacks.")]
        #[track_caller]
        pub fn $some(&self, axes: impl AsRef<[usize]>) -> Array<E, $unit> $(where U: $bound)? {
            let $axes = &self.checked_axes(stringify!($some), axes.as_ref());
            $(self.$check(stringify!($some), $axes);)?
            self.map(|$x| $body)
        }
    )*};
}

macro_rules! positions {
    ($($all:ident $one:ident $reduction:ident $which:literal;)*) => {$(
        #[doc = concat!("The row-major position of the first NaN, or else of the first ", $which, " element.")]
        #[track_caller]
        pub fn $all(&self) -> Array<i64> {
            self.has_extremes(stringify!($all), &(0..self.ndim()).collect::<Shape>());
            self.map(|x| x.reshape(&[self.len()]).arg_extreme(Reduction::$reduction, 0).cast(DType::I64))
        }

        #[doc = concat!("The [`", stringify!($all), "`](Self::", stringify!($all), ") along one axis, which the result lacks.")]
        #[track_caller]
        pub fn $one(&self, axis: usize) -> Array<i64> {
            self.has_extremes(stringify!($one), &self.checked_axes(stringify!($one), &[axis]));
            self.map(|x| x.arg_extreme(Reduction::$reduction, axis).cast(DType::I64))
        }
    )*};
}

impl<E: Number, U: Unit> Array<E, U> {
    reductions! {
        /// The sum of all elements. Long sums are blocked, so their error grows as log n.
        sum sum_axis sum_axes -> U: |x, axes| x.sum(axes);
        /// The product of all elements. Its derivatives are exact at zeros.
        prod prod_axis prod_axes -> U where U: Dimensionless: |x, axes| {
            x.composite(Composite::Prod, axes, |x| vec![product(x, axes)])[0]
        };
        /// The greatest element. NaN propagates, and of equal elements the first has the derivative.
        max max_axis max_axes -> U, if has_extremes: |x, axes| x.reduce(Reduction::Max, axes);
        /// The least element. NaN propagates, and of equal elements the first has the derivative.
        min min_axis min_axes -> U, if has_extremes: |x, axes| x.reduce(Reduction::Min, axes);
    }

    positions! {
        argmax argmax_axis Max "greatest";
        argmin argmin_axis Min "least";
    }

    #[track_caller]
    fn has_extremes(&self, operation: &'static str, axes: &[usize]) {
        let count = axes.iter().map(|&axis| self.shape()[axis]).product();
        if count == 0 {
            wrong_shape(operation, &[self.shape()], "there are no elements to choose from");
        }
        check_indexed(operation, self.shape(), count);
    }
}

impl<E: Float, U: Unit> Array<E, U> {
    reductions! {
        /// The mean of all elements; NaN if there are none.
        mean mean_axis mean_axes -> U: |x, axes| {
            x.sum(axes) / axes.iter().map(|&axis| x.shape()[axis] as f64).product::<f64>()
        };
        /// The sum of the elements that are not NaN.
        nansum nansum_axis nansum_axes -> U: |x, axes| x.unless(x.is_nan(), 0.0).sum(axes);
        /// The mean of the elements that are not NaN; NaN if there are none.
        nanmean nanmean_axis nanmean_axes -> U: |x, axes| {
            x.unless(x.is_nan(), 0.0).sum(axes) / (!x.is_nan()).cast(E::DTYPE).sum(axes)
        };
        /// The mean square deviation from the mean. It divides by n, not n − 1.
        var var_axis var_axes -> Product<U, U>: |x, axes| {
            let (deviations, count) = deviations(x, axes);
            power(deviations, 2).sum(axes) / count
        };
        /// The root of the [`var`](Self::var), free of overflow. Its derivative at zero is 0.
        std std_axis std_axes -> U: |x, axes| {
            let (deviations, count) = deviations(x, axes);
            deviations.norm(axes) / count.sqrt()
        };
        /// The root of the sum of squares, free of overflow. Its derivative at zero is 0.
        norm norm_axis norm_axes -> U: |x, axes| x.norm(axes);
        /// The logarithm of the sum of exponentials, free of overflow.
        logsumexp logsumexp_axis logsumexp_axes -> U where U: Dimensionless: |x, axes| x.log_sum_exp(axes);
    }

    /// The value below which a `share` of the elements lie, from 0 to 1. Between two elements it is
    /// linear, as in NumPy. NaN propagates.
    #[track_caller]
    pub fn quantile(&self, share: f64) -> Self {
        self.quantile_axes(share, (0..self.ndim()).collect::<Shape>())
    }

    /// The [`quantile`](Self::quantile) along one axis, which the result lacks.
    #[track_caller]
    pub fn quantile_axis(&self, share: f64, axis: usize) -> Self {
        self.quantile_axes(share, [axis])
    }

    /// The [`quantile`](Self::quantile) over several axes, which the result lacks.
    #[track_caller]
    pub fn quantile_axes(&self, share: f64, axes: impl AsRef<[usize]>) -> Self {
        let axes = &self.checked_axes("quantile", axes.as_ref());
        self.has_extremes("quantile", axes);
        if !(0.0..=1.0).contains(&share) {
            wrong_argument("quantile", format!("needs a share from 0 to 1, not {share}"));
        }
        self.map(|x| quantile(x, axes, share))
    }
}

fn product<'b>(x: Value<'b>, axes: &[usize]) -> Value<'b> {
    let rows = x.merge_last(axes).move_axis(x.rank() - axes.len(), 0);
    let operands =
        Loop { carries: &[x.builder.full(&rows.ty().row(), 1.0)], streams: &[rows], captured: &[] };
    x.builder.associative(false, operands, |_, step| vec![step.carries[0] * step.streams[0]])[0]
}
