//! What an axis is called, and the unit that it shows.

use crate::array::{Array, Float};
use crate::hi::numbers;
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
