//! Derivatives of a solver's result, from the equations that it satisfies and not from its iterations.
//!
//! Every solver gets its derivatives here. Those of a [minimum] are those of a [root] of the gradient, and those
//! of a root are [linear] solves, whose own derivatives are solves again. So they hold at every order.

mod custom;
pub(super) mod linear;
pub(super) mod minimum;
pub(super) mod root;

pub(super) use custom::with_derivatives;
pub use custom::{custom_linear_solve, custom_root, custom_root_with};

use crate::error::{Error, Site, blaming};
use crate::hi::{Lower, flatten};
use crate::ir::{Custom, Named, Primitive, Role, Rule, Value};
use crate::run::{Leaf, apply, is_tracing};
use std::sync::Arc;

/// The same `value`, which follows from the `causes` in a way that no rule describes. A derivative that needs it
/// is then an error, and not zero.
pub(super) fn without_derivative<T: Lower>(
    (operation, at): (&'static str, Site),
    what: &'static str,
    causes: &[Leaf],
    value: T,
) -> T {
    if !is_tracing() {
        return value;
    }
    let (layout, leaves) = flatten(&value);
    let problem = format!("has no derivative of {what}; use `stop_gradient` to hold that constant");
    let error = Error::NoDerivative { operation, problem, at };
    let forward = Some(Rule::new(move || Err(error.clone())));
    let custom = Custom { forward, ..Custom::new(operation, causes.len()) };
    layout.raise(blaming(at, || {
        apply(causes.iter().chain(&leaves), |builder, operands| {
            let body = builder.nested(&Value::types(operands), |_, x| {
                x[causes.len()..].iter().map(|x| x.stop_gradient(None)).collect()
            });
            builder
                .push(Primitive::Named(Named::new(Role::Custom(Arc::new(custom)), body)), operands)
        })
    }))
}
