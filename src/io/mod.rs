//! Reading and writing tables, arrays and whole values.
//!
//! | module | holds | units |
//! |---|---|---|
//! | [`csv`] | columns of numbers and text | in the header |
//! | [`safetensors`] | any [`HiType`](trait@crate::HiType) | in the metadata |
//! | [`npy`], [`npz`] | NumPy's arrays, one or several | none |
//! | [`cfl`] | BART's complex arrays | none |
//!
//! A file that is there already is replaced only once the new one is whole, and never if it is
//! read-only. Whatever is wrong with a file is an [`Error::File`](crate::Error::File).

pub mod cfl;
mod contents;
pub mod csv;
mod elements;
pub(crate) mod file;
pub mod npy;
pub mod npz;
mod numbers;
mod numpy;
pub mod safetensors;

pub use crate::hi::{predates_validation, validated};
