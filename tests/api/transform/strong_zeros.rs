//! What does not move contributes nothing, and a slope that only vanishes at the point absorbs nothing.

use crate::harness::{assert_near, check, on_every_device};
use covector::solve::{ConjugateGradient, LeastSquares, least_squares};
use covector::*;

type Model = fn(&Array, &Array) -> Array;

/// The gradient of a scalar function, by each way there is to take it.
fn gradients(f: &dyn Fn(&Array) -> Array, x: &Array) -> [Vec<f64>; 4] {
    let (_, forward) = linearize(f, x);
    let unit = |i| Array::from(Vec::from_iter((0..x.len()).map(|j| f64::from(i == j))));
    let pushed = (0..x.len()).map(|i| forward.push(&unit(i).reshape(x.shape())).item());
    let pulled = vjp(f, x).1.pull(&Array::scalar(1.0));
    [grad(f, x).to_vec(), jacfwd(f, x).to_vec(), pushed.collect(), pulled.to_vec()]
}

fn hessians(f: &dyn Fn(&Array) -> Array, x: &Array) -> [Vec<f64>; 3] {
    let forward = |x: &Array| jacfwd(f, x).into_blocks();
    [hessian(f, x).to_vec(), jacrev(|x| grad(f, x), x).to_vec(), jacfwd(forward, x).to_vec()]
}

/// A point of the data at which `model` is flat changes none of the derivatives of its sum.
#[track_caller]
fn check_flat(model: Model, flat: f64) {
    let p = Array::from([1.5, 0.5]);
    let total = |t: Array| move |p: &Array| model(p, &t).sum();
    let (with, without) = (total(Array::from([flat, 2.0])), total(Array::from([2.0])));
    let expected = || (grad(&without, &p).to_vec(), hessian(&without, &p).to_vec());
    let (first, second) = with_device(Device::Reference, expected);
    assert!(first.iter().chain(&second).all(|x| x.is_finite()) && first[0] != 0.0);
    for device in [Device::Reference, Device::Cpu] {
        with_device(device, || {
            gradients(&with, &p).iter().for_each(|got| assert_near(got, &first, 1e-12, "gradient"));
            hessians(&with, &p).iter().for_each(|got| assert_near(got, &second, 1e-12, "Hessian"));
        });
    }
    on_every_device(|| check(&grad(&with, &p), &first));
}

fn a(p: &Array) -> Array {
    p.slice(s![0])
}

fn b(p: &Array) -> Array {
    p.slice(s![1])
}

#[test]
fn a_zero_datum_holds_a_product_or_a_quotient_still() {
    check_flat(|p, t| (a(p) * (b(p) * t)).sqrt(), 0.0);
    check_flat(|p, t| (t / a(p)).pow(b(p)), 0.0);
    check_flat(|p, t| b(p) * (-a(p) / t).exp(), 0.0);
    check_flat(|p, t| 1.0 / (1.0 + (a(p) / t).pow(b(p))), 0.0);
    check_flat(|p, t| (a(p) * t.log() + b(p)).exp(), 0.0);
    check_flat(|p, t| (a(p) * t).sin().cbrt() * b(p), 0.0);
}

#[test]
fn a_function_is_flat_where_an_exponential_in_it_has_overflowed() {
    check_flat(|p, t| b(p) / (1.0 + b(p) * (a(p) * t).exp()), 1e3);
    check_flat(|p, t| (-(a(p) * t - b(p)).exp()).exp(), 1e3);
    check_flat(|p, t| b(p) / (a(p) * t).cosh().square(), 300.0);
    check_flat(|p, t| (1.0 + (a(p) * t).exp()).pow(-b(p)), 1e3);
    check_flat(|p, t| b(p) * t / (a(p) * t).expm1().sqrt(), 1e3);
    check_flat(|p, t| 1.0 / (a(p) * t).exp().hypot(b(p)), 1e3);
    check_flat(|p, t| 1.0 / t.outer(p).exp().matmul(Array::from([1.0, 2.0])), 2e3);
    check_flat(|p, t| 1.0 / t.outer(p).exp().cumsum(1), 2e3);
}

