//! Whole powers, by repeated squaring.

use super::{Composite, Value};

impl Value<'_> {
    /// This to the power `exponent`, as plain products.
    pub fn whole_power(self, exponent: u64) -> Self {
        self.by_squaring(exponent, |y| y * y)
    }

    /// The same products in a [`Composite::Power`]. So is each square among them.
    pub fn named_power(self, exponent: i8) -> Self {
        self.composite(Composite::Power(exponent), &[], |x| {
            let base = if exponent < 0 { 1.0 / x } else { x };
            vec![match exponent {
                2 => x * x,
                _ => base.by_squaring(exponent.unsigned_abs().into(), |y| y.named_power(2)),
            }]
        })[0]
    }

    fn by_squaring(self, exponent: u64, square: impl Fn(Self) -> Self) -> Self {
        let Some(top) = exponent.checked_ilog2() else { return self.full_like(1.0) };
        let step =
            |y, bit: u32| if exponent >> bit & 1 == 1 { square(y) * self } else { square(y) };
        (0..top).rev().fold(self, step)
    }
}
