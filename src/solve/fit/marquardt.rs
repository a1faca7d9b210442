//! The Levenberg-Marquardt iteration.

use super::divergence::Visit;
use super::equations::Damped;
use super::model::Model;
use super::problem::{Point, Problem};
use crate::solve::Stop;
use crate::solve::monitor::Progress;

const FIRST_DAMPING: f64 = 1e-4;
const LEAST_DAMPING: f64 = f64::EPSILON * f64::EPSILON;
/// So little that the step is that of Gauss-Newton, but enough to choose one if there are many.
pub(super) const RANK_DAMPING: f64 = 1e-20;
/// A sparse factor is too dear to shorten a step whose gain the rounding of the residuals may hide.
const LEAST_SPARSE_GAIN: f64 = 1e-12;

pub(super) struct Search<'a> {
    pub problem: &'a Problem<'a>,
    pub point: Point,
    /// `None` where the Jacobian is not finite: at the start, or where the residuals are zero.
    pub model: Option<Model>,
    /// The number of residuals of all peers.
    pub count: usize,
    /// The largest norm that each column has had.
    pub largest: Vec<f64>,
    pub visits: Vec<Visit>,
    damping: f64,
}

pub(super) type Accepted = Option<(Point, Option<Model>)>;

/// The softest modes of a graph get softer as it grows, and must not be damped away.
fn first_damping(problem: &Problem) -> f64 {
    if problem.is_sparse() {
        FIRST_DAMPING / (problem.free.len() as f64).powf(1.5)
    } else {
        FIRST_DAMPING
    }
}

impl<'a> Search<'a> {
    pub fn new(problem: &'a Problem<'a>, point: Point, model: Option<Model>, count: usize) -> Self {
        let largest = model.as_ref().map_or(Vec::new(), |model| model.column_norms.clone());
        Self {
            problem,
            point,
            model,
            count,
            largest,
            visits: Vec::new(),
            damping: first_damping(problem),
        }
    }

    pub fn rms(&self) -> f64 {
        self.point.size / (self.count as f64).sqrt()
    }

    pub fn run(&mut self, tolerance: f64, progress: &mut Progress) -> Stop {
        loop {
            let stop = self.iterate(tolerance, progress);
            let Some(beyond) = self.escape(stop, tolerance) else {
                let has_diverged = stop == Stop::Converged && self.has_diverged();
                return if has_diverged { Stop::Stalled } else { stop };
            };
            if progress.is_spent() {
                return Stop::IterationLimit;
            } else if !self.advance(beyond, progress) {
                return Stop::Interrupted;
            }
            self.damping = first_damping(self.problem);
        }
    }

    /// A lower point than that at which the iteration came to this `stop`.
    fn escape(&self, stop: Stop, tolerance: f64) -> Accepted {
        let (problem, model) = (self.problem, self.model.as_ref()?);
        let has_effect = self.point.size > 0.0 && model.column_norms.iter().any(|&norm| norm > 0.0);
        let beyond = match stop {
            Stop::Stalled if let landed @ Some(_) = self.land(model) => return landed,
            Stop::Stalled if has_effect => self.lift_off(model).or_else(|| self.leap(model)),
            Stop::Converged if has_effect => self.sidestep(model, tolerance),
            _ => None,
        }?;
        let model = problem.trial_model(&beyond)?;
        Some((beyond, Some(model)))
    }

    pub fn iterate(&mut self, tolerance: f64, progress: &mut Progress) -> Stop {
        let (mut scales, mut last_size) = (Vec::new(), f64::INFINITY);
        loop {
            let model = match &self.model {
                _ if self.point.size == 0.0 || !self.problem.free.contains(&true) => {
                    return Stop::Converged;
                }
                None => return Stop::NotDifferentiable,
                Some(model) if model.column_norms.iter().all(|&norm| norm == 0.0) => {
                    return Stop::Stalled;
                }
                Some(model) => model,
            };
            let norms = model.column_norms.clone();
            // A parameter whose effect has faded stays damped as before, so that it cannot run away,
            // unless the steps have gone so well that this is all the damping there is left.
            if self.damping == LEAST_DAMPING {
                scales.clear();
            }
            for memory in [&mut self.largest, &mut scales] {
                memory.resize(norms.len(), 0.0);
                memory.iter_mut().zip(&norms).for_each(|(old, norm)| *old = norm.max(*old));
            }
            let damped = model.damped(self.damping, &scales);
            let gain = |damped: &dyn Damped| model.gain(&model.step(damped));
            // The damped step gains less, and is at hand.
            let may_be_done =
                gain(&*damped).partial_cmp(&tolerance).is_none_or(|order| order.is_le());
            let is_slow =
                self.point.size > 0.5 * std::mem::replace(&mut last_size, self.point.size);
            if may_be_done && gain(&*model.damped(RANK_DAMPING, &norms)) <= tolerance
                || is_slow && self.is_exact(model)
            {
                return Stop::Converged;
            } else if progress.is_spent() {
                return Stop::IterationLimit;
            }
            let accepted = self.descend(damped, &scales, true).or_else(|| {
                // Neither that caution nor the damping so far may be what ends the fit.
                (scales, self.damping) = (norms, RANK_DAMPING);
                self.descend(self.model.as_ref()?.damped(RANK_DAMPING, &scales), &scales, false)
            });
            let Some(accepted) = accepted else {
                return self.finish(progress);
            };
            if !self.advance(accepted, progress) {
                return Stop::Interrupted;
            }
        }
    }

