//! What the compiler fuses, by counting kernels.

use crate::harness::compiled_devices;
use covector::*;

#[track_caller]
fn assert_kernels<T>(expected: u64, f: impl Fn() -> T) {
    for device in compiled_devices() {
        let (_, usage) = with_device(device, || measure(&f));
        assert_eq!(usage.cpu_kernels + usage.dispatches, expected, "on {device}");
    }
}

#[test]
fn maps_views_and_short_sums_are_one_kernel() {
    let x = <Array>::arange(3000).reshape([1000, 3]);
    assert_kernels(1, || {
        jit(|x: &Array| (x.transpose().slice(s![.., ..;-2]).exp() * 2.0).norm_axis(0))(&x)
    });
    assert_kernels(1, || jit(|x: &Array| x.slice(s![1..]) - x.slice(s![..-1]))(&x));
    assert_kernels(0, || x.reshape([3000]));
}

#[test]
fn a_value_and_its_gradient_are_one_pass() {
    // The second kernel adds the partial sums.
    let x = <Array>::ones([128 * 128]) * 0.5;
    assert_kernels(2, || value_and_grad(|x| (x.tanh() * x.square()).sum(), &x));
}

#[test]
fn a_loop_over_independent_lanes_is_one_kernel() {
    // The other two copy the state in and out.
    let swing = |(q, v): &(Array, Array)| ((q + 0.01 * v, v - 0.01 * q.sin()), ());
    let start = (<Array>::arange(500), <Array>::arange(500));
    assert_kernels(3, || iterate(swing, &start, 1000));
}

#[test]
fn terms_are_summed_as_they_are_made() {
    let x = <Array>::arange(100);
    assert_kernels(1, || jit(|x: &Array| (x.insert_axis(1) - x).abs().sum_axis(0))(&x));
}

#[test]
fn two_to_the_25_ones_sum_exactly_in_f32() {
    for device in compiled_devices() {
        assert_eq!(
            with_device(device, || Array::<f32>::ones([1 << 25]).sum().item()),
            (1 << 25) as f32
        );
    }
}
