//! Any value as a safetensors file, with its units and a format version in the metadata.
//!
//! ```
//! use covector::HiType;
//! use covector::io::safetensors;
//! use covector::units::*;
//!
//! #[derive(HiType)]
//! struct Planet {
//!     mass: Mass,
//!     radius: Length,
//! }
//!
//! let path = std::env::temp_dir().join("covector-planet.safetensors");
//! safetensors::write(&path, &Planet { mass: 6e24 * KG, radius: 6371.0 * KM })?;
//! let earth = safetensors::read_like(&path, &Planet { mass: 0.0 * KG, radius: 0.0 * M })?;
//! assert_eq!(earth.radius.display_in(KM).to_string(), "6371 km");
//! # Ok::<(), covector::Error>(())
//! ```

mod names;
mod stored;

use super::contents::{Item, assemble_stored, undotted};
use super::file::{Refusal, excerpt};
use super::numbers::Numbers;
use crate::error::Result;
use crate::hi::{Invalid, Labels, Lower, flatten, is_valid_so_far, validating};
use crate::tree::{self, Form, FromTree, Need, Needs, listed};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use stored::Stored;

/// Writes each array of `value` under its path, such as `planets.2.mass`. Whatever else it holds, such
/// as a static field or the variant of an enum, is noted as text.
///
/// # Errors
/// If the file cannot be written, or its header would have over 16 MiB.
#[track_caller]
pub fn write(path: impl AsRef<Path>, value: &impl Lower) -> Result<()> {
    let (labels, (_, leaves)) = (Labels::of(value), flatten(value));
    let mut tensors = Vec::new();
    for ((place, unit), leaf) in labels.arrays.iter().zip(&leaves) {
        tensors.push((names::spell(&place.keys), Numbers::of(leaf, unit)?));
    }
    let statics = labels.statics.into_iter().map(|(place, text)| (names::spell(&place.keys), text));
    stored::write(path.as_ref(), tensors, statics.collect())
}

/// All that a file holds, as a [`Tree`](crate::Tree) with no batch axes or as a
/// [`Record`](crate::tree::Record). The file decides the shapes, and what is not an array is text.
///
/// The tensors that another program wrote are plain numbers.
///
/// # Errors
/// If the file is missing, damaged or of a later version; if its names are not the fields of `T`; or if
/// a unit or a type of element does not convert.
pub fn read<T: FromTree>(path: impl AsRef<Path>) -> Result<T> {
    let (file, path) = (Stored::open(path.as_ref())?, path.as_ref());
    let place = |name: &str| {
        file.is_ours.then(|| names::parse(name)).flatten().unwrap_or_else(|| undotted(name))
    };
    let mut items = Vec::new();
    for (name, tensor) in file.tensors()? {
        items.push((place(&name), Item::Numbers(file.numbers(&name, tensor)?)));
    }
    let statics = file.statics().into_iter();
    items.extend(statics.map(|(name, text)| (place(name), Item::Text(text.into()))));
    let (root, bare) = (tree::Path::default(), place(&names::spell(&[])));
    let is_bare = |need: &Need| need.path == root && matches!(need.form, Form::Numbers { .. });
    let at = if Needs::of::<T>(&root).iter().any(is_bare) { &bare } else { &root };
    let items = with_lists(items, &Needs::of::<T>(at));
    assemble_stored(path, &[], items, at, file.predates_validation())
}

/// Makes one list of each group that has only texts, under the keys 0, 1, …, as a column of a table is
/// stored. The fields of a tuple struct look alike, so what is among the `needs` is left.
fn with_lists(items: Vec<(tree::Path, Item)>, needs: &[Need]) -> Vec<(tree::Path, Item)> {
    let paths = BTreeSet::from_iter(items.iter().map(|(path, _)| path.clone()));
    let (texts, mut rest): (Vec<_>, Vec<_>) = items
        .into_iter()
        .partition(|(path, item)| matches!(item, Item::Text(_)) && path.keys().len() > 1);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (path, item) in texts {
        let group = tree::Path::from_iter(path.keys().take(path.keys().len() - 1));
        groups.entry(group).or_default().push((path, item));
    }
    for (group, mut members) in groups {
        members.sort_by_cached_key(|(path, _)| path.name().parse::<usize>().ok());
        let under = paths.range(&group..).take_while(|path| path.starts_with(&group));
        let is_list = members.iter().enumerate().all(|(i, (path, _))| path.name() == i.to_string())
            && under.count() == members.len()
            && !needs.iter().any(|need| need.path == members[0].0);
        if is_list {
            let text = |(_, item)| if let Item::Text(text) = item { Some(text) } else { None };
            rest.push((group, Item::Texts(members.into_iter().filter_map(text).collect())));
        } else {
            rest.extend(members);
        }
    }
    rest
}

