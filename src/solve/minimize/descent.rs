//! Gradient descent and Adam: steps at a given rate, with no line search.

use super::DescentState;
use super::convergence::ConvergenceTest;
use super::objective::{Iterate, Objective, pose};
use crate::array::{Array, Float, Quantity};
use crate::custom::copy;
use crate::error::{Result, Site, blaming, checked, user_site, wrong_argument};
use crate::hi::{Argument, Cotangent, HiType, Linear, Metric, Tangent, flatten, tangent_layout};
use crate::ir::{Binary, Unary, Value};
use crate::run::apply;
use crate::solve::dense::norm;
use crate::solve::monitor::{Monitor, Progress, clone_and_debug, monitor_settings};
use crate::solve::space::{attempt, check_tolerance, concrete, flat, refuse, spread, stays_inside};
use crate::solve::{Solution, Stop};
use crate::transform::Jit;
use crate::unit::{Dimensionless, One, Unit};
use std::panic::Location;

/// A step that fails is halved at most so many times.
const MOST_HALVINGS: i32 = 200;

/// Gradient descent, with momentum if that is set, for a loss of unit `U`.
///
/// A step is `−rate · scale² · gradient`, as for a [`Metric`].
#[must_use]
pub struct GradientDescent<'a, X: HiType, U = One> {
    monitor: Monitor<'a, X, U>,
    rule: Rule<X, U>,
}

/// Kingma and Ba's Adam, for a loss of unit `U`. A step moves each parameter by about `rate · scale`.
///
/// ```
/// use covector::solve::Adam;
/// use covector::units::*;
/// use covector::{Array, fold, grad};
///
/// let loss = |x: &Length| (x - 3.0 * M).value_in(M).square();
/// let adam = Adam::new(&(1.0 * M));
/// let rates = 0.5 * (-<Array>::arange(400) / 80.0).exp();
/// let last = fold(
///     |state, rate| adam.step(state, &grad(loss, &state.parameters), rate),
///     &adam.init(&(0.0 * M)),
///     &rates,
/// );
/// assert_eq!(format!("{:.3}", last.parameters), "3.000 m");
/// ```
#[must_use]
pub struct Adam<'a, X: HiType, U = One> {
    monitor: Monitor<'a, X, U>,
    rule: Rule<X, U>,
}

