//! The Dormand-Prince 5(4) method, and the controller that chooses its steps.
//!
//! A `scan` over the intervals holds a `while_loop` over the steps of each, so every transform, and
//! the bound on reverse mode's memory, comes from those. The controller sees no derivatives.

use super::interval::Interval;
use super::rest::fastest_rate;
use super::space::{Space, combined};
use super::tolerance::{Tolerance, worst_ratio};
use super::trajectory::{Run, Status, Trajectory, are_finite};
use crate::array::{Array, Float, Operand, concat};
use crate::control::{scan_map, while_loop};
use crate::custom::copy;
use crate::error::{blaming, wrong_argument, wrong_shape};
use crate::hi::{Floats, HiType, Linear, Rate, flatten};
use crate::run::{apply, apply_one, has_communicated};
use crate::transform::stop_gradient;
use crate::unit::{One, Unit};
use covector::Lower;

const NAME: &str = "DormandPrince";

/// For each stage after the first: the share of the step that is left after it, and the weights of
/// the earlier slopes. The last stage is the result, and its slope is the next step's first.
const STAGES: [(f64, &[f64]); 6] = [
    (4. / 5., &[1. / 5.]),
    (7. / 10., &[3. / 40., 9. / 40.]),
    (1. / 5., &[44. / 45., -56. / 15., 32. / 9.]),
    (1. / 9., &[19372. / 6561., -25360. / 2187., 64448. / 6561., -212. / 729.]),
    (0., &[9017. / 3168., -355. / 33., 46732. / 5247., 49. / 176., -5103. / 18656.]),
    (0., &[35. / 384., 0., 500. / 1113., 125. / 192., -2187. / 6784., 11. / 84.]),
];
/// The weights of the fifth-order result, less those of the fourth-order one.
const ERROR: [f64; 7] =
    [71. / 57600., 0., -71. / 16695., 71. / 1920., -17253. / 339200., 22. / 525., -1. / 40.];

/// A step aims at this share of the length that would just meet the tolerance.
const SAFETY: f64 = 0.9;
/// The bounds on a step's length over that of the one before.
const GROWTH: (f64, f64) = (0.2, 5.0);
/// The share of the whole range that a step may take while the errors say nothing of the equation:
/// at the start, and while the state rests. Longer ones would miss a pulse, or spoil the derivatives
/// at an equilibrium.
const BLIND_SHARE: f64 = 1.0 / 256.0;
/// The shortest step, in rounding errors of the time.
const LEAST_ROUNDINGS: f64 = 4.0;

/// An adaptive Runge-Kutta solver of fifth order, for equations that are not stiff.
///
/// It keeps the estimated error of each step, in each number of the state, within
/// `absolute + relative · |state|`. `V` is the state's tangent, and the times are `Array<E, T>`.
///
/// Derivatives are those of the steps that were taken, with their places held fixed as shares of the
/// way from one time to the next. The tolerance applies to the state, and not to them.
///
/// ```
/// use covector::Array;
/// use covector::integrate::{DormandPrince, Status};
/// use covector::units::*;
///
/// let spring = |_: &Time, (x, v): &(Length, Velocity)| (v.clone(), -x / S / S);
/// let solver = DormandPrince::new(&(1e-9 * M, 1e-9 * M / S)).relative_tolerance(1e-9);
/// let solution = solver.solve(spring, &(0.0 * M, 1.0 * M / S), &(Array::arange(3) * S));
/// assert_eq!(solution.report.status(), Status::Finished);
/// assert_eq!(format!("{:.6}", solution.states.0), "[0.000000, 0.841471, 0.909297] m");
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct DormandPrince<V, E: Float = f64, T: Unit = One> {
    absolute: V,
    relative: f64,
    max_steps: i32,
    longest_step: Array<E, T>,
}

