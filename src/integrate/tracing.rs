//! From a typed rate, state and events to an [`Equation`].

use super::adaptive::{Equation, Function, Trigger};
use super::event::Event;
use super::space::Space;
use super::surfaces::{Pulses, Switches, hides_jumps};
use crate::array::{Array, Float};
use crate::error::{blaming, user_site, wrong_shape};
use crate::hi::{Floats, HiType, Layout, Linear, Lower, Rate};
use crate::hi::{converted, flatten, name_of, same_structure};
use crate::ir::{Problem, broadcast_shapes};
use crate::run::{Closure, Leaf, Purpose, apply};
use crate::sparsity::Input;
use crate::transform::{jvp, trace_function};
use crate::unit::Unit;

pub(super) type RateFunction<'f, X, E, T> = dyn Fn(&Array<E, T>, &X) -> Rate<X, T> + 'f;

/// Traces functions, and gathers what they capture.
struct Tracer {
    operation: &'static str,
    parameters: Vec<Leaf>,
}

impl Tracer {
    #[track_caller]
    fn trace<A: Lower>(&mut self, like: &A, f: impl FnOnce(&A) -> Vec<Leaf>) -> Function {
        let (Closure { program, captured }, _) =
            trace_function(self.operation, |x: &A| Floats(f(x)), &flatten(like).0);
        let position = |leaf: Leaf| {
            self.parameters.iter().position(|known| known.is(&leaf)).unwrap_or_else(|| {
                self.parameters.push(leaf);
                self.parameters.len() - 1
            })
        };
        Function { program, captured: captured.into_iter().map(position).collect() }
    }
}

/// The equation and its parameters. Its switches are sought only if it `locates_switches`.
#[track_caller]
pub(super) fn trace_equation<X: HiType, E: Float, T: Unit>(
    (operation, space): (&'static str, &Space<X>),
    rate: &RateFunction<X, E, T>,
    start: &X,
    events: &[Event<X, E, T>],
    locates_switches: bool,
) -> (Equation, Vec<Leaf>) {
    let (site, layout) = (user_site(), flatten(start).0);
    let (state, step) =
        (|| layout.zeros::<X>(), || Floats::of(&space.tangent.zeros::<X::Tangent>()));
    let point = (Array::<E, T>::zeros([]), state());
    let arrays_of = |x: &X| blaming(site, || layout.leaves_of(operation, x));
    let mut tracer = Tracer { operation, parameters: Vec::new() };

    let rate = tracer.trace(&point, |(t, x)| space.slope::<T>(&rate(t, x)).0);
    let mut triggers = Vec::new();
    for event in events {
        let level = tracer.trace(&point, |(t, x)| vec![(event.level)(t, x)]);
        let shape = &level.program[level.program.outputs[0]].shape;
        if !shape.is_empty() {
            let problem =
                "an event's level must be a scalar; take the `min`, or give several events";
            wrong_shape(operation, &[shape], problem);
        }
        let mut jump = None;
        if let Some(act) = &event.jump {
            jump = Some(tracer.trace(&point, |(t, x)| arrays_of(&act(t, x))));
        }
        let switches = Switches::find(&level.program, layout.types.len());
        let hides_jumps = hides_jumps(&level.program, switches.as_ref(), 1 + layout.types.len());
        triggers.push(Trigger { level, switches, hides_jumps, jump, records: event.records });
    }
    let switches =
        locates_switches.then(|| Switches::find(&rate.program, layout.types.len())).flatten();
    let equation = Equation {
        tangent: space.tangent.types.clone(),
        hides_jumps: locates_switches
            && hides_jumps(&rate.program, switches.as_ref(), 1 + layout.types.len()),
        switches,
        pulses: Pulses::find(&rate.program, layout.types.len()),
        rate,
        retract: tracer.trace(&(state(), step()), |(x, step)| arrays_of(&space.moved(x, step))),
        local: tracer.trace(&(state(), state()), |(x, y)| flatten(&x.local(y)).1),
        transport: tracer
            .trace(&(state(), state(), step()), |(x, y, slope)| space.seen_from(x, y, slope).0),
        sizes: tracer.trace(&state(), |x| sizes(x).0),
        events: triggers,
    };
    (equation, tracer.parameters)
}

/// How fast the tangent moves as all floats of `x` grow in proportion: `x` itself for an array, and 1
/// for a quantity whose steps are logarithms.
fn sizes<X: HiType>(x: &X) -> Floats {
    Floats::of(&jvp(|grown| x.local(&grown.within(x)), &Floats::of(x), &Floats::of(x)).1)
}

/// The arrays of an `absolute` tolerance for tangents of this layout. Using them is an error unless they are above 0.
#[track_caller]
pub(super) fn absolute_tolerance<V: Linear>(
    operation: &'static str,
    tangent: &Layout<V::Meta>,
    absolute: &V,
) -> Vec<Leaf> {
    let given = flatten(absolute).0.types;
    same_structure(operation, "array count", &tangent.types.len(), &given.len());
    for (position, (ty, given)) in tangent.types.iter().zip(&given).enumerate() {
        if broadcast_shapes(&ty.shape, &given.shape).as_ref() != Some(&ty.shape) {
            let name = name_of(absolute, position).map(|name| format!("; see {name}"));
            let problem = "each absolute tolerance must broadcast to its array of the state";
            let problem = format!("{problem}{}", name.unwrap_or_default());
            wrong_shape(operation, &[&ty.shape, &given.shape], problem);
        }
    }
    apply(&converted(tangent, absolute), |_, arrays| {
        let problem = Problem::Stated("needs absolute tolerances above 0");
        arrays.iter().map(|&x| x.check(operation, problem, !(-x).less(0.0), None)).collect()
    })
}

/// What the search for a Jacobian's pattern may know of a parameter. Indices and masks that a trace has
/// made from constants are computed for it.
#[track_caller]
pub(super) fn known_of(parameter: &Leaf) -> Input {
    if !parameter.is_traced() {
        return Input::Known(parameter.clone());
    }
    let value = || parameter.read(Purpose::Compute, user_site(), Clone::clone).ok();
    let data = (!parameter.dtype().is_float()).then(value).flatten();
    data.map_or(Input::Unknown, |data| Input::Known(Leaf::from_data(parameter.shape(), data)))
}
