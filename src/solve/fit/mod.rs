//! Non-linear least squares: the typed front of [`marquardt`].

mod divergence;
mod escape;
mod fixed;
mod marquardt;
mod missing;
mod model;
mod problem;
mod r_factor;
mod report;
mod robust;
mod setup;
mod uncertainty;
mod verdict;

pub use report::{Fit, FitReport, Noise};
pub use robust::Robust;

use super::dense::Cholesky;
use super::monitor::{Monitor, monitor_settings, quantity};
use super::peers::{Alone, Peers, together};
use super::space::{check_tolerance, columns, flat, free_jacobian, names, refuse};
use crate::array::Operand;
use crate::custom::copy;
use crate::error::{Error, Result, Site, blaming, fail};
use crate::hi::{Covariance, HiType, Linear, OneUnit, flatten, same_structure, tangent_layout};
use crate::ir::{DType, broadcast_shapes, kept};
use crate::run::{Leaf, apply};
use crate::transform::Jit;
use crate::unit::{One, Unit};
use fixed::Selector;
use marquardt::Search;
use missing::left_out;
use problem::Problem;
use setup::{check_start, factored, robust_scale};
use std::cell::Cell;
use std::panic::Location;
use uncertainty::{Spread, Uncertainty};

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
    start: &X,
) -> Result<Fit<X, U>> {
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
    fixed: Vec<Box<dyn Selector<X> + 'a>>,
    peers: &'a dyn Peers,
}

/// Makes the Cholesky factor of the noise, given which residuals are present.
type Correlation<'a> = &'a dyn Fn(&[bool]) -> Cholesky;

impl<X: HiType, U: Unit> Default for LeastSquares<'_, X, U> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a, X: HiType, U: Unit> LeastSquares<'a, X, U> {
    /// The default settings.
    pub fn new() -> Self {
        let monitor = Monitor::new(10_000);
        Self { monitor, tolerance: 0.0, robust: None, fixed: Vec::new(), peers: &Alone }
    }

