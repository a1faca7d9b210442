//! Putting typed values into a tree, and reading them back.

use super::keys::not_found;
use super::launch::for_key;
use super::needs::{Form, Needs};
use super::record::Fields;
use super::{DynArray, Entry, IntoPath, Other, Path, Tree, key_error};
use crate::array::{Array, Element, Float};
use crate::complex::Complex;
use crate::dynamic::ToTerm;
use crate::dynamic::Unitful;
use crate::error::{Result, checked};
use crate::hi::Lower;
use crate::unit::{RuntimeUnit, Unit};
use std::marker::PhantomData;

/// What can be put in a tree. A number becomes a scalar, text and an [`Other`] ride along, and a
/// [`Tree`], a [`Record`](super::Record) or a `Vec` of arrays becomes a group. So does a [`Complex`],
/// with the keys `re` and `im`. A `Vec` of numbers is one array, and `None` puts nothing.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be put in a tree",
    note = "derive `Record` for a struct of arrays; to let any other value ride along, wrap it in `Other::new`, or mark its field `#[hi(static)]`"
)]
pub trait ToTree {
    #[doc(hidden)]
    fn store(&self, at: &Path, entries: &mut Entries);

    /// An item that puts nothing leaves a `()`, which keeps the positions and the length.
    #[doc(hidden)]
    fn store_list(items: &[Self], at: &Path, entries: &mut Entries)
    where
        Self: Sized,
    {
        for (position, item) in items.iter().enumerate() {
            let (path, before) = (at.join([position.to_string()]), entries.list.len());
            item.store(&path, entries);
            if entries.list.len() == before {
                Other::new(()).store(&path, entries);
            }
        }
    }
}

/// What can be read from a tree, with [`Tree::get`]. An array's unit is converted.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be read from a tree",
    note = "derive `Record` for a struct of arrays, or mark a field that is not an array `#[hi(static)]`"
)]
pub trait FromTree: Sized {
    #[doc(hidden)]
    fn load(tree: &Tree, at: &Path) -> Result<Self>;

    /// The same where it is known to belong, so that an empty group need not be there.
    #[doc(hidden)]
    fn load_field(tree: &Tree, at: &Path) -> Result<Self> {
        Self::load(tree, at)
    }

    /// The inverse of [`ToTree::store_list`].
    #[doc(hidden)]
    fn load_list(tree: &Tree, at: &Path) -> Result<Vec<Self>> {
        by_position(tree, at)
    }

    /// Tells what `load` takes.
    #[doc(hidden)]
    fn describe(at: &Path, needs: &mut Needs) {
        needs.add(at, Form::Single);
    }

    /// Tells what `load_list` takes.
    #[doc(hidden)]
    fn describe_list(at: &Path, needs: &mut Needs) {
        needs.add(at, Form::Group);
    }
}

/// The items of a group whose keys are their positions.
fn by_position<T: FromTree>(tree: &Tree, at: &Path) -> Result<Vec<T>> {
    let names = (0_usize..).map(|i| i.to_string());
    let names: Vec<_> = names.take_while(|name| tree.has(&at.join([name]))).collect();
    let fields = Fields::new(tree, at, &names)?;
    let item = |name: &String| match tree.entry(at.join([name])).and_then(Entry::as_other) {
        Some(()) => T::load_field(&Tree::new(&tree.batch), &at.join([name])),
        None => fields.field(name),
    };
    names.iter().map(item).collect()
}

/// What `value` puts in a tree, in the order of its fields.
pub(crate) fn entries_of(value: &(impl ToTree + ?Sized)) -> Vec<(Path, Entry)> {
    let mut entries = Entries::default();
    value.store(&Path::default(), &mut entries);
    entries.into_vec()
}

/// The entries for a tree.
#[derive(Default)]
pub struct Entries {
    /// Each with the number of its axes that are known to be features.
    pub(super) list: Vec<(Path, Entry, usize)>,
    /// A group that was a tree with batch axes.
    pub(super) batched: Option<Path>,
}

#[expect(missing_docs, reason = "only the macros use these")]
impl Entries {
    pub fn put(&mut self, path: impl IntoPath, value: &(impl ToTree + ?Sized)) {
        value.store(&path.to_path(), self);
    }

    /// Puts a field, whose arrays have so many more `features` than they know of.
    pub fn put_field(&mut self, at: &Path, name: &str, features: usize, value: &impl ToTree) {
        let start = self.list.len();
        value.store(&at.join([name]), self);
        self.list[start..].iter_mut().for_each(|(_, _, own)| *own += features);
    }

