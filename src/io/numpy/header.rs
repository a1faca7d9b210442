//! The header of an `.npy` file: a magic string, a version, and a Python dictionary.

use crate::io::elements::Packed;
use crate::io::file::excerpt;
use crate::ir::Shape;
use py_literal::Value;
use std::io::{self, Read, Write};

const MAGIC: &[u8] = b"\x93NUMPY";
/// In bytes. NumPy has the same limit.
const LONGEST: u32 = 10_000;

pub(super) struct Header {
    pub kind: Kind,
    pub is_big_endian: bool,
    pub is_column_major: bool,
    pub shape: Shape,
    /// The bytes before the elements.
    pub len: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Real(Packed),
    Complex(Packed),
    /// So many UTF-32 characters, padded with zeros.
    Text(usize),
}

impl Header {
    pub fn read(input: &mut dyn Read) -> Result<Self, String> {
        let mut fill = |bytes: &mut [u8]| {
            input.read_exact(bytes).map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => "it is cut short within its header".into(),
                _ => error.to_string(),
            })
        };
        let (mut start, mut length) = ([0; 8], [0; 4]);
        fill(&mut start)?;
        let width = match start.strip_prefix(MAGIC) {
            Some([1, 0]) => 2,
            Some([2 | 3, 0]) => 4,
            Some([major, minor]) => return Err(format!("its version {major}.{minor} is unknown")),
            _ if start.starts_with(b"PK") => return Err("it is an archive; use `npz::read`".into()),
            _ => return Err("it is not in NumPy's format".into()),
        };
        fill(&mut length[..width])?;
        let length = u32::from_le_bytes(length);
        if length > LONGEST {
            return Err(format!("its header has {length} bytes, and the limit is {LONGEST}"));
        }
        let mut text = vec![0; length as usize];
        fill(&mut text)?;
        Self::parse(String::from_utf8_lossy(&text).trim(), (8 + width + text.len()) as u64)
    }

    fn parse(text: &str, len: u64) -> Result<Self, String> {
        if text.contains("M8[") || text.contains("m8[") {
            return Err("it holds dates or durations; save them as numbers".into());
        } else if text.contains('[') {
            return Err("it is a structured array; save its fields with `numpy.savez`".into());
        }
        let damaged = || format!("its header is damaged: {}", excerpt(text));
        // The parser's time doubles with each level of brackets, and it panics at some sums.
        if text.matches(['(', '{']).count() != 2 || text.contains(['+', '-']) {
            return Err(damaged());
        }
        // Python 2 wrote a long integer as `2L`.
        let modern = text.replace("L,", ",").replace("L)", ")");
        let Ok(Value::Dict(fields)) = modern.parse() else { return Err(damaged()) };
        let field = |name: &str| {
            let is_named = |key: &Value| key.as_string().is_some_and(|key| key == name);
            fields.iter().find(|(key, _)| is_named(key)).map(|(_, value)| value)
        };
        let (
            3,
            Some(Value::String(code)),
            Some(&Value::Boolean(is_column_major)),
            Some(Value::Tuple(shape)),
        ) = (fields.len(), field("descr"), field("fortran_order"), field("shape"))
        else {
            return Err(damaged());
        };
        let shape = shape.iter().map(|length| usize::try_from(length.as_integer()?).ok());
        let shape = shape.collect::<Option<_>>().ok_or_else(damaged)?;
        let kind = Kind::named(code).ok_or_else(|| match code.as_str() {
            "|O" => "it holds pickled Python objects, which are never read".into(),
            _ => format!("its elements of type {} cannot be read; use `astype`", excerpt(code)),
        })?;
        Ok(Self { kind, is_big_endian: code.starts_with('>'), is_column_major, shape, len })
    }
}

impl Kind {
    fn named(code: &str) -> Option<Self> {
        let (order, code) = code.split_at_checked(1)?;
        let kind = match code {
            "b1" => Self::Real(Packed::Bool),
            "i1" => Self::Real(Packed::I8),
            "i2" => Self::Real(Packed::I16),
            "i4" => Self::Real(Packed::I32),
            "i8" => Self::Real(Packed::I64),
            "u1" => Self::Real(Packed::U8),
            "u2" => Self::Real(Packed::U16),
            "u4" => Self::Real(Packed::U32),
            "u8" => Self::Real(Packed::U64),
            "f2" => Self::Real(Packed::F16),
            "f4" => Self::Real(Packed::F32),
            "f8" => Self::Real(Packed::F64),
            "c8" => Self::Complex(Packed::F32),
            "c16" => Self::Complex(Packed::F64),
            _ => Self::Text(code.strip_prefix('U')?.parse().ok().filter(|&width| width > 0)?),
        };
        (order == "<" || order == ">" || order == "|" && kind.words() == (1, 1)).then_some(kind)
    }

    /// The number of words in an element, and the bytes in a word.
    pub fn words(self) -> (usize, usize) {
        match self {
            Self::Real(packed) => (1, packed.size()),
            Self::Complex(packed) => (2, packed.size()),
            Self::Text(width) => (width, 4),
        }
    }
}

/// Writes version 1.0 for a row-major array of the type `code`, padded as NumPy pads it.
pub(super) fn write(code: &str, shape: &[usize], out: &mut dyn Write) -> io::Result<()> {
    let lengths = Vec::from_iter(shape.iter().map(usize::to_string)).join(", ");
    let comma = if shape.len() == 1 { "," } else { "" };
    let text =
        format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({lengths}{comma}), }}");
    let length = (text.len() + 11).next_multiple_of(64) - 10;
    out.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes()].concat())?;
    writeln!(out, "{text:0$}", length - 1)
}
