//! Folds and scans of any function in parallel, against the same loops in order.

use crate::harness::{assert_near, compiled_devices, failure, numbers, vulkan};
use covector::units::*;
use covector::*;

/// On the CPU it makes two windows, and leaves some rows over.
const LENGTH: usize = 16_203;

fn rows(length: usize) -> Array {
    3.0 * Key::new(1).uniform::<f64>([length]) - 1.0
}

/// It remembers its start to the end, so Newton's method has work to do.
fn drift(carry: &Array, x: &Array) -> Array {
    carry + 2e-4 * (x - 0.75 * carry).tanh()
}

fn logistic(carry: &Array, x: &Array) -> Array {
    (3.9 + 0.01 * x) * carry * (1.0 - carry)
}

fn on_compiled_devices(check: impl Fn()) {
    compiled_devices().into_iter().for_each(|device| with_device(device, &check));
}

/// Compares the results of `f` in parallel with those in order.
#[track_caller]
fn agrees(along: Along, f: impl Fn(Along) -> Vec<Array>) {
    let expected = with_device(Device::Cpu, || f(along));
    on_compiled_devices(|| {
        for (got, expected) in f(along.in_parallel()).iter().zip(&expected) {
            assert_eq!(got.shape(), expected.shape());
            assert_near(&numbers(got), &numbers(expected), 1e-12, "in parallel");
        }
    });
}

/// The bytes that the CPU's kernels read and write for `f`, in passes over `xs`.
fn passes<T>(xs: &Array, f: impl FnOnce() -> T) -> f64 {
    let kernels = with_device(Device::Cpu, || profile(f)).1.kernels;
    kernels.iter().map(|kernel| kernel.bytes as f64).sum::<f64>() / (8 * xs.len()) as f64
}

#[test]
fn each_kind_of_loop_agrees_from_either_end() {
    let (first, xs) = (Array::scalar(0.3), rows(LENGTH));
    for along in [Along::axis(0), Along::axis(0).reversed()] {
        agrees(along, |along| {
            let (last, products) = along.scan_map(|c, x| (drift(c, x), c * x), &first, &xs);
            let before = along.exclusive().scan(drift, &first, &xs);
            vec![along.fold1(drift, &xs), last, products, before]
        });
    }
}

#[test]
fn it_works_under_every_transform() {
    let (xs, scale) = (rows(LENGTH), Array::scalar(0.8));
    agrees(Along::axis(0), |along| {
        let loss = |(xs, scale): &(Array, Array)| {
            along.scan(|c, x| drift(&(c * scale.pow(1e-4)), x), scale, xs).sin().mean()
        };
        let of_scale = |scale: &Array| loss(&(xs.clone(), scale.clone()));
        let point = (xs.clone(), scale.clone());
        let (by_rows, by_scale) = grad(loss, &point);
        let scales = Array::from([0.5, 0.8, 1.1]);
        vec![
            by_rows,
            by_scale,
            jvp(loss, &point, &point).1,
            grad(|scale| grad(of_scale, scale), &scale),
            vmap(|scale| grad(of_scale, scale), &scales),
            jit(|scales: &Array| fold(|sum, scale| of_scale(&(sum + scale)), &scale, scales))(
                &scales,
            ),
        ]
    });
}

#[test]
fn the_numbers_of_a_carry_may_differ_in_unit_and_in_size() {
    let pushes = rows(LENGTH) * 1e-20 * M / S / S;
    let (step, rate) = (0.001 * S, Array::scalar(1.0) / S);
    let spring = |(x, v, energy): &(Length, Velocity, Array), push: &Acceleration| {
        let v = v + &step * (push - &rate * (&rate * x + 0.1 * v));
        let moved = x + &step * &v;
        (moved, v, energy + 1e9 * (x / (1e-20 * M)).square())
    };
    agrees(Along::axis(0), |along| {
        let first = (1e-20 * M, 0.0 * M / S, Array::scalar(0.0));
        let (x, v, energy) = along.scan(spring, &first, &pushes);
        vec![x / (1e-20 * M), v / (1e-20 * M / S), energy]
    });
}

