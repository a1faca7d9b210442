//! Operands, and the element type and the unit in which several are combined.

use super::{DynArray, Unitful, exactly};
use crate::array::{Array, Element, Float, ForeignElement, Zero, check_range};
use crate::error::wrong_argument;
use crate::ir::{DType, Literal, Stored};
use crate::run::Leaf;
use crate::unit::{Named, RuntimeUnit, Unit};
use ndarray::{ArrayBase, Data, Dimension};

/// What can stand beside a [`DynArray`] in an operation: any array or ndarray, a number, a `bool` or a named
/// unit. This trait is sealed.
///
/// The plain numbers 0, ±∞ and NaN are the same in every unit, and so go with any.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an array or a number")]
pub trait DynOperand: ToTerm {}

pub trait ToTerm {
    fn term(&self) -> Term;
}

#[derive(Clone)]
pub struct Term {
    pub(crate) array: DynArray,
    /// Whether it takes the element type of its neighbour, where that is of the same kind or more.
    pub(crate) yields: bool,
    /// The plain number that fills it, if that is known.
    pub(crate) constant: Option<f64>,
    /// Whether it is known to be 0, ±∞ or NaN throughout, which any unit fits.
    pub(crate) is_scale_free: bool,
}

macro_rules! operands {
    ($([$($generics:tt)*] $ty:ty, |$own:ident| $term:expr;)*) => {$(
        operands!(@one [$($generics)*] $ty, |$own| $term);
        operands!(@one [$($generics)*] &$ty, |own| (**own).term());
    )*};
    (@one [$($generics:tt)*] $ty:ty, |$own:ident| $term:expr) => {
        impl<$($generics)*> DynOperand for $ty {}

        impl<$($generics)*> ToTerm for $ty {
            fn term(&self) -> Term {
                let $own = self;
                $term
            }
        }
    };
}

operands! {
    [] DynArray, |array| Term { array: array.clone(), yields: false, constant: None, is_scale_free: false };
    [E: Element, U: Unit] Array<E, U>, |array| Term::shared(array.clone().into());
    [E: Float] Unitful<E>, |quantity| Term::shared(quantity.clone().into());
    [U: Unit] Named<U>, |named| Array::<f64, U>::from(*named).term();
    [C: ForeignElement, S: Data<Elem = C>, D: Dimension] ArrayBase<S, D>, |array| Array::<C::Element, C::Unit>::from(array).term();
    [] Zero, |_zero| Term::number(0);
    [] f64, |number| Term::number(*number);
    [] f32, |number| Term::number(*number);
    [] usize, |count| i64::try_from(*count).map_or_else(|_| Term::number(*count as f64), Term::number);
    [] i32, |number| Term::number(*number);
    [] i64, |number| Term::number(*number);
    [] bool, |flag| Term::number(*flag);
}

/// Booleans, integers and floats, in the order in which they give way.
pub(crate) fn kind(dtype: DType) -> u8 {
    u8::from(dtype != DType::Bool) + u8::from(dtype.is_float())
}

impl Term {
    /// An operand that many leaves may share. A scalar yields to each of them.
    pub(crate) fn shared(array: DynArray) -> Self {
        let term = Self { yields: array.ndim() == 0, ..array.term() };
        let constant = term.literal().map(|number| number.value());
        let is_scale_free = constant.is_some_and(|number| number == 0.0 || !number.is_finite());
        Self { constant, is_scale_free, ..term }
    }

    fn number(number: impl Stored) -> Self {
        Self::shared(DynArray::plain(Leaf::repeating(number.to_literal(), &[])))
    }

    /// The plain number that it is, if it is one.
    pub(super) fn literal(&self) -> Option<Literal> {
        self.array.leaf.literal().filter(|_| self.yields && self.array.is_plain())
    }

    /// Its numbers as `dtype`, in `unit`.
    pub(super) fn numbers_in(&self, dtype: DType, unit: &RuntimeUnit) -> Leaf {
        match self.is_scale_free {
            true => self.array.as_type(dtype).leaf,
            false => self.array.converted(dtype, unit).leaf,
        }
    }

    /// Its array, to stand in for `other`: in that one's type if it can be, and in its unit if any does.
    pub(crate) fn beside(&self, other: &DynArray) -> DynArray {
        let fits = self.literal().is_some_and(|number| exactly(number, other.dtype()).is_some());
        let dtype = match other.dtype() {
            own if fits && own != DType::Bool => own,
            _ => promoted(&[self.clone(), other.term()]),
        };
        let mut array = self.array.as_type(dtype);
        if self.is_scale_free {
            array.unit = other.unit.clone();
        }
        array
    }

    /// Its array, cast to the type of `leaf` and converted to its unit.
    pub(crate) fn cast_like(&self, leaf: &DynArray) -> DynArray {
        if self.is_scale_free {
            return DynArray { unit: leaf.unit.clone(), ..self.array.as_type(leaf.dtype()) };
        }
        if (self.array.dtype(), leaf.dtype()) == (DType::F64, DType::F32) && self.array.is_plain() {
            check_range(&self.array.leaf, &|value| value);
        }
        self.array.converted(leaf.dtype(), &leaf.unit)
    }

    /// The same where no cast was asked for, so that a number is not rounded to an integer.
    pub(crate) fn conformed(&self, operation: &'static str, leaf: &DynArray) -> DynArray {
        if self.literal().is_some_and(|number| exactly(number, leaf.dtype()).is_none()) {
            wrong_argument(
                operation,
                format!("cannot put {} in an array of {}", self.array, leaf.dtype()),
            );
        }
        self.cast_like(leaf)
    }
}

/// The element type in which `terms` are combined.
pub(crate) fn promoted(terms: &[Term]) -> DType {
    let wider = |a: DType, b: DType| match (a, b) {
        _ if a == b => a,
        (DType::Bool, other) | (other, DType::Bool) => other,
        _ if a.is_integer() && b.is_integer() => DType::I64,
        _ => DType::F64,
    };
    let widest = |yields| {
        terms
            .iter()
            .filter(|term| term.yields == yields)
            .map(|term| term.array.dtype())
            .reduce(wider)
    };
    match (widest(false), widest(true)) {
        (Some(firm), Some(yielding)) if kind(yielding) > kind(firm) => yielding,
        (firm, yielding) => firm.or(yielding).expect("there are terms"),
    }
}

/// The numbers of `terms` in one element type, and in the unit of the first that needs its own.
pub(crate) fn common(terms: &[Term]) -> (Vec<Leaf>, RuntimeUnit) {
    common_as(promoted(terms), terms)
}

pub(crate) fn common_as(dtype: DType, terms: &[Term]) -> (Vec<Leaf>, RuntimeUnit) {
    let unit = &terms.iter().find(|term| !term.is_scale_free).unwrap_or(&terms[0]).array.unit;
    (terms.iter().map(|term| term.numbers_in(dtype, unit)).collect(), unit.clone())
}
