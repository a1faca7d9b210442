//! Loops that run in order. Their derivatives are with the other primitives, in `transform`.

use crate::harness::{assert_near, check, compiled_devices, numbers, on_every_device, vulkan};
use covector::units::*;
use covector::*;

#[derive(HiType)]
struct Tally {
    total: Length,
    seen_negative: Array<bool>,
    #[hi(static)]
    name: String,
}

#[test]
fn any_type_is_a_carry_an_element_or_an_output() {
    let start = Tally { total: 0.0 * M, seen_negative: Array::scalar(false), name: "walk".into() };
    let step = |tally: &Tally, (speed, time): &(Velocity, Time)| {
        let total = &tally.total + speed * time;
        let seen_negative = &tally.seen_negative | total.less(0.0 * M);
        (
            Tally { total, seen_negative: seen_negative.clone(), name: tally.name.clone() },
            Some(seen_negative),
        )
    };
    on_every_device(|| {
        let legs = (Array::from([1.0, -2.0, 3.0]) * M / S, Array::from([1.0, 1.0, 2.0]) * S);
        let (end, flags) = scan_map(step, &start, &legs);
        assert_eq!(
            (end.total.to_string(), end.name, flags.unwrap().to_vec()),
            ("5 m".into(), "walk".into(), vec![false, true, true])
        );
        check(&grad(|legs| scan_map(step, &start, legs).0.total, &legs).0, &[1.0, 1.0, 2.0]);
    });
}

#[test]
fn carries_may_swap_and_repeat() {
    on_every_device(|| {
        // Summing 100 elements keeps the second size out of a single kernel.
        for (size, steps) in
            [1, 100].into_iter().flat_map(|size| (0..5).map(move |steps| (size, steps)))
        {
            let start =
                (Array::full([size], 1.0), Array::full([size], 2.0), Array::full([size], 3.0));
            let ((a, b, c), means) =
                iterate(|(a, b, _)| ((b.clone(), a.clone(), a.clone()), a.mean()), &start, steps);
            let (first, second) = if steps % 2 == 0 { (1.0, 2.0) } else { (2.0, 1.0) };
            check(
                &stack(0, [a, b, c]).mean_axis(1),
                &[first, second, if steps == 0 { 3.0 } else { second }],
            );
            check(&means, &[1.0, 2.0, 1.0, 2.0][..steps]);
        }
    });
}

/// Mesa 22 would end these loops after 65,535 trips if they were not cut into several dispatches.
#[test]
fn long_loops_are_not_cut_short() {
    for device in compiled_devices() {
        for n in [16_383, 16_384, 16_385, 32_768, 49_153, 1_000_000] {
            let running =
                |xs: &Array| scan_map(|sum, x| (sum + x, sum.clone()), Array::scalar(0.0), xs);
            with_device(device, || {
                let ((total, before), ones) = (running(&Array::ones([n])), <Array>::ones([n]));
                assert_eq!(
                    (total.item(), before.to_vec()),
                    (n as f64, <Array>::arange(n).to_vec())
                );
                let slopes = grad(|xs| running(xs).1.sum(), &ones);
                assert_eq!(slopes.slice(s![..;-1]).to_vec(), <Array>::arange(n).to_vec());
            });
        }
    }
}

#[test]
fn each_form_from_each_end_along_each_axis() {
    let (xs, nine) =
        (Array::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]) * M, Array::full([2], 9.0) * M);
    let digits = |c: &Length, x: &Length| 10.0 * c + x;
    on_every_device(|| {
        check(&fold1(digits, &xs), &[14.0, 25.0, 36.0]);
        check(&scan1(digits, &xs), &[1.0, 2.0, 3.0, 14.0, 25.0, 36.0]);
        let (rows, back) = (Along::axis(1), Along::axis(1).reversed());
        check(&rows.fold(digits, &nine, &xs), &[9123.0, 9456.0]);
        check(&back.fold1(digits, &xs), &[321.0, 654.0]);
        check(&rows.scan(digits, &nine, &xs), &[91.0, 912.0, 9123.0, 94.0, 945.0, 9456.0]);
        check(&back.exclusive().scan(digits, &nine, &xs), &[932.0, 93.0, 9.0, 965.0, 96.0, 9.0]);
        check(&back.scan1(digits, &xs), &[321.0, 32.0, 3.0, 654.0, 65.0, 6.0]);
        check(&rows.exclusive().scan1(digits, &xs), &[1.0, 12.0, 4.0, 45.0]);
        check(&grad(|xs| back.fold1(digits, xs).sum(), &xs), &[1.0, 10.0, 100.0, 1.0, 10.0, 100.0]);
        assert_eq!(scan1(digits, &Length::zeros([0, 2])).shape(), [0, 2]);
    });
}

