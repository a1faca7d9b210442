//! What a value calls its arrays, and their units, for messages and files.

use super::Lower;
use crate::array::{Array, Element};
use crate::error::scoped;
use crate::run::Leaf;
use crate::unit::RuntimeUnit;
use std::any::Any;
use std::cell::Cell;
use std::fmt::{self, Debug, Display, Write};

/// One path for each array of `value`, in the order of [`Lower::lower`]: `planet.mass`,
/// `orbits[2].radius`, or `0` in a tuple. That of a bare array is empty.
pub(crate) fn leaf_names<T: Lower>(value: &T) -> Vec<String> {
    Labels::of(value).into_names()
}

/// For a message: the name of the array at a `position`, if it says more than that position.
pub(crate) fn name_of(value: &impl Lower, position: usize) -> Option<String> {
    Labels::of(value).name_at(position)
}

/// The name of a field or a key, in quotes unless it is plain.
pub(crate) fn spelled_key(key: &str) -> impl Display {
    let is_plain = !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-/".contains(c));
    fmt::from_fn(move |f| if is_plain { f.write_str(key) } else { write!(f, "{key:?}") })
}

/// Where something is within a value.
#[derive(Clone, Default)]
pub(crate) struct Place {
    pub name: String,
    /// Its path if the value were a tree.
    pub keys: Vec<String>,
}

/// What [`Lower::label_leaves`] tells of a value.
#[derive(Default)]
pub struct Labels {
    here: Place,
    /// In the order of lowering.
    pub(crate) arrays: Vec<(Place, RuntimeUnit)>,
    /// For each of those, how many of its last axes hold the numbers of one item.
    pub(super) features: Vec<usize>,
    /// Whatever else the value holds, as text.
    pub(crate) statics: Vec<(Place, String)>,
}

impl Labels {
    pub(crate) fn of(value: &impl Lower) -> Self {
        let mut labels = Self::default();
        value.label_leaves(&mut labels);
        labels
    }

    fn into_names(self) -> Vec<String> {
        self.arrays.into_iter().map(|(place, _)| place.name).collect()
    }

    fn name_at(self, position: usize) -> Option<String> {
        let name = &self.arrays.get(position)?.0.name;
        name.contains(char::is_alphabetic).then(|| format!("`{name}`"))
    }

    /// Runs `label` for a field, or for a key.
    pub fn field(&mut self, key: &str, label: &dyn Fn(&mut Self)) {
        let dot = if self.here.name.is_empty() { "" } else { "." };
        self.within(format_args!("{dot}{}", spelled_key(key)), key.into(), label);
    }

    /// The same for an item of a list or a map. A key that is plain text is named as a field is.
    pub(super) fn item(&mut self, key: &dyn Debug, label: &dyn Fn(&mut Self)) {
        let key = format!("{key:?}");
        match key.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(text) if !text.contains(['"', '\\']) => self.field(text, label),
            _ => self.within(format_args!("[{key}]"), key.clone(), label),
        }
    }

    /// The same for an entry of a tree.
    pub(crate) fn path(&mut self, keys: &[&str], label: &dyn Fn(&mut Self)) {
        match keys.split_first() {
            Some((first, rest)) => self.field(first, &|labels| labels.path(rest, label)),
            None => label(self),
        }
    }

    fn within(&mut self, step: fmt::Arguments, key: String, label: &dyn Fn(&mut Self)) {
        let length = self.here.name.len();
        _ = self.here.name.write_fmt(step);
        self.here.keys.push(key);
        label(self);
        self.here.keys.pop();
        self.here.name.truncate(length);
    }

    /// There is an array here.
    pub(crate) fn array(&mut self, unit: RuntimeUnit) {
        self.arrays.push((self.here.clone(), unit));
        self.features.push(0);
    }

    /// Runs `label` for arrays that have `count` more axes of features, at their ends.
    pub fn with_features(&mut self, count: usize, label: &dyn Fn(&mut Self)) {
        let first = self.features.len();
        label(self);
        self.features[first..].iter_mut().for_each(|features| *features += count);
    }

    /// There is a value here that is not an array.
    pub fn fixed(&mut self, value: &dyn Debug) {
        self.text(format!("{value:?}"));
    }

    pub(crate) fn text(&mut self, text: String) {
        self.statics.push((self.here.clone(), text));
    }

    /// There is an enum here, of the variant with this `name`.
    pub fn variant(&mut self, name: &str) {
        // No field can have this name.
        self.field("enum-variant", &|labels| labels.text(name.into()));
    }

    /// There is a value here that has only `lower`. Its arrays are numbered, if there are several.
    pub(super) fn opaque<T: Lower>(&mut self, value: &T) {
        let mut leaves = Vec::new();
        let meta = scoped(&LISTENING, true, || value.lower(&mut leaves));
        self.overheard(leaves.len(), &meta, (size_of::<T::Meta>() > 0).then_some(&meta));
    }

    /// Labels a `count` of arrays that have just been lowered, and their `meta` if there is any `text` to it.
    fn overheard(&mut self, count: usize, meta: &dyn Any, text: Option<&dyn Debug>) {
        let mut units = vec![RuntimeUnit::default(); count];
        for (position, unit) in HEARD.take() {
            units.get_mut(position).into_iter().for_each(|own| own.clone_from(&unit));
        }
        match &units[..] {
            [unit] => self.array(unit.clone()),
            units => (units.iter().enumerate())
                .for_each(|(i, unit)| self.item(&i, &|labels| labels.array(unit.clone()))),
        }
        let is_told = meta.downcast_ref().is_some_and(|unit| units.contains(unit));
        if let Some(text) = text.filter(|_| !is_told) {
            self.field("lower-meta", &|labels| labels.fixed(text));
        }
    }
}

// A leaf does not know its unit, so the arrays in a value that has only `lower` are overheard.
thread_local! {
    static LISTENING: Cell<bool> = const { Cell::new(false) };
    static HEARD: Cell<Vec<(usize, RuntimeUnit)>> = const { Cell::new(Vec::new()) };
}

/// Called while lowering, for the array at this `position`. The last call for it counts.
pub(crate) fn announce(position: usize, unit: &dyn Fn() -> RuntimeUnit) {
    if LISTENING.get() {
        let mut heard = HEARD.take();
        heard.push((position, unit()));
        HEARD.set(heard);
    }
}

impl<E: Element> Array<E> {
    /// [`Lower::lower`], for a type of your own whose numbers are in a `unit` that is known only at run
    /// time. A file then records that unit, and converts to it.
    pub fn lower_in(&self, unit: &RuntimeUnit, leaves: &mut Vec<Leaf>) {
        self.lower(leaves);
        announce(leaves.len() - 1, &|| unit.clone());
    }
}
