//! NumPy's `.npz` archives, which hold named arrays and no units.
//!
//! A dot in a name parts the keys of a [`Tree`](crate::Tree), and a complex array is the group of
//! `re` and `im`.
//!
//! ```
//! use covector::io::npz;
//! use covector::{Array, Tree, tree};
//!
//! let path = std::env::temp_dir().join("covector-layer.npz");
//! npz::write(&path, &tree! { "layer": { "bias": Array::from([0.5, 2.0]) }, "name": "head" })?;
//! let read: Tree = npz::read(&path)?;
//! assert_eq!(read["layer.bias"].to_vec(), [0.5, 2.0]);
//! # Ok::<(), covector::Error>(())
//! ```

use super::contents::{Item, about, assemble, dotted, items_of, undotted};
use super::file::{Input, Refusal, Staged};
use super::numpy::{self, Failure, Member};
use crate::error::Result;
use crate::tree::{self, Form, FromTree, Needs, ToTree};
use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, Read, Seek};
use std::path::Path;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

pub use super::contents::Unreadable;

const MOST_ARRAYS: usize = 100_000;
/// The most bytes by which the arrays may exceed their archive.
const MOST_EXPANSION: u64 = 4 << 30;

/// The arrays of an archive, compressed or not, as a [`Tree`](crate::Tree) with no batch axes or as a
/// [`Record`](crate::tree::Record).
///
/// A member that cannot be read, such as a pickled object, is an [`Unreadable`] in a tree. A record
/// passes over it, unless it has a field for it.
///
/// # Errors
/// If the file is missing or damaged, has over 100,000 arrays or expands by over 4 GiB; if its names are
/// not the fields of `T`; or if a field has a unit or cannot hold its elements.
pub fn read<T: FromTree>(path: impl AsRef<Path>) -> Result<T> {
    let (input, path) = (Input::open(path.as_ref())?, path.as_ref());
    let damaged = |error| path.error(format!("it is not a whole `.npz` archive: {error}"));
    let mut archive = ZipArchive::new(input.reader()).map_err(damaged)?;
    admit(&archive, input.len).map_err(|problem| path.error(problem))?;
    let root = tree::Path::default();
    let (needs, mut items) = (Needs::of::<T>(&root), Vec::new());
    for position in 0..archive.len() {
        let mut member = archive.by_index(position).map_err(damaged)?;
        let (name, len) = (member.name().map_err(damaged)?.into_owned(), member.size());
        if member.is_dir() && len == 0 {
            continue;
        }
        let at = name.strip_suffix(".npy").map_or_else(|| [&name].into_iter().collect(), undotted);
        let refuse = |problem: &dyn Display| path.error(about(&at, problem));
        let problem = match numpy::read(&mut member, len, &at) {
            Ok(read) => {
                items.extend(read);
                continue;
            }
            Err(Failure::Other(problem)) => return Err(refuse(&problem)),
            Err(Failure::Unsupported(problem)) => problem,
        };
        // The checksum at its end tells a member of another kind from a damaged one.
        drop(member);
        let mut whole = archive.by_index(position).map_err(damaged)?.take(len.saturating_add(1));
        io::copy(&mut whole, &mut io::sink()).map_err(|error| refuse(&error))?;
        if needs.iter().any(|need| need.path.starts_with(&at)) {
            return Err(refuse(&problem));
        } else if needs
            .iter()
            .any(|need| matches!(need.form, Form::Group) && at.starts_with(&need.path))
        {
            items.push((at, Item::Unreadable(Unreadable(problem))));
        }
    }
    assemble(path, &[], items, &root)
}

/// Checks what the archive's directory says, before anything is expanded.
fn admit(archive: &ZipArchive<impl Read + Seek>, len: u64) -> Result<(), String> {
    if archive.has_duplicate_names() {
        return Err("it has two arrays of one name".into());
    }
    let sizes = (0..archive.len()).filter_map(|position| archive.by_index_data(position).ok());
    within_limits(
        archive.len(),
        sizes.map(|member| member.size()).fold(0, u64::saturating_add),
        len,
    )
}

fn within_limits(arrays: usize, expanded: u64, len: u64) -> Result<(), String> {
    if arrays > MOST_ARRAYS {
        Err(format!("it has {arrays} arrays, and the limit is {MOST_ARRAYS}"))
    } else if expanded.saturating_sub(len) > MOST_EXPANSION {
        Err(format!(
            "it expands to {expanded} bytes, and the limit is 4 GiB more than its own size; save it \
             without compression"
        ))
    } else {
        Ok(())
    }
}

/// Writes the arrays and the text of a [`Tree`](crate::Tree) or a [`Record`](crate::tree::Record), as
/// `numpy.savez` does.
///
/// # Errors
/// If the file cannot be written or would pass a limit of [`read`], or if an entry has a unit or is
/// neither an array nor text.
#[track_caller]
pub fn write(path: impl AsRef<Path>, arrays: &impl ToTree) -> Result<()> {
    write_with(path.as_ref(), arrays, CompressionMethod::Stored)
}

/// The same, as `numpy.savez_compressed` does.
///
/// # Errors
/// As for [`write()`].
#[track_caller]
pub fn write_compressed(path: impl AsRef<Path>, arrays: &impl ToTree) -> Result<()> {
    write_with(path.as_ref(), arrays, CompressionMethod::Deflated)
}

#[track_caller]
fn write_with(path: &Path, arrays: &impl ToTree, method: CompressionMethod) -> Result<()> {
    let members = Member::all(items_of(path, arrays)?).map_err(|problem| path.error(problem))?;
    if members.iter().any(|(at, _)| at.keys().len() == 0) {
        return Err(path.error("each array needs a name; put it in a tree, or use `npy::write`"));
    }
    let staged = Staged::new(path.into(), |file| {
        let (mut archive, mut names) = (ZipWriter::new(&mut *file), BTreeSet::new());
        for (at, member) in &members {
            if !names.insert(dotted(at)) {
                return Err(io::Error::other(about(at, "another array would have the same name")));
            }
            let options = SimpleFileOptions::default().compression_method(method);
            archive
                .start_file(dotted(at) + ".npy", options.large_file(member.size() >= 1 << 31))?;
            member.write(&mut archive)?;
        }
        archive.finish()?;
        let expanded = members.iter().map(|(_, member)| member.size()).sum();
        within_limits(members.len(), expanded, file.stream_position()?).map_err(io::Error::other)
    });
    staged?.commit()
}
