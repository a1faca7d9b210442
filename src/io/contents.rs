//! Between the named things in a file and a typed value.

use super::file::Refusal;
use super::numbers::Numbers;
use crate::error::{Error, Result};
use crate::hi::{Invalid, validating};
use crate::tree::{Entry, Form, FromTree, Need, Needs, Other, Path, ToTree, Tree};
use crate::tree::{entries_of, listed};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path as FilePath;

/// One thing that a file holds.
pub(super) enum Item {
    Numbers(Numbers),
    Text(String),
    Texts(Vec<String>),
    Unreadable(Unreadable),
}

/// What stands in a tree for a member of an archive that cannot be read. It holds the reason.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unreadable(pub String);

/// What `value` would put in a tree, in the order of its fields.
#[track_caller]
pub(super) fn items_of(file: &FilePath, value: &impl ToTree) -> Result<Vec<(Path, Item)>> {
    let mut items = Vec::new();
    for (path, entry) in entries_of(value) {
        let item = if let Some(array) = entry.as_array() {
            Item::Numbers(Numbers::of(&array.leaf, &array.unit)?)
        } else if let Some(text) = entry.as_other::<String>() {
            Item::Text(text.clone())
        } else if let Some(texts) = entry.as_other::<Vec<String>>() {
            Item::Texts(texts.clone())
        } else {
            return Err(file.error(about(&path, "it is neither an array nor text")));
        };
        items.push((path, item));
    }
    Ok(items)
}

/// A `problem` with what is at `path`.
pub(super) fn about(path: &Path, problem: impl std::fmt::Display) -> String {
    match path.keys().len() {
        0 => problem.to_string(),
        _ => format!("{}: {problem}", path.quoted()),
    }
}

/// The keys of a path, with dots between them.
pub(super) fn dotted(path: &Path) -> String {
    Vec::from_iter(path.keys()).join(".")
}

/// The inverse of [`dotted`]. A name such as `No.` is one key.
pub(super) fn undotted(name: &str) -> Path {
    let is_key = |key: &str| !key.is_empty() && key.trim() == key;
    let nests = name.split('.').all(is_key) && name.split('.').count() < Tree::MOST_DEPTH;
    if nests { name.split('.').collect() } else { Path::from_iter([name]) }
}

/// The `T` that `items` make up. A `T` that is not a group is the item `at` some path.
pub(super) fn assemble<T: FromTree>(
    file: &FilePath,
    batch: &[usize],
    items: Vec<(Path, Item)>,
    at: &Path,
) -> Result<T> {
    assemble_stored(file, batch, items, at, false)
}

/// The same for a format that tells whether the file [predates validation](crate::io::predates_validation).
pub(super) fn assemble_stored<T: FromTree>(
    file: &FilePath,
    batch: &[usize],
    items: Vec<(Path, Item)>,
    at: &Path,
    predates_validation: bool,
) -> Result<T> {
    let (needs, paths) = (Needs::of::<T>(at), items.iter().map(|(path, _)| path.clone()).collect());
    require_all(file, &needs, &paths)?;
    let forms = BTreeMap::from_iter(needs.iter().map(|need| (&need.path, &need.form)));
    let mut entries = Vec::new();
    for (path, item) in items {
        let entry = match (item, forms.get(&path)) {
            (Item::Numbers(numbers), Some(Form::Numbers { dtype, unit })) => {
                let refuse = |problem| file.error(about(&path.within(at), problem));
                let numbers = numbers.converted(*dtype, unit.as_ref());
                Entry::Array(numbers.map_err(|misfit| refuse(misfit.problem))?.into_array())
            }
            (Item::Numbers(numbers), _) => Entry::Array(numbers.into_array()),
            (Item::Text(text), _) => Entry::Other(Other::new(text)),
            (Item::Texts(texts), _) => Entry::Other(Other::new(texts)),
            (Item::Unreadable(reason), _) => Entry::Other(Other::new(reason)),
        };
        // A tree cannot nest `x.error` under an entry `x`, but it can hold that name as one key.
        let is_under_entry =
            (1..path.keys().len()).any(|depth| paths.contains(&path.keys().take(depth).collect()));
        entries.push((if is_under_entry { Path::from_iter([dotted(&path)]) } else { path }, entry));
    }
    let load = || Tree::from_entries(batch, entries).and_then(|tree| T::load_field(&tree, at));
    let value =
        validating(predates_validation, load).map_err(|Invalid { type_name, problem }| {
            file.error(format!("it holds no valid `{type_name}`: {problem}"))
        })?;
    value.map_err(|error| match error {
        Error::Keys { problem, .. } if problem.contains("`exclude`") => {
            file.error(format!("reading it {problem}, after reading it as a `Tree`"))
        }
        Error::Keys { problem, .. } => file.error(format!("reading it {problem}")),
        other => file.error(other),
    })
}

fn require_all(file: &FilePath, needs: &[Need], paths: &BTreeSet<Path>) -> Result<()> {
    let is_met = |need: &Need| match need.form {
        Form::Texts => {
            paths.range(&need.path..).next().is_some_and(|own| own.starts_with(&need.path))
        }
        _ => paths.contains(&need.path),
    };
    let absent = needs.iter().filter(|need| !need.is_optional && !is_met(need));
    match Vec::from_iter(absent.map(|need| &need.path)) {
        absent if absent.is_empty() => Ok(()),
        absent => {
            Err(file.error(format!("it lacks {} (it has {})", listed(absent), listed(paths))))
        }
    }
}
