//! Which column fills which field, and its unit and kind: from that field, the settings, or its cells.

use super::body::for_each_row;
use super::column::{Kind, Values};
use super::header::Header;
use super::heading::{is_in_capitals, loosely};
use super::reader::Reader;
use super::{Outcome, located};
use crate::io::contents::{dotted, undotted};
use crate::io::file::excerpt;
use crate::io::numbers::scale;
use crate::ir::DType;
use crate::tree::{Form, Need, Path, listed};
use crate::unit::RuntimeUnit;
use std::collections::BTreeMap;

const REMEDY: &str = " (`Reader::alias` explains a spelling, and `Reader::encoding` a garbled one)";

pub(super) struct Column {
    pub position: usize,
    pub path: Path,
    pub form: Form,
    /// That of the numbers in the file.
    pub unit: RuntimeUnit,
    pub values: Values,
    /// The line of the first number, if that is what made it a column of numbers.
    pub witness: Option<usize>,
}

/// The type and the unit that a field of this `form` must have.
pub(super) fn needed(form: &Form) -> (Option<DType>, Option<&RuntimeUnit>) {
    if let Form::Numbers { dtype, unit } = form { (*dtype, unit.as_ref()) } else { (None, None) }
}

/// The columns that fill the `needs`, with no values yet.
pub(super) fn plan(header: &Header, needs: &[Need], reader: &Reader) -> Outcome<Vec<Column>> {
    let (places, plain) = (header.assign(needs)?, RuntimeUnit::default());
    let fields = Vec::from_iter(needs.iter().map(|need| dotted(&need.path)));
    // A setting for a column that is not there is a slip, unless that is an optional field.
    let position = |name: &String| match header.position(name, &fields)? {
        None if !fields.contains(name) => Err(header.lacks(name)),
        found => Ok(found),
    };
    let texts = reader.texts.iter().map(position).collect::<Result<Vec<_>, _>>()?;
    let units = reader.units.iter().map(|(name, unit)| Ok((position(name)?, unit)));
    let units = units.collect::<Outcome<Vec<_>>>()?;
    let among_capitals = header.headings.iter().any(|own| is_in_capitals(&own.name))
        && !header.headings.iter().any(|own| own.whole.contains(char::is_lowercase));
    let (mut columns, mut seen) = (Vec::new(), Vec::new());
    for (position, (place, heading)) in places.into_iter().zip(&header.headings).enumerate() {
        let blame = |problem: String| header.blame(header.line, position, problem);
        let Some((mut path, form)) = place else {
            if reader.ignores_others || heading.name.is_empty() {
                continue;
            }
            let remedy = "add one, or use `Reader::ignore_other_columns`";
            return Err(blame(format!("there is no field for it; {remedy}")));
        };
        let ((dtype, like), is_free) = (needed(&form), matches!(form, Form::Group));
        let given = units.iter().rfind(|own| own.0 == Some(position)).map(|own| own.1);
        let stated = heading.unit.as_ref().map_or(given, |spelling| reader.meaning(spelling));
        let read = || heading.read_unit(like.or(given), among_capitals).map_err(|x| x + REMEDY);
        let mut unit = stated.cloned().map_or_else(read, Ok);
        let (mut values, mut witness) = (Values::Texts(Vec::new()), None);
        if matches!(form, Form::Texts) || is_free && texts.contains(&Some(position)) {
            unit = Ok(plain.clone());
        } else if dtype.is_some() || unit.as_ref().is_ok_and(|unit| *unit != plain) {
            let unit = unit.as_ref().map_err(|problem| blame(problem.clone()))?;
            values = converted(unit, like, dtype.unwrap_or(DType::F64)).map_err(blame)?;
        } else {
            if seen.is_empty() {
                seen = survey(header, reader)?;
            }
            let (kinds, numbers) = (&seen[position], seen[position].range(Kind::Whole..));
            witness = numbers.clone().map(|(_, [_, line])| *line).min().filter(|_| is_free);
            let labels = kinds.get(&Kind::Label).map_or(0, |[count, _]| *count);
            let is_whole = !kinds.contains_key(&Kind::Gap);
            match kinds.keys().last() {
                _ if is_free && labels > numbers.map(|(_, [count, _])| count).sum() => {}
                Some(Kind::Label | Kind::Word | Kind::Blank) if is_free => {}
                Some(Kind::Flag) => values = Values::Flags(vec![]),
                Some(Kind::Long) if is_whole => values = Values::Integers(vec![]),
                _ => values = Values::Floats(vec![]),
            }
            // The brackets of a column of text need not hold a unit.
            if unit.is_err() && matches!(values, Values::Texts(_)) {
                (path, unit) = (undotted(&heading.whole), Ok(plain.clone()));
            }
        }
        columns.push(Column { position, path, form, unit: unit.map_err(blame)?, values, witness });
    }
    Ok(columns)
}

