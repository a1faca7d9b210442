//! Smooth pulses, which may lie unseen between two points at which a rate or an integrand is evaluated.
//!
//! They are built from functions that are flat outside a small range of their argument, as in `exp(−(x/w)²)`,
//! `1 / (1 + (x/w)²)` or `tanh(x/w) − tanh(x/w − 1)`. [Bounds](super::bounds) on that argument tell whether the
//! *gap* between the points holds that range.
//!
//! The *height* of an argument is about the logarithm of the pulse there: an exponent itself, or minus the distance
//! from the middle of an edge.

use super::bounds::{Bounds, enclose_between};
use super::inlining::written_out;
use super::trends::{Trend, trends};
use crate::integrate::vector::any;
use crate::ir::{
    Binary, Composite, Named, Primitive, Program, Role, Shape, Step, Unary, Value, Var,
};

/// A pulse is flat below this height.
pub(in crate::integrate) const LEAST_HEIGHT: f64 = -34.0;
/// It is seen from a point whose height is within this of the greatest in the gap.
const REACH: f64 = 2.0;
/// A divisor's trough is seen from a point within this factor of its least magnitude.
const DEPTH: f64 = 8.0;
/// Bounds on a matrix product of the state would rival the cost of the step, once a factor has more numbers than this.
const LARGEST_FACTOR: usize = 16;

pub(in crate::integrate) struct Pulses {
    /// From the inputs of the function to the argument of each.
    arguments: Program,
    kinds: Vec<Kind>,
    /// Which inputs move across a gap. The others are taken to stay as they are at its start.
    moving: Vec<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// An exponential, at the greatest of its exponent.
    Crest,
    /// A function that changes only where its argument is near zero. So does an exponential in a divisor, as in Fermi's function.
    Edge,
    /// A quotient, at the least of its divisor.
    Trough,
}

/// What the bounds tell of an array of pulses in one gap.
struct Gap<'b> {
    /// The greatest height within it, and the greatest at an end that is evaluated.
    height: Value<'b>,
    seen: Value<'b>,
    is_missed: Value<'b>,
    /// Whether the bounds are close to the ends on their other side. If not, they may merely be loose.
    is_tight: Value<'b>,
}

