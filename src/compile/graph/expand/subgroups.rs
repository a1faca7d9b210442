//! A long associative loop over a few numbers, for a GPU.
//!
//! Each lane combines a few neighbouring elements in order, so that a subgroup reads one stretch of memory.
//! The lanes of a subgroup then scan their totals together, and the subgroups' totals are scanned in the same way.
//! A loop along the last axis of an array is one such loop for each row.

use crate::autodiff::{batch, in_blocks, reduce_then_scan};
use crate::compile::Threshold;
use crate::ir::{
    Associative, Binary, Builder, Primitive, Program, Scan, Slice, Sweep, Type, Value,
};

const LONG: Threshold = Threshold { usual: 4096, small: 7 };
/// A shorter row has too few blocks to fill a subgroup.
const LONG_ROW: Threshold = Threshold { usual: 256, small: 5 };
/// The steps through which an array is followed back, to see how it lies in memory.
const MOST_TRACED: usize = 64;
/// The elements that one lane combines.
const BLOCK: Threshold = Threshold { usual: 8, small: 2 };
/// Up to this many totals are scanned by one lane.
const FEW: Threshold = Threshold { usual: 16, small: 2 };
/// The function is written out once for each doubling of a subgroup, so it must be short.
const MOST_STEPS: usize = 160;
/// With more numbers in an element, the scan would not fit one kernel, and would go through memory.
const MOST_NUMBERS: usize = 4;

pub(super) fn in_parallel<'b>(
    builder: &'b Builder,
    associative: &Associative,
    operands: &[Value<'b>],
    size: usize,
) -> Vec<Value<'b>> {
    let Associative(scan) = associative;
    let suits = scan.sweep.length >= LONG.get()
        && is_short(scan, size)
        && operands[..scan.carries].iter().all(|carry| carry.ty().len() == 1);
    if suits {
        in_subgroups(builder, associative, operands, size)
    } else {
        in_blocks(builder, associative, operands)
    }
}

/// Whether the function can be written out for each doubling of a subgroup of this `size`.
fn is_short(scan: &Scan, size: usize) -> bool {
    let steps = scan.body.steps.iter().map(|step| &step.primitive);
    // Lanes past the end run the function on anything, so it must not be able to fail.
    size > 1
        && scan.carries <= MOST_NUMBERS
        && steps
            .clone()
            .all(|primitive| primitive.programs().is_empty() && !primitive.is_fallible())
        && steps.filter(|primitive| !primitive.is_view() && !primitive.is_generated()).count()
            <= MOST_STEPS
}

fn in_subgroups<'b>(
    builder: &'b Builder,
    associative: &Associative,
    operands: &[Value<'b>],
    size: usize,
) -> Vec<Value<'b>> {
    reduce_then_scan(builder, associative, operands, BLOCK.get(), &|totals, operands| {
        across_subgroups(builder, totals, operands, size)
    })
}

/// The loop as one over scalars for each row, if its function is element-wise and its steps are neighbours in memory.
///
/// Lanes that each had a row would otherwise read elements that are a whole row apart.
pub(super) fn along_last_axis(
    builder: &Builder,
    associative: &Associative,
    x: &[Value],
    size: usize,
) -> Option<Program> {
    let (scan, length) = (&associative.0, associative.0.sweep.length);
    let (body, row) = (&scan.body, x[0].shape());
    let rows = x[0].ty().len();
    let spreads = |primitive: &Primitive| {
        matches!(primitive, Primitive::Broadcast(_) | Primitive::Reshape(_))
    };
    let suits = rows > 1
        && length >= LONG_ROW.get()
        && is_short(scan, size)
        && x[..scan.carries].iter().all(|carry| carry.shape() == row)
        && body.types.iter().all(|ty| ty.shape == row || ty.len() == 1)
        && body
            .steps
            .iter()
            .all(|step| step.primitive.is_elementwise() || spreads(&step.primitive))
        && scan.split(x).1.iter().any(|&stream| is_transposed(stream));
    suits.then(|| {
        builder.nested(&Value::types(x), |builder, x| {
            let (first, streams, captured) = scan.split(x);
            let by_row = |x: &Value<'_>| x.ty().len() == rows;
            let first = first.iter().map(|carry| carry.reshape(&[rows]));
            let streams = streams
                .iter()
                .map(|stream| stream.move_axis(0, row.len()).reshape(&[rows, length]));
            let captured = captured.iter().map(|x| {
                if by_row(x) { x.reshape(&[rows]) } else { x.reshape(&[1]).broadcast(&[rows]) }
            });
            let operands = Vec::from_iter(first.chain(streams).chain(captured));
            let types: Vec<Type> = operands.iter().map(|operand| operand.ty().row()).collect();
            let one_row = builder.nested(&types, |builder, x| {
                let on_scalars = builder.body(scan.sweep, scan.operands(x), |builder, step| {
                    body.rewrite(builder, &step.all(), |step, x| match spreads(&step.primitive) {
                        true => x.to_vec(),
                        false => builder.push(step.primitive.clone(), x),
                    })
                });
                in_subgroups(builder, &Associative(on_scalars), x, size)
            });
            let mut last = batch(builder, &one_row, &operands, &[], rows);
            let stacked = [&row[..], &[length]].concat();
            let before = last
                .split_off(scan.carries)
                .into_iter()
                .map(|x| x.reshape(&stacked).move_axis(row.len(), 0));
            last.iter().map(|carry| carry.reshape(&row)).chain(before).collect()
        })
    })
}

