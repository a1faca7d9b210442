//! Special functions against mpmath, on the rows that `tests/data/special/make_values.py` wrote.

use crate::harness::{check, compiled_devices, numbers, on_every_device};
use covector::types::Unitful;
use covector::*;
use std::collections::BTreeMap;
use std::sync::LazyLock;

const INFINITY: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

static TABLES: LazyLock<BTreeMap<String, Vec<Vec<f64>>>> = LazyLock::new(|| {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/special/expected.json");
    // serde_json may round the last digit of a number wrongly.
    let table = |line: &str| {
        let (name, rows) = line.split_once(": ")?;
        let row = |row: &str| {
            row.split(", ").map(|x| x.trim_matches(['[', ']', ',']).parse().unwrap()).collect()
        };
        Some((name.trim_matches('"').into(), rows.split("], [").map(row).collect()))
    };
    std::fs::read_to_string(path).unwrap().lines().filter_map(table).collect()
});

fn column<E: Float>(rows: &[Vec<f64>], position: usize) -> Array<E> {
    Array::from(Vec::from_iter(rows.iter().map(|row| row[position]))).cast()
}

/// Checks that no error is above `limit` times ε times its row's size, and prints the worst.
fn check_values<E: Float + Into<f64>>(name: &str, limit: f64, f: impl Fn(&[Array<E>]) -> Array<E>) {
    let (epsilon, range) = match size_of::<E>() {
        4 => (f32::EPSILON.into(), 1e-35..1e37),
        _ => (f64::EPSILON, 1e-300..1e308),
    };
    let arguments = TABLES[name][0].len() - 2;
    let in_range = |row: &Vec<f64>| range.contains(&row[arguments].abs());
    let rows = Vec::from_iter(TABLES[name].iter().filter(|row| in_range(row)).cloned());
    let inputs = Vec::from_iter((0..arguments).map(|i| column(&rows, i)));
    let mut worst: f64 = 0.0;
    for device in compiled_devices() {
        for (found, row) in with_device(device, || numbers(&f(&inputs))).iter().zip(&rows) {
            let error = (found - row[arguments]).abs() / (epsilon * row[arguments + 1]);
            assert!(error <= limit, "{name} on {device}: {found:e} is {error:.1} ε from {row:?}");
            worst = worst.max(error);
        }
    }
    println!("{name} in {}: {worst:.1} ε over {} points", std::any::type_name::<E>(), rows.len());
}

/// Each number has its own digits, however small it is.
fn check_digits(found: &Array, expected: &Array, tolerance: f64, what: &str) {
    for (found, expected) in found.to_vec().into_iter().zip(expected.to_vec()) {
        let is_near = (found - expected).abs() <= tolerance * expected.abs();
        assert!(is_near, "{what} is {found:e}, not {expected:e}");
    }
}

type Function<'f> = &'f dyn Fn(&Array) -> Array;

fn forward(f: Function, x: &Array) -> Array {
    jvp(f, x, &Array::ones(x.shape())).1
}

fn reverse(f: Function, x: &Array) -> Array {
    grad(|x| f(x).sum(), x)
}

fn check_derivatives(name: &str, f: Function) {
    let rows = &TABLES[&format!("{name} derivatives")];
    let x = column(rows, 0);
    on_every_device(|| check_digits(&vmap(|x| grad(f, x), &x), &column(rows, 1), 1e-13, name));
    with_device(Device::Cpu, || {
        let second = |x: &Array| forward(&|x| reverse(f, x), x);
        check_digits(&second(&x), &column(rows, 2), 1e-12, "its second derivative");
        check_digits(&reverse(&second, &x), &column(rows, 3), 1e-11, "its third derivative");
    });
}

/// A test of each function: its limit in ε, and its special values.
macro_rules! functions {
    ($($name:ident: $limit:literal, [$($x:expr => $y:expr),*];)*) => {$(
        #[test]
        fn $name() {
            check_values::<f32>(stringify!($name), $limit, |x| x[0].$name());
            check_values::<f64>(stringify!($name), $limit, |x| x[0].$name());
            check_derivatives(stringify!($name), &Array::$name);
            on_every_device(|| {
                let found = Array::from([NAN, $($x),*]).$name().to_vec();
                assert_eq!(format!("{found:?}"), format!("{:?}", [NAN, $($y),*]));
            });
        }
    )*};
}

