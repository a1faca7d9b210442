//! Operators, the polar form, units, and what a gradient means.

use super::{assert_close, c, check_everywhere, list, noise};
use crate::harness::{check, failure, on_every_device};
use covector::num_complex::Complex64;
use covector::units::*;
use covector::*;

const K: Complex64 = c(0.5, -2.0);
const INFINITY: f64 = f64::INFINITY;

#[test]
fn operators_match_num_complex() {
    /// Each expression, on arrays and on numbers.
    macro_rules! expressions {
        (|$z:ident, $w:ident, $x:ident| $($body:expr),*) => {
            fn on_arrays<E: Float>(all: &[Complex<Array<E>>]) -> Vec<Complex<Array<E>>> {
                let ($z, $w, $x) = (&all[0], &all[1], all[2].re());
                vec![Complex::stack(2, &[$(($body).broadcast([2, 3])),*])]
            }
            fn on_numbers($z: Complex64, $w: Complex64, $x: f64) -> Vec<Complex64> {
                vec![$($body),*]
            }
        };
    }
    expressions! { |z, w, x|
        z + w, z - w, z * w, z / w, -z, z.conj(), z + x, z - x, z * x, z / x, x + z, x - z, x * z, x / z,
        z - 3.0, 3.0 - z, 3.0 * z, 3.0 / z, z + K, z * K, z / K, K - z, K / z, K + x, K - x, K * x, K / x
    }
    let all = [noise(1, &[2, 1]), noise(2, &[3]), noise(3, &[3])];
    let [z, w, x] = all.each_ref().map(Complex::to_vec);
    let expected = (0..6).flat_map(|i| on_numbers(z[i / 3], w[i % 3], x[i % 3].re));
    check_everywhere((on_arrays, on_arrays), &all, &[expected.collect()]);
}

#[test]
fn assignments_comparisons_and_conversions() {
    let mut z = list(&[c(1.0, 2.0), c(3.0, -4.0)]);
    z += K;
    z *= c(0.0, 2.0);
    z -= 1.0;
    z /= Array::from([1.0, 2.0]);
    assert_eq!(z.to_vec(), [c(-1.0, 3.0), c(5.5, 3.5)]);
    assert_eq!(z.equal(c(-1.0, 3.0)).to_vec(), [true, false]);
    assert_eq!(z.equal(-1.0).to_vec(), [false, false]);
    let chosen = Complex::select(&Array::from([false, true]), &z, 7.0);
    assert_eq!(chosen.to_vec(), [c(7.0, 0.0), c(5.5, 3.5)]);

    let odd = list(&[c(1.0, f64::NAN), c(INFINITY, 0.0), K]);
    assert_eq!(odd.is_nan().to_vec(), [true, false, false]);
    assert_eq!(odd.is_finite().to_vec(), [false, false, true]);

    let matrix = noise(1, &[2, 3]);
    let transposed = Complex::from(matrix.to_ndarray().reversed_axes());
    assert_eq!(transposed.to_ndarray(), matrix.transpose().to_ndarray());
    assert_eq!(Complex::from(K).item(), K);
    assert_eq!(format!("{:.1}", list(&[K, c(-0.0, 0.3)])), "[0.5-2.0i, -0.0+0.3i]");
}

#[test]
fn quotients_and_magnitudes_span_the_range() {
    let sizes = [1e300, 1e-300, 4e307];
    let (z, w) = (list(&sizes.map(|s| s * c(3.0, 4.0))), list(&sizes.map(|s| s * c(4.0, -3.0))));
    let odd = (list(&[K, K, c(0.0, 0.0)]), list(&[c(INFINITY, 1.0), c(0.0, 0.0), c(0.0, 0.0)]));
    on_every_device(|| {
        let divide = jit(|(z, w): &(Complex, Complex)| (z / w, z.sign(), z.abs()));
        let (quotient, sign, abs) = divide(&(z.clone(), w.clone()));
        assert_close(&quotient, &[c(0.0, 1.0); 3], 1e-15, "the quotient");
        assert_close(&sign, &[c(0.6, 0.8); 3], 1e-15, "the sign");
        let abs = abs.to_vec();
        assert!((abs[0] / 5e300 - 1.0).abs() < 1e-15 && (abs[1] / 5e-300 - 1.0).abs() < 1e-15);

        let (quotient, sign, _) = divide(&odd);
        let expected = [c(0.0, 0.0), c(INFINITY, -INFINITY), c(f64::NAN, f64::NAN)];
        assert_close(&quotient, &expected, 0.0, "over infinity and zero");
        assert_eq!(sign.to_vec()[2], c(0.0, 0.0));
    });
    assert_eq!((Complex::from(c(INFINITY, 1.0)) * 2.0).item(), c(INFINITY, 2.0));
}

