//! Reducing each leaf: over everything, over some batch axes, or over its features.

use super::dynamic::with_reductions;
use super::{DynArray, Tree};
use crate::ir::Shape;

macro_rules! reductions {
    ($($doc:literal $all:ident $some:ident $features:ident ($($name:ident: $ty:ty),*): $($way:ident $method:ident),*;)*) => {$(
        #[doc = $doc]
        #[doc = ""]
        #[doc = "Each leaf becomes a scalar. For one result of all leaves, see [`combined`](Self::combined)."]
        #[track_caller]
        #[must_use]
        pub fn $all(&self, $($name: $ty),*) -> Self {
            self.each(stringify!($all), &[], &|x| x.$all($($name),*))
        }

        #[doc = concat!("The [`", stringify!($all), "`](Self::", stringify!($all), ") over some batch axes, which the result lacks. −1 is the last of them.")]
        #[track_caller]
        #[must_use]
        pub fn $some(&self, $($name: $ty,)* axes: impl AsRef<[isize]>) -> Self {
            self.over_batch(stringify!($some), axes.as_ref(), &|x, axes| x.$some($($name,)* axes))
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
    pub fn max_with_indices(&self, axis: isize) -> (Self, Self) {
        (self.max_axes([axis]), self.argmax_axes([axis]))
    }

    /// The least elements along a batch axis, and their positions along it.
    #[track_caller]
    pub fn min_with_indices(&self, axis: isize) -> (Self, Self) {
        (self.min_axes([axis]), self.argmin_axes([axis]))
    }

    #[track_caller]
    fn over_batch(
        &self,
        operation: &'static str,
        axes: &[isize],
        f: &dyn Fn(&DynArray, &[isize]) -> DynArray,
    ) -> Self {
        let axes = self.batch_axes(operation, axes);
        let rest = (0..self.batch.len()).filter(|axis| !axes.contains(axis));
        let batch: Shape = rest.map(|axis| self.batch[axis]).collect();
        let axes: Vec<_> = axes.iter().map(|&axis| axis as isize).collect();
        self.each(operation, &batch, &|x| f(x, &axes))
    }
}
