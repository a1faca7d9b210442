//! The value of each element-wise primitive.

use crate::error::{Error, Result};
use crate::ir::{Binary, Compare, DType, Literal, Primitive, Unary};

/// An element of any type, as the bits of its [`Literal`].
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Word(pub u64);

impl Word {
    pub fn of(self, dtype: DType) -> Literal {
        Literal { dtype, bits: self.0 }
    }

    pub fn float(self) -> f64 {
        f64::from_bits(self.0)
    }

    pub fn integer(self) -> i64 {
        self.0 as i64
    }

    pub fn is_true(self) -> bool {
        self.0 != 0
    }

    /// A NaN keeps its bits, which say where it came from.
    pub fn rounded(dtype: DType, value: f64) -> Self {
        if value.is_nan() { Self(value.to_bits()) } else { Literal::new(dtype, value).into() }
    }

    pub fn position(position: usize) -> Self {
        Self(position as u64)
    }
}

impl From<Literal> for Word {
    fn from(literal: Literal) -> Self {
        Self(literal.bits)
    }
}

/// The element of type `to` that `primitive` makes of `x`, of which the first has type `from`.
pub(super) fn element(primitive: &Primitive, from: DType, to: DType, x: &[Word]) -> Result<Word> {
    let whole = |value| Literal::from_integer(to, value).into();
    Ok(match *primitive {
        Primitive::Constant(literal) => literal.into(),
        Primitive::Unary(Unary::FiniteGuard) if !x[0].float().is_finite() => {
            return Err(Error::guard_fired());
        }
        Primitive::Unary(op) if to.is_integer() => whole(integer_unary(op, x[0].integer())),
        Primitive::Unary(op) => Word::rounded(to, unary(op, to, x[0].float())),
        Primitive::Binary(op) => combine(op, to, x[0], x[1]),
        Primitive::Compare(op) => {
            let holds = match from.is_integer() {
                true => compare(op, x[0].integer(), x[1].integer()),
                false => compare(op, x[0].float(), x[1].float()),
            };
            Word::rounded(to, holds.into())
        }
        Primitive::Select => x[if x[0].is_true() { 1 } else { 2 }],
        Primitive::Check(fault) if x[0].is_true() => return Err(fault.error(x[1].integer() as i32)),
        Primitive::Check(_) => x[2],
        Primitive::Cast(_) if from.is_integer() => whole(x[0].integer()),
        Primitive::Cast(_) => Word::rounded(to, x[0].float()),
        Primitive::StopGradient { .. } => x[0],
        _ => unreachable!("`{primitive}` is not element-wise"),
    })
}

pub(super) fn combine(op: Binary, dtype: DType, a: Word, b: Word) -> Word {
    match dtype.is_integer() {
        true => Literal::from_integer(dtype, integer_binary(op, a.integer(), b.integer())).into(),
        false => Word::rounded(dtype, binary(op, a.float(), b.float())),
    }
}

fn unary(op: Unary, dtype: DType, x: f64) -> f64 {
    let most = if dtype == DType::F32 { 126.0 } else { 1022.0 };
    match op {
        Unary::Neg => -x,
        Unary::Not => 1.0 - x,
        Unary::Abs => x.abs(),
        Unary::Sign if x == 0.0 => x,
        Unary::Sign => x.signum(),
        Unary::Floor => x.floor(),
        Unary::Round => x.round_ties_even(),
        Unary::Sqrt => x.sqrt(),
        Unary::Cbrt => libm::cbrt(x),
        Unary::Exp => libm::exp(x),
        Unary::Expm1 => libm::expm1(x),
        Unary::Log => libm::log(x),
        Unary::Log1p => libm::log1p(x),
        Unary::Log2 => libm::log2(x),
        Unary::Log10 => libm::log10(x),
        Unary::Sin => libm::sin(x),
        Unary::Cos => libm::cos(x),
        Unary::Tan => libm::tan(x),
        Unary::Asin => libm::asin(x),
        Unary::Acos => libm::acos(x),
        Unary::Atan => libm::atan(x),
        Unary::Sinh => libm::sinh(x),
        Unary::Cosh => libm::cosh(x),
        Unary::Tanh => libm::tanh(x),
        Unary::SechSquared => libm::cosh(x).recip().powi(2),
        Unary::FiniteGuard => x,
        Unary::Asinh => libm::asinh(x),
        Unary::Acosh if x < 1.0 => f64::NAN,
        Unary::Acosh => libm::acosh(x),
        Unary::Atanh => libm::atanh(x),
        Unary::Sigmoid if x < 0.0 => libm::exp(x) / (1.0 + libm::exp(x)),
        Unary::Sigmoid => 1.0 / (1.0 + libm::exp(-x)),
        Unary::Erf => libm::erf(x),
        Unary::Lgamma => libm::lgamma(x),
        Unary::Exponent if x.is_nan() => most,
        Unary::Exponent => f64::from(libm::ilogb(x)).clamp(-most, most),
        Unary::Pow2 if x < -most => 0.0,
        Unary::Pow2 => libm::exp2(x),
    }
}

pub(super) fn binary(op: Binary, a: f64, b: f64) -> f64 {
    match op {
        Binary::Add => a + b,
        Binary::Gap if a == b => 0.0,
        Binary::Sub | Binary::Gap => a - b,
        Binary::MulAbsorbing if a == 0.0 || b == 0.0 => 0.0,
        Binary::DivAbsorbing if a == 0.0 => 0.0,
        Binary::Mul | Binary::MulAbsorbing | Binary::And => a * b,
        Binary::Div | Binary::DivAbsorbing => a / b,
        Binary::ChainMul | Binary::ChainDiv => unreachable!("strong zeros have been resolved"),
        Binary::Pow => libm::pow(a, b),
        Binary::Atan2 => libm::atan2(a, b),
        Binary::Fmod => libm::fmod(a, b),
        Binary::Hypot => libm::hypot(a, b),
        Binary::Maximum if a >= b || a.is_nan() => a,
        Binary::Minimum if a <= b || a.is_nan() => a,
        Binary::Maximum | Binary::Minimum => b,
        Binary::LogAddExp => {
            let gap = binary(Binary::Gap, a, b).abs();
            binary(Binary::Maximum, a, b) + libm::log1p(libm::exp(-gap))
        }
        Binary::Or => a.max(b),
        Binary::Xor => (a - b).abs(),
        Binary::ShiftLeft | Binary::ShiftRight => unreachable!("{op:?} takes integers"),
    }
}

fn integer_unary(op: Unary, x: i64) -> i64 {
    match op {
        Unary::Neg => x.wrapping_neg(),
        Unary::Abs => x.wrapping_abs(),
        Unary::Sign => x.signum(),
        Unary::Not => !x,
        _ => unreachable!("{op:?} does not take integers"),
    }
}

fn integer_binary(op: Binary, a: i64, b: i64) -> i64 {
    match op {
        Binary::Add => a.wrapping_add(b),
        Binary::Sub => a.wrapping_sub(b),
        Binary::Mul => a.wrapping_mul(b),
        Binary::Div => a / b,
        Binary::Maximum => a.max(b),
        Binary::Minimum => a.min(b),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::ShiftLeft => a << b,
        Binary::ShiftRight => i64::from(a as u32 >> b),
        _ => unreachable!("{op:?} does not take integers"),
    }
}

fn compare<T: PartialOrd>(op: Compare, a: T, b: T) -> bool {
    match op {
        Compare::Less => a < b,
        Compare::LessEqual => a <= b,
        Compare::Equal => a == b,
    }
}
