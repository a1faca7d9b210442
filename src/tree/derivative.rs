//! A tree under the transforms.
//!
//! Its metadata has each leaf's features but no batch shape, which is whatever the arrays have before
//! those. So the axis that `vmap` or a loop removes or adds is a batch axis, and so are the axes of
//! the output in a row of a Jacobian, with no help from those transforms. Only a loop along a feature
//! axis must say so, through [`feature_rank`].

use super::align::require_same;
use super::{DynArray, Entry, Keyed, Other, Path, Tree, key_error};
use crate::array::Array;
use crate::dynamic::outline;
use crate::error::{fail, user_site};
use crate::hi::{Cotangent, HiType, Labels, Linear, Lower, Scalar, feature_rank};
use crate::ir::{Shape, Type};
use crate::run::Leaf;
use crate::transform::Pullback;
use crate::unit::RuntimeUnit;
use std::fmt::{self, Debug, Formatter};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// A tree without its numbers.
#[derive(Clone, PartialEq, Eq)]
pub struct Outline {
    entries: Arc<[(Path, Kind)]>,
    /// The batch shape, if there is no array to tell it.
    batch: Option<Shape>,
}

#[derive(PartialEq, Eq)]
enum Kind {
    Array { features: Type, unit: RuntimeUnit },
    Other(Other),
}

/// A compiled function hashes its argument on every call, and then compares it in full anyway.
impl Hash for Outline {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.entries.len(), self.entries.first().map(|(path, _)| path)).hash(state);
    }
}

impl Debug for Outline {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let describe = |(path, kind): &(Path, Kind)| match kind {
            Kind::Array { features, unit } => {
                format!("{}: {}", path.quoted(), outline(features, unit))
            }
            Kind::Other(other) => format!("{}: {other:?}", path.quoted()),
        };
        write!(f, "{{{}}}", Vec::from_iter(self.entries.iter().map(describe)).join(", "))?;
        self.batch.iter().try_for_each(|batch| write!(f, " in a batch of {batch:?}"))
    }
}

impl Lower for Tree {
    type Meta = Outline;

    fn lower(&self, leaves: &mut Vec<Leaf>) -> Outline {
        let entries = self.iter().map(|(path, entry)| {
            let kind = match entry {
                Entry::Array(array) => {
                    let features = Type::new(array.dtype(), &array.shape()[self.batch.len()..]);
                    Kind::Array { features, unit: array.lower(leaves) }
                }
                Entry::Other(other) => Kind::Other(other.clone()),
            };
            (path.clone(), kind)
        });
        let batch = self.arrays().next().is_none().then(|| self.batch.clone());
        Outline { entries: entries.collect(), batch }
    }

    fn raise(outline: &Outline, leaves: &mut impl Iterator<Item = Leaf>) -> Self {
        outline.around(leaves)
    }

    fn label_leaves(&self, labels: &mut Labels) {
        for (path, entry) in self {
            labels.path(&Vec::from_iter(path.keys()), &|labels| match entry {
                Entry::Array(array) => labels
                    .with_features(array.ndim() - self.batch.len(), &|labels| {
                        array.label_leaves(labels)
                    }),
                Entry::Other(other) => match (other.get::<String>(), other.get::<Vec<String>>()) {
                    (Some(text), _) => text.label_leaves(labels),
                    (_, Some(texts)) => texts.label_leaves(labels),
                    _ => labels.fixed(other),
                },
            });
        }
    }
}

impl Outline {
    fn around(&self, leaves: &mut dyn Iterator<Item = Leaf>) -> Tree {
        let mut batch = self.batch.clone();
        let entries = self.entries.iter().map(|(path, kind)| {
            let entry = match kind {
                Kind::Array { features, unit } => {
                    let array = DynArray::raise(unit, &mut &mut *leaves);
                    let features = feature_rank(features.shape.len(), array.ndim());
                    let own = &array.shape()[..array.ndim().saturating_sub(features)];
                    let batch = batch.get_or_insert_with(|| own.into());
                    batch.truncate(batch.iter().zip(own).take_while(|(a, b)| a == b).count());
                    Entry::Array(array)
                }
                Kind::Other(other) => Entry::Other(other.clone()),
            };
            (path.clone(), entry)
        });
        Tree { entries: entries.collect(), batch: batch.unwrap_or_default() }
    }
}

