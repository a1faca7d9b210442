//! An integral as a primitive, whose derivatives are further adaptive integrals, by Leibniz's rule:
//!
//! ```text
//! d ∫ f dx = ∫ (∂f/∂θ)·dθ dx + f(to)·d(to) − f(from)·d(from) + Σ (f(x⁻) − f(x⁺))·dx, over the jumps
//! ```
//!
//! The intervals that suit `f` may be far too long for its derivative, so they are not reused.

use super::NAME;
use super::bisection::{Bisection, Tolerance};
use super::jumps::Jumps;
use super::range::Range;
use super::walk::Integrand;
use crate::array::Array;
use crate::custom::{Definition, ScalarFunction};
use crate::hi::{Cotangent, Floats, Linear, Tangent};
use crate::integrate::surfaces::{Pulses, Switches};
use crate::integrate::vector::zip;
use crate::ir::{Binary, Shape, Type, Value};
use crate::run::{Leaf, apply};
use crate::transform::{jvp, stop_gradient, vjp};
use covector::HiType;

/// A derivative is only rounding error if it is below this many ε of the integral over the parameter.
const NOISE_ROUNDINGS: f64 = 100.0;

#[derive(HiType)]
pub(super) struct Settings {
    pub ends: Floats,
    pub scale: Floats,
    /// A tolerance for each array of the integrand.
    pub absolute: Floats,
    #[hi(static)]
    pub relative: f64,
    #[hi(static)]
    pub max_intervals: usize,
    /// Whether `overload` will replay it, so that its steps must suit any units.
    #[hi(static)]
    pub with_units: bool,
}

impl Settings {
    /// An `allowance`, raised to the noise of an integrand that all but underflows, as an inner integral does in the tails of an outer one.
    fn above_underflow<'b>(&self, allowance: Value<'b>) -> Value<'b> {
        let least = allowance.dtype().least_normal() * allowance.dtype().epsilon().sqrt();
        if self.with_units { allowance } else { allowance.maximum(least) }
    }
}

/// Only its value has a derivative.
#[derive(HiType)]
pub(super) struct Estimate {
    pub value: Floats,
    pub error: Floats,
    /// The integral of the integrand's magnitude.
    magnitude: Floats,
    pub converged: Array<bool>,
}

type Problem = (ScalarFunction, Settings);

#[track_caller]
pub(super) fn integrate(integrand: ScalarFunction, settings: Settings) -> Estimate {
    let definition = Definition { body, jvp: Some(forward), vjp: Some(backward), batch: None };
    definition.call(NAME, module_path!(), &(integrand, settings))
}

/// An absolute tolerance of zero for each array.
pub(super) fn no_tolerances(integrand: &ScalarFunction) -> Floats {
    let types = integrand.program.types_of(&integrand.program.outputs);
    Floats(types.iter().map(|ty| Leaf::filled(&Type::new(ty.dtype, &[]), 0.0)).collect())
}

fn body((integrand, settings): &Problem) -> Estimate {
    let Settings { ends, scale, absolute, relative, max_intervals, .. } = settings;
    let switches = Switches::find(&integrand.program, 0);
    let pulses = Pulses::of_integrand(&integrand.program);
    let operands = [&ends.0, &scale.0, &absolute.0, &integrand.captured].into_iter().flatten();
    let results = apply(operands, |_, x| {
        let (range, (absolute, captured)) = (Range::of(x), x[3..].split_at(absolute.0.len()));
        let integrand =
            Integrand { program: &integrand.program, switches: switches.as_ref(), range, captured };
        let absolute = absolute.iter().map(|&x| settings.above_underflow(x)).collect();
        let tolerance = Tolerance { absolute, relative: range.from.full_like(*relative) };
        let (totals, converged) =
            Bisection { integrand, pulses: pulses.as_ref(), max_intervals: *max_intervals }
                .integrate(&tolerance);
        let sums = totals.iter().flat_map(|total| [total.value, total.error, total.magnitude]);
        [converged].into_iter().chain(sums).collect()
    });
    let [value, error, magnitude] =
        [1, 2, 3].map(|first| Floats(results.iter().skip(first).step_by(3).cloned().collect()));
    Estimate { value, error, magnitude, converged: Array::from_leaf(results[0].clone()) }
}

