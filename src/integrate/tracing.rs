//! From a typed rate, state and events to an [`Equation`].

use super::adaptive::{Equation, Function, Trigger};
use super::event::Event;
use super::space::Space;
use super::surfaces::{Pulses, Switches, hides_jumps};
use crate::array::{Array, Float};
use crate::error::{blaming, user_site, wrong_shape};
use crate::hi::{Floats, HiType, Layout, Linear, Lower, Rate};
use crate::hi::{converted, flatten, name_of, same_structure};
use crate::ir::{Problem, Type, broadcast_shapes};
use crate::run::{Arguments, Closure, Leaf, Purpose, apply, trace};
use crate::sparsity::Input;
use crate::transform::jvp;
use crate::unit::Unit;

pub(super) type RateFunction<'f, X, E, T> = dyn Fn(&Array<E, T>, &X) -> Rate<X, T> + 'f;

/// Traces functions, and gathers what they capture.
struct Tracer {
    operation: &'static str,
    parameters: Vec<Leaf>,
}

/// A function from the arrays of its arguments to those of its result.
type OnArrays<'f> = &'f dyn Fn(Arrays) -> Vec<Leaf>;
type Arrays = std::vec::IntoIter<Leaf>;

/// The functions of an [`Equation`], with their types set aside, so that users' crates compile little.
struct Functions<'f> {
    time: Type,
    state: &'f [Type],
    tangent: &'f [Type],
    rate: OnArrays<'f>,
    /// The level of the event with some number, and its jump.
    level: &'f dyn Fn(usize, Arrays) -> Vec<Leaf>,
    jump: &'f dyn Fn(usize, Arrays) -> Vec<Leaf>,
    /// For each event, whether it has a jump, and how many occurrences it records.
    events: Vec<(bool, usize)>,
    retract: OnArrays<'f>,
    local: OnArrays<'f>,
    transport: OnArrays<'f>,
    sizes: OnArrays<'f>,
}

impl Tracer {
    #[track_caller]
    fn trace(&mut self, arguments: &[&[Type]], f: OnArrays) -> Function {
        let traced = |leaves: Vec<Leaf>| (f(leaves.into_iter()), ());
        let (Closure { program, captured }, ()) =
            trace(self.operation, Arguments::Unknown, &arguments.concat(), traced);
        let position = |leaf: Leaf| {
            self.parameters.iter().position(|known| known.is(&leaf)).unwrap_or_else(|| {
                self.parameters.push(leaf);
                self.parameters.len() - 1
            })
        };
        Function { program, captured: captured.into_iter().map(position).collect() }
    }

    #[track_caller]
    fn equation(mut self, functions: Functions, locates_switches: bool) -> (Equation, Vec<Leaf>) {
        let Functions { state, tangent, .. } = functions;
        let step = &Vec::from_iter(tangent.iter().filter(|ty| ty.dtype.is_float()).cloned());
        let point = &[std::slice::from_ref(&functions.time), state];
        let (rate, mut events) = (self.trace(point, functions.rate), Vec::new());
        for (number, &(jumps, records)) in functions.events.iter().enumerate() {
            let level = self.trace(point, &|arrays| (functions.level)(number, arrays));
            let shape = &level.program[level.program.outputs[0]].shape;
            if !shape.is_empty() {
                let problem =
                    "an event's level must be a scalar; take the `min`, or give several events";
                wrong_shape(self.operation, &[shape], problem);
            }
            let jump = if jumps {
                Some(self.trace(point, &|arrays| (functions.jump)(number, arrays)))
            } else {
                None
            };
            let switches = Switches::find(&level.program, state.len());
            let hides_jumps = hides_jumps(&level.program, switches.as_ref(), 1 + state.len());
            events.push(Trigger { level, switches, hides_jumps, jump, records });
        }
        let switches =
            locates_switches.then(|| Switches::find(&rate.program, state.len())).flatten();
        let equation = Equation {
            tangent: tangent.to_vec(),
            hides_jumps: locates_switches
                && hides_jumps(&rate.program, switches.as_ref(), 1 + state.len()),
            switches,
            pulses: Pulses::of_rate(&rate.program, state.len()),
            rate,
            retract: self.trace(&[state, step], functions.retract),
            local: self.trace(&[state, state], functions.local),
            transport: self.trace(&[state, state, step], functions.transport),
            sizes: self.trace(&[state], functions.sizes),
            events,
        };
        (equation, self.parameters)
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
    let (time, state) =
        (|x: &mut Arrays| Array::<E, T>::raise(&(), x), |x: &mut Arrays| layout.raise::<X>(x));
    let arrays_of = |x: X| blaming(site, || layout.leaves_of(operation, &x));
    let functions = Functions {
        time: Type::new(E::DTYPE, &[]),
        state: &layout.types,
        tangent: &space.tangent.types,
        rate: &|mut x| space.slope::<T>(&rate(&time(&mut x), &state(&mut x))).0,
        level: &|number, mut x| vec![(events[number].level)(&time(&mut x), &state(&mut x))],
        jump: &|number, mut x| {
            let jump = events[number].jump.as_ref().expect("it has one");
            arrays_of(jump(&time(&mut x), &state(&mut x)))
        },
        events: events.iter().map(|event| (event.jump.is_some(), event.records)).collect(),
        retract: &|mut x| arrays_of(space.moved(&state(&mut x), &Floats(x.collect()))),
        local: &|mut x| flatten(&state(&mut x).local(&state(&mut x))).1,
        transport: &|mut x| space.seen_from(&state(&mut x), &state(&mut x), &Floats(x.collect())).0,
        sizes: &|mut x| sizes(&state(&mut x)).0,
    };
    Tracer { operation, parameters: Vec::new() }.equation(functions, locates_switches)
}

/// How fast the tangent moves as all floats of `x` grow in proportion: `x` itself for an array, and 1
/// for a quantity whose steps are logarithms.
fn sizes<X: HiType>(x: &X) -> Floats {
    Floats::of(&jvp(|grown| x.local(&grown.within(x)), Floats::of(x), &Floats::of(x)).1)
}

/// The arrays of an `absolute` tolerance for tangents of this layout. Using them is an error unless they are above 0.
#[track_caller]
pub(super) fn absolute_tolerance<V: Linear>(
    operation: &'static str,
    tangent: &Layout<V::Meta>,
    absolute: &V,
) -> Vec<Leaf> {
    check_broadcasts(operation, &tangent.types, &flatten(absolute).0.types, &|position| {
        name_of(absolute, position)
    });
    above_zero(operation, &converted(tangent, absolute))
}

#[track_caller]
fn check_broadcasts(
    operation: &'static str,
    tangent: &[Type],
    given: &[Type],
    name_of: &dyn Fn(usize) -> Option<String>,
) {
    same_structure(operation, "array count", &tangent.len(), &given.len());
    for (position, (ty, given)) in tangent.iter().zip(given).enumerate() {
        if broadcast_shapes(&ty.shape, &given.shape).as_ref() != Some(&ty.shape) {
            let name = name_of(position).map(|name| format!("; see {name}"));
            let problem = "each absolute tolerance must broadcast to its array of the state";
            let problem = format!("{problem}{}", name.unwrap_or_default());
            wrong_shape(operation, &[&ty.shape, &given.shape], problem);
        }
    }
}

#[track_caller]
fn above_zero(operation: &'static str, tolerances: &[Leaf]) -> Vec<Leaf> {
    apply(tolerances, |_, arrays| {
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