functions! {
    erfc: 3.0, [-INFINITY => 2.0, 0.0 => 1.0, 30.0 => 0.0, INFINITY => 0.0];
    erfcx: 3.0, [-INFINITY => INFINITY, -27.0 => INFINITY, 0.0 => 1.0, INFINITY => 0.0];
    gamma: 3.0, [
        -INFINITY => NAN, -200.5 => -0.0, -3.0 => NAN, -0.0 => -INFINITY, 0.0 => INFINITY, 1.0 => 1.0,
        23.0 => 1_124_000_727_777_607_680_000.0, 172.0 => INFINITY, INFINITY => INFINITY
    ];
    digamma: 7.0, [-INFINITY => NAN, -3.0 => NAN, -0.0 => INFINITY, 0.0 => -INFINITY, INFINITY => INFINITY];
    bessel_j0: 4.0, [-INFINITY => 0.0, 0.0 => 1.0, INFINITY => 0.0];
    bessel_j1: 5.0, [-INFINITY => -0.0, 0.0 => 0.0, INFINITY => 0.0];
    bessel_y0: 4.0, [-1.0 => NAN, 0.0 => -INFINITY, INFINITY => 0.0];
    bessel_y1: 5.0, [-1.0 => NAN, 0.0 => -INFINITY, INFINITY => 0.0];
    bessel_i0: 3.0, [-INFINITY => INFINITY, 0.0 => 1.0, 720.0 => INFINITY];
    bessel_i1: 3.0, [-INFINITY => -INFINITY, 0.0 => 0.0, 720.0 => INFINITY];
    bessel_k0: 2.0, [-1.0 => NAN, 0.0 => INFINITY, INFINITY => 0.0];
    bessel_k1: 2.0, [-1.0 => NAN, 0.0 => INFINITY, INFINITY => 0.0];
}

#[test]
fn incomplete_gamma_functions() {
    check_values::<f32>("gammainc", 4.0, |x| x[0].gammainc(&x[1]));
    check_values::<f64>("gammainc", 4.0, |x| x[0].gammainc(&x[1]));
    check_values::<f32>("gammaincc", 4.0, |x| x[0].gammaincc(&x[1]));
    check_values::<f64>("gammaincc", 4.0, |x| x[0].gammaincc(&x[1]));

    let a = Array::from([0.25, 2.0, 50.0, 2.0, 50.0, 0.0, 0.0, INFINITY, 0.0, -1.0, 1.0, NAN]);
    let x = Array::from([0.0, 0.0, 0.0, INFINITY, INFINITY, 0.5, 2.0, 9.0, 0.0, 1.0, -1.0, 1.0]);
    let lower = [0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0, 0.0, NAN, NAN, NAN, NAN];
    on_every_device(|| {
        check(&a.gammainc(&x), &lower);
        check(&a.gammaincc(&x), &lower.map(|share| 1.0 - share));
    });
}

#[test]
fn incomplete_gamma_functions_differentiate_by_both_arguments() {
    type Tail = fn(&(Array, Array)) -> Array;
    let tails: [(&str, Tail); 2] =
        [("gammainc", |(a, x)| a.gammainc(x)), ("gammaincc", |(a, x)| a.gammaincc(x))];
    for (name, f) in tails {
        let rows = &TABLES[&format!("{name} derivatives")];
        let points = (column(rows, 0), column(rows, 1));
        on_every_device(|| {
            let (by_a, by_x) = grad(|points| f(points).sum(), &points);
            check_digits(&by_a, &column(rows, 2), 1e-13, "the slope by a");
            check_digits(&by_x, &column(rows, 3), 1e-13, "the slope by x");
        });
        with_device(Device::Cpu, || {
            let ((aa, ax), (_, xx)) = vmap(|point| hessian(f, point).into_blocks(), &points);
            // One of these is zero, at the mode.
            check(&xx, &column::<f64>(rows, 6).to_vec());
            check_digits(&aa, &column(rows, 4), 1e-11, "the curvature by a");
            check_digits(&ax, &column(rows, 5), 1e-11, "the mixed derivative");
        });
    }
    with_device(Device::Cpu, || {
        let at_zero = (Array::from([0.5, 1.0, 2.0, 20.0]), <Array>::zeros([4]));
        let (by_a, by_x) = grad(|(a, x)| a.gammainc(x).sum(), &at_zero);
        check(&by_a, &[0.0; 4]);
        check(&by_x, &[INFINITY, 1.0, 0.0, 0.0]);
    });
}

#[test]
fn a_run_time_unit_is_converted_to_a_plain_number() {
    let all = |x: &Array| x.erfc() + x.gamma() + x.bessel_j1() + x.bessel_k0() + x.gammaincc(x);
    with_device(Device::Reference, || {
        let (share, plain): (Unitful, _) = ("150 %".parse().unwrap(), Array::scalar(1.5));
        check(&share.map(all).value_in("1").unwrap(), &all(&plain).to_vec());
        assert!(checked(|| "2 m".parse::<Unitful>().unwrap().map(all)).is_err());
    });
}
