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

use crate::custom::custom_jvp;
use crate::error::{Error, Site, blaming};
use crate::hi::{Floats, Lower, flatten};
use crate::ir::{Custom, Named, Primitive, Program, Role, Rule, Value};
use crate::run::{Closure, Leaf, apply, is_tracing};
use crate::transform::trace_function;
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

/// The result of a `search`, as one step that no derivative enters.
///
/// A `stop_gradient` before the search would not do. A solver around this one may compute that early, and then
/// differentiates by it as by anything else that it captures.
pub(super) fn detached<T: Lower>(
    (name, at): (&'static str, Site),
    search: impl FnOnce() -> T,
) -> T {
    if !is_tracing() {
        return search();
    }
    blaming(at, || {
        let (Closure { program, captured }, layout) =
            trace_function(name, |()| search(), &flatten(&()).0);
        layout.raise(apply(&captured, |builder, operands| {
            let body = builder.nested(&Value::types(operands), |builder, x| {
                program.inline(builder, &Vec::from_iter(x.iter().map(|x| x.stop_gradient(None))))
            });
            // With a rule it stays whole under a derivative. It has no arguments, so nothing runs the rule.
            let forward = Some(Rule::new(|| Ok(Program::build(&[], |_, _| Vec::new()))));
            let role = Role::Custom(Arc::new(Custom { forward, ..Custom::new(name, 0) }));
            builder.push(Primitive::Named(Named::new(role, body)), operands)
        }))
    })
}

/// The `value` that a search found, with the derivatives of a `formula` for it. Only those evaluate the formula, which
/// fails in a lane that could not start.
pub(super) fn with_derivatives_of(value: Leaf, formula: impl FnOnce() -> Leaf) -> Leaf {
    if !is_tracing() {
        return value;
    }
    let part = |both: &Floats, i: usize| Floats(vec![both.0[i].clone()]);
    let both = Floats(vec![value, formula()]);
    custom_jvp(|both| part(both, 0), |_, _, tangents| part(tangents, 1), &both).0.remove(0)
}
