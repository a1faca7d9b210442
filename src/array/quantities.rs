//! Names for `f64` arrays of common units. For `f32`, write `Array<f32, Metre>`.

use super::Array;
use crate::unit::*;

macro_rules! quantities {
    ($($name:ident = $unit:ty, $symbol:literal;)*) => {$(
        #[doc = concat!("An `f64` array in ", $symbol, ".")]
        pub type $name = Array<f64, $unit>;
    )*};
}

quantities! {
    Mass = Kilogram, "kg";
    Length = Metre, "m";
    Time = Second, "s";
    Current = Ampere, "A";
    Temperature = Kelvin, "K";
    Amount = Mole, "mol";
    LuminousIntensity = Candela, "cd";
    Angle = One, "radians, which are plain numbers";
    Area = Si<Metres<2>>, "m²";
    Volume = Si<Metres<3>>, "m³";
    Density = Si<Kilograms<1>, Metres<-3>>, "kg/m³";
    Frequency = Hertz, "Hz";
    Velocity = Si<Metres<1>, Seconds<-1>>, "m/s";
    Acceleration = Si<Metres<1>, Seconds<-2>>, "m/s²";
    Momentum = Product<Newton, Second>, "kg·m/s";
    Force = Newton, "N";
    Stiffness = Quotient<Newton, Metre>, "N/m";
    Pressure = Pascal, "Pa";
    Energy = Joule, "J";
    Power = Watt, "W";
    Action = Product<Joule, Second>, "J·s";
    Entropy = Quotient<Joule, Kelvin>, "J/K";
    Charge = Coulomb, "C";
    Voltage = Volt, "V";
    Resistance = Ohm, "Ω";
    Capacitance = Farad, "F";
    Inductance = Henry, "H";
    MagneticFlux = Weber, "Wb";
    MagneticField = Tesla, "T";
}
