//! Error control for derivatives.
//!
//! Steps that suit the state can be far too long for its derivatives: where a part of it rests, where a forcing
//! is weak, or where stability limits the step. So a solve that is differentiated carries *probes*, which are
//! tangents along fixed directions among the differentiated inputs, and their errors count with the state's.
//! The steps then depend on no tangent of the user's, so reverse mode stays the exact transpose of forward mode.
//!
//! A probe has no natural size, as an input may have any unit. It is judged as if it had been scaled to be as
//! large as the state, in the number where it is greatest. Its *amplitude* is the reciprocal of that factor.
//!
//! Under nested derivatives, the higher derivatives along each direction are probes too.

use super::controller::{FINEST_EXPONENT, Tolerance};
use super::equation::{State, System};
use crate::integrate::bundle::{Bundle, bundle};
use crate::integrate::tangents::Directions;
use crate::integrate::vector::{Vector, finite_or, random_weights, worst_ratio, zip};
use crate::ir::{DType, Type, Value};

/// Up to this many differentiated numbers among the parameters have a probe each. More share theirs.
const MOST_OWN_PROBES: usize = 4;
/// An amplitude of over this many times its mean so far is a spike, in which the tolerance shrinks in proportion.
const SPIKE: f64 = 6.0;
/// It shrinks to no less than this share.
const LEAST_SHARE: f64 = 1e-4;
/// A probe's error may be this many times the rounding errors that were seen in its forcing.
pub(super) const NOISE_MARGIN: f64 = 16.0;
/// Scaling a direction by this changes how its derivative rounds.
pub(super) const OTHER_SCALE: f64 = 0.7;
/// A derivative of order `n` may be all rounding error up to this many ε of the first derivative to the power `n`.
const HIGHER_ROUNDINGS: f64 = 1000.0;

/// For the time and for each array of the start and the parameters: where it is differentiated, if anywhere.
pub(super) struct Activity<'b> {
    pub first_time: Option<Value<'b>>,
    pub start: Vec<Option<Value<'b>>>,
    pub parameters: Vec<Option<Value<'b>>>,
    /// How many derivatives are taken, one of another.
    pub orders: usize,
    /// Whether the program will run with units. Each direction must then have that of its parameter.
    pub with_units: bool,
}

/// What a probe moves.
#[derive(Clone, Copy, PartialEq)]
enum Direction {
    /// Each number of the start, by about its own scale.
    Start,
    /// The one number of the parameters that has this position among them.
    Own(usize),
    /// Each number of the parameters, in proportion to its size.
    Proportional,
    /// Each, so that all act on the rate equally strongly.
    Balanced,
    /// Each by the same amount. This serves those that only move a switch or an event.
    Alike,
    /// The start and the parameters at once, for their mixed derivatives.
    Joint,
}

bundle! {
    /// What the probes hand from step to step. Each value has a leading axis, with a row for each probe.
    pub(super) struct Probes<'b> {
        pub tangent: State<'b>,
        /// The greatest amplitude so far.
        peak: Value<'b>,
        /// The amplitude's integral over the time so far, and that time.
        integral: Value<'b>,
        elapsed: Value<'b>,
        /// The greatest amplitude so far of the rate's derivative by the parameters, and of its rounding error.
        forcing: Value<'b>,
        noise: Value<'b>,
    }
}

/// The probes' directions among the parameters, and what else stays the same for all steps.
pub(super) struct Prober<'a, 'b> {
    system: System<'a, 'b>,
    tolerance: &'a Tolerance<'b>,
    /// The type of a number for each probe.
    ty: Type,
    orders: usize,
    seeds: Vec<(Value<'b>, Value<'b>)>,
}

/// What the probes are judged by. All but the sizes are tangents, with a row for each probe.
pub(super) struct Evidence<'a, 'b> {
    /// The greater of the state's at the two ends of the step.
    pub sizes: &'a Vector<'b>,
    /// The probes at those ends, each in its state's own chart.
    pub ends: &'a (Vector<'b>, Vector<'b>),
    pub errors: &'a [Vector<'b>],
}

