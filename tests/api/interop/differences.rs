//! Host code, differentiated by finite differences.

use crate::harness::{assert_near, numbers, on_every_device};
use covector::dimensioned::si;
use covector::ndarray::{Array1, ArrayViewD};
use covector::solve::least_squares;
use covector::units::*;
use covector::{Array, Twin, grad, hessian, jacfwd, jacrev, jit, on_host_differenced, vmap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

fn slope(f: impl Fn(f64) -> f64 + Copy + Send + Sync + 'static, x: f64) -> f64 {
    grad(|x| on_host_differenced(move |x: ArrayViewD<f64>| x.mapv(f), x, x), x).item()
}

#[track_caller]
fn assert_relative(got: f64, expected: f64, tolerance: f64) {
    assert!((got / expected - 1.0).abs() < tolerance, "{got:e} is not {expected:e}");
}

#[test]
fn the_step_suits_the_function_whatever_its_scale() {
    for scale in [1e-27, 1e-9, 1.0, 1e9, 1e30] {
        assert_relative(
            slope(move |x| (x / scale).sin(), 0.7 * scale),
            0.7_f64.cos() / scale,
            1e-10,
        );
    }
    for scale in [1e-27, 3e-19, 1e-9, 1.0, 1e3, 1e30] {
        assert_relative(slope(move |x| (x / scale + 0.7).sin(), 0.0), 0.7_f64.cos() / scale, 1e-8);
    }
    // A number far below its scale, and a line far narrower than its frequency.
    assert_relative(slope(|x| (x + 1.0).exp(), 1e-14), 1_f64.exp(), 1e-8);
    let line = |x: f64| (-((x - 4.29e14) / 4e4).powi(2)).exp();
    assert_relative(slope(line, 4.29e14 + 4e4), -2.0 / 4e4 / 1_f64.exp(), 1e-8);
    assert_eq!(slope(|_| 3.0, 1.0), 0.0);
    assert_eq!(slope(|x| x.max(0.0), -1e-9), 0.0);
    assert_eq!(slope(|x| (x - 5.0).max(0.0), 0.0), 0.0);
    assert!(slope(f64::cos, 0.0).abs() < 1e-12);
}

#[test]
fn the_edge_of_a_domain_and_noise_are_coped_with() {
    assert_relative(slope(|x| if x < 1.0 { f64::NAN } else { x.exp() }, 1.0), 1_f64.exp(), 1e-7);
    assert_relative(slope(|x| if x > 1.0 { f64::NAN } else { x.exp() }, 1.0), 1_f64.exp(), 1e-7);
    assert_relative(slope(|x| (x - 1.0).ln(), 1.0 + 1e-6), 1e6, 1e-7);
    assert_relative(slope(|x| (x.exp() * 1e7).round() / 1e7, 1.0), 1_f64.exp(), 1e-4);
}

#[test]
fn it_works_under_every_transform() {
    let exact = |x: &Array| x.sin() * x.sum();
    let host = |x: &Array| on_host_differenced(|x: ArrayViewD<f64>| x.sin() * x.sum(), x, x);
    let x = Array::from([0.3, -1.2]);
    on_every_device(|| {
        let expected = numbers(&jacfwd(exact, &x));
        assert_near(&numbers(&jacfwd(host, &x)), &expected, 1e-10, "forward");
        assert_near(&numbers(&jit(|x| jacrev(host, x))(&x)), &expected, 1e-10, "reverse");
    });
    let rows = Array::from([[0.3, -1.2], [2.0, 0.5]]);
    let gradients = |f: &dyn Fn(&Array) -> Array| vmap(|x| grad(|x| f(x).sum(), x), &rows).to_vec();
    assert_near(&gradients(&host), &gradients(&exact), 1e-10, "vmap");
    let curves = |f: &dyn Fn(&Array) -> Array| numbers(&hessian(|x| f(x).sum(), &x));
    assert_near(&curves(&host), &curves(&exact), 1e-6, "second derivatives");
    let single = grad(|x| on_host_differenced(|x: ArrayViewD<f32>| x.exp(), x, x), 1_f32).item();
    assert_relative(single.into(), 1_f64.exp(), 1e-4);
}

#[test]
fn only_what_is_differentiated_is_stepped() {
    let calls = Arc::new(AtomicUsize::new(0));
    let (counter, data) = (calls.clone(), <Array>::ones([100]));
    let f = move |(k, data): (ArrayViewD<f64>, ArrayViewD<f64>)| {
        counter.fetch_add(1, Ordering::Relaxed);
        (k[[]].powi(2) * data.sum(), data.len() as i32)
    };
    let like = (Array::scalar(0.0), Array::scalar(0));
    let gradient = grad(
        |k| {
            let (total, count) = on_host_differenced(f, &(k.clone(), data), &like);
            total / count.cast::<f64>()
        },
        3.0,
    );
    assert_relative(gradient.item(), 6.0, 1e-10);
    assert!(calls.load(Ordering::Relaxed) <= 8, "{calls:?}");
}

#[test]
fn old_code_is_fitted_as_its_port_is() {
    #[derive(Twin)]
    struct Decay {
        amplitude: si::Volt<f64>,
        lifetime: si::Second<f64>,
    }
    let old = |p: Decay| {
        Array1::from_iter(
            (0..20).map(|i| p.amplitude * (-*(f64::from(i) * 1e-9 * si::S / p.lifetime)).exp()),
        )
    };
    let ported = |p: &DecayTwin| &p.amplitude * (-<Array>::arange(20) * NS / &p.lifetime).exp();
    let truth = DecayTwin { amplitude: 2.0 * VOLT, lifetime: 5.0 * NS };
    let seen = ported(&truth) + 0.01 * <Array>::arange(20).square().sin() * VOLT;
    let start = Decay { amplitude: 1.0 * si::V, lifetime: 2e-9 * si::S }.twin();
    let fit = least_squares(|p| on_host_differenced(old, p, &seen) - &seen, &start).unwrap();
    let exact = least_squares(|p| ported(p) - &seen, &start).unwrap();
    assert!(fit.report.converged(), "{fit}");
    assert_relative((fit.parameters.lifetime / exact.parameters.lifetime).item(), 1.0, 1e-8);
    assert_relative(
        (fit.standard_errors.lifetime / exact.standard_errors.lifetime).item(),
        1.0,
        1e-7,
    );
}
