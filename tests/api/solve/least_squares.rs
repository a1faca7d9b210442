//! Least squares.

use crate::harness::{assert_near, numbers, on_every_device};
use covector::solve::{Iteration, LeastSquares, Stop, least_squares};
use covector::types::Rotation;
use covector::units::*;
use covector::{Array, HiType, stack};

#[derive(HiType, Debug)]
struct Decay {
    amplitude: Voltage,
    lifetime: Time,
}

impl Decay {
    fn at(&self, time: &Time) -> Voltage {
        &self.amplitude * (-time / &self.lifetime).exp()
    }
}

fn rosenbrock((x, y): &(Array, Array)) -> Array {
    stack(0, [10.0 * (y - x.square()), 1.0 - x])
}

fn scalars(x: f64, y: f64) -> (Array, Array) {
    (Array::scalar(x), Array::scalar(y))
}

#[test]
fn fits_a_struct_with_units() {
    on_every_device(|| {
        let time = Array::arange(20) * MS;
        let seen = Decay { amplitude: 5.0 * VOLT, lifetime: 7.0 * MS }.at(&time);
        let fit = least_squares(
            |decay| decay.at(&time) - &seen,
            &Decay { amplitude: 1.0 * VOLT, lifetime: 1.0 * MS },
        );
        let fit = fit.unwrap();
        assert!(fit.report.converged() && fit.report.rms.less(1e-14 * VOLT).item(), "{fit:?}");
        assert_near(&numbers(&fit.parameters.lifetime.value_in(MS)), &[7.0], 1e-13, "the lifetime");
    });
}

#[test]
fn a_straight_line_has_the_textbook_answer() {
    let (x, y) = (Array::from([0.0, 1.0, 2.0, 3.0]), Array::from([1.0, 3.0, 2.0, 5.0]));
    let fit = least_squares(|(a, b)| a + b * &x - &y, scalars(0.0, 0.0)).unwrap();
    let found = [fit.parameters.0.item(), fit.parameters.1.item(), fit.report.rms.item()];
    assert_near(&found, &[1.1, 1.1, (2.7_f64 / 4.0).sqrt()], 1e-12, "intercept, slope and RMS");
    assert!(fit.report.converged());
}

#[test]
fn the_steps_do_not_depend_on_any_scale() {
    let history = |parameter: f64, residual: f64| {
        let mut history = Vec::new();
        let solver =
            LeastSquares::new().on_iteration(|step| history.push(step.value.item() / residual));
        let fit = solver.fit(
            |(x, y)| rosenbrock(&(x / parameter, y.clone())) * residual,
            scalars(-1.2 * parameter, 1.0),
        );
        assert!(fit.unwrap().report.converged());
        history
    };
    let plain = history(1.0, 1.0);
    assert!(plain.len() > 5);
    for (parameter, residual) in
        [(1024.0, 1.0), (2_f64.powi(-300), 1.0), (1.0, 2_f64.powi(600)), (1.0, 2_f64.powi(-600))]
    {
        assert_eq!(history(parameter, residual), plain);
    }
}

#[test]
fn huge_tiny_and_zero_parameters_converge_together() {
    let t = Array::arange(30) / 10.0;
    let model = |[a, b, c]: &[Array; 3]| a * 1e-14 * (-b * 1e3 * &t).exp() + c * &t;
    let seen = model(&[4e14, 1e-3, 0.0].map(Array::scalar));
    let fit = least_squares(|p| model(p) - &seen, [1e14, 3e-3, 0.0].map(Array::scalar)).unwrap();
    let [a, b, c] = fit.parameters.map(|p| p.item());
    assert_near(&[a / 4e14, b / 1e-3, c], &[1.0, 1.0, 0.0], 1e-12, "the parameters");
    assert!(fit.report.converged());
}

#[test]
fn mixed_residuals_are_weighted_by_their_sigmas() {
    let residuals = |x: &Length| (x - Array::from([1.0, 1.0]) * M, x / (1.0 * S) - 4.0 * M / S);
    let fit = |sigma: &(Length, Velocity)| {
        LeastSquares::new().fit_with_sigma(residuals, sigma, &(0.0 * M))
    };
    // The weights are 1, 1 and 4.
    assert_near(
        &numbers(&fit(&(1.0 * M, 0.5 * M / S)).unwrap().parameters),
        &[3.0],
        1e-12,
        "the mean",
    );
    for (sigma, expected) in
        [(0.0 * M, "positive and finite, not 0"), (Array::ones([3]) * M, "shapes [2] and [3]")]
    {
        let message = fit(&(sigma, 0.5 * M / S)).unwrap_err().to_string();
        assert!(message.contains(expected) && message.contains(file!()), "{message}");
    }
}

