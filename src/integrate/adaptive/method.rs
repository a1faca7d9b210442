//! What a one-step method gives the driver: a step, its error and an interpolant.

use super::equation::{State, System};
use crate::integrate::bundle::{Bundle, bundle};
use crate::integrate::vector::{Vector, scaled, weighted_sum, zip};
use crate::ir::Value;

/// The degree of an interpolant, less one: the change is the time passed times a cubic.
pub(in crate::integrate) const POWERS: usize = 4;

pub(in crate::integrate) trait Method: Sync {
    fn step<'b>(&self, attempt: &Attempt<'_, 'b>) -> Trial<'b>;

    /// For each of a trial's stages, its weight in the mean slope up to the share θ of the step, as the
    /// coefficients of 1, θ, θ² and θ³.
    fn dense_weights(&self) -> Vec<[f64; POWERS]>;

    /// The power of the step's length in the estimate of its error.
    fn error_order(&self) -> u8;

    /// The least relative tolerance that it can meet, in rounding errors.
    fn least_roundings(&self) -> f64;

    /// The longest stable step for `dx/dt = −x`, unless all are stable. Then it needs the rate's Jacobian.
    fn stability_limit(&self) -> Option<f64>;
}

/// The start of a step.
pub(in crate::integrate) struct Attempt<'a, 'b> {
    pub(super) system: System<'a, 'b>,
    pub(super) modes: &'a [Value<'b>],
    pub(super) start: Value<'b>,
    pub(super) end: Value<'b>,
    pub(super) state: &'a State<'b>,
    pub(super) slope: &'a Vector<'b>,
    /// The error that is tolerated in each number of the state.
    pub(super) allowance: &'a Vector<'b>,
    /// The [table](super::jacobian::sparsity) of a sparse Jacobian.
    pub(super) sparsity: Option<Value<'b>>,
    /// Whether anything will be read between its ends.
    pub(super) is_interpolated: bool,
}

impl<'b> Attempt<'_, 'b> {
    /// It is negative if time runs backwards.
    pub(super) fn length(&self) -> Value<'b> {
        self.end - self.start
    }

    /// The time after this `share`. Rounding never takes it past the end, where a rate may be undefined.
    pub(super) fn time_at(&self, share: f64) -> Value<'b> {
        match share {
            1.0 => self.end,
            ..0.5 => self.start + self.length() * share,
            _ => self.end - self.length() * (1.0 - share),
        }
    }
}

bundle! {
    /// The end of a step that may yet be rejected.
    pub(in crate::integrate) struct Trial<'b> {
        pub(super) state: State<'b>,
        pub(super) slope: Vector<'b>,
        /// From the first state to this one.
        pub(super) change: Vector<'b>,
        /// Estimates that must each meet the tolerance.
        pub(super) errors: Vec<Vector<'b>>,
        /// The slopes that the interpolant is made of, in the chart of the first state.
        pub(super) stages: Vec<Vector<'b>>,
    }
}

/// The coefficients of an [`Interpolant`], from the stages of a trial.
pub(super) fn coefficients<'b>(method: &dyn Method, stages: &[Vector<'b>]) -> Vec<Vector<'b>> {
    let weights = method.dense_weights();
    let of_power = |power| Vec::from_iter(weights.iter().map(|row: &[f64; POWERS]| row[power]));
    (0..POWERS).map(|power| weighted_sum(&of_power(power), stages)).collect()
}

bundle! {
    /// The solution within one step.
    pub(super) struct Interpolant<'b> {
        pub start: Value<'b>,
        pub length: Value<'b>,
        pub origin: State<'b>,
        /// Those of the mean slope since the start, as a polynomial in the share of the step.
        pub coefficients: Vec<Vector<'b>>,
    }
}

/// The step from the origin, after the time `passed` of a step of this `length`.
pub(in crate::integrate) fn interpolated<'b>(
    coefficients: &[Vector<'b>],
    passed: Value<'b>,
    length: Value<'b>,
) -> Vector<'b> {
    let share = passed / length.unless(length.equal(0.0), f64::INFINITY);
    let horner = |higher: Vector<'b>, lower: Vector<'b>| {
        zip(&scaled(&higher, share), &lower, |higher, lower| higher + lower)
    };
    scaled(&coefficients.iter().rev().cloned().reduce(horner).expect("there are powers"), passed)
}

impl<'b> Interpolant<'b> {
    pub fn change_at(&self, time: Value<'b>) -> Vector<'b> {
        interpolated(&self.coefficients, time - self.start, self.length)
    }

    pub fn at(&self, system: System<'_, 'b>, time: Value<'b>) -> State<'b> {
        system.moved(&self.origin, &self.change_at(time))
    }
}
