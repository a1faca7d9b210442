//! A long associative loop over a few numbers, for a GPU.
//!
//! Each lane combines a few neighbouring elements in order, so that a subgroup reads one stretch of memory.
//! The lanes of a subgroup then scan their totals together, and the subgroups' totals are scanned in the same way.

use crate::autodiff::{batch, in_blocks, reduce_then_scan};
use crate::compile::Threshold;
use crate::ir::{Associative, Binary, Builder, Primitive, Slice, Sweep, Value};

const LONG: Threshold = Threshold { usual: 4096, small: 7 };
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
    let steps = scan.body.steps.iter().map(|step| &step.primitive);
    // Lanes past the end run the function on anything, so it must not be able to fail.
    let suits = size > 1
        && scan.sweep.length >= LONG.get()
        && scan.carries <= MOST_NUMBERS
        && operands[..scan.carries].iter().all(|carry| carry.ty().len() == 1)
        && steps
            .clone()
            .all(|primitive| primitive.programs().is_empty() && !primitive.is_fallible())
        && steps.filter(|primitive| !primitive.is_view() && !primitive.is_generated()).count()
            <= MOST_STEPS;
    if !suits {
        return in_blocks(builder, associative, operands);
    }
    reduce_then_scan(builder, associative, operands, BLOCK.get(), &|totals, operands| {
        across_subgroups(builder, totals, operands, size)
    })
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
