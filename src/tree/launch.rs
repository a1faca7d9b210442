//! Running an operation on all leaves as one program, and naming the leaf for which it fails.

use super::{DynArray, Entry, Path, Tree};
use crate::error::{Error, Site, blaming, checked, fail, user_site};
use crate::run::{Arguments, Failure, Leaf, is_tracing, renew, trace};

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
        // The new tree gives up the arrays that are to be computed or written, so that it keeps
        // nothing traced, and shares nothing that could be overwritten.
        let (closure, (mut new, changed)) = trace(operation, Arguments::Absent, &[], |_| {
            let mut new = f(self);
            let is_changed = |(path, leaf): &(&Path, &mut Leaf)| {
                let old = self.entries.get(*path).and_then(Entry::as_array);
                let replaces = old.is_some_and(|old| !old.leaf.is(leaf));
                leaf.is_traced() || (reuse == Reuse::Overwrite && replaces)
            };
            let changed = new.leaves_mut().filter(is_changed);
            let (paths, leaves): (Vec<_>, _) =
                changed.map(|(path, leaf)| (path.clone(), leaf.take())).unzip();
            (leaves, (new, paths))
        });
        let (paths, old): (Vec<_>, _) = self.leaves_mut().unzip();
        let heir = |path| paths.binary_search(&path).ok().filter(|_| reuse == Reuse::Overwrite);
        match renew(old, closure, &Vec::from_iter(changed.iter().map(heir))) {
            Ok(leaves) => {
                let places =
                    new.leaves_mut().filter(|(path, _)| changed.binary_search(path).is_ok());
                places.zip(leaves).for_each(|((_, place), leaf)| *place = leaf);
                *self = new;
            }
            Err(Failure { error, output, is_fatal }) => {
                if is_fatal {
                    self.entries.clear();
                }
                let Some(output) = output else { fail(error) };
                fail(for_key(operation, &changed[output], error))
            }
        }
    }

    fn leaves_mut(&mut self) -> impl Iterator<Item = (&Path, &mut Leaf)> {
        self.entries.iter_mut().filter_map(|(path, entry)| match entry {
            Entry::Array(array) => Some((path, &mut array.leaf)),
            Entry::Other(_) => None,
        })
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
