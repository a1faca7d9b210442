//! Scientific notation, and values with their errors.

use covector::solve::{Lbfgs, LeastSquares, least_squares};
use covector::types::{Celsius, Positive, Probability, Unitful};
use covector::units::*;
use covector::{Array, Complex, HiType};

#[test]
fn everything_with_numbers_prints_in_scientific_notation() {
    let x = Array::from([1234.5678, 0.5]) * M;
    assert_eq!(format!("{x:.2e} {x:.0E}"), "[1.23e3, 5.00e-1] m [1E3, 5E-1] m");
    assert_eq!(format!("{:.1e}", x.display_in(KM)), "[1.2e0, 5.0e-4] km");
    assert_eq!(format!("{:e}", Complex::new(100.0 * VOLT, -0.1 * VOLT)), "1e2-1e-1i V");
    assert_eq!(format!("{:e} {:e}", Array::from([1200]), Array::scalar(0.1_f32)), "[1.2e3] 1e-1");
    assert_eq!(format!("{:e}", Unitful::new(1500.0, "km").unwrap()), "1.5e3 km");
    let stock = format!(
        "{:e} {:e} {:.1e}",
        Celsius::new(&20.0),
        Positive::new(&(30.0 * S)),
        Probability::new(&0.25)
    );
    assert_eq!(stock, "2e1 °C 3e1 s 2.5e-1");
}

#[test]
fn a_value_is_rounded_to_its_error() {
    for (value, error, expected) in [
        (1.23456, 0.0123, "1.235 ± 0.012"),
        (1.23456, 0.0996, "1.23 ± 0.10"),
        (12345.6, 678.0, "12350 ± 680"),
        (-0.001, 0.5, "0.00 ± 0.50"),
        (-6.6743e-11, 1.5e-15, "(-6.67430 ± 0.00015)e-11"),
        (2.0, 3e7, "(0.0 ± 3.0)e7"),
        (1.0, 1e-9, "1.0000000000 ± 0.0000000010"),
        (2.5, 1.23e-19, "2.5 ± 1.2e-19"),
        (1e-300, 5e-324, "1e-300 ± 4.9e-324"),
        (2.5, 0.0, "2.5 ± 0"),
        (2.5, f64::INFINITY, "2.5 ± inf"),
        (f64::NAN, f64::NAN, "NaN ± NaN"),
    ] {
        assert_eq!(Array::scalar(value).plus_minus(error).to_string(), expected);
    }
    assert_eq!(format!("{:.0}", Array::scalar(1.234).plus_minus(0.04)), "1.23 ± 0.04");
    assert_eq!(Array::from([1.0, 2.0]).plus_minus(0.1).to_string(), "[1.00 ± 0.10, 2.00 ± 0.10]");
}

#[test]
fn a_prefix_is_used_where_people_would() {
    assert_eq!((9.9713 * MS).plus_minus(0.102 * MS).to_string(), "9.97 ± 0.10 ms");
    assert_eq!((47e3 * OHM).plus_minus(120.0 * OHM).to_string(), "47.00 ± 0.12 kΩ");
    assert_eq!((0.5 * M).plus_minus(1.0 * CM).to_string(), "0.500 ± 0.010 m");
    assert_eq!((3.156e7 * S).plus_minus(2e4 * S).to_string(), "(3.1560 ± 0.0020)e7 s");
    assert_eq!((2.0 * GRAM).plus_minus(0.1 * GRAM).to_string(), "0.00200 ± 0.00010 kg");
    assert_eq!((2.0 * GRAM).plus_minus(0.1 * GRAM).display_in(GRAM).to_string(), "2.00 ± 0.10 g");
    assert_eq!(
        Unitful::new(0.002, "km").unwrap().plus_minus(10.0 * CM).to_string(),
        "0.00200 ± 0.00010 km"
    );
}

#[test]
fn a_fit_prints_a_table_of_its_parameters() {
    #[derive(HiType)]
    struct Mean {
        lifetime: Positive<Second>,
        levels: Voltage,
        unused: Array,
    }
    let residuals =
        |p: &Mean| (p.lifetime.value() - 9.97 * MS, &p.levels - Array::from([120.0, -3.0]) * VOLT);
    let start = Mean {
        lifetime: Positive::new(&(1.0 * MS)),
        levels: Voltage::zeros([2]),
        unused: Array::scalar(1.0),
    };
    let fit = LeastSquares::new().fit_with_sigma(residuals, (0.1 * MS, 2.0 * VOLT), start).unwrap();
    let table = [
        "lifetime    9.97 ± 0.10 ms",
        "levels[0]  120.0 ± 2.0 V",
        "levels[1]   -3.0 ± 2.0 V",
        "unused         1 ± inf",
    ];
    assert_eq!(fit.to_string(), format!("{}\n{}", table.join("\n"), fit.report));

    let long = least_squares(|x| x - Array::from([[1.0], [2.0]]), <Array>::zeros([50])).unwrap();
    assert!(long.to_string().contains("parameters[39]  1.50 ± 0.50\n… and 10 more"), "{long}");
    assert!(format!("{long:#.1}").contains("parameters[49]  1.5 ± 0.5\nconverged"));
    let lowest = Lbfgs::new(MM).minimize(|x| (x - 1.0 / 3.0 * M).square(), 0.0 * M).unwrap();
    assert!(lowest.to_string().starts_with("parameters  0.333333 m\nconverged"), "{lowest}");
}