#[test]
fn zeros_stay_strong_through_loops_branches_and_linear_algebra() {
    check_flat(|p, t| iterate(|c: &Array| ((c * a(p)).sqrt() * b(p), ()), t, 3).0, 0.0);
    check_flat(|p, t| fold(|sum: &Array, t: &Array| sum + (a(p) * t).sqrt(), b(p), t), 0.0);
    check_flat(|p, t| (t * a(p)).cumsum(0).sqrt() * b(p), 0.0);
    check_flat(|p, t| t.outer(Array::from([1.0, 3.0])).matmul(p).sqrt(), 0.0);
    check_flat(|p, t| checkpoint(|| a(p) * t).sqrt() * b(p), 0.0);
    check_flat(|p, t| (a(p) + t).diag().solve(b(p) * t).sqrt(), 0.0);
    check_flat(|p, t| (a(p) * t).sort(0).sqrt() * b(p), 0.0);
}

#[test]
fn zeros_stay_strong_through_a_while_loop_and_a_long_recurrence() {
    let t = Array::from([0.0, 4.0]);
    let twice = |d: &Array| {
        let step = |(n, c): &(Array, Array)| (n + 1.0, (c * d).sqrt());
        while_loop(|(n, _)| n.less(2.0), step, &(Array::scalar(0.0), t.clone())).1.sum()
    };
    // Only the last step counts, since the carry is 0 until then.
    let late = Array::from(Vec::from_iter((0..300).map(|i| f64::from(i == 299))));
    let long =
        |d: &Array| fold(|c: &Array, t: &Array| (c + d * t).sqrt(), Array::scalar(0.0), &late);
    on_every_device(|| {
        check(&grad(twice, Array::scalar(1.0)), &[0.75 * 2_f64.sqrt()]);
        check(&jvp(twice, Array::scalar(1.0), &Array::scalar(1.0)).1, &[0.75 * 2_f64.sqrt()]);
        check(&grad(long, Array::scalar(4.0)), &[0.25]);
        check(&vjp(long, Array::scalar(4.0)).1.pull(&Array::scalar(1.0)), &[0.25]);
    });
}

#[test]
fn stored_slopes_of_a_loop_are_computed_again_if_they_hold_a_nan() {
    let data = Array::from([0.0, 4.0]);
    let step = |c: &Array, t: &Array| c + (c * t).sqrt();
    on_every_device(|| {
        let (_, pullback) = vjp(|c: &Array| fold(step, c, &data), Array::scalar(1.0));
        check(&pullback.pull(&Array::scalar(1.0)), &[2.0]);
    });
}

#[test]
fn unused_elements_and_zero_tangents_contribute_nothing() {
    let (x, infinity) = (Array::from([0.0, 1.0]), f64::INFINITY);
    on_every_device(|| {
        check(&grad(|x: &Array| x.log().slice(s![1]), &x), &[0.0, 1.0]);
        check(&grad(|x: &Array| x.log().take(0, &Array::from([1])).sum(), &x), &[0.0, 1.0]);
        assert_eq!(jacfwd(Array::sqrt, &x).to_vec(), [infinity, 0.0, 0.0, 0.5]);
        assert_eq!(jacrev(Array::sqrt, &x).to_vec(), [infinity, 0.0, 0.0, 0.5]);
        check(&jacfwd(Array::sqrt, &x).apply(&x), &[0.0, 0.5]);
        check(&hvp(|x: &Array| x.sqrt().sum(), &x, &x), &[0.0, -0.25]);
        // The first element is a zero of the data, along this direction.
        let along = jit(|v: &Array| jvp(|x: &Array| (a(x) * b(x)).sqrt(), &x, v).1);
        check(&along(&x), &[0.0]);
        let each = vmap(|x| grad(|x: &Array| x.sqrt().slice(s![1]), x), &x.broadcast([3, 2]));
        check(&each, &[0.0, 0.5].repeat(3));
    });
}

#[test]
fn an_earlier_derivative_is_data_to_a_later_one() {
    let both = jit(|x: &Array| {
        let t = grad(|x: &Array| x.square().sum(), x);
        grad(|d: &Array| (d * &t).sqrt().sum(), Array::scalar(1.0))
    });
    on_every_device(|| check(&both(&Array::from([0.0, 2.0])), &[1.0]));
}

#[test]
fn a_zero_factor_keeps_its_mixed_derivative() {
    let slope = |t: &Array| grad(|d: &Array| (d * t).sin(), Array::scalar(3.0));
    let by_direction = |v: &Array| jvp(Array::exp, Array::scalar(0.0), v).1;
    on_every_device(|| {
        check(&grad(slope, Array::scalar(0.0)), &[1.0]);
        check(&grad(by_direction, Array::scalar(0.0)), &[1.0]);
    });
}

