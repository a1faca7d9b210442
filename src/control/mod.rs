//! Loops that stay loops under every transform.

mod scan;

pub(crate) use scan::leading_length;
pub use scan::{iterate, scan};
