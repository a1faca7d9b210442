//! The checks that keep two values from being zipped wrongly, and that name the field in which they differ.

use super::{Labels, Layout, Lower};
use crate::error::{Error, fail, wrong_shape};
use crate::ir::Type;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::panic::Location;

thread_local! {
    static FIELDS: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) };
}

/// While it lives, a failure of these checks names a field. A derived `retract` and `local` hold one for each.
pub struct InField(());

impl InField {
    /// Enters the field with this name.
    pub fn new(name: &'static str) -> Self {
        FIELDS.with_borrow_mut(|fields| fields.push(name));
        Self(())
    }
}

impl Drop for InField {
    fn drop(&mut self) {
        FIELDS.with_borrow_mut(Vec::pop);
    }
}

fn place() -> String {
    FIELDS.with_borrow(|fields| match fields.is_empty() {
        true => String::new(),
        false => format!(", in `{}`", fields.join(".")),
    })
}

/// Fails unless two layouts of a `T` have the same metadata, and says where they first differ.
#[track_caller]
pub(crate) fn same_layout<T: Lower>(
    operation: &'static str,
    aspect: &str,
    left: &Layout<T::Meta>,
    right: &Layout<T::Meta>,
) {
    if left.meta != right.meta {
        name_difference(
            operation,
            aspect,
            [Labels::of(&left.zeros::<T>()), Labels::of(&right.zeros::<T>())],
        );
        same_structure(operation, aspect, &left.meta, &right.meta);
    }
}

/// Fails if the labels differ in a part that has a name.
#[track_caller]
fn name_difference(operation: &'static str, aspect: &str, labels: [Labels; 2]) {
    let sides = labels.map(|Labels { arrays, statics, .. }| {
        let arrays =
            arrays.into_iter().map(|(place, unit)| (place.name, format!("in {}", unit.describe())));
        let statics =
            statics.into_iter().map(|(place, text)| (place.name, format!("= {text:.100}")));
        BTreeMap::from_iter(arrays.chain(statics))
    });
    let mut names = sides
        .iter()
        .flat_map(BTreeMap::keys)
        .filter(|name| sides[0].get(*name) != sides[1].get(*name));
    let is_field =
        |name: &&String| name.contains(char::is_alphabetic) && !name.ends_with("lower-meta");
    if let Some(name) =
        names.clone().find(|name| name.ends_with("enum-variant")).or_else(|| names.find(is_field))
    {
        let shown = name.replace(".enum-variant", "").replace("enum-variant", "variant");
        let is_in_both = sides.iter().all(|side| side.contains_key(name));
        let [left, right] = sides.each_ref().map(|side| match side.get(name) {
            Some(content) if is_in_both => format!("{aspect} `{shown}` {content}"),
            Some(_) => format!("{aspect} `{shown}`"),
            None => format!("{aspect} no `{shown}`"),
        });
        fail(Error::Structure { operation, left, right, at: Location::caller() });
    }
}

#[track_caller]
pub(super) fn same_shape(operation: &'static str, left: &Type, right: &Type) {
    if left.shape != right.shape {
        wrong_shape(
            operation,
            &[&left.shape, &right.shape],
            format!("they must be equal{}", place()),
        );
    }
}

/// Fails unless two values agree in some `aspect` of their structure.
#[track_caller]
pub fn same_structure<T: PartialEq + Debug>(
    operation: &'static str,
    aspect: &str,
    left: &T,
    right: &T,
) {
    if left != right {
        other_structure(operation, aspect, [left, right]);
    }
}

#[track_caller]
fn other_structure(operation: &'static str, aspect: &str, sides: [&dyn Debug; 2]) -> ! {
    const LONGEST: usize = 300;
    let texts = sides.map(|side| format!("{side:?}"));
    let same = texts[0].bytes().zip(texts[1].bytes()).take_while(|(a, b)| a == b).count();
    // Of a long text, the part around the first difference is kept.
    let [left, right] = texts.map(|text| {
        let start = if same < LONGEST * 2 / 3 { 0 } else { same - LONGEST / 2 };
        let [start, end] = [start, start + LONGEST].map(|at| text.floor_char_boundary(at));
        let [before, after] = [start > 0, end < text.len()].map(|cut| if cut { "…" } else { "" });
        format!("{aspect} {before}{}{after}", &text[start..end])
    });
    let right = right + &place();
    fail(Error::Structure { operation, left, right, at: Location::caller() })
}

/// Fails because two values of an enum, or a value and a step, are of these variants.
#[track_caller]
pub fn other_variant(operation: &'static str, left: &str, right: &str) -> ! {
    let [left, right] = [left, right].map(|name| format!("the variant `{name}`"));
    let right = right + &place();
    fail(Error::Structure { operation, left, right, at: Location::caller() })
}
