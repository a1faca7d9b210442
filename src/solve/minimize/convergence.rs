//! Whether a point is a minimum.
//!
//! A small gradient or a short step proves nothing: both are found on plateaus, at saddles and along
//! narrow valleys. So the distance to the minimum is measured, as the length of Newton's step. Where
//! the Hessian is singular it cannot tell a symmetry from a saddle or a plateau, and the loss is asked.

use super::hessian::{Curvature, Hessian};
use super::objective::{Iterate, Objective};
use super::quasi_newton::QuasiNewton;
use crate::hi::{HiType, flatten};
use crate::solve::asymptote::is_asymptote;
use crate::solve::dense::{add_multiple, dot, norm, probe, ratio};
use crate::solve::monitor::Progress;
use crate::solve::space::{max_norm, names};
use crate::solve::{Solution, Stop};
use crate::unit::Unit;
use std::cell::Cell;

/// Distances from the minimum are measured up to this many tolerances.
const FAR: f64 = 1e3;
/// How far a point is perturbed to see whether it is stable, in scales.
const PERTURBATION: f64 = 1e-2;
/// The most steps that are taken from a perturbed point.
const TRIAL_STEPS: usize = 50;
/// How far the edge of a plateau is looked for, in scales.
const HORIZON: f64 = 1e4;
/// A run that has crept down a valley so many times is on its way to infinity.
const MOST_CREEPS: usize = 30;

pub(super) struct ConvergenceTest<'a> {
    objective: &'a Objective<'a>,
    tolerance: f64,
    /// The last measurement showed that the next is not worth its cost until the gradient is this small.
    measure_below: f64,
    /// A point below one that had looked like a minimum.
    lower: Option<Iterate>,
    undetermined: Vec<bool>,
    creeps: Cell<usize>,
}

impl<'a> ConvergenceTest<'a> {
    pub fn new(objective: &'a Objective<'a>, tolerance: f64) -> Self {
        let undetermined = vec![false; objective.scales.len()];
        Self {
            objective,
            tolerance,
            measure_below: f64::INFINITY,
            lower: None,
            undetermined,
            creeps: Cell::new(0),
        }
    }

    /// Whether the `step` between two iterates has arrived. It measures only when that seems likely.
    pub fn has_arrived(&mut self, from: &Iterate, to: &Iterate, step: &[f64]) -> bool {
        let mut change = to.gradient.clone();
        add_multiple(&mut change, -1.0, &from.gradient);
        let slope = norm(&to.gradient);
        slope < self.measure_below
            && slope * norm(step) < self.tolerance * norm(&change)
            && self.is_minimum(to, self.tolerance)
    }

    /// The distance from a minimum that rounding error may excuse.
    pub fn excused_distance(&self) -> f64 {
        self.tolerance.max(self.objective.epsilon.cbrt())
    }

    /// The reason to give when no step helps.
    pub fn stuck(&mut self, iterate: &Iterate) -> Stop {
        if self.is_minimum(iterate, self.excused_distance()) {
            Stop::Converged
        } else {
            Stop::Stalled
        }
    }

    /// The reason to give when the steps are used up.
    pub fn spent(&mut self, iterate: &Iterate) -> Stop {
        if self.is_minimum(iterate, self.tolerance) {
            Stop::Converged
        } else {
            Stop::IterationLimit
        }
    }

    /// A point below `iterate` from which to go on, if a test has come across one.
    pub fn take_lower(&mut self, iterate: &Iterate) -> Option<Iterate> {
        let lower = self.lower.take().filter(|lower| lower.value < iterate.value)?;
        self.measure_below = f64::INFINITY;
        Some(lower)
    }

    /// With the type of the `start`.
    pub fn solution<X: HiType, U: Unit>(
        &self,
        start: &X,
        iterate: Iterate,
        stop: Stop,
        progress: &Progress,
    ) -> Solution<X, U> {
        let mut report = progress.report(stop, self.objective.evaluations.get(), iterate.value);
        let touched = self.objective.given.bounds.touched(&iterate.x);
        [report.undetermined, report.at_bounds] =
            [&self.undetermined, &touched].map(|flags| names(&start.zero_tangent(), flags));
        Solution { parameters: flatten(start).0.raise(iterate.x.arrays), report }
    }

    /// The result of `f`. If that shows that the Hessian must be formed, it is called again.
    fn with_any_matrix<T>(&mut self, f: impl Fn(&mut Self) -> T) -> T {
        let had_matrix = self.objective.needs_matrix.get();
        let result = f(self);
        if self.objective.needs_matrix.get() == had_matrix { result } else { f(self) }
    }

    pub fn newton_step(&mut self, iterate: &Iterate) -> Option<Vec<f64>> {
        self.with_any_matrix(|test| {
            Hessian::new(test.objective, iterate)?.newton_step(
                &iterate.gradient,
                test.excused_distance(),
                f64::INFINITY,
            )
        })
    }

