//! The rows of a Jacobian whose output is a tree.

use super::convert::Entries;
use super::keys::{not_found, resolve};
use super::{DynArray, IntoPath, Path, ToTree, Tree};
use crate::error::fail;
use crate::hi::{HiType, Labels, Linear, Lower, Scalar};
use crate::run::Leaf;
use std::collections::BTreeMap;
use std::fmt::{self, Debug, Formatter};
use std::ops::Index;

/// A value for each leaf of a tree: the blocks of a linear map to that tree.
///
/// In the Jacobian of a tree by a tree, `jacobian["x"]["a"]` has the shape of the output `x` followed
/// by that of the input `a`, and the quotient of their units. `jacobian[("x", "a")]` is the same.
#[derive(Clone, PartialEq)]
pub struct Keyed<T>(pub(super) BTreeMap<Path, T>);

impl<T> Keyed<T> {
    /// The value for the leaf at `path`, if there is one.
    pub fn get(&self, path: impl IntoPath) -> Option<&T> {
        self.0.get(&resolve(&path, |path| self.0.contains_key(path)))
    }

    /// Every value, in the order of the paths.
    pub fn iter(&self) -> impl Iterator<Item = (&Path, &T)> {
        self.0.iter()
    }

    /// One tree with no batch axes, that has each value under its path.
    #[track_caller]
    pub fn to_tree(&self) -> Tree
    where
        T: ToTree,
    {
        let mut entries = Entries::default();
        self.iter().for_each(|(path, value)| entries.put(path, value));
        entries.into_tree(&[])
    }
}

impl<T, P: IntoPath> Index<P> for Keyed<T> {
    type Output = T;
    #[track_caller]
    fn index(&self, path: P) -> &T {
        match self.get(&path) {
            Some(value) => value,
            None => fail(not_found("[]", &[path.to_path()], &self.0)),
        }
    }
}

impl<P: IntoPath, Q: IntoPath> Index<(P, Q)> for Keyed<Tree> {
    type Output = DynArray;
    #[track_caller]
    fn index(&self, (output, input): (P, Q)) -> &DynArray {
        &self[output][input]
    }
}

impl<T: Debug> Debug for Keyed<T> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T: Lower> Lower for Keyed<T> {
    type Meta = BTreeMap<Path, T::Meta>;

    fn lower(&self, leaves: &mut Vec<Leaf>) -> Self::Meta {
        self.0.lower(leaves)
    }

    fn raise(meta: &Self::Meta, leaves: &mut impl Iterator<Item = Leaf>) -> Self {
        Self(Lower::raise(meta, leaves))
    }

    fn label_leaves(&self, labels: &mut Labels) {
        for (path, value) in self.iter() {
            labels.path(&Vec::from_iter(path.keys()), &|labels| value.label_leaves(labels));
        }
    }
}

impl<T: HiType> HiType for Keyed<T> {
    type Tangent = Keyed<T::Tangent>;

    fn retract(&self, step: &Self::Tangent) -> Self {
        Self(self.0.retract(&step.0))
    }

    fn local(&self, other: &Self) -> Self::Tangent {
        Keyed(self.0.local(&other.0))
    }
}

impl<T: Linear> Linear for Keyed<T> {
    type Dual<Y: Scalar> = Keyed<T::Dual<Y>>;
    type Blocks<X: Linear> = Keyed<T::Blocks<X>>;

    fn dual<Y: Scalar>(&self, output: &Y) -> Self::Dual<Y> {
        Keyed(self.0.dual(output))
    }

    fn blocks<X: Linear>(&self, rows: &mut impl Iterator<Item = X>) -> Self::Blocks<X> {
        Keyed(self.0.blocks(rows))
    }
}
