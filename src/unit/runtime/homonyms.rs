//! Spellings of units that commonly mean something else beside the name of a quantity.

use super::names;

/// What the name of the quantity must be like for a spelling to be in doubt. Each has words, which
/// match whole if they have under three letters, and otherwise at the start of a word of the name.
enum Doubt {
    Unless(&'static str),
    If(&'static str),
}
use Doubt::{If, Unless};

const TIME: &str = "t dt time duration period elapsed age delay interval runtime lifetime rt";
const LENGTH: &str = "x y z r a d h l w dist len height width depth thick diam radius size pos sep \
                      semi displace wavelength rain precip snow";
const ELEMENTS: &str =
    "potassium nitrogen vanadium tungsten carbon fluorine hydrogen sulfur sulphur";
const OFFSET: &str = "°C or °F, which have an offset";

/// The spellings, what else they may mean, and when. These are in doubt in any brackets.
const ANYWHERE: [(&str, &str, Doubt); 7] = [
    ("C F", OFFSET, If("t temp")),
    ("M", "metres or millions", Unless("c conc molar kd ki km ic ec ionic")),
    ("D", "days or dioptres", Unless("p mu µ μ dipole moment")),
    ("Ha Eh", "hectares or a redox potential", Unless("e energ enthalp homo lumo gap")),
    ("b", "bits or a label", Unless("xs σ sigma cross xsec")),
    ("mb", "millibars", Unless("xs σ dσ sigma dsigma cross xsec")),
    ("c", "°C or a label", Unless("v β beta speed velocit")),
];

/// These are in doubt only where they may be a remark.
const IN_REMARKS: [(&str, &str, Doubt); 21] = [
    ("t", "a function of time", Unless("m mass weight load")),
    ("C F", OFFSET, Unless("q c charge capacit")),
    ("pH", "an acidity", Unless("l induct")),
    ("pK pC", "a chemist's logarithm", Unless("q t charge temp")),
    ("min", "a minimum", Unless(TIME)),
    ("in", "an input", Unless(LENGTH)),
    ("pm", "the afternoon", Unless(LENGTH)),
    ("au AU", "arbitrary or atomic units", Unless(LENGTH)),
    ("cal", "calibrated", Unless("e q energ heat enthalp work")),
    ("H", "high or horizontal", Unless("l induct")),
    ("S", "seconds or south", Unless("g conduct admitt")),
    ("G T", "a label", Unless("b bx by bz field magnet flux")),
    ("g mg", "standard gravity", If("a ax ay az acc gravit vibrat shock")),
    ("ms-1 ms^-1 ms⁻¹ ms-2 ms^-2 ms⁻²", "metres and seconds", Unless("k rate freq decay γ λ")),
    ("m", "minutes or millions", If("time duration elapsed age population revenue sales")),
    ("A", "ångströms", If("wavelength lambda λ length dist radius spacing lattice thick")),
    ("rad mrad krad", "a dose of radiation", If("dose")),
    ("K N V W C F H S", "a chemical element", If(ELEMENTS)),
    ("N K", "a count", If("n count number sample population total")),
    ("N W", "a direction", If("lat lon")),
    ("MW", "a molecular weight", If("mass weight")),
];

/// What a product with spaces in it may be instead, as `in cm`, `deg N`, `% RH` and `mg C/L` are.
fn as_phrase(text: &str) -> Option<&'static str> {
    let mut words = text.split_whitespace();
    let (first, second) = (words.next()?, words.next()?.split('/').next()?);
    let is_amount =
        ["g", "t", "mol"].contains(&names::prefixed(first).map_or(first.into(), |x| x.1).as_str());
    match (first, second) {
        ("in", _) => Some("the unit that follows the word `in`"),
        ("°" | "deg" | "degree" | "degrees", "N" | "S" | "W") => Some("a direction"),
        ("%", _) | (_, "%") => Some("a percentage of something"),
        (_, "C" | "N" | "S" | "H") if is_amount => Some("an amount of a chemical element"),
        _ => None,
    }
}

/// The prefixes that only some units have in common use. With another, as in `RH`, `PC` or `dT`, it is
/// more likely an abbreviation. Those from kilo down to femto that are not listed go with any unit.
const RARE_PREFIXES: [(&str, &str); 6] = [
    ("M G T", "Hz W J Ω Pa eV Wh Bq yr pc ly Jy bar cal Da Gy mol"),
    ("M", "V A N m g"),
    ("P", "Hz W J eV Wh Bq"),
    ("c d", "m L Gy bar"),
    ("h", "Pa L"),
    ("Q R Y Z E da a z y r q", ""),
];

/// What else the unit `text` may mean beside the name of a `quantity`, whose words are in lower
/// case, with `_` between them.
pub(super) fn other_meaning(
    text: &str,
    quantity: &str,
    may_be_remark: bool,
) -> Option<&'static str> {
    let has = |list: &str, word: &str| list.split(' ').any(|own| own == word);
    let is_about = |stems: &str, is_break: fn(char) -> bool| {
        let matches =
            |word: &str, stem: &str| word == stem || stem.len() > 2 && word.starts_with(stem);
        let mut words =
            quantity.split(is_break).map(|word| word.trim_end_matches(char::is_numeric));
        words.any(|word| stems.split_whitespace().any(|stem| matches(word, stem)))
    };
    let mut homonyms = ANYWHERE.iter().chain(IN_REMARKS.iter().filter(|_| may_be_remark));
    let found = homonyms.find(|(spellings, _, doubt)| {
        has(spellings, text)
            && match doubt {
                Unless(stems) => !is_about(stems, |c| !c.is_alphabetic()),
                // `Q(t)` is not about `t`.
                If(stems) => is_about(stems, |c| c == '_'),
            }
    });
    let is_abbreviation = names::prefixed(text).is_some_and(|(prefix, unit)| {
        let mut rare =
            RARE_PREFIXES.iter().filter(|(prefixes, _)| has(prefixes, prefix)).peekable();
        rare.peek().is_some() && !rare.any(|(_, units)| has(units, &unit))
    });
    // As in `C/min` or `J/g/C`.
    let is_per_degree = may_be_remark
        && (text.ends_with("/C") || ["C/s", "C/min", "C/h", "C/km", "C/W"].contains(&text))
        && !is_about("e q i field charge current", |c| !c.is_alphabetic());
    (found.map(|found| found.1).or_else(|| as_phrase(text)))
        .or(is_per_degree.then_some(OFFSET))
        .or((may_be_remark && is_abbreviation).then_some("an abbreviation"))
}
