//! Choosing the delimiter that explains the first rows best.

use super::Outcome;
use super::header::{self, Header};
use super::number::{is_number, is_numeric};
use super::reader::Reader;
use super::rows::{Cell, DELIMITERS, GAPS, Rows, extent};
use super::sample::{Line, Sample};
use std::cmp::Reverse;

/// The header as the best delimiter cuts it. The `fields` are the loose names that it should have.
pub(super) fn choose<'t>(text: &'t str, fields: &[String], reader: &Reader) -> Outcome<Header<'t>> {
    let mut rows = Rows { rest: text, line: 1, delimiter: ',' };
    // A header that the user replaces is passed over too, as is Excel's note of the delimiter.
    let start = reader.header_line.map(|line| line.saturating_add(reader.columns.iter().len()));
    let note = text.strip_prefix("sep=").and_then(|rest| rest.strip_prefix(DELIMITERS));
    let has_note = note.is_some_and(|x| x.trim_start_matches(DELIMITERS).starts_with(['\n', '\r']));
    while !rows.rest.is_empty() && rows.line < start.unwrap_or(1 + usize::from(has_note)) {
        rows.skip_line()?;
    }
    let absent = |line| format!("line {line}: there is no header there, or no row below it");
    let (mut readings, mut is_delimited) = (Vec::new(), false);
    for delimiter in reader.delimiters.clone().unwrap_or([&DELIMITERS[..], &[GAPS, ' ']].concat()) {
        let sample = match Sample::new(Rows { delimiter, ..rows }, reader) {
            Err(_) if !readings.is_empty() => continue,
            sample => sample.map_err(|problem| reader.header_line.map_or(problem, absent))?,
        };
        let found = header::find(&sample, fields, reader);
        let merit = merit(&sample, found, reader, &mut is_delimited);
        readings.extend(merit.map(|merit| (merit, delimiter, sample, found.map(|[at, ..]| at))));
    }
    readings.sort_by(|a, b| b.0.cmp(&a.0));
    let (merit, delimiter, sample, found) = &readings[0];
    let header @ Header { line, length, .. } = Header::new(sample, *found, reader)?;
    let uncut = found.map(|at| sample.lines[at].cells[0]).filter(|x| length == 1 && !x.is_quoted);
    let stray = uncut.and_then(|cell| cell.trimmed().chars().find(|c| DELIMITERS[1..].contains(c)));
    let rival = readings.get(1).filter(|next| next.0 == *merit).map(|next| next.1);
    match (rival.or(stray).filter(|_| reader.delimiters.is_none()), start) {
        (_, Some(start)) if found.is_some() && start != line => Err(absent(start)),
        (Some(other), _) => Err(format!(
            "line {line}: the delimiter may be {delimiter:?} or {other:?}; use `Reader::delimiter`"
        )),
        _ => Ok(header),
    }
}

/// How well a delimiter explains the `sample`, or `None` if it is out of the question. Spaces are so
/// once an earlier one has shown that the file `is_delimited`.
fn merit(
    sample: &Sample,
    found: Option<[usize; 3]>,
    reader: &Reader,
    is_delimited: &mut bool,
) -> Option<impl Ord + use<>> {
    let (header, [_, fields, units]) = (found.map(|[at, ..]| at), found.unwrap_or_default());
    let first = header.map_or(header::first_row(sample), |at| at + 1);
    let typical = sample.typical();
    let (length, delimiter) = (typical.cells.len(), typical.onward.delimiter);
    let names = header.map(|at| extent(&sample.lines[at].cells));
    let fits = names.or(reader.columns.as_ref().map(Vec::len)).is_none_or(|n| sample.fits(n));
    let is_mark = reader.decimal_mark == Some(delimiter) && !(fits && header.is_some());
    let cut = sample.rows(first).filter(|row| row.cells.len() > 1).count();
    let cuts_most = length > 1 && 2 * cut >= sample.rows(first).count() && !is_mark;
    let is_regular = sample.rows(first).all(|row| row.cells.len() == length);
    let count = typical.count_values();
    let is_plausible = if typical.onward.is_spaced() {
        let top = &sample.lines[header.unwrap_or(first)];
        let is_aligned = fits && (top.is_comment || top.text().contains("  "));
        let has_guard = sample.rows(0).any(|row| row.text().starts_with('\''));
        let is_table = if is_aligned && !has_guard || !sample.rows(0).all(may_be_text) {
            fields > 0 || fits && count > 0 || count == length && delimiter != GAPS
        } else {
            // It may be one column of texts such as `Python 3.12`, so this takes more evidence.
            let is_alike = |row: &Line| row.values == typical.values;
            let is_uniform = !has_guard && sample.rows(first).skip(units.min(1)).all(is_alike);
            let is_first = sample.rows(0).all(|row| row.number >= top.number);
            let is_clear = is_first && (fields > 0 || is_uniform && count + units > 1);
            fits && (is_clear || fields > 1 || reader.columns.is_some())
        };
        cuts_most && !*is_delimited && is_table
    } else {
        // Runs of tabs may only line the columns up.
        let is_named = header.is_some() && (is_regular || delimiter != '\t');
        let is_one = |cell: &Cell| is_numeric(cell.trimmed()) == is_number(cell.trimmed());
        let is_clean = is_regular && (delimiter == ';' || typical.cells.iter().all(is_one));
        *is_delimited |= cuts_most && fits && (is_named || is_clean);
        cuts_most || delimiter == ',' || delimiter == ';' && reader.decimal_mark == Some(',')
    };
    let cells = || sample.rows(0).flat_map(|row| &row.cells);
    let quotes = cells().filter(|x| !x.is_quoted).flat_map(|cell| cell.trimmed().matches('"'));
    let loose_quotes = Reverse(quotes.count() + sample.misquoted.len());
    let numbers = cells().map(|cell| cell.trimmed()).filter(|text| is_number(text));
    let digits = numbers.flat_map(str::bytes).filter(u8::is_ascii_digit).count();
    // Text has commas more often than other delimiters, and spaces more often still.
    let rarity = Reverse([',', GAPS, ' '].iter().position(|&own| own == delimiter));
    let rank =
        (loose_quotes, fields, cuts_most, fits, is_regular, digits, found.map(|x| x[2]), rarity);
    (is_plausible || reader.delimiters.is_some()).then_some(rank)
}

/// Whether it is written as one cell of text is: in quotes, after a `'`, or with a letter first.
fn may_be_text(row: &Line) -> bool {
    let is_bare = row.text().starts_with(|c: char| c.is_alphabetic() || c == '\'');
    is_bare && !row.text().contains(DELIMITERS) || row.cells.len() == 1 && row.cells[0].is_quoted
}
