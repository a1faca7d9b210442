//! An operator at one point.

use crate::array::Array;
use crate::custom::copy;
use crate::error::{Result, or_fail};
use crate::hi::{Cotangent, HiType, Linear, OneUnit};
use crate::transform::{Pullback, Pushforward, both_ways};
use crate::unit::{Product, Unit};
use std::fmt::{self, Debug, Formatter};

/// The value of an [`Operator`](super::Operator) at a point, and its derivative `D` there.
///
/// It holds all that it needs, so any number of them can be in use at once.
pub struct Linearization<X: HiType, Y: HiType> {
    value: Y,
    /// A function with a rule of its own may have only one of these.
    forward: Result<Pushforward<X, Y>>,
    backward: Result<Pullback<X, Y>>,
}

impl<X: HiType, Y: HiType> Linearization<X, Y> {
    #[track_caller]
    pub(super) fn new(f: &dyn Fn(&X) -> Y, x: &X) -> Self {
        let (value, forward, backward) = both_ways(f, x);
        Self { value, forward, backward }
    }

    /// The operator's value.
    pub fn value(&self) -> &Y {
        &self.value
    }

    /// `D·step`.
    #[track_caller]
    pub fn derivative(&self, step: &X::Tangent) -> Y::Tangent {
        or_fail(self.forward.as_ref().map_err(Clone::clone)).push(step)
    }

    /// `Dᴴ·gradient`, the adjoint for `⟨a, b⟩ = Re Σ conj(a)·b`.
    #[track_caller]
    pub fn adjoint(&self, gradient: &Cotangent<Y>) -> Cotangent<X> {
        self.pullback().pull(gradient)
    }

    /// `Dᴴ·D·step`. That is the gradient of `½‖D·step‖²`, so the outputs must share one unit `U`.
    #[track_caller]
    pub fn normal<U: Unit>(&self, step: &X::Tangent) -> Cotangent<X, Array<f64, Product<U, U>>>
    where
        Y::Tangent: OneUnit<U>,
    {
        let (change, loss) = (self.derivative(step), Array::<f64, Product<U, U>>::zeros([]));
        self.pullback().pull_for(&loss, &change.dual(&loss))
    }

    #[track_caller]
    fn pullback(&self) -> &Pullback<X, Y> {
        or_fail(self.backward.as_ref().map_err(Clone::clone))
    }
}

impl<X: HiType, Y: HiType> Clone for Linearization<X, Y> {
    fn clone(&self) -> Self {
        Self {
            value: copy(&self.value),
            forward: self.forward.clone(),
            backward: self.backward.clone(),
        }
    }
}

impl<X: HiType, Y: HiType + Debug> Debug for Linearization<X, Y> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.debug_struct("Linearization").field("value", &self.value).finish_non_exhaustive()
    }
}
