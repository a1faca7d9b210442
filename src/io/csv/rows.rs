//! Cutting text into rows and cells.
//!
//! The csv crate would not do: it accepts any quoting, so that `"1"2` is 12 and a quote that is never
//! closed swallows the rows after it.

use super::located;
use std::borrow::Cow;

/// In bytes.
pub(super) const LONGEST_ROW: usize = 1 << 20;
/// As in a spreadsheet.
pub(super) const MOST_COLUMNS: usize = 16_384;
pub(super) const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

#[derive(Clone, Copy)]
pub(super) struct Cell<'t> {
    /// What is between its quotes, or else between the spaces around it.
    inner: &'t str,
    pub is_quoted: bool,
}

impl<'t> Cell<'t> {
    pub const BLANK: Self = Self { inner: "", is_quoted: false };

    pub fn trimmed(self) -> &'t str {
        if self.is_quoted { trim(self.inner) } else { self.inner }
    }

    pub fn is_blank(self) -> bool {
        self.trimmed().is_empty()
    }

    /// Whether its quotes look like two cells of two rows, each of which is only a `"`.
    pub fn joins_rows(self, delimiter: char) -> bool {
        let ends = [delimiter, '\n', '\r'];
        self.is_quoted
            && self.inner.starts_with(ends)
            && self.inner.ends_with(ends)
            && self.inner.contains(['\n', '\r'])
    }

    pub fn text(self) -> Cow<'t, str> {
        if self.is_quoted { self.inner.replace("\"\"", "\"").into() } else { self.inner.into() }
    }
}

/// Joining files leaves byte-order marks inside.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{FEFF}')
}

/// The number of cells up to the last that has anything in it.
pub(super) fn extent(cells: &[Cell]) -> usize {
    cells.iter().rposition(|cell| !cell.is_blank()).map_or(0, |last| last + 1)
}

pub(super) enum Row<'t> {
    Cells,
    /// From its `#` on.
    Comment(&'t str),
    /// Why it has no cells. A title may be so.
    Misquoted(String),
}

#[derive(Clone)]
pub(super) struct Rows<'t> {
    pub rest: &'t str,
    /// The line at which `rest` starts.
    pub line: usize,
    pub delimiter: char,
}

impl<'t> Rows<'t> {
    /// The next row that is not empty, and the line where it starts. Only passing a limit is an error.
    /// A lone `""` is how pandas writes an empty cell in a table of one column.
    pub fn next(&mut self, cells: &mut Vec<Cell<'t>>) -> Result<Option<(usize, Row<'t>)>, String> {
        while !self.rest.is_empty() {
            let line = self.line;
            if self.rest.trim_start_matches(' ').starts_with('#') {
                return Ok(Some((line, Row::Comment(self.skip_line()?.trim_start()))));
            } else if let Some(problem) = self.split(cells)? {
                self.skip_line()?;
                return Ok(Some((line, Row::Misquoted(located(line, cells.len(), problem)))));
            } else if extent(cells) > 0 || matches!(cells[..], [Cell { is_quoted: true, .. }]) {
                return Ok(Some((line, Row::Cells)));
            }
        }
        Ok(None)
    }

    pub fn skip_line(&mut self) -> Result<&'t str, String> {
        let window = self.window();
        let line = &window[..window.find(['\n', '\r']).unwrap_or(window.len())];
        self.end_row(line.len()).map(|()| line)
    }

    /// Takes one row, or leaves it and tells what is wrong with the quotes of the cell after `cells`.
    pub fn split(&mut self, cells: &mut Vec<Cell<'t>>) -> Result<Option<&'static str>, String> {
        let (window, delimiter) = (self.window(), self.delimiter as u8);
        let is_end = |byte: u8| byte == delimiter || byte == b'\n' || byte == b'\r';
        let cell_length = |text: &str| text.bytes().position(is_end).unwrap_or(text.len());
        let (mut rest, mut breaks) = (window, 0);
        cells.clear();
        loop {
            let (plain, after) = rest.split_at(cell_length(rest));
            let mut cell = Cell { inner: trim(plain), is_quoted: false };
            if cell.inner.starts_with('"') {
                let opened = rest.split_once('"').map_or("", |(_, opened)| opened);
                let Some(close) = closing_quote(opened) else {
                    return Ok(Some("its quote is not closed"));
                };
                cell = Cell { inner: &opened[..close], is_quoted: true };
                let stray;
                (stray, rest) = opened[close + 1..].split_at(cell_length(&opened[close + 1..]));
                if !trim(stray).is_empty() {
                    return Ok(Some(
                        "something follows its closing quote; double a quote within quotes",
                    ));
                }
                breaks +=
                    cell.inner.matches(['\n', '\r']).count() - cell.inner.matches("\r\n").count();
            } else {
                rest = after;
            }
            if cells.len() == MOST_COLUMNS {
                return Err(located(
                    self.line,
                    MOST_COLUMNS,
                    format!("the limit is {MOST_COLUMNS} columns"),
                ));
            }
            cells.push(cell);
            match rest.strip_prefix(self.delimiter) {
                Some(next) => rest = next,
                None => break,
            }
        }
        self.end_row(window.len() - rest.len())?;
        self.line += breaks;
        Ok(None)
    }

    /// As far as a row may reach, and a little more.
    fn window(&self) -> &'t str {
        &self.rest[..self.rest.ceil_char_boundary(LONGEST_ROW + 1)]
    }

    fn end_row(&mut self, length: usize) -> Result<(), String> {
        if length > LONGEST_ROW {
            return Err(format!("line {}: it is longer than the limit of 1 MiB", self.line));
        }
        let rest = &self.rest[length..];
        self.rest = rest.strip_prefix("\r\n").or(rest.get(1..)).unwrap_or_default();
        self.line += 1;
        Ok(())
    }
}

/// The position of the first quote that is not doubled.
fn closing_quote(text: &str) -> Option<usize> {
    let mut at = text.find('"')?;
    while text[at + 1..].starts_with('"') {
        at += 2 + text[at + 2..].find('"')?;
    }
    Some(at)
}
