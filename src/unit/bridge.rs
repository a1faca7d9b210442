//! The unit of a `dimensioned::si` quantity, from its typenum exponents.

use super::algebra::{Spell, Unit};
use super::exponent::{Int, Integer};
use dimensioned::tarr;
use dimensioned::typenum::{self, consts::*};

pub trait Exponent {
    type Halves: Integer;
}

macro_rules! exponents {
    ($($n:ty)*) => {$(
        impl Exponent for $n {
            type Halves = Int<{ 2 * <$n as typenum::Integer>::I8 }>;
        }
    )*};
}
exponents!(N12 N11 N10 N9 N8 N7 N6 N5 N4 N3 N2 N1 Z0 P1 P2 P3 P4 P5 P6 P7 P8 P9 P10 P11 P12);

/// A list of exponents in dimensioned's order: m, kg, s, A, K, cd, mol.
pub trait Dimensions {
    type Unit: Unit;
}

impl<M: Exponent, Kg: Exponent, S: Exponent, A: Exponent, K: Exponent, Cd: Exponent, Mol: Exponent>
    Dimensions for tarr![M, Kg, S, A, K, Cd, Mol]
{
    type Unit =
        Spell<(Kg::Halves, M::Halves, S::Halves, A::Halves, K::Halves, Mol::Halves, Cd::Halves)>;
}
