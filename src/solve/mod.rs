//! Fitting, minimising, root finding, and linear systems.
//!
//! - [`least_squares`] and [`LeastSquares`] fit a model to data, with standard errors.
//! - [`Lbfgs`], [`Adam`] and [`GradientDescent`] minimise any loss.
//! - [`NewtonRaphson`] finds a root. [`Bracket`] does so between two numbers.
//! - [`ConjugateGradient`] solves a linear system that is given as a function.
//! - [`custom_root`] and [`custom_linear_solve`] give derivatives to the result of any other solver.
//!
//! A solver's `solve` returns the answer alone, and its `try_solve` an [`Outcome`] with its [`Stops`]. Both work
//! under every transform.

mod asymptote;
mod bounds;
mod bracket;
mod conjugate;
mod dense;
mod driver;
mod fit;
mod implicit;
mod minimize;
mod monitor;
mod outcome;
mod peers;
mod report;
mod root;
mod space;
mod staged;
mod table;
mod unknowns;

pub use bracket::Bracket;
pub use conjugate::ConjugateGradient;
pub use fit::{
    Fit, FitOutcome, FitReport, LeastSquares, Noise, NoiseModel, NoiseOf, Robust, least_squares,
};
pub use implicit::{custom_linear_solve, custom_root, custom_root_with};
pub use minimize::{Adam, DescentState, GradientDescent, Lbfgs};
pub use monitor::Iteration;
pub use outcome::{Outcome, Stops};
#[cfg(feature = "mpi")]
pub(crate) use peers::Peers;
pub use report::{Report, Solution, Stop};
pub use root::NewtonRaphson;
