//! Bessel's functions of orders 0 and 1.
//!
//! Near zero each is a fit in `x²`, beside its logarithm and its pole. Far away it is its asymptotic form,
//! times a fit in a power of `1/x`.

use super::{by_width, factorial, fitted, polynomial, with_slope};
use crate::composite::coefficients::{HANKEL_P, HANKEL_Q, I_FAR, J_NEAR, K_FAR, K_NEAR, Y_NEAR};
use crate::ir::Value;
use std::f64::consts::{FRAC_2_PI, FRAC_2_SQRT_PI};

/// Where the far form of `J` and `Y` starts, and that of `I`. The fits are made for these.
const HANKEL_START: f64 = 4.0;
const I_FAR_START: f64 = 8.0;
/// Below this, the slope of `J₁` or `I₁` is a power series, since the closed form divides by `x`.
const SLOPE_SERIES_END: f64 = 2.0;

#[derive(Clone, Copy)]
pub(crate) enum Bessel {
    J,
    Y,
    I,
    K,
}

impl Bessel {
    /// The function of this kind whose `order` is 0 or 1.
    pub fn of(self, order: usize, x: Value) -> Value {
        let names = match self {
            Self::J => ["bessel_j0", "bessel_j1"],
            Self::Y => ["bessel_y0", "bessel_y1"],
            Self::I => ["bessel_i0", "bessel_i1"],
            Self::K => ["bessel_k0", "bessel_k1"],
        };
        with_slope(names[order], x, |x| self.value(order, x), move |x, y| self.slope(order, x, y))
    }

    fn value(self, order: usize, x: Value) -> Value {
        match self {
            Self::J => {
                let far = with_parity(order, x, hankel(order, x.abs())[0]);
                far.unless(x.abs().less(HANKEL_START), j_near(order, x))
            }
            Self::Y => {
                let singular = x.log() * j_near(order, x) - pole(order, x);
                let regular = power(order, x) * fitted(&Y_NEAR[order], x * x / 16.0);
                let near = (FRAC_2_PI * singular + regular).unless(x.equal(0.0), -f64::INFINITY);
                hankel(order, x)[1].unless(x.less(HANKEL_START), near)
            }
            Self::I => {
                // The exponential overflows before the product does.
                let (a, half) = (x.abs(), (0.5 * x.abs()).exp());
                let far = half * (fitted(&I_FAR[order], I_FAR_START / a) / a.sqrt()) * half;
                let far = with_parity(order, x, far.unless(a.is_infinite(), a));
                far.unless(a.less(I_FAR_START), i_series(order, x, by_width(x, 15, 22)))
            }
            Self::K => {
                let logarithmic = x.log() * i_series(order, x, by_width(x, 6, 10));
                let singular = if order == 0 { -logarithmic } else { logarithmic + 1.0 / x };
                let near = singular + power(order, x) * fitted(&K_NEAR[order], x * x);
                let root = 1.0 / x.sqrt();
                let far = root * fitted(&K_FAR[order], root) * (-x).exp();
                far.unless(x.less(1.0), near.unless(x.equal(0.0), f64::INFINITY))
            }
        }
    }

    /// `J₀′ = −J₁` and `J₁′ = J₀ − J₁/x`. The other kinds differ only in their signs.
    fn slope<'b>(self, order: usize, x: Value<'b>, y: Value<'b>) -> Value<'b> {
        let other = self.of(1 - order, x);
        let sign = match (self, order) {
            (Self::I, 0) => return other,
            (_, 0) => return -other,
            (Self::Y, _) => return (other - y / x).unless(x.equal(0.0), f64::INFINITY),
            (Self::K, _) => return -other - y / x,
            (Self::J, _) => -1.0,
            (Self::I, _) => 1.0,
        };
        let is_near = x.abs().less(SLOPE_SERIES_END);
        let term = |k: usize| (k as f64 + 0.5) / (factorial(k) * factorial(k + 1));
        let series = Vec::from_iter((0..by_width(x, 10, 16)).map(term));
        let small = x.unless(!is_near, 0.0);
        let near = polynomial(0.25 * sign * small * small, &series);
        is_near.select(near, other - y / x.unless(is_near, 1.0))
    }
}

fn j_near(order: usize, x: Value) -> Value {
    power(order, 0.5 * x) * (1.0 + x * x * fitted(&J_NEAR[order], x * x / 16.0))
}

/// `Iₙ(x) = (x/2)ⁿ·Σ (x²/4)ᵏ / (k!·(k + n)!)`, up to a number of `terms`.
fn i_series(order: usize, x: Value, terms: usize) -> Value {
    let series = Vec::from_iter((0..terms).map(|k| 1.0 / (factorial(k) * factorial(k + order))));
    power(order, 0.5 * x) * polynomial(0.25 * x * x, &series)
}

/// `J` and `Y`, from `J + iY = √(2/πx)·(P + iQ)·exp(iχ)` with `χ = x − (2n + 1)·π/4`.
fn hankel(order: usize, x: Value) -> [Value; 2] {
    let ratio = HANKEL_START / x;
    let [p, q] = [&HANKEL_P, &HANKEL_Q].map(|fits| fitted(&fits[order], ratio * ratio));
    // These are √2 times the cosine and the sine of χ. Subtracting from a large `x` would round it.
    let (sum, difference) = (x.sin() + x.cos(), x.sin() - x.cos());
    let (cos, sin) = if order == 0 { (sum, difference) } else { (difference, -sum) };
    let (amplitude, q) = (0.5 * FRAC_2_SQRT_PI / x.sqrt(), q / x);
    [p * cos - q * sin, p * sin + q * cos].map(|y| (amplitude * y).unless(x.is_infinite(), 0.0))
}

/// `xⁿ`.
fn power(order: usize, x: Value) -> Value {
    if order == 0 { x.full_like(1.0) } else { x }
}

/// `n/x`.
fn pole(order: usize, x: Value) -> Value {
    if order == 0 { x.full_like(0.0) } else { 1.0 / x }
}

/// The value at `x` of a function that is even or odd with its `order`, from that at `|x|`.
fn with_parity<'b>(order: usize, x: Value<'b>, y: Value<'b>) -> Value<'b> {
    if order == 0 { y } else { y.unless(x.less(0.0), -y) }
}
