//! What a run keeps track of if its equation has switches or events.

use super::bundle::{Bundle, bundle};
use super::crossing::Crossed;
use super::equation::{Modes, State, System};
use crate::ir::{DType, Value};

/// The first window in which crossings are sought, as a share of the first step.
const FIRST_WINDOW: f64 = 1.0 / 256.0;
/// A run chatters once it has made this many crossings without getting anywhere, and two more for each surface.
const MOST_IDLE_CROSSINGS: usize = 16;

bundle! {
    pub(super) struct Hybrid<'b> {
        pub modes: Modes<'b>,
        /// The length of the next window in which crossings are sought.
        pub window: Value<'b>,
        /// The number of crossings since the run last got anywhere.
        pub idle: Value<'b>,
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

    /// The log, with the event that has fired, if any.
    pub fn logged(&self, crossed: &Crossed<'b>) -> Vec<Log<'b>> {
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

    /// Takes note of an accepted step. Returns whether the run chatters.
    pub fn count_idle(&mut self, crosses: Value<'b>, is_idle: Value<'b>) -> Value<'b> {
        let modes = self.modes.switches.iter().chain(&self.modes.armed);
        let surfaces: usize = modes.map(|mode| mode.ty().len()).sum();
        self.idle = (self.idle + crosses.cast(DType::I32)).unless(!is_idle, 0.0);
        !self.idle.at_most((MOST_IDLE_CROSSINGS + 2 * surfaces) as f64)
    }
}
