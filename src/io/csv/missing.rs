//! The cells that the user has said stand for NaN.

use super::number;

#[derive(Debug, Clone, Default)]
pub(super) struct Missing {
    texts: Vec<String>,
    /// Those of the texts that are numbers, since `-999` may be saved as `-999.0`.
    values: Vec<f64>,
}

impl Missing {
    pub fn add(&mut self, text: String) {
        self.values.extend(number::parse(&text));
        self.texts.push(text);
    }

    pub fn has(&self, text: &str) -> bool {
        self.texts.iter().any(|own| own == text)
            || !self.values.is_empty()
                && number::parse(text).is_some_and(|x| self.values.contains(&x))
    }
}