    monitor_settings!('a, U, "10,000");

    /// Stops once no step promises to lower the sum of squares by this fraction of it. The
    /// default, 0, goes on as far as rounding error allows.
    pub fn tolerance(mut self, fraction: f64) -> Self {
        self.tolerance = fraction;
        self
    }

    /// Gives less weight to residuals beyond `scale`. Where the noise is given, `scale` is a plain
    /// number of σ.
    pub fn robust(mut self, loss: Robust, scale: impl Operand<f64, Unit = U>) -> Self {
        self.robust = Some((loss, scale.to_leaf(DType::F64)));
        self
    }

    /// Holds the parameters that `select` returns at their starting values: a field, a tuple of
    /// fields, or some elements of an array. Each call adds to those held.
    ///
    /// The fit is an error if the other parameters would move them, as a pose's tilt moves its height.
    pub fn fix<Y: HiType>(mut self, select: impl Fn(&X) -> Y + 'a) -> Self {
        self.fixed.push(Box::new(select));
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
        start: &X,
    ) -> Result<Fit<X, U>> {
        let at = Location::caller();
        together(NAME, at, self.peers, |peers| {
            self.run(at, peers, &residuals, Noise::Estimated, None, start)
        })
    }

    fn run<R: Linear>(
        mut self,
        at: Site,
        peers: &dyn Peers,
        residuals: &dyn Fn(&X) -> R,
        noise: Noise,
        correlation: Option<Correlation>,
        start: &X,
    ) -> Fit<X, U> {
        check_tolerance(NAME, at, Some(self.tolerance));
        let tangents = tangent_layout(start);
        let mut free = vec![true; tangents.len()];
        self.fixed.iter().for_each(|selector| selector.hold(start, &mut free, at));
        let slopes = Jit::new(NAME, |x: &X| free_jacobian(NAME, residuals, x, &free));
        let values = Jit::new(NAME, residuals);
        let single = peers.any(values.computes_in(DType::F32, start));
        let mut errors = flat(&values.call(start), at);
        let mut present = vec![true; errors.len()];
        if peers.any(errors.contains(&0.0)) {
            let masked = values.inspect(start, |closure| left_out(closure, at));
            present = errors.iter().zip(masked).map(|(&e, masked)| !masked || e != 0.0).collect();
        }
        let correlation = correlation.map(|factor| factor(&present));
        let whiten =
            |errors: &mut [f64]| correlation.iter().for_each(|factor| factor.solve(errors));
        let whitened = |mut errors: Vec<f64>| {
            whiten(&mut errors);
            if present.contains(&false) { kept(&errors, &present) } else { errors }
        };
        let evaluations = Cell::new(1);
        let problem = Problem {
            at,
            epsilon: if single { DType::F32 } else { DType::F64 }.epsilon(),
            errors: &|x| {
                evaluations.update(|count| count + 1);
                whitened(flat(&values.call(x), at))
            },
            columns: &|x| {
                columns(&slopes.call(x), tangents.len(), at).into_iter().map(whitened).collect()
            },
            free: free.clone(),
            robust: self.robust.as_ref().map(|(loss, scale)| (*loss, robust_scale(scale, at))),
            peers,
        };
        whiten(&mut errors);
        let count = check_start(&problem, start, &errors, &present, noise, &self);
        let point = problem.point(copy(start), kept(&errors, &present));
        let model = problem.model(&point, (problem.columns)(start));
        let mut search = Search::new(&problem, start, point, model, count);
        let stop = search.run(self.tolerance, &mut self.monitor);
        self.fixed.iter().for_each(|selector| selector.check_held(start, &search.point.x, at));

        let Uncertainty { spreads, degrees_of_freedom, sigma } = Uncertainty::of(&search, noise);
        let standard_errors = tangents.with_numbers(spreads.iter().map(Spread::deviation));
        let undetermined = spreads.iter().map(|spread| matches!(spread, Spread::Undetermined));
        let report = FitReport {
            stop,
            iterations: self.monitor.iterations(),
            evaluations: evaluations.get(),
            rms: quantity(search.rms()),
            history: self.monitor.history(),
            noise,
            sigma: quantity(sigma),
            chi_squared: match noise {
                Noise::Given => search.point.size.powi(2),
                Noise::Estimated => degrees_of_freedom as f64,
            },
            degrees_of_freedom,
            undetermined: names(&standard_errors, &Vec::from_iter(undetermined)),
        };
        Fit { parameters: search.point.x, standard_errors, report, spreads }
    }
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
        sigma: &R,
        start: &X,
    ) -> Result<Fit<X>> {
        let (at, (layout, sigmas)) = (Location::caller(), flatten(sigma));
        let weighted = |x: &X| {
            let (structure, leaves) = flatten(&residuals(x));
            same_structure(NAME, "residuals and σ as", &structure.meta, &layout.meta);
            for (r, s) in leaves.iter().map(Leaf::shape).zip(sigmas.iter().map(Leaf::shape)) {
                if broadcast_shapes(r, s).as_deref() != Some(r) {
                    let (shapes, problem) = (
                        vec![r.to_vec(), s.to_vec()],
                        "each σ must broadcast to its residual".into(),
                    );
                    fail(Error::Shape { operation: NAME, shapes, problem, at });
                }
            }
            structure.raise::<R>(apply(leaves.iter().chain(&sigmas), |_, values| {
                let (residuals, sigmas) = values.split_at(leaves.len());
                residuals.iter().zip(sigmas).map(|(&residual, &sigma)| residual / sigma).collect()
            }))
        };
        together(NAME, at, self.peers, |peers| {
            if let Some(bad) = flat(sigma, at).iter().find(|x| !(x.is_finite() && **x > 0.0)) {
                refuse(NAME, at, format!("needs each σ to be positive and finite, not {bad}"));
            }
            self.run(at, peers, &weighted, Noise::Given, None, start)
        })
    }

    /// Fits residuals of any units, whose errors have this `covariance`.
    ///
    /// # Errors
    /// As for [`fit`](Self::fit), and if the covariance is not symmetric and positive definite.
    #[track_caller]
    pub fn fit_with_covariance<R: Linear>(
        self,
        residuals: impl Fn(&X) -> R,
        covariance: &Covariance<R>,
        start: &X,
    ) -> Result<Fit<X>> {
        let at = Location::caller();
        together(NAME, at, self.peers, |peers| {
            let (layout, rows) = blaming(at, || covariance.rows(NAME, at));
            let converted = |x: &X| {
                let residuals = residuals(x);
                layout.raise::<R>(blaming(at, || layout.leaves_of_vector(NAME, &residuals)))
            };
            let epsilon = layout.types.iter().map(|ty| ty.dtype.epsilon()).fold(0.0, f64::max);
            // A residual that is left out must tell nothing of the noise in the others.
            let factor = |present: &[bool]| {
                let mut rows = rows.clone();
                for i in (0..present.len()).filter(|&i| !present[i]) {
                    rows[i].fill(0.0);
                    rows.iter_mut().for_each(|row| row[i] = 0.0);
                    rows[i][i] = 1.0;
                }
                factored(&rows, epsilon, at)
            };
            self.run(at, peers, &converted, Noise::Given, Some(&factor), start)
        })
    }
}
