//! The places where an integrand jumps. If one moves, the integral changes by the jump's height times the shift, just
//! as it does at an end.

use super::bisection::{Bisection, Tolerance};
use super::range::{Range, within_half};
use super::rules::Settings;
use super::walk::{CROSSINGS_PER_INTERVAL, Integrand, Stop};
use crate::custom::ScalarFunction;
use crate::hi::Floats;
use crate::integrate::bundle::{Bundle, branch, bundle, repeat_while, scan};
use crate::integrate::surfaces::{
    Jump, Shore, Switches, delay_of_root, first_of, hides_jumps, nudge,
};
use crate::integrate::trajectory::void_unless;
use crate::integrate::vector::{Vector, any, finite_or, flag, worst_ratio, zip};
use crate::ir::{Sweep, Value};
use crate::run::{Leaf, apply};

/// A hidden jump must be higher than this many rounding errors of the integrand.
const ROUNDINGS: f64 = 64.0;

pub(super) struct Jumps {
    switches: Option<Switches>,
    /// The ends and the scale.
    range: Vec<Leaf>,
    /// The arrays of the [`Crossings`] of switches that may move, and of the [`Hidden`] jumps, if there can be any.
    crossings: Vec<Leaf>,
    hidden: Vec<Leaf>,
    with_units: bool,
}

bundle! {
    struct Crossings<'b> {
        /// Whether none that matters is missing.
        is_complete: Value<'b>,
        count: Value<'b>,
        /// The points on each side, with a row for each crossing that there is room for.
        sides: (Value<'b>, Value<'b>),
    }
}

bundle! {
    /// Each has a row for each interval of the integral.
    struct Hidden<'b> {
        is_explained: Value<'b>,
        sides: (Value<'b>, Value<'b>),
        /// See [`Shore::lag`]. It is zero where there is no jump.
        lag: Value<'b>,
        is_large: Value<'b>,
    }
}

impl Jumps {
    /// `None` if the integrand can have none that moves.
    pub fn find(function: &ScalarFunction, settings: &Settings) -> Option<Self> {
        let (switches, room) = (Switches::find(&function.program, 0), settings.max_intervals);
        let parameters = [&[false], &function.is_parameter[..]].concat();
        let range = [&settings.ends.0[..], &settings.scale.0].concat();
        let with_units = settings.with_units;
        let mut jumps =
            Self { switches, range, crossings: Vec::new(), hidden: Vec::new(), with_units };
        if jumps.switches.as_ref().is_some_and(|switches| switches.depend_on(&parameters)) {
            jumps.crossings = apply(jumps.range.iter().chain(&function.captured), |_, x| {
                jumps.integrand(function, &x.to_vec().detached()).crossings(room).values()
            });
        }
        if hides_jumps(&function.program, jumps.switches.as_ref(), 1) {
            jumps.hidden = apply(jumps.range.iter().chain(&function.captured), |builder, x| {
                let x = x.to_vec().detached();
                let nudges = x[3..].iter().zip(&function.is_parameter).enumerate().map(
                    |(i, (&x, &moves))| nudge(x, moves.then(|| flag(builder, true)), i, with_units),
                );
                let bisection = Bisection {
                    integrand: jumps.integrand(function, &x),
                    pulses: None,
                    max_intervals: room,
                };
                bisection.hidden(settings.relative, &Vec::from_iter(nudges), with_units).values()
            });
        }
        (jumps.crossings.len() + jumps.hidden.len() > 0).then_some(jumps)
    }

