//! The tolerance, and the choice of each step's length from the error of the last. Neither has a derivative.

use crate::integrate::bundle::{Bundle, bundle, scan};
use crate::integrate::vector::{Vector, finite_or, flag, zip};
use crate::ir::{Binary, DType, Sweep, Value};

/// A step aims at this share of the length that would just meet the tolerance.
const SAFETY: f64 = 0.9;
/// The bounds on a step's length over that of the one before.
const GROWTH: (f64, f64) = (0.2, 5.0);
/// The share of the whole range that a step may take while the errors say nothing of the equation: at the
/// start, and while the state rests. Longer ones would miss a smooth pulse.
const BLIND_SHARE: f64 = 1.0 / 256.0;
/// The shortest step, in rounding errors of the time.
const LEAST_ROUNDINGS: f64 = 4.0;
/// A run that an event is to stop is *open-ended* if its range is over the rounding error to this power, in SI units.
const OPEN_EXPONENT: f64 = -1.25;
/// No probe is held to a relative tolerance below the rounding error to this power.
pub(super) const FINEST_EXPONENT: f64 = 0.75;

/// An error is tolerated if each of its numbers is within `absolute + relative · |state|`.
pub(super) struct Tolerance<'b> {
    pub absolute: Vector<'b>,
    pub relative: f64,
    /// No relative tolerance is less than this many rounding errors of its array.
    pub least_roundings: f64,
}

impl<'b> Tolerance<'b> {
    /// What is tolerated in numbers of these `sizes`.
    pub fn allowance(&self, sizes: &[Value<'b>]) -> Vector<'b> {
        zip(&self.absolute, sizes, |absolute, size| {
            absolute + self.relative.max(self.least_roundings * size.dtype().epsilon()) * size
        })
    }

    /// The relative tolerance of the probes.
    pub fn of_probes(&self, dtype: DType) -> f64 {
        self.relative.max(dtype.epsilon().powf(FINEST_EXPONENT))
    }

    /// For numbers of these `sizes`: that, or the size below which the absolute tolerance takes over.
    pub fn scales(&self, sizes: &[Value<'b>]) -> Vector<'b> {
        zip(&self.absolute, sizes, |absolute, size| absolute / self.of_probes(size.dtype()) + size)
    }
}

bundle! {
    /// The way from one of the user's times to the next.
    pub(super) struct Leg<'b> {
        pub target: Value<'b>,
        /// Its length, which is negative if time runs backwards. It has no derivative.
        pub span: Value<'b>,
        /// Whether a step must end at the target: it is the last time, or the times turn round or repeat there.
        pub is_stop: Value<'b>,
        /// The first stop from the target on. No step goes past it.
        pub horizon: Value<'b>,
    }
}

impl<'b> Leg<'b> {
    /// Those between the `times`, stacked.
    pub fn between(times: Value<'b>) -> Self {
        let (builder, count) = (times.builder, times.shape()[0] - 1);
        let target = times.narrow(0, 1, count);
        let span = (target - times.narrow(0, 0, count)).detached();
        if count <= 1 {
            let is_stop = flag(builder, true).broadcast(&[count]);
            return Self { target, span, is_stop, horizon: target };
        }
        let direction = finite_or(span, span.full_like(0.0)).sign();
        let is_stop = (direction * direction.narrow(0, 1, count - 1).pad(0, 0, 1)).at_most(0.0);
        let latest_stop = |horizon: Value<'b>, (target, is_stop): (Value<'b>, Value<'b>)| {
            let horizon = horizon.unless(is_stop, target);
            (horizon, horizon)
        };
        let (backwards, last) = (Sweep::new(count, true), times.row(count));
        let (_, horizon) = scan(builder, backwards, &last, &(target, is_stop), latest_stop);
        Self { target, span, is_stop, horizon }
    }

    /// Whether steps that have got to `time` have passed a target that is to be interpolated.
    pub fn is_passed_at(&self, time: Value<'b>) -> Value<'b> {
        !self.is_stop & ((self.target - time) * self.span.sign()).at_most(0.0)
    }
}

/// Lengths of time have no sign here.
#[derive(Clone, Copy)]
pub(super) struct Controller<'b> {
    /// That of all the legs together.
    range: Value<'b>,
    /// The first time, if the run may be [open-ended](OPEN_EXPONENT), and whether it is.
    open: Option<(Value<'b>, Value<'b>)>,
    longest: Value<'b>,
    error_order: u8,
}

/// A step to try.
pub(super) struct Proposal<'b> {
    /// Only the horizon has a derivative, so the other steps stay where they are as the inputs change.
    pub end: Value<'b>,
    pub reaches_horizon: Value<'b>,
    pub shortest: Value<'b>,
    pub is_shortest: Value<'b>,
    /// The [range](Controller::range_at) of the run, and the leg's span as far as that.
    pub range: Value<'b>,
    pub span: Value<'b>,
    wanted: Value<'b>,
    length: Value<'b>,
}

/// How a step has fared.
pub(super) struct Verdict<'b> {
    /// In multiples of the tolerance.
    pub error: Value<'b>,
    pub is_finite: Value<'b>,
    pub is_accepted: Value<'b>,
    /// Whether the state has changed by less than the tolerance.
    pub rests: Value<'b>,
}

