//! The names that the parser knows: its own, those that users define, and either after a prefix.

use super::Atom;
use crate::backend::lock;
use crate::unit::*;
use std::ops::Range;
use std::sync::{LazyLock, Mutex};

/// The spellings of each SI prefix, with its symbol first and its word last, and its power of ten.
const PREFIXES: [(&str, i32); 24] = [
    ("Q quetta", 30),
    ("R ronna", 27),
    ("Y yotta", 24),
    ("Z zetta", 21),
    ("E exa", 18),
    ("P peta", 15),
    ("T tera", 12),
    ("G giga", 9),
    ("M mega", 6),
    ("k kilo", 3),
    ("h hecto", 2),
    ("da deca", 1),
    ("d deci", -1),
    ("c centi", -2),
    ("m milli", -3),
    ("\u{B5} \u{3BC} u micro", -6),
    ("n nano", -9),
    ("p pico", -12),
    ("f femto", -15),
    ("a atto", -18),
    ("z zepto", -21),
    ("y yocto", -24),
    ("r ronto", -27),
    ("q quecto", -30),
];

struct Entry {
    atom: Atom,
    /// The first is the one that it prints.
    symbols: Vec<String>,
    /// These may be plural, and take a prefix that is a word too.
    words: &'static str,
    /// The powers of ten of the prefixes that it takes.
    prefixes: Range<i32>,
    /// These come before any that a user has defined.
    is_built_in: bool,
}

/// `"symbols" "words": Unit = factor`, then `* 10^decade` if it is a power of ten.
macro_rules! entries {
    ($prefixes:expr; $($symbols:literal $words:literal: $unit:ty = $factor:expr $(, $decade:literal)?;)*) => {
        [$({
            let symbols: Vec<String> = $symbols.split(' ').map(Into::into).collect();
            let atom = Atom { decade: 0 $(+ $decade)?, ..Atom::of::<$unit>(&symbols[0], $factor) };
            Entry { atom, symbols, words: $words, prefixes: $prefixes, is_built_in: true }
        }),*]
    };
}

type Area = Si<Metres<2>>;
type Dose = Quotient<Joule, Kilogram>;

const ANY_PREFIX: Range<i32> = -30..31;
const LIGHT: f64 = constants::SPEED_OF_LIGHT.si_value();
const INCH: f64 = 0.0254;
const POUND: f64 = 0.453_592_37;

