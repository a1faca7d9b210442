//! The primitives, and the type of each one's result.

use super::{Associative, Call, DType, Fault, Host, Literal, Named, Program, Recurrence, Scan};
use super::{Decomposition, Fourier, Mark, Shape, Solve, System, Type};
use smallvec::{SmallVec, smallvec};
use std::sync::Arc;

/// One operation. The operands of an element-wise primitive have the same shape.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Primitive {
    /// A scalar.
    Constant(Literal),
    /// The `i32`s below a length.
    Iota(usize),
    Unary(Unary),
    Binary(Binary),
    Compare(Compare),
    /// `condition, then, otherwise`.
    Select,
    /// `failed, detail, value`: the value, but the program ends with the fault where it has failed.
    Check(Fault),
    /// Between types of numbers. An integer type must be able to hold the number.
    Cast(DType),
    /// The identity, held constant by the next `levels` derivatives taken, or by all of them.
    StopGradient {
        levels: Option<u8>,
    },
    Mark(Mark),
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
    Reduce(Reduction, Shape),
    /// `table, indices`. An index out of range reads something unspecified.
    Gather(Indexing),
    /// `updates, indices`, which are in range: the transpose of a gather from an axis of this length.
    Scatter(Indexing, usize),
    /// `array, updates, indices`, which are in range: the array with the updates where a gather would
    /// read. They are applied in the order of the list.
    Update(Indexing, Combine),
    /// The `i32` positions that sort the last axis. It is stable, and NaN comes last.
    Argsort,
    /// Rotates each group of `subgroup_size` elements by `shift` places. Only the compiler makes it.
    Rotate {
        shift: usize,
        subgroup_size: usize,
    },
    /// `[.., m, k] × [.., k, n]`, with equal leading axes. An `absorbing` one is a [chain product](Binary::ChainMul),
    /// until strong zeros have been resolved. After that, every zero in it absorbs.
    MatMul {
        absorbing: bool,
    },
    Solve(Solve),
    Decomposition(Decomposition),
    Fourier(Fourier),
    Scan(Scan),
    Associative(Associative),
    Recurrence(Recurrence),
    Call(Call),
    Named(Named),
    Host(Host),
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
    /// `1 / cosh² x`, the slope of `tanh`.
    SechSquared,
    Asinh,
    Acosh,
    Atanh,
    Sigmoid,
    Erf,
    Lgamma,
    /// ⌊log₂ |x|⌋, kept to where it and its negative are exponents of normal numbers.
    Exponent,
    /// 2 to the power of an integer: 0 or infinity outside the range of normal numbers.
    Pow2,
    /// The identity, but a NaN or an infinity ends the run, so that the exact form of a derivative runs instead.
    FiniteGuard,
    /// Of a boolean, or of each bit of an integer.
    Not,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Add,
    Sub,
    /// A difference that is zero between equal infinities.
    Gap,
    Mul,
    /// An integer quotient rounds towards zero. Its divisor is not 0, nor does it overflow.
    Div,
    /// A tangent times a slope, which is zero if either is a strong zero. None is left in a program when
    /// it is compiled.
    ChainMul,
    /// The same for a tangent over a divisor.
    ChainDiv,
    /// A product that is zero if either factor is, even when the other is NaN or infinite.
    MulAbsorbing,
    /// A quotient that is zero if its numerator is.
    DivAbsorbing,
    Pow,
    Atan2,
    Hypot,
    /// Of floats: the exact remainder, with the sign of the first operand.
    Fmod,
    LogAddExp,
    /// Propagates NaN, and gives a tie to the first operand.
    Maximum,
    /// Propagates NaN, and gives a tie to the first operand.
    Minimum,
    And,
    Or,
    Xor,
    /// Of an `i32`, by 0 to 31 bits.
    ShiftLeft,
    /// The same to the right, filling with zeros.
    ShiftRight,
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    Sum,
    Max,
    Min,
}

impl Reduction {
    pub fn op(self) -> Binary {
        match self {
            Self::Sum => Binary::Add,
            Self::Max => Binary::Maximum,
            Self::Min => Binary::Minimum,
        }
    }

    pub fn identity(self) -> f64 {
        match self {
            Self::Sum => 0.0,
            Self::Max => f64::NEG_INFINITY,
            Self::Min => f64::INFINITY,
        }
    }
}

/// How a list of `i32` indices meets a table: they pick positions along `axis`.
///
/// The list is the last axis of the indices. Their other axes are the table's first `batch`, along
/// which each part of the table has its own list.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Indexing {
    pub batch: usize,
    pub axis: usize,
}

/// What an update does to the element that it meets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Combine {
    Replace,
    /// Only the compiler makes it, from the sum of an array and a scatter.
    Add,
}

