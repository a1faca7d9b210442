//! Indexing and joining a value as if it were one array, by doing the same to each of its arrays.

use super::{Labels, Lower, flatten, for_tuples, name_of, same_layout};
use crate::array::{Array, AxisIndex, Element, Integer, concat, stack};
use crate::error::{blaming, user_site, wrong_argument, wrong_shape};
use crate::ir::{DType, with_element};
use crate::run::Leaf;
use crate::unit::Unit;
use ndarray::SliceInfoElem;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hash::Hash;

/// A value whose arrays share their leading axes, such as an array of poses or a result of `vmap`.
///
/// Each method does to all those arrays what the [`Array`] method of its name does. Every derive
/// implements this trait, as do tuples and lists. For a handwritten [`Lower`], an empty `impl` is enough.
///
/// It is an error if the arrays differ in length along an axis that is named, or if that axis is among
/// the last `N` of a field marked `#[hi(features = N)]`. Those hold the numbers of one item, and a negative
/// axis counts back from them.
///
/// ```
/// use covector::units::*;
/// use covector::{Arrange, Array, HiType};
///
/// #[derive(HiType)]
/// struct Bodies {
///     mass: Mass,
///     #[hi(features = 1)]
///     position: Length,
/// }
///
/// let bodies = Bodies { mass: Array::from([1.0, 2.0, 3.0]) * KG, position: Array::eye(3) * M };
/// let heaviest = bodies.take(0, &bodies.mass.argmax());
/// assert_eq!(heaviest.position.to_string(), "[0, 0, 1] m");
/// assert_eq!(Bodies::concat(0, [&bodies, &bodies.slice_axis(0, 1..)]).mass.len(), 5);
/// ```
// It has no blanket `impl`, since `take(&self)` would then be found before `Option::take(&mut self)`.
pub trait Arrange: Lower {
    /// The items at `indices` along an axis, as in [`Array::take`].
    #[track_caller]
    #[must_use]
    fn take<I: Integer>(&self, axis: impl AxisIndex, indices: &Array<I>) -> Self {
        let axis = shared_axis("take", self, axis.signed(), 0);
        check_shared("take", self, axis);
        let (layout, mut leaves) = flatten(self);
        for leaf in &mut leaves {
            *leaf = take_from(leaf, axis, indices);
        }
        layout.raise(leaves)
    }

    /// A part chosen with the [`s!`](crate::s) macro, as in [`Array::slice`].
    #[track_caller]
    #[must_use]
    fn slice(&self, parts: impl AsRef<[SliceInfoElem]>) -> Self {
        sliced("slice", self, 0, parts.as_ref())
    }

    /// A range along one axis.
    #[track_caller]
    #[must_use]
    fn slice_axis(&self, axis: impl AxisIndex, range: impl Into<ndarray::Slice>) -> Self {
        sliced(
            "slice_axis",
            self,
            shared_axis("slice_axis", self, axis.signed(), 0),
            &[range.into().into()],
        )
    }

    /// One position along an axis, which the result lacks.
    #[track_caller]
    #[must_use]
    fn index_axis(&self, axis: impl AxisIndex, index: impl AxisIndex) -> Self {
        let axis = shared_axis("index_axis", self, axis.signed(), 0);
        sliced("index_axis", self, axis, &[SliceInfoElem::Index(index.signed())])
    }

    /// Joins values of one structure along an axis that they have.
    #[track_caller]
    fn concat<'a>(axis: impl AxisIndex, parts: impl IntoIterator<Item = &'a Self>) -> Self
    where
        Self: 'a,
    {
        let parts = Vec::from_iter(parts);
        let axis = shared_axis("concat", *first("concat", &parts), axis.signed(), 0);
        for part in &parts {
            check_shared("concat", *part, axis);
        }
        joined("concat", &parts, axis, concat_leaves)
    }

    /// Joins values of one structure and shape along a new axis at position `axis`.
    #[track_caller]
    fn stack<'a>(axis: impl AxisIndex, parts: impl IntoIterator<Item = &'a Self>) -> Self
    where
        Self: 'a,
    {
        let parts = Vec::from_iter(parts);
        let axis = shared_axis("stack", *first("stack", &parts), axis.signed(), 1);
        if let Some(before) = axis.checked_sub(1) {
            check_shared("stack", parts[0], before);
        }
        joined("stack", &parts, axis, stack_leaves)
    }
}

impl<E: Element, U: Unit> Arrange for Array<E, U> {}
impl<T: Lower> Arrange for Vec<T> {}
impl<T: Lower, const N: usize> Arrange for [T; N] {}
impl<K: Ord + Clone + Hash + Debug + Send + Sync + 'static, T: Lower> Arrange for BTreeMap<K, T> {}

macro_rules! tuples {
    ($(($($T:ident $i:tt),*))*) => {$(impl<$($T: Lower),*> Arrange for ($($T,)*) {})*};
}
for_tuples!(tuples);

