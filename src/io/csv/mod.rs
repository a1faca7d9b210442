//! Tables of text, with units in the header as in `x [km]`, in a row of their own, or given by position.
//!
//! The reader finds the encoding, the delimiter, the decimal mark and the header for itself. Where a file
//! can be read in two ways it stops, and its error names the line, the column, and the setting of
//! [`Reader`] that decides.
//!
//! ```
//! use covector::io::csv;
//! use covector::tree::Record;
//! use covector::units::*;
//!
//! #[derive(Record)]
//! struct Drops {
//!     ball: Vec<String>,
//!     height: Length,
//! }
//!
//! let drops: Drops = csv::Reader::new().parse("Ball;Height (cm)\nsteel;12,5\ncork;50\n")?;
//! assert_eq!(csv::to_string(&drops)?, "ball,height [m]\nsteel,0.125\ncork,0.5\n");
//! # Ok::<(), covector::Error>(())
//! ```

mod body;
mod column;
mod delimiter;
mod header;
mod heading;
mod number;
mod plan;
mod reader;
mod rows;
mod sample;
mod table;
mod text;
mod write;

pub use reader::Reader;

use super::file::{Refusal, Staged};
use crate::error::Result;
use crate::tree::{FromTree, ToTree};
use std::io::Write;
use std::path::Path;

/// The error is a clause, to which the reader or the writer adds the file.
type Outcome<T> = std::result::Result<T, String>;

/// What an error calls a table that is not in a file.
const IN_MEMORY: &str = "CSV text";

/// [`Reader::read`], with no settings.
///
/// # Errors
/// As for that.
pub fn read<T: FromTree>(path: impl AsRef<Path>) -> Result<T> {
    Reader::new().read(path)
}

/// Writes the text of [`to_string`] as UTF-8. Unless it is ASCII it gets a byte-order mark, without
/// which Excel would garble it.
///
/// # Errors
/// As for that, or if the file cannot be written.
#[track_caller]
pub fn write(path: impl AsRef<Path>, table: &impl ToTree) -> Result<()> {
    let path = path.as_ref();
    let text = spelled(path, table)?;
    let mark = if text.is_ascii() { "" } else { "\u{FEFF}" };
    Staged::new(path.into(), |file| write!(file, "{mark}{text}"))?.commit()
}

/// The columns of a [`Tree`](crate::Tree) or a [`Record`](crate::tree::Record), with commas between
/// them and all the digits that reading them back takes.
///
/// Text that a spreadsheet could take for a formula, a number or a date gets a `'` before it, which the
/// reader takes off.
///
/// # Errors
/// Unless all entries are arrays of one axis or lists of texts, and of one length.
#[track_caller]
pub fn to_string(table: &impl ToTree) -> Result<String> {
    spelled(Path::new(IN_MEMORY), table)
}

#[track_caller]
fn spelled(path: &Path, table: &impl ToTree) -> Result<String> {
    write::table(&super::contents::items_of(path, table)?).map_err(|problem| path.error(problem))
}

/// A `problem`, after where it is. Both count from 1 in the message, and the `column` from 0 here.
fn located(line: usize, column: usize, problem: impl std::fmt::Display) -> String {
    format!("line {line}, column {}: {problem}", column + 1)
}
