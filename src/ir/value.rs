//! The symbolic tensor in which rules and composite operations are written.
//!
//! Element-wise methods broadcast as NumPy does, and take plain numbers. Rearrangements that
//! would change nothing add no step.

use super::{Binary, Builder, Compare, DType, Primitive, Shape, Slice, Type, Unary, Var};
use super::{Literal, broadcast_shapes};
use std::iter::repeat_n;
use std::ops::{Add, BitOr, Div, Mul, Neg, Not, Sub};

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

    /// The constant that fills this value, if one plainly does.
    pub fn literal(mut self) -> Option<Literal> {
        loop {
            match self.definition()? {
                (Primitive::Constant(literal), _) => return Some(literal),
                (Primitive::Broadcast(_) | Primitive::Reshape(_), operand) => self = operand?,
                _ => return None,
            }
        }
    }

    pub fn full_like(self, value: f64) -> Self {
        self.builder.full(&self.ty(), value)
    }

    fn apply(self, primitive: Primitive) -> Self {
        self.builder.apply(primitive, &[self])
    }

    fn elementwise<const N: usize>(primitive: Primitive, operands: [Self; N]) -> Self {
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

    pub fn binary(self, op: Binary, right: impl Operand<'b>) -> Self {
        Self::elementwise(Primitive::Binary(op), [self, right.beside(self)])
    }

    pub fn compare(self, op: Compare, right: impl Operand<'b>) -> Self {
        Self::elementwise(Primitive::Compare(op), [self, right.beside(self)])
    }

    pub fn equal(self, right: impl Operand<'b>) -> Self {
        self.compare(Compare::Equal, right)
    }

    pub fn select(self, then: Self, otherwise: Self) -> Self {
        Self::elementwise(Primitive::Select, [self, then, otherwise])
    }

    /// Booleans become 0 and 1.
    pub fn cast(self, dtype: DType) -> Self {
        match self.dtype() {
            own if own == dtype => self,
            DType::Bool => {
                self.select(self.builder.scalar(dtype, 1.0), self.builder.scalar(dtype, 0.0))
            }
            DType::F32 | DType::F64 => self.apply(Primitive::Cast(dtype)),
        }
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

    /// Adds zeros at both ends of an axis.
    pub fn pad(self, axis: usize, before: usize, after: usize) -> Self {
        let zeros = |count: usize| {
            let mut ty = self.ty();
            ty.shape[axis] = count;
            (count > 0).then(|| self.builder.full(&ty, 0.0))
        };
        let parts: Vec<_> =
            [zeros(before), Some(self), zeros(after)].into_iter().flatten().collect();
        Self::concat(&parts, axis)
    }

    /// `axes` are in increasing order.
    pub fn sum(self, axes: &[usize]) -> Self {
        if axes.is_empty() { self } else { self.apply(Primitive::Sum(axes.into())) }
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

impl BitOr for Value<'_> {
    type Output = Self;
    fn bitor(self, right: Self) -> Self {
        self.binary(Binary::Or, right)
    }
}
