//! `DormandPrince`, against closed forms.

use super::on_cpu;
use crate::harness::{assert_near, check, failure, numbers, on_every_device};
use covector::integrate::{DormandPrince, Status};
use covector::units::*;
use covector::*;

fn solver(tolerance: f64) -> DormandPrince<Array> {
    DormandPrince::new(Array::scalar(tolerance)).relative_tolerance(tolerance)
}

#[test]
fn the_error_follows_the_tolerance_at_fifth_order() {
    let times = Array::from([0.0, 3.0, 20.0]);
    on_cpu(|| {
        let steps = [1e-7, 1e-12].map(|tolerance| {
            let solution = solver(tolerance).solve(|t, x| t.cos() * x, &Array::scalar(1.0), &times);
            let exact = times.sin().exp().to_vec();
            assert_near(&solution.states.to_vec(), &exact, 10.0 * tolerance, "the solution");
            f64::from(solution.report.steps.item())
        });
        assert!((8.0..11.0).contains(&(steps[1] / steps[0])), "{steps:?}");
    });
}

#[test]
fn times_may_have_any_unit_repeat_and_turn_back() {
    let depths = Array::from([3.0, 1.0, 1.0, -2.0, 0.5]) * KM;
    on_every_device(|| {
        let thinning = |_: &Length, p: &Pressure| -p / (2.0 * KM);
        let solver = DormandPrince::new(&(1e-12 * PASCAL)).relative_tolerance(1e-11);
        let solution = solver.solve(thinning, &(1.0 * PASCAL), &depths);
        let exact = ((3.0 * KM - &depths) / (2.0 * KM)).exp().to_vec();
        assert_near(&numbers(&solution.states), &exact, 1e-10, "the pressures");
        check(&solution.end, &numbers(&solution.states)[4..]);
    });
}

/// Arenstorf's orbit closes after one period, and passes so near the Moon that steps are rejected.
#[test]
fn it_follows_a_close_approach() {
    const MOON: f64 = 0.012277471;
    let rate = |_: &Array, (x, v): &(Array, Array)| {
        let pull = |mass: f64, at: f64| {
            let offset = x - Array::from([at, 0.0]);
            mass * &offset / offset.norm().powi::<3>()
        };
        let coriolis = v.flip(0) * Array::from([2.0, -2.0]);
        (v.clone(), x + coriolis - pull(1.0 - MOON, -MOON) - pull(MOON, 1.0 - MOON))
    };
    let start = (Array::from([0.994, 0.0]), Array::from([0.0, -2.001_585_106_379_082_5]));
    on_cpu(|| {
        let solver = DormandPrince::new(&(Array::scalar(1e-11), Array::scalar(1e-11)));
        let times = Array::from([0.0, 17.065_216_560_157_96]);
        let solution = solver.relative_tolerance(1e-11).solve(rate, &start, &times);
        assert_near(&solution.end.0.to_vec(), &[0.994, 0.0], 1e-8, "the position");
        let (steps, rejected) = (solution.report.steps.item(), solution.report.rejected.item());
        assert!(steps < 2000 && (1..20).contains(&rejected), "{steps}, {rejected}");
    });
}

/// `x = x₀·exp(−k·(t₁² − t₀²) / 2)`, by `x₀`, `k`, `t₀` and `t₁`: forwards, backwards and not at all.
#[test]
fn it_differentiates_by_the_state_a_parameter_and_both_ends() {
    let end = |(x, k, t0, t1): &(Length, Array, Time, Time)| {
        let solver = DormandPrince::new(&(1e-10 * M)).relative_tolerance(1e-10);
        solver.solve(|t, x| -k * t * x / S / S, x, &stack(0, [t0, t1])).end
    };
    on_every_device(|| {
        let (reverse, forward) = (jit(|x| grad(end, x)), jit(|x| jacfwd(end, x)));
        for (t0, t1) in [(0.5_f64, 1.5_f64), (1.5, -0.5), (0.75, 0.75)] {
            let (point, exponent) =
                ((2.0 * M, Array::scalar(0.8), t0 * S, t1 * S), t1 * t1 - t0 * t0);
            let x = 2.0 * (-0.4 * exponent).exp();
            let exact = [x / 2.0, -0.5 * exponent * x, 0.8 * t0 * x, -0.8 * t1 * x];
            let (a, b, c, d): (Array, Length, Velocity, Velocity) = reverse(&point);
            let gradient = [numbers(&a), numbers(&b), numbers(&c), numbers(&d)].concat();
            assert_near(&gradient, &exact, 1e-9, "the gradient");
            let (a, b, c, d) = &*forward(&point);
            let columns = [numbers(a), numbers(b), numbers(c), numbers(d)].concat();
            assert_near(&columns, &gradient, 1e-12, "forward mode");
        }
    });
}