impl<V: Linear, E: Float, T: Unit> DormandPrince<V, E, T> {
    /// A solver whose `absolute` tolerance is a tangent of the state.
    ///
    /// Each array of it broadcasts to the state's, so a scalar will do. Its numbers must be above 0.
    pub fn new(absolute: &V) -> Self {
        let longest_step = Array::scalar(E::from_f64(f64::INFINITY)).retyped();
        Self { absolute: copy(absolute), relative: 1e-8, max_steps: 100_000, longest_step }
    }

    /// The error that is tolerated as a share of each number: 1e-8 by default. One below four rounding
    /// errors of an array counts as that many.
    ///
    /// # Panics
    /// Unless it is at least 0, and below 1.
    #[track_caller]
    pub fn relative_tolerance(self, relative: f64) -> Self {
        if !(0.0..1.0).contains(&relative) {
            let problem = format!("must be at least 0 and below 1, but is {relative}");
            wrong_argument("relative_tolerance", problem);
        }
        Self { relative, ..self }
    }

    /// The most steps to try from one time to the next, rejected ones too: 100,000 by default.
    ///
    /// # Panics
    /// If it is 0.
    #[track_caller]
    pub fn max_steps(self, steps: usize) -> Self {
        if steps == 0 {
            wrong_argument("max_steps", "must be at least 1");
        }
        Self { max_steps: i32::try_from(steps).unwrap_or(i32::MAX), ..self }
    }

    /// A bound on the length of a step, for an equation with features that a step could pass over.
    ///
    /// # Panics
    /// Unless it is a scalar above 0.
    #[track_caller]
    pub fn longest_step(self, length: impl Operand<E, Unit = T>) -> Self {
        let length = Array::<E, T>::from_leaf(length.to_leaf(E::DTYPE));
        if length.ndim() > 0 {
            wrong_shape("longest_step", &[length.shape()], "the length must be a scalar");
        }
        let wrong = !length.greater(length.zeros_like());
        Self {
            longest_step: length.refuse_where(&wrong, "longest_step", "must be above 0"),
            ..self
        }
    }

    /// Solves `dx/dt = rate(t, x)`, from the state `start` at the first of the `times`.
    ///
    /// The times may have any unit and run either way. A step ends at each, so nothing is interpolated.
    /// A step that meets a NaN or an infinity is tried again, shorter. If the solver must give up, the
    /// report says why, and the states that it did not reach are NaN.
    ///
    /// # Panics
    /// If `times` is not a vector, or a rate or the tolerance does not suit the state's tangent.
    #[track_caller]
    pub fn solve<X: HiType<Tangent = V>>(
        &self,
        rate: impl Fn(&Array<E, T>, &X) -> Rate<X, T>,
        start: &X,
        times: &Array<E, T>,
    ) -> Trajectory<X> {
        let (intervals, space) = (Interval::between(NAME, times), Space::of(NAME, start));
        let lengths = stop_gradient(&intervals.length()).abs();
        let lengths: Array<E> = lengths.is_finite().select(&lengths, 0.0);
        let longest = stop_gradient(&self.longest_step).retyped();
        let mut stepper = Stepper {
            slope: &|t, x| space.slope::<T>(&rate(t, x)),
            space: &space,
            tolerance: Tolerance::new(NAME, &space, &self.absolute, self.relative),
            blind: (lengths.sum() * BLIND_SHARE).minimum(&longest),
            longest,
            max_steps: self.max_steps,
        };
        let first = times.index_axis(0, 0);
        let slope = (stepper.slope)(&first, start);
        stepper.blind = stepper.resting_step(
            &first,
            start,
            &slope,
            &concat(0, [lengths, Array::zeros([1])]).max(),
        );
        stepper.run(start, slope, &intervals).trajectory(start)
    }
}

