//! Solvers under `jit` and `vmap`, with a status for each lane.

use crate::harness::{Random, assert_near, check, failure, numbers, on_every_device};
use covector::operator::{GaussNewton, Operator};
use covector::solve::{
    ConjugateGradient, Lbfgs, LeastSquares, NewtonRaphson, Robust, Stop, least_squares,
};
use covector::{Array, Device, grad, jit, measure, s, stack, vmap, with_device};

fn decay([amplitude, rate]: &[Array; 2]) -> Array {
    amplitude * (-rate * Array::linspace(0.0, 3.0, 12)).exp()
}

fn start() -> [Array; 2] {
    [1.0, 1.0].map(Array::scalar)
}

/// Noisy decays, then one with a NaN, and one that only an infinite rate would fit.
fn curves() -> Array {
    let random = &mut Random(1);
    let mut noisy =
        |rate: f64| decay(&[2.0, rate].map(Array::scalar)) + random.array(&[12], -0.1, 0.1);
    let spike = <Array>::arange(12).equal(0.0).cast::<f64>() - 0.01;
    stack(0, [noisy(0.3), noisy(2.0), noisy(1.0) * f64::NAN, spike])
}

#[test]
fn each_lane_of_a_fit_ends_as_it_would_alone() {
    let curves = curves();
    type Solver = LeastSquares<'static, [Array; 2]>;
    let settings: [fn() -> Solver; 4] = [
        LeastSquares::new,
        || LeastSquares::new().robust(Robust::Huber, 0.08),
        || LeastSquares::new().fix(|p: &[Array; 2]| p[0].clone()),
        || LeastSquares::new().at_most(|p: &[Array; 2]| p[1].clone(), 1.5),
    ];
    let compare = |solver: fn() -> Solver| {
        let fits = vmap(|seen| solver().try_solve(|p| decay(p) - seen, start()), &curves);
        let stops = fits.status.to_vec();
        assert_eq!(stops[..3], [Stop::Converged, Stop::Converged, Stop::NotFinite]);
        for lane in [0, 1, 3] {
            let alone = solver().fit(|p| decay(p) - curves.index_axis(0, lane), start()).unwrap();
            let ([a, k], [da, dk]) = (&fits.parameters, &fits.standard_errors);
            let found = [a, k, da, dk, &fits.rms].map(|x| x.to_vec()[lane]);
            let ([a, k], [da, dk]) = (&alone.parameters, &alone.standard_errors);
            assert_near(
                &found,
                &[a, k, da, dk, &alone.report.rms].map(Array::item),
                1e-10,
                "the lane",
            );
            let freedom = fits.degrees_of_freedom.to_vec()[lane] as usize;
            assert_eq!(
                (stops[lane], freedom),
                (alone.report.stop, alone.report.degrees_of_freedom)
            );
        }
        fits.status.to_string()
    };
    settings[1..].iter().for_each(|&solver| drop(compare(solver)));
    on_every_device(|| assert!(compare(settings[0]).starts_with("2 converged, 1 stalled")));
}

#[test]
fn a_prepared_fit_runs_on_new_data_with_nothing_left_to_compile() {
    let prepared = jit(|seen: &Array| {
        let residuals = |p: &[Array; 2]| -> Array { seen.is_nan().select(0.0, decay(p) - seen) };
        LeastSquares::new().try_solve(residuals, start())
    });
    let (first, second) = (curves().index_axis(0, 0), curves().index_axis(0, 1));
    let second: Array = <Array>::arange(12).equal(4.0).select(f64::NAN, second);
    with_device(Device::Cpu, || {
        assert_eq!(prepared(&first).degrees_of_freedom.item(), 10);
        let (fit, usage) = measure(|| prepared(&second));
        assert_eq!((fit.degrees_of_freedom.item(), usage.compilations), (9, 0));
        assert!((fit.parameters[1].item() - 2.0).abs() < 0.2, "{fit:?}");
    });
}

#[test]
fn a_fit_with_many_parameters_or_a_step_that_can_fail_works_too() {
    let targets = Random(2).array(&[2, 60], 0.5, 2.0);
    let roots = vmap(
        |a| LeastSquares::new().solve(|x: &Array| x.square() - a, Array::ones([60])),
        &targets,
    );
    check(&roots, &numbers(&targets.sqrt()));
    // The first step goes below zero, where there is no factor.
    let square = |a: &Array| {
        LeastSquares::new().solve(|x: &Array| x.reshape([1, 1]).cholesky() - a, Array::scalar(4.0))
    };
    check(
        &vmap(|a| vmap(square, a), &Array::from([[0.1, 3.0], [1.0, 2.0]])),
        &[0.01, 9.0, 1.0, 4.0],
    );
}

#[test]
fn no_lane_takes_a_saddle_or_an_asymptote_for_a_minimum() {
    // The centre is at a saddle between two equal peaks, where its slope is zero by symmetry.
    let x = Array::linspace(-6.0, 6.0, 25);
    let peak = |centre: &Array| (-0.5 * (&x - centre).square()).exp();
    let seen = peak(&Array::scalar(-2.0)) + peak(&Array::scalar(2.0));
    let (residuals, start) = (
        |[height, centre]: &[Array; 2]| height * peak(centre) - &seen,
        [1.0, 0.0].map(Array::scalar),
    );
    let traced = jit(|start| LeastSquares::new().solve(residuals, start))(&start);
    for [_, centre] in [traced, least_squares(residuals, &start).unwrap().parameters] {
        assert!(centre.item().abs() > 1.5, "{centre}");
    }
    let lowest = |tilt: &Array| {
        Lbfgs::new(Array::scalar(1.0))
            .try_solve(|x: &Array| (-x).exp() + tilt * x, Array::scalar(0.0))
    };
    on_every_device(|| {
        let found = vmap(lowest, &Array::from([0.5, 0.0, f64::NAN]));
        assert_eq!(found.status.converged().to_vec(), [true, false, false]);
        check(&found.parameters.slice(s![0]), &[2_f64.ln()]);
        check(&found.value.slice(s![0]), &[0.5 + 0.5 * 2_f64.ln()]);
    });
}

