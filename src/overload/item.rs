//! A value in a replay: a plain array, or a user's type with that type erased.

use super::ArrayLike;
use super::facts::Facts;
use super::operation::list;
use crate::error::wrong_argument;
use crate::hi::{Layout, Lower, flatten};
use crate::ir::{DType, Stored, Type};
use crate::run::Leaf;
use std::any::{Any, TypeId, type_name};
use std::fmt::{self, Debug, Display, Formatter};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// What stands for one array of a program. It is `pub` only for the derive.
#[derive(Clone)]
pub struct Item {
    pub(super) kind: Kind,
    pub(super) leaves: Vec<Leaf>,
}

/// The layout of a list of items.
pub(super) type Items = Layout<Vec<Kind>>;

impl Items {
    /// Zeros of these types, to show a rule or a trace what is to come.
    pub(super) fn stand_ins(&self) -> Vec<Item> {
        self.zeros()
    }
}

/// All of an item but its arrays.
#[derive(Debug, Clone)]
pub struct Kind {
    meta: Option<Arc<dyn Erased>>,
    arrays: usize,
    pub(super) facts: Facts,
}

/// The type of an item, by which rules are found.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Class {
    Plain(DType),
    Hi(HiClass),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct HiClass {
    id: TypeId,
    name: &'static str,
    dtype: DType,
    pub(super) elementwise: bool,
}

/// The metadata of some [`ArrayLike`] type, and what can be done by knowing which.
trait Erased: Any + Debug + Send + Sync {
    fn class(&self) -> Class;
    fn equals(&self, other: &dyn Erased) -> bool;
    fn plain_type(&self, leaves: &[Leaf]) -> Type;
    fn as_gradient(&self, leaves: &[Leaf]) -> Option<Item>;
}

struct MetaOf<T: ArrayLike>(T::Meta);

impl<T: ArrayLike> MetaOf<T> {
    fn raise(&self, leaves: &[Leaf]) -> T {
        T::raise(&self.0, &mut leaves.iter().cloned())
    }
}

impl<T: ArrayLike> Debug for MetaOf<T> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T: ArrayLike> Erased for MetaOf<T> {
    fn class(&self) -> Class {
        Class::of::<T>()
    }

    fn equals(&self, other: &dyn Erased) -> bool {
        (other as &dyn Any).downcast_ref::<Self>().is_some_and(|other| self.0 == other.0)
    }

    fn plain_type(&self, leaves: &[Leaf]) -> Type {
        Type::new(T::Element::DTYPE, &self.raise(leaves).plain_shape())
    }

    fn as_gradient(&self, leaves: &[Leaf]) -> Option<Item> {
        self.raise(leaves).as_gradient().as_ref().map(Item::hi)
    }
}

impl Item {
    pub(super) fn plain(leaf: Leaf) -> Self {
        Self { kind: Kind { meta: None, arrays: 1, facts: Facts::default() }, leaves: vec![leaf] }
    }

    /// An array from outside the function, whose numbers may be known.
    pub(super) fn captured(leaf: Leaf) -> Self {
        let facts = leaf.uniform().map(Facts::constant).unwrap_or_default();
        Self::plain(leaf).with(facts)
    }

    pub(super) fn hi<T: ArrayLike>(value: &T) -> Self {
        let (layout, leaves) = flatten(value);
        let meta: Arc<dyn Erased> = Arc::new(MetaOf::<T>(layout.meta));
        Self {
            kind: Kind { meta: Some(meta), arrays: leaves.len(), facts: Facts::default() },
            leaves,
        }
    }

    pub(super) fn to_hi<T: ArrayLike>(&self) -> Option<T> {
        let meta: &dyn Any = self.kind.meta.as_deref()?;
        Some(meta.downcast_ref::<MetaOf<T>>()?.raise(&self.leaves))
    }

    pub(super) fn with(mut self, facts: Facts) -> Self {
        self.kind.facts = facts;
        self
    }

    pub(super) fn class(&self) -> Class {
        let plain = || Class::Plain(self.leaves[0].dtype());
        self.kind.meta.as_ref().map_or_else(plain, |meta| meta.class())
    }

