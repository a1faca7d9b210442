//! Reading a unit whose letter case cannot be trusted, as in the heading `X [KM]`.

use super::parse::{LONGEST, is_in_name};
use super::{RuntimeUnit, names};

/// Each is also a unit that we do not know, such as the nautical mile or the dietary calorie.
const FALSE_FRIENDS: [&str; 3] = ["NM", "Cal", "CAL"];
/// Each is also a unit of another kind: a torque, a volume, a carat, a knot, a year.
const OTHER_KINDS: [&str; 7] = ["nm", "am", "cc", "ct", "kt", "kn", "a"];
const MOST_NAMES: usize = 6;
const MOST_SPELLINGS: usize = 64;
/// A longer name has a capital only at its start.
const LONGEST_SYMBOL: usize = 5;

impl RuntimeUnit {
    /// `text` as it is written, if that `is_trusted` and measures what `like` does. Otherwise it is
    /// the one unit that `text` spells in any case.
    pub(crate) fn in_any_case(
        text: &str,
        like: Option<&Self>,
        is_trusted: bool,
    ) -> Result<Self, String> {
        let suits = |unit: &Self| like.is_none_or(|like| like.dimension() == unit.dimension());
        let written = text.parse::<Self>().map_err(|error| error.to_string());
        if is_trusted && written.as_ref().is_ok_and(suits) {
            return written;
        }
        let mut readings = Vec::new();
        for spelling in spellings(text, like.is_some()) {
            let unit = spelling.parse().ok();
            readings.extend(unit.filter(|unit| suits(unit) && !readings.contains(unit)));
        }
        match &readings[..] {
            [] if written.as_ref().is_ok_and(suits) && text.contains(is_in_name) => {
                Err(format!("the unit {text:?} has too many names to read in capitals"))
            }
            [] => written,
            [only] => Ok(only.clone()),
            [first, second, ..] => Err(format!("the unit {text:?} may be `{first}` or `{second}`")),
        }
    }
}

/// `text`, with each name in each case that makes it a unit.
fn spellings(text: &str, kind_is_known: bool) -> Vec<String> {
    let names = text.split(|c| !is_in_name(c)).filter(|name| !name.is_empty());
    if text.len() > LONGEST || names.count() > MOST_NAMES {
        return Vec::new();
    }
    let mut all = vec![String::new()];
    for piece in text.split_inclusive(|c| !is_in_name(c)) {
        let name = piece.trim_end_matches(|c| !is_in_name(c));
        let (cases, rest) = (cases(name, kind_is_known), &piece[name.len()..]);
        let longer = |start| cases.iter().map(move |case| format!("{start}{case}{rest}"));
        all = all.iter().flat_map(longer).collect();
        if all.len() > MOST_SPELLINGS {
            return Vec::new();
        }
    }
    all
}

fn cases(name: &str, kind_is_known: bool) -> Vec<String> {
    let lower = name.to_lowercase();
    if lower.is_empty() || lower == "sqrt" {
        return vec![lower];
    }
    // A table has kilograms far more often than kilogauss, and neither converts to the other.
    if name == "KG" && !kind_is_known {
        return vec![lower];
    }
    // `M` and `µM` are concentrations.
    let is_molar =
        name.strip_suffix('M').is_some_and(|prefix| !prefix.contains(char::is_uppercase));
    if FALSE_FRIENDS.contains(&name)
        || !kind_is_known && (is_molar || OTHER_KINDS.contains(&&*lower))
    {
        return vec![name.into()];
    }
    let free = Some(lower.chars().count()).filter(|&count| count <= LONGEST_SYMBOL).unwrap_or(1);
    let spelled = |capitals: u32| {
        let is_capital = |i: usize| i < free && capitals >> i & 1 == 1;
        let letter = |(i, c): (usize, char)| if is_capital(i) { c.to_ascii_uppercase() } else { c };
        lower.chars().enumerate().map(letter).collect::<String>()
    };
    let mut cases = Vec::from_iter((0..1 << free).map(spelled).chain([name.into()]));
    cases.sort();
    cases.dedup();
    cases.retain(|case| names::find(case).is_some());
    cases
}
