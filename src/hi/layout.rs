//! A value's structure without its numbers.
//!
//! Users' crates compile each generic function here again for each type. So those only call `lower` and `raise`, and leave the rest
//! to functions that are not generic.

use super::structure::same_shape;
use super::{HiType, Linear, Lower, same_layout, same_structure};
use crate::array::Quantity;
use crate::backend::allocation::widened;
use crate::error::{Error, Site, blaming, checked, fail, or_fail, user_site, wrong_shape};
use crate::ir::{Binary, DType, Data, Type, Value};
use crate::run::{Arguments, Leaf, Purpose, apply, trace};
use std::fmt::Debug;

/// A value's metadata, and the type of each of its arrays.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Layout<M> {
    pub(crate) meta: M,
    pub(crate) types: Vec<Type>,
}

pub(crate) fn flatten<T: Lower>(value: &T) -> (Layout<T::Meta>, Vec<Leaf>) {
    let mut leaves = Vec::new();
    let meta = value.lower(&mut leaves);
    (Layout { meta, types: types_of(&leaves) }, leaves)
}

fn types_of(leaves: &[Leaf]) -> Vec<Type> {
    leaves.iter().map(|leaf| leaf.ty().clone()).collect()
}

fn zeros(types: &[Type]) -> Vec<Leaf> {
    types.iter().map(|ty| Leaf::filled(ty, 0.0)).collect()
}

fn filled_with(types: &[Type], numbers: &mut dyn Iterator<Item = f64>) -> Vec<Leaf> {
    let array = |ty: &Type| {
        Leaf::from_data(&ty.shape, Data::from_f64s(ty.dtype, (&mut *numbers).take(ty.len())))
    };
    types.iter().map(array).collect()
}

#[track_caller]
fn same_shapes(operation: &'static str, left: &[Type], right: &[Type]) {
    same_structure(operation, "array count", &left.len(), &right.len());
    for (left, right) in left.iter().zip(right) {
        same_shape(operation, left, right);
    }
}

/// The result of `convert`, unless it fails. A difference of keys is an error of the `operation`.
#[track_caller]
fn try_to_convert(operation: &'static str, convert: &dyn Fn() -> Vec<Leaf>) -> Option<Vec<Leaf>> {
    let site = user_site();
    match checked(|| blaming(site, convert)) {
        Ok(leaves) => Some(leaves),
        Err(Error::Keys { keys, problem, at, .. }) => {
            fail(Error::Keys { operation, keys, problem, at })
        }
        Err(Error::AtKey { key, cause, .. }) => fail(Error::AtKey { operation, key, cause }),
        Err(_) => None,
    }
}

impl<M: PartialEq + Debug> Layout<M> {
    /// This structure around other arrays, which may have other shapes.
    pub(crate) fn raise<T: Lower<Meta = M>>(&self, leaves: impl IntoIterator<Item = Leaf>) -> T {
        T::raise(&self.meta, &mut leaves.into_iter())
    }

    pub(crate) fn zeros<T: Lower<Meta = M>>(&self) -> T {
        self.raise(zeros(&self.types))
    }

    /// The layout of this structure around arrays of other types, which its metadata may follow.
    pub(crate) fn with_types<T: Lower<Meta = M>>(&self, types: Vec<Type>) -> Self {
        flatten(&self.raise::<T>(zeros(&types))).0
    }

    /// This structure around `numbers`, which fill one array after another.
    pub(crate) fn with_numbers<T: Lower<Meta = M>>(
        &self,
        numbers: impl IntoIterator<Item = f64>,
    ) -> T {
        self.raise(filled_with(&self.types, &mut numbers.into_iter()))
    }

    /// The number of elements in all arrays.
    pub(crate) fn len(&self) -> usize {
        self.types.iter().map(Type::len).sum()
    }

    /// The arrays of `value`, which must have this structure and these shapes.
    #[track_caller]
    pub(crate) fn leaves_of<T: Lower<Meta = M>>(
        &self,
        operation: &'static str,
        value: &T,
    ) -> Vec<Leaf> {
        let (layout, leaves) = flatten(value);
        same_layout::<T>(operation, "a value with", self, &layout);
        self.expect(operation, &layout);
        leaves
    }

