//! What the iterative methods return.

use super::monitor::quantity;
use super::table::write_table;
use crate::array::Array;
use crate::hi::Lower;
use crate::unit::{One, Unit};
use std::fmt::{self, Display, Formatter};

/// Where a minimiser or a root finder ended. `U` is the unit of what it watched.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(bound(serialize = "X: serde::Serialize", deserialize = "X: serde::Deserialize<'de>"))
)]
pub struct Solution<X, U: Unit = One> {
    /// The best point found, whether or not the method converged.
    pub parameters: X,
    /// Whether it did, and what it took.
    pub report: Report<U>,
}

/// Why a minimiser or a root finder stopped.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(bound = ""))]
pub struct Report<U: Unit = One> {
    /// The reason.
    pub stop: Stop,
    /// The number of steps taken.
    pub iterations: usize,
    /// The number of points that were tried, with the start.
    pub evaluations: usize,
    /// The loss. For a root, the length of Newton's step, in scales.
    pub value: Array<f64, U>,
    /// That value at the start and after each step.
    pub history: Array<f64, U>,
    /// The names of the parameters that the problem leaves free.
    pub undetermined: Vec<String>,
    /// The names of the parameters that are at a bound.
    pub at_bounds: Vec<String>,
}

/// Why a method stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Stop {
    /// It is at a solution, to within the tolerance or rounding error.
    Converged,
    /// It took the most steps allowed.
    IterationLimit,
    /// No step helped, yet this is not a solution that the derivatives confirm. It may be a plateau, a
    /// saddle, or the end of a run to infinity.
    Stalled,
    /// The derivative at the start has a NaN or an infinity.
    NotDifferentiable,
    /// The callback asked it to stop.
    Interrupted,
    /// The function gave a NaN or an infinity that the solver could not step back from, or a matrix in it was singular. Only a lane of
    /// `try_solve` stops so; elsewhere that is an error.
    NotFinite,
}

impl<U: Unit> Report<U> {
    /// Whether the parameters are at a solution.
    pub fn converged(&self) -> bool {
        self.stop == Stop::Converged
    }
}

impl Display for Stop {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Converged => "converged",
            Self::IterationLimit => "reached the iteration limit without converging",
            Self::Stalled => "stalled where the function is flat, discontinuous or not finite",
            Self::NotDifferentiable => "stopped at a NaN or an infinity in the derivative",
            Self::Interrupted => "was interrupted",
            Self::NotFinite => "met a value that is not finite",
        })
    }
}

/// The first words of every report.
pub(super) fn write_stop(f: &mut Formatter, stop: Stop, iterations: usize) -> fmt::Result {
    write!(f, "{stop} after {iterations} iteration{}", if iterations == 1 { "" } else { "s" })
}

/// With six digits, unless a precision was asked for.
pub(super) fn write_value<U: Unit>(f: &mut Formatter, value: &Array<f64, U>) -> fmt::Result {
    if f.precision().is_some() {
        return Display::fmt(value, f);
    }
    let exact = value.retyped::<One>().item();
    Display::fmt(&quantity::<U>(format!("{exact:.5e}").parse().unwrap_or(exact)), f)
}

/// A line that names the parameters that are `at_bounds`, and one for those that are `undetermined` `by`
/// something, if there are any.
pub(super) fn write_names(
    f: &mut Formatter,
    at_bounds: &[String],
    by: &str,
    undetermined: &[String],
) -> fmt::Result {
    const MOST: usize = 12;
    let warning = format!("warning: {by} cannot determine");
    for (heading, names) in [("at a bound:", at_bounds), (&warning, undetermined)] {
        for (i, name) in names.iter().take(MOST).enumerate() {
            match i {
                0 => write!(f, "\n{heading} `{name}`")?,
                _ => write!(f, ", `{name}`")?,
            }
        }
        if names.len() > MOST {
            write!(f, " and {} more", names.len() - MOST)?;
        }
    }
    Ok(())
}

impl<U: Unit> Display for Report<U> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write_stop(f, self.stop, self.iterations)?;
        f.write_str(", at a value of ")?;
        write_value(f, &self.value)?;
        write_names(f, &self.at_bounds, "the problem", &self.undetermined)
    }
}

/// A table of the parameters, to six digits unless a precision was asked for, and then the report.
impl<X: Lower, U: Unit> Display for Solution<X, U> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write_table(f, &self.parameters, None)?;
        write!(f, "{}", self.report)
    }
}
