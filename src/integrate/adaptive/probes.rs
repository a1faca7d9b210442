//! Error control for derivatives.
//!
//! Steps that suit the state can be far too long for its derivatives: where a part of it rests, where a forcing
//! is weak, or where stability limits the step. So a solve that is differentiated carries *probes*, which are
//! tangents along fixed directions among the differentiated inputs, and their errors count with the state's.
//! The steps then depend on no tangent of the user's, so reverse mode stays the exact transpose of forward mode.
//!
//! A probe has no natural size, as an input may have any unit. It is judged as if it had been scaled to be as
//! large as the state, in the number where it is greatest. Its *amplitude* is the reciprocal of that factor.

use super::bundle::{Bundle, bundle};
use super::controller::Tolerance;
use super::equation::{State, System};
use super::tangents::Directions;
use super::vector::{Vector, finite_or, random_weights, worst_ratio, zip};
use crate::ir::{DType, Type, Value};

/// Up to this many differentiated numbers among the parameters have a probe each. More share two: one moves each
/// in proportion to its size, and the other moves all alike.
const MOST_OWN_PROBES: usize = 4;
/// No probe is held to a relative tolerance below the rounding error to this power.
const FINEST_EXPONENT: f64 = 0.75;
/// An amplitude of over this many times its mean so far is a spike, in which the tolerance shrinks in proportion.
const SPIKE: f64 = 16.0;
/// It shrinks to no less than this share.
const LEAST_SHARE: f64 = 1e-4;
/// A probe's error may be this many times the rounding errors that were seen in its forcing.
const NOISE_MARGIN: f64 = 16.0;
/// Scaling a direction by this changes how its derivative rounds.
const OTHER_SCALE: f64 = 0.7;

