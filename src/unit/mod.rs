//! Units in types, named units and physical constants. Users see them through `crate::units`.

mod algebra;
mod bridge;
pub mod constants;
mod exponent;
mod named;
mod runtime;
mod si;
mod symbol;

pub use algebra::{Amperes, Candelas, Kelvins, Kilograms, Metres, Moles, Seconds, Si};
pub use algebra::{Dimensionless, Inverse, One, Pow, Product, Quotient, SameUnit, Sqrt, Unit};
pub(crate) use algebra::{assert_valid, halves};
pub(crate) use bridge::Dimensions;
pub(crate) use exponent::{Int, Integer};
pub use named::Named;
pub use runtime::{IntoUnit, RuntimeUnit};
pub use si::*;
use symbol::symbol;
