//! `argmax` and `argmin` as switches.
//!
//! They ask which element equals the extreme, and an equality has no surface to cross. But an element is the greatest
//! just when it is no less than its *rival*, the greatest of the others.

use crate::ir::{Compare, Primitive, Program, Reduction, Step, Value};

/// The same `program`, with each such equality as a comparison of rivals.
pub(super) fn with_rivals(program: &Program) -> Program {
    let origins = program.origins();
    Program::build(&program.types_of(&program.inputs), |builder, inputs| {
        program.rewrite(builder, inputs, |step, x| match extreme_in(program, &origins, step) {
            Some((Reduction::Max, axis)) => vec![rivals(x[0], axis).at_most(x[0])],
            Some((_, axis)) => vec![rivals(-x[0], axis).at_most(-x[0])],
            None => builder.push(step.primitive.clone(), x),
        })
    })
}

pub(super) fn is_extreme(primitive: &Primitive) -> bool {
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
