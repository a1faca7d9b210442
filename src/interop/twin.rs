//! The differentiable counterpart of a type that holds plain numbers.

use crate::array::foreign::{ArrayOf, from_foreign, to_foreign};
use crate::array::{Array, Float, ForeignElement};
use crate::complex::Complex;
use crate::error::wrong_shape;
use crate::hi::{HiType, for_tuples};
use crate::unit::{Dimensions, Unit};
use dimensioned::si::SI;
use ndarray::Dimension;
use std::fmt::Debug;

/// A type of plain numbers that has a differentiable twin, made of arrays. [`Twin`](macro@crate::Twin) derives it.
///
/// | type | its twin |
/// |---|---|
/// | `f64`, `f32`, or a quantity of dimensioned or uom | a scalar array, with the unit |
/// | a `Vec`, a `[T; N]`, an ndarray or a nalgebra matrix of those; `si::Meter<Array1<f64>>` | one array |
/// | a complex number, or an ndarray of them | a [`Complex`] |
/// | a list, a tuple or an `Option` of anything else | the same, of twins |
/// | an integer, a `bool`, text or an [`Array`] | itself |
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no differentiable twin",
    note = "put `#[derive(Twin)]` on it, or mark a field that is not differentiated `#[hi(static)]`"
)]
pub trait Twin: Sized {
    /// The same numbers, as arrays.
    type Twin: Value;

    #[doc(hidden)]
    type Lists: Lists<Self>;

    /// A copy, as arrays.
    #[track_caller]
    fn twin(&self) -> Self::Twin;

    /// A copy of the numbers of `twin`.
    ///
    /// # Panics
    /// If an array has a shape that this type cannot hold, and as [`Array::to_vec`] does.
    #[track_caller]
    fn from_twin(twin: &Self::Twin) -> Self;
}

pub trait Value: HiType + Clone + Debug + PartialEq {}
impl<T: HiType + Clone + Debug + PartialEq> Value for T {}

/// The twins of lists of `T`.
pub trait Lists<T> {
    type Vec: Value;
    type Fixed<const N: usize>: Value;
    /// The same for lists of `[T; N]`.
    type Nested<const N: usize>: Lists<[T; N]>;

    fn of_vec(items: &[T]) -> Self::Vec;
    fn of_fixed<const N: usize>(items: &[T; N]) -> Self::Fixed<N>;
    #[track_caller]
    fn to_vec(twin: &Self::Vec) -> Vec<T>;
    #[track_caller]
    fn to_fixed<const N: usize>(twin: &Self::Fixed<N>) -> [T; N];
}

/// A list's twin is a list of twins.
pub enum Separate {}

impl<T: Twin> Lists<T> for Separate {
    type Vec = Vec<T::Twin>;
    type Fixed<const N: usize> = [T::Twin; N];
    type Nested<const N: usize> = Self;

    fn of_vec(items: &[T]) -> Self::Vec {
        items.iter().map(T::twin).collect()
    }

    fn of_fixed<const N: usize>(items: &[T; N]) -> Self::Fixed<N> {
        items.each_ref().map(T::twin)
    }

    fn to_vec(twin: &Self::Vec) -> Vec<T> {
        twin.iter().map(T::from_twin).collect()
    }

    fn to_fixed<const N: usize>(twin: &Self::Fixed<N>) -> [T; N] {
        twin.each_ref().map(T::from_twin)
    }
}

/// A list's twin is one array.
pub enum Stacked {}

/// Numbers in a shape that their type fixes: one, or a `[T; N]` of blocks.
pub trait Block {
    type Number: ForeignElement<Element: Float>;
    fn shape() -> Vec<usize>;
    fn numbers(&self) -> impl Iterator<Item = &Self::Number>;
    fn take(numbers: &mut impl Iterator<Item = Self::Number>) -> Self;
}

impl<C: ForeignElement<Element: Float>> Block for C {
    type Number = C;

    fn shape() -> Vec<usize> {
        Vec::new()
    }

    fn numbers(&self) -> impl Iterator<Item = &C> {
        std::iter::once(self)
    }

    fn take(numbers: &mut impl Iterator<Item = C>) -> C {
        numbers.next().expect("the shape was checked")
    }
}

impl<B: Block, const N: usize> Block for [B; N] {
    type Number = B::Number;

    fn shape() -> Vec<usize> {
        [vec![N], B::shape()].concat()
    }

    fn numbers(&self) -> impl Iterator<Item = &B::Number> {
        self.iter().flat_map(B::numbers)
    }

    fn take(numbers: &mut impl Iterator<Item = B::Number>) -> Self {
        std::array::from_fn(|_| B::take(numbers))
    }
}

