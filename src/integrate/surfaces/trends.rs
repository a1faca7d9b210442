//! How each variable of a program behaves while some of its inputs move along a straight line.

use crate::ir::{Binary, Primitive, Program, Step, Unary, Var, kept};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trend {
    Fixed,
    Linear,
    /// Each of its numbers runs one way, except across a pole.
    Monotonic,
    /// It may rise and fall again.
    Any,
}

/// That of each variable, while the flagged inputs move.
pub(super) fn trends(program: &Program, moving: &[bool]) -> Vec<Trend> {
    let inputs = kept(&program.inputs[..moving.len()], moving);
    spread(program, &inputs, Trend::Linear)
}

/// That of each variable, if only the `sources` move by themselves, each with this `trend`.
pub(super) fn spread(program: &Program, sources: &[Var], trend: Trend) -> Vec<Trend> {
    let mut trends = vec![Trend::Fixed; program.types.len()];
    sources.iter().for_each(|var| trends[var.index()] = trend);
    for step in &program.steps {
        let trend =
            of_step(step, &Vec::from_iter(step.sources().iter().map(|x| trends[x.index()])));
        step.outputs.iter().for_each(|var| trends[var.index()] = trends[var.index()].max(trend));
    }
    trends
}

/// For each result, whether it is more than linear in the first inputs, of which there are `arguments`.
pub(super) fn curved(program: &Program, arguments: usize) -> Vec<bool> {
    let trends = trends(program, &vec![true; arguments]);
    program.outputs.iter().map(|var| trends[var.index()] > Trend::Linear).collect()
}

fn of_step(step: &Step, operands: &[Trend]) -> Trend {
    use {Binary::*, Trend::*, Unary::*};
    let greatest = operands.iter().copied().max().unwrap_or(Fixed);
    let (has_fixed, bent) = (operands.contains(&Fixed), greatest.max(Monotonic));
    let of_sum = if greatest == Linear { Linear } else { Any };
    match &step.primitive {
        Primitive::Check(_) => operands[2],
        _ if greatest == Fixed => Fixed,
        Primitive::Binary(Add | Sub | Mul | MulAbsorbing | ChainMul) if has_fixed => greatest,
        Primitive::Binary(Add | Sub) => of_sum,
        Primitive::MatMul { .. } if has_fixed => of_sum,
        Primitive::Reduce(reduction, _) if reduction.op() == Add => of_sum,
        Primitive::Binary(Div | DivAbsorbing | ChainDiv) | Primitive::Gather(_)
            if operands[1] == Fixed =>
        {
            greatest
        }
        Primitive::Binary(Div | DivAbsorbing | ChainDiv | Maximum | Minimum) if has_fixed => bent,
        Primitive::Unary(Sqrt | Cbrt | Exp | Expm1 | Log | Log1p | Log2 | Log10) => bent,
        Primitive::Select if operands[0] == Fixed => greatest,
        Primitive::Cast(dtype) if dtype.is_float() => greatest,
        Primitive::Unary(Neg)
        | Primitive::Concat { .. }
        | Primitive::Mark(_)
        | Primitive::StopGradient { .. } => greatest,
        other if other.is_view() => greatest,
        _ => Any,
    }
}
