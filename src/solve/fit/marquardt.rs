//! The Levenberg-Marquardt iteration.

use super::divergence::Visit;
use super::model::Model;
use super::problem::{Point, Problem};
use crate::hi::HiType;
use crate::solve::Stop;
use crate::solve::monitor::Monitor;
use crate::unit::Unit;

const FIRST_DAMPING: f64 = 1e-4;
const LEAST_DAMPING: f64 = f64::EPSILON * f64::EPSILON;
/// So little that the step is that of Gauss-Newton, but enough to choose one if there are many.
const RANK_DAMPING: f64 = 1e-20;

pub(super) struct Search<'a, X> {
    pub problem: &'a Problem<'a, X>,
    pub start: &'a X,
    pub point: Point<X>,
    /// `None` where the Jacobian is not finite: at the start, or where the residuals are zero.
    pub model: Option<Model>,
    /// The number of residuals of all peers.
    pub count: usize,
    /// The largest norm that each column has had.
    pub largest: Vec<f64>,
    pub visits: Vec<Visit>,
    damping: f64,
}

type Accepted<X> = Option<(Point<X>, Option<Model>)>;

impl<'a, X: HiType> Search<'a, X> {
    pub fn new(
        problem: &'a Problem<'a, X>,
        start: &'a X,
        point: Point<X>,
        model: Option<Model>,
        count: usize,
    ) -> Self {
        let largest = model.as_ref().map_or(Vec::new(), |model| model.column_norms.clone());
        let visits = Vec::new();
        Self { problem, start, point, model, count, largest, visits, damping: FIRST_DAMPING }
    }

    pub fn rms(&self) -> f64 {
        self.point.size / (self.count as f64).sqrt()
    }

    pub fn run<U: Unit>(&mut self, tolerance: f64, monitor: &mut Monitor<X, U>) -> Stop {
        monitor.begin(self.rms());
        loop {
            let stop = self.iterate(tolerance, monitor);
            let Some(beyond) = self.escape(stop, tolerance) else {
                let has_diverged = stop == Stop::Converged && self.has_diverged();
                return if has_diverged { Stop::Stalled } else { stop };
            };
            if monitor.is_spent() {
                return Stop::IterationLimit;
            } else if !self.advance(beyond, monitor) {
                return Stop::Interrupted;
            }
            self.damping = FIRST_DAMPING;
        }
    }

    /// A lower point than that at which the iteration came to this `stop`.
    fn escape(&self, stop: Stop, tolerance: f64) -> Accepted<X> {
        let (problem, model) = (self.problem, self.model.as_ref()?);
        let has_effect = self.point.size > 0.0 && model.column_norms.iter().any(|&norm| norm > 0.0);
        let beyond = match stop {
            Stop::Stalled if has_effect => self.leap(model),
            Stop::Converged if has_effect => self.sidestep(model, tolerance),
            _ => None,
        }?;
        let model = problem.trial_model(&beyond)?;
        Some((beyond, Some(model)))
    }

    pub fn iterate<U: Unit>(&mut self, tolerance: f64, monitor: &mut Monitor<X, U>) -> Stop {
        let (mut scales, mut last_size) = (Vec::new(), f64::INFINITY);
        loop {
            let norms = match &self.model {
                _ if self.point.size == 0.0 || !self.problem.free.contains(&true) => {
                    return Stop::Converged;
                }
                None => return Stop::NotDifferentiable,
                Some(model) if model.column_norms.iter().all(|&norm| norm == 0.0) => {
                    return Stop::Stalled;
                }
                Some(model) => {
                    let step = model.step(&model.damped(RANK_DAMPING, &model.column_norms));
                    let is_slow = self.point.size > 0.5 * last_size;
                    last_size = self.point.size;
                    if model.gain(&step) <= tolerance || is_slow && self.is_exact(model) {
                        return Stop::Converged;
                    }
                    model.column_norms.clone()
                }
            };
            if monitor.is_spent() {
                return Stop::IterationLimit;
            }
            // A parameter whose effect has faded stays damped as before, so that it cannot run away,
            // unless the steps have gone so well that this is all the damping there is left.
            if self.damping == LEAST_DAMPING {
                scales.clear();
            }
            for memory in [&mut self.largest, &mut scales] {
                memory.resize(norms.len(), 0.0);
                memory.iter_mut().zip(&norms).for_each(|(old, norm)| *old = norm.max(*old));
            }
            let accepted = self.descend(&scales, true).or_else(|| {
                // Neither that caution nor the damping so far may be what ends the fit.
                (scales, self.damping) = (norms, RANK_DAMPING);
                self.descend(&scales, false)
            });
            let Some(accepted) = accepted else {
                return self.finish(monitor);
            };
            if !self.advance(accepted, monitor) {
                return Stop::Interrupted;
            }
        }
    }

