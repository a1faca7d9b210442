//! Arrays whose unit is known at run time. `DynArray` is the implementation, and `Unitful` a typed view of it.

mod derivative;
mod functions;
mod reduce;
mod term;
mod text;
mod unitful;
mod units;

pub(crate) use functions::{Op, on_arrays, with_mixed_methods};
pub(crate) use reduce::with_reductions;
pub use term::DynOperand;
pub(crate) use term::{Term, ToTerm, common_as};
pub use unitful::{Unitful, UnitfulOperand};

use crate::array::{Array, Element, Float, check_fits, check_range};
use crate::error::{Error, Result, blaming, checked, or_fail, user_site, wrong_argument};
use crate::ir::{DType, Literal, Type, Value};
use crate::run::{Leaf, apply_one};
use crate::unit::{IntoUnit, Named, One, RuntimeUnit, Unit};
use ndarray::SliceInfoElem;

/// Evaluates `$body` with `$x` as the plain `Array` of a leaf's numbers, whatever their type.
macro_rules! with_array {
    ($array:expr, |$x:ident| $body:expr) => {{
        use $crate::ir::DType;
        $crate::ir::with_element!($array.dtype(), T => {
            let $x = &$crate::Array::<T>::from_leaf($array.leaf.clone());
            $body
        })
    }};
}
pub(crate) use with_array;

/// Evaluates `$body` with `$E` as the type of floats of a `$dtype`, or else as `f64`.
macro_rules! with_float {
    ($dtype:expr, $E:ident => $body:expr) => {
        if $dtype == $crate::ir::DType::F32 {
            type $E = f32;
            $body
        } else {
            type $E = f64;
            $body
        }
    };
}
use with_float;

/// A leaf of a [`Tree`](crate::Tree): an array whose element type and unit are known at run time.
///
/// It has the operators, element-wise functions and reductions of an array, with the units of a
/// [`Unitful`]. Element types mix as in NumPy: the result has the wider, and a number or a scalar
/// `Array` takes the type of its neighbour if it can. Integers and booleans are plain numbers.
///
/// ```
/// use covector::tree::DynArray;
/// use covector::units::*;
/// use covector::Array;
///
/// let steps = DynArray::from(Array::from([3, 4]));
/// let distance: Length = (steps * (50.0 * CM)).norm().to_static()?;
/// assert_eq!(distance.to_string(), "2.5 m");
/// # Ok::<(), covector::Error>(())
/// ```
#[derive(Clone)]
pub struct DynArray {
    pub(crate) leaf: Leaf,
    /// Only floats have any but the plain one.
    pub(crate) unit: RuntimeUnit,
}

impl DynArray {
    /// So many of a `unit`, which may be text.
    ///
    /// # Errors
    /// If that text is not a unit.
    pub fn new<E: Float>(numbers: impl Into<Array<E>>, unit: impl IntoUnit) -> Result<Self> {
        Ok(Self { leaf: numbers.into().leaf().clone(), unit: unit.into_unit()? })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.leaf.shape()
    }

    /// The number of axes.
    pub fn ndim(&self) -> usize {
        self.shape().len()
    }

    /// Its unit.
    pub fn unit(&self) -> &RuntimeUnit {
        &self.unit
    }

    /// Whether its elements are of the type `E`.
    pub fn is<E: Element>(&self) -> bool {
        self.dtype() == E::DTYPE
    }

    /// Where its elements are, to see whether an operation ran in place: on their Vulkan device if they
    /// have been there, and otherwise on the host. A traced or a constant array is nowhere.
    pub fn address(&self) -> Option<usize> {
        self.leaf.address()
    }

    /// The same quantities, in another unit.
    ///
    /// # Errors
    /// If that is not a unit, or measures something else.
    #[track_caller]
    pub fn to(&self, unit: impl IntoUnit) -> Result<Self> {
        let unit = unit.into_unit()?;
        self.check_converts(&unit)?;
        blaming(user_site(), || checked(|| self.in_unit(&unit)))
    }

    /// The plain number of `unit`s in each element, as an `E`.
    ///
    /// # Errors
    /// As for [`to`](Self::to) and [`to_static`](Self::to_static).
    #[track_caller]
    pub fn value_in<E: Element>(&self, unit: impl IntoUnit) -> Result<Array<E>> {
        self.read_as(E::DTYPE, &unit.into_unit()?).map(Array::from_leaf)
    }

