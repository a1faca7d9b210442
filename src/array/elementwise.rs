//! The one table of element-wise functions.
//!
//! A row gives `Array`, `DynArray`, `Unitful` and `Tree` their method, and `Complex` too if it says how. Its section
//! gives the method's unit, both in its type and at run time, and whether `#[rules]` knows its name.

use super::{check_broadcast, divide, power};
use crate::composite::{Bessel, Tail, digamma, erfc, erfcx, gamma};
use crate::ir::{Binary, Compare, Unary, Value};
use crate::run::{Leaf, apply};

/// Calls the macro `$each` with the table, after anything else that it is given. A section starts with:
///
/// 1. the elements that its functions take: `Number` or `Float`;
/// 2. their [`UnitRule`];
/// 3. `primitive` if each is one step of a traced program, which a rule can replace, or else `composed`;
/// 4. their parameters.
#[doc(hidden)]
#[macro_export]
macro_rules! __elementwise {
    ([$($each:tt)*] $($given:tt)?) => { $($each)*! { $($given)?
        Number, Same, primitive, (x) {
            /// The magnitude. Its derivative at zero is 0.
            abs = x.unary(Unary::Abs);
        }
        Number, Ratio, primitive, (x) {
            /// −1, 0 or 1; NaN stays NaN.
            sign = x.sign(),
                /// `z / |z|`, or zero.
                complex |z| z.sign();
        }
        Number, Square, primitive, (x) {
            /// `x · x`.
            square = power(x, 2), complex |z| z * z;
        }
        Float, Inverse, composed, (x) {
            /// `1 / x`.
            recip = 1.0 / x, complex |z| z.recip();
        }
        Float, Root, primitive, (x) {
            /// The square root.
            sqrt = x.sqrt(),
                /// Its real part is not negative.
                complex |z| z.sqrt();
        }
        Float, InverseRoot, composed, (x) {
            /// `1 / √x`.
            rsqrt = 1.0 / x.sqrt(), complex |z| z.sqrt().recip();
        }
        Float, CubeRoot, primitive, (x) {
            /// The real cube root.
            cbrt = x.unary(Unary::Cbrt);
        }
        Float, Rounding, primitive, (x) {
            /// The greatest integer at or below.
            floor = x.unary(Unary::Floor);
            /// The nearest integer; a tie goes to the even one.
            round = x.unary(Unary::Round);
        }
        Float, Rounding, composed, (x) {
            /// The least integer at or above.
            ceil = -(-x).unary(Unary::Floor);
        }
        Float, Plain, primitive, (x) {
            /// The exponential.
            exp = x.unary(Unary::Exp), complex |z| z.apply(Holomorphic::Exp);
            /// `exp(x) − 1`, accurate near zero.
            expm1 = x.unary(Unary::Expm1), complex |z| z.apply(Holomorphic::Expm1);
            /// The natural logarithm.
            log = x.unary(Unary::Log),
                /// Its imaginary part is the [`arg`](Self::arg).
                complex |z| z.apply(Holomorphic::Log);
            /// `log(1 + x)`, accurate near zero.
            log1p = x.unary(Unary::Log1p), complex |z| z.apply(Holomorphic::Log1p);
            /// The logarithm to base 2.
            log2 = x.unary(Unary::Log2), complex |z| z.apply(Holomorphic::Log).map(|x| x * LOG2_E);
            /// The logarithm to base 10.
            log10 = x.unary(Unary::Log10), complex |z| z.apply(Holomorphic::Log).map(|x| x * LOG10_E);
            /// The sine.
            sin = x.unary(Unary::Sin), complex |z| z.sin();
            /// The cosine.
            cos = x.unary(Unary::Cos), complex |z| z.cos();
            /// The tangent.
            tan = x.unary(Unary::Tan), complex |z| z.times_i().apply(Holomorphic::Tanh).over_i();
            /// The inverse sine.
            asin = x.unary(Unary::Asin),
                /// It is cut along the real axis beyond ±1.
                complex |z| z.apply(Holomorphic::Asin);
            /// The inverse cosine.
            acos = x.unary(Unary::Acos),
                /// It is cut along the real axis beyond ±1.
                complex |z| z.apply(Holomorphic::Acos);
            /// The inverse tangent.
            atan = x.unary(Unary::Atan),
                /// It is cut along the imaginary axis beyond ±i.
                complex |z| z.times_i().apply(Holomorphic::Atanh).over_i();
            /// The hyperbolic sine.
            sinh = x.unary(Unary::Sinh), complex |z| z.apply(Holomorphic::Sinh);
            /// The hyperbolic cosine.
            cosh = x.unary(Unary::Cosh), complex |z| z.apply(Holomorphic::Cosh);
            /// The hyperbolic tangent.
            tanh = x.unary(Unary::Tanh), complex |z| z.apply(Holomorphic::Tanh);
            /// The inverse hyperbolic sine.
            asinh = x.unary(Unary::Asinh),
                /// It is cut along the imaginary axis beyond ±i.
                complex |z| z.times_i().apply(Holomorphic::Asin).over_i();
            /// The inverse hyperbolic cosine.
            acosh = x.unary(Unary::Acosh),
                /// It is cut along the real axis below 1.
                complex |z| z.apply(Holomorphic::Acosh);
            /// The inverse hyperbolic tangent.
            atanh = x.unary(Unary::Atanh),
                /// It is cut along the real axis beyond ±1.
                complex |z| z.apply(Holomorphic::Atanh);
            /// `1 / (1 + exp(−x))`.
            sigmoid = x.unary(Unary::Sigmoid), complex sigmoid;
            /// The error function.
            erf = x.unary(Unary::Erf);
            /// The logarithm of the magnitude of the gamma function.
            lgamma = x.unary(Unary::Lgamma);
        }
        Float, Plain, composed, (x) {
            /// `log(1 + exp(x))`, without overflow.
            softplus = x.binary(Binary::LogAddExp, 0.0);
            /// `1 − erf(x)`, accurate where that is tiny.
            erfc = erfc(x);
            /// `exp(x²)·erfc(x)`, which does not vanish for a large `x`.
            erfcx = erfcx(x);
            /// The gamma function. It is NaN at negative integers.
            gamma = gamma(x);
            /// The derivative of [`lgamma`](Self::lgamma). It is NaN at negative integers.
            digamma = digamma(x);
            /// Bessel's function of the first kind, of order 0.
            bessel_j0 = Bessel::J.of(0, x);
            /// Bessel's function of the first kind, of order 1.
            bessel_j1 = Bessel::J.of(1, x);
            /// Bessel's function of the second kind, of order 0. It is NaN below zero.
            bessel_y0 = Bessel::Y.of(0, x);
            /// Bessel's function of the second kind, of order 1. It is NaN below zero.
            bessel_y1 = Bessel::Y.of(1, x);
            /// The modified Bessel function of the first kind, of order 0.
            bessel_i0 = Bessel::I.of(0, x);
            /// The modified Bessel function of the first kind, of order 1.
            bessel_i1 = Bessel::I.of(1, x);
            /// The modified Bessel function of the second kind, of order 0. It is NaN below zero.
            bessel_k0 = Bessel::K.of(0, x);
            /// The modified Bessel function of the second kind, of order 1. It is NaN below zero.
            bessel_k1 = Bessel::K.of(1, x);
        }
        Float, Plain, composed, (a, x) {
            /// The regularised lower incomplete gamma function `P(a, x) = ∫₀ˣ tᵃ⁻¹·e⁻ᵗ dt / Γ(a)`, where `a` is
            /// `self`. Neither argument may be negative, and it differentiates by both.
            gammainc = Tail::Lower.of(a, x);
            /// `Q(a, x) = 1 − P(a, x)`, for the `P` of [`gammainc`](Self::gammainc), accurate where that is tiny. The
            /// p-value of a χ² on n degrees of freedom is `Q(n/2, χ²/2)`.
            gammaincc = Tail::Upper.of(a, x);
        }
        Float, Plain, primitive, (x, other) {
            /// `log(exp(self) + exp(other))`, without overflow.
            logaddexp = x.binary(Binary::LogAddExp, other);
        }
        Float, Power, primitive, (x, exponent) {
            /// `self` to any power, with the special cases of C's `pow`. A unit that is known at run time can be
            /// raised to a plain number that is a simple fraction.
            pow = x.binary(Binary::Pow, exponent);
        }
        Number, Same, primitive, (x, other) {
            /// The greater of the two. NaN propagates, and at a tie the derivative is that of `self`.
            maximum = x.maximum(other);
            /// The lesser of the two. NaN propagates, and at a tie the derivative is that of `self`.
            minimum = x.minimum(other);
        }
        Number, Same, composed, (x, low, high) {
            /// The nearest value from `low` to `high`. At either bound, the derivative is that of `self`.
            /// Where `low` is above `high`, the result is `high`.
            clamp = x.maximum(low).minimum(high);
        }
        Float, Same, primitive, (x, other) {
            /// `√(self² + other²)`, without overflow. Its derivative at the origin is 0.
            hypot = x.binary(Binary::Hypot, other);
        }
        Float, Ratio, primitive, (x, other) {
            /// The angle of the point `(other, self)`, from −π to π.
            atan2 = x.binary(Binary::Atan2, other);
        }
        Number, Ratio, composed, (x, divisor) {
            /// The exact quotient, rounded towards −∞. Dividing integers by zero is an error.
            floor_divide = divide("floor_divide", x, divisor).0;
        }
        Number, Same, composed, (x, divisor) {
            /// What [`floor_divide`](Self::floor_divide) leaves, which has the sign of the divisor.
            remainder = divide("remainder", x, divisor).1;
        }
        Number, Test, primitive, (x, other) {
            /// `self < other`, for each element.
            less = x.compare(Compare::Less, other);
            /// `self <= other`, for each element.
            less_equal = x.compare(Compare::LessEqual, other);
            /// `self == other`, for each element.
            equal = x.equal(other);
        }
        Number, Test, composed, (x, other) {
            /// `self > other`, for each element.
            greater = other.compare(Compare::Less, x);
            /// `self >= other`, for each element.
            greater_equal = other.compare(Compare::LessEqual, x);
            /// `self != other`, for each element.
            not_equal = !x.equal(other);
        }
        Float, Test, composed, (x) {
            /// Whether each element is NaN.
            is_nan = !x.equal(x);
            /// Whether each element is neither infinite nor NaN.
            is_finite = x.unary(Unary::Abs).compare(Compare::Less, f64::INFINITY);
        }
    }};
}

