//! Roots of systems of equations.

mod trial;

use super::dense::{Pivoted, norm, ratio};
use super::implicit::root::{dense_or_fail, dense_or_nan};
use super::implicit::{detached, with_derivatives, without_derivative};
use super::monitor::{Monitor, clone_and_debug, monitor_settings};
use super::space::{attempt, check_tolerance, flat, names, refuse, spread};
use super::{Outcome, Solution, Stop, Stops};
use crate::array::Array;
use crate::composite::greatest;
use crate::control::while_loop;
use crate::custom::copy;
use crate::error::{Result, Site, blaming, checked, user_site};
use crate::hi::{Argument, Floats, HiType, Linear, Tangent, flatten, numbers, tangent_layout};
use crate::ir::DType;
use crate::run::{Closure, Leaf, apply};
use crate::transform::{Jit, stop_gradient, trace_function};
use crate::unit::One;
use std::panic::Location;
use std::sync::Arc;
use trial::{Progress, State, System};

const NAME: &str = "newton";

/// Newton's method, with shortened steps, for as many equations as unknowns.
///
/// The equations may have any units and sizes. Their Jacobian is dense, and taken in forward mode.
///
/// ```
/// use covector::solve::NewtonRaphson;
/// use covector::{Array, grad};
///
/// // Kepler's equation gives the eccentric anomaly from the mean one.
/// let newton = NewtonRaphson::new(&Array::scalar(1.0));
/// let eccentric = |mean: &Array| newton.solve(|e: &Array| e - 0.5 * e.sin() - mean, mean);
///
/// assert_eq!(format!("{:.6}", eccentric(&Array::scalar(1.0))), "1.498701");
/// assert_eq!(grad(eccentric, &Array::scalar(0.0)).item(), 2.0);
/// ```
#[must_use]
pub struct NewtonRaphson<'a, X: HiType> {
    monitor: Monitor<'a, X, One>,
    scales: Tangent<X>,
    tolerance: Option<f64>,
}

