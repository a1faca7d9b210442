//! Running an operation on all leaves as one program, and naming the leaf for which it fails.

use super::{DynArray, Entry, Path, Tree};
use crate::error::{Error, Site, blaming, checked, fail, user_site};
use crate::run::{Arguments, Closure, Failure, Leaf, is_tracing, renew, trace};

/// Runs `f` for the entry at `path`, which any error then names.
#[track_caller]
pub(super) fn at_key<T>(operation: &'static str, path: &Path, f: impl FnOnce() -> T) -> T {
    match checked(f) {
        Ok(result) => result,
        Err(cause) => fail(for_key(operation, path, cause)),
    }
}

pub(super) fn for_key(operation: &'static str, path: &Path, cause: Error) -> Error {
    Error::AtKey { operation, key: path.to_string(), cause: Box::new(cause) }
}

/// What becomes of the memory of a tree's leaves when it is replaced.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reuse {
    /// Each takes the new leaf at its path, if that has its type.
    Overwrite,
    Free,
}

impl Tree {
    /// The tree that `f` makes, whose operations run together. Errors are put down to the caller.
    #[track_caller]
    pub(super) fn fused(operation: &'static str, f: &dyn Fn() -> Self) -> Self {
        blaming(user_site(), || Self::fused_once(operation, Box::new(f)))
    }

    /// The same for an `f` with the user's own code in it, whose errors have their own lines.
    #[track_caller]
    pub(super) fn fused_once(operation: &'static str, f: Box<dyn FnOnce() -> Self + '_>) -> Self {
        let mut tree = Self::default();
        tree.rewrite(operation, Reuse::Free, Box::new(|_| f()));
        tree
    }

    /// Replaces the tree by what `f` makes of it. After a failure it is as it was.
    #[track_caller]
    pub(super) fn rewrite(
        &mut self,
        operation: &'static str,
        reuse: Reuse,
        f: Box<dyn FnOnce(&Self) -> Self + '_>,
    ) {
        if is_tracing() {
            *self = f(self);
            return;
        }
        let (closure, (mut new, changed)) = trace(operation, Arguments::Unknown, &[], |_| {
            let new = f(self);
            let is_changed = |(path, array): &(&Path, &DynArray)| {
                let old = self.entries.get(*path).and_then(Entry::as_array);
                let replaces = old.is_some_and(|old| !old.leaf.is(&array.leaf));
                array.leaf.is_traced() || (reuse == Reuse::Overwrite && replaces)
            };
            let changed = new.arrays().filter(is_changed);
            let (paths, leaves): (Vec<_>, _) =
                changed.map(|(path, array)| (path.clone(), array.leaf.clone())).unzip();
            (leaves, (new, paths))
        });
        // The new tree must not hold on to arrays that are about to be overwritten.
        for path in &changed {
            new.leaf_mut(path).take();
        }
        match self.renew(closure, &changed, reuse) {
            Ok(leaves) => {
                changed.iter().zip(leaves).for_each(|(path, leaf)| *new.leaf_mut(path) = leaf);
                *self = new;
            }
            Err(Failure { error, output: Some(i) }) => fail(for_key(operation, &changed[i], error)),
            Err(Failure { error, output: None }) => fail(error),
        }
    }

    /// Runs `closure`, whose outputs are for these `paths`, and gives it this tree's leaves to use up.
    fn renew(
        &mut self,
        closure: Closure,
        paths: &[Path],
        reuse: Reuse,
    ) -> Result<Vec<Leaf>, Failure> {
        let own: Vec<_> = self.arrays().map(|(path, _)| path.clone()).collect();
        let heir = |path| own.binary_search(path).ok().filter(|_| reuse == Reuse::Overwrite);
        let heirs: Vec<_> = paths.iter().map(heir).collect();
        let mut old: Vec<_> = own.iter().map(|path| self.leaf_mut(path).take()).collect();
        let outcome = renew(&mut old, closure, &heirs);
        if old.len() < own.len() {
            self.entries.clear();
        }
        own.iter().zip(old).for_each(|(path, leaf)| *self.leaf_mut(path) = leaf);
        outcome
    }

    fn leaf_mut(&mut self, path: &Path) -> &mut Leaf {
        let Some(Entry::Array(array)) = self.entries.get_mut(path) else { unreachable!("a leaf") };
        &mut array.leaf
    }

    /// `f` of each leaf, in a tree of this `batch` shape with the same other entries.
    #[track_caller]
    pub(super) fn each(
        &self,
        operation: &'static str,
        batch: &[usize],
        f: &dyn Fn(&DynArray) -> DynArray,
    ) -> Self {
        Self::fused(operation, &|| {
            self.filtered(operation, user_site(), batch, &mut |_, array| Some(f(array)))
        })
    }

    /// The steps of [`each`](Self::each), for an `f` that may drop a leaf. `site` is the user's line.
    pub(super) fn filtered(
        &self,
        operation: &'static str,
        site: Site,
        batch: &[usize],
        f: &mut dyn FnMut(&Path, &DynArray) -> Option<DynArray>,
    ) -> Self {
        let mut entries = Vec::new();
        for (path, entry) in self {
            let entry = match entry {
                Entry::Array(array) => at_key(operation, path, || f(path, array)).map(Entry::Array),
                other => Some(other.clone()),
            };
            entries.extend(entry.map(|entry| (path.clone(), entry)));
        }
        blaming(site, || Self::expect(operation, batch, entries))
    }
}
