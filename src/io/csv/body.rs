//! The rows below the header, each checked to have its cells where the header has its names.

use super::header::Header;
use super::heading::{Heading, loosely};
use super::number::is_number;
use super::reader::Reader;
use super::rows::{Cell, Row, Rows, extent};
use super::{Outcome, located};
use crate::io::file::excerpt;

/// Calls `each` with the line and the cells of every row, of which there are at least as many as names.
///
/// A decimal comma or a stray delimiter moves cells along. If the last column `may_be_blank`, only the
/// length of the row shows that.
pub(super) fn for_each_row<'t>(
    header: &Header<'t>,
    reader: &Reader,
    may_be_blank: bool,
    mut each: impl FnMut(usize, &[Cell<'t>]) -> Outcome<()>,
) -> Outcome<()> {
    let (mut rows, width) = (header.rows, header.headings.len());
    let delimiter = rows.delimiter;
    let too_long = |line, count| {
        let remedy = match delimiter {
            ',' if width == 1 => "; for decimal commas, use `Reader::decimal_mark(',')`",
            ',' => "; a number or a text may have a comma in it",
            _ => "",
        };
        let problem = format!("the row has {count} cells, but the header has {width}{remedy}");
        located(line, width, problem)
    };
    let (mut cells, mut first) = (Vec::new(), None);
    while let (start, Some((line, row))) = (rows.line, rows.next(&mut cells)?) {
        // With one column, an empty cell is an empty line.
        if width == 1 && reader.is_missing("") {
            (start..line).try_for_each(|line| each(line, &[Cell::BLANK]))?;
        }
        match row {
            Row::Cells => {}
            Row::Misquoted(problem) => return Err(problem),
            Row::Comment(text) if is_row(text, line, header, reader, &mut cells)? => {}
            Row::Comment(_) => continue,
        }
        let (length, filled) = (cells.len(), extent(&cells));
        // A spreadsheet puts a comment in quotes if it has a delimiter in it.
        if width > 1 && (filled == 0 || filled == 1 && cells[0].trimmed().starts_with("# ")) {
            continue;
        }
        let (first_line, first_length) = *first.get_or_insert((line, length));
        if length < width {
            let problem = format!("the row ends before it, but the header has {width} columns");
            return Err(located(line, length, problem));
        } else if filled > width {
            return Err(too_long(line, filled));
        } else if may_be_blank && length != first_length {
            let (length, line) = (length, line).max((first_length, first_line));
            if length > header.length {
                return Err(too_long(line, length));
            }
        }
        if let Some(at) = cells.iter().position(|cell| cell.joins_rows(delimiter)) {
            let problem = "its quote is closed by one in a later row; write out a ditto mark";
            return Err(located(line, at, problem));
        }
        each(line, &cells)?;
    }
    Ok(())
}

/// Whether a line that starts with `#` is a row, and if so its `cells`. It fails if that is in doubt, as
/// for a first cell such as `#1` or `#N/A`.
fn is_row<'t>(
    text: &'t str,
    line: usize,
    header: &Header<'t>,
    reader: &Reader,
    cells: &mut Vec<Cell<'t>>,
) -> Outcome<bool> {
    // Where two files were joined, the header comes again.
    if header.rows.split_comment(text, cells) && extent(cells) == header.headings.len() {
        let pairs = || header.headings.iter().zip(Heading::all(cells));
        let is_header = pairs().all(|(old, new)| loosely(&old.name) == loosely(&new.name));
        let other = pairs().position(|(old, new)| new.unit.is_some() && old.unit != new.unit);
        if let Some(at) = other.filter(|_| is_header) {
            return Err(located(line, at, "the header is repeated here with another unit"));
        }
    }
    let is_cut = Rows { rest: text, ..header.rows }.split(cells) == Ok(None);
    if !is_cut || cells.len() < header.headings.len() {
        return Ok(false);
    }
    let (first, after) = (cells[0].trimmed(), text.trim_start_matches('#'));
    let is_error = first != "#" && !first.contains(char::is_lowercase) && !is_number(&first[1..]);
    let mut pairs = cells.iter().zip(&header.numeric).filter(|pair| *pair.1).peekable();
    let is_cell = |text: &str| text.is_empty() || is_number(text) || reader.is_missing(text);
    let is_like_row = pairs.peek().is_none() || pairs.any(|(cell, _)| is_cell(cell.trimmed()));
    let is_comment = after.starts_with(' ') || !(is_error || !header.numeric[0] && is_like_row);
    if is_comment || reader.is_missing(first) {
        return Ok(reader.is_missing(first));
    }
    let remedy = "put a space after the `#` of a comment, or quotes around a cell";
    Err(located(line, 0, format!("{} may start a comment or a row; {remedy}", excerpt(first))))
}
