//! Branches and short loops as straight-line code, so that the steps inside them can be examined one by one.

use crate::ir::{Builder, Primitive, Program, Value};

/// A loop of up to this many steps is written out.
const LONGEST_LOOP: usize = 64;

/// `program`, with both sides of each branch and all steps of each short loop that holds a check, or a primitive
/// that `is_sought`.
pub(super) fn written_out(program: &Program, is_sought: fn(&Primitive) -> bool) -> Program {
    Program::build(&program.types_of(&program.inputs), |builder, inputs| {
        copy(builder, program, inputs, is_sought, None)
    })
}

/// The checks count only if the branches around them are `taken`.
fn copy<'b>(
    builder: &'b Builder,
    program: &Program,
    inputs: &[Value<'b>],
    is_sought: fn(&Primitive) -> bool,
    taken: Option<Value<'b>>,
) -> Vec<Value<'b>> {
    let matters = |inner: &Primitive| is_sought(inner) || matches!(inner, Primitive::Check(_));
    program.rewrite(builder, inputs, |step, x| {
        let primitive = &step.primitive;
        let opens = can_run_anywhere(primitive)
            && primitive.programs().iter().any(|inner| inner.contains(&matters));
        match (primitive, taken) {
            (Primitive::Check(_), Some(taken)) => {
                builder.push(primitive.clone(), &[x[0] & taken, x[1], x[2]])
            }
            (Primitive::Scan(scan), _) if opens && is_short_loop(primitive) => {
                scan.written_out(x, |x| copy(builder, &scan.body, x, is_sought, taken))
            }
            (Primitive::Call(call), _) if opens => {
                let (&[condition], arguments) = call.split(x) else {
                    return copy(builder, &call.branches[0], x, is_sought, taken);
                };
                let [then, otherwise] = [(0, condition), (1, !condition)].map(|(number, holds)| {
                    let taken = taken.map_or(holds, |taken| taken & holds);
                    copy(builder, &call.branches[number], arguments, is_sought, Some(taken))
                });
                then.into_iter().zip(otherwise).map(|(a, b)| condition.select(a, b)).collect()
            }
            _ => builder.push(primitive.clone(), x),
        }
    })
}

fn is_short_loop(primitive: &Primitive) -> bool {
    matches!(primitive, Primitive::Scan(scan)
        if !scan.sweep.conditional && (1..=LONGEST_LOOP).contains(&scan.sweep.length))
}

/// Whether a step is safe on any operands, once [`written_out`] has masked its checks.
fn can_run_anywhere(primitive: &Primitive) -> bool {
    let steps = || primitive.programs().iter().flat_map(|inner| &inner.steps);
    match primitive {
        Primitive::Check(_) => true,
        _ if matches!(primitive, Primitive::Call(_)) || is_short_loop(primitive) => {
            steps().all(|step| can_run_anywhere(&step.primitive))
        }
        _ => !primitive.is_fallible(),
    }
}
