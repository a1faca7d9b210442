//! The steps of a rate or an integrand that could make a [pulse](super::pulses).

use super::inlining::written_out;
use super::liveness::live;
use super::shapes::Kind;
use super::trends::{Trend, spread};
use crate::ir::{Binary, Composite, Named, Primitive, Program, Role, Step, Unary, Var};

/// One such step.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub kind: Kind,
    pub argument: Var,
    pub result: Var,
    /// Whether its result reaches a step that could fail, or never end, on a value that the function does not take.
    /// Its pulse is then not measured.
    pub is_delicate: bool,
}

/// A `function` with its branches and short loops written out, and the steps in it that could make a pulse.
pub(super) fn candidates(function: &Program) -> Option<(Program, Vec<Site>)> {
    let may_pulse = |primitive: &Primitive| {
        Kind::of(primitive).is_some() || *primitive == Primitive::Binary(Binary::Pow)
    };
    if function.communicates() || !function.contains(&may_pulse) {
        return None;
    }
    let function = with_reciprocals(&written_out(function, may_pulse)).pruned();
    // Arguments are read at points that are never visited otherwise, where nothing may fail. Bounds skip the checks.
    let can_fail = |step: &Step| {
        step.primitive.is_fallible() && !matches!(step.primitive, Primitive::Check(_))
    };
    let (may_fail, mut is_delicate) =
        (downstream(&function, can_fail), vec![false; function.types.len()]);
    let (mut sites, mut is_in_divisor) = (Vec::new(), vec![false; function.types.len()]);
    let is_live = live(&function);
    for step in function.steps.iter().rev() {
        if can_fail(step) || step.outputs.iter().any(|var| is_delicate[var.index()]) {
            step.inputs.iter().for_each(|var| is_delicate[var.index()] = true);
        }
        let divides = step.outputs.iter().any(|var| is_in_divisor[var.index()]);
        if divides || is_negative_power(&step.primitive) {
            step.inputs.iter().for_each(|var| is_in_divisor[var.index()] = true);
        }
        let Some((kind, &argument)) = Kind::of(&step.primitive).zip(step.inputs.last()) else {
            continue;
        };
        is_in_divisor[argument.index()] |= kind == Kind::Trough;
        let (ty, result) = (&function[argument], step.outputs[0]);
        if ty.dtype.is_float()
            && ty.len() > 0
            && is_live[result.index()]
            && !may_fail[argument.index()]
        {
            let site = Site { kind, argument, result, is_delicate: is_delicate[result.index()] };
            sites.push(site);
            sites.extend(
                (kind == Kind::Crest && divides).then_some(Site { kind: Kind::Edge, ..site }),
            );
        }
    }
    Some((function, sites))
}

/// Whether each number of a `function` runs one way across all these `sites`, as `−tanh x` does. The ends of a gap then show all of it.
pub(super) fn are_mere_edges(function: &Program, sites: &[Site], trends: &[Trend]) -> bool {
    let origins = function.origins();
    let runs_one_way = |site: &Site| {
        let primitive = origins[site.result.index()].map(|step| &step.primitive);
        matches!(primitive, Some(Primitive::Unary(Unary::Tanh | Unary::Sigmoid | Unary::Erf)))
            && trends[site.argument.index()] < Trend::Any
    };
    let results = Vec::from_iter(sites.iter().map(|site| site.result));
    let onward = spread(function, &results, Trend::Monotonic);
    sites.iter().all(runs_one_way)
        && function.outputs.iter().all(|x| onward[x.index()] < Trend::Any)
}

/// A `function` with `(1/a)⁻ᵇ` for each `aᵇ` whose exponent is negative, so that its base is seen to be a divisor.
fn with_reciprocals(function: &Program) -> Program {
    Program::build(&function.types_of(&function.inputs), |builder, inputs| {
        function.rewrite(builder, inputs, |step, x| {
            let plain = builder.push(step.primitive.clone(), x);
            if step.primitive != Primitive::Binary(Binary::Pow) {
                return plain;
            }
            let reciprocal = (1.0 / x[0]).binary(Binary::Pow, -x[1]);
            match x[1].literal() {
                Some(exponent) if exponent.value() < 0.0 => vec![reciprocal],
                Some(_) => plain,
                None => vec![x[1].less(0.0).select(reciprocal, plain[0])],
            }
        })
    })
}

fn is_negative_power(primitive: &Primitive) -> bool {
    matches!(
        primitive,
        Primitive::Named(Named { role: Role::Composite(Composite::Power(..0), _), .. })
    )
}

/// For each variable, whether it comes from a step that `is_source`.
pub(super) fn downstream(program: &Program, is_source: impl Fn(&Step) -> bool) -> Vec<bool> {
    let mut flags = vec![false; program.types.len()];
    for step in &program.steps {
        let flag = step.inputs.iter().any(|var| flags[var.index()]) || is_source(step);
        step.outputs.iter().for_each(|var| flags[var.index()] = flag);
    }
    flags
}