    pub fn is_within_tolerance(&self, iterate: &Iterate, step: &[f64]) -> bool {
        self.excess(iterate, step, self.tolerance) <= 1.0
    }

    /// The length of a `step`, as a multiple of what the `tolerance` and rounding allow.
    fn excess(&self, iterate: &Iterate, step: &[f64], tolerance: f64) -> f64 {
        let blurs = self.objective.resolution(&iterate.x);
        let shares = step.iter().zip(blurs).map(|(x, blur)| ratio(x.abs(), tolerance + blur));
        if norm(step).is_finite() { shares.fold(0.0, f64::max) } else { f64::INFINITY }
    }

    fn is_minimum(&mut self, iterate: &Iterate, tolerance: f64) -> bool {
        self.with_any_matrix(|test| test.measure(iterate, tolerance))
    }

    fn measure(&mut self, iterate: &Iterate, tolerance: f64) -> bool {
        if self.lower.as_ref().is_some_and(|lower| lower.value < iterate.value) {
            return false;
        }
        let reach = FAR * (tolerance + max_norm(&self.objective.resolution(&iterate.x)));
        let step = Hessian::new(self.objective, iterate)
            .and_then(|hessian| hessian.newton_step(&iterate.gradient, tolerance, reach));
        let excess =
            step.as_ref().map_or(f64::INFINITY, |step| self.excess(iterate, step, tolerance));
        self.measure_below = norm(&iterate.gradient) * excess.recip().clamp(1.0 / FAR, 0.5);
        let Some(step) = step.filter(|_| excess <= 1.0) else { return false };
        match self.classify(iterate, &step) {
            Ok(level) => {
                self.undetermined = level;
                true
            }
            Err(lower) => {
                self.lower = lower;
                false
            }
        }
    }

    /// For an iterate that is a short Newton's `step` from a stationary point: the parameters that a
    /// minimum leaves free, or else any lower point that was found.
    fn classify(&self, iterate: &Iterate, step: &[f64]) -> Result<Vec<bool>, Option<Iterate>> {
        let objective = self.objective;
        if let Some(lower) = self.past_inflection(iterate, step) {
            return Err(Some(lower));
        }
        // A valley's floor is level only at the very bottom, so its shape is taken there.
        let bottom = objective.moved(&iterate.x, 1.0, step).map(|(bottom, _)| bottom);
        let bottom = bottom.as_ref().unwrap_or(iterate);
        let mut hessian = Hessian::new(objective, bottom).ok_or(None)?;
        let (size, length) = (hessian.size(), max_norm(step));
        let to_start = objective.way_back(bottom);
        let value = bottom.value.min(iterate.value);
        // Equilibration hides that the loss hardly curves along these axes.
        let least = hessian.noise(length) * size;
        let is_weak = Vec::from_iter(hessian.roots.iter().map(|root| root * root <= least));

        let mut curvature = hessian.curvature(length, &to_start).ok_or(None)?;
        if let Curvature::Negative(direction) = &curvature {
            let unit = Vec::from_iter(direction.iter().map(|x| x / norm(direction)));
            let image = objective.curvature(bottom, &unit).ok_or(None)?;
            // Beside the floor of a curved valley, the loss curves by its slope over the valley's radius.
            let explained = 64.0 * hessian.epsilon() * size + norm(&bottom.gradient) / PERTURBATION;
            if dot(&unit, &image) < -explained.min(least) {
                return Err(self.descend_beside(bottom, direction, value - objective.noise(value)));
            }
            hessian.ignore(&is_weak);
            curvature = hessian.curvature(length, &to_start).ok_or(None)?;
        }

        // A loss of about zero has the rounding error of the terms that cancel in it.
        let noise = objective.noise(value.abs() + size) + dot(&iterate.gradient, step).abs();
        let (level, mixture, part) = match curvature {
            Curvature::Negative(way) => {
                return Err(self.descend_beside(bottom, &way, value - noise));
            }
            Curvature::Semidefinite { level, mixture, part } => (level, mixture, part),
        };
        let weak = masked(&probe(step.len()), |i| is_weak[i]);
        for direction in [&mixture, &weak] {
            if let Some(lower) = self.descend_beside(bottom, direction, value - noise) {
                return Err(Some(lower));
            }
        }
        if let Some(lower) =
            [&mixture, &part].into_iter().find_map(|way| self.creep(bottom, way, value))
        {
            self.creeps.update(|count| count + 1);
            return Err(Some(lower).filter(|_| self.creeps.get() <= MOST_CREEPS));
        }
        self.check_no_plateau(bottom, &masked(&weak, |i| hessian.roots[i] == 0.0), noise)?;
        let has_fled = |i: usize| level.get(i) == Some(&true) && to_start[i].abs() > HORIZON;
        for back in [&part, &masked(&to_start, has_fled)] {
            self.check_no_run_away(bottom, back, noise)?;
        }
        if size == 0.0 && !level.is_empty() { Err(None) } else { Ok(level) }
    }

