//! Finding the first time within a step at which a mode should change.
//!
//! A level may cross its surface and come back, so the ends of the step do not tell. A window therefore marches
//! along the path, and narrows wherever a level could reach its surface between two samples: because they bend, or because
//! its [bounds](super::bounds) over the window do not rule that out. Bisection then finds the first representable time on the far
//! side. Nothing here has a derivative.

use super::bounds::{Bounds, enclose};
use super::trends::curved;
use crate::integrate::bundle::{Bundle, bundle, record, repeat_while};
use crate::integrate::tangents::Directions;
use crate::integrate::vector::{any, flag};
use crate::ir::{Value, kept};

/// The shares of a window at which it is sampled. They are uneven, so that no period divides them all.
const NODES: [f64; 4] = [0.0, 0.309_017, 0.682_328, 1.0];
/// A level is safe between two samples if a parabola with 18 times its curvature would be.
const CURVATURE_MARGIN: f64 = 2.0;
const NARROWING: f64 = 0.25;
const WIDENING: f64 = 2.0;
/// Bounds are *loose* if they are this many times wider than the level's distance from its surface. They are so at a
/// tall spike, but also throughout for a level whose terms cancel, and then no window is narrow enough.
const LOOSENESS: f64 = 1000.0;
/// A window is *futile* if loose bounds alone narrow it, or if it is in doubt but cannot be narrowed. After this many in one
/// step, loose bounds are ignored. Other windows are not counted, so a level may oscillate any number of times.
const MOST_LOOSE_WINDOWS: f64 = 256.0;
/// After this many, the levels are taken for noise, and only their signs count.
const MOST_FUTILE_WINDOWS: f64 = 512.0;
/// Bisection ends after this many halvings, if the crossing is at the very start of a step from time zero.
const MOST_HALVINGS: usize = 128;
/// A level grazes its surface within this many times the least change in it that bisection can see.
const GRAZING: f64 = 1024.0;

bundle! {
    pub(in crate::integrate) struct Search<'b> {
        /// Up to this time, no mode changes.
        pub clear: Value<'b>,
        /// If a crossing `is_found`, a time that is past it.
        pub past: Value<'b>,
        pub is_found: Value<'b>,
        /// The length of the next window, without a sign.
        pub window: Value<'b>,
        /// The number of [futile](MOST_LOOSE_WINDOWS) windows so far.
        futile: Value<'b>,
    }
}

/// A step, during which the modes were held.
pub(in crate::integrate) struct Locator<'a, 'b> {
    /// The state at a time. It must be smooth enough for a few samples to show its course.
    pub path: &'a dyn Fn(Value<'b>) -> Vec<Value<'b>>,
    /// The surfaces, as seen from a time and a state.
    pub surfaces: &'a dyn Fn(Value<'b>, &[Value<'b>]) -> Sample<'b>,
    pub start: Value<'b>,
    pub end: Value<'b>,
    /// The least length of time that rounding leaves meaningful.
    pub shortest: Value<'b>,
}

pub(in crate::integrate) struct Sample<'b> {
    pub distances: Vec<Value<'b>>,
    pub has_crossed: Value<'b>,
    /// Whether it has crossed some surface and left it.
    pub is_beyond: Value<'b>,
}

