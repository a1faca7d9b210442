//! Functions of one leaf. They are those of `Array`, and `Unitful` has the rules for their units.

use super::{DynArray, with_float};
use crate::array::{Array, Float};
use crate::error::{blaming, user_site, wrong_argument};
use crate::ir::{DType, Unary};

/// Calls `$each!` with the pointwise functions of one array, and what each does for integers.
macro_rules! with_functions {
    ($each:ident) => {
        $each! {
            abs: |x| x.abs(), sign: |x| x.sign(), square: |x| x * x,
            floor: |x| x, ceil: |x| x, round: |x| x,
            recip, sqrt, rsqrt, cbrt, exp, expm1, log, log1p, log2, log10, sin, cos, tan, asin, acos,
            atan, sinh, cosh, tanh, asinh, acosh, atanh, sigmoid, softplus, erf, lgamma
        }
    };
}
pub(in crate::tree) use with_functions;

macro_rules! functions {
    ($($name:ident $(: |$x:ident| $whole:expr)?),*) => {$(
        #[doc = concat!("[`Array::", stringify!($name), "`].")]
        #[track_caller]
        #[must_use]
        pub fn $name(&self) -> Self {
            $(if self.dtype().is_integer() {
                return self.rearranged(|$x| $whole);
            })?
            with_float!(self.dtype(), E => self.lifted::<E>(&|x| x.$name()))
        }
    )*};
}

impl DynArray {
    with_functions!(functions);

    /// Whether each element is NaN.
    #[track_caller]
    #[must_use]
    pub fn is_nan(&self) -> Self {
        Self::plain(self.rearranged(|x| x.is_nan()).leaf)
    }

    /// Whether each element is neither infinite nor NaN.
    #[track_caller]
    #[must_use]
    pub fn is_finite(&self) -> Self {
        with_float!(self.dtype(), E => self.numbers::<E>().is_finite().into())
    }

    /// A function of a plain array of floats, on these quantities.
    #[track_caller]
    pub(super) fn lifted<E: Float>(&self, f: &dyn Fn(&Array<E>) -> Array<E>) -> Self {
        blaming(user_site(), || match self.is_plain() {
            true => self.with(f(&self.numbers())),
            false => self.unitful().map(f).into(),
        })
    }

    #[track_caller]
    pub(in crate::tree) fn negated(&self) -> Self {
        if self.dtype() == DType::Bool {
            wrong_argument("neg", "needs numbers, not booleans; use `!`");
        }
        self.rearranged(|x| -x)
    }

    #[track_caller]
    pub(in crate::tree) fn inverted(&self) -> Self {
        if self.dtype().is_float() {
            wrong_argument("not", format!("needs booleans or integers, not {}", self.dtype()));
        }
        self.rearranged(|x| x.unary(Unary::Not))
    }
}
