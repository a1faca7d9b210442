//! One computation on several processes or machines, through MPI. It needs the feature `mpi`.
//!
//! [`run`] gives each process, or *rank*, a [`World`], whose sums and broadcasts work under every
//! transform. [`World::data_parallel`] differentiates a loss whose data are spread over the ranks, and
//! [`LeastSquares::across`](crate::solve::LeastSquares::across) fits them.
//!
//! ```
//! use covector::units::*;
//! use covector::{Array, grad, mpi};
//!
//! mpi::run(|world| {
//!     let seen = Array::from([1.0, 2.0]) * M;
//!     let misfit = |x: &Length| (x - &seen).square().sum();
//!     let slope: Length = grad(|x| world.data_parallel(misfit, x), &(2.0 * M));
//!     assert_eq!(slope.value_in(M).item(), 2.0 * world.size() as f64);
//!     Ok(())
//! });
//! ```

mod fit;
mod job;
mod meeting;
mod structure;
mod transport;
mod world;

pub use job::run;
pub use world::World;
