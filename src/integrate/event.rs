//! Events: conditions on the solution that end a run, or change its state.

use super::trajectory::TrajectoryReport;
use crate::array::{Array, Float};
use crate::error::wrong_argument;
use crate::ir::LONGEST_INDEXED;
use crate::run::Leaf;
use crate::unit::{One, Unit};
use covector::Lower;
use std::fmt::{self, Debug, Formatter};
use std::rc::Rc;

type Function<'f, X, E, T, Y> = Rc<dyn Fn(&Array<E, T>, &X) -> Y + 'f>;

/// The moment at which a scalar *level*, of any unit, passes through zero.
///
/// By itself an event ends the run. With [`then`](Self::then) it changes the state, and the run goes on.
/// Its functions may capture values that are differentiated.
///
/// ```
/// use covector::integrate::{DormandPrince, Event, Status};
/// use covector::units::*;
/// use covector::{Array, grad};
///
/// let solver = DormandPrince::new(&(1e-9 * M, 1e-9 * M / S));
/// let drop = |height: &Length| {
///     let falling = |_: &Time, (_, v): &(Length, Velocity)| (v.clone(), -10.0 * M / S / S);
///     let landing = Event::falling(|_, (x, _): &(Length, Velocity)| x.clone());
///     let (start, times) = ((height.clone(), 0.0 * M / S), Array::from([0.0, 60.0]) * S);
///     solver.solve_with_events(falling, &start, &times, &[landing])
/// };
/// assert_eq!(drop(&(20.0 * M)).report.status(), Status::Stopped);
/// assert_eq!(format!("{:.6}", drop(&(20.0 * M)).end_time), "2.000000 s");
/// assert_eq!(format!("{:.6}", grad(|x| drop(x).end_time, 20.0 * M) * M / S), "0.050000");
/// ```
#[must_use]
pub struct Event<'f, X, E: Float = f64, T: Unit = One> {
    /// It fires when this falls below zero.
    pub(super) level: Function<'f, X, E, T, Leaf>,
    pub(super) jump: Option<Function<'f, X, E, T, X>>,
    pub(super) records: usize,
}

impl<'f, X, E: Float, T: Unit> Event<'f, X, E, T> {
    /// It fires when `level(t, x)` goes from zero or above to below zero, in the direction of the run.
    pub fn falling<U: Unit>(level: impl Fn(&Array<E, T>, &X) -> Array<E, U> + 'f) -> Self {
        Self { level: Rc::new(move |t, x| level(t, x).leaf().clone()), jump: None, records: 1 }
    }

    /// It fires when `level(t, x)` goes from zero or below to above zero, in the direction of the run.
    pub fn rising<U: Unit>(level: impl Fn(&Array<E, T>, &X) -> Array<E, U> + 'f) -> Self {
        Self::falling(move |t, x| -level(t, x))
    }

    /// The run goes on from the state `jump(t, x)`, and the event may fire again.
    pub fn then(self, jump: impl Fn(&Array<E, T>, &X) -> X + 'f) -> Self {
        Self { jump: Some(Rc::new(jump)), ..self }
    }

    /// Keeps the time and the state of the first `count` occurrences: 1 by default.
    ///
    /// # Panics
    /// If it is 2³¹ or more.
    #[track_caller]
    pub fn record(self, count: usize) -> Self {
        if count > LONGEST_INDEXED {
            wrong_argument("record", format!("keeps under 2³¹ occurrences, but got {count}"));
        }
        Self { records: count, ..self }
    }
}

impl<X, E: Float, T: Unit> Clone for Event<'_, X, E, T> {
    fn clone(&self) -> Self {
        Self { level: self.level.clone(), jump: self.jump.clone(), records: self.records }
    }
}

impl<X, E: Float, T: Unit> Debug for Event<'_, X, E, T> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut fields = f.debug_struct("Event");
        fields.field("stops", &self.jump.is_none()).field("records", &self.records);
        fields.finish_non_exhaustive()
    }
}

/// When one event has fired. In the rows that it has not filled, floats are NaN.
#[derive(Debug, Clone, PartialEq, Lower)]
#[non_exhaustive]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(bound(serialize = "X: serde::Serialize", deserialize = "X: serde::Deserialize<'de>"))
)]
pub struct Occurrences<X: Lower, E: Float = f64, T: Unit = One> {
    /// How often it has fired, which may be more often than was [recorded](Event::record).
    pub count: Array<i32>,
    /// A time for each occurrence that is recorded.
    pub times: Array<E, T>,
    /// The state at each of those, before the event has changed it.
    pub states: X,
}

/// The solution of a differential equation with events.
///
/// From the first time that the solver failed to reach, every float of the state is NaN.
#[derive(Debug, Clone, PartialEq, Lower)]
#[non_exhaustive]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(bound(serialize = "X: serde::Serialize", deserialize = "X: serde::Deserialize<'de>"))
)]
pub struct EventTrajectory<X: Lower, E: Float = f64, T: Unit = One> {
    /// The state at each of the times. After an event that ends the run, it stays as it was then.
    pub states: X,
    /// The state at `end_time`.
    pub end: X,
    /// The last of the times, or that of the event or the failure that ended the run.
    pub end_time: Array<E, T>,
    /// An entry for each event, in the order in which they were given.
    pub events: Vec<Occurrences<X, E, T>>,
    /// How the run ended, and what it took.
    pub report: TrajectoryReport,
}
