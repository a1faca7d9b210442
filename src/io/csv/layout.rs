//! Finding the delimiter and the header, from the first rows as each delimiter would cut them.

use super::heading::{Heading, loosely};
use super::number::is_numeric;
use super::reader::Reader;
use super::rows::{Cell, DELIMITERS, LONGEST_ROW, Row, Rows, extent};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

const MOST_SAMPLED: usize = 1000;

/// Picks the row of a sample that may be its header.
type Way<'w> = dyn Fn(&Sample) -> Option<usize> + 'w;

/// A row, and those after it.
#[derive(Clone)]
pub(super) struct Line<'t> {
    pub number: usize,
    pub cells: Vec<Cell<'t>>,
    pub below: Rows<'t>,
}

/// The header. If there is a row with all these `names`, it is the first such.
pub(super) fn find<'t>(
    text: &'t str,
    names: &[String],
    reader: &Reader,
) -> Result<Line<'t>, String> {
    // The first is taken for a file of one column.
    let mut delimiters = reader.delimiter.map_or(DELIMITERS.to_vec(), |only| vec![only]);
    delimiters.sort_by_key(|&delimiter| Some(delimiter) == reader.decimal_mark);
    let sample =
        |&delimiter| Sample::new(Rows { rest: text, line: 1, delimiter }, reader.header_line);
    let samples = delimiters.iter().map(sample).collect::<Result<Vec<_>, _>>()?;

    let names = Vec::from_iter(names.iter().map(|name| loosely(name)));
    let ways: [&Way; 6] = [
        &|sample| sample.lines.iter().position(|line| Some(line.number) == reader.header_line),
        &|sample| sample.plain().find(|&at| sample.lines[at].has_all(&names)),
        &|sample| sample.comment().filter(|&at| sample.lines[at].has_all(&names)),
        &|sample| sample.by_shape(),
        &|sample| sample.comment().filter(|&at| sample.lines[at].could_head(sample.width())),
        // This one is too narrow, but reading on tells where.
        &|sample| sample.plain().next().filter(|&at| sample.lines[at].could_head(1)),
    ];
    for way in &ways[..if reader.header_line.is_some() { 1 } else { ways.len() }] {
        let found = samples.iter().enumerate().filter_map(|(position, sample)| {
            let at = way(sample)?;
            let merit = sample.merit(at);
            let is_lone = position == 0 && (merit.strays == Reverse(0) || samples.len() == 1);
            let is_cut = sample.lines[at].cells.len() > 1 && (merit.cuts_most || position == 0);
            (is_lone || is_cut).then_some((merit, sample, at))
        });
        let mut found = Vec::from_iter(found);
        found.sort_by_key(|(merit, ..)| Reverse(*merit));
        match found[..] {
            [] => {}
            [(merit, first, at), (same, second, _), ..] if merit == same => {
                let [a, b] = [first, second].map(|sample| sample.lines[0].below.delimiter);
                return Err(format!(
                    "line {}: its cells may be parted by {a:?} or by {b:?}; say which with \
                     `Reader::delimiter`",
                    first.lines[at].number
                ));
            }
            [(_, sample, at), ..] => return sample.header(at),
        }
    }
    let first = &samples[0];
    Err(match (first.misquoted.first(), reader.header_line, first.lines.get(first.plain().start)) {
        (Some(problem), ..) => problem.clone(),
        (_, Some(line), _) => format!("line {line}: there is no header there"),
        (_, _, None) => "it has no header and no rows".into(),
        (_, _, Some(line)) => format!(
            "line {}: no header names the columns, as `x [km]` does, in the {MOST_SAMPLED} rows from \
             here; if a name is a number, use `Reader::header_line`",
            line.number
        ),
    })
}

/// The first rows, as one delimiter cuts them.
struct Sample<'t> {
    lines: Vec<Line<'t>>,
    /// Whether the first is the comment just above the rest, where `numpy.savetxt` puts a header.
    has_comment: bool,
    /// What is wrong with each row that has no cells.
    misquoted: Vec<String>,
}

/// How well a delimiter and a header explain the rows. The earlier fields count for more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Merit {
    /// The quotes that enclose no cell.
    loose_quotes: Reverse<usize>,
    cuts_most: bool,
    heads_numbers: bool,
    fits_all: bool,
    /// The names with other delimiters left in them. A comma may be part of a name.
    strays: Reverse<usize>,
}