/// For numbers in some `unit` that must become `like` another.
fn converted(unit: &RuntimeUnit, like: Option<&RuntimeUnit>, dtype: DType) -> Outcome<Values> {
    let is_plain = *unit == RuntimeUnit::default();
    if !dtype.is_float() && !is_plain {
        return Err(format!("it is in `{unit}`, but a field of {dtype} has no unit"));
    }
    let remedy = "; put one in its heading, as in `x [km]`, or use `Reader::unit`";
    let refuse = |problem| problem + if is_plain { remedy } else { "" };
    Ok(match (dtype, scale(unit, like.unwrap_or(unit)).map_err(refuse)?) {
        (DType::F32, (1.0, 1.0)) => Values::Singles(Vec::new()),
        (DType::F32 | DType::F64, _) => Values::Floats(Vec::new()),
        (DType::I32 | DType::I64, _) => Values::Integers(Vec::new()),
        (DType::Bool, _) => Values::Flags(Vec::new()),
    })
}

/// For each column and each kind of cell, how many there are and the line of the first.
fn survey(header: &Header, reader: &Reader) -> Outcome<Vec<BTreeMap<Kind, [usize; 2]>>> {
    let mut seen = vec![BTreeMap::new(); header.headings.len()];
    for_each_row(header, reader, false, |line, cells| {
        for (kinds, cell) in seen.iter_mut().zip(cells) {
            kinds.entry(Kind::of(cell.trimmed(), reader)).or_insert([0, line])[0] += 1;
        }
        Ok(())
    })?;
    Ok(seen)
}

/// The loose names that a header must have.
pub(super) fn required(needs: &[Need]) -> Outcome<Vec<String>> {
    if needs.iter().any(|need| need.path.keys().len() == 0 && !matches!(need.form, Form::Group)) {
        return Err("a table is read as a `Tree`, or as a struct that derives `Record`".into());
    }
    let name = |need: &Need| match need.form {
        Form::Single => Err(format!("{} holds one value, and not a column", need.path.quoted())),
        _ => Ok(loosely(&dotted(&need.path))),
    };
    needs.iter().filter(|need| !need.is_optional).map(name).collect()
}

impl Header<'_> {
    /// The column of exactly this `name`. Failing that, it is the one whose name differs only in its case
    /// or its spaces, and is not one of the `others`.
    fn position(&self, name: &str, others: &[String]) -> Outcome<Option<usize>> {
        let all = |test: &dyn Fn(&String) -> bool| {
            Vec::from_iter((0..self.headings.len()).filter(|&at| test(&self.headings[at].name)))
        };
        let (mut found, loose) = (all(&|own| own == name), loosely(name));
        if found.is_empty() {
            found = all(&|own| loosely(own) == loose && !others.contains(own));
        }
        match found[..] {
            [first, second, ..] => Err(self.twice(first, second)),
            _ => Ok(found.pop()),
        }
    }

    /// For each column, where it goes and in what form, if anywhere.
    fn assign(&self, needs: &[Need]) -> Outcome<Vec<Option<(Path, Form)>>> {
        let mut places = vec![None; self.headings.len()];
        let (groups, fields): (Vec<_>, Vec<_>) =
            needs.iter().partition(|need| matches!(need.form, Form::Group));
        let names = Vec::from_iter(fields.iter().map(|need| dotted(&need.path)));
        for (need, name) in fields.iter().zip(&names) {
            match self.position(name, &names)? {
                Some(at) if places[at].is_some() => {
                    let problem = format!("it may be `{name}` or another field; spell it exactly");
                    return Err(located(self.line, at, problem));
                }
                Some(at) => places[at] = Some((need.path.clone(), need.form.clone())),
                None if need.is_optional => {}
                None => return Err(self.lacks(name)),
            }
        }
        let mut taken = BTreeMap::new();
        for (at, (heading, place)) in self.headings.iter().zip(&mut places).enumerate() {
            let path = undotted(&heading.name);
            let is_grouped = groups.iter().any(|group| path.starts_with(&group.path));
            if place.is_none() && is_grouped && !heading.name.is_empty() {
                if let Some(first) = taken.insert(&heading.name, at) {
                    return Err(self.twice(first, at));
                }
                *place = Some((path, Form::Group));
            }
        }
        Ok(places)
    }

    /// A `problem` in some `line` of a column.
    pub fn blame(&self, line: usize, column: usize, problem: String) -> String {
        located(line, column, format!("`{:.60}`: {problem}", self.headings[column].name))
    }

    fn lacks(&self, name: &str) -> String {
        let names = Vec::from_iter(self.headings.iter().map(|own| Path::from_iter([&own.name])));
        let remedy = "`Reader::header_line` or `Reader::columns` can give other names";
        let (line, names) = (self.line, listed(&names));
        format!("line {line}: there is no column `{name}` (it has {names}); {remedy}")
    }

    fn twice(&self, first: usize, second: usize) -> String {
        let name = excerpt(&self.headings[second].name);
        located(self.line, second, format!("{name} is also the name of column {}", first + 1))
    }
}
