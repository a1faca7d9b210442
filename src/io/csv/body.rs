//! The rows below the header, each checked to have its cells where the header has its names.

use super::heading::{Heading, loosely};
use super::layout::Line;
use super::located;
use super::missing::Missing;
use super::rows::{Cell, Row, Rows, extent};
use crate::io::file::excerpt;

/// Calls `each` with the line and the cells of every row, of which there are at least as many as names.
///
/// A decimal comma or a stray delimiter moves cells along. If the last column `may_be_blank`, only the
/// length of the row shows that.
pub(super) fn for_each_row<'t>(
    header: &Line<'t>,
    missing: &Missing,
    may_be_blank: bool,
    mut each: impl FnMut(usize, &[Cell<'t>]) -> Result<(), String>,
) -> Result<(), String> {
    let (mut rows, width) = (header.below.clone(), extent(&header.cells));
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
        if width == 1 && missing.has("") {
            (start..line).try_for_each(|line| each(line, &[Cell::BLANK]))?;
        }
        match row {
            Row::Cells => {}
            Row::Misquoted(problem) => return Err(problem),
            Row::Comment(rest) => {
                if !is_row(Rows { rest, line, delimiter }, header, missing, &mut cells)? {
                    continue;
                }
            }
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
            if length > header.cells.len() {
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
    mut comment: Rows<'t>,
    header: &Line,
    missing: &Missing,
    cells: &mut Vec<Cell<'t>>,
) -> Result<bool, String> {
    let (line, width) = (comment.line, extent(&header.cells));
    let text = comment.rest.trim_start_matches('#');
    if comment.split(cells) != Ok(None) || cells.len() < width {
        return Ok(false);
    }
    let first = cells[0].trimmed();
    if missing.has(first) {
        return Ok(true);
    }
    check_units(line, &header.cells[..width], cells)?;
    let is_value = text.starts_with(|c: char| c.is_ascii_digit())
        || text.starts_with("N/A")
        || first.ends_with(['!', '?']) && !first.contains(char::is_lowercase);
    let could_be_row = width == 1 && first != "#" || extent(cells) > 1 || is_value;
    if text.starts_with(' ') || !could_be_row {
        return Ok(false);
    }
    let problem = format!(
        "{} may start a comment or a row; put a space after the `#` of a comment, or quotes around \
         a cell",
        excerpt(first)
    );
    Err(located(line, 0, problem))
}

/// Fails if a comment has the header's names in other units, as where two files were joined.
fn check_units(line: usize, header: &[Cell], comment: &[Cell]) -> Result<(), String> {
    let heading = |cell: &Cell| Heading::new(cell.text().trim_start_matches('#'));
    let pairs = || header.iter().map(heading).zip(comment.iter().map(heading));
    let has_names = pairs().all(|(above, here)| loosely(&above.name) == loosely(&here.name));
    match pairs().position(|(above, here)| has_names && above.unit != here.unit) {
        Some(at) => Err(located(line, at, "the header is repeated here with another unit")),
        None => Ok(()),
    }
}
