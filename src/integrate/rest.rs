//! How fast a state that is at rest would move, if it were nudged.
//!
//! Its steps have no error, however long they are. Its derivatives follow the nudged motion, and steps
//! that are too long for that make them grow without bound.

use super::space::{Space, combined};
use super::tolerance::worst_ratio;
use crate::array::{Array, Float};
use crate::control::while_loop;
use crate::hi::{Floats, HiType, map_leaves};
use crate::transform::stop_gradient;

const ROUNDS: i32 = 8;

/// The greatest rate at which a nudge grows, decays or turns, times a `duration`, by power iteration.
///
/// Each nudge is of the size of the `allowance`. The result is 0 if the state moves by more than that
/// in the `duration`, or if a nudge gives a NaN.
pub(super) fn fastest_rate<X: HiType, E: Float>(
    space: &Space<X>,
    slope: &dyn Fn(&X) -> Floats,
    (state, own_slope): (&X, &Floats),
    allowance: &Floats,
    duration: &Array<E>,
) -> Array<E> {
    let rests =
        &worst_ratio::<E>(&combined(duration, &[1.0], &[own_slope]), allowance).less_equal(1.0);
    let first = map_leaves(allowance, |x| {
        let count = x.builder.iota(x.ty().len()).cast(x.dtype()) + 1.0;
        x * (count * count).sin().reshape(&x.shape())
    });
    let goes_on = |(_, rate, round): &(Floats, Array<E>, Array<i32>)| {
        rests & round.less(ROUNDS) & rate.greater(0.0)
    };
    let round = |(nudge, rate, round): &(Floats, Array<E>, Array<i32>)| {
        let nudged = slope(&space.moved(state, nudge));
        let answer = combined(duration, &[1.0, -1.0], &[&nudged, own_slope]);
        let growth = worst_ratio::<E>(&answer, allowance);
        let nudge = stop_gradient(&combined(&growth.recip(), &[1.0], &[&answer]));
        // A position and its velocity take turns, so only the mean growth is a rate.
        (nudge, rate * growth.pow(1.0 / f64::from(ROUNDS)), round + 1)
    };
    let (_, rate, _) = while_loop(goes_on, round, &(first, Array::ones([]), Array::scalar(0)));
    (rests & rate.is_finite()).select(stop_gradient(&rate), 0.0)
}
