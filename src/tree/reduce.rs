//! Reducing each leaf: over everything, over some batch axes, or over its features.

use super::{DynArray, Tree};
use crate::array::{AxisIndex, Reduced, ReducedAxes, ReducedAxis};
use crate::dynamic::with_reductions;

macro_rules! reductions {
    ($($doc:literal $all:ident $one:ident $some:ident $features:ident ($($name:ident: $ty:ty),*) -> $F:tt: $($way:ident $method:ident),*;)*) => {$(
        #[doc = $doc]
        #[doc = ""]
        #[doc = "Each leaf becomes a scalar. For one result of all leaves, see [`combined`](Self::combined)."]
        #[track_caller]
        #[must_use]
        pub fn $all(&self, $($name: $ty),*) -> Self {
            self.each(stringify!($all), &[], &|x| x.$all($($name),*))
        }

        #[doc = concat!("The [`", stringify!($all), "`](Self::", stringify!($all), ") along a batch axis. −1 is the last of them.")]
        #[track_caller]
        #[must_use]
        pub fn $one(&self, $($name: $ty,)* axis: impl ReducedAxis) -> Self {
            self.$some($($name,)* axis.reduced_axis())
        }

        #[doc = concat!("The [`", stringify!($all), "`](Self::", stringify!($all), ") over several batch axes.")]
        #[track_caller]
        #[must_use]
        pub fn $some(&self, $($name: $ty,)* axes: impl ReducedAxes) -> Self {
            self.over_batch(stringify!($some), &axes.reduced_axes(), &|x, axes| x.$some($($name,)* axes))
        }

        #[doc = concat!("The [`", stringify!($all), "`](Self::", stringify!($all), ") over each leaf's features, so that it has the batch shape.")]
        #[track_caller]
        #[must_use]
        pub fn $features(&self, $($name: $ty),*) -> Self {
            let features = |x: &DynArray| Vec::from_iter(self.batch.len() as isize..x.ndim() as isize);
            self.each(stringify!($features), &self.batch, &|x| x.$some($($name,)* features(x)))
        }
    )*};
}

impl Tree {
    with_reductions!(reductions);

    /// The greatest elements along a batch axis, and their positions along it.
    #[track_caller]
    pub fn max_with_indices(&self, axis: impl AxisIndex) -> (Self, Self) {
        (self.max_axes([axis.signed()]), self.argmax_axes([axis.signed()]))
    }

    /// The least elements along a batch axis, and their positions along it.
    #[track_caller]
    pub fn min_with_indices(&self, axis: impl AxisIndex) -> (Self, Self) {
        (self.min_axes([axis.signed()]), self.argmin_axes([axis.signed()]))
    }

    #[track_caller]
    fn over_batch(
        &self,
        operation: &'static str,
        reduced: &Reduced,
        f: &dyn Fn(&DynArray, Reduced) -> DynArray,
    ) -> Self {
        let (axes, batch) = reduced.within(operation, &self.batch, "batch axis");
        let axes = axes.iter().map(|&axis| axis as isize).collect();
        let from_the_front = Reduced { axes, are_kept: reduced.are_kept };
        self.each(operation, &batch, &|x| f(x, from_the_front.clone()))
    }
}
