//! Where an entry is in a tree.

use crate::hi::spelled_key;
use std::fmt::{self, Debug, Display, Formatter};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// The keys that lead to an entry, from the outermost group in.
///
/// It prints them joined by dots, with quotes around any that could be misread.
#[derive(Clone, Default, Eq, PartialOrd, Ord)]
pub struct Path(Arc<[Box<str>]>);

/// Trees that come from one another share their paths.
impl PartialEq for Path {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.keys().rev().eq(other.keys().rev())
    }
}

impl Hash for Path {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl Path {
    /// Its keys.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &str> + DoubleEndedIterator {
        self.0.iter().map(Box::as_ref)
    }

    /// Its last key.
    pub fn name(&self) -> &str {
        self.keys().next_back().unwrap_or_default()
    }

    /// Whether it is `group`, or lies under it.
    pub fn starts_with(&self, group: impl IntoPath) -> bool {
        self.0.starts_with(&group.to_path().0)
    }

    /// This path, followed by `rest`.
    #[must_use]
    pub fn join(&self, rest: impl IntoPath) -> Self {
        let rest = rest.to_path();
        if self.0.is_empty() { rest } else { self.keys().chain(rest.keys()).collect() }
    }

    /// What follows the keys of `group`, under which it lies.
    pub(crate) fn within(&self, group: &Self) -> Self {
        self.keys().skip(group.0.len()).collect()
    }

    /// For a message.
    pub(crate) fn quoted(&self) -> String {
        const LONGEST: usize = 400;
        match self.to_string() {
            text if text.len() > LONGEST => {
                format!("`{}…`", &text[..text.floor_char_boundary(LONGEST)])
            }
            text => format!("`{text}`"),
        }
    }
}

/// For a message: the first few of `paths`, and how many more there are, if that is quick to tell.
pub(crate) fn listed<'p>(paths: impl IntoIterator<Item = &'p Path>) -> String {
    const MOST: usize = 20;
    let mut paths = paths.into_iter();
    let first: Vec<_> = paths.by_ref().take(MOST).map(Path::quoted).collect();
    match (paths.size_hint().0, paths.next()) {
        _ if first.is_empty() => "nothing".into(),
        (_, None) => first.join(", "),
        (0, _) => format!("{} and more", first.join(", ")),
        (more, _) => format!("{} and {more} more", first.join(", ")),
    }
}

impl Display for Path {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.pad(&self.keys().map(|key| spelled_key(key).to_string()).collect::<Vec<_>>().join("."))
    }
}

impl Debug for Path {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// Each item is one key, whatever is in it.
impl<S: AsRef<str>> FromIterator<S> for Path {
    fn from_iter<I: IntoIterator<Item = S>>(keys: I) -> Self {
        Self(keys.into_iter().map(|key| key.as_ref().into()).collect())
    }
}

/// The text has dots between the keys.
impl PartialEq<str> for Path {
    fn eq(&self, text: &str) -> bool {
        self.keys().eq(text.split('.')) || self.keys().eq([text])
    }
}

/// What names an entry or a group: a [`Path`], text with dots between its keys, or a list of keys,
/// which may have dots in them. This trait is sealed.
///
/// Where a tree has nothing at the path that text spells, but has that whole text as one key, as
/// after [`flatten_keys`](super::Tree::flatten_keys), it means that key.
pub trait IntoPath: Sealed {
    /// The path.
    fn to_path(&self) -> Path;
}

pub trait Sealed {
    /// The text, if it may also be one key.
    fn text(&self) -> Option<&str> {
        None
    }
}

macro_rules! into_path {
    (text: $($text:ty),*; lists: $([$($generics:tt)*] $list:ty),*) => {
        $(impl Sealed for $text {
            fn text(&self) -> Option<&str> {
                Some(self)
            }
        }

        impl IntoPath for $text {
            fn to_path(&self) -> Path {
                self.split('.').collect()
            }
        })*

        $(impl<S: AsRef<str>, $($generics)*> Sealed for $list {}

        impl<S: AsRef<str>, $($generics)*> IntoPath for $list {
            fn to_path(&self) -> Path {
                self.iter().collect()
            }
        })*
    };
}
into_path!(text: str, String; lists: [] [S], [] Vec<S>, [const N: usize] [S; N]);

impl Sealed for Path {}

impl IntoPath for Path {
    fn to_path(&self) -> Path {
        self.clone()
    }
}

impl<P: IntoPath + ?Sized> Sealed for &P {
    fn text(&self) -> Option<&str> {
        (**self).text()
    }
}

impl<P: IntoPath + ?Sized> IntoPath for &P {
    fn to_path(&self) -> Path {
        (**self).to_path()
    }
}
