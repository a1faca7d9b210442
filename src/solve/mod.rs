//! Fitting, and linear systems.

mod conjugate;
mod least_squares;
mod marquardt;
mod problem;
mod report;
mod triangle;

pub use conjugate::ConjugateGradient;
pub use least_squares::{LeastSquares, least_squares};
pub use report::{Fit, Report, Stop};
