//! Reductions that need care to stay in range.

use crate::ir::Value;

/// `x` less its mean, and the number of elements in each mean.
///
/// The second pass removes what rounding left of the mean, so equal elements give exact zeros.
pub(crate) fn deviations<'b>(x: Value<'b>, axes: &[usize]) -> (Value<'b>, f64) {
    let count = axes.iter().map(|&axis| x.shape()[axis] as f64).product::<f64>();
    let centred = |x: Value<'b>| x - (x.sum(axes) / count).restore_axes(axes);
    (centred(centred(x)), count)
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
