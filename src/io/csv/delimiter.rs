//! Choosing the delimiter that explains the first rows best.

use super::Outcome;
use super::header::{self, Header};
use super::number::{is_number, is_numeric};
use super::reader::Reader;
use super::rows::{DELIMITERS, GAPS, Rows, extent};
use super::sample::Sample;
use std::cmp::Reverse;

/// The header as the best delimiter cuts it. The `fields` are the loose names that it should have.
pub(super) fn choose<'t>(text: &'t str, fields: &[String], reader: &Reader) -> Outcome<Header<'t>> {
    let mut rows = Rows { rest: text, line: 1, delimiter: ',' };
    // A header that the user replaces is passed over too, as is Excel's note of the delimiter.
    let start = reader.header_line.map(|line| line.saturating_add(reader.columns.iter().len()));
    let has_note = text.strip_prefix("sep=").is_some_and(|rest| rest.starts_with(DELIMITERS));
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
        let (found, named) = header::find(&sample, fields, reader).unzip();
        let merit = merit(&sample, (found, named.unwrap_or(0)), reader, &mut is_delimited);
        readings.extend(merit.map(|merit| (merit, delimiter, sample, found)));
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
    (header, fields): (Option<usize>, usize),
    reader: &Reader,
    is_delimited: &mut bool,
) -> Option<impl Ord + use<>> {
    let first = header.map_or(header::first_row(sample), |at| at + 1);
    let typical = sample.typical();
    let (length, delimiter) = (typical.cells.len(), typical.onward.delimiter);
    let names = header.map(|at| extent(&sample.lines[at].cells));
    let fits = names.or(reader.columns.as_ref().map(Vec::len)).is_none_or(|n| sample.fits(n));
    let is_mark = reader.decimal_mark == Some(delimiter) && !(fits && header.is_some());
    let cut = sample.rows(first).filter(|row| row.cells.len() > 1).count();
    let cuts_most = length > 1 && 2 * cut >= sample.rows(first).count() && !is_mark;
    let is_regular = sample.rows(first).all(|row| row.cells.len() == length);
    let mut texts = typical.cells.iter().map(|cell| cell.trimmed());
    let is_plausible = if typical.onward.is_spaced() {
        // Texts such as `run 7`, below a plain name and with single spaces, are one column.
        let has_fraction = texts.any(|text| is_number(text) && text.contains('.'));
        let is_bare = delimiter == ' ' && header.is_some_and(|at| !sample.lines[at].is_comment);
        let count = typical.count_values();
        let least = if is_bare && !typical.values[0] && !has_fraction { 2 } else { 1 };
        let is_table = fields > 0 || fits && count >= least;
        cuts_most && !*is_delimited && (is_table || count == length && delimiter != GAPS)
    } else {
        // Runs of tabs may only line the columns up.
        let is_named = header.is_some() && (is_regular || delimiter != '\t');
        let is_clean = is_regular && texts.all(|text| is_numeric(text) == is_number(text));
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
        (loose_quotes, fields, cuts_most, fits, is_regular, digits, header.is_some(), rarity);
    (is_plausible || reader.delimiters.is_some()).then_some(rank)
}
