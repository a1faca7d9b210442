//! Other libraries' types: their differentiable twins, their conversions, and serde.

#[cfg(feature = "nalgebra")]
mod nalgebra;
#[cfg(feature = "serde")]
mod serde;
mod twin;
#[cfg(feature = "uom")]
mod uom;

pub use twin::{Separate, Twin};
