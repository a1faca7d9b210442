//! What a fit returns.

use super::uncertainty::Uncertainty;
use crate::array::Array;
use crate::autodiff::Mode;
use crate::backend::{Device, with_device};
use crate::custom::copy;
use crate::error::user_site;
use crate::hi::{Covariance, Floats, HiType, Layout, Linear, LinearMap, Lower, Tangent};
use crate::hi::{block_types, flatten, numbers, with_starts};
use crate::ir::Data;
use crate::run::{Leaf, apply, untraced};
use crate::solve::report::{write_names, write_stop, write_value};
use crate::solve::table::write_table;
use crate::solve::{Stop, Stops};
use crate::transform::Chart;
use crate::unit::{One, Unit};
use covector_derive::Lower;
use std::fmt::{self, Debug, Display, Formatter};

/// The outcome of a fit whose residuals have the unit `U`. It prints as a table of its parameters, and its report.
///
/// serde writes its public fields. Read those back as a struct of your own, and save the [`covariance`](Self::covariance)
/// beside them if you need it.
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(bound = "X: serde::Serialize, Tangent<X>: serde::Serialize")
)]
pub struct Fit<X: HiType, U: Unit = One> {
    /// The best parameters found, whether or not the fit converged.
    pub parameters: X,
    /// Their standard errors: zero if fixed, and infinite if the data do not determine them.
    pub standard_errors: Tangent<X>,
    /// Whether it converged, what that took, and how well the model fits.
    pub report: FitReport<U>,
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(super) uncertainty: Uncertainty,
}

/// A [`Fit`] whose report is arrays. Under `vmap`, each has a row for each lane.
#[derive(Lower)]
#[non_exhaustive]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(bound(
        serialize = "X: serde::Serialize, Tangent<X>: serde::Serialize",
        deserialize = "X: serde::Deserialize<'de>, Tangent<X>: serde::Deserialize<'de>"
    ))
)]
pub struct FitOutcome<X: HiType, U: Unit = One> {
    /// The best parameters found. Their derivatives are NaN in a lane that has not converged.
    pub parameters: X,
    /// As in a [`Fit`]. They have no derivative.
    pub standard_errors: Tangent<X>,
    /// Whether it has converged.
    pub status: Stops,
    /// The number of steps taken.
    pub iterations: Array<i32>,
    /// As in a [`FitReport`].
    pub rms: Array<f64, U>,
    /// As in a [`FitReport`].
    pub chi_squared: Array,
    /// As in a [`FitReport`].
    pub degrees_of_freedom: Array<i32>,
}

/// Why a fit stopped, and how good it is.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(bound = ""))]
pub struct FitReport<U: Unit = One> {
    /// The reason.
    pub stop: Stop,
    /// The number of steps taken.
    pub iterations: usize,
    /// The number of times that the residuals were evaluated, without their Jacobian.
    pub evaluations: usize,
    /// The root mean square of the residuals, in units of the noise if that was given. A robust
    /// loss counts in place of each square.
    pub rms: Array<f64, U>,
    /// The RMS at the start and after each step.
    pub history: Array<f64, U>,
    /// Where the standard errors come from.
    pub noise: Noise,
    /// The noise of one residual, as estimated; or 1, if it was given.
    pub sigma: Array<f64, U>,
    /// The sum of squares, in units of the noise. Where that is estimated, this is the degrees of
    /// freedom by construction, and says nothing about the model.
    pub chi_squared: f64,
    /// The number of residuals that are not left out, less the number of combinations of parameters that they determine.
    pub degrees_of_freedom: usize,
    /// The names of the parameters that the data cannot determine.
    pub undetermined: Vec<String>,
    /// The names of the parameters that are at a bound. The standard errors take no account of bounds.
    pub at_bounds: Vec<String>,
    /// Whether the Jacobian was factored as a sparse matrix.
    pub is_sparse: bool,
}

/// Where the standard errors of a fit come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Noise {
    /// From the σ or the covariance that was given, which is never rescaled.
    Given,
    /// From the scatter of the residuals, which are taken to be independent and equally noisy.
    Estimated,
}

