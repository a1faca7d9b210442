//! A tangent or cotangent inside a rule, with what is known about its zeros.
//!
//! The branch that a `select` does not take must contribute nothing, even where its slope is NaN
//! or infinite. So a tangent that has passed a select is *masked*, and multiplies by primitives in
//! which zero absorbs everything. Other tangents use plain arithmetic, and pay nothing.

use crate::ir::{Binary, Builder, Fourier, Solve, Type, Value};
use std::ops::{Add, Div, Mul, Neg, Sub};

/// Ordered by how much care a tangent needs, so that `max` joins two kinds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Zero,
    Plain,
    Masked,
}

#[derive(Clone, Copy)]
pub(crate) struct Tangent<'b> {
    /// `None` is a symbolic zero.
    value: Option<Value<'b>>,
    masked: bool,
}

impl<'b> From<Value<'b>> for Tangent<'b> {
    fn from(value: Value<'b>) -> Self {
        Self { value: Some(value), masked: false }
    }
}

impl<'b> Tangent<'b> {
    pub const ZERO: Self = Self { value: None, masked: false };

    pub(super) fn kind(self) -> Kind {
        match self.value {
            None => Kind::Zero,
            Some(_) if self.masked => Kind::Masked,
            Some(_) => Kind::Plain,
        }
    }

    pub(super) fn is_masked(self) -> bool {
        self.kind() == Kind::Masked
    }

    /// `value`, with what is known about a tangent of this `kind`.
    pub(super) fn of_kind(kind: Kind, value: Value<'b>) -> Self {
        Self { value: (kind != Kind::Zero).then_some(value), masked: kind == Kind::Masked }
    }

    pub(super) fn is_zero(self) -> bool {
        self.value.is_none()
    }

    pub(super) fn value(self) -> Option<Value<'b>> {
        self.value
    }

    /// The value, with a symbolic zero written out.
    pub fn dense(self, builder: &'b Builder, ty: &Type) -> Value<'b> {
        self.value.unwrap_or_else(|| builder.full(ty, 0.0))
    }

    pub(super) fn masked_if(self, masked: bool) -> Self {
        Self { value: self.value, masked: self.masked || masked }
    }

    /// Applies a linear function that only moves, adds or rounds elements.
    pub(super) fn map(self, f: impl FnOnce(Value<'b>) -> Value<'b>) -> Self {
        Self { value: self.value.map(f), masked: self.masked }
    }

    pub(super) fn select(condition: Value<'b>, then: Self, otherwise: Self) -> Self {
        let value = then.value.or(otherwise.value).map(|either| {
            let dense = |tangent: Self| tangent.dense(either.builder, &either.ty());
            condition.select(dense(then), dense(otherwise))
        });
        Self { value, masked: true }
    }

    /// The transform of two `planes`, which are not both zero.
    pub(super) fn transformed(fourier: Fourier, planes: &[Self]) -> Vec<Self> {
        let either = planes[0].value.or(planes[1].value).expect("one is not zero");
        let results = fourier.of([0, 1].map(|i| planes[i].dense(either.builder, &either.ty())));
        let masked = planes.iter().any(|plane| plane.is_masked());
        results.map(|value| Self::from(value).masked_if(masked)).into()
    }

    /// `self · right`, as matrices.
    pub(super) fn matmul(self, right: Value<'b>) -> Self {
        self.map(|left| left.matmul(right, self.masked))
    }

    /// `left · self`, as matrices.
    pub(super) fn matmul_by(self, left: Value<'b>) -> Self {
        self.map(|right| left.matmul(right, self.masked))
    }

    /// `matrix⁻¹ · self`.
    pub(super) fn solved_by(self, matrix: Value<'b>, solve: Solve) -> Self {
        let absorbing = self.masked || solve.absorbing;
        self.map(|right| matrix.solve(right, Solve { absorbing, ..solve })).masked_if(absorbing)
    }
}

/// The values of the tangents whose slot in `kinds` is not zero, for passing into or out of a loop.
pub(super) fn pack<'b>(
    builder: &'b Builder,
    kinds: &[Kind],
    tangents: &[Tangent<'b>],
    types: &[Type],
) -> Vec<Value<'b>> {
    let slots = kinds.iter().zip(tangents).zip(types).filter(|((kind, _), _)| **kind != Kind::Zero);
    slots.map(|((_, tangent), ty)| tangent.dense(builder, ty)).collect()
}

/// Every tangent's value, for values of the given types.
pub(super) fn dense<'b>(
    builder: &'b Builder,
    tangents: &[Tangent<'b>],
    types: &[Type],
) -> Vec<Value<'b>> {
    tangents.iter().zip(types).map(|(tangent, ty)| tangent.dense(builder, ty)).collect()
}

/// The inverse of [`pack`].
pub(super) fn unpack<'b>(kinds: &[Kind], values: &[Value<'b>]) -> Vec<Tangent<'b>> {
    let mut values = values.iter().copied();
    let tangent = |&kind| match kind {
        Kind::Zero => Tangent::ZERO,
        Kind::Plain | Kind::Masked => {
            Tangent { value: values.next(), masked: kind == Kind::Masked }
        }
    };
    kinds.iter().map(tangent).collect()
}

pub(super) fn kinds(tangents: &[Tangent]) -> Vec<Kind> {
    tangents.iter().map(|tangent| tangent.kind()).collect()
}

impl Add for Tangent<'_> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        match (self.value, other.value) {
            (_, None) => self,
            (None, _) => other,
            (_, Some(right)) => self.map(|left| left + right).masked_if(other.masked),
        }
    }
}

impl Sub for Tangent<'_> {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        match (self.value, other.value) {
            (_, None) => self,
            (None, _) => -other,
            (_, Some(right)) => self.map(|left| left - right).masked_if(other.masked),
        }
    }
}

impl Neg for Tangent<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.map(Value::neg)
    }
}

impl<'b> Mul<Value<'b>> for Tangent<'b> {
    type Output = Self;
    fn mul(self, slope: Value<'b>) -> Self {
        let op = if self.masked { Binary::MulAbsorbing } else { Binary::Mul };
        self.map(|value| value.binary(op, slope))
    }
}

impl<'b> Div<Value<'b>> for Tangent<'b> {
    type Output = Self;
    fn div(self, divisor: Value<'b>) -> Self {
        let op = if self.masked { Binary::DivAbsorbing } else { Binary::Div };
        self.map(|value| value.binary(op, divisor))
    }
}
