//! The error of a step that leaps over a smooth [pulse](Pulses), which none of its stages sees.

use super::controller::Proposal;
use super::equation::State;
use super::method::{coefficients, interpolated};
use super::step::{Progress, Stepper, Tried};
use crate::integrate::bundle::{Bundle, branch};
use crate::integrate::surfaces::{Pulses, excess};
use crate::integrate::vector::{any, scaled, zip};
use crate::ir::Value;

impl<'b> Stepper<'_, 'b> {
    /// What the `pulses` could add to the state and to the probes during a trial that otherwise `is_accurate`, in multiples of the tolerance.
    pub fn error_of_pulses(
        &self,
        pulses: &Pulses,
        now: &Progress<'b>,
        (tried, tangents): (&Tried<'b>, Option<&Tried<'b>>),
        proposal: &Proposal<'b>,
        is_accurate: Value<'b>,
    ) -> Value<'b> {
        let (system, length) = (self.system, tried.interpolant.length);
        let ends = || {
            [system.inputs(now.time, &now.state), system.inputs(proposal.end, &tried.trial.state)]
        };
        // The branch finds them again, so that the usual step, which has none, stores nothing for it.
        let suspects = || {
            let bend = system.inputs(now.time + 0.5 * length, &self.control_point(tried));
            pulses.suspects(&[&ends()[..], &[bend]].concat().detached(), None)
        };
        let judged = || {
            let (suspects, states) = (suspects(), (now.state.clone(), tried.trial.state.clone()));
            let given = now.probes.as_ref().zip(tangents);
            let given =
                given.map(|(probes, last)| (probes.tangent.clone(), last.trial.state.clone()));
            let ((missed, is_undefined), of_probes) =
                self.probed(given.as_ref().map(|x| (&states, x)), || {
                    let within = ends().map(|inputs| pulses.within(&inputs, &suspects)).concat();
                    let outside = ends().map(|inputs| pulses.outside(&inputs));
                    let is_undefined =
                        any(system.builder, within.values().into_iter().map(Value::is_nan));
                    (scaled(&excess(&within, outside.each_ref()), length), is_undefined)
                });
            let with_error = |(tried, error): (&Tried<'b>, _)| {
                let mut tried = tried.clone();
                tried.trial.errors = vec![error];
                tried
            };
            let tangents = tangents.zip(of_probes.map(|(missed, _)| missed)).map(with_error);
            let (verdict, _) =
                self.judge(now, (&with_error((tried, missed)), tangents.as_ref()), proposal);
            // What cannot be measured is taken to matter.
            let is_unknown = suspects.is_unmeasured | (suspects.is_tall & is_undefined);
            verdict.error.unless(is_unknown & !proposal.is_shortest, f64::INFINITY)
        };
        let is_in_doubt = is_accurate & any(system.builder, suspects().flags);
        branch(is_in_doubt, judged, || length.full_like(0.0)).detached()
    }

    /// The state at which the tangents at the two ends of a step meet, if its path is taken for a parabola.
    fn control_point(
        &self,
        Tried { trial, interpolant, first_slope, .. }: &Tried<'b>,
    ) -> State<'b> {
        let (method, half) = (self.settings.method, 0.5 * interpolant.length);
        if method.stability_limit().is_some() {
            return self.system.moved(&interpolant.origin, &scaled(first_slope, half));
        }
        // A stiff rate magnifies the state's error, so its slope tells less than the interpolant.
        let stages = &trial.stages;
        let powers = if self.keeps_stages { &coefficients(method, stages) } else { stages };
        let halfway = interpolated(powers, half, interpolant.length);
        let change = zip(&halfway, &trial.change, |halfway, whole| 2.0 * halfway - 0.5 * whole);
        self.system.moved(&interpolant.origin, &change)
    }
}
