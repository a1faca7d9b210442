//! Arithmetic, comparisons, activations and casts, which broadcast as in NumPy.

use super::Domain::{self, Any, Boolean, Float, Inexact, Numeric, Ordered};
use super::Kernel::{self, One};
use super::{Call, broadcast};
use crate::array::divide;
use crate::composite::{Holomorphic, Planes, erfc};
use crate::ir::{Binary, DType, Problem, Unary, Value};
use crate::operator::tensorflow::number::Number::{self, Complex, Real};
use crate::operator::tensorflow::problem::{Outcome, ensure};
use crate::operator::tensorflow::tensor::{Kind, Tensor};

const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
const SELU_FLOOR: f64 = 1.758_099_340_847_376_8;

pub fn find(op: &str) -> Option<Kernel> {
    let tables = [arithmetic, elementary, comparison, activation];
    tables.iter().find_map(|table| table(op)).map(One)
}

type Formula = fn(&Call) -> Outcome<Tensor>;

fn arithmetic(op: &str) -> Option<Formula> {
    Some(match op {
        "Add" | "AddV2" => |c| c.numbers(Numeric, |[a, b]| a + b),
        "Sub" => |c| c.numbers(Numeric, |[a, b]| a - b),
        "Mul" => |c| c.numbers(Numeric, |[a, b]| a * b),
        "RealDiv" => |c| c.numbers(Inexact, |[a, b]| a / b),
        "Neg" => |c| c.numbers(Numeric, |[x]| -x),
        "Square" => |c| c.numbers(Numeric, |[x]| x * x),
        "Sign" => |c| c.numbers(Numeric, |[x]| x.either(Value::sign, Planes::sign)),
        "Abs" => |c| c.reals(Ordered, |[x]| x.abs()),
        "Maximum" => |c| c.reals(Ordered, |[a, b]| a.maximum(b)),
        "Minimum" => |c| c.reals(Ordered, |[a, b]| a.minimum(b)),
        "FloorMod" => |c| c.reals(Ordered, |[a, b]| divide("FloorMod", a, b).1),
        "FloorDiv" => |c| c.reals(Ordered, |[a, b]| floor_divide(a, b)),
        "SquaredDifference" => |c| c.numbers(Numeric, |[a, b]| squared_magnitude(a - b)),
        "DivNoNan" => |c| c.numbers(Inexact, |[a, b]| divide_no_nan(a, b)),
        "MulNoNan" => |c| c.numbers(Inexact, |[a, b]| multiply_no_nan(a, b)),
        "AddN" => add_all,
        "Cast" => cast,
        "Complex" => |c| c.numbers(Float, |[re, im]| complex(re.re(), im.re())),
        "Real" => |c| c.numbers(Inexact, |[z]| Real(z.re())),
        "Imag" => |c| c.numbers(Inexact, |[z]| Real(z.planes().im)),
        "Conj" => |c| c.numbers(Inexact, |[z]| z.conj()),
        "Angle" => |c| c.numbers(Inexact, |[z]| Real(z.planes().arg())),
        "ComplexAbs" => |c| c.numbers(Inexact, |[z]| Real(z.planes().abs())),
        "StopGradient" => |c| c.numbers(Any, |[x]| x.map(|part| part.stop_gradient(None))),
        _ => return None,
    })
}

/// A gradient op takes its function's value `y`, and then a cotangent `g`. Those of `Tanh` and
/// `Sigmoid` conjugate nothing, because the graph has done so.
fn elementary(op: &str) -> Option<Formula> {
    Some(match op {
        "Exp" => |c| c.numbers(Inexact, |[x]| x.exp()),
        "Log" => |c| c.numbers(Inexact, |[x]| x.apply(Unary::Log, Holomorphic::Log)),
        "Log1p" => |c| c.numbers(Inexact, |[x]| x.apply(Unary::Log1p, Holomorphic::Log1p)),
        "Sin" => |c| c.numbers(Inexact, |[x]| x.either(Value::sin, Planes::sin)),
        "Cos" => |c| c.numbers(Inexact, |[x]| x.either(Value::cos, Planes::cos)),
        "Erf" => |c| c.reals(Float, |[x]| x.unary(Unary::Erf)),
        "Erfc" => |c| c.reals(Float, |[x]| erfc(x)),
        "Pow" => |c| c.numbers(Numeric, |[a, b]| a.zip(b, power, Planes::pow)),
        "Sqrt" => |c| c.numbers(Inexact, |[x]| x.sqrt()),
        "SqrtGrad" => |c| c.numbers(Inexact, |[y, g]| chained(y.recip() * 0.5, g)),
        "Rsqrt" => |c| c.numbers(Inexact, |[x]| x.sqrt().recip()),
        "RsqrtGrad" => |c| c.numbers(Inexact, |[y, g]| chained(y * y * y * -0.5, g)),
        "Reciprocal" => |c| c.numbers(Inexact, |[x]| x.recip()),
        "ReciprocalGrad" => |c| c.numbers(Inexact, |[y, g]| chained(-y * y, g)),
        "Tanh" => |c| c.numbers(Inexact, |[x]| x.apply(Unary::Tanh, Holomorphic::Tanh)),
        "TanhGrad" => |c| c.numbers(Inexact, |[y, g]| (-y * y).plus(1.0) * g),
        "Sigmoid" => |c| c.numbers(Inexact, |[x]| x.either(Value::sigmoid, sigmoid)),
        "SigmoidGrad" => |c| c.numbers(Inexact, |[y, g]| y * (-y).plus(1.0) * g),
        _ => return None,
    })
}

