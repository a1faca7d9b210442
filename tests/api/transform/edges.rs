//! The policy at kinks, ties and untaken branches, in both modes and at second order.

use crate::harness::{check, on_every_device};
use covector::{Array, grad, hessian, jacfwd, jacrev, scan_map, stop_gradient, vmap};

/// The gradient and the diagonal of the Hessian of `Σ f(x)`, in every mode. `f` is element-wise.
#[track_caller]
fn check_slopes(f: impl Fn(&Array) -> Array, x: &[f64], first: &[f64], second: &[f64]) {
    let (x, n) = (Array::from(x), x.len());
    let total = |x: &Array| f(x).sum();
    let diagonal: Vec<_> =
        (0..n * n).map(|i| if i / n == i % n { second[i / n] } else { 0.0 }).collect();
    on_every_device(|| {
        check(&grad(total, &x), first);
        check(&jacfwd(total, &x), first);
        check(&hessian(total, &x), &diagonal);
        check(&jacrev(|x| grad(total, x), &x), &diagonal);
        check(&jacrev(|x| jacfwd(total, x).into_blocks(), &x), &diagonal);
    });
}

#[test]
fn the_untaken_branch_contributes_nothing() {
    let root = |x: &Array| x.greater(0.0).select(x.sqrt(), 0.0);
    check_slopes(root, &[-1.0, 0.0, 4.0], &[0.0, 0.0, 0.25], &[0.0, 0.0, -1.0 / 32.0]);
    let entropy = |x: &Array| x.greater(0.0).select(x * x.log(), 0.0);
    check_slopes(entropy, &[0.0, 1.0], &[0.0, 1.0], &[0.0, 1.0]);
}

#[test]
fn a_guarded_input_hides_an_infinite_slope() {
    check_slopes(|x| x.maximum(0.0).sqrt(), &[-1.0, 4.0], &[0.0, 0.25], &[0.0, -1.0 / 32.0]);
}

#[test]
fn a_cotangent_that_happens_to_be_zero_keeps_its_second_derivative() {
    check_slopes(|x| x.greater(-1.0).select(x.sin(), 0.0).square(), &[0.0], &[0.0], &[2.0]);
}

#[test]
fn masks_pass_through_loops() {
    let f = |x: &Array| {
        let (last, ()) = scan_map(|c, w| (c.sqrt() * w, ()), x, &Array::from([1.0, 1.0]));
        x.greater(0.0).select(last, 0.0)
    };
    check_slopes(f, &[-1.0, 1.0], &[0.0, 0.25], &[0.0, -3.0 / 16.0]);
}

#[test]
fn masks_pass_through_matrix_products() {
    for n in [2, 40] {
        let mut rows = vec![1.0; n * n];
        rows[0] = f64::NAN;
        let rows = Array::from_vec([n, n], rows);
        let loss = |w: &Array| rows.is_nan().any().select(rows.matmul(w), 0.0);
        let loss = |w: &Array| loss(w).is_finite().select(loss(w), 0.0).sum();
        on_every_device(|| check(&grad(loss, Array::ones([n, n])), &vec![n as f64 - 1.0; n * n]));
    }
}

#[test]
fn an_indeterminate_slope_is_nan_and_not_a_wrong_number() {
    on_every_device(|| check(&grad(|x| x.sqrt().cos(), Array::scalar(0.0)), &[f64::NAN]));
}

#[test]
fn ties_go_to_the_first_and_nan_propagates() {
    let pair = (Array::from([2.0, f64::NAN, 1.0]), Array::from([2.0, 1.0, f64::NAN]));
    on_every_device(|| {
        for f in [|a: &Array, b: &Array| a.maximum(b), |a: &Array, b: &Array| a.minimum(b)] {
            check(&f(&pair.0, &pair.1), &[2.0, f64::NAN, f64::NAN]);
            let (first, second) = grad(|(a, b)| f(a, b).sum(), &pair);
            check(&first, &[1.0, 1.0, 0.0]);
            check(&second, &[0.0, 0.0, 1.0]);
        }
    });
}

#[test]
fn kinks_at_zero_have_slope_zero() {
    check_slopes(Array::abs, &[-2.0, 0.0, 3.0], &[-1.0, 0.0, 1.0], &[0.0; 3]);
    check_slopes(|x| x.hypot(0.0), &[0.0, 3.0], &[0.0, 1.0], &[f64::NAN, 0.0]);
    check_slopes(|x| vmap(Array::norm, x), &[0.0, -3.0], &[0.0, -1.0], &[f64::NAN, 0.0]);
}

#[test]
fn powers_take_their_limits() {
    let polynomial = |x: &Array| {
        (x.pow(Array::from([[0.0], [1.0], [2.0]])) * Array::from([[3.0], [7.0], [5.0]])).sum()
    };
    check_slopes(polynomial, &[0.0], &[7.0], &[10.0]);
    check_slopes(|y| Array::scalar(0.0).pow(y), &[2.0], &[0.0], &[0.0]);
    check_slopes(|x| x.pow(3.0), &[-2.0], &[12.0], &[-12.0]);
}

#[test]
fn stop_gradient_holds_at_every_order() {
    check_slopes(|x| x.square() * stop_gradient(x), &[3.0], &[18.0], &[6.0]);
}

#[test]
fn differentiating_leaves_the_point_as_it_is() {
    on_every_device(|| {
        let (value, _) = covector::value_and_grad(|x| x.recip(), Array::scalar(-0.0));
        check(&value, &[f64::NEG_INFINITY]);
        check(&grad(|x| x + f64::INFINITY, Array::scalar(1.0)), &[1.0]);
    });
}
