//! Bounds, in fits and in L-BFGS.

use super::{Line, misfit, rest};
use crate::harness::{Random, assert_near, check, failure, numbers, on_every_device};
use covector::solve::{Lbfgs, LeastSquares};
use covector::types::{Pose, Positive};
use covector::units::*;
use covector::{Array, HiType, grad, jit, on_host, s, stack, vmap};

#[test]
fn a_parameter_lands_on_its_bound_and_is_named() {
    on_every_device(|| {
        let speed = |line: &Line| line.speed.clone();
        let fit = LeastSquares::new().at_most(speed, 50.0 * CM / S).fit(misfit, rest()).unwrap();
        let scales = rest().local(&Line { start: 1.0 * M, speed: 1.0 * M / S });
        let solver = Lbfgs::new(&scales).bounds(speed, -1.0 * M / S, 50.0 * CM / S);
        let lowest = solver.minimize(|line| misfit(line).square().sum(), rest()).unwrap();
        assert!(fit.report.converged() && lowest.report.converged(), "{fit:?} {lowest:?}");
        for (line, report) in [
            (fit.parameters, fit.report.to_string()),
            (lowest.parameters, lowest.report.to_string()),
        ] {
            assert_eq!(numbers(&line.speed), [0.5]);
            check(&line.start, &[2.0]);
            assert!(report.ends_with("\nat a bound: `speed`"), "{report}");
        }
    });
    let loose = LeastSquares::new()
        .at_least(|line: &Line| line.start.clone(), 1.0 * M)
        .fit(misfit, rest())
        .unwrap();
    check(&loose.parameters.start, &[1.1]);
    assert!(loose.report.converged() && loose.report.at_bounds.is_empty());
}

#[test]
fn random_boxes_end_where_no_slope_leads_inward() {
    for (seed, n) in [(0, 3), (1, 3), (2, 8), (3, 8), (4, 40), (5, 120)] {
        let random = &mut Random(seed);
        // The columns are alike, so a step that is merely clipped is a poor one.
        let matrix =
            random.array(&[2 * n, n], -1.0, 1.0) + 2.0 * random.array(&[2 * n, 1], -1.0, 1.0);
        let (seen, upper) = (random.array(&[2 * n], -3.0, 3.0), random.array(&[n], 0.0, 0.5));
        let residuals = |x: &Array| matrix.matmul(x + 0.1 * x.square()) - &seen;
        let loss = |x: &Array| residuals(x).square().sum();
        let start = random.array(&[n], -1.0, 1.0);
        let fit =
            LeastSquares::new().bounds(Array::clone, 0.0, &upper).fit(residuals, &start).unwrap();
        let lowest = Lbfgs::new(Array::scalar(1.0))
            .bounds(Array::clone, 0.0, &upper)
            .minimize(loss, &start)
            .unwrap();
        assert!(fit.report.converged() && fit.report.iterations < 40, "{n}: {}", fit.report);
        assert!(
            lowest.report.converged() && lowest.report.undetermined.is_empty(),
            "{n}: {}",
            lowest.report
        );
        for x in [&fit.parameters, &lowest.parameters] {
            let projected = (x - grad(loss, x)).maximum(0.0).minimum(&upper);
            assert_near(&numbers(&projected), &numbers(x), 1e-8, "a projected step");
        }
        assert_eq!(fit.report.at_bounds, lowest.report.at_bounds);
    }
}

#[test]
fn nothing_is_evaluated_beyond_a_bound() {
    let inside = |x: &Array| {
        let seen = on_host(
            |x| if x.iter().all(|&x| x >= 1.0) { 0.0 } else { panic!("at {x}") },
            &covector::stop_gradient(x),
            &Array::scalar(0.0),
        );
        x + seen
    };
    let start = Array::from([-5.0, 9.0]);
    let fit = LeastSquares::new().at_least(Array::clone, 1.0).fit(inside, &start).unwrap();
    let lowest = Lbfgs::new(Array::scalar(1.0))
        .at_least(Array::clone, 1.0)
        .minimize(|x| inside(x).square().sum(), &start)
        .unwrap();
    assert!(fit.report.converged() && lowest.report.converged(), "{fit:?} {lowest:?}");
    assert_eq!([fit.parameters.to_vec(), lowest.parameters.to_vec()], [[1.0; 2]; 2]);
}

#[test]
fn a_slope_may_be_infinite_at_the_bound() {
    let fit = |target: f64, start: f64| {
        let residuals = |x: &Array| stack(0, [x.sqrt() - target, 0.1 * x]);
        let fit = LeastSquares::new()
            .at_least(Array::clone, 0.0)
            .fit(residuals, Array::scalar(start))
            .unwrap();
        assert!(fit.report.converged(), "{fit:?}");
        fit.parameters.item()
    };
    assert_eq!(fit(-1.0, 4.0), 0.0);
    assert_near(&[fit(2.0, 0.0)], &[fit(2.0, 3.0)], 1e-10, "from the bound");
    let lowest = Lbfgs::new(Array::scalar(1.0))
        .at_least(Array::clone, 0.0)
        .minimize(Array::sqrt, Array::scalar(4.0))
        .unwrap();
    assert!(lowest.report.converged() && lowest.parameters.item() == 0.0, "{lowest:?}");
}