clone_and_debug!([X: HiType] NewtonRaphson<'_, X>, "NewtonRaphson" { monitor, scales by copy, tolerance } showing monitor.max_iterations, tolerance);

impl<'a, X: HiType> NewtonRaphson<'a, X> {
    /// `scales` are changes in the unknowns that matter about equally. Each of their arrays
    /// broadcasts to its unknown.
    pub fn new(scales: impl Argument<Tangent<X>>) -> Self {
        let scales = &*scales.lend();
        Self { monitor: Monitor::new(200), scales: copy(scales), tolerance: None }
    }

    monitor_settings!('a, One, "200");

    /// It ends with the first step that is shorter than this many scales, which leaves an error of
    /// about its square. The default is 1.5·10⁻⁸, or 3·10⁻⁴ if anything is computed in `f32`.
    pub fn tolerance(mut self, scales: f64) -> Self {
        self.tolerance = Some(scales);
        self
    }

    /// Searches for a root of `equations` near `start`, and reports how it went.
    ///
    /// # Errors
    /// If `equations` fail at `start` or are not finite there, if they are not as many as the
    /// unknowns, or if a scale is not positive. Failing to converge is not an error: see the
    /// [`Report`](super::Report).
    #[track_caller]
    pub fn find<R: Linear>(
        mut self,
        equations: impl Fn(&X) -> R,
        start: impl Argument<X>,
    ) -> Result<Solution<X>> {
        let start = &*start.lend();
        let (at, equations) = (Location::caller(), |x: &X| Floats::of(&equations(x)));
        checked(|| {
            let scales = blaming(at, || spread(NAME, &tangent_layout(start), &self.scales));
            // Scales that are wrong must not pass for a step that failed.
            flat(&Floats(scales.clone()), at);
            let is_single = Jit::new(NAME, equations).computes_in(DType::F32, start);
            let system = self.system(at, &equations, &scales, is_single);
            self.search(at, &system, blaming(at, || system.begin(copy(start))))
        })
    }

    /// A root of `equations` near `start`, as a function of whatever they capture.
    ///
    /// It works under every transform, and stores no iteration for its derivatives. It calls no
    /// callback.
    ///
    /// # Panics
    /// If it does not converge. Its derivatives panic where the Jacobian is singular.
    #[track_caller]
    pub fn solve<R: Linear>(&self, equations: impl Fn(&X) -> R, start: impl Argument<X>) -> X {
        let start = &*start.lend();
        let call = (NAME, user_site());
        self.iterate(call.1, &equations, start, |equations, Outcome { parameters, status, .. }| {
            let root = status.require(
                call,
                "found no root; try another start, or ask `find` why",
                &parameters,
            );
            with_derivatives(call, equations, &root, Arc::new(dense_or_fail), &[])
        })
    }

    /// The same with a status in place of a panic, so that one lane of a `vmap` that has no root does not
    /// fail the rest. The value is the length of Newton's next step, in scales.
    #[track_caller]
    pub fn try_solve<R: Linear>(
        &self,
        equations: impl Fn(&X) -> R,
        start: impl Argument<X>,
    ) -> Outcome<X> {
        let start = &*start.lend();
        let call = (NAME, user_site());
        self.iterate(call.1, &equations, start, |equations, found| {
            let extras = [found.status.converged().leaf().clone()];
            let parameters = with_derivatives(
                call,
                equations,
                &found.parameters,
                Arc::new(dense_or_nan),
                &extras,
            );
            let value =
                without_derivative(call, "its last step", &flatten(&parameters).1, found.value);
            Outcome { parameters, value, ..found }
        })
    }

    /// Runs the method as a loop of the program. `finish` gets the equations, which are traced only once, and
    /// an outcome that has no derivatives.
    fn iterate<R: Linear, T>(
        &self,
        at: Site,
        equations: &dyn Fn(&X) -> R,
        start: &X,
        finish: impl FnOnce(&dyn Fn(&X) -> Floats, Outcome<X>) -> T,
    ) -> T {
        blaming(at, || {
            let (start, limit) = (stop_gradient(start), self.monitor.max_iterations);
            let scales = spread(NAME, &tangent_layout(&start), &stop_gradient(&self.scales));
            let (Closure { program, captured }, _) =
                trace_function(NAME, |x| Floats::of(&equations(x)), &flatten(&start).0);
            let f = |x: &X, captured: &[Leaf]| {
                Floats(apply(flatten(x).1.iter().chain(captured), |builder, values| {
                    program.inline(builder, values)
                }))
            };
            let Floats(held) = stop_gradient(&Floats(captured.clone()));
            let equations = |x: &X| f(x, &held);
            let system = self.system(at, &equations, &scales, program.computes_in(DType::F32));
            let (parameters, progress) = detached((NAME, at), || {
                let first = system.begin(start);
                while_loop(
                    |state| system.goes_on(state, limit),
                    |state| system.trial(state),
                    &first,
                )
            });
            finish(&|x| f(x, &captured), outcome(parameters, &progress, limit))
        })
    }

    fn system<'s>(
        &self,
        at: Site,
        equations: &'s dyn Fn(&X) -> Floats,
        scales: &'s [Leaf],
        is_single: bool,
    ) -> System<'s, X> {
        check_tolerance(NAME, at, self.tolerance);
        let epsilon = if is_single { DType::F32 } else { DType::F64 }.epsilon();
        System { equations, scales, tolerance: self.tolerance.unwrap_or(epsilon.sqrt()), epsilon }
    }

    fn search(&mut self, at: Site, system: &System<X>, mut state: State<X>) -> Solution<X> {
        let read = |state: &State<X>| Progress::from_arrays(numbers(&state.1, at));
        let mut progress = read(&state);
        if let Some(i) = progress.residual.iter().position(|value| !value.is_finite()) {
            let value = progress.residual[i];
            refuse(
                NAME,
                at,
                format!("needs finite equations at the start, but number {i} is {value}"),
            );
        }
        let mut monitor = self.monitor.watch(&state.0);
        monitor.begin(progress.length[0]);
        let trial = Jit::new(NAME, |state: &State<X>| system.trial(state));
        let (mut evaluations, mut is_interrupted) = (1, false);
        while !is_interrupted && system.goes_on(&state, monitor.max_iterations).item() {
            evaluations += 1;
            let steps = progress.iterations[0];
            match attempt(|| Some(trial.call(&state)).map(|next| (read(&next), next))).flatten() {
                Some(next) => (progress, state) = next,
                None => state = system.refused(state),
            }
            is_interrupted = progress.iterations[0] > steps
                && !monitor.step(&flatten(&state.0).1, progress.length[0]);
        }
        let stop = match () {
            _ if progress.converged[0] == 1.0 => Stop::Converged,
            _ if is_interrupted => Stop::Interrupted,
            _ if !norm(&progress.jacobian).is_finite() => Stop::NotDifferentiable,
            _ if monitor.is_spent() => Stop::IterationLimit,
            _ => Stop::Stalled,
        };
        let scales = flat(&Floats(system.scales.to_vec()), at);
        let undetermined =
            names(&state.0.zero_tangent(), &free(&progress.jacobian, &scales, system.epsilon));
        let mut report = monitor.report(stop, evaluations, progress.length[0]);
        report.undetermined = undetermined;
        Solution { parameters: state.0, report }
    }
}

fn outcome<X: HiType>(parameters: X, progress: &Floats, limit: usize) -> Outcome<X> {
    let report = apply(&progress.0, |_, values| {
        let Progress { jacobian, residual, length, iterations, converged, .. } =
            Progress::from_arrays(values.iter().copied());
        let status = Stop::Stalled.unless(&[
            (converged.equal(1.0), Stop::Converged),
            (!greatest(&[residual]).is_finite(), Stop::NotFinite),
            (!greatest(&[jacobian]).is_finite(), Stop::NotDifferentiable),
            (!iterations.less(limit as f64), Stop::IterationLimit),
        ]);
        vec![status, iterations.cast(DType::I32), length.cast(DType::F64)]
    });
    let [status, iterations, value] = [0, 1, 2].map(|i| report[i].clone());
    let (iterations, value) = (Array::from_leaf(iterations), Array::from_leaf(value));
    Outcome { parameters, status: Stops::from_codes(status), iterations, value }
}

/// Which unknowns can change without changing the equations, for a Jacobian in row-major order.
fn free(jacobian: &[f64], scales: &[f64], epsilon: f64) -> Vec<bool> {
    let n = scales.len();
    if !norm(jacobian).is_finite() {
        return vec![false; n];
    }
    let unit = |x: Vec<f64>| {
        let length = norm(&x);
        Vec::from_iter(x.into_iter().map(|entry| ratio(entry, length)))
    };
    let rows = jacobian
        .chunks(n)
        .map(|row| unit(row.iter().zip(scales).map(|(x, scale)| x * scale).collect()));
    let rows = Vec::from_iter(rows);
    let columns = (0..n).map(|j| unit(rows.iter().map(|row| row[j]).collect())).collect();
    Pivoted::new(columns, vec![0.0; n], epsilon)
        .inverse()
        .deviations
        .iter()
        .map(Option::is_none)
        .collect()
}
