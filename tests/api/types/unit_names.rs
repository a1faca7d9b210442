//! Units as people type them.

use crate::harness::assert_near;
use covector::units::*;
use std::f64::consts::PI;

fn unit(text: &str) -> RuntimeUnit {
    text.parse().unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn is(text: &str, factor: f64, base: &str) {
    assert_near(&[unit(text).factor_to(&unit(base)).unwrap() / factor], &[1.0], 1e-15, text);
    assert_eq!(unit(&unit(text).to_string()), unit(text), "{text} as it prints");
}

#[test]
fn names_have_their_sizes() {
    let names = [
        ("km/s", 1e3, "m s^-1"),
        ("µm", 1e-6, "m"),
        ("μm", 1e-6, "m"),
        ("um", 1e-6, "m"),
        ("deg", PI / 180.0, ""),
        ("AU", 149_597_870_700.0, "m"),
        ("yr", 31_557_600.0, "s"),
        ("%", 0.01, "1"),
        ("MJy/sr", 1e-20, "W m^-2 Hz^-1"),
        ("pc", 3.085_677_581_491_367e16, "m"),
        ("eV", 1.602_176_634e-19, "kg m2 s-2"),
        ("J/(mol K)", 1.0, "kg m^2/(s^2 K mol)"),
        ("km/s/Mpc", 1.0 / 3.085_677_581_491_367e19, "Hz"),
        ("kWh", 3.6e6, "J"),
        ("mAh", 3.6, "A s"),
        ("hPa", 1.0, "mbar"),
        ("kΩ", 1e3, "V/A"),
        ("mS", 1e-3, "1/ohm"),
        ("min", 60.0, "s"),
        ("cd", 1.0, "lx m²"),
        ("mas", PI / 648e6, "rad"),
        ("g/cm3", 1e3, "kg/m³"),
        ("Å", 0.1, "nm"),
        ("psi", 6_894.757_293_168_361, "Pa"),
        ("fb", 1e-43, "m²"),
        ("barn", 100.0, "fm²"),
        ("µM", 1e-6, "mol/L"),
        ("amu", 1.0, "Da"),
        ("rpm", 1.0, "1/min"),
        ("hartree", 4.359_744_722_206, "aJ"),
        ("debye", 3.335_640_951_981_52e-30, "C m"),
        ("kOe", 1e6 / (4.0 * PI), "A/m"),
        ("Rsun", 695_700.0, "km"),
        ("L☉", 3.828e33, "erg/s"),
        ("MeV/c²", 1.782_661_921_627_898e-30, "kg"),
        ("mAs", 1e-3, "A s"),
        ("mph", 1.0, "mi/h"),
        ("kilometres / hour", 1.0, "km/h"),
        ("milliseconds", 1e-3, "s"),
        ("nV/√Hz", 1e-9, "V s^(1/2)"),
        ("V/sqrt(Hz)", 1.0, "V Hz^-0.5"),
        ("L/(100 km)", 1e-8, "m²"),
        ("1e-3 m", 1.0, "mm"),
        ("10^-17 erg/s/cm^2/Å", 1e-10, "W/m^3"),
        ("2.5×10⁻³ kg", 2.5, "g"),
    ];
    names.into_iter().for_each(|(text, factor, base)| is(text, factor, base));
}

#[test]
fn every_prefix_is_exact() {
    let prefixes = "q r y z a f p n µ m c d da h k M G T P E Z Y R Q".split(' ');
    let decades = (-30..=30).filter(|n: &i32| *n != 0 && (n % 3 == 0 || n.abs() < 3));
    for (prefix, decade) in prefixes.zip(decades) {
        for base in ["m", "g", "s", "mol", "Pa"] {
            is(&format!("{prefix}{base}"), format!("1e{decade}").parse().unwrap(), base);
        }
    }
    assert_eq!(unit("km mm").factor_to(&unit("m²")), Ok(1.0));
    assert_eq!(unit("µm³").factor_to(&unit("nm³")), Ok(1e9));
}

#[test]
fn one_unit_has_many_spellings() {
    let spellings = [
        "m·s⁻²",
        "m s^-2",
        "m/s/s",
        "m/s2",
        "m*s**-2",
        "m.s-2",
        "m.s^-2",
        "m s^{-2}",
        "m s^(-2)",
        " m  /  s ^ 2 ",
        "\u{FEFF}m\u{A0}s^−2\r\n",
        "[m/s²]",
        "(m/s)/s",
        "s⁻² ⋅ m",
        "meter/sec^2",
        "m^1.s^-2.0",
        "(m^(1/2)/s)^2",
    ];
    for text in spellings {
        assert_eq!(unit(text), unit("m/s²"), "{text}");
    }
    assert_eq!(unit("10^-17 erg").to_string(), "1e-17·erg");
    assert_eq!(unit("/s").to_string(), "s⁻¹");
    assert_eq!(unit("kg m^-3").to_string(), "kg/m³");
    assert_eq!((&unit("km/h") * &unit("hours")).pow(2, 4).to_string(), "km^(1/2)");
}

#[test]
fn what_is_unknown_or_ambiguous_is_refused_by_name() {
    let cases = [
        ("m/parsnip", "`parsnip` is unknown"),
        ("Kg", "did you mean `kg`"),
        ("Nm", "or `N m`"),
        ("pt", "`pt` is unknown"),
        ("J/mol K", "needs brackets"),
        ("J/mol*K", "needs brackets"),
        ("L/100km", "needs brackets"),
        ("m^1/2", "fractional power in brackets"),
        ("m 2", "write a power"),
        ("m2.5", "write a power"),
        ("°C", "has an offset"),
        ("deg C", "has an offset"),
        ("deg.C", "has an offset"),
        ("°30′", "a further part"),
        ("°5", "a further part"),
        ("h30", "a further part"),
        ("ft3in", "a further part"),
        ("W/(m °C)", "has an offset"),
        ("(m", "not closed"),
        ("m)", "`)` was not expected"),
        ("m/", "it ends where"),
        ("()", "a unit was expected"),
        ("m^", "an exponent must be"),
        ("m^(1/0)", "denominator is zero"),
        ("m^12345678901", "nine digits"),
        ("((m^999999999)^999999999)^999999999", "64 bits"),
        ("0 m", "is zero"),
        ("pc^100", "range of f64"),
        ("-3 m", "a unit was expected"),
    ];
    for (text, expected) in cases {
        let message = text.parse::<RuntimeUnit>().expect_err(text).to_string();
        assert!(message.contains(expected) && message.contains(text), "{message}");
    }
    assert!(
        "(".repeat(1 << 20).parse::<RuntimeUnit>().unwrap_err().to_string().contains("over 200")
    );
}

#[test]
fn users_define_names_but_never_change_one() {
    RuntimeUnit::define("smoot", "1.7018 m").unwrap();
    RuntimeUnit::define("smoot", "1.7018 m").unwrap();
    is("ksmoot/h", 1701.8, "m/h");
    for (name, meaning) in
        [("smoot", "2 m"), ("km", "mi"), ("a b", "m"), ("x2", "m"), ("", "m"), ("new", "nonsense")]
    {
        assert!(RuntimeUnit::define(name, meaning).is_err(), "{name}");
    }
}

#[test]
fn a_derived_unit_prints_as_people_write_it() {
    #[track_caller]
    fn prints<U: Unit>(named: Named<U>, text: &str) {
        assert_eq!([Named::<U>::SI.to_string(), RuntimeUnit::of::<U>().to_string()], [text; 2]);
        assert_eq!(
            (unit(text), unit(text).factor_to(&named.into_unit().unwrap())),
            (RuntimeUnit::of::<U>(), Ok(1.0))
        );
    }
    let root = Named::<Sqrt<Hertz>>::SI;
    prints(VOLT / root, "V/√Hz");
    prints(TESLA / root, "T/√Hz");
    prints(WATT / root, "W/√Hz");
    prints(AMPERE / root, "A/√Hz");
    prints(M / root, "m/√Hz");
    prints(VOLT * VOLT / HERTZ, "V²/Hz");
    prints(VOLT / M, "V/m");
    prints(WATT / M / M, "W/m²");
    prints(WATT / M / KELVIN, "W/(m·K)");
    prints(JOULE / KG / KELVIN, "J/(kg·K)");
    prints(JOULE * S, "J·s");
    prints(NEWTON * S, "kg·m/s");
    prints(NEWTON / M, "N/m");
    prints(OHM * M, "Ω·m");
    prints(AMPERE / VOLT / M, "S/m");
    prints(FARAD / M, "F/m");
    prints(NEWTON / KG, "m/s²");
    prints(KG / M / M / M, "kg/m³");
    prints(KG / M / M / S, "kg/(m²·s)");
    prints(AMPERE * M * M, "m²·A");
}

#[test]
fn static_and_named_units_have_run_time_twins() {
    assert_eq!(RuntimeUnit::of::<Quotient<Joule, Kelvin>>(), unit("J/K"));
    assert_eq!((RuntimeUnit::of::<Ohm>(), RuntimeUnit::of::<One>()), (unit("ohm"), unit("")));
    assert_eq!((KM / HOUR).into_unit(), Ok(unit("km/h")));
    // Planck's constant is not an hour.
    assert_eq!(
        constants::PLANCK.into_unit().unwrap().factor_to(&unit("J s")),
        Ok(6.626_070_15e-34)
    );
}
