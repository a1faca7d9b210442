//! Units in types, named units and physical constants. Users see them through `crate::units`.

mod algebra;
mod bridge;
pub mod constants;
mod exponent;
mod named;
mod runtime;
mod si;
mod symbol;

pub(crate) use algebra::halves;
pub use algebra::{Amperes, Candelas, Kelvins, Kilograms, Metres, Moles, Seconds, Si};
pub use algebra::{
    Cbrt, Dimensionless, Inverse, One, Pow, Product, Quotient, SameUnit, Sqrt, Unit,
};
pub use bridge::{Dimensions, Exponent, UnitOf};
pub(crate) use exponent::{Int, Integer};
pub use named::Named;
pub(crate) use runtime::Label;
pub use runtime::{IntoUnit, RuntimeUnit};
pub use si::*;
use symbol::symbol;
