//! What can stand beside an array in an operation.

use super::{Array, Element, Float, Number};
use crate::error::{Error, fail, or_fail};
use crate::ir::{DType, Data, Literal, Stored, Type, with_element};
use crate::run::{Leaf, Purpose, apply_one};
use crate::unit::{Dimensions, Named, One, Unit, halves};
use dimensioned::si::SI;
use std::panic::Location;

/// Anything with a unit: an array, a number, a [`Named`] unit or constant, an ndarray, or a `dimensioned::si`
/// quantity. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an array, a number or a unit",
    note = "beside floats, write `2.0`, not `2`"
)]
pub trait Quantity: IntoLeaf {
    /// Its unit.
    type Unit: Unit;
}

/// A [`Quantity`] that goes with arrays of `E`: an array or an ndarray of `E`, or a single number. That is an `E`, and
/// for floats also an `f64` or a unit.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be combined with an array of `{E}`",
    note = "arrays of different element types need a `cast`; beside floats, write `2.0`, not `2`"
)]
pub trait Operand<E>: Quantity {}

pub trait IntoLeaf {
    /// Its size in SI base units, if it is a unit that gives bare numbers their meaning.
    fn unit_size(&self) -> Option<f64> {
        None
    }

    #[track_caller]
    fn to_leaf(&self, dtype: DType) -> Leaf;
}

impl<E: Element, U: Unit> IntoLeaf for Array<E, U> {
    fn to_leaf(&self, dtype: DType) -> Leaf {
        #[track_caller]
        fn cast(leaf: &Leaf, dtype: DType, halves_of_unit: [i8; 7]) -> Leaf {
            if dtype == leaf.dtype() {
                return leaf.clone();
            }
            if dtype == DType::F32 && halves_of_unit != halves::<One>() {
                check_range(leaf, &|value| value);
            }
            apply_one([leaf], |[x]| x.checked_cast("cast", dtype))
        }
        cast(&self.leaf, dtype, halves::<U>())
    }
}

impl<E: Element, U: Unit> Quantity for Array<E, U> {
    type Unit = U;
}

impl<E: Element, U: Unit> Operand<E> for Array<E, U> {}

impl<E: Element, U: Unit> IntoLeaf for &Array<E, U> {
    fn to_leaf(&self, dtype: DType) -> Leaf {
        (*self).to_leaf(dtype)
    }
}

impl<E: Element, U: Unit> Quantity for &Array<E, U> {
    type Unit = U;
}

impl<E: Element, U: Unit> Operand<E> for &Array<E, U> {}

macro_rules! units {
    ($([$($generics:tt)*] $ty:ty, $unit:ty, |$own:ident| $value:expr;)*) => {$(
        impl<$($generics)*> IntoLeaf for $ty {
            fn unit_size(&self) -> Option<f64> {
                let $own = self;
                Some($value)
            }

            fn to_leaf(&self, dtype: DType) -> Leaf {
                let $own = self;
                number(dtype, $value)
            }
        }

        impl<$($generics)*> Quantity for $ty {
            type Unit = $unit;
        }

        impl<E: Float, $($generics)*> Operand<E> for $ty {}
    )*};
}

units! {
    [U: Unit] Named<U>, U, |named| named.si_value();
    [V: Float, T: Dimensions] SI<V, T>, T::Unit, |quantity| quantity.value_unsafe.to_f64();
}

impl<N: Number> IntoLeaf for N {
    fn to_leaf(&self, dtype: DType) -> Leaf {
        match N::DTYPE {
            DType::F64 => number(dtype, self.to_f64()),
            DType::F32 => Leaf::filled(&Type::new(dtype, &[]), self.to_f64()),
            _ => Leaf::repeating(Literal::from_integer(dtype, self.to_literal().integer()), &[]),
        }
    }
}

// With one `impl` for all numbers, the unit of a literal is known before its type is.
impl<N: Number> Quantity for N {
    type Unit = One;
}

impl<E: Float> Operand<E> for f64 {}
#[diagnostic::do_not_recommend]
impl Operand<f32> for f32 {}
#[diagnostic::do_not_recommend]
impl Operand<i32> for i32 {}
#[diagnostic::do_not_recommend]
impl Operand<i64> for i64 {}

#[track_caller]
fn number(dtype: DType, value: f64) -> Leaf {
    if dtype == DType::F32 {
        check_fits(value);
    }
    Leaf::filled(&Type::new(dtype, &[]), value)
}

#[track_caller]
pub(crate) fn check_fits(value: f64) {
    if value != 0.0 && value.is_finite() && !(value as f32).is_normal() {
        fail(Error::OutOfRange { value, at: Location::caller() });
    }
}

/// Refuses to make an `f32` quantity whose largest element, `convert`ed, overflows or vanishes.
///
/// Smaller elements may vanish beside it. A traced array has no elements to look at.
#[track_caller]
pub(crate) fn check_range(leaf: &Leaf, convert: &dyn Fn(f64) -> f64) {
    if !leaf.is_traced() {
        let largest = |data: &Data| {
            with_element!(data.dtype(), T => {
                let values = T::view(data).iter().map(|&x| Stored::to_f64(x));
                values.filter(|value| value.is_finite()).map(convert).map(f64::abs).fold(0.0, f64::max)
            })
        };
        check_fits(or_fail(leaf.read(Purpose::Print, Location::caller(), largest)));
    }
}