impl Primitive {
    /// Whether the result only rearranges the elements of one operand.
    pub fn is_view(&self) -> bool {
        matches!(self, Self::Reshape(_) | Self::Broadcast(_) | Self::Permute(_) | Self::Slice(_))
    }

    /// Whether it has no operands.
    pub fn is_generated(&self) -> bool {
        matches!(self, Self::Constant(_) | Self::Iota(_))
    }

    /// Whether each element of the result comes from the same element of each operand.
    pub fn is_elementwise(&self) -> bool {
        matches!(
            self,
            Self::Constant(_)
                | Self::Unary(_)
                | Self::Binary(_)
                | Self::Compare(_)
                | Self::Select
                | Self::Check(_)
                | Self::Cast(_)
                | Self::StopGradient { .. }
        )
    }

    /// Whether running it on operands that it was not meant for could fail, or never end.
    pub fn is_fallible(&self) -> bool {
        match self {
            Self::Check(_) => true,
            Self::Host(host) => host.routine.is_none(),
            Self::Solve(solve) => matches!(solve.system, System::General { .. }),
            Self::Scan(scan) if scan.sweep.conditional => true,
            _ => self.programs().iter().any(|program| program.is_fallible()),
        }
    }

    /// The programs that it runs.
    pub fn programs(&self) -> &[Arc<Program>] {
        match self {
            Self::Scan(scan) | Self::Associative(Associative(scan)) => {
                std::slice::from_ref(&scan.body)
            }
            Self::Call(call) => &call.branches,
            Self::Named(named) => std::slice::from_ref(&named.body),
            _ => &[],
        }
    }

    pub fn programs_mut(&mut self) -> &mut [Arc<Program>] {
        match self {
            Self::Scan(scan) | Self::Associative(Associative(scan)) => {
                std::slice::from_mut(&mut scan.body)
            }
            Self::Call(call) => &mut call.branches,
            Self::Named(named) => std::slice::from_mut(&mut named.body),
            _ => &mut [],
        }
    }

    pub fn result_types(&self, operands: &[&Type]) -> SmallVec<[Type; 1]> {
        let reshaped = |shape: Shape| Type { dtype: operands[0].dtype, shape };
        let with_length = |axis: usize, length| {
            let mut shape = operands[0].shape.clone();
            shape[axis] = length;
            reshaped(shape)
        };
        let states = |count: usize, length: usize| {
            let last = operands[..count].iter().map(|&ty| ty.clone());
            last.clone().chain(last.map(|ty| ty.stacked(length))).collect()
        };
        smallvec![match self {
            &Self::Iota(length) => Type::new(DType::I32, &[length]),
            Self::Check(_) => operands[2].clone(),
            Self::Gather(Indexing { batch, axis }) => with_length(*axis, operands[1].shape[*batch]),
            Self::Scatter(indexing, length) => with_length(indexing.axis, *length),
            Self::Argsort => Type::new(DType::I32, &operands[0].shape),
            Self::Update(..) => operands[0].clone(),
            Self::Solve(_) => operands[1].clone(),
            Self::Decomposition(kind) => return kind.result_types(operands[0]),
            Self::Fourier(_) => return smallvec![common(operands).clone(); 2],
            Self::Associative(Associative(scan)) => return states(scan.carries, scan.sweep.length),
            Self::Recurrence(recurrence) =>
                return states(recurrence.size, recurrence.sweep.length),
            Self::Call(Call { branches }) =>
                return branches[0].types_of(&branches[0].outputs).into(),
            Self::Named(Named { body, .. }) => return body.types_of(&body.outputs).into(),
            Self::Host(host) => return host.results[..].into(),
            Self::Constant(literal) => Type::new(literal.dtype, &[]),
            Self::Unary(_) | Self::StopGradient { .. } | Self::Mark(_) | Self::Rotate { .. } =>
                operands[0].clone(),
            Self::Binary(_) => common(operands).clone(),
            Self::Compare(_) => Type::new(DType::Bool, &common(operands).shape),
            Self::Select => common(&operands[1..]).clone(),
            Self::Cast(dtype) => Type::new(*dtype, &operands[0].shape),
            Self::Reshape(shape) => {
                assert_eq!(
                    operands[0].len(),
                    shape.iter().product::<usize>(),
                    "a reshape keeps the size"
                );
                reshaped(shape.clone())
            }
            Self::Broadcast(shape) => reshaped(shape.clone()),
            Self::Permute(axes) => reshaped(axes.iter().map(|&a| operands[0].shape[a]).collect()),
            Self::Slice(slice) => with_length(slice.axis, slice.len),
            &Self::Concat { axis } => {
                with_length(axis, operands.iter().map(|ty| ty.shape[axis]).sum())
            }
            Self::Reduce(_, axes) => {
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
