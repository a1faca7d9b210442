//! The header: of the rows of names above the first numbers, that with the most fields and units.

use super::Outcome;
use super::heading::{Heading, loosely};
use super::reader::Reader;
use super::rows::{Rows, extent};
use super::sample::{Line, Sample};
use std::{cmp::Reverse, iter::zip};

/// The names of the columns, and the rows that they name.
pub(super) struct Header<'t> {
    /// Its line, or that of the first row if the file has no header.
    pub line: usize,
    pub headings: Vec<Heading>,
    /// The number of cells in that line, with any empty ones at its end.
    pub length: usize,
    /// For each column, whether a typical row has a value there.
    pub numeric: Vec<bool>,
    pub rows: Rows<'t>,
}

/// The position of the header, if there is one, and how many `fields` and units it names.
pub(super) fn find(sample: &Sample, fields: &[String], reader: &Reader) -> Option<[usize; 3]> {
    let (numbers, mut empty_rows) = (sample.first_numbers(), 0);
    let end = reader.header_line.map_or(numbers.unwrap_or(sample.lines.len()), |_| 1);
    let ranks = (0..end).rev().filter_map(|at| {
        let (line, next) = (&sample.lines[at], sample.lines.get(at + 1));
        empty_rows += usize::from(numbers.is_some() && next.is_some_and(Line::follows_empty_row));
        let headings = Heading::all(&line.cells);
        let columns = || headings.iter().zip(&sample.typical().values).filter(|pair| *pair.1);
        let count = |test: &dyn Fn(&Heading) -> bool| columns().filter(|pair| test(pair.0)).count();
        let named = headings.iter().filter(|own| fields.contains(&loosely(&own.name))).count();
        // Any remark may have round brackets, so they do not put a comment before a row.
        let sure = named + count(&|own| own.has_known_unit(reader) && own.whole.ends_with(']'));
        let has_units_row = units_row(sample, at, reader).is_some();
        let units = count(&|own| own.unit.is_some() || has_units_row);
        // A row of group names leaves columns out.
        let unnamed = columns().skip(line.cells[0].is_blank().into()).any(|x| x.0.name.is_empty());
        let fits = sample.fits(headings.len());
        let is_candidate = if line.is_comment {
            let is_last = next.is_some_and(|next| !next.is_comment);
            let is_known = count(&|own| own.has_known_unit(reader)) > 0 || has_units_row;
            let has = |marks: &[&str]| marks.iter().any(|mark| line.text().contains(mark));
            let is_wordy = headings.iter().any(|heading| heading.name.matches(' ').count() > 1);
            let is_prose = has(&["=", ":"]) || has(&[", "]) && is_wordy;
            fits && (named > 0 || is_known && !has(&[" = ", ": "]) || is_last && !is_prose)
        } else {
            // A header of the wrong length is better than none, since reading on reports it.
            fits || empty_rows == 0
        };
        // Of equal rows the first is taken, which drops no data, and of equal comments the last.
        let order = if fits && !line.is_comment { end - at } else { at };
        let rank = (fits, sure, !line.is_comment, units, Reverse((unnamed, empty_rows)), order);
        let is_names = is_candidate && line.count_values() == 0 || reader.header_line.is_some();
        is_names.then_some((rank, [at, named, units]))
    });
    ranks.max().map(|(_, best)| best).filter(|_| reader.columns.is_none())
}

/// The unit of each column, if the line right below the one `at` some position has them.
fn units_row<'t>(sample: &Sample<'t>, at: usize, reader: &Reader) -> Option<Vec<&'t str>> {
    let [header, line, next, ..] = &sample.lines[at..] else { return None };
    let (width, typical) = (extent(&header.cells), sample.typical());
    // Spaces leave no empty cell below the name of a column of labels.
    let is_indented = line.onward.is_spaced() && line.onward.rest.starts_with([' ', '\t', '#']);
    let skips_labels = is_indented && line.cells.len() == typical.count_values();
    let is_aligned = skips_labels || (extent(&line.cells)..=line.cells.len()).contains(&width);
    let is_last = line.count_values() == 0 && (next.count_values() > 0 || next.is_comment);
    if !(is_aligned && is_last && sample.fits(width)) || line.follows_empty_row() {
        return None;
    }
    let (mut cells, mut texts) = (line.cells.iter().map(|cell| cell.trimmed()), Vec::new());
    let (mut units, mut has_labels, mut has_unknown) = (0, false, false);
    for &is_numeric in &typical.values {
        let text = if skips_labels && !is_numeric { "" } else { cells.next().unwrap_or_default() };
        let heading = Heading::new("x").with_unit(text);
        let is_unit = text.starts_with(['[', '(']) || heading.has_known_unit(reader);
        texts.push(text);
        units += usize::from(is_numeric && is_unit);
        has_labels |= !is_numeric && heading.unit.is_some();
        has_unknown |= !is_unit && heading.unit.is_some();
    }
    // `north,T` may be a row with a trace of rain, and `# t x` the names below a title.
    (units > usize::from(has_labels) && !(has_unknown && line.is_comment)).then_some(texts)
}