#[test]
fn a_power_of_zero_or_infinity_does_not_move_with_its_exponent() {
    let bases = Array::from([0.0, f64::INFINITY]);
    on_every_device(|| {
        let slopes = |y: &Array| grad(|y: &Array| bases.pow(y).sum(), y);
        check(&vmap(slopes, &Array::from([-2.0, 0.5])), &[0.0, 0.0]);
        for got in hessians(&|p| a(p).pow(b(p)), &Array::from([0.0, 3.0])) {
            assert_eq!(got, [0.0; 4]);
        }
    });
}

#[test]
fn an_indeterminate_slope_is_right_or_nan() {
    type Case = (fn(&Array) -> Array, f64, f64);
    let cases: [Case; 13] = [
        (|x| x.sqrt() * x.sqrt(), 0.0, 1.0),
        (|x| x.powi::<3>().cbrt(), 0.0, 1.0),
        (|x| x.recip().recip(), 0.0, 1.0),
        (|x| x.log().exp(), 0.0, 1.0),
        (|x| x.sqrt().reshape([1, 1]).matmul(x.sqrt().reshape([1, 1])).sum(), 0.0, 1.0),
        (|x| x.sqrt().broadcast([200]).pad([(0, 0)]).cumprod(0).slice(s![1]), 0.0, 1.0),
        (|x| iterate(|c: &Array| (c.sqrt().cos(), ()), x, 1).0, 0.0, -0.5),
        (|x| (1.0 + x.exp()).log(), 1e3, 1.0),
        (|x| (1.0 + x.exp()).recip().log(), 1e3, -1.0),
        (|x| x.exp().sqrt(), 1e3, f64::INFINITY),
        (|x| x.exp().log() + x.square(), -1e3, -1999.0),
        (|x| (2.0 * x).exp() * (-x).exp() + x.square(), 1e3, f64::INFINITY),
        (|x| x.exp().pow(-1.0).pow(-1.0), 1e3, f64::INFINITY),
    ];
    for (number, (f, x, truth)) in cases.into_iter().enumerate() {
        let (x, chosen) = (Array::scalar(x), |x: &Array| x.less(1e4).select(f(x), 0.0));
        let is_fair = |slope: f64| slope.is_nan() || slope == truth;
        let all = with_device(Device::Cpu, || gradients(&chosen, &x).concat());
        assert!(all.iter().copied().all(is_fair), "case {number}: {all:?}");
        on_every_device(|| assert!(is_fair(grad(chosen, &x).item()), "case {number}"));
    }
}

#[test]
fn a_derivative_with_no_nan_runs_once_and_compiles_once() {
    let x = Array::from([-1.0, 4.0, 0.125]);
    let guarded = |x: &Array| x.greater(0.0).select(x.sqrt().sin(), 0.0).sum();
    let (_, used) = with_device(Device::Cpu, || measure(|| grad(guarded, &x)));
    assert!(used.cpu_kernels == 1 && used.compilations <= 1, "{used:?}");
}

#[test]
fn a_linear_solve_may_capture_a_point_with_an_infinite_slope() {
    let (x, right) = (Array::from([0.0, 1.0]), Array::from([0.0, 3.0]));
    let product = |v: &Array| v + jvp(Array::sqrt, &x, v).1;
    on_every_device(|| {
        check(&ConjugateGradient::new().solve(product, &right, &Array::zeros([2])), &[0.0, 2.0])
    });
}

#[test]
fn fits_reach_across_zeros_overflows_and_fixed_parameters() {
    let t = <Array>::arange(6);
    let energy = Array::linspace(-1.0, 1.0, 2001);
    let edge = |p: &Array| 1.0 / (1.0 + ((&energy - a(p)) / b(p)).exp());
    on_every_device(|| {
        let root =
            least_squares(|d: &Array| (d * &t).sqrt() - (2.0 * &t).sqrt(), Array::scalar(1.0));
        assert_near(&root.unwrap().parameters.to_vec(), &[2.0], 1e-9, "a root at zero");

        let data = edge(&Array::from([0.1013, 0.0007]));
        let fit = least_squares(|p| edge(p) - &data, Array::from([0.1, 0.005])).unwrap();
        assert_near(&fit.parameters.to_vec(), &[0.1013, 0.0007], 1e-9, "a sharp edge");

        let model = |[c, n, k]: &[Array; 3]| (&t - c).pow(n) + (k * c).sqrt() - (&t - 2.5).square();
        let solver = LeastSquares::new().fix(|[_, n, k]: &[Array; 3]| (n.clone(), k.clone()));
        let fit = solver.fit(model, [2.2, 2.0, 0.0].map(Array::scalar)).unwrap();
        assert_near(&fit.parameters[0].to_vec(), &[2.5], 1e-9, "fixed parameters");
    });
}