clone_and_debug!([X: HiType, U] GradientDescent<'_, X, U>, "GradientDescent" { monitor, rule } showing monitor.max_iterations, rule.decays, rule.tolerance);
clone_and_debug!([X: HiType, U] Adam<'_, X, U>, "Adam" { monitor, rule } showing monitor.max_iterations, rule.decays, rule.epsilon, rule.tolerance);
clone_and_debug!([X: HiType, U] Rule<X, U>, "Rule" { name, scales by copy, loss, decays, epsilon, tolerance } showing name);

struct Rule<X: HiType, U> {
    name: &'static str,
    scales: Tangent<X>,
    loss: Array<f64, U>,
    /// The share of each moment that a step keeps. Adam has two.
    decays: Vec<f64>,
    epsilon: f64,
    tolerance: Option<f64>,
}

type Gradient<X, U> = Cotangent<X, Array<f64, U>>;

macro_rules! descent {
    ($Method:ident, $name:literal, $decays:expr) => {
        impl<X: HiType> $Method<'_, X> {
            /// For a loss that is a plain number. `scales` are changes in the parameters that matter
            /// about equally, and each of their arrays broadcasts to its parameter.
            pub fn new(scales: impl Argument<Tangent<X>>) -> Self {
let scales = &*scales.lend();
                Self::new_for(&Array::ones([]), scales)
            }
        }

        impl<'a, X: HiType, U: Unit> $Method<'a, X, U> {
            /// For a loss of any unit, of which `loss` is a typical, positive amount. Gradients are
            /// divided by it.
            pub fn new_for(loss: impl Argument<Array<f64, U>>, scales: impl Argument<Tangent<X>>) -> Self {
let (loss, scales) = (&*loss.lend(), &*scales.lend());
                let (scales, loss, decays) = (copy(scales), loss.clone(), $decays.into());
                let rule = Rule { name: $name, scales, loss, decays, epsilon: 1e-8, tolerance: None };
                Self { monitor: Monitor::new(10_000), rule }
            }

            monitor_settings!('a, U, "10,000");

            /// It has converged within this many scales of a minimum. The default is 6·10⁻⁶, or
            /// 5·10⁻³ if anything is computed in `f32`.
            pub fn tolerance(mut self, scales: f64) -> Self {
                self.rule.tolerance = Some(scales);
                self
            }

            /// The state before the first [`step`](Self::step).
            #[track_caller]
            pub fn init(&self, start: impl Argument<X>) -> DescentState<X> {
let start = &*start.lend();
                self.rule.init(start)
            }

            /// One step, for the `gradient` at the state's parameters. It works under every
            /// transform, and checks nothing about the loss.
            #[track_caller]
            pub fn step(
                &self,
                state: &DescentState<X>,
                gradient: &Cotangent<X, Array<f64, U>>,
                rate: impl Quantity<Unit: Dimensionless>,
            ) -> DescentState<X> {
                blaming(user_site(), || self.rule.step(state, gradient, rate))
            }

            /// A minimum of `loss` near `start`, with `rate(i)` for step `i`, counted from 0.
            ///
            /// # Errors
            /// If `loss` fails at `start` or is not finite there, or a scale or a rate is negative.
            /// Failing to converge is not an error: see the [`Report`](crate::solve::Report).
            #[track_caller]
            pub fn minimize<E: Float>(
                mut self,
                loss: impl Fn(&X) -> Array<E, U>,
                start: impl Argument<X>,
                rate: impl Fn(usize) -> f64,
            ) -> Result<Solution<X, U>> {
let start = &*start.lend();
                let at = Location::caller();
                checked(|| self.rule.minimize(at, &mut self.monitor, &loss, start, &rate))
            }
        }
    };
}
descent!(GradientDescent, "gradient_descent", [0.0]);
descent!(Adam, "adam", [0.9, 0.999]);

impl<X: HiType, U> GradientDescent<'_, X, U> {
    /// The share of the last step that is added to the next, from 0, the default, to below 1.
    pub fn momentum(mut self, share: f64) -> Self {
        self.rule.decays = vec![share];
        self
    }
}

impl<X: HiType, U> Adam<'_, X, U> {
    /// β₁ and β₂: the shares that each step keeps of the mean gradient and of its mean square. The
    /// defaults are 0.9 and 0.999.
    pub fn decays(mut self, mean: f64, square: f64) -> Self {
        self.rule.decays = vec![mean, square];
        self
    }

    /// A gradient that changes the loss by less than this over one scale is not magnified. The
    /// default is 10⁻⁸.
    pub fn epsilon(mut self, epsilon: f64) -> Self {
        self.rule.epsilon = epsilon;
        self
    }
}

impl<X: HiType, U: Unit> Rule<X, U> {
    fn init(&self, start: &X) -> DescentState<X> {
        let moments = self.decays.iter().map(|_| start.zero_tangent()).collect();
        DescentState { parameters: copy(start), moments, count: Array::zeros([]) }
    }

    fn step(
        &self,
        state: &DescentState<X>,
        gradient: &Gradient<X, U>,
        rate: impl Quantity<Unit: Dimensionless>,
    ) -> DescentState<X> {
        if !(self.decays.iter().all(|decay| (0.0..1.0).contains(decay)) && self.epsilon > 0.0) {
            wrong_argument(
                self.name,
                "needs decays of at least 0 and below 1, and an epsilon above 0",
            );
        }
        if state.moments.len() != self.decays.len() {
            wrong_argument(self.name, "needs a state from its own `init`");
        }
        let layout = tangent_layout(&state.parameters);
        let scales: Tangent<X> = layout.raise(spread(self.name, &layout, &self.scales));
        let ascent = Metric::from_scales_for(&self.loss, &scales).step(gradient);
        let count = &state.count + 1;
        let (moments, uphill) = match self.decays[..] {
            [momentum] => {
                let velocity = ascent.add(&state.moments[0].scale(momentum));
                (vec![copy(&velocity)], velocity)
            }
            _ => self.adam(&state.moments, &ascent, &scales, &count),
        };
        let parameters = state.parameters.retract(&uphill.scale(rate).scale(-1.0));
        DescentState { parameters, moments, count }
    }

