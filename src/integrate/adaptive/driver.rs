//! The loops around a step: a `scan` over the rows of the result, with a `while_loop` over the steps of each.
//!
//! Every transform, and the bound on reverse mode's memory, comes from those two.

use super::controller::{Controller, Leg, Tolerance};
use super::equation::{State, System};
use super::hybrid::Hybrid;
use super::method::{Interpolant, POWERS, coefficients};
use super::probes::{Activity, Prober, Probes};
use super::step::{Progress, Stepper, code_of};
use super::stiffness::is_stiff;
use super::watch::Watch;
use super::{Operands, Output, Problem};
use crate::integrate::Status;
use crate::integrate::bundle::{Bundle, repeat_while, scan};
use crate::integrate::vector::flag;
use crate::ir::{Shape, Sweep, Type, Value};

/// A state of more numbers than this does not stay in registers, so it is costly to keep each step's interpolant.
const LARGE_STATE: usize = 64;
/// A survey takes at least this many steps, so that it meets the parameters that act only for a while.
const SURVEY_STEPS: f64 = 32.0;

/// The results of a solve, in the order that [`Problem::solve`] gives. It is differentiated if it has an `activity`.
pub(super) fn drive<'b>(
    problem: &Problem,
    operands: &Operands<Value<'b>>,
    activity: Option<&Activity<'b>>,
) -> Vec<Value<'b>> {
    let Problem { equation, settings, output, .. } = problem;
    let Operands { times, longest, start, absolute, sparsity, parameters } = operands;
    let (builder, method, legs) = (times.builder, settings.method, Leg::between(*times));
    let system = System { builder, equation, parameters };
    let absolute = absolute.detached().into_iter().zip(&equation.tangent);
    let tolerance = &Tolerance {
        absolute: absolute.map(|(x, ty)| x.cast(ty.dtype)).collect(),
        relative: settings.relative,
        least_roundings: method.least_roundings(),
    };
    let is_interpolated =
        times.ty().len() > 2 || equation.is_hybrid() || matches!(output, Output::Steps(_));
    let is_large = equation.tangent.iter().map(Type::len).sum::<usize>() > LARGE_STATE;
    let skips_ahead = is_large && activity.is_none() && !equation.is_hybrid();
    let mut controller = Controller::new(&legs, *longest, method.error_order());
    // Under `overload`, no number can stand for a length of time.
    if equation.events.iter().any(|event| event.jump.is_none()) && !problem.with_units {
        controller = controller.until_stopped(times.row(0), &legs);
    }
    let plain = Stepper {
        system,
        settings,
        tolerance,
        controller,
        prober: None,
        watch: None,
        sparsity: *sparsity,
        is_interpolated,
        is_differentiated: false,
        keeps_stages: !(equation.is_hybrid() || skips_ahead),
    };
    let survey = |positions: &[usize]| {
        let (parameters, controller) =
            (&parameters.detached(), plain.controller.with_at_least(SURVEY_STEPS));
        let system = System { parameters, ..system };
        let scout = Stepper {
            system,
            controller,
            prober: None,
            watch: None,
            is_interpolated: true,
            ..plain
        };
        let first = scout.first(times.row(0).detached(), &start.detached(), None);
        scout.survey(
            &first,
            &legs.detached(),
            &Vec::from_iter(positions.iter().map(|&i| parameters[i])),
        )
    };
    let (prober, probes) = activity
        .and_then(|activity| {
            Prober::new(system, tolerance, (start, activity), times.dtype(), survey)
        })
        .unzip();
    let watch = activity
        .filter(|_| equation.hides_jumps && prober.is_some())
        .map(|activity| Watch::new(parameters, activity));
    let stepper = Stepper {
        is_interpolated: is_interpolated || watch.is_some(),
        is_differentiated: activity.is_some(),
        keeps_stages: plain.keeps_stages && watch.is_none(),
        prober,
        watch,
        ..plain
    };

    let first = stepper.first(times.row(0), start, probes);
    let (mut last, mut rows) = match *output {
        Output::States => stepper.states(&first, &legs, skips_ahead),
        Output::Steps(count) => stepper.steps(&first, &legs.each(&mut |x| x.row(0)), count),
    };
    let hides_jumps = equation.hides_jumps || equation.events.iter().any(|event| event.hides_jumps);
    if let Some(activity) = activity.filter(|activity| hides_jumps && !activity.with_units) {
        let inputs = [(start, &activity.start), (parameters, &activity.parameters)];
        let inputs = inputs.into_iter().flat_map(|(x, masks)| x.iter().zip(masks));
        let moving = Vec::from_iter(inputs.filter(|(_, mask)| mask.is_some()).map(|(&x, _)| x));
        depend_if_lost(&mut last.state, last.code, &moving);
        if let (Output::States, [codes, states @ ..]) = (output, &mut rows[..]) {
            depend_if_lost(states, *codes, &moving);
        }
    }
    let is_stiff = match method.stability_limit() {
        Some(limit) => is_stiff(&stepper, &last, limit),
        None => flag(builder, false),
    };
    let Progress { time, state, code, steps, rejected, hybrid, .. } = last;
    let log = hybrid.map(|hybrid| hybrid.log).values();
    [vec![code, steps, rejected, is_stiff, time], state, rows, log].concat()
}