#[test]
fn the_gradient_of_a_real_loss_has_both_slopes() {
    let z = list(&[c(3.0, 4.0), c(0.0, 0.0)]);
    let losses: [fn(&Complex) -> Array; 5] = [
        |z| (z * z.conj()).re().clone(),
        |z| z.abs(),
        |z| z.arg(),
        |z| z.square().re().clone(),
        |z| z.pow(2.0).im() + z.pow(1.0).re(),
    ];
    let expected = [
        [c(6.0, 8.0), c(0.0, 0.0)],
        [c(0.6, 0.8), c(0.0, 0.0)],
        [c(-0.16, 0.12), c(0.0, 0.0)],
        [c(6.0, -8.0), c(0.0, 0.0)],
        [c(9.0, 6.0), c(1.0, 0.0)],
    ];
    on_every_device(|| {
        let slopes = jit(|z: &Complex| losses.map(|loss| grad(|z| loss(z).sum(), z)))(&z);
        for (i, (got, expected)) in slopes.iter().zip(expected).enumerate() {
            assert_close(got, &expected, 1e-14, &format!("loss {i}"));
        }
    });
    check(&pair(&Complex::from(c(1.0, 2.0)), &Complex::from(c(3.0, 4.0))), &[11.0]);
    check_hitype(&noise(1, &[3])).unwrap();
}

#[test]
fn units_follow_the_mathematics() {
    let voltage = Complex::polar(10.0 * VOLT, 90.0 * DEG);
    let impedance: Complex<Resistance> = Complex::new(3.0 * OHM, 4.0 * OHM);
    let current: Complex<Current> = &voltage / &impedance;
    let power: Complex<Power> = &voltage * current.conj();
    assert_eq!(format!("{current:.1}"), "1.6+1.2i A");
    assert_close(&power.value_in(WATT), &[c(12.0, 16.0)], 1e-14, "the power");

    let size: Resistance = impedance.square().sqrt().abs();
    check(&size, &[5.0]);
    let slope: Complex<Voltage> = grad(|i| i.abs_squared() * impedance.re(), &current);
    assert_close(&slope.value_in(VOLT), &[c(9.6, 7.2)], 1e-14, "the slope");
    let spectrum: Complex<Current> = current.broadcast([2]).fft([0]);
    assert_close(&spectrum.value_in(AMPERE), &[c(3.2, 2.4), c(0.0, 0.0)], 1e-14, "the spectrum");
}

#[test]
fn wrong_shapes_name_the_operation_and_the_line() {
    let (z, w) = (noise(1, &[2]), noise(2, &[3]));
    for (message, start) in [
        (failure(|| &z + &w), "`add` cannot take shapes [2] and [3]"),
        (failure(|| &z * &w), "`mul` cannot take shapes [2] and [3]"),
        (failure(|| z.re() / &w), "`div` cannot take shapes [2] and [3]"),
        (failure(|| z.pow(&w)), "`pow` cannot take shapes [2] and [3]"),
        (failure(|| z.matmul(&w)), "`matmul` cannot take shapes [2] and [3]"),
        (failure(|| Complex::new(z.re(), w.re())), "`Complex::new` cannot take shapes [2] and [3]"),
        (failure(|| z.fft([1])), "`fft` cannot take shape [2]"),
        (failure(|| z.ifft([0, 0])), "`ifft` cannot take shape [2]"),
        (failure(|| z.cumprod(1)), "`cumprod` cannot take shape [2]"),
        (failure(|| z.reshape([3])), "`reshape` cannot take"),
        (failure(|| z.item()), "`item` cannot take shape [2]"),
    ] {
        assert!(message.starts_with(start) && message.contains(file!()), "{message}");
    }
}
