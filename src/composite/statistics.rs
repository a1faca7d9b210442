//! Reductions that need care to stay in range.

use crate::ir::{Binary, Composite, Value};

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
    x.composite(Composite::Logsumexp, axes, |x| {
        let (top, weights) = weights(x, axes);
        vec![top + weights.sum(axes).log()]
    })[0]
}

pub(crate) fn softmax(x: Value, axis: usize) -> Value {
    x.composite(Composite::Softmax, &[axis], |x| {
        let (_, weights) = weights(x, &[axis]);
        vec![weights / weights.sum(&[axis]).insert_axis(axis)]
    })[0]
}
