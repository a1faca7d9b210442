//! Text that stays text: a `'` goes before whatever a spreadsheet, or our reader, would take for more.

use super::number::{self, has_digit};
use super::rows::{DELIMITERS, trim};
use std::borrow::Cow;

const MONTHS: &str =
    "january february march april may june july august september october november december";

/// Formulas, numbers and dates start with something other than a letter, but for a few words. Any `'`
/// that is there already is passed over, so that guarding can be undone.
fn needs_guard(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    let (word, rest) = text.split_at(text.find(|c: char| !c.is_alphabetic()).unwrap_or(text.len()));
    let starts = |month: &str| month.starts_with(&word.to_ascii_lowercase());
    let is_date = word.len() >= 3 && has_digit(rest) && MONTHS.split(' ').any(starts);
    let is_value = number::flag(trim(text)).is_some() || number::parse(trim(text)).is_some();
    word.is_empty() || is_date || is_value || number::is_numeric(text)
}

/// Appends `text` as one cell, whichever of the usual delimiters it is read with. Spaces could
/// part it only if it `is_alone` in its row.
pub(super) fn push_cell(out: &mut String, text: &str, is_alone: bool) {
    let text = &*guarded(text);
    let has_columns = is_alone && text.contains(' ') && text.split(' ').any(number::is_value);
    let has_breaks = text.contains(DELIMITERS) || text.contains(['"', '\n', '\r']);
    if has_columns || has_breaks || trim(text) != text {
        out.extend(["\"", &text.replace('"', "\"\""), "\""]);
    } else {
        out.push_str(text);
    }
}

pub(super) fn guarded(text: &str) -> Cow<'_, str> {
    if needs_guard(text) { format!("'{text}").into() } else { text.into() }
}

pub(super) fn unguarded(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(text)
}
