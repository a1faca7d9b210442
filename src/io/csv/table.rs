//! From bytes to columns: the header is found, the kind of each column is settled, and the rows are read.

use super::body::for_each_row;
use super::column::{Reading, Values};
use super::fields::{Header, required};
use super::heading::Heading;
use super::layout;
use super::located;
use super::number::{Marks, is_numeric};
use super::plan::{Column, Plan, needed};
use super::reader::Reader;
use super::rows::extent;
use crate::backend::allocation::push;
use crate::io::contents::{Item, undotted};
use crate::io::numbers::{Misfit, Numbers};
use crate::ir::Data;
use crate::tree::{Need, Path};

const MISENCODED: &str =
    "it is neither UTF-8, nor UTF-16 with a byte-order mark; save it as CSV UTF-8";

/// The number of rows, and the columns in the forms that the `needs` ask for.
pub(super) fn read(
    bytes: &[u8],
    mut needs: Vec<Need>,
    reader: &Reader,
) -> Result<(usize, Vec<(Path, Item)>), String> {
    let (text, _, is_misencoded) = encoding_rs::UTF_8.decode(bytes);
    if text.starts_with("PK\u{3}\u{4}") {
        return Err("it is a workbook or an archive; save the sheet as CSV".into());
    } else if text.chars().take(2).any(|c| c == '\0') {
        return Err(located(1, 0, MISENCODED));
    }
    // A title or a comment may be in any encoding.
    let check_encoding = |cell: &str| match is_misencoded && cell.contains('\u{FFFD}') {
        true => Err(MISENCODED.to_owned()),
        false => Ok(()),
    };

    let numbering = reader.line_numbers.as_deref().map(undotted);
    needs.retain(|need| Some(&need.path) != numbering.as_ref());
    let line = layout::find(&text, &required(&needs)?, reader)?;
    let headings = line.cells[..extent(&line.cells)].iter().map(|cell| Heading::new(&cell.text()));
    let header = Header { line: line.number, headings: headings.collect() };
    if header.headings.iter().all(|heading| heading.name.is_empty()) {
        return Err(located(line.number, 0, "the header has no names"));
    }
    let places = header.assign(&needs)?;
    for (position, heading) in header.headings.iter().enumerate() {
        if places[position].is_some() || !reader.ignores_others {
            let checked = match heading.whole.contains('\0') {
                true => Err(MISENCODED.into()),
                false => check_encoding(&heading.whole),
            };
            checked.map_err(|problem| header.blame(line.number, position, problem))?;
        }
    }
    let mut columns = Plan::new(&header, &needs, reader)?.columns(&line, places)?;

    let unnamed = (0..header.headings.len()).filter(|&at| header.headings[at].name.is_empty());
    let unnamed = Vec::from_iter(unnamed.filter(|_| !reader.ignores_others));
    let last = columns.last().filter(|column| column.position + 1 == header.headings.len());
    let may_be_blank = last.is_none_or(|column| matches!(column.values, Values::Texts(_)))
        || reader.missing.has("");
    let marks = Marks::new(reader.decimal_mark, line.below.delimiter);
    let (mut reading, mut lines) = (Reading { marks, missing: &reader.missing }, Vec::new());
    for_each_row(&line, &reader.missing, may_be_blank, |line, cells| {
        if let Some(&at) = unnamed.iter().find(|&&at| !cells[at].is_blank()) {
            let problem =
                "the header gives it no name; name it, or use `Reader::ignore_other_columns`";
            return Err(located(line, at, problem));
        }
        push(&mut lines, line as i64).map_err(|error| error.to_string())?;
        columns.iter_mut().try_for_each(|Column { position, values, witness, .. }| {
            let cell = cells[*position];
            let pushed = check_encoding(cell.trimmed())
                .and_then(|()| values.push(cell, (line, *position), &mut reading));
            pushed.map_err(|problem| {
                let remedy = witness.map(|line| {
                    format!(" (line {line} has a number here; for text, use `Reader::text`)")
                });
                let mut problem = problem + &remedy.unwrap_or_default();
                if lines.len() == 1 && !cells.iter().any(|cell| is_numeric(cell.trimmed())) {
                    problem += "; if this is the header, use `Reader::header_line`, and if it has \
                                the units, move them into the header";
                }
                header.blame(line, *position, problem)
            })
        })
    })?;
    reading.marks.finish()?;

    let (rows, mut items) = (lines.len(), Vec::new());
    for Column { position, path, form, unit, values, .. } in columns {
        let blame = |Misfit { position: row, problem }| {
            header.blame(row.map_or(header.line, |row| lines[row] as usize), position, problem)
        };
        items.push((path, values.into_item(unit, needed(&form)).map_err(blame)?));
    }
    items.extend(
        numbering.map(|path| (path, Item::Numbers(Numbers::plain(&[rows], Data::I64(lines))))),
    );
    Ok((rows, items))
}
