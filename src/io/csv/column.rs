//! One column: what kind of values it has, and those values.

use super::missing::Missing;
use super::number::{self, Marks};
use super::rows::Cell;
use super::text::unguarded;
use crate::backend::allocation::reserve;
use crate::io::contents::Item;
use crate::io::file::excerpt;
use crate::io::numbers::{Misfit, Numbers};
use crate::ir::{DType, Data};
use crate::unit::RuntimeUnit;

pub(super) enum Values {
    Floats(Vec<f64>),
    /// Floats that will be `f32` as they are. Rounding to `f64` first could change their last bit.
    Singles(Vec<f64>),
    Integers(Vec<i64>),
    Flags(Vec<bool>),
    Texts(Vec<String>),
}

/// What the cells of a column have been seen to hold, where no field says what they should.
#[derive(Default, Clone)]
pub(super) struct Survey {
    /// Its line.
    pub first_number: Option<usize>,
    fractions: bool,
    /// Integers that no `f64` equals, such as times in nanoseconds.
    long_integers: bool,
    /// `NaN`, `inf`, or a text that stands for a missing number.
    gaps: bool,
    flags: bool,
    blanks: bool,
    words: bool,
}

impl Survey {
    pub fn note(&mut self, text: &str, line: usize, missing: &Missing) {
        if missing.has(text) {
            self.gaps = true;
        } else if let Ok(whole) = text.parse::<i64>() {
            self.first_number.get_or_insert(line);
            self.long_integers |= whole as f64 as i128 != i128::from(whole);
        } else if number::is_numeric(text) || number::is_grouped(text) {
            self.first_number.get_or_insert(line);
            self.fractions = true;
        } else {
            self.gaps |= number::parse(text).is_some();
            self.flags |= number::flag(text).is_some();
            self.blanks |= text.is_empty();
            self.words |=
                !text.is_empty() && number::flag(text).is_none() && number::parse(text).is_none();
        }
    }

    /// One number makes it a column of numbers, so that a slip among them is an error.
    pub fn values(&self) -> Values {
        match *self {
            Self { long_integers: true, fractions: false, gaps: false, .. } => {
                Values::Integers(Vec::new())
            }
            Self { first_number: Some(_), .. } => Values::Floats(Vec::new()),
            Self { words: true, .. } => Values::Texts(Vec::new()),
            Self { flags: true, .. } => Values::Flags(Vec::new()),
            Self { blanks: true, gaps: false, .. } => Values::Texts(Vec::new()),
            _ => Values::Floats(Vec::new()),
        }
    }
}

/// What all columns of a table share as they are read.
pub(super) struct Reading<'r> {
    pub marks: Marks,
    pub missing: &'r Missing,
}

impl Values {
    pub fn of(dtype: DType, is_converted: bool) -> Self {
        match dtype {
            DType::F32 if !is_converted => Self::Singles(Vec::new()),
            DType::F32 | DType::F64 => Self::Floats(Vec::new()),
            DType::I32 | DType::I64 => Self::Integers(Vec::new()),
            DType::Bool => Self::Flags(Vec::new()),
        }
    }

    pub fn push(
        &mut self,
        cell: Cell,
        (line, column): (usize, usize),
        reading: &mut Reading,
    ) -> Result<(), String> {
        let text = cell.trimmed();
        self.reserve_one().map_err(|error| error.to_string())?;
        let refuse = |problem: &str| match text {
            "" => "the cell is empty".into(),
            _ => format!("{} {problem}", excerpt(text)),
        };
        let float = || {
            number::float(text).map_err(|problem| {
                match text.contains(|c: char| c.is_ascii_digit()) {
                    true => refuse(problem),
                    false => refuse(problem) + "; `Reader::missing` reads such a cell as NaN",
                }
            })
        };
        match self {
            Self::Floats(all) | Self::Singles(all) if reading.missing.has(text) => {
                all.push(f64::NAN);
                return Ok(());
            }
            Self::Floats(all) => all.push(float()?),
            Self::Singles(all) => {
                let (wide, narrow) = (float()?, number::respelled(text).parse::<f32>());
                // What is out of range is left for the conversion to judge.
                let fits = |x: &f32| x.is_finite() && *x != 0.0;
                all.push(narrow.ok().filter(fits).map_or(wide, f64::from));
            }
            Self::Integers(all) => all.push(number::integer(text).map_err(refuse)?),
            Self::Flags(all) => {
                let flag = number::flag(text).or(["0", "1"].contains(&text).then_some(text == "1"));
                all.push(flag.ok_or_else(|| refuse("is neither true nor false"))?);
                return Ok(());
            }
            Self::Texts(all) => {
                all.push(unguarded(&cell.text()).into());
                return Ok(());
            }
        }
        reading.marks.note(text, line, column).map_err(|problem| refuse(&problem))
    }

    fn reserve_one(&mut self) -> crate::error::Result<()> {
        match self {
            Self::Floats(all) | Self::Singles(all) => reserve(all, 1),
            Self::Integers(all) => reserve(all, 1),
            Self::Flags(all) => reserve(all, 1),
            Self::Texts(all) => reserve(all, 1),
        }
    }

    /// Numbers in `unit` become what is `needed`.
    pub fn into_item(
        self,
        unit: RuntimeUnit,
        needed: (Option<DType>, Option<&RuntimeUnit>),
    ) -> Result<Item, Misfit> {
        let data = match self {
            Self::Floats(all) | Self::Singles(all) => Data::F64(all),
            Self::Integers(all) => Data::I64(all),
            Self::Flags(all) => Data::Bool(all),
            Self::Texts(all) => return Ok(Item::Texts(all)),
        };
        let numbers = Numbers { shape: [data.len()][..].into(), data, unit };
        numbers.converted(needed.0, needed.1).map(Item::Numbers)
    }
}
