//! The rows below the header, each checked to have its cells where the header has its names.

use super::layout::Line;
use super::located;
use super::rows::{Cell, Row, Rows, extent};
use crate::io::file::excerpt;

/// Calls `each` with the line and the cells of every row, of which there are at least as many as names.
///
/// A decimal comma or a stray delimiter moves cells along. If the last column `may_be_blank`, only the
/// length of the row shows that.
pub(super) fn for_each_row<'t>(
    header: &Line<'t>,
    may_be_blank: bool,
    mut each: impl FnMut(usize, &[Cell<'t>]) -> Result<(), String>,
) -> Result<(), String> {
    let (mut rows, width) = (header.below.clone(), extent(&header.cells));
    let (mut cells, mut first_length) = (Vec::new(), None);
    while let Some((line, row)) = rows.next(&mut cells)? {
        match row {
            Row::Cells => {}
            Row::Misquoted(problem) => return Err(problem),
            Row::Comment(rest) => {
                check_comment(Rows { rest, line, ..rows }, width)?;
                continue;
            }
        }
        let (length, filled) = (cells.len(), extent(&cells));
        // A spreadsheet puts a comment in quotes if it has a delimiter in it.
        if filled == 1 && width > 1 && cells[0].trimmed().starts_with("# ") {
            continue;
        }
        let usual = header.cells.len().max(*first_length.get_or_insert(length));
        if length < width {
            let problem = format!("the row ends before it, but the header has {width} columns");
            return Err(located(line, length, problem));
        } else if filled > width || may_be_blank && length > usual {
            let remedy = match rows.delimiter {
                ',' if width == 1 => "; for decimal commas, use `Reader::decimal_mark(',')`",
                ',' => "; a number or a text may have a comma in it",
                _ => "",
            };
            let count = if filled > width { filled } else { length };
            let problem = format!("the row has {count} cells, but the header has {width}{remedy}");
            return Err(located(line, width, problem));
        }
        each(line, &cells)?;
    }
    Ok(())
}

/// Fails if a line that starts with `#` could be a row, whose first cell is such as `#1` or `#N/A`.
fn check_comment(mut comment: Rows, width: usize) -> Result<(), String> {
    let (line, mut cells) = (comment.line, Vec::new());
    let is_spaced = comment.rest.trim_start_matches('#').chars().next().is_none_or(|c| c == ' ');
    if is_spaced || comment.split(&mut cells) != Ok(None) || cells.len() < width {
        return Ok(());
    }
    match width == 1 || extent(&cells) > 1 {
        false => Ok(()),
        true => Err(located(
            line,
            0,
            format!(
                "{} may start a comment or a row; put a space after the `#` of a comment, or quotes \
                 around a cell",
                excerpt(cells[0].trimmed())
            ),
        )),
    }
}
