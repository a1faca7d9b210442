//! Changing a tree in the memory that it has.
//!
//! A leaf that nothing else holds is overwritten or freed; any other is left to its other owners. A
//! failure leaves the tree as it was.

use super::align::{Side, ToSide};
use super::convert::Entries;
use super::keys::not_found;
use super::launch::{Reuse, at_key};
use super::pointwise::on_trees;
use super::{DynArray, Entry, IntoPath, Mapped, Path, ToTree, Tree, TreeOperand, key_error};
use crate::dynamic::{Op, Term};
use crate::error::{
    Result, blaming, checked, fail, or_fail, user_site, wrong_argument, wrong_shape,
};

impl Tree {
    /// Replaces each leaf by `f` of its path and of it. For `None` the leaf stays as it is.
    ///
    /// A result with its leaf's shape and element type is written into that leaf's memory, unless
    /// something else holds that: a clone of the tree or of the array, or a reshaped one.
    #[track_caller]
    pub fn map_in_place<R: Mapped>(&mut self, mut f: impl FnMut(&Path, &DynArray) -> R) {
        let site = user_site();
        let f = &mut |path: &Path, x: &DynArray| f(path, x).to_leaf().or_else(|| Some(x.clone()));
        let map = |own: &Self| own.filtered("map_in_place", site, &own.batch, f);
        self.rewrite("map_in_place", Reuse::Overwrite, Box::new(map));
    }

    /// [`update`](Self::update)s `target` with `f` of each leaf, with no tree in between.
    #[track_caller]
    pub fn map_into<R: Mapped>(&self, target: &mut Self, mut f: impl FnMut(&Path, &DynArray) -> R) {
        let (site, f) = (user_site(), &mut |path: &Path, x: &DynArray| f(path, x).to_leaf());
        let map = |target: &Self| {
            let results = self.filtered("map_into", site, &self.batch, f);
            blaming(site, || target.merged("map_into", &results.entries))
        };
        target.rewrite("map_into", Reuse::Overwrite, Box::new(map));
    }

    /// Replaces the tree by `f` of it, and frees each old leaf once it has been used. So a change of
    /// shape takes little more memory than the larger of the two trees.
    ///
    /// ```
    /// use covector::{Array, tree};
    ///
    /// let mut rows = tree! { [2]; "x": Array::from([1.0, 2.0]) };
    /// rows.replace_with(|rows| rows.pad([(0, 1)]).repeat([2]));
    /// assert_eq!(rows["x"].to_string(), "[1, 2, 0, 1, 2, 0]");
    /// ```
    #[track_caller]
    pub fn replace_with(&mut self, f: impl FnOnce(&Self) -> Self) {
        self.rewrite("replace_with", Reuse::Free, Box::new(f));
    }

    /// [`fill_where`](Self::fill_where), in place.
    #[track_caller]
    pub fn masked_fill(&mut self, mask: impl TreeOperand, value: impl TreeOperand) {
        self.assign("masked_fill", Term::fill_where, &[&mask, &value]);
    }

    /// An [`update`](Self::update) of the entry or the group at `path`.
    ///
    /// # Errors
    /// As for `update`.
    #[track_caller]
    pub fn set(&mut self, path: impl IntoPath, value: impl ToTree) -> Result<()> {
        self.write("set", self.entries_of("set", &path, &value)?, true)
    }

    /// A [`set`](Self::set) that adds no key.
    ///
    /// # Errors
    /// As for [`update_existing`](Self::update_existing).
    #[track_caller]
    pub fn set_existing(&mut self, path: impl IntoPath, value: impl ToTree) -> Result<()> {
        self.write("set_existing", self.entries_of("set_existing", &path, &value)?, false)
    }

    /// Takes the entries of `other`, and adds the keys that are new. Where there is a leaf already, the
    /// value is [`cast`](DynArray::cast) to its type, converted to its unit, and written into its memory; a scalar fills it.
    ///
    /// # Errors
    /// If a value does not convert or has another shape, or as for [`insert`](Self::insert), which
    /// replaces a leaf outright. The tree is then as it was.
    #[track_caller]
    pub fn update(&mut self, other: &Self) -> Result<()> {
        self.write("update", other.clone(), true)
    }

    /// An [`update`](Self::update) that adds no key.
    ///
    /// # Errors
    /// Also if `other` has keys that this tree lacks, which it lists.
    #[track_caller]
    pub fn update_existing(&mut self, other: &Self) -> Result<()> {
        self.write("update_existing", other.clone(), false)
    }

