//! Roots of systems of equations, differentiated by the implicit function theorem.
//!
//! With `f(x, θ) = 0` and `J = ∂f/∂x` at the root:
//!
//! ```text
//! dx = −J⁻¹·(∂f/∂θ)·dθ            θ̄ = −(∂f/∂θ)ᵀ·J⁻ᵀ·x̄
//! ```
//!
//! Both are functions of the root again, so this holds at every order.

mod trial;

use super::dense::{Pivoted, norm, ratio};
use super::monitor::{Monitor, monitor_settings};
use super::space::{attempt, check_tolerance, flat, names, refuse, spread};
use super::{Solution, Stop};
use crate::control::while_loop;
use crate::custom::{copy, custom_rules};
use crate::error::{Result, Site, blaming, checked, user_site};
use crate::hi::{Cotangent, Floats, HiType, Linear, Tangent, flatten, numbers, tangent_layout};
use crate::ir::{DType, Problem, Var, kept, merged};
use crate::run::{Closure, Leaf, apply};
use crate::transform::{Jit, jacfwd, jvp, stop_gradient, trace_function, vjp};
use crate::unit::One;
use std::panic::Location;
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

impl<'a, X: HiType> NewtonRaphson<'a, X> {
    /// `scales` are changes in the unknowns that matter about equally. Each of their arrays
    /// broadcasts to its unknown.
    pub fn new(scales: &Tangent<X>) -> Self {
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
        start: &X,
    ) -> Result<Solution<X>> {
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
    pub fn solve<R: Linear>(&self, equations: impl Fn(&X) -> R, start: &X) -> X {
        let (at, start) = (user_site(), stop_gradient(start));
        let scales = spread(NAME, &tangent_layout(&start), &stop_gradient(&self.scales));
        let layout = flatten(&start).0;
        let (Closure { program, captured }, _) =
            trace_function(NAME, |x| Floats::of(&equations(x)), &layout);
        let is_single = program.computes_in(DType::F32);

        // The rules take a tangent for all of θ. So what does not depend on the unknowns is computed
        // outside, where a constant with an infinite slope does no harm.
        let late = Vec::from_iter((0..program.inputs.len()).map(|i| i < layout.types.len()));
        let (fixed, program) = program.partition(&late, 0);
        let known = apply(&captured, |builder, captured| fixed.inline(builder, captured));
        let may_move = fixed.dependents(&Vec::from_iter(captured.iter().map(Leaf::is_traced)));
        let is_theta = |(x, var): (&Leaf, &Var)| x.dtype().is_float() && may_move[var.index()];
        let in_theta = Vec::from_iter(known.iter().zip(&fixed.outputs).map(is_theta));
        let f = |x: &X, theta: &Floats| {
            let known = merged(&in_theta, &mut theta.0.iter().cloned(), &known);
            Floats(apply(flatten(x).1.iter().chain(&known), |builder, values| {
                program.inline(builder, values)
            }))
        };
        let root = |theta: &Floats| {
            // Within another search these are part of its θ, and have tangents again.
            let (start, Floats(scales)) =
                (stop_gradient(&start), stop_gradient(&Floats(scales.clone())));
            let equations = |x: &X| f(x, theta);
            let (system, limit) =
                (self.system(at, &equations, &scales, is_single), self.monitor.max_iterations);
            let first = system.begin(start);
            converged(while_loop(
                |state| system.goes_on(state, limit),
                |state| system.trial(state),
                &first,
            ))
        };
        let forward = |theta: &Floats, x: &X, change: &Floats| {
            let change = jvp(|theta| f(x, theta), theta, change).1;
            jacfwd(|x| f(x, theta), x).solve(&change).scale(-1.0)
        };
        let backward = |theta: &Floats, x: &X, share: &Cotangent<X>| {
            let share = jacfwd(|x| f(x, theta), x).transpose().solve(share);
            vjp(|theta| f(x, theta), theta).1.pull(&share.scale(-1.0))
        };
        blaming(at, || {
            custom_rules(NAME, root, forward, backward, &Floats(kept(&known, &in_theta)))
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
        self.monitor.begin(progress.length[0]);
        let trial = Jit::new(NAME, |state: &State<X>| system.trial(state));
        let (mut evaluations, mut is_interrupted) = (1, false);
        while !is_interrupted && system.goes_on(&state, self.monitor.max_iterations).item() {
            evaluations += 1;
            let steps = progress.iterations[0];
            match attempt(|| Some(trial.call(&state)).map(|next| (read(&next), next))).flatten() {
                Some(next) => (progress, state) = next,
                None => state = system.refused(state),
            }
            is_interrupted =
                progress.iterations[0] > steps && !self.monitor.step(&state.0, progress.length[0]);
        }
        let stop = match () {
            _ if progress.converged[0] == 1.0 => Stop::Converged,
            _ if is_interrupted => Stop::Interrupted,
            _ if !norm(&progress.jacobian).is_finite() => Stop::NotDifferentiable,
            _ if self.monitor.is_spent() => Stop::IterationLimit,
            _ => Stop::Stalled,
        };
        let scales = flat(&Floats(system.scales.to_vec()), at);
        let undetermined =
            names(&state.0.zero_tangent(), &free(&progress.jacobian, &scales, system.epsilon));
        let report = self.monitor.report(stop, evaluations, progress.length[0], undetermined);
        Solution { parameters: state.0, report }
    }
}

/// The point of a `state`, once it is checked to be a root.
fn converged<X: HiType>((x, progress): State<X>) -> X {
    let (layout, leaves) = flatten(&x);
    layout.raise(apply(leaves.iter().chain(&progress.0), |_, values| {
        let (x, progress) = values.split_at(leaves.len());
        let failed = Progress::from_arrays(progress.iter().copied()).converged.equal(0.0);
        let problem = Problem::Stated("found no root; try another start, or ask `find` why");
        x.iter().map(|x| x.check(NAME, problem, failed, None)).collect()
    }))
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
    Pivoted::new(columns, vec![0.0; n], epsilon).inverse().iter().map(Option::is_none).collect()
}
