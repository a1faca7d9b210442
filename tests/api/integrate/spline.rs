//! Cubic splines.

use super::on_cpu;
use crate::harness::{assert_near, check, failure, on_every_device};
use covector::integrate::CubicSpline;
use covector::units::*;
use covector::*;

fn cubic(t: &Time) -> Length {
    let t = t.value_in(S);
    (t.powi::<3>() - 2.0 * t.square() + 3.0) * M
}

#[test]
fn a_cubic_is_its_own_spline() {
    let knots = Array::from([-1.0, 0.0, 0.5, 2.0, 3.0]) * S;
    let points = Array::from([[-2.0, -1.0, 0.25], [2.0, 3.0, 4.0]]) * S;
    on_every_device(|| {
        let clamped = CubicSpline::clamped(&knots, &cubic(&knots), &(7.0 * M / S), &(15.0 * M / S));
        for spline in [CubicSpline::new(&knots, &cubic(&knots)), clamped] {
            assert_eq!(spline.at(&points).shape(), [2, 3]);
            check(&spline.at(&points), &[-13.0, 0.0, 2.890625, 3.0, 12.0, 35.0]);
            let slopes: Velocity = spline.slope(&points);
            check(&slopes, &[20.0, 7.0, -0.8125, 4.0, 15.0, 32.0]);
            check(&grad(|t| spline.at(t).sum(), &points), &[20.0, 7.0, -0.8125, 4.0, 15.0, 32.0]);
            let areas = spline.integral(&(0.0 * S), &(Array::from([-3.0, 0.0, 3.0]) * S));
            check(&(areas / (M * S)), &[29.25, 0.0, 11.25]);
        }
    });
}

#[test]
fn a_natural_spline_has_no_curvature_at_its_ends() {
    on_cpu(|| {
        // On its first piece this one is 3x/2 − x³/2.
        let tent = CubicSpline::natural(&<Array>::arange(3), &Array::from([0.0, 1.0, 0.0]));
        check(&tent.at(Array::from([0.5, 1.0, 1.5])), &[0.6875, 1.0, 0.6875]);

        let knots = Array::from([0.0, 0.3, 1.0, 2.5, 3.0]);
        let spline = CubicSpline::natural(&knots, &knots.exp());
        let curvatures = |x: &Array| grad(|x| spline.slope(x).sum(), x).to_vec();
        assert_near(&curvatures(&Array::from([0.0, 3.0])), &[0.0; 2], 1e-12, "at the ends");
        assert_near(&curvatures(&(&knots - 1e-12)), &curvatures(&knots), 1e-10, "across knots");
    });
}

#[test]
fn few_points_give_a_line_or_a_parabola() {
    on_cpu(|| {
        let (knots, x) = (Array::from([0.0, 1.0, 4.0]), Array::from([-1.0, 2.0]));
        check(&CubicSpline::new(&knots, &knots.square()).at(&x), &[1.0, 4.0]);
        let ends = Array::from([0.0, 4.0]);
        check(&CubicSpline::new(&ends, &ends.square()).at(&x), &[-4.0, 8.0]);
    });
}

#[test]
fn many_knots_of_any_vector_converge_at_fourth_order() {
    let x = <Array>::linspace(0.0, 3.0, 1777);
    on_every_device(|| {
        let knots = <Array>::linspace(0.0, 3.0, 301);
        let values = (stack(1, [knots.sin(), knots.cos()]), knots.cast::<f32>() * M);
        let (circle, line) =
            jit(|spline: &CubicSpline<_>| spline.at(&x))(&CubicSpline::new(&knots, &values));
        let (circle, line): (Array, Array<f32, Metre>) = (circle, line);
        let exact = stack(1, [x.sin(), x.cos()]).to_vec();
        assert_near(&circle.to_vec(), &exact, 3e-10, "with a gap of 0.01");
        assert_near(&line.value_in(M).cast::<f64>().to_vec(), &x.to_vec(), 1e-6, "in f32");
    });
}

#[test]
fn it_differentiates_by_its_knots_and_values() {
    let knots = Array::from([-1.0, 0.0, 0.5, 2.0, 3.0]) * S;
    on_every_device(|| {
        // The spline of a cubic is that cubic, wherever the knots are.
        let on_cubic = |knots: &Time| CubicSpline::new(knots, &cubic(knots)).at(&(1.2 * S));
        check(&grad(on_cubic, &knots), &[0.0; 5]);
        // Through four points it is Lagrange's polynomial.
        let weights = grad(
            |y| CubicSpline::new(&<Array>::arange(4), y).at(Array::scalar(1.5)),
            <Array>::ones([4]),
        );
        check(&weights, &[-0.0625, 0.5625, 0.5625, -0.0625]);
    });
    on_cpu(|| {
        let area = |(xs, ys, to): &(Time, Length, Time)| {
            CubicSpline::natural(xs, ys).integral(&(0.2 * S), to)
        };
        check_grads(area, &(knots.clone(), cubic(&knots), 2.4 * S)).unwrap();
        let rows = Array::from([[0.0, 1.0, 4.0], [1.0, 2.0, 3.0]]);
        let splines = vmap(|y| CubicSpline::new(&<Array>::arange(3), y), &rows);
        check(&vmap(|spline| spline.at(Array::scalar(0.5)), &splines), &[0.25, 1.5]);
    });
}

#[test]
fn wrong_arguments_are_named() {
    let through = |knots: &[f64]| {
        CubicSpline::new(&Array::from(knots.to_vec()), &<Array>::ones([3])).at(Array::scalar(0.0))
    };
    let (x, one) = (<Array>::arange(3), Array::scalar(1.0));
    for (message, expected) in [
        (failure(|| through(&[0.0, 2.0, 1.0])), "but entry 2 is out of order"),
        (failure(|| through(&[0.0, 0.0, 1.0])), "but entry 1 is out of order"),
        (failure(|| through(&[0.0, f64::NAN, 1.0])), "but entry 1 is out of order"),
        (failure(|| through(&[0.0])), "a vector of at least 2"),
        (failure(|| through(&[0.0, 1.0])), "a row for each point"),
        (failure(|| CubicSpline::clamped(&x, &x, &one, &x)), "cannot take shapes [] and [3]"),
    ] {
        assert!(message.contains(expected) && message.contains(file!()), "{message}");
    }
}

#[test]
fn the_integral_of_either_tail_keeps_its_digits() {
    let x = <Array>::linspace(-60.0, 60.0, 1201);
    let spline = CubicSpline::new(&x, &(-x.abs()).exp());
    let tails = spline.integral(Array::from([-50.0, 40.0]), Array::from([-40.0, 50.0]));
    let exact = (-40_f64).exp() - (-50_f64).exp();
    assert_near(&(tails / exact).to_vec(), &[1.0; 2], 1e-6, "the tails");
}
