//! The limited-memory BFGS method, with a line search.

use super::convergence::ConvergenceTest;
use super::objective::{Given, Loss, Objective, pose};
use super::search::Search;
use super::traced;
use crate::array::{Array, Float};
use crate::custom::copy;
use crate::error::{Result, Site, blaming, checked, user_site};
use crate::hi::{Argument, HiType, Tangent, flatten};
use crate::run::{Leaf, untraced};
use crate::solve::bounds::{Bound, bound_settings};
use crate::solve::monitor::{Monitor, clone_and_debug, monitor_settings};
use crate::solve::space::{check_tolerance, concrete, refuse};
use crate::solve::{Outcome, Solution};
use crate::unit::{One, Unit};
use std::panic::Location;
use std::sync::Arc;

const NAME: &str = "lbfgs";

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
    bounds: Vec<Bound<'a, X>>,
}

clone_and_debug!([X: HiType, U] Lbfgs<'_, X, U>, "Lbfgs" { monitor, scales by copy, tolerance, memory, bounds } showing monitor.max_iterations, tolerance, memory);

impl<'a, X: HiType, U: Unit> Lbfgs<'a, X, U> {
    /// `scales` are changes in the parameters that matter about equally. Each of their arrays
    /// broadcasts to its parameter.
    pub fn new(scales: impl Argument<Tangent<X>>) -> Self {
        let scales = &*scales.lend();
        Self {
            monitor: Monitor::new(10_000),
            scales: copy(scales),
            tolerance: None,
            memory: 10,
            bounds: Vec::new(),
        }
    }

    monitor_settings!('a, U, "10,000");
    bound_settings!('a);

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
        start: impl Argument<X>,
    ) -> Result<Solution<X, U>> {
        let start = &*start.lend();
        let at = Location::caller();
        checked(|| {
            let (search, loss, given) = self.pose(at, &|x| loss(x).leaf().clone(), start);
            let given = concrete(NAME, at, &given);
            untraced(|| {
                let (objective, mut progress) =
                    (Objective::new(&loss, &given), self.monitor.watch(start));
                let (mut iterate, mut convergence) =
                    (objective.first(), ConvergenceTest::new(&objective, search.tolerance));
                let stop = search.run(&mut progress, &objective, &mut convergence, &mut iterate);
                convergence.solution(start, iterate, stop, &progress)
            })
        })
    }

    /// A minimum of `loss` near `start`, as a function of whatever the loss captures, and of the bounds.
    ///
    /// It works under every transform, and stores no iteration for its derivatives. It calls no callback.
    ///
    /// ```
    /// use covector::solve::Lbfgs;
    /// use covector::{Array, grad};
    ///
    /// let lowest = |a: &Array| Lbfgs::new(&Array::scalar(1.0)).solve(|x: &Array| x.exp() - a * x, &Array::scalar(0.0));
    /// assert_eq!(format!("{:.6}", grad(lowest, &Array::scalar(4.0))), "0.250000");
    /// ```
    ///
    /// # Panics
    /// If it does not converge.
    #[track_caller]
    pub fn solve<E: Float>(&self, loss: impl Fn(&X) -> Array<E, U>, start: impl Argument<X>) -> X {
        let start = &*start.lend();
        let Outcome { parameters, status, .. } = self.try_solve(loss, start);
        status.require(
            (NAME, user_site()),
            "did not converge; ask `try_solve` or `minimize` why",
            &parameters,
        )
    }

    /// The same with a status in place of a panic. The value is the loss.
    #[track_caller]
    pub fn try_solve<E: Float>(
        &self,
        loss: impl Fn(&X) -> Array<E, U>,
        start: impl Argument<X>,
    ) -> Outcome<X, U> {
        let start = &*start.lend();
        let at = user_site();
        let (search, loss, given) = self.pose(at, &|x| loss(x).leaf().clone(), start);
        let Outcome { parameters, status, iterations, value } =
            blaming(at, || traced::solve(search, &loss, &given));
        Outcome {
            parameters: flatten(start).0.raise(parameters.arrays),
            status,
            iterations,
            value: value.retyped(),
        }
    }

    fn pose(&self, at: Site, loss: &dyn Fn(&X) -> Leaf, start: &X) -> (Search, Arc<Loss>, Given) {
        check_tolerance(NAME, at, self.tolerance);
        if self.memory == 0 {
            refuse(NAME, at, "needs a memory of at least one step");
        }
        let (loss, given) = pose((NAME, at), loss, &self.scales, &self.bounds, start);
        let tolerance = self.tolerance.unwrap_or(loss.epsilon().powf(0.75));
        (
            Search { memory: self.memory, tolerance, max_iterations: self.monitor.max_iterations },
            loss,
            given,
        )
    }
}