fn has_floats(tree: &Tree, path: &Path) -> bool {
    tree.entries.get(path).and_then(Entry::as_array).is_some_and(|array| array.dtype().is_float())
}

/// A step is a tree of the leaves that hold floats, with the entries that are not arrays. Its leaves
/// pair by key, and may be in any units that convert. Nothing broadcasts.
impl HiType for Tree {
    type Tangent = Self;

    fn retract(&self, step: &Self) -> Self {
        self.stepped("retract", step, &|own, step| Some(own.retract(step)), &|own| {
            Some(own.clone())
        })
    }

    fn local(&self, other: &Self) -> Self {
        self.stepped("local", other, &|own, other| Some(own.local(other)), &|_| None)
    }
}

impl Tree {
    /// `moved` of each leaf of floats and its partner in `other`, and `fixed` of each other leaf.
    #[track_caller]
    fn stepped(
        &self,
        operation: &'static str,
        other: &Self,
        moved: &dyn Fn(&DynArray, &DynArray) -> Option<DynArray>,
        fixed: &dyn Fn(&DynArray) -> Option<DynArray>,
    ) -> Self {
        Self::fused(operation, &|| {
            // Integers will do for a step, where there are floats to take it.
            let moves = |tree: &Self, path: &Path| {
                has_floats(tree, path)
                    || (has_floats(self, path)
                        && tree.entry(path).is_some_and(|own| own.as_array().is_some()))
            };
            require_same(operation, &[self, other], &moves);
            self.filtered(operation, user_site(), &self.batch, &mut |path, own| {
                if own.dtype().is_float() { moved(own, &other[path]) } else { fixed(own) }
            })
        })
    }
}

impl Linear for Tree {
    type Dual<Y: Scalar> = Self;
    type Blocks<X: Linear> = Keyed<X::Dual<DynArray>>;

    fn dual<Y: Scalar>(&self, output: &Y) -> Self {
        let (mut dual, output) =
            (self.clone(), DynArray { unit: output.unit(), ..<Array>::zeros([]).into() });
        for entry in dual.entries.values_mut() {
            if let Entry::Array(array) = entry {
                *array = array.dual(&output);
            }
        }
        dual
    }

    fn blocks<X: Linear>(&self, rows: &mut impl Iterator<Item = X>) -> Self::Blocks<X> {
        Keyed(self.arrays().map(|(path, array)| (path.clone(), array.blocks(rows))).collect())
    }
}

impl<X: HiType> Pullback<X, Tree> {
    /// The gradient of the sum of a tree of losses: a [`pull`](Self::pull) with weights of one.
    ///
    /// # Panics
    /// Unless they are all scalars of one dimension. The sum has the unit of the first.
    #[track_caller]
    pub fn pull_ones(&self) -> Cotangent<X, DynArray> {
        let losses = self.zero_change();
        let Some((name, first)) = losses.arrays().next() else {
            fail(key_error("pull_ones", [], "needs a tree with at least one loss".into()))
        };
        for (path, loss) in losses.arrays() {
            if loss.ndim() > 0 || loss.unit.factor_to(&first.unit).is_err() {
                let problem = format!(
                    "needs scalars of one dimension, but {} is {} and {} is {}; `pull` takes a weight for each",
                    name.quoted(),
                    first.outline(0),
                    path.quoted(),
                    loss.outline(0),
                );
                fail(key_error("pull_ones", [name, path], problem));
            }
        }
        let ones = losses
            .filtered("pull_ones", user_site(), &[], &mut |_, _| Some(<Array>::ones([]).into()));
        self.pull_for(first, &ones)
    }
}