#[test]
fn single_precision_converges_to_its_own_limit() {
    let x = Array::<f32>::arange(10);
    let fit =
        least_squares(|k: &Array<f32>| (k * &x).sin() - (0.1 * &x).sin(), Array::scalar(0.15))
            .unwrap();
    assert!(fit.report.converged() && (fit.parameters.item() - 0.1).abs() < 1e-6, "{fit:?}");
}

#[test]
fn a_single_precision_stage_sets_the_limit_too() {
    let x = <Array>::arange(10);
    let fit = least_squares(
        |k: &Array| (k * &x).cast::<f32>().sin().cast::<f64>() - (0.1 * &x).sin(),
        Array::scalar(0.15),
    );
    assert!(fit.unwrap().report.converged());
}

#[test]
fn undetermined_parameters_do_no_harm() {
    let y = Array::from([1.0, 2.0, 6.0]);
    let fit =
        least_squares(|[a, b, _]| a + 3.0 * b - &y, [0.0, 0.0, 7.0].map(Array::scalar)).unwrap();
    let [a, b, unused] = fit.parameters.map(|p| p.item());
    assert_near(&[a + 3.0 * b, unused], &[3.0, 7.0], 1e-10, "the mean, and the unused parameter");
    assert!(fit.report.converged() && a.abs() < 10.0, "{a}");
}

#[test]
fn a_step_into_nan_is_shortened() {
    let fit = least_squares(|x: &Array| x.log() + 5.0, Array::scalar(10.0)).unwrap();
    assert_near(&[fit.parameters.item()], &[(-5_f64).exp()], 1e-15, "the root");
    assert!(fit.report.converged());
}

#[test]
fn one_parameters_rounding_does_not_hide_anothers_gain() {
    let clock = 4.292_280_042_298_73e14;
    let residuals = |(f, l): &(Array, Array)| {
        stack(0, [(f - clock - 0.02) / 1e-3, (l.powi::<3>() - 27.0) / 10.0])
    };
    let fit = least_squares(residuals, scalars(clock, 0.1)).unwrap();
    assert!(fit.report.converged() && (fit.parameters.1.item() - 3.0).abs() < 1e-6, "{fit:?}");

    let t = 1.7e9 + 10.0 * <Array>::arange(50);
    let pulse = |(t0, height): &(Array, Array<f32>)| {
        height.cast::<f64>() * (-((&t - t0) / 40.0).square()).exp()
    };
    let seen = pulse(&(Array::scalar(1.7e9 + 250.0), Array::scalar(2.0)));
    let fit =
        least_squares(|p| pulse(p) - &seen, &(Array::scalar(1.7e9 + 220.0), Array::scalar(1.0)))
            .unwrap();
    assert!(
        fit.report.converged() && (fit.parameters.0.item() - 1.7e9 - 250.0).abs() < 1e-5,
        "{fit:?}"
    );
}

#[test]
fn a_column_may_shrink_by_many_orders() {
    let fit = least_squares(|p: &Array| p.exp() - 2.0, Array::scalar(100.0)).unwrap();
    assert!(
        fit.report.converged() && (fit.parameters.item() - 2_f64.ln()).abs() < 1e-14,
        "{fit:?}"
    );
    let t = <Array>::arange(50) / 10.0;
    for rate in [6.0, 8.0, 10.0] {
        let fit =
            least_squares(|(a, k)| a * (k * &t).exp() - 2.0 * (0.7 * &t).exp(), scalars(1.0, rate))
                .unwrap();
        assert!(fit.report.converged() && (fit.parameters.1.item() - 0.7).abs() < 1e-12, "{fit:?}");
    }
}

#[test]
fn a_minimum_with_a_singular_jacobian_is_a_minimum() {
    let fit = least_squares(|x: &Array| x.square() + 1.0, Array::scalar(3.0)).unwrap();
    assert!(fit.report.converged() && fit.parameters.item().abs() < 1e-6, "{fit:?}");
    // Jennrich and Sampson's problem, whose least sum of squares is 124.362.
    let i = <Array>::arange(10) + 1.0;
    let fit =
        least_squares(|(a, b)| 2.0 + 2.0 * &i - (a * &i).exp() - (b * &i).exp(), scalars(0.3, 0.4))
            .unwrap();
    assert!(
        fit.report.converged() && (10.0 * fit.report.rms.item().powi(2) - 124.362).abs() < 1e-3,
        "{fit:?}"
    );
}

