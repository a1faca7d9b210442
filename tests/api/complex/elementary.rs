//! The elementary functions: in the open, on their cuts, and at the ends of the range.

use super::{Widths, assert_close, c, double, list, noise, single};
use crate::harness::{Random, on_every_device};
use covector::num_complex::Complex64;
use covector::{Array, Complex, Device, Float, with_device};
use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, LN_2, LN_10, PI, SQRT_2};

const INFINITY: f64 = f64::INFINITY;

macro_rules! functions {
    ($($name:ident: $exact:expr,)*) => {
        const FUNCTIONS: &[(&str, fn(Complex64) -> Complex64)] = &[$((stringify!($name), $exact)),*];

        fn each<E: Float>(z: &[Complex<Array<E>>]) -> Vec<Complex<Array<E>>> {
            vec![$(z[0].$name()),*]
        }
    };
}

functions! {
    sqrt: |z| z.sqrt(),
    recip: |z| z.inv(),
    exp: |z| z.exp(),
    expm1: |z| z.exp() - 1.0,
    log: |z| z.ln(),
    log1p: |z| (z + 1.0).ln(),
    log2: |z| z.ln() / LN_2,
    log10: |z| z.ln() / LN_10,
    sin: |z| z.sin(),
    cos: |z| z.cos(),
    tan: |z| z.tan(),
    asin: |z| z.asin(),
    acos: |z| z.acos(),
    atan: |z| z.atan(),
    sinh: |z| z.sinh(),
    cosh: |z| z.cosh(),
    tanh: |z| z.tanh(),
    asinh: |z| z.asinh(),
    acosh: |z| z.acosh(),
    atanh: |z| z.atanh(),
    sigmoid: |z| ((-z).exp() + 1.0).inv(),
}

const EACH: Widths = (each, each);

/// Every call has this many points, so that the shaders are compiled once.
const POINTS: usize = 512;

fn evaluate(width: fn(Widths, &[Complex]) -> Vec<Complex>, z: &[Complex64]) -> Vec<Vec<Complex64>> {
    let mut padded = z.to_vec();
    padded.resize(POINTS, c(0.0, 0.0));
    width(EACH, &[list(&padded)]).iter().map(|y| y.to_vec()[..z.len()].into()).collect()
}

/// Within `tolerance` of the magnitude expected, or of `floor`.
fn is_near(got: Complex64, expected: Complex64, tolerance: f64, floor: f64) -> bool {
    got == expected || (got - expected).norm() <= tolerance * expected.norm().max(floor)
}

/// A point on a cut has the value that is just beside it, on the side of its zero.
fn match_num_complex() {
    let mut points = Vec::from_iter(noise(1, &[200]).to_vec().iter().map(|z| 4.0 * z));
    for (x, zero) in [-2.0, -0.5, 0.5, 2.0].into_iter().flat_map(|x| [(x, 0.0), (x, -0.0)]) {
        points.extend([c(x, zero), c(zero, x)]);
    }
    let beside = |x: f64| if x == 0.0 { 1e-14_f64.copysign(x) } else { x };
    for (results, tolerance) in
        [(evaluate(double, &points), 1e-12), (evaluate(single, &points), 2e-6)]
    {
        for ((name, exact), results) in FUNCTIONS.iter().zip(results) {
            for (z, got) in points.iter().zip(results) {
                let expected = exact(c(beside(z.re), beside(z.im)));
                assert!(
                    is_near(got, expected, tolerance, 0.0),
                    "{name}({z:?}) is {got}, not {expected}"
                );
            }
        }
    }
}

