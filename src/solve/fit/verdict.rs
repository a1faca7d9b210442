//! Whether a point from which no step helps is a minimum, or only the foot of a wall.
//!
//! The Gauss-Newton step still promises some gain there. At a minimum, one of two things explains that
//! it is not had: rounding error hides it, or a curvature that the linear model lacks takes it back.

use super::marquardt::Search;
use super::model::Model;
use super::problem::Point;
use crate::solve::dense::norm;

/// The square of a distance from the minimum, in standard errors, that nobody could notice.
const UNNOTICED: f64 = 1e-4;

impl Search<'_> {
    /// The gain that rounding error could hide, if this is a minimum.
    pub fn hidden_at_minimum(&self, model: &Model, magnitudes: &[f64]) -> Option<f64> {
        let epsilon = self.problem.epsilon;
        let hidden = model.hidden(magnitudes, epsilon);
        let (step, effect) = model.gauss_newton(&model.faded(&self.largest, magnitudes, epsilon));
        let gain = effect.powi(2);
        let is_curved = || {
            gain * self.count as f64 <= UNNOTICED
                || self.turns_back(&step, hidden / (2.0 * gain), hidden)
        };
        if gain <= hidden || model.is_flat(&self.largest, hidden) && is_curved() {
            return Some(hidden);
        }
        Some(hidden + 4.0 * self.noise(model, &step)?).filter(|&hidden| gain <= hidden)
    }

    /// Whether all that is left to gain is smaller than the rounding error of the residuals. A fit to
    /// exact data could otherwise chase a parameter towards zero for thousands of steps.
    pub fn is_exact(&self, model: &Model) -> bool {
        let (epsilon, magnitudes) = (self.problem.epsilon, self.problem.magnitudes(&self.point.x));
        model.hidden(&magnitudes, epsilon) >= 1.0 && {
            let (step, effect) = model.gauss_newton(&[]);
            self.noise(model, &step).is_some_and(|noise| effect <= noise)
        }
    }

    /// Whether the sum of squares rises again within a `share` of a `step`, with no jump on the way.
    fn turns_back(&self, step: &[f64], share: f64, hidden: f64) -> bool {
        let shares = std::iter::successors(Some(share), |share| Some(share / 16.0));
        let trials = shares.take(256).map(|share| self.along(step, share));
        let moves = |(taken, _): &(Vec<f64>, _)| norm(taken) > 0.0;
        trials.take_while(|trial| trial.as_ref().is_none_or(moves)).flatten().any(|(_, trial)| {
            self.problem.gain(&self.point, &trial) > -hidden
                && self.problem.trial_model(&trial).is_some_and(|there| there.rises_along(step))
        })
    }

    /// The rounding error of the residuals, as a fraction of them.
    ///
    /// It is what the model fails to predict of the shortest move that it predicts well. The moves go
    /// against the `step`, and so away from any wall.
    fn noise(&self, model: &Model, step: &[f64]) -> Option<f64> {
        let surprise = |power: i32| {
            let (taken, trial) = self.along(step, -(8_f64.powi(power)))?;
            let (surprise, effect) =
                model.surprise(&taken, &self.point, &trial, self.problem.peers);
            (surprise < 0.1 * effect).then_some(surprise)
        };
        (-18..8).find_map(|power| surprise(power).filter(|_| surprise(power + 1).is_some()))
    }

    /// The step in which parameter `j` alone changes.
    pub fn alone(&self, j: usize, change: f64) -> Vec<f64> {
        (0..self.largest.len()).map(|i| if i == j { change } else { 0.0 }).collect()
    }

    /// That `share` of a `step` once it has been rounded, and the point that it leads to.
    pub fn along(&self, step: &[f64], share: f64) -> Option<(Vec<f64>, Point)> {
        let step = Vec::from_iter(step.iter().map(|change| share * change));
        let (x, taken) = self.problem.moved(&self.point.x, &step)?;
        Some((taken, self.problem.trial(x)?))
    }
}
