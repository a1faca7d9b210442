//! What an axis is called, and the unit that it shows.

use crate::array::{Array, Float, Operand};
use crate::error::wrong_argument;
use crate::hi::numbers;
use crate::ir::DType;
use crate::unit::{Named, One, Unit};
use std::fmt::{self, Debug, Formatter};
use std::panic::Location;

/// The name of an axis, and the unit to show it in: `("time", MS)`, or `"count"` for plain numbers.
pub struct Axis<U> {
    pub(super) name: String,
    pub(super) unit: Named<U>,
}

impl<U: Unit> From<(&str, Named<U>)> for Axis<U> {
    fn from((name, unit): (&str, Named<U>)) -> Self {
        Self { name: name.into(), unit }
    }
}

impl From<&str> for Axis<One> {
    fn from(name: &str) -> Self {
        (name, Named::SI).into()
    }
}

impl<U: Unit> Axis<U> {
    pub(super) fn label(&self) -> String {
        match self.unit.to_string() {
            symbol if symbol.is_empty() => self.name.clone(),
            symbol => format!("{} [{symbol}]", self.name),
        }
    }

    #[track_caller]
    pub(super) fn read<E: Float>(&self, array: &Array<E, U>) -> Vec<f64> {
        let numbers = numbers(array, Location::caller()).concat();
        numbers.iter().map(|si| si / self.unit.si_value()).collect()
    }

    #[track_caller]
    pub(super) fn ends(
        &self,
        start: impl Operand<f64, Unit = U>,
        end: impl Operand<f64, Unit = U>,
    ) -> [f64; 2] {
        let start = self.read(&Array::<f64, U>::from_leaf(start.to_leaf(DType::F64)));
        let end = self.read(&Array::<f64, U>::from_leaf(end.to_leaf(DType::F64)));
        match (&start[..], &end[..]) {
            (&[start], &[end]) if start.is_finite() && end.is_finite() && start != end => {
                [start, end]
            }
            _ => wrong_argument("plot", "needs a range from one finite number to another"),
        }
    }
}

impl<U> Clone for Axis<U> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), unit: self.unit }
    }
}

impl<U: Unit> Debug for Axis<U> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.debug_tuple("Axis").field(&self.label()).finish()
    }
}
