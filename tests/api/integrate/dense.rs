//! States between the steps.

use super::on_cpu;
use crate::harness::{assert_near, compiled_devices, failure};
use covector::integrate::{DormandPrince, Event, Rodas, Status};
use covector::types::{Rotation, RotationVector};
use covector::*;

fn solver() -> DormandPrince<Array> {
    DormandPrince::new(Array::scalar(1e-9)).relative_tolerance(1e-9)
}

#[test]
fn many_times_force_no_steps() {
    let solve = |times: &Array| solver().solve(|t, x| t.cos() * x, &Array::scalar(1.0), times);
    let times = Array::linspace(0.0, 10.0, 5001);
    on_cpu(|| {
        let (many, few) = (solve(&times), solve(&Array::from([0.0, 10.0])));
        assert_eq!(many.report.steps.item(), few.report.steps.item());
        assert_near(&many.states.to_vec(), &times.sin().exp().to_vec(), 2e-8, "the states");
    });
}

#[test]
fn a_large_state_is_interpolated_too() {
    let (start, times) =
        (<Array>::linspace(1.0, 2.0, 100), Array::from([0.0, 0.01, 0.011, 3.0, 3.0, 1.0, 0.5]));
    on_cpu(|| {
        let states = solver().solve(|_, x| -x, &start, &times).states;
        let exact = (-&times).exp().reshape([7, 1]) * &start;
        assert_near(&states.to_vec(), &exact.to_vec(), 2e-8, "the states");
    });
}

/// The ends of a step would be accurate however long it was.
#[test]
fn a_stiff_component_is_accurate_between_the_steps() {
    let times = Array::linspace(0.0, 10.0, 1001);
    on_cpu(|| {
        let solver = Rodas::new(Array::scalar(1e-7));
        let solution =
            solver.solve(|t, x| t.cos() + 1e8 * (t.sin() - x), &Array::scalar(0.0), &times);
        assert_near(&solution.states.to_vec(), &times.sin().to_vec(), 3e-7, "the states");
        assert!(solution.report.steps.item() < 300, "{}", solution.report);
    });
}

#[test]
fn a_dense_solution_is_read_and_differentiated_at_any_time() {
    let solve = |k: &Array, to: f64| {
        solver().solve_dense(
            |_, x| -k * x,
            &Array::scalar(1.0),
            &Array::scalar(0.0),
            &Array::scalar(to),
            64,
        )
    };
    let (k, shares) = (Array::scalar(0.7), [-0.1, 0.0, 0.123, 0.9, 1.0, 1.1]);
    for device in compiled_devices() {
        for to in [2.0, -2.0] {
            let exact = shares
                .map(|x| if (0.0..=1.0).contains(&x) { f64::exp(-0.7 * x * to) } else { f64::NAN });
            let states = with_device(device, || solve(&k, to).at(&(Array::from(shares) * to)));
            assert_near(&states.to_vec(), &exact, 1e-8, "the states");
        }
    }
    on_cpu(|| {
        let (by_k, by_time) = grad(|(k, t)| solve(k, 2.0).at(t), &(k.clone(), Array::scalar(1.3)));
        let x = (-0.91_f64).exp();
        assert_near(&[by_k.item(), by_time.item()], &[-1.3 * x, -0.7 * x], 1e-7, "the gradient");

        let short = solve(&k, -100.0);
        assert_eq!((short.report.status(), short.report.steps.item()), (Status::StepLimit, 64));
        let states = short.at(Array::from([-1.0, -99.0])).to_vec();
        assert_near(&states, &[0.7_f64.exp(), f64::NAN], 1e-8, "as far as it got");
    });
}

#[test]
fn an_interpolated_rotation_is_a_rotation() {
    let (a, b) = (Array::from([0.9, 0.0, 0.3]), Array::from([0.0, 1.1, -0.4]));
    let rate =
        |t: &Array, _: &Rotation| RotationVector(Rotation::from_vector(&(-t * &b)).apply(&a) + &b);
    on_cpu(|| {
        let solver = Rodas::new(RotationVector(Array::scalar(1e-10)));
        let solution = solver.solve_dense(
            rate,
            &Rotation::identity(),
            &Array::scalar(0.0),
            &Array::scalar(2.0),
            100,
        );
        let exact = Rotation::from_vector(&a) * Rotation::from_vector(&b);
        let error = exact.local(&solution.at(Array::scalar(1.0))).0.norm().item();
        assert!(error < 1e-8, "{error} after {}", solution.report);
    });
}

#[test]
fn wrong_arguments_are_named() {
    let (one, pair) = (Array::scalar(1.0), Array::from([0.0, 1.0]));
    let solve = |to: &Array, steps| solver().solve_dense(|_, x| -x, &one, &one, to, steps);
    on_cpu(|| {
        for (message, expected) in [
            (failure(|| solve(&pair, 9)), "the times must be scalars"),
            (failure(|| solve(&one, 0)), "needs room for 1 to"),
            (failure(|| solve(&one, 9).at(Array::ones([2, 2]))), "must be a scalar or a vector"),
            (failure(|| vmap(|to| solve(to, 9), &pair).at(&one)), "read each inside `vmap`"),
        ] {
            assert!(message.contains(expected) && message.contains(file!()), "{message}");
        }
    });
}

/// The state rises at the speed `k`, falls by 1 whenever it reaches 1, and stops at the time 2.5.
#[test]
fn a_dense_solution_may_have_events() {
    let read = |k: &Array| {
        let reset = Event::rising(|_, x: &Array| x - 1.0).then(|_, x| x - 1.0).record(2);
        let (zero, events) = (Array::scalar(0.0), [reset, Event::rising(|t, _| t - 2.5)]);
        let run = solver().solve_dense_with_events(
            |_, _| k.clone(),
            &zero,
            &zero,
            &Array::scalar(9.0),
            32,
            &events,
        );
        let states = run.at(Array::from([0.5, 2.25, 2.6]));
        concat(0, [states, run.events[0].times.clone(), run.end_time.reshape([1])])
    };
    on_cpu(|| {
        let (values, slopes) = jvp(read, Array::scalar(1.0), &Array::scalar(1.0));
        assert_near(&values.to_vec(), &[0.5, 0.25, f64::NAN, 1.0, 2.0, 2.5], 1e-12, "the values");
        assert_near(&slopes.to_vec(), &[0.5, 2.25, f64::NAN, -1.0, -2.0, 0.0], 1e-12, "the slopes");
    });
}

/// The second run steps to each knot of the first, where all but one of that piece's coefficients have no effect.
#[test]
fn a_dense_solution_may_drive_another_equation() {
    on_cpu(|| {
        let driven = |k: &Array| {
            let source = solver().solve_dense(|_, x| -k * x, 1.0, 0.0, 2.0, 100);
            let run = solver().solve(|t, y| source.at(t) - y, 0.0, &Array::from([0.0, 2.0]));
            (run.end, run.report.steps)
        };
        let ((end, steps), (slope, _)) = jvp(driven, 0.5, &Array::scalar(1.0));
        let exact = 2.0 * ((-1_f64).exp() - (-2_f64).exp());
        let expected = [exact, 2.0 * exact - 4.0 * (-1_f64).exp()];
        assert_near(&[end.item(), slope.item()], &expected, 1e-8, "the end and its slope");
        assert!(steps.item() < 500, "{steps} steps");
    });
}