    /// The new moments, and the step up. The RMS stands for the mean square, which may overflow.
    fn adam(
        &self,
        moments: &[Tangent<X>],
        ascent: &Tangent<X>,
        scales: &Tangent<X>,
        count: &Array<i32>,
    ) -> (Vec<Tangent<X>>, Tangent<X>) {
        let (layout, first, second) = (flatten(scales).0, self.decays[0], self.decays[1]);
        let arrays =
            [&moments[0], &moments[1], ascent, scales].map(|x| layout.leaves_of(self.name, x));
        let n = layout.types.len();
        let results = apply(arrays.iter().flatten().chain([count.leaf()]), |_, values| {
            let each = |i: usize| -> [Value; 3] {
                let [mean, rms, ascent, scale] = [0, 1, 2, 3].map(|k| values[k * n + i]);
                let count = values[4 * n].cast(mean.dtype());
                // The moments start at zero, so they hold only this share of their full weight.
                let filled = |decay: f64| -(count * decay.max(1e-30).ln()).unary(Unary::Expm1);
                let mean = first * mean + (1.0 - first) * ascent;
                let rms =
                    (second.sqrt() * rms).binary(Binary::Hypot, (1.0 - second).sqrt() * ascent);
                let size = rms / filled(second).sqrt() + self.epsilon * scale;
                [mean, rms, mean / filled(first) / size * scale]
            };
            let each = Vec::from_iter((0..n).map(each));
            (0..3).flat_map(|k| each.iter().map(move |results| results[k])).collect()
        });
        let [mean, rms, uphill] = [0, 1, 2].map(|k| layout.raise(results[k * n..].iter().cloned()));
        (vec![mean, rms], uphill)
    }

    fn minimize<E: Float>(
        &self,
        at: Site,
        monitor: &mut Monitor<X, U>,
        loss: &dyn Fn(&X) -> Array<E, U>,
        start: &X,
        rate: &dyn Fn(usize) -> f64,
    ) -> Solution<X, U> {
        check_tolerance(self.name, at, self.tolerance);
        let (loss, given) =
            pose((self.name, at), &|x| loss(x).leaf().clone(), &self.scales, &[], start);
        let given = concrete(self.name, at, &given);
        let (objective, mut progress) = (Objective::new(&loss, &given), monitor.watch(start));
        let mut convergence =
            ConvergenceTest::new(&objective, self.tolerance.unwrap_or(objective.epsilon.cbrt()));
        let (stop, iterate) = self.run(&objective, &mut convergence, &mut progress, start, rate);
        convergence.solution(start, iterate, stop, &progress)
    }

    /// The loss need not fall at each step, so unless it converges, it returns the lowest iterate.
    fn run(
        &self,
        objective: &Objective,
        convergence: &mut ConvergenceTest,
        progress: &mut Progress,
        start: &X,
        rate: &dyn Fn(usize) -> f64,
    ) -> (Stop, Iterate) {
        let mut iterate = objective.first();
        progress.begin(iterate.value);
        if !iterate.is_finite() {
            return (Stop::NotDifferentiable, iterate);
        }
        let at = objective.at;
        let gradients = flatten(&start.zero_tangent().dual(&self.loss)).0;
        let update = Jit::new(
            self.name,
            |(state, gradient, rate): &(DescentState<X>, Gradient<X, U>, Array)| {
                let next = blaming(at, || self.step(state, gradient, rate));
                (state.parameters.local(&next.parameters), next)
            },
        );
        let (mut state, mut best) = (self.init(start), iterate.clone());
        // Bad settings are an error here, and not a step that failed.
        update.call(&(state.clone(), gradients.zeros(), Array::scalar(0.0)));

        while !progress.is_spent() {
            let rate = rate(progress.iterations());
            if !(0.0..f64::INFINITY).contains(&rate) {
                refuse(self.name, at, format!("needs finite rates of at least 0, not {rate}"));
            }
            let gradient: Gradient<X, U> =
                gradients.with_numbers(objective.unscaled(&iterate.gradient));
            let shortened = |halvings: i32| {
                let arguments =
                    (state.clone(), copy(&gradient), Array::scalar(rate * 0.5_f64.powi(halvings)));
                let (step, next) = attempt(|| update.call(&arguments))?;
                let step = Some(flat(&step, at)).filter(|step| stays_inside(step))?;
                let trial = objective.trial(iterate.x.with(flatten(&next.parameters).1))?;
                Some((halvings, objective.unscaled(&step), next, trial))
            };
            let found = (0..MOST_HALVINGS).find_map(shortened);
            let is_stuck = |halvings: i32, step: &[f64]| {
                norm(step) == 0.0 && (halvings > 0 || norm(&iterate.gradient) == 0.0)
            };
            let Some((_, step, next, trial)) = found.filter(|found| !is_stuck(found.0, &found.1))
            else {
                return (convergence.stuck(&best), best);
            };
            let last = std::mem::replace(&mut iterate, trial);
            state = next;
            if iterate.value <= best.value {
                best = iterate.clone();
            }
            if !progress.step(&iterate.x.arrays, iterate.value) {
                return (Stop::Interrupted, best);
            }
            if convergence.has_arrived(&last, &iterate, &step) {
                return (Stop::Converged, iterate);
            }
        }
        (convergence.spent(&best), best)
    }
}