impl<'b> Locator<'_, 'b> {
    /// Searches the step if that is `wanted`, starting with a window of this length.
    pub fn first_crossing(&self, wanted: Value<'b>, window: Value<'b>) -> Search<'b> {
        let (builder, start) = (self.start.builder, self.start);
        let (is_found, futile) = (flag(builder, false), builder.index(0));
        let first = Search { clear: start, past: start, is_found, window, futile };
        let goes_on =
            |search: &Search<'b>| wanted & !search.is_found & !search.clear.equal(self.end);
        let search = repeat_while(builder, None, &first, goes_on, |search| self.march(&search));

        let middle = |&(clear, past): &(Value<'b>, Value<'b>)| clear + 0.5 * (past - clear);
        let is_wide = |bracket @ &(clear, past): &(Value<'b>, Value<'b>)| {
            let is_adjacent = middle(bracket).equal(clear) | middle(bracket).equal(past);
            // A step that follows a polynomial exactly may be far longer than the way to its crossing.
            let finest = start.dtype().epsilon() * (past - start).abs();
            search.is_found & !is_adjacent & finest.less((past - clear).abs())
        };
        // A root's slope is infinite on the surface itself, so the crossing is taken to be just off it if possible.
        let can_leave = self.sample(search.past).is_beyond;
        let bisect = |bracket @ (clear, past): (Value<'b>, Value<'b>)| {
            let middle = middle(&bracket);
            let Sample { has_crossed, is_beyond, .. } = self.sample(middle);
            (middle, past).replaced_if(can_leave.select(is_beyond, has_crossed), &(clear, middle))
        };
        let bracket = (search.clear, search.past);
        let (clear, past) = repeat_while(builder, Some(MOST_HALVINGS), &bracket, is_wide, bisect);
        Search { clear, past, ..search }.detached()
    }

    /// Whether, from the start of the step to the crossing that was found, some level has stayed so near to its
    /// surface that rounding decides its course.
    pub fn grazes(&self, search: &Search<'b>) -> Value<'b> {
        let start = self.start;
        let times = [start, start + 0.5 * (search.past - start), search.clear, search.past];
        let [first, halfway, clear, past] = times.map(|time| self.sample(time).distances);
        let is_near = |i: usize| {
            let resolution = (past[i] - clear[i]).abs();
            first[i].abs().maximum(halfway[i].abs()).less(GRAZING * resolution)
        };
        any(start.builder, (0..first.len()).map(is_near))
    }

    fn sample(&self, time: Value<'b>) -> Sample<'b> {
        (self.surfaces)(time, &(self.path)(time))
    }

    /// Where the bounds on a level leave room for crossings that its distances at the ends of a window do not show.
    ///
    /// There are none if it keeps off its surface, or runs one way only, or is too slow to get there and back. A level
    /// that is linear in the time and the state is as smooth as the path, and needs no bounds.
    ///
    /// The first result tells of bounds that are not [loose](LOOSENESS), and the second of all.
    fn may_spike(
        &self,
        (from, to): (Value<'b>, Value<'b>),
        ends: [&Sample<'b>; 2],
    ) -> [Value<'b>; 2] {
        let (builder, point) = (from.builder, (from, (self.path)(from)).detached());
        let arguments = point.values();
        let levels = record(builder, &arguments, || (self.surfaces)(point.0, &point.1).distances);
        let is_curved = curved(&levels.program, arguments.len());

        let time = from.detached();
        let along =
            Directions { builder, count: 1, seeds: vec![(time, (to - from).insert_axis(0))] };
        let course = record(builder, &[time], || {
            let (distances, slopes) =
                along.push_detached(1, || kept(&self.sample(time).distances, &is_curved));
            (distances, slopes.each(&mut |stack| stack.row(0)))
        });
        let captured = course.captured.iter().map(|&x| Bounds::exactly(x));
        let inputs = [Bounds::hull(&[from, to])].into_iter().chain(captured).map(Some);
        let bounds = enclose(builder, &course.program, &Vec::from_iter(inputs));
        let (distances, slopes) = bounds.split_at(bounds.len() / 2);

        let [first, last] = ends.map(|sample| kept(&sample.distances, &is_curved));
        let doubt = |i: usize| {
            let distance = distances[i]?;
            let reaches = distance.has_zero() & distance.low.less(distance.high);
            let Some(slope) = slopes[i] else { return Some(reaches) };
            let is_monotonic = slope.high.at_most(0.0) | (-slope.low).at_most(0.0);
            let is_slow = slope.high.maximum(-slope.low).less(first[i].abs() + last[i].abs());
            let may_jump = distance.may_jump.unwrap_or(flag(builder, false));
            Some(reaches & (may_jump | !(is_monotonic | is_slow)))
        };
        let doubts = (0..distances.len()).filter_map(|i| {
            let (doubt, Bounds { low, high, .. }) = (doubt(i)?, distances[i]?);
            Some((doubt & (high - low).less(LOOSENESS * (first[i].abs() + last[i].abs())), doubt))
        });
        let (tight, all): (Vec<_>, Vec<_>) = doubts.unzip();
        [any(builder, tight), any(builder, all)]
    }

    /// Looks at one window, and either narrows it, finds a crossing in it, or moves on.
    fn march(&self, search: &Search<'b>) -> Search<'b> {
        let (length, from) = (self.end - self.start, search.clear);
        let narrowest = (length.dtype().epsilon().sqrt() * length.abs()).maximum(self.shortest);
        let (window, left) = (search.window.maximum(narrowest), (self.end - from).abs());
        let to = self.end.unless(window.less(left), from + length.sign() * window);
        let times = [from, from + NODES[1] * (to - from), from + NODES[2] * (to - from), to];
        let samples = times.map(|time| self.sample(time));

        let doubts = (0..samples[0].distances.len())
            .map(|surface| may_dip(samples.each_ref().map(|sample| sample.distances[surface])));
        let [by_tight, by_any] = self.may_spike((from, to), [&samples[0], &samples[3]]);
        let has_reason = by_tight | any(from.builder, doubts);
        let is_in_doubt = (has_reason | (by_any & search.futile.less(MOST_LOOSE_WINDOWS)))
            & search.futile.less(MOST_FUTILE_WINDOWS);
        let narrows = is_in_doubt & narrowest.less(window);

        let is_futile = is_in_doubt & !(narrows & has_reason);
        let futile = search.futile + is_futile.cast(search.futile.dtype());
        let wider = window.maximum(WIDENING * window.minimum(left));
        let mut next = Search { clear: to, window: wider, futile, ..search.clone() };
        for node in (1..NODES.len()).rev() {
            let (clear, past) = (times[node - 1], times[node]);
            let found = Search { clear, past, is_found: !search.is_found, window, futile };
            next = next.replaced_if(samples[node].has_crossed, &found);
        }
        let narrower = NARROWING * window.minimum(left);
        next.replaced_if(narrows, &Search { window: narrower, futile, ..search.clone() })
    }
}

/// Where a function with these values at the [`NODES`] could have two zeros between a pair of them, or one before
/// it ceases to be defined.
fn may_dip(values: [Value; 4]) -> Value {
    let slopes = [0, 1, 2].map(|i| (values[i + 1] - values[i]) / (NODES[i + 1] - NODES[i]));
    let bends = [0, 1].map(|i| ((slopes[i + 1] - slopes[i]) / (NODES[i + 2] - NODES[i])).abs());
    let clearances = [0, 1, 2].map(|i| values[i].abs() + values[i + 1].abs());
    let least = clearances[0].minimum(clearances[1]).minimum(clearances[2]);
    let ends = [1, 2, 3].map(|i| values[i].is_nan() ^ values[0].is_nan());
    least.less(CURVATURE_MARGIN * bends[0].maximum(bends[1])) | ends[0] | ends[1] | ends[2]
}
