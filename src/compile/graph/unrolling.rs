//! Unrolling: a loop over a large array, which also sums it on each step, takes several steps in each round:
//!
//! ```text
//! for t: h ← f(h);  s[t] = Σ h    →    for u: h₁ = f(h), h ← f(h₁);  s[2u], s[2u + 1] = Σ h₁, Σ h
//! ```
//!
//! The sums keep such a loop out of a single kernel, so each round reads and writes the array. If no step waits
//! for a sum, those of a round fuse. The gradient of a coefficient that all lanes share has such a loop.

use super::loop_fission::WIDE_STEP;
use crate::compile::Threshold;
use crate::ir::{Primitive, Program, Scan, Step, Value, Var};

/// The steps in a round.
const STEPS: Threshold = Threshold { usual: 4, small: 2 };
/// A shorter loop does not repay the further code.
const LONG_LOOP: Threshold = Threshold { usual: 16, small: 4 };
/// The least terms in a sum of a large array. Fission moves a shorter one out of its loop.
const LONG_SUM: Threshold = Threshold { usual: WIDE_STEP + 1, small: 3 };
/// A body with more operations on large arrays waits for arithmetic, and not for memory.
const MOST_OPERATIONS: usize = 12;

/// `None` if no loop gains by it.
pub(crate) fn unroll_loops(program: &Program) -> Option<Program> {
    let suits = |step: &Step| matches!(&step.primitive, Primitive::Scan(scan) if steps_fuse(scan));
    program.steps.iter().any(suits).then(|| {
        Program::build(&program.types_of(&program.inputs), |builder, inputs| {
            program.rewrite(builder, inputs, |step, x| match &step.primitive {
                Primitive::Scan(scan) if suits(step) => {
                    scan.unrolled(builder, &Value::types(x), STEPS.get()).inline(builder, x)
                }
                primitive => builder.push(primitive.clone(), x),
            })
        })
    })
}

/// Whether the body has long sums and a few maps of a large carry, none of which depends on those sums.
fn steps_fuse(scan: &Scan) -> bool {
    let body = &*scan.body;
    let is_large = |var: &Var| body[*var].len() >= LONG_SUM.get();
    let is_long_sum = |step: &Step| {
        matches!(step.primitive, Primitive::Reduce(..))
            && body[step.inputs[0]].len() >= LONG_SUM.get() * body[step.outputs[0]].len()
    };
    let fuses = |step: &Step| {
        step.primitive.is_elementwise()
            || matches!(step.primitive, Primitive::Reshape(_) | Primitive::Broadcast(_))
            || is_long_sum(step)
    };
    let is_operation = |step: &&Step| !step.primitive.is_view() && step.inputs.iter().any(is_large);
    if scan.sweep.conditional
        || scan.sweep.length < LONG_LOOP.get()
        || !body.inputs[..scan.carries].iter().any(is_large)
        || !body.steps.iter().any(is_long_sum)
        || !body.steps.iter().all(fuses)
        || body.steps.iter().filter(is_operation).count() > MOST_OPERATIONS
    {
        return false;
    }
    let mut follows_sum = vec![false; body.types.len()];
    for _ in 0..STEPS.get() {
        for step in &body.steps {
            follows_sum[step.outputs[0].index()] =
                is_long_sum(step) || step.inputs.iter().any(|var| follows_sum[var.index()]);
        }
        for (before, after) in body.inputs.iter().zip(&body.outputs).take(scan.carries) {
            follows_sum[before.index()] |= follows_sum[after.index()];
        }
    }
    !body
        .steps
        .iter()
        .flat_map(|step| &step.inputs)
        .any(|var| is_large(var) && follows_sum[var.index()])
}
