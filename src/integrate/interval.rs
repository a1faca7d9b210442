//! The stretch between two of the times at which a solution is wanted.
//!
//! A fixed-step solver places its steps as shares of this. So they run in either direction, and when an end
//! moves they all move with it, which gives the derivatives by the ends.

use crate::array::{Array, Float, check_indexed};
use crate::error::wrong_shape;
use crate::unit::Unit;
use covector::Lower;

#[track_caller]
pub(super) fn check_times<E: Float, T: Unit>(operation: &'static str, times: &Array<E, T>) {
    if times.ndim() != 1 || times.is_empty() {
        let problem = "the times must be a vector, whose first is that of the starting state";
        wrong_shape(operation, &[times.shape()], problem);
    }
    check_indexed(operation, times.shape(), times.len());
}

/// Its ends are in SI base units.
#[derive(Lower)]
pub(super) struct Interval<E: Float> {
    start: Array<E>,
    end: Array<E>,
}

impl<E: Float> Interval<E> {
    /// Those from each of the `times` to the next, stacked.
    #[track_caller]
    pub fn between<T: Unit>(operation: &'static str, times: &Array<E, T>) -> Self {
        check_times(operation, times);
        let times = times.retyped();
        Self { start: times.slice_axis(0, ..-1), end: times.slice_axis(0, 1..) }
    }

    /// It is negative if time runs backwards.
    pub fn length(&self) -> Array<E> {
        &self.end - &self.start
    }

    /// The time after this `share`. Rounding never takes it past the end, where a rate may be undefined.
    pub fn at<T: Unit>(&self, share: &Array<E>) -> Array<E, T> {
        let (from_start, from_end) =
            (&self.start + self.length() * share, &self.end - self.length() * (1.0 - share));
        share.less(0.5).select::<E, _, _>(from_start, from_end).retyped()
    }
}