impl<B: Block> Lists<B> for Stacked {
    type Vec = ArrayOf<B::Number>;
    type Fixed<const N: usize> = ArrayOf<B::Number>;
    type Nested<const N: usize> = Self;

    fn of_vec(items: &[B]) -> Self::Vec {
        from_foreign(&[vec![items.len()], B::shape()].concat(), items.iter().flat_map(B::numbers))
    }

    fn of_fixed<const N: usize>(items: &[B; N]) -> Self::Vec {
        Self::of_vec(items)
    }

    fn to_vec(twin: &Self::Vec) -> Vec<B> {
        let lengths = Vec::from_iter([None].into_iter().chain(B::shape().into_iter().map(Some)));
        let numbers = &mut to_foreign(twin, &lengths).into_iter();
        (0..twin.shape()[0]).map(|_| B::take(numbers)).collect()
    }

    fn to_fixed<const N: usize>(twin: &Self::Vec) -> [B; N] {
        let lengths = Vec::from_iter(<[B; N]>::shape().into_iter().map(Some));
        Block::take(&mut to_foreign(twin, &lengths).into_iter())
    }
}

/// `Twin` for types, from the twin of each, how its lists are held, and the two conversions.
macro_rules! twins {
    ($([$($generics:tt)*] $ty:ty => $Twin:ty, $Lists:ty, |$own:ident| $to:expr, |$twin:ident| $from:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $crate::interop::Twin for $ty {
            type Twin = $Twin;
            type Lists = $Lists;

            fn twin(&self) -> Self::Twin {
                let $own = self;
                $to
            }

            fn from_twin($twin: &Self::Twin) -> Self {
                $from
            }
        }
    )*};
}
#[cfg(any(feature = "nalgebra", feature = "uom"))]
pub(super) use twins;

twins! {
    [F: Float] F => Array<F>, Stacked, |x| Array::scalar(*x), |twin| twin.item();
    [F: Float, T: Dimensions] SI<F, T> => Array<F, T::Unit>, Stacked, |x| x.into(), |twin| twin.into();
    [F: Float, D: Dimension, T: Dimensions] SI<ndarray::Array<F, D>, T> => Array<F, T::Unit>, Separate,
        |x| x.into(), |twin| twin.into();
    [F: Float] num_complex::Complex<F> => Complex<Array<F>>, Separate, |z| (*z).into(), |twin| twin.item();
    [F: Float, D: Dimension] ndarray::Array<num_complex::Complex<F>, D> => Complex<Array<F>>, Separate,
        |z| z.view().into(),
        |twin| match twin.to_ndarray().into_dimensionality() {
            Ok(array) => array,
            Err(_) => wrong_shape("from", &[twin.shape()], "the type that it becomes has another number of axes"),
        };
    [F: Float, U: Unit] Array<F, U> => Self, Separate, |x| x.clone(), |twin| twin.clone();
    [T: Twin] Vec<T> => <T::Lists as Lists<T>>::Vec, Separate,
        |list| T::Lists::of_vec(list), |twin| T::Lists::to_vec(twin);
    [T: Twin, const N: usize] [T; N] => <T::Lists as Lists<T>>::Fixed<N>, <T::Lists as Lists<T>>::Nested<N>,
        |list| T::Lists::of_fixed(list), |twin| T::Lists::to_fixed(twin);
    [T: Twin] Option<T> => Option<T::Twin>, Separate,
        |option| option.as_ref().map(T::twin), |twin| twin.as_ref().map(T::from_twin);
}

impl<C: ForeignElement, D: Dimension> Twin for ndarray::Array<C, D>
where
    ArrayOf<C>: Value,
{
    type Twin = ArrayOf<C>;
    type Lists = Separate;

    fn twin(&self) -> Self::Twin {
        self.into()
    }

    fn from_twin(twin: &Self::Twin) -> Self {
        twin.into()
    }
}

macro_rules! inert {
    ($($ty:ty),*) => {
        twins! {$([] $ty => Self, Separate, |x| Clone::clone(x), |twin| Clone::clone(twin);)*}
    };
}
inert!(bool, char, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, String, &'static str);

macro_rules! tuples {
    ($(($($T:ident $i:tt),*))*) => {
        #[allow(clippy::unused_unit)]
        const _: () = {
            twins! {$(
                [$($T: Twin),*] ($($T,)*) => ($($T::Twin,)*), Separate,
                    |_all| ($(_all.$i.twin(),)*), |_twins| ($($T::from_twin(&_twins.$i),)*);
            )*}
        };
    };
}
for_tuples!(tuples);