    /// An array with its element type and its unit in its type.
    ///
    /// # Errors
    /// If `U` measures something else, or `E` is of a lesser kind: floats do not become integers, nor
    /// numbers booleans, without a [`cast`](Self::cast).
    #[track_caller]
    pub fn to_static<E: Element, U: Unit>(&self) -> Result<Array<E, U>> {
        self.read_as(E::DTYPE, &RuntimeUnit::of::<U>()).map(Array::from_leaf)
    }

    /// A mismatch is returned without a panic, which a program may have set to abort.
    #[track_caller]
    fn check_converts(&self, unit: &RuntimeUnit) -> Result<()> {
        match self.unit.factor_to(unit) {
            Err(Error::UnitMismatch { from, to, .. }) => {
                Err(Error::UnitMismatch { from, to, at: user_site() })
            }
            outcome => outcome.map(drop),
        }
    }

    #[track_caller]
    fn read_as(&self, dtype: DType, unit: &RuntimeUnit) -> Result<Leaf> {
        if term::kind(dtype) < term::kind(self.dtype()) {
            let problem = format!("is needed to read {} as {dtype}", self.dtype());
            return Err(Error::Argument { operation: "cast", problem, at: user_site() });
        }
        self.check_converts(unit)?;
        blaming(user_site(), || checked(|| self.converted(dtype, unit).leaf))
    }

    /// The elements of a plain number, as `f64`, in row-major order.
    ///
    /// # Panics
    /// If it has a dimension, for which there is [`value_in`](Self::value_in); or as [`Array::to_vec`].
    #[track_caller]
    pub fn to_vec(&self) -> Vec<f64> {
        or_fail(self.to_static::<f64, One>()).to_vec()
    }

    /// The only element. It panics if there are more, and as [`to_vec`](Self::to_vec) does.
    #[track_caller]
    pub fn item(&self) -> f64 {
        or_fail(self.to_static::<f64, One>()).item()
    }

    /// The same values as `E`, as by [`Array::cast`]. A boolean is true unless the number is zero.
    ///
    /// # Panics
    /// If `E` cannot hold them, or is not a float and they have a unit.
    #[track_caller]
    #[must_use]
    pub fn cast<E: Element>(&self) -> Self {
        blaming(user_site(), || self.as_type(E::DTYPE))
    }

    /// The same elements, in row-major order, in another shape.
    #[track_caller]
    #[must_use]
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Self {
        match shape.as_ref() {
            shape if shape == self.shape() => self.clone(),
            shape => with_array!(self, |x| self.with(x.reshape(shape))),
        }
    }

    /// [`Array::slice`].
    #[track_caller]
    #[must_use]
    pub fn slice(&self, parts: impl AsRef<[SliceInfoElem]>) -> Self {
        let parts = parts.as_ref();
        with_array!(self, |x| self.with(x.slice(parts)))
    }

    /// Adds leading axes, and stretches those of length 1.
    #[track_caller]
    #[must_use]
    pub fn broadcast(&self, shape: impl AsRef<[usize]>) -> Self {
        match shape.as_ref() {
            shape if shape == self.shape() => self.clone(),
            shape => with_array!(self, |x| self.with(x.broadcast(shape))),
        }
    }

    pub(crate) fn plain(leaf: Leaf) -> Self {
        Self { leaf, unit: RuntimeUnit::default() }
    }

    pub(crate) fn dtype(&self) -> DType {
        self.leaf.dtype()
    }

    fn is_plain(&self) -> bool {
        self.unit == RuntimeUnit::default()
    }

    /// Other numbers in the same unit.
    pub(crate) fn with<E: Element>(&self, numbers: Array<E>) -> Self {
        Self { leaf: numbers.leaf().clone(), unit: self.unit.clone() }
    }

