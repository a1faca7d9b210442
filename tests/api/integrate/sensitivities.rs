//! Derivatives that need shorter steps than the state does.

use super::on_cpu;
use crate::harness::{assert_near, compiled_devices};
use covector::integrate::{DormandPrince, Status};
use covector::*;

fn zero() -> Array {
    Array::scalar(0.0)
}

fn solver() -> DormandPrince<Array> {
    DormandPrince::new(Array::scalar(1e-9))
}

fn pair_solver() -> DormandPrince<(Array, Array)> {
    DormandPrince::new(&(Array::scalar(1e-9), Array::scalar(1e-9)))
}

/// `a` decays slowly, and feeds the fast `b` through `coupling·k`. With `k = 0`, `b` rests.
#[test]
fn a_part_that_rests_has_its_derivative_at_any_scale() {
    let product = |coupling: &Array, k: &Array| {
        let rate = |_: &Array, (a, b): &(Array, Array)| (-0.1 * a, coupling * k * a - 10.0 * b);
        pair_solver().solve(rate, &(Array::scalar(1.0), zero()), &Array::from([0.0, 10.0])).end.1
    };
    let exact = (-1_f64).exp() / 9.9;
    on_cpu(|| {
        let reverse = jit(|coupling: &Array| grad(|k| product(coupling, k), zero()) / coupling);
        for coupling in [1.0, 1e-20, 1e20] {
            assert_near(&reverse(&Array::scalar(coupling)).to_vec(), &[exact], 1e-9, "in reverse");
        }
    });
    for device in compiled_devices() {
        let each = |k: &Array| vmap(|coupling| product(coupling, k), &Array::from([1.0, 0.5]));
        let (_, slopes) = with_device(device, || jvp(each, zero(), &Array::scalar(1.0)));
        assert_near(&slopes.to_vec(), &[exact, exact / 2.0], 1e-9, "forwards, through `vmap`");
    }
}

/// Among few parameters the forcing has its own probe, and among many it shares one.
#[test]
fn a_weak_forcing_counts_beside_other_parameters() {
    let exact = (50_f64.sin() - 50.0 * (50_f64.cos() - (-1_f64).exp())) / 2501.0;
    for count in [2, 7] {
        let end = |p: &Array| {
            let (amplitude, decay) = (p.slice(s![0]), p.slice(s![1..]).mean() * 1e-6);
            let rate = |t: &Array, x: &Array| &amplitude * (50.0 * t).sin() - &decay * x;
            solver().solve(rate, &Array::scalar(1.0), &Array::from([0.0, 1.0])).end
        };
        let point = Array::from([vec![1e-25], vec![1e6; count - 1]].concat());
        on_cpu(|| {
            let (reverse, forward) = (grad(end, &point).to_vec(), jacfwd(end, &point).to_vec());
            assert_near(&reverse[..1], &[exact], 1e-8, "by the amplitude");
            assert_near(&forward, &reverse, 1e-14, "forward mode takes the same steps");
        });
    }
}

#[test]
fn derivatives_hold_where_stability_limits_the_step() {
    let remaining = |k: &Array| {
        let rate = |_: &Array, y: &Array| {
            let (a, b, c) = (y.slice(s![0]), y.slice(s![1]), y.slice(s![2]));
            let (r1, r2, r3) = (0.04 * k * a, 3e7 * b.square(), 1e4 * b * c);
            stack(0, [&r3 - &r1, &r1 - &r2 - &r3, r2])
        };
        let solver = DormandPrince::new(Array::scalar(1e-8)).relative_tolerance(1e-4);
        let solution = solver.solve(rate, &Array::from([1.0, 0.0, 0.0]), &Array::from([0.0, 40.0]));
        (solution.end.slice(s![0]), solution.report)
    };
    on_cpu(|| {
        let ((_, report), slope) = value_and_grad_aux(remaining, Array::scalar(1.0));
        assert_near(&slope.to_vec(), &[-0.169_902], 1e-5, "by ln k₁");
        assert!(
            report.to_string().ends_with("finished; the equation is stiff, so use `Rodas`"),
            "{report}"
        );
    });
}

#[test]
fn what_is_not_differentiated_has_no_say() {
    let times = Array::from([0.0, 1.0]);
    on_cpu(|| {
        // The slopes by the second parameter, and by the second number of the state, are infinite.
        let end = |p: &Array| {
            let rate = |_: &Array, (x, y): &(Array, Array)| {
                (p.slice(s![1]).sqrt() + y.sqrt() - p.slice(s![0]) * x, y.sqrt())
            };
            pair_solver().solve(rate, &(Array::scalar(1.0), zero()), &times).end.0
        };
        let (_, slope) = jvp(end, Array::from([2.0, 0.0]), &Array::from([1.0, 0.0]));
        assert_near(&slope.to_vec(), &[-(-2_f64).exp()], 1e-8, "beside infinite slopes");

        // Following a nudge to the second number would take millions of steps.
        let end = |x: &Array| {
            let rate = |_: &Array, x: &Array| x * Array::from([-1.0, -1e7]);
            let solution = solver().solve(rate, &stack(0, [x, &zero()]), &times);
            (solution.end.slice(s![0]), solution.report.steps)
        };
        let ((_, steps), slope) = value_and_grad_aux(end, Array::scalar(1.0));
        assert_near(&slope.to_vec(), &[(-1_f64).exp()], 1e-8, "beside a fast part at rest");
        assert!(steps.item() < 30, "{steps}");
    });
}