    /// `operands` are the range, and what the `function` captures.
    fn integrand<'a, 'b>(
        &'a self,
        function: &'a ScalarFunction,
        operands: &'a [Value<'b>],
    ) -> Integrand<'a, 'b> {
        let (program, switches) = (&*function.program, self.switches.as_ref());
        Integrand { program, switches, range: Range::of(operands), captured: &operands[3..] }
    }

    /// The shift of each jump, which is zero but has derivatives, and its height in each array of the integrand.
    /// All have a leading axis.
    pub fn of(&self, function: &ScalarFunction) -> (Floats, Floats) {
        let operands = [&self.crossings, &self.hidden, &self.range, &function.captured];
        let mut shifts = apply(operands.into_iter().flatten(), |builder, x| {
            let (crossings, x) = x.split_at(self.crossings.len());
            let (hidden, x) = x.split_at(self.hidden.len());
            let (integrand, none, mut parts) =
                (self.integrand(function, x), Vector::new(), Vec::new());
            let sweep = |rows: Value| Sweep::new(rows.shape()[0], false);
            if let &[_, count, before, past] = crossings {
                let rows = ((before, past), before.positions(0).less(count));
                let (_, rows) =
                    scan(builder, sweep(before), &none, &rows, |none, (sides, is_found)| {
                        (none, zeros_unless(is_found, || integrand.across_switches(sides)))
                    });
                parts.push(rows.each(&mut |x| x.merge_with_next(0)));
            }
            if let &[is_explained, before, past, lag, is_large] = hidden {
                let rows = Hidden { is_explained, sides: (before, past), lag, is_large };
                let (_, rows) = scan(builder, sweep(lag), &none, &rows, |none, jump| {
                    (
                        none,
                        zeros_unless(!jump.lag.equal(0.0), || {
                            integrand.across_hidden(&jump, self.with_units)
                        }),
                    )
                });
                parts.push(rows);
            }
            parts
                .into_iter()
                .reduce(|a, b| zip(&a, &b, |a, b| Value::concat(&[a, b], 0)))
                .expect("it has some")
        });
        let heights = shifts.split_off(1);
        (Floats(shifts), Floats(heights))
    }

    /// A `derivative`, or NaN if it lacks the term of some jump.
    pub fn vouch_for(&self, derivative: &Floats) -> Floats {
        let flags = Vec::from_iter(self.crossings.first().into_iter().chain(self.hidden.first()));
        Floats(apply(flags.iter().copied().chain(&derivative.0), |builder, x| {
            let (flags, arrays) = x.split_at(flags.len());
            let is_sound = !any(builder, flags.iter().map(|&flags| !flags));
            arrays.iter().map(|&array| void_unless(is_sound, array)).collect()
        }))
    }
}

/// The result of `f`, which runs only if it `is_wanted`.
fn zeros_unless<'b>(is_wanted: Value<'b>, f: impl FnOnce() -> Vector<'b>) -> Vector<'b> {
    let types = std::cell::OnceCell::new();
    let then = || {
        let results = f();
        types.get_or_init(|| Value::types(&results));
        results
    };
    branch(is_wanted, then, || {
        types.get().into_iter().flatten().map(|ty| is_wanted.builder.full(ty, 0.0)).collect()
    })
}

impl<'b> Integrand<'_, 'b> {
    /// With `room` for this many. Where the integrand is continuous, a crossing matters only to higher derivatives, so
    /// those leave half of the room to the others.
    fn crossings(&self, room: usize) -> Crossings<'b> {
        let (builder, most) = (self.range.from.builder, CROSSINGS_PER_INTERVAL * room);
        let note = |(last, (found, has_jumped)): (Stop<'b>, (Crossings<'b>, Value<'b>))| {
            let stop = self.next_stop(&last, most);
            let [before, past] = [stop.before, stop.past].map(|position| self.point(position));
            let [from, to] = [before, past].map(|x| self.read(x, &|_, own| own).slope);
            let differs = |a: Value<'b>, b: Value<'b>| {
                (a.dtype().epsilon().sqrt() * (a.abs() + b.abs())).less((a - b).abs())
            };
            let is_jump = stop.is_crossing & any(builder, zip(&from, &to, differs));
            let is_kept = is_jump | (stop.is_crossing & found.count.less((room / 2) as f64));
            let slot = found.sides.0.positions(0).equal(found.count) & is_kept;
            let (count, has_jumped) =
                (found.count + is_kept.cast(found.count.dtype()), has_jumped | is_jump);
            let is_complete =
                count.at_most(room as f64) & (stop.crossings.less(most as f64) | !has_jumped);
            let sides = (found.sides.0.unless(slot, before), found.sides.1.unless(slot, past));
            (stop, (Crossings { is_complete, count, sides }, has_jumped))
        };
        let rows = self.range.middle().broadcast(&[room]);
        let none = Crossings {
            is_complete: flag(builder, true),
            count: builder.index(0),
            sides: (rows, rows),
        };
        let first = (self.first_stop(), (none, flag(builder, false)));
        let (_, (found, _)) = repeat_while(
            builder,
            None,
            &first,
            |(stop, (found, _))| !stop.is_last() & found.is_complete,
            note,
        );
        found
    }

    /// The shifts and the heights of two jumps between these points, since switches that coincide may move apart.
    fn across_switches(&self, (before, past): (Value<'b>, Value<'b>)) -> Vector<'b> {
        let (old, new) = (self.modes(before), self.modes(past));
        let strayed = self.held(past, &old).strayed;
        let first = first_of(&strayed);
        let rest = zip(&strayed, &first, |strayed, first| strayed & !first);
        let halfway = self.read(past, &|switch, own| rest[switch].select(old[switch], own)).modes;
        let shifts = [first, first_of(&rest)]
            .map(|chosen| delay_of_root(past, &|x| self.held(x, &old).levels, &chosen));
        let [from, to] = [(before + shifts[0], &old), (past + shifts[1], &new)]
            .map(|(x, modes)| self.held(x, modes).slope);
        let [up, on] =
            shifts.map(|shift| zip(&self.held(past + shift, &halfway).slope, &to, finite_or));
        let pair = |x: [Value<'b>; 2]| Value::concat(&x.map(|x| x.insert_axis(0)), 0);
        let heights = (0..from.len()).map(|i| pair([from[i] - up[i], on[i] - to[i]]));
        [pair(shifts)].into_iter().chain(heights).collect()
    }

    /// The shift and the heights of one.
    fn across_hidden(&self, jump: &Hidden<'b>, with_units: bool) -> Vector<'b> {
        let modes = self.modes(jump.sides.0);
        let f = |inputs: &[Value<'b>]| self.of_inputs(inputs, &modes);
        let [here, there] = [jump.sides.0, jump.sides.1].map(|x| [&[x], self.captured].concat());
        let shore = Shore { f: &f, here, there, with_units };
        [vec![shore.delay(jump.lag, jump.is_large)], shore.height()].concat()
    }

    /// Its value for a point and what it captures, in these `modes`.
    fn of_inputs(&self, inputs: &[Value<'b>], modes: &[Value<'b>]) -> Vector<'b> {
        Integrand { captured: &inputs[1..], ..*self }.held(inputs[0], modes).slope
    }
}

