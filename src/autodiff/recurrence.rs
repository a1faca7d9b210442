//! The rules for the linear recurrence. Each gives a recurrence again, so that derivatives of every
//! order stay parallel.

use super::Tangent;
use super::batch::{Batched, batch_states};
use super::jvp::Duals;
use super::tangent::dense;
use crate::ir::{Builder, Pass, Primitive, Recurrence, Sweep, Type, Value};

/// Runs `linear` with these `slopes`, on a `first` state of type `ty` and `terms` that are tangents.
fn on_tangents<'b>(
    builder: &'b Builder,
    linear: &Recurrence,
    ty: &Type,
    first: &[Tangent<'b>],
    slopes: &[Value<'b>],
    terms: &[Tangent<'b>],
) -> Vec<Tangent<'b>> {
    let terms = if terms.iter().all(|term| term.is_zero()) { &[] } else { terms };
    let terms = dense(builder, terms, &vec![ty.stacked(linear.sweep.length); linear.size]);
    let first = dense(builder, first, &vec![ty.clone(); linear.size]);
    builder.recur(linear.sweep, &first, slopes, &terms).into_iter().map(Tangent::from).collect()
}

/// `ds ← a[i]·ds + (da[i]·s[i] + dg[i])`.
pub(super) fn jvp<'b>(
    builder: &'b Builder,
    linear: &Recurrence,
    x: &[Value<'b>],
    dx: &[Tangent<'b>],
) -> Duals<'b> {
    let states = builder.push(Primitive::Recurrence(*linear), x);
    let ((_, slopes, _), (dfirst, dslopes, dterms)) = (linear.split(x), linear.split(dx));
    let term = |i: usize| {
        let row = dslopes.iter().skip(i * linear.size).zip(&states[linear.size..]);
        let own = dterms.get(i).copied().unwrap_or(Tangent::ZERO);
        row.fold(own, |sum, (&da, &s)| sum + da * s)
    };
    let tangents = builder.during(Pass::Tangent, || {
        let terms: Vec<_> = (0..linear.size).map(term).collect();
        on_tangents(builder, linear, &x[0].ty(), dfirst, slopes, &terms)
    });
    (states, tangents)
}

/// The same recurrence from the other end, with each matrix of slopes transposed.
///
/// It starts from the cotangent of the last state, and its terms are those of the others. Its last
/// state is then the first one's cotangent, and its other states are those of the terms.
pub(super) fn transpose<'b>(
    builder: &'b Builder,
    linear: &Recurrence,
    known: &[Option<Value<'b>>],
    state: &Type,
    g: &[Tangent<'b>],
) -> Vec<Tangent<'b>> {
    let (k, (_, slopes, terms)) = (linear.size, linear.split(known));
    let slope = |i: usize| slopes[i % k * k + i / k].expect("it is not linear in its slopes");
    let slopes: Vec<_> = (0..slopes.len()).map(slope).collect();
    let sweep = Sweep { reverse: !linear.sweep.reverse, ..linear.sweep };
    let states =
        on_tangents(builder, &Recurrence { sweep, ..*linear }, state, &g[..k], &slopes, &g[k..]);
    [&states[..k], &vec![Tangent::ZERO; slopes.len()], &states[k..][..terms.len()]].concat()
}

pub(super) fn batch<'b>(
    builder: &'b Builder,
    linear: &Recurrence,
    operands: &[Batched<'b>],
    size: usize,
) -> Vec<Batched<'b>> {
    batch_states(operands, linear.size, size, |x| builder.push(Primitive::Recurrence(*linear), x))
}
