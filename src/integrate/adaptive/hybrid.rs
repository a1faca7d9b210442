//! The part of a step that only an equation with switches or events needs, and what it keeps track of.

use super::controller::Proposal;
use super::crossing::{Crossed, Crossing};
use super::equation::{Modes, State, System};
use super::method::Interpolant;
use super::step::{Progress, Stepper, code_of};
use crate::integrate::Status;
use crate::integrate::bundle::{Bundle, branch, bundle};
use crate::integrate::surfaces::{Locator, Sample};
use crate::integrate::tangents::slope_at;
use crate::integrate::vector::{any, flag, scaled, worst_ratio, zip};
use crate::ir::{DType, Value};

/// The first window in which crossings are sought, as a share of the first step.
const FIRST_WINDOW: f64 = 1.0 / 256.0;
/// A run chatters once it has made this many crossings without getting anywhere, and two more for each surface.
const MOST_IDLE_CROSSINGS: usize = 16;
/// A step of up to this many times the shortest length gets nowhere, whatever it does to the state.
const IDLE_LENGTH: f64 = 16.0;
/// After this many crossings that get nowhere, each further one shortens the next step by [`IDLE_SHRINKING`].
const DOUBTFUL_CROSSINGS: f64 = 2.0;
const IDLE_SHRINKING: f64 = 0.1;
/// At a crossing, the interpolant's slope may miss the rate by this many tolerances over the length of the step.
const LARGEST_DEFECT: f64 = 100.0;

bundle! {
    pub(super) struct Hybrid<'b> {
        pub modes: Modes<'b>,
        /// The length of the next window in which crossings are sought.
        window: Value<'b>,
        /// The number of crossings since the run last got anywhere.
        idle: Value<'b>,
        pub log: Vec<Log<'b>>,
    }
}

bundle! {
    /// The occurrences of one event. Floats are NaN in the rows that it has not filled.
    pub(super) struct Log<'b> {
        count: Value<'b>,
        times: Value<'b>,
        states: State<'b>,
    }
}

impl<'b> Hybrid<'b> {
    pub fn new(
        system: System<'_, 'b>,
        time: Value<'b>,
        state: &State<'b>,
        step: Value<'b>,
    ) -> Self {
        let builder = system.builder;
        let log = system.equation.events.iter().map(|event| {
            let (times, states) = (time, state.clone()).each(&mut |x| {
                let blank = if x.dtype().is_float() { f64::NAN } else { 0.0 };
                builder.full(&x.ty().stacked(event.records), blank)
            });
            Log { count: builder.index(0), times, states }
        });
        let (modes, idle) = (Modes::at(system, time, state), builder.index(0));
        Self { modes, window: FIRST_WINDOW * step, idle, log: log.collect() }
    }

