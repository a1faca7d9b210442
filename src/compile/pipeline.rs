//! Every pass by name, in order, and the driver that runs, checks and prints them.

use super::decisions::{Decision, Decisions};
use super::graph::{self, throughout};
use super::options::Options;
use super::{Plan, Target, plan, schedule};
use crate::ir::{Program, verify};
use std::borrow::Cow;
use std::fmt::Display;

/// The compiler. A pass that is `optional` changes results only by rounding.
#[rustfmt::skip]
pub(crate) const PIPELINE: &[Pass] = {
    use Action::*;
    &[
        optional("factorisation-fusion", Graph(graph::fuse_factorisations)),
        required("simplify", Graph(|program, _| Some(graph::simplify(program)))),
        optional("one-hot-sums", EachBody(graph::sparsify_one_hot_sums)),
        optional("sum-factoring", EachBody(graph::factor_sums)),
        optional("sum-contraction", EachBody(graph::contract_sums)),
        optional("multiple-shooting", Graph(graph::shoot)),
        optional("padding-sinking", EachBody(graph::sink_padding)),
        optional("in-place-updates", Graph(graph::update_in_place)),
        required("expansion", Graph(graph::expand)),
        optional("reduction-sinking", Graph(graph::sink_reductions)),
        optional("unrolling", EachBody(graph::unroll_loops)).only(|target| target.vectors),
        optional("loop-fission", EachBody(graph::split_loops)),
        optional("index-set-splitting", EachBody(graph::split_index_sets)),
        // Where loops are slow, one that outgrew its kernel would cost far more than it had saved.
        optional("loop-fusion", EachBody(graph::fuse_loops)).only(|target| target.serial_loops),
        optional("rerolling", Graph(graph::reroll)).only(|target| target.bundles),
        required("small-products", Graph(graph::expand_small_products)),
        optional("product-transposition", EachBody(graph::transpose_products)).only(|target| target.vectors),
        optional("short-axes", Graph(graph::write_out_short_axes)),
        required("copy-insertion", Graph(graph::insert_copies)),

        required("fusion", Schedule(schedule::schedule)),
        optional("rematerialisation", Decided(|all| &all.rematerialisation)),
        optional("horizontal-fusion", Decided(|all| &all.horizontal_fusion)).only(|target| target.bundles),
        optional("two-axis-reduction", Decided(|all| &all.two_axis_reduction)).only(|target| target.tiles),
        optional("packing", Decided(|all| &all.packing)).only(|target| target.vectors),
        optional("loop-kernels", Decided(|all| &all.loop_kernels)),
        optional("carry-stacking", Decided(|all| &all.carry_stacking)).only(|target| target.aliasing),

        required("in-place", InPlace(plan::overwrite_inputs)),
        optional("tiling", Tasks(plan::tile)).only(|target| target.tiles),
        optional("bundling", Tasks(plan::bundle)).only(|target| target.bundles),
        optional("launch-merging", Tasks(plan::merge)).only(|target| target.bundles),
        optional("buffer-reuse", Tasks(plan::reuse_buffers)),
        required("vectorisation", Tasks(schedule::vectorise)).only(|target| target.vectors),
        optional("masking", Tasks(plan::skip_masked_work)).only(|target| target.skips_guarded),
    ]
};

pub(crate) struct Pass {
    pub name: &'static str,
    /// Whether the compiler still works without it.
    pub is_optional: bool,
    /// Whether a target has the capabilities that it needs.
    pub suits: fn(&Target) -> bool,
    action: Action,
}

/// A rewrite of a program gives `None` if it changes nothing, and a rewrite of a plan gives `false`.
enum Action {
    Graph(fn(&Program, &Target) -> Option<Program>),
    /// Rewrites the bodies of loops and branches, then the program around them, and simplifies.
    EachBody(fn(&Program) -> Option<Program>),
    Schedule(fn(&Program, &Target, &Decisions) -> Plan),
    /// A choice that is made while scheduling. The plan that is printed after it is that of `Schedule`.
    Decided(fn(&Decisions) -> &Decision),
    Tasks(fn(&mut Plan, &Target) -> bool),
    /// It runs only for a program whose outputs replace its inputs.
    InPlace(fn(&mut Plan)),
}

const fn required(name: &'static str, action: Action) -> Pass {
    Pass { name, is_optional: false, suits: |_| true, action }
}

const fn optional(name: &'static str, action: Action) -> Pass {
    Pass { is_optional: true, ..required(name, action) }
}

impl Pass {
    const fn only(self, suits: fn(&Target) -> bool) -> Self {
        Self { suits, ..self }
    }
}

/// Plans a program. `in_place`, its outputs replace its first inputs, which have the same types.
pub(crate) fn compile(program: &Program, target: &Target, in_place: bool) -> Plan {
    let options = Options::current();
    let target = &options.adjusted(target);
    let is_on = |pass: &Pass| (pass.suits)(target) && !options.disables(pass.name);
    let decisions = Decisions::default();
    for pass in PIPELINE {
        if let Action::Decided(decision) = pass.action {
            decision(&decisions).allow(is_on(pass));
        }
    }

    let signature =
        |program: &Program| [&program.inputs, &program.outputs].map(|vars| program.types_of(vars));
    if verify::is_on() {
        insist("tracing", verify::program(program), program);
    }
    let (original, mut program, mut plan) = (program, Cow::Borrowed(program), None);
    for pass in PIPELINE {
        let has_fired = is_on(pass)
            && match (&pass.action, &mut plan) {
                (Action::Graph(rewrite), None) => {
                    rewrite(&program, target).map(|new| program = Cow::Owned(new)).is_some()
                }
                (Action::EachBody(rewrite), None) => throughout(&program, rewrite)
                    .map(|new| program = Cow::Owned(graph::simplify(&new.pruned())))
                    .is_some(),
                (Action::Schedule(schedule), None) => {
                    plan = Some(schedule(&program, target, &decisions));
                    true
                }
                (Action::Decided(decision), Some(_)) => decision(&decisions).was_taken(),
                (Action::Tasks(rewrite), Some(plan)) => rewrite(plan, target),
                (Action::InPlace(rewrite), Some(plan)) => in_place.then(|| rewrite(plan)).is_some(),
                _ => unreachable!("`{}` is on the wrong side of scheduling", pass.name),
            };
        let result: &dyn Display = plan.as_ref().map_or(&program, |plan| plan);
        options.report(pass.name, has_fired, result);
        if has_fired && verify::is_on() && !matches!(pass.action, Action::Decided(_)) {
            let verdict = match &plan {
                Some(plan) => plan.verify(target),
                None if signature(&program) == signature(original) => verify::program(&program),
                None => Err("the types of the inputs or of the outputs have changed".into()),
            };
            insist(pass.name, verdict, result);
        }
    }
    plan.expect("the pipeline schedules")
}

fn insist(pass: &str, verdict: verify::Verdict, result: &dyn Display) {
    if let Err(flaw) = verdict {
        panic!(
            "covector's verifier failed after `{pass}`: {flaw}. This is a bug in covector.\n{result}"
        );
    }
}