#[test]
fn it_has_second_derivatives_and_derivatives_at_every_time() {
    let times = Array::from([0.0, 0.5, 2.0]);
    let states = |k: &Array, times: &Array| {
        solver(1e-11).solve(|_, x| -k * x, &Array::scalar(1.0), times).states
    };
    on_cpu(|| {
        let (k, exact) = (Array::scalar(0.7), (-0.7 * &times).exp());
        let curvature = hessian(|k| states(k, &times).sum(), &k);
        let expected = (times.square() * &exact).sum().to_vec();
        assert_near(&curvature.to_vec(), &expected, 1e-9, "the second derivative");
        let [_, a, b] = exact.to_vec()[..] else { unreachable!() };
        let by_times = grad(|times| states(&k, times).sum(), &times).to_vec();
        assert_near(&by_times, &[0.7 * (a + b), -0.7 * a, -0.7 * b], 1e-9, "by the times");
    });
}

/// With a loose tolerance the result depends plainly on the steps, and so on the tolerance.
#[test]
fn no_derivative_passes_through_the_controller() {
    let end = |(absolute, longest): &(Array, Array)| {
        let solver = DormandPrince::new(absolute).longest_step(longest);
        solver.solve(|_, x| -x, &Array::scalar(1.0), &Array::from([0.0, 5.0])).end
    };
    on_cpu(|| {
        let point = (Array::scalar(1e-4), Array::scalar(1.0));
        assert_ne!(end(&point).item(), end(&(Array::scalar(1.1e-4), Array::scalar(1.0))).item());
        let gradient = grad(end, &point);
        assert_eq!((gradient.0.item(), gradient.1.item()), (0.0, 0.0));
    });
}

/// The state never moves, so the error estimate would allow any step.
#[test]
fn derivatives_hold_at_an_equilibrium() {
    let swing = |angle: &Array| {
        let solver = DormandPrince::new(&(Array::scalar(1e-9), Array::scalar(1e-9)));
        let rate = |_: &Array, (angle, speed): &(Array, Array)| (speed.clone(), -angle.sin());
        solver.solve(rate, &(angle.clone(), Array::scalar(0.0)), &Array::from([0.0, 10.0])).end.0
    };
    on_cpu(|| {
        let slope = jvp(swing, Array::scalar(0.0), &Array::scalar(1.0)).1;
        assert_near(&slope.to_vec(), &[10_f64.cos()], 1e-9, "the response");
    });
}

#[test]
fn a_pulse_is_not_passed_over() {
    let pulse = |t: &Array, width: f64| (-((t - 61.7) / width).square()).exp() / width;
    let (zero, times, area) =
        (Array::scalar(0.0), Array::from([0.0, 100.0]), 1.772_453_850_905_516);
    on_cpu(|| {
        let from_rest = solver(1e-10).solve(|t, _| pulse(t, 0.1), &zero, &times);
        assert_near(&from_rest.end.to_vec(), &[area], 1e-8, "from rest");
        let bounded = solver(1e-10).relative_tolerance(1e-11).longest_step(0.05);
        // No bounds can be had through a `while_loop`.
        let once = |x: &Array| {
            let step = |(n, x): &(Array, Array)| (n + 1.0, pulse(x, 0.01));
            while_loop(|(n, _)| n.less(1.0), step, (zero.clone(), x.clone())).1
        };
        let in_the_state = bounded.solve(|_, x| 1.0 / (1.0 + once(x)), &zero, &times);
        assert_near(&in_the_state.end.to_vec(), &[100.0 - area], 1e-8, "with `longest_step`");
    });
}

