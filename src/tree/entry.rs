//! What a tree holds at a path.

use super::DynArray;
use crate::hi::{Static, StaticField};
use std::any::Any;
use std::fmt::{self, Debug, Formatter};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// What a tree holds at a path.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Entry {
    /// A leaf.
    Array(DynArray),
    /// Anything else, which operations leave as it is.
    Other(Other),
}

impl Entry {
    /// The array, if it is one.
    pub fn as_array(&self) -> Option<&DynArray> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }

    /// The value, if it is not an array and has the type `T`. Text is a `String`.
    pub fn as_other<T: 'static>(&self) -> Option<&T> {
        if let Self::Other(other) = self { other.get() } else { None }
    }

    /// Whether neither is an array, and they are equal.
    pub(super) fn is_same_other(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Other(a), Self::Other(b)) if a == b)
    }
}

/// A value of any type that rides along in a tree. Like a `#[hi(static)]` field, it is compared to
/// tell whether `jit` must trace again.
#[derive(Clone)]
pub struct Other(Arc<dyn Comparable>);

trait Comparable: Any + Debug + Send + Sync {
    fn equals(&self, other: &dyn Any) -> bool;
}

impl<T: StaticField> Comparable for Static<T> {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

impl Other {
    /// Holds `value`.
    pub fn new<T: Clone + PartialEq + Debug + Send + Sync + 'static>(value: T) -> Self {
        Self(Arc::new(Static(value)))
    }

    /// The value, if it has the type `T`.
    pub fn get<T: 'static>(&self) -> Option<&T> {
        (&*self.0 as &dyn Any).downcast_ref().map(|Static(value)| value)
    }
}

impl PartialEq for Other {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.equals(&*other.0)
    }
}

impl Eq for Other {}

impl Hash for Other {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Debug for Other {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