/// A value of any type, with the structure, the shapes and the units of `like`, and the file's numbers.
///
/// # Errors
/// As for [`read`], or if the file differs from `like` in a key, a shape, a variant or a static field;
/// or if its numbers break the invariant of a type in it, as a negative one does for a `Positive`.
pub fn read_like<T: Lower>(path: impl AsRef<Path>, like: &T) -> Result<T> {
    let (file, path) = (Stored::open(path.as_ref())?, path.as_ref());
    let (labels, (layout, _)) = (Labels::of(like), flatten(like));
    if file.is_ours {
        let statics = file.statics();
        let own = labels.statics.iter().map(|(place, text)| (names::spell(&place.keys), text));
        let own = Vec::from_iter(own);
        for (name, text) in &own {
            if let Some(found) = statics.get(name.as_str()).filter(|found| *found != text) {
                let (found, text) = (excerpt(found), excerpt(text));
                return Err(path.error(format!(
                    "`{name}` is {found}, but {text} in the value to read it like; only arrays are \
                     replaced, so the rest must be equal"
                )));
            }
        }
        same_names(path, statics.into_keys(), own.iter().map(|(name, _)| name))?;
    }
    let names = Vec::from_iter(labels.arrays.iter().map(|(place, _)| names::spell(&place.keys)));
    let tensors = file.tensors()?;
    same_names(path, tensors.keys().map(String::as_str), names.iter())?;
    let mut leaves = Vec::new();
    for ((name, (_, unit)), ty) in names.iter().zip(&labels.arrays).zip(&layout.types) {
        let (tensor, needed) = (tensors[name], &ty.shape[..]);
        let refuse = |problem| path.error(format!("`{name}`: {problem}"));
        if tensor.info.shape != needed {
            let found = &tensor.info.shape;
            return Err(refuse(format!("it has the shape {found:?}, but {needed:?} is needed")));
        }
        let numbers = file.numbers(name, tensor)?.converted(Some(ty.dtype), Some(unit));
        leaves.push(numbers.map_err(|misfit| refuse(misfit.problem))?.into_array().leaf);
    }
    // A value is validated as soon as it has taken its last array.
    let mut last = None;
    let leaves = leaves.into_iter().zip(&names).map(|(leaf, name)| {
        if is_valid_so_far() {
            last = Some(name);
        }
        leaf
    });
    let value = validating(file.predates_validation(), || layout.raise(leaves));
    value.map_err(|Invalid { type_name, problem }| {
        let place = last.map(|name| format!(" that holds `{name}`")).unwrap_or_default();
        path.error(format!("the `{type_name}`{place} is not valid: {problem}"))
    })
}

fn same_names<'n>(
    path: &Path,
    found: impl Iterator<Item = &'n str>,
    needed: impl Iterator<Item = &'n String>,
) -> Result<()> {
    let found = BTreeSet::from_iter(found);
    let needed = BTreeSet::from_iter(needed.map(String::as_str));
    let only = |own: &BTreeSet<&str>, other| {
        listed(&Vec::from_iter(own.difference(other).map(|name| undotted(name))))
    };
    match (needed.is_subset(&found), found.is_subset(&needed)) {
        (true, true) => Ok(()),
        (true, false) => {
            Err(path.error(format!("the value has no place for {}", only(&found, &needed))))
        }
        (false, true) => Err(path.error(format!("it lacks {}", only(&needed, &found)))),
        (false, false) => Err(path.error(format!(
            "it lacks {}, and the value has no place for {}",
            only(&needed, &found),
            only(&found, &needed)
        ))),
    }
}
