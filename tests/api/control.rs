//! `scan` and `iterate`. Their derivatives are with the other primitives, in `transform`.

use crate::harness::{check, compiled_devices, on_every_device};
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
                |xs: &Array| scan_map(|sum, x| (sum + x, sum.clone()), &Array::scalar(0.0), xs);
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
fn reverse_mode_stores_the_carries_and_not_what_is_constant() {
    let (matrix, start) = (<Array>::zeros([500, 500]), <Array>::zeros([500]));
    let captured = |w: &Array| iterate(|x| (w.matmul(x).tanh(), ()), &start, 10_000).0.sum();
    let carried = |w: &Array| {
        iterate(|(w, x)| ((w.clone(), w.matmul(x).tanh()), ()), &(w.clone(), start.clone()), 10_000)
            .0
            .1
            .sum()
    };
    for text in [
        listing(|w| grad(captured, w), &matrix).to_string(),
        listing(|w| grad(carried, w), &matrix).to_string(),
    ] {
        let stored: Vec<_> =
            text.match_indices("[10000, ").map(|(at, _)| &text[at..at + 12]).collect();
        assert_eq!(stored, ["[10000, 500]"], "{text}");
    }
}