impl<'b> Bisection<'_, 'b> {
    /// Bisection closes in on each jump that matters, so an interval seldom has a second, and that is left unexplained.
    fn hidden(&self, relative: f64, nudges: &[Value<'b>], with_units: bool) -> Hidden<'b> {
        let (integrand, Range { from, to, scale }) = (self.integrand, self.integrand.range);
        let (builder, absolute) =
            (from.builder, self.zeros(&[]).iter().map(|zero| zero.value).collect());
        let relative = from.full_like(relative.max(from.dtype().epsilon().sqrt()));
        let intervals = self.run(None, &Tolerance { absolute, relative });
        let span = finite_or(to - from, scale * (to - from).sign());
        let tolerable = intervals
            .totals()
            .into_iter()
            .map(|total| total.magnitude * (relative / span.abs()).cast(total.value.dtype()));
        let tolerable = Vec::from_iter(tolerable);

        let search = |(centre, radius): (Value<'b>, Value<'b>)| {
            let [start, middle, end] = [centre - radius, centre, centre + radius]
                .map(|position| integrand.point(within_half(position, centre.less(0.0))));
            let modes = integrand.modes(middle);
            let along = |x| integrand.held(x, &modes).slope;
            let least = zip(&tolerable, &along(middle), |tolerable, y| {
                let least = tolerable + ROUNDINGS * y.dtype().epsilon() * y.abs();
                least.unless(least.equal(0.0), f64::INFINITY)
            });
            let size = |change: &Vector<'b>| worst_ratio(builder, &span.ty(), change, &least);
            let jump = Jump::first(flag(builder, true), (start, end), span, &along, &size);
            // With the modes of a point that is across a switch from it, a jump may not be the integrand's own.
            let is_own =
                jump.is_found() & !any(builder, integrand.held(jump.before, &modes).strayed);
            // A singularity at an end looks like one.
            let is_at_end =
                [from, to].map(|end| (jump.before - end).abs().at_most(4.0 * Jump::blur(span)));
            let is_own = is_own & !is_at_end[0] & !is_at_end[1];
            let explain = || {
                let f = |inputs: &[Value<'b>]| integrand.of_inputs(inputs, &modes);
                let [here, there] =
                    [jump.before, jump.past].map(|x| [&[x], integrand.captured].concat());
                let heading =
                    [vec![span], nudges.to_vec().each(&mut |x| x.full_like(0.0))].concat();
                Shore { f: &f, here, there, with_units }.lag(
                    &heading,
                    &[&[span.full_like(0.0)], nudges].concat(),
                    &size,
                )
            };
            let (lag, is_foretold) =
                branch(is_own, explain, || (span.full_like(0.0), flag(builder, true)));
            let is_large = jump.is_large();
            let has_room = is_own & is_large & ((jump.past - end) * span).less(0.0);
            let is_alone = !Jump::first(has_room, (jump.past, end), span, &along, &size).is_large();
            Hidden {
                is_explained: (is_foretold & is_alone) | !is_large,
                sides: (jump.before, jump.past),
                lag,
                is_large,
            }
        };
        let rows = (
            (intervals.centres, intervals.radii),
            intervals.radii.positions(0).less(intervals.count),
        );
        let sweep = Sweep::new(self.max_intervals, false);
        let unused = || Hidden {
            is_explained: flag(builder, true),
            sides: (integrand.range.middle(), integrand.range.middle()),
            lag: span.full_like(0.0),
            is_large: flag(builder, false),
        };
        scan(builder, sweep, &Vector::new(), &rows, |none, (interval, is_used)| {
            (none, branch(is_used, || search(interval), unused))
        })
        .1
    }
}
