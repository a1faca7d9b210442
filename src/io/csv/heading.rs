//! A column's name and unit.

use super::Outcome;
use super::reader::Reader;
use super::rows::{Cell, extent, trim};
use super::text::unguarded;
use crate::unit::{Label, RuntimeUnit};

#[derive(Debug, Clone)]
pub(super) struct Heading {
    pub whole: String,
    pub name: String,
    /// What is in the brackets at its end.
    pub unit: Option<String>,
}

impl Heading {
    pub fn new(cell: &str) -> Self {
        let narrow =
            |c| "（）［］".chars().zip("()[]".chars()).find(|x| x.0 == c).map_or(c, |x| x.1);
        let whole: String = trim(unguarded(trim(cell))).chars().map(narrow).collect();
        let (name, unit) = split(&whole).map_or((&*whole, None), |(name, unit)| (name, Some(unit)));
        Self { name: name.into(), unit: unit.map(Into::into), whole }
    }

    pub fn all(cells: &[Cell]) -> Vec<Self> {
        cells[..extent(cells)].iter().map(|cell| Self::new(&cell.text())).collect()
    }

    /// With what a row of units has below it, in brackets or not.
    pub fn with_unit(self, text: &str) -> Self {
        let has_brackets = text.starts_with(['(', '[']) && text.ends_with([')', ']']);
        let [open, close] = if has_brackets { ["", ""] } else { ["(", ")"] };
        let joined = Self::new(&format!("{} {open}{text}{close}", self.whole));
        if is_plain(text) || joined.unit == self.unit { self } else { joined }
    }

    pub fn has_known_unit(&self, reader: &Reader) -> bool {
        let is_unit = |text: &String| text.parse::<RuntimeUnit>().is_ok();
        self.unit.as_ref().is_some_and(|text| is_unit(text) || reader.meaning(text).is_some())
    }

    /// The unit in its brackets, which may have to measure what `like` does.
    ///
    /// In `CURRENT [MA]` the capitals tell nothing, nor in `I [MA]` if that is `among_capitals`.
    pub fn read_unit(
        &self,
        like: Option<&RuntimeUnit>,
        among_capitals: bool,
    ) -> Outcome<RuntimeUnit> {
        let text = self.unit.as_deref().filter(|text| !is_plain(text)).unwrap_or_default();
        let is_in_capitals = !self.whole.contains(char::is_lowercase)
            && (among_capitals || is_in_capitals(&self.name));
        let (quantity, may_be_remark) = (&loosely(&self.name), self.whole.ends_with(')'));
        Label { quantity, text, may_be_remark, is_in_capitals }.unit(like)
    }
}

fn is_plain(unit: &str) -> bool {
    unit.chars().all(|c| "-–—".contains(c))
}

/// One capital alone is a symbol.
pub(super) fn is_in_capitals(name: &str) -> bool {
    !name.contains(char::is_lowercase) && name.matches(char::is_uppercase).count() > 1
}

/// What is before the brackets at the end, which may have others in them, and what is within.
fn split(heading: &str) -> Option<(&str, &str)> {
    let (open, close) = [('[', ']'), ('(', ')')].into_iter().find(|x| heading.ends_with(x.1))?;
    let mut depth = 0;
    let (start, _) = heading.char_indices().rev().find(|&(_, c)| {
        depth += i32::from(c == close) - i32::from(c == open);
        depth == 0
    })?;
    let name = trim(&heading[..start]);
    let unit = trim(&heading[start + 1..heading.len() - 1]);
    // `v[1]` and `mass (2019)` are names, but `[1]` after a space is the unit of plain numbers.
    let is_index = unit.parse::<u64>().is_ok() && (unit != "1" || heading[..start].ends_with(name));
    (!name.is_empty() && !is_index).then_some((name, unit))
}

/// What is the same for `Wind speed`, `WIND-SPEED` and `wind_speed`.
pub(super) fn loosely(name: &str) -> String {
    let words = name.split(|c: char| c.is_whitespace() || c == '-' || c == '_');
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("_").to_lowercase()
}
