//! Jumps that no switch can hold: those in a loop, a primitive, host code or a function that communicates.
//!
//! They are found by the function's values alone. The [decision](super::decisions) behind one then tells how it moves.
//! There may be none to see, or several, so that is put to a test: after a nudge to the inputs, the whole jump must be
//! where the decision says.

use super::decisions::deciding_level;
use super::liveness::{data, live, tests_finiteness};
use super::switches::{Kind, Switches};
use crate::integrate::bundle::{Bundle, bundle, record, repeat_while};
use crate::integrate::tangents::Directions;
use crate::integrate::vector::{Vector, finite_or, random_weights, zip};
use crate::ir::{Compare, Mark, Named, Primitive, Program, Reduction, Role, Value};

/// An interval is split at this share. A function may have the mean of its ends halfway, as `sign` does.
const SPLIT: f64 = 0.414;
/// Enough splits to narrow an interval to its rounding error.
const MOST_SPLITS: usize = 72;
/// The most large jumps that are told apart within one interval.
const MOST_NEIGHBOURS: usize = 16;
/// The sides of a jump are the range times the rounding error to this power away from it. On the surface itself a
/// function may have a third value, as `sign` has.
const BLUR_EXPONENT: f64 = 0.7;
/// They are no further than this share of the interval that was searched.
const MOST_BLUR: f64 = 0.01;
/// A jump of up to this many times the least that counts may be the noise of an iteration inside the function.
const NOISE: f64 = 1000.0;
/// Rounding may shift a jump by this many ε of its place, and of the range.
const ROUNDINGS: f64 = 16.0;
/// A nudge that would shift a jump by more than this share of the range is beyond what its level can foretell.
const LONGEST_SHIFT: f64 = 0.125;

/// How a value may change with the arguments, while the switches are held.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Course {
    Fixed,
    Continuous,
    /// It may also stay equal to another for a while, as a maximum does to an operand.
    Level,
    Jumps,
}

/// Whether a `function` may jump while its `switches` are held, as its first inputs change. There are `arguments` of those.
pub(in crate::integrate) fn hides_jumps(
    function: &Program,
    switches: Option<&Switches>,
    arguments: usize,
) -> bool {
    let program = switches.map_or(function, |switches| &switches.program);
    let (mut courses, origins) = (vec![Course::Fixed; program.types.len()], program.origins());
    let floats = program.inputs[..arguments].iter().filter(|&&var| program[var].dtype.is_float());
    floats.for_each(|var| courses[var.index()] = Course::Continuous);
    let is_live = live(program);
    for step in program.steps.iter().filter(|step| step.outputs.iter().any(|y| is_live[y.index()]))
    {
        let operands = data(step).iter().map(|var| courses[var.index()]);
        let greatest = operands.max().unwrap_or(Course::Fixed);
        let is_held = switches.is_some_and(|switches| switches.holds(step));
        let course = match &step.primitive {
            _ if greatest == Course::Fixed || tests_finiteness(&origins, step) => Course::Fixed,
            _ if is_held => greatest,
            Primitive::Compare(Compare::Equal) if greatest == Course::Level => Course::Jumps,
            Primitive::Reduce(Reduction::Max | Reduction::Min, _) => greatest.max(Course::Level),
            other if Kind::of(other).is_some_and(Kind::is_kink) => greatest.max(Course::Level),
            other if may_jump(other) => Course::Jumps,
            _ => greatest,
        };
        let is_kept = |var| program[var].dtype.is_float() || course == Course::Jumps;
        step.outputs
            .iter()
            .filter(|&&var| is_kept(var))
            .for_each(|var| courses[var.index()] = course);
    }
    program.outputs.iter().any(|var| courses[var.index()] == Course::Jumps)
}

fn may_jump(primitive: &Primitive) -> bool {
    match primitive {
        Primitive::Argsort => true,
        Primitive::Host(host) => host.routine.is_none() && !primitive.communicates(),
        Primitive::Named(Named { role: Role::Custom(custom), .. }) if custom.is_continuous => false,
        Primitive::Named(Named { role: Role::Composite(..) | Role::Linalg(_), .. }) => false,
        other if let Some(kind) = Kind::of(other) => !kind.is_kink(),
        other => other.programs().iter().flat_map(|inner| &inner.steps).any(|step| {
            may_jump(&step.primitive) || step.primitive == Primitive::Compare(Compare::Equal)
        }),
    }
}

