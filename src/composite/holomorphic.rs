//! Elementary functions of complex numbers, on their principal branches.
//!
//! Each is computed by a formula that keeps its digits, and differentiated by its complex slope.
//! The formulas have kinks on the axes that the functions do not, so their own steps would not do.
//! On a cut, the sign of a zero picks the side. The inverse functions follow Kahan, "Branch cuts for
//! complex elementary functions" (1987).

use super::Planes;
use crate::ir::{Binary, Custom, DType, Named, Primitive, Program, Role, Rule, Unary, Value};
use std::f64::consts::{FRAC_PI_2, LN_2};
use std::sync::Arc;

/// Beside this, 1 is lost in either precision; and its square is still in range.
const HUGE: f64 = 1e18;

#[derive(Clone, Copy)]
pub(crate) enum Holomorphic {
    Sqrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Sinh,
    Cosh,
    Tanh,
    Asin,
    Acos,
    Acosh,
    Atanh,
}

impl Holomorphic {
    fn name(self) -> &'static str {
        match self {
            Self::Sqrt => "complex_sqrt",
            Self::Exp => "complex_exp",
            Self::Expm1 => "complex_expm1",
            Self::Log => "complex_log",
            Self::Log1p => "complex_log1p",
            Self::Sinh => "complex_sinh",
            Self::Cosh => "complex_cosh",
            Self::Tanh => "complex_tanh",
            Self::Asin => "complex_asin",
            Self::Acos => "complex_acos",
            Self::Acosh => "complex_acosh",
            Self::Atanh => "complex_atanh",
        }
    }

    /// `f′(z)`, where `y = f(z)`.
    fn slope<'b>(self, z: Planes<'b>, y: Planes<'b>) -> Planes<'b> {
        match self {
            Self::Sqrt => (y + y).recip(),
            Self::Exp => y,
            Self::Expm1 => z.apply(Self::Exp),
            Self::Log => z.recip(),
            Self::Log1p => z.plus(1.0).recip(),
            Self::Sinh => z.apply(Self::Cosh),
            Self::Cosh => z.apply(Self::Sinh),
            // Away from the imaginary axis `1 − y²` cancels, and this is `4e / (1 + e)²` for a small `e`.
            Self::Tanh => {
                let is_near = z.re.abs().less(1.0);
                let e = (z + z).unless(!z.re.less(0.0), -(z + z)).apply(Self::Exp);
                let far = e.map(|part| 4.0 * part) / (e.plus(1.0) * e.plus(1.0));
                far.unless(is_near, (-y * y).plus(1.0))
            }
            Self::Asin => ((-z).plus(1.0).sqrt() * z.plus(1.0).sqrt()).recip(),
            Self::Acos => -Self::Asin.slope(z, y),
            Self::Acosh => (z.plus(-1.0).sqrt() * z.plus(1.0).sqrt()).recip(),
            Self::Atanh => (-z).plus(1.0).recip() / z.plus(1.0),
        }
    }

    fn value(self, z: Planes) -> Planes {
        let Planes { re: x, im: y } = z;
        let (asinh, atan2) = (|x| Value::unary(x, Unary::Asinh), Binary::Atan2);
        match self {
            Self::Sqrt => sqrt(z),
            Self::Exp => [y.cos(), y.sin()].map(|turn| grown(x, Value::exp, 1.0, turn)).into(),
            Self::Expm1 => {
                let (half, whole) = ((0.5 * y).sin(), Self::Exp.value(z));
                let near = x.unary(Unary::Expm1) * y.cos() - 2.0 * half * half;
                Planes { re: near.unless(!x.less(1.0), whole.re - 1.0), im: whole.im }
            }
            Self::Log => Planes { re: log_abs(z), im: y.binary(atan2, x) },
            Self::Log1p => {
                let near = 0.5 * (x * (x + 2.0) + y * y).unary(Unary::Log1p);
                let re = near.unless(!z.abs().less(0.5), log_abs(z.plus(1.0)));
                Planes { re, im: y.binary(atan2, x + 1.0) }
            }
            Self::Sinh | Self::Cosh => {
                let odd =
                    |turn| grown(x.abs(), Value::sinh, 0.5, with_sign(x.full_like(1.0), x) * turn);
                let even = |turn| grown(x.abs(), Value::cosh, 0.5, turn);
                match self {
                    Self::Sinh => Planes { re: odd(y.cos()), im: even(y.sin()) },
                    _ => Planes { re: even(y.cos()), im: odd(y.sin()) },
                }
            }
            // `(tanh x + i·sech²x·sin y·cos y) / (tanh²x + sech²x·cos²y)`, with nothing that grows.
            Self::Tanh => {
                let (tanh, sech) = (x.unary(Unary::Tanh), 1.0 / x.cosh());
                let (cos, sin) = (sech * y.cos(), sech * y.sin());
                Planes { re: tanh, im: sin * cos }.map(|part| part / (tanh * tanh + cos * cos))
            }
            Self::Asin | Self::Acos => {
                let (a, b) = (sqrt((-z).plus(1.0)), sqrt(z.plus(1.0)));
                let (is_huge, limit) = far_out(z);
                let im = asinh(a.re * b.im - a.im * b.re).unless(is_huge, with_sign(limit, y));
                let cos = (a.re * b.re - a.im * b.im).unless(is_huge, y.abs());
                match self {
                    Self::Asin => Planes { re: x.binary(atan2, cos), im },
                    _ => Planes { re: 2.0 * a.re.binary(atan2, b.re), im: -im },
                }
            }
            Self::Acosh => {
                let (a, b) = (sqrt(z.plus(-1.0)), sqrt(z.plus(1.0)));
                let (is_huge, limit) = far_out(z);
                let re = asinh(a.re * b.re + a.im * b.im).unless(is_huge, limit);
                Planes { re, im: 2.0 * a.im.binary(atan2, b.re) }
            }
            // It is odd, and the real part is `log1p(4x / |1 − z|²) / 4` on the right half.
            Self::Atanh => {
                let (x, gap) = (x.abs(), (1.0 - x.abs()).binary(Binary::Hypot, y));
                let share = (x / gap).unless(gap.equal(f64::INFINITY), 0.0);
                let far = 0.25 * (4.0 * share / gap).unary(Unary::Log1p);
                let near = 0.5 * ((1.0 + x).binary(Binary::Hypot, y).log() - gap.log());
                let angle = 0.5 * (2.0 * y).binary(atan2, (1.0 - x) * (1.0 + x) - y * y);
                let is_huge = !gap.less(HUGE) & !gap.is_nan();
                Planes {
                    re: with_sign(far.unless(gap.less(0.5), near), z.re),
                    im: angle.unless(is_huge, with_sign(y.full_like(FRAC_PI_2), y)),
                }
            }
        }
    }
}

