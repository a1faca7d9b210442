//! Columns as text, in a form that the reader takes with no settings.

use super::Outcome;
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

pub(super) fn table(items: &[(Path, Item)]) -> Outcome<String> {
    if !(1..=MOST_COLUMNS).contains(&items.len()) {
        return Err(format!("a table has 1 to {MOST_COLUMNS} columns, not {}", items.len()));
    }
    let (mut out, mut names, mut rows) = (String::new(), BTreeSet::new(), None);
    let capitals = items.iter().any(|(path, _)| is_in_capitals(&dotted(path)));
    for (path, item) in items {
        let length = length(item).map_err(|problem| about(path, problem))?;
        let rows = *rows.get_or_insert(length);
        if length != rows {
            let first = items[0].0.quoted();
            return Err(about(path, format!("it has {length} rows, but {first} has {rows}")));
        }
        let name = dotted(path);
        let heading = heading(&name, item, capitals).map_err(|problem| about(path, problem))?;
        push_cell(&mut out, &heading, items.len() == 1);
        out.push(',');
        if !names.insert(name) {
            return Err(about(path, "another column would have the same name"));
        }
    }
    end_row(&mut out, 0)?;
    for row in 0..rows.unwrap_or_default() {
        let start = out.len();
        // Once the text is large it grows only here, since a row is at most that long.
        if out.try_reserve(LONGEST_ROW.min(2 * start)).is_err() {
            return Err(Error::OutOfHostMemory { needed: 2 * start as u64 }.to_string());
        }
        for (position, (_, item)) in items.iter().enumerate() {
            match item {
                Item::Numbers(numbers) => push_number(&mut out, &numbers.data, row),
                // A row of nothing but blanks would be skipped.
                Item::Texts(texts) if texts[row].is_empty() => {
                    let is_last = position + 1 == items.len();
                    out.extend((is_last && out.len() == start + position).then_some('\''));
                }
                Item::Texts(texts) => push_cell(&mut out, &texts[row], items.len() == 1),
                _ => unreachable!("it has no length"),
            }
            out.push(',');
        }
        end_row(&mut out, start)?;
    }
    Ok(out)
}

fn length(item: &Item) -> Outcome<usize> {
    match item {
        Item::Numbers(Numbers { shape, .. }) if shape.len() == 1 => Ok(shape[0]),
        Item::Numbers(x) => Err(format!("a column has one axis, not the shape {:?}", &x.shape[..])),
        Item::Texts(texts) => Ok(texts.len()),
        _ => Err("a column of text is a `Vec<String>`, not one text".into()),
    }
}

/// The plainest that reads back as this name and this unit.
fn heading(name: &str, item: &Item, among_capitals: bool) -> Result<String, &'static str> {
    let unit = if let Item::Numbers(x) = item { x.unit.clone() } else { Default::default() };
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
    let is_name = !name.is_empty() && !name.contains('\0');
    let found = spellings.into_iter().find(reads_back).filter(|_| is_name).map(|(text, _)| text);
    found.ok_or("a column needs a name, with no NUL in it and no space at either end")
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
fn end_row(out: &mut String, start: usize) -> Outcome<()> {
    out.pop();
    if out.len() - start > LONGEST_ROW {
        return Err("a row would be longer than the limit of 1 MiB".into());
    }
    out.push('\n');
    Ok(())
}
