//! Differential equations, integrals and splines, with units, under every transform.
//!
//! - [`rk4`] and [`leapfrog`] take steps of a fixed length, and [`DormandPrince`] chooses its own.
//! - [`Rodas`] does so for stiff equations, and an [`Event`] ends a run or changes its state.
//! - [`trapezoid`] and [`cumulative_trapezoid`] integrate samples, and [`gauss_legendre`] a function.
//! - [`quad`] and [`Quadrature`] integrate a function to a tolerance, also over an infinite range.
//! - [`CubicSpline`] passes smoothly through samples.
//!
//! ```
//! use covector::integrate::DormandPrince;
//! use covector::units::*;
//! use covector::{Array, grad};
//!
//! let times = Array::from([0.0, 2.0]) * S;
//! let left = |lifetime: &Time| {
//!     let solver = DormandPrince::new(1e-9 * COULOMB);
//!     solver.solve(|_, charge| -charge / lifetime, 1.0 * COULOMB, &times).end
//! };
//! assert_eq!(format!("{:.5}", left(&(2.0 * S))), "0.36788 C");
//! assert_eq!(format!("{:.5}", grad(left, 2.0 * S)), "0.18394 A");
//! ```

mod adaptive;
mod bundle;
mod dense;
mod event;
mod fixed;
mod gauss;
mod interval;
mod quadrature;
mod samples;
mod solver;
mod space;
mod spline;
mod surfaces;
mod tangents;
mod tracing;
mod trajectory;
mod trapezoid;
mod vector;

pub use dense::DenseSolution;
pub use event::{Event, EventTrajectory, Occurrences};
pub use fixed::{leapfrog, rk4};
pub use gauss::gauss_legendre;
pub use quadrature::{Integral, Quadrature, quad};
pub use solver::{Dopri5, DormandPrince, Method, Rodas, Rodas5P, Solver};
pub use spline::CubicSpline;
pub use trajectory::{Status, Trajectory, TrajectoryReport};
pub use trapezoid::{cumulative_trapezoid, trapezoid};
