//! The limited-memory BFGS method, with a line search.

use super::convergence::ConvergenceTest;
use super::objective::{Iterate, Objective, with_objective};
use super::quasi_newton::QuasiNewton;
use crate::array::{Array, Float};
use crate::custom::copy;
use crate::error::{Result, checked};
use crate::hi::{HiType, Tangent};
use crate::solve::dense::norm;
use crate::solve::monitor::{Monitor, monitor_settings};
use crate::solve::space::{check_tolerance, refuse};
use crate::solve::{Solution, Stop};
use crate::unit::{One, Unit};
use std::panic::Location;

const NAME: &str = "lbfgs";
/// The number of steps with no visible fall in the loss, after which Newton's steps are tried.
const PATIENCE: usize = 20;
/// They are also tried after this many times as many steps of any kind, since the problem is then ill
/// conditioned.
const SLOW: usize = 50;

/// The L-BFGS method, for a smooth loss of unit `U`.
///
/// ```
/// use covector::solve::Lbfgs;
/// use covector::units::*;
///
/// let energy = |x: &Length| 0.5 * (40.0 * NEWTON / M) * x.square() + 2.0 * NEWTON * x;
/// let rest = Lbfgs::new(&(1.0 * CM)).minimize(energy, &(0.0 * M))?;
/// assert!(rest.report.converged());
/// assert_eq!(format!("{:.3}, {:.3}", rest.parameters, rest.report.value), "-0.050 m, -0.050 J");
/// # Ok::<(), covector::Error>(())
/// ```
#[must_use]
pub struct Lbfgs<'a, X: HiType, U = One> {
    monitor: Monitor<'a, X, U>,
    scales: Tangent<X>,
    tolerance: Option<f64>,
    memory: usize,
}

impl<'a, X: HiType, U: Unit> Lbfgs<'a, X, U> {
    /// `scales` are changes in the parameters that matter about equally. Each of their arrays
    /// broadcasts to its parameter.
    pub fn new(scales: &Tangent<X>) -> Self {
        Self { monitor: Monitor::new(10_000), scales: copy(scales), tolerance: None, memory: 10 }
    }

    monitor_settings!('a, U, "10,000");

    /// It has converged within this many scales of a minimum. The default is 2·10⁻¹², or 6·10⁻⁶ if
    /// anything is computed in `f32`.
    pub fn tolerance(mut self, scales: f64) -> Self {
        self.tolerance = Some(scales);
        self
    }

    /// The number of past steps from which it learns the curvature. The default is 10.
    pub fn memory(mut self, steps: usize) -> Self {
        self.memory = steps;
        self
    }

    /// A minimum of `loss` near `start`.
    ///
    /// # Errors
    /// If `loss` fails at `start` or is not finite there, or a scale is not positive. Failing to
    /// converge is not an error: see the [`Report`](crate::solve::Report).
    #[track_caller]
    pub fn minimize<E: Float>(
        mut self,
        loss: impl Fn(&X) -> Array<E, U>,
        start: &X,
    ) -> Result<Solution<X, U>> {
        let (at, scales) = (Location::caller(), copy(&self.scales));
        checked(|| {
            check_tolerance(NAME, at, self.tolerance);
            if self.memory == 0 {
                refuse(NAME, at, "needs a memory of at least one step");
            }
            with_objective(NAME, at, &loss, &scales, start, |objective, mut iterate| {
                let tolerance = self.tolerance.unwrap_or(objective.epsilon.powf(0.75));
                let mut convergence = ConvergenceTest::new(objective, start, tolerance);
                let stop = self.run(objective, &mut convergence, &mut iterate);
                convergence.solution(iterate, stop, &self.monitor)
            })
        })
    }

    fn run(
        &mut self,
        objective: &Objective<X>,
        convergence: &mut ConvergenceTest<X>,
        iterate: &mut Iterate<X>,
    ) -> Stop {
        self.monitor.begin(iterate.value);
        if !iterate.is_finite() {
            return Stop::NotDifferentiable;
        }
        let mut method = QuasiNewton::new(self.memory, 1.0);
        let (mut lowest, mut idle_steps, mut patience) = (iterate.value, 0, PATIENCE);
        while !self.monitor.is_spent() {
            let found = method.step(objective, iterate);
            let is_stuck = found.is_none();
            if let Some((next, step)) = found {
                let last = std::mem::replace(iterate, next);
                if !self.monitor.step(&iterate.x, iterate.value) {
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
            if is_stuck || idle_steps >= patience || self.monitor.iterations() / SLOW >= patience {
                if let Some(stop) = self.refine(objective, convergence, iterate) {
                    return stop;
                }
                (idle_steps, patience) = (0, patience.saturating_mul(2));
            }
            match convergence.take_lower(iterate) {
                Some(_) if self.monitor.is_spent() => return Stop::IterationLimit,
                Some(lower) => {
                    (*iterate, method) = (lower, QuasiNewton::new(self.memory, 1.0));
                    if !self.monitor.step(&iterate.x, iterate.value) {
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
        &mut self,
        objective: &Objective<X>,
        convergence: &mut ConvergenceTest<X>,
        iterate: &mut Iterate<X>,
    ) -> Option<Stop> {
        let mut step = convergence.newton_step(iterate)?;
        while !convergence.is_within_tolerance(iterate, &step)
            && let Some((next, _)) = objective.moved(&iterate.x, 1.0, &step)
            && (next.value <= iterate.value + objective.noise(iterate.value)
                || norm(&step) <= convergence.excused_distance())
            && let Some(shorter) = convergence.newton_step(&next)
            && norm(&shorter) < 0.9 * norm(&step)
        {
            if self.monitor.is_spent() {
                return None;
            }
            (*iterate, step) = (next, shorter);
            if !self.monitor.step(&iterate.x, iterate.value) {
                return Some(Stop::Interrupted);
            }
        }
        Some(convergence.stuck(iterate)).filter(|&stop| stop == Stop::Converged)
    }
}
