//! Loops and branches over structs of IR values, whose bodies are ordinary closures.
//!
//! A body is first built in the enclosing builder. Its steps are then copied into a program of their own,
//! which captures whatever they read from outside. The originals are dead code.

use crate::ir::{Builder, Loop, Program, Sweep, Value, kept};
use rustc_hash::FxHashSet;

/// Any structure of values.
pub(super) trait Bundle<'b>: Sized {
    /// The same structure, with `f` applied to each value in turn.
    fn each(&self, f: &mut dyn FnMut(Value<'b>) -> Value<'b>) -> Self;

    fn values(&self) -> Vec<Value<'b>> {
        let mut values = Vec::new();
        self.each(&mut |value| {
            values.push(value);
            value
        });
        values
    }

    /// The same structure around other values.
    fn with(&self, values: impl IntoIterator<Item = Value<'b>>) -> Self {
        let mut values = values.into_iter();
        self.each(&mut |_| values.next().expect("there is a value for each"))
    }

    /// A copy that has no derivative. Each of its values is a new variable.
    fn detached(&self) -> Self {
        self.each(&mut |value| value.stop_gradient(None))
    }

    /// `self`, or `other` where the scalar `condition` holds. The one not chosen adds nothing to a derivative.
    fn replaced_if(&self, condition: Value<'b>, other: &Self) -> Self {
        let pairs = self.values().into_iter().zip(other.values());
        self.with(pairs.map(|(x, y)| if x.var == y.var { x } else { x.unless(condition, y) }))
    }
}

impl<'b> Bundle<'b> for Value<'b> {
    fn each(&self, f: &mut dyn FnMut(Value<'b>) -> Value<'b>) -> Self {
        f(*self)
    }
}

impl<'b, T: Bundle<'b>> Bundle<'b> for Vec<T> {
    fn each(&self, f: &mut dyn FnMut(Value<'b>) -> Value<'b>) -> Self {
        self.iter().map(|item| item.each(f)).collect()
    }
}

impl<'b, T: Bundle<'b>> Bundle<'b> for Option<T> {
    fn each(&self, f: &mut dyn FnMut(Value<'b>) -> Value<'b>) -> Self {
        self.as_ref().map(|item| item.each(f))
    }
}

impl<'b, A: Bundle<'b>, B: Bundle<'b>> Bundle<'b> for (A, B) {
    fn each(&self, f: &mut dyn FnMut(Value<'b>) -> Value<'b>) -> Self {
        (self.0.each(f), self.1.each(f))
    }
}

/// Declares a struct whose fields are bundles, and makes it one.
macro_rules! bundle {
    ($(#[$doc:meta])* $vis:vis struct $name:ident<$b:lifetime> {
        $($(#[$field_doc:meta])* $field_vis:vis $field:ident: $ty:ty,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone)]
        $vis struct $name<$b> {
            $($(#[$field_doc])* $field_vis $field: $ty,)*
        }

        impl<$b> Bundle<$b> for $name<$b> {
            fn each(&self, f: &mut dyn FnMut(Value<$b>) -> Value<$b>) -> Self {
                Self { $($field: self.$field.each(f),)* }
            }
        }
    };
}
pub(super) use bundle;

/// What a closure has built.
pub(super) struct Recording<'b, S> {
    pub result: S,
    /// From the arguments and the captured values, to the values of the result.
    pub program: Program,
    pub captured: Vec<Value<'b>>,
}

/// Runs `f`, and copies the steps that it adds. The `arguments` must be distinct variables.
pub(super) fn record<'b, S: Bundle<'b>>(
    builder: &'b Builder,
    arguments: &[Value<'b>],
    f: impl FnOnce() -> S,
) -> Recording<'b, S> {
    let (first_step, first_var) = (builder.steps().len(), builder.types().len());
    let result = f();
    let outputs = Vec::from_iter(result.values().iter().map(|value| value.var));
    let steps = &builder.steps()[first_step..];

    let mut inputs = Vec::from_iter(arguments.iter().map(|value| value.var));
    let mut seen = FxHashSet::from_iter(inputs.iter().copied());
    let read = steps.iter().flat_map(|step| &step.inputs).chain(&outputs);
    inputs.extend(read.filter(|var| var.index() < first_var && seen.insert(**var)));

    let program = Program::extract(&builder.types(), &inputs, steps, &outputs);
    let (program, used) = program.pruned_after(arguments.len());
    let captured = kept(&inputs, &used).split_off(arguments.len());
    Recording {
        result,
        program,
        captured: captured.iter().map(|&var| builder.value(var)).collect(),
    }
}

/// Applies `body` to the carry for as long as `goes_on` holds of it, and at `most` that many times.
pub(super) fn repeat_while<'b, C: Bundle<'b>>(
    builder: &'b Builder,
    most: Option<usize>,
    first: &C,
    goes_on: impl Fn(&C) -> Value<'b>,
    body: impl FnOnce(C) -> C,
) -> C {
    let sweep = most.map_or(Sweep::WHILE, |length| Sweep { length, ..Sweep::WHILE });
    let carries = [vec![goes_on(first)], first.values()].concat();
    let arguments = carries.detached();
    let Recording { program, captured, .. } = record(builder, &arguments, || {
        let next = body(first.with(arguments[1..].iter().copied()));
        (goes_on(&next), next)
    });
    let operands = Loop { carries: &carries, streams: &[], captured: &captured };
    let last = builder.scan(sweep, operands, |builder, step| program.inline(builder, &step.all()));
    first.with(last.into_iter().skip(1))
}

/// Folds `body` over the leading axis of `rows`. Returns the last carry, and the other results stacked.
pub(super) fn scan<'b, C: Bundle<'b>, R: Bundle<'b>, Y: Bundle<'b>>(
    builder: &'b Builder,
    sweep: Sweep,
    first: &C,
    rows: &R,
    body: impl FnOnce(C, R) -> (C, Y),
) -> (C, Y) {
    let row = rows.each(&mut |stack| builder.full(&stack.ty().row(), 0.0));
    let arguments = (first.detached(), row.detached());
    let Recording { result, program, captured } =
        record(builder, &arguments.values(), || body(arguments.0, arguments.1));
    let operands = Loop { carries: &first.values(), streams: &rows.values(), captured: &captured };
    result.with(builder.scan(sweep, operands, |builder, step| program.inline(builder, &step.all())))
}

/// `then()` if the scalar `condition` holds, and `otherwise()` if not. Only one of them runs.
pub(super) fn branch<'b, S: Bundle<'b>>(
    condition: Value<'b>,
    then: impl FnOnce() -> S,
    otherwise: impl FnOnce() -> S,
) -> S {
    let builder = condition.builder;
    let sides = [record(builder, &[], then), record(builder, &[], otherwise)];
    let captured = [&sides[0].captured[..], &sides[1].captured].concat();
    sides[0].result.with(builder.call(&[condition], &captured, |number, builder, x| {
        let (first, second) = x.split_at(sides[0].captured.len());
        sides[number].program.inline(builder, [first, second][number])
    }))
}
