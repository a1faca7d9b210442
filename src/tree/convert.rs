//! Putting typed values into a tree, and reading them back.

use super::dynamic::ToTerm;
use super::keys::not_found;
use super::launch::for_key;
use super::path::listed;
use super::{DynArray, Entry, IntoPath, Other, Path, Tree, key_error};
use crate::array::{Array, Element, Float};
use crate::error::{Result, blaming, fail, user_site};
use crate::hi::StaticField;
use crate::types::Unitful;
use crate::unit::Unit;
use std::any::type_name;
use std::marker::PhantomData;

/// What can be put in a tree. A number becomes a scalar, text and an [`Other`] ride along, and a
/// [`Tree`], a [`Record`] or a `Vec` becomes a group. `None` puts nothing.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be put in a tree",
    note = "derive `Record` for a struct of arrays; to let any other value ride along, wrap it in `Other::new`, or mark its field `#[hi(static)]`"
)]
pub trait ToTree {
    #[doc(hidden)]
    fn store(&self, at: &Path, entries: &mut Entries);
}

/// What can be read from a tree, with [`Tree::get`]. An array's unit is converted.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be read from a tree",
    note = "derive `Record` for a struct of arrays, or mark a field that is not an array `#[hi(static)]`"
)]
pub trait FromTree: Sized {
    #[doc(hidden)]
    fn load(tree: &Tree, at: &Path) -> Result<Self>;
}

/// A struct that converts to and from a [`Tree`], with a key for each field. It is
/// [derived](macro@super::Record).
///
/// ```
/// use covector::tree::Record;
/// use covector::types::Unitful;
/// use covector::units::*;
///
/// #[derive(Record)]
/// struct Probe {
///     height: Length,
///     name: String,
/// }
///
/// let read = covector::tree! { "name": "kite", "height": "2 km".parse::<Unitful>()? };
/// assert_eq!(Probe::from_tree(&read)?.height.to_string(), "2000 m");
/// # Ok::<(), covector::Error>(())
/// ```
pub trait Record: ToTree + FromTree {
    #[doc(hidden)]
    const IS_BATCHED: bool;

    /// Its fields as a tree, which has no batch axes unless the struct is [`Batched`](super::Batched).
    ///
    /// # Panics
    /// If it is, and its fields differ in their batch shapes.
    #[track_caller]
    fn to_tree(&self) -> Tree {
        let mut entries = Entries::default();
        self.store(&Path::default(), &mut entries);
        let batch = if Self::IS_BATCHED { entries.batch() } else { Vec::new() };
        entries.into_tree(&batch)
    }

    /// The struct with the entries of `tree`.
    ///
    /// # Errors
    /// If a field is missing or does not convert, or the tree has entries for no field.
    #[track_caller]
    fn from_tree(tree: &Tree) -> Result<Self> {
        blaming(user_site(), || Self::load(tree, &Path::default()))
    }
}

/// The entries for a tree, each with the number of its axes that are known to be features.
#[derive(Default)]
pub struct Entries(Vec<(Path, Entry, usize)>);

#[expect(missing_docs, reason = "only the macros use these")]
impl Entries {
    pub fn put(&mut self, path: impl IntoPath, value: &(impl ToTree + ?Sized)) {
        value.store(&path.to_path(), self);
    }

    /// Puts a field, whose arrays have so many more `features` than they know of.
    pub fn put_field(&mut self, at: &Path, name: &str, features: usize, value: &impl ToTree) {
        let start = self.0.len();
        value.store(&at.join([name]), self);
        self.0[start..].iter_mut().for_each(|(_, _, own)| *own += features);
    }

    #[track_caller]
    pub fn into_tree(self, batch: &[usize]) -> Tree {
        Tree::expect("tree!", batch, self.into_vec())
    }

    pub(super) fn into_vec(self) -> Vec<(Path, Entry)> {
        self.0.into_iter().map(|(path, entry, _)| (path, entry)).collect()
    }

    /// The shape that every array has before its features.
    #[track_caller]
    fn batch(&self) -> Vec<usize> {
        let mut shapes = self.0.iter().filter_map(|(path, entry, features)| {
            let shape = entry.as_array()?.shape();
            Some((path, shape, shape.len().checked_sub(*features).map(|rank| &shape[..rank])))
        });
        let Some(first @ (name, _, batch)) = shapes.next() else { return Vec::new() };
        let odd = [first].into_iter().chain(shapes).find(|own| own.2.is_none() || own.2 != batch);
        if let Some((path, shape, _)) = odd {
            let problem = format!(
                "needs fields of one batch shape, but {} has the shape {:?} and {} has {shape:?}; \
                 `#[tree(features = N)]` says that a field's last N axes are its own",
                name.quoted(),
                first.1,
                path.quoted(),
            );
            fail(key_error("to_tree", [name, path], problem));
        }
        batch.unwrap_or_default().to_vec()
    }
}

