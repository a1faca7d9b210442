//! Standard errors, noise, fixed parameters and robust losses.

use super::{Line, misfit, rest};
use crate::harness::{assert_near, check, numbers, on_every_device};
use covector::solve::{LeastSquares, Noise, Robust, least_squares};
use covector::types::{Pose, Rotation, Twist};
use covector::units::*;
use covector::{Array, HiType, LinearMap, concat, s};

#[test]
fn unknown_noise_is_estimated_from_the_residuals() {
    on_every_device(|| {
        let fit = least_squares(misfit, rest()).unwrap();
        check::<Metre>(&fit.standard_errors.start, &[(1.35_f64 * 0.7).sqrt()]);
        check(&fit.standard_errors.speed, &[(1.35_f64 * 0.2).sqrt()]);
        check::<Metre>(&(&fit.covariance().start.speed * S / M), &[1.35 * -0.3]);
        assert_eq!(fit.report.noise, Noise::Estimated);
        assert!(format!("{:.3}", fit.report).ends_with(
            "with the noise estimated from the residuals, σ = 1.162 m on 2 degrees of freedom"
        ));
    });
}

#[test]
fn given_noise_is_never_rescaled() {
    let fit = LeastSquares::new().fit_with_sigma(misfit, &(10.0 * CM), rest()).unwrap();
    check(&fit.standard_errors.start, &[0.1 * 0.7_f64.sqrt()]);
    check(&fit.covariance().deviations().speed, &[0.1 * 0.2_f64.sqrt()]);
    // On two degrees of freedom, the tail of χ² is exp(−χ²/2).
    assert_near(&[fit.report.p_value().ln()], &[-135.0], 1e-12, "the p-value");
    let report = format!("{:.1}", fit.report);
    assert!(
        report.ends_with("with the noise as given, χ² = 270.0 on 2 degrees of freedom"),
        "{report}"
    );
}

#[test]
fn correlated_noise_gives_the_generalised_mean() {
    on_every_device(|| {
        let seen = Array::from([1.0, 4.0]) * M;
        let fit = |matrix: [[f64; 2]; 2]| {
            let covariance = LinearMap::from_covariances(Array::from(matrix) * (M * M), &seen);
            LeastSquares::new().fit_with_covariance(|x: &Length| x - &seen, &covariance, &(0.0 * M))
        };
        // The inverse is [[4, −½], [−½, 1]] / 3.75, so the weights are 3.5 and 0.5.
        let mean = fit([[1.0, 0.5], [0.5, 4.0]]).unwrap();
        check(&mean.parameters, &[5.5 / 4.0]);
        check(&mean.standard_errors, &[(3.75_f64 / 4.0).sqrt()]);
        assert_near(&[mean.report.chi_squared], &[9.0 / 4.0], 1e-12, "χ²");
        for (matrix, expected) in [
            ([[1.0, 2.0], [2.0, 4.0]], "not positive definite: the pivot of row 1"),
            ([[1.0, 0.0], [0.5, 4.0]], "entry [1, 0] is 0.5 and [0, 1] is 0"),
            ([[f64::NAN, 0.0], [0.0, 4.0]], "entry [0, 0] is NaN"),
        ] {
            let message = fit(matrix).unwrap_err().to_string();
            assert!(message.contains(expected) && message.contains(file!()), "{message}");
        }
    });
}

#[test]
fn a_diagonal_covariance_of_mixed_units_is_its_sigmas() {
    let residuals = |line: &Line| (misfit(line), &line.speed - 2.0 * M / S);
    let sigma = (Array::from([1.0, 2.0, 3.0, 4.0]) * M, 0.5 * M / S);
    let plain = LeastSquares::new().fit_with_sigma(residuals, &sigma, rest()).unwrap();
    let covariance = LinearMap::from_deviations(&sigma);
    let full = LeastSquares::new().fit_with_covariance(residuals, &covariance, rest()).unwrap();
    check(&full.parameters.speed, &numbers(&plain.parameters.speed));
    check(&full.standard_errors.start, &numbers(&plain.standard_errors.start));
}

#[test]
fn fixed_parameters_keep_their_bits_and_have_no_error() {
    on_every_device(|| {
        let solver = LeastSquares::new().fix(|line: &Line| line.start.clone());
        let fit = solver.fit(misfit, &Line { start: 0.3 * M, ..rest() }).unwrap();
        assert_eq!(
            (numbers(&fit.parameters.start), numbers(&fit.standard_errors.start)),
            (vec![0.3], vec![0.0])
        );
        check(&fit.parameters.speed, &[(22.0 - 1.8) / 14.0]);
        check(&fit.standard_errors.speed, &[numbers(&fit.report.sigma)[0] / 14_f64.sqrt()]);
        assert_eq!((fit.report.degrees_of_freedom, fit.report.undetermined.len()), (3, 0));
    });
    let fit = |select: fn(&Array) -> Array| {
        LeastSquares::new().fix(select).fit(|x: &Array| x - 1.0, Array::zeros([3]))
    };
    check(&fit(|x| x.slice(s![1..])).unwrap().parameters, &[1.0, 0.0, 0.0]);
    assert!(fit(Array::clone).unwrap().report.converged());
    assert!(fit(Array::sum).unwrap_err().to_string().contains("1 numbers depend on 3"));
}

