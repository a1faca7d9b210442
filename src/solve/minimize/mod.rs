//! Minimising a loss from its gradient.
//!
//! The methods differ in their steps alone. They all see the loss as a [`landscape`], and they all
//! leave it to [`verdict`] to say whether they have arrived.

mod descent;
mod landscape;
mod lbfgs;
mod state;
mod verdict;

pub use descent::{Adam, GradientDescent};
pub use lbfgs::Lbfgs;
pub use state::DescentState;