    /// The same for a vector, which may be in any unit that converts.
    #[track_caller]
    pub(crate) fn leaves_of_vector<T: Linear<Meta = M>>(
        &self,
        operation: &'static str,
        value: &T,
    ) -> Vec<Leaf> {
        let (own, leaves) = flatten(value);
        let convert = || self.leaves_of(operation, &self.zeros::<T>().retract(value));
        if own.meta != self.meta
            && let Some(leaves) = try_to_convert(operation, &convert)
        {
            return leaves;
        }
        same_layout::<T>(operation, "a value with", self, &own);
        self.expect(operation, &own);
        leaves
    }

    #[track_caller]
    pub(crate) fn expect(&self, operation: &'static str, other: &Self) {
        same_structure(operation, "structure", &self.meta, &other.meta);
        same_shapes(operation, &self.types, &other.types);
    }
}

/// The elements of each array of `value`.
pub(crate) fn numbers(value: &impl Lower, at: Site) -> Vec<Vec<f64>> {
    fn read(leaves: &[Leaf], at: Site) -> Vec<Vec<f64>> {
        leaves
            .iter()
            .map(|leaf| or_fail(leaf.read(Purpose::Compute, at, widened).flatten()))
            .collect()
    }
    read(&flatten(value).1, at)
}

/// How far each number of the tangent moves as all the floats of `x` shrink by a `share`, over that
/// share. That is the size of `x` in its own chart: `|x|` for an array, and 1 for a logarithm.
pub(crate) fn sizes<X: HiType>(x: &X, share: f64, at: Site) -> Vec<Vec<f64>> {
    let shrunk = map_leaves(x, |x| if x.dtype().is_float() { x * (1.0 - share) } else { x });
    let mut steps = numbers(&x.local(&shrunk), at);
    steps.iter_mut().flatten().for_each(|step| *step = step.abs() / share);
    steps
}

/// The arrays of `value`, in the metadata of `layout`: a unit known at run time is converted.
#[track_caller]
pub(crate) fn converted<T: Linear>(layout: &Layout<T::Meta>, value: &T) -> Vec<Leaf> {
    let (own, leaves) = flatten(value);
    if own.meta == layout.meta {
        return leaves;
    }
    let origin = layout.with_types::<T>(own.types);
    origin.leaves_of("convert", &origin.zeros::<T>().retract(value))
}

/// The layout of the tangents at `x`, found without computing anything.
#[track_caller]
pub(crate) fn tangent_layout<X: HiType>(x: &X) -> Layout<<X::Tangent as Lower>::Meta> {
    trace("local", Arguments::Unknown, &[], |_| (Vec::new(), flatten(&x.local(x)).0)).1
}

/// `value`, with `f` applied to each of its arrays.
#[track_caller]
pub(crate) fn map_leaves<T: Lower>(value: &T, f: impl for<'b> Fn(Value<'b>) -> Value<'b>) -> T {
    #[track_caller]
    fn map(leaves: &[Leaf], f: &dyn for<'b> Fn(Value<'b>) -> Value<'b>) -> Vec<Leaf> {
        apply(leaves, |_, values| values.iter().copied().map(f).collect())
    }
    let (layout, leaves) = flatten(value);
    layout.raise(map(&leaves, &f))
}

/// Each array, and the number of elements before it.
pub(crate) fn with_starts(types: &[Type]) -> impl Iterator<Item = (usize, &Type)> {
    types.iter().scan(0, |next, ty| Some((std::mem::replace(next, *next + ty.len()), ty)))
}

/// Multiplies or divides each array of floats by a scalar, in that array's own precision.
#[track_caller]
pub(super) fn scale_leaves(
    operation: &'static str,
    op: Binary,
    leaves: &[Leaf],
    by: &impl Quantity,
) -> Vec<Leaf> {
    let mut factors = Vec::new();
    for dtype in [DType::F32, DType::F64] {
        if leaves.iter().any(|leaf| leaf.dtype() == dtype) {
            factors.push(by.to_leaf(dtype));
        }
    }
    if let Some(factor) = factors.iter().find(|factor| !factor.shape().is_empty()) {
        wrong_shape(operation, &[factor.shape()], "the factor must be a scalar");
    }
    apply(factors.iter().chain(leaves), |_, values| {
        let (factors, values) = values.split_at(factors.len());
        let factor = |x: Value| factors.iter().find(|factor| factor.dtype() == x.dtype());
        values.iter().map(|&x| factor(x).map_or(x, |&factor| x.binary(op, factor))).collect()
    })
}
