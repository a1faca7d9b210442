//! A TensorFlow tensor, as one of our arrays or two.

use super::number::Number;
use super::problem::{Outcome, ensure};
use crate::backend::{Device, with_device};
use crate::error::{Error, user_site};
use crate::hi::Floats;
use crate::ir::{DType, Data, Literal, Shape, Type, Value};
use crate::run::{Leaf, Purpose, apply, apply_one};
use crate::transform::vjp;
use smallvec::SmallVec;
use std::fmt::{self, Display, Formatter};

const MOST_AXES: usize = 32;
const MOST_ELEMENTS: usize = (1 << 31) - 2;
/// The most elements in a tensor that is read as a list, such as a shape.
pub const LONGEST_LIST: usize = 1 << 20;

/// An element type.
#[derive(Clone, Copy, PartialEq)]
pub struct Kind {
    pub dtype: DType,
    pub is_complex: bool,
}

/// With the code and the name of each in TensorFlow's `DataType`.
const KINDS: [(i32, &str, Kind); 7] = [
    (1, "float32", Kind::real(DType::F32)),
    (2, "float64", Kind::real(DType::F64)),
    (3, "int32", Kind::real(DType::I32)),
    (8, "complex64", Kind { dtype: DType::F32, is_complex: true }),
    (9, "int64", Kind::real(DType::I64)),
    (10, "bool", Kind::real(DType::Bool)),
    (18, "complex128", Kind { dtype: DType::F64, is_complex: true }),
];

impl Kind {
    pub const fn real(dtype: DType) -> Self {
        Self { dtype, is_complex: false }
    }

    pub fn from_code(code: i32) -> Outcome<Self> {
        KINDS.iter().find(|known| known.0 == code).map(|known| known.2).ok_or_else(|| {
            let names = KINDS.map(|known| known.1).join(", ");
            format!("its element type (TensorFlow's number {code}) is none of {names}")
        })
    }

    pub fn parts(self) -> usize {
        1 + usize::from(self.is_complex)
    }
}

impl Display for Kind {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(KINDS.iter().find(|known| known.2 == *self).expect("all are listed").1)
    }
}

/// Refuses a shape that is past the limits. Within them, no product of its lengths overflows.
pub fn check_shape(shape: &[usize]) -> Outcome<()> {
    ensure!(shape.len() <= MOST_AXES, "it has {} axes, and the limit is {MOST_AXES}", shape.len());
    let size = shape.iter().fold(1_usize, |size, &length| size.saturating_mul(length.max(1)));
    ensure!(size <= MOST_ELEMENTS, "{shape:?} is past the limit of {MOST_ELEMENTS} elements");
    Ok(())
}

/// A shape from numbers in a file.
pub fn shape_of(sizes: &[i64]) -> Outcome<Shape> {
    let length = |&size| usize::try_from(size).map_err(|_| format!("{size} is not a length"));
    let shape = sizes.iter().map(length).collect::<Outcome<Shape>>()?;
    check_shape(&shape).map(|()| shape)
}

/// The real part, and the imaginary part if there is one.
#[derive(Clone)]
pub struct Tensor(SmallVec<[Leaf; 2]>);

impl From<Leaf> for Tensor {
    fn from(leaf: Leaf) -> Self {
        Self::from_parts([leaf])
    }
}

impl Tensor {
    pub fn from_parts(parts: impl IntoIterator<Item = Leaf>) -> Self {
        Self(parts.into_iter().collect())
    }

    pub fn filled(kind: Kind, shape: &[usize], real: f64) -> Self {
        let (ty, values) = (Type::new(kind.dtype, shape), [real, 0.0]);
        Self::from_parts(values[..kind.parts()].iter().map(|&value| Leaf::filled(&ty, value)))
    }

    /// A vector of integers.
    pub fn list(dtype: DType, values: impl IntoIterator<Item = usize>) -> Self {
        let literals = values.into_iter().map(|value| Literal::from_integer(dtype, value as i64));
        let data = Data::from_literals(dtype, literals);
        Leaf::from_data(&[data.len()], data).into()
    }

    pub fn parts(&self) -> &[Leaf] {
        &self.0
    }

    pub fn re(&self) -> &Leaf {
        &self.0[0]
    }

    pub fn kind(&self) -> Kind {
        Kind { dtype: self.re().dtype(), is_complex: self.0.len() == 2 }
    }