/// The group from which a struct is read.
pub struct Fields<'t>(&'t Tree, &'t Path);

#[expect(missing_docs, clippy::missing_errors_doc, reason = "only the macros use these")]
impl<'t> Fields<'t> {
    /// Refuses entries that are under none of the `names`.
    pub fn new(tree: &'t Tree, at: &'t Path, names: &[impl AsRef<str>]) -> Result<Self> {
        let names: std::collections::BTreeSet<_> = names.iter().map(AsRef::as_ref).collect();
        let is_stray =
            |path: &&Path| path.keys().nth(at.keys().len()).is_none_or(|key| !names.contains(key));
        let strays: Vec<_> = tree.under(at).map(|(path, _)| path).filter(is_stray).collect();
        if strays.is_empty() {
            return Ok(Self(tree, at));
        }
        let problem =
            format!("has no field for {}; `exclude` what is not needed", listed(strays.clone()));
        Err(key_error("from_tree", strays, problem))
    }

    pub fn field<T: FromTree>(&self, name: &str) -> Result<T> {
        T::load(self.0, &self.1.join([name]))
    }

    pub fn other<T: StaticField>(&self, name: &str) -> Result<T> {
        read(self.0, &self.1.join([name]), type_name::<T>(), Entry::as_other).cloned()
    }
}

/// The entry at a path, if `view` finds it to be what is `wanted`.
fn read<'t, T>(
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
                entries.0.push((at.clone(), $entry, 0));
            }
        }
    )*};
}

entries! {
    [] Entry, |entry| entry.clone();
    [] Other, |other| Entry::Other(other.clone());
    [] str, |text| Entry::Other(Other::new(text.to_owned()));
    [] String, |text| Entry::Other(Other::new(text.clone()));
    [] DynArray, |array| Entry::Array(array.clone());
    [E: Element, U: Unit] Array<E, U>, |array| Entry::Array(array.term().array);
    [E: Float] Unitful<E>, |quantity| Entry::Array(quantity.term().array);
    [] f64, |number| Entry::Array(number.term().array);
    [] i32, |number| Entry::Array(number.term().array);
    [] i64, |number| Entry::Array(number.term().array);
    [] bool, |flag| Entry::Array(flag.term().array);
}

impl<T: ToTree + ?Sized> ToTree for &T {
    fn store(&self, at: &Path, entries: &mut Entries) {
        (**self).store(at, entries);
    }
}

impl FromTree for DynArray {
    fn load(tree: &Tree, at: &Path) -> Result<Self> {
        read(tree, at, "an array", Entry::as_array).cloned()
    }
}

impl<E: Element, U: Unit> FromTree for Array<E, U> {
    fn load(tree: &Tree, at: &Path) -> Result<Self> {
        DynArray::load(tree, at)?.to_static().map_err(|cause| for_key("get", at, cause))
    }
}

impl<E: Float> FromTree for Unitful<E> {
    fn load(tree: &Tree, at: &Path) -> Result<Self> {
        let array = DynArray::load(tree, at)?;
        let numbers = array.value_in(array.unit()).map_err(|cause| for_key("get", at, cause))?;
        Self::new(numbers, array.unit())
    }
}

impl FromTree for String {
    fn load(tree: &Tree, at: &Path) -> Result<Self> {
        read(tree, at, "text", Entry::as_other).cloned()
    }
}

impl ToTree for Tree {
    fn store(&self, at: &Path, entries: &mut Entries) {
        entries.0.extend(self.iter().map(|(path, entry)| {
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
}

/// Its keys are the positions.
impl<T: ToTree> ToTree for Vec<T> {
    fn store(&self, at: &Path, entries: &mut Entries) {
        self.iter()
            .enumerate()
            .for_each(|(i, item)| item.store(&at.join([i.to_string()]), entries));
    }
}

impl<T: FromTree> FromTree for Vec<T> {
    fn load(tree: &Tree, at: &Path) -> Result<Self> {
        let names = (0_usize..).map(|i| i.to_string());
        let names: Vec<_> = names.take_while(|name| tree.has(&at.join([name]))).collect();
        let fields = Fields::new(tree, at, &names)?;
        names.iter().map(|name| fields.field(name)).collect()
    }
}

impl<T: ?Sized> ToTree for PhantomData<T> {
    fn store(&self, _: &Path, _: &mut Entries) {}
}

impl<T: ?Sized> FromTree for PhantomData<T> {
    fn load(_: &Tree, _: &Path) -> Result<Self> {
        Ok(Self)
    }
}
