//! The part of a differentiated step that accounts for the rate's [hidden jumps](crate::integrate::surfaces).
//!
//! The error control gets the state across such a jump, but not its derivative: that also changes by the jump's height
//! times its delay. A step is cut short at a large jump, so that this comes at the right time.

use super::controller::Proposal;
use super::equation::System;
use super::method::Interpolant;
use super::probes::Activity;
use super::step::{Progress, Stepper};
use crate::integrate::bundle::{Bundle, branch, bundle};
use crate::integrate::surfaces::{Jump, Shore, nudge};
use crate::integrate::tangents::slope_at;
use crate::integrate::vector::{Vector, flag, random_weights, scaled, worst_ratio, zip};
use crate::ir::Value;

/// A jump must be higher than the change of the rate over this many rounding errors of the state.
const ROUNDINGS: f64 = 64.0;

/// What the search for hidden jumps needs to know.
pub(super) struct Watch<'b> {
    /// A [`nudge`] to each parameter that is differentiated.
    nudges: Vec<Value<'b>>,
    with_units: bool,
}

bundle! {
    pub(super) struct Sighting<'b> {
        /// Whether the step must be tried again, shorter.
        pub is_too_long: Value<'b>,
        /// Whether that would not help: it holds a large jump, and nothing tells how that moves.
        pub is_unexplained: Value<'b>,
    }
}

impl<'b> Watch<'b> {
    pub fn new(parameters: &[Value<'b>], activity: &Activity<'b>) -> Self {
        let with_units = activity.with_units;
        let each = parameters.iter().zip(&activity.parameters).enumerate();
        let nudges = each.map(|(i, (&x, &moves))| nudge(x, moves, 2 * i, with_units));
        Self { nudges: nudges.collect(), with_units }
    }
}

impl<'b> Stepper<'_, 'b> {
    /// Seeks a jump in a step from `now` to `next` that `is_accurate`, and gives `next` the derivative of its delay.
    /// The step may have been cut short at a crossing already.
    pub fn account_for_jump(
        &self,
        watch: &Watch<'b>,
        (now, next): (&Progress<'b>, &mut Progress<'b>),
        (interpolant, tangents): (&Interpolant<'b>, Option<&Interpolant<'b>>),
        proposal: &Proposal<'b>,
        is_accurate: Value<'b>,
    ) -> Sighting<'b> {
        let (builder, arrays, modes) = (self.system.builder, now.state.len(), now.switch_modes());
        let rate = |inputs: &[Value<'b>]| {
            let (state, parameters) = inputs[1..].split_at(arrays);
            System { parameters, ..self.system }.rate(inputs[0], state, modes)
        };
        let inputs_at = |interpolant: &Interpolant<'b>, time: Value<'b>| {
            [&[time], &interpolant.at(self.system, time)[..], self.system.parameters].concat()
        };
        let (fixed, range) = (interpolant.detached(), proposal.range);
        let least = self.least_jump(&now.detached(), range);
        let size = |change: &Vector<'b>| worst_ratio(builder, &range.ty(), change, &least);
        let along = |time| rate(&inputs_at(&fixed, time).detached());
        let jump =
            Jump::first(is_accurate, (fixed.start, next.time.detached()), range, &along, &size);

        let is_short = fixed.length.abs().at_most(Jump::blur(range)) | proposal.is_shortest;
        let is_whole = next.time.equal(proposal.end);
        let is_too_long = jump.is_large() & !is_whole & !is_short;
        let is_inside = ((jump.past - proposal.end) * proposal.span.sign()).less(0.0);
        let cuts = jump.is_large() & is_whole & (is_inside | !proposal.reaches_horizon);
        let carried =
            (next.state.clone(), next.probes.as_ref().map(|probes| probes.tangent.clone()));
        let cross = || {
            let shore = |inputs_at: &dyn Fn(Value<'b>) -> Vec<Value<'b>>| Shore {
                f: &rate,
                here: inputs_at(jump.before),
                there: inputs_at(jump.past),
                with_units: watch.with_units,
            };
            let seen = shore(&|time| inputs_at(&fixed, time).detached());
            let (state, slope, span) =
                (&seen.here[1..=arrays], rate(&seen.here), range * proposal.span.sign());
            let motion = slope_at(span.full_like(0.0), |share| {
                self.system.moved(state, &scaled(&slope, share * span))
            });
            let still = watch.nudges.each(&mut |x| x.full_like(0.0));
            let heading = [vec![span], motion, still].concat();

            // Only the numbers that the probes have reached depend on what is differentiated.
            let nudges = state.iter().enumerate().map(|(i, &x)| {
                let probes = now.probes.as_ref().filter(|_| x.dtype().is_float());
                let moves = probes.map(|probes| (!probes.tangent[i].equal(0.0)).any(&[0]));
                nudge(x, moves, 2 * i + 1, watch.with_units)
            });
            let nudges =
                [vec![span.full_like(0.0)], nudges.collect(), watch.nudges.clone()].concat();
            let (lag, is_foretold) = seen.lag(&heading, &nudges, &size);

            let values = (interpolant.clone(), carried.0.clone());
            let tangents = tangents.cloned().zip(carried.1.clone());
            let crossed =
                self.probed(tangents.as_ref().map(|tangents| (&values, tangents)), || {
                    let shore = shore(&|time| inputs_at(interpolant, time));
                    let state = carried.0.replaced_if(cuts, &shore.there[1..=arrays].to_vec());
                    let delay = shore.delay(lag, jump.is_large());
                    self.system.moved(&state, &scaled(&shore.height(), delay))
                });
            (crossed, !is_foretold)
        };
        let ((state, tangent), is_amiss) = branch(jump.is_found() & !is_too_long, cross, || {
            (carried.clone(), flag(builder, false))
        });
        next.state = state;
        next.time = next.time.unless(cuts, jump.past);
        next.has_arrived = next.has_arrived & !cuts;
        next.probes.iter_mut().zip(tangent).for_each(|(probes, tangent)| probes.tangent = tangent);

        // The interpolant is rough across a jump, so a shorter step may yet explain it.
        let is_amiss =
            !self.mean_over_ranks(is_amiss.cast(range.dtype())).equal(0.0) & jump.is_large();
        Sighting { is_too_long: is_too_long | is_amiss, is_unexplained: is_amiss & is_short }
    }

    /// The least jump of the rate that counts: it would move the state by its tolerance over the `range`, and is no
    /// rounding error.
    fn least_jump(&self, now: &Progress<'b>, range: Value<'b>) -> Vector<'b> {
        let (system, modes) = (self.system, now.switch_modes());
        let (sizes, rounding) =
            (system.sizes(&now.state), |x: Value<'b>| ROUNDINGS * x.dtype().epsilon() * x);
        // Neither point is the state itself, which may be on a surface.
        let [near, far] = [1.0, 2.0].map(|distance| {
            let step =
                sizes.each(&mut |x| distance * rounding(x) * random_weights(x.builder, &x.ty(), 0));
            system.rate_in_chart(now.time, (&now.state, &step), modes)
        });
        let noise = zip(&near, &far, |near, far| (far - near).abs() + rounding(near.abs()));
        let tolerable = scaled(&self.tolerance.allowance(&sizes), 1.0 / range);
        zip(&tolerable, &noise, |tolerable, noise| tolerable + noise).detached()
    }
}
