//! The change of variable that makes any range finite, and weakens singularities at its ends.
//!
//! Each half of the range has a coordinate `s`, which runs from 0 at its own end to 1 at the middle. Floats
//! are dense near 0, so both ends are resolved equally well. A *position* is `s` in the first half, and `−s` in the second.
//!
//! | the end | the point | what becomes smooth in `s` |
//! |---|---|---|
//! | finite | `end + (middle − end)·s²` | `1/√(x − end)` |
//! | infinite | `middle ± scale·(1/s² − 1)` | a tail of `x^(−3/2)` |

use crate::ir::Value;

/// A search for jumps comes no nearer to an end than this position.
pub(super) const LEAST_POSITION: f64 = 1e-8;

#[derive(Clone, Copy)]
pub(super) struct Range<'b> {
    pub from: Value<'b>,
    pub to: Value<'b>,
    pub scale: Value<'b>,
}

impl<'b> Range<'b> {
    /// That of the first three `operands`.
    pub fn of(operands: &[Value<'b>]) -> Self {
        Self { from: operands[0], to: operands[1], scale: operands[2] }
    }

    /// A finite point between the ends.
    pub fn middle(self) -> Value<'b> {
        let Self { from, to, scale } = self;
        let [near, other] = [[from, to], [to, from]].map(|[end, other]| {
            (0.5 * end + 0.5 * other).unless(other.is_infinite(), end + other.sign() * scale)
        });
        near.unless(from.is_infinite(), other.unless(to.is_infinite(), 0.0))
    }

    /// The points at these `positions`, and the length of the range per unit of position there. That is
    /// negative if the range runs backwards.
    pub fn at(self, positions: Value<'b>) -> [Value<'b>; 2] {
        let Self { from, to, scale } = self;
        let (s, end, middle) =
            (positions.abs(), from.unless(positions.less(0.0), to), self.middle());
        let direction = from.less(to).cast(s.dtype()) - to.less(from).cast(s.dtype());
        let beyond = end.sign() * scale * ((1.0 - s) * (1.0 + s) / (s * s));
        let points = end.is_infinite().select(middle + beyond, end + (middle - end) * (s * s));
        let stretch = end.is_infinite().select(scale / (s * s * s), (middle - end).abs() * s);
        [points, 2.0 * direction * stretch]
    }
}

/// A `position`, kept off the end of its half of the range.
pub(super) fn within_half<'b>(position: Value<'b>, is_second: Value<'b>) -> Value<'b> {
    is_second.select(position.minimum(-LEAST_POSITION), position.maximum(LEAST_POSITION))
}

/// The part of one half of a range between two positions. It has positions of its own, as a range has, which weaken a
/// singularity at an end that is the crossing of a switch.
#[derive(Clone, Copy)]
pub(super) struct Piece<'b> {
    pub ends: [Value<'b>; 2],
    pub is_crossing: [Value<'b>; 2],
}

impl<'b> Piece<'b> {
    /// The positions in the range for these of its own, and the length of the former per unit of the latter.
    pub fn at(self, positions: Value<'b>) -> [Value<'b>; 2] {
        let (s, is_second) = (positions.abs(), positions.less(0.0));
        let [end, is_crossing] =
            [self.ends, self.is_crossing].map(|[first, second]| is_second.select(second, first));
        let reach = 0.5 * (self.ends[0] + self.ends[1]) - end;
        [
            end + reach * s.unless(is_crossing, s * s),
            reach.abs() * s.full_like(1.0).unless(is_crossing, 2.0 * s),
        ]
    }
}
