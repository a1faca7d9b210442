//! Whether it was stability, and not accuracy, that limited an explicit method's steps.

use super::step::{Progress, Stepper, code_of};
use crate::integrate::Status;
use crate::integrate::bundle::{Bundle, repeat_while};
use crate::integrate::vector::{Vector, random_weights, scaled, worst_ratio, zip};
use crate::ir::Value;

/// A run that has finished in fewer steps is not worth the test, nor an implicit method.
const FEWEST_STEPS: f64 = 500.0;
const ROUNDS: usize = 8;
/// Steps count as limited by stability from this share of the longest stable length on.
const NEAR_LIMIT: f64 = 0.5;

/// Compares the `last` step's length with the fastest rate at which a nudge to the state grows, decays or turns.
/// Power iteration finds that rate, once for the whole run.
pub(super) fn is_stiff<'b>(
    stepper: &Stepper<'_, 'b>,
    last: &Progress<'b>,
    limit: f64,
) -> Value<'b> {
    let (system, builder) = (stepper.system, stepper.system.builder);
    let last = last.detached();
    let Progress { time, state, length, code, steps, .. } = &last;
    let modes = last.switch_modes();
    let has_ended = code.equal(code_of(Status::Finished)) | code.equal(code_of(Status::Stopped));
    let is_wanted =
        code.equal(code_of(Status::StepLimit)) | (has_ended & !steps.less(FEWEST_STEPS));

    // A nudge must be small, but stand out from the rounding errors of the state.
    let sizes = system.sizes(state);
    let scales = zip(&stepper.tolerance.allowance(&sizes), &sizes, |allowed, size| {
        allowed + size.dtype().epsilon().sqrt() * size
    });
    let slope = system.rate(*time, state, modes).detached();
    let round = |(nudge, (_, latest)): (Vector<'b>, (Value<'b>, Value<'b>))| {
        let nudged = system.rate_in_chart(*time, (state, &nudge), modes).detached();
        let response = scaled(&zip(&nudged, &slope, |a, b| a - b), *length);
        let growth = worst_ratio(builder, &time.ty(), &response, &scales);
        (scaled(&response, 1.0 / growth), (latest, growth))
    };
    let nudge = scales.each(&mut |scale| scale * random_weights(builder, &scale.ty(), 0));
    let first = (nudge, (time.full_like(0.0), time.full_like(1.0)));
    let goes_on = |(_, (_, growth)): &(Vector<'b>, (Value<'b>, Value<'b>))| {
        is_wanted & growth.is_finite() & !growth.equal(0.0)
    };
    // A position and its velocity take turns to grow, so only two rounds together give a rate.
    let (_, (earlier, latest)) = repeat_while(builder, Some(ROUNDS), &first, goes_on, round);
    time.full_like((NEAR_LIMIT * limit).powi(2)).less(earlier * latest)
}
