//! A loop over the pivots of a matrix, and how its steps reach rows and columns.
//!
//! Each step updates the whole matrix under a mask, so it is one loop with a body of fixed shape.

use crate::ir::{Builder, Indexing, Loop, Reduction, Sweep, Value};

/// Runs `f` on the carries and `captured`, for the position `k` of each step.
pub(super) fn for_each_pivot<'b>(
    sweep: Sweep,
    carries: &[Value<'b>],
    captured: &[Value<'b>],
    f: impl for<'c> FnOnce(Value<'c>, &[Value<'c>], &[Value<'c>]) -> Vec<Value<'c>>,
) -> Vec<Value<'b>> {
    let builder: &Builder = carries[0].builder;
    let operands = Loop { carries, streams: &[builder.iota(sweep.length)], captured };
    builder.scan(sweep, operands, |_, step| f(step.streams[0], step.carries, step.captured))
}

impl<'b> Value<'b> {
    /// Position `k` of `axis`, which keeps a length of 1. `k` is a scalar, or one for each matrix.
    pub(super) fn pick(self, axis: usize, k: Self) -> Self {
        let batch = k.rank().saturating_sub(2);
        self.gather(Indexing { batch, axis }, k.reshape(&[&k.shape()[..batch], &[1]].concat()))
    }

    /// Exchanges two positions of `axis`, given as in [`pick`](Self::pick).
    pub(super) fn exchange(self, axis: usize, a: Self, b: Self) -> Self {
        let at = self.positions(axis);
        self.unless(at.equal(a), self.pick(axis, b)).unless(at.equal(b), self.pick(axis, a))
    }

    /// The position along `axis` of the greatest element that is `eligible`, with the axis kept.
    pub(super) fn greatest(self, axis: usize, eligible: Self) -> Self {
        self.unless(!eligible, -1.0).arg_extreme(Reduction::Max, axis).insert_axis(axis)
    }
}
