//! Each kind of fold and scan on Vulkan against the reference, where the way it is cut up changes.
//!
//! The data are small integers and the slopes are ±1, so every order of evaluation is exact.

use crate::harness::{Random, vulkan};
use covector::*;

/// Gains, offsets, and weights for the results.
type Data = (Array, Array, Array);
type Pair = (Array, Array);

const KINDS: [&str; 8] = [
    "fold",
    "fold1",
    "scan",
    "scan1",
    "reduce",
    "associative_scan",
    "segment_reduce",
    "segment_scan",
];

fn then((a, b): &Pair, (c, d): &Pair) -> Pair {
    (c * a, c * b + d)
}

fn data(n: usize) -> Data {
    let mut random = Random(n as u64);
    let mut draw =
        |choices: &[f64]| (0..n).map(|_| choices[random.bits() as usize % choices.len()]).collect();
    (draw(&[-1.0, 1.0]), draw(&[-2.0, 0.0, 1.0, 3.0]), draw(&[-1.0, 0.0, 1.0]))
}

/// Ids out of order for a short array. Lengths for a long one, with empty and very long segments.
fn segments(n: usize) -> Segments {
    match n {
        ..10_000 => Segments::from_ids(&(0..n).map(|i| (i * i % 7) as i32).collect(), 7),
        _ => Segments::from_lengths(
            &[0, 1, 63, 0, 64, 4097, n / 2, n - n / 2 - 4225, 0].map(|n| n as i64).into(),
        ),
    }
}

/// The result of one kind of loop, and the gradient of its weighted sum.
fn run(kind: &str, (gains, offsets, weights): &Data) -> [Vec<f64>; 3] {
    let (start, segments) = (&(Array::scalar(1.0), Array::scalar(0.0)), segments(gains.len()));
    let back = Along::axis(0).reversed();
    let result = |(gains, offsets): &Pair| {
        // Moving gains make the carry's slopes a matrix. The longest arrays keep to one slope.
        let xs = &(
            if gains.len() < 1 << 24 { gains.clone() } else { stop_gradient(gains) },
            offsets.clone(),
        );
        match kind {
            "fold" => back.fold(then, start, xs),
            "fold1" => fold1(then, xs),
            "scan" => scan(then, start, xs),
            "scan1" => back.scan1(then, xs),
            "reduce" => reduce(then, None, xs),
            "associative_scan" => back.associative_scan(then, start, xs),
            "segment_reduce" => segment_reduce(then, start, xs, &segments),
            _ => segment_scan(then, None, xs, &segments),
        }
        .1
    };
    let loss = |xs: &Pair| {
        let y = result(xs);
        (if y.shape() == weights.shape() { (&y * weights).sum() } else { y.sum() }, y)
    };
    let ((_, y), gradient) = value_and_grad_aux(loss, &(gains.clone(), offsets.clone()));
    [y, gradient.0, gradient.1].map(|x| x.to_vec())
}

fn agree(lengths: &[usize], kinds: &[&str]) {
    agree_with(Device::Reference, lengths, kinds);
}

fn agree_with(standard: Device, lengths: &[usize], kinds: &[&str]) {
    let Some(device) = vulkan() else { return };
    for &n in lengths {
        let data = data(n);
        for kind in kinds {
            let [got, expected] =
                [device, standard].map(|device| with_device(device, || run(kind, &data)));
            assert!(got == expected, "{kind} of {n} elements");
        }
    }
}

/// A workgroup has 64 lanes, a block has 64 elements, and it takes two blocks to go parallel.
#[test]
fn around_workgroups_and_blocks() {
    agree(&[1, 63, 64, 65, 127, 128, 129], &KINDS);
}

/// A workgroup's blocks and the largest array in a frame, then a second level of blocks.
#[test]
fn around_frames_and_levels() {
    agree(&[4095, 4096, 4097, 8191, 8192, 8193], &KINDS);
}

#[test]
fn around_the_steps_of_one_dispatch() {
    agree(&[16_383, 16_384, 16_385, 16_386], &KINDS[..4]);
}

/// Each array is just over 128 MiB, and takes a second row of workgroups.
#[test]
fn at_2_to_the_24_and_one() {
    agree_with(Device::Cpu, &[(1 << 24) + 1], &["fold1", "associative_scan"]);
}

#[test]
#[ignore = "it takes minutes"]
fn every_kind_at_2_to_the_24_and_one() {
    agree(&[(1 << 24) + 1], &KINDS);
}

#[test]
fn dispatches_grow_as_the_logarithm() {
    let Some(device) = vulkan() else { return };
    let dispatches = |n: usize| {
        with_device(device, || measure(|| run("associative_scan", &data(n))).1.dispatches)
    };
    // Each factor of 64 adds one level each way, of at most eight kernels.
    let [a, b, c] = [200, 200 * 64 + 1, (200 * 64 + 1) * 64 + 1].map(dispatches);
    assert!(b - a <= 16 && c - b <= 16, "{a}, {b} and {c}");
}
