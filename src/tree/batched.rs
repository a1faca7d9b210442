//! A tree's batch operations and arithmetic, for a struct.

use super::{DynOperand, Record, Tree};
use crate::array::{AxisIndex, AxisList};
use crate::error::or_fail;
use ndarray::SliceInfoElem;

macro_rules! forwarded {
    ($($name:ident($($argument:ident: $ty:ty),*);)*) => {$(
        #[doc = concat!("[`Tree::", stringify!($name), "`].")]
        #[track_caller]
        #[must_use]
        fn $name(&self, $($argument: $ty),*) -> Self {
            or_fail(Self::from_tree(&self.to_tree().$name($($argument),*)))
        }
    )*};
}

/// A [`Record`] whose fields share batch axes, and which has the batch operations and the operators of
/// a [`Tree`]. `#[tree(batched)]` derives it.
///
/// An operation that would change a field's unit panics, and names the field.
///
/// ```
/// use covector::tree::{Batched, Record};
/// use covector::units::*;
/// use covector::Array;
///
/// #[derive(Record)]
/// #[tree(batched)]
/// struct Cells {
///     pressure: Pressure,
///     #[tree(features = 1)]
///     wind: Velocity,
/// }
///
/// let cells = Cells { pressure: Array::from([1e5, 9e4]) * PASCAL, wind: Array::ones([2, 3]) * M / S };
/// let second = (&cells * Array::from([1.0, 0.5])).index(1);
/// assert_eq!(format!("{}, {}", second.pressure, second.wind), "45000 Pa, [0.5, 0.5, 0.5] m/s");
/// ```
pub trait Batched: Record {
    /// The lengths of the axes that all fields start with.
    #[track_caller]
    fn batch_shape(&self) -> Vec<usize> {
        self.to_tree().batch_shape().to_vec()
    }

    /// Any function of a tree that keeps its keys and units: `cells.via_tree(|t| t.mean_axes([0]))`.
    #[track_caller]
    #[must_use]
    fn via_tree(&self, f: impl FnOnce(&Tree) -> Tree) -> Self {
        or_fail(Self::from_tree(&f(&self.to_tree())))
    }

    forwarded! {
        index(position: impl AxisIndex);
        index_axis(axis: impl AxisIndex, position: impl AxisIndex);
        slice(parts: impl AsRef<[SliceInfoElem]>);
        mask(mask: impl DynOperand);
        take(axis: impl AxisIndex, indices: impl DynOperand);
        gather(axis: impl AxisIndex, indices: impl DynOperand);
        reshape(batch: impl AsRef<[usize]>);
        insert_axis(axis: impl AxisIndex);
        expand(batch: impl AsRef<[usize]>);
        permute(axes: impl AxisList);
        repeat(times: impl AsRef<[usize]>);
        repeat_interleave(axis: impl AxisIndex, times: impl AsRef<[usize]>);
        pad(widths: impl AsRef<[(usize, usize)]>);
        pad_with(widths: impl AsRef<[(usize, usize)]>, value: impl DynOperand);
    }

    /// [`Tree::concat`].
    #[track_caller]
    fn concat<'s>(axis: impl AxisIndex, parts: impl IntoIterator<Item = &'s Self>) -> Self
    where
        Self: 's,
    {
        let trees = Vec::from_iter(parts.into_iter().map(Self::to_tree));
        or_fail(Self::from_tree(&Tree::concat(axis, &trees)))
    }

    /// [`Tree::stack`].
    #[track_caller]
    fn stack<'s>(axis: impl AxisIndex, parts: impl IntoIterator<Item = &'s Self>) -> Self
    where
        Self: 's,
    {
        let trees = Vec::from_iter(parts.into_iter().map(Self::to_tree));
        or_fail(Self::from_tree(&Tree::stack(axis, &trees)))
    }

    /// [`Tree::split`].
    #[track_caller]
    fn split(&self, axis: impl AxisIndex, lengths: impl AsRef<[usize]>) -> Vec<Self> {
        or_fail(self.to_tree().split(axis, lengths).iter().map(Self::from_tree).collect())
    }
}

