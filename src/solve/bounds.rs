//! Lower and upper bounds on parameters.
//!
//! They are kept as numbers of the point, not of a step, so a parameter lands on its bound exactly and the
//! function is never evaluated beyond it.

use super::space::{flat, refuse};
use super::staged::filled;
use super::unknowns::Unknowns;
use crate::compile::simplify;
use crate::error::{Error, blaming, fail};
use crate::hi::{Floats, HiType, Lower, flatten, leaf_names, with_starts};
use crate::ir::{Combine, Indexing, Primitive, Problem, Program, Step, Value};
use crate::ir::{broadcast_shapes, kept};
use crate::run::{Closure, Leaf, apply};
use crate::transform::{jvp, trace_function};
use std::rc::Rc;

const NAME: &str = "bounds";

/// What the user asked for.
pub(super) struct Bound<'a, X> {
    pub select: Rc<dyn Fn(&X) -> Leaf + 'a>,
    pub lower: Leaf,
    pub upper: Leaf,
}

impl<X> Clone for Bound<'_, X> {
    fn clone(&self) -> Self {
        Self { select: self.select.clone(), lower: self.lower.clone(), upper: self.upper.clone() }
    }
}

/// The methods of a solver that has a list of `bounds`.
macro_rules! bound_settings {
    ($life:lifetime) => {
        /// Keeps the parameters that `select` returns between `lower` and `upper`, which broadcast to
        /// them. It may return a field, or some elements of one. A start outside is moved to the bound.
        pub fn bounds<E: crate::array::Float, V: Unit>(
            mut self,
            select: impl Fn(&X) -> crate::array::Array<E, V> + $life,
            lower: impl crate::array::InUnit<E, V>,
            upper: impl crate::array::InUnit<E, V>,
        ) -> Self {
            let select = std::rc::Rc::new(move |x: &X| select(x).leaf().clone());
            let (lower, upper) = (lower.to_leaf(E::DTYPE), upper.to_leaf(E::DTYPE));
            self.bounds.push(crate::solve::bounds::Bound { select, lower, upper });
            self
        }

        /// [`bounds`](Self::bounds) with no upper one.
        pub fn at_least<E: crate::array::Float, V: Unit>(
            self,
            select: impl Fn(&X) -> crate::array::Array<E, V> + $life,
            lower: impl crate::array::InUnit<E, V>,
        ) -> Self {
            self.bounds(select, lower, crate::solve::bounds::constant::<E, V>(f64::INFINITY))
        }

        /// [`bounds`](Self::bounds) with no lower one.
        pub fn at_most<E: crate::array::Float, V: Unit>(
            self,
            select: impl Fn(&X) -> crate::array::Array<E, V> + $life,
            upper: impl crate::array::InUnit<E, V>,
        ) -> Self {
            self.bounds(select, crate::solve::bounds::constant::<E, V>(f64::NEG_INFINITY), upper)
        }
    };
}
pub(super) use bound_settings;

pub(super) fn constant<E: crate::array::Float, V: crate::unit::Unit>(
    value: f64,
) -> crate::array::Array<E, V> {
    crate::array::Array::from_leaf(Leaf::filled(&crate::ir::Type::new(E::DTYPE, &[]), value))
}

/// The bounds of each array that has some.
#[derive(Clone, Default)]
pub(super) struct Bounds(Vec<Interval>);

#[derive(Clone)]
struct Interval {
    /// The position of the array in a point, and that of the array in a step that moves it.
    places: [usize; 2],
    /// The lower bounds, the upper bounds, and where a positive step lowers the parameter.
    arrays: [Leaf; 3],
}

/// Whether a coordinate can go no lower, and whether it can go no higher.
pub(super) type Blocked = [bool; 2];

/// Whether a loss with this `slope` presses a coordinate against its bound.
pub(super) fn is_pressed([down, up]: Blocked, slope: f64) -> bool {
    (down && (up || slope > 0.0)) || (up && slope < 0.0)
}

impl Bounds {
    pub fn new<X: HiType>(bounds: &[Bound<X>], typed: &X, start: &Unknowns) -> Self {
        if bounds.is_empty() {
            return Self::default();
        }
        let layout = flatten(typed).0;
        let selections = bounds.iter().map(|Bound { select, lower, upper }| {
            let select = |x: &X| Floats(vec![select(x)]);
            (trace_function(NAME, select, &layout).0, [lower, upper])
        });
        let selections = Vec::from_iter(selections);
        blaming(start.space.at, || Self::of(&selections, start, &leaf_names(typed)))
    }

