//! From bytes to columns: the header is found, the kind of each column is settled, and the rows are read.

use super::body::for_each_row;
use super::column::Values;
use super::number::{Marks, is_numeric};
use super::plan::{Column, needed, plan, required};
use super::reader::Reader;
use super::{Outcome, delimiter, located};
use crate::backend::allocation::push;
use crate::io::contents::{Item, undotted};
use crate::io::file::decoded;
use crate::io::numbers::{Misfit, Numbers};
use crate::ir::Data;
use crate::tree::{Need, Path};

/// The number of rows, and the columns in the forms that the `needs` ask for.
pub(super) fn read(
    bytes: &[u8],
    mut needs: Vec<Need>,
    reader: &Reader,
) -> Outcome<(usize, Vec<(Path, Item)>)> {
    let text = decoded(bytes, reader.encoding)?;
    let numbering = reader.line_numbers.as_deref().map(undotted);
    needs.retain(|need| Some(&need.path) != numbering.as_ref());
    let header = delimiter::choose(&text, &required(&needs)?, reader)?;
    let mut columns = plan(&header, &needs, reader)?;

    let is_strict = !reader.ignores_others && reader.columns.is_none();
    let is_unnamed = |at: &usize| is_strict && header.headings[*at].name.is_empty();
    let unnamed = Vec::from_iter((0..header.headings.len()).filter(is_unnamed));
    let last = columns.last().filter(|column| column.position + 1 == header.headings.len());
    let may_be_blank = last.is_none_or(|column| matches!(column.values, Values::Texts(_)))
        || reader.is_missing("");
    let trusts_points = header.rows.delimiter == ',' || header.rows.is_spaced();
    let (mut marks, mut lines) = (Marks::new(reader.decimal_mark, trusts_points), Vec::new());
    for_each_row(&header, reader, may_be_blank, |line, cells| {
        if let Some(&at) = unnamed.iter().find(|&&at| !cells[at].is_blank()) {
            let problem = "it has no name; give it one, or use `Reader::ignore_other_columns`";
            return Err(located(line, at, problem));
        }
        push(&mut lines, line as i64).map_err(|error| error.to_string())?;
        columns.iter_mut().try_for_each(|Column { position, values, witness, .. }| {
            let pushed = values.push(cells[*position], (line, *position), (&mut marks, reader));
            pushed.map_err(|mut problem| {
                if let Some(line) = witness {
                    problem +=
                        &format!(" (line {line} has a number here; for text, use `Reader::text`)");
                }
                if !cells.iter().any(|cell| is_numeric(cell.trimmed())) {
                    problem += "; if this is the header, use `Reader::header_line`";
                }
                header.blame(line, *position, problem)
            })
        })
    })?;
    marks.finish()?;

    let (rows, mut items) = (lines.len(), Vec::new());
    for Column { position, path, form, unit, values, .. } in columns {
        let blame = |Misfit { position: row, problem }| {
            header.blame(row.map_or(header.line, |row| lines[row] as usize), position, problem)
        };
        items.push((path, values.into_item(unit, needed(&form)).map_err(blame)?));
    }
    let lines = Item::Numbers(Numbers::plain(&[rows], Data::I64(lines)));
    items.extend(numbering.map(|path| (path, lines)));
    Ok((rows, items))
}
