//! Horizontal fusion: finding the parts of a program that repeat for many small arrays, as for the
//! leaves of a tree.
//!
//! Fusing them side by side would fill kernel after kernel, each cut off at another place. Kept
//! apart, each *partition* gets the same few kernels, which bundling launches together.

use super::stands_alone;
use crate::compile::{Slot, Target, Threshold};
use crate::ir::{Primitive, Program, Step, Var};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

/// A part becomes a partition if this many are alike.
const LEAST_ALIKE: Threshold = Threshold { usual: 64, small: 3 };
/// A value with more readers than this is shared among parts, and does not join them. Nor does a
/// step with more operands.
const MOST_LINKS: Threshold = Threshold { usual: 32, small: 4 };

/// The partition of each variable, unless nothing repeats. All that does not repeat is partition 0.
pub(super) fn partitions(program: &Program, target: &Target) -> Option<Vec<usize>> {
    let count = program.types.len();
    let parts = parts(program);
    let (mut outlines, mut small) = (vec![0; count], vec![true; count]);
    // A part that only views other arrays needs a kernel where it is written out: as an output, or
    // for a step that joins or carries many.
    let mut needs_kernel = vec![false; count];
    program.outputs.iter().for_each(|var| needs_kernel[parts[var.index()]] = true);
    for step in &program.steps {
        if step.inputs.len() > MOST_LINKS.get() {
            step.inputs.iter().for_each(|var| needs_kernel[parts[var.index()]] = true);
        }
        let (var, part) = (step.outputs[0], parts[step.outputs[0].index()]);
        small[part] &= (target.bindings_of)(Slot::from(&program[var])) == 0;
        if !step.primitive.is_view() {
            needs_kernel[part] = true;
            let op = step.primitive.is_elementwise().then_some(&step.primitive);
            outlines[part] = FxBuildHasher.hash_one((outlines[part], op, program[var].dtype));
        }
    }
    let counts = |part: usize| small[part] && needs_kernel[part];
    let mut alike: FxHashMap<u64, usize> = FxHashMap::default();
    for part in (0..count).filter(|&var| parts[var] == var && counts(var)) {
        *alike.entry(outlines[part]).or_default() += 1;
    }
    let repeats = |part: usize| counts(part) && alike[&outlines[part]] >= LEAST_ALIKE.get();
    let partition = |&part: &usize| if repeats(part) { part + 1 } else { 0 };
    parts.iter().any(|&part| repeats(part)).then(|| parts.iter().map(partition).collect())
}

/// For each variable, the first of those with which it could share a kernel.
fn parts(program: &Program) -> Vec<usize> {
    // The element-wise result that each variable is, or is a view of.
    let mut sources: Vec<Option<Var>> = vec![None; program.types.len()];
    let mut readers = vec![0; program.types.len()];
    for step in &program.steps {
        let operands = step.inputs.iter().filter_map(|operand| sources[operand.index()]);
        operands.for_each(|source| readers[source.index()] += 1);
        sources[step.outputs[0].index()] = match &step.primitive {
            view if view.is_view() => sources[step.inputs[0].index()],
            Primitive::Reduce(..) | Primitive::Concat { .. } => None,
            other if other.is_generated() || stands_alone(other) => None,
            _ => Some(step.outputs[0]),
        };
    }

    let mut parents: Vec<_> = (0..program.types.len()).collect();
    let joins =
        |step: &&Step| step.inputs.len() <= MOST_LINKS.get() && !stands_alone(&step.primitive);
    for step in program.steps.iter().filter(joins) {
        let operands = step.inputs.iter().filter_map(|operand| sources[operand.index()]);
        for source in operands.filter(|source| readers[source.index()] <= MOST_LINKS.get()) {
            let [a, b] = [source, step.outputs[0]].map(|var| root(&mut parents, var.index()));
            parents[a.max(b)] = a.min(b);
        }
    }
    (0..parents.len()).map(|var| root(&mut parents, var)).collect()
}

fn root(parents: &mut [usize], mut var: usize) -> usize {
    while parents[var] != var {
        parents[var] = parents[parents[var]];
        var = parents[var];
    }
    var
}