#[test]
fn the_report_is_honest() {
    let stop =
        |f: fn(&Array) -> Array, x: f64| least_squares(f, Array::scalar(x)).unwrap().report.stop;
    assert_eq!(stop(|x| x.sqrt() + 1.0, 0.0), Stop::NotDifferentiable);
    assert_eq!(stop(|x| x.floor() - 5.0, 0.5), Stop::Stalled);
    assert_eq!(stop(|x| x.less(1.0).select(x - 5.0, f64::NAN), 0.0), Stop::Stalled);

    let report =
        LeastSquares::new().max_iterations(2).fit(rosenbrock, scalars(-1.2, 1.0)).unwrap().report;
    assert!(!report.converged());
    assert!(
        report
            .to_string()
            .starts_with("reached the iteration limit without converging after 2 iterations")
    );
}

#[test]
fn a_problem_that_cannot_start_is_an_error() {
    let error = |f: fn(&Array) -> Array| {
        least_squares(f, Array::from([1.0, -1.0])).unwrap_err().to_string()
    };
    assert!(error(Array::sqrt).contains("finite residuals at the start, but number 1 is NaN"));
    assert!(error(|x| x.slice_axis(0, ..0)).contains("at least one residual"));
    assert!(error(|x| x + <Array>::zeros([3])).contains("shapes [2] and [3]"));
}

#[test]
fn a_step_that_fails_is_shortened() {
    on_every_device(|| {
        // The first step goes below zero, where there is no factor.
        let root = |x: &Array| x.reshape([1, 1]).cholesky() - 0.1;
        let fit = least_squares(root, Array::scalar(4.0)).unwrap();
        assert!(fit.report.converged() && (fit.parameters.item() - 0.01).abs() < 1e-15, "{fit:?}");
    });
    // Here the value is fine beyond 1, and only the slope is not.
    let kinked = |x: &Array| x.exp() - 2.0 + 1e-300 * (1.0 - x).maximum(0.0).sqrt().sqrt();
    let fit = least_squares(kinked, Array::scalar(-0.1)).unwrap();
    assert!(
        fit.report.converged() && (fit.parameters.item() - 2_f64.ln()).abs() < 1e-14,
        "{fit:?}"
    );
}

#[test]
fn a_rate_does_not_run_off_onto_a_plateau() {
    let t = Array::from([1.0, 2.0, 3.0, 5.0, 7.0, 10.0]);
    let model = |(a, k): &(Array, Array)| a * (1.0 - (-k * &t).exp());
    let seen = model(&scalars(300.0, 0.6));
    let fit = least_squares(|p| model(p) - &seen, scalars(1.0, 1.0)).unwrap();
    assert_near(&[fit.parameters.1.item()], &[0.6], 1e-13, "the rate");
}

#[test]
fn large_residuals_still_give_every_digit() {
    // The slopes 2(x + 1) + 2(x²/2 + x − 1)(x + 1) = x(x + 1)(x + 2) vanish at 0.
    let residuals = |x: &Array| stack(0, [x + 1.0, 0.5 * x.square() + x - 1.0]);
    let fit = least_squares(|x: &Array| residuals(&(x - 3.0)), Array::scalar(5.0)).unwrap();
    assert_near(&[fit.parameters.item()], &[3.0], 1e-13, "the minimum");
}

#[test]
fn a_callback_sees_each_step_and_may_stop() {
    let mut seen = Vec::new();
    let solver = LeastSquares::new().on_iteration(|step: &Iteration<(Array, Array)>| {
        seen.push((step.number, step.parameters.0.item(), step.value.item()));
        if step.number == 3 {
            step.stop();
        }
    });
    let fit = solver.fit(rosenbrock, scalars(-1.2, 1.0)).unwrap();
    assert_eq!((fit.report.stop, seen.len()), (Stop::Interrupted, 3));
    assert_eq!(seen[2], (3, fit.parameters.0.item(), fit.report.rms.item()));
    assert_eq!(fit.report.history.to_vec()[1..], Vec::from_iter(seen.iter().map(|step| step.2)));
}

/// Thirty times from 0 to 5, and noise of about 1 for each.
fn readings() -> (Array, Array) {
    (Array::linspace(0.0, 5.0, 30), (1.3 * <Array>::arange(30).square() + 0.4).sin())
}

