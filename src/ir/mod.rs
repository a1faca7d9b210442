//! The intermediate representation: flat SSA programs over plain tensors.
//!
//! Nothing here knows about units, structs or devices. Shapes are fixed and trusted: the typed
//! layers check what users pass, and a mismatch at this level is a bug in covector.

mod axes;
mod blocks;
mod builder;
mod collective;
mod control;
mod correlation;
mod data;
mod fault;
mod fourier;
mod host;
mod indexing;
mod journal;
mod linalg;
mod mark;
mod named;
mod norm;
mod order;
mod power;
mod primitive;
mod print;
mod product;
mod program;
mod prune;
mod share;
mod softmax;
mod types;
mod value;
pub(crate) mod verify;
mod windows;

pub(crate) use axes::{Axes, Scoped};
pub(crate) use builder::Builder;
pub(crate) use collective::{Collective, Derivative, network};
#[cfg(feature = "mpi")]
pub(crate) use collective::{Exchange, NETWORK, Network};
pub(crate) use control::{Associative, Call, Loop, Recurrence, Scan, Sweep};
pub(crate) use correlation::{Correlation, Factor};
pub(crate) use data::{Data, Stored, with_element};
pub(crate) use fault::{Fault, Problem};
pub(crate) use fourier::{Fourier, LONGEST_FOURIER};
pub(crate) use host::Host;
pub(crate) use indexing::LONGEST_INDEXED;
pub(crate) use journal::{Journal, exchanged_bytes};
pub(crate) use linalg::{
    CANCELLATION, Decomposition, Factors, Linalg, SINGULAR_MARGIN, Solve, Spectrum, System,
};
pub(crate) use mark::Mark;
pub(crate) use named::{Adaptive, Composite, Custom, Deferred, Named, Role, Rule};
pub(crate) use primitive::{
    Binary, Combine, Compare, Indexing, Primitive, Reduction, Slice, Unary,
};
pub(crate) use program::{Pass, Program, Source, Step, Var};
pub(crate) use types::{DType, Literal, Shape, Type, broadcast_shapes, strides};
pub(crate) use value::{NO_EXPONENT, Operand, Value};
pub(crate) use windows::Slide;

/// The items whose flag is set.
pub(crate) fn kept<T: Clone>(items: &[T], flags: &[bool]) -> Vec<T> {
    items.iter().zip(flags).filter(|(_, keep)| **keep).map(|(item, _)| item.clone()).collect()
}

/// The next of `changed` where a flag is set, and the item of `original` elsewhere.
pub(crate) fn merged<T: Clone>(
    flags: &[bool],
    changed: &mut impl Iterator<Item = T>,
    original: &[T],
) -> Vec<T> {
    let item = |(&flag, own): (&bool, &T)| if flag { changed.next() } else { Some(own.clone()) };
    flags.iter().zip(original).filter_map(item).collect()
}
