//! What a program can find wrong with its data while it runs.

use super::DType;
use crate::error::{Error, Site, saturated};

/// An error that waits for its detail, which is one integer. The site is part of a program's
/// identity here, so that a cached program never blames another line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Fault {
    pub operation: &'static str,
    pub problem: Problem,
    pub at: Site,
}

/// Each comment says what the detail is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Problem {
    /// The index.
    Index { length: usize },
    /// None.
    Singular,
    /// The row.
    NotPositiveDefinite,
    /// The length.
    NegativeLength,
    /// The sum of the lengths.
    Total { expected: usize },
    /// The segment.
    EmptySegment,
    /// The position that is out of order.
    Unsorted,
    /// None.
    DivisionByZero,
    /// None.
    Unrepresentable(DType),
    /// None.
    TooManySteps,
    /// None. It holds the user's own words.
    Stated(&'static str),
}

impl Problem {
    pub const NAN: Self = Self::Stated("got a matrix with a NaN in it");
    pub const NOT_FINITE: Self = Self::Stated("got a matrix with a NaN or an infinity in it");
}

impl Fault {
    pub fn error(self, detail: i32) -> Error {
        let Self { operation, at, .. } = self;
        let number = saturated(detail.into());
        let problem = match self.problem {
            Problem::Index { length } => {
                return Error::Index { operation, index: detail.into(), length, at };
            }
            Problem::Singular => return Error::Singular { operation, at },
            Problem::NotPositiveDefinite => {
                return Error::NotPositiveDefinite { operation, row: detail as usize, at };
            }
            Problem::NegativeLength => format!("got a segment of length {number}"),
            Problem::Total { expected } => {
                format!("got segments whose lengths add up to {number}, for {expected} elements")
            }
            Problem::EmptySegment => {
                format!("has no value for segment {number}, which is empty; give an identity")
            }
            Problem::Unsorted => {
                format!("needs a table in increasing order, but entry {number} is out of order")
            }
            Problem::DivisionByZero => "divided an integer by zero".into(),
            Problem::Unrepresentable(dtype) => {
                format!("got a number that is NaN or outside the range of {dtype}")
            }
            Problem::TooManySteps => "cannot be reversed after 2³¹ steps or more".into(),
            Problem::Stated(problem) => problem.into(),
        };
        Error::Argument { operation, problem, at }
    }
}
