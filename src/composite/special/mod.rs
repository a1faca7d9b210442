//! Special functions, as polynomial fits on a few ranges.
//!
//! The derivative of a fit is less accurate than the fit. So a function of one argument is a named call
//! whose derivative is a closed form in such functions again, which holds at every order.

mod bessel;
mod error_function;
mod gamma;
mod incomplete_gamma;

pub(crate) use bessel::Bessel;
pub(crate) use error_function::{erfc, erfcx};
pub(crate) use gamma::{digamma, gamma};
pub(crate) use incomplete_gamma::Tail;

use super::coefficients::ByWidth;
use crate::ir::{Custom, DType, Named, Primitive, Program, Role, Rule, Value};
use std::sync::Arc;

/// `y = function(x)`, element by element, whose derivative is `slope(x, y)`.
fn with_slope<'b>(
    name: &'static str,
    x: Value<'b>,
    function: impl for<'c> FnOnce(Value<'c>) -> Value<'c>,
    slope: impl for<'c> Fn(Value<'c>, Value<'c>) -> Value<'c> + Send + Sync + 'static,
) -> Value<'b> {
    with_slopes(name, [x], |[x]| function(x), move |[x], y| [slope(x, y)])
}

/// The same for several `arguments` of one shape, with the derivative by each.
fn with_slopes<'b, const N: usize>(
    name: &'static str,
    arguments: [Value<'b>; N],
    function: impl for<'c> FnOnce([Value<'c>; N]) -> Value<'c>,
    slopes: impl for<'c> Fn([Value<'c>; N], Value<'c>) -> [Value<'c>; N] + Send + Sync + 'static,
) -> Value<'b> {
    let (builder, ty) = (arguments[0].builder, arguments[0].ty());
    let (rule_inputs, source) = (vec![ty; 2 * N + 1], builder.source());
    let rule = Rule::new(move || {
        Ok(Program::build(&rule_inputs, |builder, inputs| {
            let (x, y, dx) = (std::array::from_fn(|i| inputs[i]), inputs[N], &inputs[N + 1..]);
            builder.at(source, || {
                let terms = dx.iter().zip(slopes(x, y)).map(|(&dx, slope)| dx * slope);
                Vec::from_iter(terms.reduce(|sum, term| sum + term))
            })
        }))
    });
    let custom = Custom { forward: Some(rule), is_continuous: true, ..Custom::new(name, N) };
    let body = builder
        .nested(&Value::types(&arguments), |_, x| vec![function(std::array::from_fn(|i| x[i]))]);
    builder.apply(Primitive::Named(Named::new(Role::Custom(Arc::new(custom)), body)), &arguments)
}

/// The choice that suits the precision of `x`.
fn by_width<T>(x: Value, single: T, double: T) -> T {
    if x.dtype() == DType::F32 { single } else { double }
}

/// `Σ coefficients[k] · xᵏ`.
fn polynomial<'b>(x: Value<'b>, coefficients: &[f64]) -> Value<'b> {
    let (&last, others) = coefficients.split_last().expect("it has a term");
    others.iter().rev().fold(x.full_like(last), |sum, &coefficient| sum * x + coefficient)
}

/// A fit at `u`, which is from 0 to 1. Its table has the coefficients of the powers of `2u − 1`.
fn fitted<'b>(fit: &ByWidth, u: Value<'b>) -> Value<'b> {
    polynomial(2.0 * u - 1.0, by_width(u, fit.single, fit.double))
}

/// `y`, but NaN where the function is `undefined`. Its derivatives are NaN there too.
fn nan_where<'b>(undefined: Value<'b>, y: Value<'b>) -> Value<'b> {
    y * y.full_like(1.0).unless(undefined, f64::NAN)
}

fn factorial(n: usize) -> f64 {
    (1..=n).map(|k| k as f64).product()
}
