//! How a unit is printed.

use super::si::{Coulomb, Farad, Henry, Joule, Newton, Ohm, Pascal, Tesla, Volt, Watt, Weber};
use super::{Inverse, Unit, halves};
use num_rational::Rational64;
use num_traits::{Signed, Zero};

pub(super) const SUPERSCRIPTS: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
pub(super) const BASES: [&str; 7] = ["kg", "m", "s", "A", "K", "mol", "cd"];
/// Of two that give equally short spellings, the earlier is the more usual: `V/m` and not `N/C`.
const DERIVED: [([i8; 7], &str); 12] = [
    (halves::<Volt>(), "V"),
    (halves::<Watt>(), "W"),
    (halves::<Tesla>(), "T"),
    (halves::<Joule>(), "J"),
    (halves::<Newton>(), "N"),
    (halves::<Pascal>(), "Pa"),
    (halves::<Coulomb>(), "C"),
    (halves::<Farad>(), "F"),
    (halves::<Ohm>(), "Ω"),
    (halves::<Inverse<Ohm>>(), "S"),
    (halves::<Henry>(), "H"),
    (halves::<Weber>(), "Wb"),
];

/// `J`, `m/s²`, `W/(m·K)` or `m⁻¹`; nothing for a plain number.
pub(crate) fn symbol<U: Unit>() -> String {
    fn of_halves(halves: [i8; 7]) -> String {
        let factors = factors(halves.map(Into::into)).into_iter();
        spell(factors.map(|(symbol, halves)| (symbol, Rational64::new(halves.into(), 2))))
    }
    of_halves(halves::<U>())
}

/// The shortest product of base units and at most one derived unit. Each exponent, here and in
/// `halves`, is doubled.
///
/// Mechanical units that read well as they are stay so: `m/s²` and `kg·m/s`, not `N/kg` and `N·s`.
pub(super) fn factors(halves: [i32; 7]) -> Vec<(&'static str, i32)> {
    let is_plain = halves[0] == 0 || halves.iter().all(|n| [-2, 0, 2].contains(n));
    let is_plain = is_plain && halves[3..].iter().all(|&n| n == 0);
    let derived = [2, -2, 4].into_iter().flat_map(|power| DERIVED.map(|derived| (derived, power)));
    let derived = derived.filter(|_| !is_plain).filter_map(|((own, symbol), power)| {
        let rest: [i32; 7] = std::array::from_fn(|i| halves[i] - i32::from(own[i]) * power / 2);
        // What is left over tells whether the derived unit is the right one.
        let is_mixed = rest[1] != 0 && rest[2] != 0 && rest[2] != 1;
        let is_short = rest.iter().filter(|&&n| n != 0).count() <= 2 && rest[2] <= 2;
        (is_short && !is_mixed).then_some(((symbol, power), rest))
    });
    // Of equally short spellings, one with amperes to spare is the less usual: `N/m` and not `T·A`.
    let length = |((_, power), rest): &((&str, i32), [i32; 7])| {
        let length: i32 = rest.iter().chain([power]).map(|n| n.abs() + i32::from(*n != 0)).sum();
        (length, *power != 0 && rest[3] != 0)
    };
    let spellings = [(("", 0), halves)].into_iter().chain(derived);
    let (derived, rest) = spellings.min_by_key(length).expect("the base units");
    let all = [derived].into_iter().chain(BASES.into_iter().zip(rest));
    let mut factors = Vec::from_iter(all.filter(|(_, n)| *n != 0));
    // These are spectral densities, which are per hertz: `V/√Hz` and `V²/Hz`.
    let is_density = rest[2] == 1 || rest[2] == 2 && derived.1 == 4;
    if is_density && factors.iter().any(|&(symbol, n)| symbol != "s" && n > 0) {
        factors.retain(|&(symbol, _)| symbol != "s");
        factors.push(("Hz", -rest[2]));
    }
    factors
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
        (1, 2) if base.ends_with("Hz") => format!("√{base}"),
        (n, 1) => base.chars().chain(n.to_string().chars().map(raised)).collect(),
        _ => format!("{base}^({exponent})"),
    }
}