impl Pulses {
    /// Those of a `rate` whose inputs are the time, then `arrays` arrays of the state, then parameters.
    ///
    /// The state stays fixed for those that only the time can bring about, since that keeps their bounds narrow. Troughs in the state
    /// are left to the error control, which feels their long tails: every inverse-square force has one.
    pub fn of_rate(rate: &Program, arrays: usize) -> Vec<Self> {
        let Some((rate, candidates)) = candidates(rate) else { return Vec::new() };
        let [time, state, both] = [0..1, 1..1 + arrays, 0..1 + arrays].map(|moving| {
            let inputs = rate.inputs.iter().enumerate();
            Vec::from_iter(inputs.map(|(i, &x)| moving.contains(&i) && rate[x].dtype.is_float()))
        });
        let [by_time, by_state] = [&time, &state].map(|moving| trends(&rate, moving));
        let is_product = |primitive: &Primitive| matches!(primitive, Primitive::MatMul { .. });
        let is_costly = downstream(&rate, |step| {
            let mut inner = step.primitive.programs().iter();
            (is_product(&step.primitive) || inner.any(|inner| inner.contains(&is_product)))
                && by_state[step.outputs[0].index()] != Trend::Fixed
                && step.inputs.iter().any(|&x| rate[x].len() > LARGEST_FACTOR)
        });
        let (of_state, others): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|&(kind, x)| {
                kind != Kind::Trough && kind.may_hide(by_state[x.index()]) && !is_costly[x.index()]
            });
        // An edge or a trough that the state follows would seem to pass while the state is fixed.
        let of_time = others.into_iter().filter(|&(kind, x)| {
            kind.may_hide(by_time[x.index()])
                && (kind == Kind::Crest || by_state[x.index()] == Trend::Fixed)
        });
        let groups = [(of_time.collect(), time), (of_state, both)];
        groups.into_iter().filter_map(|(pulses, moving)| Self::new(&rate, pulses, moving)).collect()
    }

    /// Those of an `integrand` whose inputs are a point, then parameters.
    ///
    /// The ends of an interval are not evaluated, so any exponential that moves may hide a crest there.
    pub fn of_integrand(integrand: &Program) -> Option<Self> {
        let (integrand, mut candidates) = candidates(integrand)?;
        let moving = Vec::from_iter((0..integrand.inputs.len()).map(|i| i == 0));
        let trends = trends(&integrand, &moving);
        candidates.retain(|&(kind, x)| match kind {
            Kind::Trough => kind.may_hide(trends[x.index()]),
            Kind::Crest | Kind::Edge => trends[x.index()] != Trend::Fixed,
        });
        Self::new(&integrand, candidates, moving)
    }

    fn new(function: &Program, pulses: Vec<(Kind, Var)>, moving: Vec<bool>) -> Option<Self> {
        let (kinds, vars): (Vec<_>, Vec<_>) = pulses.into_iter().unzip();
        let Program { types, inputs, steps, .. } = function;
        let arguments = || Program::extract(types, inputs, steps, &vars).pruned();
        (!kinds.is_empty()).then(|| Self { arguments: arguments(), kinds, moving })
    }

    /// Whether one may lie unseen between two `ends`, each of which is all the function's inputs.
    pub fn are_skipped<'b>(&self, ends: [&[Value<'b>]; 2]) -> Value<'b> {
        let gaps = self.gaps(ends, None);
        any(ends[0][0].builder, gaps.map(|gap| gap.is_missed & !gap.height.at_most(LEAST_HEIGHT)))
    }

    /// The greatest height of those that are sure to lie unseen between two `ends`, and the greatest that is seen.
    /// Each is −∞ if there is none. An exponential that is seen above 1 is no pulse, however it grows.
    pub fn heights<'b>(&self, ends: [&[Value<'b>]; 2], is_seen: [Value<'b>; 2]) -> [Value<'b>; 2] {
        let none = ends[0][0].full_like(f64::NEG_INFINITY);
        let greater = |so_far: Value<'b>, x: Value<'b>, counts: Value<'b>| {
            let x = x.unless(!counts, f64::NEG_INFINITY);
            so_far.maximum(x.max(&Shape::from_iter(0..x.rank())).cast(so_far.dtype()))
        };
        self.gaps(ends, Some(is_seen)).fold([none; 2], |[unseen, seen], gap| {
            [
                greater(unseen, gap.height, gap.is_missed & gap.is_tight & gap.seen.less(0.0)),
                greater(seen, gap.seen, !gap.seen.is_nan()),
            ]
        })
    }

    /// Both `ends` are evaluated, unless `is_seen` tells which are.
    fn gaps<'b>(
        &self,
        ends: [&[Value<'b>]; 2],
        is_seen: Option<[Value<'b>; 2]>,
    ) -> impl Iterator<Item = Gap<'b>> {
        let last = self.moving.iter().enumerate().map(|(i, &moves)| ends[usize::from(moves)][i]);
        let bounds = enclose_between(&self.arguments, [ends[0], &Vec::from_iter(last)]);
        self.kinds.iter().zip(bounds).filter_map(move |(kind, [between, first, last])| {
            Some(kind.gap(between?, [first?.low, last?.low], is_seen))
        })
    }
}

impl Kind {
    /// That of the function which a `primitive` applies to its last operand.
    fn of(primitive: &Primitive) -> Option<Self> {
        use {Binary::*, Unary::*};
        match primitive {
            Primitive::Unary(Exp | Expm1) => Some(Self::Crest),
            Primitive::Unary(Tanh | Sigmoid | Erf | Cosh | SechSquared) => Some(Self::Edge),
            Primitive::Binary(Div | DivAbsorbing | ChainDiv) => Some(Self::Trough),
            _ => None,
        }
    }

