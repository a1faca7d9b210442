//! Units in types, named units, named quantities and physical constants.
//!
//! An array holds its numbers in SI base units, and its type says which. A [`Named`] unit such as
//! [`KM`] is for getting numbers in and out.
//!
//! ```
//! use covector::units::*;
//!
//! let speed: Velocity = 90.0 * KM / HOUR;
//! assert_eq!(speed.to_string(), "25 m/s");
//! assert_eq!((speed * MINUTE).display_in(KM).to_string(), "1.5 km");
//! ```

pub use crate::array::quantities::*;
pub use crate::array::{ZERO, Zero};
pub use crate::unit::*;
