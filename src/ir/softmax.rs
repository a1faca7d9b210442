//! `logsumexp` and its slope, free of overflow.

use super::{Binary, Composite, Value};

impl Value<'_> {
    pub fn log_sum_exp(self, axes: &[usize]) -> Self {
        self.composite(Composite::Logsumexp, axes, |x| {
            let (top, weights) = weights(x, axes);
            vec![top + weights.sum(axes).log()]
        })[0]
    }

    pub fn softmax(self, axis: usize) -> Self {
        self.composite(Composite::Softmax, &[axis], |x| {
            let (_, weights) = weights(x, &[axis]);
            vec![weights / weights.sum(&[axis]).insert_axis(axis)]
        })[0]
    }
}

/// The greatest element, and the exponential of each element's gap from it.
fn weights<'b>(x: Value<'b>, axes: &[usize]) -> (Value<'b>, Value<'b>) {
    let top = x.stop_gradient(None).max(axes);
    (top, x.binary(Binary::Gap, top.restore_axes(axes)).exp())
}
