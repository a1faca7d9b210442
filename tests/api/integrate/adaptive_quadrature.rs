//! Adaptive quadrature.

use super::on_cpu;
use crate::harness::{assert_near, check, failure, numbers, on_every_device};
use covector::integrate::{Quadrature, quad};
use covector::solve::Bracket;
use covector::types::Unitful;
use covector::units::*;
use covector::*;
use std::f64::consts::{FRAC_PI_2, PI};

const INFINITY: f64 = f64::INFINITY;

fn over(from: f64, to: f64) -> Quadrature {
    Quadrature::new(Array::scalar(from), Array::scalar(to))
}

fn near(found: &Array, expected: &[f64], what: &str) {
    assert_near(&found.to_vec(), expected, 1.5e-8, what);
}

#[test]
fn the_error_is_within_its_estimate_and_that_within_the_tolerance() {
    type Case = (fn(&Array) -> Array, [f64; 2], f64);
    let cases: [Case; 14] = [
        (|x| x.powi::<14>(), [1.0, -1.0], -2.0 / 15.0),
        (|x| x.log(), [0.0, 1.0], -1.0),
        (|x| x.pow(-0.9), [0.0, 1.0], 10.0),
        (|x| (1.0 - x * x).rsqrt(), [-1.0, 1.0], PI),
        (|x| (x - 0.3).abs(), [0.0, 1.0], 0.29),
        (|x| x.less(0.3).select(1.0, 0.0), [0.0, 1.0], 0.3),
        (|x| (500.0 * x).sin(), [0.0, 1.0], (1.0 - 500_f64.cos()) / 500.0),
        (|x| 1e-6 / (1e-12 + (x - 0.4).square()), [0.0, 1.0], 6e5_f64.atan() + 4e5_f64.atan()),
        (|x| (-x * x).exp(), [-INFINITY, INFINITY], PI.sqrt()),
        (|x| x.powi::<3>() / x.expm1(), [0.0, INFINITY], PI.powi(4) / 15.0),
        (|x| 1.0 / (1.0 + x * x), [0.0, -INFINITY], -FRAC_PI_2),
        (|x| x.pow(-1.25), [INFINITY, 16.0], -2.0),
        (|x| x.bessel_k0(), [0.0, INFINITY], FRAC_PI_2),
        (|x| (x - 1e9).exp(), [1e9, 1e9 + 1.0], 1_f64.exp_m1()),
    ];
    with_device(Device::Cpu, || {
        for (number, (f, [from, to], expected)) in cases.into_iter().enumerate() {
            // The last integrand has only seven digits.
            for relative in [1e-4, if from == 1e9 { 1e-6 } else { 1e-10 }] {
                let integral = over(from, to).relative(relative).integrate(f);
                let (value, error) = (integral.value.item(), integral.error.item());
                let what = format!("case {number} at {relative:e}: {value} ± {error:e}");
                assert!(integral.converged.item() && error <= relative * value.abs(), "{what}");
                assert!(from == 1e9 || (value - expected).abs() <= error, "{what}");
                assert!((value / expected - 1.0).abs() <= relative, "{what}");
            }
        }
        check(&over(-PI, PI).integrate(Array::sin).converged_value(), &[0.0]);
        for end in [0.0, INFINITY] {
            check(&over(end, end).integrate(Array::recip).converged_value(), &[0.0]);
        }
    });
}

#[test]
fn each_number_of_a_typed_integrand_has_its_own_tolerance() {
    on_every_device(|| {
        let decays = |x: &Length| {
            let lengths = Array::from([1.0, 300.0]) * NM;
            (1e20 * NEWTON * (-x / &lengths).exp(), (-(x / NM).square()).exp() / M)
        };
        let whole = Quadrature::new(&(0.0 * M), &(INFINITY * M)).scale(&(10.0 * NM));
        let (work, share): (Energy, Array) = whole.integrate(decays).converged_value();
        near(&(work.value_in(JOULE) / Array::from([1e11, 3e13])), &[1.0; 2], "the work");
        near(&(share * 1e9), &[0.5 * PI.sqrt()], "the share");
    });
}

