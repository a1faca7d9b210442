//! Element-wise functions.

use super::operators::binary;
use super::{Array, Float, Number, Operand, zip};
use crate::ir::{Binary, Unary, Value};
use crate::run::is_overloading;
use crate::unit::{
    Dimensionless, Int, Integer, Inverse, Pow, Product, SameUnit, Sqrt, Unit, assert_valid,
};

macro_rules! plain_functions {
    ($($(#[$doc:meta])* $method:ident $op:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $method(&self) -> Array<E>
        where
            U: Dimensionless,
        {
            self.map(|x| x.unary(Unary::$op))
        }
    )*};
}

macro_rules! same_unit_functions {
    ($($(#[$doc:meta])* $method:ident $op:ident -> $result:ty;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $method<R: Operand<E>>(&self, other: R) -> $result
        where
            R::Unit: SameUnit<U>,
        {
            binary(stringify!($method), Binary::$op, self, &other)
        }
    )*};
}

impl<E: Number, U: Unit> Array<E, U> {
    /// The magnitude. Its derivative at zero is 0.
    #[track_caller]
    pub fn abs(&self) -> Self {
        self.map(|x| x.unary(Unary::Abs))
    }

    /// −1, 0 or 1; NaN stays NaN.
    #[track_caller]
    pub fn sign(&self) -> Array<E> {
        self.map(|x| x.sign())
    }

    /// `x · x`.
    #[track_caller]
    pub fn square(&self) -> Array<E, Product<U, U>> {
        self.map(|x| power(x, 2))
    }

    /// The nearest value from `low` to `high`. At either bound, the derivative is that of `self`.
    /// Where `low` is above `high`, the result is `high`.
    #[track_caller]
    pub fn clamp<A: Operand<E>, B: Operand<E>>(&self, low: A, high: B) -> Self
    where
        A::Unit: SameUnit<U>,
        B::Unit: SameUnit<U>,
    {
        let operands = [&self.leaf, &low.to_leaf(E::DTYPE), &high.to_leaf(E::DTYPE)];
        zip("clamp", operands, |[x, low, high]| x.maximum(low).minimum(high))
    }

    same_unit_functions! {
        /// The greater of the two. NaN propagates, and at a tie the derivative is that of `self`.
        maximum Maximum -> Self;
        /// The lesser of the two. NaN propagates, and at a tie the derivative is that of `self`.
        minimum Minimum -> Self;
    }
}

impl<E: Float, U: Unit> Array<E, U> {
    /// `1 / x`.
    #[track_caller]
    pub fn recip(&self) -> Array<E, Inverse<U>> {
        self.map(|x| 1.0 / x)
    }

    /// The square root.
    #[track_caller]
    pub fn sqrt(&self) -> Array<E, Sqrt<U>> {
        const { assert_valid::<Sqrt<U>>() };
        self.map(|x| x.sqrt())
    }

    /// `1 / √x`.
    #[track_caller]
    pub fn rsqrt(&self) -> Array<E, Inverse<Sqrt<U>>> {
        const { assert_valid::<Sqrt<U>>() };
        self.map(|x| 1.0 / x.sqrt())
    }

    /// The real cube root.
    #[track_caller]
    pub fn cbrt(&self) -> Array<E, U::Cbrt> {
        const { assert_valid::<U::Cbrt>() };
        self.map(|x| x.unary(Unary::Cbrt))
    }

    /// `x` to a power from −24 to 24, by repeated squaring: `x.powi::<3>()`.
    #[track_caller]
    pub fn powi<const N: i8>(&self) -> Array<E, Pow<U, N>>
    where
        Int<N>: Integer,
    {
        const { assert_valid::<Pow<U, N>>() };
        self.map(|x| power(x, N))
    }

    /// `x` to any power, with the special cases of C's `pow`.
    #[track_caller]
    pub fn pow<R: Operand<E>>(&self, exponent: R) -> Array<E>
    where
        U: Dimensionless,
        R::Unit: Dimensionless,
    {
        binary("pow", Binary::Pow, self, &exponent)
    }

    /// The point a `share` of the way to `end`. It is exactly `self` at 0, and `end` at 1.
    #[track_caller]
    pub fn lerp<A: Operand<E>, B: Operand<E>>(&self, end: A, share: B) -> Self
    where
        A::Unit: SameUnit<U>,
        B::Unit: Dimensionless,
    {
        zip("lerp", [&self.leaf, &end.to_leaf(E::DTYPE), &share.to_leaf(E::DTYPE)], lerp)
    }

    /// `log(exp(self) + exp(other))`, without overflow.
    #[track_caller]
    pub fn logaddexp<R: Operand<E>>(&self, other: R) -> Array<E>
    where
        U: Dimensionless,
        R::Unit: Dimensionless,
    {
        binary("logaddexp", Binary::LogAddExp, self, &other)
    }

    /// `log(1 + exp(x))`, without overflow.
    #[track_caller]
    pub fn softplus(&self) -> Array<E>
    where
        U: Dimensionless,
    {
        self.map(|x| x.binary(Binary::LogAddExp, 0.0))
    }

    /// The least integer at or above.
    #[track_caller]
    pub fn ceil(&self) -> Array<E>
    where
        U: Dimensionless,
    {
        self.map(|x| -(-x).unary(Unary::Floor))
    }

    plain_functions! {
        /// The greatest integer at or below.
        floor Floor;
        /// The nearest integer; a tie goes to the even one.
        round Round;
        /// The exponential.
        exp Exp;
        /// `exp(x) − 1`, accurate near zero.
        expm1 Expm1;
        /// The natural logarithm.
        log Log;
        /// `log(1 + x)`, accurate near zero.
        log1p Log1p;
        /// The logarithm to base 2.
        log2 Log2;
        /// The logarithm to base 10.
        log10 Log10;
        /// The sine.
        sin Sin;
        /// The cosine.
        cos Cos;
        /// The tangent.
        tan Tan;
        /// The inverse sine.
        asin Asin;
        /// The inverse cosine.
        acos Acos;
        /// The inverse tangent.
        atan Atan;
        /// The hyperbolic sine.
        sinh Sinh;
        /// The hyperbolic cosine.
        cosh Cosh;
        /// The hyperbolic tangent.
        tanh Tanh;
        /// The inverse hyperbolic sine.
        asinh Asinh;
        /// The inverse hyperbolic cosine.
        acosh Acosh;
        /// The inverse hyperbolic tangent.
        atanh Atanh;
        /// `1 / (1 + exp(−x))`.
        sigmoid Sigmoid;
        /// The error function.
        erf Erf;
        /// The logarithm of the magnitude of the gamma function.
        lgamma Lgamma;
    }

    same_unit_functions! {
        /// `√(self² + other²)`, without overflow. Its derivative at the origin is 0.
        hypot Hypot -> Self;
        /// The angle of the point `(other, self)`, from −π to π.
        atan2 Atan2 -> Array<E>;
    }
}

/// It steps from the nearer end.
pub(crate) fn lerp<'b>([start, end, share]: [Value<'b>; 3]) -> Value<'b> {
    let near = share.less(0.5);
    near.select(start, end) + near.select(share, share - 1.0) * (end - start)
}

/// `x` to a whole power. It is plain products, unless `overload` will look for a rule by its name.
pub(crate) fn power(x: Value, exponent: i8) -> Value {
    if is_overloading() {
        return x.named_power(exponent);
    }
    let base = if exponent < 0 { 1.0 / x } else { x };
    base.whole_power(exponent.unsigned_abs().into())
}
