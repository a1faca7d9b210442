//! Columns as text, in a form that the reader takes with no settings.

use super::heading::{Heading, is_in_capitals};
use super::rows::{LONGEST_ROW, MOST_COLUMNS};
use super::text::{guarded, push_cell};
use crate::error::Error;
use crate::io::contents::{Item, about, dotted};
use crate::io::numbers::Numbers;
use crate::ir::Data;
use crate::tree::Path;
use std::collections::BTreeSet;
use std::fmt::Write;

enum Column<'c> {
    Numbers(&'c Data),
    Texts(&'c [String]),
}

pub(super) fn table(items: &[(Path, Item)]) -> Result<String, String> {
    if !(1..=MOST_COLUMNS).contains(&items.len()) {
        return Err(format!("a table has 1 to {MOST_COLUMNS} columns, not {}", items.len()));
    }
    let (mut out, mut columns, mut names, mut rows) =
        (String::new(), Vec::new(), BTreeSet::new(), None);
    let capitals = items.iter().any(|(path, _)| is_in_capitals(&dotted(path)));
    for (path, item) in items {
        let (column, length) = column(item).map_err(|problem| about(path, problem))?;
        let rows = *rows.get_or_insert(length);
        if length != rows {
            let first = items[0].0.quoted();
            return Err(about(path, format!("it has {length} rows, but {first} has {rows}")));
        }
        let name = dotted(path);
        push_cell(
            &mut out,
            &heading(&name, item, capitals).map_err(|problem| about(path, problem))?,
        );
        out.push(',');
        if !names.insert(name) {
            return Err(about(path, "another column would have the same name"));
        }
        columns.push(column);
    }
    end_row(&mut out, 0)?;
    for row in 0..rows.unwrap_or_default() {
        let start = out.len();
        // Once the text is large it grows only here, since a row is at most that long.
        if out.try_reserve(LONGEST_ROW.min(2 * start)).is_err() {
            return Err(Error::OutOfHostMemory { needed: 2 * start as u64 }.to_string());
        }
        for (position, column) in columns.iter().enumerate() {
            match column {
                Column::Numbers(data) => push_number(&mut out, data, row),
                // A row of nothing but blanks would be skipped.
                Column::Texts(texts) if texts[row].is_empty() => {
                    let is_last = position + 1 == columns.len();
                    out.extend((is_last && out.len() == start + position).then_some('\''));
                }
                Column::Texts(texts) => push_cell(&mut out, &texts[row]),
            }
            out.push(',');
        }
        end_row(&mut out, start)?;
    }
    Ok(out)
}

/// With its length.
fn column(item: &Item) -> Result<(Column<'_>, usize), String> {
    match item {
        Item::Numbers(Numbers { shape, data, .. }) => match shape[..] {
            [length] => Ok((Column::Numbers(data), length)),
            _ => Err(format!("a column has one axis, not the shape {shape:?}")),
        },
        Item::Texts(texts) => Ok((Column::Texts(texts), texts.len())),
        Item::Text(_) => Err("a column of text is a `Vec<String>`, not one text".into()),
    }
}

/// The plainest that reads back as this name and this unit.
fn heading(name: &str, item: &Item, among_capitals: bool) -> Result<String, &'static str> {
    let unit =
        if let Item::Numbers(numbers) = item { numbers.unit.clone() } else { Default::default() };
    let (usual, base) = (unit.portable(), unit.in_base_units());
    let spellings = [
        (name.into(), &usual),
        (format!("{name} [{usual}]"), &usual),
        (format!("{name} [{base}]"), &base),
        // A whole number in brackets would be an index.
        (format!("{name} [{base}.0]"), &base),
    ];
    let reads_back = |(text, unit): &(String, &String)| {
        let read = Heading::new(&guarded(text));
        read.name == name && read.read_unit(None, among_capitals).ok() == unit.parse().ok()
    };
    let found =
        spellings.into_iter().find(reads_back).filter(|_| !name.is_empty() && !name.contains('\0'));
    found
        .map(|(text, _)| text)
        .ok_or("a column needs a name, with no NUL in it and no space at either end")
}

fn push_number(out: &mut String, data: &Data, row: usize) {
    // `Debug` gives the fewest digits that read back, with an exponent where that is shorter.
    _ = match data {
        Data::F32(all) => write!(out, "{:?}", all[row]),
        Data::F64(all) => write!(out, "{:?}", all[row]),
        Data::I32(all) => write!(out, "{}", all[row]),
        Data::I64(all) => write!(out, "{}", all[row]),
        Data::Bool(all) => write!(out, "{}", all[row]),
    };
    out.truncate(out.strip_suffix(".0").map_or(out.len(), str::len));
}

/// Replaces the last comma.
fn end_row(out: &mut String, start: usize) -> Result<(), String> {
    out.pop();
    if out.len() - start > LONGEST_ROW {
        return Err("a row would be longer than the limit of 1 MiB".into());
    }
    out.push('\n');
    Ok(())
}