#[test]
fn a_carry_of_eight_numbers_and_its_gradient_agree() {
    let xs = rows(600);
    let step = |h: &Array, x: &Array| h + 0.01 * (h.roll(0, 1) * x - h * h * h);
    agrees(Along::axis(0).reversed(), |along| {
        let loss = |xs: &Array| along.fold(step, Array::linspace(0.1, 0.8, 8), xs).square().sum();
        <[_; 2]>::from(value_and_grad(loss, &xs)).into()
    });
}

#[test]
fn a_tiny_carry_keeps_its_relative_accuracy() {
    // It falls to 10⁻⁴⁵, and then grows until it levels off.
    let rates = concat(0, [Array::full([1000], 0.9), Array::full([1100], 1.11)]);
    let grow = |c: &Array, rate: &Array| rate * c / (1.0 + c * c);
    agrees(Along::axis(0), |along| vec![along.scan(grow, Array::scalar(0.5), &rates).log()]);
}

#[test]
fn changes_near_the_rounding_error_still_add_up() {
    // Each chunk adds only a few units in the last place, and no sum is rounded.
    let is_due = Array::from(Vec::from_iter((0..LENGTH).map(|i| i % 16 == 0)));
    let xs = is_due.cast::<f64>() * (4.0 * f64::EPSILON);
    agrees(Along::axis(0), |along| {
        vec![(along.fold(|c, x| c + x, Array::scalar(1.0), &xs) - 1.0) / f64::EPSILON]
    });
}

#[test]
fn single_precision_agrees_to_its_own_rounding() {
    let xs = rows(LENGTH).cast::<f32>();
    let step = |c: &Array<f32>, x: &Array<f32>| c + 2e-4 * (x - 0.75 * c).tanh();
    let expected = numbers(&scan1(step, &xs));
    on_compiled_devices(|| {
        let got = numbers(&Along::axis(0).in_parallel().scan1(step, &xs));
        assert_near(&got, &expected, 1e-5, "in single precision");
    });
}

#[test]
fn what_cannot_be_guessed_runs_in_order() {
    let xs = rows(LENGTH);
    let counted = |(c, i): &(Array, Array<i32>), x: &Array| (drift(c, x), i + 1);
    let wide = |h: &Array, x: &Array| drift(&h.roll(0, 1), x);
    // From the first carry, which is the first guess, this inner loop would never end in later rows.
    let catch_up = |c: &Array, x: &Array| while_loop(|c: &Array| !c.equal(x), |c| c - 1.0, c) - 1.0;
    let by = |along: Along| {
        let (c, i) = along.fold(counted, &(Array::scalar(0.0), Array::scalar(0)), &xs);
        let h = along.fold(wide, Array::linspace(0.0, 1.0, 9), &xs);
        let caught = along.fold(catch_up, Array::scalar(0.5), &(0.5 - Array::arange(600)));
        (c.item(), i.item(), h.to_vec(), caught.item())
    };
    with_device(Device::Cpu, || assert_eq!(by(Along::axis(0).in_parallel()), by(Along::axis(0))));
}

#[test]
fn a_chaotic_loop_has_the_bits_of_the_loop_in_order() {
    let (first, xs) = (Array::scalar(0.5), rows(LENGTH));
    on_compiled_devices(|| {
        let by =
            |along: Along| [along.fold(logistic, &first, &xs), along.scan(logistic, &first, &xs)];
        assert_eq!(
            by(Along::axis(0).in_parallel()).map(|y| y.to_vec()),
            by(Along::axis(0)).map(|y| y.to_vec())
        );
    });
}

