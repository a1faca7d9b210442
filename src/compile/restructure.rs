//! The rewrites that prepare a simplified program for fusing, in their order.

use super::absorb::absorb;
use super::chains::roll_up;
use super::expand::expand;
use super::pieces::in_pieces;
use super::spread::by_rows;
use super::totals::sum_after_loops;
use super::{Limits, simplify};
use crate::ir::Program;
use std::borrow::Cow;
use std::sync::Arc;

/// It gives `None` for a program that it would not change.
type Rewrite = fn(&Program) -> Option<Program>;

pub(super) fn restructure<'p>(program: &'p Program, limits: &Limits) -> Cow<'p, Program> {
    let mut program = Cow::Borrowed(program);
    if let Some(expanded) = expand(&program, limits) {
        program = Cow::Owned(simplify(&expanded));
    }
    // On a GPU a loop that outgrew its kernel would cost far more than it had saved.
    let rewrites: [Rewrite; 3] = [sum_after_loops, in_pieces, by_rows];
    for rewrite in rewrites.into_iter().chain(limits.in_order.then_some(absorb as Rewrite)) {
        if let Some(rewritten) = throughout(&program, rewrite) {
            program = Cow::Owned(simplify(&rewritten.pruned()));
        }
    }
    roll_up(&program, limits).map_or(program, Cow::Owned)
}

/// Rewrites the bodies of loops and branches, and then the program around them.
fn throughout(program: &Program, rewrite: Rewrite) -> Option<Program> {
    let mut steps = Cow::Borrowed(&program.steps);
    for (position, step) in program.steps.iter().enumerate() {
        for (number, inner) in step.primitive.programs().iter().enumerate() {
            if let Some(inner) = throughout(inner, rewrite) {
                steps.to_mut()[position].primitive.programs_mut()[number] = Arc::new(inner);
            }
        }
    }
    let Cow::Owned(steps) = steps else { return rewrite(program) };
    let program = Program::extract(&program.types, &program.inputs, &steps, &program.outputs);
    rewrite(&program).or(Some(program))
}