    pub fn shape(&self) -> &[usize] {
        self.re().shape()
    }

    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    pub fn len(&self) -> usize {
        self.re().ty().len()
    }

    /// An axis as TensorFlow numbers it, where −1 is the last.
    pub fn axis(&self, axis: i64) -> Outcome<usize> {
        axis_among(self.rank(), axis)
    }

    pub fn map_leaves(&self, f: impl FnMut(&Leaf) -> Leaf) -> Self {
        Self::from_parts(self.0.iter().map(f))
    }

    /// A real-linear function of each part.
    pub fn map(&self, f: impl for<'b> Fn(Value<'b>) -> Value<'b>) -> Self {
        self.map_leaves(|part| apply_one([part], |[part]| f(part)))
    }

    pub fn reshape(&self, shape: &[usize]) -> Self {
        self.map(|x| x.reshape(shape))
    }

    /// The same of several tensors of one kind.
    pub fn merge(tensors: &[&Self], f: impl for<'b> Fn(&[Value<'b>]) -> Value<'b>) -> Self {
        Self::from_parts((0..tensors[0].0.len()).flat_map(|part| {
            apply(tensors.iter().map(|tensor| &tensor.0[part]), |_, values| vec![f(values)])
        }))
    }

    /// Any function of whole numbers, real or complex.
    pub fn compute<const N: usize>(
        operands: [&Self; N],
        f: impl for<'b> FnOnce([Number<'b>; N]) -> Number<'b>,
    ) -> Self {
        Self::from_parts(apply(operands.iter().flat_map(|tensor| &tensor.0), |_, mut values| {
            let mut next = |count| Number::from_parts(values.split_off(..count).expect("counted"));
            f(operands.map(|tensor| next(tensor.0.len()))).parts()
        }))
    }

    /// This cotangent, pulled back through `f` of each part at `point`.
    pub fn pulled_back(&self, point: &Self, f: impl Fn(&Self) -> Self) -> Outcome<Self> {
        let floats = |tensor: &Self| Floats(tensor.0.to_vec());
        ensure!(self.kind().dtype.is_float(), "it cannot take a gradient of {}", self.kind());
        let (y, pullback) = vjp(|x| floats(&f(&Self::from_parts(x.0.clone()))), floats(point));
        let y = Self::from_parts(y.0);
        ensure!(
            (y.kind(), y.shape()) == (self.kind(), self.shape()),
            "its gradient is {self}, but must be {y}"
        );
        Ok(Self::from_parts(pullback.pull(&floats(self)).0))
    }

    /// The elements, which must follow from constants and shapes alone.
    pub fn literals(&self) -> Outcome<Vec<Literal>> {
        ensure!(
            !self.kind().is_complex && self.len() <= LONGEST_LIST,
            "{self} is not a short list"
        );
        // The interpreter has nothing to compile, and each list is a few steps on a few numbers.
        let read =
            || self.re().read(Purpose::Compute, user_site(), |data| data.map_literals(|x| x));
        with_device(Device::Reference, read).map_err(|error| match error {
            Error::Unreadable { .. } | Error::LostDerivative { .. } => {
                "a shape or an axis depends on the values of the inputs".into()
            }
            other => other.to_string(),
        })
    }

    pub fn integers(&self) -> Outcome<Vec<i64>> {
        ensure!(self.kind().dtype.is_integer(), "it needs integers, but got {self}");
        Ok(self.literals()?.into_iter().map(Literal::integer).collect())
    }

    pub fn integer(&self) -> Outcome<i64> {
        ensure!(self.len() == 1, "it needs one integer, but got {self}");
        Ok(self.integers()?[0])
    }

    /// The shape that its elements spell.
    pub fn as_shape(&self) -> Outcome<Shape> {
        shape_of(&self.integers()?)
    }
}

/// One of `rank` axes, where −1 is the last.
pub fn axis_among(rank: usize, axis: i64) -> Outcome<usize> {
    let from_start = if axis < 0 { axis + rank as i64 } else { axis };
    let found = usize::try_from(from_start).ok().filter(|&axis| axis < rank);
    found.ok_or_else(|| format!("there is no axis {axis} among {rank}"))
}

impl Display for Tensor {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{} {:?}", self.kind(), self.shape())
    }
}
