//! A differential equation as programs, with the types and units of its state set aside.

use crate::integrate::bundle::{Bundle, bundle};
use crate::integrate::surfaces::{Pulses, Reading, Switches};
use crate::integrate::vector::{Vector, zip};
use crate::ir::{Builder, Program, Type, Value};

/// All the arrays of a state, floats or not.
pub(super) type State<'b> = Vec<Value<'b>>;

/// A traced closure. Its program takes its arguments, then the parameters that it has `captured`.
pub(in crate::integrate) struct Function {
    pub program: Program,
    pub captured: Vec<usize>,
}

pub(in crate::integrate) struct Equation {
    /// The types of the arrays of a [`Vector`].
    pub tangent: Vec<Type>,
    /// `(time, state) → slope`.
    pub rate: Function,
    /// Those of the rate, if it has any that are to be located.
    pub switches: Option<Switches>,
    /// Whether it may also jump while those are held.
    pub hides_jumps: bool,
    pub pulses: Option<Pulses>,
    /// `(state, step) → state`.
    pub retract: Function,
    /// `(origin, state) → step`.
    pub local: Function,
    /// `(origin, state, slope) → slope`: how fast `local(origin, state)` changes.
    pub transport: Function,
    /// `state → step`: the size of each number, in the coordinates of the tangent.
    pub sizes: Function,
    pub events: Vec<Trigger>,
}

/// An event, which fires when its scalar level falls below zero.
pub(in crate::integrate) struct Trigger {
    /// `(time, state) → level`.
    pub level: Function,
    /// Those of the level, which may jump across zero.
    pub switches: Option<Switches>,
    pub hides_jumps: bool,
    /// `(time, state) → state`. Without one, the event ends the run.
    pub jump: Option<Function>,
    /// How many occurrences to keep.
    pub records: usize,
}

impl Equation {
    /// Whether there is anything to locate.
    pub fn is_hybrid(&self) -> bool {
        self.switches.is_some() || !self.events.is_empty()
    }

    /// Whether a solution can be caught on a surface. A continuous rate never points at one from both sides.
    pub fn may_chatter(&self) -> bool {
        self.switches.as_ref().is_some_and(|all| !all.is_continuous) || !self.events.is_empty()
    }
}

bundle! {
    /// The side of each surface that the solution is on. It is held fixed during a step.
    pub(super) struct Modes<'b> {
        pub switches: Vec<Value<'b>>,
        /// For each event, whether it will fire when its level falls below its threshold.
        pub armed: Vec<Value<'b>>,
        /// Zero, or the level at the last crossing if that was a rounding error below zero.
        pub thresholds: Vec<Value<'b>>,
    }
}

/// An equation, with values for its parameters.
#[derive(Clone, Copy)]
pub(super) struct System<'a, 'b> {
    pub builder: &'b Builder,
    pub equation: &'a Equation,
    pub parameters: &'a [Value<'b>],
}

impl<'b> System<'_, 'b> {
    fn operands(self, function: &Function, arguments: &[&[Value<'b>]]) -> Vec<Value<'b>> {
        let captured = function.captured.iter().map(|&position| self.parameters[position]);
        arguments.concat().into_iter().chain(captured).collect()
    }

    pub fn call(self, function: &Function, arguments: &[&[Value<'b>]]) -> Vec<Value<'b>> {
        function.program.inline(self.builder, &self.operands(function, arguments))
    }

    /// Runs the rate. `choose` gets the number of each switch and the mode that its level calls for, and
    /// returns the mode to use.
    pub fn read(
        self,
        time: Value<'b>,
        state: &[Value<'b>],
        choose: &dyn Fn(usize, Value<'b>) -> Value<'b>,
    ) -> Reading<'b> {
        let Equation { rate, switches, .. } = self.equation;
        let operands = self.operands(rate, &[&[time], state]);
        Reading::of(&rate.program, switches.as_ref(), &operands, choose)
    }

    /// The slope, with the switches held in these `modes`.
    pub fn rate(self, time: Value<'b>, state: &[Value<'b>], modes: &[Value<'b>]) -> Vector<'b> {
        self.read(time, state, &|switch, _| modes[switch]).slope
    }

    /// The modes that the rate's switches have by themselves.
    pub fn own_modes(self, time: Value<'b>, state: &[Value<'b>]) -> Vec<Value<'b>> {
        self.read(time, state, &|_, own| own).modes.detached()
    }

    /// All the inputs of the rate.
    pub fn inputs(self, time: Value<'b>, state: &State<'b>) -> Vec<Value<'b>> {
        self.operands(&self.equation.rate, &[&[time], state])
    }

    pub fn event_levels(self, time: Value<'b>, state: &[Value<'b>]) -> Vec<Value<'b>> {
        let level = |event: &Trigger| self.call(&event.level, &[&[time], state])[0];
        self.equation.events.iter().map(level).collect()
    }

    /// The level of an `event` and its switches, as in [`read`](Self::read).
    pub fn read_level(
        self,
        event: &Trigger,
        (time, state): (Value<'b>, &[Value<'b>]),
        choose: &dyn Fn(usize, Value<'b>) -> Value<'b>,
    ) -> Reading<'b> {
        let operands = self.operands(&event.level, &[&[time], state]);
        Reading::of(&event.level.program, event.switches.as_ref(), &operands, choose)
    }

    pub fn moved(self, state: &[Value<'b>], step: &[Value<'b>]) -> State<'b> {
        self.call(&self.equation.retract, &[state, step])
    }

    /// A `slope` at `state`, in the chart around `origin`.
    pub fn transported(
        self,
        origin: &[Value<'b>],
        state: &[Value<'b>],
        slope: &[Value<'b>],
    ) -> Vector<'b> {
        self.call(&self.equation.transport, &[origin, state, slope])
    }

    /// The slope one `step` from `origin`, in the chart around `origin`.
    pub fn rate_in_chart(
        self,
        time: Value<'b>,
        (origin, step): (&[Value<'b>], &[Value<'b>]),
        modes: &[Value<'b>],
    ) -> Vector<'b> {
        let state = self.moved(origin, step);
        self.transported(origin, &state, &self.rate(time, &state, modes))
    }

    /// A step of zero, whose tangent is that of `state` in the state's own chart.
    pub fn in_own_chart(self, state: &State<'b>) -> Vector<'b> {
        self.call(&self.equation.local, &[&state.detached(), state])
    }

    /// The magnitude of each number of the state. It has no derivative.
    pub fn sizes(self, state: &State<'b>) -> Vector<'b> {
        let sizes = self.call(&self.equation.sizes, &[&state.detached()]);
        sizes.detached().each(&mut Value::abs)
    }

    /// The greater of the sizes at two states.
    pub fn greater_sizes(self, first: &State<'b>, second: &State<'b>) -> Vector<'b> {
        zip(&self.sizes(first), &self.sizes(second), Value::maximum)
    }

    pub fn filled(self, number: f64) -> Vector<'b> {
        self.equation.tangent.iter().map(|ty| self.builder.full(ty, number)).collect()
    }
}
