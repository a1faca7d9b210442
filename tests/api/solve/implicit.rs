//! Derivatives of fits and minima, and of solvers that users write.

use crate::harness::{Random, assert_near, check, failure, numbers, on_every_device};
use covector::solve::{
    Lbfgs, LeastSquares, NewtonRaphson, NoiseModel, Robust, custom_linear_solve, custom_root,
    custom_root_with,
};
use covector::types::Rotation;
use covector::units::*;
use covector::{Array, check_grads, grad, hessian, jacfwd, jacrev, jvp, on_host, s, stack};

fn decay([amplitude, rate]: &[Array; 2]) -> Array {
    amplitude * (-rate * Array::linspace(0.0, 3.0, 8)).exp()
}

fn seen() -> Array {
    decay(&[2.0, 0.7].map(Array::scalar)) + Random(1).array(&[8], -0.3, 0.3)
}

#[test]
fn a_straight_line_has_the_textbook_sensitivities() {
    let times = Array::arange(4) * S;
    let speed = |seen: &Length| {
        let residuals = |(start, speed): &(Length, Velocity)| start + speed * &times - seen;
        LeastSquares::new().solve(residuals, &(0.0 * M, 0.0 * M / S)).1
    };
    let seen = Array::from([1.0, 3.0, 2.0, 5.0]) * M;
    on_every_device(|| {
        let slopes: Frequency = grad(speed, &seen);
        check(&slopes, &[-0.3, -0.1, 0.1, 0.3]);
    });
    check(&jvp(speed, &seen, &(times.value_in(S) * M)).1, &[1.0]);
}

#[test]
fn a_fit_has_derivatives_by_its_data_its_noise_and_what_it_fixes() {
    let start = [1.0, 1.0].map(Array::scalar);
    check_grads(|seen: &Array| LeastSquares::new().solve(|p| decay(p) - seen, &start), seen())
        .unwrap();
    let weighted = |(sigma, scale): &(Array, Array)| {
        let noise = NoiseModel::from_sigma(sigma).robust(Robust::Cauchy, scale);
        let fit = LeastSquares::new().try_solve_with_noise(|p| decay(p) - seen(), &noise, &start);
        (fit.parameters, fit.chi_squared)
    };
    check_grads(weighted, &(Array::linspace(0.1, 0.3, 8), Array::scalar(2.0))).unwrap();

    // The curvature of the profile of χ² is 2/σ² at its minimum, if the model is linear.
    let (times, noise) = (<Array>::arange(4), NoiseModel::from_sigma(Array::scalar(1.0)));
    let profile = |slope: &Array| {
        let solver = LeastSquares::new().fix(|p: &[Array; 2]| p[1].clone());
        solver
            .try_solve_with_noise(
                |[a, b]| a + b * &times - times.square(),
                &noise,
                &[Array::scalar(0.0), slope.clone()],
            )
            .chi_squared
    };
    check(&grad(profile, Array::scalar(4.0)), &[10.0]);
    check(&hessian(profile, Array::scalar(4.0)), &[10.0]);
}

#[test]
fn a_fit_on_a_manifold_has_derivatives() {
    let points = Random(2).array(&[5, 3], -1.0, 1.0);
    let aligned = |seen: &Array| {
        LeastSquares::new()
            .solve(|r: &Rotation| r.apply(&points) - seen, Rotation::identity())
            .to_vector()
    };
    let seen = Rotation::from_vector(&Array::from([0.3, -0.2, 0.5])).apply(&points)
        + Random(3).array(&[5, 3], -0.2, 0.2);
    let direction = Random(4).array(&[5, 3], -1.0, 1.0);
    let difference =
        (aligned(&(&seen + 1e-5 * &direction)) - aligned(&(&seen - 1e-5 * &direction))) / 2e-5;
    assert_near(
        &numbers(&jacrev(aligned, &seen).apply(&direction)),
        &numbers(&difference),
        1e-7,
        "the change",
    );
}

#[test]
fn a_symmetry_leaves_the_derivatives_that_exist() {
    let fit = |seen: &Array| {
        LeastSquares::new().solve(|[a, b, _]| a + 2.0 * b - seen, [0.0; 3].map(Array::scalar))
    };
    let seen = Array::from([1.0, 2.0, 6.0, 3.0]);
    let determined = |seen: &Array| {
        let [a, b, _] = fit(seen);
        a + 2.0 * b
    };
    check(&grad(determined, &seen), &[0.25; 4]);
    check(&jacfwd(determined, &seen), &[0.25; 4]);
    check(&grad(|seen| fit(seen)[0].clone(), &seen), &[f64::NAN; 4]);
}

