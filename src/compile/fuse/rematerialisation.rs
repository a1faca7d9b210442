//! Arrays that are far larger than what they are made from, such as a function of all pairs of points.
//!
//! They cost more to store than to compute again, and may not fit in memory at all.

use super::{UNROLLED_TERMS, stands_alone};
use crate::ir::{Primitive, Program, Step};

/// A smaller array stays in a cache.
const LARGE: usize = 1 << 16;
const LEAST_GROWTH: usize = 16;

/// For each variable, whether it is spread.
pub(crate) fn spread(program: &Program) -> Vec<bool> {
    // The largest array in memory that each variable is computed from.
    let mut sources: Vec<_> = program.types.iter().map(|ty| ty.len()).collect();
    for step in &program.steps {
        let result = step.outputs[0];
        let is_stored = match step.primitive {
            Primitive::Reduce(..) => {
                program[step.inputs[0]].len() > UNROLLED_TERMS * program[result].len()
            }
            ref other => other.is_generated() || stands_alone(other),
        };
        if !is_stored {
            let operands = step.inputs.iter().map(|operand| sources[operand.index()]);
            sources[result.index()] = operands.max().unwrap_or(1);
        }
    }
    let lengths = program.types.iter().map(|ty| ty.len());
    lengths.zip(sources).map(|(len, source)| len >= LARGE && len / LEAST_GROWTH >= source).collect()
}

/// The total of a spread matrix becomes that of its rows' totals. Those can share a kernel with the
/// sums along rows that its gradient has.
pub(crate) fn by_rows(program: &Program) -> Option<Program> {
    let spread = spread(program);
    let is_total = |step: &Step| {
        matches!(&step.primitive, Primitive::Reduce(_, axes) if axes.len() == 2)
            && spread[step.inputs[0].index()]
    };
    program.steps.iter().any(is_total).then(|| {
        Program::build(&program.types_of(&program.inputs), |builder, inputs| {
            program.rewrite(builder, inputs, |step, x| match &step.primitive {
                Primitive::Reduce(reduction, axes) if is_total(step) => {
                    vec![x[0].reduce(*reduction, &axes[1..]).reduce(*reduction, &axes[..1])]
                }
                primitive => builder.push(primitive.clone(), x),
            })
        })
    })
}