impl<'b> Planes<'b> {
    pub fn apply(self, function: Holomorphic) -> Self {
        let (builder, ty, source) = (self.re.builder, self.re.ty(), self.re.builder.source());
        let body = builder.nested(&[ty.clone(), ty.clone()], |_, z| {
            function.value([z[0], z[1]].into()).both().into()
        });
        let rule = Rule::new(move || {
            Ok(Program::build(&vec![ty.clone(); 6], |builder, planes| {
                let [z, y, dz] = [0, 2, 4].map(|i| Planes { re: planes[i], im: planes[i + 1] });
                builder.at(source, || (dz * function.slope(z, y)).both().into())
            }))
        });
        let custom = Custom { forward: Some(rule), ..Custom::new(function.name(), 2) };
        let named = Named::new(Role::Custom(Arc::new(custom)), body);
        let results = builder.push(Primitive::Named(named), &self.both());
        Self { re: results[0], im: results[1] }
    }

    pub fn sqrt(self) -> Self {
        self.apply(Holomorphic::Sqrt)
    }

    pub fn sin(self) -> Self {
        self.times_i().apply(Holomorphic::Sinh).over_i()
    }

    pub fn cos(self) -> Self {
        self.times_i().apply(Holomorphic::Cosh)
    }

    /// `exp(w·log z)`. At the origin it is 1 for `w = 0`, `z` for `w = 1`, and 0 for any other `w`
    /// of positive real part; so the slope there is the limit, where there is one.
    pub fn pow(self, w: Self) -> Self {
        let is_origin = self.is_zero() & (w.is_zero() | w.re.full_like(0.0).less(w.re));
        let base = self.unless(is_origin, Self::real(self.re.full_like(1.0)));
        let power = (w * base.apply(Holomorphic::Log)).apply(Holomorphic::Exp);
        let is = |n: f64| w.re.equal(n) & w.im.equal(0.0);
        let limit = Self::real(is(0.0).cast(w.re.dtype()));
        power.unless(is_origin, limit.unless(is(1.0), self).unless(is(2.0), self * self))
    }
}

/// `magnitude`, which is not negative, with the sign of `like`, even if that is a zero.
fn with_sign<'b>(magnitude: Value<'b>, like: Value<'b>) -> Value<'b> {
    magnitude.unless(like.less(0.0) | (1.0 / like).less(0.0), -magnitude)
}

/// `f(x) · turn`, where `f` grows as `share · eˣ`, and may overflow though the product does not.
fn grown<'b>(
    x: Value<'b>,
    f: fn(Value<'b>) -> Value<'b>,
    share: f64,
    turn: Value<'b>,
) -> Value<'b> {
    let root = (0.5 * x).exp();
    let (plain, split) = (f(x) * turn, root * turn * share * root);
    plain.unless(!x.less(80.0), split).unless(turn.equal(0.0), turn)
}

/// Whether `z` is huge, and `log |2z|`, to which the growing part of an inverse function then tends.
fn far_out(z: Planes<'_>) -> (Value<'_>, Value<'_>) {
    let half = z.map(|x| 0.5 * x).abs();
    (half.full_like(HUGE).less(half), half.log() + 2.0 * LN_2)
}

/// `log |z|`, which is `log1p(|z|² − 1) / 2` near the unit circle.
fn log_abs(z: Planes) -> Value {
    let (x, y) = (z.re.abs(), z.im.abs());
    let (large, small) = (x.maximum(y), x.minimum(y));
    let near = 0.5 * ((large - 1.0) * (large + 1.0) + small * small).unary(Unary::Log1p);
    let scale = z.normaliser();
    let far = z.map(|x| x * scale).abs().log() - scale.exponent() * LN_2;
    near.unless(large.less(0.5) | !large.less(2.0), far)
}

/// The larger part of the root is `√((|x| + |z|) / 2)`, which has no cancellation.
fn sqrt(z: Planes) -> Planes {
    let Planes { re: x, im: y } = z;
    let (tiny, factor) =
        if x.dtype() == DType::F32 { (1e-30, 4096.0) } else { (1e-290, 134_217_728.0) };
    let root = x.full_like(0.5).unless(x.abs().maximum(y.abs()).less(tiny), factor);
    let scaled = z.map(|part| part * (root * root));
    let large = (0.5 * (scaled.re.abs() + scaled.abs())).sqrt() / root;
    let small = (0.5 * (y.abs() / large)).unless(y.equal(0.0), 0.0);
    let small = small.unless(y.is_infinite(), f64::INFINITY);
    let is_left = x.less(0.0);
    Planes { re: large.unless(is_left, small), im: with_sign(small.unless(is_left, large), y) }
}
