//! What may stand for a plain array, and for a structure of them.

use super::item::{Class, Item};
use super::replay::lift;
use crate::array::{Array, Element};
use crate::error::wrong_argument;
use crate::hi::{Lower, flatten};
use crate::unit::Unit;

/// A type whose values stand for plain arrays under [`overload`](crate::overload).
///
/// Its operations come from [`rules`](macro@crate::rules).
pub trait ArrayLike: Lower + 'static {
    /// The element type of the array that it stands for.
    type Element: Element;

    /// Whether each of its arrays has an entry for each element, along its leading axes.
    ///
    /// Such a type needs no rules for `reshape`, `broadcast`, `permute`, `slice` and `take`, nor for
    /// `concat` and `select` between values of equal metadata. It may also be the rows of a loop.
    const ELEMENTWISE: bool;

    /// The shape of the array that it stands for: by default, that of its first array.
    fn plain_shape(&self) -> Vec<usize> {
        flatten(self).1.first().map(|leaf| leaf.shape().to_vec()).unwrap_or_default()
    }

    /// For a type whose arrays are linear in the numbers that it stands for: the same arrays, as the
    /// gradient of a plain number by this value. A quantity would invert its unit.
    ///
    /// Only such a type can go through the `jvp` or `vjp` rule of a custom function, when an
    /// `overload` is differentiated from outside. Others need a rule for that primitive.
    fn as_gradient(&self) -> Option<Self> {
        None
    }
}

/// The argument or the result of an [`overload`](crate::overload).
///
/// It is an [`ArrayLike`] value, an array or an integer, or a tuple, list, option, map or derived
/// `…Parts` struct of these. It is not for you to implement.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot pass through `overload`",
    note = "implement `ArrayLike` for a type that stands for one array; for a derived struct, use its `…Parts`"
)]
pub trait Overload: Sized {
    /// The same structure, with a plain array for each [`ArrayLike`] value.
    type Plain: Lower;

    #[doc(hidden)]
    fn to_items(&self, items: &mut Vec<Item>) -> <Self::Plain as Lower>::Meta;

    #[doc(hidden)]
    fn from_items(
        meta: &<Self::Plain as Lower>::Meta,
        items: &mut impl Iterator<Item = Item>,
    ) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: ArrayLike> Overload for T {
    type Plain = Array<T::Element>;

    fn to_items(&self, items: &mut Vec<Item>) {
        items.push(Item::hi(self));
    }

    fn from_items((): &(), items: &mut impl Iterator<Item = Item>) -> Self {
        let item = items.next().expect("an item for each array");
        let item = match item.class() {
            Class::Plain(_) => lift(&item, Class::of::<T>()),
            Class::Hi(_) => item,
        };
        item.to_hi().unwrap_or_else(|| other_result(&item, Class::of::<T>()))
    }
}

impl<E: Element, U: Unit> Overload for Array<E, U> {
    type Plain = Self;

    fn to_items(&self, items: &mut Vec<Item>) {
        items.push(Item::plain(self.leaf().clone()));
    }

    fn from_items((): &(), items: &mut impl Iterator<Item = Item>) -> Self {
        let item = items.next().expect("an item for each array");
        match item.class() {
            Class::Plain(_) => Self::from_leaf(item.leaves[0].clone()),
            Class::Hi(_) => other_result(&item, Class::Plain(E::DTYPE)),
        }
    }
}

fn other_result(item: &Item, wanted: Class) -> ! {
    let own = item.class();
    wrong_argument(
        super::NAME,
        format!("gave the type `{own}`, where its result is said to have `{wanted}`"),
    )
}

/// What a rule takes or returns: an [`ArrayLike`] value, a plain-number array, or a tuple of these.
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "a rule cannot take or return `{Self}`",
    note = "its operands and results are arrays without a unit, and types that implement `ArrayLike`"
)]
pub trait Operands: Sized + Sealed {
    #[doc(hidden)]
    fn classes(classes: &mut Vec<Class>);

    /// `None` if the items are of other types, or too few.
    #[doc(hidden)]
    fn take_items(items: &mut &[Item]) -> Option<Self>;

    #[doc(hidden)]
    fn put_items(&self, items: &mut Vec<Item>);
}

pub trait Sealed {}

impl<T: ArrayLike> Sealed for T {}

#[diagnostic::do_not_recommend]
impl<T: ArrayLike> Operands for T {
    fn classes(classes: &mut Vec<Class>) {
        classes.push(Class::of::<T>());
    }

    fn take_items(items: &mut &[Item]) -> Option<Self> {
        items.split_off_first()?.to_hi()
    }

    fn put_items(&self, items: &mut Vec<Item>) {
        self.to_items(items);
    }
}

impl<E: Element> Sealed for Array<E> {}

impl<E: Element> Operands for Array<E> {
    fn classes(classes: &mut Vec<Class>) {
        classes.push(Class::Plain(E::DTYPE));
    }

    fn take_items(items: &mut &[Item]) -> Option<Self> {
        let item = items.split_off_first().filter(|item| item.class() == Class::Plain(E::DTYPE))?;
        Some(Self::from_leaf(item.leaves[0].clone()))
    }

    fn put_items(&self, items: &mut Vec<Item>) {
        self.to_items(items);
    }
}

impl<T: Operands> Sealed for Vec<T> {}

/// All the operands of `concat`.
#[diagnostic::do_not_recommend]
impl<T: Operands> Operands for Vec<T> {
    fn classes(classes: &mut Vec<Class>) {
        T::classes(classes);
    }

    fn take_items(items: &mut &[Item]) -> Option<Self> {
        (0..items.len()).map(|_| T::take_items(items)).collect()
    }

    fn put_items(&self, items: &mut Vec<Item>) {
        self.iter().for_each(|operand| operand.put_items(items));
    }
}
