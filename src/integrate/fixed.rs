//! Solvers that take a fixed number of equal steps from each time to the next.

use super::interval::Interval;
use super::space::{Space, combined};
use super::trajectory::{Run, Trajectory, TrajectoryReport};
use crate::array::{Array, Float};
use crate::control::{iterate, scan_map};
use crate::custom::copy;
use crate::error::wrong_argument;
use crate::hi::{Argument, Floats, HiType, Lower, Rate};
use crate::unit::Unit;

/// Solves `dx/dt = rate(t, x)` by the classical Runge-Kutta method, which is of fourth order.
///
/// The state is `start` at the first of the `times`, which may have any unit and run either way. From
/// each to the next there are so many equal `steps`. Nothing checks that they are short enough.
///
/// # Panics
/// If `times` is not a vector, `steps` is 0, or a rate lacks the shapes of the state's tangent.
///
/// ```
/// use covector::Array;
/// use covector::integrate::rk4;
/// use covector::units::*;
///
/// let falling = |_: &Time, (_, v): &(Length, Velocity)| (v.clone(), -10.0 * M / S / S);
/// let (heights, _) = rk4(falling, &(20.0 * M, 0.0 * M / S), &(Array::arange(3) * S), 4).states;
/// assert_eq!(format!("{heights:.1}"), "[20.0, 15.0, 0.0] m");
/// ```
#[track_caller]
pub fn rk4<X: HiType, E: Float, T: Unit>(
    rate: impl Fn(&Array<E, T>, &X) -> Rate<X, T>,
    start: impl Argument<X>,
    times: &Array<E, T>,
    steps: usize,
) -> Trajectory<X> {
    let start = &*start.lend();
    let space = Space::of("rk4", start);
    march("rk4", start, times, steps, &|x, Step { dt, start, middle, end }| {
        let slope = |t, dt: &Array<E>, towards: &Floats| {
            let trial = space.moved(x, &combined(dt, &[1.0], &[towards]));
            space.seen_from(x, &trial, &space.slope::<T>(&rate(t, &trial)))
        };
        let a = space.slope::<T>(&rate(start, x));
        let b = slope(middle, &(dt / 2.0), &a);
        let c = slope(middle, &(dt / 2.0), &b);
        let d = slope(end, dt, &c);
        space.moved(x, &combined(&(dt / 6.0), &[1.0, 2.0], &[&a.retract(&d), &b.retract(&c)]))
    })
}

/// Solves `d²x/dt² = acceleration(t, x)` by the leapfrog method, from a position and a velocity.
///
/// Each step drifts half way, kicks, and drifts again. That is of second order and takes one
/// acceleration. It is reversible, and for a conservative force symplectic, so while the steps are of
/// one length the error in the energy stays bounded. The other arguments are those of [`rk4`].
///
/// ```
/// use covector::Array;
/// use covector::integrate::leapfrog;
/// use covector::units::*;
///
/// let times = Array::from([0.0, std::f64::consts::PI]) * S;
/// let (x, _) = leapfrog(|_, x| -x / S / S, &(1.0 * M, 0.0 * M / S), &times, 100).end;
/// assert_eq!(format!("{x:.4}"), "-1.0000 m");
/// ```
#[track_caller]
pub fn leapfrog<X: HiType, E: Float, T: Unit>(
    acceleration: impl Fn(&Array<E, T>, &X) -> Rate<Rate<X, T>, T>,
    start: &(X, Rate<X, T>),
    times: &Array<E, T>,
    steps: usize,
) -> Trajectory<(X, Rate<X, T>)> {
    let (positions, velocities) =
        (Space::of("leapfrog", &start.0), Space::of("leapfrog", &start.1));
    march("leapfrog", start, times, steps, &|(x, v), Step { dt, middle, .. }| {
        let drift =
            |x, v| positions.moved(x, &combined(&(dt / 2.0), &[1.0], &[&positions.slope::<T>(v)]));
        let halfway = drift(x, v);
        let kick = velocities.slope::<T>(&acceleration(middle, &halfway));
        let v = velocities.moved(v, &combined(dt, &[1.0], &[&kick]));
        (drift(&halfway, &v), v)
    })
}

/// A step's length in SI base units, and the times within it.
struct Step<E, T> {
    dt: Array<E>,
    start: Array<E, T>,
    middle: Array<E, T>,
    end: Array<E, T>,
}

#[track_caller]
fn march<X: Lower, E: Float, T: Unit>(
    operation: &'static str,
    start: &X,
    times: &Array<E, T>,
    steps: usize,
    advance: &dyn Fn(&X, &Step<E, T>) -> X,
) -> Trajectory<X> {
    let (intervals, count) = (Interval::between(operation, times), times.len() - 1);
    let total = steps.checked_mul(count.max(1)).and_then(|total| i32::try_from(total).ok());
    if steps == 0 || total.is_none() {
        let problem = "needs at least one step from each time to the next, and under 2³¹ in all";
        wrong_argument(operation, format!("{problem}, but got {steps} for each of {count}"));
    }
    let cross = |x: &X, interval: &Interval<E>| {
        let step = |(x, taken): &(X, Array<i32>)| {
            let [start, middle, end] = [0.0, 0.5, 1.0]
                .map(|part| interval.at(&((taken.cast::<E>() + part) / steps as f64)));
            let dt = interval.length() / steps as f64;
            ((advance(x, &Step { dt, start, middle, end }), taken + 1), ())
        };
        let ((next, _), ()) = iterate(step, &(copy(x), Array::scalar(0)), steps);
        (copy(&next), next)
    };
    let (end, later) = scan_map(cross, start, &intervals);
    let [code, steps, rejected] = [0, (steps * count) as i32, 0].map(Array::scalar);
    let report = TrajectoryReport::new(code, steps, rejected);
    Run { later: (later, Array::zeros([count])), end, report }.trajectory(start)
}
