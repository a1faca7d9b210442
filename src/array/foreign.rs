//! ndarray's arrays and dimensioned's quantities: as operands, and converted both ways.

use super::operand::IntoLeaf;
use super::{Array, Element, Float, Operand, Quantity};
use crate::backend::allocation::collected;
use crate::error::{or_fail, wrong_shape};
use crate::ir::{DType, Stored};
use crate::run::{Leaf, Purpose};
use crate::unit::{Dimensions, One, Unit};
use dimensioned::si::SI;
use ndarray::{ArrayBase, ArrayRef, Data, Dimension};
use std::panic::Location;

/// One number as other libraries hold it: an [`Element`], a `dimensioned::si` quantity, or with the feature `uom` one
/// of that crate's. This trait is sealed.
#[diagnostic::on_unimplemented(message = "an array cannot hold `{Self}`")]
pub trait ForeignElement: Sealed {
    /// The type of its number.
    type Element: Element;
    /// Its unit.
    type Unit: Unit;

    #[doc(hidden)]
    fn to_si(&self) -> Self::Element;

    #[doc(hidden)]
    fn from_si(number: Self::Element) -> Self;
}

pub trait Sealed {}
impl<E: Element> Sealed for E {}
impl<E, T> Sealed for SI<E, T> {}

impl<E: Element> ForeignElement for E {
    type Element = E;
    type Unit = One;

    fn to_si(&self) -> E {
        *self
    }

    fn from_si(number: E) -> Self {
        number
    }
}

impl<E: Float, T: Dimensions> ForeignElement for SI<E, T> {
    type Element = E;
    type Unit = T::Unit;

    fn to_si(&self) -> E {
        self.value_unsafe
    }

    fn from_si(number: E) -> Self {
        Self::new(number)
    }
}

/// The array that holds `C`s.
pub(crate) type ArrayOf<C> = Array<<C as ForeignElement>::Element, <C as ForeignElement>::Unit>;

/// The array of `elements`, which are in row-major order.
#[track_caller]
pub(crate) fn from_foreign<'a, C: ForeignElement + 'a>(
    shape: &[usize],
    elements: impl Iterator<Item = &'a C>,
) -> ArrayOf<C> {
    Array::from_vec(shape, or_fail(collected(elements.map(C::to_si)))).retyped()
}

/// The elements in row-major order. It fails unless the array has these `lengths`, where `None` is any.
#[track_caller]
pub(crate) fn to_foreign<C: ForeignElement>(
    array: &ArrayOf<C>,
    lengths: &[Option<usize>],
) -> Vec<C> {
    let fits = |(&own, wanted): (&usize, &Option<usize>)| wanted.is_none_or(|wanted| own == wanted);
    if array.ndim() != lengths.len() || !array.shape().iter().zip(lengths).all(fits) {
        let spelled = lengths.iter().map(|length| length.map_or("_".into(), |n| n.to_string()));
        let problem = format!(
            "the type that it becomes has the shape [{}]",
            Vec::from_iter(spelled).join(", ")
        );
        wrong_shape("from", &[array.shape()], problem);
    }
    let copy = |data: &_| collected(C::Element::view(data).iter().copied().map(C::from_si));
    or_fail(array.leaf.read(Purpose::Compute, Location::caller(), copy).flatten())
}

/// Conversions of a foreign type and of an array, owned or borrowed, from those of borrowed ones.
macro_rules! both_ways {
    (
        [$($generics:tt)*] $Foreign:ty, $Own:ty
        $(, from: |$foreign:ident| $from:expr)? $(, into: |$own:ident| $into:expr)? $(,)?
    ) => {
        both_ways!(@one [$($generics)*] $Foreign, $Own $(, |$foreign| $from)?);
        both_ways!(@one [$($generics)*] $Own, $Foreign $(, |$own| $into)?);
    };
    (@one $generics:tt $From:ty, $To:ty) => {};
    (@one [$($generics:tt)*] $From:ty, $To:ty, |$value:ident| $body:expr) => {
        impl<$($generics)*> From<&$From> for $To {
            #[track_caller]
            fn from($value: &$From) -> Self {
                $body
            }
        }

        impl<$($generics)*> From<$From> for $To {
            #[track_caller]
            fn from(value: $From) -> Self {
                Self::from(&value)
            }
        }
    };
}
#[cfg(any(feature = "nalgebra", feature = "uom"))]
pub(crate) use both_ways;

impl<C: ForeignElement, D: Dimension> From<&ArrayRef<C, D>> for ArrayOf<C> {
    #[track_caller]
    fn from(array: &ArrayRef<C, D>) -> Self {
        from_foreign(array.shape(), array.iter())
    }
}

both_ways! {
    [C: ForeignElement, S: Data<Elem = C>, D: Dimension] ArrayBase<S, D>, ArrayOf<C>,
    from: |array| Self::from(&**array),
}

both_ways! {
    [C: ForeignElement, D: Dimension] ndarray::Array<C, D>, ArrayOf<C>,
    into: |array| {
        let elements = to_foreign(array, &vec![None; D::NDIM.unwrap_or(array.ndim())]);
        let whole = ndarray::ArrayD::from_shape_vec(array.shape(), elements);
        whole.and_then(|whole| whole.into_dimensionality()).expect("its shape was checked")
    },
}

both_ways! {
    [E: Float, T: Dimensions] SI<E, T>, Array<E, T::Unit>,
    from: |quantity| Array::scalar(quantity.value_unsafe).retyped(),
    into: |array| Self::new(array.retyped::<One>().item()),
}

both_ways! {
    [E: Float, S: Data<Elem = E>, D: Dimension, T: Dimensions] SI<ArrayBase<S, D>, T>, Array<E, T::Unit>,
    from: |quantity| Array::<E>::from(&quantity.value_unsafe).retyped(),
}

both_ways! {
    [E: Float, D: Dimension, T: Dimensions] SI<ndarray::Array<E, D>, T>, Array<E, T::Unit>,
    into: |array| Self::new(array.retyped::<One>().into()),
}

/// Each operand is copied into an array, every time that it is used.
macro_rules! operands {
    ($([$($generics:tt)*] $ty:ty, $E:ty, $U:ty, |$own:ident| $borrowed:expr;)*) => {$(
        impl<$($generics)*> IntoLeaf for $ty {
            fn to_leaf(&self, dtype: DType) -> Leaf {
                let $own = self;
                Array::<$E, $U>::from($borrowed).to_leaf(dtype)
            }
        }

        impl<$($generics)*> Quantity for $ty {
            type Unit = $U;
        }

        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Operand<$E> for $ty {}
    )*};
}

operands! {
    [C: ForeignElement, S: Data<Elem = C>, D: Dimension] ArrayBase<S, D>, C::Element, C::Unit, |own| own;
    [C: ForeignElement, S: Data<Elem = C>, D: Dimension] &ArrayBase<S, D>, C::Element, C::Unit, |own| *own;
    [C: ForeignElement, D: Dimension] &ArrayRef<C, D>, C::Element, C::Unit, |own| *own;
    [E: Float, S: Data<Elem = E>, D: Dimension, T: Dimensions] SI<ArrayBase<S, D>, T>, E, T::Unit, |own| own;
    [E: Float, S: Data<Elem = E>, D: Dimension, T: Dimensions] &SI<ArrayBase<S, D>, T>, E, T::Unit, |own| *own;
}
