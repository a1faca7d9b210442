//! The adjoint test and the largest eigenvalue.

use crate::complex::{Single, noise};
use crate::harness::{assert_near, check, failure, numbers, on_every_device};
use covector::operator::{adjoint_error, largest_eigenvalue};
use covector::units::*;
use covector::*;

#[test]
fn the_adjoint_test_tells_right_from_wrong() {
    let (w, like) = (noise(1, &[50, 20]), Complex::zeros([20]));
    let error = |adjoint: &dyn Fn(&Complex) -> Complex| {
        adjoint_error(|z: &Complex| (z * &w).fft_centred([0]), adjoint, &like)
    };
    let right = |y: &Complex| (y.ifft_centred([0]) * w.conj()).sum_axis(0);
    assert!(error(&right) < 1e-14);
    assert!(error(&|y| (y.ifft_centred([0]) * &w).sum_axis(0)) > 0.1);
    assert!(error(&|y| (y.fft_centred([0]) * w.conj()).sum_axis(0)) > 0.1);
    assert!(error(&|y| right(y) * 1.001) > 1e-4);
    assert!(error(&|y| right(y) * f64::NAN).is_nan());
    let message = failure(|| error(&Complex::clone));
    assert!(message.contains("`adjoint_error`") && message.contains(file!()), "{message}");

    let like = Single::zeros([64]);
    assert!(adjoint_error(|z: &Single| z.fft([0]), |y: &Single| y.ifft([0]) * 64.0, &like) < 1e-5);
}

#[test]
fn the_largest_eigenvalue_has_its_unit_and_its_sign() {
    let stiffness = Array::from([[2.0, -1.0], [-1.0, 2.0]]) * NEWTON / M;
    on_every_device(|| {
        let largest: Stiffness =
            largest_eigenvalue(|x| stiffness.matmul(x), &Length::zeros([2]), 40);
        check(&largest, &[3.0]);
    });

    let of =
        |diagonal: &Array| largest_eigenvalue(|x: &Array| diagonal * x, &diagonal.zeros_like(), 60);
    let diagonals = Array::from([[1.0, -4.0, 2.0], [0.0; 3], [1.0, 0.5, 2.0]]);
    check(&vmap(of, &diagonals), &[-4.0, 0.0, 2.0]);
    check(&grad(of, Array::from([1.0, -4.0, 2.0])), &[0.0, 1.0, 0.0]);
    check(&of(&Array::from([3.0, -3.0, 1.0])).abs(), &[3.0]);
    check(&(of(&Array::from([1e-200, 2e-200, 0.0])) * 1e200), &[2.0]);

    let normal = |z: &Single| z.fft([0]).conj().fft([0]).conj();
    assert_near(
        &numbers(&largest_eigenvalue(normal, &Single::zeros([12]), 2)),
        &[12.0],
        1e-6,
        "f32",
    );
    assert!(
        failure(|| of(&Array::zeros([0]))).contains("needs at least one iteration, and one number")
    );
}
