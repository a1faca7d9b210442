//! One array in NumPy's format, which is a whole `.npy` file or a member of an `.npz`.

mod header;

use super::contents::{Item, about};
use super::elements::{count, encode};
use super::numbers::Numbers;
use crate::backend::allocation::{probe, reserve};
use crate::ir::{DType, Data};
use crate::tree::Path;
use crate::unit::RuntimeUnit;
use header::{Header, Kind};
use ndarray::{ArrayView, ShapeBuilder};
use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Read, Write};

/// Why an array was not read.
pub(super) enum Failure {
    /// We have no type for it, or it is no array at all.
    Unsupported(String),
    /// It is damaged, or memory is short.
    Other(String),
}

impl From<String> for Failure {
    fn from(problem: String) -> Self {
        Self::Other(problem)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Self::Unsupported(problem) | Self::Other(problem)) = self;
        f.write_str(problem)
    }
}

/// The array in the `len` bytes of `input`, as the item `at` a path, or as two parts under it.
pub(super) fn read(
    input: &mut dyn Read,
    len: u64,
    at: &Path,
) -> Result<Vec<(Path, Item)>, Failure> {
    let header = Header::read(input).map_err(Failure::Unsupported)?;
    let (bytes, shape) = (elements(input, len, &header)?, &header.shape);
    let numbers = |data| Item::Numbers(Numbers::plain(shape, data));
    Ok(match header.kind {
        Kind::Real(packed) => {
            packed.check_range(&bytes).map_err(Failure::Unsupported)?;
            vec![(at.clone(), numbers(packed.decode(&bytes)?))]
        }
        Kind::Complex(packed) => {
            let [re, im] = packed.decode_complex(&bytes)?.map(numbers);
            vec![(at.join("re"), re), (at.join("im"), im)]
        }
        Kind::Text(_) if shape.len() > 1 => {
            let problem = format!("it is text of shape {shape:?}, and the limit is one axis");
            return Err(Failure::Unsupported(problem));
        }
        Kind::Text(width) => {
            let texts_bytes = bytes.len() + bytes.len() / (4 * width) * 2 * size_of::<String>();
            probe(texts_bytes).map_err(|error| error.to_string())?;
            let texts = bytes.chunks(4 * width).map(text).collect::<Option<Vec<_>>>();
            let mut texts = texts.ok_or(Failure::Unsupported("its text is not Unicode".into()))?;
            let item =
                if shape.is_empty() { Item::Text(texts.remove(0)) } else { Item::Texts(texts) };
            vec![(at.clone(), item)]
        }
    })
}

