//! Higher derivatives at the kink of a norm, and at a singular matrix: true, or NaN.

use crate::harness::{assert_near, check, on_every_device};
use covector::*;

type Function = fn(&Array) -> Array;

fn first(x: &Array) -> Array {
    x.slice(s![0])
}

fn second(x: &Array) -> Array {
    x.slice(s![1])
}

/// The derivative of this `order` of `t ↦ f(x + t·direction)` at 0.
fn along(f: &dyn Fn(&Array) -> Array, x: &Array, direction: &Array, order: u32) -> Array {
    match order {
        0 => f(x),
        _ => jvp(|x| along(f, x, direction, order - 1), x, direction).1,
    }
}

#[test]
fn even_powers_of_a_norm_have_their_true_hessians_at_zero() {
    let diagonal = |size: f64| [size, 0.0, 0.0, size];
    let cases: [(Function, [f64; 4]); 15] = [
        (|x| x.norm().square(), diagonal(2.0)),
        (|x| 1.5 * x.norm() * x.norm(), diagonal(3.0)),
        (|x| (-(x.norm() / 0.5).powi::<2>()).exp(), diagonal(-8.0)),
        (|x| x.norm().pow(2.0), diagonal(2.0)),
        (|x| (x.norm() - 0.0).square(), diagonal(2.0)),
        (|x| x.abs().minimum(1.0).square().sum(), diagonal(2.0)),
        (|x| checkpoint(|| x.norm()).square(), diagonal(2.0)),
        (
            |x| {
                let r = x.norm();
                fold(
                    |sum: &Array, k: &Array| sum + k * r.square(),
                    first(x),
                    &Array::from([1.0, 2.0]),
                )
            },
            diagonal(6.0),
        ),
        (|x| x.abs().square().sum(), diagonal(2.0)),
        (|x| (x.abs() * 3.0).square().sum(), diagonal(18.0)),
        (|x| first(x).hypot(second(x)).hypot(first(x)).square(), [4.0, 0.0, 0.0, 2.0]),
        (|x| x.std().square(), [0.5, -0.5, -0.5, 0.5]),
        (|x| Complex::new(first(x), second(x)).abs().square(), diagonal(2.0)),
        (|x| fold(|sum: &Array, x: &Array| sum + x.norm().square(), first(x), x), diagonal(2.0)),
        (|x| x.norm().powi::<3>() + x.abs().pow(2.5).sum(), diagonal(0.0)),
    ];
    let zero = Array::zeros([2]);
    for (number, (f, expected)) in cases.into_iter().enumerate() {
        let what = &format!("case {number}");
        on_every_device(|| assert_near(&hessian(f, &zero).to_vec(), &expected, 1e-12, what));
        assert_near(&jacrev(|x| grad(f, x), &zero).to_vec(), &expected, 1e-12, what);
        let elsewhere = Array::from([0.3, -1.1]);
        assert_eq!(value_and_grad(f, &elsewhere).0.item(), jit(f)(&elsewhere).item(), "{what}");
        assert_eq!(check_grads(|x: &Array| grad(f, x), &elsewhere), Ok(()), "{what}");
    }
}

#[test]
fn a_squared_norm_has_its_curvature_under_overload() {
    let zero: types::Unitful = "0 km".parse().unwrap();
    for f in [(|x| x.norm().square()) as Function, |x| x.abs().powi::<2>(), |x| x.abs().pow(2.0)] {
        let curvature: types::Unitful = overload(|x: &Array| grad(|x| grad(f, x), x), &zero);
        assert_eq!(curvature.to_string(), "2");
    }
}

#[test]
fn a_fourth_power_has_its_fourth_derivative() {
    let (zero, direction) = (Array::zeros([2]), Array::from([1.0, 2.0]));
    for f in [(|x| x.norm().powi::<4>()) as Function, |x| x.norm().pow(4.0)] {
        let derivatives = (1..=4).map(|order| along(&f, &zero, &direction, order).item());
        assert_eq!(Vec::from_iter(derivatives), [0.0, 0.0, 0.0, 24.0 * 25.0]);
    }
}

#[test]
fn other_second_derivatives_through_a_norm_are_nan() {
    let cases: [Function; 8] = [
        Array::norm,
        Array::std,
        |x| x.norm().cos(),
        |x| first(x).hypot(second(x)).cos(),
        |x| x.abs().cos().sum(),
        |x| x.square().abs().sum(),
        |x| fold(|sum: &Array, x: &Array| sum + x.abs(), Array::scalar(0.0), x).cos(),
        |x| x.norm().powi::<3>().pow(1.0 / 1.5),
    ];
    let zero = Array::zeros([2]);
    for (number, f) in cases.into_iter().enumerate() {
        on_every_device(|| assert!(hessian(f, &zero).to_vec()[0].is_nan(), "case {number}"));
        assert!(jacrev(|x| grad(f, x), &zero).to_vec()[0].is_nan(), "case {number}");
        // The last has an infinite slope inside it.
        if number < 7 {
            check(&grad(f, &zero), &[0.0, 0.0]);
        }
    }
}

#[test]
fn abs_and_relu_by_themselves_have_no_curvature() {
    let cases: [Function; 3] = [
        |x| (3.0 * (x - second(x)).abs() + x.square()).sum(),
        |x| (x.maximum(0.0) + x.square()).sum(),
        |x| fold(|sum: &Array, x: &Array| sum + x.abs() + x.square(), Array::scalar(0.0), x),
    ];
    for f in cases {
        on_every_device(|| {
            assert_eq!(hessian(f, Array::zeros([2])).to_vec(), [2.0, 0.0, 0.0, 2.0])
        });
    }
}

#[test]
fn a_norm_at_zero_that_does_not_move_spoils_nothing() {
    let x = Array::from([[0.0], [2.0]]);
    let distances = |x: &Array| (x.insert_axis(1) - x).norm_axis(2).sum() + x.powi::<3>().sum();
    on_every_device(|| check(&hvp(distances, &x, &Array::from([[0.0], [1.0]])), &[0.0, 12.0]));
}

#[test]
fn high_derivatives_of_a_singular_determinant_are_right_or_nan() {
    let direction = |n: usize| {
        let entries = (0..n * n).map(|i| ((i * i) % 7) as f64 - 2.0 + f64::from(i % (n + 1) == 0));
        Array::from_vec([n, n], entries.collect())
    };
    let column = Array::from([0.1, 0.7, 0.3, 1.3]);
    let balanced = Array::from([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, -2.0]]);
    for (a, v) in [(Array::zeros([3, 3]), balanced), (column.outer(column.sqrt()), direction(4))] {
        // The determinant is a polynomial of the order n along any line, whose last derivative is n!·det v.
        let n = a.shape()[0] as u32;
        let truth = f64::from((1..=n).product::<u32>()) * v.det().item();
        let got = along(&Array::det, &a, &v, n).item();
        assert!(got.is_nan() || (got - truth).abs() < 1e-9 * truth.abs(), "{got}, not {truth}");
        assert!(along(&Array::det, &a, &v, 2).item().abs() < 1e-12);
    }
    let (singular, traceless) =
        (Array::from([[1.0, 0.0], [0.0, 0.0]]), Array::from([[-1.0, 0.0], [0.0, 1.0]]));
    on_every_device(|| {
        assert!(jvp(|a: &Array| a.slogdet().1, &singular, &traceless).1.item().is_nan())
    });
}