fn forward(
    (integrand, settings): &Problem,
    estimate: &Estimate,
    (step, settings_step): &Tangent<Problem>,
) -> Tangent<Estimate> {
    let noise = across(
        [step, &integrand.parameters()],
        &estimate.magnitude,
        |[step, parameter]| (step / parameter).abs().unless(parameter.equal(0.0), 0.0),
        |share, magnitude| share * magnitude,
    );
    let slope = |x: &Leaf| jvp(|integrand| integrand.call(x), integrand, step).1;
    let mut value = derivative(slope, settings, &noise);
    for (height, shift) in heights_at_ends(integrand, settings).iter().zip(&settings_step.ends.0) {
        value = value.add(&Floats(apply([shift].into_iter().chain(&height.0), |_, x| {
            x[1..].iter().map(|&y| x[0].cast(y.dtype()).binary(Binary::MulAbsorbing, y)).collect()
        })));
    }
    if let Some(jumps) = Jumps::find(integrand, settings) {
        let ((_, heights), (shifts, _)) = jvp(|integrand| jumps.of(integrand), integrand, step);
        value = value.add(&Floats(apply(shifts.0.iter().chain(&heights.0), |_, x| {
            let shifts = |like: Value| x[0].cast(like.dtype()).align_left(like.rank());
            x[1..].iter().map(|&y| shifts(y).binary(Binary::MulAbsorbing, y).sum(&[0])).collect()
        })));
        value = jumps.vouch_for(&value);
    }
    EstimateParts { value, ..estimate.zero_tangent() }
}

fn backward(
    (integrand, settings): &Problem,
    estimate: &Estimate,
    cotangent: &Cotangent<Estimate>,
) -> Cotangent<Problem> {
    let weights = &cotangent.value;
    let noise = across(
        [weights, &estimate.magnitude],
        &integrand.parameters(),
        |[weight, magnitude]| weight.abs() * magnitude,
        |size, parameter| (size / parameter.abs()).unless(parameter.equal(0.0), 0.0),
    );
    let slope = |x: &Leaf| vjp(|integrand| integrand.call(x), integrand).1.pull(weights);
    let by_end = |(height, end): (&Floats, &Leaf)| {
        let weighted = weights.zip(Binary::MulAbsorbing, height);
        apply(&weighted.0, |builder, terms| vec![total(builder.full(end.ty(), 0.0), terms)])
            .remove(0)
    };
    let ends = Floats(
        heights_at_ends(integrand, settings).iter().zip(&settings.ends.0).map(by_end).collect(),
    );
    let mut by_parameters = derivative(slope, settings, &noise);
    if let Some(jumps) = Jumps::find(integrand, settings) {
        let ((shifts, heights), pullback) = vjp(|integrand| jumps.of(integrand), integrand);
        let by_shifts = apply([&shifts.0, &weights.0, &heights.0].into_iter().flatten(), |_, x| {
            let (weights, heights) = x[1..].split_at(weights.0.len());
            let terms = weights
                .iter()
                .zip(heights)
                .map(|(weight, &height)| weight.binary(Binary::MulAbsorbing, height));
            vec![terms.fold(x[0].full_like(0.0), |sum, y| {
                sum + y.sum(&Shape::from_iter(1..y.rank())).cast(sum.dtype())
            })]
        });
        let by_jumps = pullback.pull(&(Floats(by_shifts), heights.zero_tangent()));
        by_parameters = jumps.vouch_for(&by_parameters.add(&by_jumps));
    }
    (by_parameters, SettingsParts { ends, ..settings.zero_tangent() })
}