impl<'t> Sample<'t> {
    fn new(mut rows: Rows<'t>, start: Option<usize>) -> Result<Self, String> {
        while start.is_some_and(|start| rows.line < start) && !rows.rest.is_empty() {
            rows.skip_line()?;
        }
        let (mut lines, mut comment, mut misquoted) = (Vec::new(), None, Vec::new());
        let (mut cells, mut count, mut first_left) = (Vec::new(), 0, None);
        while let Some((number, row)) = rows.next(&mut cells)? {
            match row {
                Row::Cells => {
                    lines.push(Line { number, cells: cells.clone(), below: rows.clone() })
                }
                Row::Misquoted(problem) => misquoted.push(problem),
                Row::Comment(text) => {
                    if lines.is_empty() && start.is_none_or(|start| start == number) {
                        comment = Some((number, text.trim_start_matches('#'), rows.clone()));
                    }
                    continue;
                }
            }
            count += 1;
            let read = *first_left.get_or_insert(rows.rest.len()) - rows.rest.len();
            if count == MOST_SAMPLED || read > 2 * LONGEST_ROW {
                break;
            }
        }
        let mut has_comment = false;
        if let Some((number, rest, below)) = comment {
            has_comment = Rows { rest, line: number, ..below }.split(&mut cells) == Ok(None);
            lines.splice(..0, has_comment.then_some(Line { number, cells, below }));
        }
        Ok(Self { lines, has_comment, misquoted })
    }

    fn plain(&self) -> std::ops::Range<usize> {
        usize::from(self.has_comment)..self.lines.len()
    }

    fn comment(&self) -> Option<usize> {
        (self.has_comment && self.lines.len() > 1).then_some(0)
    }

    /// The commonest extent of a row. A title's is less.
    fn width(&self) -> usize {
        let mut counts = BTreeMap::new();
        self.plain().for_each(|at| *counts.entry(extent(&self.lines[at].cells)).or_insert(0) += 1);
        counts.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(width, _)| width)
    }

    /// The first row of names with a unit over a number, or else the first row of names.
    fn by_shape(&self) -> Option<usize> {
        let width = self.width();
        let mut rows = self.plain().filter(|&at| self.lines[at].could_head(width));
        let has_unit = |&at: &usize| {
            let below = self.lines.get(at + 1).map_or(&[][..], |line| &line.cells);
            self.lines[at].cells.iter().zip(below).any(|(cell, below)| {
                is_numeric(below.trimmed()) && Heading::new(&cell.text()).unit.is_some()
            })
        };
        rows.clone().find(has_unit).or_else(|| rows.next())
    }

    fn merit(&self, at: usize) -> Merit {
        let (header, below) = (&self.lines[at].cells, &self.lines[at + 1..]);
        let (width, cut) =
            (extent(header), below.iter().filter(|line| line.cells.len() > 1).count());
        let is_stray = |cell: &&Cell| !cell.is_quoted && cell.trimmed().contains([';', '\t', '|']);
        let bare = self.lines[self.plain()]
            .iter()
            .flat_map(|line| &line.cells)
            .filter(|cell| !cell.is_quoted);
        let quotes: usize = bare.map(|cell| cell.trimmed().matches('"').count()).sum();
        Merit {
            loose_quotes: Reverse(quotes + self.misquoted.len()),
            cuts_most: header.len() > 1 && 2 * cut >= below.len(),
            heads_numbers: below.first().is_some_and(|line| line.numbers().any(|is| is)),
            fits_all: below
                .iter()
                .all(|line| (extent(&line.cells)..=line.cells.len()).contains(&width)),
            strays: Reverse(header.iter().filter(is_stray).count()),
        }
    }

    /// Fails if taking the rows above it for titles could drop data.
    fn header(&self, at: usize) -> Result<Line<'t>, String> {
        let header = &self.lines[at];
        let below = Vec::from_iter(self.lines.get(at + 1).into_iter().flat_map(Line::numbers));
        let is_like_data = |line: &&Line| {
            line.cells.len() >= extent(&header.cells)
                && line.numbers().any(|is| is)
                && line.numbers().zip(&below).all(|(own, &below)| own || !below)
        };
        match self.lines[self.plain().start.min(at)..at].iter().find(is_like_data) {
            None => Ok(header.clone()),
            Some(line) => Err(format!(
                "line {}: it looks like data, but the header seems to be line {}; move the header up, \
                 or name its line with `Reader::header_line`",
                line.number, header.number
            )),
        }
    }
}

impl Line<'_> {
    /// For each cell, whether it is one.
    fn numbers(&self) -> impl Iterator<Item = bool> {
        self.cells.iter().map(|cell| is_numeric(cell.trimmed()))
    }

    fn could_head(&self, width: usize) -> bool {
        extent(&self.cells) >= width && !self.numbers().any(|is| is)
    }

    fn has_all(&self, names: &[String]) -> bool {
        let own = self.cells.iter().map(|cell| loosely(&Heading::new(&cell.text()).name));
        !names.is_empty() && {
            let own = BTreeSet::from_iter(own);
            names.iter().all(|name| own.contains(name))
        }
    }
}