    fn of(selections: &[(Closure, [&Leaf; 2])], start: &Unknowns, names: &[String]) -> Self {
        let mut limits = vec![None::<[Leaf; 2]>; start.arrays.len()];
        for (selection, given) in selections {
            for (place, [lower, upper]) in placed(selection, *given, start) {
                limits[place] = Some(match &limits[place] {
                    None => [lower, upper],
                    Some([low, high]) => {
                        let both = apply([low, high, &lower, &upper], |_, x| {
                            vec![x[0].maximum(x[2]), x[1].minimum(x[3])]
                        });
                        [0, 1].map(|i| both[i].clone())
                    }
                });
            }
        }
        let ones = Floats(filled(&start.space.step.types, 1.0));
        let interval = |(place, limits): (usize, Option<[Leaf; 2]>)| {
            let [lower, upper] = uncrossed(limits?, &names[place], start);
            let places = [place, mover(start, place, &names[place])];
            let slope = jvp(|x: &Unknowns| Floats(vec![x.arrays[place].clone()]), start, &ones).1;
            let is_reversed = apply(&slope.0, |_, slope| vec![slope[0].less(0.0)]).remove(0);
            Some(Interval { places, arrays: [lower, upper, is_reversed] })
        };
        Self(limits.into_iter().enumerate().filter_map(interval).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Replaces each bounded array of `x` by `f` of it and of its lower and upper bounds.
    fn map(&self, mut x: Unknowns, f: impl for<'b> Fn([Value<'b>; 3]) -> Value<'b>) -> Unknowns {
        for Interval { places: [place, _], arrays: [lower, upper, _] } in &self.0 {
            let operands = [&x.arrays[*place], lower, upper];
            x.arrays[*place] = apply(operands, |_, x| vec![f([x[0], x[1], x[2]])]).remove(0);
        }
        x
    }

    /// The nearest point within the bounds. A parameter that is at a bound has the bound's derivative.
    pub fn project(&self, x: Unknowns) -> Unknowns {
        self.map(x, |[x, lower, upper]| {
            x.unless(x.at_most(lower), lower).unless(upper.at_most(x), upper)
        })
    }

    /// A point just inside the bounds, where the slope of a square root is finite.
    pub fn interior(&self, x: Unknowns) -> Unknowns {
        self.map(x, |[x, lower, upper]| {
            let epsilon = x.dtype().epsilon();
            let margin =
                (4.0 * epsilon * x.abs()).maximum(epsilon.powi(4)).minimum(0.5 * (upper - lower));
            x.unless(x.at_most(lower), x + margin).unless(upper.at_most(x), x - margin)
        })
    }

    /// Two steps: one is 1 for the coordinates that can go no lower, and the other for those that can go no
    /// higher. The rest is 0.
    pub fn sides(&self, x: &Unknowns) -> [Floats; 2] {
        let mut sides = [x.zero_tangent(), x.zero_tangent()];
        for &Interval { places: [place, step], ref arrays } in &self.0 {
            let ty = &x.space.step.types[step];
            let flags = apply(arrays.iter().chain([&x.arrays[place]]), |_, values| {
                let (low, high) = (values[3].at_most(values[0]), values[1].at_most(values[3]));
                let flags = [low.unless(values[2], high), high.unless(values[2], low)];
                flags.map(|flags| flags.cast(ty.dtype).reshape(&ty.shape)).into()
            });
            sides.iter_mut().zip(flags).for_each(|(side, flags)| side.0[step] = flags);
        }
        sides
    }

    /// The same on the host. It is empty if there are no bounds.
    pub fn blocked(&self, x: &Unknowns) -> Vec<Blocked> {
        if self.is_empty() {
            return Vec::new();
        }
        let [down, up] = self.sides(x).map(|side| flat(&side, x.space.at));
        down.into_iter().zip(up).map(|(down, up)| [down != 0.0, up != 0.0]).collect()
    }

    /// Whether each coordinate is at a bound.
    pub fn touched(&self, x: &Unknowns) -> Vec<bool> {
        let mut touched = Vec::from_iter(self.blocked(x).iter().map(|sides| sides.contains(&true)));
        touched.resize(x.len(), false);
        touched
    }
}

