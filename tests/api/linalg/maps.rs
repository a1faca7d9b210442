//! Factorisations of linear maps over a struct of mixed units.

use crate::harness::{assert_near, check, failure, numbers, on_every_device};
use covector::units::*;
use covector::*;

/// A cart on a spring, with a pendulum.
#[derive(HiType)]
struct Cart {
    position: Length,
    angle: Array,
}

fn rest() -> Cart {
    Cart { position: 0.0 * M, angle: Array::scalar(0.0) }
}

fn stiffness() -> Hessian<Cart, Energy> {
    hessian(|c: &Cart| 3.0 * NEWTON / M * c.position.square() - 2.0 * JOULE * c.angle.cos(), rest())
}

fn modes(cart: &Mass) -> (Array<f64, Product<Hertz, Hertz>>, Tangent<Cart>) {
    let kinetic = |v: &Rate<Cart, Second>| {
        0.5 * cart * v.position.square() + 0.5 * KG * (&v.position + 1.0 * M * &v.angle).square()
    };
    stiffness().normal_modes(&hessian(kinetic, rest().zero_tangent().over(S)))
}

#[test]
fn normal_modes_are_tangents_with_squared_frequencies() {
    on_every_device(|| {
        // K = diag(6, 2) and M = [[3, 1], [1, 1]], so det(K − λM) = 2λ² − 12λ + 12.
        let (squares, shapes) = modes(&(2.0 * KG));
        check(&squares, &[3.0 - 3_f64.sqrt(), 3.0 + 3_f64.sqrt()]);
        let (x, angle, squares) = (shapes.position / M, shapes.angle, squares * S * S);
        check(&(6.0 * &x - &squares * (3.0 * &x + &angle)), &[0.0; 2]);
        check(&(2.0 * x.square() + (&x + &angle).square()), &[1.0; 2]);
    });
    assert_eq!(check_grads(modes, &(2.0 * KG)), Ok(()));
}

#[test]
fn eigenvalues_have_the_unit_of_one_map_over_the_other() {
    let distance = |c: &Cart| 0.5 * c.position.square() + (2.0 * M * &c.angle).square();
    let (values, _) = stiffness().eigh(&hessian(distance, rest()), NEWTON_PER_METRE);
    let forces: Force = values * M;
    check(&forces, &[0.25, 6.0]);
    let flat = hessian(|c: &Cart| c.position.square(), rest());
    assert!(
        failure(|| stiffness().eigh(&flat, NEWTON_PER_METRE)).contains("not positive definite")
    );
}

const NEWTON_PER_METRE: Named<Quotient<Newton, Metre>> = Named::SI;

/// Deviations of 2 nm and 5 rad, with a correlation of 0.6.
fn covariance() -> Covariance<Cart> {
    let mix = |w: &Array| Cart {
        position: 2.0 * NM * w.slice(s![0]),
        angle: 3.0 * w.slice(s![0]) + 4.0 * w.slice(s![1]),
    };
    let root = jacfwd(mix, Array::zeros([2]));
    &root * root.transpose()
}

#[test]
fn a_covariance_has_a_factor_and_correlations() {
    on_every_device(|| {
        let root = covariance().cholesky();
        let lengths: &Length = &root.position;
        check(&lengths.value_in(NM), &[2.0, 0.0]);
        check(&root.angle, &[3.0, 4.0]);
        let again: Covariance<Cart> = &root * root.transpose();
        check(&again.correlations(), &[1.0, 0.6, 0.6, 1.0]);
    });
    let empty = Covariance::<Array>::from_deviations(&Array::zeros([0]));
    assert!(failure(|| empty.cholesky()).contains("empty"));
}

#[test]
fn draws_have_the_covariance() {
    let (covariance, keys) = (covariance(), Key::new(3).split_stacked(40_000));
    let draws = vmap(|key| covariance.draw(key), &keys);
    let (x, angle) = (draws.position.value_in(NM) / 2.0, draws.angle / 5.0);
    let moments = stack(0, [x.mean(), x.var(), angle.var(), (&x * &angle).mean()]);
    assert_near(&numbers(&moments), &[0.0, 1.0, 1.0, 0.6], 0.02, "the moments");

    let scaled =
        |size: &Array<f32>| Covariance::<Array<f32>>::from_deviations(size).draw(&Key::new(1));
    let size = Array::from([[2.0_f32, 3.0]]);
    let slopes = grad(|size| scaled(size).sum(), &size);
    assert_near(
        &numbers(&(slopes * &size)),
        &numbers(&scaled(&size)),
        1e-6,
        "a draw is linear in σ",
    );
}
