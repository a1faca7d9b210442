//! How a fit or a minimisation runs inside a program.
//!
//! A small problem is first given to a damped Newton iteration in the program itself, whose [lanes] run side by
//! side. That vouches only for a plain, well-conditioned minimum. Every other lane goes to the method that runs
//! outside transforms, as a step on the host. So the verdicts are the same everywhere.

pub(super) mod lanes;

use super::space::refuse;
use crate::array::Array;
use crate::backend::allocation::copy_of;
use crate::error::{Error, Site, checked, or_fail};
use crate::hi::{Lower, flatten};
use crate::ir::{DType, Data, Host, Primitive, Program};
use crate::run::{Leaf, Purpose, apply, is_tracing, untraced};
use crate::transform::stop_gradient;
use std::hash::Hash;

/// `run(operands)`, which depends on nothing else but `key` and may read its arrays, as a step of the program.
///
/// Its result has the layout of `quick`, and is `quick` itself in the lanes that are not `needed`.
pub(super) fn on_host<A: Lower, R: Lower>(
    at: Site,
    key: impl Eq + Hash + Send + Sync + 'static,
    (quick, needed): (R, Array<bool>),
    operands: &A,
    run: impl Fn(&A) -> R + Send + Sync + 'static,
) -> R {
    if !is_tracing() {
        return run(&super::space::concrete("solve", at, operands));
    }
    let ((given, leaves), (results, quick)) = (flatten(&stop_gradient(operands)), flatten(&quick));
    let key = (key, given.clone());
    let step = move |arrays: Vec<Data>| {
        let leaves =
            arrays.into_iter().zip(&given.types).map(|(x, ty)| Leaf::from_data(&ty.shape, x));
        let results = checked(|| untraced(|| flatten(&run(&given.raise(leaves))).1))?;
        results.iter().map(|y| y.read(Purpose::Compute, at, copy_of).flatten()).collect()
    };
    let host = Primitive::Host(Host::new(&results.types, step).keyed(key).gated());
    results.raise(apply(
        [needed.leaf()].into_iter().chain(&leaves).chain(&quick),
        |builder, values| {
            let (operands, quick) = values.split_at(1 + leaves.len());
            let slow = builder.push(host, operands).into_iter().zip(quick);
            slow.map(|(slow, &quick)| operands[0].select(slow, quick)).collect()
        },
    ))
}

/// Refuses a function that all ranks must call together, since one lane may need more calls than another.
pub(super) fn check_private(operation: &'static str, at: Site, program: &Program) {
    if program.communicates() && is_tracing() {
        refuse(operation, at, "cannot exchange with other ranks inside a transform");
    }
}

/// The result of the first evaluation, unless the data of one lane made a matrix singular. A wrong index or
/// argument is still an error.
pub(super) fn unless_singular<T>(f: impl FnOnce() -> T) -> Option<T> {
    match checked(f) {
        Err(Error::Singular { .. } | Error::NotPositiveDefinite { .. }) => None,
        outcome => Some(or_fail(outcome)),
    }
}

pub(super) fn in_double(number: &Leaf) -> Array {
    Array::from_leaf(apply([number], |_, x| vec![x[0].cast(DType::F64)]).remove(0))
}