/// Makes the `arrays` depend on all the `inputs`, where their `code` tells of a hidden jump. Their derivatives then become NaN with
/// their values, even by an input that does nothing but move that jump.
fn depend_if_lost<'b>(arrays: &mut [Value<'b>], code: Value<'b>, inputs: &[Value<'b>]) {
    let is_lost = code.equal(code_of(Status::HiddenJump));
    for array in arrays.iter_mut().filter(|array| array.dtype().is_float()) {
        let total = |x: &Value<'b>| x.sum(&Shape::from_iter(0..x.rank())).cast(array.dtype());
        let sum = inputs.iter().map(total).fold(*array, |sum, term| sum + term);
        *array = array.unless(is_lost.align_left(array.rank()), sum);
    }
}

impl<'b> Stepper<'_, 'b> {
    fn first(
        &self,
        time: Value<'b>,
        start: &State<'b>,
        probes: Option<Probes<'b>>,
    ) -> Progress<'b> {
        let (system, builder, length) =
            (self.system, self.system.builder, self.controller.blind(time));
        let (is_hybrid, zero) = (system.equation.is_hybrid(), builder.index(0));
        let stages =
            if self.keeps_stages { self.settings.method.dense_weights().len() } else { POWERS };
        let coefficients = vec![system.filled(0.0); stages];
        Progress {
            time,
            state: start.clone(),
            slope: (!is_hybrid && probes.is_none()).then(|| system.rate(time, start, &[])),
            length,
            has_arrived: flag(builder, false),
            code: zero.full_like(code_of(Status::Finished)),
            steps: zero,
            rejected: zero,
            last: Interpolant { start: time, length, origin: start.clone(), coefficients },
            probes,
            hybrid: is_hybrid.then(|| Hybrid::new(system, time, start, length)),
        }
    }

    /// Tries steps until the leg is finished, or for as long as they are `wanted`. The leg began at `origin`.
    fn advance(
        &self,
        (origin, first): (&Progress<'b>, &Progress<'b>),
        leg: &Leg<'b>,
        wanted: impl Fn(&Progress<'b>) -> Value<'b>,
    ) -> Progress<'b> {
        let goes_on = |now: &Progress<'b>| self.goes_on(now, leg) & wanted(now);
        repeat_while(self.system.builder, None, first, goes_on, |now| {
            self.try_step(&now, leg, self.is_last_try(origin, &now))
        })
    }

    /// Tries steps until the leg is finished. If it `skips_ahead`, those that end before the target are a loop of
    /// their own, which keeps no interpolant.
    fn finish(&self, now: &Progress<'b>, leg: &Leg<'b>, skips_ahead: bool) -> Progress<'b> {
        let mut near = now.clone();
        if skips_ahead {
            let falls_short = |now: &Progress<'b>| {
                !leg.is_passed_at(self.controller.propose(now.time, now.length, leg).end)
            };
            near = Progress { last: near.last, ..self.advance((now, now), leg, falls_short) };
        }
        self.advance((now, &near), leg, |_| flag(self.system.builder, true))
    }

    pub fn interpolant(&self, now: &Progress<'b>) -> Interpolant<'b> {
        let mut interpolant = now.last.clone();
        if self.keeps_stages {
            interpolant.coefficients = coefficients(self.settings.method, &now.last.coefficients);
        }
        interpolant
    }

    /// Stacks the code of the status, and the state, at the end of each leg.
    fn states(
        &self,
        first: &Progress<'b>,
        legs: &Leg<'b>,
        skips_ahead: bool,
    ) -> (Progress<'b>, Vec<Value<'b>>) {
        let (builder, count) = (self.system.builder, legs.target.shape()[0]);
        if count == 1 {
            let last = self.finish(first, &legs.each(&mut |x| x.row(0)), false);
            let rows = (last.code, last.state.clone()).each(&mut |x| x.insert_axis(0));
            return (last, rows.values());
        }
        // Once a target lies beyond the end of the run, so do all later ones, even if the times turn round.
        let row = |(now, is_beyond): (Progress<'b>, Value<'b>), leg: Leg<'b>| {
            let mut next = self.finish(&now, &leg, skips_ahead);
            let is_running = next.code.equal(code_of(Status::Finished));
            let is_sound = is_running | next.code.equal(code_of(Status::Stopped));
            let is_inside = is_sound & !is_beyond & leg.is_passed_at(next.time);
            let inside = self.interpolant(&next).at(self.system, leg.target);
            let row = (next.code, next.state.replaced_if(is_inside, &inside));
            next.has_arrived = next.has_arrived & !leg.is_stop;
            ((next, !is_running & !is_inside), row)
        };
        let first = (first.clone(), flag(builder, false));
        let ((last, _), rows) = scan(builder, Sweep::new(count, false), &first, legs, row);
        (last, rows.values())
    }

    /// Stacks the time that each of `count` steps has reached, and its interpolant. Rows past the end repeat the last.
    fn steps(
        &self,
        first: &Progress<'b>,
        leg: &Leg<'b>,
        count: usize,
    ) -> (Progress<'b>, Vec<Value<'b>>) {
        let row = |now: Progress<'b>, _: Vec<Value<'b>>| {
            let next = self.advance((&now, &now), leg, |next| next.steps.equal(now.steps));
            let row = (next.time, self.interpolant(&next));
            (next, row)
        };
        let (mut last, rows) =
            scan(self.system.builder, Sweep::new(count, false), first, &Vec::new(), row);
        last.code = last.code.unless(self.goes_on(&last, leg), code_of(Status::StepLimit));
        (last, rows.values())
    }
}
