//! The intermediate representation: flat SSA programs over plain tensors.
//!
//! Nothing here knows about units, structs or devices. Shapes are fixed and trusted: the typed
//! layers check what users pass, and a mismatch at this level is a bug in covector.

mod builder;
mod primitive;
mod print;
mod product;
mod program;
mod prune;
mod types;
mod value;

pub(crate) use builder::{Builder, Loop};
pub(crate) use primitive::{Binary, Compare, Primitive, Scan, Slice, Sweep, Unary};
pub(crate) use program::{Program, Step, Var};
pub(crate) use types::{DType, Literal, Shape, Type, broadcast_shapes, strides};
pub(crate) use value::Value;

/// The items whose flag is set.
pub(crate) fn kept<T: Clone>(items: &[T], flags: &[bool]) -> Vec<T> {
    items.iter().zip(flags).filter(|(_, keep)| **keep).map(|(item, _)| item.clone()).collect()
}