/// What one step hands to the next.
#[derive(Lower)]
struct Progress<X: Lower, E: Float> {
    state: X,
    slope: Floats,
    /// The length of the step to try, without a sign.
    length: Array<E>,
    /// That of the status, which is `Finished` until something fails.
    code: Array<i32>,
    steps: Array<i32>,
    rejected: Array<i32>,
}

/// How much of the interval is done, and how many steps were tried in it.
type Place<E> = (Array<E>, Array<i32>);

/// Lengths of time are in SI base units.
struct Stepper<'a, X: HiType, E, T> {
    slope: &'a dyn Fn(&Array<E, T>, &X) -> Floats,
    space: &'a Space<X>,
    tolerance: Tolerance,
    blind: Array<E>,
    longest: Array<E>,
    max_steps: i32,
}

/// The end of a step that may yet be rejected.
struct Trial<X> {
    state: X,
    slope: Floats,
    change: Floats,
    error: Floats,
}

impl<X: HiType, E: Float, T: Unit> Stepper<'_, X, E, T> {
    /// The blind step, shortened for a state that starts at rest until its derivatives are about as
    /// accurate as a moving state would be. Half the steps allowed still cross the `widest` interval.
    fn resting_step(
        &self,
        time: &Array<E, T>,
        x: &X,
        slope: &Floats,
        widest: &Array<E>,
    ) -> Array<E> {
        let (time, x, slope) = (stop_gradient(time), stop_gradient(x), stop_gradient(slope));
        let allowance = self.tolerance.between(&x, &x);
        let at_first = |x: &X| (self.slope)(&time, x);
        let turns = fastest_rate(self.space, &at_first, (&x, &slope), &allowance, &self.blind);
        let allowed = 2.0 * self.tolerance.relative.max(E::DTYPE.epsilon()).powf(0.2);
        let resolved = &self.blind / (turns / allowed).maximum(1.0);
        resolved.maximum(widest * (2.0 / f64::from(self.max_steps))).minimum(&self.blind)
    }

    #[track_caller]
    fn run(&self, start: &X, slope: Floats, intervals: &Interval<E>) -> Run<X> {
        let zero = || Array::scalar(0);
        let progress = Progress {
            state: copy(start),
            slope,
            length: self.blind.clone(),
            code: zero(),
            steps: zero(),
            rejected: zero(),
        };
        let goes_on = |(progress, (done, _)): &(Progress<X, E>, Place<E>)| {
            progress.code.equal(Status::Finished.code()) & done.less(1.0)
        };
        let cross = |progress: &Progress<X, E>, interval: &Interval<E>| {
            let step = |(progress, place): &(_, _)| self.step(interval, progress, place);
            let (next, _) =
                while_loop(goes_on, step, &(copy(progress), (Array::zeros([]), zero())));
            let row = (copy(&next.state), next.code.clone());
            (next, row)
        };
        let (Progress { state: end, steps, rejected, .. }, later) =
            scan_map(cross, &progress, intervals);
        Run { later, end, steps, rejected }
    }

    /// Tries one step, and chooses the length of the next.
    fn step(
        &self,
        interval: &Interval<E>,
        now: &Progress<X, E>,
        (done, tried): &Place<E>,
    ) -> (Progress<X, E>, Place<E>) {
        let (done, whole) = (stop_gradient(done), stop_gradient(&interval.length()).abs());
        let (time, epsilon) = (stop_gradient(&interval.at::<One>(&done)), E::DTYPE.epsilon());
        let shortest =
            time.abs().maximum(&whole * done.maximum(epsilon)) * (LEAST_ROUNDINGS * epsilon);
        let wanted = stop_gradient(&now.length).maximum(&shortest);
        let is_last = !wanted.less(&whole * (1.0 - &done));
        let reach: Array<E> = is_last.select(1.0, (&done + &wanted / &whole).minimum(1.0));

        let trial = self.trial(interval, now, &done, &reach);
        if has_communicated() {
            let problem = "its rate communicates, so every rank must take the same steps; give all \
                           the same state, or use `rk4`";
            blaming(self.space.site, || apply_one([reach.leaf()], |[x]| x.agreed(NAME, problem)));
        }
        let allowance = self.tolerance.between(&now.state, &trial.state);
        let error = worst_ratio::<E>(&trial.error, &allowance);
        let is_finite = all_finite(&trial.state) & all_finite(&trial.slope) & !error.is_nan();
        let accepted = &is_finite & error.less_equal(1.0);

        let growth = (SAFETY * error.pow(-0.2)).clamp(GROWTH.0, GROWTH.1);
        let length = &whole * (&reach - &done) * is_finite.select::<E, _, _>(growth, GROWTH.0);
        // A step that was cut short to meet a time is no reason to shorten the next.
        let length: Array<E> = (&accepted & is_last).select(length.maximum(&wanted), &length);
        let rests = worst_ratio::<E>(&trial.change, &allowance).less_equal(1.0);
        let length = length.minimum(rests.select::<E, _, _>(&self.blind, &self.longest));

        let (done, tried): Place<E> = (accepted.select(&reach, &done), tried + 1);
        let is_hopeless = !(all_finite(&now.state) & all_finite(&now.slope) & whole.is_finite());
        let is_stuck = !&accepted & (is_hopeless | wanted.less_equal(&shortest));
        let is_spent = tried.greater_equal(self.max_steps) & done.less(1.0);
        let code: Array<i32> = is_stuck.select(
            is_finite.select::<i32, _, _>(Status::StepTooSmall.code(), Status::NotFinite.code()),
            is_spent.select::<i32, _, _>(Status::StepLimit.code(), Status::Finished.code()),
        );

        // A failed state comes from the trial so that it depends on all that the rate captures. Its
        // derivatives by those then become NaN, even if no step was ever accepted.
        let moves = &accepted | is_stuck | is_spent;
        let next = Progress {
            state: chosen(&moves, &trial.state, &now.state),
            slope: chosen(&moves, &trial.slope, &now.slope),
            length,
            code,
            steps: &now.steps + accepted.cast::<i32>(),
            rejected: &now.rejected + (!accepted).cast::<i32>(),
        };
        (next, (done, tried))
    }

    /// The step between two shares of the interval.
    fn trial(
        &self,
        interval: &Interval<E>,
        now: &Progress<X, E>,
        from: &Array<E>,
        to: &Array<E>,
    ) -> Trial<X> {
        let dt = interval.length() * (to - from);
        let (mut slopes, mut last) = (vec![copy(&now.slope)], None);
        for (left, weights) in STAGES {
            let change = combined(&dt, weights, &Vec::from_iter(&slopes));
            let state = self.space.moved(&now.state, &change);
            let slope = (self.slope)(&interval.at(&(to - (to - from) * left)), &state);
            slopes.push(self.space.seen_from(&now.state, &state, &slope));
            last = Some((state, slope, change));
        }
        let (state, slope, change) = last.expect("there are stages");
        Trial { state, slope, change, error: combined(&dt, &ERROR, &Vec::from_iter(&slopes)) }
    }
}

fn all_finite(x: &impl Lower) -> Array<bool> {
    Array::from_leaf(apply(&flatten(x).1, |builder, x| vec![are_finite(builder, x, &[])]).remove(0))
}

/// A `select` of whole values, so the one that is not chosen adds nothing to a derivative.
fn chosen<X: Lower>(condition: &Array<bool>, then: &X, otherwise: &X) -> X {
    let ((layout, then), (_, otherwise)) = (flatten(then), flatten(otherwise));
    let operands = [condition.leaf()].into_iter().chain(&then).chain(&otherwise);
    layout.raise(apply(operands, |_, values| {
        let pairs = values[1..].iter().zip(&values[1 + then.len()..]);
        pairs.map(|(&then, &otherwise)| values[0].select(then, otherwise)).collect()
    }))
}
