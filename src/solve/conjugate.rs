//! Conjugate gradients.

use super::implicit::linear::{Solver, System, stepped};
use super::implicit::without_derivative;
use super::{Outcome, Stop, Stops};
use crate::array::Array;
use crate::composite::{greatest, inner_product, length};
use crate::error::{user_site, wrong_argument};
use crate::hi::{Linear, check_paired, converted, flatten};
use crate::ir::{DType, Loop, Problem, Sweep, Value};
use crate::run::{Closure, apply};
use crate::transform::{stop_gradient, trace_function};
use std::sync::Arc;

const NAME: &str = "conjugate_gradient";

/// Solves `A·x = b` for a linear `A` that is self-adjoint and positive definite, and is given as a
/// function.
///
/// It works under every transform. Its derivatives, by `b` and by whatever `A` captures, are further
/// solves with the same settings, so no iteration is stored.
///
/// ```
/// use covector::solve::ConjugateGradient;
/// use covector::units::{Force, Length, M, NEWTON};
/// use covector::Array;
///
/// let stiffness = Array::from([[2.0, -1.0], [-1.0, 1.0]]) * NEWTON / M;
/// let load: Force = Array::from([0.0, 1.0]) * NEWTON;
/// let x = ConjugateGradient::new().solve(|x| stiffness.matmul(x), &load, &Length::zeros([2]));
/// assert_eq!(format!("{x:.3}"), "[1.000, 2.000] m");
/// ```
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ConjugateGradient {
    tolerance: Option<f64>,
    iterations: usize,
    truncated: bool,
}

impl Default for ConjugateGradient {
    fn default() -> Self {
        Self::new()
    }
}

impl ConjugateGradient {
    /// With the default settings.
    pub fn new() -> Self {
        Self { tolerance: None, iterations: 1000, truncated: false }
    }

    /// It stops once the residual is this share of that at the start. The default is 10⁻¹², or 10⁻⁶ if
    /// any array is of `f32`.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// It is an error to need more iterations than this. The default is 1000.
    #[must_use]
    pub fn max_iterations(self, iterations: usize) -> Self {
        Self { iterations, truncated: false, ..self }
    }

    /// It stops after so many iterations at the latest, and returns what it has without complaint. The
    /// derivatives are then as rough as the solution.
    #[must_use]
    pub fn truncated(self, iterations: usize) -> Self {
        Self { iterations, truncated: true, ..self }
    }

    /// The `x` for which `linear(x)` is `right`, found from `start`, which may be zeros.
    ///
    /// # Panics
    /// Unless it is [`truncated`](Self::truncated), if it does not converge or meets a direction in
    /// which `linear` is not positive.
    #[track_caller]
    pub fn solve<T: Linear, G: Linear>(self, linear: impl Fn(&T) -> G, right: &G, start: &T) -> T {
        Run { settings: self, is_strict: true }.outcome(&linear, right, start).parameters
    }

    /// The same with a status in place of a panic. It is `Stalled` where `linear` is not positive. The value
    /// is the norm of the residual, as a share of that at the start.
    #[track_caller]
    pub fn try_solve<T: Linear, G: Linear>(
        self,
        linear: impl Fn(&T) -> G,
        right: &G,
        start: &T,
    ) -> Outcome<T> {
        Run { settings: self, is_strict: false }.outcome(&linear, right, start)
    }
}

#[derive(Clone, Copy)]
struct Run {
    settings: ConjugateGradient,
    /// Whether failing to converge is an error.
    is_strict: bool,
}

impl Run {
    #[track_caller]
    fn outcome<T: Linear, G: Linear>(
        self,
        linear: &dyn Fn(&T) -> G,
        right: &G,
        start: &T,
    ) -> Outcome<T> {
        if self.settings.tolerance.is_some_and(|tolerance| !(0.0..1.0).contains(&tolerance)) {
            wrong_argument(NAME, "needs a tolerance of at least 0 and below 1");
        }
        let is_zero =
            flatten(start).1.iter().all(|x| x.literal().is_some_and(|x| x.value() == 0.0));
        let (layout, start) = flatten(&stop_gradient(start));
        let (Closure { program, captured }, image) = trace_function(NAME, linear, &layout);
        check_paired(NAME, &image.types, &layout.types);
        check_paired(NAME, &image.types, &flatten(right).0.types);
        if image.types != layout.types {
            wrong_argument(NAME, "needs a function that keeps the precision of each array");
        }
        if start.is_empty() {
            let (status, iterations) = (Stops::of(Stop::Converged), Array::zeros([]));
            return Outcome {
                parameters: layout.raise(start),
                status,
                iterations,
                value: Array::zeros([]),
            };
        }
        let right = converted(&image, right);
        let mut results = apply(start.iter().chain(&right).chain(&captured), |builder, values| {
            let (start, rest) = values.split_at(start.len());
            let (right, captured) = rest.split_at(start.len());
            let (system, theta) =
                System::new(NAME, (Arc::new(self), false), builder, &program, captured);
            let residual = |x: &[_]| stepped(right, -1.0, &system.image(x, &theta));
            let first = if is_zero { right.to_vec() } else { residual(start) };
            let mut x = system.solve(&first, &theta);
            let report = x.split_off(start.len());
            if !is_zero {
                x = stepped(start, 1.0, &x);
            }
            if self.is_strict {
                return [x, report].concat();
            }
            let last = length(&residual(&x));
            let share = (last / length(&first)).unless(last.equal(0.0), 0.0).cast(DType::F64);
            [x, report, vec![share]].concat()
        });
        let report = results.split_off(start.len());
        let value = report.get(2).map_or(Array::zeros([]), |share| {
            without_derivative(
                (NAME, user_site()),
                "its residual",
                &results,
                Array::from_leaf(share.clone()),
            )
        });
        let (status, iterations) =
            (Stops::from_codes(report[0].clone()), Array::from_leaf(report[1].clone()));
        Outcome { parameters: layout.raise(results), status, iterations, value }
    }
}

