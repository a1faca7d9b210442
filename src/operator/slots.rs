//! Ways to name one of an operator's inputs or outputs, or an order for all of them.

use crate::error::wrong_argument;
use crate::hi::HiType;
use std::any::Any;
use std::ops::RangeFull;

/// Position `N` of a tuple: `At::<1>`.
#[derive(Debug, Clone, Copy, Default)]
pub struct At<const N: usize>;

/// Names one part of an `X`. This trait is sealed.
///
/// | slot | in | what remains |
/// |---|---|---|
/// | [`At::<1>`](At) | a tuple of up to six | the others; of a pair, the other by itself |
/// | `1` | a `Vec` | the others |
/// | `(At::<1>, slot)` | an item of a tuple | the tuple, with what remains of that item |
/// | `..` | anything: it is all of it | `()` |
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not name a part of `{X}`",
    note = "use `At::<N>` for a tuple, a number for a `Vec`, `(At::<N>, slot)` within a tuple's item, or `..` for the whole"
)]
pub trait Slot<X>: Sealed + Copy + Send + Sync + 'static {
    /// The part.
    type Item: HiType + 'static;
    /// What remains without it.
    type Rest: HiType + 'static;

    #[doc(hidden)]
    fn take(self, whole: X) -> (Self::Item, Self::Rest);
    #[doc(hidden)]
    fn put(self, item: Self::Item, rest: Self::Rest) -> X;
}

/// Lists each position of an `X` once: `(At::<1>, At::<0>)` for a tuple, `[1, 0]` for a `Vec`. This
/// trait is sealed.
pub trait Order<X>: Sealed + Send + Sync + 'static {
    /// The parts, in that order.
    type Permuted: HiType + 'static;

    #[doc(hidden)]
    fn permute(&self, whole: X) -> Self::Permuted;
    #[doc(hidden)]
    fn restore(&self, permuted: Self::Permuted) -> X;
}

pub trait Sealed {}
impl Sealed for RangeFull {}
impl Sealed for usize {}
impl<const N: usize> Sealed for At<N> {}

impl<X: HiType + 'static> Slot<X> for RangeFull {
    type Item = X;
    type Rest = ();

    fn take(self, whole: X) -> (X, ()) {
        (whole, ())
    }

    fn put(self, item: X, (): ()) -> X {
        item
    }
}

impl<T: HiType + 'static> Slot<Vec<T>> for usize {
    type Item = T;
    type Rest = Vec<T>;

    fn take(self, mut whole: Vec<T>) -> (T, Vec<T>) {
        check_position(self, whole.len());
        (whole.remove(self), whole)
    }

    fn put(self, item: T, mut rest: Vec<T>) -> Vec<T> {
        check_position(self, rest.len() + 1);
        rest.insert(self, item);
        rest
    }
}

fn check_position(position: usize, count: usize) {
    if position >= count {
        wrong_argument("Operator", format!("has no argument {position} in a list of {count}"));
    }
}

const fn is_permutation(order: &[usize], count: usize) -> bool {
    let mut pair = 0;
    while pair < order.len() * order.len() {
        let (i, j) = (pair / order.len(), pair % order.len());
        if order[i] >= count || (i != j && order[i] == order[j]) {
            return false;
        }
        pair += 1;
    }
    order.len() == count
}

/// Item `i` of the result is `items[order[i]]`; or the other way round, to `restore` them.
fn rearranged<T>(order: &[usize], items: Vec<T>, restore: bool) -> Vec<T> {
    if !is_permutation(order, items.len()) {
        let problem = format!("needs each of {} positions once, but got {order:?}", items.len());
        wrong_argument("permute", problem);
    }
    let place = |i| if restore { Some(order[i]) } else { order.iter().position(|&from| from == i) };
    let mut placed: Vec<_> = (0..order.len()).map(place).zip(items).collect();
    placed.sort_by_key(|(place, _)| *place);
    placed.into_iter().map(|(_, item)| item).collect()
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        impl<$($generics)*> Sealed for $list {}

        impl<T: HiType + 'static, $($generics)*> Order<Vec<T>> for $list {
            type Permuted = Vec<T>;

            fn permute(&self, whole: Vec<T>) -> Vec<T> {
                rearranged(self, whole, false)
            }

            fn restore(&self, permuted: Vec<T>) -> Vec<T> {
                rearranged(self, permuted, true)
            }
        }
    )*};
}
lists!([const N: usize] [usize; N], [] Vec<usize>);

