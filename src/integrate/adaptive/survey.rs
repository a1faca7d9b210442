//! A run ahead of a differentiated one, which finds how strongly each parameter acts on the rate.
//!
//! Parameters that share a probe are moved in inverse proportion to that, so none can hide behind the others. One
//! pullback of the rate at each step serves them all.

use super::controller::Leg;
use super::probes::{NOISE_MARGIN, OTHER_SCALE, finite};
use super::step::{Progress, Stepper};
use crate::integrate::bundle::{Bundle, repeat_while, scan};
use crate::integrate::tangents::pull_detached;
use crate::integrate::vector::{Vector, random_weights, scaled, zip};
use crate::ir::{Sweep, Value};

/// Each step is sampled at this share of its length. It may start on a knot of a table, where most of the weights vanish.
const SAMPLED_AT: f64 = 0.618;

impl<'b> Stepper<'_, 'b> {
    /// For each number of these `parameters`, its *influence*: the integral of the size of the rate's derivative by it,
    /// in multiples of the state's scale. `None` if the rate has no reverse derivative.
    pub fn survey(
        &self,
        first: &Progress<'b>,
        legs: &Leg<'b>,
        parameters: &[Value<'b>],
    ) -> Option<Vector<'b>> {
        let (builder, count) = (self.system.builder, legs.target.shape()[0]);
        let zeros =
            self.influence(first, first.length, parameters)?.each(&mut |x| x.full_like(0.0));
        let row = |origin: (Progress<'b>, Vector<'b>), leg: Leg<'b>| {
            let goes_on = |(now, _): &(Progress<'b>, Vector<'b>)| self.goes_on(now, &leg);
            let last = repeat_while(builder, None, &origin, goes_on, |(now, sums)| {
                let next = self.try_step(&now, &leg, self.is_last_try(&origin.0, &now));
                let length = next.time - now.time;
                let time = now.time + SAMPLED_AT * length;
                let inside = self.interpolant(&next).at(self.system, time);
                let state = inside.replaced_if(length.equal(0.0), &now.state);
                let terms = self.influence(&Progress { time, state, ..now }, length, parameters);
                (next, zip(&sums, &terms.expect("it had one at the start"), |sum, term| sum + term))
            });
            let has_arrived = last.0.has_arrived & !leg.is_stop;
            ((Progress { has_arrived, ..last.0 }, last.1), Vector::new())
        };
        let ((_, sums), _) =
            scan(builder, Sweep::new(count, false), &(first.clone(), zeros), legs, row);
        Some(sums.detached())
    }

    /// What a step of this `length` adds, from a sample at the time and the state of `now`.
    fn influence(
        &self,
        now: &Progress<'b>,
        length: Value<'b>,
        parameters: &[Value<'b>],
    ) -> Option<Vector<'b>> {
        let (system, mut earlier) = (self.system, 0);
        let weights = self.tolerance.scales(&system.sizes(&now.state)).each(&mut |scale| {
            earlier += scale.ty().len();
            random_weights(scale.builder, &scale.ty(), earlier) / scale
        });
        let pull = |factor: f64| {
            let rate = || system.rate(now.time, &now.state, now.switch_modes());
            pull_detached(system.builder, parameters, &scaled(&weights, factor * length), rate)
        };
        // A parameter that cancels out of the rate acts through rounding errors, which must not be magnified.
        Some(finite(&zip(&pull(1.0)?, &pull(OTHER_SCALE)?, |slope, again| {
            let noise = NOISE_MARGIN * (slope - again / OTHER_SCALE).abs();
            slope.abs() + noise / self.tolerance.of_probes(slope.dtype())
        })))
    }
}