impl<'a, 'b> Prober<'a, 'b> {
    /// The directions, and the probes at the `start`, unless nothing that they could follow is differentiated.
    ///
    /// `survey` gives the [influence](super::survey) of the parameters at some positions.
    pub fn new(
        system: System<'a, 'b>,
        tolerance: &'a Tolerance<'b>,
        (start, activity): (&State<'b>, &Activity<'b>),
        dtype: DType,
        survey: impl FnOnce(&[usize]) -> Option<Vector<'b>>,
    ) -> Option<(Self, Probes<'b>)> {
        let (builder, &Activity { orders, with_units, .. }) = (system.builder, activity);
        let active = Vec::from_iter(
            (0..system.parameters.len()).filter(|&i| activity.parameters[i].is_some()),
        );
        let numbers: usize = active.iter().map(|&i| system.parameters[i].ty().len()).sum();
        // All ranks of a job need the same probes, though each may capture other arrays.
        let communicates = system.equation.rate.program.communicates();
        let has_own = numbers <= MOST_OWN_PROBES && !communicates;
        let is_surveyed = numbers > 0 && (with_units || !has_own) && !communicates;
        let influences = is_surveyed.then(|| survey(&active)).flatten();

        let moves_start =
            activity.first_time.is_some() || activity.start.iter().any(Option::is_some);
        let mut directions = Vec::from_iter(moves_start.then_some(Direction::Start));
        if has_own {
            directions.extend((0..numbers).map(Direction::Own));
        } else {
            let may_switch = system.equation.is_hybrid() || system.equation.hides_jumps;
            directions.push(Direction::Proportional);
            directions.extend(influences.is_some().then_some(Direction::Balanced));
            directions.extend(
                (!with_units && (may_switch || influences.is_none())).then_some(Direction::Alike),
            );
        }
        if directions.is_empty() {
            return None;
        }
        directions.extend((orders > 1 && directions.len() > 1).then_some(Direction::Joint));
        let stack = |rows: Vec<Value<'b>>| {
            let rows = Vec::from_iter(rows.iter().map(|row| row.insert_axis(0)));
            Value::concat(&rows, 0).pad(0, 0, (orders - 1) * rows.len())
        };

        let (mut seeds, mut earlier) = (Vec::new(), 0);
        for (position, &i) in active.iter().enumerate() {
            let (parameter, mask) = (system.parameters[i], activity.parameters[i]?);
            let (zeros, weights) =
                (parameter.full_like(0.0), random_weights(builder, &parameter.ty(), earlier));
            let size = finite_or(parameter.detached().abs(), zeros);
            let balanced =
                influences.as_ref().map_or(zeros, |all| finite_or(1.0 / all[position], zeros));
            let ample =
                if with_units { size.unless(size.equal(0.0), balanced) } else { size.maximum(1.0) };
            let positions = builder.iota(size.ty().len()).reshape(&size.shape()) + earlier as f64;
            let row = |direction: &Direction| match *direction {
                Direction::Start => zeros,
                Direction::Own(own) => ample.unless(!positions.equal(own as f64), 0.0),
                Direction::Proportional => size * weights,
                Direction::Balanced => balanced * weights,
                Direction::Alike => weights,
                Direction::Joint => ample * weights,
            };
            seeds.push((parameter, stack(directions.iter().map(row).collect()).unless(!mask, 0.0)));
            earlier += size.ty().len();
        }
        let ty = Type::new(dtype, &[orders * directions.len()]);
        let prober = Self { system, tolerance, ty, orders, seeds };

