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

#[derive(Clone, Copy)]
pub(super) struct Range<'b> {
    pub from: Value<'b>,
    pub to: Value<'b>,
    pub scale: Value<'b>,
}

impl<'b> Range<'b> {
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
