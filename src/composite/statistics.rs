//! Reductions that need care to stay in range.

use crate::ir::{Binary, DType, Value};

/// Where the plain sum of squares nears the ends of the range, `x` is scaled by a power of two.
pub(crate) fn norm<'b>(x: Value<'b>, axes: &[usize]) -> Value<'b> {
    let (limit, power) = if x.dtype() == DType::F32 { (1e30, 90) } else { (1e290, 600) };
    let rough = (x * x).sum(axes);
    let factor = |power: i32| rough.full_like(libm::ldexp(1.0, power));
    let moderate = rough.less(1.0 / limit).select(factor(power), factor(0));
    let scale = rough.less(limit).select(moderate, factor(-power));

    let scaled = x * scale.restore_axes(axes);
    let squares = (scaled * scaled).sum(axes);
    squares.equal(0.0).select(squares.full_like(0.0), squares.sqrt()) / scale
}

/// `x` less its mean, and the number of elements in each mean.
///
/// The second pass removes what rounding left of the mean, so equal elements give exact zeros.
pub(crate) fn deviations<'b>(x: Value<'b>, axes: &[usize]) -> (Value<'b>, f64) {
    let count = axes.iter().map(|&axis| x.shape()[axis] as f64).product::<f64>();
    let centred = |x: Value<'b>| x - (x.sum(axes) / count).restore_axes(axes);
    (centred(centred(x)), count)
}

/// The greatest element, as a constant, and the exponential of each element's gap from it.
fn weights<'b>(x: Value<'b>, axes: &[usize]) -> (Value<'b>, Value<'b>) {
    let top = x.stop_gradient(None).max(axes);
    (top, x.binary(Binary::Gap, top.restore_axes(axes)).exp())
}

pub(crate) fn log_sum_exp<'b>(x: Value<'b>, axes: &[usize]) -> Value<'b> {
    let (top, weights) = weights(x, axes);
    top + weights.sum(axes).log()
}

pub(crate) fn softmax(x: Value, axis: usize) -> Value {
    let (_, weights) = weights(x, &[axis]);
    weights / weights.sum(&[axis]).insert_axis(axis)
}
