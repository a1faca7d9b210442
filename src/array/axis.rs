//! How users name axes: by any integer, from either end, and with `Keep` to keep a reduced one.

use crate::error::wrong_shape;
use crate::ir::Shape;
use smallvec::SmallVec;

/// An axis, or a position along one: a `usize`, an `isize`, an `i32`, an `i64` or ndarray's `Axis`. A negative one
/// counts from the end, so −1 is the last. This trait is sealed.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an axis; use an integer")]
pub trait AxisIndex: Signed {}
impl<A: Signed> AxisIndex for A {}

pub trait Signed: Copy {
    fn signed(self) -> isize;
}

macro_rules! integers {
    ($($ty:ty),*) => {$(
        impl Signed for $ty {
            fn signed(self) -> isize {
                self.try_into().unwrap_or(isize::MAX)
            }
        }
    )*};
}
integers!(usize, isize, i32, i64);

impl Signed for ndarray::Axis {
    fn signed(self) -> isize {
        self.index().signed()
    }
}

/// Several axes: an array, a slice or a `Vec` of [`AxisIndex`]es. This trait is sealed.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a list of axes, such as `[0, -1]`")]
pub trait AxisList: Listed {}
impl<A: Listed + ?Sized> AxisList for A {}

type List = SmallVec<[isize; 6]>;

pub trait Listed {
    fn listed(&self) -> List;
}

macro_rules! lists {
    ($([$($generics:tt)*] $ty:ty;)*) => {$(
        impl<$($generics)*> Listed for $ty {
            fn listed(&self) -> List {
                self.iter().map(|axis| axis.signed()).collect()
            }
        }
    )*};
    ($($length:literal)*) => {
        lists! {$([] [isize; $length]; [] [i32; $length]; [] [i64; $length]; [] [ndarray::Axis; $length];)*}
    };
}

// Only `usize` has the length 0, so that `[]` needs no type.
lists!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
lists! {
    [const N: usize] [usize; N];
    [A: Signed] [A];
    [A: Signed] Vec<A>;
    [] Shape;
}

impl<A: Listed + ?Sized> Listed for &A {
    fn listed(&self) -> List {
        (**self).listed()
    }
}

/// Axes that a reduction keeps, with length 1, so that its result broadcasts against the array.
///
/// ```
/// use covector::{Array, Keep};
///
/// let x = Array::from([[1.0, 3.0], [2.0, 6.0]]);
/// assert_eq!(&x / x.sum_axis(Keep(-1)), Array::from([[0.25, 0.75], [0.25, 0.75]]));
/// assert_eq!(x.max_axes(Keep([0, 1])).shape(), [1, 1]);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Keep<A>(pub A);

/// An [`AxisIndex`] to reduce along, or one in a [`Keep`]. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an axis; use an integer, or `Keep(axis)`"
)]
pub trait ReducedAxis: OneReduced {}
impl<A: OneReduced> ReducedAxis for A {}

/// An [`AxisList`] to reduce over, or one in a [`Keep`]. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of axes, such as `[0, -1]` or `Keep([0, -1])`"
)]
pub trait ReducedAxes: ManyReduced {}
impl<A: ManyReduced> ReducedAxes for A {}

/// The axes of a reduction, as the user gave them.
#[derive(Clone)]
pub struct Reduced {
    pub(crate) axes: List,
    pub(crate) are_kept: bool,
}

pub trait OneReduced: Copy {
    fn reduced_axis(self) -> Reduced;
}

pub trait ManyReduced {
    fn reduced_axes(&self) -> Reduced;
}

impl<A: Signed> OneReduced for A {
    fn reduced_axis(self) -> Reduced {
        [self.signed()].reduced_axes()
    }
}

impl<A: Signed> OneReduced for Keep<A> {
    fn reduced_axis(self) -> Reduced {
        Keep([self.0.signed()]).reduced_axes()
    }
}

impl<A: Listed> ManyReduced for A {
    fn reduced_axes(&self) -> Reduced {
        Reduced { axes: self.listed(), are_kept: false }
    }
}

impl<A: Listed> ManyReduced for Keep<A> {
    fn reduced_axes(&self) -> Reduced {
        Reduced { axes: self.0.listed(), are_kept: true }
    }
}

impl ManyReduced for Reduced {
    fn reduced_axes(&self) -> Reduced {
        self.clone()
    }
}

impl Reduced {
    pub(crate) fn all(rank: usize) -> Self {
        Self { axes: (0..rank as isize).collect(), are_kept: false }
    }

    /// The axes of `shape` in increasing order, and the shape of the result.
    #[track_caller]
    pub(crate) fn within(
        &self,
        operation: &'static str,
        shape: &[usize],
        noun: &str,
    ) -> (Shape, Shape) {
        let mut axes = resolve_axes(operation, shape, noun, &self.axes);
        axes.sort_unstable();
        let length = |(axis, &length)| match axes.contains(&axis) {
            true => self.are_kept.then_some(1),
            false => Some(length),
        };
        let result = shape.iter().enumerate().filter_map(length).collect();
        (axes, result)
    }
}

/// The position of `axis` among `count` axes, if there is one.
pub(crate) fn position_among(count: usize, axis: isize) -> Option<usize> {
    let position = if axis < 0 { count.checked_add_signed(axis)? } else { axis as usize };
    (position < count).then_some(position)
}

/// Positions in `shape`, each of which must be given once. `noun` is what they are called.
#[track_caller]
pub(crate) fn resolve_axes(
    operation: &'static str,
    shape: &[usize],
    noun: &str,
    axes: &[isize],
) -> Shape {
    let mut resolved = Shape::new();
    for &axis in axes {
        let Some(position) = position_among(shape.len(), axis) else {
            wrong_shape(operation, &[shape], format!("it has no {noun} {axis}"))
        };
        if resolved.contains(&position) {
            wrong_shape(operation, &[shape], format!("{noun} {position} is given twice"));
        }
        resolved.push(position);
    }
    resolved
}

/// The position of an axis that is added to `shape`. It is that of the result, so −1 appends one.
#[track_caller]
pub(crate) fn new_axis(operation: &'static str, shape: &[usize], axis: isize) -> usize {
    match position_among(shape.len() + 1, axis) {
        Some(position) => position,
        None => wrong_shape(operation, &[shape], format!("position {axis} is past its end")),
    }
}
