//! Values that have no tangent: integers and arrays of them, text, flags and static fields.

use super::{HiType, Labels, Lower, same_structure};
use crate::array::Array;
use crate::run::Leaf;
use std::fmt::{self, Debug, Formatter};
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

macro_rules! inert {
    ($($ty:ty),*) => {$(
        impl Lower for $ty {
            type Meta = Self;

            fn lower(&self, _: &mut Vec<Leaf>) -> Self {
                Clone::clone(self)
            }

            fn raise(meta: &Self, _: &mut impl Iterator<Item = Leaf>) -> Self {
                Clone::clone(meta)
            }

            fn label_leaves(&self, labels: &mut Labels) {
                labels.text(self.to_string());
            }
        }

        #[diagnostic::do_not_recommend]
        impl HiType for $ty {
            type Tangent = ();

            fn retract(&self, (): &()) -> Self {
                Clone::clone(self)
            }

            fn local(&self, other: &Self) {
                same_structure("local", "the value", self, other);
            }
        }
    )*};
}
inert!(bool, char, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, String, &'static str);

/// `HiType` for types that hold arrays, but none that is differentiated.
macro_rules! without_tangent {
    ($($ty:ty),*) => {$(
        impl $crate::HiType for $ty {
            type Tangent = ();

            fn retract(&self, (): &()) -> Self {
                self.clone()
            }

            fn local(&self, _: &Self) {}
        }
    )*};
}
pub(crate) use without_tangent;
without_tangent!(Array<bool>, Array<i32>, Array<i64>);

impl<T: ?Sized> Lower for PhantomData<T> {
    type Meta = ();

    fn lower(&self, _: &mut Vec<Leaf>) {}

    fn raise((): &(), _: &mut impl Iterator<Item = Leaf>) -> Self {
        Self
    }
}

impl<T: ?Sized> HiType for PhantomData<T> {
    type Tangent = ();

    fn retract(&self, (): &()) -> Self {
        Self
    }

    fn local(&self, _: &Self) {}
}

/// A `#[hi(static)]` field as metadata. It supplies the `Eq` and `Hash` that floats lack.
#[derive(Clone)]
pub struct Static<T>(pub T);

/// Comparing the text too tells 0 from −0, and finds NaN equal to itself. `{:#?}` abridges no array.
impl<T: PartialEq + Debug> PartialEq for Static<T> {
    #[expect(clippy::eq_op)]
    fn eq(&self, other: &Self) -> bool {
        let (a, b) = (&self.0, &other.0);
        (a == b || (a != a && b != b)) && format!("{a:#?}") == format!("{b:#?}")
    }
}

impl<T: PartialEq + Debug> Eq for Static<T> {}

impl<T> Hash for Static<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl<T: Debug> Debug for Static<T> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a `#[hi(static)]` field must be.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a `#[hi(static)]` field",
    note = "a static field is cloned and compared: it must be `Clone + PartialEq + Debug + Send + Sync + 'static`"
)]
pub trait StaticField: Clone + PartialEq + Debug + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Clone + PartialEq + Debug + Send + Sync + 'static> StaticField for T {}