impl<X: HiType, U: Unit> Fit<X, U> {
    /// The covariance of the parameters, with a unit for each block.
    ///
    /// The row and the column of a fixed parameter are zero. An undetermined one has an infinite
    /// variance, and NaN for the rest.
    pub fn covariance(&self) -> Covariance<X> {
        let () = <Covariance<X>>::CHECK_UNITS;
        let layout = flatten(&self.standard_errors).0;
        let entries =
            self.uncertainty.covariance(&Vec::from_iter((0..layout.len()).map(|i| vec![(i, 1.0)])));
        in_blocks(layout, &entries)
    }

    /// The covariance of some of the parameters, or to first order of any function of them. Its cost grows
    /// with the size of the result, so it serves where the whole covariance would be too large.
    #[track_caller]
    pub fn covariance_of<Y: HiType>(&self, f: impl FnOnce(&X) -> Y) -> Covariance<Y> {
        let () = <Covariance<Y>>::CHECK_UNITS;
        let chart = Chart::new("covariance_of", |x| (f(x), ()), &self.parameters);
        let entries = self.uncertainty.covariance(&slopes(&chart));
        in_blocks(chart.change, &entries)
    }
}

/// For each number of a result: the coordinates that move it, with its slopes by them.
#[track_caller]
fn slopes<X: HiType, Y: HiType>(chart: &Chart<X, Y>) -> Vec<Vec<(usize, f64)>> {
    let count = chart.change.len();
    let gradients = numbers(&Floats(chart.stacks(Mode::Reverse, 0..count)), user_site());
    let terms = |i: usize| {
        let slopes = gradients
            .iter()
            .flat_map(|array| &array[i * array.len() / count..][..array.len() / count]);
        slopes.copied().enumerate().filter(|&(_, slope)| slope != 0.0).collect()
    };
    (0..count).map(terms).collect()
}

/// The first `count` floats of a value.
fn first_numbers(value: &impl Lower, count: usize) -> Floats {
    Floats(apply(&Floats::of(value).0, |_, arrays| {
        let mut left = count;
        let shortened = arrays.iter().map(|x| {
            let (length, taken) = (x.ty().len(), x.ty().len().min(left));
            left -= taken;
            x.reshape(&[length]).narrow(0, 0, taken)
        });
        shortened.filter(|x| x.ty().len() > 0).collect()
    }))
}

/// The covariance of vectors of this `layout`, from its `entries` in row-major order.
fn in_blocks<T: Linear>(
    layout: Layout<<T as Lower>::Meta>,
    entries: &[f64],
) -> LinearMap<T, T::Dual<Array>> {
    let (from, n) = (flatten(&layout.zeros::<T>().dual(&<Array>::zeros([]))).0, layout.len());
    let ranges = || with_starts(&layout.types).map(|(start, ty)| start..start + ty.len());
    let pairs = ranges().flat_map(|rows| ranges().map(move |columns| (rows.clone(), columns)));
    let blocks = pairs.zip(block_types(&layout.types, &from.types)).map(|((rows, columns), ty)| {
        let entries = rows.flat_map(|i| &entries[i * n..][columns.clone()]);
        Leaf::from_data(&ty.shape, Data::from_f64s(ty.dtype, entries.copied()))
    });
    let blocks = blocks.collect();
    LinearMap::from_leaves(layout, from, blocks)
}

impl<X: HiType, U: Unit> Clone for FitOutcome<X, U> {
    fn clone(&self) -> Self {
        copy(self)
    }
}

impl<X: HiType<Tangent: Debug> + Debug, U: Unit> Debug for FitOutcome<X, U> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut fit = f.debug_struct("FitOutcome");
        fit.field("parameters", &self.parameters).field("standard_errors", &self.standard_errors);
        fit.field("status", &self.status).field("iterations", &self.iterations);
        fit.field("rms", &self.rms).field("chi_squared", &self.chi_squared);
        fit.field("degrees_of_freedom", &self.degrees_of_freedom).finish()
    }
}

