//! Tuples, fixed arrays, `Vec`, `Option` and `BTreeMap`. Their derivatives are the same containers.

use super::{HiType, Labels, Linear, Lower, OneUnit, Scalar, same_structure};
use crate::run::Leaf;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hash::Hash;

macro_rules! tuples {
    ($(($($T:ident $i:tt),*))*) => {$(
        #[allow(unused_variables, clippy::unused_unit)]
        const _: () = {
            #[diagnostic::do_not_recommend]
            impl<$($T: Lower),*> Lower for ($($T,)*) {
                type Meta = ($($T::Meta,)*);
                const CHECK_UNITS: () = { $(let () = $T::CHECK_UNITS;)* };

                fn lower(&self, leaves: &mut Vec<Leaf>) -> Self::Meta {
                    ($(self.$i.lower(leaves),)*)
                }

                fn raise(meta: &Self::Meta, leaves: &mut impl Iterator<Item = Leaf>) -> Self {
                    ($($T::raise(&meta.$i, leaves),)*)
                }

                fn label_leaves(&self, labels: &mut Labels) {
                    $(labels.field(stringify!($i), &|labels| self.$i.label_leaves(labels));)*
                }
            }

            impl<$($T: HiType),*> HiType for ($($T,)*) {
                type Tangent = ($($T::Tangent,)*);

                fn retract(&self, step: &Self::Tangent) -> Self {
                    ($(self.$i.retract(&step.$i),)*)
                }

                fn local(&self, other: &Self) -> Self::Tangent {
                    ($(self.$i.local(&other.$i),)*)
                }
            }

            impl<$($T: Linear),*> Linear for ($($T,)*) {
                type Dual<Y: Scalar> = ($($T::Dual<Y>,)*);
                type Blocks<X: Linear> = ($($T::Blocks<X>,)*);

                fn dual<Y: Scalar>(&self, output: &Y) -> Self::Dual<Y> {
                    ($(self.$i.dual(output),)*)
                }

                fn blocks<X: Linear>(&self, rows: &mut impl Iterator<Item = X>) -> Self::Blocks<X> {
                    ($(self.$i.blocks(rows),)*)
                }
            }

            impl<U, $($T: OneUnit<U>),*> OneUnit<U> for ($($T,)*) {}
        };
    )*};
}

/// Calls `$each!` with the types and positions of every tuple that is supported.
macro_rules! for_tuples {
    ($each:ident) => {
        $each! {
            ()
            (A 0)
            (A 0, B 1)
            (A 0, B 1, C 2)
            (A 0, B 1, C 2, D 3)
            (A 0, B 1, C 2, D 3, E 4)
            (A 0, B 1, C 2, D 3, E 4, F 5)
            (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
            (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
            (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8)
            (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9)
            (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10)
            (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10, L 11)
        }
    };
}
pub(crate) use for_tuples;
for_tuples!(tuples);

/// The traits for `$Of<T>`, from how to map over its items and list them in that same order, and
/// from the `$outline` that two containers must share for their items to pair up.
macro_rules! container {
    (
        [$($generics:tt)*] $Of:ident,
        map: |$mapped:ident, $f:ident| $map:expr,
        items: |$listed:ident| $items:expr,
        label: |$labelled:ident, $labels:ident| $label:expr,
        $aspect:literal: |$outlined:ident| $outline:expr,
    ) => {
        const _: () = {
            macro_rules! map {
                ($container:expr, $function:expr) => {{
                    #[allow(unused_mut)]
                    let ($mapped, mut $f) = ($container, $function);
                    $map
                }};
            }

            // The items are zipped in a plain loop, since a closure would hide the user's line.
            macro_rules! zip {
                ($left:expr, $method:ident, $right:expr) => {{
                    let outlines = ({ let $outlined = $left; $outline }, { let $outlined = $right; $outline });
                    same_structure(stringify!($method), $aspect, &outlines.0, &outlines.1);
                    let mut results = Vec::new();
                    for (a, b) in { let $listed = $left; $items }.zip({ let $listed = $right; $items }) {
                        results.push(a.$method(b));
                    }
                    let mut results = results.into_iter();
                    map!($left, |_: &T| results.next().expect("one for each item"))
                }};
            }

            impl<T: Lower, $($generics)*> Lower for $Of!(T) {
                type Meta = $Of!(T::Meta);
                const CHECK_UNITS: () = T::CHECK_UNITS;

                fn lower(&self, leaves: &mut Vec<Leaf>) -> Self::Meta {
                    map!(self, |item: &T| item.lower(leaves))
                }

                fn raise(meta: &Self::Meta, leaves: &mut impl Iterator<Item = Leaf>) -> Self {
                    map!(meta, |meta: &T::Meta| T::raise(meta, leaves))
                }

                fn label_leaves(&self, $labels: &mut Labels) {
                    let $labelled = self;
                    $label
                }
            }

            impl<T: HiType, $($generics)*> HiType for $Of!(T) {
                type Tangent = $Of!(T::Tangent);

                fn retract(&self, step: &Self::Tangent) -> Self {
                    zip!(self, retract, step)
                }

                fn local(&self, other: &Self) -> Self::Tangent {
                    zip!(self, local, other)
                }
            }

            impl<T: Linear, $($generics)*> Linear for $Of!(T) {
                type Dual<Y: Scalar> = $Of!(T::Dual<Y>);
                type Blocks<X: Linear> = $Of!(T::Blocks<X>);

                fn dual<Y: Scalar>(&self, output: &Y) -> Self::Dual<Y> {
                    map!(self, |item: &T| item.dual(output))
                }

                fn blocks<X: Linear>(&self, rows: &mut impl Iterator<Item = X>) -> Self::Blocks<X> {
                    map!(self, |item: &T| item.blocks(rows))
                }
            }

            impl<U, T: OneUnit<U>, $($generics)*> OneUnit<U> for $Of!(T) {}
        };
    };
}

fn label_each<'t>(
    labels: &mut Labels,
    items: impl Iterator<Item = (impl Debug, &'t (impl Lower + 't))>,
) {
    items.for_each(|(key, item)| labels.item(&key, &|labels| item.label_leaves(labels)));
}

macro_rules! list { ($T:ty) => { Vec<$T> }; }
macro_rules! fixed {
    ($T:ty) => {
        [$T; N]
    };
}
macro_rules! optional { ($T:ty) => { Option<$T> }; }
macro_rules! keyed { ($T:ty) => { BTreeMap<K, $T> }; }

container! {
    [] list,
    map: |list, f| list.iter().map(f).collect(),
    items: |list| list.iter(),
    label: |list, labels| label_each(labels, list.iter().enumerate()),
    "a list of length": |list| list.len(),
}

container! {
    [const N: usize] fixed,
    map: |list, f| list.each_ref().map(f),
    items: |list| list.iter(),
    label: |list, labels| label_each(labels, list.iter().enumerate()),
    "a list of length": |list| list.len(),
}

container! {
    [] optional,
    map: |option, f| option.as_ref().map(f),
    items: |option| option.iter(),
    label: |option, labels| option.iter().for_each(|item| item.label_leaves(labels)),
    "the variant": |option| option.as_ref().map(|_| ..),
}

container! {
    [K: Ord + Clone + Hash + Debug + Send + Sync + 'static] keyed,
    map: |map, f| map.iter().map(|(key, item)| (key.clone(), f(item))).collect(),
    items: |map| map.values(),
    label: |map, labels| label_each(labels, map.iter()),
    "the keys": |map| map.keys().collect::<Vec<_>>(),
}
