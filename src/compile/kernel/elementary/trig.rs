//! The circular functions and their inverses.

use super::angle::{half_pi, reduce};
use super::{Scalar, alternating, factorial};
use std::f64::consts::SQRT_2;

/// The quarter turns in `|x|`, and the sine and cosine of what remains.
fn quadrant(x: Scalar) -> (Scalar, Scalar, Scalar) {
    let (n, r) = reduce(x);
    let (sine, cosine) = near_zero(r);
    (n, sine, cosine)
}

/// The sine and cosine of an angle within about π/4 of zero.
pub(super) fn near_zero(r: Scalar) -> (Scalar, Scalar) {
    let z = r * r;
    let odd = z.series(r.by_width(4, 8), |k| -alternating(k) / factorial(2 * k + 3));
    let even = z.series(r.by_width(5, 8), |k| -alternating(k) / factorial(2 * k + 2));
    ((r * z).mul_add(odd, r), z.mul_add(even, 1.0))
}

/// `y` for a positive `x`, and `−y` for a negative one.
fn odd<'k>(x: Scalar<'k>, y: Scalar<'k>) -> Scalar<'k> {
    y * x.constant(1.0).copysign(x)
}

pub fn sin(x: Scalar) -> Scalar {
    let (n, sine, cosine) = quadrant(x);
    odd(x, (sine * (1.0 - n.abs())).unless(n.abs().equal(1.0), cosine * n))
}

pub fn cos(x: Scalar) -> Scalar {
    let (n, sine, cosine) = quadrant(x);
    (cosine * (1.0 - n.abs())).unless(n.abs().equal(1.0), -sine * n)
}

pub fn tan(x: Scalar) -> Scalar {
    let (n, sine, cosine) = quadrant(x);
    let turned = n.abs().equal(1.0);
    odd(x, sine.unless(turned, -cosine) / cosine.unless(turned, sine))
}

/// The angle of the point `(a, b)`, mirrored to the left where `left` holds.
///
/// Both are positive, and far from overflow. The angle is a number of eighths of a turn, plus or
/// minus the arctangent of a ratio below tan(π/8).
fn angle<'k>(b: Scalar<'k>, a: Scalar<'k>, left: Option<Scalar<'k>>) -> Scalar<'k> {
    let (shallow, steep) = (b.at_most(a * (SQRT_2 - 1.0)), a.less(b * (SQRT_2 - 1.0)));
    let eighths = a.constant(1.0).unless(shallow, 0.0).unless(steep, 2.0);
    let u =
        (b - a).unless(shallow, b).unless(steep, -a) / (b + a).unless(shallow, a).unless(steep, b);
    let z = u * u;
    let small = u - u * z * z.series(a.by_width(9, 20), |k| alternating(k) / f64::from(2 * k + 3));
    let (eighths, small) = match left {
        Some(left) => (eighths.unless(left, 4.0 - eighths), small.unless(left, -small)),
        None => (eighths, small),
    };
    let leading = a.digits() - 3;
    eighths * (0.5 * half_pi(0, leading)) + (small + eighths * (0.5 * half_pi(leading, 60)))
}

pub fn atan(x: Scalar) -> Scalar {
    angle(x.abs(), x.constant(1.0), None).copysign(x)
}

pub fn atan2<'k>(y: Scalar<'k>, x: Scalar<'k>) -> Scalar<'k> {
    let (b, a) = (y.abs(), x.abs());
    let tiny = (a + b).less(libm::ldexp(1.0, -x.max_exponent() / 2));
    let scale = x.constant(1.0).unless((a + b).is_infinite() & b.greater(1.0), 0.25);
    let scale = scale.unless(tiny, libm::ldexp(1.0, x.digits()));
    let diagonal = a.is_infinite() & b.is_infinite();
    let (b, a) =
        ((b * scale).unless(diagonal, 1.0), (a * scale).unless(diagonal | (a + b).equal(0.0), 1.0));
    angle(b, a, Some(x.is_sign_negative())).copysign(y)
}

/// √(1 − x²).
fn other_leg(x: Scalar) -> Scalar {
    (1.0 - x * x).unless(x.abs().greater(0.6), (1.0 - x) * (1.0 + x)).sqrt()
}

pub fn asin(x: Scalar) -> Scalar {
    angle(x.abs(), other_leg(x), None).copysign(x)
}

pub fn acos(x: Scalar) -> Scalar {
    angle(other_leg(x), x.abs(), Some(x.less(0.0)))
}