#[test]
fn some_elements_and_a_positive_quantity_can_be_bounded() {
    let solver = LeastSquares::new()
        .at_least(
            |(x, _): &(Array, Positive)| x.take(0, &Array::from([3, 0])),
            Array::from([2.0, 3.0]),
        )
        .at_most(|(x, _): &(Array, Positive)| x.slice(s![1..2]), -1.0)
        .bounds(|(_, p): &(Array, Positive)| p.value().clone(), 0.25, 4.0);
    let start = (Array::zeros([4]), Positive::new(&Array::scalar(1.0)));
    let fit = solver.fit(|(x, p)| (x - 1.0, p.value() + 1.0), &start).unwrap();
    check(&fit.parameters.0, &[3.0, -1.0, 1.0, 2.0]);
    assert_eq!(
        (fit.parameters.1.value().item(), fit.report.at_bounds.len(), fit.report.converged()),
        (0.25, 4, true)
    );
}

#[test]
fn wrong_bounds_are_refused() {
    let speed = |line: &Line| line.speed.clone();
    let error =
        |solver: LeastSquares<Line, Metre>| solver.fit(misfit, rest()).unwrap_err().to_string();
    for (solver, expected) in [
        (
            LeastSquares::new().bounds(speed, 2.0 * M / S, 1.0 * M / S),
            "cross: `speed` would be from 2 up to 1",
        ),
        (LeastSquares::new().at_least(speed, 2.0 * M / S).at_most(speed, 1.0 * M / S), "cross"),
        (LeastSquares::new().at_least(speed, f64::NAN * M / S), "from NaN"),
        (LeastSquares::new().at_least(speed, Velocity::zeros([2])), "shapes [] and [2]"),
        (LeastSquares::new().at_least(|line: &Line| 2.0 * &line.start, 0.0 * M), "as they are"),
        (LeastSquares::new().fix(speed).at_least(speed, 1.0 * M / S), "moved it from 0 to 1"),
    ] {
        let message = error(solver);
        assert!(message.contains(expected) && message.contains(file!()), "{message}");
    }
    let solver = LeastSquares::new().at_least(|pose: &Pose| pose.translation().clone(), 0.0 * M);
    let message =
        solver.fit(|pose| pose.translation().clone(), Pose::identity()).unwrap_err().to_string();
    assert!(message.contains("cannot bound `translation`"), "{message}");
    let traced = jit(|lower: &Array| {
        LeastSquares::new().bounds(Array::clone, lower, 1.0).solve(Array::clone, lower)
    });
    assert!(failure(|| traced(&Array::scalar(2.0)).item()).contains("bounds that cross"));
}

#[test]
fn a_minimum_at_a_bound_moves_with_it() {
    let speed = |line: &Line| line.speed.clone();
    let fitted =
        |limit: &Velocity| LeastSquares::new().at_most(speed, limit).solve(misfit, rest()).start;
    let scales = rest().local(&Line { start: 1.0 * M, speed: 1.0 * M / S });
    let lowest = |limit: &Velocity| {
        Lbfgs::new(&scales)
            .at_most(speed, limit)
            .solve(|line| misfit(line).square().sum(), rest())
            .start
    };
    let limits = Array::from([0.5, 3.0]) * M / S;
    for start in [&fitted as &dyn Fn(&Velocity) -> Length, &lowest] {
        assert_near(&numbers(&vmap(start, &limits)), &[2.0, 1.1], 1e-11, "the start");
        check(&vmap(|limit| grad(start, limit), &limits), &[-1.5, 0.0]);
    }
}

#[test]
fn a_rate_whose_amplitude_is_held_at_zero_is_no_run_away() {
    let times = Array::linspace(0.0, 5.0, 40);
    for seed in 0..6 {
        let seen = Random(seed).array(&[40], 0.8, 1.2) + 0.1 * &times;
        let residuals = |[a, k, c]: &[Array; 3]| a * (-&times * k).exp() + c - &seen;
        let solver = LeastSquares::new().at_least(|p: &[Array; 3]| p[0].clone(), 0.0);
        let solver = solver.bounds(|p: &[Array; 3]| p[1].clone(), 1e-5, 3.0);
        let fit = solver.fit(residuals, [1.0, 1e-3, 0.5].map(Array::scalar)).unwrap();
        assert!(fit.report.converged(), "{seed}: {}", fit.report);
        assert_near(&numbers(&fit.parameters[2]), &numbers(&seen.mean()), 1e-6, "the background");
    }
}