fn comparison(op: &str) -> Option<Formula> {
    Some(match op {
        "Equal" => |c| c.numbers(Any, |[a, b]| Real(equal(a, b))),
        "NotEqual" => |c| c.numbers(Any, |[a, b]| Real(!equal(a, b))),
        "Less" => |c| c.reals(Ordered, |[a, b]| a.less(b)),
        "LessEqual" => |c| c.reals(Ordered, |[a, b]| a.at_most(b)),
        "Greater" => |c| c.reals(Ordered, |[a, b]| b.less(a)),
        "GreaterEqual" => |c| c.reals(Ordered, |[a, b]| b.at_most(a)),
        "IsNan" => |c| c.reals(Float, |[x]| x.is_nan()),
        "LogicalAnd" => |c| c.reals(Boolean, |[a, b]| a & b),
        "LogicalNot" => |c| c.reals(Boolean, |[x]| !x),
        "SelectV2" => |c| select(c.operands()?),
        "Select" => select_rows,
        _ => return None,
    })
}

/// A gradient op takes a cotangent `g`, and then its function's argument `x` or its value `y`.
fn activation(op: &str) -> Option<Formula> {
    Some(match op {
        "Relu" => |c| c.reals(Ordered, |[x]| x.unless(x.at_most(0.0), 0.0)),
        "ReluGrad" => |c| c.reals(Ordered, |[g, x]| g.unless(!is_positive(x), 0.0)),
        "Relu6" => |c| c.reals(Ordered, |[x]| relu6(x)),
        "Relu6Grad" => {
            |c| c.reals(Ordered, |[g, x]| g.unless(!(is_positive(x) & x.less(6.0)), 0.0))
        }
        "LeakyRelu" => |c| c.reals(Float, |[x]| is_positive(x).select(x, x * c.leak())),
        "LeakyReluGrad" => |c| c.reals(Float, |[g, x]| is_positive(x).select(g, g * c.leak())),
        "Softsign" => |c| c.reals(Float, |[x]| x / (1.0 + x.abs())),
        "SoftsignGrad" => |c| c.reals(Float, |[g, x]| g / ((1.0 + x.abs()) * (1.0 + x.abs()))),
        "Elu" => |c| c.reals(Float, |[x]| x.less(0.0).select(decay(x), x)),
        "EluGrad" => |c| c.reals(Float, |[g, y]| y.less(0.0).select(g * (y + 1.0), g)),
        "Selu" => {
            |c| c.reals(Float, |[x]| x.less(0.0).select(SELU_FLOOR * decay(x), SELU_SCALE * x))
        }
        "SeluGrad" => {
            |c| c.reals(Float, |[g, y]| g * (y + SELU_FLOOR).unless(!y.less(0.0), SELU_SCALE))
        }
        "Softplus" => |c| c.reals(Float, |[x]| x.binary(Binary::LogAddExp, 0.0)),
        "SoftplusGrad" => |c| c.reals(Float, |[g, x]| g * x.sigmoid()),
        _ => return None,
    })
}

impl Call<'_> {
    fn numbers<const N: usize>(
        &self,
        domain: Domain,
        f: impl for<'b> FnOnce([Number<'b>; N]) -> Number<'b>,
    ) -> Outcome<Tensor> {
        let operands = self.operands()?;
        domain.check(&operands)?;
        broadcast(&operands.map(Tensor::shape))?;
        Ok(Tensor::compute(operands, f))
    }

    fn reals<const N: usize>(
        &self,
        domain: Domain,
        f: impl for<'b> FnOnce([Value<'b>; N]) -> Value<'b>,
    ) -> Outcome<Tensor> {
        self.numbers(domain, |numbers| Real(f(numbers.map(Number::re))))
    }

    fn leak(&self) -> f64 {
        self.def.float("alpha").unwrap_or(0.2)
    }
}

fn is_positive(x: Value) -> Value {
    x.full_like(0.0).less(x)
}

/// Its slope is 0 at both kinks.
fn relu6(x: Value) -> Value {
    x.unless(x.at_most(0.0), 0.0).unless(x.full_like(6.0).at_most(x), 6.0)
}

