//! The transforms. Each traces its closure, rewrites the program, and applies the result; under
//! another trace that records it instead of running it, so they nest in any order.

mod chart;
mod first_order;
mod halves;
mod jacobian;
mod jit;
mod linearize;
mod vmap;

pub(crate) use chart::Chart;
pub use first_order::{grad, jvp, stop_gradient, value_and_grad, value_and_grad_aux};
pub use jacobian::{hessian, hvp, jacfwd, jacrev};
pub(crate) use jit::{Jit, trace_function};
pub use jit::{jit, listing};
pub(crate) use linearize::both_ways;
pub use linearize::{Pullback, Pushforward, linearize, vjp};
pub use vmap::vmap;
