//! The trapezoid rules and Gauss-Legendre quadrature.

use super::on_cpu;
use crate::harness::{assert_near, check, failure, on_every_device};
use covector::integrate::{cumulative_trapezoid, gauss_legendre, trapezoid};
use covector::units::*;
use covector::*;

#[test]
fn trapezoids_take_uneven_points_and_any_vector() {
    let times = Array::from([0.0, 1.0, 3.0, 2.5]) * S;
    let speeds = Array::from([[0.0, 1.0], [2.0, 1.0], [6.0, 1.0], [5.0, 1.0]]) * M / S;
    let currents = Array::from([1.0, 3.0, 1.0, 1.0]) * AMPERE;
    on_every_device(|| {
        let (way, charge): (Length, Charge) =
            trapezoid(&(speeds.clone(), currents.clone()), &times);
        check(&way, &[6.25, 2.5]);
        check(&charge, &[5.5]);
        let so_far: Length = cumulative_trapezoid(&speeds, &times);
        check(&so_far, &[0.0, 0.0, 1.0, 1.0, 9.0, 3.0, 6.25, 2.5]);

        let point = (currents.clone(), times.clone());
        let (by_values, by_points): (Time, Current) = grad(|(y, x)| trapezoid(y, x), &point);
        check(&by_values, &[0.5, 1.5, 0.75, -0.25]);
        check(&by_points, &[-2.0, 0.0, 1.0, 1.0]);
        let third = |(y, x): &(Current, Time)| cumulative_trapezoid(y, x).slice(s![2]);
        check(&grad(third, &point).0, &[0.5, 1.5, 1.0, 0.0]);

        let one = Array::from([4.0]);
        check(&trapezoid(&one, &one), &[0.0]);
        check(&cumulative_trapezoid(&one, &one), &[0.0]);
    });
}

#[test]
fn gauss_legendre_is_exact_below_twice_its_points() {
    let (zero, one) = (Array::scalar(0.0), Array::scalar(1.0));
    on_cpu(|| {
        for points in [1, 2, 3, 8, 51, 1000] {
            let degrees = <Array>::arange(2 * points.min(60));
            let integrals = gauss_legendre(|x| x.pow(&degrees), &zero, &one, points);
            let ones = vec![1.0; degrees.len()];
            assert_near(&(integrals * (degrees + 1.0)).to_vec(), &ones, 2e-14, "the powers");
        }
        check(&gauss_legendre(|x| x.powi::<4>(), &-&one, &one, 2), &[2.0 / 9.0]);
    });
}

/// `∫ sin kx dx = (cos ka − cos kb) / k`.
#[test]
fn gauss_legendre_differentiates_by_a_parameter_and_both_ends() {
    let area =
        |(k, a, b): &(Array, Length, Length)| gauss_legendre(|x| (k * x / M).sin(), a, b, 20);
    on_every_device(|| {
        let point = (Array::scalar(2.0), 1.5 * M, 0.5 * M);
        let (value, (by_k, by_a, by_b)) = value_and_grad(area, &point);
        let exact = (3_f64.cos() - 1_f64.cos()) / 2.0;
        check(&value, &[exact]);
        check(&by_k, &[(0.5 * 1_f64.sin() - 1.5 * 3_f64.sin() - exact) / 2.0]);
        check(&stack(0, [by_a, by_b]), &[-3_f64.sin(), 1_f64.sin()]);

        let triangle = |b: &Array| {
            gauss_legendre(|x| gauss_legendre(|y| x * y, &(0.0 * x), x, 2), &(0.0 * b), b, 2)
        };
        check(&vmap(triangle, &Array::from([1.0, 2.0])), &[0.125, 2.0]);
    });
    on_cpu(|| check_grads(area, &(Array::scalar(2.0), 1.5 * M, 0.5 * M)).unwrap());
}

#[test]
fn wrong_arguments_are_named() {
    let (two, three, one) = (<Array>::arange(2), <Array>::arange(3), Array::scalar(1.0));
    let none = <Array>::arange(0);
    for (message, expected) in [
        (failure(|| trapezoid(&two, &three)), "the values must have a row for each point"),
        (failure(|| trapezoid(&one, &three)), "each array needs an axis 0"),
        (failure(|| cumulative_trapezoid(&none, &none)), "a vector of at least 1"),
        (failure(|| gauss_legendre(Array::sin, &one, &one, 0)), "takes 1 to 4096 points"),
        (failure(|| gauss_legendre(Array::sin, &one, &two, 3)), "the ends must be scalars"),
        (failure(|| gauss_legendre(Array::sin, &one, &(&one / 0.0), 3)), "needs finite ends"),
    ] {
        assert!(message.contains(expected) && message.contains(file!()), "{message}");
    }
}
