//! What a fit returns.

use super::uncertainty::Spread;
use crate::array::Array;
use crate::hi::{
    Covariance, HiType, Linear, LinearMap, Tangent, block_types, flatten, with_starts,
};
use crate::ir::Data;
use crate::run::Leaf;
use crate::solve::Stop;
use crate::solve::report::{write_stop, write_value, write_warning};
use crate::unit::{One, Unit};
use std::fmt::{self, Debug, Display, Formatter};

/// The outcome of a fit whose residuals have the unit `U`.
pub struct Fit<X: HiType, U = One> {
    /// The best parameters found, whether or not the fit converged.
    pub parameters: X,
    /// Their standard errors: zero if fixed, and infinite if the data do not determine them.
    pub standard_errors: Tangent<X>,
    /// Whether it converged, what that took, and how well the model fits.
    pub report: FitReport<U>,
    pub(super) spreads: Vec<Spread>,
}

/// Why a fit stopped, and how good it is.
#[non_exhaustive]
pub struct FitReport<U = One> {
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
}

/// Where the standard errors of a fit come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Noise {
    /// From the σ or the covariance that was given, which is never rescaled.
    Given,
    /// From the scatter of the residuals, which are taken to be independent and equally noisy.
    Estimated,
}

impl<X: HiType, U> Fit<X, U> {
    /// The covariance of the parameters, with a unit for each block.
    ///
    /// The row and the column of a fixed parameter are zero. An undetermined one has an infinite
    /// variance, and NaN for the rest.
    pub fn covariance(&self) -> Covariance<X> {
        let to = flatten(&self.standard_errors).0;
        let from = flatten(&self.standard_errors.dual(&<Array>::zeros([]))).0;
        let entry = |i: usize, j: usize| match &self.spreads[i] {
            Spread::Undetermined if i == j => f64::INFINITY,
            spread => spread.covariance(&self.spreads[j]),
        };
        let ranges = || with_starts(&to.types).map(|(start, ty)| start..start + ty.len());
        let pairs = ranges().flat_map(|rows| ranges().map(move |columns| (rows.clone(), columns)));
        let blocks = pairs.zip(block_types(&to.types, &from.types)).map(|((rows, columns), ty)| {
            let entries = rows.flat_map(|i| columns.clone().map(move |j| entry(i, j)));
            Leaf::from_data(&ty.shape, Data::from_f64s(ty.dtype, entries))
        });
        let blocks = blocks.collect();
        LinearMap::from_leaves(to, from, blocks)
    }
}

impl<U> FitReport<U> {
    /// Whether the parameters are at a minimum.
    pub fn converged(&self) -> bool {
        self.stop == Stop::Converged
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
        write_warning(f, "the data", &self.undetermined)
    }
}

impl<U: Unit> Debug for FitReport<U> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut report = f.debug_struct("FitReport");
        report.field("stop", &self.stop).field("iterations", &self.iterations);
        report.field("evaluations", &self.evaluations).field("rms", &self.rms);
        report.field("noise", &self.noise).field("sigma", &self.sigma);
        report.field("chi_squared", &self.chi_squared);
        report.field("degrees_of_freedom", &self.degrees_of_freedom);
        report.field("undetermined", &self.undetermined).finish_non_exhaustive()
    }
}

impl<X: HiType<Tangent: Debug> + Debug, U: Unit> Debug for Fit<X, U> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut fit = f.debug_struct("Fit");
        fit.field("parameters", &self.parameters).field("standard_errors", &self.standard_errors);
        fit.field("report", &self.report).finish_non_exhaustive()
    }
}
