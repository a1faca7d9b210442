//! The symbolic tensor in which rules and composite operations are written.
//!
//! Element-wise methods broadcast as NumPy does, and take plain numbers. Rearrangements that
//! would change nothing add no step.

use super::{Binary, Builder, Compare, DType, Primitive, Shape, Slice, Type, Unary, Var};
use super::{Literal, Problem, Reduction, broadcast_shapes};
use smallvec::SmallVec;
use std::iter::repeat_n;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

/// The exponent that zero has beside a separate mantissa. It is below that of any other number.
pub(crate) const NO_EXPONENT: f64 = -1e30;

#[derive(Clone, Copy)]
pub(crate) struct Value<'b> {
    pub builder: &'b Builder,
    pub var: Var,
}

/// A value, or a plain number that takes the element type of its neighbour.
pub(crate) trait Operand<'b>: Copy {
    fn beside(self, neighbour: Value<'b>) -> Value<'b>;
}

impl<'b> Operand<'b> for Value<'b> {
    fn beside(self, _: Value<'b>) -> Value<'b> {
        self
    }
}

impl<'b> Operand<'b> for f64 {
    fn beside(self, neighbour: Value<'b>) -> Value<'b> {
        neighbour.builder.scalar(neighbour.dtype(), self)
    }
}

macro_rules! unary_methods {
    ($($method:ident $op:ident),*) => {$(
        pub fn $method(self) -> Self {
            self.unary(Unary::$op)
        }
    )*};
}

impl<'b> Value<'b> {
    pub fn ty(self) -> Type {
        self.builder.types()[self.var.index()].clone()
    }

    pub fn types(values: &[Self]) -> Vec<Type> {
        values.iter().map(|value| value.ty()).collect()
    }

    pub fn rank(self) -> usize {
        self.builder.types()[self.var.index()].shape.len()
    }

    pub fn dtype(self) -> DType {
        self.builder.types()[self.var.index()].dtype
    }

    pub fn shape(self) -> Shape {
        self.ty().shape
    }

    /// The primitive that made this value, and its first operand, if it has one.
    pub fn definition(self) -> Option<(Primitive, Option<Self>)> {
        let step = &self.builder.steps()[self.builder.origin(self.var)?];
        Some((step.primitive.clone(), step.inputs.first().map(|&var| self.builder.value(var))))
    }

    /// The primitive that made this value, and all its operands.
    pub fn step(self) -> Option<(Primitive, SmallVec<[Self; 3]>)> {
        let step = &self.builder.steps()[self.builder.origin(self.var)?];
        Some((
            step.primitive.clone(),
            step.inputs.iter().map(|&var| self.builder.value(var)).collect(),
        ))
    }

    /// The constant that fills this value, if one plainly does.
    pub fn literal(mut self) -> Option<Literal> {
        loop {
            match self.definition()? {
                (Primitive::Constant(literal), _) => return Some(literal),
                (view, operand) if view.is_view() => self = operand?,
                _ => return None,
            }
        }
    }

    pub fn full_like(self, value: f64) -> Self {
        self.builder.full(&self.ty(), value)
    }

    pub(super) fn apply(self, primitive: Primitive) -> Self {
        self.builder.apply(primitive, &[self])
    }

    pub(super) fn elementwise<const N: usize>(primitive: Primitive, operands: [Self; N]) -> Self {
        let widen = |shape: Shape, next: &Self| {
            broadcast_shapes(&shape, &next.shape()).expect("the operands broadcast")
        };
        let shape = operands.iter().fold(Shape::new(), widen);
        operands[0].builder.apply(primitive, &operands.map(|value| value.broadcast(&shape)))
    }

    pub fn unary(self, op: Unary) -> Self {
        self.apply(Primitive::Unary(op))
    }

    unary_methods!(sign Sign, sqrt Sqrt, exp Exp, log Log, sin Sin, cos Cos, sinh Sinh, cosh Cosh);
    unary_methods!(abs Abs, sigmoid Sigmoid, exponent Exponent, pow2 Pow2);

    pub fn binary(self, op: Binary, right: impl Operand<'b>) -> Self {
        Self::elementwise(Primitive::Binary(op), [self, right.beside(self)])
    }

    pub fn compare(self, op: Compare, right: impl Operand<'b>) -> Self {
        Self::elementwise(Primitive::Compare(op), [self, right.beside(self)])
    }

    pub fn equal(self, right: impl Operand<'b>) -> Self {
        self.compare(Compare::Equal, right)
    }

    pub fn less(self, right: impl Operand<'b>) -> Self {
        self.compare(Compare::Less, right)
    }

