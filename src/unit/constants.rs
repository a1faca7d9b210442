//! Physical constants, from the CODATA 2022 adjustment.

use super::si::named;
use super::{
    Ampere, Coulomb, Farad, Henry, Inverse, Joule, Kelvin, Kelvins, Kilogram, Kilograms, Metre,
    Metres,
};
use super::{Mole, Named, One, Product, Quotient, Second, Seconds, Si};
use std::f64::consts::TAU;

named! {
    /// The Newtonian constant of gravitation.
    G: Si<Kilograms<-1>, Metres<3>, Seconds<-2>> = 6.674_30e-11, "G";
    SPEED_OF_LIGHT: Quotient<Metre, Second> = 299_792_458.0, "c";
    PLANCK: Product<Joule, Second> = 6.626_070_15e-34, "h";
    REDUCED_PLANCK: Product<Joule, Second> = PLANCK.si_value() / TAU, "ħ";
    ELEMENTARY_CHARGE: Coulomb = 1.602_176_634e-19, "e";
    BOLTZMANN: Quotient<Joule, Kelvin> = 1.380_649e-23, "k";
    AVOGADRO: Inverse<Mole> = 6.022_140_76e23, "N_A";
    GAS_CONSTANT: Quotient<Joule, Product<Kelvin, Mole>> = AVOGADRO.si_value() * BOLTZMANN.si_value(), "R";
    FARADAY: Quotient<Coulomb, Mole> = AVOGADRO.si_value() * ELEMENTARY_CHARGE.si_value(), "F";
    STEFAN_BOLTZMANN: Si<Kilograms<1>, Seconds<-3>, Kelvins<-4>> = 5.670_374_419_184_43e-8, "σ";
    FINE_STRUCTURE: One = 7.297_352_564_3e-3, "α";
    VACUUM_PERMEABILITY: Quotient<Henry, Metre> = 1.256_637_061_27e-6, "µ₀";
    VACUUM_PERMITTIVITY: Quotient<Farad, Metre> = 8.854_187_818_8e-12, "ε₀";
    ELECTRON_MASS: Kilogram = 9.109_383_713_9e-31, "mₑ";
    PROTON_MASS: Kilogram = 1.672_621_925_95e-27, "mₚ";
    NEUTRON_MASS: Kilogram = 1.674_927_500_56e-27, "mₙ";
    /// The atomic mass constant, or dalton.
    ATOMIC_MASS: Kilogram = 1.660_539_068_92e-27, "u";
    RYDBERG: Inverse<Metre> = 10_973_731.568_157, "R∞";
    BOHR_RADIUS: Metre = 5.291_772_105_44e-11, "a₀";
    BOHR_MAGNETON: Product<Ampere, Si<Metres<2>>> = 9.274_010_065_7e-24, "µ_B";
    /// A conventional value, not a measured one.
    STANDARD_GRAVITY: Si<Metres<1>, Seconds<-2>> = 9.806_65, "gₙ";
}