    #[track_caller]
    pub fn into_tree(self, batch: &[usize]) -> Tree {
        Tree::expect("tree!", batch, self.into_vec())
    }

    pub(super) fn into_vec(self) -> Vec<(Path, Entry)> {
        self.list.into_iter().map(|(path, entry, _)| (path, entry)).collect()
    }
}

/// The entry at a path, if `view` finds it to be what is `wanted`.
pub(super) fn read<'t, T>(
    tree: &'t Tree,
    at: &Path,
    wanted: &str,
    view: fn(&Entry) -> Option<&T>,
) -> Result<&'t T> {
    let entry = tree.require("get", at)?;
    view(entry).ok_or_else(|| {
        let found = match entry {
            Entry::Array(array) => array.outline(0),
            Entry::Other(other) => format!("{other:?}"),
        };
        key_error("get", [at], format!("needs {wanted}, but {} is {found}", at.quoted()))
    })
}

macro_rules! entries {
    ($([$($generics:tt)*] $ty:ty, |$own:ident| $entry:expr;)*) => {$(
        impl<$($generics)*> ToTree for $ty {
            fn store(&self, at: &Path, entries: &mut Entries) {
                let $own = self;
                entries.list.push((at.clone(), $entry, 0));
            }
        }
    )*};
}

entries! {
    [] Entry, |entry| entry.clone();
    [] Other, |other| Entry::Other(other.clone());
    [] str, |text| Entry::Other(Other::new(text.to_owned()));
    [] DynArray, |array| Entry::Array(array.clone());
    [E: Element, U: Unit] Array<E, U>, |array| Entry::Array(array.term().array);
    [E: Float] Unitful<E>, |quantity| Entry::Array(quantity.term().array);
}

impl ToTree for String {
    fn store(&self, at: &Path, entries: &mut Entries) {
        self.as_str().store(at, entries);
    }

    fn store_list(items: &[Self], at: &Path, entries: &mut Entries) {
        Other::new(items.to_vec()).store(at, entries);
    }
}

macro_rules! numbers {
    ($($ty:ty),*) => {$(
        impl ToTree for $ty {
            fn store(&self, at: &Path, entries: &mut Entries) {
                self.term().array.store(at, entries);
            }

            fn store_list(items: &[Self], at: &Path, entries: &mut Entries) {
                Array::from(items).store(at, entries);
            }
        }

        impl FromTree for $ty {
            fn load(tree: &Tree, at: &Path) -> Result<Self> {
                let array = Array::<$ty>::load(tree, at)?;
                checked(|| array.item()).map_err(|cause| for_key("get", at, cause))
            }

            fn load_list(tree: &Tree, at: &Path) -> Result<Vec<Self>> {
                let array = Array::<$ty>::load(tree, at)?;
                if array.ndim() != 1 {
                    let (name, shape) = (at.quoted(), array.shape());
                    let problem = format!("needs one axis for a `Vec`, but {name} has the shape {shape:?}");
                    return Err(key_error("get", [at], problem));
                }
                checked(|| array.to_vec()).map_err(|cause| for_key("get", at, cause))
            }

            fn describe_list(at: &Path, needs: &mut Needs) {
                Array::<$ty>::describe(at, needs);
            }
        }
    )*};
}
numbers!(f32, f64, i32, i64, bool);

impl<T: ToTree + ?Sized> ToTree for &T {
    fn store(&self, at: &Path, entries: &mut Entries) {
        (**self).store(at, entries);
    }
}

impl FromTree for DynArray {
    fn load(tree: &Tree, at: &Path) -> Result<Self> {
        read(tree, at, "an array", Entry::as_array).cloned()
    }

    fn describe(at: &Path, needs: &mut Needs) {
        needs.add(at, Form::Numbers { dtype: None, unit: None });
    }
}

impl<E: Element, U: Unit> FromTree for Array<E, U> {
    fn load(tree: &Tree, at: &Path) -> Result<Self> {
        DynArray::load(tree, at)?.to_static().map_err(|cause| for_key("get", at, cause))
    }

    fn describe(at: &Path, needs: &mut Needs) {
        needs.add(at, Form::Numbers { dtype: Some(E::DTYPE), unit: Some(RuntimeUnit::of::<U>()) });
    }
}

impl<E: Float, U: Unit> ToTree for Complex<Array<E, U>> {
    fn store(&self, at: &Path, entries: &mut Entries) {
        self.re().store(&at.join("re"), entries);
        self.im().store(&at.join("im"), entries);
    }
}

