//! Derivatives where eigenvalues or singular values repeat: right if they exist, and otherwise not finite.

use crate::harness::{Random, assert_near, check, numbers, on_every_device};
use covector::*;

/// A matrix with these singular values, in a basis that leaves equal ones apart by rounding. A square one
/// is symmetric.
fn with_values(rows: usize, values: &[f64]) -> Array {
    let k = values.len();
    let [u, v] =
        [rows, k].map(|rows| Random(rows as u64).array(&[rows, k], -1.0, 1.0).qr().q().clone());
    (u * Array::from_vec([k], values.to_vec())).matmul(v.transpose())
}

/// Both modes against central differences.
#[track_caller]
fn check_slope(f: impl Fn(&Array) -> Array, a: &Array) {
    let direction = Random(1).array(a.shape(), -1.0, 1.0);
    let weights = Random(2).array(f(a).shape(), -1.0, 1.0);
    let loss = |a: &Array| (f(a) * &weights).sum();
    let expected = (loss(&(a + 1e-6 * &direction)) - loss(&(a - 1e-6 * &direction))).item() / 2e-6;
    let found = [jvp(loss, a, &direction).1, (grad(loss, a) * &direction).sum()].map(|x| x.item());
    assert_near(&found, &[expected; 2], 1e-7, "the slope");
}

fn matrices() -> [Array; 4] {
    let many = [vec![1.0; 9], vec![3.0; 8], vec![4.0]].concat();
    let near = with_values(3, &[2.0, 2.0 + 1e-12, 5.0]);
    [2.0 * Array::eye(3), with_values(3, &[2.0, 2.0, 5.0]), near, with_values(18, &many)]
}

#[test]
fn sums_over_the_values_and_functions_of_the_matrix_have_slopes() {
    for a in matrices() {
        check_slope(|a| a.eigh().values().log().sum(), &a);
        check_slope(|a| a.svd().values().sqrt().sum(), &a);
        check_slope(|a| a.eigh().map(|x| (x / a.sum()).exp() + x.log()), &a);
        check_slope(|a| a.svd().map(|x| x.log()), &a);
        check_slope(|a| a.pinv() + (0.1 * a).expm(), &a);
        check_slope(
            |a| Complex::new(a, a - a.transpose()).eigh().map(|x| x.log()).im().clone(),
            &a,
        );
    }
    let tall = with_values(5, &[2.0, 2.0, 1.0]);
    for a in [tall.transpose(), tall] {
        check_slope(|a| a.svd().map(|x| Array::ones(x.shape())), &a);
        check_slope(|a| a.pinv(), &a);
    }
    check_slope(|a| a.svd().map(|x| x.sin()), &with_values(4, &[2.0, 0.0, 0.0]));
}

#[test]
fn a_repeated_value_has_the_mean_slope_and_a_simple_one_keeps_its_vector() {
    let a = with_values(3, &[2.0, 2.0, 5.0]);
    check_slope(|a| a.eigh().vectors().slice(s![.., 2]), &a);
    check_slope(|a| a.svd().u().slice(s![.., 0]), &a);
    assert_eq!(check_grads(|a: &Array| grad(|a| a.eigh().values().slice(s![2]), a), &a), Ok(()));
    on_every_device(|| {
        let slope = grad(|a| a.eigh().values().slice(s![0]), Array::from([2.0, 2.0, 5.0]).diag());
        check(&slope, &[0.5, 0.0, 0.0, 0.0, 0.5, 0.0, 0.0, 0.0, 0.0]);
    });
    // Values that are merely tiny do not share.
    let graded = Array::from([1e-20, 2e-20, 1.0]);
    check(&(grad(|x| x.diag().eigh().values().log().sum(), &graded) * &graded), &[1.0; 3]);
}

#[test]
fn what_has_no_derivative_gets_no_finite_one() {
    let is_refused = |f: &dyn Fn(&Array) -> Array, a: &Array| {
        let direction = Random(1).array(a.shape(), -1.0, 1.0);
        let slopes = [jvp(f, a, &direction).1, grad(f, a).sum()];
        assert!(slopes.iter().all(|slope| slope.item().is_nan()), "{slopes:?}");
    };
    for a in [2.0 * Array::eye(3), with_values(3, &[2.0, 2.0, 5.0])] {
        is_refused(&|a| a.eigh().vectors().sum(), &a);
        is_refused(&|a| a.svd().u().matmul(a.svd().v().transpose()).sum(), &a);
        is_refused(&|a| grad(|a| a.eigh().values().square().sum(), a).square().sum(), &a);
        is_refused(&|a| grad(|a| a.eigh().map(|x| x.log()).sum(), a).sum(), &a);
    }
    let deficient = with_values(4, &[2.0, 1.0, 0.0]);
    is_refused(&|a| a.qr().q().sum(), &deficient);
    is_refused(&|a| a.svd().u().sum(), &deficient);
    is_refused(&|a| a.svd().map(|x| Array::ones(x.shape())).sum(), &deficient);
}

#[test]
fn a_zero_cotangent_spares_the_rest_of_a_batch() {
    let pair = stack(0, [Array::eye(3), with_values(3, &[1.0, 2.0, 5.0])]);
    let slopes = grad(|a| a.eigh().vectors().slice(s![1]).sum(), &pair);
    let alone = grad(|a| a.eigh().vectors().sum(), pair.slice(s![1]));
    check(&slopes, &[vec![0.0; 9], numbers(&alone)].concat());
}

#[test]
fn a_function_may_couple_repeated_values() {
    let energies = Array::from([1.0, 2.0, 2.0, 2.0]).diag();
    let change = crate::harness::Random(2).array(&[4, 4], -1.0, 1.0);
    let change = &change + change.transpose();
    let by_expm = |h: &Array| (-h).expm() / (-h).expm().trace();
    let expected = jvp(by_expm, &energies, &change).1;
    let thermal = |x: &Array| (-x).softmax(0);
    let by_maps: [&dyn Fn(&Array) -> Array; 2] =
        [&|h| h.eigh().map(thermal), &|h| h.svd().map(thermal)];
    for by_map in by_maps {
        assert!((jvp(by_map, &energies, &change).1 - &expected).abs().max().item() < 1e-12);
    }
    let lowest_two = |h: &Array| h.eigh().map(|x| x * Array::from([1.0, 1.0, 0.0, 0.0]));
    assert!(jvp(lowest_two, &energies, &change).1.is_nan().any().item());
}
