//! Functions of several leaves: what each does about element types and units.

use super::term::{Term, ToTerm, common, common_as, promoted};
use super::{DynArray, DynOperand, with_float};
use crate::array::{Array, check_broadcast, concat, divide, lerp};
use crate::error::wrong_argument;
use crate::ir::{Binary, DType, Value, broadcast_shapes, with_element};
use crate::run::{Leaf, apply};
use crate::unit::RuntimeUnit;

/// A function of several terms. Each is a function below, which takes its name for messages.
pub(in crate::tree) type Op = fn(&'static str, &[Term]) -> DynArray;

/// An element-wise function of arrays that must broadcast together.
fn zip(
    operation: &'static str,
    leaves: &[Leaf],
    unit: RuntimeUnit,
    f: &dyn for<'b> Fn(&[Value<'b>]) -> Value<'b>,
) -> DynArray {
    check_broadcast(operation, &Vec::from_iter(leaves.iter().map(Leaf::shape)));
    DynArray { leaf: apply(leaves, |_, x| vec![f(x)]).remove(0), unit }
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

fn alike(operation: &'static str, op: Binary, dtype: DType, terms: &[Term]) -> DynArray {
    let (leaves, unit) = common_as(dtype, terms);
    zip(operation, &leaves, unit, &|x| x[0].binary(op, x[1]))
}

/// The terms as plain numbers, so that an angle is in radians.
fn plain(dtype: DType, terms: &[Term]) -> Vec<Leaf> {
    terms.iter().map(|term| term.array.converted(dtype, &RuntimeUnit::default()).leaf).collect()
}

fn of_plain(operation: &'static str, op: Binary, dtype: DType, terms: &[Term]) -> DynArray {
    zip(operation, &plain(dtype, terms), RuntimeUnit::default(), &|x| x[0].binary(op, x[1]))
}

fn logic(operation: &'static str, op: Binary, terms: &[Term]) -> DynArray {
    match promoted(terms) {
        float if float.is_float() => {
            wrong_argument(operation, format!("needs booleans or integers, not {float}"))
        }
        dtype => of_plain(operation, op, dtype, terms),
    }
}

/// Booleans are ordered as 0 and 1.
fn compare(
    operation: &'static str,
    terms: &[Term],
    f: for<'b> fn(Value<'b>, Value<'b>) -> Value<'b>,
) -> DynArray {
    let dtype = Some(promoted(terms)).filter(|&dtype| dtype != DType::Bool).unwrap_or(DType::I32);
    zip(operation, &common_as(dtype, terms).0, RuntimeUnit::default(), &|x| f(x[0], x[1]))
}

macro_rules! operations {
    (|$name:ident, $terms:ident| $($function:ident: $body:expr;)*) => {
        impl Term {$(
            pub(in crate::tree) fn $function($name: &'static str, $terms: &[Term]) -> DynArray {
                $body
            }
        )*}
    };
}

operations! { |name, terms|
    add: alike(name, Binary::Add, numeric(name, terms), terms);
    sub: alike(name, Binary::Sub, numeric(name, terms), terms);
    maximum: alike(name, Binary::Maximum, numeric(name, terms), terms);
    minimum: alike(name, Binary::Minimum, numeric(name, terms), terms);
    hypot: alike(name, Binary::Hypot, real(terms), terms);
    atan2: DynArray::plain(alike(name, Binary::Atan2, real(terms), terms).leaf);
    logaddexp: of_plain(name, Binary::LogAddExp, real(terms), terms);
    bitand: logic(name, Binary::And, terms);
    bitor: logic(name, Binary::Or, terms);
    bitxor: logic(name, Binary::Xor, terms);

    less: compare(name, terms, |a, b| a.less(b));
    less_equal: compare(name, terms, |a, b| a.at_most(b));
    greater: compare(name, terms, |a, b| b.less(a));
    greater_equal: compare(name, terms, |a, b| b.at_most(a));
    equal: compare(name, terms, |a, b| a.equal(b));
    not_equal: compare(name, terms, |a, b| !a.equal(b));

    mul: match numeric(name, terms) {
        dtype if terms.iter().all(|term| term.array.is_plain()) => of_plain(name, Binary::Mul, dtype, terms),
        dtype => with_float!(dtype, E => (terms[0].array.unitful::<E>() * terms[1].array.unitful::<E>()).into()),
    };
    div: match real(terms) {
        dtype if terms.iter().all(|term| term.array.is_plain()) => of_plain(name, Binary::Div, dtype, terms),
        dtype => with_float!(dtype, E => (terms[0].array.unitful::<E>() / terms[1].array.unitful::<E>()).into()),
    };
    rem: {
        let (leaves, unit) = common_as(numeric(name, terms), terms);
        zip(name, &leaves, unit, &|x| divide(name, x[0], x[1]).1)
    };
    floor_divide: {
        let (leaves, _) = common_as(numeric(name, terms), terms);
        zip(name, &leaves, RuntimeUnit::default(), &|x| divide(name, x[0], x[1]).0)
    };

    pow: match (&terms[0].array, terms[1].array.leaf.literal().filter(|_| terms[1].yields)) {
        (base, Some(n)) if base.dtype().is_integer() && n.dtype.is_integer() && n.integer() >= 0 => {
            base.rearranged(|x| x.whole_power(n.integer() as u64))
        }
        (base, Some(n)) if !base.is_plain() && terms[1].array.is_plain() => {
            with_float!(base.dtype(), E => base.lifted::<E>(&|x| x.pow(n.value())))
        }
        _ => of_plain(name, Binary::Pow, real(terms), terms),
    };
    clamp: {
        let (leaves, unit) = common_as(numeric(name, terms), terms);
        zip(name, &leaves, unit, &|x| x[0].maximum(x[1]).minimum(x[2]))
    };
    lerp: {
        let dtype = real(terms);
        let (ends, unit) = common_as(dtype, &terms[..2]);
        zip(name, &[ends, plain(dtype, &terms[2..])].concat(), unit, &|x| lerp([x[0], x[1], x[2]]))
    };
    fill_where: {
        let [own, mask, value] = terms else { unreachable!("three terms") };
        if mask.array.dtype() != DType::Bool {
            wrong_argument(name, format!("needs a mask of booleans, not of {}", mask.array.dtype()));
        }
        let leaves = [mask.array.leaf.clone(), value.conformed(name, &own.array).leaf, own.array.leaf.clone()];
        zip(name, &leaves, own.array.unit.clone(), &|x| x[0].select(x[1], x[2]))
    };
    full_like: {
        let (like, value) = (&terms[0].array, terms[1].beside(&terms[0].array));
        check_broadcast(name, &[like.shape(), value.shape()]);
        value.broadcast(broadcast_shapes(like.shape(), value.shape()).expect("just checked"))
    };
}

impl DynArray {
    /// The matrix product, as [`Array::matmul`] has it. That of integers is an `f64`.
    #[track_caller]
    #[must_use]
    pub fn matmul(&self, other: impl DynOperand) -> Self {
        let terms = [self.term(), other.term()];
        let other = &terms[1].array;
        let product = with_float!(real(&terms), E => self.with(self.numbers::<E>().matmul(other.numbers::<E>())));
        Self { unit: &self.unit * &other.unit, ..product }
    }

    /// Joins arrays along an axis that they have, in one element type and the unit of the first.
    pub(in crate::tree) fn joined(axis: usize, parts: &[Self]) -> Self {
        let (leaves, unit) = common(&Vec::from_iter(parts.iter().map(Self::term)));
        let leaf = with_element!(leaves[0].dtype(), T => {
            concat(axis, leaves.into_iter().map(Array::<T>::from_leaf)).leaf().clone()
        });
        Self { leaf, unit }
    }
}
