//! How a unit is printed.

use super::si::{Coulomb, Farad, Henry, Joule, Newton, Ohm, Pascal, Tesla, Volt, Watt, Weber};
use super::{Unit, halves};

const BASES: [&str; 7] = ["kg", "m", "s", "A", "K", "mol", "cd"];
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
    spell(halves::<U>())
}

fn spell(halves: [i8; 7]) -> String {
    if let Some((_, name)) = DERIVED.iter().find(|(derived, _)| *derived == halves) {
        return (*name).into();
    }
    let powers = |keep: fn(i8) -> bool, sign: i8| {
        let factors = BASES.iter().zip(halves).filter(|(_, n)| keep(*n));
        factors.map(|(base, n)| power(base, sign * n)).collect::<Vec<_>>()
    };
    let (above, below) = (powers(|n| n > 0, 1).join("·"), powers(|n| n < 0, -1));
    match below.as_slice() {
        [] => above,
        _ if above.is_empty() => powers(|n| n < 0, 1).join("·"),
        [only] => format!("{above}/{only}"),
        _ => format!("{above}/({})", below.join("·")),
    }
}

fn power(base: &str, halves: i8) -> String {
    const DIGITS: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
    let raised = |c: char| c.to_digit(10).map_or('⁻', |digit| DIGITS[digit as usize]);
    match halves {
        2 => base.into(),
        _ if halves % 2 == 0 => {
            base.chars().chain((halves / 2).to_string().chars().map(raised)).collect()
        }
        _ => format!("{base}^({halves}/2)"),
    }
}
