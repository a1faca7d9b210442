//! The SI units as types, and the units that people measure in.

use super::Named;
use super::algebra::{
    Amperes, Candelas, Inverse, Kelvins, Kilograms, Metres, Moles, One, Product, Quotient, Seconds,
    Si,
};
use std::f64::consts::PI;

macro_rules! unit_types {
    ($($name:ident = $unit:ty;)*) => {$(
        #[doc = concat!("The unit `", stringify!($unit), "`.")]
        pub type $name = $unit;
    )*};
}

unit_types! {
    Kilogram = Si<Kilograms<1>>;
    Metre = Si<Metres<1>>;
    Second = Si<Seconds<1>>;
    Ampere = Si<Amperes<1>>;
    Kelvin = Si<Kelvins<1>>;
    Mole = Si<Moles<1>>;
    Candela = Si<Candelas<1>>;
    Hertz = Inverse<Second>;
    Newton = Si<Kilograms<1>, Metres<1>, Seconds<-2>>;
    Pascal = Si<Kilograms<1>, Metres<-1>, Seconds<-2>>;
    Joule = Product<Newton, Metre>;
    Watt = Quotient<Joule, Second>;
    Coulomb = Product<Ampere, Second>;
    Volt = Quotient<Watt, Ampere>;
    Farad = Quotient<Coulomb, Volt>;
    Ohm = Quotient<Volt, Ampere>;
    Weber = Product<Volt, Second>;
    Tesla = Quotient<Weber, Si<Metres<2>>>;
    Henry = Quotient<Weber, Ampere>;
}

macro_rules! named {
    ($($(#[$doc:meta])* $name:ident: $unit:ty = $value:expr, $symbol:literal;)*) => {$(
        #[doc = concat!("`", $symbol, "`.")]
        $(#[$doc])*
        pub const $name: Named<$unit> = Named::new($symbol, $value);
    )*};
}
pub(super) use named;

named! {
    M: Metre = 1.0, "m";
    KM: Metre = 1e3, "km";
    CM: Metre = 1e-2, "cm";
    MM: Metre = 1e-3, "mm";
    UM: Metre = 1e-6, "µm";
    NM: Metre = 1e-9, "nm";
    ANGSTROM: Metre = 1e-10, "Å";
    /// The IAU's nominal solar radius.
    SOLAR_RADIUS: Metre = 6.957e8, "R☉";
    /// The astronomical unit.
    AU: Metre = 149_597_870_700.0, "au";
    PARSEC: Metre = AU.si_value() * 648_000.0 / PI, "pc";
    MPC: Metre = 1e6 * PARSEC.si_value(), "Mpc";
    LIGHT_YEAR: Metre = 299_792_458.0 * YEAR.si_value(), "ly";
    BARN: Si<Metres<2>> = 1e-28, "barn";
    LITRE: Si<Metres<3>> = 1e-3, "L";

    KG: Kilogram = 1.0, "kg";
    GRAM: Kilogram = 1e-3, "g";
    /// The IAU's nominal solar mass parameter, over G.
    SOLAR_MASS: Kilogram = 1.327_124_4e20 / super::constants::G.si_value(), "M☉";
    /// The IAU's nominal terrestrial mass parameter, over G.
    EARTH_MASS: Kilogram = 3.986_004e14 / super::constants::G.si_value(), "M⊕";

    S: Second = 1.0, "s";
    MS: Second = 1e-3, "ms";
    US: Second = 1e-6, "µs";
    NS: Second = 1e-9, "ns";
    MINUTE: Second = 60.0, "min";
    HOUR: Second = 3600.0, "h";
    DAY: Second = 86_400.0, "d";
    /// The Julian year of 365.25 days.
    YEAR: Second = 365.25 * DAY.si_value(), "yr";

    AMPERE: Ampere = 1.0, "A";
    KELVIN: Kelvin = 1.0, "K";
    MOLE: Mole = 1.0, "mol";
    MOLAR: Si<Metres<-3>, Moles<1>> = 1e3, "mol/L";
    CANDELA: Candela = 1.0, "cd";
    HERTZ: Hertz = 1.0, "Hz";
    KHZ: Hertz = 1e3, "kHz";
    MHZ: Hertz = 1e6, "MHz";
    GHZ: Hertz = 1e9, "GHz";
    THZ: Hertz = 1e12, "THz";
    NEWTON: Newton = 1.0, "N";
    PASCAL: Pascal = 1.0, "Pa";
    BAR: Pascal = 1e5, "bar";
    JOULE: Joule = 1.0, "J";
    EV: Joule = super::constants::ELEMENTARY_CHARGE.si_value(), "eV";
    KEV: Joule = 1e3 * EV.si_value(), "keV";
    MEV: Joule = 1e6 * EV.si_value(), "MeV";
    GEV: Joule = 1e9 * EV.si_value(), "GeV";
    /// CODATA 2022.
    HARTREE: Joule = 4.359_744_722_206_0e-18, "hartree";
    WATT: Watt = 1.0, "W";
    /// The IAU's nominal solar luminosity.
    SOLAR_LUMINOSITY: Watt = 3.828e26, "L☉";
    JANSKY: Si<Kilograms<1>, Seconds<-2>> = 1e-26, "Jy";
    COULOMB: Coulomb = 1.0, "C";
    DEBYE: Product<Coulomb, Metre> = 1e-21 / 299_792_458.0, "debye";
    VOLT: Volt = 1.0, "V";
    FARAD: Farad = 1.0, "F";
    OHM: Ohm = 1.0, "Ω";
    WEBER: Weber = 1.0, "Wb";
    TESLA: Tesla = 1.0, "T";
    GAUSS: Tesla = 1e-4, "G";
    HENRY: Henry = 1.0, "H";

    /// Angles are plain numbers.
    RAD: One = 1.0, "rad";
    DEG: One = PI / 180.0, "°";
    ARCSEC: One = PI / 648_000.0, "″";
    PERCENT: One = 0.01, "%";
}