    #[track_caller]
    fn entries_of(
        &self,
        operation: &'static str,
        path: &dyn IntoPath,
        value: &impl ToTree,
    ) -> Result<Self> {
        let mut entries = Entries::default();
        entries.put(self.resolve(path), value);
        Self::assemble(operation, &[], entries.into_vec())
    }

    /// Its time does not depend on the entries that it leaves alone.
    #[track_caller]
    fn write(&mut self, operation: &'static str, values: Self, may_add: bool) -> Result<()> {
        let paths = values.entries.keys().cloned();
        let (own, new): (Vec<_>, Vec<_>) = paths.partition(|path| self.entries.contains_key(path));
        if !may_add && !new.is_empty() {
            return Err(not_found(operation, &new, &self.entries));
        }
        for path in &new {
            self.check_vacant(operation, path)?;
        }
        let own = own.iter().filter_map(|path| self.entries.remove_entry(path)).collect();
        let mut part = self.of(own);
        let merge = Box::new(|part: &Self| part.merged(operation, &values.entries));
        let outcome =
            blaming(user_site(), || checked(|| part.rewrite(operation, Reuse::Overwrite, merge)));
        self.entries.extend(part);
        outcome
    }

    /// This tree with `values`, each in the type, the unit and the shape of the leaf that it replaces.
    fn merged<'v>(
        &self,
        operation: &'static str,
        values: impl IntoIterator<Item = (&'v Path, &'v Entry)>,
    ) -> Self {
        let mut merged = self.clone();
        for (path, value) in values {
            let entry = match (self.entries.get(path), value) {
                (Some(Entry::Array(leaf)), Entry::Array(value)) => {
                    Entry::Array(at_key(operation, path, || written(operation, value, leaf)))
                }
                (Some(Entry::Array(_)), _) | (Some(_), Entry::Array(_)) => {
                    let problem = format!(
                        "cannot exchange an array and another kind of entry at {}; `insert` does",
                        path.quoted()
                    );
                    fail(key_error(operation, [path], problem))
                }
                (Some(_), other) => other.clone(),
                (None, new) => {
                    or_fail(
                        self.admit(operation, path, new).and(self.check_vacant(operation, path)),
                    );
                    new.clone()
                }
            };
            merged.entries.insert(path.clone(), entry);
        }
        merged
    }

    /// Replaces each leaf by `op` of it and the `operands`, which must keep its shape and its type.
    #[track_caller]
    pub(super) fn assign(&mut self, operation: &'static str, op: Op, operands: &[&dyn ToSide]) {
        let assign = |own: &Self| {
            let sides: Vec<Side> =
                [own.side()].into_iter().chain(operands.iter().map(|x| x.side())).collect();
            let results = on_trees(operation, op, &sides);
            if results.batch != own.batch {
                wrong_shape(
                    operation,
                    &[&own.batch, &results.batch],
                    "the batch shape cannot grow in place",
                );
            }
            let kept = |path: &Path, leaf: &DynArray| Some(kept(operation, &results[path], leaf));
            own.filtered(operation, user_site(), &own.batch, &mut { kept })
        };
        blaming(user_site(), || self.rewrite(operation, Reuse::Overwrite, Box::new(assign)));
    }
}

/// `value`, as it is written into `leaf`.
fn written(operation: &'static str, value: &DynArray, leaf: &DynArray) -> DynArray {
    if value.ndim() > 0 && value.shape() != leaf.shape() {
        let problem = "a value must be a scalar or have its leaf's shape; `insert` replaces a leaf";
        wrong_shape(operation, &[leaf.shape(), value.shape()], problem);
    }
    Term::shared(value.clone()).cast_like(leaf).broadcast(leaf.shape())
}

/// `result`, in the element type of the `leaf` that it came from.
fn kept(operation: &'static str, result: &DynArray, leaf: &DynArray) -> DynArray {
    if result.shape() != leaf.shape() {
        wrong_shape(operation, &[leaf.shape(), result.shape()], "a leaf cannot grow in place");
    }
    let (from, to) = (result.dtype(), leaf.dtype());
    if (from.is_float(), from.is_integer()) != (to.is_float(), to.is_integer()) {
        wrong_argument(
            operation,
            format!("gives {from}, which a leaf of {to} cannot hold; `cast` it first"),
        );
    }
    result.as_type(to)
}
