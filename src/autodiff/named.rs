//! The rules for named calls and for host code.

use super::batch::{Batched, batch_stacked, batch_steps};
use super::jvp::Duals;
use super::tangent::dense;
use super::{Mode, Tangent, adaptive, correlation, custom, linalg, rule};
use crate::error::{Error, Result};
use crate::ir::{Builder, Composite, Deferred, Host, Named, Pass, Primitive, Program, Role};
use crate::ir::{Type, Value};
use std::sync::Arc;

pub(super) fn jvp<'b>(
    builder: &'b Builder,
    named: &Named,
    x: &[Value<'b>],
    dx: &[Tangent<'b>],
    mode: Mode,
) -> Duals<'b> {
    match &named.role {
        Role::Composite(function @ (Composite::Norm | Composite::Direction), axes) => {
            let y = builder.push(Primitive::Named(named.clone()), x);
            (y, vec![builder.during(Pass::Tangent, || radial(*function, axes, x[0], dx[0]))])
        }
        Role::Composite(Composite::Logsumexp, axes) => {
            let y = builder.push(Primitive::Named(named.clone()), x);
            (y, vec![builder.during(Pass::Tangent, || softly_averaged(axes, x[0], dx[0]))])
        }
        Role::Composite(Composite::Softmax, axes) => {
            let y = builder.apply(Primitive::Named(named.clone()), x);
            (vec![y], vec![builder.during(Pass::Tangent, || softmax_tangent(axes[0], y, dx[0]))])
        }
        // The value and the slope stay powers, so that `overload` finds their rules.
        &Role::Composite(Composite::Power(n), _) if n != 0 => {
            let y = builder.push(Primitive::Named(named.clone()), x);
            let dy = builder.during(Pass::Tangent, || match n {
                1 => dx[0],
                2 => dx[0] * (x[0] + x[0]),
                _ => dx[0] * (f64::from(n) * x[0].named_power(n - 1)),
            });
            (y, vec![dy])
        }
        Role::Correlation(form) => {
            let y = builder.push(Primitive::Named(named.clone()), x);
            (y, vec![builder.during(Pass::Tangent, || correlation::tangent(form, x, dx))])
        }
        &Role::Linalg(function) => linalg::jvp(function, named, x, dx),
        Role::Custom(rules) if rules.has_derivative() => {
            custom::jvp(builder, named, rules, x, dx, mode)
        }
        Role::Adaptive(call) => adaptive::jvp(builder, named, call, x, dx, mode),
        // It is linear, and nothing differentiates it by its known operands.
        Role::Deferred(deferred) if !dx[deferred.known..].iter().all(|dx| dx.is_zero()) => {
            let (known, linear) = x.split_at(deferred.known);
            let dx = dense(builder, &dx[known.len()..], &Value::types(linear));
            let dy = builder.push(Primitive::Named(named.clone()), &[known, &dx].concat());
            (named.body.inline(builder, x), dy.into_iter().map(Tangent::from).collect())
        }
        _ => super::jvp(builder, &named.body, x, dx, mode),
    }
}

/// With `r = ‖x‖` and `u = x / r`: `dr = u·dx` and `du = (dx − u·dr) / r`. At the origin `dr` is 0, and `du`
/// is NaN.
fn radial<'b>(function: Composite, axes: &[usize], x: Value<'b>, dx: Tangent<'b>) -> Tangent<'b> {
    let (r, u) = (x.norm(axes), x.direction(axes));
    let total = |terms: Tangent<'b>| terms.map(|terms| terms.sum(axes));
    if function == Composite::Norm {
        return total(dx * u);
    }
    // `du` is the same for any shift of `dx` along `u`. Shifting the tangent of a component that is near 1
    // to zero keeps `1 − u²` from being computed, and from cancelling.
    let spread = |terms| total(terms).view(|sum| sum.restore_axes(axes));
    let dominates = u.full_like(0.75).less(u * u);
    let shift = spread(Tangent::select(dominates, dx / u, Tangent::ZERO));
    let (dx, r) = (Tangent::select(dominates, Tangent::ZERO, dx - shift * u), r.restore_axes(axes));
    (dx - spread(dx * u) * u) / r.unless(r.equal(0.0), f64::NAN)
}

/// The tangent of `logsumexp`: `Σ softmax(x)·dx`.
fn softly_averaged<'b>(axes: &[usize], x: Value<'b>, dx: Tangent<'b>) -> Tangent<'b> {
    let (x, dx, axis) = match *axes {
        [axis] => (x, dx, axis),
        _ => (x.merge_last(axes), dx.view(|dx| dx.merge_last(axes)), x.rank() - axes.len()),
    };
    (dx * x.softmax(axis)).map(|terms| terms.sum(&[axis]))
}

