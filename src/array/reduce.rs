//! Reductions: over all elements, along one axis, or over several.

use super::{
    Array, Element, Float, Number, Reduced, ReducedAxes, ReducedAxis, check_indexed, power,
};
use crate::composite::{deviations, quantile};
use crate::error::{wrong_argument, wrong_shape};
use crate::ir::{Composite, DType, Loop, Reduction, Value};
use crate::unit::{Dimensionless, One, Product, Unit};

impl<E: Element, U: Unit> Array<E, U> {
    /// `f` of the array and the axes, in increasing order, which its result lacks. Any that are kept are put back.
    #[track_caller]
    pub(super) fn reduce<F: Element, V: Unit>(
        &self,
        operation: &'static str,
        reduced: &Reduced,
        f: impl for<'b> FnOnce(Value<'b>, &[usize]) -> Value<'b>,
    ) -> Array<F, V> {
        let (axes, shape) = reduced.within(operation, self.shape(), "axis");
        self.map(|x| f(x, &axes).reshape(&shape))
    }
}

/// The three methods for each reduction. `$check` is given the array and the axes first.
macro_rules! reductions {
    ($(
        $(#[$doc:meta])*
        $all:ident $one:ident $some:ident -> $F:ty, $unit:ty $(where U: $bound:ident)? $(, if $check:ident)?: |$x:ident, $axes:ident| $body:expr;
    )*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $all(&self) -> Array<$F, $unit> $(where U: $bound)? {
            reductions!(@body self, $all, Reduced::all(self.ndim()), $unit, $($check)?, |$x, $axes| $body)
        }

        #[doc = concat!("The [`", stringify!($all), "`](Self::", stringify!($all), ") along one axis, which the result lacks unless it is in a [`Keep`](crate::Keep).")]
        #[track_caller]
        pub fn $one(&self, axis: impl ReducedAxis) -> Array<$F, $unit> $(where U: $bound)? {
            reductions!(@body self, $one, axis.reduced_axis(), $unit, $($check)?, |$x, $axes| $body)
        }

        #[doc = concat!("The [`", stringify!($all), "`](Self::", stringify!($all), ") over several axes, which the result lacks unless they are in a [`Keep`](crate::Keep).")]
        #[track_caller]
        pub fn $some(&self, axes: impl ReducedAxes) -> Array<$F, $unit> $(where U: $bound)? {
            reductions!(@body self, $some, axes.reduced_axes(), $unit, $($check)?, |$x, $axes| $body)
        }
    )*};
    (@body $own:ident, $name:ident, $reduced:expr, $unit:ty, $($check:ident)?, |$x:ident, $axes:ident| $body:expr) => {{
        let ((), reduced) = (<$unit>::CHECK, &$reduced);
        $($own.$check(stringify!($name), reduced);)?
        $own.reduce(stringify!($name), reduced, |$x, $axes| $body)
    }};
}

impl<E: Number, U: Unit> Array<E, U> {
    reductions! {
        /// The sum of all elements. Long sums are blocked, so their error grows as log n.
        sum sum_axis sum_axes -> E, U: |x, axes| x.sum(axes);
        /// The product of all elements. Its derivatives are exact at zeros.
        prod prod_axis prod_axes -> E, U where U: Dimensionless: |x, axes| {
            x.composite(Composite::Prod, axes, |x| vec![product(x, axes)])[0]
        };
        /// The greatest element. NaN propagates, and of equal elements the first has the derivative.
        max max_axis max_axes -> E, U, if has_extremes: |x, axes| x.reduce(Reduction::Max, axes);
        /// The least element. NaN propagates, and of equal elements the first has the derivative.
        min min_axis min_axes -> E, U, if has_extremes: |x, axes| x.reduce(Reduction::Min, axes);
        /// The position of the first NaN, or else of the first greatest element. Over several axes it is row-major.
        argmax argmax_axis argmax_axes -> i64, One, if has_extremes: |x, axes| position(Reduction::Max, x, axes);
        /// The position of the first NaN, or else of the first least element. Over several axes it is row-major.
        argmin argmin_axis argmin_axes -> i64, One, if has_extremes: |x, axes| position(Reduction::Min, x, axes);
    }

    #[track_caller]
    fn has_extremes(&self, operation: &'static str, reduced: &Reduced) {
        let axes = self.checked_axes(operation, &reduced.axes);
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
        mean mean_axis mean_axes -> E, U: |x, axes| {
            x.sum(axes) / axes.iter().map(|&axis| x.shape()[axis] as f64).product::<f64>()
        };
        /// The sum of the elements that are not NaN.
        nansum nansum_axis nansum_axes -> E, U: |x, axes| x.unless(x.is_nan(), 0.0).sum(axes);
        /// The mean of the elements that are not NaN; NaN if there are none.
        nanmean nanmean_axis nanmean_axes -> E, U: |x, axes| {
            x.unless(x.is_nan(), 0.0).sum(axes) / (!x.is_nan()).cast(E::DTYPE).sum(axes)
        };
        /// The mean square deviation from the mean. It divides by n, not n − 1.
        var var_axis var_axes -> E, Product<U, U>: |x, axes| {
            let (deviations, count) = deviations(x, axes);
            power(deviations, 2).sum(axes) / count
        };
        /// The root of the [`var`](Self::var), free of overflow. Its derivative at zero is 0.
        std std_axis std_axes -> E, U: |x, axes| {
            let (deviations, count) = deviations(x, axes);
            deviations.norm(axes) / count.sqrt()
        };
        /// The root of the sum of squares, free of overflow. Its derivative at zero is 0.
        norm norm_axis norm_axes -> E, U: |x, axes| x.norm(axes);
        /// The logarithm of the sum of exponentials, free of overflow.
        logsumexp logsumexp_axis logsumexp_axes -> E, U where U: Dimensionless: |x, axes| x.log_sum_exp(axes);
    }

    /// The value below which a `share` of the elements lie, from 0 to 1. Between two elements it is
    /// linear, as in NumPy. NaN propagates.
    #[track_caller]
    pub fn quantile(&self, share: f64) -> Self {
        self.quantile_axes(share, Reduced::all(self.ndim()))
    }

    /// The [`quantile`](Self::quantile) along one axis.
    #[track_caller]
    pub fn quantile_axis(&self, share: f64, axis: impl ReducedAxis) -> Self {
        self.quantile_axes(share, axis.reduced_axis())
    }

    /// The [`quantile`](Self::quantile) over several axes.
    #[track_caller]
    pub fn quantile_axes(&self, share: f64, axes: impl ReducedAxes) -> Self {
        let axes = &axes.reduced_axes();
        self.has_extremes("quantile", axes);
        if !(0.0..=1.0).contains(&share) {
            wrong_argument("quantile", format!("needs a share from 0 to 1, not {share}"));
        }
        self.reduce("quantile", axes, |x, axes| quantile(x, axes, share))
    }
}

fn product<'b>(x: Value<'b>, axes: &[usize]) -> Value<'b> {
    let rows = x.merge_last(axes).move_axis(x.rank() - axes.len(), 0);
    let operands =
        Loop { carries: &[x.builder.full(&rows.ty().row(), 1.0)], streams: &[rows], captured: &[] };
    x.builder.associative(false, operands, |_, step| vec![step.carries[0] * step.streams[0]])[0]
}

fn position<'b>(extreme: Reduction, x: Value<'b>, axes: &[usize]) -> Value<'b> {
    let (rows, axis) = match *axes {
        [axis] => (x, axis),
        _ => (x.merge_last(axes), x.rank() - axes.len()),
    };
    rows.arg_extreme(extreme, axis).cast(DType::I64)
}
