//! The steps of a function that bear on the numbers of its results, as opposed to whether it fails.
//!
//! A function fails through a check, or through a *verdict*: a choice between NaN and another constant, which spoils a result
//! that did not converge. What only decides those makes no jump and no pulse.

use crate::ir::{Primitive, Program, Step, Var};

/// For each variable, whether the numbers of the results depend on it.
pub(super) fn live(program: &Program) -> Vec<bool> {
    let (origins, mut is_live) = (program.origins(), vec![false; program.types.len()]);
    // Whether a NaN in it could become a number again, so that a verdict on it is a jump after all.
    let mut is_tested = is_live.clone();
    program.outputs.iter().for_each(|var| is_live[var.index()] = true);
    for step in program.steps.iter().rev() {
        let has = |flags: &[bool]| step.outputs.iter().any(|var| flags[var.index()]);
        let (result_is_live, result_is_tested) = (has(&is_live), has(&is_tested));
        if is_verdict(&origins, step) {
            is_live[step.inputs[0].index()] |= result_is_tested;
            continue;
        }
        let may_test = !step.primitive.programs().is_empty()
            || matches!(step.primitive, Primitive::Host(_))
            || step.outputs.iter().any(|&var| !program[var].dtype.is_float());
        for var in data(step) {
            is_live[var.index()] |= result_is_live && !tests_finiteness(&origins, step);
            is_tested[var.index()] |= result_is_tested || result_is_live && may_test;
        }
    }
    is_live
}

/// The operands that a step's results are computed from, without those that only tell a check whether and how to fail.
pub(super) fn data(step: &Step) -> &[Var] {
    if let Primitive::Check(_) = step.primitive { &step.inputs[2..] } else { step.sources() }
}

fn is_verdict(origins: &[Option<&Step>], step: &Step) -> bool {
    let sides = || step.inputs[1..].iter().map(|&var| constant(origins, var));
    step.primitive == Primitive::Select
        && sides().all(|side| side.is_some())
        && sides().flatten().any(f64::is_nan)
}

/// Whether a step only asks if a number is infinite or NaN.
pub(super) fn tests_finiteness(origins: &[Option<&Step>], step: &Step) -> bool {
    matches!(step.primitive, Primitive::Compare(_))
        && (step.inputs[0] == step.inputs[1] || has_infinite_operand(origins, step))
}

pub(super) fn has_infinite_operand(origins: &[Option<&Step>], step: &Step) -> bool {
    step.inputs.iter().any(|&var| constant(origins, var).is_some_and(f64::is_infinite))
}

/// The number that fills a variable, if it is a constant.
pub(super) fn constant(origins: &[Option<&Step>], var: Var) -> Option<f64> {
    let step = origins[var.index()]?;
    match &step.primitive {
        Primitive::Constant(literal) => Some(literal.value()),
        other if other.is_view() => constant(origins, step.inputs[0]),
        _ => None,
    }
}
