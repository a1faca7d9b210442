//! Printing a value with its error, both rounded to the error's leading digits.

use super::print::{Notation, print_entries, printing};
use super::{Array, Float, InUnit, check_broadcast};
use crate::backend::allocation::{collected, widened};
use crate::error::Result;
use crate::ir::{DType, broadcast_shapes};
use crate::run::{Leaf, Purpose};
use crate::unit::{Named, One, Unit};
use std::fmt::{self, Debug, Display, Formatter};
use std::panic::Location;

impl<E: Float, U: Unit> Array<E, U> {
    /// Prints with its `error`, which is rounded to two significant digits, or to as many as a precision asks for.
    /// The value is rounded to the same place. A unit such as `s` or `V` gets an SI prefix where that helps.
    ///
    /// ```
    /// use covector::units::*;
    ///
    /// let lifetime = (0.009_971_3 * S).plus_minus(0.000_102 * S);
    /// assert_eq!(lifetime.to_string(), "9.97 ± 0.10 ms");
    /// assert_eq!(format!("{:.1}", lifetime.display_in(US)), "10000 ± 100 µs");
    /// assert_eq!(format!("{lifetime:e}"), "(9.97 ± 0.10)e-3 s");
    /// ```
    #[track_caller]
    pub fn plus_minus(&self, error: impl InUnit<E, U>) -> PlusMinus<U> {
        PlusMinus { leaves: paired(&self.leaf, &error.to_leaf(E::DTYPE)), unit: None }
    }
}

/// A value and its error, to print. [`Array::plus_minus`] makes it.
#[derive(Clone)]
pub struct PlusMinus<U = One> {
    leaves: [Leaf; 2],
    unit: Option<Named<U>>,
}

impl<U: Unit> PlusMinus<U> {
    /// The same, to print in a chosen unit.
    #[must_use]
    pub fn display_in(&self, unit: Named<U>) -> Self {
        Self { leaves: self.leaves.clone(), unit: Some(unit) }
    }
}

printing!([U: Unit] PlusMinus<U>, |own, notation, f| match own.unit {
    Some(unit) => print_pairs(&own.leaves, (unit.si_value(), &unit.to_string()), false, notation, f),
    None => print_pairs(&own.leaves, (1.0, &Named::<U>::SI.to_string()), true, notation, f),
});

impl<U: Unit> Debug for PlusMinus<U> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// Values and errors of one type, in the shape that they broadcast to.
#[track_caller]
pub(crate) fn paired(value: &Leaf, error: &Leaf) -> [Leaf; 2] {
    check_broadcast("plus_minus", &[value.shape(), error.shape()]);
    let shape = broadcast_shapes(value.shape(), error.shape()).expect("just checked");
    [value, error].map(|leaf| match (leaf.shape() == &*shape, leaf.dtype()) {
        (true, _) => leaf.clone(),
        (false, DType::F32) => Array::<f32>::from_leaf(leaf.clone()).broadcast(&shape).leaf,
        (false, _) => Array::<f64>::from_leaf(leaf.clone()).broadcast(&shape).leaf,
    })
}

/// Prints values and errors in a unit of this `size` and `symbol`, to which it `may_prefix`.
pub(crate) fn print_pairs(
    leaves: &[Leaf; 2],
    (size, symbol): (f64, &str),
    may_prefix: bool,
    notation: Notation,
    f: &mut Formatter,
) -> fmt::Result {
    let read = |leaf: &Leaf| leaf.read(Purpose::Print, Location::caller(), widened).flatten();
    let pairs: Result<Vec<_>> = read(&leaves[0]).and_then(|values| {
        let pair = |(value, error): (f64, f64)| (value / size, (error / size).abs());
        collected(values.into_iter().zip(read(&leaves[1])?).map(pair))
    });
    let sizes = pairs.iter().flatten().flat_map(|&(value, error)| [value.abs(), error]);
    let largest = sizes.filter(|size| size.is_finite()).fold(0.0, f64::max);
    let (power, prefix) = match may_prefix && notation == Notation::Plain {
        true => prefix_for(largest, symbol),
        false => (0, ""),
    };
    let digits = f.precision().unwrap_or(2).clamp(1, MOST_DIGITS as usize);
    let entry = |(value, error)| {
        fmt::from_fn(move |f| {
            let text = spelled(shifted(value, -power), shifted(error, -power), digits, notation);
            write!(f, "{text:>0$}", f.width().unwrap_or(0))
        })
    };
    let entries = pairs.and_then(|pairs| collected(pairs.into_iter().map(entry)));
    print_entries(&leaves[0], entries, &format!("{prefix}{symbol}"), f)
}

