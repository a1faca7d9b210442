//! Columns of text, which keep to their rows when the batch is rearranged.
//!
//! A column is a `Vec<String>` with one text for each position of the batch, in row-major order.

use super::{DynArray, Entry, Other, Path, Tree};
use crate::array::Array;

impl Tree {
    fn column(&self, path: &Path) -> Option<&Vec<String>> {
        let texts = self.entries.get(path)?.as_other::<Vec<String>>()?;
        (!self.batch.is_empty() && texts.len() == self.batch.iter().product::<usize>())
            .then_some(texts)
    }

    /// [`each`](Self::each), for an `f` that only moves positions about, or pads them with zeros.
    #[track_caller]
    pub(super) fn moved(
        &self,
        operation: &'static str,
        batch: &[usize],
        f: &dyn Fn(&DynArray) -> DynArray,
    ) -> Self {
        let mut result = self.each(operation, batch, f);
        let columns =
            Vec::from_iter(self.keys().filter_map(|path| Some((path, self.column(path)?))));
        if !columns.is_empty() {
            let sources = Array::<i32>::from_leaf(f(&self.numbered()).leaf).to_vec();
            columns.into_iter().for_each(|(path, texts)| result.fill(path, texts, &sources));
        }
        result
    }

    /// The columns that all `trees` have, joined along an `axis` to make this tree's batch.
    #[track_caller]
    pub(super) fn join_columns(&mut self, axis: usize, trees: &[&Self]) {
        for path in trees[0].keys().filter(|path| Self::share_column(trees, path)) {
            let (mut texts, mut parts) = (Vec::new(), Vec::new());
            for tree in trees {
                parts.push(tree.numbered() + texts.len() as i32);
                texts.extend_from_slice(tree.column(path).expect("all have it"));
            }
            self.fill(
                path,
                &texts,
                &Array::<i32>::from_leaf(DynArray::joined(axis, &parts).leaf).to_vec(),
            );
        }
    }

    pub(super) fn share_column(trees: &[&Self], path: &Path) -> bool {
        trees.iter().all(|tree| tree.column(path).is_some())
    }

    /// The positions of the batch, counted from 1.
    fn numbered(&self) -> DynArray {
        let count: usize = self.batch.iter().product();
        Array::from_vec(&self.batch, (1..).take(count).collect::<Vec<i32>>()).into()
    }

    /// Puts at `path` the `texts` with these numbers, where 0 stands for an empty one.
    fn fill(&mut self, path: &Path, texts: &[String], sources: &[i32]) {
        let text = |&source: &i32| (source as usize).checked_sub(1).map(|i| texts[i].clone());
        let mut texts =
            Vec::from_iter(sources.iter().map(|source| text(source).unwrap_or_default()));
        let entry =
            if self.batch.is_empty() { Other::new(texts.remove(0)) } else { Other::new(texts) };
        self.entries.insert(path.clone(), Entry::Other(entry));
    }
}
