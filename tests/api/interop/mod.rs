//! Types of other libraries, and code that was written for them.

mod differences;
mod foreign;
#[cfg(feature = "nalgebra")]
mod nalgebra;
#[cfg(feature = "serde")]
mod serde;
mod twin;
#[cfg(feature = "uom")]
mod uom;