    /// A point below `value` along a `direction` in which the Hessian is lost to rounding, as it is for a line whose
    /// abscissae are far from zero. The loss itself has more digits.
    fn creep(&self, from: &Iterate, direction: &[f64], value: f64) -> Option<Iterate> {
        let (objective, largest) = (self.objective, max_norm(direction));
        [1.0, -1.0].into_iter().filter(|_| largest > 0.0).find_map(|sign| {
            let (mut length, mut lowest) = (16.0 * self.excused_distance(), None::<Iterate>);
            while let Some((trial, _)) =
                objective.moved(&from.x, sign * length / largest, direction)
            {
                let least = lowest.as_ref().map_or(value, |lowest| lowest.value);
                if trial.value < least - objective.noise(least) {
                    lowest = Some(trial);
                } else if length > HORIZON {
                    break;
                }
                length *= 4.0;
            }
            let noise = |lowest: &Iterate| {
                16.0 * objective.scatter(from, direction).max(objective.scatter(lowest, direction))
            };
            lowest.filter(|lowest| lowest.value < value - noise(lowest))
        })
    }

    /// Fails if the loss has fallen along the line that leads `back` from a point, and does not rise again.
    fn check_no_run_away(
        &self,
        from: &Iterate,
        back: &[f64],
        noise: f64,
    ) -> Result<(), Option<Iterate>> {
        if norm(back) == 0.0 {
            return Ok(());
        }
        let at = |share| self.objective.moved(&from.x, share, back).map(|(trial, _)| trial);
        if let Some(onward) = at(-1.0 / 16.0).filter(|onward| onward.value < from.value - noise) {
            return Err(Some(onward));
        }
        let rise = |share| Some(at(share)?.value - from.value);
        if is_asymptote(rise, noise, self.objective.epsilon) { Err(None) } else { Ok(()) }
    }

    /// A point far past Newton's `step`, if the loss is still falling there, as `x³` is past 0.
    fn past_inflection(&self, iterate: &Iterate, step: &[f64]) -> Option<Iterate> {
        let falls = |length: f64| {
            let (far, taken) = self.objective.moved(&iterate.x, length, step)?;
            (dot(&far.gradient, &taken) < 0.0 && far.value <= iterate.value).then_some(far)
        };
        // The second move is long enough for its slope not to be rounding error.
        let (near, far) = (64.0, self.objective.epsilon.cbrt() / norm(step));
        if near < far && far.is_finite() && falls(near).is_some() { falls(far) } else { None }
    }

    /// Perturbs a point both ways along a `direction`, and descends from there to below the `floor`.
    ///
    /// That finds a way down of any order, even a curved one like that of `(y − x²)(y − 2x²)`, which rises
    /// along every straight line through the origin.
    fn descend_beside(&self, from: &Iterate, direction: &[f64], floor: f64) -> Option<Iterate> {
        let largest = max_norm(direction);
        [1.0, -1.0].into_iter().filter(|_| largest > 0.0).find_map(|sign| {
            let (first, _) =
                self.objective.moved(&from.x, sign * PERTURBATION / largest, direction)?;
            let mut method = QuasiNewton::new(10, PERTURBATION / 4.0);
            let next = |last: &Iterate| method.step(self.objective, last).map(|(next, _)| next);
            let iterates = std::iter::successors(Some(first), next);
            iterates.take(TRIAL_STEPS).find(|iterate| iterate.value < floor)
        })
    }

    /// Walks out both ways along a `direction` in which the loss is constant, up to where it rises. Fails
    /// if the loss falls first, or slopes down, or rises only as it does from an asymptote.
    fn check_no_plateau(
        &self,
        from: &Iterate,
        direction: &[f64],
        noise: f64,
    ) -> Result<(), Option<Iterate>> {
        let lengths = std::iter::successors(Some(PERTURBATION), |length| Some(1.25 * length));
        for sign in [1.0, -1.0].into_iter().filter(|_| norm(direction) > 0.0) {
            let trials = lengths.clone().take_while(|&length| length < HORIZON);
            let trials =
                trials.map_while(|length| self.objective.moved(&from.x, sign * length, direction));
            let (mut slopes_down, mut has_risen) = (false, false);
            for (trial, taken) in trials {
                let rise = trial.value - from.value;
                if rise < -noise {
                    return Err(Some(trial));
                } else if rise > noise / self.objective.epsilon.sqrt() {
                    self.check_no_run_away(from, &taken, noise)?;
                    break;
                }
                has_risen |= rise > noise;
                // A narrow well may lie between two trials, and show only in the slope.
                slopes_down |= !has_risen && dot(&trial.gradient, &taken) < 0.0;
            }
            if slopes_down {
                return Err(None);
            }
        }
        Ok(())
    }
}

/// `vector`, with zeros for the entries that are not kept.
fn masked(vector: &[f64], is_kept: impl Fn(usize) -> bool) -> Vec<f64> {
    vector.iter().enumerate().map(|(i, &x)| if is_kept(i) { x } else { 0.0 }).collect()
}
