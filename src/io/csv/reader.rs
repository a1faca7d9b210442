//! The settings with which a table is read.

use super::heading::Heading;
use super::rows::GAPS;
use super::{IN_MEMORY, number, table};
use crate::error::{Error, Result};
use crate::io::contents::assemble;
use crate::io::file::{Input, Refusal};
use crate::tree::{self, FromTree, Needs};
use crate::unit::{IntoUnit, RuntimeUnit};
use encoding_rs::Encoding;
use std::path::Path;

const MOST_BYTES: u64 = 1 << 30;

/// Reads a table, with settings for what the file leaves open.
///
/// ```
/// use covector::Tree;
/// use covector::io::csv::Reader;
///
/// let reader = Reader::new().decimal_mark(',').unit("depth", "km").missing(["n/a"]);
/// let table: Tree = reader.parse("depth\n1,250\nn/a\n")?;
/// assert_eq!(table["depth"].to_string(), "[1.25, NaN] km");
/// # Ok::<(), covector::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Reader {
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) delimiters: Option<Vec<char>>,
    pub(super) decimal_mark: Option<char>,
    pub(super) header_line: Option<usize>,
    pub(super) columns: Option<Vec<Heading>>,
    /// Each with its value if it is a number, since `-999` may be saved as `-999.0`.
    missing: Vec<(String, Option<f64>)>,
    pub(super) units: Vec<(String, RuntimeUnit)>,
    aliases: Vec<(String, RuntimeUnit)>,
    pub(super) texts: Vec<String>,
    pub(super) ignores_others: bool,
    pub(super) line_numbers: Option<String>,
    /// The first setting that cannot be used.
    mistake: Option<Error>,
}

impl Reader {
    /// A reader that finds out all that it can for itself.
    pub fn new() -> Self {
        Self::default()
    }

    /// The encoding, by a label such as `"windows-1252"`, where the detector's guess is wrong.
    #[track_caller]
    pub fn encoding(self, label: &str) -> Self {
        let encoding = Encoding::for_label(label.as_bytes());
        let problem = format!("knows no {label:?}");
        Self { encoding, ..self }.require(encoding.is_some(), "encoding", problem)
    }

    /// The delimiter: a tab, an ASCII punctuation mark, or `' '` for runs of spaces and tabs.
    #[track_caller]
    pub fn delimiter(self, mark: char) -> Self {
        let is_valid =
            " \t".contains(mark) || mark.is_ascii_punctuation() && !"\"'#.+-".contains(mark);
        let delimiters = Some(if mark == ' ' { vec![GAPS, ' '] } else { vec![mark] });
        Self { delimiters, ..self }.require(is_valid, "delimiter", format!("cannot be {mark:?}"))
    }

    /// `.` or `,`. The other may then group thousands, as in `1,250`.
    #[track_caller]
    pub fn decimal_mark(self, mark: char) -> Self {
        let (is_valid, problem) = (".,".contains(mark), format!("takes '.' or ',', not {mark:?}"));
        Self { decimal_mark: Some(mark), ..self }.require(is_valid, "decimal_mark", problem)
    }

    /// The line of the header, counted from 1. All above it is passed over.
    pub fn header_line(self, line: usize) -> Self {
        Self { header_line: Some(line), ..self }
    }

    /// The heading of each column by position, as in `["time [ms]", "", "count"]`, where `""` skips one.
    /// The file must have no header, unless [`header_line`](Self::header_line) names one to replace.
    pub fn columns(self, headings: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let headings = headings.into_iter().map(|heading| Heading::new(heading.as_ref()));
        Self { columns: Some(headings.collect()), ..self }
    }

    /// Texts that stand for NaN in a column of floats, such as `""`, `"n/a"` or `"-999"`. One that
    /// is a number matches however that is spelled. In a table of one column, `""` matches an empty
    /// line too, unless no row follows.
    pub fn missing(mut self, texts: impl IntoIterator<Item: Into<String>>) -> Self {
        let texts = texts.into_iter().map(Into::into);
        self.missing.extend(texts.map(|text: String| (text.clone(), number::parse(&text))));
        self
    }

