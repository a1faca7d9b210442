//! Steps that respect bounds.
//!
//! A parameter that the loss presses against its bound is *held*: the model has a column of zeros for it. Any
//! other that a step would take past its bound is *pinned* there, and the rest are found again.

use super::marquardt::{Accepted, RANK_DAMPING, Search};
use super::model::Model;
use super::problem::Point;

/// The most times that one step is found again.
const MOST_PINNINGS: usize = 8;

impl Search<'_> {
    /// A step to take in place of the `best` one under this `damping` and these `scales`. It may still pass
    /// bounds, at which it is clipped.
    pub fn within_bounds(
        &self,
        model: &Model,
        best: &[f64],
        damping: f64,
        scales: &[f64],
    ) -> Vec<f64> {
        let (problem, mut step) = (self.problem, best.to_vec());
        let (mut pinned, mut chosen) = (vec![None; step.len()], (f64::NEG_INFINITY, step.clone()));
        for _ in (0..MOST_PINNINGS).take_while(|_| !problem.given.bounds.is_empty()) {
            let Some((x, taken)) = problem.moved(&self.point.x, &step) else { break };
            if model.gain(&taken) > chosen.0 {
                chosen = (model.gain(&taken), step.clone());
            }
            let blocked = problem.blocked(&x);
            let is_clipped = |&j: &usize| {
                pinned[j].is_none() && step[j] != 0.0 && blocked[j][usize::from(step[j] > 0.0)]
            };
            let clipped = Vec::from_iter((0..step.len()).filter(is_clipped));
            if clipped.is_empty() {
                break;
            }
            clipped.into_iter().for_each(|j| pinned[j] = Some(taken[j]));
            // Those that are pinned go on past their bounds, so that rounding cannot leave them short.
            let others =
                model.step_with(&pinned, damping, scales, problem.peers).into_iter().zip(&pinned);
            step.iter_mut()
                .zip(others)
                .filter(|(_, (_, pin))| pin.is_none())
                .for_each(|(change, (new, _))| *change = new);
        }
        chosen.1
    }

    /// Moves onto a bound that is too near for the gain to show.
    pub fn land(&self, model: &Model) -> Accepted {
        let (problem, norms) = (self.problem, &model.column_norms);
        if problem.given.bounds.is_empty() {
            return None;
        }
        let step = self.within_bounds(
            model,
            &model.step(&*model.damped(RANK_DAMPING, norms)),
            RANK_DAMPING,
            norms,
        );
        let hidden = model.hidden(&problem.magnitudes(&self.point.x), problem.epsilon);
        let (_, trial) = self
            .along(&step, 1.0)
            .filter(|(_, trial)| problem.gain(&self.point, trial) > -hidden)?;
        let held = |model: &Model| model.held.iter().filter(|&&held| held).count();
        let next = problem.trial_model(&trial).filter(|next| held(next) > held(model))?;
        Some((trial, Some(next)))
    }

    /// Moves off a bound at which the slope is so steep, as a square root's is, that the model's step is too
    /// short for its gain to show.
    pub fn lift_off(&self, model: &Model) -> Option<Point> {
        const MOST_GROWTHS: i32 = 64;
        let (problem, step) = (self.problem, model.gauss_newton(&[]).0);
        let hidden = model.hidden(&problem.magnitudes(&self.point.x), problem.epsilon);
        let blocked = problem.blocked(&self.point.x);
        let leaving = (0..blocked.len()).filter(|&j| blocked[j].contains(&true) && !model.held[j]);
        leaving.take(problem.affordable_probes()).find_map(|j| {
            let trials = (1..MOST_GROWTHS)
                .map_while(|power| self.along(&self.alone(j, step[j]), 16_f64.powi(power)));
            trials.map(|(_, trial)| trial).find(|trial| problem.gain(&self.point, trial) > hidden)
        })
    }
}