    pub fn at_most(self, right: impl Operand<'b>) -> Self {
        self.compare(Compare::LessEqual, right)
    }

    pub fn is_nan(self) -> Self {
        !self.equal(self)
    }

    pub fn is_finite(self) -> Self {
        self.abs().less(f64::INFINITY)
    }

    pub fn is_infinite(self) -> Self {
        self.abs().equal(f64::INFINITY)
    }

    pub fn maximum(self, right: impl Operand<'b>) -> Self {
        self.binary(Binary::Maximum, right)
    }

    pub fn minimum(self, right: impl Operand<'b>) -> Self {
        self.binary(Binary::Minimum, right)
    }

    /// `self · 2ᵉ` for an integer `e`, which may pass the range of exponents. Zero stays zero.
    pub fn scale(self, e: Self) -> Self {
        let half = (e * 0.5).unary(Unary::Round);
        self.binary(Binary::MulAbsorbing, half.pow2())
            .binary(Binary::MulAbsorbing, (e - half).pow2())
    }

    /// The same, but an infinity or a NaN stays as it is, however low `e` is.
    pub fn scale_if_finite(self, e: Self) -> Self {
        self.unless(self.is_finite(), self.scale(e))
    }

    /// `self`, except where `condition` holds.
    pub fn unless(self, condition: Self, instead: impl Operand<'b>) -> Self {
        condition.select(instead.beside(self), self)
    }

    pub fn select(self, then: Self, otherwise: Self) -> Self {
        Self::elementwise(Primitive::Select, [self, then, otherwise])
    }

    /// Booleans become 0 and 1. An integer type must be able to hold the number.
    pub fn cast(self, dtype: DType) -> Self {
        match self.dtype() {
            own if own == dtype => self,
            DType::Bool => {
                self.select(self.builder.scalar(dtype, 1.0), self.builder.scalar(dtype, 0.0))
            }
            _ => self.apply(Primitive::Cast(dtype)),
        }
    }

    /// A cast that fails where an integer type cannot hold the number, rounded towards zero.
    pub fn checked_cast(self, operation: &'static str, dtype: DType) -> Self {
        let own = self.dtype();
        if !dtype.is_integer() || own == dtype || matches!(own, DType::Bool | DType::I32) {
            return self.cast(dtype);
        }
        let whole =
            if own.is_float() { self.abs().unary(Unary::Floor) * self.sign() } else { self };
        let bound = if dtype == DType::I32 { 2_f64.powi(31) } else { 2_f64.powi(63) };
        let failed = !whole.less(bound) | whole.less(-bound);
        let checked = self.check(operation, Problem::Unrepresentable(dtype), failed, None);
        checked.unless(failed, 0.0).cast(dtype)
    }

    pub fn stop_gradient(self, levels: Option<u8>) -> Self {
        self.apply(Primitive::StopGradient { levels })
    }

    pub fn reshape(self, shape: &[usize]) -> Self {
        if *self.shape() == *shape { self } else { self.apply(Primitive::Reshape(shape.into())) }
    }

    pub fn insert_axis(self, axis: usize) -> Self {
        let mut shape = self.shape();
        shape.insert(axis, 1);
        self.reshape(&shape)
    }

    pub fn remove_axis(self, axis: usize) -> Self {
        let mut shape = self.shape();
        shape.remove(axis);
        self.reshape(&shape)
    }

    /// Replaces `axis` by two of these `lengths`.
    pub fn split_axis(self, axis: usize, lengths: [usize; 2]) -> Self {
        let shape = self.shape();
        self.reshape(&[&shape[..axis], &lengths, &shape[axis + 1..]].concat())
    }

    /// Replaces `axis` and the next by one.
    pub fn merge_with_next(self, axis: usize) -> Self {
        let mut shape = self.shape();
        let next = shape.remove(axis + 1);
        shape[axis] *= next;
        self.reshape(&shape)
    }

    /// Gives the result of a reduction over `axes` those axes again, with length 1.
    pub fn restore_axes(self, axes: &[usize]) -> Self {
        let mut shape = self.shape();
        axes.iter().for_each(|&axis| shape.insert(axis, 1));
        self.reshape(&shape)
    }

    /// Adds trailing axes of length 1, so that its axes line up with the first of `rank`.
    pub fn align_left(self, rank: usize) -> Self {
        self.restore_axes(&(self.rank()..rank).collect::<Shape>())
    }

