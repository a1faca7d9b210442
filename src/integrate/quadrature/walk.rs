//! A walk along the range, from one crossing of the integrand's switches to the next.

use super::range::{LEAST_POSITION, Range, within_half};
use crate::integrate::bundle::{Bundle, bundle, repeat_while};
use crate::integrate::surfaces::{Locator, Reading, Sample, Switches};
use crate::integrate::vector::{any, flag};
use crate::ir::{Program, Value};

/// Each half of the range is searched in this many cells.
const CELLS: f64 = 32.0;
/// A walk stops for this many crossings for each interval that the integral may make, and passes over any more.
pub(super) const CROSSINGS_PER_INTERVAL: usize = 16;
/// The places around a crossing are this many rounding errors from it. On the surface itself, `x / |x|` is NaN.
const ROUNDINGS: f64 = 2.0;
const MOST_DOUBLINGS: usize = 64;

/// An integrand, with values for its range and for what it captures.
#[derive(Clone, Copy)]
pub(super) struct Integrand<'a, 'b> {
    pub program: &'a Program,
    pub switches: Option<&'a Switches>,
    pub range: Range<'b>,
    pub captured: &'a [Value<'b>],
}

bundle! {
    /// Where a walk has stopped: at a crossing, or at the end of a half of the range.
    pub(super) struct Stop<'b> {
        pub is_crossing: Value<'b>,
        /// The last position that is not beyond the surface.
        pub clear: Value<'b>,
        /// Positions on each side of that. The walk goes on from the second, in these modes.
        pub before: Value<'b>,
        pub past: Value<'b>,
        modes: Vec<Value<'b>>,
        cell: Value<'b>,
        pub crossings: Value<'b>,
    }
}

impl<'b> Stop<'b> {
    pub fn is_last(&self) -> Value<'b> {
        self.cell.equal(2.0 * CELLS)
    }
}

impl<'b> Integrand<'_, 'b> {
    pub fn read(
        &self,
        x: Value<'b>,
        choose: &dyn Fn(usize, Value<'b>) -> Value<'b>,
    ) -> Reading<'b> {
        Reading::of(self.program, self.switches, &[&[x], self.captured].concat(), choose)
    }

    pub fn modes(&self, x: Value<'b>) -> Vec<Value<'b>> {
        self.read(x, &|_, own| own).modes.detached()
    }

    pub fn held(&self, x: Value<'b>, modes: &[Value<'b>]) -> Reading<'b> {
        self.read(x, &|switch, _| modes[switch])
    }

    pub fn point(&self, position: Value<'b>) -> Value<'b> {
        self.range.at(position)[0]
    }

    /// How far one must go from a `position` for rounding to leave the point another.
    pub fn blur(&self, position: Value<'b>) -> Value<'b> {
        let [x, stretch] = self.range.at(position);
        ROUNDINGS * x.dtype().epsilon() * (position.abs() + (x / stretch).abs())
    }

    pub fn first_stop(&self) -> Stop<'b> {
        let (builder, at) = (self.range.from.builder, self.range.from.full_like(LEAST_POSITION));
        let (modes, zero) = (self.modes(self.point(at)), builder.index(0));
        let (is_crossing, clear) = (flag(builder, false), at.full_like(0.0));
        Stop { is_crossing, clear, before: at, past: at, modes, cell: zero, crossings: zero }
    }

    /// The stop after `last`. It is at no crossing once there have been the `most`.
    pub fn next_stop(&self, last: &Stop<'b>, most: usize) -> Stop<'b> {
        let (builder, is_second) = (last.cell.builder, !last.cell.less(CELLS));
        let half_end = last.cell.full_like(CELLS).unless(is_second, 2.0 * CELLS);
        let surfaces = |_, x: &[Value<'b>]| {
            let Reading { distances, strayed, beyond, .. } = self.held(x[0], &last.modes);
            Sample {
                distances,
                has_crossed: any(builder, strayed),
                is_beyond: any(builder, beyond),
            }
        };
        let search_cell = |stop: Stop<'b>| {
            let (start, epsilon) = (stop.past, stop.past.dtype().epsilon());
            let share = (stop.cell + 1.0).cast(start.dtype()) / CELLS;
            let end = within_half(share.unless(is_second, share - 2.0), is_second);
            let (path, shortest) = (&|position| vec![self.point(position)], epsilon * start.abs());
            let wanted = start.less(end) & last.crossings.less(most as f64);
            let search = Locator { path, surfaces: &surfaces, start, end, shortest }
                .first_crossing(wanted, end - start);
            let passed = Stop { past: start.maximum(end), cell: stop.cell + 1.0, ..stop.clone() };
            let found = Stop {
                is_crossing: search.is_found,
                clear: search.clear,
                past: search.past,
                ..stop
            };
            passed.replaced_if(search.is_found, &found)
        };
        let first = Stop { is_crossing: flag(builder, false), ..last.clone() };
        let goes_on = |stop: &Stop<'b>| !stop.is_crossing & stop.cell.less(half_end);
        let stop = repeat_while(builder, None, &first, goes_on, search_cell);

        let blur = self.blur(stop.past);
        let past = within_half(stop.past + blur, is_second);
        // A level may round to zero for far longer than that.
        let behind = |distance: Value<'b>| (stop.clear - distance).maximum(last.past);
        let is_on_surface = |&distance: &Value<'b>| {
            let strayed = self.held(self.point(behind(distance)), &last.modes).strayed;
            stop.is_crossing & last.past.less(behind(distance)) & any(builder, strayed)
        };
        let back = repeat_while(builder, Some(MOST_DOUBLINGS), &blur, is_on_surface, |x| 2.0 * x);
        let crossing = Stop {
            before: behind(back),
            past,
            modes: self.modes(self.point(past)),
            crossings: stop.crossings + 1.0,
            ..stop.clone()
        };
        // The second half starts at the position −1, and ends at 0.
        let clear = blur.full_like(1.0).unless(is_second, 0.0);
        Stop { clear, past: blur.full_like(-1.0), ..stop.clone() }
            .replaced_if(stop.is_crossing, &crossing)
    }
}
