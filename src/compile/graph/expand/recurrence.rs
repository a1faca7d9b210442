//! The linear recurrence as an associative loop over affine maps, `s ↦ a·s + g`.
//!
//! A product of many slopes can overflow where the recurrence itself does not, as on any chaotic
//! map. So each column of a composed `a` is kept near 1, with a separate exponent.

use crate::compile::Threshold;
use crate::ir::{
    Associative, Binary, Builder, DType, Loop, NO_EXPONENT, Primitive, Recurrence, Value,
};

/// A recurrence of fewer steps than this is run in order.
const SHORT: Threshold = Threshold { usual: 128, small: 4 };

pub(super) fn in_parallel<'b>(
    builder: &'b Builder,
    linear: Recurrence,
    operands: &[Value<'b>],
) -> Vec<Value<'b>> {
    let (k, reverse, (first, slopes, terms)) =
        (linear.size, linear.sweep.reverse, linear.split(operands));
    if linear.sweep.length < SHORT.get() {
        return linear.sequence(builder, operands, first[0].dtype(), Binary::Mul);
    }
    if slopes.is_empty() {
        let (carries, streams) = (&Total::of(first[0]), &Total::of(terms[0]));
        let operands = Loop { carries, streams, captured: &[] };
        let sums =
            builder.body(linear.sweep, operands, |_, step| Total::add(step.carries, step.streams));
        let states = builder.push(Primitive::Associative(Associative(sums)), &operands.all());
        return vec![states[0], states[carries.len()]];
    }
    let zeros = |like: Value<'b>, count| vec![like.full_like(0.0); count];
    let terms = if terms.is_empty() { zeros(slopes[0], k) } else { terms.to_vec() };
    let streams = &[terms, normalised(k, slopes, &zeros(slopes[0], k))].concat();
    // Only the first map's offset matters: the slopes that are composed with it are never used.
    let carries = &[first, &zeros(first[0], k * k + k)].concat();
    let states =
        builder.associative(reverse, Loop { carries, streams, captured: &[] }, |_, step| {
            compose(k, step.carries, step.streams)
        });
    [&states[..k], &states[carries.len()..][..k]].concat()
}

/// The slopes of a `k` by `k` matrix with its columns scaled to near 1, then their new exponents.
fn normalised<'b>(k: usize, slopes: &[Value<'b>], exponents: &[Value<'b>]) -> Vec<Value<'b>> {
    let size =
        |j: usize| (1..k).fold(slopes[j].abs(), |size, i| size.maximum(slopes[i * k + j].abs()));
    let sizes: Vec<_> = (0..k).map(size).collect();
    let scaled = slopes.iter().enumerate().map(|(at, &a)| a * (-sizes[at % k].exponent()).pow2());
    let raised = sizes
        .iter()
        .zip(exponents)
        .map(|(size, &e)| (e + size.exponent()).unless(size.equal(0.0), NO_EXPONENT));
    scaled.chain(raised).collect()
}

/// The map `second ∘ first`. Each is its offsets, its slopes by rows, and its columns' exponents.
fn compose<'b>(k: usize, first: &[Value<'b>], second: &[Value<'b>]) -> Vec<Value<'b>> {
    let (slope, exponent) = (|i: usize, j: usize| k + i * k + j, |j: usize| k + k * k + j);
    let row_times = |i: usize, column: &[Value<'b>]| {
        let products = (0..k).map(|l| second[slope(i, l)] * column[l]);
        products.reduce(|sum, product| sum + product).expect("a state is not empty")
    };
    // Scaling by a column of zeros must not hide an infinity or a NaN.
    let moved: Vec<_> = (0..k).map(|l| first[l].scale_if_finite(second[exponent(l)])).collect();
    let offsets = (0..k).map(|i| row_times(i, &moved) + second[i]);

    let (mut columns, mut exponents) = (Vec::new(), Vec::new());
    for j in 0..k {
        let exponent_of =
            |l: usize| second[exponent(l)].unless(first[slope(l, j)].equal(0.0), NO_EXPONENT);
        let top = (1..k).fold(exponent_of(0), |top, l| top.maximum(exponent_of(l)));
        let weight = |l: usize| match k {
            1 => first[slope(l, j)],
            _ => first[slope(l, j)] * (exponent_of(l) - top).pow2(),
        };
        columns.push((0..k).map(weight).collect::<Vec<_>>());
        exponents.push(first[exponent(j)] + top);
    }
    let slopes: Vec<_> = (0..k * k).map(|at| row_times(at / k, &columns[at % k])).collect();
    offsets.chain(normalised(k, &slopes, &exponents)).collect()
}

/// A running sum. In `f32` it is two numbers, of which the second is what the first lost to
/// rounding, so that small terms still count beside a large total.
pub(super) struct Total;

impl Total {
    pub fn of(x: Value) -> Vec<Value> {
        if x.dtype() == DType::F32 { vec![x, x.full_like(0.0)] } else { vec![x] }
    }

    pub fn add<'b>(a: &[Value<'b>], b: &[Value<'b>]) -> Vec<Value<'b>> {
        let rough = a[0] + b[0];
        if a.len() == 1 {
            return vec![rough];
        }
        let (from_b, finite) = (rough - a[0], |x: Value<'b>| x.unless(!x.is_finite(), 0.0));
        let lost = finite((a[0] - (rough - from_b)) + (b[0] - from_b) + (a[1] + b[1]));
        let sum = rough + lost;
        vec![sum, finite(lost - (sum - rough))]
    }
}