impl<'b> Verdict<'b> {
    /// Rejects the step where it `is_too_long`, whatever its error. The next try is then far shorter.
    pub fn reject_if(&mut self, is_too_long: Value<'b>) {
        self.error = self.error.unless(is_too_long, f64::INFINITY);
        self.is_accepted = self.is_accepted & !is_too_long;
    }
}

impl<'b> Controller<'b> {
    pub fn new(legs: &Leg<'b>, longest: Value<'b>, error_order: u8) -> Self {
        let range = finite_or(legs.span, legs.span.full_like(0.0)).abs().sum(&[0]);
        Self { range, open: None, longest: longest.detached(), error_order }
    }

    /// The same for a run from the time `first`, which an event is to stop.
    pub fn until_stopped(self, first: Value<'b>, legs: &Leg<'b>) -> Self {
        let range = legs.span.abs().unless(legs.span.is_nan(), 0.0).sum(&[0]);
        let is_open = !range.at_most(range.dtype().epsilon().powf(OPEN_EXPONENT));
        Self { range, open: Some((first.detached(), is_open)), ..self }
    }

    /// The range, as the scale of what is short. That of an open-ended run says nothing of the equation, so the time that has
    /// passed stands in for the blind step, or one SI unit at first.
    fn range_at(&self, time: Value<'b>) -> Value<'b> {
        let Some((first, is_open)) = self.open else { return self.range };
        let passed = (time.detached() - first).abs().maximum(1.0);
        self.range.unless(is_open, (passed / BLIND_SHARE).minimum(self.range))
    }

    /// The longest [blind](BLIND_SHARE) step from this `time`.
    pub fn blind(&self, time: Value<'b>) -> Value<'b> {
        (self.range_at(time) * BLIND_SHARE).minimum(self.longest)
    }

    /// The same, but it takes at least this many `steps`.
    pub fn with_at_least(self, steps: f64) -> Self {
        Self { longest: self.longest.minimum(self.range / steps), ..self }
    }

    /// A step from `time`, of about this `length`.
    pub fn propose(&self, time: Value<'b>, length: Value<'b>, leg: &Leg<'b>) -> Proposal<'b> {
        let (time, epsilon) = (time.detached(), time.dtype().epsilon());
        let range = self.range_at(time);
        let span =
            if self.open.is_some() { leg.span.minimum(range).maximum(-range) } else { leg.span };
        let shortest = time.abs().maximum(epsilon * span.abs()) * (LEAST_ROUNDINGS * epsilon);
        let (wanted, left) = (length.detached().maximum(shortest), leg.horizon.detached() - time);
        let reaches_horizon = !wanted.less(left.abs());
        let end = (time + left.sign() * wanted).unless(reaches_horizon, leg.horizon);
        let (length, is_shortest) = ((end.detached() - time).abs(), wanted.at_most(shortest));
        Proposal { end, reaches_horizon, shortest, is_shortest, range, span, wanted, length }
    }

    /// The length to try next.
    pub fn next_length(&self, proposal: &Proposal<'b>, verdict: &Verdict<'b>) -> Value<'b> {
        let ideal = verdict.error.binary(Binary::Pow, -1.0 / f64::from(self.error_order));
        let growth = (SAFETY * ideal).maximum(GROWTH.0).minimum(GROWTH.1);
        let length = proposal.length * growth.unless(!verdict.is_finite, GROWTH.0);
        // A step that was cut short to meet the horizon is no reason to shorten the next.
        let was_cut = verdict.is_accepted & proposal.reaches_horizon;
        let length = length.unless(was_cut, length.maximum(proposal.wanted));
        length.minimum(verdict.rests.select(self.blind(proposal.end), self.longest))
    }
}
