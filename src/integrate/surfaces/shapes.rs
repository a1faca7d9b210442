//! The shapes of [pulses](super::pulses), and whether bounds on an argument show one that the ends of a gap miss.
//!
//! The *height* of an argument is about the logarithm of the pulse there: an exponent itself, or minus the distance
//! from the middle of an edge.

use super::bounds::Bounds;
use super::trends::Trend;
use crate::integrate::vector::random_weights;
use crate::ir::{Binary, Primitive, Unary, Value};

/// A pulse is seen from an end whose height is within this of the greatest in the gap.
const REACH: f64 = 2.0;
/// But not if the other end is lower by this much. The function may be zero at the very crest, as the force of a barrier is.
const PLUNGE: f64 = 24.0;
/// A divisor's trough is seen from an end within this factor of its least magnitude.
const DEPTH: f64 = 8.0;
/// The same for one in the state, whose quotient may be raised to a high power.
const STEEP_DEPTH: f64 = 2.0;
/// The bounds on such a divisor are trusted if its greatest is within this factor of that at the corners.
const OVERSHOOT: f64 = 1.4;
/// Bounds are trusted if they rise above the ends by less than this many times the difference between those.
const LEAP: f64 = 8.0;
/// Bounds may be loose, so an exponent is tried no further than this above 0 and the ends, and also no further than those.
const HIGHEST: f64 = 40.0;
/// A pulse is flat below this height.
const FLAT: f64 = -34.0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// An exponential, at the greatest of its exponent.
    Crest,
    /// A function that changes only where its argument is near zero. So does an exponential in a divisor, as in Fermi's function.
    Edge,
    /// A quotient, at the least of its divisor.
    Trough,
}

/// What moves across a gap.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sight {
    /// The time of a step.
    Time,
    /// Its state too.
    State,
    /// The point of an integrand, from node to node.
    Nodes,
}

impl Kind {
    /// That of the function which a `primitive` applies to its last operand.
    pub fn of(primitive: &Primitive) -> Option<Self> {
        use {Binary::*, Unary::*};
        match primitive {
            Primitive::Unary(Exp | Expm1) => Some(Self::Crest),
            Primitive::Unary(Tanh | Sigmoid | Erf | Cosh | SechSquared) => Some(Self::Edge),
            Primitive::Binary(Div | DivAbsorbing | ChainDiv) => Some(Self::Trough),
            _ => None,
        }
    }

    /// Whether an argument with this `trend` can make a pulse that neither end of a gap sees.
    pub fn may_hide(self, trend: Trend) -> bool {
        trend == Trend::Any || self == Self::Edge && trend != Trend::Fixed
    }

    /// Where an `argument` with these values at the `corners` of a gap makes a pulse that is not seen from the first two.
    pub fn is_missed<'b>(
        self,
        sight: Sight,
        argument: Bounds<'b>,
        corners: &[Value<'b>],
        is_seen: Option<[Value<'b>; 2]>,
    ) -> Value<'b> {
        let (Bounds { low, high, .. }, heights) = match self {
            Self::Crest => (argument, corners.to_vec()),
            _ => (argument.abs().negated(), corners.iter().map(|x| -x.abs()).collect()),
        };
        let (first, last) = (heights[0], heights[1]);
        let lowest = heights.iter().copied().reduce(Value::minimum).expect("there are corners");
        if (self, sight) == (Self::Trough, Sight::State) {
            return first.maximum(last).less(STEEP_DEPTH * high) & (OVERSHOOT * lowest).less(low);
        }
        // A divisor may all but vanish at an end of a range, and the nodes feel that from afar.
        let seen = match is_seen.filter(|_| self != Self::Trough) {
            Some([sees_first, sees_last]) => {
                first.unless(!sees_first, last).maximum(last.unless(!sees_last, first))
            }
            None => first.maximum(last),
        };
        let mut is_missed = match self {
            Self::Trough => high.less(0.0) & seen.less(DEPTH * high),
            _ => {
                (seen + REACH).less(high)
                    | (high.less(REACH) & (first.minimum(last) + PLUNGE).less(high))
            }
        };
        // A pole is no pulse, and neither is an exponential that only grows.
        is_missed =
            is_missed & high.is_finite() & (argument.low.is_finite() | argument.high.is_finite());
        if sight == Sight::Nodes && self == Self::Crest {
            is_missed = is_missed & seen.less(REACH);
        }
        if sight == Sight::Time {
            return is_missed;
        }

        // Bounds are loose where terms cancel, as in the radius of a circular orbit. They then overshoot on both sides, while
        // the argument itself hardly changes.
        let mut is_sure = lowest.equal(low) | (2.0 * (lowest - low)).less(high - seen);
        if self != Self::Trough {
            is_sure = is_sure | (high - seen).less(LEAP * (first - last).abs());
        }
        if sight == Sight::Nodes && self == Self::Crest {
            // Nodes at which the exponential underflows tell nothing, so there any bounds are better.
            is_sure = is_sure | seen.less(seen.dtype().least_normal().ln());
        }
        is_missed & is_sure
    }

    /// Where the bounds on an `argument` reach into the part of a pulse that is not flat.
    pub fn is_tall(self, argument: Bounds) -> Value {
        match self {
            Self::Crest => !argument.high.at_most(FLAT),
            Self::Edge => argument.abs().low.less(-FLAT),
            Self::Trough => !argument.low.is_nan(),
        }
    }

    /// Two values within the bounds on an `argument`, at which the pulse is about its strongest.
    ///
    /// Each is a little off in its own way, which the `seed` picks, so that two pulses do not cancel. The second is off the other
    /// way, so that their difference takes both signs.
    pub fn within<'b>(
        self,
        argument: Bounds<'b>,
        corners: &[Value<'b>],
        seed: usize,
    ) -> [Value<'b>; 2] {
        let Bounds { low, high, .. } = argument;
        let offset = random_weights(low.builder, &low.ty(), seed).abs();
        [(offset, HIGHEST), (1.5 - offset, 0.0)].map(|(offset, most)| match self {
            Self::Crest => {
                high.minimum(corners[0].maximum(corners[1]).maximum(0.0) + most) - offset
            }
            // The middle itself may be a pole, as that of Planck's law is.
            Self::Edge => (offset * (low + high).sign_or_one()).maximum(low).minimum(high),
            // Just off a pole, a quotient of zero strength is still zero.
            Self::Trough => {
                let least = low.maximum(0.0).minimum(high);
                least.unless(least.equal(0.0), low.dtype().epsilon() * corners[0])
            }
        })
    }
}
