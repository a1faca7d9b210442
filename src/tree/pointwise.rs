//! The pointwise methods of a tree, and those of a leaf that take further operands.

use super::align::{Side, ToSide, aligned, others, pointwise, require_same};
use super::dynamic::{Op, Term, ToTerm, with_functions};
use super::launch::at_key;
use super::{DynArray, DynOperand, Entry, Missing, Tree, TreeOperand};
use crate::array::{Array, Element};
use crate::error::{blaming, user_site, wrong_shape};

/// Runs an operation on terms for the caller's line.
#[track_caller]
pub(super) fn on_arrays(operation: &'static str, op: Op, terms: &[Term]) -> DynArray {
    blaming(user_site(), || op(operation, terms))
}

#[track_caller]
pub(super) fn on_trees(operation: &'static str, op: Op, sides: &[Side]) -> Tree {
    pointwise(operation, sides, &|terms| op(operation, terms))
}

macro_rules! functions {
    ($($name:ident $(: |$x:ident| $whole:expr)?),*) => {$(
        #[doc = concat!("[`Array::", stringify!($name), "`] of each leaf.")]
        #[track_caller]
        #[must_use]
        pub fn $name(&self) -> Self {
            self.each(stringify!($name), &self.batch, &DynArray::$name)
        }
    )*};
}

macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident($($operand:ident),*) $($by:ident)?;)*) => {
        impl DynArray {$(
            $(#[$doc])*
            #[track_caller]
            #[must_use]
            pub fn $name(&self, $($operand: impl DynOperand),*) -> Self {
                on_arrays(stringify!($name), Term::$name, &[self.term(), $($operand.term()),*])
            }
        )*}

        impl Tree {$(
            $(#[$doc])*
            #[track_caller]
            #[must_use]
            pub fn $name(&self, $($operand: impl TreeOperand),*) -> Self {
                methods!(@by $($by)?)(stringify!($name), Term::$name, &[self.side(), $($operand.side()),*])
            }
        )*}
    };
    (@by) => { on_trees };
    (@by $by:ident) => { $by };
}

methods! {
    /// `self < other`, for each element.
    less(other);
    /// `self <= other`, for each element.
    less_equal(other);
    /// `self > other`, for each element.
    greater(other);
    /// `self >= other`, for each element.
    greater_equal(other);
    /// `self == other`, for each element. A tree's other entries are compared too, and become
    /// leaves of the batch shape.
    equal(other) equality;
    /// `self != other`, for each element, and for a tree's other entries.
    not_equal(other) equality;
    /// The greater of the two. NaN propagates.
    maximum(other);
    /// The lesser of the two. NaN propagates.
    minimum(other);
    /// The nearest value from `low` to `high`.
    clamp(low, high);
    /// The point a `share` of the way to `end`.
    lerp(end, share);
    /// `self` to a power. With a unit, that must be a number, and a simple fraction. Integers stay
    /// integers to the power of an `i32` or an `i64` that is not negative.
    pow(exponent);
    /// The exact quotient, rounded towards −∞. `%` is what that leaves, with the divisor's sign.
    floor_divide(divisor);
    /// `√(self² + other²)`, without overflow.
    hypot(other);
    /// The angle of the point `(other, self)`, from −π to π.
    atan2(other);
    /// `log(exp(self) + exp(other))`, without overflow.
    logaddexp(other);
    /// `value` wherever `mask` is true, converted to the type and the unit of `self`.
    fill_where(mask, value);
    /// `value`, in the shape of `self`, and in its element type if that can hold it. The unit is that of
    /// `value`, unless that is 0, ±∞ or NaN. This puts an operand on the left of any method:
    /// `x.full_like(2.0).pow(&x)`.
    full_like(value);
}

/// A comparison of the leaves, and of the other entries.
#[track_caller]
fn equality(operation: &'static str, op: Op, sides: &[Side]) -> Tree {
    let trees: Vec<_> = sides.iter().filter_map(Side::tree).collect();
    require_same(operation, &trees, &|tree, path| tree.entries.contains_key(path));
    let mut result = on_trees(operation, op, sides);
    for (path, entry) in trees[0].others() {
        let same = trees.get(1).is_some_and(|other| other.entries[path].is_same_other(entry));
        let answer = Array::full(&result.batch, same == (operation == "equal"));
        result.entries.insert(path.clone(), Entry::Array(answer.into()));
    }
    result
}

impl Tree {
    with_functions!(functions);

    /// Whether each element is NaN.
    #[track_caller]
    #[must_use]
    pub fn is_nan(&self) -> Self {
        self.each("is_nan", &self.batch, &DynArray::is_nan)
    }

    /// Whether each element is neither infinite nor NaN.
    #[track_caller]
    #[must_use]
    pub fn is_finite(&self) -> Self {
        self.each("is_finite", &self.batch, &DynArray::is_finite)
    }

    /// [`DynArray::cast`] of each leaf.
    #[track_caller]
    #[must_use]
    pub fn cast<E: Element>(&self) -> Self {
        self.each("cast", &self.batch, &DynArray::cast::<E>)
    }

    /// The matrix product of the features of each leaf with those of its partner in a tree, or with
    /// one array. The batch shapes broadcast; an array has none here, and is the same for all.
    #[track_caller]
    #[must_use]
    pub fn matmul(&self, other: impl TreeOperand) -> Self {
        let side = other.side();
        Self::fused("matmul", &|| {
            let shared = || {
                self.filtered("matmul", user_site(), &[], &mut |path, _| Some(side.at(path).array))
            };
            let other = side.tree().cloned().unwrap_or_else(shared);
            let pair = aligned("matmul", &[self, &other], &Missing::Refuse);
            let (batch, mut entries) = (&pair[0].batch, others(&[self, &other]));
            for (path, left) in pair[0].arrays() {
                let product = at_key("matmul", path, || product(left, &pair[1][path], batch.len()));
                entries.push((path.clone(), Entry::Array(product)));
            }
            Self::expect("matmul", batch, entries)
        })
    }
}

/// The product of the features of two arrays, which have the same `batch` axes.
fn product(left: &DynArray, right: &DynArray, batch: usize) -> DynArray {
    let ((lengths, a), (_, b)) = (left.shape().split_at(batch), right.shape().split_at(batch));
    if a.is_empty() || b.is_empty() {
        wrong_shape("matmul", &[a, b], "those are the features; use `*` to multiply by a scalar");
    }
    // A vector is a row on the left, and a column on the right.
    let (rank, column) = (a.len().max(b.len()).max(2), if b.len() == 1 { &[1][..] } else { &[] });
    let matrices = |x: &DynArray, features: Vec<usize>| {
        x.reshape([lengths, &vec![1; rank - features.len()], &features].concat())
    };
    let product = matrices(left, a.to_vec()).matmul(matrices(right, [b, column].concat()));
    let (stack, matrix) = product.shape().split_at(product.ndim() - 2);
    let kept = matrix.iter().zip([a, b]).filter(|(_, own)| own.len() > 1).map(|(length, _)| length);
    product.reshape(Vec::from_iter(stack.iter().chain(kept).copied()))
}
