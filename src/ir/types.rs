//! Element types, shapes and scalar constants.

use smallvec::SmallVec;

pub(crate) type Shape = SmallVec<[usize; 4]>;

/// An element type. It is `pub` only to appear in the sealed part of `Element`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum DType {
    F32,
    F64,
    I32,
    I64,
    Bool,
}

impl DType {
    /// In the order of their discriminants.
    pub(crate) const ALL: [Self; 5] = [Self::F32, Self::F64, Self::I32, Self::I64, Self::Bool];

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub(crate) fn is_integer(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }

    /// The size of an element on the host.
    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 => 8,
        }
    }

    /// The gap between 1 and the next float.
    pub(crate) fn epsilon(self) -> f64 {
        if self == Self::F32 { f32::EPSILON.into() } else { f64::EPSILON }
    }

    /// The least positive float that has all its digits.
    pub(crate) fn least_normal(self) -> f64 {
        if self == Self::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE }
    }
}

/// It is `pub` only to appear in the sealed part of `HostArguments`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub(crate) dtype: DType,
    pub(crate) shape: Shape,
}

/// A `SmallVec` clones one element at a time, and types are cloned all the time.
impl Clone for Type {
    fn clone(&self) -> Self {
        Self::new(self.dtype, &self.shape)
    }
}

impl Type {
    pub fn new(dtype: DType, shape: &[usize]) -> Self {
        Self { dtype, shape: Shape::from_slice(shape) }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> usize {
        self.len() * self.dtype.bytes()
    }

    /// `count` of these along a new leading axis.
    pub fn stacked(&self, count: usize) -> Self {
        Self::new(self.dtype, &[&[count], &self.shape[..]].concat())
    }

    /// One item along the leading axis.
    pub fn row(&self) -> Self {
        Self::new(self.dtype, &self.shape[1..])
    }
}

/// A scalar constant, compared by its bits. A boolean is 0 or 1.
///
/// It is `pub` only to appear in the sealed part of `Element`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Literal {
    pub(crate) dtype: DType,
    /// Those of an `i64` for an integer, and of an `f64` otherwise.
    pub(crate) bits: u64,
}

impl Literal {
    /// An integer type saturates, so that infinity stands for its greatest value.
    pub(crate) fn new(dtype: DType, value: f64) -> Self {
        let bits = match dtype {
            DType::F32 => f64::from(value as f32).to_bits(),
            DType::F64 | DType::Bool => value.to_bits(),
            DType::I32 => i64::from(value as i32) as u64,
            DType::I64 => value as i64 as u64,
        };
        Self { dtype, bits }
    }

    /// A narrower integer type wraps.
    pub(crate) fn from_integer(dtype: DType, value: i64) -> Self {
        match dtype {
            DType::F32 => Self::new(dtype, f64::from(value as f32)),
            DType::F64 | DType::Bool => Self::new(dtype, value as f64),
            DType::I32 => Self { dtype, bits: i64::from(value as i32) as u64 },
            DType::I64 => Self { dtype, bits: value as u64 },
        }
    }

    pub(crate) fn value(self) -> f64 {
        if self.dtype.is_integer() { self.integer() as f64 } else { f64::from_bits(self.bits) }
    }

    pub(crate) fn integer(self) -> i64 {
        if self.dtype.is_integer() { self.bits as i64 } else { self.value() as i64 }
    }

    /// Whether this is exactly `value`, sign of zero included.
    pub(crate) fn is(self, value: f64) -> bool {
        self == Self::new(self.dtype, value)
    }
}

/// Row-major strides, in elements.
pub(crate) fn strides(shape: &[usize]) -> Shape {
    let mut strides: Shape = smallvec::smallvec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis];
    }
    strides
}

/// NumPy's rule: align on the right, and stretch axes of length 1.
pub(crate) fn broadcast_shapes(a: &[usize], b: &[usize]) -> Option<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::from(long);
    for (length, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *length == 1 {
            *length = other;
        } else if other != 1 && other != *length {
            return None;
        }
    }
    Some(shape)
}
