//! Structures of values under `overload`: the same containers as for [`Lower`].

use super::item::{Class, Item};
use super::traits::{Operands, Overload, Sealed};
use crate::control::Segments;
use crate::error::wrong_argument;
use crate::hi::{Lower, flatten};
use crate::random::Key;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hash::Hash;

type Meta<T> = <<T as Overload>::Plain as Lower>::Meta;

macro_rules! tuples {
    ($(($($T:ident $i:tt),*))*) => {$(
        #[allow(unused_variables, clippy::unused_unit)]
        const _: () = {
            #[diagnostic::do_not_recommend]
            impl<$($T: Overload),*> Overload for ($($T,)*) {
                type Plain = ($($T::Plain,)*);

                fn to_items(&self, items: &mut Vec<Item>) -> Meta<Self> {
                    ($(self.$i.to_items(items),)*)
                }

                fn from_items(meta: &Meta<Self>, items: &mut impl Iterator<Item = Item>) -> Self {
                    ($($T::from_items(&meta.$i, items),)*)
                }
            }

            impl<$($T: Operands),*> Sealed for ($($T,)*) {}

            impl<$($T: Operands),*> Operands for ($($T,)*) {
                fn classes(classes: &mut Vec<Class>) {
                    $($T::classes(classes);)*
                }

                fn take_items(items: &mut &[Item]) -> Option<Self> {
                    Some(($($T::take_items(items)?,)*))
                }

                fn put_items(&self, items: &mut Vec<Item>) {
                    $(self.$i.put_items(items);)*
                }
            }
        };
    )*};
}
crate::hi::for_tuples!(tuples);

/// `Overload` for `$Of`, from how to map a function `$f` over the items of one.
macro_rules! containers {
    ($([$($generics:tt)*] $Of:ty => $Plain:ty, |$all:ident, $f:ident| $map:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        #[allow(unused_mut)]
        impl<T: Overload, $($generics)*> Overload for $Of {
            type Plain = $Plain;

            fn to_items(&self, items: &mut Vec<Item>) -> Meta<Self> {
                let ($all, mut $f) = (self, |item: &T| item.to_items(items));
                $map
            }

            fn from_items(meta: &Meta<Self>, items: &mut impl Iterator<Item = Item>) -> Self {
                let ($all, mut $f) = (meta, |meta: &Meta<T>| T::from_items(meta, items));
                $map
            }
        }
    )*};
}

containers! {
    [] Vec<T> => Vec<T::Plain>, |list, f| list.iter().map(f).collect();
    [const N: usize] [T; N] => [T::Plain; N], |list, f| list.each_ref().map(f);
    [] Option<T> => Option<T::Plain>, |option, f| option.as_ref().map(f);
    [K: Ord + Clone + Hash + Debug + Send + Sync + 'static] BTreeMap<K, T> => BTreeMap<K, T::Plain>,
        |map, f| map.iter().map(|(key, item)| (key.clone(), f(item))).collect();
}

/// Types that pass through as they are.
macro_rules! unchanged {
    ($($ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Overload for $ty {
            type Plain = Self;

            fn to_items(&self, items: &mut Vec<Item>) -> Meta<Self> {
                let (layout, leaves) = flatten(self);
                items.extend(leaves.into_iter().map(Item::plain));
                layout.meta
            }

            fn from_items(meta: &Meta<Self>, items: &mut impl Iterator<Item = Item>) -> Self {
                Self::raise(meta, &mut items.map(|item| match item.class() {
                    Class::Plain(_) => item.leaves[0].clone(),
                    own => wrong_argument(super::NAME, format!("gave a `{own}` in a `{}`", stringify!($ty))),
                }))
            }
        }
    )*};
}
unchanged!(bool, char, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, String, &'static str);
unchanged!(Key, Segments);