/// For the time and for each array of the start and the parameters: where it is differentiated, if anywhere.
pub(super) struct Activity<'b> {
    pub first_time: Option<Value<'b>>,
    pub start: Vec<Option<Value<'b>>>,
    pub parameters: Vec<Option<Value<'b>>>,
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
    /// If the program will run `with_units`, each direction has the unit of its parameter.
    pub fn new(
        system: System<'a, 'b>,
        tolerance: &'a Tolerance<'b>,
        (start, activity): (&State<'b>, &Activity<'b>),
        dtype: DType,
        with_units: bool,
    ) -> Option<(Self, Probes<'b>)> {
        let builder = system.builder;
        let active = system.parameters.iter().zip(&activity.parameters);
        let active = Vec::from_iter(active.filter_map(|(&x, &mask)| Some((x, mask?))));
        let numbers: usize = active.iter().map(|(x, _)| x.ty().len()).sum();
        let moves_start =
            activity.first_time.is_some() || activity.start.iter().any(Option::is_some);
        let (first, has_own) = (usize::from(moves_start), numbers <= MOST_OWN_PROBES);
        let count = first + if has_own { numbers } else { 2 };
        if count == 0 {
            return None;
        }

        let (mut seeds, mut earlier) = (Vec::new(), 0);
        for (parameter, mask) in active {
            let size = finite_or(parameter.detached().abs(), parameter.full_like(0.0));
            let at_least = |least| if with_units { size } else { size.maximum(least) };
            let row = builder.iota(count).align_left(1 + size.rank()) - first as f64;
            let directions = if has_own {
                let own = builder.iota(size.ty().len()).reshape(&size.shape()) + earlier as f64;
                at_least(1.0).unless(!row.equal(own), 0.0)
            } else {
                let alike = if with_units { size } else { size.full_like(1.0) };
                let lengths = size.unless(row.equal(1.0), alike).unless(row.less(0.0), 0.0);
                lengths * random_weights(builder, &size.ty(), earlier)
            };
            seeds.push((parameter, directions.unless(!mask, 0.0)));
            earlier += size.ty().len();
        }
        let prober = Self { system, tolerance, ty: Type::new(dtype, &[count]), seeds };

        let (mut tangent, zeros) = (prober.zeros_like(start), builder.full(&prober.ty, 0.0));
        if moves_start {
            tangent = prober.nudged(start, activity);
        }
        let [peak, integral, elapsed, forcing, noise] = [zeros; 5];
        Some((prober, Probes { tangent, peak, integral, elapsed, forcing, noise }))
    }

    fn count(&self) -> usize {
        self.ty.len()
    }

    fn zeros_like(&self, state: &State<'b>) -> State<'b> {
        state.each(&mut |x| x.builder.full(&x.ty().stacked(self.count()), 0.0))
    }

    /// Tangents of the start, of which the first moves each differentiated number by about its own scale.
    fn nudged(&self, start: &State<'b>, activity: &Activity<'b>) -> State<'b> {
        let (builder, step) = (self.system.builder, self.system.filled(0.0));
        let mut earlier = 0;
        let directions = self.scales(&self.system.sizes(start)).each(&mut |scale| {
            let weights = random_weights(builder, &scale.ty(), earlier);
            earlier += scale.ty().len();
            (scale * weights).insert_axis(0).pad(0, 0, self.count() - 1)
        });
        let seeds = step.iter().copied().zip(directions).collect();
        let (_, tangent) = Directions { builder, count: self.count(), seeds }
            .push_detached(|| self.system.moved(start, &step));
        // Another first time is another start, in every number.
        let masked = |(tangent, own): (Value<'b>, &Option<Value<'b>>)| {
            let moves = own.iter().chain(&activity.first_time).copied().reduce(|a, b| a | b);
            moves.map_or(tangent.full_like(0.0), |moves| tangent.unless(!moves, 0.0))
        };
        tangent.into_iter().zip(&activity.start).map(masked).collect()
    }

    fn relative(&self, dtype: DType) -> f64 {
        self.tolerance.relative.max(dtype.epsilon().powf(FINEST_EXPONENT))
    }

    /// The size of each number, or the size below which the absolute tolerance takes over.
    fn scales(&self, sizes: &[Value<'b>]) -> Vector<'b> {
        let scale = |absolute, size: Value<'b>| absolute / self.relative(size.dtype()) + size;
        zip(&self.tolerance.absolute, sizes, scale)
    }

    /// The result of `f` and its tangents, given the `tangents` of some `values` that it reads.
    pub fn push<T: Bundle<'b>, S: Bundle<'b>>(
        &self,
        (values, tangents): (&T, &T),
        f: impl FnOnce() -> S,
    ) -> (S, S) {
        let given = values.values().into_iter().zip(tangents.values());
        let seeds = given.chain(self.seeds.iter().copied()).collect();
        Directions { builder: self.system.builder, count: self.count(), seeds }.push_detached(f)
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
        let (builder, scales) = (self.system.builder, self.scales(sizes));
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
        let judged = present.maximum(next.peak.minimum(1.0)).maximum(least);

        // Where a parameter cancels out of the rate, its probe is rounding error, which no step could resolve.
        let mut noise_floor = judged.full_like(0.0);
        if !self.seeds.is_empty() {
            let [forcing, again] = [1.0, OTHER_SCALE].map(|scale| {
                let seeds = self.seeds.iter().map(|&(x, stack)| (x, stack * scale)).collect();
                Directions { builder, count: self.count(), seeds }.push_detached(rate).1
            });
            let noise = zip(&forcing, &again, |forcing, again| forcing - again / OTHER_SCALE);
            next.forcing = probes.forcing.maximum(amplitude(&forcing));
            next.noise = probes.noise.maximum(amplitude(&noise));
            let noise = NOISE_MARGIN * next.noise;
            let is_noisy = (self.relative(self.ty.dtype) * next.forcing).less(noise);
            noise_floor = noise_floor.unless(is_noisy, noise * length);
        }

        // Where an input shifts a fast transient, its probe soars and falls back. The errors made meanwhile do not
        // fall back with it, so they are judged by its usual amplitude.
        let usual = (next.integral / next.elapsed.unless(next.elapsed.equal(0.0), f64::INFINITY))
            .maximum(1.0);
        let finest = self.ty.dtype.epsilon().powf(FINEST_EXPONENT) / self.relative(self.ty.dtype);
        let share = (SPIKE * usual / present).maximum(finest.max(LEAST_SHARE)).minimum(1.0);

        let allowance = Vec::from_iter(own_sizes.iter().enumerate().map(|(i, &size)| {
            let [judged, noise_floor, share] =
                [judged, noise_floor, share].map(|x| x.cast(size.dtype()).align_left(size.rank()));
            share * (self.relative(size.dtype()) * size + self.tolerance.absolute[i] * judged)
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
