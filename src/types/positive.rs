//! Positive quantities, which move by factors.

use super::{expect_shape, prints_as, refuse_any};
use covector::units::{Named, One, Unit, ZERO};
use covector::{Argument, Array, Float, HiType, Linear, Lower};
use std::fmt::{self, Debug, Formatter};

/// Quantities that stay positive, such as masses or variances. Their steps are logarithms, which
/// have no unit, so one fit suits any scale.
///
/// ```
/// use covector::grad;
/// use covector::types::Positive;
/// use covector::units::{M, Metre};
///
/// let gradient = grad(|side: &Positive<Metre>| side.value().square(), &Positive::new(&(3.0 * M)));
/// assert_eq!(gradient.0.to_string(), "18 m²");
/// ```
#[derive(Clone, PartialEq, Lower)]
#[hi(validate = Self::validate)]
pub struct Positive<U: Unit = One, E: Float = f64>(Array<E, U>);

/// A step from a [`Positive`]: the natural logarithm of the factor by which it grows.
#[derive(Debug, Clone, PartialEq, Linear)]
#[hi(dual = PerLogRatio)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct LogRatio<A = Array>(pub A);

/// A gradient by a [`Positive`].
#[derive(Debug, Clone, PartialEq, Linear)]
#[hi(dual = LogRatio)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct PerLogRatio<A = Array>(pub A);

impl<U: Unit, E: Float> Positive<U, E> {
    /// From quantities above zero.
    ///
    /// # Panics
    /// If one is not.
    #[track_caller]
    pub fn new(x: &impl Argument<Array<E, U>>) -> Self {
        let x = &*x.lend();
        Self(x.refuse_where(&x.less_equal(ZERO), "Positive::new", "needs numbers above 0"))
    }

    /// The quantities.
    pub fn value(&self) -> &Array<E, U> {
        &self.0
    }

    /// A long step may underflow to 0, so a file may hold that.
    fn validate(&mut self) -> Result<(), &'static str> {
        refuse_any(self.0.less(ZERO), "it has a negative number")
    }
}

impl<U: Unit, E: Float> HiType for Positive<U, E> {
    type Tangent = LogRatio<Array<E>>;

    fn retract(&self, step: &Self::Tangent) -> Self {
        expect_shape("retract", step.0.shape(), self.0.shape());
        Self(&self.0 * step.0.exp())
    }

    /// Near 1 the ratio is more exact than two logarithms, and far from it, it may overflow.
    fn local(&self, other: &Self) -> Self::Tangent {
        expect_shape("local", other.0.shape(), self.0.shape());
        let [from, to] = [self, other].map(|x| x.0.value_in(Named::SI));
        let near = (&to / &from).log();
        LogRatio(near.abs().less(64.0).select(&near, to.log() - from.log()))
    }
}

prints_as!([U: Unit, E: Float] Positive<U, E>, |x| x.0, "");

impl<U: Unit, E: Float> Debug for Positive<U, E> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.debug_tuple("Positive").field(&self.0).finish()
    }
}
