//! A closure with a rule of its own. Both may borrow, so the rule is traced at once.

use super::rules::Signature;
use crate::hi::{Cotangent, HiType, flatten};
use crate::ir::{Custom, Named, Primitive, Program, Role, Rule, Type};
use crate::run::{Closure, Leaf, apply, is_tracing};
use crate::transform::trace_function;
use std::panic::Location;
use std::sync::Arc;

/// `f(x)`, whose derivative along a tangent `dx` is `rule(x, y, dx)`, where `y` is that result.
///
/// Reverse mode transposes the rule, which must then be linear in `dx`. Higher derivatives are those
/// of the rule. Both closures may capture anything, but it is an error to differentiate by something
/// that `f` captures: pass that in `x`.
///
/// ```
/// use covector::{Array, custom_jvp, grad};
///
/// let straight_through = |x: &Array| custom_jvp(Array::round, |_, _, dx| dx.clone(), x);
/// assert_eq!(grad(|x| straight_through(x).square(), &Array::scalar(2.6)).item(), 6.0);
/// ```
#[track_caller]
pub fn custom_jvp<X: HiType, Y: HiType>(
    f: impl FnOnce(&X) -> Y,
    rule: impl FnOnce(&X, &Y, &X::Tangent) -> Y::Tangent,
    x: &X,
) -> Y {
    call("custom_jvp", f, x, |signature| [Some(signature.forward(rule)), None])
}

/// `f(x)`, whose gradient is `rule(x, y, gy)`, where `gy` is the gradient at the result `y`.
///
/// The rule is written for a plain-number loss, and serves a loss of any unit. Forward mode
/// transposes it, so it must then be linear in `gy`. The rest is as for [`custom_jvp`].
///
/// ```
/// use covector::{Array, custom_vjp, grad};
///
/// let clipped = |x: &Array| custom_vjp(Array::clone, |_, _, g| g.clamp(-1.0, 1.0), x);
/// assert_eq!(grad(|x| 5.0 * clipped(x), &Array::scalar(2.0)).item(), 1.0);
/// ```
#[track_caller]
pub fn custom_vjp<X: HiType, Y: HiType>(
    f: impl FnOnce(&X) -> Y,
    rule: impl FnOnce(&X, &Y, &Cotangent<Y>) -> Cotangent<X>,
    x: &X,
) -> Y {
    call("custom_vjp", f, x, |signature| [None, Some(signature.backward(rule))])
}

/// [`custom_jvp`] and [`custom_vjp`] at once, so that neither rule need be seen to be linear.
#[track_caller]
pub(crate) fn custom_rules<X: HiType, Y: HiType>(
    name: &'static str,
    f: impl FnOnce(&X) -> Y,
    forward: impl FnOnce(&X, &Y, &X::Tangent) -> Y::Tangent,
    backward: impl FnOnce(&X, &Y, &Cotangent<Y>) -> Cotangent<X>,
    x: &X,
) -> Y {
    call(name, f, x, |signature| {
        [signature.forward(forward), signature.backward(backward)].map(Some)
    })
}

/// The forward rule and the backward one.
type Rules = [Option<Closure>; 2];

#[track_caller]
fn call<X: HiType, Y: HiType>(
    name: &'static str,
    f: impl FnOnce(&X) -> Y,
    x: &X,
    rules: impl FnOnce(&Signature<X, Y>) -> Rules,
) -> Y {
    let (x, arguments) = flatten(x);
    let (body, y) = trace_function(name, f, &x);
    let signature = Signature { name, at: Location::caller(), x, y };
    signature.y.raise(match is_tracing() {
        true => record(name, &arguments, &body, rules(&signature)),
        false => apply(arguments.iter().chain(&body.captured), |builder, operands| {
            body.program.inline(builder, operands)
        }),
    })
}

/// The step's operands are the arguments, what the body captures, and what each rule captures.
#[track_caller]
fn record(name: &'static str, arguments: &[Leaf], body: &Closure, rules: Rules) -> Vec<Leaf> {
    let mut operands = [arguments, &body.captured].concat();
    operands.extend(rules.iter().flatten().flat_map(|rule| rule.captured.iter().cloned()));
    let types: Vec<Type> = operands.iter().map(|leaf| leaf.ty().clone()).collect();
    let (n, used) = (arguments.len(), body.program.inputs.len());
    let mut first = used;
    let mut over_operands = |rule: Closure| {
        let own = &rule.program.inputs[n..rule.program.inputs.len() - rule.captured.len()];
        let inputs = [types.clone(), rule.program.types_of(own)].concat();
        let program = Program::build(&inputs, |builder, x| {
            // A zero that is seen to be one keeps the rule linear.
            let captured =
                rule.captured.iter().zip(&x[first..]).map(|(leaf, &x)| match leaf.uniform() {
                    Some(literal) if literal.is(0.0) => x.full_like(0.0),
                    _ => x,
                });
            let given = x[..n].iter().chain(&x[types.len()..]).copied();
            rule.program.inline(builder, &given.chain(captured).collect::<Vec<_>>())
        });
        first += rule.captured.len();
        Rule::new(move || Ok(program.clone()))
    };
    let [forward, backward] = rules.map(|rule| rule.map(&mut over_operands));
    let custom = Custom { forward, backward, ..Custom::new(name, n) };
    apply(&operands, |builder, operands| {
        let body = builder.nested(&types, |builder, x| body.program.inline(builder, &x[..used]));
        builder.push(Primitive::Named(Named::new(Role::Custom(Arc::new(custom)), body)), operands)
    })
}
