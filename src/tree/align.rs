//! Pairing the leaves of several trees by key, and bringing operands to one batch shape.

use super::launch::at_key;
use super::path::listed;
use super::{DynArray, DynOperand, Entry, Path, Tree, key_error};
use crate::array::check_size;
use crate::dynamic::{Term, ToTerm};
use crate::error::{fail, wrong_shape};
use crate::ir::{Shape, broadcast_shapes};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::iter::repeat_n;

/// What to do about a leaf that only some of the trees have.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Missing {
    /// It is an error, which lists all such keys.
    #[default]
    Refuse,
    /// Only the keys that every tree has are kept.
    Skip,
    /// This stands in for the leaf wherever it is missing. [`Missing::fill`] makes it.
    Fill(DynArray),
}

impl Missing {
    /// Fills with a number, or with an array that aligns with the batch shape.
    pub fn fill(value: impl DynOperand) -> Self {
        Self::Fill(value.term().array)
    }
}

/// What can stand beside a tree in an operation: a tree, a [`Batched`](super::Batched) struct, or any
/// [`DynOperand`]. This trait is sealed.
///
/// The batch shapes of trees broadcast, and leaves pair by key. An array aligns on the right with the
/// batch shape, and then spreads over the features of every leaf.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a tree, an array or a number")]
pub trait TreeOperand: ToSide {}
impl<T: ToSide> TreeOperand for T {}

/// An operand of a tree's operation.
pub struct Side<'t>(Kind<'t>);

enum Kind<'t> {
    Tree(Cow<'t, Tree>),
    Term(Term),
}

/// The sealed part of `TreeOperand`.
pub trait ToSide {
    /// The operand.
    #[track_caller]
    fn side(&self) -> Side<'_>;
}

impl From<Tree> for Side<'_> {
    fn from(tree: Tree) -> Self {
        Self(Kind::Tree(Cow::Owned(tree)))
    }
}

impl ToSide for Tree {
    fn side(&self) -> Side<'_> {
        Side(Kind::Tree(Cow::Borrowed(self)))
    }
}

impl ToSide for &Tree {
    fn side(&self) -> Side<'_> {
        (**self).side()
    }
}

impl<T: DynOperand> ToSide for T {
    fn side(&self) -> Side<'_> {
        Side(Kind::Term(Term::shared(self.term().array)))
    }
}

impl Side<'_> {
    pub(super) fn tree(&self) -> Option<&Tree> {
        if let Kind::Tree(tree) = &self.0 { Some(tree) } else { None }
    }

    fn batch(&self) -> &[usize] {
        match &self.0 {
            Kind::Tree(tree) => &tree.batch,
            Kind::Term(term) => term.array.shape(),
        }
    }

    /// What it has for the leaf at `path`.
    pub(super) fn at(&self, path: &Path) -> Term {
        match &self.0 {
            Kind::Tree(tree) => tree[path].term(),
            Kind::Term(term) => term.clone(),
        }
    }
}

impl Tree {
    /// This tree and `other`, with the same leaves and one batch shape, ready for any operation.
    ///
    /// ```
    /// use covector::tree;
    /// use covector::tree::Missing;
    ///
    /// let (a, b) = (tree! { "x": 1.0, "y": 2.0 }, tree! { "y": 20.0, "z": 30.0 });
    /// let (a, b) = a.align(&b, Missing::fill(0.0));
    /// assert_eq!((a - b).combined().to_string(), "[1, -18, -30]");
    /// ```
    #[track_caller]
    pub fn align(&self, other: &Self, missing: Missing) -> (Self, Self) {
        let missing = &missing;
        let side = |i| move || aligned("align", &[self, other], missing).remove(i);
        (Self::fused("align", &side(0)), Self::fused("align", &side(1)))
    }
}

/// `f` of what all the `sides` have for each leaf, with their batches and their features lined up.
#[track_caller]
pub(super) fn pointwise(
    operation: &'static str,
    sides: &[Side],
    f: &dyn Fn(&[Term]) -> DynArray,
) -> Tree {
    Tree::fused(operation, &|| {
        let trees: Vec<_> = sides.iter().filter_map(Side::tree).collect();
        let batch = common_batch(operation, &Vec::from_iter(sides.iter().map(Side::batch)));
        require_same(operation, &trees, &has_array);
        let mut entries = others(&trees);
        for (path, _) in trees[0].arrays() {
            let leaf = at_key(operation, path, || {
                let terms = sides.iter().map(|side| (side.at(path), side.batch().len()));
                f(&lined_up(terms.collect(), batch.len()))
            });
            entries.push((path.clone(), Entry::Array(leaf)));
        }
        Tree::expect(operation, &batch, entries)
    })
}

/// Terms with so many batch axes each, with axes added so that they broadcast as arrays do.
fn lined_up(terms: Vec<(Term, usize)>, batch: usize) -> Vec<Term> {
    let features = terms.iter().map(|(term, own)| term.array.ndim() - own).max().unwrap_or(0);
    let line_up = |(term, own): (Term, usize)| match term.array.ndim() {
        0 => term,
        _ => Term { array: spread(&term.array, own, [batch, features]), ..term },
    };
    terms.into_iter().map(line_up).collect()
}

/// An array with `own` batch axes, given axes of length 1 before those and before its features.
pub(super) fn spread(array: &DynArray, own: usize, [batch, features]: [usize; 2]) -> DynArray {
    let (own_batch, own_features) = array.shape().split_at(own);
    let padded = |axes: &[usize], rank| {
        Shape::from_iter(repeat_n(1, rank - axes.len()).chain(axes.to_vec()))
    };
    array.reshape([padded(own_batch, batch), padded(own_features, features)].concat())
}

