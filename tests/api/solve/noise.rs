//! Noise matrices and robust losses for blocks of residuals.

use crate::harness::{Random, assert_near, check, numbers, on_every_device};
use covector::solve::{LeastSquares, NoiseModel, Robust};
use covector::types::Rotation2;
use covector::units::*;
use covector::{Array, LinearMap, jit, s, vmap};

/// Six sightings of one point, and a covariance for each.
fn sightings() -> (Length, Area) {
    let random = &mut Random(4);
    let roots = random.array(&[6, 2, 2], -0.5, 0.5) + Array::eye(2);
    (random.array(&[6, 2], -1.0, 1.0) * M, roots.matmul(roots.swap_axes(1, 2)) * (M * M))
}

#[test]
fn each_way_of_giving_blocks_has_the_weighted_mean() {
    let (seen, covariances) = sightings();
    let (origin, units, plain) =
        (Length::zeros([2]), Array::ones([2]) * M, covariances.value_in(M * M));
    let information = plain.inverse();
    let covariance = information.sum_axis(0).inverse();
    let mean =
        covariance.matmul((&information * seen.value_in(M).insert_axis(1)).sum_axis(2).sum_axis(0));
    let stack = vmap(|matrix| LinearMap::from_covariances(matrix.clone(), &origin), &covariances);
    let models = [
        NoiseModel::from_covariance(&stack),
        NoiseModel::from_information(&vmap(LinearMap::inverse, &stack)),
        NoiseModel::from_covariance_matrix(&(1e4 * &plain), &(Array::ones([2]) * CM)),
        NoiseModel::from_information_matrix(&information, &units),
    ];
    let residuals = |x: &Length| x - &seen;
    let check_model = |noise: &NoiseModel<Length>| {
        let fit = LeastSquares::new().fit_with_noise(residuals, noise, &origin).unwrap();
        check(&fit.parameters, &numbers(&mean));
        check(&fit.covariance(), &numbers(&covariance));
        assert_eq!(fit.report.degrees_of_freedom, 10);
    };
    models.iter().for_each(check_model);
    on_every_device(|| check_model(&models[3]));
    let traced = jit(|matrices: &Array| {
        LeastSquares::new().try_solve_with_noise(
            residuals,
            &NoiseModel::from_information_matrix(matrices, &units),
            &origin,
        )
    });
    let fit = traced(&information);
    assert_near(&numbers(&fit.parameters), &numbers(&mean), 1e-11, "the mean");
    check(&fit.standard_errors, &numbers(&covariance.diagonal().sqrt()));
}

#[test]
fn a_robust_fit_of_blocks_does_not_depend_on_the_axes() {
    let (seen, covariances) = sightings();
    let seen = seen * Array::from([1.0, 1.0, 1.0, 1.0, 8.0, 30.0]).insert_axis(1);
    for loss in [Robust::Huber, Robust::SoftL1, Robust::Cauchy] {
        let fit = |angle: f64| {
            let turn = Rotation2::from_angle(&Array::scalar(angle));
            let matrices =
                turn.matrix().matmul(covariances.value_in(M * M)).matmul(turn.matrix().transpose());
            let noise = NoiseModel::from_covariance_matrix(&matrices, &(Array::ones([2]) * M))
                .robust(loss, 1.5);
            let residuals = |x: &Length| turn.apply(&(x - &seen));
            let fit =
                LeastSquares::new().fit_with_noise(residuals, &noise, Length::zeros([2])).unwrap();
            let traced =
                jit(|start| LeastSquares::new().try_solve_with_noise(residuals, &noise, start))(
                    &Length::zeros([2]),
                );
            assert!(
                fit.report.converged() && fit.parameters.norm().less(1.0 * M).item(),
                "{fit:?}"
            );
            let found = [
                numbers(&fit.parameters),
                numbers(&fit.standard_errors),
                vec![fit.report.chi_squared],
            ]
            .concat();
            let same = [
                numbers(&traced.parameters),
                numbers(&traced.standard_errors),
                numbers(&traced.chi_squared),
            ]
            .concat();
            assert_near(&same, &found, 1e-10, "under jit");
            found
        };
        assert_near(&fit(0.7), &fit(0.0), 1e-11, "the fit in turned axes");
    }
}

#[test]
fn each_part_of_a_tuple_has_its_own_noise_and_loss() {
    let residuals = |x: &Length| (x - Array::from([0.0, 100.0]) * M, x / (1.0 * S) - 3.0 * M / S);
    let noise = (
        NoiseModel::from_sigma(&(1.0 * M)).robust(Robust::Huber, 5.0),
        NoiseModel::from_sigma(&(0.5 * M / S)),
    );
    // The pulls are x, −5 and 4·(x − 3).
    check(
        &LeastSquares::new().fit_with_noise(residuals, &noise, &(0.0 * M)).unwrap().parameters,
        &[17.0 / 5.0],
    );
}

#[test]
fn a_missing_element_leaves_its_block_with_the_marginal_noise() {
    let matrix = Array::from([[2.0, 0.9], [0.9, 1.0]]);
    let seen = Array::from([[1.0, 2.0], [4.0, f64::NAN]]);
    let residuals = |x: &Array| -> Array { seen.is_nan().select(0.0, x - &seen) };
    let ones = Array::ones([2]);
    for noise in [
        NoiseModel::from_covariance_matrix(&matrix, &ones),
        NoiseModel::from_information_matrix(&matrix.inverse(), &ones),
    ] {
        let fit = LeastSquares::new().fit_with_noise(residuals, &noise, &ones).unwrap();
        check(&fit.parameters, &[2.5, 2.0 + 0.45 * 1.5]);
        assert_eq!(fit.report.degrees_of_freedom, 1);
    }
}

#[test]
fn noise_that_does_not_suit_is_refused() {
    let (seen, covariances) = sightings();
    let plain = covariances.value_in(M * M);
    let error = |matrix: &Array, block: usize| {
        let noise = NoiseModel::from_covariance_matrix(matrix, &(Array::ones([block]) * M));
        LeastSquares::new()
            .fit_with_noise(|x: &Length| x - &seen, &noise, Length::zeros([2]))
            .unwrap_err()
            .to_string()
    };
    for (message, expected) in [
        (error(&plain.slice(s![..5]), 2), "one noise matrix, or one for each block"),
        (error(&Array::eye(3), 3), "shapes [6, 2] and [3]"),
        (error(&(&plain + Array::from([[0.0, 1.0], [0.0, 0.0]])), 2), "in block 0, entry [1, 0]"),
        (error(&Array::ones([2, 2]), 2), "not positive definite"),
    ] {
        assert!(message.contains(expected) && message.contains(file!()), "{message}");
    }
}

#[test]
fn a_missing_datum_needs_no_sigma() {
    let (seen, sigma) = (Array::from([1.0, f64::NAN, 3.0]), Array::from([0.5, f64::NAN, 0.5]));
    let residuals = |mean: &Array| seen.is_nan().select(0.0, mean - &seen);
    let fit = LeastSquares::new().fit_with_sigma(residuals, &sigma, Array::scalar(0.0)).unwrap();
    check(&fit.parameters, &[2.0]);
    assert_eq!((fit.report.degrees_of_freedom, fit.report.chi_squared.round()), (1, 8.0));
}
