//! Probabilities, which move in log-odds.

use super::prints_as;
use covector::{Argument, Array, Float, HiType, Linear, Lower};
use std::fmt::{self, Debug, Formatter};

/// Probabilities. No step leads outside 0 to 1, and those near 1 are as exact as those near 0.
///
/// ```
/// use covector::types::Probability;
/// use covector::{Array, grad};
///
/// let heads = Probability::new(&Array::scalar(0.5));
/// let gradient = grad(|p: &Probability| 7.0 * p.log() + 3.0 * p.complement().log(), &heads);
/// assert_eq!(gradient.0.item(), 2.0);
/// ```
#[derive(Clone, PartialEq, Lower)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(bound = ""))]
pub struct Probability<E: Float = f64> {
    log_odds: Array<E>,
}

/// A step from a [`Probability`]: a change in `log(p / (1 − p))`.
#[derive(Debug, Clone, PartialEq, Linear)]
#[hi(dual = PerLogOdds)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct LogOdds<A = Array>(pub A);

/// A gradient by a [`Probability`].
#[derive(Debug, Clone, PartialEq, Linear)]
#[hi(dual = LogOdds)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct PerLogOdds<A = Array>(pub A);

impl<E: Float> Probability<E> {
    /// From numbers between 0 and 1. At either end no step moves it, and the slope by `p` is NaN.
    ///
    /// # Panics
    /// If one is outside that range.
    #[track_caller]
    pub fn new(p: &impl Argument<Array<E>>) -> Self {
        let p = &*p.lend();
        let p = p.refuse_where(
            &(p.less(0.0) | p.greater(1.0)),
            "Probability::new",
            "needs numbers from 0 to 1",
        );
        Self { log_odds: p.log() - (-&p).log1p() }
    }

    /// From `log(p / (1 − p))`.
    pub fn from_log_odds(log_odds: Array<E>) -> Self {
        Self { log_odds }
    }

    /// `p`.
    #[track_caller]
    pub fn value(&self) -> Array<E> {
        self.log_odds.sigmoid()
    }

    /// `log(p / (1 − p))`.
    pub fn log_odds(&self) -> &Array<E> {
        &self.log_odds
    }

    /// `log p`, which is finite even where `p` rounds to 0.
    #[track_caller]
    pub fn log(&self) -> Array<E> {
        -(-&self.log_odds).softplus()
    }

    /// `1 − p`.
    #[track_caller]
    #[must_use]
    pub fn complement(&self) -> Self {
        Self { log_odds: -&self.log_odds }
    }
}

impl<E: Float> HiType for Probability<E> {
    type Tangent = LogOdds<Array<E>>;

    fn retract(&self, step: &Self::Tangent) -> Self {
        Self { log_odds: self.log_odds.retract(&step.0) }
    }

    fn local(&self, other: &Self) -> Self::Tangent {
        LogOdds(self.log_odds.local(&other.log_odds))
    }
}

prints_as!([E: Float] Probability<E>, |p| p.value(), "");

impl<E: Float> Debug for Probability<E> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.debug_tuple("Probability").field(&self.value()).finish()
    }
}