/// The operators of a `Batched` struct, which must be implemented in the user's crate. Its generics are
/// `[[parameters,] [bounds,]]`.
#[doc(hidden)]
#[macro_export]
macro_rules! __batched_operators {
    ($Record:ty, $generics:tt) => {
        $crate::__batched_operators!(@for $generics $Record, $Record);
        $crate::__batched_operators!(@for $generics &$Record, $Record);
        $crate::__batched_operators!(@assign $generics $Record, AddAssign add_assign +);
        $crate::__batched_operators!(@assign $generics $Record, SubAssign sub_assign -);
        $crate::__batched_operators!(@assign $generics $Record, MulAssign mul_assign *);
        $crate::__batched_operators!(@assign $generics $Record, DivAssign div_assign /);
        $crate::__batched_operators!(@assign $generics $Record, RemAssign rem_assign %);
    };
    (@for $generics:tt $Self:ty, $Record:ty) => {
        $crate::__batched_operators!(@operand $generics $Self, $Record);
        $crate::__batched_operators!(@binary $generics $Self, $Record, Add add +);
        $crate::__batched_operators!(@binary $generics $Self, $Record, Sub sub -);
        $crate::__batched_operators!(@binary $generics $Self, $Record, Mul mul *);
        $crate::__batched_operators!(@binary $generics $Self, $Record, Div div /);
        $crate::__batched_operators!(@binary $generics $Self, $Record, Rem rem %);
    };
    (@operand [[$($own:tt)*] [$($bounds:tt)*]] $Self:ty, $Record:ty) => {
        impl<$($own)*> $crate::tree::__private::ToSide for $Self where $($bounds)* {
            fn side(&self) -> $crate::tree::__private::Side<'_> {
                <$Record as $crate::tree::Record>::to_tree(self).into()
            }
        }

        impl<$($own)*> ::core::ops::Neg for $Self where $($bounds)* {
            type Output = $Record;
            #[track_caller]
            fn neg(self) -> $Record {
                $crate::__batched_operators!(@back $Record, -<$Record as $crate::tree::Record>::to_tree(&self))
            }
        }
    };
    (@binary $generics:tt $Self:ty, $Record:ty, $Op:ident $op:ident $symbol:tt) => {
        $crate::__batched_operators!(@right $generics $Self, $Record, $Op $op $symbol);
        $crate::__batched_operators!(@left $generics f64, $Self, $Record, $Op $op $symbol);
        $crate::__batched_operators!(@left $generics $crate::Array, $Self, $Record, $Op $op $symbol);
        $crate::__batched_operators!(@left $generics &$crate::Array, $Self, $Record, $Op $op $symbol);
    };
    (@right [[$($own:tt)*] [$($bounds:tt)*]] $Self:ty, $Record:ty, $Op:ident $op:ident $symbol:tt) => {
        impl<$($own)* __R: $crate::tree::TreeOperand> ::core::ops::$Op<__R> for $Self where $($bounds)* {
            type Output = $Record;
            #[track_caller]
            fn $op(self, right: __R) -> $Record {
                $crate::__batched_operators!(@back $Record, <$Record as $crate::tree::Record>::to_tree(&self) $symbol right)
            }
        }
    };
    (@left [[$($own:tt)*] [$($bounds:tt)*]] $Left:ty, $Self:ty, $Record:ty, $Op:ident $op:ident $symbol:tt) => {
        impl<$($own)*> ::core::ops::$Op<$Self> for $Left where $($bounds)* {
            type Output = $Record;
            #[track_caller]
            fn $op(self, right: $Self) -> $Record {
                $crate::__batched_operators!(@back $Record, self $symbol <$Record as $crate::tree::Record>::to_tree(&right))
            }
        }
    };
    (@assign [[$($own:tt)*] [$($bounds:tt)*]] $Record:ty, $Op:ident $op:ident $symbol:tt) => {
        impl<$($own)* __R: $crate::tree::TreeOperand> ::core::ops::$Op<__R> for $Record where $($bounds)* {
            #[track_caller]
            fn $op(&mut self, right: __R) {
                *self = &*self $symbol right;
            }
        }
    };
    (@back $Record:ty, $tree:expr) => {
        match <$Record as $crate::tree::Record>::from_tree(&$tree) {
            ::core::result::Result::Ok(record) => record,
            ::core::result::Result::Err(error) => error.raise(),
        }
    };
}
