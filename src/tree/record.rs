//! A struct as a tree.

use super::convert::{Entries, read};
use super::path::listed;
use super::{Entry, FromTree, Path, ToTree, Tree, key_error};
use crate::error::{Result, blaming, fail, user_site};
use crate::hi::StaticField;
use std::any::type_name;
use std::collections::BTreeSet;

/// A struct that converts to and from a [`Tree`], with a key for each field. It is
/// [derived](macro@super::Record).
///
/// ```
/// use covector::tree::Record;
/// use covector::types::Unitful;
/// use covector::units::*;
///
/// #[derive(Record)]
/// struct Probe {
///     height: Length,
///     name: String,
/// }
///
/// let read = covector::tree! { "name": "kite", "height": "2 km".parse::<Unitful>()? };
/// assert_eq!(Probe::from_tree(&read)?.height.to_string(), "2000 m");
/// # Ok::<(), covector::Error>(())
/// ```
pub trait Record: ToTree + FromTree {
    #[doc(hidden)]
    const IS_BATCHED: bool;

    /// Its fields as a tree, which has no batch axes unless the struct is [`Batched`](super::Batched).
    ///
    /// # Panics
    /// If it is, and its fields differ in their batch shapes; or if it is not, and holds a tree that
    /// has batch axes, which would be lost.
    #[track_caller]
    fn to_tree(&self) -> Tree {
        let mut entries = Entries::default();
        self.store(&Path::default(), &mut entries);
        if let Some(path) = entries.batched.as_ref().filter(|_| !Self::IS_BATCHED) {
            let problem = format!(
                "would lose the batch shape of {}; mark the struct `#[tree(batched)]`, or drop that \
                 shape with `with_batch([])`",
                path.quoted()
            );
            fail(key_error("to_tree", [path], problem));
        }
        let batch = if Self::IS_BATCHED { entries.batch() } else { Vec::new() };
        entries.into_tree(&batch)
    }

    /// The struct with the entries of `tree`.
    ///
    /// # Errors
    /// If a field is missing or does not convert, or the tree has entries for no field.
    #[track_caller]
    fn from_tree(tree: &Tree) -> Result<Self> {
        blaming(user_site(), || Self::load(tree, &Path::default()))
    }
}

impl Entries {
    /// The shape that every array has before its features.
    #[track_caller]
    fn batch(&self) -> Vec<usize> {
        let mut shapes = self.list.iter().filter_map(|(path, entry, features)| {
            let shape = entry.as_array()?.shape();
            Some((path, shape, shape.len().checked_sub(*features).map(|rank| &shape[..rank])))
        });
        let Some(first @ (name, _, batch)) = shapes.next() else { return Vec::new() };
        let odd = [first].into_iter().chain(shapes).find(|own| own.2.is_none() || own.2 != batch);
        if let Some((path, shape, _)) = odd {
            let problem = format!(
                "needs fields of one batch shape, but {} has the shape {:?} and {} has {shape:?}; \
                 `#[tree(features = N)]` says that a field's last N axes are its own",
                name.quoted(),
                first.1,
                path.quoted(),
            );
            fail(key_error("to_tree", [name, path], problem));
        }
        batch.unwrap_or_default().to_vec()
    }
}

/// The group from which a struct is read.
pub struct Fields<'t>(&'t Tree, &'t Path);

#[expect(missing_docs, clippy::missing_errors_doc, reason = "only the macros use these")]
impl<'t> Fields<'t> {
    /// Refuses entries that are under none of the `names`.
    pub fn new(tree: &'t Tree, at: &'t Path, names: &[impl AsRef<str>]) -> Result<Self> {
        let names: BTreeSet<_> = names.iter().map(AsRef::as_ref).collect();
        let is_stray =
            |path: &&Path| path.keys().nth(at.keys().len()).is_none_or(|key| !names.contains(key));
        let strays: Vec<_> = tree.under(at).map(|(path, _)| path).filter(is_stray).collect();
        if strays.is_empty() {
            return Ok(Self(tree, at));
        }
        let problem =
            format!("has no field for {}; `exclude` what is not needed", listed(strays.clone()));
        Err(key_error("from_tree", strays, problem))
    }

    pub fn field<T: FromTree>(&self, name: &str) -> Result<T> {
        T::load_field(self.0, &self.1.join([name]))
    }

    pub fn other<T: StaticField>(&self, name: &str) -> Result<T> {
        read(self.0, &self.1.join([name]), type_name::<T>(), Entry::as_other).cloned()
    }
}
