//! One column: what kind of values it has, and those values.

use super::Outcome;
use super::number::{self, Marks};
use super::reader::Reader;
use super::rows::Cell;
use super::text::unguarded;
use crate::backend::allocation::push;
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

/// The kinds of cell. Where no field says what a column holds, the last kind that it has decides, unless
/// labels outnumber numbers. So a slip among numbers is an error.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Blank,
    /// `NaN`, `inf`, or a text that stands for a missing number.
    Gap,
    Flag,
    Word,
    /// A word with a digit in it, such as `1993ah`.
    Label,
    Whole,
    /// An integer that no `f64` equals, such as a time in nanoseconds.
    Long,
    Fraction,
}

impl Kind {
    pub fn of(text: &str, reader: &Reader) -> Self {
        let digits = number::ungrouped(text, reader.decimal_mark);
        match digits.parse::<i64>() {
            _ if reader.is_missing(text) => Self::Gap,
            Ok(whole) if whole as f64 as i128 != i128::from(whole) => Self::Long,
            Ok(_) => Self::Whole,
            _ if number::is_numeric(&digits) => Self::Fraction,
            _ if number::parse(text).is_some() => Self::Gap,
            _ if number::flag(text).is_some() => Self::Flag,
            _ if text.is_empty() => Self::Blank,
            _ if number::has_digit(text) => Self::Label,
            _ => Self::Word,
        }
    }
}

impl Values {
    pub fn push(
        &mut self,
        cell: Cell,
        (line, column): (usize, usize),
        (marks, reader): (&mut Marks, &Reader),
    ) -> Outcome<()> {
        let text = &*number::ungrouped(cell.trimmed(), marks.stated);
        let refuse = |problem: &str| match text {
            "" => "the cell is empty".into(),
            _ => format!("{} {problem}", excerpt(cell.trimmed())),
        };
        let advice = "; `Reader::missing` reads such a cell as NaN";
        let advice = if number::has_digit(text) { "" } else { advice };
        let float = || number::float(text).map_err(|problem| refuse(problem) + advice);
        let is_missing = reader.is_missing(cell.trimmed());
        let pushed = match self {
            Self::Floats(all) | Self::Singles(all) if is_missing => push(all, f64::NAN),
            Self::Floats(all) => push(all, float()?),
            Self::Singles(all) => {
                // What is out of range is left for the conversion to judge.
                let narrow = number::respelled(text).parse::<f32>().ok();
                push(all, narrow.filter(|x| x.is_finite() && *x != 0.0).map_or(float()?, f64::from))
            }
            Self::Integers(all) => push(all, number::integer(text).map_err(refuse)?),
            Self::Flags(all) => {
                let flag = number::flag(text).or(["0", "1"].contains(&text).then_some(text == "1"));
                push(all, flag.ok_or_else(|| refuse("is neither true nor false"))?)
            }
            Self::Texts(all) => push(all, unguarded(&cell.text()).into()),
        };
        if !is_missing && !matches!(self, Self::Texts(_)) {
            marks.note(text, line, column).map_err(|problem| refuse(&problem))?;
        }
        pushed.map_err(|error| error.to_string())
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
