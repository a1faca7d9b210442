//! Keyed groups of arrays that share leading batch axes, as in TensorDict.
//!
//! A [`Tree`] serves where the keys come from a file or a model. Its leaves are [`DynArray`]s, whose
//! element types and units are known at run time. Where the keys are known as the program compiles,
//! a struct is checked earlier, and [`Record`] converts between the two.

mod align;
mod batch;
mod batched;
mod convert;
mod derivative;
mod entry;
mod in_place;
mod join;
mod keyed;
mod keys;
mod launch;
mod map;
mod needs;
mod operators;
mod path;
mod pointwise;
mod print;
mod record;
mod reduce;
mod texts;

pub use crate::dynamic::{DynArray, DynOperand};
pub use align::{Missing, TreeOperand};
pub use batched::Batched;
pub(crate) use convert::entries_of;
pub use convert::{FromTree, ToTree};
pub use covector_derive::Record;
pub use entry::{Entry, Other};
pub use keyed::Keyed;
pub use map::Mapped;
pub(crate) use needs::{Form, Need, Needs};
pub(crate) use path::listed;
pub use path::{IntoPath, Path};
pub use record::Record;

/// What the macros' output uses. It is not part of the public API.
#[doc(hidden)]
pub mod __private {
    pub use super::align::{Side, ToSide};
    pub use super::convert::Entries;
    pub use super::needs::Needs;
    pub use super::record::Fields;
}

use crate::array::check_size;
use crate::error::{Error, Result, or_fail, user_site};
use crate::ir::Shape;
use std::collections::BTreeMap;

/// Arrays under nested keys, whose shapes all start with one batch shape.
///
/// The axes of a leaf after those are its *features*. Entries that are not arrays ride along, but
/// a `Vec<String>` with a text for each position of the batch is indexed and joined with it. A
/// clone shares the arrays. Each operation runs as one program, whatever the number of leaves.
///
/// Mistakes in keys given to a method return an error. Other mistakes panic at the caller's line, as
/// with an [`Array`](crate::Array), and [`checked`](crate::checked) returns them as errors.
///
/// ```
/// use covector::units::*;
/// use covector::{Array, tree};
///
/// let grid = tree! { [3, 4];
///     "pressure": Array::full([3, 4], 1e5) * PASCAL,
///     "wind": { "velocity": Array::full([3, 4, 2], 5.0) * M / S },
///     "source": "buoy 7",
/// };
/// let weighted = (&grid * Array::from([0.1, 0.2, 0.3, 0.4])).sum_axes([-1]);
/// let velocity: Velocity = weighted.index(0).get("wind.velocity")?;
/// assert_eq!(velocity.to_string(), "[5, 5] m/s");
/// # Ok::<(), covector::Error>(())
/// ```
#[derive(Clone, Default, PartialEq)]
pub struct Tree {
    batch: Shape,
    /// No path is empty, or starts with another. A group exists only through its entries.
    entries: BTreeMap<Path, Entry>,
}

/// A [`Tree`](crate::Tree) from keys and values, after an optional batch shape and a `;`.
///
/// A value is anything that is [`ToTree`](crate::tree::ToTree), or a group in braces. A key is a
/// string literal, or any [path](crate::tree::IntoPath) in brackets. It panics where
/// [`Tree::from_entries`](crate::Tree::from_entries) would fail, which also serves for more than some
/// hundred entries, where the compiler's limit on recursion stops this.
///
/// ```
/// use covector::{Array, tree};
///
/// let layer = 3.to_string();
/// let model = tree! { [2]; "bias": Array::from([1.0, 2.0]), (layer): { "name": "head" } };
/// assert!(model.contains("3.name"));
/// ```
#[macro_export]
macro_rules! tree {
    (@key ($key:expr)) => { $key };
    (@key $key:expr) => { $key };
    (@put $entries:ident $(,)?) => {};
    (@put $entries:ident $key:tt: { $($group:tt)* } $(, $($rest:tt)*)?) => {
        $entries.put($crate::tree!(@key $key), &$crate::tree!($($group)*));
        $crate::tree!(@put $entries $($($rest)*)?);
    };
    (@put $entries:ident $key:tt: $value:expr $(, $($rest:tt)*)?) => {
        $entries.put($crate::tree!(@key $key), &$value);
        $crate::tree!(@put $entries $($($rest)*)?);
    };
    ($batch:tt; $($list:tt)*) => {{
        #[allow(unused_mut)]
        let mut entries = $crate::tree::__private::Entries::default();
        $crate::tree!(@put entries $($list)*);
        entries.into_tree(&$batch)
    }};
    ($($list:tt)*) => { $crate::tree!([]; $($list)*) };
}

impl Tree {
    /// The most keys in a path.
    pub const MOST_DEPTH: usize = 64;

    /// An empty tree with this batch shape.
    #[track_caller]
    pub fn new(batch: impl AsRef<[usize]>) -> Self {
        check_size("Tree::new", batch.as_ref());
        Self { batch: batch.as_ref().into(), entries: BTreeMap::new() }
    }

