#![doc = include_str!("../README.md")]

mod array;
mod autodiff;
mod backend;
mod compile;
mod control;
mod error;
mod hi;
mod ir;
mod run;
pub mod solve;
mod transform;
mod unit;
pub mod units;

pub use array::{Array, Element, Float, Operand, Quantity, concat, stack};
pub use backend::{Device, Usage, measure, with_device};
pub use control::{iterate, scan};
pub use covector_derive::HiType;
pub use error::{Error, Result, checked};
pub use hi::{
    Cotangent, Hessian, HiType, Jacobian, Linear, LinearMap, Lower, OneUnit, Rate, Scalar, Scaled,
    Tangent,
};
#[doc(no_inline)]
pub use ndarray::s;
pub use run::Leaf;
pub use transform::{Pullback, Pushforward};
pub use transform::{grad, hessian, hvp, jacfwd, jacrev, jit, jvp, linearize, listing};
pub use transform::{stop_gradient, value_and_grad, value_and_grad_aux, vjp, vmap};
pub use {dimensioned, ndarray};

/// What the derive's output uses. It is not part of the public API.
#[doc(hidden)]
pub mod __private {
    pub use crate::hi::{Static, StaticField, same_structure};
}
