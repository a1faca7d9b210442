//! The bytes of a file: the length of a JSON header, that header, and the tensors.

use crate::error::Result;
use crate::io::elements::{Packed, count, encode};
use crate::io::file::{Input, Refusal, Staged, excerpt};
use crate::io::numbers::Numbers;
use crate::ir::{DType, Data};
use crate::unit::RuntimeUnit;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde_json::{Map, Value, json};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

/// In bytes.
const LONGEST_HEADER: u64 = 16 << 20;
const VERSION: &str = "1";
const VERSION_KEY: &str = "covector.version";
/// Marks a file from a covector whose types keep their invariants.
const INVARIANTS_KEY: &str = "covector.invariants";
/// Each is followed by a name.
const UNIT_KEY: &str = "covector.unit.";
const STATIC_KEY: &str = "covector.static.";

/// A file whose header has been read and checked.
pub(super) struct Stored {
    input: Input,
    header: Metadata,
    start: u64,
    /// Whether it has our metadata.
    pub is_ours: bool,
}

/// A real tensor, or one `part` of a complex one.
#[derive(Clone, Copy)]
pub(super) struct Tensor<'s> {
    pub info: &'s TensorInfo,
    part: usize,
}

impl Stored {
    pub fn open(path: &Path) -> Result<Self> {
        let input = Input::open(path)?;
        let length = u64::from_le_bytes(input.bytes(0, 8)?.try_into().expect("eight bytes"));
        if length > LONGEST_HEADER {
            return Err(path.error(format!(
                "it is not a safetensors file, or its header of {length} bytes is over the limit of \
                 16 MiB"
            )));
        }
        let header: Metadata =
            serde_json::from_slice(&input.bytes(8, length)?).map_err(|error| {
                path.error(format!("its header is damaged: {:.200}", error.to_string()))
            })?;
        let (start, needed) = (8 + length, header.data_len() as u64);
        if input.len - start != needed {
            let found = input.len - start;
            return Err(path.error(format!(
                "it has {found} bytes of tensors, but its header describes {needed}"
            )));
        }
        let mut stored = Self { input, header, start, is_ours: false };
        stored.is_ours = match stored.note(VERSION_KEY) {
            Some(VERSION) => true,
            None if stored.notes("covector.").next().is_none() => false,
            None => return Err(path.error(format!("its metadata lacks `{VERSION_KEY}`"))),
            Some(other) => {
                return Err(path.error(format!(
                    "its format has the version {}, and this covector reads only {VERSION}; use a \
                     later release",
                    excerpt(other)
                )));
            }
        };
        Ok(stored)
    }

    pub fn predates_validation(&self) -> bool {
        self.is_ours && self.note(INVARIANTS_KEY).is_none()
    }

    fn note(&self, key: &str) -> Option<&str> {
        self.header.metadata().as_ref()?.get(key).map(String::as_str)
    }

    fn notes(&self, prefix: &'static str) -> impl Iterator<Item = (&str, &str)> {
        let all = self.header.metadata().iter().flatten();
        all.filter_map(move |(key, text)| Some((key.strip_prefix(prefix)?, text.as_str())))
    }

    /// The text of whatever is not an array, by name.
    pub fn statics(&self) -> BTreeMap<&str, &str> {
        self.notes(STATIC_KEY).collect()
    }

