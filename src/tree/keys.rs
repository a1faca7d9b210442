//! Finding, adding, removing and renaming entries. No array is touched.

use super::convert::Entries;
use super::path::listed;
use super::{DynArray, Entry, FromTree, IntoPath, Path, ToTree, Tree, collision, key_error};
use crate::error::{Error, Result, blaming, fail, or_fail, user_site};
use std::collections::BTreeMap;
use std::ops::Index;

impl Tree {
    /// Whether there is an entry or a group at `path`.
    pub fn contains(&self, path: impl IntoPath) -> bool {
        self.has(&self.resolve(&path))
    }

    /// The entry at `path`, if there is one. A group is not an entry.
    pub fn entry(&self, path: impl IntoPath) -> Option<&Entry> {
        self.entries.get(&self.resolve(&path))
    }

    /// What is at `path`, as a `T`: an array with its unit in its type, text, a [`Record`](super::Record),
    /// or for a group a `Tree`.
    ///
    /// # Errors
    /// If there is nothing there, or it does not convert.
    #[track_caller]
    pub fn get<T: FromTree>(&self, path: impl IntoPath) -> Result<T> {
        blaming(user_site(), || T::load(self, &self.resolve(&path)))
    }

    /// Puts `value` at `path`, in place of whatever is there. [`set`](Self::set) keeps a leaf's type.
    ///
    /// # Errors
    /// As for [`from_entries`](Self::from_entries). The tree is then as it was.
    #[track_caller]
    pub fn insert(&mut self, path: impl IntoPath, value: impl ToTree) -> Result<()> {
        let (path, mut entries) = (self.resolve(&path), Entries::default());
        entries.put(&path, &value);
        let new = Self::assemble("insert", &self.batch, entries.into_vec())?;
        self.check_ancestors("insert", &path)?;
        self.detach(&path);
        self.entries.extend(new.entries);
        Ok(())
    }

    /// Takes out the entry or the group at `path`, and returns it under that same path.
    ///
    /// # Errors
    /// If there is nothing there.
    #[track_caller]
    pub fn remove(&mut self, path: impl IntoPath) -> Result<Self> {
        let path = self.find("remove", &path)?;
        Ok(self.detach(&path))
    }

    /// Moves an entry or a group.
    ///
    /// # Errors
    /// If there is nothing at `from`, or something else at `to`. The tree is then as it was.
    #[track_caller]
    pub fn rename(&mut self, from: impl IntoPath, to: impl IntoPath) -> Result<()> {
        let (from, to) = (self.find("rename", &from)?, self.resolve(&to));
        let moved = self.under(&from).map(|(path, own)| (to.join(path.within(&from)), own.clone()));
        let moved = Self::assemble("rename", &self.batch, moved.collect())?;
        let old = self.detach(&from);
        let outcome = self.check_vacant("rename", &to);
        self.entries.extend(if outcome.is_ok() { moved } else { old });
        outcome
    }

    /// Only the entries and groups at these paths.
    ///
    /// # Errors
    /// If there is nothing at some of them, which it lists.
    #[track_caller]
    pub fn select(&self, paths: impl IntoIterator<Item: IntoPath>) -> Result<Self> {
        let paths = self.find_all("select", paths)?;
        let entries = paths.iter().flat_map(|path| self.under(path));
        Ok(self.of(entries.map(|(path, entry)| (path.clone(), entry.clone())).collect()))
    }

    /// All but the entries and groups at these paths.
    ///
    /// # Errors
    /// If there is nothing at some of them, which it lists.
    #[track_caller]
    pub fn exclude(&self, paths: impl IntoIterator<Item: IntoPath>) -> Result<Self> {
        let mut rest = self.clone();
        self.find_all("exclude", paths)?.iter().for_each(|path| _ = rest.detach(path));
        Ok(rest)
    }

    /// Every entry under a single key: those of its path, joined by `separator`.
    ///
    /// # Errors
    /// If two paths give the same key.
    #[track_caller]
    pub fn flatten_keys(&self, separator: &str) -> Result<Self> {
        self.rekeyed("flatten_keys", |path| [Vec::from_iter(path.keys()).join(separator)].to_path())
    }

    /// Every key cut into a path at each `separator`.
    ///
    /// # Errors
    /// If the separator is empty, or as for [`from_entries`](Self::from_entries).
    #[track_caller]
    pub fn unflatten_keys(&self, separator: &str) -> Result<Self> {
        if separator.is_empty() {
            return Err(Error::argument("unflatten_keys", "needs a separator that is not empty"));
        }
        self.rekeyed("unflatten_keys", |path| {
            path.keys().flat_map(|key| key.split(separator)).collect()
        })
    }