/// Its derivative is rounding error, which is no reason for shorter steps.
#[test]
fn a_parameter_may_cancel() {
    let swing = |mass: &Array| {
        let rate = |_: &Array, (x, v): &(Array, Array)| {
            (v.clone(), -(mass * 9.8 * x.sin()) / (mass * 1.3))
        };
        let solution =
            pair_solver().solve(rate, &(Array::scalar(1.0), zero()), &Array::from([0.0, 10.0]));
        (solution.end.0, solution.report)
    };
    on_cpu(|| {
        let mass = Array::scalar(0.37);
        let ((_, report), slope) = value_and_grad_aux(swing, &mass);
        assert_eq!(report.status(), Status::Finished);
        assert!(report.steps.item() < 2 * swing(&mass).1.steps.item(), "{report}");
        assert_near(&slope.to_vec(), &[0.0], 1e-11, "by the mass");
    });
}

/// The state rests, and so does its derivative by `k`. Only the outer derivative moves it.
#[test]
fn an_outer_derivative_counts_too() {
    let end = |k: &Array, x: &Array| {
        let spring = |_: &Array, (x, v): &(Array, Array)| (v.clone(), -k.square() * x);
        pair_solver().solve(spring, &(x.clone(), zero()), &Array::from([0.0, 1.0])).end.0
    };
    on_cpu(|| {
        let by_k = |x: &Array| jvp(|k| end(k, x), Array::scalar(500.0), &Array::scalar(1.0)).1;
        let (_, mixed) = jvp(by_k, zero(), &Array::scalar(1.0));
        assert_near(&mixed.to_vec(), &[-500_f64.sin()], 1e-5, "by both");
    });
}

#[test]
fn an_infinite_slope_does_not_hide_the_other_directions() {
    let (times, second) =
        (Array::from([0.0, 10.0]), |n| <Array>::arange(n).equal(1.0).cast::<f64>());
    let drained = |start: &Array| {
        let rate = |_: &Array, x: &Array| {
            let flow = x.slice(s![0]).sqrt();
            stack(0, [-&flow, &flow - 100.0 * x.slice(s![1])])
        };
        solver().solve(rate, start, &times).end.slice(s![1])
    };
    assert_near(
        &[jvp(drained, Array::zeros([2]), &second(2)).1.item()],
        &[0.0],
        1e-7,
        "by the start",
    );
    let forced = |p: &Array| {
        let rate =
            |t: &Array, _: &Array| p.slice(s![0]).sqrt() + p.slice(s![1]) * (500.0 * t).cos();
        solver().solve(rate, &zero(), &times).end
    };
    let slope = jvp(forced, Array::zeros([6]), &second(6)).1.item();
    assert_near(&[slope], &[5000_f64.sin() / 500.0], 1e-7, "by one of six parameters");
}

/// The first derivatives are zero or constant, so only the second bound the steps.
#[test]
fn second_derivatives_have_their_own_error_control() {
    let end = |amplitude: Array, drift: &Array| {
        let rate = |t: &Array, _: &Array| &amplitude * (500.0 * t).cos() + drift;
        solver().solve(rate, &Array::scalar(1.0), &Array::from([0.0, 10.0])).end
    };
    let exact = 5000_f64.sin() / 500.0;
    on_cpu(|| {
        // It has been traced for no derivative first.
        let squared = jit(|p: &Array| end(p.square(), p));
        assert_near(&squared(&zero()).to_vec(), &[1.0], 1e-12, "the value");
        assert_near(&grad(|p| grad(&squared, p), zero()).to_vec(), &[2.0 * exact], 1e-7, "by one");

        let mixed = |p: &Array| end(p.slice(s![0]) * p.slice(s![1]), &zero());
        let found = jacfwd(|p| jacfwd(mixed, p), Array::zeros([2]));
        assert_near(&found.to_vec(), &[0.0, exact, exact, 0.0], 1e-7, "by two");
    });
}

/// The first parameter is zero, and its unit is so small that the others act far more strongly.
#[test]
fn no_parameter_hides_among_many() {
    let end = |p: &Array| {
        let rate = |t: &Array, x: &Array| {
            // The second cancels out, and acts only through rounding errors.
            let decay = p.slice(s![2..]).mean() * (p.slice(s![1]) * x) / p.slice(s![1]);
            1e-15 * p.slice(s![0]) * (50.0 * t).sin() - decay
        };
        solver().solve(rate, &Array::scalar(1.0), &Array::from([0.0, 1.0])).end
    };
    let exact = (50_f64.sin() - 50.0 * (50_f64.cos() - (-1_f64).exp())) / 2501.0;
    let point = Array::from([vec![0.0, 0.37], vec![1.0; 20]].concat());
    on_cpu(|| assert_near(&[1e15 * grad(end, &point).to_vec()[0]], &[exact], 1e-8, "by the first"));
}
