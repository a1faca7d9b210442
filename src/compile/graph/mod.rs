//! The rewrites that prepare a simplified program for fusing, in their order.

mod expand;
mod index_splitting;
mod loop_fusion;
mod reduction_sinking;
mod rerolling;
mod simplify;

pub(crate) use simplify::simplify;

use super::Target;
use super::fuse::rematerialisation::by_rows;
use crate::ir::Program;
use expand::expand;
use index_splitting::in_pieces;
use loop_fusion::absorb;
use reduction_sinking::sum_after_loops;
use rerolling::roll_up;
use std::borrow::Cow;
use std::sync::Arc;

/// It gives `None` for a program that it would not change.
type Rewrite = fn(&Program) -> Option<Program>;

pub(super) fn restructure<'p>(program: &'p Program, target: &Target) -> Cow<'p, Program> {
    let mut program = Cow::Borrowed(program);
    if let Some(expanded) = expand(&program, target) {
        program = Cow::Owned(simplify(&expanded));
    }
    // On a GPU a loop that outgrew its kernel would cost far more than it had saved.
    let rewrites: [Rewrite; 3] = [sum_after_loops, in_pieces, by_rows];
    for rewrite in rewrites.into_iter().chain(target.serial_loops.then_some(absorb as Rewrite)) {
        if let Some(rewritten) = throughout(&program, rewrite) {
            program = Cow::Owned(simplify(&rewritten.pruned()));
        }
    }
    roll_up(&program, target).map_or(program, Cow::Owned)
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