bundle! {
    /// A narrow interval around a jump.
    pub(in crate::integrate) struct Jump<'b> {
        pub before: Value<'b>,
        pub past: Value<'b>,
        /// Its height, in multiples of the least that counts.
        size: Value<'b>,
    }
}

impl<'b> Jump<'b> {
    /// The first large one in `f` between two points, or else any, if that is `wanted`. The points are part of a `range`,
    /// and `size` measures a change in `f`.
    pub fn first(
        wanted: Value<'b>,
        (from, to): (Value<'b>, Value<'b>),
        range: Value<'b>,
        f: &dyn Fn(Value<'b>) -> Vector<'b>,
        size: &dyn Fn(&Vector<'b>) -> Value<'b>,
    ) -> Self {
        let none = Self { before: to, past: to, size: to.full_like(0.0) };
        let search = |(last, _): (Self, Value<'b>)| {
            let jump = Self::any((from, last.before), range, f, size);
            (
                last.replaced_if(jump.is_large() | (jump.is_found() & !last.is_found()), &jump),
                jump.is_large(),
            )
        };
        repeat_while(from.builder, Some(MOST_NEIGHBOURS), &(none, wanted), |last| last.1, search)
            .0
            .detached()
    }

    /// The distance from a chord holds a good share of a jump, wherever that lies in its interval. For a continuous function it
    /// falls as the interval is split. So the search follows the part with the greater, for as long as that counts.
    fn any(
        (from, to): (Value<'b>, Value<'b>),
        range: Value<'b>,
        f: &dyn Fn(Value<'b>) -> Vector<'b>,
        size: &dyn Fn(&Vector<'b>) -> Value<'b>,
    ) -> Self {
        let middle = |a: Value<'b>, b: Value<'b>| a + SPLIT * (b - a);
        let interval = |(before, first): (_, &Vector<'b>), (past, last): (_, &Vector<'b>)| {
            let centre = f(middle(before, past));
            let chord = zip(first, last, |a, b| a + SPLIT * (b - a));
            let bend = zip(&chord, &centre, |chord, x| 2.0 * (chord - x));
            (Self { before, past, size: size(&bend) }, vec![first.clone(), centre, last.clone()])
        };
        let finest = from.dtype().epsilon() * (to - from).abs();
        let goes_on = |(jump, _): &(Self, Vec<Vector<'b>>)| {
            let centre = middle(jump.before, jump.past);
            let is_adjacent = centre.equal(jump.before) | centre.equal(jump.past);
            jump.is_found() & !is_adjacent & finest.less((jump.past - jump.before).abs())
        };
        let split = |(jump, values): (Self, Vec<Vector<'b>>)| {
            let centre = (middle(jump.before, jump.past), &values[1]);
            let first = interval((jump.before, &values[0]), centre);
            let second = interval(centre, (jump.past, &values[2]));
            first.replaced_if(first.0.size.less(second.0.size), &second)
        };
        let whole = interval((from, &f(from)), (to, &f(to)));
        let (jump, _) = repeat_while(from.builder, Some(MOST_SPLITS), &whole, goes_on, split);

        let blur = Self::blur(range).minimum(MOST_BLUR * (to - from).abs());
        let blur = blur.maximum(2.0 * from.dtype().epsilon() * jump.past.abs());
        let (way, behind) = ((to - from).sign(), (jump.before - from).abs());
        let before = from.unless(blur.less(behind), jump.before - way * blur);
        Self { before, past: jump.past + way * blur, size: jump.size }.detached()
    }

    /// A distance within which jumps in a `range` are not told apart.
    pub fn blur(range: Value<'b>) -> Value<'b> {
        range.dtype().epsilon().powf(BLUR_EXPONENT) * range.abs()
    }

    pub fn is_found(&self) -> Value<'b> {
        self.size.is_finite() & !self.size.at_most(1.0)
    }

    /// Whether it is too high to be noise, so that a derivative must account for it.
    pub fn is_large(&self) -> Value<'b> {
        self.is_found() & !self.size.at_most(NOISE)
    }
}

/// The inputs of a function on the two sides of a jump. The first input is the place.
pub(in crate::integrate) struct Shore<'a, 'b> {
    pub f: &'a dyn Fn(&[Value<'b>]) -> Vector<'b>,
    pub here: Vec<Value<'b>>,
    pub there: Vec<Value<'b>>,
    /// Whether the program will run with units. No decision is seen then, since their levels may differ in unit.
    pub with_units: bool,
}

impl<'b> Shore<'_, 'b> {
    /// By how much the function falls.
    pub fn height(&self) -> Vector<'b> {
        zip(&(self.f)(&self.here), &(self.f)(&self.there), |before, past| before - past)
    }

    /// That of the decision which differs between the inputs `here` and those on the far side.
    fn level(&self, here: &[Value<'b>]) -> Value<'b> {
        if self.with_units {
            return here[0].full_like(0.0);
        }
        let (builder, arguments) = (here[0].builder, self.here.detached());
        let recording = record(builder, &arguments, || (self.f)(&arguments));
        let captured = recording.captured.iter().map(|&x| (x, x));
        let inputs = here.iter().copied().zip(self.there.detached()).chain(captured);
        deciding_level(builder, &recording.program, &Vec::from_iter(inputs), here[0].dtype())
    }

    /// The delay for each unit by which the level rises, which is zero if no decision is seen. Also whether that
    /// foretells where the jump is once the inputs have had this `nudge`.
    ///
    /// `heading` is how much the inputs would change on the way across, at that pace, over a length like the range's.
    pub fn lag(
        &self,
        heading: &[Value<'b>],
        nudge: &[Value<'b>],
        size: &dyn Fn(&Vector<'b>) -> Value<'b>,
    ) -> (Value<'b>, Value<'b>) {
        let (here, range) = (self.here.detached(), heading[0]);
        let both =
            |a: Value<'b>, b: Value<'b>| Value::concat(&[a.insert_axis(0), b.insert_axis(0)], 0);
        let seeds = here.iter().copied().zip(zip(heading, nudge, both)).collect();
        let (_, rises) = Directions { builder: range.builder, count: 2, seeds }
            .push_detached(1, || self.level(&here));
        let (speed, rise) = (rises.row(0), rises.row(1));
        let speed = speed.unless(!rise.abs().less(LONGEST_SHIFT * speed.abs()), f64::INFINITY);
        let shift = finite_or(-rise / speed, rise.full_like(0.0));

        let epsilon = range.dtype().epsilon();
        let margin = epsilon.powf(0.25) * shift.abs()
            + ROUNDINGS * epsilon * (1.0 + (here[0] / range).abs());
        let [before, past] =
            [(&self.here, shift - margin), (&self.there, shift + margin)].map(|(x, along)| {
                let moved = |i: usize| match x[i].dtype().is_float() {
                    true => x[i] + (nudge[i] + along.cast(x[i].dtype()) * heading[i]),
                    false => x[i],
                };
                (self.f)(&Vec::from_iter((0..x.len()).map(moved)))
            });
        let height = self.height();
        let miss = zip(&zip(&before, &past, |a, b| a - b), &height, |a, b| a - b);
        let is_foretold = size(&miss).at_most(0.25 + epsilon.powf(0.25) * size(&height));
        ((-range / speed).unless(!is_foretold, 0.0), is_foretold).detached()
    }

    /// Zero, with the derivative of the jump's place by the inputs. If it `is_large`, higher ones are NaN.
    pub fn delay(&self, lag: Value<'b>, is_large: Value<'b>) -> Value<'b> {
        let level = self.level(&self.here);
        let delay = ((level - level.detached()) * lag).unless(lag.equal(0.0), 0.0);
        delay.mark(Mark::Singular { order: 2 }, &[delay, is_large])
    }
}

/// A small change of each number of `x` that `moves`, with no pattern. `seed` picks the sequence. A zero is changed too,
/// unless the program will run `with_units`.
pub(in crate::integrate) fn nudge<'b>(
    x: Value<'b>,
    moves: Option<Value<'b>>,
    seed: usize,
    with_units: bool,
) -> Value<'b> {
    let Some(moves) = moves.filter(|_| x.dtype().is_float()) else { return x.full_like(0.0) };
    let (x, share) = (x.detached(), 2.0 * x.dtype().epsilon().sqrt());
    let weights = random_weights(x.builder, &x.ty(), seed);
    let change =
        if with_units { x * weights } else { (x * weights).unless(x.equal(0.0), weights.abs()) };
    (share * change).unless(!(moves & x.is_finite()), 0.0)
}
