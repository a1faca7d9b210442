//! Rematerialisation: which arrays to compute again wherever they are read.
//!
//! They are far larger than what they are made from, as a function of all pairs of points is. They
//! cost more to store than to compute again, and may not fit in memory at all.

use super::{UNROLLED_TERMS, stands_alone};
use crate::compile::Threshold;
use crate::ir::{Primitive, Program};

/// A smaller array stays in a cache.
const LARGE: Threshold = Threshold { usual: 1 << 16, small: 9 };
const LEAST_GROWTH: Threshold = Threshold { usual: 16, small: 2 };

/// For each variable, whether it is such an array.
pub(crate) fn rematerialisable(program: &Program) -> Vec<bool> {
    // The largest array in memory that each variable is computed from.
    let mut sources: Vec<_> = program.types.iter().map(|ty| ty.len()).collect();
    for step in &program.steps {
        let result = step.outputs[0];
        let is_stored = match step.primitive {
            Primitive::Reduce(..) => {
                program[step.inputs[0]].len() > UNROLLED_TERMS.get() * program[result].len()
            }
            ref other => other.is_generated() || stands_alone(other),
        };
        if !is_stored {
            let operands = step.inputs.iter().map(|operand| sources[operand.index()]);
            sources[result.index()] = operands.max().unwrap_or(1);
        }
    }
    let lengths = program.types.iter().map(|ty| ty.len());
    lengths
        .zip(sources)
        .map(|(len, source)| len >= LARGE.get() && len / LEAST_GROWTH.get() >= source)
        .collect()
}
