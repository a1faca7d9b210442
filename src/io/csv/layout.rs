//! Finding the delimiter and the header, from the first rows as each delimiter would cut them.

use super::heading::{Heading, loosely};
use super::missing::Missing;
use super::number::{self, is_numeric};
use super::reader::Reader;
use super::rows::{Cell, DELIMITERS, LONGEST_ROW, Row, Rows, extent};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

const MOST_SAMPLED: usize = 1000;
const MOST_COMMENTS: usize = 32;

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
    let sample = |&delimiter| Sample::new(Rows { rest: text, line: 1, delimiter }, reader);
    let samples = delimiters.iter().map(sample).collect::<Result<Vec<_>, _>>()?;

    let names = Vec::from_iter(names.iter().map(|name| loosely(name)));
    let ways: [&Way; 8] = [
        &|sample| sample.lines.iter().position(|line| Some(line.number) == reader.header_line),
        &|sample| sample.plain().find(|&at| sample.lines[at].has_all(&names)),
        &|sample| sample.comments().find(|&at| sample.lines[at].has_all(&names)),
        &|sample| sample.heads(sample.plain()).find(|&at| sample.has_unit_over_number(at)),
        &|sample| sample.heads(sample.comments()).find(|&at| sample.is_commented_header(at)),
        &|sample| sample.heads(sample.plain()).next(),
        &|sample| sample.heads(sample.comments().take(1)).next(),
        // This one is too narrow, but reading on tells where.
        &|sample| sample.plain().next().filter(|&at| sample.could_head(at, 1)),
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
    /// How many of them are the comments above the rest, where `numpy.savetxt` puts a header.
    comments: usize,
    missing: Missing,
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
    fn new(mut rows: Rows<'t>, reader: &Reader) -> Result<Self, String> {
        let start = reader.header_line;
        while start.is_some_and(|start| rows.line < start) && !rows.rest.is_empty() {
            rows.skip_line()?;
        }
        let (mut lines, mut remarks, mut misquoted) = (Vec::new(), VecDeque::new(), Vec::new());
        let (mut cells, mut count, mut first_left) = (Vec::new(), 0, None);
        while let Some((number, row)) = rows.next(&mut cells)? {
            match row {
                Row::Cells if extent(&cells) == 0 => continue,
                Row::Cells => {
                    lines.push(Line { number, cells: cells.clone(), below: rows.clone() })
                }
                Row::Misquoted(problem) => misquoted.push(problem),
                Row::Comment(text) => {
                    if lines.is_empty() && start.is_none_or(|start| start == number) {
                        remarks.truncate(MOST_COMMENTS - 1);
                        remarks.push_front((number, text, rows.clone()));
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
        let plain = lines.len();
        for (number, text, below) in remarks {
            // A `#` alone is the name of a column that counts.
            let is_name = text[1..].starts_with(rows.delimiter);
            let rest = if is_name { text } else { text.trim_start_matches('#') };
            if (Rows { rest, line: number, ..below }).split(&mut cells) == Ok(None) {
                lines.insert(0, Line { number, cells: cells.clone(), below });
            }
        }
        let (comments, missing) = (lines.len() - plain, reader.missing.clone());
        Ok(Self { lines, comments, missing, misquoted })
    }

    fn plain(&self) -> std::ops::Range<usize> {
        self.comments..self.lines.len()
    }

    /// Those that have rows below them, from the last up.
    fn comments(&self) -> impl Iterator<Item = usize> {
        (0..self.comments).rev().filter(|_| !self.plain().is_empty())
    }

    fn below(&self, at: usize) -> &[Line<'t>] {
        &self.lines[self.comments.max(at + 1)..]
    }

    /// The commonest extent of a row. A title's is less.
    fn width(&self) -> usize {
        let mut counts = BTreeMap::new();
        self.plain().for_each(|at| *counts.entry(extent(&self.lines[at].cells)).or_insert(0) += 1);
        counts.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(width, _)| width)
    }

    /// Whether a row has so many cells, and no value among them.
    fn could_head(&self, at: usize, width: usize) -> bool {
        let is_value = |text: &str| {
            is_numeric(text)
                || ["nan", "NaN", "inf", "-inf"].contains(&text)
                || number::flag(text).is_some()
                || !text.is_empty() && self.missing.has(text)
        };
        let cells = &self.lines[at].cells;
        extent(cells) >= width && !cells.iter().any(|cell| is_value(cell.trimmed()))
    }

    /// Those of some `rows` that could be the header.
    fn heads(&self, rows: impl Iterator<Item = usize>) -> impl Iterator<Item = usize> {
        let width = self.width();
        rows.filter(move |&at| self.could_head(at, width))
    }

    fn has_unit_over_number(&self, at: usize) -> bool {
        let below = self.below(at).first().into_iter().flat_map(Line::numbers);
        self.lines[at].headings().zip(below).any(|(heading, is)| is && heading.unit.is_some())
    }

    /// Whether a comment has a unit that we know, and just as many names as there are columns. If a
    /// plain row could be the header too, that takes square brackets.
    fn is_commented_header(&self, at: usize) -> bool {
        let (line, width) = (&self.lines[at], self.width());
        let has_unit = |own: Heading| own.unit.is_some() && own.read_unit(None, false).is_ok();
        let is_square = line.headings().any(|own| own.unit.is_some() && own.whole.ends_with(']'));
        extent(&line.cells) == width
            && line.headings().any(has_unit)
            && (is_square || self.heads(self.plain()).next().is_none())
    }

    fn merit(&self, at: usize) -> Merit {
        let (header, below) = (&self.lines[at].cells, self.below(at));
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
        let below = Vec::from_iter(self.below(at).first().into_iter().flat_map(Line::numbers));
        let (above, width) = (&self.lines[self.comments.min(at)..at], extent(&header.cells));
        let is_like_data = |(i, line): &(usize, &Line)| {
            let (own, numbers) = (extent(&line.cells), line.numbers().filter(|&is| is).count());
            let is_like_ours = line.cells.len() >= width
                && line.numbers().zip(&below).all(|(own, &below)| own || !below);
            // Rows of two cells are settings, such as `Gain,5`.
            let is_like_next = above.get(i + 1).is_some_and(|next| {
                own > 2 && extent(&next.cells) == own && next.numbers().eq(line.numbers())
            });
            numbers > 0 && (is_like_ours || is_like_next || numbers == own && own > 1)
        };
        // Round brackets in one cell are too little to tell a header from `failed (h)`.
        let mut units = header.headings().filter(|heading| heading.unit.is_some());
        let is_weak =
            units.next().is_some_and(|own| own.whole.ends_with(')')) && units.count() == 0;
        let is_like_row = |(i, line): &(usize, &Line)| {
            is_weak
                && width > 1
                && (*i > 0 && line.number + 1 == header.number)
                && above[i - 1..].iter().all(|line| extent(&line.cells) == width)
        };
        let doubt = above.iter().enumerate().find(|row| is_like_data(row) || is_like_row(row));
        match doubt.map(|(_, line)| line) {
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

    fn headings(&self) -> impl Iterator<Item = Heading> {
        self.cells.iter().map(|cell| Heading::new(&cell.text()))
    }

    fn has_all(&self, names: &[String]) -> bool {
        let own = self.headings().map(|heading| loosely(&heading.name));
        !names.is_empty() && {
            let own = BTreeSet::from_iter(own);
            names.iter().all(|name| own.contains(name))
        }
    }
}
