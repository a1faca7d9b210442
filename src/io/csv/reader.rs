//! The settings with which a table is read.

use super::missing::Missing;
use super::{IN_MEMORY, table};
use crate::error::{Error, Result};
use crate::io::contents::assemble;
use crate::io::file::{Input, Refusal};
use crate::tree::{self, FromTree, Needs};
use crate::unit::{IntoUnit, RuntimeUnit};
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
    pub(super) delimiter: Option<char>,
    pub(super) decimal_mark: Option<char>,
    pub(super) header_line: Option<usize>,
    pub(super) missing: Missing,
    pub(super) units: Vec<(String, RuntimeUnit)>,
    pub(super) aliases: Vec<(String, RuntimeUnit)>,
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

    /// What parts the cells: a tab or an ASCII punctuation mark. By default it is whichever of `,`, `;`,
    /// a tab and `|` the file has.
    #[track_caller]
    pub fn delimiter(mut self, delimiter: char) -> Self {
        if delimiter != '\t' && !delimiter.is_ascii_punctuation() || "\"'#.+-".contains(delimiter) {
            let error = Error::argument("delimiter", format!("cannot part cells by {delimiter:?}"));
            self.mistake.get_or_insert(error);
        }
        Self { delimiter: Some(delimiter), ..self }
    }

    /// `.` or `,`. It is needed only if every number with a mark could be grouping thousands, as `1,250`
    /// could, or for decimal commas in a file of one column.
    #[track_caller]
    pub fn decimal_mark(mut self, mark: char) -> Self {
        if !['.', ','].contains(&mark) {
            let error = Error::argument("decimal_mark", format!("takes '.' or ',', not {mark:?}"));
            self.mistake.get_or_insert(error);
        }
        Self { decimal_mark: Some(mark), ..self }
    }

    /// The line of the header, counted from 1. All above it is passed over.
    pub fn header_line(self, line: usize) -> Self {
        Self { header_line: Some(line), ..self }
    }

    /// Texts that stand for NaN in a column of floats, such as `""`, `"n/a"` or `"-999"`. One that
    /// is a number matches however that is spelled. In a table of one column, `""` matches an empty
    /// line too, unless no row follows.
    pub fn missing(mut self, texts: impl IntoIterator<Item: Into<String>>) -> Self {
        texts.into_iter().for_each(|text| self.missing.add(text.into()));
        self
    }

    /// The unit of a column, if its heading has none.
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
        let (path, bytes) = (Path::new(IN_MEMORY), contents.as_ref());
        if bytes.len() as u64 > MOST_BYTES {
            return Err(
                path.error(format!("it has {} bytes, and the limit is {MOST_BYTES}", bytes.len()))
            );
        }
        self.load(path, bytes)
    }

    fn load<T: FromTree>(&self, path: &Path, bytes: &[u8]) -> Result<T> {
        if let Some(mistake) = &self.mistake {
            return Err(mistake.clone());
        }
        let root = tree::Path::default();
        let table = table::read(bytes, Needs::of::<T>(&root), self);
        let (rows, items) = table.map_err(|problem| path.error(problem))?;
        assemble(path, &[rows], items, &root)
    }
}
