//! The primitives, and the type of each one's result.

use super::{DType, Literal, Program, Shape, Type};
use smallvec::{SmallVec, smallvec};
use std::sync::Arc;

/// One operation. The operands of an element-wise primitive have the same shape.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Primitive {
    /// A scalar.
    Constant(Literal),
    Unary(Unary),
    Binary(Binary),
    Compare(Compare),
    /// `condition, then, otherwise`.
    Select,
    /// Between float types.
    Cast(DType),
    /// The identity, held constant by the next `levels` derivatives taken, or by all of them.
    StopGradient {
        levels: Option<u8>,
    },
    Reshape(Shape),
    /// Stretches axes of length 1. The rank stays.
    Broadcast(Shape),
    /// Axis `i` of the result is axis `axes[i]` of the operand.
    Permute(Shape),
    Slice(Slice),
    Concat {
        axis: usize,
    },
    /// Over axes in increasing order, which the result lacks.
    Sum(Shape),
    /// `[.., m, k] × [.., k, n]`, with equal leading axes. `absorbing` is as in [`Binary::MulAbsorbing`].
    MatMul {
        absorbing: bool,
    },
    Scan(Scan),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Unary {
    Neg,
    Abs,
    Sign,
    Floor,
    /// To the nearest integer, ties to even.
    Round,
    Sqrt,
    Cbrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Log2,
    Log10,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Not,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    /// A product that is zero if either factor is, even when the other is NaN or infinite.
    MulAbsorbing,
    /// A quotient that is zero if its numerator is.
    DivAbsorbing,
    Pow,
    Atan2,
    Hypot,
    /// Propagates NaN, and gives a tie to the first operand.
    Maximum,
    /// Propagates NaN, and gives a tie to the first operand.
    Minimum,
    And,
    Or,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Compare {
    Less,
    LessEqual,
    Equal,
}

/// The positions `start + step·i` along `axis`, for `i` below `len`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Slice {
    pub axis: usize,
    pub start: usize,
    pub step: isize,
    pub len: usize,
}

/// How many steps a loop takes, and from which end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Sweep {
    pub length: usize,
    pub reverse: bool,
}

/// A loop. Its operands are the first carries, the streams, then values that every step sees.
///
/// The body takes the same, with one row of each stream, and returns the next carries and a row
/// of each further result. The results are the last carries, then those rows stacked.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Scan {
    pub body: Arc<Program>,
    pub sweep: Sweep,
    pub carries: usize,
    pub streams: usize,
}

impl Scan {
    /// Cuts a list with one item per operand into carries, streams and captured values.
    pub fn split<'a, T>(&self, operands: &'a [T]) -> (&'a [T], &'a [T], &'a [T]) {
        let (carries, rest) = operands.split_at(self.carries);
        let (streams, captured) = rest.split_at(self.streams);
        (carries, streams, captured)
    }
}

impl Primitive {
    /// Whether the result only rearranges the elements of one operand.
    pub fn is_view(&self) -> bool {
        matches!(self, Self::Reshape(_) | Self::Broadcast(_) | Self::Permute(_) | Self::Slice(_))
    }

    pub fn result_types(&self, operands: &[&Type]) -> SmallVec<[Type; 1]> {
        let reshaped = |shape: Shape| Type { dtype: operands[0].dtype, shape };
        let with_length = |axis: usize, length| {
            let mut shape = operands[0].shape.clone();
            shape[axis] = length;
            reshaped(shape)
        };
        smallvec![match self {
            Self::Constant(literal) => Type::new(literal.dtype, &[]),
            Self::Unary(_) | Self::StopGradient { .. } => operands[0].clone(),
            Self::Binary(_) => common(operands).clone(),
            Self::Compare(_) => Type::new(DType::Bool, &common(operands).shape),
            Self::Select => common(&operands[1..]).clone(),
            Self::Cast(dtype) => Type::new(*dtype, &operands[0].shape),
            Self::Reshape(shape) => {
                assert_eq!(operands[0].len(), shape.iter().product(), "a reshape keeps the size");
                reshaped(shape.clone())
            }
            Self::Broadcast(shape) => reshaped(shape.clone()),
            Self::Permute(axes) => reshaped(axes.iter().map(|&a| operands[0].shape[a]).collect()),
            Self::Slice(slice) => with_length(slice.axis, slice.len),
            &Self::Concat { axis } => {
                with_length(axis, operands.iter().map(|ty| ty.shape[axis]).sum())
            }
            Self::Sum(axes) => {
                let lengths = operands[0].shape.iter().enumerate();
                reshaped(lengths.filter(|(a, _)| !axes.contains(a)).map(|(_, &n)| n).collect())
            }
            Self::MatMul { .. } => {
                let last = operands[0].shape.len() - 1;
                with_length(last, operands[1].shape[last])
            }
            Self::Scan(scan) => {
                let outputs = scan.body.outputs.iter().map(|&var| &scan.body[var]).enumerate();
                let result = |(i, ty): (usize, &Type)| match i < scan.carries {
                    true => common(&[ty, operands[i]]).clone(),
                    false => ty.stacked(scan.sweep.length),
                };
                return outputs.map(result).collect();
            }
        }]
    }
}

fn common<'a>(types: &[&'a Type]) -> &'a Type {
    assert_eq!(types[0], types[1], "the operands have one type");
    types[0]
}