    #[track_caller]
    fn rekeyed(&self, operation: &'static str, new: impl Fn(&Path) -> Path) -> Result<Self> {
        let entries = self.iter().map(|(path, entry)| (new(path), entry.clone()));
        Self::assemble(operation, &self.batch, entries.collect())
    }

    /// Some of its own entries, as a tree.
    pub(super) fn of(&self, entries: BTreeMap<Path, Entry>) -> Self {
        Self { batch: self.batch.clone(), entries }
    }

    /// The entry at `group`, or those under it.
    pub(super) fn under(&self, group: &Path) -> impl Iterator<Item = (&Path, &Entry)> {
        self.entries.range(group..).take_while(move |(path, _)| path.starts_with(group))
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        self.under(path).next().is_some()
    }

    pub(super) fn resolve(&self, path: &dyn IntoPath) -> Path {
        resolve(path, |path| self.has(path))
    }

    fn detach(&mut self, group: &Path) -> Self {
        let paths: Vec<_> = self.under(group).map(|(path, _)| path.clone()).collect();
        let entries = paths.iter().filter_map(|path| self.entries.remove_entry(path)).collect();
        self.of(entries)
    }

    #[track_caller]
    fn find(&self, operation: &'static str, path: &dyn IntoPath) -> Result<Path> {
        Ok(self.find_all(operation, [path])?.remove(0))
    }

    #[track_caller]
    fn find_all(
        &self,
        operation: &'static str,
        paths: impl IntoIterator<Item: IntoPath>,
    ) -> Result<Vec<Path>> {
        let paths = paths.into_iter().map(|path| self.resolve(&path));
        match paths.partition::<Vec<_>, _>(|path| self.has(path)) {
            (found, missing) if missing.is_empty() => Ok(found),
            (_, missing) => Err(not_found(operation, &missing, &self.entries)),
        }
    }

    /// The entry at `path`, or why there is none.
    #[track_caller]
    pub(super) fn require(&self, operation: &'static str, path: &Path) -> Result<&Entry> {
        match self.entries.get(path) {
            Some(entry) => Ok(entry),
            None => Err(not_found(operation, std::slice::from_ref(path), &self.entries)),
        }
    }

    /// Fails if a group that `path` needs is an entry.
    #[track_caller]
    fn check_ancestors(&self, operation: &'static str, path: &Path) -> Result<()> {
        match self.entries.range(..path).next_back() {
            Some((outer, _)) if path.starts_with(outer) => Err(collision(operation, outer, path)),
            _ => Ok(()),
        }
    }

    /// Fails unless an entry could be added at `path`.
    #[track_caller]
    pub(super) fn check_vacant(&self, operation: &'static str, path: &Path) -> Result<()> {
        match self.under(path).next() {
            Some((inner, _)) => Err(collision(operation, path, inner)),
            None => self.check_ancestors(operation, path),
        }
    }
}

/// What `path` means among the paths that `exist`.
pub(super) fn resolve(path: &dyn IntoPath, exist: impl Fn(&Path) -> bool) -> Path {
    let nested = path.to_path();
    let whole = path.text().filter(|_| !exist(&nested)).map(|text| [text].to_path());
    whole.filter(exist).unwrap_or(nested)
}

/// Says that `entries` has none at these `paths`, and what it has nearest to the first.
#[track_caller]
pub(super) fn not_found<T>(
    operation: &'static str,
    paths: &[Path],
    entries: &BTreeMap<Path, T>,
) -> Error {
    let under = |group: Path| {
        entries
            .range(group.clone()..)
            .map(|own| own.0)
            .take_while(move |own| own.starts_with(&group))
    };
    let depth = paths[0].keys().len();
    let group = |depth: usize| paths[0].keys().take(depth).collect::<Path>();
    let shared = (1..=depth.min(Tree::MOST_DEPTH))
        .take_while(|&depth| under(group(depth)).next().is_some())
        .count();
    let near = listed(under(group(shared)));
    let problem = match shared == depth {
        true => format!("needs one entry, but {} is a group of {near}", listed(paths)),
        false => format!("finds nothing at {} (the tree has {near})", listed(paths)),
    };
    key_error(operation, paths, problem)
}

/// The array at a path.
///
/// # Panics
/// If there is none; [`get`](Tree::get) and [`entry`](Tree::entry) do not.
impl<P: IntoPath> Index<P> for Tree {
    type Output = DynArray;
    #[track_caller]
    fn index(&self, path: P) -> &DynArray {
        let path = self.resolve(&path);
        match or_fail(self.require("[]", &path)) {
            Entry::Array(array) => array,
            Entry::Other(other) => {
                let problem = format!("needs an array, but {} is {other:?}", path.quoted());
                fail(key_error("[]", [&path], problem))
            }
        }
    }
}
