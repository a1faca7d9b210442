//! The iteration of L-BFGS: quasi-Newton steps for as long as they help, and Newton's steps to finish.

use super::convergence::ConvergenceTest;
use super::objective::{Iterate, Objective};
use super::quasi_newton::QuasiNewton;
use crate::solve::Stop;
use crate::solve::dense::norm;
use crate::solve::monitor::Progress;

/// The number of steps with no visible fall in the loss, after which Newton's steps are tried.
const PATIENCE: usize = 20;
/// They are also tried after this many times as many steps of any kind, since the problem is then ill
/// conditioned.
const SLOW: usize = 50;

#[derive(Clone, Copy)]
pub(super) struct Search {
    pub memory: usize,
    pub tolerance: f64,
    pub max_iterations: usize,
}

impl Search {
    pub fn run(
        &self,
        progress: &mut Progress,
        objective: &Objective,
        convergence: &mut ConvergenceTest,
        iterate: &mut Iterate,
    ) -> Stop {
        progress.begin(iterate.value);
        if !iterate.is_finite() {
            return Stop::NotDifferentiable;
        }
        let mut method = QuasiNewton::new(self.memory, 1.0);
        let (mut lowest, mut idle_steps, mut patience) = (iterate.value, 0, PATIENCE);
        while !progress.is_spent() {
            let found = method.step(objective, iterate);
            let is_stuck = found.is_none();
            if let Some((next, step)) = found {
                let last = std::mem::replace(iterate, next);
                if !progress.step(&iterate.x.arrays, iterate.value) {
                    return Stop::Interrupted;
                }
                if convergence.has_arrived(&last, iterate, &step) {
                    return Stop::Converged;
                }
                idle_steps += 1;
                if iterate.value < lowest - objective.noise(lowest) {
                    (lowest, idle_steps) = (iterate.value, 0);
                }
            }
            if is_stuck || idle_steps >= patience || progress.iterations() / SLOW >= patience {
                if let Some(stop) = self.refine(progress, objective, convergence, iterate) {
                    return stop;
                }
                (idle_steps, patience) = (0, patience.saturating_mul(2));
            }
            match convergence.take_lower(iterate) {
                Some(_) if progress.is_spent() => return Stop::IterationLimit,
                Some(lower) => {
                    (*iterate, method) = (lower, QuasiNewton::new(self.memory, 1.0));
                    if !progress.step(&iterate.x.arrays, iterate.value) {
                        return Stop::Interrupted;
                    }
                }
                None if is_stuck => return Stop::Stalled,
                None => {}
            }
        }
        convergence.spent(iterate)
    }

    /// Takes Newton's steps for as long as each is shorter than the last, and ends the run if they lead to
    /// a minimum.
    ///
    /// The loss is flat there, so it fixes only half the digits of the parameters. The gradient fixes
    /// the rest.
    fn refine(
        &self,
        progress: &mut Progress,
        objective: &Objective,
        convergence: &mut ConvergenceTest,
        iterate: &mut Iterate,
    ) -> Option<Stop> {
        let mut step = convergence.newton_step(iterate)?;
        while !convergence.is_within_tolerance(iterate, &step)
            && let Some((next, _)) = objective.moved(&iterate.x, 1.0, &step)
            && (next.value <= iterate.value + objective.noise(iterate.value)
                || norm(&step) <= convergence.excused_distance())
            && let Some(shorter) = convergence.newton_step(&next)
            && norm(&shorter) < 0.9 * norm(&step)
        {
            if progress.is_spent() {
                return None;
            }
            (*iterate, step) = (next, shorter);
            if !progress.step(&iterate.x.arrays, iterate.value) {
                return Some(Stop::Interrupted);
            }
        }
        Some(convergence.stuck(iterate)).filter(|&stop| stop == Stop::Converged)
    }
}
