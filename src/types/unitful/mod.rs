//! Arrays whose unit is known at run time.

mod operators;
#[allow(unsafe_code, reason = "inside covector alone, the lint sees the registry's link sections")]
mod rules;

use covector::units::{IntoUnit, Named, One, RuntimeUnit, Unit};
use covector::{
    Arrange, Array, ArrayLike, Error, Float, HiType, Leaf, Linear, Lower, Result, Scalar, overload,
};
use std::fmt::{self, Debug, Display, Formatter};
use std::str::FromStr;

/// Numbers and a unit that is known at run time, as when it comes from a file.
///
/// The numbers stay in that unit, so kilometres are not turned into metres until they meet some. A
/// sum has the unit of its left operand. It has `+ - * /`, and every other operation of an array by
/// [`map`](Self::map) or [`overload`].
///
/// ```
/// use covector::grad;
/// use covector::types::Unitful;
///
/// let (a, b): (Unitful, Unitful) = ("2 km".parse()?, "300 m".parse()?);
/// assert_eq!((&a + &b).to_string(), "2.3 km");
///
/// let (by_a, by_b) = grad(|(a, b)| (a + b).to("m").unwrap(), &(a, b));
/// assert_eq!(format!("{by_a}, {by_b}"), "1000 m/km, 1");
/// # Ok::<(), covector::Error>(())
/// ```
#[derive(Clone)]
pub struct Unitful<E: Float = f64> {
    numbers: Array<E>,
    unit: RuntimeUnit,
}

impl<E: Float> Unitful<E> {
    /// So many of a `unit`, which may be text.
    ///
    /// # Errors
    /// If that text is not a unit.
    pub fn new(numbers: Array<E>, unit: impl IntoUnit) -> Result<Self> {
        Ok(Self { numbers, unit: unit.into_unit()? })
    }

    /// Its unit.
    pub fn unit(&self) -> &RuntimeUnit {
        &self.unit
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.numbers.shape()
    }

    /// The same quantities, in another unit.
    ///
    /// # Errors
    /// If that is not a unit, or measures something else.
    ///
    /// # Panics
    /// If these are `f32` and not traced, and the largest would leave that range.
    #[track_caller]
    pub fn to(&self, unit: impl IntoUnit) -> Result<Self> {
        let unit = unit.into_unit()?;
        Ok(Self { numbers: self.value_in(&unit)?, unit })
    }

    /// The plain number of `unit`s in each element. Derivatives pass through.
    ///
    /// # Errors
    /// As for [`to`](Self::to).
    #[track_caller]
    pub fn value_in(&self, unit: impl IntoUnit) -> Result<Array<E>> {
        let unit = unit.into_unit()?;
        // Dividing by 1000 is more exact than multiplying by its reciprocal.
        Ok(match self.unit.factor_to(&unit)? {
            1.0 => self.numbers.clone(),
            factor if factor > 1.0 => &self.numbers * Named::<One>::new("", factor),
            _ => &self.numbers / Named::<One>::new("", unit.factor_to(&self.unit)?),
        })
    }

    /// An array with its unit in its type.
    ///
    /// # Errors
    /// If `U` measures something else.
    #[track_caller]
    pub fn to_static<U: Unit>(&self) -> Result<Array<E, U>> {
        Ok(Array::from(Named::<U>::SI) * self.value_in(RuntimeUnit::of::<U>())?)
    }

    /// A function of one plain array, on these quantities: `x.map(Array::sqrt)`.
    #[track_caller]
    #[must_use]
    pub fn map(&self, f: impl FnOnce(&Array<E>) -> Array<E>) -> Self {
        overload(f, self)
    }

    /// [`value_in`](Self::value_in), for an operator.
    #[track_caller]
    fn expect_in(&self, unit: &RuntimeUnit) -> Array<E> {
        match self.value_in(unit) {
            Ok(numbers) => numbers,
            Err(error) => error.raise(),
        }
    }

    /// A product or a quotient. Factors such as `%` or `km/m` may pile up in a loop until the numbers
    /// overflow, so past a point they are multiplied out.
    #[track_caller]
    fn of_product(numbers: Array<E>, unit: RuntimeUnit) -> Self {
        let (reduced, product) = (unit.reduced(), Self { numbers, unit });
        match (1e-12..=1e12).contains(&(&product.unit / &reduced).si_value()) {
            true => product,
            false => Self { numbers: product.expect_in(&reduced), unit: reduced },
        }
    }

    fn with(&self, numbers: Array<E>) -> Self {
        Self { numbers, unit: self.unit.clone() }
    }
}

impl<E: Float, U: Unit> From<Array<E, U>> for Unitful<E> {
    fn from(array: Array<E, U>) -> Self {
        Self { numbers: array.value_in(Named::SI), unit: RuntimeUnit::of::<U>() }
    }
}

/// A number and then its unit, as in `9.81 m/s²`.
impl FromStr for Unitful {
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
            Ok(number) if number.is_finite() && !is_grouped => {
                Self::new(Array::scalar(number), unit)
            }
            _ => Err(Error::argument(
                "parse",
                format!("needs one number and a unit, as in `1.5e3 km/s`, not {text:?}"),
            )),
        }
    }
}

impl<E: Float> Arrange for Unitful<E> {}

impl<E: Float> Lower for Unitful<E> {
    type Meta = RuntimeUnit;

    fn lower(&self, leaves: &mut Vec<Leaf>) -> RuntimeUnit {
        self.numbers.lower_in(&self.unit, leaves);
        self.unit.clone()
    }

    fn raise(unit: &RuntimeUnit, leaves: &mut impl Iterator<Item = Leaf>) -> Self {
        Self { numbers: Lower::raise(&(), leaves), unit: unit.clone() }
    }
}

/// A step may be in any unit that converts.
impl<E: Float> HiType for Unitful<E> {
    type Tangent = Self;

    fn retract(&self, step: &Self) -> Self {
        self.with(self.numbers.retract(&step.expect_in(&self.unit)))
    }

    fn local(&self, other: &Self) -> Self {
        self.with(self.numbers.local(&other.expect_in(&self.unit)))
    }
}

impl<E: Float> Linear for Unitful<E> {
    type Dual<Y: Scalar> = Self;
    type Blocks<X: Linear> = X::Dual<Self>;

    fn dual<Y: Scalar>(&self, output: &Y) -> Self {
        Self { numbers: self.numbers.clone(), unit: &output.unit() / &self.unit }
    }

    fn blocks<X: Linear>(&self, rows: &mut impl Iterator<Item = X>) -> Self::Blocks<X> {
        rows.next().expect("one row for each array").dual(self)
    }
}

impl<F: Float> Scalar for Unitful<F> {
    type Per<E: Float, U: Unit> = Unitful<E>;

    fn per<E: Float, U: Unit>(&self, slope: &Array<E, U>) -> Unitful<E> {
        Unitful::from(slope.clone()).dual(self)
    }

    fn unit(&self) -> RuntimeUnit {
        self.unit.clone()
    }
}

impl<E: Float> ArrayLike for Unitful<E> {
    type Element = E;
    const ELEMENTWISE: bool = true;

    fn as_gradient(&self) -> Option<Self> {
        Some(self.dual(&<Array>::zeros([])))
    }
}

impl<E: Float> Display for Unitful<E> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let symbol = self.unit.to_string();
        let space = if ["", "°", "′", "″"].contains(&symbol.as_str()) { "" } else { " " };
        Display::fmt(&self.numbers, f)?;
        write!(f, "{space}{symbol}")
    }
}

impl<E: Float> Debug for Unitful<E> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Display::fmt(self, f)
    }
}