/// The position of the first row of a table that has no header.
pub(super) fn first_row(sample: &Sample) -> usize {
    let above = &sample.lines[..=sample.first_numbers().unwrap_or(0)];
    let paragraph = above.iter().rposition(Line::follows_empty_row).unwrap_or(0);
    let is_row = |(at, line): (usize, &Line)| {
        let is_long = line.cells.len() == sample.typical().cells.len();
        // A row that starts with `#DIV/0!` looks like a comment until it is read.
        let signs = [at >= paragraph && !line.is_comment, line.count_values() > 0, is_long];
        signs.into_iter().filter(|&sign| sign).count() >= 2
    };
    sample.lines.iter().enumerate().position(is_row).unwrap_or(above.len() - 1)
}

impl<'t> Header<'t> {
    /// The one that was `found`, or else the columns by position. It fails rather than pass over data.
    pub fn new(sample: &Sample<'t>, found: Option<usize>, reader: &Reader) -> Outcome<Self> {
        let at = found.unwrap_or_else(|| first_row(sample));
        let (line, mut headings) = (&sample.lines[at], Heading::all(&sample.lines[at].cells));
        let above = Vec::from_iter(sample.rows(0).take_while(|own| own.number < line.number));
        // Round brackets in one cell are too little to tell a header from `failed (h)`.
        let units = Vec::from_iter(headings.iter().filter(|heading| heading.unit.is_some()));
        let is_weak = matches!(units[..], [x] if x.whole.ends_with(')')) && headings.len() > 1;
        let is_like_data = |&[previous, own]: &[&Line; 2]| {
            let is_third = own.number + 1 == line.number && previous.cells.len() == headings.len();
            // Rows of two cells are settings, such as `Gain,5`.
            let is_repeated = own.count_values() > 0 && extent(&own.cells) > 2;
            own.values == previous.values && (is_repeated || is_weak && is_third)
        };
        let is_long = |own: &Line| own.count_values() > 1 || own.cells.len() == line.cells.len();
        let doubt = above.iter().copied().find(|own| own.values[0] && is_long(own));
        if let Some(own) = doubt.or(above.array_windows().find(|x| is_like_data(x)).map(|x| x[1])) {
            return Err(format!(
                "line {}: it looks like data, but the table seems to start at line {}; move the \
                 header up, or name its line with `Reader::header_line`",
                own.number, line.number
            ));
        }
        let mut rows = line.onward;
        if found.is_none() {
            headings = by_position(sample, at, reader)?;
        } else if let Some(units) = units_row(sample, at, reader) {
            headings = zip(headings, units).map(|(name, unit)| name.with_unit(unit)).collect();
            rows = sample.lines[at + 1].onward;
        }
        found.map(|_| rows.next(&mut Vec::new())).transpose()?;
        let names = || headings.iter().map(|heading| &heading.whole);
        if names().all(String::is_empty) || names().any(|name| name.contains('\0')) {
            return Err(format!("line {}: it has a NUL, or no names", line.number));
        }
        let numeric = sample.typical().values.clone();
        Ok(Self { line: line.number, headings, length: line.cells.len(), numeric, rows })
    }
}

/// The headings of a table that has no header, and starts `at` some position.
fn by_position(sample: &Sample, at: usize, reader: &Reader) -> Outcome<Vec<Heading>> {
    let widths = sample.rows(at).map(|row| extent(&row.cells)).filter(|&width| sample.fits(width));
    let (width, line) = (widths.max().unwrap_or(0), sample.lines[at].number);
    let are_years = sample.rows(at).take(2).map(|row| {
        let years = row.cells.iter().filter(|x| matches!(x.trimmed().parse(), Ok(1900..2100)));
        !row.values[0] && years.count() == row.count_values()
    });
    let problem = match (&reader.columns, sample.misquoted.first()) {
        (_, Some(problem)) => return Err(problem.clone()),
        (Some(given), _) if sample.fits(given.len()) => return Ok(given.clone()),
        (Some(given), _) => format!("it has {width} columns, not {}; mend", given.len()),
        _ if are_years.eq([true, false]) => "it may be data, or a header of years; use".into(),
        _ => return Ok((1..=width).map(|n| Heading::new(&format!("column_{n}"))).collect()),
    };
    Err(format!("line {line}: {problem} `Reader::columns` or `Reader::header_line`"))
}
