//! Numbers with a decimal point or a decimal comma, and the check that a file keeps to one of them.

use super::{Outcome, located};
use crate::io::file::excerpt;
use std::borrow::Cow;

pub(super) fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

/// `text` as Rust spells a number. A `D` is Fortran's exponent, but not in a label such as `3D5`.
pub(super) fn respelled(text: &str) -> Cow<'_, str> {
    if !text.bytes().any(|x| matches!(x, b',' | b'D' | b'd' | 0x80..)) || text.ends_with(',') {
        return text.into();
    }
    let text = text.replace(',', ".");
    let text = if text.is_ascii() { text } else { text.replace('−', "-") };
    let is_fortran = text.contains(['D', 'd']) && text.contains(['.', '+', '-']);
    if is_fortran { text.replace(['D', 'd'], "e").into() } else { text.into() }
}

/// With either mark. `NaN` and `inf` are numbers.
pub(super) fn parse(text: &str) -> Option<f64> {
    respelled(text).parse().ok()
}

/// Whether it is one number, written with digits.
pub(super) fn is_number(text: &str) -> bool {
    has_digit(text) && parse(text).or_else(|| parse(&ungrouped(text, None))).is_some()
}

/// Whether it is meant for a number, even if it has spaces between its digits.
pub(super) fn is_numeric(text: &str) -> bool {
    is_number(text) || has_digit(text) && text.split_whitespace().all(|word| parse(word).is_some())
}

/// Whether it cannot be the name of a column.
pub(super) fn is_value(text: &str) -> bool {
    let is_special = ["nan", "NaN", "inf", "Inf"].contains(&text.trim_start_matches('-'));
    is_numeric(text) || is_special || flag(text).is_some()
}

/// `text` without its separators of thousands, if they can be nothing else: as in `1,234.5`, `1.234,5`
/// or `1,234,567`, or in `1,234` where the decimal `mark` is known to be a point.
pub(super) fn ungrouped(text: &str, mark: Option<char>) -> Cow<'_, str> {
    let is_separator = |&c: &char| matches!(c, ',' | '.' | '\'' | '’' | '\u{A0}' | '\u{202F}');
    let mut found = text.chars().filter(is_separator);
    let separator = found.next().filter(|&own| match mark {
        None if matches!(own, '.' | ',') => found.any(|next| own == ',' || next == ','),
        _ => Some(own) != mark,
    });
    let Some(separator) = separator else { return text.into() };
    let whole = text.split(|c| matches!(c, '.' | ',') && c != separator).next().unwrap_or(text);
    let (first, groups) = whole.split_once(separator).unwrap_or_default();
    let is_grouped = groups.split(separator).all(|group| could_group(first, group));
    if is_grouped { text.replace(separator, "").into() } else { text.into() }
}

/// [`parse`], or what is wrong with `text`.
pub(super) fn float(text: &str) -> Result<f64, &'static str> {
    let value = parse(text).ok_or_else(|| match is_number(&text.replace([' ', '.', ','], "")) {
        true => "has marks or spaces between its digits; save numbers without grouping",
        false => "is not a number",
    })?;
    let mantissa = || text.split(['e', 'E', 'd', 'D']).next().unwrap_or(text);
    // Long integers count or label things. Beyond 64 bits, zeros at the end may stand for an exponent.
    let whole = || text.trim_start_matches(['+', '-', '−', '0']).split(['.', ',']).next();
    let is = |digits: String| whole() == Some(digits.trim_start_matches('-'));
    let is_exact = || is(format!("{value:.0}")) || value.abs() > 2e19 && is(value.to_string());
    let is_long = value.is_finite() && value.abs() >= 2_f64.powi(53) && mantissa() == text;
    if (value == 0.0 || value.is_infinite()) && mantissa().contains(|c| ('1'..='9').contains(&c)) {
        Err("is outside the range of f64")
    } else if is_long && !is_exact() {
        Err("has no exact f64; an i64 may hold it if its column has no gap and no unit (see \
             `Reader::alias`), and `Reader::text` keeps its digits")
    } else {
        Ok(value)
    }
}

/// A spreadsheet may have written 12 as `12.0` or `1.2e1`.
pub(super) fn integer(text: &str) -> Result<i64, &'static str> {
    respelled(text).parse().or_else(|_| match float(text)? {
        value if value.fract() == 0.0 && value.abs() < 2_f64.powi(53) => Ok(value as i64),
        _ => Err("is not a whole number that an i64 holds exactly"),
    })
}

pub(super) fn flag(text: &str) -> Option<bool> {
    let is = |word| text.eq_ignore_ascii_case(word);
    (is("true") || is("false")).then(|| is("true"))
}

/// What the numbers so far say of the decimal mark.
pub(super) struct Marks {
    /// The one that the user named.
    pub stated: Option<char>,
    /// A point needs no proof between commas or spaces, where it is the convention.
    trusts_points: bool,
    /// The first number with a mark: that mark, its line, its column and its text.
    first: Option<(char, usize, usize, String)>,
    /// Whether a mark has stood where no separator of thousands could.
    is_proven: bool,
}

impl Marks {
    pub fn new(stated: Option<char>, trusts_points: bool) -> Self {
        Self { stated, trusts_points, first: None, is_proven: stated.is_some() }
    }

    /// Takes note of `text`, which is a number.
    pub fn note(&mut self, text: &str, line: usize, column: usize) -> Outcome<()> {
        let Some(at) = text.bytes().position(|byte| byte == b'.' || byte == b',') else {
            return Ok(());
        };
        let mark = char::from(text.as_bytes()[at]);
        let (known, first_line, _, first) =
            self.first.get_or_insert_with(|| (mark, line, column, excerpt(text)));
        if let Some(stated) = self.stated.filter(|&stated| stated != mark) {
            return Err(format!("has a `{mark}`, but the decimal mark is `{stated}`"));
        } else if *known != mark {
            return Err(format!(
                "has a `{mark}`, but {first} in line {first_line} has a `{known}`; if one groups \
                 thousands, name the other with `Reader::decimal_mark`"
            ));
        }
        self.is_proven = self.is_proven
            || mark == '.' && self.trusts_points
            || !could_group(&text[..at], &text[at + 1..]);
        Ok(())
    }

    /// Fails if every mark could be a separator of thousands.
    pub fn finish(self) -> Outcome<()> {
        let unproven = self.first.filter(|_| !self.is_proven);
        let Some((mark, line, column, text)) = unproven else { return Ok(()) };
        let problem = format!(
            "the `{mark}` in {text} may be a decimal mark or group thousands; name the decimal mark, \
             as with `Reader::decimal_mark('{mark}')`"
        );
        Err(located(line, column, problem))
    }
}

fn could_group(before: &str, after: &str) -> bool {
    let before = before.trim_start_matches(['+', '-', '−']);
    let is_group = after.len() == 3 && after.bytes().all(|byte| byte.is_ascii_digit());
    is_group && (1..=3).contains(&before.len()) && !before.starts_with('0')
}
