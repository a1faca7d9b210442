//! Regularised Gauss-Newton.

use crate::complex::{Single, assert_close, c, list};
use crate::harness::{assert_near, check, failure, numbers, on_every_device};
use covector::operator::{GaussNewton, Operator};
use covector::solve::ConjugateGradient;
use covector::units::*;
use covector::*;

/// For `F(x) = 2x`, any step lands on `(2·data + α·start) / (4 + α)`.
#[test]
fn the_regularization_follows_its_schedule() {
    let double = Operator::new(|x: &Array| 2.0 * x);
    let solve =
        |method: GaussNewton| method.solve(&double, &Array::scalar(6.0), &Array::scalar(1.0));
    for (method, alpha) in [
        (GaussNewton::new(1), 1.0),
        (GaussNewton::new(3), 0.25),
        (GaussNewton::new(3).regularization(18.0).reduction(3.0), 2.0),
        (GaussNewton::new(9).least_regularization(0.5), 0.5),
        (GaussNewton::new(2).regularization(0.0).solver(ConjugateGradient::new()), 0.0),
    ] {
        check(&solve(method), &[(12.0 + alpha) / (4.0 + alpha)]);
    }
    check(&solve(GaussNewton::new(0)), &[1.0]);
    for wrong in [GaussNewton::new(1).reduction(0.5), GaussNewton::new(1).regularization(f64::NAN)]
    {
        let message = failure(|| solve(wrong));
        assert!(
            message.contains("needs a finite regularization") && message.contains(file!()),
            "{message}"
        );
    }
}

#[test]
fn each_pixel_is_fitted_by_itself() {
    let times = Array::from([0.1_f32, 0.4, 0.9, 1.5]);
    let decay =
        Operator::new(move |x: &Single| x.index_axis(0, 0) * (-x.index_axis(0, 1) * &times).exp());
    let truth = [c(2.0, 1.0), c(1.5, -0.2), c(0.0, 0.0), c(0.0, 0.0), c(-1.0, 0.5), c(0.3, 0.4)];
    let images = vmap(&*decay, &list(&truth).reshape([3, 2]).cast());
    on_every_device(|| {
        let fit = |echoes: &Single| GaussNewton::new(30).solve(&decay, echoes, &Single::zeros([2]));
        assert_close(&jit(|images| vmap(fit, images).cast())(&images), &truth, 1e-6, "the maps");
    });
}

#[test]
fn the_solution_has_derivatives() {
    let cubic = Operator::new(|x: &Array| x * x * x + x);
    let inverse = |y: &Array| GaussNewton::new(50).solve(&cubic, y, &Array::scalar(0.5));
    let y = Array::scalar(10.0);
    check(&inverse(&y), &[2.0]);
    check(&grad(inverse, &y), &[1.0 / 13.0]);
    check(&jvp(inverse, &y, &Array::scalar(13.0)).1, &[1.0]);

    let weights = Array::from([1.0, 2.0]);
    let w = weights.clone();
    let supplied = Operator::from_backward(
        move |x: &Array| x.square() * &w,
        move |x, _, g: &Array| 2.0 * x * &weights * g,
    );
    check_grads(
        |y| GaussNewton::new(3).solve(&supplied, y, &Array::ones([2])),
        Array::from([2.0, 3.0]),
    )
    .unwrap();
}

#[test]
fn scales_give_units_and_weights() {
    let twice = Operator::new(|x: &Length| (x.clone(), x / (2.0 * S)));
    let (data, start) = ((10.0 * M, 4.0 * M / S), 0.0 * M);
    let solve = |steps, sigma: &(Length, Velocity)| {
        GaussNewton::new(steps).solve_scaled(&twice, &data, sigma, &start, &(2.0 * M))
    };
    check(&solve(50, &(1.0 * M, 0.5 * M / S)), &[9.0]);
    check(&solve(1, &(1.0 * M, 0.5 * M / S)), &[8.0]);
    assert!(
        failure(|| solve(1, &(0.0 * M, 0.5 * M / S))).contains("each σ and scale to be positive")
    );
    assert!(
        failure(|| solve(1, &(<Array>::ones([2]) * M, 0.5 * M / S))).contains("must broadcast")
    );
}

#[test]
fn data_of_another_shape_are_an_error() {
    let double = Operator::new(|x: &Array| 2.0 * x);
    for shape in [&[3][..], &[2, 1], &[]] {
        let message =
            failure(|| GaussNewton::new(1).solve(&double, &Array::ones(shape), &Array::ones([2])));
        assert!(message.contains("`gauss_newton`") && message.contains(file!()), "{message}");
    }
}

#[test]
fn it_steps_along_a_curved_type() {
    use covector::types::Positive;
    let square = Operator::new(|x: &Positive| x.value().square());
    let found = GaussNewton::new(50).solve(
        &square,
        &Array::scalar(0.01),
        &Positive::new(&Array::scalar(1.0)),
    );
    assert_near(&numbers(found.value()), &[0.1], 1e-9, "the root");
}