    /// Adds leading axes as needed, and stretches those of length 1.
    pub fn broadcast(self, shape: &[usize]) -> Self {
        let own = self.shape();
        let aligned: Shape = repeat_n(1, shape.len() - own.len()).chain(own).collect();
        let value = self.reshape(&aligned);
        if *aligned == *shape { value } else { value.apply(Primitive::Broadcast(shape.into())) }
    }

    pub fn permute(self, axes: &[usize]) -> Self {
        if axes.is_sorted() { self } else { self.apply(Primitive::Permute(axes.into())) }
    }

    /// The inverse of `permute(axes)`.
    pub fn unpermute(self, axes: &[usize]) -> Self {
        let mut inverse: Shape = (0..axes.len()).collect();
        inverse.sort_by_key(|&axis| axes[axis]);
        self.permute(&inverse)
    }

    pub fn swap_axes(self, a: usize, b: usize) -> Self {
        let mut axes: Shape = (0..self.shape().len()).collect();
        axes.swap(a, b);
        self.permute(&axes)
    }

    /// The other axes keep their order.
    pub fn move_axis(self, from: usize, to: usize) -> Self {
        let mut axes: Shape = (0..self.rank()).filter(|&axis| axis != from).collect();
        axes.insert(to, from);
        self.permute(&axes)
    }

    /// Transposes each matrix.
    pub fn adjoint(self) -> Self {
        let rank = self.shape().len();
        self.swap_axes(rank - 2, rank - 1)
    }

    pub fn slice(self, slice: Slice) -> Self {
        let whole = slice.step == 1 && slice.len == self.shape()[slice.axis];
        if whole { self } else { self.apply(Primitive::Slice(slice)) }
    }

    pub fn narrow(self, axis: usize, start: usize, len: usize) -> Self {
        self.slice(Slice { axis, start, step: 1, len })
    }

    /// One position of the leading axis, which the result lacks.
    pub fn row(self, position: usize) -> Self {
        self.narrow(0, position, 1).remove_axis(0)
    }

    pub fn flip(self, axis: usize) -> Self {
        let len = self.shape()[axis];
        self.slice(Slice { axis, start: len.saturating_sub(1), step: -1, len })
    }

    pub fn concat(parts: &[Self], axis: usize) -> Self {
        match parts {
            [only] => *only,
            _ => parts[0].builder.apply(Primitive::Concat { axis }, parts),
        }
    }

    /// Moves each element up to a whole turn along an axis.
    pub fn roll(self, axis: usize, shift: usize) -> Self {
        let kept = self.shape()[axis] - shift;
        if shift == 0 || kept == 0 {
            return self;
        }
        Self::concat(&[self.narrow(axis, kept, shift), self.narrow(axis, 0, kept)], axis)
    }

    /// Adds zeros at both ends of an axis.
    pub fn pad(self, axis: usize, before: usize, after: usize) -> Self {
        self.pad_with(axis, (before, after), 0.0)
    }

    pub fn pad_with(self, axis: usize, (before, after): (usize, usize), fill: f64) -> Self {
        let margin = |count: usize| {
            let mut ty = self.ty();
            ty.shape[axis] = count;
            (count > 0).then(|| self.builder.full(&ty, fill))
        };
        let parts: Vec<_> =
            [margin(before), Some(self), margin(after)].into_iter().flatten().collect();
        Self::concat(&parts, axis)
    }

    /// `axes` are in increasing order.
    pub fn reduce(self, reduction: Reduction, axes: &[usize]) -> Self {
        if axes.is_empty() { self } else { self.apply(Primitive::Reduce(reduction, axes.into())) }
    }

    pub fn sum(self, axes: &[usize]) -> Self {
        self.reduce(Reduction::Sum, axes)
    }

    pub fn max(self, axes: &[usize]) -> Self {
        self.reduce(Reduction::Max, axes)
    }

    pub fn any(self, axes: &[usize]) -> Self {
        self.cast(DType::I32).max(axes).equal(1.0)
    }
}

macro_rules! operators {
    ($($op:ident $method:ident),*) => {$(
        impl<'b, R: Operand<'b>> $op<R> for Value<'b> {
            type Output = Self;
            fn $method(self, right: R) -> Self {
                self.binary(Binary::$op, right)
            }
        }

        impl<'b> $op<Value<'b>> for f64 {
            type Output = Value<'b>;
            fn $method(self, right: Value<'b>) -> Value<'b> {
                self.beside(right).binary(Binary::$op, right)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Value<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

impl Not for Value<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}

macro_rules! logic {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'b, R: Operand<'b>> $trait<R> for Value<'b> {
            type Output = Self;
            fn $method(self, right: R) -> Self {
                self.binary(Binary::$op, right)
            }
        }
    )*};
}
logic!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);
