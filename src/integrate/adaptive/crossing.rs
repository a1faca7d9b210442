//! What happens where a step meets a surface: switches change their modes, and events act.
//!
//! The solver goes on from the time that was located, which has no derivative. For nearby inputs the crossing
//! comes a *delay* later, which is zero in value but has the derivative of the level's root. So the state follows
//! the old rate forwards for that delay, and the new rate back again. To first order, that multiplies its tangent
//! by the saltation matrix. Here it is right to second order, and higher derivatives are NaN.

use super::equation::{Modes, State, System};
use super::method::Interpolant;
use crate::integrate::bundle::{Bundle, branch, bundle, repeat_while};
use crate::integrate::surfaces::{delay_of_root, first_of};
use crate::integrate::tangents::slope_at;
use crate::integrate::vector::{Vector, any, finite_or, flag, scaled, zip};
use crate::ir::Value;

/// A level has leapt if it changes, at a crossing, by this share of its change over the rest of the step.
const LEAP: f64 = 1e-3;

bundle! {
    pub(super) struct Crossed<'b> {
        /// The state to go on from, and its modes.
        pub state: State<'b>,
        pub modes: Modes<'b>,
        /// For each event, whether it has fired. At most one has.
        pub fired: Vec<Value<'b>>,
        /// The time of that event, and the state before it acted. Both move with the event.
        pub event_time: Value<'b>,
        pub event_state: State<'b>,
    }
}

impl<'b> Crossed<'b> {
    /// What a step leaves that ends at `time` and meets no surface.
    pub fn nothing(time: Value<'b>, state: &State<'b>, modes: &Modes<'b>) -> Self {
        Self {
            state: state.clone(),
            modes: modes.clone(),
            fired: vec![flag(time.builder, false); modes.armed.len()],
            event_time: time,
            event_state: state.clone(),
        }
    }
}

impl<'b> Modes<'b> {
    /// Those at the start of a run.
    pub fn at(system: System<'_, 'b>, time: Value<'b>, state: &State<'b>) -> Self {
        let levels = system.event_levels(time, state);
        let armed = levels.iter().map(|level| !level.less(0.0)).collect();
        Self::with_events(system.own_modes(time, state), armed, &levels)
    }