    /// A bound on the step that follows the one from `before`, which was `tried` at some length and `taken` to a shorter.
    ///
    /// A stiff state can stay nearer to a surface than the tolerance, as a diode's does while it conducts. The
    /// interpolant of a long step then crosses at once, although the solution does not. Shorter steps tell that from chatter.
    pub fn longest_step(&self, before: &Self, [tried, taken]: [Value<'b>; 2]) -> Value<'b> {
        let is_doubtful = before.idle.maximum(DOUBTFUL_CROSSINGS).less(self.idle);
        (IDLE_SHRINKING * tried).maximum(IDLE_LENGTH * taken).unless(!is_doubtful, f64::INFINITY)
    }

    /// The log, with the event that has fired, if any.
    fn logged(&self, crossed: &Crossed<'b>) -> Vec<Log<'b>> {
        let entry = |(log, &fired): (&Log<'b>, &Value<'b>)| {
            let is_next = log.times.positions(0).equal(log.count) & fired;
            let put = |(rows, row): (&Value<'b>, &Value<'b>)| {
                rows.unless(is_next.align_left(rows.rank()), *row)
            };
            Log {
                count: log.count + fired.cast(DType::I32),
                times: put((&log.times, &crossed.event_time)),
                states: log.states.iter().zip(&crossed.event_state).map(put).collect(),
            }
        };
        self.log.iter().zip(&crossed.fired).map(entry).collect()
    }
}

impl<'b> Modes<'b> {
    /// Where a point lies among the surfaces that bound them.
    fn sample(&self, system: System<'_, 'b>, time: Value<'b>, state: &[Value<'b>]) -> Sample<'b> {
        let reading = system.read(time, state, &|switch, _| self.switches[switch]);
        let (mut distances, mut has_flipped) = (reading.distances, flag(system.builder, false));
        for (event, level) in system.event_levels(time, state).into_iter().enumerate() {
            let (armed, threshold) = (self.armed[event], self.thresholds[event]);
            distances.push(level - threshold);
            has_flipped =
                has_flipped | armed.select(level.less(threshold), threshold.at_most(level));
        }
        let [has_crossed, is_beyond] =
            [reading.strayed, reading.beyond].map(|flags| has_flipped | any(system.builder, flags));
        Sample { distances, has_crossed, is_beyond }
    }
}

impl<'b> Stepper<'_, 'b> {
    /// Moves `next` back from the end of a step that `is_accurate` to its first crossing. Returns whether it has one,
    /// and whether that [is vague](Self::is_vague).
    pub fn cut_at_crossing(
        &self,
        next: &mut Progress<'b>,
        (interpolant, tangents): (&Interpolant<'b>, Option<&Interpolant<'b>>),
        proposal: &Proposal<'b>,
        is_accurate: Value<'b>,
    ) -> (Value<'b>, Value<'b>) {
        let Self { system, is_differentiated, .. } = *self;
        let hybrid = next.hybrid.take().expect("the equation is hybrid");
        let (modes, end, shortest) = (&hybrid.modes, proposal.end.detached(), proposal.shortest);
        let parameters = &system.parameters.to_vec().detached();
        let fixed = (System { parameters, ..system }, &interpolant.detached());
        let locator = Locator {
            path: &|time| fixed.1.at(fixed.0, time),
            surfaces: &|time, state| modes.sample(fixed.0, time, state),
            start: fixed.1.start,
            end,
            shortest,
        };
        let search = locator.first_crossing(is_accurate, hybrid.window.detached());
        // One at the horizon is left to the next step, so that the horizon keeps its derivative.
        let crosses = search.is_found & !(proposal.reaches_horizon & search.past.equal(end));

        let crossing = Crossing {
            system,
            interpolant,
            modes,
            clear: search.clear,
            time: search.past,
            is_differentiated,
        };
        let ((crossed, tangent), (log, ((grazes, leaps), is_vague))) = branch(
            crosses,
            || {
                let given = tangents.map(|tangents| (interpolant, tangents));
                let (crossed, tangents) = self.probed(given, || crossing.cross());
                let log = hybrid.logged(&crossed);
                let flags = (locator.grazes(&search), crossing.leaps_unseen(&crossed.fired));
                let is_vague = self.is_vague(fixed, modes, search.clear);
                ((crossed, tangents.map(|tangents| tangents.state)), (log, (flags, is_vague)))
            },
            || {
                let tangent = next.probes.as_ref().map(|probes| probes.tangent.clone());
                (
                    (Crossed::nothing(next.time, &next.state, modes), tangent),
                    (hybrid.log.clone(), ((crosses, crosses), crosses)),
                )
            },
        );

        next.time = next.time.unless(crosses, search.past);
        next.has_arrived = next.has_arrived & !crosses;
        next.state = crossed.state;
        next.probes.iter_mut().zip(tangent).for_each(|(probes, tangent)| probes.tangent = tangent);
        for (event, &fired) in system.equation.events.iter().zip(&crossed.fired) {
            if event.jump.is_none() {
                next.time = next.time.unless(fired, crossed.event_time);
                next.state = next.state.replaced_if(fired, &crossed.event_state);
                next.code = next.code.unless(fired, code_of(Status::Stopped));
            }
        }
        next.code = next.code.unless(leaps, code_of(Status::HiddenJump));

        let is_idle = self.is_idle(fixed.1, next.time.detached(), grazes, proposal);
        let idle = (hybrid.idle + crosses.cast(DType::I32)).unless(!is_idle, 0.0);
        let surfaces: usize =
            modes.switches.iter().chain(&modes.armed).map(|mode| mode.ty().len()).sum();
        let chatters = !idle.at_most((MOST_IDLE_CROSSINGS + 2 * surfaces) as f64);
        let is_running = next.code.equal(code_of(Status::Finished));
        if system.equation.may_chatter() {
            next.code = next.code.unless(chatters & is_running, code_of(Status::Chatter));
        }
        next.hybrid =
            Some(Hybrid { modes: crossed.modes.detached(), window: search.window, idle, log });
        (crosses, is_vague)
    }

    /// Whether the interpolant is too inaccurate at this `time` to place a crossing there.
    ///
    /// A stiff rate turns an error that is within the tolerance into a large one in the slope. That is harmless while
    /// the stiffness damps it, but a switch that the state decides may end the stiffness.
    fn is_vague(
        &self,
        (system, interpolant): (System<'_, 'b>, &Interpolant<'b>),
        modes: &Modes<'b>,
        time: Value<'b>,
    ) -> Value<'b> {
        let (origin, is_explicit) =
            (&interpolant.origin, self.settings.method.stability_limit().is_some());
        let state = [vec![false], vec![true; origin.len()]].concat();
        if is_explicit
            || !system.equation.switches.as_ref().is_some_and(|all| all.depend_on(&state))
        {
            return flag(system.builder, false);
        }
        let change = interpolant.change_at(time);
        let rate = system.rate_in_chart(time, (origin, &change), &modes.switches);
        let defect = zip(&slope_at(time, |time| interpolant.change_at(time)), &rate, |a, b| a - b);
        let sizes = system.greater_sizes(origin, &system.moved(origin, &change));
        let (drift, allowance) =
            (scaled(&defect, interpolant.length), self.tolerance.allowance(&sizes));
        (-worst_ratio(system.builder, &time.ty(), &drift, &allowance)).less(-LARGEST_DEFECT)
    }

    /// Whether a step that ends at this time gets nowhere: it is as short as rounding allows, or the step limit
    /// would run out at its pace while the state rests or a level `grazes` its surface.
    fn is_idle(
        &self,
        interpolant: &Interpolant<'b>,
        end: Value<'b>,
        grazes: Value<'b>,
        proposal: &Proposal<'b>,
    ) -> Value<'b> {
        let allowance = self.tolerance.allowance(&self.system.sizes(&interpolant.origin));
        let change = worst_ratio(end.builder, &end.ty(), &interpolant.change_at(end), &allowance);
        let passed = (end - interpolant.start).abs();
        let is_slow = (passed * f64::from(self.settings.max_steps)).less(proposal.span.abs());
        (is_slow & (change.at_most(1.0) | grazes)) | passed.at_most(IDLE_LENGTH * proposal.shortest)
    }
}
