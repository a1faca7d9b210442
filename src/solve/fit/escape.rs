//! Ways on from a point where damped steps have ended, since the linear model cannot see them.

use super::divergence::rescalings;
use super::marquardt::Search;
use super::model::Model;
use super::problem::Point;
use crate::solve::dense::{add_multiple, probe};
use crate::solve::monitor::Progress;

/// A leap must gain this fraction of the sum of squares.
const WORTH_A_LEAP: f64 = 0.01;
/// A gain that the error of an ODE solver, say, is unlikely to mimic.
const NOT_BY_CHANCE: f64 = 1e-5;
/// The most directions with no effect that are tried one by one.
const MOST_SIDESTEPS: usize = 8;
/// The most steps that are taken from a perturbed point.
const TRIAL_STEPS: usize = 20;

impl Search<'_> {
    /// Moves one parameter that is many orders too small, as 1 is for the mass of a star.
    ///
    /// Its full step fails, and the shorter ones change nothing that rounding lets show. Those between
    /// are found by bisecting the logarithm of their length.
    pub fn leap(&self, model: &Model) -> Option<Point> {
        model.lone_steps(WORTH_A_LEAP).find_map(|step| {
            let (mut short, mut long, mut power) = (-1100.0_f64, 0.0, 0.0_f64);
            for _ in 0..20 {
                let trial = self.along(&step, power.exp2()).map(|(_, trial)| trial);
                match trial.as_ref().map(|trial| self.problem.gain(&self.point, trial)) {
                    Some(gain) if gain > WORTH_A_LEAP => return trial,
                    Some(gain) if gain > -WORTH_A_LEAP && power < 0.0 => short = power,
                    _ => long = power,
                }
                power = short.midpoint(long);
            }
            None
        })
    }

    /// Leaves a plateau, or a saddle such as that where two terms of a sum are equal, by a move that has
    /// no effect to first order and yet gains more than the `tolerance`.
    pub fn sidestep(&self, model: &Model, tolerance: f64) -> Option<Point> {
        let sizes = self.problem.magnitudes(&self.point.x);
        let visible = model.hidden(&sizes, self.problem.epsilon).max(tolerance);
        if visible >= 1.0 {
            return None;
        }
        let (least, shares) = (visible.max(NOT_BY_CHANCE), [0.5, -0.5, 0.05, -0.05, 0.005, -0.005]);
        let curve = self.downward_curve(model);
        let across = curve
            .iter()
            .flat_map(|step| shares.iter().filter_map(|&share| self.along(step, share)));
        let mut across = across.map(|(_, trial)| trial);
        if let found @ Some(_) =
            across.find(|trial| self.problem.gain(&self.point, trial) > visible)
        {
            return found;
        }
        let idle = model.idle_steps(&sizes);
        let mixed = |weights: Vec<f64>| {
            let mut sum = vec![0.0; sizes.len()];
            idle.iter()
                .zip(weights)
                .for_each(|(step, weight)| add_multiple(&mut sum, weight, step));
            sum
        };
        // Every two directions have the same sign in one mixture, and opposite signs in another.
        let weights = probe(idle.len());
        let signed = |bit: u32| {
            let sign = |i: usize| if i >> bit & 1 == 0 { 1.0 } else { -1.0 };
            mixed(
                weights.iter().enumerate().map(|(i, x)| sign(i) * x.abs().midpoint(1.0)).collect(),
            )
        };
        let bits = if idle.is_empty() { 0 } else { idle.len().next_power_of_two().ilog2() + 1 };
        let mixtures = Vec::from_iter((0..bits).map(signed));
        let probes = self.problem.affordable_probes();
        let steps =
            idle.iter().take(MOST_SIDESTEPS).chain(mixtures.iter().filter(|_| idle.len() > 1));
        let trials =
            steps.flat_map(|step| shares.iter().filter_map(|&share| self.along(step, share)));
        let weak = model.weak(&self.largest, &sizes, self.problem.epsilon);
        let rescaled = weak.into_iter().take(probes).flat_map(|j| {
            rescalings(sizes[j]).filter_map(move |change| self.along(&self.alone(j, change), 1.0))
        });
        // Each descent costs as much as a fit, and needs as much memory again.
        let descents =
            mixtures.iter().take(probes - 1).filter_map(|step| self.descend_beside(step));
        let mut trials = trials.chain(rescaled).map(|(_, trial)| trial).chain(descents);
        trials.find(|trial| self.problem.gain(&self.point, trial) > least)
    }

    /// Where a few steps lead from a point that is perturbed along `step`. The Jacobian there sees the ways
    /// down that need several parameters to move together, as `a·b − 1` does from `a = b = 0`.
    fn descend_beside(&self, step: &[f64]) -> Option<Point> {
        let (_, beside) = self.along(step, 0.05)?;
        let model = self.problem.trial_model(&beside)?;
        let mut search = Search::new(self.problem, beside, Some(model), self.count);
        let mut progress = Progress::unwatched(TRIAL_STEPS);
        progress.begin(search.rms());
        search.iterate(NOT_BY_CHANCE / 16.0, &mut progress);
        Some(search.point)
    }
}