static ENTRIES: LazyLock<Mutex<Vec<Entry>>> = LazyLock::new(|| {
    let prefixed = entries! { ANY_PREFIX;
        "m" "metre meter": Metre = 1.0;
        "g" "gram": Kilogram = 1.0, -3;
        "s sec secs" "second": Second = 1.0;
        "A" "ampere amp": Ampere = 1.0;
        "K \u{212A}" "kelvin": Kelvin = 1.0;
        "mol" "mole": Mole = 1.0;
        "cd" "candela": Candela = 1.0;
        "rad" "radian": One = 1.0;
        "sr" "steradian": One = 1.0;
        "Hz" "hertz": Hertz = 1.0;
        "N" "newton": Newton = 1.0;
        "Pa" "pascal": Pascal = 1.0;
        "J" "joule": Joule = 1.0;
        "W" "watt": Watt = 1.0;
        "C" "coulomb": Coulomb = 1.0;
        "V" "volt": Volt = 1.0;
        "F" "farad": Farad = 1.0;
        "\u{3A9} \u{2126} ohm Ohm" "ohm": Ohm = 1.0;
        "S" "siemens": Inverse<Ohm> = 1.0;
        "Wb" "weber": Weber = 1.0;
        "T" "tesla": Tesla = 1.0;
        "H" "henry": Henry = 1.0;
        "lm" "lumen": Candela = 1.0;
        "lx" "lux": Quotient<Candela, Area> = 1.0;
        "Bq" "becquerel": Hertz = 1.0;
        "Gy" "gray": Dose = 1.0;
        "Sv" "sievert": Dose = 1.0;
        "kat" "katal": Quotient<Mole, Second> = 1.0;
        "L l" "litre liter": Si<Metres<3>> = 1.0, -3;
        "bar" "bar": Pascal = 1.0, 5;
        "Torr torr" "": Pascal = 101_325.0 / 760.0;
        "eV" "electronvolt": Joule = EV.si_value();
        "cal" "calorie": Joule = 4.184;
        "Wh" "": Joule = HOUR.si_value();
        "Ah" "": Coulomb = HOUR.si_value();
        "Da" "dalton": Kilogram = constants::ATOMIC_MASS.si_value();
        "G" "gauss": Tesla = 1.0, -4;
        "yr yrs" "year": Second = YEAR.si_value();
        "pc" "parsec": Metre = PARSEC.si_value();
        "ly" "": Metre = LIGHT_YEAR.si_value();
        "Jy" "jansky": Quotient<Joule, Area> = 1.0, -26;
    };
    // `Mb`, `Pb` and `kb` are not cross sections, nor `PM` and `KM` concentrations.
    let small = entries! { -18..-2;
        "b barn" "barn": Area = 1.0, -28;
        "M" "molar": Quotient<Mole, Si<Metres<3>>> = 1.0, 3;
    };
    let magnetic = entries! { -3..4;
        "Oe" "oersted": Quotient<Ampere, Metre> = 250.0 / std::f64::consts::PI;
    };
    // A prefix on these would claim names that people mean otherwise, such as `pt`.
    let bare = entries! { 0..0;
        "min mins" "minute": Second = MINUTE.si_value();
        "h hr hrs" "hour": Second = HOUR.si_value();
        "d" "day": Second = DAY.si_value();
        "wk" "week": Second = 7.0 * DAY.si_value();
        "au AU" "": Metre = AU.si_value();
        "\u{C5} \u{212B}" "angstrom": Metre = 1.0, -10;
        "in inches" "inch": Metre = INCH;
        "ft foot feet" "": Metre = 0.3048;
        "mi" "mile": Metre = 1609.344;
        "mph" "": Quotient<Metre, Second> = 0.447_04;
        "ha" "hectare": Area = 1.0, 4;
        "t" "tonne": Kilogram = 1.0, 3;
        "lb lbs" "": Kilogram = POUND;
        "u amu" "": Kilogram = constants::ATOMIC_MASS.si_value();
        "M☉ M⊙ Msun M_sun" "": Kilogram = SOLAR_MASS.si_value();
        "M⊕ Mearth M_earth" "": Kilogram = EARTH_MASS.si_value();
        "R☉ R⊙ Rsun R_sun" "": Metre = 6.957e8;
        "L☉ L⊙ Lsun L_sun" "": Watt = 3.828e26;
        "c" "": Quotient<Metre, Second> = LIGHT;
        "hartree Hartree Ha Eh E_h" "hartree": Joule = 4.359_744_722_206e-18;
        "debye Debye D" "debye": Product<Coulomb, Metre> = 1e-21 / LIGHT;
        "rpm RPM" "": Hertz = 1.0 / MINUTE.si_value();
        "mAs" "": Coulomb = 1.0, -3;
        "erg" "erg": Joule = 1.0, -7;
        "dyn" "dyne": Newton = 1.0, -5;
        "atm" "": Pascal = 101_325.0;
        "mmHg" "": Pascal = 133.322_387_415;
        "psi" "": Pascal = POUND * constants::STANDARD_GRAVITY.si_value() / (INCH * INCH);
        "° deg" "degree": One = DEG.si_value();
        "′ arcmin" "arcminute": One = DEG.si_value() / 60.0;
        "″ arcsec" "arcsecond": One = ARCSEC.si_value();
        "mas" "": One = ARCSEC.si_value(), -3;
        "\u{B5}as \u{3BC}as uas" "": One = ARCSEC.si_value(), -6;
        "%" "percent": One = 1.0, -2;
        "‰" "": One = 1.0, -3;
        "ppm" "": One = 1.0, -6;
        "ppb" "": One = 1.0, -9;
    };
    Mutex::new(prefixed.into_iter().chain(small).chain(magnetic).chain(bare).collect())
});

impl Entry {
    fn has_symbol(&self, name: &str) -> bool {
        self.symbols.iter().any(|symbol| symbol == name)
    }

    fn has_word(&self, name: &str) -> bool {
        let matches = |word| name == word || name.strip_suffix('s') == Some(word);
        self.words.split_whitespace().any(matches)
    }
}

