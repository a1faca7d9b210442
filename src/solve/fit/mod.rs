//! Non-linear least squares: the typed front of [`marquardt`].

mod bounded;
mod dense;
mod derivative;
mod divergence;
mod equations;
mod escape;
mod fixed;
mod host;
mod jacobian;
mod marquardt;
mod missing;
mod model;
mod noise;
mod problem;
mod report;
mod residuals;
mod robust;
mod saddle;
mod sparse;
mod structure;
mod traced;
mod uncertainty;
mod verdict;
mod whitening;

pub use noise::{NoiseModel, NoiseOf};
pub use report::{Fit, FitOutcome, FitReport, Noise};
pub use robust::Robust;

use super::bounds::{Bound, Bounds, bound_settings};
use super::monitor::{Monitor, clone_and_debug, monitor_settings, quantity};
use super::peers::{Alone, Peers, together};
use super::space::{check_tolerance, concrete, flat, names, refuse};
use super::unknowns::Unknowns;
use crate::array::{Array, Operand};
use crate::error::{Result, Site, blaming, user_site};
use crate::hi::{
    Argument, Covariance, Floats, HiType, Labels, Linear, OneUnit, flatten, tangent_layout,
};
use crate::ir::DType;
use crate::run::{Leaf, apply, untraced};
use crate::unit::{One, Unit};
use fixed::{Selector, check_held, free_flags};
use residuals::{Given, Request, Residuals};
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use whitening::Whitening;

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
/// let fall = Array::from([4.8, 19.8, 44.0]) * M;
/// let residuals = |g: &Acceleration| 0.5 * g * time.square() - &fall;
///
/// let fit = least_squares(residuals, &(1.0 * M / (S * S)))?;
/// assert!(fit.report.converged());
/// assert_eq!(format!("{:.2} ± {:.2}", fit.parameters, fit.standard_errors), "9.80 m/s² ± 0.03 m/s²");
/// # Ok::<(), covector::Error>(())
/// ```
///
/// # Errors
/// As for [`LeastSquares::fit`].
#[track_caller]
pub fn least_squares<X: HiType, R: Linear + OneUnit<U>, U: Unit>(
    residuals: impl Fn(&X) -> R,
    start: impl Argument<X>,
) -> Result<Fit<X, U>> {
    let start = &*start.lend();
    LeastSquares::new().fit(residuals, start)
}

/// The Levenberg-Marquardt method, for parameters `X` and residuals of unit `U`.
///
/// Each parameter is measured by its effect on the residuals, so the steps do not depend on its
/// unit or scale. The residuals are traced once, as by [`jit`](crate::jit).
///
/// To leave out missing data, put zero in place of their residuals with `select`. They then do not
/// count as degrees of freedom.
#[must_use]
pub struct LeastSquares<'a, X, U = One> {
    monitor: Monitor<'a, X, U>,
    tolerance: f64,
    robust: Option<(Robust, Leaf)>,
    fixed: Vec<Rc<Selection<'a, X>>>,
    bounds: Vec<Bound<'a, X>>,
    peers: &'a dyn Peers,
}

/// A [`Selector`] that still has its type.
type Selection<'a, X> = dyn Fn(&X) -> (Vec<Leaf>, usize) + 'a;

/// The arrays of the residuals at a point, and their noise if it is given.
type Weighted<'a, X> = (&'a dyn Fn(&X) -> Vec<Leaf>, Option<Vec<Whitening>>);

