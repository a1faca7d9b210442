//! Non-linear least squares: the typed front of [`marquardt`](super::marquardt).

use super::marquardt::{Settings, minimise};
use super::problem::Typed;
use super::{Fit, Report};
use crate::array::Array;
use crate::autodiff::Mode;
use crate::error::{Error, Result, Site, checked, fail};
use crate::hi::{HiType, Linear, OneUnit, flatten, same_structure};
use crate::ir::{Data, broadcast_shapes};
use crate::run::{Leaf, Purpose, apply};
use crate::transform::{Chart, Jit};
use crate::unit::{Named, One, Unit};
use std::panic::Location;

const NAME: &str = "least_squares";

/// The parameters near `start` that minimise the sum of the squares of `residuals`.
///
/// This is [`LeastSquares::fit`] with the default settings.
///
/// ```
/// use covector::Array;
/// use covector::solve::least_squares;
/// use covector::units::{Acceleration, M, S};
///
/// let time = Array::from([1.0, 2.0, 3.0]) * S;
/// let fall = Array::from([4.9, 19.6, 44.1]) * M;
/// let residuals = |g: &Acceleration| 0.5 * g * time.square() - &fall;
///
/// let fit = least_squares(residuals, &(1.0 * M / (S * S)))?;
/// assert!(fit.report.converged());
/// assert_eq!(format!("{:.2}", fit.parameters), "9.80 m/s²");
/// # Ok::<(), covector::Error>(())
/// ```
///
/// # Errors
/// As for [`LeastSquares::fit`].
#[track_caller]
pub fn least_squares<X: HiType, R: Linear + OneUnit<U>, U: Unit>(
    residuals: impl Fn(&X) -> R,
    start: &X,
) -> Result<Fit<X, U>> {
    LeastSquares::new().fit(residuals, start)
}

/// The Levenberg-Marquardt method, for residuals of unit `U`.
///
/// Each parameter is measured by its effect on the residuals, so the steps do not depend on its
/// unit or scale. The residuals are traced once, as by [`jit`](crate::jit).
#[must_use]
pub struct LeastSquares<'a, U = One> {
    settings: Settings,
    on_iteration: Box<Callback<'a, U>>,
}

type Callback<'a, U> = dyn FnMut(usize, &Array<f64, U>) + 'a;

impl<U: Unit> Default for LeastSquares<'_, U> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a, U: Unit> LeastSquares<'a, U> {
    /// The default settings.
    pub fn new() -> Self {
        Self {
            settings: Settings { max_iterations: 1000, tolerance: 0.0 },
            on_iteration: Box::new(|_, _| {}),
        }
    }

    /// The most steps to take. The default is 1,000.
    pub fn max_iterations(mut self, steps: usize) -> Self {
        self.settings.max_iterations = steps;
        self
    }

    /// Stops once no step promises to lower the sum of squares by this fraction of it. The
    /// default, 0, goes on as far as rounding error allows.
    pub fn tolerance(mut self, fraction: f64) -> Self {
        self.settings.tolerance = fraction;
        self
    }

    /// Calls `f` after each step, with the number of steps so far and the RMS residual.
    pub fn on_iteration(mut self, f: impl FnMut(usize, &Array<f64, U>) + 'a) -> Self {
        self.on_iteration = Box::new(f);
        self
    }

    /// Fits residuals that all have one unit.
    ///
    /// # Errors
    /// If an operation in `residuals` fails, if there are none, or if one is not finite at
    /// `start`. Failing to converge is not an error: see the [`Report`].
    #[track_caller]
    pub fn fit<X: HiType, R: Linear + OneUnit<U>>(
        self,
        residuals: impl Fn(&X) -> R,
        start: &X,
    ) -> Result<Fit<X, U>> {
        self.run(Location::caller(), residuals, start)
    }

    fn run<X: HiType, R: Linear>(
        mut self,
        at: Site,
        residuals: impl Fn(&X) -> R,
        start: &X,
    ) -> Result<Fit<X, U>> {
        if !(0.0..1.0).contains(&self.settings.tolerance) {
            return Err(refusal(
                at,
                format!("needs a tolerance from 0 to 1, not {}", self.settings.tolerance),
            ));
        }

        let jacobian = |x: &X| {
            let chart = Chart::new(NAME, |x| (residuals(x), ()), x);
            chart.change.raise(chart.stacks(Mode::Forward, 0..chart.step.len()))
        };
        let quantity = |rms: f64| rms * Named::<U>::SI;
        checked(|| {
            let problem = Typed {
                at,
                residuals: Jit::new(NAME, &residuals),
                jacobian: Jit::new(NAME, &jacobian),
            };
            let (layout, leaves) = flatten(start);
            let progress = |iteration, rms| (self.on_iteration)(iteration, &quantity(rms));
            let found = minimise(&problem, layout.raise(leaves), &self.settings, progress);
            let found = found.map_err(|problem| refusal(at, problem))?;
            let (stop, iterations, evaluations) = (found.stop, found.iterations, found.evaluations);
            Ok(Fit {
                parameters: found.point,
                report: Report { stop, iterations, evaluations, rms: quantity(found.rms) },
            })
        })?
    }
}

impl LeastSquares<'_> {
    /// Fits residuals of any units, each divided by its σ.
    ///
    /// `sigma` has the structure of the residuals. Each of its arrays broadcasts to its residual.
    ///
    /// # Errors
    /// As for [`fit`](Self::fit), and if a σ is not positive and finite.
    #[track_caller]
    pub fn fit_with_sigma<X: HiType, R: Linear>(
        self,
        residuals: impl Fn(&X) -> R,
        sigma: &R,
        start: &X,
    ) -> Result<Fit<X>> {
        let (at, (layout, sigmas)) = (Location::caller(), flatten(sigma));
        for sigma in &sigmas {
            let values = sigma.read(Purpose::Compute, at, Data::to_f64s)?;
            if let Some(bad) = values.iter().find(|value| !(value.is_finite() && **value > 0.0)) {
                return Err(refusal(
                    at,
                    format!("needs each σ to be positive and finite, not {bad}"),
                ));
            }
        }
        let weighted = |x: &X| {
            let (own, leaves) = flatten(&residuals(x));
            same_structure(NAME, "residuals and σ as", &own.meta, &layout.meta);
            for (r, s) in leaves.iter().map(Leaf::shape).zip(sigmas.iter().map(Leaf::shape)) {
                if broadcast_shapes(r, s).as_deref() != Some(r) {
                    let (shapes, problem) = (
                        vec![r.to_vec(), s.to_vec()],
                        "each σ must broadcast to its residual".into(),
                    );
                    fail(Error::Shape { operation: NAME, shapes, problem, at });
                }
            }
            own.raise::<R>(apply(leaves.iter().chain(&sigmas), |_, values| {
                let (residuals, sigmas) = values.split_at(leaves.len());
                residuals.iter().zip(sigmas).map(|(&residual, &sigma)| residual / sigma).collect()
            }))
        };
        self.run(at, weighted, start)
    }
}

fn refusal(at: Site, problem: String) -> Error {
    Error::Argument { operation: NAME, problem, at }
}
