//! Settling the unit and the kind of each column, from its field, the settings, or else its cells.

use super::body::for_each_row;
use super::column::{Survey, Values};
use super::fields::Header;
use super::heading::is_in_capitals;
use super::layout::Line;
use super::reader::Reader;
use crate::io::contents::{dotted, undotted};
use crate::io::numbers::scale;
use crate::ir::DType;
use crate::tree::{Form, Need, Path};
use crate::unit::RuntimeUnit;
use std::collections::{BTreeMap, BTreeSet};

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

/// The settings, by the position of the column that each is about.
pub(super) struct Plan<'p> {
    header: &'p Header,
    reader: &'p Reader,
    units: BTreeMap<usize, &'p RuntimeUnit>,
    texts: BTreeSet<usize>,
    /// Whether the whole header is.
    is_in_capitals: bool,
}

impl<'p> Plan<'p> {
    /// A setting for a column that is not there is a slip, unless that is an optional field.
    pub fn new(header: &'p Header, needs: &[Need], reader: &'p Reader) -> Result<Self, String> {
        let fields = Vec::from_iter(needs.iter().map(|need| dotted(&need.path)));
        let position = |name: &String| match header.position(name, &fields)? {
            None if !fields.contains(name) => Err(header.lacks(name)),
            found => Ok(found),
        };
        let (mut units, mut texts) = (BTreeMap::new(), BTreeSet::new());
        for (name, unit) in &reader.units {
            units.extend(position(name)?.map(|at| (at, unit)));
        }
        for name in &reader.texts {
            texts.extend(position(name)?);
        }
        let is_in_capitals = header.headings.iter().any(|own| is_in_capitals(&own.name))
            && !header.headings.iter().any(|own| own.whole.contains(char::is_lowercase));
        Ok(Self { header, reader, units, texts, is_in_capitals })
    }

    /// One for each of the `places` that is filled, with no values yet.
    pub fn columns(
        &self,
        line: &Line,
        places: Vec<Option<(Path, Form)>>,
    ) -> Result<Vec<Column>, String> {
        let blame = |position, problem| self.header.blame(line.number, position, problem);
        let (mut settled, mut open) = (Vec::new(), Vec::new());
        for (position, place) in places.into_iter().enumerate() {
            let Some((path, form)) = place else {
                if self.reader.ignores_others || self.header.headings[position].name.is_empty() {
                    continue;
                }
                let problem =
                    "there is no field for it; add one, or use `Reader::ignore_other_columns`";
                return Err(blame(position, problem.into()));
            };
            match self.settle(position, &form).map_err(|problem| blame(position, problem))? {
                Some((unit, values)) => {
                    settled.push(Column { position, path, form, unit, values, witness: None })
                }
                None => open.push((position, path, form, Survey::default())),
            }
        }
        if !open.is_empty() {
            let missing = &self.reader.missing;
            for_each_row(line, missing, false, |line, cells| {
                open.iter_mut()
                    .for_each(|(at, .., seen)| seen.note(cells[*at].trimmed(), line, missing));
                Ok(())
            })?;
        }
        for (position, path, form, seen) in open {
            let (path, values) = match (seen.values(), self.unit(position, None), &form) {
                // The brackets of a column of text need not hold a unit.
                (texts @ Values::Texts(_), Err(_), Form::Group) => {
                    (undotted(&self.header.headings[position].whole), texts)
                }
                (_, Err(problem), _) => return Err(blame(position, problem)),
                (Values::Texts(_), _, Form::Numbers { .. }) => (path, Values::Floats(Vec::new())),
                (values, ..) => (path, values),
            };
            let (unit, witness) =
                (RuntimeUnit::default(), seen.first_number.filter(|_| matches!(form, Form::Group)));
            settled.push(Column { position, path, form, unit, values, witness });
        }
        settled.sort_by_key(|column| column.position);
        Ok(settled)
    }

    /// `None` if only its cells can tell.
    fn settle(
        &self,
        position: usize,
        form: &Form,
    ) -> Result<Option<(RuntimeUnit, Values)>, String> {
        let (plain, (dtype, like)) = (RuntimeUnit::default(), needed(form));
        let is_text = matches!(form, Form::Group) && self.texts.contains(&position);
        if is_text || matches!(form, Form::Texts) {
            return Ok(Some((plain, Values::Texts(Vec::new()))));
        }
        let (unit, dtype) = match (self.unit(position, like), dtype) {
            (unit, Some(dtype)) => (unit?, dtype),
            (Ok(unit), None) if unit != plain => (unit, DType::F64),
            _ => return Ok(None),
        };
        if !dtype.is_float() && unit != plain {
            return Err(format!("it is in `{unit}`, but a field of {dtype} has no unit"));
        }
        let like = like.unwrap_or(&unit);
        let factors = scale(&unit, like).map_err(|problem| match unit == plain {
            true => {
                format!("{problem}; put one in its heading, as in `x [km]`, or use `Reader::unit`")
            }
            false => problem,
        })?;
        Ok(Some((unit, Values::of(dtype, factors != (1.0, 1.0)))))
    }

    fn unit(&self, position: usize, like: Option<&RuntimeUnit>) -> Result<RuntimeUnit, String> {
        let heading = &self.header.headings[position];
        let Some(spelling) = &heading.unit else {
            return Ok(self.units.get(&position).copied().cloned().unwrap_or_default());
        };
        match self.reader.aliases.iter().rfind(|(alias, _)| alias == spelling) {
            Some((_, unit)) => Ok(unit.clone()),
            None => (heading.read_unit(like, self.is_in_capitals)).map_err(|problem| {
                format!("{problem} (`Reader::alias` says what a spelling means)")
            }),
        }
    }
}
