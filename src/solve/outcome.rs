//! What a solver returns inside a transform, where its report has to be arrays.

use super::Stop;
use crate::array::Array;
use crate::error::{Site, blaming, checked};
use crate::hi::{Lower, flatten};
use crate::ir::{DType, Problem, Type, Value};
use crate::run::{Leaf, apply};
use crate::unit::{One, Unit};
use covector_derive::Lower;
use std::fmt::{self, Debug, Display, Formatter};

/// Why a solver stopped: a [`Stop`] for each lane of a `vmap`.
#[derive(Clone, PartialEq, Lower)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Stops {
    codes: Array<i32>,
}

/// Where a solver ended, and how it went. Under `vmap`, each array has a row for each lane.
#[derive(Debug, PartialEq, Lower)]
#[non_exhaustive]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(bound(serialize = "X: serde::Serialize", deserialize = "X: serde::Deserialize<'de>"))
)]
pub struct Outcome<X: Lower, U: Unit = One> {
    /// The best point found. Its derivatives are NaN in a lane that has not converged.
    pub parameters: X,
    /// Whether it has.
    pub status: Stops,
    /// The number of steps taken.
    pub iterations: Array<i32>,
    /// What the method makes small. Each `try_solve` says what that is.
    pub value: Array<f64, U>,
}

impl Stop {
    const ALL: [Self; 6] = [
        Self::Converged,
        Self::IterationLimit,
        Self::Stalled,
        Self::NotDifferentiable,
        Self::Interrupted,
        Self::NotFinite,
    ];

    fn code(self) -> f64 {
        f64::from(self as u8)
    }

    /// The code of the first stop whose condition holds, or else that of this one.
    pub(crate) fn unless<'b>(self, cases: &[(Value<'b>, Self)]) -> Value<'b> {
        let otherwise = cases[0].0.builder.scalar(DType::I32, self.code());
        cases.iter().rfold(otherwise, |code, &(holds, stop)| code.unless(holds, stop.code()))
    }
}

impl Stops {
    pub(crate) fn from_codes(codes: Leaf) -> Self {
        Self { codes: Array::from_leaf(codes) }
    }

    pub(crate) fn of(stop: Stop) -> Self {
        Self::from_codes(Leaf::filled(&Type::new(DType::I32, &[]), stop.code()))
    }

    /// Whether each lane is at a solution.
    #[track_caller]
    pub fn converged(&self) -> Array<bool> {
        self.is(Stop::Converged)
    }

    /// Whether each lane stopped for this reason.
    #[track_caller]
    pub fn is(&self, stop: Stop) -> Array<bool> {
        self.codes.equal(stop as i32)
    }

    /// The reason of each lane. Like [`Array::to_vec`], it cannot be used inside a transform.
    #[track_caller]
    pub fn to_vec(&self) -> Vec<Stop> {
        let stop = |code: i32| Stop::ALL.get(code as usize).copied().unwrap_or(Stop::NotFinite);
        self.codes.to_vec().into_iter().map(stop).collect()
    }

    /// The same `value`, but using it is this `problem` of an `operation` unless it has converged.
    pub(super) fn require<X: Lower>(
        &self,
        (operation, at): (&'static str, Site),
        problem: &'static str,
        value: &X,
    ) -> X {
        let ((layout, leaves), problem) = (flatten(value), Problem::Stated(problem));
        layout.raise(blaming(at, || {
            apply([self.codes.leaf()].into_iter().chain(&leaves), |_, values| {
                let failed = !values[0].equal(Stop::Converged.code());
                values[1..].iter().map(|x| x.check(operation, problem, failed, None)).collect()
            })
        }))
    }
}

/// One reason, or the number of lanes with each.
impl Display for Stops {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Ok(stops) = checked(|| self.to_vec()) else {
            return f.write_str("not known until the transform has run");
        };
        if self.codes.ndim() == 0 {
            return Display::fmt(&stops[0], f);
        }
        let counts = Stop::ALL.map(|stop| (stops.iter().filter(|&&own| own == stop).count(), stop));
        let parts =
            counts.iter().filter(|(count, _)| *count > 0).map(|(n, stop)| format!("{n} {stop}"));
        f.write_str(&Vec::from_iter(parts).join(", "))
    }
}

impl Debug for Stops {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "Stops({self})")
    }
}

impl<X: Lower, U: Unit> Clone for Outcome<X, U> {
    fn clone(&self) -> Self {
        crate::custom::copy(self)
    }
}
