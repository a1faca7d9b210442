//! Special functions of plain numbers. Each is NaN outside its domain, as `log` is.

use super::{Array, Float, Operand, zip};
use crate::composite::{Bessel, Tail, digamma, erfc, erfcx, gamma};
use crate::unit::{Dimensionless, Unit};

macro_rules! special_functions {
    ($($(#[$doc:meta])* $method:ident: $function:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $method(&self) -> Array<E>
        where
            U: Dimensionless,
        {
            self.map($function)
        }
    )*};
}

impl<E: Float, U: Unit> Array<E, U> {
    special_functions! {
        /// `1 − erf(x)`, accurate where that is tiny.
        erfc: erfc;
        /// `exp(x²)·erfc(x)`, which does not vanish for a large `x`.
        erfcx: erfcx;
        /// The gamma function. It is NaN at negative integers.
        gamma: gamma;
        /// The derivative of [`lgamma`](Self::lgamma). It is NaN at negative integers.
        digamma: digamma;
        /// Bessel's function of the first kind, of order 0.
        bessel_j0: |x| Bessel::J.of(0, x);
        /// Bessel's function of the first kind, of order 1.
        bessel_j1: |x| Bessel::J.of(1, x);
        /// Bessel's function of the second kind, of order 0, for `x ≥ 0`.
        bessel_y0: |x| Bessel::Y.of(0, x);
        /// Bessel's function of the second kind, of order 1, for `x ≥ 0`.
        bessel_y1: |x| Bessel::Y.of(1, x);
        /// The modified Bessel function of the first kind, of order 0.
        bessel_i0: |x| Bessel::I.of(0, x);
        /// The modified Bessel function of the first kind, of order 1.
        bessel_i1: |x| Bessel::I.of(1, x);
        /// The modified Bessel function of the second kind, of order 0, for `x ≥ 0`.
        bessel_k0: |x| Bessel::K.of(0, x);
        /// The modified Bessel function of the second kind, of order 1, for `x ≥ 0`.
        bessel_k1: |x| Bessel::K.of(1, x);
    }

    /// The regularised lower incomplete gamma function `P(a, x) = ∫₀ˣ tᵃ⁻¹·e⁻ᵗ dt / Γ(a)`, where `a` is this
    /// array. Neither argument may be negative, and it differentiates by both.
    #[track_caller]
    pub fn gammainc<R: Operand<E>>(&self, x: R) -> Array<E>
    where
        U: Dimensionless,
        R::Unit: Dimensionless,
    {
        zip("gammainc", [&self.leaf, &x.to_leaf(E::DTYPE)], |[a, x]| Tail::Lower.of(a, x))
    }

    /// `Q(a, x) = 1 − P(a, x)`, for the `P` of [`gammainc`](Self::gammainc), accurate where that is tiny.
    ///
    /// ```
    /// use covector::Array;
    ///
    /// let (degrees_of_freedom, chi_square) = (10.0, 18.307);
    /// let p_value = Array::scalar(degrees_of_freedom / 2.0).gammaincc(chi_square / 2.0);
    /// assert_eq!(format!("{p_value:.4}"), "0.0500");
    /// ```
    #[track_caller]
    pub fn gammaincc<R: Operand<E>>(&self, x: R) -> Array<E>
    where
        U: Dimensionless,
        R::Unit: Dimensionless,
    {
        zip("gammaincc", [&self.leaf, &x.to_leaf(E::DTYPE)], |[a, x]| Tail::Upper.of(a, x))
    }
}
