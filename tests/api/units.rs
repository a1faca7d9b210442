//! Units: their arithmetic, their names, and the bridge to dimensioned.

use crate::harness::{assert_near, check, failure, numbers};
use covector::dimensioned::si;
use covector::units::constants::*;
use covector::units::*;
use covector::{Array, Float, grad};

#[test]
fn arithmetic_tracks_the_unit() {
    let (x, t) = (4.0 * M, 2.0 * S);
    let speed: Velocity = (&x + &x) / &t;
    let energy: Energy = 0.5 * (3.0 * KG) * speed.square();
    let side: Length = (27.0 * M * M * M).cbrt();
    let plain: Array = x.sqrt().powi::<24>().sqrt() / x.powi::<6>();
    assert_eq!([energy.to_string(), side.to_string(), plain.to_string()], ["24 J", "3 m", "1"]);
    assert_eq!(x.sqrt().to_string(), "2 m^(1/2)");
    assert_eq!((KG / &x / &t).to_string(), "0.125 kg/(m·s)");
    assert_eq!(
        (1.0 * KG * M * S * AMPERE * KELVIN * MOLE * CANDELA).to_string(),
        "1 kg·m·s·A·K·mol·cd"
    );
}

#[test]
fn gradients_are_output_per_input() {
    assert_eq!(grad(|x| x.value_in(M).square(), &(3.0 * M)).to_string(), "6 m⁻¹");
    assert_eq!(grad(|t| t.powi::<3>(), &(2.0 * S)).to_string(), "12 s²");
    assert_eq!(grad(|x| x.abs(), &(-2.0 * M)).to_string(), "-1");
    assert_eq!(format!("{:.4}", grad(|a| a.sqrt(), &(9.0 * M * M))), "0.1667 m⁻¹");
    assert_eq!(format!("{:?}", grad(|(x, t)| x / t, &(3.0 * M, 2.0 * S))), "(0.5 s⁻¹, -0.75 m/s²)");
}

#[test]
fn generic_code_needs_no_where_clauses() {
    fn blend<E: Float, U: Unit, V: Unit>(u: &Array<E, U>, v: &Array<E, V>) -> Array<E, U> {
        0.5 * u + u / 2.0 * (v / v).simplify::<One>() + (u * v / v).simplify::<U>()
    }
    check(&blend(&(3.0 * M), &(2.0 * NEWTON)), &[6.0]);
}

#[test]
fn named_units_convert_and_combine() {
    check(&(36.0 * KM / HOUR).value_in(M / S), &[10.0]);
    check(&(1.0 * PARSEC).value_in(AU), &[206_264.806_247_096_36]);
    assert_eq!((JOULE / (KELVIN * MOLE)).to_string(), "J/(K·mol)");
    assert_eq!(format!("{:.1}", (1.0 * KM / HOUR / S).display_in(KM / HOUR / S)), "1.0 (km/h)/s");
}

/// Each relation ties measured constants together, so a mistyped digit in any of them shows.
#[test]
fn constants_are_consistent() {
    let [c, h, e] = [SPEED_OF_LIGHT.si_value(), PLANCK.si_value(), ELEMENTARY_CHARGE.si_value()];
    let (alpha, pi) = (Array::<f64>::from(FINE_STRUCTURE), std::f64::consts::PI);
    let ratios: [Array; 9] = [
        1.0 * VACUUM_PERMEABILITY * VACUUM_PERMITTIVITY * SPEED_OF_LIGHT * SPEED_OF_LIGHT,
        2.0 * &alpha * h / (c * e * e) / VACUUM_PERMEABILITY.si_value(),
        alpha.square() * ELECTRON_MASS * SPEED_OF_LIGHT / (2.0 * PLANCK) / RYDBERG,
        &alpha / (4.0 * pi * RYDBERG) / BOHR_RADIUS,
        0.5 * ELEMENTARY_CHARGE * REDUCED_PLANCK / ELECTRON_MASS / BOHR_MAGNETON,
        (1.0 * PROTON_MASS) / ELECTRON_MASS / 1_836.152_673_426,
        (1.0 * NEUTRON_MASS) / ATOMIC_MASS / 1.008_664_916_06,
        (1.0 * GAS_CONSTANT) / FARADAY * ELEMENTARY_CHARGE / BOLTZMANN,
        2.0 * pi.powi(5) / 15.0 * ((1.0 * BOLTZMANN) / PLANCK).powi::<3>() * BOLTZMANN
            / (SPEED_OF_LIGHT * SPEED_OF_LIGHT)
            / STEFAN_BOLTZMANN,
    ];
    assert_near(&ratios.map(|ratio| ratio.item()), &[1.0; 9], 2e-11, "the ratios");
}

