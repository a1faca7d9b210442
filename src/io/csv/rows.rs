//! Cutting text into rows and cells.
//!
//! The csv crate would not do: it accepts any quoting, so that `"1"2` is 12 and a quote that is never
//! closed swallows the rows after it.

use super::number::is_number;
use super::{Outcome, located};
use std::borrow::Cow;

/// In bytes.
pub(super) const LONGEST_ROW: usize = 1 << 20;
/// As in a spreadsheet.
pub(super) const MOST_COLUMNS: usize = 16_384;
const UNCLOSED: &str = "its quote is not closed";
pub(super) const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
/// As a delimiter, `' '` stands for any run of spaces and tabs. So does this, but for a single space
/// within a name or a label.
pub(super) const GAPS: char = '\u{2003}';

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
        let opens_at_end = self.is_quoted && self.inner.starts_with(ends);
        opens_at_end && self.inner.ends_with(ends) && self.inner.contains(['\n', '\r'])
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

#[derive(Clone, Copy)]
pub(super) struct Rows<'t> {
    pub rest: &'t str,
    /// The line at which `rest` starts.
    pub line: usize,
    pub delimiter: char,
}

impl<'t> Rows<'t> {
    /// The next row that is not empty, a rule or a code fence, and its line. Only passing a limit is an
    /// error. A lone `""` is how pandas writes an empty cell in a table of one column.
    pub fn next(&mut self, cells: &mut Vec<Cell<'t>>) -> Outcome<Option<(usize, Row<'t>)>> {
        while !self.rest.is_empty() {
            let line = self.line;
            let is_ruled = self.is_spaced() || self.delimiter == '|';
            let (rule, after) =
                self.rest.split_at(self.span(|x| is_ruled && b"-=+|: ".contains(&x)));
            let is_rule = rule.len() > 2 && (rule.contains("---") || rule.contains("==="));
            if is_rule && after.starts_with(['\n', '\r']) || self.rest.starts_with("```") {
                self.skip_line()?;
            } else if self.rest.trim_start_matches(' ').starts_with('#') {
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

    pub fn is_spaced(&self) -> bool {
        [' ', GAPS].contains(&self.delimiter)
    }

    pub fn skip_line(&mut self) -> Outcome<&'t str> {
        let line = &self.rest[..self.span(|byte| byte != b'\n' && byte != b'\r')];
        self.end_row(line.len()).map(|()| line)
    }

    /// Cuts a comment as if it were a header, and tells whether that gave any words.
    pub fn split_comment(&self, text: &'t str, cells: &mut Vec<Cell<'t>>) -> bool {
        // A `#` alone is the name of a column that counts.
        let is_name = !self.is_spaced() && text[1..].starts_with(self.delimiter);
        let rest = if is_name { text } else { text.trim_start_matches('#') };
        // `numpy.savetxt` puts spaces between numbers, even below names with commas between them.
        let delimiter = if self.is_spaced() && rest.contains(',') { ',' } else { self.delimiter };
        let is_cut = Self { rest, delimiter, ..*self }.split(cells) == Ok(None);
        is_cut && rest.contains(char::is_alphanumeric)
    }

    /// Takes one row, or leaves it and tells what is wrong with the quotes of the cell after `cells`.
    pub fn split(&mut self, cells: &mut Vec<Cell<'t>>) -> Outcome<Option<&'static str>> {
        let (window, mut breaks) = (self.window(), 0);
        let blanks: &[char] = if self.is_spaced() { &[' ', '\t'] } else { &[] };
        let mut rest = window.trim_start_matches(blanks);
        cells.clear();
        loop {
            let mut length = self.cell_length(rest);
            let mut cell = Cell { inner: trim(&rest[..length]), is_quoted: false };
            if cell.inner.starts_with('"') {
                let opened = rest.split_once('"').map_or("", |(_, opened)| opened);
                let Some(close) = closing_quote(opened) else { return Ok(Some(UNCLOSED)) };
                let inner = &opened[..close];
                (cell, rest) = (Cell { inner, is_quoted: true }, &opened[close + 1..]);
                length = self.cell_length(rest);
                if !trim(&rest[..length]).is_empty() {
                    return Ok(Some("text follows its closing quote; double a quote within one"));
                }
                breaks += inner.matches(['\n', '\r']).count() - inner.matches("\r\n").count();
            }
            if cells.len() == MOST_COLUMNS {
                let problem = format!("the limit is {MOST_COLUMNS} columns");
                return Err(located(self.line, MOST_COLUMNS, problem));
            }
            cells.push(cell);
            rest = rest[length..].trim_start_matches(blanks);
            if self.is_spaced() && rest.starts_with("# ") {
                rest = rest.trim_start_matches(|c| c != '\n' && c != '\r');
            }
            if rest.is_empty() || rest.starts_with(['\n', '\r']) {
                break;
            }
            rest = &rest[usize::from(!self.is_spaced())..];
        }
        self.end_row(window.len() - rest.len())?;
        self.line += breaks;
        Ok(None)
    }

    fn cell_length(&self, text: &str) -> usize {
        if !self.is_spaced() {
            let is_end = |byte| byte == self.delimiter as u8 || byte == b'\n' || byte == b'\r';
            return text.bytes().position(is_end).unwrap_or(text.len());
        }
        let (mut depth, mut word) = (0, 0);
        let is_end = |(at, byte): (usize, u8)| {
            depth += matches!(byte, b'(' | b'[') as i32 - matches!(byte, b')' | b']') as i32;
            if byte != b' ' || depth > 0 {
                return matches!(byte, b'\t' | b'\n' | b'\r');
            }
            let last = &text[std::mem::replace(&mut word, at + 1)..at];
            let next = text[at + 1..].split(char::is_whitespace).next().unwrap_or_default();
            let is_label = self.delimiter == GAPS && !(is_number(last) && is_number(next));
            let is_joined = next.starts_with(['(', '[']) || is_label && !next.is_empty();
            !(is_joined && last.ends_with(char::is_alphanumeric))
        };
        text.bytes().enumerate().position(is_end).unwrap_or(text.len())
    }

    /// The length of the start of the row whose bytes all pass a `test`.
    fn span(&self, test: impl Fn(u8) -> bool) -> usize {
        self.window().bytes().take_while(|&byte| test(byte)).count()
    }

    /// As far as a row may reach, and a little more.
    fn window(&self) -> &'t str {
        &self.rest[..self.rest.ceil_char_boundary(LONGEST_ROW + 1)]
    }

    fn end_row(&mut self, length: usize) -> Outcome<()> {
        if length > LONGEST_ROW {
            return Err(format!("line {}: it is longer than the limit of 1 MiB", self.line));
        }
        // Python's csv module doubles the CR on Windows, unless its file was opened for that.
        let feed = self.rest.as_bytes()[length..].iter().take(3).position(|&byte| byte != b'\r');
        let feed = feed.filter(|at| self.rest.as_bytes()[length + at] == b'\n');
        self.rest = self.rest.get(length + feed.unwrap_or(0) + 1..).unwrap_or_default();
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
