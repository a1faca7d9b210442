//! Elements as the bytes of a binary file.

use crate::backend::allocation::{collected, reserve};
use crate::ir::Data;
use std::io::{self, Write};

/// NumPy's limit.
const MOST_AXES: usize = 64;

/// A type of element that a file may have. Each is read as the least of our own that holds it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Packed {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
}

impl Packed {
    /// In bytes.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// Fails if one of the elements in little-endian `bytes` fits none of our types.
    pub fn check_range(self, bytes: &[u8]) -> Result<(), String> {
        let words = if self == Self::U64 { bytes.as_chunks().0 } else { &[] };
        match words.iter().map(|&word| u64::from_le_bytes(word)).find(|&x| x > i64::MAX as u64) {
            Some(large) => Err(format!("{large} is outside the range of i64")),
            None => Ok(()),
        }
    }

    /// The real parts and the imaginary ones, from `bytes` in which they alternate.
    pub fn decode_complex(self, bytes: &[u8]) -> Result<[Data; 2], String> {
        let part = |first: usize| {
            let mut words = Vec::new();
            reserve(&mut words, bytes.len() / 2).map_err(|error| error.to_string())?;
            words.extend(bytes.chunks(self.size()).skip(first).step_by(2).flatten());
            self.decode(&words)
        };
        Ok([part(0)?, part(1)?])
    }

    /// From little-endian `bytes`.
    pub fn decode(self, bytes: &[u8]) -> Result<Data, String> {
        fn each<const N: usize, T>(
            bytes: &[u8],
            f: impl Fn([u8; N]) -> T,
        ) -> Result<Vec<T>, String> {
            collected(bytes.as_chunks().0.iter().copied().map(f)).map_err(|error| error.to_string())
        }
        Ok(match self {
            Self::Bool => Data::Bool(each(bytes, |[x]| x != 0)?),
            Self::I8 => Data::I32(each(bytes, |x| i8::from_le_bytes(x).into())?),
            Self::I16 => Data::I32(each(bytes, |x| i16::from_le_bytes(x).into())?),
            Self::I32 => Data::I32(each(bytes, i32::from_le_bytes)?),
            Self::I64 => Data::I64(each(bytes, i64::from_le_bytes)?),
            Self::U8 => Data::I32(each(bytes, |[x]| x.into())?),
            Self::U16 => Data::I32(each(bytes, |x| u16::from_le_bytes(x).into())?),
            Self::U32 => Data::I64(each(bytes, |x| u32::from_le_bytes(x).into())?),
            Self::U64 => {
                self.check_range(bytes)?;
                Data::I64(each(bytes, i64::from_le_bytes)?)
            }
            Self::F16 => Data::F32(each(bytes, |x| from_half(u16::from_le_bytes(x)))?),
            Self::BF16 => Data::F32(each(bytes, |[a, b]| f32::from_le_bytes([0, 0, a, b]))?),
            Self::F32 => Data::F32(each(bytes, f32::from_le_bytes)?),
            Self::F64 => Data::F64(each(bytes, f64::from_le_bytes)?),
        })
    }
}

/// IEEE's binary16: a sign, five bits of exponent and ten of fraction.
fn from_half(bits: u16) -> f32 {
    let fraction = f32::from(bits & 0x3FF);
    let size = match i32::from(bits >> 10 & 0x1F) {
        0 => libm::scalbnf(fraction, -24),
        31 if fraction == 0.0 => f32::INFINITY,
        31 => f32::NAN,
        exponent => libm::scalbnf(1024.0 + fraction, exponent - 25),
    };
    if bits >> 15 == 1 { -size } else { size }
}

/// Writes `data` little-endian.
pub(super) fn encode(data: &Data, out: &mut dyn Write) -> io::Result<()> {
    fn each<const N: usize, T: Copy>(
        elements: &[T],
        out: &mut dyn Write,
        f: impl Fn(T) -> [u8; N],
    ) -> io::Result<()> {
        elements.chunks(1 << 13).try_for_each(|chunk| {
            out.write_all(Vec::from_iter(chunk.iter().map(|&x| f(x))).as_flattened())
        })
    }
    match data {
        Data::F32(elements) => each(elements, out, f32::to_le_bytes),
        Data::F64(elements) => each(elements, out, f64::to_le_bytes),
        Data::I32(elements) => each(elements, out, i32::to_le_bytes),
        Data::I64(elements) => each(elements, out, i64::to_le_bytes),
        Data::Bool(elements) => each(elements, out, |x| [x.into()]),
    }
}

/// The number of elements, if an array may have this shape.
pub(super) fn count(shape: &[usize]) -> Result<usize, String> {
    if shape.len() > MOST_AXES {
        return Err(format!("it has {} axes, and the limit is {MOST_AXES}", shape.len()));
    }
    // An empty array's other lengths are still multiplied together.
    match shape.iter().try_fold(1_usize, |size, &length| size.checked_mul(length.max(1))) {
        Some(size) if size <= isize::MAX as usize / 16 => Ok(shape.iter().product()),
        _ => Err(format!("the shape {shape:?} has too many elements to address")),
    }
}
