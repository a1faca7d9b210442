//! The limited-memory BFGS method, with a line search.

use super::convergence::ConvergenceTest;
use super::objective::{Iterate, Objective, with_objective};
use crate::array::{Array, Float};
use crate::custom::copy;
use crate::error::{Result, checked};
use crate::hi::{HiType, Tangent};
use crate::solve::dense::{add_multiple, dot, norm};
use crate::solve::monitor::{Monitor, monitor_settings};
use crate::solve::space::{check_tolerance, refuse};
use crate::solve::{Solution, Stop};
use crate::unit::{One, Unit};
use std::collections::VecDeque;
use std::panic::Location;

const NAME: &str = "lbfgs";
const MOST_TRIALS: usize = 100;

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
                let mut convergence = ConvergenceTest::new(objective, tolerance);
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
        let mut pairs = VecDeque::new();
        while !self.monitor.is_spent() {
            let Some((next, step)) =
                line_search(objective, iterate, &direction(&pairs, &iterate.gradient))
            else {
                if pairs.is_empty() {
                    return convergence.stuck(iterate);
                }
                pairs.clear();
                continue;
            };
            let last = std::mem::replace(iterate, next);
            if !self.monitor.step(&iterate.x, iterate.value) {
                return Stop::Interrupted;
            }
            if convergence.has_arrived(&last, iterate, &step) {
                return Stop::Converged;
            }
            let mut change = iterate.gradient.clone();
            add_multiple(&mut change, -1.0, &last.gradient);
            if dot(&step, &change) > f64::EPSILON * norm(&step) * norm(&change) {
                pairs.push_front(Pair { step, change });
                pairs.truncate(self.memory);
            }
        }
        convergence.spent(iterate)
    }
}

/// A step, and the change in the gradient over it.
struct Pair {
    step: Vec<f64>,
    change: Vec<f64>,
}

/// `−H⁻¹·gradient`, for the `H` that the `pairs` imply, the newest first. With none, it has length 1.
fn direction(pairs: &VecDeque<Pair>, gradient: &[f64]) -> Vec<f64> {
    let mut direction = Vec::from_iter(gradient.iter().map(|slope| -slope));
    let mut shares = Vec::new();
    for Pair { step, change } in pairs {
        shares.push(dot(step, &direction) / dot(step, change));
        add_multiple(&mut direction, -shares[shares.len() - 1], change);
    }
    let curvature = pairs.front().map_or(norm(gradient), |Pair { step, change }| {
        norm(change) * (norm(change) / dot(step, change))
    });
    direction.iter_mut().for_each(|entry| *entry /= curvature);
    for (Pair { step, change }, share) in pairs.iter().zip(shares).rev() {
        let excess = dot(change, &direction) / dot(step, change);
        add_multiple(&mut direction, share - excess, step);
    }
    direction
}

/// A step along `direction` that lowers the loss and flattens its slope: Wolfe's conditions.
///
/// Where the fall is too small to see for rounding error, the slope at the far end vouches for it,
/// as in Hager and Zhang's approximate conditions.
fn line_search<X: HiType>(
    objective: &Objective<X>,
    from: &Iterate<X>,
    direction: &[f64],
) -> Option<(Iterate<X>, Vec<f64>)> {
    let first = Some(dot(&from.gradient, direction)).filter(|&slope| slope < 0.0)?;
    let noise = 64.0 * objective.epsilon * from.value.abs();
    // The minimum is beyond `short`, where the slope is `slope`, and before `long`.
    let (mut short, mut slope, mut long) = (0.0, first, f64::INFINITY);
    let (mut length, mut best) = (1.0, None);
    for _ in 0..MOST_TRIALS {
        let mut share = 0.25;
        match objective.moved(&from.x, length, direction) {
            Some((_, step)) if step.iter().all(|&change| change == 0.0) => break,
            Some((iterate, step)) => {
                let (rise, last) = (iterate.value - from.value, dot(&iterate.gradient, direction));
                let has_fallen = rise <= 1e-4 * length * first;
                if has_fallen || (rise <= noise && last <= -0.8 * first) {
                    if last >= 0.9 * first {
                        return Some((iterate, step));
                    }
                    (short, slope, share) = (length, last, 0.5);
                    best = has_fallen.then_some((iterate, step)).or(best);
                } else {
                    long = length;
                    share =
                        if last > 0.0 { (slope / (slope - last)).clamp(0.1, 0.5) } else { share };
                }
            }
            None => long = length,
        }
        length = if long.is_finite() { short + share * (long - short) } else { 4.0 * length };
        if length <= short * (1.0 + 1e-3) {
            break;
        }
    }
    best
}
