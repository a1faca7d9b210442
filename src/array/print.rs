//! Printing an array with its unit.

use super::{Array, Element, Float};
use crate::backend::allocation::{collected, probe};
use crate::error::{Error, Result};
use crate::ir::{DType, Data, Literal};
use crate::run::{Leaf, Purpose};
use crate::unit::{Named, Unit};
use ndarray::ArrayD;
use std::fmt::{self, Debug, Display, Formatter};
use std::panic::Location;

impl<E: Float, U: Unit> Array<E, U> {
    /// Prints in a chosen unit. A precision, as in `{:.2}`, applies to each element.
    pub fn display_in(&self, unit: Named<U>) -> impl Display + use<E, U> {
        let leaf = self.leaf.clone();
        fmt::from_fn(move |f| print(&leaf, unit.si_value(), &unit.to_string(), f))
    }
}

/// In SI units. Long arrays are abridged, unless the format is `{:#}`.
impl<E: Element, U: Unit> Display for Array<E, U> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        print(&self.leaf, 1.0, &Named::<U>::SI.to_string(), f)
    }
}

impl<E: Element, U: Unit> Debug for Array<E, U> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Display::fmt(self, f)
    }
}

fn print(leaf: &Leaf, unit_size: f64, symbol: &str, f: &mut Formatter) -> fmt::Result {
    print_entries(leaf, entries(leaf, unit_size), symbol, f)
}

pub(crate) fn print_complex([re, im]: &[Leaf; 2], symbol: &str, f: &mut Formatter) -> fmt::Result {
    let both = |(re, im): (Entry, Entry)| {
        let (is_negative, part) = (im.0.value().is_sign_negative() && !im.0.value().is_nan(), im.0);
        let im = Entry(Literal::new(part.dtype, part.value().abs()), 1.0);
        fmt::from_fn(move |f| {
            re.fmt(f)?;
            f.write_str(if is_negative { "-" } else { "+" })?;
            im.fmt(f).and_then(|()| f.write_str("i"))
        })
    };
    let pairs = entries(re, 1.0).and_then(|re| Ok(re.into_iter().zip(entries(im, 1.0)?)));
    print_entries(re, pairs.and_then(|pairs| collected(pairs.map(both))), symbol, f)
}

fn entries(leaf: &Leaf, unit_size: f64) -> Result<Vec<Entry>> {
    let entries = |data: &Data| {
        probe(data.len().saturating_mul(size_of::<Entry>()))?;
        Ok(data.map_literals(|x| Entry(x, unit_size)))
    };
    leaf.read(Purpose::Print, Location::caller(), entries)?
}

fn print_entries(
    leaf: &Leaf,
    entries: Result<Vec<impl Display>>,
    symbol: &str,
    f: &mut Formatter,
) -> fmt::Result {
    match entries {
        Ok(entries) => Display::fmt(
            &ArrayD::from_shape_vec(leaf.shape(), entries).expect("one for each element"),
            f,
        )?,
        Err(Error::Unreadable { .. } | Error::Escaped { .. }) => {
            write!(f, "<traced {}>", leaf.ty())?
        }
        Err(error) => write!(f, "<{}: {error}>", leaf.ty())?,
    }
    let space = if ["", "°", "″"].contains(&symbol) { "" } else { " " };
    write!(f, "{space}{symbol}")
}

/// An element, and the size of the unit to print it in.
struct Entry(Literal, f64);

/// Very large and very small numbers get an exponent, so that they keep their digits.
impl Display for Entry {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (dtype, value) = (self.0.dtype, self.0.value() / self.1);
        let small = value != 0.0 && value.abs() < 1e-4;
        let single = dtype == DType::F32 && (value as f32).is_normal();
        match (dtype, small || value.abs() >= 1e9) {
            // A precision would cut the word short.
            (DType::Bool, _) if f.precision().is_some() => {
                write!(f, "{:1$}", value != 0.0, f.width().unwrap_or(0))
            }
            (DType::Bool, _) => Display::fmt(&(value != 0.0), f),
            (DType::I32 | DType::I64, _) => Display::fmt(&self.0.integer(), f),
            (_, true) if single => fmt::LowerExp::fmt(&(value as f32), f),
            (_, true) => fmt::LowerExp::fmt(&value, f),
            (_, false) if single => Display::fmt(&(value as f32), f),
            (_, false) => Display::fmt(&value, f),
        }
    }
}
