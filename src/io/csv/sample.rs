//! The first lines of a file as one delimiter cuts them, and where the numbers start among them.

use super::Outcome;
use super::number::is_value;
use super::reader::Reader;
use super::rows::{Cell, LONGEST_ROW, Row, Rows, extent};
use std::collections::BTreeMap;

const MOST_LINES: usize = 4000;

pub(super) struct Line<'t> {
    pub number: usize,
    pub cells: Vec<Cell<'t>>,
    /// For each cell, whether it is a number, a boolean, or the user's mark of a missing number.
    pub values: Vec<bool>,
    pub is_comment: bool,
    /// The rows from the end of the previous line on.
    pub onward: Rows<'t>,
}

impl Line<'_> {
    pub fn count_values(&self) -> usize {
        self.values.iter().filter(|&&is_value| is_value).count()
    }

    /// As the file has it, without the spaces around it.
    pub fn text(&self) -> &str {
        self.onward.rest.trim_start().split(['\n', '\r']).next().unwrap_or_default().trim_end()
    }

    pub fn follows_empty_row(&self) -> bool {
        self.number > self.onward.line
    }
}

pub(super) struct Sample<'t> {
    pub lines: Vec<Line<'t>>,
    /// What is wrong with each row that has no cells.
    pub misquoted: Vec<String>,
    /// The position of a row with the commonest pattern of values.
    typical: usize,
}

impl<'t> Sample<'t> {
    pub fn new(mut rows: Rows<'t>, reader: &Reader) -> Outcome<Self> {
        let (mut lines, mut misquoted, mut cells) = (Vec::new(), Vec::new(), Vec::new());
        let least_left = rows.rest.len().saturating_sub(2 * LONGEST_ROW);
        while lines.len() + misquoted.len() < MOST_LINES
            && rows.rest.len() > least_left
            && let (onward, Some((number, row))) = (rows, rows.next(&mut cells)?)
        {
            let is_comment = matches!(row, Row::Comment(_));
            let has_value = |cell: &Cell| {
                let is_missing = !cell.is_blank() && reader.is_missing(cell.trimmed());
                reader.header_line != Some(number) && (is_missing || is_value(cell.trimmed()))
            };
            match row {
                Row::Misquoted(problem) => misquoted.push(problem),
                Row::Comment(text) if !rows.split_comment(text, &mut cells) => {}
                _ if extent(&cells) == 0 => {}
                _ => {
                    let values = cells.iter().map(has_value).collect();
                    lines.push(Line { number, cells: cells.clone(), values, is_comment, onward });
                }
            }
        }
        let empty = || misquoted.first().cloned().unwrap_or("it has no header and no rows".into());
        Ok(Self { typical: typical(&lines).ok_or_else(empty)?, lines, misquoted })
    }

    pub fn typical(&self) -> &Line<'t> {
        &self.lines[self.typical]
    }

    /// The lines that are not comments, from this position on.
    pub fn rows(&self, from: usize) -> impl Iterator<Item = &Line<'t>> {
        self.lines[from..].iter().filter(|line| !line.is_comment)
    }

    /// Whether a row of this `width` has a cell for each column, and no more.
    pub fn fits(&self, width: usize) -> bool {
        (extent(&self.typical().cells)..=self.typical().cells.len()).contains(&width)
    }

    /// The position of the first row that has values wherever the typical one has, if that has any.
    pub fn first_numbers(&self) -> Option<usize> {
        let is_like = |line: &Line| {
            let mut pairs = line.values.iter().zip(&self.typical().values);
            !line.is_comment && self.fits(extent(&line.cells)) && pairs.all(|(x, usual)| x >= usual)
        };
        self.lines.iter().position(is_like).filter(|_| self.typical().count_values() > 0)
    }
}

/// The rows vote for their pattern. Later rows and rows with more values weigh more, since titles and
/// settings come first and have few.
fn typical(lines: &[Line]) -> Option<usize> {
    let rows = lines.iter().enumerate().filter(|(_, line)| !line.is_comment);
    let (numbers, mut texts): (Vec<_>, Vec<_>) = rows.partition(|row| row.1.count_values() > 0);
    // In a table of text, only the settings above it have values.
    if let Some(&(last, line)) = numbers.last() {
        texts.retain(|(at, text)| *at > last && text.cells.len() >= line.cells.len());
    }
    let voters = if texts.len() > numbers.len() { texts } else { numbers };
    let mut votes = BTreeMap::new();
    for (rank, (at, line)) in voters.into_iter().enumerate() {
        let (total, latest) = votes.entry((extent(&line.cells), &line.values)).or_insert((0, at));
        (*total, *latest) = (*total + (rank + 1) * (line.count_values() + 1).pow(2), at);
    }
    votes.into_values().max().map(|(_, at)| at)
}
