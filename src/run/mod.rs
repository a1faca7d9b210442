//! Running functions: arrays that are concrete or traced, the stack of traces, and the cache.
//!
//! Outside any trace an operation runs at once, as a small program. Inside one it is recorded,
//! even on concrete operands, so that it can fuse.

mod function;
mod leaf;
mod read;
mod recipe;
mod renew;
mod speculation;
mod trace;

pub(crate) use function::Function;
pub use leaf::Leaf;
pub(crate) use read::Purpose;
pub(crate) use renew::{Failure, renew};
#[cfg(test)]
pub(crate) use speculation::Forms;
pub(crate) use trace::{
    Arguments, Closure, apply, apply_one, is_overloading, is_tracing, is_transforming,
    open_derivatives, trace, untraced,
};