impl<U: Unit> FitReport<U> {
    /// Whether the parameters are at a minimum.
    pub fn converged(&self) -> bool {
        self.stop == Stop::Converged
    }

    /// The chance of a χ² at least this large, if the model is right and the noise is normal and as given.
    /// It is NaN if the noise was estimated, or if there is no degree of freedom.
    pub fn p_value(&self) -> f64 {
        if self.noise == Noise::Estimated || self.degrees_of_freedom == 0 {
            return f64::NAN;
        }
        let tail = || {
            Array::scalar(0.5 * self.degrees_of_freedom as f64)
                .gammaincc(0.5 * self.chi_squared)
                .item()
        };
        // One number is not worth compiling for.
        untraced(|| with_device(Device::Reference, tail))
    }
}

impl<U: Unit> Display for FitReport<U> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let freedom = self.degrees_of_freedom;
        write_stop(f, self.stop, self.iterations)?;
        match self.noise {
            Noise::Given => {
                f.write_str("; with the noise as given, χ² = ")?;
                write_value(f, &Array::<f64>::scalar(self.chi_squared))?;
            }
            Noise::Estimated => {
                f.write_str("; with the noise estimated from the residuals, σ = ")?;
                write_value(f, &self.sigma)?;
            }
        }
        write!(f, " on {freedom} degree{} of freedom", if freedom == 1 { "" } else { "s" })?;
        if self.sigma.retyped::<One>().item().is_nan() {
            f.write_str(match freedom {
                0 => "\nwarning: no residual is left to estimate the noise from; give it",
                _ => {
                    "\nwarning: too few residuals are within the robust scale to estimate the noise"
                }
            })?;
        }
        write_names(f, &self.at_bounds, "the data", &self.undetermined)
    }
}

/// Each number of the parameters with its standard error, in the unit of that number, and then the report. So the
/// error of a `Positive` is not in log-ratios. A precision is the number of digits of each error.
impl<X: HiType, U: Unit> Display for Fit<X, U> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let errors = |count: usize| {
            let chart = Chart::new("print", |x| (first_numbers(x, count), ()), &self.parameters);
            let variance = |terms| self.uncertainty.covariance(&[terms])[0];
            slopes(&chart).into_iter().map(|terms| variance(terms).sqrt()).collect()
        };
        write_table(f, &self.parameters, Some(&errors))?;
        write!(f, "{}", self.report)
    }
}

impl<X: HiType, U: Unit> Clone for Fit<X, U> {
    fn clone(&self) -> Self {
        let (parameters, standard_errors) = (copy(&self.parameters), copy(&self.standard_errors));
        Self {
            parameters,
            standard_errors,
            report: self.report.clone(),
            uncertainty: self.uncertainty.clone(),
        }
    }
}

impl<X: HiType<Tangent: PartialEq> + PartialEq, U: Unit> PartialEq for Fit<X, U> {
    fn eq(&self, other: &Self) -> bool {
        (&self.parameters, &self.standard_errors, &self.report)
            == (&other.parameters, &other.standard_errors, &other.report)
    }
}

impl<X: HiType<Tangent: PartialEq> + PartialEq, U: Unit> PartialEq for FitOutcome<X, U> {
    fn eq(&self, other: &Self) -> bool {
        (&self.parameters, &self.standard_errors, &self.status)
            == (&other.parameters, &other.standard_errors, &other.status)
            && (&self.iterations, &self.rms) == (&other.iterations, &other.rms)
            && (&self.chi_squared, &self.degrees_of_freedom)
                == (&other.chi_squared, &other.degrees_of_freedom)
    }
}

impl<X: HiType<Tangent: Debug> + Debug, U: Unit> Debug for Fit<X, U> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut fit = f.debug_struct("Fit");
        fit.field("parameters", &self.parameters).field("standard_errors", &self.standard_errors);
        fit.field("report", &self.report).finish_non_exhaustive()
    }
}