        let tangent = prober.nudged(start, activity).each(&mut |nudge| {
            let moves =
                |direction: &Direction| matches!(direction, Direction::Start | Direction::Joint);
            stack(
                directions
                    .iter()
                    .map(|x| if moves(x) { nudge } else { nudge.full_like(0.0) })
                    .collect(),
            )
        });
        let [peak, integral, elapsed, forcing, noise] = [builder.full(&prober.ty, 0.0); 5];
        Some((prober, Probes { tangent, peak, integral, elapsed, forcing, noise }))
    }

    fn count(&self) -> usize {
        self.ty.len()
    }

    /// A tangent of the start, which moves each differentiated number by about its own scale.
    fn nudged(&self, start: &State<'b>, activity: &Activity<'b>) -> State<'b> {
        let (builder, step) = (self.system.builder, self.system.filled(0.0));
        let mut earlier = 0;
        let directions = self.tolerance.scales(&self.system.sizes(start)).each(&mut |scale| {
            let weights = random_weights(builder, &scale.ty(), earlier);
            earlier += scale.ty().len();
            (scale * weights).insert_axis(0)
        });
        let seeds = step.iter().copied().zip(directions).collect();
        let (_, tangent) = Directions { builder, count: 1, seeds }
            .push_detached(1, || self.system.moved(start, &step));
        // Another first time is another start, in every number.
        let masked = |(tangent, own): (Value<'b>, &Option<Value<'b>>)| {
            let moves = own.iter().chain(&activity.first_time).copied().reduce(|a, b| a | b);
            moves.map_or(tangent.full_like(0.0), |moves| tangent.unless(!moves, 0.0))
        };
        tangent
            .each(&mut |stack| stack.row(0))
            .into_iter()
            .zip(&activity.start)
            .map(masked)
            .collect()
    }

    /// For each probe, the number that `first` has for its direction, to the power of its order.
    fn raised(&self, first: Value<'b>) -> Value<'b> {
        let first = first.narrow(0, 0, self.count() / self.orders);
        Value::concat(
            &Vec::from_iter((1..=self.orders).map(|order| first.whole_power(order as u64))),
            0,
        )
    }

    /// The result of `f` and its tangents, given the `tangents` of some `values` that it reads.
    pub fn push<T: Bundle<'b>, S: Bundle<'b>>(
        &self,
        (values, tangents): (&T, &T),
        f: impl FnOnce() -> S,
    ) -> (S, S) {
        let given = values.values().into_iter().zip(tangents.values());
        let seeds = given.chain(self.seeds.iter().copied()).collect();
        Directions { builder: self.system.builder, count: self.count(), seeds }
            .push_detached(self.orders, f)
    }

    /// The probes' worst error in multiples of their tolerance, and what they hand on if the step is accepted.
    ///
    /// `rate` gives the slope at the end of the step, whose length is `length`.
    pub fn judge(
        &self,
        probes: &Probes<'b>,
        Evidence { sizes, ends, errors }: Evidence<'_, 'b>,
        (rate, length): (&dyn Fn() -> Vector<'b>, Value<'b>),
    ) -> (Value<'b>, Probes<'b>) {
        let (builder, scales) = (self.system.builder, self.tolerance.scales(sizes));
        let amplitude =
            |vector: &Vector<'b>| worst_ratio(builder, &self.ty, &finite(vector), &scales);
        let own_sizes = zip(&finite(&ends.0), &finite(&ends.1), |a, b| a.abs().maximum(b.abs()));
        let present = amplitude(&own_sizes);
        let length = length.detached().abs();
        let mut next = Probes {
            peak: probes.peak.maximum(present),
            integral: probes.integral + present * length,
            elapsed: probes.elapsed + length,
            ..probes.clone()
        };
        // A probe that has decayed need not be followed any more closely than the state would be.
        let least = self.ty.dtype.epsilon().powi(2);
        let mut judged = present.maximum(next.peak.minimum(1.0)).maximum(least);
        if self.orders > 1 {
            let rounding = HIGHER_ROUNDINGS * self.ty.dtype.epsilon()
                / self.tolerance.of_probes(self.ty.dtype);
            judged = judged.maximum(rounding.min(1.0) * self.raised(judged));
        }

        // Where a parameter cancels out of the rate, its probe is rounding error, which no step could resolve.
        let mut noise_floor = judged.full_like(0.0);
        if !self.seeds.is_empty() {
            let [forcing, again] = [1.0, OTHER_SCALE].map(|scale| {
                let seeds = self.seeds.iter().map(|&(x, stack)| (x, stack * scale)).collect();
                Directions { builder, count: self.count(), seeds }
                    .push_detached(self.orders, rate)
                    .1
            });
            let factors = self.raised(builder.full(&self.ty, OTHER_SCALE));
            let noise = zip(&forcing, &again, |forcing, again| {
                forcing - again / factors.cast(again.dtype()).align_left(again.rank())
            });
            next.forcing = probes.forcing.maximum(amplitude(&forcing));
            next.noise = probes.noise.maximum(amplitude(&noise));
            let noise = NOISE_MARGIN * next.noise;
            let is_noisy = (self.tolerance.of_probes(self.ty.dtype) * next.forcing).less(noise);
            noise_floor = noise_floor.unless(is_noisy, noise * length);
        }

        // Where an input shifts a fast transient, its probe soars and falls back. The errors made meanwhile do not
        // fall back with it, so they are judged by its usual amplitude.
        let usual = (next.integral / next.elapsed.unless(next.elapsed.equal(0.0), f64::INFINITY))
            .maximum(1.0);
        let finest =
            self.ty.dtype.epsilon().powf(FINEST_EXPONENT) / self.tolerance.of_probes(self.ty.dtype);
        let share = (SPIKE * usual / present).maximum(finest.max(LEAST_SHARE)).minimum(1.0);

        let allowance = Vec::from_iter(own_sizes.iter().enumerate().map(|(i, &size)| {
            let [judged, noise_floor, share] =
                [judged, noise_floor, share].map(|x| x.cast(size.dtype()).align_left(size.rank()));
            share
                * (self.tolerance.of_probes(size.dtype()) * size
                    + self.tolerance.absolute[i] * judged)
                + scales[i] * noise_floor
        }));
        // An allowance that has underflowed tolerates a zero.
        let allowance = allowance.each(&mut |x| x.unless(x.equal(0.0), f64::INFINITY));
        let ratios =
            errors.iter().map(|error| worst_ratio(builder, &self.ty, &finite(error), &allowance));
        (ratios.reduce(Value::maximum).expect("there is an estimate").max(&[0]), next)
    }
}

/// A probe may overflow, or a custom rule make it NaN. The user's own tangent may be spared that, so the probe starts again
/// from zero there, and never fails the run.
pub(super) fn finite<'b>(tangents: &Vec<Value<'b>>) -> Vec<Value<'b>> {
    tangents.each(&mut |x| if x.dtype().is_float() { finite_or(x, x.full_like(0.0)) } else { x })
}
