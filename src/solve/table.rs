//! The parameters of a fit or a minimum, printed with a line for each number.

use super::space::{element_name, parameter_name};
use crate::array::Array;
use crate::backend::{Device, with_device};
use crate::dynamic::DynArray;
use crate::error::user_site;
use crate::hi::{Floats, Labels, Lower, flatten, numbers};
use crate::run::untraced;
use std::fmt::{self, Formatter};

/// The most lines of a table, unless its format is `{:#}`.
const MOST_ROWS: usize = 40;

/// Writes the floats of `parameters`. `errors` gives the standard errors of a number of the first ones.
pub(super) fn write_table(
    f: &mut Formatter,
    parameters: &impl Lower,
    errors: Option<&dyn Fn(usize) -> Vec<f64>>,
) -> fmt::Result {
    let labelled = Labels::of(parameters).arrays.into_iter().zip(flatten(parameters).0.types);
    let arrays = Vec::from_iter(labelled.filter(|(_, ty)| ty.dtype.is_float()));
    let total: usize = arrays.iter().map(|(_, ty)| ty.len()).sum();
    let count = if f.alternate() { total } else { total.min(MOST_ROWS) };
    // A few numbers are not worth compiling for.
    let errors = errors.map(|errors| untraced(|| with_device(Device::Reference, || errors(count))));
    let values = numbers(&Floats::of(parameters), user_site());
    let elements = arrays.iter().zip(&values).flat_map(|(((place, unit), ty), values)| {
        let name = parameter_name(place.name.clone());
        values.iter().enumerate().map(move |(i, &value)| (element_name(&name, ty, i), value, unit))
    });
    let rows = Vec::from_iter(elements.take(count).enumerate().map(|(i, (name, value, unit))| {
        let quantity = |number| DynArray { unit: unit.clone(), ..Array::scalar(number).into() };
        let digits = f.precision();
        let text = match &errors {
            Some(errors) => format!(
                "{:.*}",
                digits.unwrap_or(2),
                quantity(value).plus_minus(quantity(errors[i]))
            ),
            None => quantity(
                format!("{value:.*e}", digits.unwrap_or(6).max(1) - 1).parse().unwrap_or(value),
            )
            .to_string(),
        };
        (name, text)
    }));
    let width = |text: &str| text.chars().count();
    let value_width = |text: &str| width(text.split_once(" ±").map_or("", |(value, _)| value));
    let names = rows.iter().map(|(name, _)| width(name)).max().unwrap_or(0);
    let values = rows.iter().map(|(_, text)| value_width(text)).max().unwrap_or(0);
    for (name, text) in &rows {
        writeln!(f, "{name:names$}  {:1$}{text}", "", values - value_width(text))?;
    }
    match total - count {
        0 => Ok(()),
        more => writeln!(f, "… and {more} more, which `{{:#}}` prints"),
    }
}