    fn with_events(switches: Vec<Value<'b>>, armed: Vec<Value<'b>>, levels: &[Value<'b>]) -> Self {
        let thresholds =
            zip(&armed, levels, |armed, level| level.unless(!(armed & level.less(0.0)), 0.0));
        Self { switches, armed, thresholds }.detached()
    }
}

/// A step, the modes that were held during it, and the first `time` at which one of them should change.
pub(super) struct Crossing<'a, 'b> {
    pub system: System<'a, 'b>,
    pub interpolant: &'a Interpolant<'b>,
    pub modes: &'a Modes<'b>,
    /// The last time before it.
    pub clear: Value<'b>,
    pub time: Value<'b>,
    pub is_differentiated: bool,
}

impl<'b> Crossing<'_, 'b> {
    pub fn cross(&self) -> Crossed<'b> {
        let Self { system, modes, time, .. } = *self;
        let state = self.interpolant.at(system, time);
        let levels = system.event_levels(time, &state).detached();
        let is_below = zip(&levels, &modes.thresholds, |level, threshold| level.less(threshold));
        let switched = || {
            let armed = is_below.each(&mut |is_below| !is_below);
            let modes = Modes::with_events(system.own_modes(time, &state), armed, &levels);
            Crossed::nothing(
                time,
                &self.after_switches(&state, self.pending(&state, self.strayed(&state))),
                &modes,
            )
        };
        if levels.is_empty() {
            return switched();
        }
        let (mut fired, mut has_fired) = (Vec::new(), flag(system.builder, false));
        for (&armed, &is_below) in modes.armed.iter().zip(&is_below) {
            fired.push(armed & is_below & !has_fired);
            has_fired = has_fired | (armed & is_below);
        }
        branch(has_fired, || self.after_event(&fired, &levels), switched)
    }

    /// The delay of the root of the one element of `levels` that is `chosen`.
    fn delay(
        &self,
        levels: &dyn Fn(Value<'b>, &State<'b>) -> Vec<Value<'b>>,
        chosen: &[Value<'b>],
    ) -> Value<'b> {
        if !self.is_differentiated {
            return self.time.full_like(0.0);
        }
        delay_of_root(
            self.time,
            &|time| levels(time, &self.interpolant.at(self.system, time)),
            chosen,
        )
    }

    /// The switches that are past their surfaces in this `state`.
    fn strayed(&self, state: &State<'b>) -> Vec<Value<'b>> {
        self.system
            .read(self.time, &state.detached(), &|switch, _| self.modes.switches[switch])
            .strayed
    }

    /// The modes that hold in this `state` until the `pending` switches change, and those switches.
    fn pending(
        &self,
        state: &State<'b>,
        pending: Vec<Value<'b>>,
    ) -> (Vec<Value<'b>>, Vec<Value<'b>>) {
        let Self { system, time, modes: Modes { switches: held, .. }, .. } = *self;
        let hold = |switch: usize, own: Value<'b>| pending[switch].select(held[switch], own);
        (system.read(time, &state.detached(), &hold).modes, pending)
    }

    /// The state, with the derivatives that it has once the [`pending`](Self::pending) switches have changed.
    ///
    /// Switches that change at one instant may move apart, so they are taken one at a time, each with its own delay.
    fn after_switches(
        &self,
        state: &State<'b>,
        pending: (Vec<Value<'b>>, Vec<Value<'b>>),
    ) -> State<'b> {
        let Self { system, time, modes: Modes { switches: held, .. }, .. } = *self;
        if !self.is_differentiated || held.is_empty() {
            return state.clone();
        }
        let (builder, fixed) = (system.builder, state.detached());
        let read = |time, state: &State<'b>| system.read(time, state, &|switch, _| held[switch]);
        let change_one = |(state, (modes, pending)): (State<'b>, (Vec<_>, Vec<_>))| {
            let chosen = first_of(&pending);
            let pending = zip(&pending, &chosen, |pending, chosen| pending & !chosen);
            let hold = |switch: usize, own: Value<'b>| pending[switch].select(held[switch], own);
            let next = system.read(time, &fixed, &hold).modes;
            let delay = self.delay(&|time, state| read(time, state).levels, &chosen);
            (self.across(&state, delay, &modes, &next), (next, pending))
        };
        let first = (state.clone(), pending);
        match held.iter().map(|mode| mode.ty().len()).sum() {
            1 => change_one(first).0,
            count => {
                let goes_on =
                    |(_, (_, pending)): &(State<'b>, (Vec<Value<'b>>, Vec<Value<'b>>))| {
                        any(builder, pending.iter().copied())
                    };
                repeat_while(builder, Some(count), &first, goes_on, change_one).0
            }
        }
    }

    /// Forwards in the `old` modes and back in the `new`, by the midpoint rule.
    ///
    /// The two slopes are subtracted first, so where they are equal even a huge delay adds nothing.
    fn across(
        &self,
        state: &State<'b>,
        delay: Value<'b>,
        old: &[Value<'b>],
        new: &[Value<'b>],
    ) -> State<'b> {
        // A rate may be undefined just past its surface. The step was then Euler's, with this slope.
        let slope = |time, step: &Vector<'b>, modes| {
            let slope = self.system.rate_in_chart(time, (state, step), modes);
            zip(&slope, &self.interpolant.coefficients[0], finite_or)
        };
        let here = self.system.filled(-0.0);
        let [before, after] = [old, new].map(|modes| slope(self.time, &here, modes).detached());
        let (half, halfway) = (0.5 * delay, self.time + 0.5 * delay);
        let back = zip(&before, &after, |before, after| 2.0 * before - after);
        let before = slope(halfway, &scaled(&before, half), old);
        let after = slope(halfway, &scaled(&back, half), new);
        self.system.moved(state, &scaled(&zip(&before, &after, |a, b| a - b), delay))
    }

    /// The delay of the event that has `fired`, and whether its level has leapt across zero. It then moves with the switch
    /// that made it leap.
    fn event_delay(&self, fired: &[Value<'b>]) -> (Value<'b>, Value<'b>) {
        let (system, events) = (self.system, &self.system.equation.events);
        let at = |time| self.interpolant.at(system, time).detached();
        let (before, after) = (at(self.clear), at(self.time));
        let own_modes =
            |event| system.read_level(event, (self.clear, &before), &|_, own| own).modes.detached();
        let held = Vec::from_iter(events.iter().map(own_modes));
        let read = |i: usize, time, state: &State<'b>| {
            system.read_level(&events[i], (time, state), &|switch, _| held[i][switch])
        };
        let strayed = (0..events.len()).flat_map(|i| {
            read(i, self.time, &after).strayed.into_iter().map(move |flags| flags & fired[i])
        });
        let strayed = Vec::from_iter(strayed);
        let levels = |time, state: &State<'b>| {
            let inner = (0..events.len()).flat_map(|i| read(i, time, state).levels);
            inner.chain(system.event_levels(time, state)).collect()
        };
        let chosen = first_of(&[&strayed[..], fired].concat());
        (self.delay(&levels, &chosen), any(system.builder, strayed))
    }

    /// Whether an event has `fired` because its level leapt, and no switch tells how that leap moves.
    pub fn leaps_unseen(&self, fired: &[Value<'b>]) -> Value<'b> {
        let Self { system, interpolant, clear, time, .. } = *self;
        let at = |time| interpolant.at(system, time);
        let events = system.equation.events.iter().zip(fired);
        let leaps = events.filter(|(event, _)| self.is_differentiated && event.hides_jumps).map(
            |(event, &fired)| {
                let held = system.read_level(event, (clear, &at(clear)), &|_, own| own).modes;
                let [first, before, past, last] =
                    [interpolant.start, clear, time, interpolant.start + interpolant.length].map(
                        |time| {
                            system
                                .read_level(event, (time, &at(time)), &|switch, _| held[switch])
                                .slope[0]
                        },
                    );
                fired
                    & (LEAP * ((before - first).abs() + (last - past).abs()))
                        .less((past - before).abs())
            },
        );
        any(system.builder, leaps)
    }

    /// Lets the event that has `fired` act. `levels` are those of all events before it does.
    fn after_event(&self, fired: &[Value<'b>], levels: &[Value<'b>]) -> Crossed<'b> {
        let Self { system, time, .. } = *self;
        let (delay, has_leapt) = self.event_delay(fired);
        let event_time = time + delay;
        let event_state = self.interpolant.at(system, event_time);
        let mut state = event_state.clone();
        for (event, &fired) in system.equation.events.iter().zip(fired) {
            if let Some(jump) = &event.jump {
                let act = || system.call(jump, &[&[event_time], &state]);
                state = branch(fired, act, || state.clone());
            }
        }

        let (fixed, switches) = (state.detached(), system.own_modes(time, &state));
        let slope = system.rate(time, &fixed, &switches).detached();
        let later = system.event_levels(time, &fixed);
        let speeds = slope_at(time.full_like(0.0), |passed| {
            system.event_levels(time + passed, &system.moved(&fixed, &scaled(&slope, passed)))
        });
        // A ball that bounces is a rounding error below the floor, and must not fall through it. So an event
        // stays armed if its jump has turned its level back, and so does one that has yet to act.
        let armed = (0..levels.len()).map(|i| {
            let is_waiting =
                self.modes.armed[i] & levels[i].less(0.0) & levels[i].at_most(later[i]);
            !later[i].less(0.0) | (is_waiting & !(fired[i] & (has_leapt | speeds[i].less(0.0))))
        });
        let modes = Modes::with_events(switches, armed.collect(), &later);

        if self.is_differentiated {
            // A switch that changes at the same instant has a delay of its own.
            let [before, after] =
                [&self.interpolant.at(system, time), &state].map(|x| self.strayed(x));
            let pending =
                self.pending(&state, zip(&before, &after, |before, after| before & after));
            let back = scaled(&system.rate(time, &fixed, &pending.0).detached(), -0.5 * delay);
            let slope = system.rate_in_chart(time + 0.5 * delay, (&state, &back), &pending.0);
            state = self.after_switches(&system.moved(&state, &scaled(&slope, -delay)), pending);
        }
        Crossed { state, modes, fired: fired.to_vec(), event_time, event_state }
    }
}
