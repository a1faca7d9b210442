//! Tangents with a separate exponent, so that a chain of slopes cannot overflow or underflow midway.
//!
//! The slope of `1 / (1 + eˣ)` at 700 is `eˣ · 1/(1 + eˣ) · 1/(1 + eˣ)`, which is in range, though the
//! product of its last two factors is not. Scaling by powers of two changes no other result.

use super::activity::{self, Tracked};
use crate::ir::{Binary, NO_EXPONENT, Primitive, Reduction, Unary, Value, Var};
use rustc_hash::FxHashMap;

/// `mantissa · 2^exponent`, with a mantissa below 4.
#[derive(Clone, Copy)]
struct Wide<'b> {
    mantissa: Value<'b>,
    exponent: Value<'b>,
}

impl<'b> Wide<'b> {
    /// `x · 2^shift`.
    fn new(x: Value<'b>, shift: Option<Value<'b>>) -> Self {
        let own = x.exponent();
        let exponent = shift.map_or(own, |shift| own + shift).unless(x.equal(0.0), NO_EXPONENT);
        Self { mantissa: x * (-own).pow2(), exponent }
    }

    fn value(self) -> Value<'b> {
        self.mantissa.scale_if_finite(self.exponent)
    }

    /// The mantissa that it would have with an exponent that is no lower.
    fn at(self, exponent: Value<'b>) -> Value<'b> {
        Self { exponent: self.exponent - exponent, ..self }.value()
    }

    fn map(self, f: impl Fn(Value<'b>) -> Value<'b>) -> Self {
        Self { mantissa: f(self.mantissa), exponent: f(self.exponent) }
    }
}

/// The values of one program that have a wide form. Any step but those below takes the plain value.
#[derive(Default)]
pub(super) struct WideValues<'b>(FxHashMap<Var, Wide<'b>>);

impl<'b> WideValues<'b> {
    fn of(&self, x: Value<'b>) -> Wide<'b> {
        self.0.get(&x.var).copied().unwrap_or_else(|| Wide::new(x, None))
    }

    fn noted(&mut self, wide: Wide<'b>) -> Value<'b> {
        let value = wide.value();
        self.0.insert(value.var, wide);
        value
    }

    /// A chain product or quotient.
    pub fn chain(&mut self, op: Binary, tangent: Tracked<'b>, slope: Tracked<'b>) -> Tracked<'b> {
        let (left, right) = (self.of(tangent.value), self.of(slope.value));
        let mantissas = activity::chain(
            op,
            Tracked { value: left.mantissa, ..tangent },
            Tracked { value: right.mantissa, ..slope },
        );
        let shift = match op {
            Binary::ChainDiv => {
                left.exponent - right.exponent.unless(right.mantissa.equal(0.0), 0.0)
            }
            _ => left.exponent + right.exponent,
        };
        Tracked { value: self.noted(Wide::new(mantissas.value, Some(shift))), ..mantissas }
    }

    /// The result of a step that adds or moves numbers, if an operand has a wide form.
    pub fn step(&mut self, primitive: &Primitive, x: &[Value<'b>]) -> Option<Value<'b>> {
        x.iter().find(|x| self.0.contains_key(&x.var))?;
        let wide = match primitive {
            Primitive::Unary(Unary::Neg) => {
                let wide = self.of(x[0]);
                Wide { mantissa: -wide.mantissa, ..wide }
            }
            &Primitive::Binary(op @ (Binary::Add | Binary::Sub)) => {
                let (a, b) = (self.of(x[0]), self.of(x[1]));
                let top = a.exponent.maximum(b.exponent);
                Wide::new(a.at(top).binary(op, b.at(top)), Some(top))
            }
            Primitive::Reduce(Reduction::Sum, axes) if x[0].ty().len() > 0 => {
                let terms = self.of(x[0]);
                let top = terms.exponent.max(axes);
                Wide::new(terms.at(top.restore_axes(axes)).sum(axes), Some(top))
            }
            Primitive::Select => {
                let (a, b) = (self.of(x[1]), self.of(x[2]));
                Wide {
                    mantissa: x[0].select(a.mantissa, b.mantissa),
                    exponent: x[0].select(a.exponent, b.exponent),
                }
            }
            view if view.is_view() => self.of(x[0]).map(|x| x.builder.apply(view.clone(), &[x])),
            _ => return None,
        };
        Some(self.noted(wide))
    }
}
