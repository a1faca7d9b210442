//! Element-wise functions and operators: the element type in which each is computed, and its method.

use super::term::{Term, ToTerm, common, common_as, promoted};
use super::{DynArray, DynOperand, with_float};
use crate::array::{
    Array, Elementwise, Float, UnitRule, check_broadcast, concat, divide, for_sections, lerp,
};
use crate::error::{blaming, user_site, wrong_argument};
use crate::ir::{Binary, DType, Unary, Value, broadcast_shapes, with_element};
use crate::overload::overload;
use crate::run::{Leaf, apply};
use crate::unit::RuntimeUnit;

/// A function of several terms, which takes its name for messages.
pub(crate) type Op = fn(&'static str, &[Term]) -> DynArray;

/// Runs an operation on terms for the caller's line.
#[track_caller]
pub(crate) fn on_arrays(operation: &'static str, op: Op, terms: &[Term]) -> DynArray {
    blaming(user_site(), || op(operation, terms))
}

impl Elementwise {
    /// Its result for terms of any element types and units.
    pub(crate) fn of_terms(&self, terms: &[Term]) -> DynArray {
        let first = &terms[0].array;
        if first.dtype().is_integer() {
            let exponent = terms.get(1).and_then(Term::literal).filter(|n| n.dtype.is_integer());
            match (self.units, exponent.and_then(|n| u64::try_from(n.integer()).ok())) {
                (UnitRule::Rounding, _) => return first.clone(),
                (UnitRule::Power, Some(n)) => return first.rearranged(|x| x.whole_power(n)),
                _ => {}
            }
        }
        let dtype = match promoted(terms) {
            _ if !self.takes_integers => real(terms),
            // Booleans are ordered as 0 and 1.
            DType::Bool if self.units == UnitRule::Test => DType::I32,
            DType::Bool if terms.len() == 1 => DType::F64,
            _ => numeric(self.name, terms),
        };
        self.units.apply(dtype, terms, &|operands| self.of(operands))
    }
}

macro_rules! methods {
    ($E:ident, $rule:ident, $kind:ident, $parameters:tt { $($docs:tt $name:ident $real:tt $complex:tt)* }) => {
        impl DynArray {
            $(methods!($name $parameters);)*
        }
    };
    ($name:ident($x:ident $(, $operand:ident)*)) => {
        #[doc = concat!("[`Array::", stringify!($name), "`].")]
        #[track_caller]
        #[must_use]
        pub fn $name(&self, $($operand: impl DynOperand),*) -> Self {
            let op: Op = |_, terms| Elementwise::$name.of_terms(terms);
            on_arrays(stringify!($name), op, &[self.term(), $($operand.term()),*])
        }
    };
}
for_sections!(methods);

/// An element-wise function of arrays that must broadcast together.
fn zip(
    operation: &'static str,
    leaves: &[Leaf],
    f: &dyn for<'b> Fn(&[Value<'b>]) -> Value<'b>,
) -> Leaf {
    check_broadcast(operation, &Vec::from_iter(leaves.iter().map(Leaf::shape)));
    apply(leaves, |_, x| vec![f(x)]).remove(0)
}

/// The type of number in which terms are combined.
fn numeric(operation: &'static str, terms: &[Term]) -> DType {
    match promoted(terms) {
        DType::Bool => wrong_argument(operation, "needs numbers, not booleans; `cast` them"),
        dtype => dtype,
    }
}

/// The same for an operation that gives floats.
fn real(terms: &[Term]) -> DType {
    Some(promoted(terms)).filter(|dtype| dtype.is_float()).unwrap_or(DType::F64)
}

fn binary(
    operation: &'static str,
    op: Binary,
    units: UnitRule,
    dtype: DType,
    terms: &[Term],
) -> DynArray {
    units.apply(dtype, terms, &|leaves| zip(operation, leaves, &|x| x[0].binary(op, x[1])))
}

fn logic(operation: &'static str, op: Binary, terms: &[Term]) -> DynArray {
    match promoted(terms) {
        float if float.is_float() => {
            wrong_argument(operation, format!("needs booleans or integers, not {float}"))
        }
        dtype => binary(operation, op, UnitRule::Plain, dtype, terms),
    }
}

macro_rules! operations {
    (|$name:ident, $terms:ident| $($function:ident: $body:expr;)*) => {
        impl Term {$(
            pub(crate) fn $function($name: &'static str, $terms: &[Term]) -> DynArray {
                $body
            }
        )*}
    };
}

