//! A tree as its batch shape, and a list of its paths with their entries.

use super::refusal;
use crate::error::checked;
use crate::tree::{DynArray, Entry, Other, Path, Tree};
use serde::de::Deserializer;
use serde::ser::{self, Serializer};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(rename = "Tree", deny_unknown_fields)]
struct Written {
    batch: Vec<usize>,
    entries: Vec<(Vec<String>, Content)>,
}

macro_rules! contents {
    ($($Variant:ident $ty:ty),*) => {
        /// Binary formats store the position of a variant, so new ones go last.
        #[derive(Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        enum Content {
            Array(DynArray),
            $($Variant($ty)),*
        }

        impl Content {
            fn of(entry: &Entry) -> Option<Self> {
                let array = entry.as_array().cloned().map(Self::Array);
                array$(.or_else(|| entry.as_other::<$ty>().cloned().map(Self::$Variant)))*
            }

            fn into_entry(self) -> Entry {
                match self {
                    Self::Array(array) => Entry::Array(array),
                    $(Self::$Variant(value) => Entry::Other(Other::new(value))),*
                }
            }
        }
    };
}

contents! {
    Text String, Texts Vec<String>, Nothing (), Bool bool, Char char, F32 f32, F64 f64,
    I8 i8, I16 i16, I32 i32, I64 i64, Isize isize, U8 u8, U16 u16, U32 u32, U64 u64, Usize usize
}

/// It fails for an entry that is not an array, text, a list of texts or a primitive value.
impl Serialize for Tree {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let written = |(path, entry): (&Path, &Entry)| match Content::of(entry) {
            Some(content) => Ok((path.keys().map(String::from).collect(), content)),
            None => Err(ser::Error::custom(format!(
                "the entry `{path}` is not an array, text or a primitive value; `exclude` it"
            ))),
        };
        let entries = self.iter().map(written).collect::<Result<_, S::Error>>()?;
        Written { batch: self.batch_shape().into(), entries }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Written { batch, entries } = Written::deserialize(deserializer)?;
        let entries = entries
            .into_iter()
            .map(|(keys, content)| (Path::from_iter(keys), content.into_entry()));
        checked(|| Self::from_entries(batch, entries)).flatten().map_err(refusal)
    }
}