    /// Whether an argument with this `trend` can make a pulse that neither end of a gap sees.
    fn may_hide(self, trend: Trend) -> bool {
        trend == Trend::Any || self == Self::Edge && trend != Trend::Fixed
    }

    fn gap<'b>(
        self,
        argument: Bounds<'b>,
        ends: [Value<'b>; 2],
        is_seen: Option<[Value<'b>; 2]>,
    ) -> Gap<'b> {
        let (Bounds { low, high, .. }, ends) = match self {
            Self::Crest => (argument, ends),
            Self::Edge | Self::Trough => (argument.abs().negated(), ends.map(|x| -x.abs())),
        };
        // A divisor may all but vanish at an end of a range, and the nodes feel that from afar.
        let seen = match is_seen.filter(|_| self != Self::Trough) {
            Some(is_seen) => [0, 1].map(|i| ends[i].unless(!is_seen[i], f64::NEG_INFINITY)),
            None => ends,
        };
        let (seen, lower) = (seen[0].maximum(seen[1]), ends[0].minimum(ends[1]));
        let is_tight = lower.equal(low) | (2.0 * (lower - low)).less(high - seen);
        // A pole is no pulse.
        let is_bounded = high.is_finite() & (argument.low.is_finite() | argument.high.is_finite());
        if self == Self::Trough {
            let is_missed = is_bounded & high.less(0.0) & seen.less(DEPTH * high);
            let [height, seen] = [0.0, f64::NEG_INFINITY].map(|x| high.full_like(x));
            return Gap { height, seen, is_missed, is_tight };
        }
        Gap { height: high, seen, is_missed: is_bounded & (seen + REACH).less(high), is_tight }
    }
}

/// A `function` with its branches and short loops written out, and the arguments in it that could make a pulse.
fn candidates(function: &Program) -> Option<(Program, Vec<(Kind, Var)>)> {
    let may_pulse = |primitive: &Primitive| Kind::of(primitive).is_some();
    if function.communicates() || !function.contains(&may_pulse) {
        return None;
    }
    let function = written_out(function, may_pulse).pruned();
    // They are read at points that are never visited otherwise, where nothing may fail. Bounds skip the checks.
    let may_fail = downstream(&function, |step| {
        step.primitive.is_fallible() && !matches!(step.primitive, Primitive::Check(_))
    });
    let (mut found, mut is_in_divisor) = (Vec::new(), vec![false; function.types.len()]);
    for step in function.steps.iter().rev() {
        let kind = Kind::of(&step.primitive);
        let divides = step.outputs.iter().any(|var| is_in_divisor[var.index()]);
        if divides || is_power(&step.primitive) {
            step.inputs.iter().for_each(|var| is_in_divisor[var.index()] = true);
        }
        let Some((kind, &x)) = kind.zip(step.inputs.last()) else { continue };
        is_in_divisor[x.index()] |= kind == Kind::Trough;
        if function[x].dtype.is_float() && function[x].len() > 0 && !may_fail[x.index()] {
            found.push((kind, x));
            found.extend((kind == Kind::Crest && divides).then_some((Kind::Edge, x)));
        }
    }
    Some((function, found))
}

/// Whether it raises to a power that may be negative.
fn is_power(primitive: &Primitive) -> bool {
    matches!(
        primitive,
        Primitive::Binary(Binary::Pow)
            | Primitive::Named(Named { role: Role::Composite(Composite::Power(..0), _), .. })
    )
}

/// For each variable, whether it comes from a step that `is_source`.
fn downstream(program: &Program, is_source: impl Fn(&Step) -> bool) -> Vec<bool> {
    let mut flags = vec![false; program.types.len()];
    for step in &program.steps {
        let flag = step.inputs.iter().any(|var| flags[var.index()]) || is_source(step);
        step.outputs.iter().for_each(|var| flags[var.index()] = flag);
    }
    flags
}
