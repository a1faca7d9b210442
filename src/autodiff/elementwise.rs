//! The table of derivatives of element-wise functions.

use super::Tangent;
use super::mark::cosine;
use crate::ir::{Binary, Compare, Mark, Primitive, Unary, Value};
use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E, LOG10_E, PI};

/// The tangent of `y = op(x)`.
pub(super) fn unary<'b>(op: Unary, x: Value<'b>, y: Value<'b>, dx: Tangent<'b>) -> Tangent<'b> {
    match op {
        Unary::Neg => -dx,
        Unary::Abs if matches!(x.definition(), Some((Primitive::Mark(Mark::Curved), _))) => {
            dx * x.sign().mark(Mark::Singular { order: 1 }, &[y])
        }
        Unary::Abs => dx * x.sign(),
        Unary::Sign | Unary::Floor | Unary::Round | Unary::Not => Tangent::ZERO,
        Unary::Exponent | Unary::Pow2 => Tangent::ZERO,
        Unary::Sqrt => dx * (0.5 * (1.0 / y)),
        Unary::Cbrt => dx / (3.0 * y * y),
        Unary::Exp => dx * y,
        Unary::Expm1 => dx * x.exp(),
        Unary::Log => dx / x,
        Unary::Log1p => dx / (1.0 + x),
        Unary::Log2 => dx * (LOG2_E / x),
        Unary::Log10 => dx * (LOG10_E / x),
        Unary::Sin => dx * x.cos(),
        Unary::Cos => dx * -x.sin(),
        Unary::Tan => dx * (1.0 + y * y),
        Unary::Asin => dx / ((1.0 - x) * (1.0 + x)).sqrt(),
        Unary::Acos => dx / -((1.0 - x) * (1.0 + x)).sqrt(),
        Unary::Atan => dx / (1.0 + x * x),
        Unary::Sinh => dx * x.cosh(),
        Unary::Cosh => dx * x.sinh(),
        Unary::Tanh => dx * x.unary(Unary::SechSquared),
        Unary::SechSquared => dx * (-2.0 * y * x.unary(Unary::Tanh)),
        Unary::Asinh => dx / x.binary(Binary::Hypot, 1.0),
        Unary::Acosh => dx / ((x - 1.0).sqrt() * (x + 1.0).sqrt()),
        Unary::Atanh => dx / ((1.0 - x) * (1.0 + x)),
        Unary::Sigmoid => dx * (y * (-x).sigmoid()),
        Unary::Erf => dx * (FRAC_2_SQRT_PI * (-x * x).exp()),
        Unary::Lgamma => dx * lgamma_slope(x),
        Unary::FiniteGuard => unreachable!("it is added after all derivatives have been taken"),
    }
}

/// The tangent of `y = op(a, b)`.
pub(super) fn binary<'b>(
    op: Binary,
    [a, b]: [Value<'b>; 2],
    y: Value<'b>,
    [da, db]: [Tangent<'b>; 2],
) -> Tangent<'b> {
    let first_where = |wins: Value<'b>| Tangent::select(wins | !a.equal(a), da, db);
    let dy = match op {
        Binary::Add => da + db,
        Binary::Sub | Binary::Gap => da - db,
        Binary::Mul | Binary::ChainMul => da * b + db * a,
        // A square root's slope has this reciprocal too, and it cannot overflow.
        Binary::Div | Binary::ChainDiv
            if matches!(b.definition(), Some((Primitive::Unary(Unary::Sqrt), _))) =>
        {
            (da - db * y) * (1.0 / b)
        }
        Binary::Div | Binary::ChainDiv => (da - db * y.mark(Mark::Quotient, &[b])) / b,
        Binary::MulAbsorbing => da.scaled(op, b) + db.scaled(op, a),
        Binary::DivAbsorbing => (da - db.scaled(Binary::MulAbsorbing, y)).scaled(op, b),
        // The absorbing product gives the limit for x⁰.
        Binary::Pow => {
            da * b.binary(Binary::MulAbsorbing, a.binary(Binary::Pow, b - 1.0))
                + db * slope_by_exponent(a, b, y)
        }
        // Dividing by the radius twice keeps its square from overflowing.
        Binary::Atan2 => {
            let radius = a.binary(Binary::Hypot, b);
            (da * (b / radius) - db * (a / radius)) / radius
        }
        Binary::Hypot => da * cosine(a, b, y) + db * cosine(b, a, y),
        Binary::Fmod => da - db * ((a - y) / b).unary(Unary::Round),
        Binary::LogAddExp => {
            let gap = a.binary(Binary::Gap, b);
            da * gap.sigmoid() + db * (-gap).sigmoid()
        }
        Binary::Maximum => first_where(b.compare(Compare::LessEqual, a)),
        Binary::Minimum => first_where(a.compare(Compare::LessEqual, b)),
        Binary::And | Binary::Or | Binary::Xor => Tangent::ZERO,
        Binary::ShiftLeft | Binary::ShiftRight => Tangent::ZERO,
    };
    mask_among_factors(y, FACTOR_DEPTH).map_or(dy, |mask| Tangent::select(mask, dy, Tangent::ZERO))
}

