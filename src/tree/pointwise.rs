//! The pointwise methods of a tree.

use super::align::{Side, ToSide, aligned, others, pointwise, require_same};
use super::launch::at_key;
use super::{DynArray, Entry, Missing, Tree, TreeOperand};
use crate::array::{Array, Element, Elementwise, for_sections};
use crate::dynamic::{Op, Term, with_mixed_methods};
use crate::error::{user_site, wrong_shape};

#[track_caller]
pub(super) fn on_trees(operation: &'static str, op: Op, sides: &[Side]) -> Tree {
    pointwise(operation, sides, &|terms| op(operation, terms))
}

macro_rules! functions {
    ($E:ident, $rule:ident, $kind:ident, $parameters:tt { $($docs:tt $name:ident $real:tt $complex:tt)* }) => {
        impl Tree {
            $(functions!($name $name $parameters);)*
        }
    };
    ($key:ident $name:ident($x:ident)) => {
        #[doc = concat!("[`Array::", stringify!($name), "`] of each leaf.")]
        #[track_caller]
        #[must_use]
        pub fn $name(&self) -> Self {
            self.each(stringify!($name), &self.batch, &DynArray::$name)
        }
    };
    (equal $($row:tt)*) => { functions!(@comparing $($row)*); };
    (not_equal $($row:tt)*) => { functions!(@comparing $($row)*); };
    (@comparing $($row:tt)*) => {
        functions!(@by equality, " Its other entries are compared too, and become leaves of the batch shape.", $($row)*);
    };
    (@by $run:ident, $more:literal, $name:ident($x:ident $(, $operand:ident)*)) => {
        #[doc = concat!("[`Array::", stringify!($name), "`] of each leaf.", $more)]
        #[track_caller]
        #[must_use]
        pub fn $name(&self, $($operand: impl TreeOperand),*) -> Self {
            let op: Op = |_, terms| Elementwise::$name.of_terms(terms);
            $run(stringify!($name), op, &[self.side(), $($operand.side()),*])
        }
    };
    ($key:ident $($row:tt)*) => { functions!(@by on_trees, "", $($row)*); };
}
for_sections!(functions);

macro_rules! mixed_methods {
    ($($(#[$doc:meta])* $name:ident($($operand:ident),*);)*) => {$(
        $(#[$doc])*
        #[track_caller]
        #[must_use]
        pub fn $name(&self, $($operand: impl TreeOperand),*) -> Self {
            on_trees(stringify!($name), Term::$name, &[self.side(), $($operand.side()),*])
        }
    )*};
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
    with_mixed_methods!(mixed_methods);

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
