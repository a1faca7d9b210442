//! The places where an integrand jumps. If one moves, the integral changes by the jump's height times the shift, just
//! as it does at an end.

use super::range::Range;
use super::rules::Settings;
use crate::custom::ScalarFunction;
use crate::hi::Floats;
use crate::integrate::adaptive::bundle::{Bundle, bundle, repeat_while, scan};
use crate::integrate::adaptive::crossing::{delay_of_root, first_of};
use crate::integrate::adaptive::switches::{Reading, Switches};
use crate::integrate::adaptive::vector::{any, finite_or, zip};
use crate::ir::{Sweep, Value};
use crate::run::{Leaf, apply};

/// Each half of the range is searched in this many cells.
const CELLS: usize = 128;
/// The first point of each half is at this position, and so beside its end.
const LEAST_POSITION: f64 = 1e-8;
const MOST_HALVINGS: usize = 64;
/// A jump takes more intervals than this, so an integral that has converged has no more jumps than there is room for.
const INTERVALS_FOR_EACH: usize = 4;

pub(super) struct Jumps {
    switches: Switches,
    /// The points just before and just past each crossing of a switch, and their number.
    crossings: Vec<Leaf>,
}

bundle! {
    struct Walk<'b> {
        at: Value<'b>,
        /// The next node of the grid.
        node: Value<'b>,
        before: Value<'b>,
        past: Value<'b>,
        count: Value<'b>,
    }
}

/// An integrand's switches, with what it captures.
struct Reader<'a, 'b>(&'a Switches, &'a [Value<'b>]);

impl<'b> Reader<'_, 'b> {
    fn read(&self, x: Value<'b>, choose: &dyn Fn(usize, Value<'b>) -> Value<'b>) -> Reading<'b> {
        self.0.read(x.builder, &[&[x], self.1].concat(), choose)
    }

    fn modes(&self, x: Value<'b>) -> Vec<Value<'b>> {
        self.read(x, &|_, own| own).modes.detached()
    }

    fn held(&self, x: Value<'b>, modes: &[Value<'b>]) -> Reading<'b> {
        self.read(x, &|switch, _| modes[switch])
    }

    /// Goes on to the next node of the `grid`, or to the first crossing on the way there.
    fn step(&self, walk: Walk<'b>, grid: Value<'b>) -> Walk<'b> {
        let (builder, target, modes) = (grid.builder, grid.take(0, walk.node), self.modes(walk.at));
        let has_strayed = |x| any(builder, self.held(x, &modes).strayed);
        let direction = (grid.row(2 * CELLS) - grid.row(0)).sign();
        let is_ahead = ((walk.at - target) * direction).less(0.0);
        let crosses = is_ahead & has_strayed(target);
        let blur = |x: Value<'b>| x.dtype().epsilon() * (x.abs() + (target - walk.at).abs());
        let is_wide =
            |&(near, far): &(Value<'b>, Value<'b>)| crosses & blur(far).less((far - near).abs());
        let (near, far) = repeat_while(
            builder,
            Some(MOST_HALVINGS),
            &(walk.at, target),
            is_wide,
            |(near, far)| {
                let middle = 0.5 * near + 0.5 * far;
                (middle, far).replaced_if(has_strayed(middle), &(near, middle))
            },
        );
        // On the surface itself, `x / |x|` is NaN.
        let [before, past] =
            [(near, -2.0), (far, 2.0)].map(|(x, way)| x + way * direction * blur(far));
        let slot = walk.before.positions(0).equal(walk.count);
        let (before, rows) = (walk.before.unless(slot, before), walk.past.unless(slot, past));
        let crossed = Walk { at: past, before, past: rows, count: walk.count + 1.0, ..walk };
        Walk { at: walk.at.unless(is_ahead, target), node: walk.node + 1.0, ..walk }
            .replaced_if(crosses, &crossed)
    }

    /// The shifts and the heights of two jumps between these points, since switches that coincide may move apart.
    fn between(
        &self,
        before: Value<'b>,
        past: Value<'b>,
        is_cut_short: Value<'b>,
    ) -> Vec<Value<'b>> {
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
        let heights = (0..from.len()).map(|i| {
            // More crossings than there is room for are harmless only if the integrand is continuous at them.
            let is_jump = (from[i].dtype().epsilon().sqrt() * (from[i].abs() + to[i].abs()))
                .less((from[i] - to[i]).abs());
            pair([from[i] - up[i], on[i] - to[i]]).unless(is_cut_short & is_jump, f64::NAN)
        });
        [pair(shifts)].into_iter().chain(heights).collect()
    }
}

impl Jumps {
    /// `None` if the integrand has no switch.
    pub fn find(integrand: &ScalarFunction, settings: &Settings) -> Option<Self> {
        let (switches, room) = (
            Switches::find(&integrand.program, 0)?,
            settings.max_intervals.div_ceil(INTERVALS_FOR_EACH),
        );
        let operands = [&settings.ends.0, &settings.scale.0, &integrand.captured];
        let crossings = apply(operands.into_iter().flatten(), |builder, x| {
            let x = x.to_vec().detached();
            let (range, reader) =
                (Range { from: x[0], to: x[1], scale: x[2] }, Reader(&switches, &x[3..]));
            let shares = builder.iota(2 * CELLS + 1).cast(x[0].dtype()) / CELLS as f64;
            let positions = shares
                .maximum(LEAST_POSITION)
                .unless(!shares.at_most(1.0), (shares - 2.0).minimum(-LEAST_POSITION));
            let (grid, rows) = (range.at(positions)[0], range.middle().broadcast(&[room]));
            let first = Walk {
                at: grid.row(0),
                node: builder.index(1),
                before: rows,
                past: rows,
                count: builder.index(0),
            };
            let last = repeat_while(
                builder,
                Some(2 * CELLS + room + 1),
                &first,
                |walk| walk.node.at_most(2.0 * CELLS as f64) & walk.count.at_most(room as f64),
                |walk| reader.step(walk, grid),
            );
            vec![last.before, last.past, last.count]
        });
        Some(Self { switches, crossings })
    }

    /// The shift of each jump, which is zero but has derivatives, and its height in each array of the integrand.
    /// All have two leading axes.
    pub fn of(&self, integrand: &ScalarFunction) -> (Floats, Floats) {
        let mut shifts = apply(self.crossings.iter().chain(&integrand.captured), |builder, x| {
            let (reader, room) = (Reader(&self.switches, &x[3..]), x[0].shape()[0]);
            let (is_cut_short, is_found) =
                (!x[2].at_most(room as f64), builder.iota(room).less(x[2]));
            let (_, rows) = scan(
                builder,
                Sweep::new(room, false),
                &Vec::<Value>::new(),
                &(x[0], x[1]),
                |none, (before, past)| (none, reader.between(before, past, is_cut_short)),
            );
            rows.each(&mut |x| x.unless(!is_found.align_left(x.rank()), 0.0))
        });
        let heights = shifts.split_off(1);
        (Floats(shifts), Floats(heights))
    }
}