    pub(super) fn is_hi(&self) -> bool {
        self.kind.meta.is_some()
    }

    /// The type of the array that it stands for.
    pub(super) fn plain_type(&self) -> Type {
        let plain = || self.leaves[0].ty().clone();
        self.kind.meta.as_ref().map_or_else(plain, |meta| meta.plain_type(&self.leaves))
    }

    /// See [`ArrayLike::as_gradient`].
    pub(super) fn as_gradient(&self) -> Option<Self> {
        let plain = || Some(Self::plain(self.leaves[0].clone()));
        self.kind.meta.as_ref().map_or_else(plain, |meta| meta.as_gradient(&self.leaves))
    }

    /// Whether one could take the other's place in a program: they differ only in their numbers.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.kind.has_meta_of(&other.kind)
            && self.leaves.iter().map(Leaf::ty).eq(other.leaves.iter().map(Leaf::ty))
    }

    /// Fails unless its rows are those of its arrays.
    pub(super) fn expect_elementwise(&self) {
        let (Class::Hi(class), shape) = (self.class(), self.plain_type().shape) else { return };
        let problem = match self.leaves.iter().find(|leaf| !leaf.shape().starts_with(&shape)) {
            _ if !class.elementwise => "which is not `ELEMENTWISE`".into(),
            Some(leaf) => format!(
                "which is said to be `ELEMENTWISE`, but stands for the shape {shape:?} and has an \
                 array of shape {:?}",
                leaf.shape()
            ),
            None => return,
        };
        wrong_argument(
            super::NAME,
            format!("cannot move the rows of a `{}`, {problem}", self.class()),
        )
    }

    /// Its type and metadata, for a message.
    pub(super) fn describe(&self) -> String {
        let arrays = list(self.leaves.iter().map(Leaf::ty));
        match &self.kind.meta {
            Some(meta) => format!("`{}` of ({arrays}) with the metadata {meta:?}", self.class()),
            None => format!("a plain {arrays}"),
        }
    }
}

impl Kind {
    pub(super) fn has_meta_of(&self, other: &Self) -> bool {
        match (&self.meta, &other.meta) {
            (Some(own), Some(other)) => own.equals(&**other),
            (own, other) => own.is_none() && other.is_none(),
        }
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.has_meta_of(other) && (self.arrays, self.facts) == (other.arrays, other.facts)
    }
}

impl Eq for Kind {}

impl Hash for Kind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.arrays.hash(state);
    }
}

/// So items pass through `cond`, `vmap` and traces as any other value does.
#[diagnostic::do_not_recommend]
impl Lower for Item {
    type Meta = Kind;

    fn lower(&self, leaves: &mut Vec<Leaf>) -> Kind {
        leaves.extend_from_slice(&self.leaves);
        self.kind.clone()
    }

    fn raise(kind: &Kind, leaves: &mut impl Iterator<Item = Leaf>) -> Self {
        Self { kind: kind.clone(), leaves: leaves.take(kind.arrays).collect() }
    }
}

impl Class {
    pub(super) fn of<T: ArrayLike>() -> Self {
        let (id, name) = (TypeId::of::<T>(), type_name::<T>());
        Self::Hi(HiClass { id, name, dtype: T::Element::DTYPE, elementwise: T::ELEMENTWISE })
    }

    /// The element type of the array that it stands for.
    pub(super) fn dtype(self) -> DType {
        match self {
            Self::Plain(dtype) | Self::Hi(HiClass { dtype, .. }) => dtype,
        }
    }
}

/// As it would be written with everything imported.
impl Display for Class {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Plain(DType::F64) => f.write_str("Array"),
            Self::Plain(dtype) => write!(f, "Array<{dtype}>"),
            Self::Hi(class) => {
                let mut paths = class.name.split_inclusive(['<', '(', '[', ' ', '&']);
                paths.try_for_each(|path| f.write_str(path.rsplit("::").next().unwrap_or(path)))
            }
        }
    }
}
