//! The methods of real arrays that act on each part alone.

use super::Complex;
use crate::array::{Array, Float, Integer, Sliding, concat, stack};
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
        insert_axis(axis: usize);
        broadcast(shape: impl AsRef<[usize]> as &);
        permute(axes: impl AsRef<[usize]> as &);
        transpose();
        matrix_transpose();
        swap_axes(a: usize, b: usize);
        slice(parts: impl AsRef<[SliceInfoElem]> as &);
        index_axis(axis: usize, index: usize);
        flip(axis: usize);
        roll(axis: usize, shift: isize);
        pad(widths: impl AsRef<[(usize, usize)]> as &);
        tile(times: impl AsRef<[usize]> as &);
        take<I>(axis: usize, indices: &Array<I>);
        take_along_axis<I>(axis: usize, indices: &Array<I>);
        diag();
        diagonal();
        trace();
        sum();
        sum_axis(axis: usize);
        sum_axes(axes: impl AsRef<[usize]> as &);
        mean();
        mean_axis(axis: usize);
        mean_axes(axes: impl AsRef<[usize]> as &);
        cumsum(axis: usize);
        diff(axis: usize);
        mean_pool(size: impl AsRef<[usize]> as &, sliding: &Sliding);
    }

    /// [`Array::slice_axis`] of each part.
    #[track_caller]
    pub fn slice_axis(&self, axis: usize, range: impl Into<ndarray::Slice>) -> Self {
        let range = range.into();
        Self { re: self.re.slice_axis(axis, range), im: self.im.slice_axis(axis, range) }
    }

    /// Joins arrays along an axis that they have.
    #[track_caller]
    pub fn concat<'a>(axis: usize, parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let (re, im): (Vec<_>, Vec<_>) = parts.into_iter().map(|z| (&z.re, &z.im)).unzip();
        Self { re: concat(axis, re), im: concat(axis, im) }
    }

    /// Joins arrays of one shape along a new axis at position `axis`.
    #[track_caller]
    pub fn stack<'a>(axis: usize, parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let (re, im): (Vec<_>, Vec<_>) = parts.into_iter().map(|z| (&z.re, &z.im)).unzip();
        Self { re: stack(axis, re), im: stack(axis, im) }
    }
}