/// Calls `$each!` with the heading and the rows of each section of the table, as
/// `Elements, Rule, kind, (parameters) { [docs] name [real] [complex docs, complex]? … }`.
macro_rules! for_sections {
    ($each:ident) => {
        $crate::__elementwise!([$crate::array::for_sections] $each);
    };
    ($each:ident $($E:ident, $rule:ident, $kind:ident, $parameters:tt {$(
        $(#[$doc:meta])* $name:ident = $real:expr $(, $(#[$more:meta])* complex $complex:expr)?;
    )*})+) => {$(
        $each! { $E, $rule, $kind, $parameters {
            $([$(#[$doc])*] $name [$real] [$($(#[$more])* ($complex))?])*
        }}
    )+};
}
pub(crate) use for_sections;

/// What `#[rules]` calls to check an operation's name, and to emit the rule if that is right.
#[doc(hidden)]
#[macro_export]
macro_rules! __checked_rule {
    ($rule:tt $($E:ident, $units:ident, $kind:ident, $parameters:tt {$(
        $(#[$doc:meta])* $name:ident = $real:expr $(, $(#[$more:meta])* complex $complex:expr)?;
    )*})*) => {
        $crate::__private::checked_rule! { $rule $($kind $parameters [$($name)*])* }
    };
}

/// What a function needs of its operands' units, and the unit of its result.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum UnitRule {
    /// The operands have one unit, and so has the result.
    Same,
    /// The operands have one unit, and the result is a plain number.
    Ratio,
    /// The operands have one unit, and the result is a boolean.
    Test,
    /// The operands and the result are plain numbers.
    Plain,
    /// The same, for a function that leaves integers as they are.
    Rounding,
    /// The same, unless the exponent is known and the unit is not in a type.
    Power,
    Product,
    Quotient,
    // The result has this power of the operand's unit.
    Square,
    Inverse,
    Root,
    InverseRoot,
    CubeRoot,
}

/// The unit of the result of a [`UnitRule`], for an operand in `$U`.
macro_rules! result_unit {
    (Same $U:ty) => { $U };
    (Square $U:ty) => { $crate::unit::Product<$U, $U> };
    (Inverse $U:ty) => { $crate::unit::Inverse<$U> };
    (Root $U:ty) => { $crate::unit::Sqrt<$U> };
    (InverseRoot $U:ty) => { $crate::unit::Inverse<$crate::unit::Sqrt<$U>> };
    (CubeRoot $U:ty) => { $crate::unit::Cbrt<$U> };
    ($plain:ident $U:ty) => { $crate::unit::One };
}
pub(crate) use result_unit;

/// A row of the table, without types.
pub(crate) struct Elementwise {
    pub name: &'static str,
    pub takes_integers: bool,
    pub units: UnitRule,
    compute: for<'b> fn(&[Value<'b>]) -> Value<'b>,
}

macro_rules! constants {
    ($E:ident, $rule:ident, $kind:ident, $parameters:tt { $($docs:tt $name:ident [$real:expr] $complex:tt)* }) => {
        #[allow(non_upper_case_globals, reason = "each has the name of its method")]
        impl Elementwise {$(
            pub const $name: Self = Self {
                name: stringify!($name),
                takes_integers: constants!(@takes_integers $E),
                units: UnitRule::$rule,
                compute: |operands| constants!(@compute operands $parameters $real),
            };
        )*}
    };
    (@takes_integers Number) => { true };
    (@takes_integers Float) => { false };
    (@compute $operands:ident ($($parameter:ident),*) $real:expr) => {{
        let &[$($parameter),*] = $operands else { unreachable!("one operand for each parameter") };
        $real
    }};
}
for_sections!(constants);

impl Elementwise {
    /// Its result for operands of one element type, which must broadcast together.
    #[track_caller]
    pub fn of(&self, operands: &[Leaf]) -> Leaf {
        if operands.len() > 1 {
            check_broadcast(self.name, &Vec::from_iter(operands.iter().map(Leaf::shape)));
        }
        apply(operands, |_, values| vec![(self.compute)(values)]).remove(0)
    }
}
