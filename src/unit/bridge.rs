//! The unit of a `dimensioned::si` quantity, from its typenum exponents.

use super::algebra::{Spell, Unit};
use super::exponent::{Int, Integer};
use dimensioned::si::SI;
use typenum::consts::*;
use typenum::tarr;

/// A typenum integer from −32 to 32, which can be the exponent of a base unit. This trait is sealed.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a typenum integer from -32 to 32")]
pub trait Exponent: typenum::Integer {
    #[doc(hidden)]
    type Halves: Integer;
}

macro_rules! exponents {
    ($($n:ty)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Exponent for $n {
            type Halves = Int<{ 2 * <$n as typenum::Integer>::I8 }>;
        }
    )*};
}
exponents!(N32 N31 N30 N29 N28 N27 N26 N25 N24 N23 N22 N21 N20 N19 N18 N17 N16 N15 N14 N13 N12 N11);
exponents!(N10 N9 N8 N7 N6 N5 N4 N3 N2 N1 Z0 P1 P2 P3 P4 P5 P6 P7 P8 P9 P10);
exponents!(P11 P12 P13 P14 P15 P16 P17 P18 P19 P20 P21 P22 P23 P24 P25 P26 P27 P28 P29 P30 P31 P32);

/// A `dimensioned::si` quantity, or its list of exponents, which are those of m, kg, s, A, K, cd and mol.
///
/// ```
/// use covector::Array;
/// use covector::dimensioned::si::{self, SI};
/// use covector::units::{Dimensions, Length, UnitOf};
///
/// fn repeated<T: Dimensions>(x: SI<f64, T>, count: usize) -> Array<f64, UnitOf<T>> {
///     Array::from(x).broadcast([count])
/// }
/// let lengths: Length = repeated(2.0 * si::M, 3);
/// assert_eq!(lengths.to_string(), "[2, 2, 2] m");
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not known to be the exponents of a `dimensioned::si` quantity",
    note = "in generic code, add the bound `covector::units::Dimensions`"
)]
pub trait Dimensions {
    /// The same unit, as an array has it.
    type Unit: Unit;
}

/// The unit that matches a `dimensioned::si` quantity, or its typenum exponents.
pub type UnitOf<T> = <T as Dimensions>::Unit;

impl<M: Exponent, Kg: Exponent, S: Exponent, A: Exponent, K: Exponent, Cd: Exponent, Mol: Exponent>
    Dimensions for tarr![M, Kg, S, A, K, Cd, Mol]
{
    type Unit =
        Spell<(Kg::Halves, M::Halves, S::Halves, A::Halves, K::Halves, Mol::Halves, Cd::Halves)>;
}

impl<V, T: Dimensions> Dimensions for SI<V, T> {
    type Unit = T::Unit;
}