/// `eˣ − 1` where `x` is negative. Elsewhere it must not overflow.
fn decay(x: Value) -> Value {
    x.minimum(0.0).unary(Unary::Expm1)
}

fn sigmoid(z: Planes) -> Planes {
    let (is_left, one) = (z.re.less(0.0), Planes::real(z.re.full_like(1.0)));
    let small = (-z).unless(is_left, z).apply(Holomorphic::Exp);
    one.unless(is_left, small) / small.plus(1.0)
}

/// `conj(slope) · g`, which is zero where `g` is, even at a pole.
fn chained<'b>(slope: Number<'b>, g: Number<'b>) -> Number<'b> {
    let product = |a: Value<'b>, b| a.binary(Binary::MulAbsorbing, b);
    slope.conj().zip(g, product, |slope, g| slope.bilinear(g, product))
}

fn squared_magnitude(z: Number) -> Number {
    z.either(|x| x * x, |z| Planes::real(z.re * z.re + z.im * z.im))
}

fn divide_no_nan<'b>(a: Number<'b>, b: Number<'b>) -> Number<'b> {
    let is_zero = b.is_zero();
    (a / b.unless(is_zero, b.full_like(1.0))).unless(is_zero, b.full_like(0.0))
}

/// A finite `a` is left in place where `b` is zero, because it is the slope there.
fn multiply_no_nan<'b>(a: Number<'b>, b: Number<'b>) -> Number<'b> {
    let is_finite = a.all(Value::is_finite);
    a.unless(b.is_zero() & !is_finite, a.full_like(0.0)) * b
}

/// Unlike NumPy, TensorFlow rounds a quotient of floats before it takes the floor.
fn floor_divide<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    if a.dtype().is_float() { (a / b).unary(Unary::Floor) } else { divide("FloorDiv", a, b).0 }
}

/// Integers are raised by repeated squaring.
fn power<'b>(base: Value<'b>, exponent: Value<'b>) -> Value<'b> {
    let dtype = base.dtype();
    if dtype.is_float() {
        return base.binary(Binary::Pow, exponent);
    }
    let (mut result, mut square, mut bits) = (base.full_like(1.0), base, exponent);
    for _ in 1..8 * dtype.bytes() {
        let half = bits / 2.0;
        result = bits.equal(half + half).select(result, result * square);
        (square, bits) = (square * square, half);
    }
    result.check("Pow", Problem::Unrepresentable(dtype), exponent.less(0.0), None)
}

fn complex<'b>(re: Value<'b>, im: Value<'b>) -> Number<'b> {
    let shape = broadcast(&[&re.shape(), &im.shape()]).expect("they have been checked");
    Complex(Planes { re, im }.map(|part| part.broadcast(&shape)))
}

fn equal<'b>(a: Number<'b>, b: Number<'b>) -> Value<'b> {
    match (a, b) {
        (Complex(a), Complex(b)) => a.re.equal(b.re) & a.im.equal(b.im),
        _ if a.re().dtype() == DType::Bool => !(a.re() ^ b.re()),
        _ => a.re().equal(b.re()),
    }
}

fn add_all(call: &Call) -> Outcome<Tensor> {
    Numeric.check(call.operands)?;
    broadcast(&Vec::from_iter(call.operands.iter().map(|term| term.shape())))?;
    Ok(Tensor::merge(call.operands, |terms| terms[1..].iter().fold(terms[0], |sum, &x| sum + x)))
}

fn cast(call: &Call) -> Outcome<Tensor> {
    let kind = Kind::from_code(call.def.data_type("DstT").unwrap_or_default())?;
    call.numbers(Any, |[x]| match kind.dtype {
        dtype if kind.is_complex => Complex(x.map(|part| part.cast(dtype)).planes()),
        DType::Bool if x.re().dtype() != DType::Bool => Real(!x.re().equal(0.0)),
        dtype => Real(x.re().checked_cast("Cast", dtype)),
    })
}

fn select(operands @ [condition, then, otherwise]: [&Tensor; 3]) -> Outcome<Tensor> {
    Boolean.check(&[condition])?;
    Any.check(&[then, otherwise])?;
    broadcast(&operands.map(Tensor::shape))?;
    Ok(Tensor::compute(operands, |[condition, then, otherwise]| {
        otherwise.unless(condition.re(), then)
    }))
}

/// A condition that is a vector chooses along the first axis.
fn select_rows(call: &Call) -> Outcome<Tensor> {
    let [condition, then, otherwise] = call.operands()?;
    ensure!(
        then.shape() == otherwise.shape() && then.shape().starts_with(condition.shape()),
        "{condition} cannot choose between {then} and {otherwise}"
    );
    select([&condition.map(|x| x.align_left(then.rank())), then, otherwise])
}