    /// A function of its numbers that keeps their unit.
    #[track_caller]
    pub(crate) fn rearranged(&self, f: impl for<'b> FnOnce(Value<'b>) -> Value<'b>) -> Self {
        Self { leaf: apply_one([&self.leaf], |[x]| f(x)), unit: self.unit.clone() }
    }

    /// Its numbers, as floats of the type `E`.
    fn numbers<E: Float>(&self) -> Array<E> {
        Array::from_leaf(self.as_type(E::DTYPE).leaf)
    }

    pub(crate) fn in_unit(&self, unit: &RuntimeUnit) -> Self {
        if self.unit == *unit {
            return self.clone();
        }
        let factor = |from: &RuntimeUnit, to: &RuntimeUnit| {
            Named::<One>::new("", or_fail(from.factor_to(to)))
        };
        let (forwards, unit) = (factor(&self.unit, unit), unit.clone());
        let converted = with_float!(self.dtype(), E => Self::from(match forwards.si_value() {
            1.0 => self.numbers::<E>(),
            // Dividing by 1000 is more exact than multiplying by its reciprocal.
            ..1.0 => self.numbers::<E>() / factor(&unit, &self.unit),
            _ => self.numbers::<E>() * forwards,
        }));
        Self { unit, ..converted }
    }

    pub(crate) fn as_type(&self, dtype: DType) -> Self {
        if dtype == self.dtype() {
            return self.clone();
        }
        if !dtype.is_float() && !self.is_plain() {
            return self.in_unit(&RuntimeUnit::default()).as_type(dtype);
        }
        let leaf = match self.leaf.literal() {
            Some(number) if let Some(own) = exactly(number, dtype) => {
                Leaf::repeating(own, self.shape())
            }
            _ if dtype == DType::Bool => apply_one([&self.leaf], |[x]| !x.equal(0.0)),
            _ => {
                if dtype == DType::F32 && !self.is_plain() {
                    check_range(&self.leaf, &|value| value);
                }
                apply_one([&self.leaf], |[x]| x.checked_cast("cast", dtype))
            }
        };
        Self { leaf, unit: self.unit.clone() }
    }

    /// In another type and another unit, converted in the greater of the two precisions.
    pub(crate) fn converted(&self, dtype: DType, unit: &RuntimeUnit) -> Self {
        let wide = if self.unit == *unit || dtype != DType::F64 { self.dtype() } else { dtype };
        let result = self.as_type(wide).in_unit(unit);
        if !dtype.is_float() && !result.is_plain() {
            wrong_argument("cast", format!("cannot give {dtype} the unit `{unit}`"));
        }
        result.as_type(dtype)
    }

    /// Its type, its shape after so many `batch` axes, and its unit.
    pub(crate) fn outline(&self, batch: usize) -> String {
        outline(&Type::new(self.dtype(), &self.shape()[batch..]), &self.unit)
    }
}

pub(crate) fn outline(ty: &Type, unit: &RuntimeUnit) -> String {
    format!("{}{:?} {unit}", ty.dtype, ty.shape).trim_end().into()
}

/// `number` in another type, if that is a float or can hold it exactly.
fn exactly(number: Literal, dtype: DType) -> Option<Literal> {
    if dtype == DType::F32 {
        check_fits(number.value());
    }
    match dtype {
        DType::F32 | DType::F64 => Some(Literal::new(dtype, number.value())),
        DType::Bool => {
            [0.0, 1.0].contains(&number.value()).then(|| Literal::new(dtype, number.value().abs()))
        }
        DType::I32 | DType::I64 => {
            let whole = Literal::from_integer(dtype, number.integer());
            let fits = whole.integer() == number.integer() && whole.value() == number.value();
            (fits && (number.dtype.is_integer() || number.value() < 2_f64.powi(63)))
                .then_some(whole)
        }
    }
}

impl<E: Element, U: Unit> From<Array<E, U>> for DynArray {
    fn from(array: Array<E, U>) -> Self {
        Self { leaf: array.leaf().clone(), unit: RuntimeUnit::of::<U>() }
    }
}

/// Arrays are equal if their shapes are, and all their quantities: 1 km equals 1000 m. It panics as that of an
/// [`Array`] does.
impl PartialEq for DynArray {
    #[track_caller]
    fn eq(&self, other: &Self) -> bool {
        if self.unit == other.unit && self.dtype() == other.dtype() {
            return with_array!(self, |x| *x == Array::from_leaf(other.leaf.clone()));
        }
        self.shape() == other.shape()
            && self.unit.factor_to(&other.unit).is_ok()
            && Array::<bool>::from_leaf(self.equal(other).leaf).all().item()
    }
}