#[test]
fn the_backward_pass_of_a_small_carry_is_parallel_for_any_function() {
    let Some(device) = vulkan() else { return };
    let folded =
        |(w, xs): &(Array, Array)| fold1(|c, x| cond(&c.less(x), || w * c + x, || c - x * x), xs);
    let point = (Array::scalar(0.5), Key::new(1).uniform([1_000_000]));
    let (_, pullback) = with_device(device, || vjp(folded, &point));
    let (slopes, usage) = with_device(device, || measure(|| pullback.pull(&Array::scalar(1.0))));
    // In order, it would take a dispatch for each 16,384 steps.
    assert!(usage.dispatches < 1_000_000 / 16_384, "{usage:?}");
    let expected = with_device(Device::Cpu, || {
        jvp(folded, &point, &(Array::scalar(1.0), point.1.zeros_like())).1
    });
    check(&slopes.0, &numbers(&expected));
}

/// The product of the later slopes overflows, though no cotangent ever meets it.
#[test]
fn a_parallel_backward_pass_survives_a_chaotic_map() {
    fn slopes<E: Float + Into<f64>>(steps: usize) -> Vec<f64> {
        // A calm carry beside the chaotic one must keep its own slope, which is tiny beside the other's.
        let loss = |start: &(Array<E>, Array<E>)| {
            let step = |(c, calm): &(Array<E>, Array<E>)| ((3.9 * c * (1.0 - c), -calm), c.clone());
            let ((_, calm), carries) = iterate(step, start, steps);
            let alone = iterate(|c| (3.9 * c * (1.0 - c), c.clone()), &start.0, steps).1;
            (carries + alone).slice(s![..10]).sum() + calm
        };
        let (chaotic, calm) = grad(loss, &(Array::scalar(0.25).cast(), Array::scalar(1.0).cast()));
        [numbers(&chaotic), numbers(&calm)].concat()
    }
    let (mut carry, mut slope, mut expected) = (0.25, 1.0, 0.0);
    for _ in 0..10 {
        (carry, slope, expected) = (
            3.9 * carry * (1.0 - carry),
            slope * 3.9 * (1.0 - 2.0 * carry),
            expected + 2.0 * slope,
        );
    }
    on_every_device(|| {
        assert_near(&slopes::<f64>(4096), &[expected, 1.0], 1e-12, "in f64");
        assert_near(&slopes::<f32>(20_000), &[expected, 1.0], 1e-4, "in f32");
    });
}

/// The slopes multiply to 2⁻¹⁵⁰⁰ and then to 2¹⁵⁰⁰, neither of which is a number.
#[test]
fn composed_slopes_keep_their_exponent() {
    let slopes: Array = (0..12_288)
        .map(|i| match i {
            4096..5596 => 2.0,
            8192..9692 => 0.5,
            _ => 1.0,
        })
        .collect();
    let scaled = |x: &Array| fold(|c, a| c * a, x, &slopes);
    on_every_device(|| {
        let (_, pullback) = vjp(scaled, Array::scalar(0.0));
        assert_eq!(pullback.pull(&Array::scalar(2_f64.powi(800))).item(), 2_f64.powi(800));
    });
}

/// Each of these meets an infinite or NaN slope with a derivative that is known to be zero.
#[test]
fn a_loop_is_no_more_nan_than_its_steps_written_out() {
    let drain = |h: &Array, k: &Array| h + 1.0 - k * h.sqrt();
    let (zero, half) = (Array::scalar(0.0), Array::scalar(0.5));
    on_every_device(|| {
        let expected = numbers(&grad(|k| (0..3).fold(zero.clone(), |h, _| drain(&h, k)), &half));
        check(&jacfwd(|k| iterate(|h| (drain(h, k), ()), &zero, 3).0, &half), &expected);
        // One number takes the recurrence, and five that mix take the second loop.
        for size in [1, 5] {
            let xs = Array::from([1.0, 4.0, f64::NAN]);
            let before = |k: &Array| {
                Along::axis(0).exclusive().scan(
                    |a, x| a.flip(0) * x * k,
                    <Array>::ones([size]),
                    &xs,
                )
            };
            check(&grad(|k| before(k).sum(), Array::scalar(2.0)), &[17.0 * size as f64]);
        }
        let first = |x: &Array| {
            reduce(|a: &(Array, Array), b| (&a.0 + &b.0, &a.1 + &b.1), None, &(x.clone(), x.sqrt()))
                .0
        };
        check(&grad(first, Array::from([0.0, 1.0])), &[1.0, 1.0]);
    });
}
