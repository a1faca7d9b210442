//! Arithmetic on the arrays of a tangent, each in its own precision.

use super::trajectory::are_finite;
use crate::ir::{Builder, DType, Shape, Type, Value};

/// The arrays of a step in the state, or of a slope: such a step per SI unit of time.
pub(super) type Vector<'b> = Vec<Value<'b>>;

/// `Σ weights[i] · vectors[i]`.
pub(super) fn weighted_sum<'b>(weights: &[f64], vectors: &[Vector<'b>]) -> Vector<'b> {
    let sum = |array: usize| {
        let terms = vectors.iter().zip(weights).filter(|(_, weight)| **weight != 0.0);
        let terms = terms.map(|(vector, &weight)| vector[array] * weight);
        terms.reduce(|sum, term| sum + term).expect("a weight is not zero")
    };
    (0..vectors[0].len()).map(sum).collect()
}

pub(super) fn scaled<'b>(vector: &[Value<'b>], factor: Value<'b>) -> Vector<'b> {
    vector.iter().map(|&x| x * factor.cast(x.dtype())).collect()
}

pub(super) fn zip<'b>(
    a: &[Value<'b>],
    b: &[Value<'b>],
    f: impl Fn(Value<'b>, Value<'b>) -> Value<'b>,
) -> Vector<'b> {
    a.iter().zip(b).map(|(&a, &b)| f(a, b)).collect()
}

/// The greatest `|x| / bound` over all axes but the `leading` ones, which the bounds may lack.
pub(super) fn worst_ratio<'b>(
    builder: &'b Builder,
    leading: &Type,
    vector: &[Value<'b>],
    bounds: &[Value<'b>],
) -> Value<'b> {
    let pairs = vector.iter().zip(bounds).filter(|(x, _)| x.ty().len() > 0);
    let ratios = pairs.map(|(x, &bound)| {
        let axes = Shape::from_iter(leading.shape.len()..x.rank());
        (x.abs() / bound).max(&axes).cast(leading.dtype)
    });
    ratios.reduce(Value::maximum).unwrap_or_else(|| builder.full(leading, 0.0)).stop_gradient(None)
}

pub(super) fn all_finite<'b>(builder: &'b Builder, arrays: &[Value<'b>]) -> Value<'b> {
    are_finite(builder, arrays, &[])
}

/// `x`, with `fallback` in place of each NaN and infinity.
pub(super) fn finite_or<'b>(x: Value<'b>, fallback: Value<'b>) -> Value<'b> {
    x.is_finite().select(x, fallback)
}

pub(super) fn flag(builder: &Builder, is_set: bool) -> Value<'_> {
    builder.scalar(DType::Bool, f64::from(u8::from(is_set)))
}

/// Whether any element of any of the arrays is true.
pub(super) fn any<'b>(
    builder: &'b Builder,
    arrays: impl IntoIterator<Item = Value<'b>>,
) -> Value<'b> {
    let each = arrays.into_iter().map(|x| match x.rank() {
        0 => x,
        rank => x.any(&Shape::from_iter(0..rank)),
    });
    each.reduce(|a, b| a | b).unwrap_or_else(|| flag(builder, false))
}

/// Numbers between 1/2 and 1 in size, with no pattern in their signs. `seed` picks the sequence.
pub(super) fn random_weights<'b>(builder: &'b Builder, ty: &Type, seed: usize) -> Value<'b> {
    let count = builder.iota(ty.len()).cast(ty.dtype) + (seed + 1) as f64;
    let wave = (count * count).sin();
    (0.5 * (wave + wave.sign_or_one())).reshape(&ty.shape)
}
