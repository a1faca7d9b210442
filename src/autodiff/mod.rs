//! Derivatives and batching, as rewrites from program to program.
//!
//! Each derivative is written once, as a forward rule. Reverse mode is [`Mode::Reverse`]
//! followed by [`transpose`], for which only the linear primitives need a rule.

mod activity;
mod adaptive;
mod associative;
mod batch;
mod budget;
mod call;
mod checkpoint;
mod collective;
mod correlation;
mod custom;
mod divergence;
mod elementwise;
mod jvp;
mod kinks;
mod linalg;
mod linearity;
mod mark;
mod named;
mod recurrence;
mod rule;
mod scan;
mod slopes;
mod strong_zeros;
mod tables;
mod tangent;
mod transpose;
mod unwind;

pub(crate) use associative::{in_blocks, reduce_then_scan};
pub(crate) use batch::batch;
pub(crate) use budget::sharing_memory;
pub(crate) use divergence::in_lockstep;
pub(crate) use elementwise::lgamma_slope;
pub(crate) use jvp::{Mode, jvp};
pub(crate) use kinks::prepare_kinks;
pub(crate) use named::check_defined;
pub(crate) use slopes::SmallCarry;
pub(crate) use strong_zeros::{applies_slopes, exact, has_derivative, is_unresolved, speculative};
pub(crate) use tangent::Tangent;
pub(crate) use transpose::transpose;
