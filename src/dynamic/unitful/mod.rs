//! A `DynArray` whose element type is a float that is known as the program compiles.

mod methods;
mod operators;
#[allow(unsafe_code, reason = "inside covector alone, the lint sees the registry's link sections")]
mod rules;

pub use operators::UnitfulOperand;

use super::DynArray;
use crate::array::{Array, Float, printing};
use crate::error::{Error, Result};
use crate::hi::{Arrange, HiType, Labels, Linear, Lower, Scalar};
use crate::overload::{ArrayLike, overload};
use crate::run::Leaf;
use crate::unit::{IntoUnit, RuntimeUnit, Unit};
use std::fmt::{self, Debug, Display, Formatter, LowerExp, UpperExp};
use std::marker::PhantomData;
use std::str::FromStr;

/// Numbers and a unit that is known at run time, as when it comes from a file.
///
/// The numbers stay in that unit, so kilometres are not turned into metres until they meet some. A
/// sum has the unit of its left operand. It has the operators, element-wise functions and reductions of an array,
/// and every other operation by [`map`](Self::map) or [`overload`]. It is a [`DynArray`] with `E` in its type.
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
#[derive(Clone, PartialEq)]
pub struct Unitful<E: Float = f64> {
    /// Its elements are of the type `E`.
    array: DynArray,
    element: PhantomData<E>,
}

impl DynArray {
    pub(crate) fn unitful<E: Float>(&self) -> Unitful<E> {
        Unitful { array: self.as_type(E::DTYPE), element: PhantomData }
    }
}

impl<E: Float> Unitful<E> {
    /// So many of a `unit`, which may be text.
    ///
    /// # Errors
    /// If that text is not a unit.
    pub fn new(numbers: impl Into<Array<E>>, unit: impl IntoUnit) -> Result<Self> {
        Ok(DynArray::new(numbers, unit)?.unitful())
    }

    /// Its unit.
    pub fn unit(&self) -> &RuntimeUnit {
        self.array.unit()
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.array.shape()
    }

    /// The number of axes.
    pub fn ndim(&self) -> usize {
        self.array.ndim()
    }

    /// The same quantities, in another unit.
    ///
    /// # Errors
    /// If that is not a unit, or measures something else; or if these are `f32` and not traced, and the largest
    /// would leave that range.
    #[track_caller]
    pub fn to(&self, unit: impl IntoUnit) -> Result<Self> {
        Ok(self.array.to(unit)?.unitful())
    }

    /// The plain number of `unit`s in each element. Derivatives pass through.
    ///
    /// # Errors
    /// As for [`to`](Self::to).
    #[track_caller]
    pub fn value_in(&self, unit: impl IntoUnit) -> Result<Array<E>> {
        self.array.value_in(unit)
    }

    /// An array with its unit in its type.
    ///
    /// # Errors
    /// If `U` measures something else.
    #[track_caller]
    pub fn to_static<U: Unit>(&self) -> Result<Array<E, U>> {
        self.array.to_static()
    }

    /// A function of one plain array, on these quantities: `x.map(|x| x.cumsum(0))`.
    #[track_caller]
    #[must_use]
    pub fn map(&self, f: impl FnOnce(&Array<E>) -> Array<E>) -> Self {
        overload(f, self)
    }

    /// [`DynArray::plus_minus`].
    #[track_caller]
    pub fn plus_minus<R: UnitfulOperand<E>>(
        &self,
        error: R,
    ) -> impl Display + LowerExp + UpperExp + use<E, R> {
        self.array.plus_minus(error)
    }
}

impl<E: Float, U: Unit> From<Array<E, U>> for Unitful<E> {
    fn from(array: Array<E, U>) -> Self {
        DynArray::from(array).unitful()
    }
}

impl<E: Float> From<Unitful<E>> for DynArray {
    fn from(quantity: Unitful<E>) -> Self {
        quantity.array
    }
}

/// A number and then its unit, as in `9.81 m/s²`.
impl FromStr for Unitful {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        Ok(text.parse::<DynArray>()?.unitful())
    }
}

impl<E: Float> Arrange for Unitful<E> {}

impl<E: Float> Lower for Unitful<E> {
    type Meta = RuntimeUnit;

    fn lower(&self, leaves: &mut Vec<Leaf>) -> RuntimeUnit {
        self.array.lower(leaves)
    }

    fn raise(unit: &RuntimeUnit, leaves: &mut impl Iterator<Item = Leaf>) -> Self {
        DynArray { unit: unit.clone(), ..Array::<E>::raise(&(), leaves).into() }.unitful()
    }

    fn label_leaves(&self, labels: &mut Labels) {
        self.array.label_leaves(labels);
    }
}

/// A step may be in any unit that converts.
impl<E: Float> HiType for Unitful<E> {
    type Tangent = Self;

    fn retract(&self, step: &Self) -> Self {
        self.array.retract(&step.array).unitful()
    }

    fn local(&self, other: &Self) -> Self {
        self.array.local(&other.array).unitful()
    }
}

impl<E: Float> Linear for Unitful<E> {
    type Dual<Y: Scalar> = Self;
    type Blocks<X: Linear> = X::Dual<Self>;

    fn dual<Y: Scalar>(&self, output: &Y) -> Self {
        self.array.dual(output).unitful()
    }

    fn blocks<X: Linear>(&self, rows: &mut impl Iterator<Item = X>) -> Self::Blocks<X> {
        rows.next().expect("one row for each array").dual(self)
    }
}

impl<F: Float> Scalar for Unitful<F> {
    type Per<E: Float, U: Unit> = Unitful<E>;

    fn per<E: Float, U: Unit>(&self, slope: &Array<E, U>) -> Unitful<E> {
        self.array.per(slope)
    }

    fn unit(&self) -> RuntimeUnit {
        self.array.unit.clone()
    }
}

impl<E: Float> ArrayLike for Unitful<E> {
    type Element = E;
    const ELEMENTWISE: bool = true;

    fn as_gradient(&self) -> Option<Self> {
        Some(self.dual(&<Array>::zeros([])))
    }
}

printing!([E: Float] Unitful<E>, |quantity, notation, f| quantity.array.print(notation, f));

impl<E: Float> Debug for Unitful<E> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Display::fmt(self, f)
    }
}
