//! Peaks that lie between the nodes of an interval, where its error estimate knows nothing of them.

use super::range::Piece;
use super::walk::Integrand;
use crate::autodiff::batch;
use crate::composite::coefficients::KRONROD_NODES;
use crate::integrate::bundle::{Bundle, branch, record};
use crate::integrate::surfaces::{Pulses, Suspects, excess};
use crate::integrate::vector::{Vector, any};
use crate::ir::{Data, Value};

/// An end of an interval is as good as seen from a node within ε to this power of it, as a share of its distance from zero.
const FINEST_EXPONENT: f64 = 0.75;
/// The search for an infinite end stops at the position ε to this power, where the square of the point is still finite.
const FARTHEST_EXPONENT: f64 = 1.25;
/// The gaps of an interval: those between its nodes, and one at each end.
const GAPS: usize = KRONROD_NODES.len() + 1;

impl<'b> Integrand<'_, 'b> {
    /// For each array, and each of the intervals with these `centres` and one `radius`: about the most that the `pulses` could
    /// add to the integral. The integrand's `heights` have an axis for the intervals and one for their nodes.
    pub fn missed(
        &self,
        pulses: &Pulses,
        (piece, centres, radius): (Option<Piece<'b>>, Value<'b>, Value<'b>),
        heights: &Vector<'b>,
    ) -> Vector<'b> {
        let (builder, dtype) = (radius.builder, radius.dtype());
        let positions = self.posts(piece, centres, radius);
        let posts = self.range.at(positions)[0];
        let is_short = |[a, b]: [Value<'b>; 2]| {
            (b - a).abs().at_most(dtype.epsilon().powf(FINEST_EXPONENT) * a.abs().minimum(b.abs()))
        };
        let is_short = is_short(at_ends(posts)) | is_short(at_ends(positions));
        let number = builder.iota(GAPS).broadcast(&[centres.ty().len(), GAPS]).merge_with_next(0);
        let is_seen = [0, GAPS - 1].map(|outermost| is_short | !number.equal(outermost as f64));

        let [from, to] = at_ends(posts);
        let suspects =
            for_each_row(&((from, to), (is_seen[0], is_seen[1])), |((from, to), is_seen)| {
                let corners = [from, to].map(|point| [&[point], self.captured].concat());
                pulses.suspects(&corners, Some(is_seen.into()))
            });
        let measured = || {
            let nodes = at_nodes(posts.narrow(1, 1, GAPS - 1));
            let within = nodes.map(|points| {
                for_each_row(&(points, suspects.clone()), |(point, suspects): (_, Suspects<'b>)| {
                    pulses.within(&[&[point], self.captured].concat(), &suspects)
                })
            });
            let ends = [0, 1].map(|end| heights.each(&mut |x| at_nodes(x)[end]));
            // The second term cuts off a gap that reaches out to infinity.
            let lengths = (to - from).abs().minimum(nodes[0].abs() + nodes[1].abs());
            excess(&within.concat(), ends.each_ref()).each(&mut |x| {
                let areas = x * lengths.cast(x.dtype()).align_left(x.rank());
                areas.split_axis(0, [centres.ty().len(), GAPS]).sum(&[1])
            })
        };
        let nothing = || heights.each(&mut |x| x.narrow(1, 0, 1).remove_axis(1).full_like(0.0));
        branch(any(builder, suspects.flags.iter().copied()), measured, nothing)
    }

    /// The positions of the nodes of each interval, with its ends before and after them.
    fn posts(&self, piece: Option<Piece<'b>>, centres: Value<'b>, radius: Value<'b>) -> Value<'b> {
        let (dtype, shares) = (radius.dtype(), [&[-1.0], KRONROD_NODES, &[1.0]].concat());
        let shares = radius.builder.array(&[GAPS + 1], Data::from_f64s(dtype, shares));
        let mut positions = centres.as_column() + radius * shares;
        // Its square is zero, so it is at the very end.
        let least = radius.full_like(dtype.least_normal());
        if let Some(piece) = piece {
            positions = piece.at(at_least(positions, [least; 2]))[0];
        }
        let farthest = dtype.epsilon().powf(FARTHEST_EXPONENT);
        let ends = [self.range.from, self.range.to];
        at_least(positions, ends.map(|end| least.unless(end.is_infinite(), farthest)))
    }
}

/// From something at each post of each interval, that at the two ends of each gap, in one row for each gap.
fn at_ends(posts: Value) -> [Value; 2] {
    [0, 1].map(|end| posts.narrow(1, end, GAPS).merge_with_next(0))
}

/// The same from something at each node. An outer gap has its one node at both ends.
fn at_nodes(nodes: Value) -> [Value; 2] {
    at_ends(Value::concat(&[nodes.narrow(1, 0, 1), nodes, nodes.narrow(1, GAPS - 2, 1)], 1))
}

/// The results of `f` for each of the `rows`, stacked.
fn for_each_row<'b, T: Bundle<'b>, S: Bundle<'b>>(rows: &T, f: impl FnOnce(T) -> S) -> S {
    let (all, row) = (rows.values(), rows.each(&mut |x| x.row(0).detached()));
    let traced = record(all[0].builder, &row.values(), || f(row));
    traced.result.with(batch(
        all[0].builder,
        &traced.program,
        &all,
        &traced.captured,
        all[0].shape()[0],
    ))
}

/// The `positions`, no nearer to the two ends than the `least`. Each row is in one half of the range, which a zero would not tell.
fn at_least<'b>(positions: Value<'b>, least: [Value<'b>; 2]) -> Value<'b> {
    let is_second = positions.less(0.0).any(&[1]).as_column();
    is_second.select(positions.minimum(-least[1]), positions.maximum(least[0]))
}