    /// A tree of these paths and values.
    ///
    /// # Errors
    /// If a path comes twice, lies under another, or is deeper than [`MOST_DEPTH`](Self::MOST_DEPTH),
    /// or if an array's shape does not start with `batch`.
    #[track_caller]
    pub fn from_entries<P: IntoPath, V: ToTree>(
        batch: impl AsRef<[usize]>,
        entries: impl IntoIterator<Item = (P, V)>,
    ) -> Result<Self> {
        let mut all = convert::Entries::default();
        entries.into_iter().for_each(|(path, value)| all.put(path, &value));
        Self::assemble("from_entries", batch.as_ref(), all.into_vec())
    }

    /// The lengths of the axes that all arrays start with.
    pub fn batch_shape(&self) -> &[usize] {
        &self.batch
    }

    /// The same entries, with more or fewer of their leading axes as the batch.
    ///
    /// # Errors
    /// If an array's shape does not start with `batch`.
    #[track_caller]
    pub fn with_batch(&self, batch: impl AsRef<[usize]>) -> Result<Self> {
        Self::assemble("with_batch", batch.as_ref(), self.clone().into_iter().collect())
    }

    /// The number of entries at every depth, not counting groups.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Every entry, in the order of the paths.
    pub fn iter(&self) -> std::collections::btree_map::Iter<'_, Path, Entry> {
        self.entries.iter()
    }

    /// The path of every entry, in order.
    pub fn keys(&self) -> impl Iterator<Item = &Path> {
        self.entries.keys()
    }

    /// The entries that are arrays, in the order of the paths.
    pub fn arrays(&self) -> impl Iterator<Item = (&Path, &DynArray)> {
        self.iter().filter_map(|(path, entry)| Some((path, entry.as_array()?)))
    }

    /// The entries that are not arrays.
    fn others(&self) -> impl Iterator<Item = (&Path, &Entry)> {
        self.iter().filter(|(_, entry)| entry.as_array().is_none())
    }

    /// Checks everything that a tree promises of its entries.
    #[track_caller]
    fn assemble(
        operation: &'static str,
        batch: &[usize],
        mut entries: Vec<(Path, Entry)>,
    ) -> Result<Self> {
        let empty = Self::new(batch);
        for (path, entry) in &entries {
            empty.admit(operation, path, entry)?;
        }
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        if let Some([(first, _), (second, _)]) =
            entries.array_windows().find(|[a, b]| b.0.starts_with(&a.0))
        {
            return Err(collision(operation, first, second));
        }
        Ok(Self { entries: entries.into_iter().collect(), ..empty })
    }

    /// [`assemble`](Self::assemble), for an operator.
    #[track_caller]
    fn expect(operation: &'static str, batch: &[usize], entries: Vec<(Path, Entry)>) -> Self {
        or_fail(Self::assemble(operation, batch, entries))
    }

    /// Checks what does not depend on the other entries.
    #[track_caller]
    fn admit(&self, operation: &'static str, path: &Path, entry: &Entry) -> Result<()> {
        let (depth, most, batch) = (path.keys().len(), Self::MOST_DEPTH, &self.batch);
        let problem = match entry.as_array().map(DynArray::shape) {
            _ if depth == 0 => "needs a key for each entry".into(),
            _ if depth > most => {
                format!("cannot nest {} {depth} keys deep; the limit is {most}", path.quoted())
            }
            Some(shape) if !shape.starts_with(batch) => format!(
                "cannot put {} in a tree: its shape {shape:?} does not start with the batch shape \
                 {batch:?}",
                path.quoted()
            ),
            _ => return Ok(()),
        };
        Err(key_error(operation, [path], problem))
    }
}

/// An error that is about these `paths`, which the `problem` names.
#[track_caller]
fn key_error<'p>(
    operation: &'static str,
    paths: impl IntoIterator<Item = &'p Path>,
    problem: String,
) -> Error {
    let keys = paths.into_iter().map(Path::to_string).collect();
    Error::Keys { operation, keys, problem, at: user_site() }
}

/// `inner` is `outer`, or lies under it.
#[track_caller]
fn collision(operation: &'static str, outer: &Path, inner: &Path) -> Error {
    let problem = match outer == inner {
        true => format!("would have two entries at {}", outer.quoted()),
        false => format!(
            "would have {} both as an entry and as the group of {}",
            outer.quoted(),
            inner.quoted()
        ),
    };
    key_error(operation, [outer, inner], problem)
}

impl IntoIterator for Tree {
    type Item = (Path, Entry);
    type IntoIter = std::collections::btree_map::IntoIter<Path, Entry>;
    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_iter()
    }
}

impl<'t> IntoIterator for &'t Tree {
    type Item = (&'t Path, &'t Entry);
    type IntoIter = std::collections::btree_map::Iter<'t, Path, Entry>;
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
