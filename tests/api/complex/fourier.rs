//! Fourier transforms, against the sums that define them.

use super::{assert_close, check_everywhere, noise};
use crate::harness::{check, failure, on_every_device};
use covector::num_complex::Complex64;
use covector::types::Unitful;
use covector::*;
use std::f64::consts::TAU;

#[derive(Clone, Copy)]
enum Kind {
    Forward,
    Inverse,
    Centred,
    InverseCentred,
}

fn direct(z: &Complex, axes: &[usize], kind: Kind) -> Vec<Complex64> {
    let along = |x: Vec<Complex64>, &axis: &usize| {
        let (n, inner) = (z.shape()[axis], z.shape()[axis + 1..].iter().product::<usize>());
        let (sign, origin, divisor) = match kind {
            Kind::Forward => (-1.0, 0, 1.0),
            Kind::Inverse => (1.0, 0, n as f64),
            Kind::Centred => (-1.0, n / 2, (n as f64).sqrt()),
            Kind::InverseCentred => (1.0, n / 2, (n as f64).sqrt()),
        };
        Vec::from_iter((0..x.len()).map(|at| {
            let k = at / inner % n;
            let turn = |j| ((k + n - origin) * (j + n - origin) % n) as f64 / n as f64;
            let term = |j| x[at - k * inner + j * inner] * Complex64::cis(sign * TAU * turn(j));
            (0..n).map(term).sum::<Complex64>() / divisor
        }))
    };
    axes.iter().fold(z.to_vec(), along)
}

/// Nothing, one, a stage, several, a prime that is summed directly, and one that is not.
#[test]
fn each_kind_of_length() {
    fn results<E: Float>(x: &[Complex<Array<E>>]) -> Vec<Complex<Array<E>>> {
        x.iter().map(|z| z.fft([0])).collect()
    }
    let x = [0, 1, 2, 60, 61, 67].map(|n| noise(1, &[n]));
    check_everywhere((results, results), &x, &x.each_ref().map(|z| direct(z, &[0], Kind::Forward)));
}

#[test]
fn each_kind_of_transform_on_several_axes() {
    fn results<E: Float>(x: &[Complex<Array<E>>]) -> Vec<Complex<Array<E>>> {
        let z = &x[0];
        vec![
            z.ifft([1]),
            z.fft_centred([2, 0]),
            z.ifft_centred([0, 1]),
            z.fft([]),
            x[1].ifft([0, 1]),
        ]
    }
    let (z, none) = (noise(1, &[5, 6, 4]), noise(1, &[3, 0]));
    let expected = [
        direct(&z, &[1], Kind::Inverse),
        direct(&z, &[0, 2], Kind::Centred),
        direct(&z, &[0, 1], Kind::InverseCentred),
        z.to_vec(),
        vec![],
    ];
    check_everywhere((results, results), &[z, none], &expected);
}

/// The middle axis of a strided view, whose lines do not divide into whole groups.
#[test]
fn every_short_length_on_the_host() {
    for (n, device) in (1..=70).flat_map(|n| [(n, Device::Reference), (n, Device::Cpu)]) {
        let z = noise(n as u64, &[19, n, 2]);
        let expected = direct(&z.permute([2, 1, 0]), &[1], Kind::Centred);
        let got =
            with_device(device, || jit(|z: &Complex| z.permute([2, 1, 0]).fft_centred([1]))(&z));
        assert_close(&got, &expected, 1e-13, &format!("length {n} on {device}"));
    }
}

#[test]
fn a_long_inverse_keeps_its_digits_in_single_precision() {
    let z = noise(1, &[2 * 1009, 2]);
    let (expected, z) = (z.ifft_centred([0]).to_vec(), z.cast::<f32>());
    on_every_device(|| {
        let got = jit(|z: &super::Single| z.ifft_centred([0]).cast())(&z);
        assert_close(&got, &expected, 2e-6, "twice a prime");
    });
}

#[test]
fn its_planes_may_be_shared_joined_or_dropped() {
    let x = noise(1, &[6]).re().clone();
    let expected = direct(&Complex::new(&x, &x), &[0], Kind::Forward);
    let [re, im] = [|z: &Complex64| z.re, |z: &Complex64| z.im]
        .map(|part| Vec::from_iter(expected.iter().map(part)));
    on_every_device(|| {
        let spectrum = |x: &Array| Complex::new(x, x).fft([0]);
        check(
            &jit(|x| concat(0, [spectrum(x).im(), spectrum(x).re()]))(&x),
            &[&im[..], &re].concat(),
        );
        check(&jit(|x| spectrum(x).im().clone())(&x), &im);
    });
}

#[test]
fn units_at_run_time_pass_through_it() {
    let spectrum = |(re, im): &(Array, Array)| Complex::new(re, im).fft([0]).im().clone();
    let quantity = |numbers: [f64; 4], unit| Unitful::new(Array::from(numbers), unit).unwrap();
    let re = quantity([1.0, 2.0, 3.0, 4.0], "m");
    let y: Unitful = overload(spectrum, &(re.clone(), quantity([100.0, 0.0, 0.0, 0.0], "cm")));
    check(&y.value_in("m").unwrap(), &[1.0, 3.0, 1.0, -1.0]);
    let message = failure(|| -> Unitful { overload(spectrum, &(re, quantity([1.0; 4], "s"))) });
    assert!(message.starts_with("cannot convert"), "{message}");
}
