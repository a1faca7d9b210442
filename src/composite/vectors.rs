//! Several arrays as one vector. Sums are in the greatest of their precisions.

use crate::ir::{DType, Shape, Value};

fn widest(x: &[Value]) -> DType {
    if x.iter().all(|x| x.dtype() == DType::F32) { DType::F32 } else { DType::F64 }
}

fn all_axes(x: Value) -> Shape {
    (0..x.rank()).collect()
}

/// There is at least one pair.
pub(crate) fn inner_product<'b>(a: &[Value<'b>], b: &[Value<'b>]) -> Value<'b> {
    let dtype = widest(&[a, b].concat());
    let terms = a.iter().zip(b).map(|(&a, b)| (a.cast(dtype) * b.cast(dtype)).sum(&all_axes(a)));
    terms.reduce(|sum, term| sum + term).expect("there is an array")
}

/// One number for each array, as a list.
fn each<'b>(x: &[Value<'b>], f: impl Fn(Value<'b>, &[usize]) -> Value<'b>) -> Value<'b> {
    let number = |&own: &Value<'b>| f(own, &all_axes(own)).cast(widest(x)).insert_axis(0);
    Value::concat(&x.iter().map(number).collect::<Vec<_>>(), 0)
}

/// The Euclidean norm, free of overflow.
pub(crate) fn length<'b>(x: &[Value<'b>]) -> Value<'b> {
    each(x, Value::norm).norm(&[0])
}

/// The greatest magnitude of an element, or zero.
pub(crate) fn greatest<'b>(x: &[Value<'b>]) -> Value<'b> {
    each(x, |x, axes| x.abs().max(axes)).max(&[0]).maximum(0.0)
}
