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

/// The elements at the two ranks around `share`, weighted by their nearness.
pub(crate) fn quantile<'b>(x: Value<'b>, axes: &[usize], share: f64) -> Value<'b> {
    let rows = x.merge_last(axes);
    let (axis, order) = (rows.rank() - 1, rows.argsort(rows.rank() - 1));
    let ranked = |rank: f64| rows.take_along(axis, order.narrow(axis, rank as usize, 1));
    let last = rows.shape()[axis] as f64 - 1.0;
    let (below, weight) = ((share * last).floor(), (share * last).fract());
    let mut value = ranked(below);
    if weight > 0.0 {
        let above = ranked(below + 1.0);
        value = (value * (1.0 - weight) + above * weight).unless(value.equal(above), value);
    }
    value.unless(ranked(last).is_nan(), f64::NAN).remove_axis(axis)
}
