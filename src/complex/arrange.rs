//! The methods of real arrays that act on each part alone.

use super::Complex;
use crate::array::{
    Array, AxisIndex, AxisList, Float, Integer, ReducedAxes, ReducedAxis, Sliding, concat, stack,
};
use crate::unit::Unit;
use ndarray::SliceInfoElem;

/// An argument that is marked `&` is lent to each call.
macro_rules! on_each_part {
    ($($method:ident $(<$I:ident>)? ($($name:ident: $ty:ty $(as $lent:tt)?),*);)*) => {$(
        #[doc = concat!("[`Array::", stringify!($method), "`] of each part.")]
        #[track_caller]
        pub fn $method$(<$I: Integer>)?(&self, $($name: $ty),*) -> Self {
            Self { re: self.re.$method($($($lent)? $name),*), im: self.im.$method($($($lent)? $name),*) }
        }
    )*};
}

impl<E: Float, U: Unit> Complex<Array<E, U>> {
    on_each_part! {
        reshape(shape: impl AsRef<[usize]> as &);
        flatten();
        insert_axis(axis: impl AxisIndex);
        broadcast(shape: impl AsRef<[usize]> as &);
        permute(axes: impl AxisList as &);
        transpose();
        matrix_transpose();
        swap_axes(a: impl AxisIndex, b: impl AxisIndex);
        slice(parts: impl AsRef<[SliceInfoElem]> as &);
        index_axis(axis: impl AxisIndex, index: impl AxisIndex);
        flip(axis: impl AxisIndex);
        roll(axis: impl AxisIndex, shift: isize);
        pad(widths: impl AsRef<[(usize, usize)]> as &);
        tile(times: impl AsRef<[usize]> as &);
        take<I>(axis: impl AxisIndex, indices: &Array<I>);
        take_along_axis<I>(axis: impl AxisIndex, indices: &Array<I>);
        diag();
        diagonal();
        trace();
        sum();
        sum_axis(axis: impl ReducedAxis);
        mean();
        mean_axis(axis: impl ReducedAxis);
        cumsum(axis: impl AxisIndex);
        diff(axis: impl AxisIndex);
        mean_pool(size: impl AsRef<[usize]> as &, sliding: &Sliding);
    }

    /// [`Array::sum_axes`] of each part.
    #[track_caller]
    pub fn sum_axes(&self, axes: impl ReducedAxes) -> Self {
        Self { re: self.re.sum_axes(axes.reduced_axes()), im: self.im.sum_axes(axes) }
    }

    /// [`Array::mean_axes`] of each part.
    #[track_caller]
    pub fn mean_axes(&self, axes: impl ReducedAxes) -> Self {
        Self { re: self.re.mean_axes(axes.reduced_axes()), im: self.im.mean_axes(axes) }
    }

    /// [`Array::slice_axis`] of each part.
    #[track_caller]
    pub fn slice_axis(&self, axis: impl AxisIndex, range: impl Into<ndarray::Slice>) -> Self {
        let range = range.into();
        Self { re: self.re.slice_axis(axis, range), im: self.im.slice_axis(axis, range) }
    }

    /// Joins arrays along an axis that they have.
    #[track_caller]
    pub fn concat<'a>(axis: impl AxisIndex, parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let (re, im): (Vec<_>, Vec<_>) = parts.into_iter().map(|z| (&z.re, &z.im)).unzip();
        Self { re: concat(axis, re), im: concat(axis, im) }
    }

    /// Joins arrays of one shape along a new axis at position `axis`.
    #[track_caller]
    pub fn stack<'a>(axis: impl AxisIndex, parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let (re, im): (Vec<_>, Vec<_>) = parts.into_iter().map(|z| (&z.re, &z.im)).unzip();
        Self { re: stack(axis, re), im: stack(axis, im) }
    }
}
