//! Joining trees along a batch axis, cutting one up, and joining the leaves of one.

use super::align::require_same;
use super::launch::at_key;
use super::{DynArray, Entry, Path, Tree, key_error};
use crate::array::AxisIndex;
use crate::error::{fail, or_fail, wrong_argument, wrong_shape};
use ndarray::SliceInfoElem;
use std::iter::repeat_n;

impl Tree {
    /// Joins trees along a batch axis that they have.
    ///
    /// They must have the same keys, and equal entries where those are not arrays. Each leaf gets the
    /// unit that it has in the first.
    #[track_caller]
    pub fn concat<'t>(axis: impl AxisIndex, trees: impl IntoIterator<Item = &'t Self>) -> Self {
        let trees = Vec::from_iter(trees);
        let axis = first("concat", &trees).batch_axis("concat", axis);
        Self::fused("concat", &|| Self::joined("concat", axis, &trees))
    }

    /// Joins trees of one batch shape along a new batch axis, as [`concat`](Self::concat) does.
    #[track_caller]
    pub fn stack<'t>(axis: impl AxisIndex, trees: impl IntoIterator<Item = &'t Self>) -> Self {
        let trees = Vec::from_iter(trees);
        let (batch, axis) = (&first("stack", &trees).batch, trees[0].new_axis("stack", axis));
        if let Some(other) = trees.iter().find(|tree| tree.batch != *batch) {
            wrong_shape("stack", &[batch, &other.batch], "the batch shapes must be equal");
        }
        Self::fused("stack", &|| {
            let rows = Vec::from_iter(trees.iter().map(|tree| tree.insert_axis(axis as isize)));
            Self::joined("stack", axis, &Vec::from_iter(&rows))
        })
    }

    /// Cuts a batch axis into parts of these `lengths`, which add up to its own. A single length that
    /// is less is repeated, and the last part has what is left.
    #[track_caller]
    pub fn split(&self, axis: impl AxisIndex, lengths: impl AsRef<[usize]>) -> Vec<Self> {
        let axis = self.batch_axis("split", axis);
        let total = self.batch[axis];
        let lengths: Vec<_> = match *lengths.as_ref() {
            [each] if each > 0 && total > 0 => {
                (0..total).step_by(each).map(|start| each.min(total - start)).collect()
            }
            ref all
                if all.iter().try_fold(0, |sum: usize, &n| sum.checked_add(n)) == Some(total) =>
            {
                all.to_vec()
            }
            ref all => wrong_shape(
                "split",
                &[&self.batch],
                format!("{all:?} does not add up to axis {axis}"),
            ),
        };
        let (mut parts, mut start) = (Vec::new(), 0);
        for length in lengths {
            let whole = repeat_n(SliceInfoElem::from(..), axis);
            parts.push(self.slice(Vec::from_iter(whole.chain([(start..start + length).into()]))));
            start += length;
        }
        parts
    }

    /// All leaves as one array: the batch axes, then one axis for their features in the order of the
    /// keys. Its reductions are those of the whole tree: `losses.combined().sum()`.
    ///
    /// # Panics
    /// If there are no leaves, or they differ in dimension. They get the unit of the first.
    #[track_caller]
    pub fn combined(&self) -> DynArray {
        let Some((name, like)) = self.arrays().next() else {
            wrong_argument("combined", "needs a tree with at least one array")
        };
        let rank = self.batch.len();
        for (path, leaf) in self.arrays().filter(|(_, leaf)| leaf.unit != like.unit) {
            if let Err(cause) = leaf.unit.factor_to(&like.unit) {
                let cause = cause.to_string();
                let problem = format!(
                    "needs leaves of one dimension, but {} is unlike {}: {}; divide each by a scale first",
                    path.quoted(),
                    name.quoted(),
                    cause.rsplit_once(" (at ").map_or(&*cause, |(cause, _)| cause),
                );
                fail(key_error("combined", [name, path], problem));
            }
        }
        let row = |leaf: &DynArray| {
            leaf.reshape([&self.batch[..], &[leaf.shape()[rank..].iter().product()]].concat())
        };
        let whole = Self::fused("combined", &|| {
            let leaf =
                DynArray::joined(rank, &Vec::from_iter(self.arrays().map(|(_, leaf)| row(leaf))));
            or_fail(Self::from_entries([], [("all leaves", leaf)]))
        });
        whole["all leaves"].clone()
    }

    fn joined(operation: &'static str, axis: usize, trees: &[&Self]) -> Self {
        let mut batch = trees[0].batch.clone();
        for Self { batch: other, .. } in &trees[1..] {
            if other.len() != batch.len()
                || (0..batch.len()).any(|a| a != axis && other[a] != batch[a])
            {
                let problem = format!("the batch shapes may differ only along axis {axis}");
                wrong_shape(operation, &[&trees[0].batch, other], problem);
            }
            batch[axis] = batch[axis].saturating_add(other[axis]);
        }
        require_same(operation, trees, &|tree, path| tree.entries.contains_key(path));
        let join = |path: &Path| (path.clone(), joined_entry(operation, axis, path, trees));
        let paths = trees[0].keys().filter(|path| !Self::share_column(trees, path));
        let mut whole = Self::expect(operation, &batch, paths.map(join).collect());
        whole.join_columns(axis, trees);
        whole
    }
}

fn joined_entry(operation: &'static str, axis: usize, path: &Path, trees: &[&Tree]) -> Entry {
    let (own, entries) = (&trees[0].entries[path], trees.iter().map(|tree| &tree.entries[path]));
    if let Some(parts) =
        entries.clone().map(|entry| entry.as_array().cloned()).collect::<Option<Vec<_>>>()
    {
        return Entry::Array(at_key(operation, path, || DynArray::joined(axis, &parts)));
    }
    if let Some(number) = entries.clone().skip(1).position(|entry| !entry.is_same_other(own)) {
        let problem = format!(
            "cannot keep {}, which is not an array and differs between trees 0 and {}; `exclude` it",
            path.quoted(),
            number + 1
        );
        fail(key_error(operation, [path], problem));
    }
    own.clone()
}

#[track_caller]
fn first<'t>(operation: &'static str, trees: &[&'t Tree]) -> &'t Tree {
    match trees.first() {
        Some(tree) => tree,
        None => wrong_argument(operation, "needs at least one tree"),
    }
}