    /// By name. A complex one comes as two, `NAME.re` and `NAME.im`.
    pub fn tensors(&self) -> Result<BTreeMap<String, Tensor<'_>>> {
        let mut tensors = BTreeMap::new();
        for (name, info) in self.header.tensors() {
            let suffixes: &[_] = if info.dtype == Dtype::C64 { &[".re", ".im"] } else { &[""] };
            for (part, suffix) in suffixes.iter().enumerate() {
                if tensors.insert(format!("{name}{suffix}"), Tensor { info, part }).is_some() {
                    return Err(self
                        .input
                        .path
                        .error(format!("it has `{name:.200}{suffix}` twice")));
                }
            }
        }
        Ok(tensors)
    }

    pub fn numbers(&self, name: &str, Tensor { info: tensor, part }: Tensor) -> Result<Numbers> {
        let refuse = |problem: String| self.input.path.error(format!("`{name:.200}`: {problem}"));
        let packed = packed(tensor.dtype).ok_or_else(|| {
            refuse(format!("its elements of type {} cannot be read", tensor.dtype))
        })?;
        count(&tensor.shape).map_err(refuse)?;
        let unit: RuntimeUnit = match self.note(&format!("{UNIT_KEY}{name}")) {
            Some(unit) => unit.parse().map_err(|error: crate::Error| refuse(error.to_string()))?,
            None if self.is_ours => return Err(refuse("the metadata lacks its unit".into())),
            None => RuntimeUnit::default(),
        };
        let (from, to) = tensor.data_offsets;
        let bytes = self.input.bytes(self.start + from as u64, (to - from) as u64)?;
        let data = match tensor.dtype {
            Dtype::C64 => {
                packed.decode_complex(&bytes).map(|[re, im]| if part == 0 { re } else { im })
            }
            _ => packed.decode(&bytes),
        };
        let data = data.map_err(refuse)?;
        if !data.dtype().is_float() && unit != RuntimeUnit::default() {
            return Err(refuse(format!("it has the unit `{unit}`, which only floats may have")));
        }
        Ok(Numbers { shape: tensor.shape[..].into(), data, unit })
    }
}

fn packed(dtype: Dtype) -> Option<Packed> {
    Some(match dtype {
        Dtype::BOOL => Packed::Bool,
        Dtype::I8 => Packed::I8,
        Dtype::I16 => Packed::I16,
        Dtype::I32 => Packed::I32,
        Dtype::I64 => Packed::I64,
        Dtype::U8 => Packed::U8,
        Dtype::U16 => Packed::U16,
        Dtype::U32 => Packed::U32,
        Dtype::U64 => Packed::U64,
        Dtype::F16 => Packed::F16,
        Dtype::BF16 => Packed::BF16,
        Dtype::F32 | Dtype::C64 => Packed::F32,
        Dtype::F64 => Packed::F64,
        _ => return None,
    })
}

fn dtype(data: &Data) -> Dtype {
    match data.dtype() {
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::Bool => Dtype::BOOL,
    }
}

/// The header is made here since the safetensors crate orders its metadata at random, and one value
/// should always give the same bytes.
pub(super) fn write(
    path: &Path,
    mut tensors: Vec<(String, Numbers)>,
    statics: Vec<(String, String)>,
) -> Result<()> {
    // The widest come first, so that each is aligned.
    tensors.sort_by_key(|(_, numbers)| Reverse(dtype(&numbers.data).bitsize()));
    let (mut header, mut notes, mut end) = (Map::new(), Map::new(), 0);
    notes.insert(VERSION_KEY.into(), VERSION.into());
    notes.insert(INVARIANTS_KEY.into(), "kept".into());
    let mut note = |key: &str, name: &str, text: String| {
        let twice = notes.insert(format!("{key}{name}"), text.into()).is_some();
        if twice {
            Err(path.error(format!("two parts of the value are named `{name}`")))
        } else {
            Ok(())
        }
    };
    for (name, Numbers { shape, data, unit }) in &tensors {
        count(shape).map_err(|problem| path.error(format!("`{name}`: {problem}")))?;
        note(UNIT_KEY, name, unit.portable())?;
        let offsets = [end, end + data.len() * dtype(data).bitsize() / 8];
        let tensor = json!({ "dtype": dtype(data), "shape": shape[..], "data_offsets": offsets });
        header.insert(name.clone(), tensor);
        end = offsets[1];
    }
    statics.into_iter().try_for_each(|(name, text)| note(STATIC_KEY, &name, text))?;
    header.insert("__metadata__".into(), notes.into());
    let mut header = Value::from(header).to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() as u64 > LONGEST_HEADER {
        return Err(path.error("its names, units and text would pass the header's limit of 16 MiB"));
    }
    let staged = Staged::new(path.into(), |file| {
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(&header)?;
        tensors.iter().try_for_each(|(_, numbers)| encode(&numbers.data, file))
    });
    staged?.commit()
}
