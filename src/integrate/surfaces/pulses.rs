//! Smooth pulses in the time, which a step could pass over without any of its stages seeing them.
//!
//! They are built from functions that are flat outside a small range of their argument, as in `exp(−(t/τ)²)`,
//! `1 / (1 + (t/τ)²)` or `tanh(t/τ) − tanh(t/τ − 1)`. [Bounds](super::bounds) on that argument tell whether a step leaps
//! over the range.

use super::bounds::{Bounds, curved, enclose};
use crate::integrate::vector::any;
use crate::ir::{Binary, Primitive, Program, Step, Unary, Value, kept};

/// An exponential is flat where its exponent is below this.
const LEAST_EXPONENT: f64 = -36.0;
/// A step must end where the argument is within this distance of a crest, or of the middle of an edge.
const REACH: f64 = 2.0;
/// It must also end where a divisor is within this factor of its least magnitude.
const DEPTH: f64 = 8.0;

pub(in crate::integrate) struct Pulses {
    /// From the inputs of the rate to the argument of each function.
    arguments: Program,
    kinds: Vec<Kind>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// An exponential, whose exponent may rise and fall again as the time passes.
    Crest,
    /// A function of the time alone, which changes only where its argument is near zero.
    Edge,
    /// A quotient, whose divisor is a function of the time alone that may fall and rise again.
    Trough,
}

impl Pulses {
    /// Those of a `rate` whose inputs are the time, then `arrays` arrays of the state, then parameters.
    pub fn find(rate: &Program, arrays: usize) -> Option<Self> {
        let inputs = 0..rate.inputs.len();
        let [reads_time, reads_state] = [0..1, 1..1 + arrays].map(|wanted| {
            rate.dependents(&Vec::from_iter(inputs.clone().map(|i| wanted.contains(&i))))
        });
        let candidate = |step: &Step| {
            use Unary::*;
            let (kind, x) = match (&step.primitive, &step.inputs[..]) {
                (Primitive::Unary(Exp | Expm1), &[x]) => (Kind::Crest, x),
                (Primitive::Unary(Tanh | Sigmoid | Erf | Cosh | SechSquared), &[x]) => {
                    (Kind::Edge, x)
                }
                (Primitive::Binary(Binary::Div), &[_, x]) if rate[x].dtype.is_float() => {
                    (Kind::Trough, x)
                }
                _ => return None,
            };
            // An argument that the state keeps small would seem to change fast while the state is fixed.
            if kind != Kind::Crest && reads_state[x.index()] {
                return None;
            }
            (reads_time[x.index()] && rate[x].len() > 0).then_some((kind, x))
        };
        let (kinds, vars): (Vec<_>, Vec<_>) = rate.steps.iter().filter_map(candidate).unzip();
        if kinds.is_empty() || rate.communicates() {
            return None;
        }
        let up_to = |vars: &[_]| Program::extract(&rate.types, &rate.inputs, &rate.steps, vars);
        let may_pulse = kinds.iter().zip(curved(&up_to(&vars), 1));
        let may_pulse = Vec::from_iter(may_pulse.map(|(&kind, bends)| bends || kind == Kind::Edge));
        let (arguments, kinds) =
            (up_to(&kept(&vars, &may_pulse)).pruned(), kept(&kinds, &may_pulse));
        // They are read at points that the solution never visits, where nothing may fail. Bounds skip the checks.
        let is_safe = |step: &Step| {
            matches!(step.primitive, Primitive::Check(_)) || !step.primitive.is_fallible()
        };
        (!kinds.is_empty() && arguments.steps.iter().all(is_safe))
            .then_some(Self { arguments, kinds })
    }

    /// Whether a step between these `times` may leap over one, while the `others` of the rate's inputs stay fixed.
    pub fn are_skipped<'b>(&self, times: [Value<'b>; 2], others: &[Value<'b>]) -> Value<'b> {
        // In this order the bounds and the ends share most of their steps.
        let (builder, Bounds { low, high, .. }) = (times[0].builder, Bounds::hull(&times));
        let times = [Bounds::between(low, high), Bounds::exactly(low), Bounds::exactly(high)];
        let [throughout, first, last] = times.map(|time| {
            let others = others.iter().map(|&x| Bounds::exactly(x));
            let inputs = [time].into_iter().chain(others).map(Some);
            enclose(builder, &self.arguments, &Vec::from_iter(inputs))
        });
        let is_skipped = |(i, kind): (usize, &Kind)| {
            let Bounds { low, high, .. } = throughout[i]?;
            let leaps = match kind {
                Kind::Crest => {
                    let seen = first[i]?.high.maximum(last[i]?.high).maximum(LEAST_EXPONENT);
                    (seen + REACH).less(high)
                }
                Kind::Edge => low.less(-REACH) & (-high).less(-REACH),
                Kind::Trough => {
                    let (least, seen) =
                        (low.maximum(-high), first[i]?.low.abs().minimum(last[i]?.low.abs()));
                    (-least).less(0.0) & (DEPTH * least).less(seen)
                }
            };
            Some(leaps & high.is_finite())
        };
        any(builder, self.kinds.iter().enumerate().filter_map(is_skipped))
    }
}
