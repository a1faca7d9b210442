//! What `#[primitive]` expands to. Its rules are plain functions, so they are traced only when a
//! transform asks for them, and may call the primitive itself.

use super::rules::{Signature, closed};
use crate::error::{Error, checked, fail, or_fail, scoped};
use crate::hi::{Cotangent, HiType, Layout, Lower, flatten, same_structure};
use crate::ir::{Custom, Named, Primitive, Program, Role, Rule, Type};
use crate::run::{Closure, apply};
use crate::transform::trace_function;
use std::cell::Cell;
use std::panic::Location;
use std::sync::Arc;

/// A primitive from `X` to `Y`.
#[expect(missing_docs, clippy::type_complexity, reason = "the macro's options have these names")]
pub struct Definition<X: HiType, Y: HiType> {
    pub body: fn(&X) -> Y,
    pub jvp: Option<fn(&X, &Y, &X::Tangent) -> Y::Tangent>,
    pub vjp: Option<fn(&X, &Y, &Cotangent<Y>) -> Cotangent<X>>,
    pub batch: Option<fn(&X) -> Y>,
}

type Tracer<X, Y> = Box<dyn Fn(&Signature<X, Y>) -> Closure + Send + Sync>;

/// A clone, which needs no `Clone`.
pub fn copy<T: Lower>(value: &T) -> T {
    let (layout, leaves) = flatten(value);
    layout.raise(leaves)
}

impl<X: HiType + 'static, Y: HiType + 'static> Definition<X, Y> {
    /// Applies the primitive that has this `name` and `path`.
    #[track_caller]
    pub fn call(self, name: &'static str, path: &'static str, x: &X) -> Y {
        let (at, (x, arguments)) = (Location::caller(), flatten(x));
        let (Closure { program, captured }, y) = trace_function(name, self.body, &x);
        let signature = Arc::new(Signature::<X, Y> { name, at, x, y });
        // The body's constants stay operands, so that they need not be copied into it.
        let constants: Vec<_> = captured.iter().map(|leaf| leaf.ty().clone()).collect();
        let lazy = |trace: Tracer<X, Y>| {
            let (signature, constants) = (signature.clone(), constants.clone());
            Rule::new(move || {
                let rule = closed(checked(|| nested(&signature, || trace(&signature)))?, at)?;
                Ok(ignoring(&rule, signature.x.types.len(), &constants))
            })
        };
        let custom = Custom {
            name,
            path: Some(path),
            meta: Some(Arc::new(signature.x.meta.clone())),
            batch_of: None,
            is_continuous: false,
            arguments: arguments.len(),
            forward: self.jvp.map(|rule| lazy(Box::new(move |s| s.forward(rule)))),
            backward: self.vjp.map(|rule| lazy(Box::new(move |s| s.backward(rule)))),
            batched: self.batch.map(|rule| -> Box<dyn Fn(usize) -> Program + Send + Sync> {
                let signature = signature.clone();
                Box::new(move |size| batched(&signature, rule, size))
            }),
        };
        let named = Primitive::Named(Named::new(Role::Custom(Arc::new(custom)), program));
        let operands = arguments.iter().chain(&captured);
        signature.y.raise(apply(operands, |builder, x| builder.push(named, x)))
    }
}

/// Traces a rule, unless so many are being traced within one another that it will never end.
fn nested<X: Lower, Y: Lower, T>(signature: &Signature<X, Y>, trace: impl FnOnce() -> T) -> T {
    const DEEPEST: usize = 16;
    thread_local! {
        static DEPTH: Cell<usize> = const { Cell::new(0) };
    }
    if DEPTH.get() == DEEPEST {
        let problem = "has a rule that needs itself: it may call the primitive, but not \
                       differentiate or map it as the rule is there to do";
        fail(Error::Argument {
            operation: signature.name,
            problem: problem.into(),
            at: signature.at,
        });
    }
    scoped(&DEPTH, DEPTH.get() + 1, trace)
}

/// `program`, with further inputs of these `types` at `position`, which it does not read.
fn ignoring(program: &Program, position: usize, types: &[Type]) -> Program {
    let mut inputs = program.types_of(&program.inputs);
    inputs.splice(position..position, types.iter().cloned());
    Program::build(&inputs, |builder, x| {
        program.inline(builder, &[&x[..position], &x[position + types.len()..]].concat())
    })
}

/// The batching rule, traced for `size` rows.
fn batched<X: HiType, Y: HiType>(
    signature: &Signature<X, Y>,
    rule: fn(&X) -> Y,
    size: usize,
) -> Program {
    let &Signature { name, at, ref x, ref y } = signature;
    let stacked = |types: &[Type]| types.iter().map(|ty| ty.stacked(size)).collect::<Vec<_>>();
    let rows = Layout { meta: x.meta.clone(), types: stacked(&x.types) };
    let (closure, results) = nested(signature, || trace_function(name, rule, &rows));
    same_structure(name, "a result with", &y.meta, &results.meta);
    if let Some((own, row)) = results.types.iter().zip(stacked(&y.types)).find(|(a, b)| **a != *b) {
        let problem = format!(
            "has a `batch` rule that returned the shape {:?}, where {size} results have {:?}",
            own.shape, row.shape
        );
        fail(Error::Argument { operation: name, problem, at });
    }
    or_fail(closed(closure, at))
}
