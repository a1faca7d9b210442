//! Element types, shapes and scalar constants.

use smallvec::SmallVec;

pub(crate) type Shape = SmallVec<[usize; 4]>;

/// An element type. It is `pub` only to appear in the sealed part of `Element`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum DType {
    F32,
    F64,
    Bool,
}

impl DType {
    pub(crate) fn is_float(self) -> bool {
        self != Self::Bool
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Type {
    pub dtype: DType,
    pub shape: Shape,
}

impl Type {
    pub fn new(dtype: DType, shape: &[usize]) -> Self {
        Self { dtype, shape: shape.into() }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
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
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Literal {
    pub dtype: DType,
    bits: u64,
}

impl Literal {
    pub fn new(dtype: DType, value: f64) -> Self {
        let rounded = if dtype == DType::F32 { f64::from(value as f32) } else { value };
        Self { dtype, bits: rounded.to_bits() }
    }

    pub fn value(self) -> f64 {
        f64::from_bits(self.bits)
    }

    /// Whether this is exactly `value`, sign of zero included.
    pub fn is(self, value: f64) -> bool {
        self.bits == value.to_bits()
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
