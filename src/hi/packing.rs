//! The arrays of a value as one vector inside a program, and back.

use super::with_starts;
use crate::ir::{DType, Type, Value};

/// Arrays with the same `leading` axes, as one array whose last axis runs through all their other elements.
pub(crate) fn packed<'b>(arrays: &[Value<'b>], leading: &[usize], dtype: DType) -> Value<'b> {
    let part = |x: &Value<'b>| {
        let rest = x.shape()[leading.len()..].iter().product();
        x.cast(dtype).reshape(&[leading, &[rest]].concat())
    };
    Value::concat(&Vec::from_iter(arrays.iter().map(part)), leading.len())
}

/// A vector, cut into arrays of these `types`.
pub(crate) fn unpacked<'b>(vector: Value<'b>, types: &[Type]) -> Vec<Value<'b>> {
    let part = |(start, ty): (usize, &Type)| {
        vector.narrow(0, start, ty.len()).reshape(&ty.shape).cast(ty.dtype)
    };
    with_starts(types).map(part).collect()
}

/// `f32` if all the `types` are, and otherwise `f64`.
pub(crate) fn precision<'t>(types: impl IntoIterator<Item = &'t Type>) -> DType {
    if types.into_iter().all(|ty| ty.dtype == DType::F32) { DType::F32 } else { DType::F64 }
}