#[test]
fn a_loop_that_turns_chaotic_goes_on_in_order() {
    // Each calm row forgets the carry, so the settled chunks have the bits of the loop in order.
    let is_calm = Array::<i32>::arange(LENGTH).less(12_000);
    let step = |c: &Array, (x, is_calm): &(Array, Array<bool>)| {
        is_calm.select(0.3 + 0.1 * x, logistic(c, x))
    };
    for (along, is_calm) in
        [(Along::axis(0), is_calm.clone()), (Along::axis(0).reversed(), is_calm.flip(0))]
    {
        let (first, xs) = (Array::scalar(0.5), (rows(LENGTH), is_calm));
        on_compiled_devices(|| {
            let by = |along: Along| {
                [along.fold(step, &first, &xs), along.scan(step, &first, &xs)].map(|y| y.to_vec())
            };
            assert_eq!(by(along.in_parallel()), by(along));
        });
    }
}

#[test]
fn a_guessed_start_raises_no_error() {
    // The carry follows the rows, so only a wrong start is far from them.
    let (table, xs) = (Array::from([0.0, 0.25, 0.5]), <Array>::arange(LENGTH));
    let follow = |c: &Array, x: &Array| {
        let lag = x - c;
        let slope = grad(|lag| (2.0 - lag).sqrt(), &lag);
        x + 0.1 * table.take(0, &lag.cast::<i32>()) + 0.01 * slope
    };
    agrees(Along::axis(0), |along| {
        vec![
            along.fold(follow, Array::scalar(-1.0), &xs),
            along.scan(follow, Array::scalar(-1.0), &xs),
        ]
    });
}

#[test]
fn a_true_error_is_raised_and_a_true_nan_is_kept() {
    let (table, along) = (Array::from([0.0, 0.25, 0.5]), Along::axis(0).in_parallel());
    let is_odd_one = Array::<i32>::arange(LENGTH).equal(1234);
    let (first, ids) = (Array::scalar(0.0), 7 * is_odd_one.cast::<i32>());
    on_compiled_devices(|| {
        let message =
            failure(|| along.fold(|c, i| drift(c, &table.take(0, i)), &first, &ids).item());
        assert!(message.contains("index 7"), "{message}");
    });
    let xs = is_odd_one.select(f64::NAN, rows(LENGTH));
    agrees(Along::axis(0), |along| vec![along.scan(drift, &first, &xs)]);
}

#[test]
fn a_few_sweeps_settle_and_chaos_wastes_few() {
    let (first, xs, along) = (Array::scalar(0.5), rows(1 << 19), Along::axis(0).in_parallel());
    let slow = |c: &Array, x: &Array| c + 8e-6 * (x - 0.75 * c).tanh();
    let linear = |c: &Array, x: &Array| 0.9999 * c + x;
    let wild_at_first = |c: &Array, x: &Array| x.less(3.0).select(linear(c, x), logistic(c, x));
    let marked = Array::<i32>::arange(xs.len()).less(20_000).select(&xs + 4.0, &xs);
    // Laying the rows out by chunks takes two passes, and each sweep takes one and a bit.
    let [slow, linear, chaotic, wild_at_first] = [
        passes(&xs, || along.fold(slow, &first, &xs)),
        passes(&xs, || along.fold(linear, &first, &xs)),
        passes(&xs, || along.fold(logistic, &first, &xs)),
        passes(&xs, || along.fold(wild_at_first, &first, &marked)),
    ];
    assert!((5.0..8.0).contains(&slow), "{slow}");
    assert!((4.0..6.0).contains(&linear), "{linear}");
    assert!(chaotic < 1.25, "{chaotic}");
    assert!((0.9 * linear..linear).contains(&wild_at_first), "{wild_at_first} and {linear}");
}

#[test]
fn on_vulkan_a_longer_fold_takes_hardly_more_dispatches() {
    let Some(device) = vulkan() else { return };
    let dispatches = |length: usize| {
        let (first, xs) = (Array::scalar(0.0), rows(length));
        let step = |c: &Array, x: &Array| 0.5 * c + x / (2.0 + c * c);
        let fold = || Along::axis(0).in_parallel().fold(step, &first, &xs).item();
        with_device(device, || measure(fold)).1.dispatches
    };
    let (short, long) = (dispatches(1 << 18), dispatches(1 << 21));
    assert!(2 * long < 3 * short, "{short} and {long}");
}
