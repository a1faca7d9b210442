//! The rules for the steps that ranks take together. Each gives one such step, whatever is zero or
//! unmapped here, since it may not be so on another rank.

use super::Tangent;
use super::batch::Batched;
use super::jvp::Duals;
use super::tangent::dense;
use crate::ir::{Builder, Collective, Derivative, Pass, Program, Type, Value};
use crate::ir::{kept, merged};

/// A loop that communicates stores this many states at each level of its checkpoints. A budget of bytes
/// would make ranks with states of different sizes recompute different steps.
pub(super) const CHECKPOINTS: usize = 64;

pub(super) fn jvp<'b>(
    builder: &'b Builder,
    collective: &Collective,
    x: &[Value<'b>],
    dx: &[Tangent<'b>],
) -> Duals<'b> {
    let (y, types) = (collective.clone().of(x), Value::types(x));
    let derivative = collective.derived(Derivative::Forward);
    (y, builder.during(Pass::Tangent, || of_floats(builder, derivative, dx, &types)))
}

pub(super) fn transpose<'b>(
    builder: &'b Builder,
    collective: &Collective,
    g: &[Tangent<'b>],
    types: &[Type],
) -> Vec<Tangent<'b>> {
    of_floats(builder, collective.derived(Derivative::Transposed), g, types)
}

fn of_floats<'b>(
    builder: &'b Builder,
    collective: Collective,
    tangents: &[Tangent<'b>],
    types: &[Type],
) -> Vec<Tangent<'b>> {
    let floats = Vec::from_iter(types.iter().map(|ty| ty.dtype.is_float()));
    let results = collective.of(&dense(builder, &kept(tangents, &floats), &kept(types, &floats)));
    let mut results = results.into_iter().map(Tangent::from);
    merged(&floats, &mut results, &vec![Tangent::ZERO; floats.len()])
}

pub(super) fn batch<'b>(
    collective: &Collective,
    operands: &[Batched<'b>],
    size: usize,
) -> Vec<Batched<'b>> {
    Batched::all(&collective.clone().of(&Vec::from_iter(operands.iter().map(|x| x.stacked(size)))))
}

/// The flags of the lanes that run `body`, checked to be those of every rank if it communicates.
///
/// Otherwise a lane would be summed with whatever an idle lane of another rank had borrowed.
pub(super) fn agreed<'b>(operation: &'static str, active: Value<'b>, body: &Program) -> Value<'b> {
    let problem =
        "it communicates, so each row of the `vmap` must choose as it does on every other rank";
    if body.communicates() { active.agreed(operation, problem) } else { active }
}