/// The integral of a `slope` of the integrand, but NaN where it has not converged.
///
/// A slope whose terms cancel is all rounding error, and never converges. So an error also passes if it is within
/// [`NOISE_ROUNDINGS`] of `sizes`, which are what the integral would be if the integrand were proportional to each parameter.
fn derivative(slope: impl FnOnce(&Leaf) -> Floats, settings: &Settings, sizes: &Floats) -> Floats {
    let (integrand, ()) = ScalarFunction::new(NAME, settings.ends.0[0].dtype(), |x| {
        let slopes = slope(&x);
        (if settings.with_units { in_units(&x, &slopes, sizes, settings) } else { slopes.0 }, ())
    });
    let [ends, scale] = [&settings.ends, &settings.scale].map(|x| Floats(x.0.clone()));
    let absolute = no_tolerances(&integrand);
    let Estimate { value, error, magnitude, .. } =
        integrate(integrand, Settings { ends, scale, absolute, ..*settings });
    let (count, operands) = (value.0.len(), [&value.0, &error.0, &magnitude.0, &sizes.0]);
    Floats(apply(operands.into_iter().flatten(), |_, x| {
        let checked = |i: usize| {
            let [value, error, magnitude, size] = [0, 1, 2, 3].map(|part| x[part * count + i]);
            let rounding = NOISE_ROUNDINGS * value.dtype().epsilon();
            let allowance = (settings.relative.max(rounding) * magnitude).maximum(rounding * size);
            value
                * value
                    .full_like(f64::NAN)
                    .unless(error.at_most(settings.above_underflow(allowance)), 1.0)
        };
        (0..count).map(checked).collect()
    }))
}

/// The `slopes` at a `point`, in the units that give their integrals those of the `sizes`. A slope that is zero throughout
/// has none of its own, so each is joined to a branch that has the unit, and that only a point of NaN would take.
fn in_units(point: &Leaf, slopes: &Floats, sizes: &Floats, settings: &Settings) -> Vec<Leaf> {
    apply([point, &settings.scale.0[0]].into_iter().chain(&slopes.0).chain(&sizes.0), |_, x| {
        let (slopes, sizes) = x[2..].split_at(slopes.0.len());
        zip(slopes, sizes, |slope, size| {
            slope.unless(x[0].is_nan(), (size / x[1].cast(size.dtype())).stop_gradient(None))
        })
    })
}

/// `spread(Σ term(a, b), c)` for each array `c` of `targets`, where the sum is over all numbers of the `pair`.
/// It has no derivative.
fn across(
    pair: [&Floats; 2],
    targets: &Floats,
    term: impl for<'b> Fn([Value<'b>; 2]) -> Value<'b>,
    spread: impl for<'b> Fn(Value<'b>, Value<'b>) -> Value<'b>,
) -> Floats {
    let count = pair[0].0.len();
    stop_gradient(&Floats(apply(
        [&pair[0].0, &pair[1].0, &targets.0].into_iter().flatten(),
        |builder, x| {
            let terms = Vec::from_iter((0..count).map(|i| term([x[i], x[count + i]])));
            let sum = |like: Value| total(builder.scalar(like.dtype(), 0.0), &terms);
            x[2 * count..].iter().map(|&target| spread(sum(target), target)).collect()
        },
    )))
}

/// `start`, plus all numbers of the `arrays`.
fn total<'b>(start: Value<'b>, arrays: &[Value<'b>]) -> Value<'b> {
    arrays
        .iter()
        .fold(start, |sum, x| sum + x.sum(&Shape::from_iter(0..x.rank())).cast(sum.dtype()))
}

/// `−f(from)` and `f(to)`, or zero for an infinite end.
fn heights_at_ends(integrand: &ScalarFunction, settings: &Settings) -> [Floats; 2] {
    [(0, -1.0), (1, 1.0)].map(|(end, sign)| {
        let operands = [&settings.ends.0, &settings.scale.0, &integrand.captured];
        Floats(apply(operands.into_iter().flatten(), |_, x| {
            let (range, is_infinite) = (Range::of(x), x[end].is_infinite());
            let heights = integrand.inline(x[end].unless(is_infinite, range.middle()), &x[3..]);
            heights.into_iter().map(|y| (sign * y).unless(is_infinite, 0.0)).collect()
        }))
    })
}