#[test]
fn a_selection_that_other_parameters_move_is_refused() {
    let start = Pose::new(Rotation::identity(), Array::from([0.0, 0.0, 3.0]) * M);
    let sigma = Twist { rotation: Array::scalar(1.0), translation: 1.0 * M };
    let fit = |turn: [f64; 3], select: fn(&Pose) -> Length| {
        let target =
            Pose::new(Rotation::from_vector(&turn.into()), Array::from([1.0, 5.0, 3.0]) * M);
        LeastSquares::new().fix(select).fit_with_sigma(|pose| target.local(pose), &sigma, &start)
    };
    let (tilt, yaw) = ([0.7, 0.0, 0.0], [0.0, 0.0, 0.7]);
    let height = |pose: &Pose| pose.translation().slice(s![2]);
    let message = fit(tilt, height).unwrap_err().to_string();
    assert!(message.contains("moved it from 3 to") && message.contains(file!()), "{message}");
    check(fit(yaw, height).unwrap().parameters.translation(), &[1.0, 5.0, 3.0]);
    let whole = fit(tilt, |pose| pose.translation().clone()).unwrap();
    check(whole.parameters.translation(), &[0.0, 0.0, 3.0]);
}

#[test]
fn residuals_that_are_left_out_count_for_nothing() {
    let t = Array::from([0.0, 7.0, 1.0, 2.0, 8.0, 3.0]) * S;
    let seen = Array::from([1.0, f64::NAN, 3.0, 2.0, f64::NAN, 5.0]) * M;
    let (is_missing, zero) = (seen.is_nan(), 0.0 * M);
    let (weights, filled) = ((!&is_missing).cast::<f64>(), is_missing.select(&zero, &seen));
    let model = |line: &Line| &line.start + &line.speed * &t;
    let selected = |line: &Line| is_missing.select(&zero, model(line) - &seen);
    let weighted = |line: &Line| &weights * (model(line) - &filled);
    let tested = |line: &Line| {
        let residuals = model(line) - &seen;
        residuals.is_nan().select(&zero, &residuals)
    };
    let moved = |line: &Line| concat(0, [-selected(line).flip(0), Length::zeros([2])]);
    let settings = [LeastSquares::new, || LeastSquares::new().robust(Robust::Huber, 1.0 * M)];
    on_every_device(|| {
        for settings in settings {
            let without = settings().fit(misfit, rest()).unwrap();
            for residuals in [&selected as &dyn Fn(&Line) -> Length, &weighted, &tested, &moved] {
                let fit = settings().fit(residuals, rest()).unwrap();
                assert_eq!(fit.report.degrees_of_freedom, 2);
                check(&fit.standard_errors.speed, &numbers(&without.standard_errors.speed));
                check(&fit.report.rms, &numbers(&without.report.rms));
            }
        }
    });

    // Noise that neighbours share must not carry a missing point's zero into the others.
    let covariance = |t: &Time, like: &Length| {
        let gaps = (t.reshape([t.shape()[0], 1]) - t).value_in(S).abs();
        LinearMap::from_covariances((-gaps / 4.0).exp() * (M * M), like)
    };
    let all = covariance(&t, &filled);
    let fit = LeastSquares::new().fit_with_covariance(selected, &all, rest()).unwrap();
    let some = covariance(&(Array::arange(4) * S), &Length::zeros([4]));
    let without = LeastSquares::new().fit_with_covariance(misfit, &some, rest()).unwrap();
    check(&fit.parameters.speed, &numbers(&without.parameters.speed));
    check(&fit.standard_errors.start, &numbers(&without.standard_errors.start));
    assert_eq!(fit.report.degrees_of_freedom, 2);

    let none = least_squares(|line| misfit(line) * 0.0, rest()).unwrap_err().to_string();
    assert!(none.contains("at least one residual that is not left out"), "{none}");
}

#[test]
fn a_measurement_of_zero_is_not_left_out() {
    let (x, y) = (<Array>::arange(4), Array::from([0.0, 1.1, 1.9, 3.2]));
    let fit = least_squares(|slope: &Array| slope * &x - &y, Array::scalar(1.0)).unwrap();
    assert_eq!(fit.report.degrees_of_freedom, 3);
}

