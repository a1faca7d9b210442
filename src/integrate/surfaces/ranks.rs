//! `argmax`, `argmin` and a short `argsort` as switches.
//!
//! The first two ask which element equals the extreme, and an equality has no surface to cross. But an element is the
//! greatest just when it is no less than its *rival*, the greatest of the others. A sort compares each pair.

use crate::ir::{Compare, DType, Primitive, Program, Reduction, Step, Value};

/// A longer sort has too many pairs, and its jumps stay [hidden](super::hidden).
const LONGEST_SORT: usize = 16;

/// The same `program`, with each of those as comparisons.
pub(super) fn with_comparisons(program: &Program) -> Program {
    let origins = program.origins();
    Program::build(&program.types_of(&program.inputs), |builder, inputs| {
        program.rewrite(builder, inputs, |step, x| match extreme_in(program, &origins, step) {
            Some((Reduction::Max, axis)) => vec![rivals(x[0], axis).at_most(x[0])],
            Some((_, axis)) => vec![rivals(-x[0], axis).at_most(-x[0])],
            None if step.primitive == Primitive::Argsort && is_short(x[0]) => vec![order(x[0])],
            None => builder.push(step.primitive.clone(), x),
        })
    })
}

pub(super) fn is_ranking(primitive: &Primitive) -> bool {
    is_extreme(primitive) || *primitive == Primitive::Argsort
}

fn is_short(keys: Value) -> bool {
    keys.dtype().is_float() && (2..=LONGEST_SORT).contains(&keys.shape()[keys.rank() - 1])
}

/// The positions that sort the last axis. Each pair is compared once, so that one switch swaps it.
fn order(keys: Value) -> Value {
    let last = keys.rank() - 1;
    let (earlier, later) = (keys.insert_axis(last + 1), keys.insert_axis(last));
    let (i, j) = (earlier.positions(last), later.positions(last + 1));
    let swaps = i.less(j) & later.unless(!i.less(j), f64::INFINITY).precedes(earlier);
    let swaps = swaps.cast(DType::I32);
    let ranks = keys.positions(last) + swaps.sum(&[last + 1]) - swaps.sum(&[last]);
    j.unless(!ranks.insert_axis(last).equal(i), 0.0).max(&[last + 1])
}

fn is_extreme(primitive: &Primitive) -> bool {
    matches!(primitive, Primitive::Reduce(Reduction::Max | Reduction::Min, _))
}

/// The reduction and its axis, if a `step` tests whether floats equal their own extreme.
fn extreme_in(
    program: &Program,
    origins: &[Option<&Step>],
    step: &Step,
) -> Option<(Reduction, usize)> {
    let (Primitive::Compare(Compare::Equal), &[x, spread]) = (&step.primitive, &step.inputs[..])
    else {
        return None;
    };
    let spreading =
        origins[spread.index()].filter(|step| matches!(step.primitive, Primitive::Broadcast(_)))?;
    let (kept, mut source) =
        (&program[spreading.inputs[0]].shape, origins[spreading.inputs[0].index()]?);
    while let Primitive::Reshape(_) = source.primitive {
        source = origins[source.inputs[0].index()]?;
    }
    let Primitive::Reduce(reduction, axes) = &source.primitive else { return None };
    let &[axis] = &axes[..] else { return None };
    let is_own =
        is_extreme(&source.primitive) && source.inputs[0] == x && kept.get(axis) == Some(&1);
    let is_aligned = || (0..kept.len()).all(|i| i == axis || kept[i] == program[x].shape[i]);
    (is_own && is_aligned() && program[x].dtype.is_float()).then_some((*reduction, axis))
}

/// For each element, the greatest of the others along an `axis`.
fn rivals(x: Value, axis: usize) -> Value {
    let leads = x.positions(axis).equal(x.arg_extreme(Reduction::Max, axis).insert_axis(axis));
    let [first, second] =
        [x, x.unless(leads, f64::NEG_INFINITY)].map(|x| x.max(&[axis]).insert_axis(axis));
    leads.select(second, first)
}