impl Solver for Run {
    fn is_symmetric(&self) -> bool {
        true
    }

    /// Its report is the status and the number of steps. The right side is scaled by a power of two, so that
    /// its squares stay in range.
    fn solve<'b>(
        &self,
        system: &System,
        right: &[Value<'b>],
        theta: &[Value<'b>],
        _: &[Value<'b>],
    ) -> Vec<Value<'b>> {
        let ConjugateGradient { tolerance, iterations, truncated } = self.settings;
        let builder = right[0].builder;
        let single = right.iter().any(|b| b.dtype() == DType::F32);
        let tolerance = tolerance.unwrap_or(if single { 1e-6 } else { 1e-12 });
        let exponent = greatest(right).exponent();
        let scaled = |x: &[Value<'b>], power: Value<'b>| -> Vec<_> {
            x.iter().map(|&x| (x.cast(power.dtype()) * power.pow2()).cast(x.dtype())).collect()
        };
        let right = scaled(right, -exponent);
        let first = inner_product(&right, &right);
        // Below this, the squares of the residual would vanish.
        let goal = (first * tolerance.powi(2)).maximum(if single { 1e-30 } else { 1e-200 });

        let limit = iterations.min(i32::MAX as usize) as f64;
        let (count, zeros) =
            (builder.index(0), Vec::from_iter(right.iter().map(|b| b.full_like(0.0))));
        let scalars = [goal.less(first) & count.less(limit), count, first, first.full_like(1.0)];
        let (carries, captured) =
            (&[&scalars[..], &zeros, &right, &right].concat(), &[&[goal], theta].concat());
        let last =
            builder.scan(Sweep::WHILE, Loop { carries, streams: &[], captured }, |_, step| {
                let (count, square, goal) =
                    (step.carries[1] + 1.0, step.carries[2], step.captured[0]);
                let [x, residual, direction] =
                    [0, 1, 2].map(|i| &step.carries[4 + i * right.len()..][..right.len()]);
                let image = system.image(direction, &step.captured[1..]);
                let curvature = inner_product(direction, &image);
                let mut length = (square / curvature).unless(curvature.at_most(0.0), 0.0);
                if system.program.communicates() {
                    let problem = "its function communicates, so all ranks need the same vectors";
                    length = length.agreed(NAME, problem);
                }
                let (x, residual) =
                    (stepped(x, length, direction), stepped(residual, -length, &image));
                let next = inner_product(&residual, &residual);
                let goes_on = goal.less(next) & count.less(limit) & !curvature.at_most(0.0);
                let direction = stepped(&residual, next / square, direction);
                [vec![goes_on, count, next, curvature], x, residual, direction].concat()
            });

        let (square, curvature) = (last[2], last[3]);
        let is_lost = !square.less(f64::INFINITY);
        let failures = [
            (is_lost, Stop::NotFinite, "met a number that is not finite"),
            (curvature.at_most(0.0), Stop::Stalled, "needs a function that is positive definite"),
            (
                goal.less(square),
                Stop::IterationLimit,
                "did not converge; allow more iterations, or use `truncated`",
            ),
        ];
        let finish = |x: Value<'b>| match () {
            _ if self.is_strict && !truncated => failures
                .iter()
                .fold(x, |x, &(failed, _, why)| x.check(NAME, Problem::Stated(why), failed, None)),
            _ if system.is_derivative && !truncated => {
                failures.iter().fold(x, |x, failure| x.unless(failure.0, f64::NAN))
            }
            _ => x.unless(is_lost, f64::NAN),
        };
        let status = Stop::Converged.unless(&failures.map(|(failed, stop, _)| (failed, stop)));
        let x = scaled(&last[4..][..right.len()], exponent).into_iter().map(finish);
        x.chain([status, last[1]]).collect()
    }
}
