//! Binary search, and what is made of it: interpolation and a parallel merge sort.

use crate::ir::{Binary, DType, Indexing, Loop, Problem, Sweep, Value};

/// Up to this length, a sort compares all pairs.
const SHORT_SORT: usize = 32;

/// The number of entries of the sorted vector `table` that are before each `x`, or also equal to it.
pub(crate) fn search_sorted<'b>(table: Value<'b>, x: Value<'b>, or_equal: bool) -> Value<'b> {
    let length = table.shape()[0];
    let steps = (0..length.checked_ilog2().map_or(0, |top| top + 1)).rev();
    steps.fold(x.builder.index(0).broadcast(&x.shape()), |count, bit| {
        let more = count + f64::from(1 << bit);
        let entry = table.take(0, more - 1.0);
        let passes = if or_equal { !x.precedes(entry) } else { entry.precedes(x) };
        count.unless(passes & more.at_most(length as f64), more)
    })
}

/// The same vector, but using it is an error unless it is sorted.
pub(crate) fn checked_increasing<'b>(operation: &'static str, table: Value<'b>) -> Value<'b> {
    let length = table.shape()[0];
    if length < 2 {
        return table;
    }
    let falls = table.narrow(0, 1, length - 1).precedes(table.narrow(0, 0, length - 1));
    let first = falls.first_true(0) + 1.0;
    table.check(operation, Problem::Unsorted, first.less(length as f64), Some(first))
}

/// The piecewise linear function through the rows `ys` at the sorted `xs`, constant beyond them.
pub(crate) fn interpolate<'b>(x: Value<'b>, xs: Value<'b>, ys: Value<'b>) -> Value<'b> {
    let (last, count) = (xs.shape()[0] - 1, search_sorted(xs, x, true));
    let left = (count - 1.0).minimum(last as f64 - 1.0).maximum(0.0);
    let right = (left + 1.0).minimum(last as f64);
    let ([x0, x1], [y0, y1]) =
        ([left, right].map(|i| xs.take(0, i)), [left, right].map(|i| ys.take(0, i)));
    // The weights are constant beyond the ends, and a zero weight absorbs an infinite neighbour.
    let along = (x - x0) / (x1 - x0);
    let along =
        along.unless(x.less(x0), 0.0).unless(x1.less(x) | (x1.equal(x0) & x1.equal(x)), 1.0);
    let along = along.align_left(y0.rank());
    let part = |weight: Value<'b>, y| weight.binary(Binary::MulAbsorbing, y);
    let blend = part(1.0 - along, y0) + part(along, y1);
    let change = y1 - y0;
    // From the nearer end, so that a flat piece is flat and each knot is met exactly.
    let line = (y0 + along * change).unless(!along.less(0.5), y1 - (1.0 - along) * change);
    line.unless(!change.is_finite(), blend)
}

/// What `Argsort` computes, in steps whose lanes are all independent.
pub(crate) fn merge_sort(keys: Value) -> Value {
    let (builder, last, shape) = (keys.builder, keys.rank() - 1, keys.shape());
    let (length, own) = (shape[last], keys.positions(last).broadcast(&shape));
    if length <= SHORT_SORT {
        let (a, b) = (keys.insert_axis(last + 1), keys.insert_axis(last));
        let (i, j) = (own.insert_axis(last + 1), own.insert_axis(last));
        let ranks =
            (b.precedes(a) | (!a.precedes(b) & j.less(i))).cast(DType::I32).sum(&[last + 1]);
        return j.unless(!ranks.insert_axis(last).equal(i), 0.0).sum(&[last + 1]);
    }
    let levels = Sweep::new((length - 1).ilog2() as usize + 1, false);
    let operands = Loop { carries: &[keys, own, builder.index(1)], streams: &[], captured: &[] };
    builder.scan(levels, operands, |_, step| {
        let [keys, order, width] = [0, 1, 2].map(|i| step.carries[i]);
        let sources = merge_sources(keys, width, levels);
        let [keys, order] = [keys, order].map(|x| x.gather(Indexing::within(last), sources));
        vec![keys, order, width * 2.0]
    })[1]
}

/// Where each element comes from when sorted runs of `width` are merged in pairs.
///
/// Each position searches for how many of the elements before it come from the left run.
fn merge_sources<'b>(keys: Value<'b>, width: Value<'b>, search: Sweep) -> Value<'b> {
    let (last, shape) = (keys.rank() - 1, keys.shape());
    let (own, length) = (keys.positions(last).broadcast(&shape), shape[last] as f64);
    let start = own / width / 2.0 * width * 2.0;
    let middle = start + width.minimum(length - start);
    let end = middle + width.minimum(length - middle);
    // Taking the left run up to `left` means taking the right one up to `left_and_right − left`.
    // That sum may wrap, which its differences undo.
    let left_and_right = own + middle;
    let bounds = [start.maximum(left_and_right - end), own.minimum(middle)];

    let operands = Loop { carries: &bounds, streams: &[], captured: &[keys, left_and_right] };
    let left = keys.builder.scan(search, operands, |_, step| {
        let [low, high] = [0, 1].map(|i| step.carries[i]);
        let key = |at| step.captured[0].gather(Indexing::within(last), at);
        let left = low + (high - low) / 2.0;
        let too_far = low.equal(high) | key(step.captured[1] - left - 1.0).precedes(key(left));
        vec![low.unless(!too_far, left + 1.0), high.unless(too_far, left)]
    })[0];
    let (right, key) = (left_and_right - left, |at| keys.gather(Indexing::within(last), at));
    left.unless(right.less(end) & (!left.less(middle) | key(right).precedes(key(left))), right)
}