    fn advance(&mut self, to: (Point, Option<Model>), progress: &mut Progress) -> bool {
        if let Some(ranks) = self.model.as_ref().and_then(Model::ranks) {
            self.visits.push(Visit { ranks, magnitudes: self.problem.magnitudes(&self.point.x) });
        }
        (self.point, self.model) = to;
        !self.problem.peers.any(!progress.step(&self.point.x.arrays, self.rms()))
    }

    /// Finds a step that lowers the sum of squares, shortening it until it does or is too short to.
    /// The first that it tries is that of the `damped` equations.
    ///
    /// If it is `wary`, it also shortens a step onto a plateau, from which no slope would lead back.
    fn descend(&mut self, mut damped: Box<dyn Damped>, scales: &[f64], wary: bool) -> Accepted {
        let (problem, from, model) = (self.problem, &self.point, self.model.as_ref()?);
        let is_sound = |next: &Model| !(wary && next.has_lost_a_column(model));
        let (mut growth, least) =
            (4.0, if problem.is_sparse() { LEAST_SPARSE_GAIN } else { f64::EPSILON });
        loop {
            let step = model.step(&*damped);
            let moved =
                problem.moved(&from.x, &self.within_bounds(model, &step, self.damping, scales));
            let stays = |taken: &[f64]| taken.iter().all(|&change| change == 0.0);
            // A shorter step would not move either, unless a bound is what stops this one.
            if problem.given.bounds.is_empty()
                && moved.as_ref().is_some_and(|(_, taken)| stays(taken))
            {
                return None;
            }
            if let Some((x, taken)) = moved.filter(|(_, taken)| !stays(taken)) {
                let promise = model.gain(&taken).abs();
                let rated =
                    |x| problem.trial(x).map(|trial| (problem.gain(from, &trial) / promise, trial));
                let mut best = rated(x);
                if let Some((quality, trial)) = best.as_ref().filter(|best| best.0 < 0.75)
                    && let Some(bent) = model.bent(&*damped, &taken, [from, trial], problem.peers)
                    && let Some(second) = problem.moved(&from.x, &bent).and_then(|(x, _)| rated(x))
                    && second.0 > *quality
                {
                    best = Some(second);
                }
                // A large factor must go before the next Jacobian comes.
                drop(damped);
                model.release();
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
            if !(model.gain(&step) > least || overflowed) {
                return None;
            }
            (self.damping, growth) = (self.damping * growth, growth * 2.0);
            damped = model.damped(self.damping, scales);
        }
    }

    /// Ends a fit in which no step lowers the sum of squares.
    ///
    /// That sum is flat at a minimum, so it fixes only half the digits of the parameters. The slopes
    /// fix the rest: Gauss-Newton steps go on for as long as each is shorter than the last.
    fn finish(&mut self, progress: &mut Progress) -> Stop {
        let (problem, Some(model)) = (self.problem, &self.model) else {
            return Stop::NotDifferentiable;
        };
        let magnitudes = problem.magnitudes(&self.point.x);
        let Some(hidden) = self.hidden_at_minimum(model, &magnitudes) else { return Stop::Stalled };
        let (mut step, mut length) = model.gauss_newton(&[]);
        let matters = |(step, size): (&f64, &f64)| step.abs() > 256.0 * problem.epsilon * size;
        while !progress.is_spent()
            && step.iter().zip(&magnitudes).any(matters)
            && let Some((x, _)) = problem.moved(&self.point.x, &step)
        {
            let trial = problem.trial(x).filter(|trial| problem.gain(&self.point, trial) > -hidden);
            self.model.iter().for_each(Model::release);
            let Some((model, trial)) = trial.and_then(|t| Some((problem.trial_model(&t)?, t)))
            else {
                break;
            };
            let last = length;
            (step, length) = model.gauss_newton(&[]);
            if !(length < 0.95 * last && self.advance((trial, Some(model)), progress)) {
                break;
            }
        }
        Stop::Converged
    }
}
