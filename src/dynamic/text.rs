//! Printing and parsing.

use super::term::{ToTerm, common_as};
use super::{DynArray, DynOperand};
use crate::array::{Notation, paired, print, print_pairs, printing};
use crate::error::{Error, Result, blaming, user_site};
use crate::ir::DType;
use crate::run::Leaf;
use std::fmt::{self, Debug, Display, Formatter, LowerExp, UpperExp};
use std::str::FromStr;

impl DynArray {
    /// Prints with its `error`, in its own unit, as [`Array::plus_minus`](crate::Array::plus_minus) does.
    #[track_caller]
    pub fn plus_minus<R: DynOperand>(
        &self,
        error: R,
    ) -> impl Display + LowerExp + UpperExp + use<R> {
        blaming(user_site(), || {
            let (leaves, unit) = common_as(DType::F64, &[self.term(), error.term()]);
            WithError { leaves: paired(&leaves[0], &leaves[1]), symbol: unit.to_string() }
        })
    }

    pub(crate) fn print(&self, notation: Notation, f: &mut Formatter) -> fmt::Result {
        print(&self.leaf, &self.unit.to_string(), notation, f)
    }
}

struct WithError {
    leaves: [Leaf; 2],
    symbol: String,
}

printing!([] WithError, |own, notation, f| print_pairs(&own.leaves, (1.0, &own.symbol), true, notation, f));
printing!([] DynArray, |array, notation, f| array.print(notation, f));

impl Debug for DynArray {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// A number and then its unit, as in `9.81 m/s²`.
impl FromStr for DynArray {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        let own = text.trim().replace('−', "-");
        let digits =
            own.find(|c: char| !(c.is_ascii_digit() || "+-.eE".contains(c))).unwrap_or(own.len());
        // An `e` may start the unit instead of an exponent.
        let (number, unit) = own.split_at(own[..digits].trim_end_matches(['e', 'E']).len());
        let rest = unit.trim_start().strip_prefix("1/").map_or(unit.trim_start(), |_| "");
        let is_grouped = rest.starts_with(|c: char| c.is_ascii_digit() || ",^".contains(c));
        match number.parse::<f64>() {
            Ok(number) if number.is_finite() && !is_grouped => Self::new(number, unit),
            _ => Err(Error::argument(
                "parse",
                format!("needs one number and a unit, as in `1.5e3 km/s`, not {text:?}"),
            )),
        }
    }
}