/// The position of `axis` in the arrays of `value`, once they have `added` more. A negative one counts back from their
/// features, so they must have equally many axes before those.
#[track_caller]
pub(crate) fn shared_axis(
    operation: &'static str,
    value: &impl Lower,
    axis: isize,
    added: usize,
) -> usize {
    if let Ok(position) = axis.try_into() {
        return position;
    }
    let (types, features) = (flatten(value).0.types, Labels::of(value).features);
    let ranks = Vec::from_iter(
        types.iter().zip(features).map(|(ty, features)| ty.shape.len().saturating_sub(features)),
    );
    let Some(&rank) = ranks.first() else { return 0 };
    if let Some(other) = ranks.iter().position(|&own| own != rank) {
        let problem = format!("axis {axis} is not the same one in both; count it from the front");
        wrong_shape(operation, &[&types[0].shape, &types[other].shape], problem);
    }
    match (rank + added).checked_add_signed(axis) {
        Some(position) => position,
        None => {
            wrong_shape(operation, &[&types[0].shape[..rank]], format!("it has no axis {axis}"))
        }
    }
}

#[track_caller]
fn first<'a, T>(operation: &'static str, parts: &'a [T]) -> &'a T {
    match parts.first() {
        Some(part) => part,
        None => wrong_argument(operation, "needs at least one value"),
    }
}

/// Fails unless all arrays of `value` have `axis` before their features, with one length.
#[track_caller]
fn check_shared(operation: &'static str, value: &impl Lower, axis: usize) {
    let (types, features) = (flatten(value).0.types, Labels::of(value).features);
    let name = |position| name_of(value, position).unwrap_or_else(|| format!("array {position}"));
    for (position, (ty, features)) in types.iter().zip(features).enumerate() {
        let (shape, first) = (&ty.shape, &types[0].shape);
        if axis >= shape.len() {
            wrong_shape(operation, &[shape], format!("{} has no axis {axis}", name(position)));
        }
        if axis + features >= shape.len() {
            let problem = format!(
                "axis {axis} of {} holds the numbers of one item, which must stay together",
                name(position)
            );
            wrong_shape(operation, &[shape], problem);
        }
        if shape[axis] != first[axis] {
            let problem = format!("{} and {} differ along axis {axis}", name(0), name(position));
            wrong_shape(operation, &[first, shape], problem);
        }
    }
}

/// Applies `parts` to the axes from `first` on.
#[track_caller]
fn sliced<T: Lower>(
    operation: &'static str,
    value: &T,
    first: usize,
    parts: &[SliceInfoElem],
) -> T {
    for offset in 0..parts.iter().filter(|part| !part.is_new_axis()).count() {
        check_shared(operation, value, first + offset);
    }
    let (layout, mut leaves) = flatten(value);
    for leaf in &mut leaves {
        *leaf = slice_leaf(operation, leaf, first, parts);
    }
    layout.raise(leaves)
}

/// Applies `join` to the first array of each part, then to the second, and so on.
#[track_caller]
fn joined<T: Lower>(
    operation: &'static str,
    parts: &[&T],
    axis: usize,
    join: fn(usize, Vec<Leaf>) -> Leaf,
) -> T {
    let parts = Vec::from_iter(parts.iter().map(|part| flatten(*part)));
    let (layout, _) = &parts[0];
    for (other, _) in &parts {
        same_layout::<T>(operation, "a value with", layout, other);
    }
    let column = |position: usize| parts.iter().map(|part| part.1[position].clone()).collect();
    blaming(user_site(), || {
        layout.raise((0..layout.types.len()).map(|position| join(axis, column(position))))
    })
}

#[track_caller]
fn take_from<I: Integer>(leaf: &Leaf, axis: usize, indices: &Array<I>) -> Leaf {
    with_element!(leaf.dtype(), E => {
        Array::<E>::from_leaf(leaf.clone()).take(axis, indices).leaf().clone()
    })
}

#[track_caller]
fn slice_leaf(operation: &'static str, leaf: &Leaf, first: usize, parts: &[SliceInfoElem]) -> Leaf {
    with_element!(leaf.dtype(), E => {
        Array::<E>::from_leaf(leaf.clone()).select_parts(operation, first, parts).leaf().clone()
    })
}

fn concat_leaves(axis: usize, leaves: Vec<Leaf>) -> Leaf {
    with_element!(leaves[0].dtype(), E => {
        concat(axis, leaves.into_iter().map(Array::<E>::from_leaf)).leaf().clone()
    })
}

fn stack_leaves(axis: usize, leaves: Vec<Leaf>) -> Leaf {
    with_element!(leaves[0].dtype(), E => {
        stack(axis, leaves.into_iter().map(Array::<E>::from_leaf)).leaf().clone()
    })
}