/// Each part must be right by itself, and a zero must have its sign.
fn have_their_limits() {
    let (log_huge, small) = (300.0 * LN_10, c(1e-200, -3e-200));
    let mut cases = vec![
        ("sqrt", c(-4.0, -0.0), c(0.0, -2.0)),
        ("sqrt", c(-0.0, 0.0), c(0.0, 0.0)),
        ("sqrt", c(0.0, 1.62e308), c(9e153, 9e153)),
        ("sqrt", c(-3e-300, 4e-300), c(1e-150, 2e-150)),
        ("sqrt", c(-1.0, 2e-200), c(1e-200, 1.0)),
        ("sqrt", c(-INFINITY, 1.0), c(0.0, INFINITY)),
        ("sqrt", c(1.0, -INFINITY), c(INFINITY, -INFINITY)),
        ("recip", c(3e300, 4e300), c(1.2e-301, -1.6e-301)),
        ("exp", c(0.0, -0.0), c(1.0, -0.0)),
        ("exp", c(1000.0, 0.0), c(INFINITY, 0.0)),
        ("exp", c(-INFINITY, 1.0), c(0.0, 0.0)),
        ("exp", c(710.0, 1e-10), c(INFINITY, 2.233_994_766_161_711e298)),
        ("expm1", c(0.0, 2e-10), c(-2e-20, 2e-10)),
        ("log", c(0.0, 0.0), c(-INFINITY, 0.0)),
        ("log", c(-0.0, -0.0), c(-INFINITY, -PI)),
        ("log", c(1.0, 2e-10), c(2e-20, 2e-10)),
        ("log", c(1.5e308, 1.5e308), c(1.5e308_f64.ln() + SQRT_2.ln(), FRAC_PI_4)),
        ("log", c(0.0, -1e-300), c(-log_huge, -FRAC_PI_2)),
        ("log1p", c(-1.0, 0.0), c(-INFINITY, 0.0)),
        ("sinh", c(-1000.0, 0.0), c(-INFINITY, 0.0)),
        ("cosh", c(-710.0, 0.0), c(1.116_997_383_080_855_7e308, -0.0)),
        ("tanh", c(-1000.0, 1.0), c(-1.0, 0.0)),
        ("tanh", c(20.0, FRAC_PI_4), c(1.0, 2.0 * (-40.0_f64).exp())),
        ("tan", c(1.0, INFINITY), c(0.0, 1.0)),
        ("asin", c(1.0, 0.0), c(FRAC_PI_2, 0.0)),
        ("asin", c(1e300, -0.0), c(FRAC_PI_2, -log_huge - LN_2)),
        ("asin", c(1.5e308, 1.5e308), c(FRAC_PI_4, 1.5e308_f64.ln() + 1.5 * LN_2)),
        ("asinh", c(-INFINITY, 1.0), c(-INFINITY, 0.0)),
        ("acos", c(1.0, 0.0), c(0.0, -0.0)),
        ("acos", c(-INFINITY, 1.0), c(PI, -INFINITY)),
        ("acosh", c(-1e300, 0.0), c(log_huge + LN_2, PI)),
        ("acosh", c(INFINITY, -0.0), c(INFINITY, -0.0)),
        ("atanh", c(-1.0, 0.0), c(-INFINITY, 0.0)),
        ("atanh", c(1.0, 2e-300), c(0.5 * log_huge, FRAC_PI_4)),
        ("atanh", c(1e300, -1e300), c(5e-301, -FRAC_PI_2)),
        ("atan", c(1.0, INFINITY), c(FRAC_PI_2, 0.0)),
        ("atan", c(-INFINITY, 0.0), c(-FRAC_PI_2, 0.0)),
        ("sigmoid", c(1000.0, 0.0), c(1.0, 0.0)),
        ("sigmoid", c(-500.0, 0.0), c((-500.0_f64).exp(), 0.0)),
    ];
    let odd = ["sin", "tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh"];
    cases.extend(odd.iter().chain(&["expm1", "log1p"]).map(|&name| (name, small, small)));
    cases.extend(odd.map(|name| (name, c(-0.0, 0.0), c(-0.0, 0.0))));

    let results = evaluate(double, &Vec::from_iter(cases.iter().map(|case| case.1)));
    let agree = |a: f64, b: f64| a.to_bits() == b.to_bits() || (a / b - 1.0).abs() < 2e-15;
    let wrong = cases.iter().enumerate().filter_map(|(i, (name, z, expected))| {
        let got = results[FUNCTIONS.iter().position(|(own, _)| own == name).unwrap()][i];
        let is_right = agree(got.re, expected.re) && agree(got.im, expected.im);
        (!is_right).then(|| format!("{name}({z:?}) is {got:?}, not {expected:?}\n"))
    });
    assert_eq!(wrong.collect::<String>(), "");
}

/// Nothing that `f32` can hold is near the ends of the range of `f64`.
fn keep_their_digits_in_single_precision() {
    let random = &mut Random(2);
    let mut part = |i: usize| {
        let (sign, wide) =
            (random.between(-1.0, 1.0).signum(), random.between(-120.0, 127.9).exp2());
        let near_one = 1.0 + random.between(-1.0, 1.0).powi(9);
        f64::from((sign * [wide, wide, near_one, random.between(0.0, 90.0)][i % 4]) as f32)
    };
    let points = Vec::from_iter((0..POINTS).map(|i| c(part(i), part(i / 4))));
    let exact = with_device(Device::Reference, || evaluate(double, &points));
    for (((name, _), got), exact) in FUNCTIONS.iter().zip(evaluate(single, &points)).zip(exact) {
        for ((z, got), expected) in points.iter().zip(got).zip(exact) {
            let overflows = expected.norm() > f64::from(f32::MAX) && got.norm() > 1e38;
            assert!(
                overflows || is_near(got, expected, 2e-6, 1e-31),
                "{name}({z:?}) is {got}, not {expected}"
            );
        }
    }
}

#[test]
fn elementary_functions() {
    on_every_device(|| {
        match_num_complex();
        have_their_limits();
        keep_their_digits_in_single_precision();
    });
}

#[test]
fn powers_and_the_polar_form() {
    let (z, w) = (noise(1, &[8]), noise(2, &[8]));
    let each = |f: &dyn Fn(Complex64, Complex64) -> Complex64| {
        Vec::from_iter(z.to_vec().into_iter().zip(w.to_vec()).map(|(z, w)| f(z, w)))
    };
    for (got, expected, name) in [
        (z.pow(&w), each(&|z, w| z.powc(w)), "pow"),
        (z.pow(-1.5), each(&|z, _| z.powf(-1.5)), "a real power"),
        (z.powi::<0>(), each(&|_, _| c(1.0, 0.0)), "the power 0"),
        (z.powi::<11>(), each(&|z, _| z.powi(11)), "the power 11"),
        (z.powi::<-2>(), each(&|z, _| z.powi(-2)), "the power -2"),
        (Complex::new(z.abs(), z.arg()), each(&|z, _| c(z.norm(), z.arg())), "abs and arg"),
        (Complex::polar(z.abs(), z.arg()), z.to_vec(), "polar"),
    ] {
        assert_close(&got, &expected, 1e-14, name);
    }
    let powers = Complex::from(c(0.0, 0.0)).pow(list(&[c(0.0, 0.0), c(0.5, 3.0), c(2.0, 0.0)]));
    assert_eq!(powers.to_vec(), [c(1.0, 0.0), c(0.0, 0.0), c(0.0, 0.0)]);
    assert!(!Complex::from(c(0.0, 0.0)).pow(-1.0).is_finite().item());
    assert_eq!(list(&[c(-1.0, 0.0), c(-1.0, -0.0)]).arg().to_vec(), [PI, -PI]);
}