/// For each array of the point that a `selection` reads: its position, and the `given` bounds in their places.
fn placed(selection: &Closure, given: [&Leaf; 2], start: &Unknowns) -> Vec<(usize, [Leaf; 2])> {
    let (Closure { program, captured }, count, at) =
        (selection, start.arrays.len(), start.space.at);
    let varies = program.dependents(&Vec::from_iter((0..program.inputs.len()).map(|i| i < count)));
    let only_picks = |step: &Step| match &step.primitive {
        _ if !varies[step.outputs[0].index()] => true,
        Primitive::Gather(_) => !varies[step.inputs[1].index()],
        Primitive::Concat { .. } => step.inputs.iter().all(|var| varies[var.index()]),
        other => other.is_view(),
    };
    if !(varies[program.outputs[0].index()] && program.steps.iter().all(only_picks)) {
        let problem = "needs a function that returns parameters as they are: a field, or some \
                       elements of one; to bound anything else, make it a parameter";
        refuse(NAME, at, problem);
    }
    let selected = &program[program.outputs[0]];
    for shape in given.map(Leaf::shape) {
        if broadcast_shapes(&selected.shape, shape).as_ref() != Some(&selected.shape) {
            let (shapes, problem) = (
                vec![selected.shape.to_vec(), shape.to_vec()],
                "each bound must broadcast to its parameters".into(),
            );
            fail(Error::Shape { operation: NAME, shapes, problem, at });
        }
    }
    let is_read = program.pruned_after(0).1;
    let (places, types) =
        (kept(&Vec::from_iter(0..count), &is_read), kept(&start.space.point, &is_read));
    // The selection, applied to each element's position, says where its bounds belong.
    let arrays = apply(given.into_iter().chain(captured), |builder, values| {
        let all = builder.iota(types.iter().map(|ty| ty.len()).sum());
        let mut inputs = Vec::from_iter(start.space.point.iter().map(|ty| builder.full(ty, 0.0)));
        for (&place, (first, ty)) in places.iter().zip(with_starts(&types)) {
            inputs[place] = all.narrow(0, first, ty.len()).reshape(&ty.shape);
        }
        inputs.extend(&values[2..]);
        let positions = program.inline(builder, &inputs)[0].reshape(&[selected.len()]);
        let sides =
            [(values[0], f64::NEG_INFINITY), (values[1], f64::INFINITY)].map(|(bound, none)| {
                let updates = bound.broadcast(&selected.shape).reshape(&[selected.len()]);
                let unbounded = builder.scalar(selected.dtype, none).broadcast(&all.shape());
                unbounded.update(Indexing::along(0), Combine::Replace, updates, positions)
            });
        let parts = with_starts(&types).flat_map(|(first, ty)| {
            sides.map(|side| side.narrow(0, first, ty.len()).reshape(&ty.shape))
        });
        parts.collect()
    });
    places
        .into_iter()
        .zip(arrays.chunks(2).map(|pair| [pair[0].clone(), pair[1].clone()]))
        .collect()
}

/// The same bounds, but it is an error if they cross.
fn uncrossed([lower, upper]: [Leaf; 2], name: &str, start: &Unknowns) -> [Leaf; 2] {
    let at = start.space.at;
    if lower.is_traced() || upper.is_traced() {
        let checked = apply([&lower, &upper], |_, x| {
            let problem = Problem::Stated("got bounds that cross, or a NaN for one");
            vec![x[0].check(NAME, problem, !x[0].at_most(x[1]), None)]
        });
        return [checked[0].clone(), upper];
    }
    let [lows, highs] = [&lower, &upper].map(|side| flat(&Floats(vec![side.clone()]), at));
    let crosses =
        |(low, high): &(f64, f64)| low.partial_cmp(high).is_none_or(|order| order.is_gt());
    if let Some((low, high)) = lows.into_iter().zip(highs).find(crosses) {
        let name = quoted(name);
        refuse(NAME, at, format!("got bounds that cross: {name} would be from {low} up to {high}"));
    }
    [lower, upper]
}

/// The position of the array of a step whose elements each move one element of the point's array at `place`.
fn mover(start: &Unknowns, place: usize, name: &str) -> usize {
    let (retract, count) = (&start.space.retract.program, start.arrays.len());
    let output = [retract.outputs[place]];
    let program =
        simplify(&Program::extract(&retract.types, &retract.inputs, &retract.steps, &output));
    let varies = program.dependents(&Vec::from_iter((0..program.inputs.len()).map(|i| i >= count)));
    let keeps_elements_apart = |step: &Step| {
        let is_identity = matches!(step.primitive, Primitive::Mark(_) | Primitive::Reshape(_));
        !varies[step.outputs[0].index()] || step.primitive.is_elementwise() || is_identity
    };
    let is_read = program.pruned_after(0).1;
    let movers = kept(&Vec::from_iter(0..start.space.step.types.len()), &is_read[count..]);
    match movers[..] {
        [mover] if program.steps.iter().all(keeps_elements_apart) => mover,
        _ => {
            let problem = format!(
                "cannot bound {}, since a step does not move each of its numbers by itself; \
                 make it an array of its own",
                quoted(name)
            );
            refuse(NAME, start.space.at, problem)
        }
    }
}

fn quoted(name: &str) -> String {
    if name.contains(char::is_alphabetic) { format!("`{name}`") } else { "a parameter".into() }
}

impl Lower for Bounds {
    type Meta = Vec<[usize; 2]>;

    fn lower(&self, leaves: &mut Vec<Leaf>) -> Self::Meta {
        leaves.extend(self.0.iter().flat_map(|interval| interval.arrays.clone()));
        self.0.iter().map(|interval| interval.places).collect()
    }

    fn raise(places: &Self::Meta, leaves: &mut impl Iterator<Item = Leaf>) -> Self {
        let interval = |&places: &[usize; 2]| Interval {
            places,
            arrays: std::array::from_fn(|_| leaves.next().expect("three arrays")),
        };
        Self(places.iter().map(interval).collect())
    }
}