/// Whether the first axis of `x` is the last of an array that it is computed from, element by element.
fn is_transposed(x: Value) -> bool {
    let mut pending = vec![x];
    for _ in 0..MOST_TRACED {
        match pending.pop().and_then(Value::step) {
            Some((Primitive::Permute(axes), _)) if axes[0] == axes.len() - 1 => return true,
            Some((primitive, operands))
                if primitive.is_elementwise() || matches!(primitive, Primitive::Slice(_)) =>
            {
                pending.splice(..0, operands);
            }
            _ => {}
        }
    }
    false
}

/// Hillis and Steele's scan within each subgroup: `x[i] ← x[i − d] ⊙ x[i]`, for d = 1, 2, 4, …
fn across_subgroups<'b>(
    builder: &'b Builder,
    associative: &Associative,
    operands: &[Value<'b>],
    size: usize,
) -> Vec<Value<'b>> {
    let (scan, length) = (&associative.0, associative.0.sweep.length);
    if length <= FEW.get() {
        return associative.in_order(builder, operands);
    }
    let ((first, elements, captured), subgroups) = (scan.split(operands), length.div_ceil(size));
    let combine = |a: &[Value<'b>], b: &[Value<'b>]| {
        batch(builder, &scan.body, &[a, b].concat(), captured, a[0].shape()[0])
    };
    let take = |x: &[Value<'b>], at: Value<'b>| Vec::from_iter(x.iter().map(|x| x.take(0, at)));
    let choose = |condition: Value<'b>, a: &[Value<'b>], b: &[Value<'b>]| {
        let pairs = a.iter().zip(b);
        Vec::from_iter(pairs.map(|(&a, &b)| condition.align_left(b.rank()).select(a, b)))
    };

    let lanes = builder.iota(subgroups * size);
    let mut x = take(elements, lanes);
    for shift in (0..size.ilog2()).map(|power| 1 << power) {
        let earlier = x
            .iter()
            .map(|&x| builder.apply(Primitive::Rotate { shift, subgroup_size: size }, &[x]));
        let joined = combine(&Vec::from_iter(earlier), &x);
        x = choose((lanes & (size - 1) as f64).less(shift as f64), &x, &joined);
    }
    let ends = Slice { axis: 0, start: size - 1, step: size as isize, len: subgroups };
    let totals = Vec::from_iter(x.iter().map(|x| x.slice(ends)));
    let outer = associative.over(Sweep::new(subgroups, false));
    let starts = across_subgroups(builder, &outer, &[first, &totals, captured].concat(), size);

    // The carries before each element, and after the last.
    let previous = builder.iota(length + 1) - 1.0;
    let subgroup = previous.binary(Binary::ShiftRight, f64::from(size.ilog2()));
    let later = combine(&take(&starts[scan.carries..], subgroup), &take(&x, previous));
    let carries = choose(previous.less(0.0), first, &later);
    let last = carries.iter().map(|carries| carries.row(length));
    last.chain(carries.iter().map(|carries| carries.narrow(0, 0, length))).collect()
}