/// How many steps back to look for a mask.
const FACTOR_DEPTH: usize = 6;

/// A mask that was cast to numbers and is a factor of `product`, which is therefore constant where that is false.
///
/// The derivative of `mask * x` is then that of a `select`, and costs nothing where the mask is false.
fn mask_among_factors(product: Value, depth: usize) -> Option<Value> {
    let (primitive, x) = product.step()?;
    let within = |factor: usize| mask_among_factors(x[factor], depth.checked_sub(1)?);
    match primitive {
        Primitive::Select => (x[1].literal()?.is(1.0) && x[2].literal()?.is(0.0)).then_some(x[0]),
        Primitive::Binary(Binary::Mul) => within(0).or_else(|| within(1)),
        Primitive::Binary(Binary::Div) | Primitive::Unary(Unary::Neg) => within(0),
        view if view.is_view() => Some(product.builder.apply(view, &[within(0)?])),
        _ => None,
    }
}

/// `aᵇ·log a`, which is 0 where the base is 0 or ∞, since the power is then the same for all nearby
/// exponents. At 0 its own slope by the base is 0 too if `b > 1`, and is otherwise infinite.
fn slope_by_exponent<'b>(a: Value<'b>, b: Value<'b>, power: Value<'b>) -> Value<'b> {
    let (is_zero, log) = (a.equal(0.0), a.log());
    let flat = power.full_like(0.0).mark(Mark::Singular { order: 2 }, &[a, is_zero]);
    let flat = flat.mark(Mark::Singular { order: 1 }, &[a, is_zero & b.at_most(1.0)]);
    (power * log).unless(log.is_infinite() & !b.equal(0.0), flat)
}

/// The digamma function `ψ`, in steps that can be differentiated again.
///
/// `ψ(x) = ψ(1 − x) − π / tan πx` makes the argument positive, and `ψ(z) = ψ(z + 1) − 1/z` makes
/// it large enough for the asymptotic series.
pub(crate) fn lgamma_slope(x: Value) -> Value {
    const SHIFT: u8 = 12;
    /// `B₂ₖ / 2k`, from the Bernoulli numbers.
    const SERIES: [f64; 7] =
        [1. / 12., -1. / 120., 1. / 252., -1. / 240., 1. / 132., -691. / 32760., 1. / 12.];
    let negative = x.less(0.0);
    let z = x.unless(negative, 1.0 - x);
    let far = z + f64::from(SHIFT);
    let w = (1.0 / far) * (1.0 / far);
    let series = SERIES.iter().rev().fold(x.full_like(0.0), |sum, &term| (sum + term) * w);
    let shifted = far.log() - 0.5 / far - series;
    // The last term adds no zero to `z`, which would lose the sign of −0.
    let y = (1..SHIFT).rev().fold(shifted, |sum, j| sum - 1.0 / (z + f64::from(j))) - 1.0 / z;
    y.unless(negative, y - PI / (PI * (x - x.unary(Unary::Round))).unary(Unary::Tan))
}
