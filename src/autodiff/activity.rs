//! Activity analysis: which values may have tangents, found without building them.
//!
//! It follows each result of a branch and each carry of a loop by itself. Tangents pass through floats alone,
//! so a value that only decides a `cond` gives none to its results.

use crate::ir::{Mark, Primitive, Program, Scan, Step};
use rustc_hash::FxHashMap;
use std::convert::Infallible;

/// For each operand of a loop, whether it may have a tangent on some step, given which have one at first.
pub(super) fn active_operands(scan: &Scan, mut is_active: Vec<bool>) -> Vec<bool> {
    Analysis::default().scan(scan, &mut is_active);
    is_active
}

/// An inner loop goes on from what it has found before, or the time would be exponential in the depth.
#[derive(Default)]
struct Analysis {
    operands: FxHashMap<*const Step, Vec<bool>>,
}

impl Analysis {
    /// Adds to the active `operands` until they are a fixed point, and returns the same for the results.
    fn scan(&mut self, scan: &Scan, operands: &mut [bool]) -> Vec<bool> {
        loop {
            let mut results = self.program(&scan.body, operands);
            let is_fixed = (0..scan.carries).all(|i| results[i] <= operands[i]);
            join(operands, &results[..scan.carries]);
            if is_fixed {
                join(&mut results, &operands[..scan.carries]);
                return results;
            }
        }
    }

    fn program(&mut self, program: &Program, inputs: &[bool]) -> Vec<bool> {
        let mut rule = |step: &Step, operands: &[bool]| match &step.primitive {
            _ if !operands.contains(&true) => vec![false; step.outputs.len()],
            Primitive::StopGradient { .. } => vec![false],
            Primitive::Mark(Mark::Singular { .. } | Mark::Cosine) => vec![true],
            Primitive::Mark(_) => vec![operands[0]],
            Primitive::Scan(scan) => {
                let key = std::ptr::from_ref(step);
                let mut known = self.operands.remove(&key).unwrap_or_else(|| operands.to_vec());
                join(&mut known, operands);
                let results = self.scan(scan, &mut known);
                self.operands.insert(key, known);
                results
            }
            Primitive::Call(call) => {
                let mut results = vec![false; step.outputs.len()];
                for branch in &call.branches {
                    join(&mut results, &self.program(branch, call.split(operands).1));
                }
                results
            }
            _ => step.outputs.iter().map(|&var| program[var].dtype.is_float()).collect(),
        };
        let Ok(outputs) =
            program.try_interpret(inputs, |step, x| Ok::<_, Infallible>(rule(step, x)));
        outputs
    }
}

fn join(flags: &mut [bool], more: &[bool]) {
    flags.iter_mut().zip(more).for_each(|(flag, more)| *flag |= more);
}
