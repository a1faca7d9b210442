//! Minimising a loss from its gradient.
//!
//! The methods differ in their steps alone. They all see the loss as an [`objective`], and they all
//! leave it to [`convergence`] to say whether they have arrived.

mod convergence;
mod descent;
mod hessian;
mod lbfgs;
mod objective;
mod quasi_newton;
mod search;
mod state;
mod traced;

pub use descent::{Adam, GradientDescent};
pub use lbfgs::Lbfgs;
pub use state::DescentState;
