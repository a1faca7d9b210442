//! Rerolling: `((a + b) + c) + …` over many small arrays becomes a loop over their stack, in the same
//! order.
//!
//! A kernel has room for only so many operands, so the chain as written would be a row of launches
//! that wait for each other. It is what the gradient of a value that many leaves share comes to.

use crate::compile::{Slot, Target, Threshold};
use crate::ir::{Binary, Loop, Primitive, Program, Sweep, Value};

const LEAST_TERMS: Threshold = Threshold { usual: 64, small: 4 };

/// The program with its long chains rolled up, if it has any.
pub(crate) fn reroll(program: &Program, target: &Target) -> Option<Program> {
    let readers = program.readers();
    // For each sum, the terms that it has so far, and the partial sum that it alone continues.
    let mut chains = vec![(1, None); program.types.len()];
    for step in program.steps.iter().filter(|step| step.primitive == Primitive::Binary(Binary::Add))
    {
        let (first, sum) = (step.inputs[0].index(), step.outputs[0]);
        let continues = readers[first] == 1 && chains[first].0 > 1;
        if (target.bindings_of)(Slot::from(&program[sum])) == 0 {
            chains[sum.index()] =
                if continues { (chains[first].0 + 1, Some(first)) } else { (2, None) };
        }
    }
    let mut deferred = vec![false; program.types.len()];
    for step in program.steps.iter().rev() {
        let sum = step.outputs[0].index();
        if let (terms, Some(partial)) = chains[sum] {
            deferred[partial] = deferred[sum] || terms >= LEAST_TERMS.get();
        }
    }
    if !deferred.contains(&true) {
        return None;
    }

    Some(Program::build(&program.types_of(&program.inputs), |builder, inputs| {
        let mut terms = vec![Vec::new(); program.types.len()];
        program.rewrite(builder, inputs, |step, x| {
            let sum = step.outputs[0].index();
            let partial = chains[sum].1.filter(|&partial| deferred[partial]);
            if partial.is_none() && !deferred[sum] {
                return builder.push(step.primitive.clone(), x);
            }
            // A sum that is put off stands for its first term.
            terms[sum] = partial.map_or(Vec::new(), |partial| std::mem::take(&mut terms[partial]));
            terms[sum].push(x[1].insert_axis(0));
            if deferred[sum] {
                return vec![x[0]];
            }
            let operands =
                Loop { carries: &x[..1], streams: &[Value::concat(&terms[sum], 0)], captured: &[] };
            builder.scan(Sweep::new(terms[sum].len(), false), operands, |_, step| {
                vec![step.carries[0] + step.streams[0]]
            })
        })
    }))
}