#[test]
fn the_rate_is_never_asked_for_beyond_the_ends() {
    let (from, to) = (0.1, 0.7);
    let rate = |t: &Array, _: &Array| ((t - from) * (to - t)).sqrt();
    on_cpu(|| {
        let solution = solver(1e-11).solve(rate, &Array::scalar(0.0), &Array::from([from, to]));
        assert_eq!(solution.report.status(), Status::Finished);
        assert_near(&solution.end.to_vec(), &[0.045 * std::f64::consts::PI], 1e-9, "a half disc");
    });
}

#[test]
fn reverse_mode_takes_the_same_memory_for_any_number_of_steps() {
    let start = <Array>::linspace(1.0, 2.0, 64);
    on_cpu(|| {
        let bytes = [0.3, 3e-4].map(|longest| {
            let solver = solver(1e-10).longest_step(longest);
            let loss = |x: &Array| solver.solve(|_, x| -x, x, &Array::from([0.0, 1.5])).end.sum();
            let (gradient, usage) = measure(|| grad(loss, &start));
            assert_near(&gradient.to_vec(), &[(-1.5_f64).exp(); 64], 1e-9, "the gradient");
            usage.bytes_allocated
        });
        // Keeping the 5,000 states of the second would take 2.5 MB, and their slopes as much again.
        assert!(bytes[1] <= bytes[0] && bytes[1] < 2_500_000, "{bytes:?}");
    });
}

#[test]
fn wrong_settings_are_named() {
    let (x, times) = (Array::from([1.0, 2.0]), Array::from([0.0, 1.0]));
    let within = |absolute: Array| DormandPrince::new(&absolute).solve(|_, x| -x, &x, &times).end;
    let of_list = || {
        let solver = DormandPrince::new(vec![Array::scalar(1.0)]);
        solver.solve(|_, x| x.clone(), &vec![x.clone(); 2], &times)
    };
    for (message, expected) in [
        (failure(|| within(Array::from([1e-9, 0.0]))), "needs absolute tolerances above 0"),
        (failure(|| within(Array::scalar(f64::NAN))), "needs absolute tolerances above 0"),
        (failure(|| within(Array::ones([3]))), "each absolute tolerance must broadcast"),
        (failure(of_list), "array count 2 and array count 1"),
        (failure(|| solver(1e-9).relative_tolerance(f64::NAN)), "must be at least 0 and below 1"),
        (failure(|| solver(1e-9).max_steps(0)), "`max_steps` must be at least 1"),
        (failure(|| solver(1e-9).longest_step(-1.0)), "`longest_step` must be above 0"),
        (failure(|| solver(1e-9).longest_step(&x)), "the length must be a scalar"),
        (failure(|| solver(1e-9).solve(|_, x| x.sum(), &x, &times)), "shapes [2] and []"),
    ] {
        assert!(message.contains(expected) && message.contains(file!()), "{message}");
    }
}

#[test]
fn a_state_at_rest_has_the_derivatives_of_a_nudged_one() {
    let (zero, times) = (Array::from(0.0), Array::from([0.0, 1000.0]));
    let solver = DormandPrince::new(&(Array::from(1e-10), Array::from(1e-7)));
    let spring = |_: &Array, (x, v): &(Array, Array)| (v.clone(), -x);
    let end = |x: &Array| solver.solve(spring, &(x.clone(), zero.clone()), &times).end.0;
    assert_near(&[grad(end, &zero).item()], &[1000_f64.cos()], 1e-6, "a spring");

    let solver = DormandPrince::new(Array::from(1e-10));
    let end = |level: &Array| solver.solve(|_, x| level - x, &zero, &times).end;
    assert_near(&[grad(end, &zero).item()], &[1.0], 1e-9, "a relaxation");
}
