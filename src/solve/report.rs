//! What a fit returns.

use crate::array::Array;
use crate::unit::{One, Unit};
use std::fmt::{self, Debug, Display, Formatter};

/// The outcome of a fit whose residuals have the unit `U`.
#[non_exhaustive]
pub struct Fit<X, U = One> {
    /// The best parameters found, whether or not the fit converged.
    pub parameters: X,
    /// Whether it did, and what it took.
    pub report: Report<U>,
}

/// Why a fit stopped, and where.
#[non_exhaustive]
pub struct Report<U = One> {
    /// The reason.
    pub stop: Stop,
    /// The number of steps taken.
    pub iterations: usize,
    /// The number of times that the residuals were evaluated, without their Jacobian.
    pub evaluations: usize,
    /// The root mean square of the residuals, each over its σ if those were given.
    pub rms: Array<f64, U>,
}

/// Why a fit stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// No step can lower the sum of squares by more than the tolerance, or than rounding error.
    Converged,
    /// It took the most steps allowed.
    IterationLimit,
    /// No step lowered the sum of squares, yet this is not a minimum that the derivatives confirm.
    Stalled,
    /// The Jacobian has a NaN or an infinity.
    NotDifferentiable,
}

impl<U> Report<U> {
    /// Whether the parameters are at a minimum.
    pub fn converged(&self) -> bool {
        self.stop == Stop::Converged
    }
}

impl Display for Stop {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Converged => "converged",
            Self::IterationLimit => "reached the iteration limit without converging",
            Self::Stalled => "stalled where the residuals are flat, discontinuous or not finite",
            Self::NotDifferentiable => "stopped at a NaN or an infinity in the Jacobian",
        })
    }
}

impl<U: Unit> Display for Report<U> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{} after {} iterations, with an RMS residual of ", self.stop, self.iterations)?;
        Display::fmt(&self.rms, f)
    }
}

impl<U: Unit> Debug for Report<U> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Self { stop, iterations, evaluations, rms } = self;
        let mut report = f.debug_struct("Report");
        report.field("stop", stop).field("iterations", iterations);
        report.field("evaluations", evaluations).field("rms", rms).finish()
    }
}

impl<X: Debug, U: Unit> Debug for Fit<X, U> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.debug_struct("Fit")
            .field("parameters", &self.parameters)
            .field("report", &self.report)
            .finish()
    }
}
