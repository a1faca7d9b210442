//! Automatic differentiation in which a value, its tangent and its cotangent have different types.
//!
//! ```
//! use covector::grad;
//! use covector::units::*;
//!
//! let energy = |height: &Length| 2.0 * KG * constants::STANDARD_GRAVITY * height;
//! let force: Force = -grad(energy, &(30.0 * CM));
//! assert_eq!(format!("{force:.1}"), "-19.6 N");
//! ```
//!
//! - [`Array`] holds numbers, with one of the [`units`] in its type.
//! - [`HiType`](macro@HiType) makes a struct of arrays differentiable.
//! - [`grad`], [`jvp`], [`vjp`], [`jacfwd`], [`hessian`], [`vmap`] and [`jit`] transform
//!   functions, and nest in any order.
//! - [`fold`], [`scan`], [`reduce`], [`cond`], [`while_loop`] and their kin are loops and branches
//!   that every transform understands.
//! - [`Tree`] holds arrays under keys that are known at run time.
//! - [`linalg`] factors matrices, [`solve`] fits models, [`integrate`] solves differential equations, and [`io`] reads and
//!   writes files. The modules `plot` and `mpi` come with the features of those names.
//! - [`Device`] chooses where it all runs.

// Shared code has parts that only these features use. The full build still finds what nothing uses.
#![cfg_attr(not(all(feature = "vulkan", feature = "tensorflow")), allow(dead_code))]

// The stock types and the macros name this crate as any other would.
extern crate self as covector;

mod array;
mod autodiff;
mod backend;
mod check;
mod compile;
mod complex;
mod composite;
mod control;
mod custom;
mod dynamic;
mod error;
mod hi;
pub mod integrate;
mod interop;
pub mod io;
mod ir;
pub mod linalg;
#[cfg(feature = "mpi")]
pub mod mpi;
pub mod operator;
mod overload;
#[cfg(feature = "plot")]
pub mod plot;
mod random;
mod routines;
mod run;
pub mod solve;
mod sparsity;
#[cfg(test)]
mod tests;
mod transform;
pub mod tree;
pub mod types;
mod unit;
pub mod units;

pub use array::{
    Alternative, AxisIndex, AxisList, ForeignElement, InUnit, Keep, PlusMinus, ReducedAxes,
    ReducedAxis,
};
pub use array::{Array, Element, Factors, Float, Holds, Integer, Number, Operand, Quantity};
pub use array::{Sliding, concat, einsum, stack};
pub use backend::{Device, KernelProfile, Profile, Usage, find_nan, measure, profile, with_device};
pub use check::{check_associative, check_grads, check_hitype};
pub use complex::{Complex, ComplexOperand};
pub use control::{Along, Segments, associative_scan, reduce, segment_reduce, segment_scan};
pub use control::{checkpoint, cond, fold, fold1, iterate, scan, scan_map, scan1, while_loop};
pub use covector_derive::{HiType, Linear, Lower, Twin, primitive, rule, rules};
pub use custom::{
    HostArguments, HostResults, custom_jvp, custom_vjp, on_host, on_host_differenced,
};
pub use error::{Error, Result, checked};
pub use hi::{Argument, Arrange, Metric, pair, pair_for};
pub use hi::{
    Cotangent, Covariance, Hessian, HiType, Jacobian, Linear, LinearMap, Lower, OneUnit, Rate,
    Scalar, Scaled, Tangent,
};
pub use interop::Twin;
#[doc(no_inline)]
pub use ndarray::s;
pub use overload::{ArrayLike, Operands, Operation, Overload, overload};
pub use random::Key;
pub use run::Leaf;
pub use transform::{Pullback, Pushforward};
pub use transform::{grad, hessian, hvp, jacfwd, jacrev, jit, jvp, linearize, listing};
pub use transform::{stop_gradient, value_and_grad, value_and_grad_aux, vjp, vmap};
#[doc(inline)]
pub use tree::Tree;
pub use {dimensioned, ndarray, num_complex, typenum};

/// What the macros' output uses. It is not part of the public API.
#[doc(hidden)]
pub mod __private {
    pub use crate::custom::{Append, Definition, Lend, Lent, Returned, copy};
    pub use crate::dynamic::{Unitful, UnitfulOperand};
    pub use crate::hi::{InField, Labels, Static, StaticField, other_variant, same_structure};
    pub use crate::interop::Separate;
    pub use crate::overload::{Item, RULES, Registration, RuleKey};
    pub use covector_derive::checked_rule;
    pub use linkme;
    #[cfg(feature = "serde")]
    pub use serde;
}

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../docs/arrays.md")]
#[doc = include_str!("../docs/complex.md")]
#[doc = include_str!("../docs/control.md")]
#[doc = include_str!("../docs/debugging.md")]
#[doc = include_str!("../docs/devices.md")]
#[doc = include_str!("../docs/files.md")]
#[doc = include_str!("../docs/fitting.md")]
#[doc = include_str!("../docs/from-jax.md")]
#[doc = include_str!("../docs/functions.md")]
#[doc = include_str!("../docs/linalg.md")]
#[cfg_attr(feature = "mpi", doc = include_str!("../docs/mpi.md"))]
#[doc = include_str!("../docs/odes.md")]
#[doc = include_str!("../docs/operators.md")]
#[doc = include_str!("../docs/overload.md")]
#[doc = include_str!("../docs/performance.md")]
#[cfg_attr(feature = "plot", doc = include_str!("../docs/plots.md"))]
#[doc = include_str!("../docs/porting.md")]
#[doc = include_str!("../docs/rules.md")]
#[doc = include_str!("../docs/solvers.md")]
#[doc = include_str!("../docs/stock-types.md")]
#[cfg_attr(feature = "tensorflow", doc = include_str!("../docs/tensorflow.md"))]
#[doc = include_str!("../docs/transforms.md")]
#[doc = include_str!("../docs/trees.md")]
#[cfg_attr(feature = "plot", doc = include_str!("../docs/tutorial.md"))]
#[doc = include_str!("../docs/types.md")]
#[doc = include_str!("../README.md")]
mod manual {}