clone_and_debug!([X, U] LeastSquares<'_, X, U>, "LeastSquares" { monitor, tolerance, robust, fixed, bounds, peers } showing monitor.max_iterations, tolerance);

impl<X: HiType, U: Unit> Default for LeastSquares<'_, X, U> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a, X: HiType, U: Unit> LeastSquares<'a, X, U> {
    /// The default settings.
    pub fn new() -> Self {
        let (monitor, fixed, bounds) = (Monitor::new(10_000), Vec::new(), Vec::new());
        Self { monitor, tolerance: 0.0, robust: None, fixed, bounds, peers: &Alone }
    }

    monitor_settings!('a, U, "10,000");
    bound_settings!('a);

    /// Stops once no step promises to lower the sum of squares by this fraction of it. The
    /// default, 0, goes on as far as rounding error allows.
    pub fn tolerance(mut self, fraction: f64) -> Self {
        self.tolerance = fraction;
        self
    }

    /// Gives less weight to residuals beyond `scale`. Where the noise is given, `scale` is a plain
    /// number of σ. A [`NoiseModel`] may have a loss of its own.
    pub fn robust(mut self, loss: Robust, scale: impl Operand<f64, Unit = U>) -> Self {
        self.robust = Some((loss, scale.to_leaf(DType::F64)));
        self
    }

    /// Holds the parameters that `select` returns at their starting values: a field, a tuple of
    /// fields, or some elements of an array. Each call adds to those held.
    ///
    /// The fit is an error if the other parameters would move them, as a pose's tilt moves its height.
    pub fn fix<Y: HiType>(mut self, select: impl Fn(&X) -> Y + 'a) -> Self {
        self.fixed.push(Rc::new(move |x| {
            let selected = select(x);
            (flatten(&selected).1, tangent_layout(&selected).len())
        }));
        self
    }

    /// Fits the residuals of all `peers` together. Each gets the same result.
    #[cfg(feature = "mpi")]
    pub(crate) fn with_peers(self, peers: &'a dyn Peers) -> Self {
        Self { peers, ..self }
    }

    /// Fits residuals that all have one unit, and estimates their noise from their scatter.
    ///
    /// # Errors
    /// If an operation in `residuals` fails at `start`, if there are none, or if one is not finite
    /// there. Failing to converge is not an error: see the [`FitReport`].
    #[track_caller]
    pub fn fit<R: Linear + OneUnit<U>>(
        self,
        residuals: impl Fn(&X) -> R,
        start: impl Argument<X>,
    ) -> Result<Fit<X, U>> {
        let start = &*start.lend();
        let at = Location::caller();
        together(NAME, at, self.peers, |peers| {
            self.run(at, peers, (&|x| flatten(&residuals(x)).1, None), start)
        })
    }

    /// The parameters of [`fit`](Self::fit) alone, as a function of whatever the residuals capture.
    ///
    /// It works under every transform, and stores no iteration for its derivatives. It calls no callback.
    ///
    /// # Panics
    /// If it does not converge.
    #[track_caller]
    pub fn solve<R: Linear + OneUnit<U>>(
        &self,
        residuals: impl Fn(&X) -> R,
        start: impl Argument<X>,
    ) -> X {
        let start = &*start.lend();
        let FitOutcome { parameters, status, .. } = self.try_solve(residuals, start);
        status.require(
            (NAME, user_site()),
            "did not converge; ask `try_solve` or `fit` why",
            &parameters,
        )
    }

    /// The same with a status in place of a panic, and with standard errors.
    ///
    /// ```
    /// use covector::solve::LeastSquares;
    /// use covector::{Array, vmap};
    ///
    /// let times = Array::from([0.0, 1.0, 2.0]);
    /// let curves = Array::from([[1.0, 0.5, 0.25], [1.0, f64::NAN, 0.01]]);
    /// let fit = |seen: &Array| {
    ///     LeastSquares::new().try_solve(|rate: &Array| (-rate * &times).exp() - seen, &Array::scalar(1.0))
    /// };
    /// let fits = vmap(fit, &curves);
    /// assert_eq!(fits.status.converged().to_vec(), [true, false]);
    /// assert_eq!(format!("{:.3}", fits.parameters.to_vec()[0]), "0.693");
    /// ```
    #[track_caller]
    pub fn try_solve<R: Linear + OneUnit<U>>(
        &self,
        residuals: impl Fn(&X) -> R,
        start: impl Argument<X>,
    ) -> FitOutcome<X, U> {
        let start = &*start.lend();
        self.run_traced(user_site(), (&|x| flatten(&residuals(x)).1, None), start)
    }

    fn selectors(&self, start: &X) -> Vec<Box<Selector<'_>>> {
        let untyped = self.fixed.iter().map(|select| {
            let layout = flatten(start).0;
            Box::new(move |x: &Unknowns| select(&layout.raise(x.arrays.iter().cloned())))
                as Box<Selector>
        });
        untyped.collect()
    }

    fn pose(
        &self,
        at: Site,
        peers: &dyn Peers,
        (residuals, whitenings): Weighted<X>,
        typed: &X,
    ) -> (Arc<Residuals>, Given) {
        check_tolerance(NAME, at, Some(self.tolerance));
        let (start, layout) = (Unknowns::of(NAME, at, typed), flatten(typed).0);
        let (free, bounds) =
            (free_flags(&self.selectors(typed), &start), Bounds::new(&self.bounds, typed, &start));
        let residuals = &|x: &Unknowns| Floats(residuals(&layout.raise(x.arrays.iter().cloned())));
        let (start, robust) = (bounds.project(start), self.robust.clone());
        Request { start, free, bounds, residuals, whitenings, robust }.pose(peers)
    }

    /// The same `end`, but it is an error if what was fixed has moved.
    fn checked_end(&self, start: &X, end: Unknowns) -> X {
        let (layout, arrays) = flatten(start);
        let origin = end.with(arrays);
        layout.raise(
            self.selectors(start)
                .iter()
                .fold(end, |end, select| check_held(select, &origin, end))
                .arrays,
        )
    }

    fn run(mut self, at: Site, peers: &dyn Peers, weighted: Weighted<X>, start: &X) -> Fit<X, U> {
        let (residuals, given) = self.pose(at, peers, weighted, start);
        let (given, start) = (concrete(NAME, at, &given), &concrete(NAME, at, start));
        untraced(|| {
            let errors = flat(&residuals.at(&given.start, &given.data), at);
            if !peers.is_alone() {
                host::check_agreed(&given, self.settings(&residuals, at), &labels(start), peers);
            }
            host::check_finite(&errors, at, peers);
            let count = host::count(&residuals, &given, peers);
            if count == 0 {
                refuse(NAME, at, "needs at least one residual that is not left out");
            }
            let mut progress = self.monitor.watch(start);
            let fitted = host::fit(
                (&residuals, &given),
                (errors, count),
                self.tolerance,
                peers,
                &mut progress,
            );
            let (iterations, history, uncertainty) =
                (progress.iterations(), progress.history(), fitted.uncertainty);
            drop(progress);
            let standard_errors = tangent_layout(start).with_numbers(uncertainty.deviations());
            let report = FitReport {
                stop: fitted.stop,
                iterations,
                evaluations: fitted.evaluations,
                rms: quantity(fitted.size / (count as f64).sqrt()),
                history,
                noise: residuals.noise,
                sigma: quantity(uncertainty.sigma),
                chi_squared: match residuals.noise {
                    Noise::Given => fitted.size.powi(2),
                    Noise::Estimated => uncertainty.degrees_of_freedom as f64,
                },
                degrees_of_freedom: uncertainty.degrees_of_freedom,
                undetermined: names(&standard_errors, &uncertainty.undetermined()),
                at_bounds: names(&standard_errors, &given.bounds.touched(&fitted.x)),
                is_sparse: fitted.is_sparse,
            };
            Fit {
                parameters: self.checked_end(start, fitted.x),
                standard_errors,
                report,
                uncertainty,
            }
        })
    }

    /// What all ranks must agree on, beside their start.
    fn settings(&self, residuals: &Residuals, at: Site) -> Vec<f64> {
        let given = f64::from(residuals.noise == Noise::Given);
        let mut settings = vec![self.tolerance, self.monitor.max_iterations as f64, given];
        if let Some((loss, scale)) = &self.robust {
            settings.extend(
                flat(&Floats(vec![scale.clone()]), at).into_iter().chain([f64::from(*loss as u8)]),
            );
        }
        settings
    }

    fn run_traced(&self, at: Site, weighted: Weighted<X>, start: &X) -> FitOutcome<X, U> {
        if !self.peers.is_alone() {
            refuse(NAME, at, "can go `across` ranks only in `fit` and its kin");
        }
        let (residuals, given) = self.pose(at, &Alone, weighted, start);
        blaming(at, || {
            let solved =
                traced::solve(&residuals, &given, self.tolerance, self.monitor.max_iterations);
            let operands = [solved.loss.leaf().clone(), traced::traced_count(&residuals, &given)];
            let mut sizes = apply(&operands, |_, x| {
                let total = 2.0 * x[0];
                vec![total, (total / x[1].cast(DType::F64)).sqrt()]
            });
            let chi_squared = match residuals.noise {
                Noise::Given => Array::from_leaf(sizes.swap_remove(0)),
                Noise::Estimated => solved.degrees_of_freedom.cast(),
            };
            FitOutcome {
                parameters: self.checked_end(start, solved.x),
                standard_errors: tangent_layout(start).raise(solved.standard_errors.0),
                status: solved.status,
                iterations: solved.iterations,
                rms: Array::from_leaf(sizes[sizes.len() - 1].clone()),
                chi_squared,
                degrees_of_freedom: solved.degrees_of_freedom,
            }
        })
    }
}

/// The name, the type and the unit of each array, since equal numbers mean something else under others.
fn labels<X: HiType>(x: &X) -> String {
    fn joined(labels: Labels, types: Vec<crate::ir::Type>) -> String {
        let arrays = labels.arrays.into_iter().zip(types);
        Vec::from_iter(arrays.map(|((place, unit), ty)| format!("{} {ty} {unit}", place.name)))
            .join(";")
    }
    joined(Labels::of(x), flatten(x).0.types)
}

impl<X: HiType> LeastSquares<'_, X> {
    /// Fits residuals of any units, with independent errors whose standard deviations are `sigma`.
    ///
    /// `sigma` has the structure of the residuals. Each of its arrays broadcasts to its residual.
    ///
    /// # Errors
    /// As for [`fit`](Self::fit), and if a σ is not positive and finite.
    #[track_caller]
    pub fn fit_with_sigma<R: Linear>(
        self,
        residuals: impl Fn(&X) -> R,
        sigma: impl Argument<R>,
        start: impl Argument<X>,
    ) -> Result<Fit<X>> {
        let (sigma, start) = (&*sigma.lend(), &*start.lend());
        self.fit_with_noise(residuals, &NoiseModel::from_sigma(sigma), start)
    }

    /// Fits residuals of any units, whose errors have this `covariance`. A robust loss takes each of the
    /// residuals by itself, once they have been made independent.
    ///
    /// # Errors
    /// As for [`fit`](Self::fit), and if the covariance is not symmetric and positive definite.
    #[track_caller]
    pub fn fit_with_covariance<R: Linear>(
        self,
        residuals: impl Fn(&X) -> R,
        covariance: &Covariance<R>,
        start: impl Argument<X>,
    ) -> Result<Fit<X>> {
        let start = &*start.lend();
        let at = Location::caller();
        together(NAME, at, self.peers, |peers| {
            let noise = blaming(at, || NoiseModel::from_covariance(covariance).elementwise());
            self.run_with(at, peers, &residuals, &noise, start)
        })
    }

    /// Fits residuals of any units, which have a [`NoiseModel`], or are a tuple with one for each part.
    ///
    /// # Errors
    /// As for [`fit`](Self::fit), and if the noise does not suit the residuals or is not positive definite.
    #[track_caller]
    pub fn fit_with_noise<R>(
        self,
        residuals: impl Fn(&X) -> R,
        noise: &impl NoiseOf<R>,
        start: impl Argument<X>,
    ) -> Result<Fit<X>> {
        let start = &*start.lend();
        let at = Location::caller();
        together(NAME, at, self.peers, |peers| self.run_with(at, peers, &residuals, noise, start))
    }

    /// [`try_solve`](Self::try_solve) with the noise of [`fit_with_noise`](Self::fit_with_noise).
    #[track_caller]
    pub fn try_solve_with_noise<R>(
        &self,
        residuals: impl Fn(&X) -> R,
        noise: &impl NoiseOf<R>,
        start: impl Argument<X>,
    ) -> FitOutcome<X> {
        let start = &*start.lend();
        let at = user_site();
        self.run_traced(
            at,
            (&|x| arrays(at, noise, &residuals(x)), Some(noise.whitenings())),
            start,
        )
    }

    fn run_with<R>(
        self,
        at: Site,
        peers: &dyn Peers,
        residuals: &dyn Fn(&X) -> R,
        noise: &impl NoiseOf<R>,
        start: &X,
    ) -> Fit<X> {
        self.run(
            at,
            peers,
            (&|x| arrays(at, noise, &residuals(x)), Some(noise.whitenings())),
            start,
        )
    }
}

fn arrays<R>(at: Site, noise: &impl NoiseOf<R>, residuals: &R) -> Vec<Leaf> {
    blaming(at, || noise.arrays(residuals))
}