#[test]
fn one_lane_without_a_root_does_not_fail_the_rest() {
    let root = |a: &Array, gain: &Array| {
        NewtonRaphson::new(Array::scalar(1.0))
            .try_solve(|x: &Array| gain * x.square() - a, Array::scalar(0.7))
    };
    let (targets, one) = (Array::from([4.0, -1.0, f64::NAN]), Array::scalar(1.0));
    on_every_device(|| {
        let found = vmap(|a| root(a, &one), &targets);
        assert_eq!(found.status.converged().to_vec(), [true, false, false]);
        assert_eq!(found.status.is(Stop::NotFinite).to_vec(), [false, false, true]);
    });
    check(&vmap(|a| grad(|a| root(a, &one).parameters, a), &targets), &[0.25, f64::NAN, f64::NAN]);
    let total = |gain: &Array| -> Array {
        let found = vmap(|a| root(a, gain), &targets);
        found.status.converged().select(found.parameters, 0.0).sum()
    };
    check(&grad(total, &one), &[-1.0]);
}

#[test]
fn lanes_that_failed_can_be_left_out_of_a_gradient() {
    let total = |gain: &Array, curves: &Array| -> Array {
        let fits =
            vmap(|seen| LeastSquares::new().try_solve(|p| decay(p) - gain * seen, start()), curves);
        fits.status.converged().select(&fits.parameters[0], 0.0).sum()
    };
    let one = Array::scalar(1.0);
    // The amplitudes are proportional to the gain.
    assert_near(
        &numbers(&grad(|gain| total(gain, &curves()), &one)),
        &numbers(&total(&one, &curves())),
        1e-10,
        "the slope",
    );
}

#[test]
fn what_cannot_work_in_a_transform_says_what_does() {
    let seen = curves().index_axis(0, 0);
    let reported = |seen: &Array| {
        least_squares(|p| decay(p) - seen, start())
            .map(|fit| fit.parameters)
            .unwrap_err()
            .to_string()
    };
    jit(|seen: &Array| {
        assert!(
            reported(seen).contains("argument of `jit`; call the solver's `solve` or `try_solve`")
        )
    })(&seen);
    let errors = |seen: &Array| {
        LeastSquares::new().try_solve(|p| decay(p) - seen, start()).standard_errors[0].clone()
    };
    assert!(failure(|| grad(errors, &seen)).contains("no derivative of the standard errors"));
    let all = || {
        vmap(|seen| LeastSquares::new().solve(|p| decay(p) - seen, start()), &curves())[0].to_vec()
    };
    assert!(failure(all).contains("did not converge; ask `try_solve`"));
}

#[test]
fn conjugate_gradients_and_gauss_newton_report() {
    let diagonals =
        Array::from([[1.0, 1.0, 2.0], [1.0, 2.0, 3.0], [-1.0, -1.0, -1.0], [1.0, f64::NAN, 1.0]]);
    let solve = |diagonal: &Array| {
        ConjugateGradient::new().max_iterations(2).try_solve(
            |x: &Array| diagonal * x,
            &Array::ones([3]),
            &Array::zeros([3]),
        )
    };
    on_every_device(|| {
        let found = vmap(solve, &diagonals);
        assert_eq!(
            found.status.to_vec(),
            [Stop::Converged, Stop::IterationLimit, Stop::Stalled, Stop::NotFinite]
        );
        assert_eq!(found.iterations.to_vec()[..2], [2, 2]);
        check(&found.parameters.index_axis(0, 0), &[1.0, 1.0, 0.5]);
        check(&found.value.slice(s![..2]), &[0.0, 0.02_f64.sqrt()]);
    });
    let (operator, truth) = (Operator::new(decay), [2.0, 0.5].map(Array::scalar));
    let found = |steps| GaussNewton::new(steps).try_solve(&operator, &decay(&truth), &start());
    assert_eq!(
        [3, 45].map(|steps| found(steps).status.to_vec()[0]),
        [Stop::IterationLimit, Stop::Converged]
    );
    check(
        &found(3).value,
        &numbers(&(decay(&found(3).parameters) - decay(&truth)).square().mean().sqrt()),
    );
}

#[test]
fn a_lane_that_cannot_start_fails_alone() {
    let (start, signs) = (Array::ones([3]), Array::from([1.0, -1.0]));
    let misfit = |x: &Array, sign: &Array| (x * sign).diag().cholesky() - Array::eye(3) * 2.0;
    let fits = vmap(|sign| LeastSquares::new().try_solve(|x| misfit(x, sign), &start), &signs);
    let solver = Lbfgs::new(Array::scalar(1.0));
    let minima = vmap(|sign| solver.try_solve(|x| misfit(x, sign).square().sum(), &start), &signs);
    for (status, value) in [(fits.status, fits.rms), (minima.status, minima.value)] {
        assert_eq!(status.to_vec(), [Stop::Converged, Stop::NotFinite]);
        assert!(value.to_vec()[0] < 1e-8 && value.to_vec()[1].is_nan(), "{value}");
    }
}
