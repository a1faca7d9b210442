//! The rules for associative loops, and the sweep of logarithmic depth that runs one in parallel.

use super::batch::{Batched, batch_stacked, batch_states};
use super::jvp::Duals;
use super::slopes::SmallCarry;
use super::{Mode, Tangent};
use crate::ir::{Associative, Builder, Loop, Primitive, Sweep, Value};

/// The elements that one lane combines in order.
const BLOCK: usize = 64;

/// Small elements take maps and a recurrence. For large ones the slopes would be too many, so the
/// parallel sweep itself is differentiated.
pub(super) fn jvp<'b>(
    builder: &'b Builder,
    associative: &Associative,
    x: &[Value<'b>],
    dx: &[Tangent<'b>],
    mode: Mode,
) -> Duals<'b> {
    let Some(carry) = SmallCarry::of(&associative.0, dx) else {
        let sweep =
            builder.nested(&Value::types(x), |builder, x| in_blocks(builder, associative, x));
        return super::jvp(builder, &sweep, x, dx, mode);
    };
    let states = builder.push(Primitive::Associative(associative.clone()), x);
    let (last, before) = carry.tangents(builder, &states[associative.0.carries..], x, dx);
    (states, [last, before].concat())
}

pub(super) fn batch<'b>(
    builder: &'b Builder,
    Associative(scan): &Associative,
    operands: &[Batched<'b>],
    size: usize,
) -> Vec<Batched<'b>> {
    let (own, captured) = operands.split_at(2 * scan.carries);
    batch_states(own, scan.carries, size, |own| {
        let operands = [own, &Batched::values(captured)].concat();
        builder.associative(scan.sweep.reverse, scan.operands(&operands), |builder, step| {
            let captured = Batched::zip(step.captured, &Batched::flags(captured));
            let inputs =
                [Batched::all(step.carries), Batched::all(step.streams), captured].concat();
            batch_stacked(builder, &scan.body, &inputs, size)
        })
    })
}

/// [`reduce_then_scan`], with the totals in blocks too.
pub(crate) fn in_blocks<'b>(
    builder: &'b Builder,
    associative: &Associative,
    operands: &[Value<'b>],
) -> Vec<Value<'b>> {
    reduce_then_scan(builder, associative, operands, BLOCK, &|totals, operands| {
        in_blocks(builder, totals, operands)
    })
}

/// Runs a forward loop on its operands.
type Sweeper<'a, 'b> = dyn Fn(&Associative, &[Value<'b>]) -> Vec<Value<'b>> + 'a;

/// The totals of all blocks at once, a `sweep` over those totals, and then all blocks at once again,
/// each from the total before it.
///
/// That is twice the work of the plain loop, and needs no identity.
pub(crate) fn reduce_then_scan<'b>(
    builder: &'b Builder,
    associative: &Associative,
    operands: &[Value<'b>],
    block: usize,
    sweep: &Sweeper<'_, 'b>,
) -> Vec<Value<'b>> {
    let Associative(scan) = associative;
    let (n, Sweep { length, reverse, .. }) = (scan.carries, scan.sweep);
    let (blocks, left_over) = (length / block, length % block);
    if blocks < 2 {
        return associative.in_order(builder, operands);
    }
    let each = |values: &[Value<'b>], f: &dyn Fn(Value<'b>) -> Value<'b>| {
        values.iter().copied().map(f).collect::<Vec<_>>()
    };
    let directed = |x: Value<'b>| if reverse { x.flip(0) } else { x };
    let forward = |length| associative.over(Sweep::new(length, false));
    let (first, elements, captured) = scan.split(operands);
    let in_all_blocks = |carries: &[Value<'b>], streams: &[Value<'b>]| {
        let sweep = Sweep::new(streams[0].shape()[0], false);
        builder.scan(sweep, Loop { carries, streams, captured }, |builder, step| {
            let mapped = [step.carries, step.streams].concat();
            [&super::batch(builder, &scan.body, &mapped, step.captured, blocks), step.carries]
                .concat()
        })
    };

    let elements = each(elements, &directed);
    let cut = each(&elements, &|x| {
        let shape = [&[blocks, block], &x.shape()[1..]].concat();
        x.narrow(0, 0, blocks * block).reshape(&shape).swap_axes(0, 1)
    });
    let totals =
        in_all_blocks(&each(&cut, &|x| x.row(0)), &each(&cut, &|x| x.narrow(0, 1, block - 1)));
    let mut last = sweep(&forward(blocks), &[first, &totals[..n], captured].concat());
    let starts = last.split_off(n);
    let mut before = each(&in_all_blocks(&starts, &cut)[n..], &|x| {
        x.swap_axes(0, 1).reshape(&[&[blocks * block], &x.shape()[2..]].concat())
    });
    if left_over > 0 {
        let rest = each(&elements, &|x| x.narrow(0, blocks * block, left_over));
        last = forward(left_over).in_order(builder, &[&last, &rest, captured].concat());
        for (rows, rest) in before.iter_mut().zip(last.split_off(n)) {
            *rows = Value::concat(&[*rows, rest], 0);
        }
    }
    [last, each(&before, &directed)].concat()
}
