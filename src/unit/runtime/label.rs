//! The unit in a label such as `X [KM]` or `acidity (pH)`, where it may not be what it seems.

use super::homonyms::other_meaning;
use super::parse::{LONGEST, is_in_name};
use super::{RuntimeUnit, names};

/// Each is commonly another unit than any that it spells in another case: the nautical mile, the
/// newton metre, the dietary calorie, the gram and the milliampere second.
const FALSE_FRIENDS: [&str; 7] = ["NM", "Nm", "Cal", "CAL", "gm", "GM", "MAS"];
const MOST_NAMES: usize = 6;
const MOST_SPELLINGS: usize = 64;
/// A longer name has a capital only at its start.
const LONGEST_SYMBOL: usize = 5;

/// The name of a quantity, and the `text` in the brackets after it.
pub(crate) struct Label<'l> {
    /// In lower case.
    pub quantity: &'l str,
    pub text: &'l str,
    /// Round brackets hold remarks as well as units.
    pub may_be_remark: bool,
    /// Whether all around it is in capitals, so that its own case tells nothing.
    pub is_in_capitals: bool,
}

impl Label<'_> {
    /// The unit as it is written, unless that is in doubt. If it must measure what `like` does, it may
    /// be the one such unit that the text spells in another case.
    pub fn unit(&self, like: Option<&RuntimeUnit>) -> Result<RuntimeUnit, String> {
        let text = self.text;
        let suits =
            |unit: &RuntimeUnit| like.is_none_or(|like| like.dimension() == unit.dimension());
        let written = text.parse::<RuntimeUnit>().map_err(|error| error.to_string());
        if like.is_none() {
            let unit = written.as_ref()?;
            if let Some(other) = other_meaning(text, self.quantity, self.may_be_remark) {
                return Err(format!("`{text}` may mean {other}, and not {}", unit.describe()));
            }
        }
        let has_both_cases = text.contains(char::is_lowercase) && text.contains(char::is_uppercase);
        if !self.is_in_capitals && written.as_ref().is_ok_and(|unit| suits(unit) || has_both_cases)
        {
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
    // Tables that `csv::write` made before `c` and `Eh` were units have these as they are.
    if FALSE_FRIENDS.contains(&name) || ["C", "EH"].contains(&name) && !kind_is_known {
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