#[test]
fn integrals_work_under_every_transform() {
    let gamma = |a: &Array<f32>| {
        let (zero, infinity) = (Array::scalar(0.0), Array::scalar(f32::INFINITY));
        quad(|t| t.pow(a - 1.0) * (-t).exp(), &zero, &infinity)
    };
    let a = Array::from([0.5_f32, 1.0, 4.5]);
    on_every_device(|| {
        let (values, slopes) = jit(|a| vmap(|a| value_and_grad(gamma, a), a))(&a);
        assert_near(&numbers(&(&values / a.gamma())), &[1.0; 3], 3e-4, "Γ");
        assert_near(&numbers(&(slopes / values)), &numbers(&a.digamma()), 3e-4, "ψ");
    });
}

#[test]
fn derivatives_hold_at_any_order_and_by_the_ends() {
    with_device(Device::Cpu, || {
        // It is (exp(k·b) − exp(k·a)) / k.
        let integral = |x: &Array| {
            let [a, b, k] = [0, 1, 2].map(|i| x.index_axis(0, i));
            quad(|t| (&k * t).exp(), &a, &b)
        };
        let closed = |x: &Array| {
            let [a, b, k] = [0, 1, 2].map(|i| x.index_axis(0, i));
            ((&k * b).exp() - (&k * a).exp()) / k
        };
        let x = Array::from([-0.5, 1.5, 0.7]);
        near(&jacfwd(integral, &x), &grad(closed, &x).to_vec(), "forward");
        near(&hessian(integral, &x), &hessian(closed, &x).to_vec(), "second");
        let third = |f: &dyn Fn(&Array) -> Array| grad(|x| grad(|x| grad(f, x).sum(), x).sum(), &x);
        near(&third(&integral), &third(&closed).to_vec(), "third");

        // The other end is singular or infinite, and does not move.
        let (zero, infinity, b) = (Array::scalar(0.0), Array::scalar(INFINITY), Array::scalar(4.0));
        let ends =
            |b: &Array| quad(Array::rsqrt, &zero, b) + quad(|x| x.powi::<-2>(), b, &infinity);
        near(&grad(ends, &b), &[0.4375], "reverse, by an end");
        near(&jvp(ends, &b, &b).1, &[1.75], "forward, by an end");

        let triangle = |b: &Array| quad(|x| quad(|y| x * y, &zero, x), &zero, b);
        near(&grad(triangle, &b), &[32.0], "nested");
    });
}

#[test]
fn a_derivative_has_its_own_error_control() {
    with_device(Device::Cpu, || {
        let (zero, one) = (Array::scalar(0.0), Array::scalar(1.0));
        // At zero the integrand is constant, so its own intervals are far too long for its slope.
        let ripple = |a: &Array| quad(|x| 1.0 + a * (300.0 * x).sin(), &zero, &one);
        let expected = [(1.0 - 300_f64.cos()) / 300.0];
        check(&grad(ripple, &zero), &expected);
        check(&jvp(ripple, &zero, &one).1, &expected);

        // The slope by `a` diverges, and takes nothing from that by `b`.
        let sharp =
            |(a, b): &(Array, Array)| quad(|x| (x * x + a).sqrt() + b * x.log(), &zero, &one);
        let (by_a, by_b) = grad(sharp, &(zero.clone(), one.clone()));
        assert!(by_a.item().is_nan());
        near(&by_b, &[-1.0], "the other slope");

        // The slope is nothing but rounding error.
        let constant =
            |a: &Array| quad(|x| (a * x).exp() * (-a * x).exp() / (a + x) * (a + x), &zero, &one);
        check(&grad(constant, Array::scalar(0.7)), &[0.0]);
        check(&jvp(constant, Array::scalar(0.7), &one).1, &[0.0]);
    });
}

