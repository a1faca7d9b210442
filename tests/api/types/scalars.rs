//! Probabilities, positive quantities, temperatures and quantised arrays.

use crate::harness::{assert_near, check, failure, numbers, on_every_device};
use covector::solve::least_squares;
use covector::types::*;
use covector::units::*;
use covector::*;

#[test]
fn they_obey_the_laws_at_any_scale() {
    with_device(Device::Cpu, || {
        let x = Array::from([1e-12, 0.5, 0.999]);
        check_hitype(&(Probability::new(&x), Celsius::new(&(&x - 0.5)), Quantized::new(&x, 4)))
            .unwrap();
        check_hitype(&Positive::new(&(Array::from([1e-30, 1.0, 2e30]) * KG))).unwrap();
        check_hitype(&(Unitful::new(1e11 * &x, "km/s").unwrap(), Positive::new(&x.cast::<f32>())))
            .unwrap();
    });
}

#[test]
fn a_probability_moves_in_log_odds() {
    let p = Probability::new(&Array::from([0.25, 0.5]));
    on_every_device(|| {
        let gradient: PerLogOdds<Energy> = grad(|p| (p.value() * JOULE).sum(), &p);
        check(&gradient.0, &[0.1875, 0.25]);
        check(&p.retract(&LogOdds(Array::from([3_f64.ln(), -1e3]))).value(), &[0.5, 0.0]);
    });
    let sure = Probability::from_log_odds(Array::scalar(800.0));
    check(&sure.complement().log(), &[-800.0]);
    let by_length: LogOdds<Array<f64, Inverse<Metre>>> =
        grad(|x: &Length| Probability::new(&(x / (4.0 * M))), &(1.0 * M));
    check(&by_length.0, &[4.0 / 3.0]);
}

#[test]
fn a_positive_quantity_is_fitted_across_thirty_decades() {
    let sun = Positive::new(&(1.0 * SOLAR_MASS));
    let fit = least_squares(|mass| sun.local(mass), Positive::new(&(1.0 * KG))).unwrap();
    check(&(fit.parameters.value() / SOLAR_MASS), &[1.0]);
    let [tiny, huge] = [1e-300, 1e300].map(|x| Positive::new(&Array::scalar(x)));
    check(&tiny.local(&huge).0, &[600.0 * 10_f64.ln()]);
    // A wrong slope shows, however large the value.
    let wrong =
        |mass: &Positive<Kilogram>| Positive::new(&(mass.value() * stop_gradient(mass.value())));
    assert!(check_grads(wrong, &sun).is_err());
    check_grads(|mass| Positive::new(&mass.value().square()), &sun).unwrap();
}

#[test]
fn a_temperature_moves_in_kelvin() {
    let room = Celsius::new(&Array::scalar(26.85));
    let slope: Array<f64, Quotient<Joule, Kelvin>> =
        grad(|t: &Celsius| t.absolute().square() * JOULE / (KELVIN * KELVIN), &room);
    check(&slope, &[600.0]);
    assert_eq!(format!("{:.2}", &room + 5.0 * KELVIN - 1.0 * KELVIN), "30.85 °C");
    check(&Celsius::from_absolute(&(300.0 * KELVIN)).degrees(), &[26.85]);
}

#[test]
fn small_steps_add_up_in_a_quantised_array() {
    let x = Array::from([0.26, -0.7, 0.0]);
    on_every_device(|| {
        let weights = Quantized::new(&x, 4);
        assert_eq!(weights.codes().to_vec(), [3, -7, 0]);
        check(&grad(|x| Quantized::new(x, 4).value().square().sum(), &x), &[0.6, -1.4, 0.0]);
        let nudge = |w: &Quantized| (w.retract(&Array::from([0.01, 0.0, -0.01])), ());
        assert_eq!(iterate(nudge, &weights, 10).0.rounded().codes().to_vec(), [4, -7, -1]);
    });
    for zeros in [<Array>::zeros([2]), Array::zeros([0])] {
        assert_near(&numbers(&Quantized::new(&zeros, 8).value()), &zeros.to_vec(), 0.0, "zeros");
    }
}

#[test]
fn values_out_of_range_are_refused_even_under_jit() {
    let x = Array::from([0.5, -300.0]);
    on_every_device(|| {
        assert!(
            failure(|| jit(Probability::new)(&x))
                .starts_with("`Probability::new` needs numbers from 0 to 1")
        );
        assert!(
            failure(|| vmap(Positive::new, &x))
                .starts_with("`Positive::new` needs numbers above 0")
        );
    });
    assert!(failure(|| Celsius::new(&x)).contains(&format!("below absolute zero (at {}", file!())));
    assert!(failure(|| Quantized::new(&x.log(), 8)).contains("needs finite numbers"));
    assert!(failure(|| Quantized::new(&x, 1)).contains("needs 2 to 24 bits"));
}

#[test]
fn each_row_of_a_mapped_quantisation_keeps_its_scale() {
    let x = Array::from([[1.0, 3.0], [100.0, 300.0]]);
    check(&vmap(|row| Quantized::new(row, 3), &x).value(), &x.to_vec());
}