/// `dy = y·(dx − Σ y·dx)`, which is the same for any shift of `dx`. Shifting the tangent of a share that
/// is near 1 to zero keeps `1 − y` from being computed, and from cancelling.
fn softmax_tangent<'b>(axis: usize, y: Value<'b>, dx: Tangent<'b>) -> Tangent<'b> {
    let total = |terms: Tangent<'b>| terms.map(|terms| terms.sum(&[axis]).insert_axis(axis));
    let dominates = y.full_like(0.75).less(y);
    let shift = total(Tangent::select(dominates, dx, Tangent::ZERO));
    let shifted = Tangent::select(dominates, Tangent::ZERO, dx - shift);
    (shifted - total(shifted * y)) * y
}

pub(super) fn host_jvp<'b>(
    builder: &'b Builder,
    host: &Host,
    x: &[Value<'b>],
    dx: &[Tangent<'b>],
) -> Duals<'b> {
    let y = builder.push(Primitive::Host(host.clone()), x);
    let problem = "runs code that has no derivative; call it from a `#[primitive]` that has a \
                   `jvp` or a `vjp` rule";
    let at = builder.source().site;
    let error = Error::NoDerivative { operation: "on_host", problem: problem.into(), at };
    let dy = undefined(builder, &y, dx, error);
    (y, dy)
}

/// Tangents of `y` that are an error, but only if the derivative comes to depend on them.
pub(super) fn undefined<'b>(
    builder: &'b Builder,
    y: &[Value<'b>],
    dx: &[Tangent<'b>],
    error: Error,
) -> Vec<Tangent<'b>> {
    let dx: Vec<_> = dx.iter().filter_map(|dx| dx.value()).collect();
    defer(builder, &[], &dx, &Value::types(y), Err(error))
}

/// Adds a [`Deferred`] step with these `results`.
pub(super) fn defer<'b>(
    builder: &'b Builder,
    known: &[Value<'b>],
    tangents: &[Value<'b>],
    results: &[Type],
    transpose: Result<Program>,
) -> Vec<Tangent<'b>> {
    let operands = [known, tangents].concat();
    let zeros = builder.nested(&Value::types(&operands), |builder, _| {
        results.iter().map(|ty| builder.full(ty, 0.0)).collect()
    });
    let role = Role::Deferred(Arc::new(Deferred { known: known.len(), transpose }));
    let dy = builder.push(Primitive::Named(Named::new(role, zeros)), &operands).into_iter();
    dy.map(|dy| if dy.dtype().is_float() { dy.into() } else { Tangent::ZERO }).collect()
}

/// The error of the first [`Deferred`] step that has one, in a derivative that has been pruned.
pub(crate) fn check_defined(program: &Program) -> Result<()> {
    program.steps.iter().try_for_each(|step| match &step.primitive {
        Primitive::Named(Named { role: Role::Deferred(deferred), .. }) => {
            deferred.transpose.as_ref().map(drop).map_err(Clone::clone)
        }
        other => other.programs().iter().try_for_each(|program| check_defined(program)),
    })
}

pub(super) fn transpose<'b>(
    builder: &'b Builder,
    deferred: &Deferred,
    operands: &[Option<Value<'b>>],
    g: &[Tangent<'b>],
) -> Vec<Tangent<'b>> {
    let rule = deferred.transpose.as_ref().expect("`check_defined` has passed");
    let known: Vec<_> = operands[..deferred.known].iter().flatten().copied().collect();
    let shares = rule::apply(builder, rule, &known, g, Mode::Forward);
    [vec![Tangent::ZERO; known.len()], shares].concat()
}

pub(super) fn batch<'b>(
    builder: &'b Builder,
    named: &Named,
    operands: &[Batched<'b>],
    size: usize,
) -> Vec<Batched<'b>> {
    match &named.role {
        Role::Composite(function, axes) => {
            let axes: Vec<_> = axes.iter().map(|axis| axis + 1).collect();
            Batched::all(&operands[0].value.composite(*function, &axes, |x| {
                batch_stacked(x.builder, &named.body, &Batched::all(&[x]), size)
            }))
        }
        Role::Correlation(form) => Batched::all(&[correlation::batch(form, operands, size)]),
        &Role::Linalg(function) => linalg::batch(function, named, operands, size),
        Role::Custom(rules) => custom::batch(builder, named, rules, operands, size),
        Role::Adaptive(call) => adaptive::batch(builder, named, call, operands, size),
        Role::Deferred(_) => batch_steps(builder, &named.body, operands, size),
    }
}

/// Host code is called once for each row.
pub(super) fn host_batch<'b>(
    builder: &'b Builder,
    host: &Host,
    operands: &[Batched<'b>],
    size: usize,
) -> Vec<Batched<'b>> {
    let all = host.for_each_row(size, Batched::flags(operands));
    Batched::all(&builder.push(Primitive::Host(all), &Batched::values(operands)))
}
