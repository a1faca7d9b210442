//! Names for `f64` arrays of common units. For `f32`, write `Array<f32, Metre>`.

use super::Array;
use crate::unit::{
    Ampere, Candela, Coulomb, Farad, Henry, Hertz, Joule, Kelvin, Kg, Kilogram, M, Metre,
};
use crate::unit::{
    Mole, Newton, Ohm, One, Pascal, Product, Quotient, S, Second, Si, Tesla, Volt, Watt, Weber,
};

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
    Area = Si<M<2>>, "m²";
    Volume = Si<M<3>>, "m³";
    Density = Si<Kg<1>, M<-3>>, "kg/m³";
    Frequency = Hertz, "Hz";
    Velocity = Si<M<1>, S<-1>>, "m/s";
    Acceleration = Si<M<1>, S<-2>>, "m/s²";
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