impl<E: Float, U: Unit> FromTree for Complex<Array<E, U>> {
    fn load(tree: &Tree, at: &Path) -> Result<Self> {
        let [re, im] = ["re", "im"].map(|part| Array::<E, U>::load(tree, &at.join(part)));
        let (re, im) = (re?, im?);
        Fields::new(tree, at, &["re", "im"])?;
        if re.shape() != im.shape() {
            let (name, re, im) = (at.quoted(), re.shape(), im.shape());
            let problem = format!("needs parts of one shape, but {name} has {re:?} and {im:?}");
            return Err(key_error("get", [at], problem));
        }
        Ok(Lower::raise(&((), ()), &mut [re.leaf(), im.leaf()].into_iter().cloned()))
    }

    fn describe(at: &Path, needs: &mut Needs) {
        needs.field::<Array<E, U>>(at, "re");
        needs.field::<Array<E, U>>(at, "im");
    }
}

impl<E: Float> FromTree for Unitful<E> {
    fn load(tree: &Tree, at: &Path) -> Result<Self> {
        let array = DynArray::load(tree, at)?;
        let numbers = array.value_in(array.unit()).map_err(|cause| for_key("get", at, cause))?;
        Self::new(numbers, array.unit())
    }

    fn describe(at: &Path, needs: &mut Needs) {
        needs.add(at, Form::Numbers { dtype: Some(E::DTYPE), unit: None });
    }
}

impl FromTree for String {
    fn load(tree: &Tree, at: &Path) -> Result<Self> {
        read(tree, at, "text", Entry::as_other).cloned()
    }

    fn load_list(tree: &Tree, at: &Path) -> Result<Vec<Self>> {
        match tree.entries.contains_key(at) {
            true => read(tree, at, "a list of texts", Entry::as_other).cloned(),
            false => by_position(tree, at),
        }
    }

    fn describe_list(at: &Path, needs: &mut Needs) {
        needs.add(at, Form::Texts);
    }
}

impl ToTree for Tree {
    fn store(&self, at: &Path, entries: &mut Entries) {
        if !self.batch.is_empty() {
            entries.batched.get_or_insert_with(|| at.clone());
        }
        entries.list.extend(self.iter().map(|(path, entry)| {
            let features = entry.as_array().map_or(0, |array| array.ndim() - self.batch.len());
            (at.join(path), entry.clone(), features)
        }));
    }
}

impl FromTree for Tree {
    fn load(tree: &Tree, at: &Path) -> Result<Self> {
        if tree.entries.contains_key(at) {
            return Err(key_error(
                "get",
                [at],
                format!("needs a group, but {} is one entry", at.quoted()),
            ));
        }
        match tree.of(tree.under(at).map(|(path, own)| (path.within(at), own.clone())).collect()) {
            group if group.is_empty() => {
                Err(not_found("get", std::slice::from_ref(at), &tree.entries))
            }
            group => Ok(group),
        }
    }

    fn load_field(tree: &Tree, at: &Path) -> Result<Self> {
        if tree.has(at) { Self::load(tree, at) } else { Ok(Self::new(&tree.batch)) }
    }

    fn describe(at: &Path, needs: &mut Needs) {
        needs.add(at, Form::Group);
    }
}

impl<T: ToTree> ToTree for Option<T> {
    fn store(&self, at: &Path, entries: &mut Entries) {
        self.iter().for_each(|value| value.store(at, entries));
    }
}

impl<T: FromTree> FromTree for Option<T> {
    fn load(tree: &Tree, at: &Path) -> Result<Self> {
        tree.has(at).then(|| T::load(tree, at)).transpose()
    }

    fn describe(at: &Path, needs: &mut Needs) {
        let start = needs.0.len();
        T::describe(at, needs);
        needs.0[start..].iter_mut().for_each(|need| need.is_optional = true);
    }
}

/// Numbers become one array, texts one entry, and anything else a group whose keys are the positions.
impl<T: ToTree> ToTree for Vec<T> {
    fn store(&self, at: &Path, entries: &mut Entries) {
        T::store_list(self, at, entries);
    }
}

impl<T: FromTree> FromTree for Vec<T> {
    fn load(tree: &Tree, at: &Path) -> Result<Self> {
        T::load_list(tree, at)
    }

    fn describe(at: &Path, needs: &mut Needs) {
        T::describe_list(at, needs);
    }
}

impl<T: ?Sized> ToTree for PhantomData<T> {
    fn store(&self, _: &Path, _: &mut Entries) {}
}

impl<T: ?Sized> FromTree for PhantomData<T> {
    fn load(_: &Tree, _: &Path) -> Result<Self> {
        Ok(Self)
    }

    fn describe(_: &Path, _: &mut Needs) {}
}
