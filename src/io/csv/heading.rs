//! A column's name and unit.

use super::rows::trim;
use super::text::unguarded;
use crate::unit::RuntimeUnit;

pub(super) struct Heading {
    pub whole: String,
    pub name: String,
    /// What is in the brackets at its end.
    pub unit: Option<String>,
}

impl Heading {
    pub fn new(cell: &str) -> Self {
        let narrow = |c| match c {
            '（' => '(',
            '）' => ')',
            '［' => '[',
            '］' => ']',
            other => other,
        };
        let whole: String = trim(unguarded(trim(cell))).chars().map(narrow).collect();
        let (name, unit) = split(&whole).map_or((&*whole, None), |(name, unit)| (name, Some(unit)));
        Self { name: name.into(), unit: unit.map(Into::into), whole }
    }

    /// The unit in its brackets. If that must measure what `like` does, more can be made of it.
    ///
    /// In `CURRENT [MA]` the capitals tell nothing, nor in `I [MA]` if that is `among_capitals`.
    pub fn read_unit(
        &self,
        like: Option<&RuntimeUnit>,
        among_capitals: bool,
    ) -> Result<RuntimeUnit, String> {
        let text = self.unit.as_deref().unwrap_or_default();
        if ["", "-", "–", "—"].contains(&text) {
            return Ok(RuntimeUnit::default());
        } else if like.is_none() && text == "t" && self.whole == format!("{}(t)", self.name) {
            return Err("`(t)` may mean tonnes or a function of time".into());
        } else if like.is_none() && ["C", "F"].contains(&text) && self.is_like_temperature() {
            return Err(format!("`{text}` may mean °{text}, which has an offset"));
        }
        let is_shouted = !self.whole.contains(char::is_lowercase)
            && (among_capitals || is_in_capitals(&self.name));
        RuntimeUnit::in_any_case(text, like, !is_shouted)
    }

    fn is_like_temperature(&self) -> bool {
        loosely(&self.name)
            .split('_')
            .any(|word| word.starts_with("temp") || word.trim_end_matches(char::is_numeric) == "t")
    }
}

/// One capital alone is a symbol.
pub(super) fn is_in_capitals(name: &str) -> bool {
    !name.contains(char::is_lowercase) && name.matches(char::is_uppercase).count() > 1
}

/// What is before the brackets at the end, which may have others in them, and what is within.
fn split(heading: &str) -> Option<(&str, &str)> {
    let (open, close) =
        [('[', ']'), ('(', ')')].into_iter().find(|pair| heading.ends_with(pair.1))?;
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