    /// The unit of a column, if its heading has none. Otherwise it settles the kind of that one.
    pub fn unit(mut self, column: &str, unit: impl IntoUnit) -> Self {
        let unit = self.resolve(unit);
        self.units.push((column.into(), unit));
        self
    }

    /// What a heading means by exactly this `spelling` in its brackets: `alias("a", "yr")`, or
    /// `alias("counts", "")` for plain numbers.
    pub fn alias(mut self, spelling: &str, unit: impl IntoUnit) -> Self {
        let unit = self.resolve(unit);
        self.aliases.push((spelling.into(), unit));
        self
    }

    /// Makes a column of a [`Tree`](crate::Tree) text, even if there are numbers in it.
    pub fn text(mut self, column: &str) -> Self {
        self.texts.push(column.into());
        self
    }

    /// Passes over the columns that have no field or no name, which are otherwise an error.
    pub fn ignore_other_columns(self) -> Self {
        Self { ignores_others: true, ..self }
    }

    /// Adds a column of this name, with the line of each row as an `i64`, for your own messages.
    pub fn line_numbers(self, column: &str) -> Self {
        Self { line_numbers: Some(column.into()), ..self }
    }

    pub(super) fn is_missing(&self, text: &str) -> bool {
        self.missing.iter().any(|(own, x)| own == text || x.is_some() && *x == number::parse(text))
    }

    /// The unit that the user has said a `spelling` stands for.
    pub(super) fn meaning(&self, spelling: &str) -> Option<&RuntimeUnit> {
        self.aliases.iter().rfind(|(alias, _)| alias == spelling).map(|(_, unit)| unit)
    }

    #[track_caller]
    fn require(self, is_valid: bool, setting: &'static str, problem: String) -> Self {
        let mistake = (!is_valid).then_some(Error::argument(setting, problem));
        Self { mistake: self.mistake.or(mistake), ..self }
    }

    fn resolve(&mut self, unit: impl IntoUnit) -> RuntimeUnit {
        unit.into_unit().map_err(|error| self.mistake.get_or_insert(error)).unwrap_or_default()
    }

    /// The table in a file, as a [`Tree`](crate::Tree) with one batch axis or as a
    /// [`Record`](crate::tree::Record).
    ///
    /// A tree has each column under its name, in its own unit. A struct's fields are arrays or `Vec`s.
    /// Each takes the column of its name, in any letter case, and converts it.
    ///
    /// # Errors
    /// If anything in the file is wrong or ambiguous, or does not suit `T`; if it has over 1 GiB, over
    /// 16,384 columns or a row of over 1 MiB; or if a setting cannot be used.
    pub fn read<T: FromTree>(&self, path: impl AsRef<Path>) -> Result<T> {
        self.load(path.as_ref(), &Input::open(path.as_ref())?.whole(MOST_BYTES)?)
    }

    /// The same for the contents of a file.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    pub fn parse<T: FromTree>(&self, contents: impl AsRef<[u8]>) -> Result<T> {
        self.load(Path::new(IN_MEMORY), contents.as_ref())
    }

    fn load<T: FromTree>(&self, path: &Path, bytes: &[u8]) -> Result<T> {
        if let Some(mistake) = &self.mistake {
            return Err(mistake.clone());
        } else if bytes.len() as u64 > MOST_BYTES {
            return Err(path.error(format!("it has more than the limit of {MOST_BYTES} bytes")));
        }
        let root = tree::Path::default();
        let table = table::read(bytes, Needs::of::<T>(&root), self);
        let (rows, items) = table.map_err(|problem| path.error(problem))?;
        assemble(path, &[rows], items, &root)
    }
}
