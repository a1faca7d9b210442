//! Copy insertion: whatever needs a buffer of its own gets one.
//!
//! That is each first carry of a loop, which the loop overwrites, and each output that is also an
//! input, a last carry or an earlier output. A copy is a reshape to the same shape, so nothing may
//! simplify the program afterwards.

use crate::compile::Target;
use crate::ir::{Builder, Loop, Primitive, Program, Value, Var};
use rustc_hash::FxHashSet;

pub(crate) fn insert_copies(program: &Program, _: &Target) -> Option<Program> {
    Some(Program::build(&program.types_of(&program.inputs), |builder, inputs| {
        with_copies(builder, program, inputs)
    }))
}

fn with_copies<'b>(
    builder: &'b Builder,
    program: &Program,
    inputs: &[Value<'b>],
) -> Vec<Value<'b>> {
    let copy = |x: &Value<'b>| builder.apply(Primitive::Reshape(x.shape()), &[*x]);
    let mut placed: FxHashSet<Var> = inputs.iter().map(|value| value.var).collect();
    let outputs = program.rewrite(builder, inputs, |step, x| match &step.primitive {
        Primitive::Scan(scan) => {
            let (carries, streams, captured) = scan.split(x);
            let carries = &carries.iter().map(copy).collect::<Vec<_>>();
            let results =
                builder.scan(scan.sweep, Loop { carries, streams, captured }, |b, arguments| {
                    with_copies(b, &scan.body, &arguments.all())
                });
            placed.extend(results[..scan.carries].iter().map(|value| value.var));
            results
        }
        Primitive::Call(call) => {
            let (predicate, arguments) = call.split(x);
            builder.call(predicate, arguments, |number, builder, arguments| {
                with_copies(builder, &call.branches[number], arguments)
            })
        }
        primitive => builder.push(primitive.clone(), x),
    });
    outputs.iter().map(|x| if placed.insert(x.var) { *x } else { copy(x) }).collect()
}
