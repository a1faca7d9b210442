//! Gathers, scatters and sorts, as steps whose lanes are independent.

use super::recurrence::Total;
use crate::compile::{Target, Threshold};
use crate::composite::search_sorted;
use crate::ir::{Combine, Indexing, Loop, Type, Value};

/// Along an axis of up to this length, choosing by selects costs less than going through memory.
const SHORT_AXIS: Threshold = Threshold { usual: 8, small: 2 };
/// A parallel scatter compares each index with each position, if either are as few as this.
const FEW: Threshold = Threshold { usual: 32, small: 2 };
const FEW_PAIRS: Threshold = Threshold { usual: 1 << 16, small: 12 };
/// From this length a row has several keys for each value of a digit, which repays a radix sort.
const LONG_SORT: Threshold = Threshold { usual: 1024, small: 9 };

pub(super) fn gather<'b>(at: Indexing, table: Value<'b>, indices: Value<'b>) -> Value<'b> {
    let gathered = table.gather(at, indices);
    let (length, indices) = (table.shape()[at.axis], at.aligned(indices, table.rank()));
    if length > SHORT_AXIS.get() {
        return gathered;
    }
    // Even a table of one entry reads its indices, or nothing would check them.
    (0..length).fold(gathered.full_like(0.0), |rest, i| {
        rest.unless(indices.equal(i as f64), table.narrow(at.axis, i, 1))
    })
}

pub(super) fn is_dense(indices: &Type, length: usize, has_routine: bool) -> bool {
    let count = indices.shape[indices.shape.len() - 1];
    match has_routine {
        true => {
            count == 1 || length <= SHORT_AXIS.get() && count * length <= SHORT_AXIS.get().pow(2)
        }
        false => count.min(length) <= FEW.get() || count * length <= FEW_PAIRS.get(),
    }
}

/// Each position sums the updates whose index it equals.
pub(super) fn dense_scatter<'b>(
    at: Indexing,
    length: usize,
    updates: Value<'b>,
    indices: Value<'b>,
) -> Value<'b> {
    let indices = at.aligned(indices, updates.rank()).insert_axis(at.axis);
    let positions = updates.builder.iota(length).align_left(updates.rank() + 1 - at.axis);
    updates.insert_axis(at.axis).unless(!indices.equal(positions), 0.0).sum(&[at.axis + 1])
}

/// Sorts the updates by index and sums each run. Each position then searches for its run's end.
pub(super) fn sorted_scatter<'b>(
    at: Indexing,
    length: usize,
    updates: Value<'b>,
    indices: Value<'b>,
) -> Value<'b> {
    let (builder, updates) = (updates.builder, updates.move_axis(at.axis, at.batch));
    let (mut shape, count) = (updates.shape(), indices.ty().len());
    let lists = count / shape[at.batch];
    // Each list's positions follow those of the list before, which makes it all one list.
    let indices = indices.reshape(&[lists, shape[at.batch]]);
    let indices = (indices + indices.positions(0) * length as f64).reshape(&[count]);
    let order = indices.argsort(0);
    let indices = indices.take(0, order);
    let updates = updates.reshape(&[count, updates.ty().len() / count]).take(0, order);

    let streams = &[&[indices], &Total::of(updates)[..]].concat();
    let carries = &streams.iter().map(|x| builder.full(&x.ty().row(), -1.0)).collect::<Vec<_>>();
    let states = builder.associative(false, Loop { carries, streams, captured: &[] }, |_, step| {
        let (same_run, terms) = (step.carries[0].equal(step.streams[0]), &step.streams[1..]);
        let sums = Total::add(&step.carries[1..], terms).into_iter().zip(terms);
        [step.streams[0]]
            .into_iter()
            .chain(sums.map(|(sum, &term)| same_run.select(sum, term)))
            .collect()
    });
    let (previous, before) = (states[streams.len()], states[streams.len() + 1]);
    let sums = updates.unless(previous.equal(indices).insert_axis(1), before + updates);

    let positions = builder.iota(lists * length);
    let last = search_sorted(indices, positions, true) - 1.0;
    let found = !last.less(0.0) & indices.take(0, last).equal(positions);
    shape[at.batch] = length;
    sums.take(0, last)
        .unless(!found.insert_axis(1), 0.0)
        .reshape(&shape)
        .move_axis(at.batch, at.axis)
}

/// Whether to update by selects. Outside a loop the array would be copied anyway.
pub(super) fn is_dense_update(at: Indexing, types: &[Type], in_loop: bool) -> bool {
    let (length, count) = (types[0].shape[at.axis], types[1].shape[at.axis]);
    count.max(length) <= SHORT_AXIS.get() || count == 1 && !in_loop
}

pub(super) fn dense_update<'b>(at: Indexing, combine: Combine, x: &[Value<'b>]) -> Value<'b> {
    let (positions, indices) = (x[0].positions(at.axis), at.aligned(x[2], x[0].rank()));
    (0..x[1].shape()[at.axis]).fold(x[0], |array, entry| {
        let [update, index] = [x[1], indices].map(|x| x.narrow(at.axis, entry, 1));
        array.unless(
            index.equal(positions),
            if combine == Combine::Add { array + update } else { update },
        )
    })
}

/// Whether a kernel may go through each list of `indices` in order.
pub(super) fn is_serial_update(indices: &Type, target: &Target) -> bool {
    let count = indices.shape[indices.shape.len() - 1];
    count <= target.trips && (target.serial_loops || count <= FEW.get())
}

/// To replace, each position searches the sorted lists for the last entry that names it.
pub(super) fn parallel_update<'b>(at: Indexing, combine: Combine, x: &[Value<'b>]) -> Value<'b> {
    let (mut shape, length) = (x[2].shape(), x[0].shape()[at.axis]);
    if combine == Combine::Add {
        return x[0] + x[1].scatter(at, x[2], length);
    }
    let (count, entries) = (std::mem::replace(&mut shape[at.batch], length), x[2].ty().len());
    // Each list's positions follow those of the list before, which makes it all one list.
    let indices = x[2].reshape(&[entries / count, count]);
    let indices = (indices + indices.positions(0) * length as f64).reshape(&[entries]);
    let (order, positions) = (indices.argsort(0), x[0].builder.iota(entries / count * length));
    let last = search_sorted(indices.take(0, order), positions, true) - 1.0;
    let entry = order.take(0, last.maximum(0.0));
    let is_named = indices.take(0, entry).equal(positions).reshape(&shape);
    let within_list = (entry - entry / count as f64 * count as f64).reshape(&shape);
    x[0].unless(at.aligned(is_named, x[0].rank()), x[1].gather(at, within_list))
}

/// Whether to sort by kernels that merge, and not by a routine of the target.
pub(super) fn is_merge_sort(keys: &Type, target: &Target) -> bool {
    let length = keys.shape[keys.shape.len() - 1];
    match target.radix_sort {
        true => length < LONG_SORT.get() || keys.len() == 0,
        false => !target.sort_routine || length <= SHORT_AXIS.get(),
    }
}
