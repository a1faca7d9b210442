//! The user's function on each leaf, of one tree or of several.

use super::align::{aligned, others, spread};
use super::launch::at_key;
use super::{DynArray, DynOperand, Entry, Missing, Path, Tree};
use crate::error::{blaming, user_site, wrong_argument};

/// What a mapped function returns: any [`DynOperand`], or an `Option` of one, where `None` drops the
/// leaf. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "a mapped function cannot return `{Self}`",
    note = "return an array, or an `Option` of one to drop some leaves"
)]
pub trait Mapped: ToLeaf {}
impl<T: ToLeaf> Mapped for T {}

pub trait ToLeaf {
    fn to_leaf(self) -> Option<DynArray>;
}

impl<T: DynOperand> ToLeaf for T {
    fn to_leaf(self) -> Option<DynArray> {
        Some(self.term().array)
    }
}

impl<T: DynOperand> ToLeaf for Option<T> {
    fn to_leaf(self) -> Option<DynArray> {
        self.and_then(T::to_leaf)
    }
}

impl Tree {
    /// `f` of each leaf. Its results must keep the batch shape, and other entries ride along.
    ///
    /// All the calls are traced, and then run as one program.
    ///
    /// ```
    /// use covector::{Array, tree};
    ///
    /// let mixed = tree! { "weights": Array::from([1.0, 4.0]), "steps": 7 };
    /// let roots = mixed.map(|x| x.is::<f64>().then(|| x.sqrt()));
    /// assert_eq!((roots.len(), roots["weights"].to_string()), (1, "[1, 2]".into()));
    /// ```
    #[track_caller]
    #[must_use]
    pub fn map<R: Mapped>(&self, mut f: impl FnMut(&DynArray) -> R) -> Self {
        self.mapped("map", &self.batch, &mut |_, x| f(x).to_leaf())
    }

    /// A [`map`](Self::map) that also gives `f` each leaf's path.
    #[track_caller]
    #[must_use]
    pub fn map_with_path<R: Mapped>(&self, mut f: impl FnMut(&Path, &DynArray) -> R) -> Self {
        self.mapped("map_with_path", &self.batch, &mut |path, x| f(path, x).to_leaf())
    }

    /// A [`map_with_path`](Self::map_with_path) whose results have another `batch` shape.
    #[track_caller]
    #[must_use]
    pub fn map_to_batch<R: Mapped>(
        &self,
        batch: impl AsRef<[usize]>,
        mut f: impl FnMut(&Path, &DynArray) -> R,
    ) -> Self {
        self.mapped("map_to_batch", batch.as_ref(), &mut |path, x| f(path, x).to_leaf())
    }

    /// `f` of each leaf and the one of `other` at its path, both expanded to their common batch shape.
    ///
    /// If one has fewer feature axes, it gets axes of length 1 after the batch axes, so that the two
    /// broadcast as they do in the operators of trees.
    #[track_caller]
    #[must_use]
    pub fn zip_with<R: Mapped>(
        &self,
        other: &Self,
        missing: Missing,
        mut f: impl FnMut(&DynArray, &DynArray) -> R,
    ) -> Self {
        Self::zipped("zip_with", &[self, other], &missing, &mut |_, x| f(&x[0], &x[1]).to_leaf())
    }

    /// A [`zip_with`](Self::zip_with) of any number of trees, which also gives `f` each path.
    #[track_caller]
    #[must_use]
    pub fn zip_all<'t, R: Mapped>(
        trees: impl IntoIterator<Item = &'t Self>,
        missing: Missing,
        mut f: impl FnMut(&Path, &[DynArray]) -> R,
    ) -> Self {
        Self::zipped("zip_all", &Vec::from_iter(trees), &missing, &mut |path, x| {
            f(path, x).to_leaf()
        })
    }

    #[track_caller]
    fn mapped(
        &self,
        operation: &'static str,
        batch: &[usize],
        f: &mut dyn FnMut(&Path, &DynArray) -> Option<DynArray>,
    ) -> Self {
        let site = user_site();
        Self::fused_once(operation, Box::new(|| self.filtered(operation, site, batch, f)))
    }

    #[track_caller]
    fn zipped(operation: &'static str, trees: &[&Self], missing: &Missing, f: &mut Zipper) -> Self {
        if trees.is_empty() {
            wrong_argument(operation, "needs at least one tree");
        }
        let site = user_site();
        let zip = || {
            let trees = blaming(site, || aligned(operation, trees, missing));
            let mut entries = others(&Vec::from_iter(&trees));
            for (path, _) in trees[0].arrays() {
                let (batch, leaves) = (trees[0].batch.len(), trees.iter().map(|tree| &tree[path]));
                let features = leaves.clone().map(DynArray::ndim).max().unwrap_or(0) - batch;
                let line_up = |x: &DynArray| {
                    if batch == 0 { x.clone() } else { spread(x, batch, [batch, features]) }
                };
                let leaves: Vec<_> = leaves.map(line_up).collect();
                let leaf = at_key(operation, path, || f(path, &leaves));
                entries.extend(leaf.map(|leaf| (path.clone(), Entry::Array(leaf))));
            }
            blaming(site, || Self::expect(operation, &trees[0].batch, entries))
        };
        Self::fused_once(operation, Box::new(zip))
    }
}

type Zipper<'f> = dyn FnMut(&Path, &[DynArray]) -> Option<DynArray> + 'f;