#[test]
fn what_does_not_converge_says_so() {
    type Case = (fn(&Array) -> Array, [f64; 2]);
    let cases: [Case; 6] = [
        (|x| x.recip(), [0.0, 1.0]),
        (|x| x.recip(), [1.0, INFINITY]),
        (|x| (x - 0.3).abs().recip(), [0.0, 1.0]),
        (|x| (1.0 - x).pow(-0.9), [0.0, 1.0]),
        (|x| x.sin(), [0.0, INFINITY]),
        (|x| x.sqrt(), [-1.0, 1.0]),
    ];
    with_device(Device::Cpu, || {
        for (number, (f, [from, to])) in cases.into_iter().enumerate() {
            assert!(!over(from, to).integrate(f).converged.item(), "case {number}");
        }
        let powers = Array::from([-0.5, -1.5]);
        let rows = vmap(|power| over(0.0, 1.0).integrate(|x| x.pow(power)), &powers);
        assert_eq!(rows.converged.to_vec(), [true, false]);
        check(&rows.value.index_axis(0, 0), &[2.0]);

        let few = over(0.0, 1.0).max_intervals(3);
        assert!(failure(|| few.integrate(Array::log).converged_value()).contains("did not reach"));
        let rough = few.integrate_within(Array::log, Array::scalar(0.01));
        assert!((rough.converged_value().item() + 1.0).abs() < 0.01);
    });
}

#[test]
fn bad_input_is_named() {
    let pair = <Array>::ones([2]);
    with_device(Device::Cpu, || {
        assert!(failure(|| quad(Array::exp, &pair, &pair)).contains("must be scalars"));
        assert!(failure(|| over(0.0, f64::NAN)).contains("is NaN"));
        assert!(failure(|| over(0.0, 1.0).relative(-1.0)).contains("relative tolerance"));
        assert!(failure(|| over(0.0, 1.0).max_intervals(1)).contains("intervals, not 1"));
        assert!(failure(|| over(0.0, 1.0).scale(Array::scalar(0.0))).contains("above zero"));
        assert!(
            failure(|| over(0.0, 1.0).integrate_within(Array::exp, &pair)).contains("broadcast")
        );
        let negative = Array::scalar(-1.0);
        assert!(
            failure(|| over(0.0, 1.0).integrate_within(Array::exp, &negative)).contains("negative")
        );
        let message = failure(|| quad(|x| (-x / NM).exp(), &(0.0 * M), &(INFINITY * M)));
        assert!(message.contains("Quadrature::scale") && message.contains(file!()), "{message}");
    });
}

#[test]
fn the_derivative_includes_that_a_jump_moves() {
    type Case = (fn(&Array, &Array) -> Array, [f64; 2], [f64; 2]);
    let (p, left) = (Array::scalar(1.5), (-1.5_f64).exp());
    // With each integrand, its range and the first two derivatives of its integral.
    let cases: [Case; 5] = [
        (|p, x| x.less(p.square()).select(p * x, 0.0), [0.0, 3.0], [2.5 * 5.0625, 33.75]),
        (|p, x| x.greater(p).select((-x).exp(), 0.0), [INFINITY, 0.0], [left, -left]),
        (|p, x| 2.0 + (x - p) / (x - p).abs(), [0.0, 3.0], [-2.0, 0.0]),
        (|p, x| (x / p).floor(), [0.0, 5.0], [-6.0, 0.0]),
        (
            |p, x| x.less(1.5).select(3.0 * x, 0.0) + x.less(p).select(x, 0.0),
            [0.0, 2.5],
            [1.5, 1.0],
        ),
    ];
    super::on_cpu(|| {
        for (f, [from, to], expected) in cases {
            let integral = |p: &Array| quad(|x| f(p, x), Array::scalar(from), Array::scalar(to));
            let (slope, curvature) = jvp(|p| grad(integral, p), &p, &Array::scalar(1.0));
            let forward = jvp(integral, &p, &Array::scalar(1.0)).1.item();
            assert_near(
                &[slope.item(), curvature.item(), forward],
                &[expected[0], expected[1], expected[0]],
                1e-7,
                "slopes",
            );
        }
    });
}

