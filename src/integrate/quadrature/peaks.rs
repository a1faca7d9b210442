//! Peaks that lie between the nodes of an interval, where its error estimate knows nothing of them.

use super::range::{Piece, Range};
use crate::autodiff::batch;
use crate::composite::coefficients::KRONROD_NODES;
use crate::integrate::bundle::{Bundle, bundle};
use crate::integrate::surfaces::{LEAST_HEIGHT, Pulses};
use crate::ir::{DType, Data, Value};

/// A gap is searched only if it is longer than ε to this power, as a share of its distance from zero.
const FINEST_EXPONENT: f64 = 0.75;
/// The search for an infinite end stops at the position ε to this power, where the square of the point is still finite.
const FARTHEST_EXPONENT: f64 = 1.25;
/// An exponential underflows not far below this.
const UNDERFLOW: f64 = -700.0;

bundle! {
    /// What is known of the heights of an integrand's [`Pulses`].
    #[derive(Copy)]
    pub(super) struct Peaks<'b> {
        /// For each interval, the greatest that its nodes miss, or −∞.
        pub unseen: Value<'b>,
        /// The greatest at any node.
        pub seen: Value<'b>,
    }
}

impl<'b> Peaks<'b> {
    /// Those of the intervals with these `centres` and one `radius`.
    pub fn of(
        pulses: &Pulses,
        (range, piece): (Range<'b>, Option<Piece<'b>>),
        captured: &[Value<'b>],
        (centres, radius): (Value<'b>, Value<'b>),
    ) -> Self {
        let (builder, dtype, gaps) = (radius.builder, radius.dtype(), KRONROD_NODES.len() + 1);
        let posts = [&[-1.0], KRONROD_NODES, &[1.0]].concat();
        let posts = builder.array(&[gaps + 1], Data::from_f64s(dtype, posts));
        let mut positions = centres.as_column() + radius * posts;
        let least = radius.full_like(least_normal(dtype));
        if let Some(piece) = piece {
            positions = piece.at(at_least(positions, [least; 2]))[0];
        }
        let farthest = dtype.epsilon().powf(FARTHEST_EXPONENT);
        let least = [range.from, range.to].map(|end| least.unless(end.is_infinite(), farthest));
        let positions = at_least(positions, least);
        let ends = |posts: Value<'b>| [0, 1].map(|end| posts.narrow(1, end, gaps));
        let [positions, points] = [positions, range.at(positions)[0]].map(ends);
        let is_wide = |[a, b]: [Value<'b>; 2]| {
            (dtype.epsilon().powf(FINEST_EXPONENT) * a.abs().minimum(b.abs())).less((b - a).abs())
        };
        let is_searched =
            is_wide(points) & is_wide(positions) & !radius.less(dtype.epsilon().powi(2));

        let number = builder.iota(gaps).broadcast(&points[0].shape());
        let is_node = [0, gaps - 1].map(|outermost| !number.equal(outermost as f64));
        let types = [dtype, dtype, DType::Bool, DType::Bool].map(|x| builder.scalar(x, 0.0));
        let of_gap = builder.nested(&Value::types(&[&types, captured].concat()), |_, x| {
            let [first, last] = [0, 1].map(|end| [&x[end..=end], &x[4..]].concat());
            pulses.heights([&first, &last], [x[2], x[3]]).into()
        });
        let rows = [points, is_node].concat().each(&mut |x| x.merge_with_next(0));
        let heights = batch(builder, &of_gap, &rows, captured, number.ty().len());
        let unseen = heights[0].reshape(&number.shape()).unless(!is_searched, f64::NEG_INFINITY);
        Self { unseen: unseen.max(&[1]), seen: heights[1].max(&[0]) }
    }

    /// For each interval, whether it misses a peak that is not negligible beside what has been seen.
    pub fn are_missed(self) -> Value<'b> {
        (self.seen.minimum(0.0).maximum(UNDERFLOW) + LEAST_HEIGHT).less(self.unseen)
    }
}

/// The `positions`, no nearer to the two ends than the `least`. Each row is in one half of the range, which a zero would not tell.
fn at_least<'b>(positions: Value<'b>, least: [Value<'b>; 2]) -> Value<'b> {
    let is_second = positions.less(0.0).any(&[1]).as_column();
    is_second.select(positions.minimum(-least[1]), positions.maximum(least[0]))
}

/// Its square is zero, so as a position it is at the very end.
fn least_normal(dtype: DType) -> f64 {
    if dtype == DType::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE }
}