macro_rules! round_trips {
    ($($name:ident)*) => {$({
        let ours = Array::from(2.5 * si::$name);
        check(&ours, &[2.5 * si::$name.value_unsafe]);
        let plain: Array = &ours / si::$name;
        check(&plain, &[2.5]);
        assert_eq!(2.5 * si::$name, ours.into());
    })*};
}

#[test]
fn every_dimensioned_quantity_converts() {
    round_trips! {
        ONE M KG S A K CD MOL HZ N PA J W C V F OHM SIE WB T H LM LX BQ GY SV KAT M2 M3 PM PM2 PM3
        S2 S3 S4 PS2 PS3 PS4 MPS MPS2 MPS3 MPS4 M2PS M2PS2 M2PS3 M3PS M3PS2 M3PS3 NS JS NPS KGPM
        KGPM2 KGPM3 MPKG M2PKG M3PKG MOLPM MOLPM2 MOLPM3 MPMOL M2PMOL M3PMOL JPK JPKMOL JPKGK JPMOL
        JPKG JPM2 JPM3 NPM WPM2 WPMK PAS CPM2 CPM3 APM2 SIEPM SIEM2PMOL FPM HPM VPM APM CDPM2 LMS
        LXS CPKG GYPS OHMM CPM MOLPKG KGPMOL KGPS JPT WPM3 KPW PK KPM M2PVS JPM2S PPA PH WBPM WBM TM
        M3PMOLS NMSPKG LMPW MPH WPM
    }
}

#[test]
fn dimensioned_base_units_are_ours() {
    let base: (Length, Mass, Time, Current, Temperature, LuminousIntensity, Amount) = (
        si::M.into(),
        si::KG.into(),
        si::S.into(),
        si::A.into(),
        si::K.into(),
        si::CD.into(),
        si::MOL.into(),
    );
    assert_eq!(format!("{base:?}"), "(1 m, 1 kg, 1 s, 1 A, 1 K, 1 cd, 1 mol)");
    let work: Array<f32, Joule> = si::N * (Array::from([1.0_f32, 2.0]) * si::f32consts::M);
    assert_eq!(si::Joule::<f32>::from(work.sum()), 3.0 * si::f32consts::J);
}

#[test]
fn quantities_outside_f32_are_refused() {
    let x = Array::from([1.0_f32, 1e12]);
    let messages = [
        failure(|| Array::<f32, _>::from(PLANCK / (SPEED_OF_LIGHT * SPEED_OF_LIGHT))),
        failure(|| (1.0 * SOLAR_MASS).square().cast::<f32>()),
        failure(|| &x * SOLAR_MASS),
        failure(|| Array::scalar(1e-30_f32) * EV),
        failure(|| &x * 1e60),
    ];
    for message in messages {
        assert!(
            message.contains("outside the range of f32; use f64") && message.contains(file!()),
            "{message}"
        );
    }
    // Small elements beside large ones are no loss.
    assert_eq!(numbers(&(Array::from([1.0, 1e-60]) * M).cast::<f32>()), [1.0, 0.0]);
}

#[test]
fn exponents_reach_32() {
    let x = 2.0 * M;
    assert_eq!(x.powi::<32>().to_string(), "4.294967296e9 m³²");
    let length: Length = (x.powi::<-19>() * x.sqrt().powi::<-25>() * x.powi::<31>()).powi::<-2>();
    assert_eq!(format!("{length:.9}"), "2.000000000 m");
    assert!(x.sqrt().powi::<-64>().to_string().ends_with(" m⁻³²"));
}

#[test]
fn a_named_unit_parses_if_it_measures_the_same() {
    assert_eq!("km/h".parse::<Named<Quotient<Metre, Second>>>().unwrap(), KM / HOUR);
    assert!("km/h".parse::<Named<Metre>>().unwrap_err().to_string().contains("km/h"));
}

#[test]
fn simplify_cancels_units_in_generic_code() {
    fn weighted_mean<U: Unit>(x: &Array<f64, U>, sigma: &Array<f64, U>) -> Array<f64, U> {
        let weights = sigma.square().recip();
        ((x * &weights).sum() / weights.sum()).simplify()
    }
    fn gaussian<U: Unit>(x: &Array<f64, U>, sigma: &Array<f64, U>) -> Array {
        (-0.5 * (x / sigma).square()).simplify::<One>().exp()
    }
    let (x, sigma) = (Array::from([0.0, 5.0]) * S, Array::from([1.0, 2.0]) * S);
    assert_eq!(weighted_mean(&x, &sigma), 1.0 * S);
    assert_eq!(gaussian(&x, &sigma).max().item(), 1.0);
}
