//! Functions along one axis that keep it.

use super::{Array, AxisIndex, Float, Number};
use crate::ir::{Binary, Loop, Value};
use crate::unit::{Dimensionless, Unit};

impl<E: Number, U: Unit> Array<E, U> {
    /// The running sum. In `f32` it is kept to twice the precision.
    #[track_caller]
    pub fn cumsum(&self, axis: impl AxisIndex) -> Self {
        self.accumulate("cumsum", axis, Binary::Add, Some(-0.0))
    }

    /// The running product. Its derivatives are exact at zeros.
    #[track_caller]
    pub fn cumprod(&self, axis: impl AxisIndex) -> Self
    where
        U: Dimensionless,
    {
        self.accumulate("cumprod", axis, Binary::Mul, Some(1.0))
    }

    /// The running maximum. Of equal elements, the first has the derivative.
    #[track_caller]
    pub fn cummax(&self, axis: impl AxisIndex) -> Self {
        self.accumulate("cummax", axis, Binary::Maximum, None)
    }

    /// The running minimum. Of equal elements, the first has the derivative.
    #[track_caller]
    pub fn cummin(&self, axis: impl AxisIndex) -> Self {
        self.accumulate("cummin", axis, Binary::Minimum, None)
    }

    /// Each element less the one before it, so the axis is one shorter.
    #[track_caller]
    pub fn diff(&self, axis: impl AxisIndex) -> Self {
        let axis = self.axis("diff", axis);
        let (length, shorter) = (self.shape()[axis], self.shape()[axis].saturating_sub(1));
        self.map(|x| x.narrow(axis, length - shorter, shorter) - x.narrow(axis, 0, shorter))
    }

    /// Without an `identity` it starts from the first element, which then keeps its derivative
    /// even if it is infinite.
    #[track_caller]
    fn accumulate(
        &self,
        operation: &'static str,
        axis: impl AxisIndex,
        op: Binary,
        identity: Option<f64>,
    ) -> Self {
        let axis = self.axis(operation, axis);
        if self.is_empty() {
            return self.clone();
        }
        self.map(|x| {
            let x = x.move_axis(axis, 0);
            let (first, rest) = match identity {
                Some(identity) => (x.builder.full(&x.ty().row(), identity), x),
                None => (x.row(0), x.narrow(0, 1, x.shape()[0] - 1)),
            };
            let operands = Loop { carries: &[first], streams: &[rest], captured: &[] };
            let before = x.builder.associative(false, operands, |_, step| {
                vec![step.carries[0].binary(op, step.streams[0])]
            })[1];
            let after = before.binary(op, rest);
            if identity.is_some() { after } else { Value::concat(&[x.narrow(0, 0, 1), after], 0) }
                .move_axis(0, axis)
        })
    }
}

impl<E: Float, U: Unit> Array<E, U> {
    /// The running [`logsumexp`](Self::logsumexp).
    #[track_caller]
    pub fn cumlogsumexp(&self, axis: impl AxisIndex) -> Self
    where
        U: Dimensionless,
    {
        self.accumulate("cumlogsumexp", axis, Binary::LogAddExp, None)
    }

    /// The exponentials over their sum, free of overflow. Equal infinities count as equal numbers.
    #[track_caller]
    pub fn softmax(&self, axis: impl AxisIndex) -> Self
    where
        U: Dimensionless,
    {
        let axis = self.axis("softmax", axis);
        self.map(|x| x.softmax(axis))
    }
}