#[test]
fn an_integral_is_split_at_its_switches() {
    let (from, to, p) = (Array::scalar(-3.0), Array::scalar(100.0), Array::scalar(1.5));
    super::on_cpu(|| {
        // The slope of the integrand is infinite at each edge.
        let semicircle =
            |p: &Array| quad(|x| x.abs().less(p).select((p * p - x * x).sqrt(), 0.0), &from, &to);
        let (area, slope) = value_and_grad(semicircle, &p);
        assert_near(&[area.item(), slope.item()], &[1.125 * PI, 1.5 * PI], 1e-7, "a semicircle");

        let pulse = |p: &Array| {
            quad(
                |x| (-((x - 37.3) / 1e-3).square()).exp().greater(p / 3.0).cast::<f64>(),
                &from,
                &to,
            )
        };
        let ((width, slope), half) = (jvp(pulse, &p, &p), 2_f64.ln().sqrt());
        assert_near(
            &[width.item(), slope.item()],
            &[2e-3 * half, -1e-3 / half],
            1e-12,
            "a narrow pulse",
        );

        let knots = <Array>::linspace(0.0, 1.0, 500);
        let table =
            |ys: &Array| over(0.0, 1.0).integrate(|x| x.interp(&knots, ys)).converged_value();
        let weights = [vec![0.5], vec![1.0; 498], vec![0.5]].concat();
        near(&(grad(table, knots.sin()) * 499.0), &weights, "a table");

        // The level rounds far more coarsely than the variable does.
        let edge =
            |p: &Array| over(0.0, 1.0).integrate(|x| (x + 1.499_999).less(p).cast::<f64>()).value;
        near(&jvp(edge, &p, &p).1, &[1.5], "an edge beside an end");

        // The pieces cancel.
        let odd = over(-1.0, 1.0).integrate(|x| x.sign() / (0.01 + x * x));
        assert!(odd.converged.item() && odd.value.item().abs() < 1e-13, "{odd:?}");
    });
}

#[test]
fn plain_integrals_and_roots_take_their_units_from_overload() {
    type Pair = (Array, Array);
    type Formula = fn(&Pair) -> Array;
    let lengths: (Unitful, Unitful) = ("130 cm".parse().unwrap(), "3 m".parse().unwrap());
    let check = |found: Unitful, (expected, unit): (f64, &str)| {
        near(&found.value_in(unit).unwrap(), &[expected], unit);
    };
    // Only the jump moves, so the integrand's own slope is a zero without a unit.
    let area = |(edge, end): &Pair| quad(|x| x.less(edge).select(x, 0.0), 0.0, end);
    let tail = |(depth, from): &Pair| quad(|x| ((from - x) / depth).exp(), from, INFINITY);
    let root = |(a, b): &Pair| Bracket::new(0.0, b).solve(|x| x * x * x - a * a * a / 8.0);
    super::on_cpu(|| {
        let cases: [(Formula, _, _); 3] = [
            (area, (0.845, "m^2"), (1.3, "m")),
            (tail, (1.3, "m"), (1.0, "m/m")),
            (root, (0.65, "m"), (0.5, "m/m")),
        ];
        for (f, value, slope) in cases {
            let outside = |x: &(Unitful, Unitful)| -> Unitful { overload(f, x) };
            check(outside(&lengths), value);
            check(grad(outside, &lengths).0, slope);
            check(overload(|x: &Pair| grad(f, x).0, &lengths), slope);
        }
    });
}

/// The inner derivative compares its error with its tolerance, which is no switch of the outer integrand.
#[test]
fn a_double_integral_is_differentiated_without_a_search_for_switches() {
    let over_plane = |a: &Array| {
        let inner = |x: &Array| quad(|y| (-a * x * x - y * y - x * y).exp(), -INFINITY, INFINITY);
        quad(inner, -INFINITY, INFINITY)
    };
    on_cpu(|| {
        let (slope, usage) = measure(|| grad(over_plane, 1.0));
        near(&slope, &[-4.0 * PI / 27_f64.sqrt()], "the slope");
        assert!(usage.cpu_kernels < 500_000, "{} kernels", usage.cpu_kernels);
    });
}

#[test]
fn a_nan_that_becomes_a_number_again_marks_a_jump() {
    let from = |edge: &Array| {
        let masked = |x: &Array| x.less(edge).select(f64::NAN, 1.0) * x;
        quad(|x| masked(x).is_nan().select(0.0, masked(x)), 0.0, 1.0)
    };
    on_cpu(|| {
        let (value, slope) = value_and_grad(from, 0.4);
        near(&value, &[0.42], "the integral");
        near(&slope, &[-0.4], "its slope");
    });
}
