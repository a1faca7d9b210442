//! Numbers with a decimal point or a decimal comma, and the check that a file keeps to one of them.

use super::located;
use crate::io::file::excerpt;
use std::borrow::Cow;

/// `text` as Rust spells a number.
pub(super) fn respelled(text: &str) -> Cow<'_, str> {
    match text.is_ascii() && !text.contains(',') {
        true => text.into(),
        false => text.replace(',', ".").replace('−', "-").into(),
    }
}

/// With either mark. `NaN` and `inf` are numbers.
pub(super) fn parse(text: &str) -> Option<f64> {
    respelled(text).parse().ok()
}

/// Whether it is written with digits, and meant for a number even if it has spaces between them.
pub(super) fn is_numeric(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
        && text.split_whitespace().all(|word| parse(word).is_some())
}

/// Whether it is such as `1,234.5`, `1.234,5` or `1,234,567`.
pub(super) fn is_grouped(text: &str) -> bool {
    let has_groups = |(group, mark): (char, char)| {
        let mut groups = text.split(mark).next().unwrap_or_default().split(group);
        let first = groups.next().unwrap_or_default();
        let mut rest = groups.peekable();
        rest.peek().is_some()
            && rest.all(|next| could_group(first, next))
            && parse(&text.replace(group, "")).is_some()
    };
    text.contains(',') && [(',', '.'), ('.', ',')].into_iter().any(has_groups)
}

/// [`parse`], or what is wrong with `text`.
pub(super) fn float(text: &str) -> Result<f64, &'static str> {
    let Some(value) = parse(text) else {
        let is_grouping = |c: char| c.is_whitespace() || ".,'’".contains(c);
        let digits = text.replace(is_grouping, "");
        return Err(match parse(&digits).is_some_and(f64::is_finite) {
            true => {
                "has marks or spaces between its digits; save numbers without grouping, and with \
                     a comma, a semicolon or a tab between cells"
            }
            false => "is not a number",
        });
    };
    let is_nonzero =
        || text.split(['e', 'E']).next().is_some_and(|m| m.contains(|c| ('1'..='9').contains(&c)));
    match (value == 0.0 || value.is_infinite()) && is_nonzero() {
        true => Err("is outside the range of f64"),
        false => Ok(value),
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
    [("true", true), ("false", false)]
        .into_iter()
        .find_map(|(word, value)| text.eq_ignore_ascii_case(word).then_some(value))
}

/// What the numbers so far say of the decimal mark.
pub(super) struct Marks {
    /// The one that the user named.
    stated: Option<char>,
    /// A point needs no proof between commas, where it is the convention.
    trusts_points: bool,
    /// The first number with a mark: that mark, its line, its column and its text.
    first: Option<(char, usize, usize, String)>,
    /// Whether a mark has stood where no separator of thousands could.
    is_proven: bool,
}

impl Marks {
    pub fn new(stated: Option<char>, delimiter: char) -> Self {
        Self { stated, trusts_points: delimiter == ',', first: None, is_proven: stated.is_some() }
    }

    /// Takes note of `text`, which is a number.
    pub fn note(&mut self, text: &str, line: usize, column: usize) -> Result<(), String> {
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
                "has a `{mark}`, but {first} in line {first_line} has a `{known}`; save numbers with \
                 one decimal mark, and without grouping"
            ));
        }
        self.is_proven = self.is_proven
            || mark == '.' && self.trusts_points
            || !could_group(&text[..at], &text[at + 1..]);
        Ok(())
    }

    /// Fails if every mark could be a separator of thousands.
    pub fn finish(self) -> Result<(), String> {
        match self.first {
            Some((mark, line, column, text)) if !self.is_proven => Err(located(
                line,
                column,
                format!(
                    "the `{mark}` in {text} may be a decimal mark or group thousands; say which with \
                     `Reader::decimal_mark('{mark}')`, or save numbers without grouping"
                ),
            )),
            _ => Ok(()),
        }
    }
}

fn could_group(before: &str, after: &str) -> bool {
    let before = before.trim_start_matches(['+', '-', '−']);
    let is_group = after.len() == 3 && after.bytes().all(|byte| byte.is_ascii_digit());
    is_group && (1..=3).contains(&before.len()) && !before.starts_with('0')
}
