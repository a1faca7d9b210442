//! Out of a unit, into another element type, and onto the host.

use super::operand::IntoLeaf;
use super::operators::binary;
use super::{Array, Element, Float, Number};
use crate::backend::allocation::copied;
use crate::error::{or_fail, wrong_shape};
use crate::ir::Binary;
use crate::run::Purpose;
use crate::unit::{Dimensionless, Named, One, Unit, halves};
use ndarray::ArrayD;
use std::panic::Location;

/// An element type for quantities in `U`: a float for any unit, and an integer for plain numbers.
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "an array of `{Self}` cannot have the unit `{U}`",
    note = "integers are plain numbers: choose a unit first, as in `x.value_in(KM)`; booleans come from comparisons"
)]
pub trait Holds<U>: Number + Sealed<U> {}
impl<F: Float, U> Holds<U> for F {}
impl Holds<One> for i32 {}
impl Holds<One> for i64 {}

pub trait Sealed<U> {}
impl<E: Number, U> Sealed<U> for E {}

impl<E: Element, U: Unit> Array<E, U> {
    /// The elements, in row-major order.
    ///
    /// # Panics
    /// Under `jit`, under `vmap` or in a loop, if the array depends on the argument; under a
    /// derivative, if it is differentiated. Read [`stop_gradient`](crate::stop_gradient) of it.
    #[track_caller]
    pub fn to_vec(&self) -> Vec<E>
    where
        U: Dimensionless,
    {
        let copy = |data: &_| copied(E::view(data));
        or_fail(self.leaf.read(Purpose::Compute, Location::caller(), copy).flatten())
    }

    /// The only element. It panics if there are more, and as [`to_vec`](Self::to_vec) does.
    #[track_caller]
    pub fn item(&self) -> E
    where
        U: Dimensionless,
    {
        if self.len() != 1 {
            wrong_shape("item", &[self.shape()], "it must have exactly one element");
        }
        self.to_vec()[0]
    }

    /// A copy, in standard layout. It panics as [`to_vec`](Self::to_vec) does.
    #[track_caller]
    pub fn to_ndarray(&self) -> ArrayD<E>
    where
        U: Dimensionless,
    {
        ArrayD::from_shape_vec(self.shape(), self.to_vec())
            .expect("as many elements as the shape has")
    }

    /// The same values as `F`. Booleans become 0 and 1, and a float is rounded towards zero to
    /// become an integer. Derivatives pass between floats.
    ///
    /// # Panics
    /// If this has a unit and is not traced, and its largest element is outside the range of `F`;
    /// or if `F` is an integer type that cannot hold an element.
    #[track_caller]
    pub fn cast<F: Holds<U>>(&self) -> Array<F, U> {
        Array::from_leaf(self.to_leaf(F::DTYPE))
    }
}

impl<E: Float, U: Unit> Array<E, U> {
    /// The plain number of `unit`s in each element. Derivatives pass through.
    #[track_caller]
    pub fn value_in(&self, unit: Named<U>) -> Array<E> {
        if unit.si_value() == 1.0 {
            self.retyped()
        } else {
            binary("value_in", Binary::Div, self, &unit)
        }
    }

    /// Respells the unit in generic code, where the compiler cannot see that `U·V/V` is `U`.
    ///
    /// If the units differ after all, the build fails (though `cargo check` does not notice).
    pub fn simplify<V: Unit>(&self) -> Array<E, V> {
        const {
            let (from, to) = (halves::<U>(), halves::<V>());
            let mut base = 0;
            while base < from.len() {
                assert!(from[base] == to[base], "`simplify` cannot change a unit");
                base += 1;
            }
        }
        self.retyped()
    }
}

impl<E: Float, U: Unit> From<Named<U>> for Array<E, U> {
    #[track_caller]
    fn from(named: Named<U>) -> Self {
        Self::from_leaf(named.to_leaf(E::DTYPE))
    }
}
