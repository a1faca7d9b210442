//! The passes from program to program, which come before fusion.

mod copy_insertion;
mod expand;
mod factorisation_fusion;
mod in_place_updates;
mod index_splitting;
mod loop_fission;
mod loop_fusion;
mod one_hot;
mod product_transposition;
mod reduction_sinking;
mod rerolling;
mod shooting;
mod short_axes;
mod simplify;
mod small_products;
mod sum_contraction;
mod sum_factoring;
mod unrolling;
mod views;

pub(super) use copy_insertion::insert_copies;
pub(super) use expand::expand;
pub(super) use factorisation_fusion::fuse_factorisations;
pub(super) use in_place_updates::update_in_place;
pub(super) use index_splitting::split_index_sets;
pub(super) use loop_fission::split_loops;
pub(super) use loop_fusion::fuse_loops;
pub(super) use one_hot::sparsify_one_hot_sums;
pub(super) use product_transposition::transpose_products;
pub(super) use reduction_sinking::{sink_padding, sink_reductions};
pub(super) use rerolling::reroll;
pub(super) use shooting::shoot;
pub(super) use short_axes::write_out_short_axes;
pub(crate) use simplify::simplify;
pub(super) use small_products::expand_small_products;
pub(super) use sum_contraction::contract_sums;
pub(super) use sum_factoring::factor_sums;
pub(super) use unrolling::unroll_loops;

use crate::ir::Program;
use std::borrow::Cow;
use std::sync::Arc;

/// Rewrites the bodies of loops and branches, and then the program around them. Like `rewrite`, it
/// gives `None` if nothing changes.
pub(super) fn throughout(
    program: &Program,
    rewrite: &impl Fn(&Program) -> Option<Program>,
) -> Option<Program> {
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