/// The significant digits that every `f64` has.
const MOST_DIGITS: i32 = 15;

/// The power of ten and the SI prefix in which people would write so many of this unit.
fn prefix_for(size: f64, symbol: &str) -> (i32, &'static str) {
    const PREFIXES: [&str; 10] = ["f", "p", "n", "µ", "m", "", "k", "M", "G", "T"];
    let highest = match symbol {
        "s" | "K" | "mol" | "cd" => 0,
        "m" => 3,
        "A" | "Hz" | "N" | "Pa" | "J" | "W" | "C" | "V" | "F" | "Ω" | "Wb" | "T" | "H" => 12,
        _ => return (0, ""),
    };
    let power = 3 * decade(size).div_euclid(3);
    match (-15..=highest).contains(&power) && !(0.1..1e4).contains(&size) {
        true => (power, PREFIXES[(power / 3 + 5) as usize]),
        false => (0, ""),
    }
}

/// `1.234 ± 0.056`, or `(1.234 ± 0.056)e-9`. An error that is zero, not finite or below the value's last digit
/// rounds nothing.
fn spelled(value: f64, error: f64, digits: usize, notation: Notation) -> String {
    let rounded = format!("{error:.0$e}", digits - 1).parse().unwrap_or(error);
    let (first, last) = (decade(value.abs().max(rounded)), decade(rounded) + 1 - digits as i32);
    if error == 0.0 || !(value + error).is_finite() || first - last >= MOST_DIGITS {
        let is_extreme = value != 0.0 && !(1e-4..1e6).contains(&value.abs());
        let value = match notation == Notation::Plain && !is_extreme {
            true => value.to_string(),
            false => format!("{value:e}"),
        };
        return match error == 0.0 {
            true => format!("{value} ± 0"),
            false => format!("{value} ± {error:.0$e}", digits - 1),
        };
    }
    let is_positional = notation == Notation::Plain && (-4..6).contains(&first);
    let power = if is_positional { 0 } else { first };
    let decimals = (power - last).max(0) as usize;
    // Adding zero drops the sign of a value that has rounded to it.
    let [value, error] =
        [value, rounded].map(|x| shifted(shifted(x, -last).round() + 0.0, last - power));
    let both = format!("{value:.decimals$} ± {error:.decimals$}");
    match notation {
        _ if is_positional => both,
        Notation::UpperExp => format!("({both})E{power}"),
        _ => format!("({both})e{power}"),
    }
}

/// The digits and the power of ten of a finite number.
fn decimal(x: f64) -> Option<(String, i32)> {
    let text = format!("{x:e}");
    let (digits, power) = text.split_once('e')?;
    Some((digits.into(), power.parse().ok()?))
}

/// `⌊log₁₀ x⌋`, or 0 for zero.
fn decade(x: f64) -> i32 {
    decimal(x).map_or(0, |(_, power)| power)
}

/// `x · 10^places`, with the same decimal digits.
fn shifted(x: f64, places: i32) -> f64 {
    let moved =
        decimal(x).and_then(|(digits, power)| format!("{digits}e{}", power + places).parse().ok());
    moved.unwrap_or(x)
}
