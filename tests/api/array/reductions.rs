//! Reductions and running forms, at their edges.

use crate::harness::{check, compiled_devices, on_every_device};
use covector::units::*;
use covector::*;

const INF: f64 = f64::INFINITY;

#[test]
fn units_follow() {
    let x = Array::from([1.0, 2.0, 6.0]) * M;
    let (variance, spread, steps): (Area, Length, Length) = (x.var(), x.std(), x.diff(0));
    check(&variance, &[14.0 / 3.0]);
    check(&spread.square(), &[14.0 / 3.0]);
    check(&steps, &[1.0, 4.0]);
    check(&(x.square().rsqrt() * M), &[1.0, 0.5, 1.0 / 6.0]);
    check(&x.clamp(150.0 * CM, 3.0 * M), &[1.5, 2.0, 3.0]);
    assert_eq!(Length::linspace(0.1 * M, 0.7 * M, 4).value_in(M).to_vec()[3], 0.7);
    check(&<Array>::linspace(1.0, Array::from([3.0, 5.0]), 3), &[1.0, 1.0, 2.0, 3.0, 3.0, 5.0]);
    check(&<Array>::linspace(1.0, 2.0, 1), &[1.0]);
}

#[test]
fn extremes_are_the_first_and_nan_wins() {
    on_every_device(|| {
        for filler in [0, 300] {
            let x = concat(
                1,
                [
                    Array::from([[2.0, 7.0, 7.0, -1.0], [0.0, 9.0, f64::NAN, f64::NAN]]),
                    Array::zeros([2, filler]),
                ],
            );
            check(&x.max_axis(1), &[7.0, f64::NAN]);
            assert_eq!(
                (x.argmax_axis(1).to_vec(), x.argmin_axis(1).to_vec()),
                (vec![1, 2], vec![3, 2])
            );
            assert_eq!(x.argmax().item(), 6 + filler as i64);
        }
        let ties = Array::from([[1.0, 3.0], [3.0, 0.0]]);
        check(&grad(Array::max, &ties), &[0.0, 1.0, 0.0, 0.0]);
        check(
            &grad(|x| (x.flatten().sort(0) * Array::arange(4)).sum(), &ties),
            &[1.0, 2.0, 3.0, 0.0],
        );
    });
}

#[test]
fn exponentials_take_their_limits() {
    on_every_device(|| {
        let x = Array::from([[-INF, 3.0, -INF], [1e308, 1e308, 0.0], [INF, 0.0, 5.0]]);
        let weights = [0.0, 1.0, 0.0, 0.5, 0.5, 0.0, 1.0, 0.0, 0.0];
        check(&(x.logsumexp_axis(1) / Array::from([1.0, 1e308, 1.0])), &[3.0, 1.0, INF]);
        check(&x.softmax(1), &weights);
        check(&grad(|x| x.logsumexp_axis(1).sum(), &x), &weights);
        check(&Array::from([-INF, -INF]).logsumexp(), &[-INF]);
        check(&Array::from([-INF, -INF, 2.0]).cumlogsumexp(0), &[-INF, -INF, 2.0]);
        let far = Array::from([-INF, -800.0, 800.0, INF]);
        check(&grad(|x| x.softplus().sum(), &far), &[0.0, 0.0, 1.0, 1.0]);
        check(&grad(|x| x.sigmoid().sum(), &far), &[0.0; 4]);
        // The slope keeps its digits where the value has rounded to 1.
        check(&(grad(Array::sigmoid, Array::scalar(50.0)) * 50_f64.exp()), &[1.0]);
    });
}

#[test]
fn empty_axes_give_the_identity() {
    on_every_device(|| {
        let none = <Array>::zeros([2, 0]);
        check(&none.prod_axis(1), &[1.0, 1.0]);
        check(&none.logsumexp_axis(1), &[-INF, -INF]);
        assert_eq!(none.is_nan().all_axis(1).to_vec(), [true, true]);
        let all = |x: &Array| {
            x.prod()
                + (x.cumsum(1) + x.cummax(0) + x.sort(1) + x.softmax(1) + x.diff(1) + x.roll(1, 3))
                    .sum()
        };
        assert_eq!(grad(all, &none).shape(), [2, 0]);
    });
}

#[test]
fn equal_numbers_have_no_spread() {
    on_every_device(|| {
        let x = Array::from(vec![0.1; 77]);
        assert_eq!((x.var().item(), grad(Array::std, &x).to_vec()), (0.0, vec![0.0; 77]));
    });
}

#[test]
fn counts_in_f32_do_not_stop_at_2_to_the_24() {
    let ones = Array::<f32>::ones([1 << 25]);
    for device in compiled_devices() {
        with_device(device, || {
            let gradient = grad(Array::max, &ones);
            assert_eq!((gradient.sum().item(), gradient.slice(s![0]).item()), (1.0, 1.0));
            let longer = ones.slice(s![..(1 << 24) + 1000]);
            assert_eq!(
                jit(|x: &Array<f32>| x.cumsum(0).slice(s![-1]))(&longer).item(),
                longer.len() as f32
            );
        });
    }
}