fn next<T: 'static>(items: &mut impl Iterator<Item = Box<dyn Any>>) -> T {
    *items.next().and_then(|item| item.downcast().ok()).expect("the order gives its type")
}

macro_rules! tuples {
    ($(($($T:ident $N:ident $i:tt),*))*) => {$(
        tuples!(@slots [] [$($T $i)*]);

        impl<$($T: Sealed),*> Sealed for ($($T,)*) {}

        tuples!(@order ($($T,)*) $($T $N $i)*);
    )*};
    (@order $Whole:tt $($T:ident $N:ident $i:tt)*) => {
        impl<$($T: 'static,)* $(const $N: usize),*> Order<$Whole> for ($(At<$N>,)*)
        where
            $(At<$N>: Slot<$Whole>,)*
        {
            type Permuted = ($(<At<$N> as Slot<$Whole>>::Item,)*);

            fn permute(&self, whole: $Whole) -> Self::Permuted {
                const { assert!(is_permutation(&[$($N),*], [$($N),*].len()), "a position is repeated") };
                let items: Vec<Box<dyn Any>> = vec![$(Box::new(whole.$i)),*];
                let items = &mut rearranged(&[$($N),*], items, false).into_iter();
                ($(next::<<At<$N> as Slot<$Whole>>::Item>(items),)*)
            }

            fn restore(&self, permuted: Self::Permuted) -> $Whole {
                const { assert!(is_permutation(&[$($N),*], [$($N),*].len()), "a position is repeated") };
                let items: Vec<Box<dyn Any>> = vec![$(Box::new(permuted.$i)),*];
                let items = &mut rearranged(&[$($N),*], items, true).into_iter();
                ($(next::<$T>(items),)*)
            }
        }
    };
    (@slots $before:tt []) => {};
    (@slots [$($Before:ident)*] [$Own:ident $i:tt $($After:ident $j:tt)*]) => {
        tuples!(@slot $i [$($Before)*] $Own [$($After)*] [$($Before)* $($After)*]);
        tuples!(@slots [$($Before)* $Own] [$($After $j)*]);
    };
    (@slot $i:tt [$($Before:ident)*] $Own:ident [$($After:ident)*] [$($Other:ident)*]) => {
        #[allow(non_snake_case, unused_parens)]
        impl<$Own: HiType + 'static, $($Other: HiType + 'static),*> Slot<($($Before,)* $Own, $($After,)*)> for At<$i> {
            type Item = $Own;
            type Rest = ($($Other),*);

            fn take(self, ($($Before,)* $Own, $($After,)*): ($($Before,)* $Own, $($After,)*)) -> ($Own, Self::Rest) {
                ($Own, ($($Other),*))
            }

            fn put(self, $Own: $Own, ($($Other),*): Self::Rest) -> ($($Before,)* $Own, $($After,)*) {
                ($($Before,)* $Own, $($After,)*)
            }
        }

        #[allow(non_snake_case)]
        impl<S: Slot<$Own>, $Own, $($Other: HiType + 'static),*> Slot<($($Before,)* $Own, $($After,)*)> for (At<$i>, S) {
            type Item = S::Item;
            type Rest = ($($Before,)* S::Rest, $($After,)*);

            fn take(self, ($($Before,)* $Own, $($After,)*): ($($Before,)* $Own, $($After,)*)) -> (S::Item, Self::Rest) {
                let (item, rest) = self.1.take($Own);
                (item, ($($Before,)* rest, $($After,)*))
            }

            fn put(self, item: S::Item, ($($Before,)* rest, $($After,)*): Self::Rest) -> ($($Before,)* $Own, $($After,)*) {
                ($($Before,)* self.1.put(item, rest), $($After,)*)
            }
        }
    };
}

tuples! {
    (A I 0, B J 1)
    (A I 0, B J 1, C K 2)
    (A I 0, B J 1, C K 2, D L 3)
    (A I 0, B J 1, C K 2, D L 3, E M 4)
    (A I 0, B J 1, C K 2, D L 3, E M 4, F N 5)
}
