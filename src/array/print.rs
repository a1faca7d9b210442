//! Printing an array with its unit.

use super::{Array, Element, Float};
use crate::backend::allocation::{collected, probe};
use crate::error::{Error, Result};
use crate::ir::{DType, Data, Literal};
use crate::run::{Leaf, Purpose};
use crate::unit::{Named, Unit};
use ndarray::ArrayD;
use std::fmt::{self, Debug, Display, Formatter, LowerExp, UpperExp};
use std::panic::Location;

/// Which of `{}`, `{:e}` and `{:E}` was asked for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Notation {
    Plain,
    LowerExp,
    UpperExp,
}

/// `Display`, `LowerExp` and `UpperExp` for a type, from how it prints in a [`Notation`].
macro_rules! printing {
    ($(#[$doc:meta])* [$($generics:tt)*] $ty:ty, |$own:ident, $notation:ident, $f:ident| $body:expr) => {
        printing!(@one $(#[$doc])* [$($generics)*] $ty, Display Plain, |$own, $notation, $f| $body);
        printing!(@one [$($generics)*] $ty, LowerExp LowerExp, |$own, $notation, $f| $body);
        printing!(@one [$($generics)*] $ty, UpperExp UpperExp, |$own, $notation, $f| $body);
    };
    (@one $(#[$doc:meta])* [$($generics:tt)*] $ty:ty, $Trait:ident $kind:ident, |$own:ident, $notation:ident, $f:ident| $body:expr) => {
        $(#[$doc])*
        impl<$($generics)*> std::fmt::$Trait for $ty {
            fn fmt(&self, $f: &mut std::fmt::Formatter) -> std::fmt::Result {
                let ($own, $notation) = (self, $crate::array::Notation::$kind);
                $body
            }
        }
    };
}
pub(crate) use printing;

impl<E: Float, U: Unit> Array<E, U> {
    /// Prints in a chosen unit. A precision, as in `{:.2}` or `{:.2e}`, applies to each element.
    pub fn display_in(&self, unit: Named<U>) -> impl Display + LowerExp + UpperExp + use<E, U> {
        Scaled { leaf: self.leaf.clone(), size: unit.si_value(), symbol: unit.to_string() }
    }
}

/// Numbers to print in a unit of this `size`.
struct Scaled {
    leaf: Leaf,
    size: f64,
    symbol: String,
}

printing!([] Scaled, |own, notation, f| {
    print_entries(&own.leaf, entries(&own.leaf, own.size, notation), &own.symbol, f)
});

printing! {
    /// In SI units. Long arrays are abridged, unless the format is `{:#}`.
    [E: Element, U: Unit] Array<E, U>, |array, notation, f| {
        print(&array.leaf, &Named::<U>::SI.to_string(), notation, f)
    }
}

impl<E: Element, U: Unit> Debug for Array<E, U> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Display::fmt(self, f)
    }
}

pub(crate) fn print(
    leaf: &Leaf,
    symbol: &str,
    notation: Notation,
    f: &mut Formatter,
) -> fmt::Result {
    print_entries(leaf, entries(leaf, 1.0, notation), symbol, f)
}

pub(crate) fn print_complex(
    [re, im]: &[Leaf; 2],
    symbol: &str,
    notation: Notation,
    f: &mut Formatter,
) -> fmt::Result {
    let both = |(re, im): (Entry, Entry)| {
        let (dtype, part) = (im.number.dtype, im.number.value());
        let im = Entry { number: Literal::new(dtype, part.abs()), ..im };
        fmt::from_fn(move |f| {
            re.fmt(f)?;
            f.write_str(if part.is_sign_negative() && !part.is_nan() { "-" } else { "+" })?;
            im.fmt(f).and_then(|()| f.write_str("i"))
        })
    };
    let parts = |part| entries(part, 1.0, notation);
    let pairs = parts(re).and_then(|re| Ok(re.into_iter().zip(parts(im)?)));
    print_entries(re, pairs.and_then(|pairs| collected(pairs.map(both))), symbol, f)
}

fn entries(leaf: &Leaf, unit_size: f64, notation: Notation) -> Result<Vec<Entry>> {
    let entries = |data: &Data| {
        probe(data.len().saturating_mul(size_of::<Entry>()))?;
        Ok(data.map_literals(|number| Entry { number, unit_size, notation }))
    };
    leaf.read(Purpose::Print, Location::caller(), entries)?
}

pub(super) fn print_entries(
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
    let space = if ["", "°", "′", "″"].contains(&symbol) { "" } else { " " };
    write!(f, "{space}{symbol}")
}

/// An element, and how to print it.
struct Entry {
    number: Literal,
    unit_size: f64,
    notation: Notation,
}

/// Very large and very small numbers get an exponent, so that they keep their digits.
impl Display for Entry {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (dtype, value) = (self.number.dtype, self.number.value() / self.unit_size);
        let is_extreme = (value != 0.0 && value.abs() < 1e-4) || value.abs() >= 1e9;
        let notation = match self.notation {
            Notation::Plain if is_extreme && dtype.is_float() => Notation::LowerExp,
            asked => asked,
        };
        match dtype {
            // A precision would cut the word short.
            DType::Bool if f.precision().is_some() => {
                write!(f, "{:1$}", value != 0.0, f.width().unwrap_or(0))
            }
            DType::Bool => Display::fmt(&(value != 0.0), f),
            DType::I32 | DType::I64 => notation.write(self.number.integer(), f),
            DType::F32 if (value as f32).is_normal() => notation.write(value as f32, f),
            DType::F32 | DType::F64 => notation.write(value, f),
        }
    }
}

impl Notation {
    fn write(self, number: impl Display + LowerExp + UpperExp, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Plain => Display::fmt(&number, f),
            Self::LowerExp => LowerExp::fmt(&number, f),
            Self::UpperExp => UpperExp::fmt(&number, f),
        }
    }
}