    fn advance<U: Unit>(
        &mut self,
        to: (Point<X>, Option<Model>),
        monitor: &mut Monitor<X, U>,
    ) -> bool {
        if let Some(model) = &self.model {
            self.visits.push(Visit::new(model, self.problem.magnitudes(&self.point.x)));
        }
        (self.point, self.model) = to;
        !self.problem.peers.any(!monitor.step(&self.point.x, self.rms()))
    }

    /// Finds a step that lowers the sum of squares, shortening it until it does or is too short to.
    ///
    /// If it is `wary`, it also shortens a step onto a plateau, from which no slope would lead back.
    fn descend(&mut self, scales: &[f64], wary: bool) -> Accepted<X> {
        let (problem, from, model) = (self.problem, &self.point, self.model.as_ref()?);
        let is_sound = |next: &Model| !(wary && next.has_lost_a_column(model));
        let mut growth = 4.0;
        loop {
            let damped = model.damped(self.damping, scales);
            let step = model.step(&damped);
            if let Some((x, taken)) = problem.moved(&from.x, &step) {
                if taken.iter().all(|&change| change == 0.0) {
                    return None;
                }
                let promise = model.gain(&taken).abs();
                let rated =
                    |x| problem.trial(x).map(|trial| (problem.gain(from, &trial) / promise, trial));
                let mut best = rated(x);
                if let Some((quality, trial)) = best.as_ref().filter(|best| best.0 < 0.75)
                    && let Some(bent) = model.bent(&damped, &taken, [from, trial], problem.peers)
                    && let Some(second) = problem.moved(&from.x, &bent).and_then(|(x, _)| rated(x))
                    && second.0 > *quality
                {
                    best = Some(second);
                }
                if let Some((quality, trial)) = best.filter(|best| best.0 > 1e-4)
                    && let next = problem.trial_model(&trial)
                    && (next.as_ref().is_some_and(is_sound) || trial.size == 0.0)
                {
                    let factor = (1.0 - (2.0 * quality.min(1.0) - 1.0).powi(3)).max(0.1);
                    self.damping = (self.damping * factor).max(LEAST_DAMPING);
                    return Some((trial, next));
                }
            }
            // A step that overflows says nothing about the shorter ones.
            let overflowed = step.iter().any(|change| change.is_infinite());
            if !(model.gain(&step) > f64::EPSILON || overflowed) {
                return None;
            }
            (self.damping, growth) = (self.damping * growth, growth * 2.0);
        }
    }

    /// Ends a fit in which no step lowers the sum of squares.
    ///
    /// That sum is flat at a minimum, so it fixes only half the digits of the parameters. The slopes
    /// fix the rest: Gauss-Newton steps go on for as long as each is shorter than the last.
    fn finish<U: Unit>(&mut self, monitor: &mut Monitor<X, U>) -> Stop {
        let (problem, Some(model)) = (self.problem, &self.model) else {
            return Stop::NotDifferentiable;
        };
        let magnitudes = problem.magnitudes(&self.point.x);
        let Some(hidden) = self.hidden_at_minimum(model, &magnitudes) else { return Stop::Stalled };
        let (mut step, mut length) = model.gauss_newton(problem.epsilon);
        let matters = |(step, size): (&f64, &f64)| step.abs() > 256.0 * problem.epsilon * size;
        while !monitor.is_spent()
            && step.iter().zip(&magnitudes).any(matters)
            && let Some((x, _)) = problem.moved(&self.point.x, &step)
        {
            let trial = problem.trial(x).filter(|trial| problem.gain(&self.point, trial) > -hidden);
            let Some((model, trial)) = trial.and_then(|t| Some((problem.trial_model(&t)?, t)))
            else {
                break;
            };
            let last = length;
            (step, length) = model.gauss_newton(problem.epsilon);
            if !(length < 0.95 * last && self.advance((trial, Some(model)), monitor)) {
                break;
            }
        }
        Stop::Converged
    }
}
