//! Fitting, minimising, root finding, and linear systems.
//!
//! - [`least_squares`] and [`LeastSquares`] fit a model to data, with standard errors.
//! - [`Lbfgs`], [`Adam`] and [`GradientDescent`] minimise any loss.
//! - [`NewtonRaphson`] finds a root, which can be differentiated. [`Bracket`] does so between two numbers.
//! - [`ConjugateGradient`] solves a linear system that is given as a function.

mod asymptote;
mod bracket;
mod conjugate;
mod dense;
mod fit;
mod minimize;
mod monitor;
mod peers;
mod report;
mod root;
mod space;

pub use bracket::{Bracket, BracketedRoot};
pub use conjugate::ConjugateGradient;
pub use fit::{Fit, FitReport, LeastSquares, Noise, Robust, least_squares};
pub use minimize::{Adam, DescentState, GradientDescent, Lbfgs};
pub use monitor::Iteration;
#[cfg(feature = "mpi")]
pub(crate) use peers::Peers;
pub use report::{Report, Solution, Stop};
pub use root::NewtonRaphson;