fn fit_of<const N: usize>(f: &dyn Fn(&[Array; N]) -> Array, start: [f64; N]) -> (Stop, [f64; N]) {
    let fit = least_squares(f, start.map(Array::from)).unwrap();
    assert!(fit.report.iterations < 200, "{fit:?}");
    (fit.report.stop, fit.parameters.map(|x| x.item()))
}

#[test]
fn the_foot_of_a_wall_is_no_minimum() {
    let (t, noise) = readings();
    let growth = |k: &Array| (k * &t).exp() - (0.5 * &t).exp();
    for start in [2.0, 4.0, 10.0] {
        assert_eq!(fit_of(&|[k]| growth(k) + 0.0 * (k - 1.0).log(), [start]).0, Stop::Stalled);
        let jump = |[k]: &[Array; 1]| growth(k) + 1e3 * k.less(1.0).cast::<f64>();
        assert_eq!(fit_of(&jump, [start]).0, Stop::Stalled);
    }
    // Each column alone is nearly square to the residuals here.
    let line = |[a, b]: &[Array; 2]| a + b * (6e4 + &t) - 2.0 * &t - 0.01 * &noise;
    assert_eq!(fit_of(&|p| line(p) + 0.0 * (1.0 - &p[1]).log(), [0.0; 2]).0, Stop::Stalled);
}

#[test]
fn residuals_that_are_rounding_error_are_a_success() {
    for count in [30, 1000] {
        let t = <Array>::linspace(0.0, 5.0, count);
        let (stop, found) =
            fit_of(&|[a, b, c]| a + b * &t + c * t.square() - 4.9 * t.square(), [1.0; 3]);
        assert_eq!(
            (stop, fit_of(&|[a, b]| a + b * &t - 2.0 * &t, [1.0; 2]).0),
            (Stop::Converged, stop)
        );
        assert_near(&found, &[0.0, 0.0, 4.9], 1e-13, "the parabola");
    }
    let (t, noise) = readings();
    let seen = 9_192_631_770.0 + 0.3 * &t + 1e-3 * &noise;
    let (stop, [drift]) = fit_of(&|[drift]| 9_192_631_770.0 + drift * &t - &seen, [0.0]);
    assert!(stop == Stop::Converged && (drift - 0.3).abs() < 2e-4, "{stop} at {drift}");

    let points = noise.reshape([10, 3]);
    for turn in 1..8 {
        let seen = Rotation::from_vector(&(points.index_axis(0, turn) * 1.5)).apply(&points);
        let fit = least_squares(|r: &Rotation| r.apply(&points) - &seen, Rotation::identity());
        let report = fit.unwrap().report;
        assert!(report.converged() && report.rms.item() < 1e-14, "{report}");
    }
}

#[test]
fn a_start_may_be_thirty_orders_too_small() {
    let (t, _) = readings();
    let (stop, [logarithm]) = fit_of(&|[x]| x.exp() * (1.0 + &t) - 1e30 * (1.0 + &t), [0.0]);
    assert!(stop == Stop::Converged && (logarithm - 1e30_f64.ln()).abs() < 1e-12, "{logarithm}");
    let seen = 1e30 * (3.0 * (-0.7 * &t).exp() + 0.5);
    let (stop, [a, k, c]) = fit_of(&|[a, k, c]| a * (-k * &t).exp() + c - &seen, [1.0; 3]);
    assert_eq!(stop, Stop::Converged);
    assert_near(&[a / 1e30, k, c / 1e30], &[3.0, 0.7, 0.5], 1e-12, "the decay");
}

#[test]
fn a_symmetric_start_does_not_end_at_a_saddle() {
    let (t, _) = readings();
    let seen = 2.0 * (-0.3 * &t).exp() + (-3.0 * &t).exp();
    let two = |[a, k, b, l]: &[Array; 4]| a * (-k * &t).exp() + b * (-l * &t).exp() - &seen;
    let (stop, [_, k, _, l]) = fit_of(&two, [1.0; 4]);
    assert_eq!(stop, Stop::Converged);
    assert_near(&[k.min(l), k.max(l)], &[0.3, 3.0], 1e-10, "the rates");
    let (_, [a, w]) = fit_of(&|[a, w]| a * (w * &t).cos() - 2.0 * (0.4 * &t).cos(), [1.0, 0.0]);
    assert_near(&[a, w.abs()], &[2.0, 0.4], 1e-10, "the wave");
}