pub(super) fn find(name: &str) -> Option<Atom> {
    find_in(&lock(&ENTRIES), name)
}

pub(super) fn is_built_in(atom: &Atom) -> bool {
    let entries = lock(&ENTRIES);
    let built_in = &entries[..entries.partition_point(|entry| entry.is_built_in)];
    find_in(built_in, &atom.symbol).as_ref() == Some(atom)
}

/// The symbols of the prefix and of the unit, if `name` has both.
pub(super) fn prefixed(name: &str) -> Option<(&'static str, String)> {
    let entries = lock(&ENTRIES);
    let (prefix, _, entry) = split(&entries, name).filter(|_| whole(&entries, name).is_none())?;
    entry.is_built_in.then(|| (prefix, entry.atom.symbol.clone()))
}

/// A whole name wins over one with a prefix, so `min` is not a thousandth of an inch.
fn find_in(entries: &[Entry], name: &str) -> Option<Atom> {
    whole(entries, name).map(|entry| entry.atom.clone()).or_else(|| {
        let (prefix, decade, Entry { atom, .. }) = split(entries, name)?;
        let symbol = [prefix, &atom.symbol].concat();
        Some(Atom { symbol, decade: atom.decade + decade, ..atom.clone() })
    })
}

fn whole<'e>(entries: &'e [Entry], name: &str) -> Option<&'e Entry> {
    entries.iter().find(|entry| entry.has_symbol(name) || entry.has_word(name))
}

/// The symbol of a prefix, its power of ten, and the unit that follows it.
fn split<'e>(entries: &'e [Entry], name: &str) -> Option<(&'static str, i32, &'e Entry)> {
    entries.iter().find_map(|entry| {
        let mut allowed = PREFIXES.iter().filter(|(_, decade)| entry.prefixes.contains(decade));
        let (spellings, decade) = allowed.find(|(spellings, _)| {
            let (symbols, word) = spellings.rsplit_once(' ').expect("a symbol and a word");
            let rests = symbols.split(' ').filter_map(|symbol| name.strip_prefix(symbol));
            { rests }.any(|rest| entry.has_symbol(rest))
                || name.strip_prefix(word).is_some_and(|rest| entry.has_word(rest))
        })?;
        Some((spellings.split(' ').next()?, *decade, entry))
    })
}

/// Defining a known name again is allowed, if its size agrees to rounding.
pub(super) fn define(atom: Atom) -> Result<(), String> {
    let mut entries = lock(&ENTRIES);
    let Some(known) = find_in(&entries, &atom.symbol).map(RuntimeUnit::from) else {
        let symbols = vec![atom.symbol.clone()];
        entries.push(Entry { atom, symbols, words: "", prefixes: ANY_PREFIX, is_built_in: false });
        return Ok(());
    };
    match known.factor_to(&atom.into()).is_ok_and(|factor| (factor - 1.0).abs() < 1e-14) {
        true => Ok(()),
        false => Err(format!("that name already means {}", known.describe())),
    }
}

/// Why `name` is not known, and what may have been meant.
pub(super) fn explain(name: &str) -> String {
    let lower = name.to_lowercase();
    if ["°c", "℃", "degc", "celsius", "°f", "℉", "degf", "fahrenheit"].contains(&lower.as_str())
    {
        return format!(
            "`{name}` has an offset, so it is not a multiple of a unit; use `K`, or the type \
             `Celsius`"
        );
    }
    if name == "°K" {
        return "a kelvin is `K`, with no degree sign".into();
    }
    let (first, rest) = name.split_at(name.ceil_char_boundary(1));
    let cases = [first.to_lowercase() + rest, lower.clone(), first.to_uppercase() + rest];
    let halves = name.char_indices().map(|(at, _)| name.split_at(at));
    let products = halves.filter(|(a, b)| find(a).is_some() && find(b).is_some());
    let guesses = cases.into_iter().find(|case| find(case).is_some());
    let guesses = guesses.into_iter().chain(products.map(|(a, b)| format!("{a} {b}")).take(1));
    match guesses.map(|guess| format!("`{guess}`")).collect::<Vec<_>>().join(" or ") {
        none if none.is_empty() => format!("`{name}` is unknown; `RuntimeUnit::define` adds names"),
        guesses => format!("`{name}` is unknown; did you mean {guesses}?"),
    }
}