#[test]
fn a_minimum_has_derivatives_of_every_order_and_size() {
    let lowest = |a: &Array| {
        Lbfgs::new(Array::scalar(1.0))
            .solve(|x: &Array| (x.exp() - a * x).sum(), Array::zeros(a.shape()))
    };
    let two = Array::scalar(2.0);
    on_every_device(|| check(&grad(lowest, &two), &[0.5]));
    assert_near(
        &numbers(&grad(|a| hessian(lowest, a).into_blocks(), &two)),
        &[0.25],
        1e-11,
        "the third derivative",
    );
    for n in [20, 600] {
        let a = Array::linspace(1.0, 3.0, n);
        assert_near(
            &numbers(&grad(|a| lowest(a).sum(), &a)),
            &numbers(&a.recip()),
            1e-10,
            "the slopes",
        );
    }
}

#[test]
fn a_root_from_host_code_has_derivatives() {
    let found = |a: &Array| on_host(|a| a.mapv(f64::cbrt), a, a);
    let dense = |a: &Array| custom_root(|x: &Array| x.powi::<3>() - a, &found(a));
    let given = |a: &Array| {
        let slopes = 3.0 * found(a).square();
        custom_root_with(|x: &Array| x.powi::<3>() - a, &found(a), |r| r / &slopes, |g| g / &slopes)
    };
    let eight = Array::scalar(8.0);
    for root in [&dense as &dyn Fn(&Array) -> Array, &given] {
        on_every_device(|| check(&grad(root, &eight), &[1.0 / 12.0]));
        check(&hessian(root, &eight), &[-2.0 / 9.0 / 32.0]);
        check(&grad(|a| grad(|a| grad(root, a), a), &eight), &[10.0 / 27.0 / 256.0]);
    }
    let message = failure(|| custom_root(|x: &Array| x.slice(s![0]), &Array::zeros([2])));
    assert!(message.contains("got 1 for 2") && message.contains(file!()), "{message}");
}

#[test]
fn a_linear_solver_of_the_users_is_never_differentiated() {
    // Rounding has a slope of zero, so any derivative of these solvers would be wrong.
    let rough =
        |matrix: &Array, b: &Array| (matrix.solve(b) * 2_f64.powi(60)).round() / 2_f64.powi(60);
    let solve = |(matrix, b): &(Array, Array)| {
        custom_linear_solve(
            |x: &Array| matrix.matmul(x),
            b,
            |b| rough(matrix, b),
            |g| rough(&matrix.transpose(), g),
        )
    };
    let point = (Array::from([[2.0, 1.0], [-0.5, 3.0]]), Array::from([1.0, 2.0]));
    check_grads(solve, &point).unwrap();
    let (own, plain) = (
        |m: &Array| solve(&(m.clone(), point.1.clone())).square().sum(),
        |m: &Array| m.solve(&point.1).square().sum(),
    );
    check(&jacrev(|m| grad(own, m), &point.0), &numbers(&hessian(plain, &point.0)));
    on_every_device(|| check(&grad(own, &point.0), &numbers(&grad(plain, &point.0))));
}

#[test]
fn a_solver_inside_another_is_differentiated() {
    let zero = Array::scalar(0.0);
    // It is 1 where `prior = 1 + e·(e − y)`.
    let inner = |prior: &Array, y: &Array| {
        LeastSquares::new().solve(|p: &Array| stack(0, [p.exp() - y, p - prior]), &zero)
    };
    let scale = Array::scalar(1.0);
    let outers: [&dyn Fn(&Array) -> Array; 2] =
        [&|y| Lbfgs::new(&scale).solve(|prior| (inner(prior, y) - 1.0).square(), &zero), &|y| {
            NewtonRaphson::new(&scale).solve(|prior| inner(prior, y) - 1.0, &zero)
        }];
    for outer in outers {
        let slope = grad(outer, Array::scalar(2.0));
        assert_near(&numbers(&slope), &[-std::f64::consts::E], 1e-6, "by the datum");
    }
}

#[test]
fn the_least_loss_has_the_derivative_of_its_formula() {
    let rms = |seen: &Array| {
        LeastSquares::new().try_solve(|mean: &Array| mean - seen, Array::scalar(0.0)).rms
    };
    let seen = Array::from([1.0, 3.0, 2.0, 5.0]);
    let exact = |seen: &Array| (seen - seen.mean()).square().mean().sqrt();
    assert_near(&numbers(&grad(rms, &seen)), &numbers(&grad(exact, &seen)), 1e-7, "the slopes");
    assert_near(
        &numbers(&hessian(rms, &seen)),
        &numbers(&hessian(exact, &seen)),
        1e-7,
        "the curvature",
    );
}