operations! { |name, terms|
    add: binary(name, Binary::Add, UnitRule::Same, numeric(name, terms), terms);
    sub: binary(name, Binary::Sub, UnitRule::Same, numeric(name, terms), terms);
    mul: binary(name, Binary::Mul, UnitRule::Product, numeric(name, terms), terms);
    div: binary(name, Binary::Div, UnitRule::Quotient, real(terms), terms);
    rem: UnitRule::Same.apply(numeric(name, terms), terms, &|leaves| {
        zip(name, leaves, &|x| divide(name, x[0], x[1]).1)
    });
    bitand: logic(name, Binary::And, terms);
    bitor: logic(name, Binary::Or, terms);
    bitxor: logic(name, Binary::Xor, terms);

    lerp: {
        let dtype = real(terms);
        let (mut leaves, unit) = common_as(dtype, &terms[..2]);
        leaves.push(terms[2].numbers_in(dtype, &RuntimeUnit::default()));
        DynArray { leaf: zip(name, &leaves, &|x| lerp([x[0], x[1], x[2]])), unit }
    };
    fill_where: {
        let [own, mask, value] = terms else { unreachable!("three terms") };
        if mask.array.dtype() != DType::Bool {
            wrong_argument(name, format!("needs a mask of booleans, not of {}", mask.array.dtype()));
        }
        let leaves = [mask.array.leaf.clone(), value.conformed(name, &own.array).leaf, own.array.leaf.clone()];
        DynArray { leaf: zip(name, &leaves, &|x| x[0].select(x[1], x[2])), unit: own.array.unit.clone() }
    };
    full_like: {
        let (like, value) = (&terms[0].array, terms[1].beside(&terms[0].array));
        check_broadcast(name, &[like.shape(), value.shape()]);
        value.broadcast(broadcast_shapes(like.shape(), value.shape()).expect("just checked"))
    };
}

/// Calls `$each!` with the methods that are element-wise, but whose operands follow no [`UnitRule`].
macro_rules! with_mixed_methods {
    ($each:ident) => {
        $each! {
            /// The point a `share` of the way to `end`.
            lerp(end, share);
            /// `value` wherever `mask` is true, converted to the type and the unit of `self`.
            fill_where(mask, value);
            /// `value`, in the shape of `self`, and in its element type if that can hold it. The unit is that of
            /// `value`, unless that is 0, ±∞ or NaN. This puts an operand on the left of any method:
            /// `x.full_like(2.0).pow(&x)`.
            full_like(value);
        }
    };
}
pub(crate) use with_mixed_methods;

macro_rules! mixed_methods {
    ($($(#[$doc:meta])* $name:ident($($operand:ident),*);)*) => {$(
        $(#[$doc])*
        #[track_caller]
        #[must_use]
        pub fn $name(&self, $($operand: impl DynOperand),*) -> Self {
            on_arrays(stringify!($name), Term::$name, &[self.term(), $($operand.term()),*])
        }
    )*};
}

impl DynArray {
    with_mixed_methods!(mixed_methods);

    /// Any function of one plain array, on these quantities: `x.map(|x: &Array| x.cumsum(0))`. The elements
    /// become `E`, and the unit follows from the function's steps, as under [`overload`].
    #[track_caller]
    #[must_use]
    pub fn map<E: Float>(&self, f: impl FnOnce(&Array<E>) -> Array<E>) -> Self {
        blaming(user_site(), || match self.is_plain() {
            true => self.with(f(&self.numbers())),
            false => overload::<_, super::Unitful<E>>(f, &self.unitful::<E>()).into(),
        })
    }

    /// The matrix product, as [`Array::matmul`] has it. That of integers is an `f64`.
    #[track_caller]
    #[must_use]
    pub fn matmul(&self, other: impl DynOperand) -> Self {
        let terms = [self.term(), other.term()];
        let product = |x: &[Leaf]| {
            with_float!(x[0].dtype(), E => {
                let [a, b] = [0, 1].map(|i| Array::<E>::from_leaf(x[i].clone()));
                a.matmul(b).leaf().clone()
            })
        };
        blaming(user_site(), || UnitRule::Product.apply(real(&terms), &terms, &product))
    }

    /// Joins arrays along an axis that they have, in one element type and the unit of the first.
    pub(crate) fn joined(axis: usize, parts: &[Self]) -> Self {
        let (leaves, unit) = common(&Vec::from_iter(parts.iter().map(Self::term)));
        let leaf = with_element!(leaves[0].dtype(), T => {
            concat(axis, leaves.into_iter().map(Array::<T>::from_leaf)).leaf().clone()
        });
        Self { leaf, unit }
    }

    #[track_caller]
    pub(crate) fn negated(&self) -> Self {
        if self.dtype() == DType::Bool {
            wrong_argument("neg", "needs numbers, not booleans; use `!`");
        }
        self.rearranged(|x| -x)
    }

    #[track_caller]
    pub(crate) fn inverted(&self) -> Self {
        if self.dtype().is_float() {
            wrong_argument("not", format!("needs booleans or integers, not {}", self.dtype()));
        }
        self.rearranged(|x| x.unary(Unary::Not))
    }
}