/// The shape that batch shapes, and those of arrays beside them, broadcast to.
#[track_caller]
pub(super) fn common_batch(operation: &'static str, shapes: &[&[usize]]) -> Shape {
    let Some(batch) =
        shapes.iter().try_fold(Shape::new(), |all, next| broadcast_shapes(&all, next))
    else {
        let problem = "trees broadcast by their batch shapes, and an array aligns with the end of \
                       the batch shape, not with each leaf";
        wrong_shape(operation, shapes, problem)
    };
    check_size(operation, &batch);
    batch
}

/// The `trees`, with the same leaves and one batch shape.
#[track_caller]
pub(super) fn aligned(operation: &'static str, trees: &[&Tree], missing: &Missing) -> Vec<Tree> {
    let fill = if let Missing::Fill(fill) = missing { Some(fill) } else { None };
    let shapes = trees.iter().map(|tree| tree.batch_shape()).chain(fill.map(DynArray::shape));
    let batch = common_batch(operation, &Vec::from_iter(shapes));
    let mut trees: Vec<_> = trees.iter().map(|tree| tree.expand(&batch)).collect();
    match missing {
        Missing::Refuse => require_same(operation, &Vec::from_iter(&trees), &has_array),
        Missing::Skip => {
            let is_in = |tree: &Tree, (path, entry): (&Path, &Entry)| {
                tree.entries
                    .get(path)
                    .is_some_and(|own| own.as_array().is_some() == entry.as_array().is_some())
            };
            let shared =
                trees[0].iter().filter(|&entry| trees.iter().all(|tree| is_in(tree, entry)));
            let shared: Vec<_> = shared.map(|(path, _)| path.clone()).collect();
            for tree in &mut trees {
                tree.entries.retain(|path, _| shared.binary_search(path).is_ok());
            }
        }
        Missing::Fill(fill) => {
            let all = trees.iter().rev().flat_map(Tree::arrays);
            let all: BTreeMap<_, _> =
                all.map(|(path, like)| (path.clone(), like.clone())).collect();
            let fill = Term::shared(fill.clone());
            for tree in &mut trees {
                let absent =
                    all.iter().filter(|(path, _)| !has_array(tree, path)).map(|(path, like)| {
                        let leaf = at_key(operation, path, || stand_in(&fill, like, batch.len()));
                        (path.clone(), Entry::Array(leaf))
                    });
                *tree = Tree::expect(
                    operation,
                    &batch,
                    tree.clone().into_iter().chain(absent).collect(),
                );
            }
        }
    }
    trees
}

/// `fill`, in the shape of a leaf with so many `batch` axes, and ready to be combined with it.
pub(super) fn stand_in(fill: &Term, like: &DynArray, batch: usize) -> DynArray {
    let fill = fill.beside(like);
    match fill.ndim() {
        0 => fill.broadcast(like.shape()),
        own => spread(&fill, own, [batch, like.ndim() - batch]).broadcast(like.shape()),
    }
}

pub(super) fn has_array(tree: &Tree, path: &Path) -> bool {
    tree.entries.get(path).is_some_and(|entry| entry.as_array().is_some())
}

/// The entries that are not arrays. Where the trees differ, the first has its way.
pub(super) fn others(trees: &[&Tree]) -> Vec<(Path, Entry)> {
    let all: BTreeMap<_, _> = trees.iter().rev().flat_map(|tree| tree.others()).collect();
    all.into_iter().map(|(path, entry)| (path.clone(), entry.clone())).collect()
}

/// Fails, listing the keys, unless each path that `counts` in one tree does so in all.
#[track_caller]
pub(super) fn require_same(
    operation: &'static str,
    trees: &[&Tree],
    counts: &dyn Fn(&Tree, &Path) -> bool,
) {
    for (number, &tree) in trees.iter().enumerate().skip(1) {
        let lacks = |tree: &Tree, other: &'_ Tree| -> Vec<Path> {
            let paths =
                other.entries.keys().filter(|path| counts(other, path) && !counts(tree, path));
            paths.cloned().collect()
        };
        let lacking = [lacks(trees[0], tree), lacks(tree, trees[0])];
        let sides = match trees.len() {
            2 => ["on the left".into(), "on the right".into()],
            _ => ["from tree 0".into(), format!("from tree {number}")],
        };
        let clauses = lacking.iter().zip(sides).filter(|(paths, _)| !paths.is_empty());
        let clauses = clauses.map(|(paths, side): (_, String)| {
            format!(
                "{} {} missing {side}",
                listed(paths),
                if paths.len() == 1 { "is" } else { "are" }
            )
        });
        let clauses = Vec::from_iter(clauses).join(", and ");
        if !clauses.is_empty() {
            let is_whole = |path| {
                trees[0]
                    .entry(path)
                    .and_then(Entry::as_array)
                    .is_some_and(|x| !x.dtype().is_float())
            };
            let remedy = match lacking[0].is_empty() && lacking[1].iter().all(is_whole) {
                true => ". If that is a gradient, which has only floats, `retract` steps by it",
                false => "",
            };
            let problem = format!(
                "needs trees with the same keys: {clauses}; `align` them with `Missing::Skip` to keep \
                 only the keys in both, or with `Missing::fill`{remedy}"
            );
            fail(key_error(operation, lacking.iter().flatten(), problem));
        }
    }
}
