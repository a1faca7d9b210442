//! Sorts, products and scans, in the forms that only a GPU runs.

use super::{assert_matches_reference, gpu_with, numbers, plan};
use crate::backend::vulkan::{Compiled, Gpu};
use crate::backend::{Storage, reference};
use crate::ir::{DType, Data, Loop, Program, Sweep, Type};
use crate::{measure, profile};

/// Checks the order of each row of some `keys`, and returns the number of dispatches.
fn check_sort(gpu: &'static Gpu, keys: Data, rows: usize) -> u64 {
    let ty = Type::new(keys.dtype(), &[rows, keys.len() / rows]);
    let (program, keys) =
        (Program::build(&[ty], |_, x| vec![x[0].argsort(1)]), Storage::from(keys));
    let (order, usage) = measure(|| Compiled::new(gpu, &program, false).run(&[&keys]).unwrap());
    assert!(numbers(&order) == numbers(&reference::run(&program, &[&keys]).unwrap()), "{program}");
    usage.dispatches
}

fn scrambled(count: usize) -> impl Iterator<Item = u64> {
    (1..=count as u64)
        .map(|i| i.wrapping_mul(0x9E37_79B9_7F4A_7C15))
        .map(|x| (x ^ x >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9))
}

#[test]
fn a_radix_sort_is_stable_and_puts_nan_last() {
    let Some(gpu) = gpu_with(|abilities| abilities.piece_bytes = 64 << 10) else { return };
    let special = [
        0.0,
        -0.0,
        f64::NAN,
        -f64::NAN,
        f64::INFINITY,
        f64::NEG_INFINITY,
        1e-40,
        -1e-310,
        2.0,
        -2.0,
    ];
    let float =
        |bits: u64| special.get(bits as usize >> 59).copied().unwrap_or((bits as i64) as f64 / 3.0);
    let count = 3 * 4100;
    check_sort(gpu, Data::F64(scrambled(count).map(float).collect()), 3);
    check_sort(gpu, Data::F32(scrambled(count).map(|bits| float(bits) as f32).collect()), 3);
    check_sort(gpu, Data::Bool(scrambled(count).map(|bits| bits >> 63 == 1).collect()), 3);
    // Passes are skipped where these masks have no bits, in odd and even numbers.
    for mask in [u64::MAX, 0, 0x0300, 0xFF_0000_00FF_0003, 0x8000_0100_0000_0000] {
        check_sort(gpu, Data::I64(scrambled(count).map(|bits| (bits & mask) as i64).collect()), 3);
    }
    check_sort(gpu, Data::I32((0..count as i32).map(|i| i / 3 - 99).collect()), 3);
    check_sort(
        gpu,
        Data::I32((0..count as i32).map(|i| if i == 8200 + 2048 { -1 } else { i }).collect()),
        3,
    );
}

/// Each dispatch does a bounded amount for each key, so the work is in proportion to their number.
#[test]
fn a_longer_sort_takes_no_more_dispatches() {
    let Some(gpu) = gpu_with(|_| {}) else { return };
    let keys = |count| Data::I32(scrambled(count).map(|bits| (bits >> 32) as i32).collect());
    assert_eq!([1 << 13, 50_001, 1 << 20].map(|count| check_sort(gpu, keys(count), 1)), [14; 3]);
}

/// The descriptions of the products that it takes to multiply arrays of these shapes.
fn products(gpu: &'static Gpu, left: &[usize], right: &[usize]) -> Vec<String> {
    let types = [left, right].map(|shape| Type::new(DType::F32, shape));
    let program = Program::build(&types, |_, x| vec![x[0].matmul(x[1].flip(0), false)]);
    let kernels = profile(|| assert_matches_reference(gpu, &program)).1.kernels.into_iter();
    kernels.map(|kernel| kernel.description).filter(|text| text.starts_with("product")).collect()
}

#[test]
fn many_entries_take_large_tiles_with_ragged_edges() {
    let Some(gpu) = gpu_with(|_| {}) else { return };
    assert_eq!(
        products(gpu, &[90, 67, 17], &[90, 17, 131]),
        ["product of [90, 67, 17] and [17, 131]"]
    );
}

#[test]
fn many_terms_are_split_among_tiles() {
    let Some(gpu) = gpu_with(|_| {}) else { return };
    assert_eq!(products(gpu, &[17, 20_003], &[20_003, 18]).len(), 2);
    assert_eq!(
        products(gpu, &[17, 20_480], &[20_480, 18]),
        ["product of [40, 17, 512] and [512, 18]"]
    );
}

#[test]
fn a_scan_along_the_last_axis_reads_neighbouring_elements() {
    let Some(gpu) = gpu_with(|_| {}) else { return };
    for (shape, reverse) in [([3, 2, 1003], false), ([1, 70, 1024], true)] {
        let types = [Type::new(DType::F64, &shape), Type::new(DType::F64, &shape[..2])];
        let program = Program::build(&types, |builder, x| {
            let (streams, length) = (&[x[0].move_axis(2, 0)], shape[2]);
            let sums = builder.recur(Sweep::new(length, reverse), &x[1..], &[], streams);
            // The latest element that passes its row's limit, which does not commute.
            let operands = Loop { carries: &x[1..], streams, captured: &x[1..] };
            let latest = builder.associative(reverse, operands, |_, step| {
                vec![
                    step.captured[0].less(step.streams[0]).select(step.streams[0], step.carries[0]),
                ]
            });
            vec![sums[0], sums[1].move_axis(0, 2), latest[1].move_axis(0, 2)]
        });
        assert_matches_reference(gpu, &program);

        let plan = plan(&program);
        let large = plan
            .kernels
            .iter()
            .filter(|kernel| kernel.lane_count() * kernel.trips >= types[0].len() / 2);
        let strides = large.flat_map(|kernel| {
            let accesses =
                kernel.instructions.iter().filter_map(|instruction| instruction.op.access());
            accesses.map(|access| access.index.stride(kernel.lanes.len() - 1).abs())
        });
        assert_eq!(strides.max(), Some(8), "{plan}");
    }
}