#[test]
fn what_the_data_cannot_determine_is_named() {
    #[derive(HiType, Debug)]
    struct Model {
        line: Line,
        offsets: Length,
        unused: Mass,
    }
    let residuals = |model: &Model| misfit(&model.line) + 3.0 * model.offsets.slice(s![1]);
    let start = Model { line: rest(), offsets: Length::zeros([2]), unused: 1.0 * KG };
    let solver = LeastSquares::new().fix(|model: &Model| model.offsets.slice(s![0]));
    let fit = solver.fit(residuals, &start).unwrap();
    let report = fit.report.to_string();
    assert!(report.ends_with("2 degrees of freedom\nwarning: the data cannot determine `line.start`, `offsets[1]`, `unused`"), "{report}");
    assert!(fit.parameters.line.start.abs().less(2.0 * M).item(), "{fit:?}");
    check(&fit.standard_errors.offsets, &[0.0, f64::INFINITY]);
    check(&fit.standard_errors.line.speed, &[(1.35_f64 * 0.2).sqrt()]);
}

#[test]
fn a_rate_that_the_data_send_to_infinity_is_undetermined() {
    let (t, seen) = (Array::from([1.0, 2.0, 3.0]), Array::from([1.1, 0.9, 1.0]));
    let residuals = |(a, k): &(Array, Array)| a * (1.0 - (-k * &t).exp()) - &seen;
    let fit = least_squares(residuals, &(Array::scalar(1.0), Array::scalar(1.0))).unwrap();
    assert_eq!(fit.report.undetermined, ["parameters.1"], "{fit:?}");
}

#[test]
fn an_exact_fit_says_nothing_of_the_noise() {
    let fit = least_squares(|x: &Array| x - 2.0, Array::scalar(0.0)).unwrap();
    assert!(
        fit.standard_errors.item().is_nan()
            && fit.report.to_string().contains("warning: no residual")
    );
    let fit = LeastSquares::new().fit_with_sigma(
        |x: &Array| x - 2.0,
        Array::scalar(0.5),
        Array::scalar(2.0),
    );
    check(&fit.unwrap().standard_errors, &[0.5]);
}

#[test]
fn robust_losses_balance_their_pulls() {
    let seen = [-1.0, 0.0, 0.5, 1.5, 1000.0];
    type Pull = fn(f64) -> f64;
    let pulls: [(Robust, Pull); 3] = [
        (Robust::Huber, |z| z.clamp(-1.0, 1.0)),
        (Robust::SoftL1, |z| z / z.hypot(1.0)),
        (Robust::Cauchy, |z| z / (1.0 + z * z)),
    ];
    for (loss, pull) in pulls {
        let solver = LeastSquares::new().robust(loss, 200.0 * CM);
        let fit = solver.fit(|x: &Length| x - Array::from(seen) * M, &(5.0 * M)).unwrap();
        let centre = numbers(&fit.parameters)[0];
        let total: f64 = seen.iter().map(|y| pull((centre - y) / 2.0)).sum();
        assert!(fit.report.converged() && total.abs() < 1e-11 && centre < 1.0, "{total} {fit:?}");
    }
}

#[test]
fn an_outlier_does_not_inflate_robust_errors() {
    let residuals = |x: &Array| x - Array::from([-1.0, 0.0, 0.5, 1.5, 1000.0]);
    let solver = || LeastSquares::new().robust(Robust::Huber, 2.0);
    // The centre is 0.75, the pulls are 1.75, 0.75, 0.25, −0.75 and −2, and four in five are stiff.
    let fit = solver().fit(residuals, Array::scalar(0.0)).unwrap();
    let sigma = (1.0 + 0.2 * 0.16 / 0.64) * (8.25_f64 / 4.0).sqrt() / 0.8;
    check(&fit.standard_errors, &[sigma / 5_f64.sqrt()]);
    let fit = solver().fit_with_sigma(residuals, Array::scalar(1.0), Array::scalar(0.0)).unwrap();
    check(&fit.standard_errors, &[(4.0 + 2.0 / 999.25_f64).powf(-0.5)]);

    let refused = LeastSquares::new().robust(Robust::Huber, 0.0).fit(residuals, Array::scalar(0.0));
    assert!(refused.unwrap_err().to_string().contains("positive, finite scale, not 0"));
}

#[test]
fn a_robust_scale_far_below_the_noise_gives_no_standard_errors() {
    let (t, seen) = (<Array>::arange(50), covector::Key::new(1).normal::<f64>([50]));
    let solver = LeastSquares::new().robust(Robust::Huber, 1e-3);
    let fit = solver.fit(|[a, b]| a + b * &t - &seen, [0.1; 2].map(Array::from)).unwrap();
    assert!(fit.standard_errors[1].item().is_nan(), "{fit:?}");
    assert!(fit.report.to_string().contains("too few residuals are within the robust scale"));
}
