//! The total of a rematerialised matrix becomes the total of its rows' totals:
//!
//! ```text
//! Σᵢⱼ f(x[i], y[j])   →   Σᵢ (Σⱼ f(x[i], y[j]))
//! ```
//!
//! Those can share a kernel with the sums along rows that its gradient has.

use crate::compile::fuse::rematerialisation::rematerialisable;
use crate::ir::{Primitive, Program, Step};

pub(crate) fn sum_by_rows(program: &Program) -> Option<Program> {
    let is_rematerialisable = rematerialisable(program);
    let is_total = |step: &Step| {
        matches!(&step.primitive, Primitive::Reduce(_, axes) if axes.len() == 2)
            && is_rematerialisable[step.inputs[0].index()]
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
