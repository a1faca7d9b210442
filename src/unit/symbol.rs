//! How a unit is printed.

use super::si::{Coulomb, Farad, Henry, Joule, Newton, Ohm, Pascal, Tesla, Volt, Watt, Weber};
use super::{Unit, halves};
use num_rational::Rational64;
use num_traits::{Signed, Zero};

pub(super) const SUPERSCRIPTS: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
pub(super) const BASES: [&str; 7] = ["kg", "m", "s", "A", "K", "mol", "cd"];
const DERIVED: [([i8; 7], &str); 11] = [
    (halves::<Newton>(), "N"),
    (halves::<Pascal>(), "Pa"),
    (halves::<Joule>(), "J"),
    (halves::<Watt>(), "W"),
    (halves::<Coulomb>(), "C"),
    (halves::<Volt>(), "V"),
    (halves::<Farad>(), "F"),
    (halves::<Ohm>(), "Ω"),
    (halves::<Weber>(), "Wb"),
    (halves::<Tesla>(), "T"),
    (halves::<Henry>(), "H"),
];

/// `J`, `m/s²`, `kg/(m·s)` or `m⁻¹`; nothing for a plain number.
pub(crate) fn symbol<U: Unit>() -> String {
    let exponents = halves::<U>().map(|halves| Rational64::new(halves.into(), 2));
    derived_symbol(halves::<U>())
        .map_or_else(|| spell(BASES.into_iter().zip(exponents)), Into::into)
}

pub(super) fn derived_symbol(halves: [i8; 7]) -> Option<&'static str> {
    DERIVED.iter().find(|(derived, _)| *derived == halves).map(|(_, name)| *name)
}

/// A product of powers, with the negative ones after a slash unless there are no others.
pub(super) fn spell<'a>(powers: impl Iterator<Item = (&'a str, Rational64)>) -> String {
    let (above, below): (Vec<_>, Vec<_>) =
        powers.filter(|(_, n)| !n.is_zero()).partition(|(_, n)| n.is_positive());
    let product = |powers: &[(&str, Rational64)], sign: i64| {
        powers.iter().map(|(base, n)| power(base, n * sign)).collect::<Vec<_>>().join("·")
    };
    match (above.len(), below.len()) {
        (_, 0) => product(&above, 1),
        (0, _) => product(&below, 1),
        (_, 1) => format!("{}/{}", product(&above, 1), product(&below, -1)),
        _ => format!("{}/({})", product(&above, 1), product(&below, -1)),
    }
}

fn power(base: &str, exponent: Rational64) -> String {
    let raised = |c: char| c.to_digit(10).map_or('⁻', |digit| SUPERSCRIPTS[digit as usize]);
    match (*exponent.numer(), *exponent.denom()) {
        (1, 1) => base.into(),
        (n, 1) => base.chars().chain(n.to_string().chars().map(raised)).collect(),
        _ => format!("{base}^({exponent})"),
    }
}
