//! Slopes keep their relative accuracy where they are tiny.

use crate::harness::on_every_device;
use covector::*;

#[track_caller]
fn assert_digits(got: &[f64], expected: &[f64], tolerance: f64) {
    let agree = |(got, expected): (&f64, &f64)| (got / expected - 1.0).abs() < tolerance;
    assert!(
        got.len() == expected.len() && got.iter().zip(expected).all(agree),
        "{got:?}, not {expected:?}"
    );
}

fn sech_squared(x: f64) -> f64 {
    x.cosh().powi(-2)
}

#[test]
fn element_wise_slopes_keep_their_digits() {
    type Case = (fn(&Array) -> Array, fn(f64) -> f64, [f64; 3]);
    let cases: [Case; 10] = [
        (Array::tanh, sech_squared, [-300.0, 1e-9, 20.0]),
        (
            |x| grad(|x| x.tanh().sum(), x),
            |x| -2.0 * x.tanh() * sech_squared(x),
            [-300.0, 1e-9, 20.0],
        ),
        (Array::sigmoid, |x| sech_squared(x / 2.0) / 4.0, [-600.0, 40.0, 600.0]),
        (Array::softplus, |x| 1.0 / (1.0 + (-x).exp()), [-600.0, -40.0, 600.0]),
        (Array::expm1, f64::exp, [-600.0, -40.0, 1e-9]),
        (Array::erf, |x| std::f64::consts::FRAC_2_SQRT_PI * (-x * x).exp(), [-25.0, 6.0, 10.0]),
        (Array::atan, |x| 1.0 / (1.0 + x * x), [-1e150, 1e9, 1e100]),
        (Array::asinh, |x| 1.0 / x.abs(), [-1e200, 1e9, 1e300]),
        (Array::acosh, |x| 1.0 / x, [1e9, 1e200, 1e300]),
        (
            |x| Complex::new(x.clone(), x * 0.0).tanh().re().clone(),
            sech_squared,
            [-300.0, 0.5, 20.0],
        ),
    ];
    for (f, slope, x) in cases {
        on_every_device(|| {
            assert_digits(&grad(|x| f(x).sum(), Array::from(x)).to_vec(), &x.map(slope), 1e-12);
        });
    }
    let x = [-40.0_f32, 0.25, 9.0];
    on_every_device(|| {
        let got = grad(|x: &Array<f32>| x.tanh().sum(), Array::from(x)).cast::<f64>();
        assert_digits(&got.to_vec(), &x.map(|x| sech_squared(x.into())), 1e-5);
        assert_eq!(
            grad(|x| x.tanh().sum(), Array::from([400.0, f64::INFINITY])).to_vec(),
            [0.0; 2]
        );
    });
}

#[test]
fn a_chain_of_slopes_may_leave_the_range_midway() {
    let x: [f64; 3] = [0.2, 0.4, 0.705];
    let (fermi, bell) =
        (|x: &Array| 1.0 / (1.0 + (1e3 * x).exp()), |x: &Array| 1.0 / (500.0 * x).cosh().square());
    let cases = [(fermi as fn(&Array) -> Array, -1e3), (bell, -4e3)];
    for (f, factor) in cases {
        for x in x {
            let (expected, x) = ([factor * (-1e3 * x).exp()], Array::scalar(x));
            on_every_device(|| {
                assert_digits(&grad(f, &x).to_vec(), &expected, 1e-12);
                assert_digits(&jvp(f, &x, &Array::scalar(1.0)).1.to_vec(), &expected, 1e-12);
            });
        }
    }
}

#[test]
fn the_curvature_of_a_length_keeps_its_digits_along_an_axis() {
    let (x, expected) = (Array::from([-2.0, 1e-10]), [1.25e-21, 2.5e-11, 2.5e-11, 0.5]);
    let hypot = |x: &Array| x.slice(s![0]).hypot(x.slice(s![1]));
    for f in [hypot, Array::norm] {
        on_every_device(|| assert_digits(&hessian(f, &x).to_vec(), &expected, 1e-12));
        assert_digits(&jacrev(|x| grad(f, x), &x).to_vec(), &expected, 1e-12);
    }
}

#[test]
fn the_slopes_of_a_dominant_share_keep_their_digits() {
    let (x, tiny) = (Array::from([50.0, 0.0]), sech_squared(25.0) / 4.0);
    let expected = [tiny, -tiny, -tiny, tiny];
    on_every_device(|| {
        assert_digits(&jacfwd(|x: &Array| x.softmax(0), &x).to_vec(), &expected, 1e-12);
        assert_digits(&jacrev(|x: &Array| x.softmax(0), &x).to_vec(), &expected, 1e-12);
        assert_digits(&hessian(Array::logsumexp, &x).to_vec(), &expected, 1e-12);
    });
}

#[test]
fn a_divisor_that_tangents_share_may_have_any_size() {
    // The reciprocals of the last two are not normal numbers.
    for divisor in [3.0, 1e-300, 1.5e308, 1e-308 / 64.0] {
        let tangent = Array::from([0.5 * divisor, 0.25 * divisor]);
        for device in [Device::Reference, Device::Cpu] {
            let divided = jit(|(t, divisor): &(Array, Array)| jvp(|x| x / divisor, t, t).1);
            let got = with_device(device, || {
                divided(&(tangent.clone(), Array::scalar(divisor))).to_vec()
            });
            assert_digits(
                &got,
                &tangent.to_vec().iter().map(|t| t / divisor).collect::<Vec<_>>(),
                3e-16,
            );
        }
    }
}
