//! Checks that users run on their own functions.

mod associativity;
mod gradients;
mod ladder;

pub use associativity::check_associative;
pub use gradients::check_grads;

use crate::backend::Data;
use crate::error::{Result, Site};
use crate::hi::{Lower, flatten};
use crate::run::Purpose;

/// The elements of each array of `value`.
fn numbers(value: &impl Lower, at: Site) -> Result<Vec<Vec<f64>>> {
    flatten(value).1.iter().map(|leaf| leaf.read(Purpose::Compute, at, Data::to_f64s)).collect()
}

/// The greatest finite magnitude, or 0.
fn largest<'a>(numbers: impl IntoIterator<Item = &'a f64>) -> f64 {
    numbers.into_iter().filter(|x| x.is_finite()).fold(0.0, |most, x| x.abs().max(most))
}
