//! Zero, which is the same in every unit.

use super::operand::IntoLeaf;
use super::{Operand, Quantity};
use crate::ir::{DType, Type};
use crate::run::Leaf;
use crate::unit::{SameUnit, Unit};

/// The type of [`ZERO`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Zero;

/// Zero in whatever unit is needed: to compare with, as a bound, or in a `select`.
///
/// A plain `0.0` would not serve, since the compiler cannot tell it from a `300.0` that lacks its unit.
///
/// ```
/// use covector::Array;
/// use covector::units::*;
///
/// let height = Array::from([-2.0, 3.0]) * M;
/// assert_eq!(height.greater(ZERO).to_vec(), [false, true]);
/// assert_eq!(height.maximum(ZERO).to_string(), "[0, 3] m");
/// ```
pub const ZERO: Zero = Zero;

impl IntoLeaf for Zero {
    fn to_leaf(&self, dtype: DType) -> Leaf {
        Leaf::filled(&Type::new(dtype, &[]), 0.0)
    }
}

/// An [`Operand`] for arrays of `E` whose unit is `U`, or [`ZERO`]. This trait is sealed.
pub trait InUnit<E, U>: IntoLeaf {}
impl<E, U, R: Quantity<Unit: SameUnit<U>> + Operand<E>> InUnit<E, U> for R {}
impl<E, U> InUnit<E, U> for Zero {}

/// One of the two values of a [`select`](crate::Array::select), which agrees in its unit with the `Other`. This
/// trait is sealed.
pub trait Alternative<E, Other>: IntoLeaf {
    /// The unit of both.
    type Unit: Unit;
}

impl<E, A: Quantity + Operand<E>, B: InUnit<E, A::Unit>> Alternative<E, B> for A {
    type Unit = A::Unit;
}

impl<E, B: Operand<E>> Alternative<E, B> for Zero {
    type Unit = B::Unit;
}
