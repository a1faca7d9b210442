//! Checks that users run on their own functions.

mod associativity;
mod gradients;
mod hi_type;
mod ladder;
mod path;

pub use associativity::check_associative;
pub use gradients::check_grads;
pub use hi_type::check_hitype;

/// The greatest finite magnitude, or 0.
fn largest<'a>(numbers: impl IntoIterator<Item = &'a f64>) -> f64 {
    numbers.into_iter().filter(|x| x.is_finite()).fold(0.0, |most, x| x.abs().max(most))
}
