//! Functions of plain arrays that capture nothing.
//!
//! A solver traces the user's typed closures into these. It is then compiled once for all types, and can run
//! as a step of another program, long after the closures are gone.

use crate::backend::is_finding_nan;
use crate::custom::closed;
use crate::error::{Site, blaming, or_fail};
use crate::ir::{Program, Type};
use crate::run::{Arguments, Function, Leaf, apply, is_tracing, trace};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Staged {
    pub program: Program,
    function: Cached<Arc<Function>>,
}

impl Staged {
    pub fn new(program: Program) -> Self {
        Self { program, function: Cached::default() }
    }

    /// Records `f` on arrays of these `types`. Whatever it captures is written into the program.
    pub fn trace(
        name: &'static str,
        at: Site,
        types: &[Type],
        f: impl FnOnce(&[Leaf]) -> Vec<Leaf>,
    ) -> Self {
        let (closure, ()) = blaming(at, || trace(name, Arguments::Unknown, types, |x| (f(&x), ())));
        Self::new(or_fail(closed(closure, at)))
    }

    pub fn call<'a>(&self, operands: impl IntoIterator<Item = &'a Leaf>) -> Vec<Leaf> {
        let operands = Vec::from_iter(operands);
        if is_tracing() || is_finding_nan() || operands.iter().any(|x| x.is_traced()) {
            return apply(operands, |builder, x| self.program.inline(builder, x));
        }
        or_fail(self.function.get(|| Function::of(self.program.clone())).call(operands))
    }

    pub fn inputs(&self) -> Vec<Type> {
        self.program.types_of(&self.program.inputs)
    }

    pub fn outputs(&self) -> Vec<Type> {
        self.program.types_of(&self.program.outputs)
    }
}

/// A value that follows from the other fields of its owner, and so is no part of the owner's identity.
pub(super) struct Cached<T>(OnceLock<T>);

impl<T> Cached<T> {
    pub fn get(&self, make: impl FnOnce() -> T) -> &T {
        self.0.get_or_init(make)
    }
}

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> PartialEq for Cached<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Cached<T> {}

impl<T> Hash for Cached<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl<T> std::fmt::Debug for Cached<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Cached")
    }
}

pub(super) fn types_of(leaves: &[Leaf]) -> Vec<Type> {
    leaves.iter().map(|leaf| leaf.ty().clone()).collect()
}

pub(super) fn filled(types: &[Type], value: f64) -> Vec<Leaf> {
    types.iter().map(|ty| Leaf::filled(ty, value)).collect()
}
