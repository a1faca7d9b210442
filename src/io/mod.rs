//! Reading and writing arrays.

pub mod cfl;
mod file;

pub(crate) use file::{Input, Refusal, suffixed};