/// What follows the `header`, little-endian and in row-major order.
fn elements(input: &mut dyn Read, len: u64, header: &Header) -> Result<Vec<u8>, String> {
    let ((words, word), shape) = (header.kind.words(), &header.shape);
    let size = words.checked_mul(word).ok_or("its elements are too large to address")?;
    let needed = count(shape)? as u128 * size as u128;
    let mismatch =
        |found| format!("it has {found} bytes of elements, but its header describes {needed}");
    let stated = len.saturating_sub(header.len);
    if needed != u128::from(stated) {
        return Err(mismatch(stated));
    }
    // An archive may lie about the length, so memory grows only as bytes arrive. Reading past the end
    // has it verify its checksum.
    let mut bytes = Vec::new();
    input.take(stated + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() as u64 != stated {
        return Err(mismatch(bytes.len() as u64));
    }
    if header.is_big_endian {
        bytes.chunks_mut(word).for_each(<[u8]>::reverse);
    }
    if header.is_column_major && !bytes.is_empty() {
        let with_bytes = [&[size], &shape[..]].concat();
        let view = ArrayView::from_shape(with_bytes.f(), &bytes).expect("as many as it has");
        let bytes_last = Vec::from_iter((1..=shape.len()).chain([0]));
        bytes = gathered(bytes.len(), view.permuted_axes(bytes_last).iter().copied())?;
    }
    Ok(bytes)
}

/// The `len` elements of an iterator that may not know its length.
fn gathered<T>(len: usize, elements: impl Iterator<Item = T>) -> Result<Vec<T>, String> {
    let mut all = Vec::new();
    reserve(&mut all, len).map_err(|error| error.to_string())?;
    all.extend(elements);
    Ok(all)
}

fn text(bytes: &[u8]) -> Option<String> {
    let letters = bytes.as_chunks().0.iter().map(|&code| char::from_u32(u32::from_le_bytes(code)));
    Some(letters.collect::<Option<String>>()?.trim_end_matches('\0').into())
}

/// An array that NumPy can hold.
pub(super) struct Member {
    code: String,
    shape: Vec<usize>,
    words: Data,
}

impl Member {
    /// One for each item, but for a group of just `re` and `im`, which is one complex array.
    pub fn all(items: Vec<(Path, Item)>) -> Result<Vec<(Path, Self)>, String> {
        let mut members = BTreeMap::new();
        for (path, item) in items {
            let member = Self::new(item).map_err(|problem| about(&path, problem))?;
            members.insert(path, member);
        }
        for re in Vec::from_iter(members.keys().filter(|path| path.name() == "re").cloned()) {
            let group = Path::from_iter(re.keys().take(re.keys().len() - 1));
            let under = members.range(&group..).take_while(|(path, _)| path.starts_with(&group));
            if let [(path, im), (_, real)] = Vec::from_iter(under.take(3))[..]
                && *path == group.join("im")
                && let Some(complex) = Self::complex(real, im)?
            {
                members.remove(&re);
                members.remove(&group.join("im"));
                members.insert(group, complex);
            }
        }
        Ok(members.into_iter().collect())
    }

    fn new(item: Item) -> Result<Self, String> {
        let Numbers { shape, data, unit } = match item {
            Item::Numbers(numbers) => numbers,
            Item::Text(text) => return Self::texts(vec![], &[text]),
            Item::Texts(texts) => return Self::texts(vec![texts.len()], &texts),
            Item::Unreadable(reason) => return Err(reason.0),
        };
        if unit != RuntimeUnit::default() {
            return Err(format!(
                "NumPy's files would lose its unit `{unit}`; write `value_in` a unit of your choice, \
                 or use safetensors"
            ));
        }
        count(&shape)?;
        let code = match data.dtype() {
            DType::F32 => "<f4",
            DType::F64 => "<f8",
            DType::I32 => "<i4",
            DType::I64 => "<i8",
            DType::Bool => "|b1",
        };
        Ok(Self { code: code.into(), shape: shape.to_vec(), words: data })
    }

    fn texts(shape: Vec<usize>, texts: &[String]) -> Result<Self, String> {
        if texts.iter().any(|text| text.ends_with('\0')) {
            return Err("NumPy would lose the NUL at the end of a text".into());
        }
        let width = texts.iter().map(|text| text.chars().count()).fold(1, usize::max);
        let padded =
            texts.iter().flat_map(|text| text.chars().chain(std::iter::repeat('\0')).take(width));
        let words = Data::I32(gathered(texts.len() * width, padded.map(|letter| letter as i32))?);
        Ok(Self { code: format!("<U{width}"), shape, words })
    }

    fn complex(re: &Self, im: &Self) -> Result<Option<Self>, String> {
        fn woven<T: Copy>(re: &[T], im: &[T]) -> Result<Vec<T>, String> {
            gathered(2 * re.len(), re.iter().zip(im).flat_map(|(&re, &im)| [re, im]))
        }
        let (code, words) = match (&re.words, &im.words) {
            _ if re.shape != im.shape || re.code != im.code => return Ok(None),
            (Data::F32(a), Data::F32(b)) if re.code == "<f4" => ("<c8", Data::F32(woven(a, b)?)),
            (Data::F64(a), Data::F64(b)) if re.code == "<f8" => ("<c16", Data::F64(woven(a, b)?)),
            _ => return Ok(None),
        };
        Ok(Some(Self { code: code.into(), shape: re.shape.clone(), words }))
    }

    /// At least the bytes that `write` gives.
    pub fn size(&self) -> u64 {
        2048 + self.words.bytes().map_or(self.words.len(), <[u8]>::len) as u64
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        header::write(&self.code, &self.shape, out)?;
        encode(&self.words, out)
    }
}
