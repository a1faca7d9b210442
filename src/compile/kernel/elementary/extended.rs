//! Numbers of twice the precision, as unevaluated sums (Knuth's two-sum, Dekker's product).

use super::Scalar;

/// `high + low`, where `low` is much the smaller.
#[derive(Clone, Copy)]
pub(super) struct Pair<'k> {
    pub high: Scalar<'k>,
    pub low: Scalar<'k>,
}

impl<'k> Pair<'k> {
    /// `a + b`, exactly.
    pub fn sum(a: Scalar<'k>, b: Scalar<'k>) -> Self {
        let high = a + b;
        let from_b = high - a;
        Self { high, low: (a - (high - from_b)) + (b - from_b) }
    }

    /// `a · b`, exactly, unless either is within half the digits of overflow.
    pub fn product(a: Scalar<'k>, b: Scalar<'k>) -> Self {
        let halves = |x: Scalar<'k>| {
            let spread = x * (libm::ldexp(1.0, (x.digits() + 1) / 2) + 1.0);
            let high = spread - (spread - x);
            (high, x - high)
        };
        let (high, (a1, a2), (b1, b2)) = (a * b, halves(a), halves(b));
        Self { high, low: ((a1 * b1 - high) + a1 * b2 + a2 * b1) + a2 * b2 }
    }

    /// The constant `high + low`, where `high` has no more digits than `like`.
    pub fn constant(like: Scalar<'k>, high: f64, low: f64) -> Self {
        Self { high: like.constant(high), low: like.constant(low) }
    }

    pub fn plus(self, term: Scalar<'k>) -> Self {
        let sum = Self::sum(self.high, term);
        Self { high: sum.high, low: sum.low + self.low }
    }

    pub fn times(self, other: Self) -> Self {
        let Self { high, low } = Self::product(self.high, other.high);
        Self { high, low: low + (self.high * other.low + self.low * other.high) }
    }

    pub fn rounded(self) -> Scalar<'k> {
        self.high + self.low
    }
}
