//! Scalar code for one element of one step.

use super::builder::{KernelBuilder, Scalar};
use super::elementary;
use crate::compile::Affine;
use crate::compile::Place;
use crate::compile::access::{Element, sources, table};
use crate::ir::{Binary, Compare, DType, Primitive, Program, Step, Unary};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The elements that a kernel has computed. Any other element is loaded.
pub(crate) struct Elements<'a, 'k> {
    pub builder: &'k KernelBuilder,
    pub program: &'a Program,
    pub origins: &'a [Option<&'a Step>],
    pub extents: &'a [usize],
    /// Where an element's array is stored, and its position there.
    pub home: &'a dyn Fn(&Element) -> (Place, Affine),
    pub known: FxHashMap<Element, Scalar<'k>>,
}

impl<'k> Elements<'_, 'k> {
    pub fn get(&self, element: &Element) -> Scalar<'k> {
        self.known.get(element).copied().unwrap_or_else(|| {
            let (place, index) = (self.home)(element);
            self.builder.load(self.program[element.0].dtype, &place, index)
        })
    }

    pub fn compute(&mut self, step: &Step, index: &Affine) {
        let sources = sources(self.program, step, index, self.extents).expect("planned as affine");
        let value = match &step.primitive {
            Primitive::Iota(_) => self.builder.index(index.clone()),
            Primitive::Gather(indexing) => {
                let (first, span) = table(
                    self.program,
                    self.origins,
                    indexing.axis,
                    sources[0].clone(),
                    self.extents,
                );
                let (dtype, (place, first)) = (self.program[first.0].dtype, (self.home)(&first));
                self.builder.gather(dtype, &place, (first, span), self.get(&sources[1]))
            }
            primitive => {
                let x: SmallVec<[_; 3]> = sources.iter().map(|element| self.get(element)).collect();
                scalar(self.builder, primitive, &x)
            }
        };
        self.known.insert((step.outputs[0], index.clone()), value);
    }
}

/// The number of instructions that one element takes, from `count` sources of type `dtype`.
pub(crate) fn cost(primitive: &Primitive, dtype: DType, count: usize) -> usize {
    if let Primitive::Gather(_) = primitive {
        return 1;
    }
    let builder = KernelBuilder::default();
    let x: Vec<_> = (0..count).map(|_| builder.constant(dtype, 0.0).carry()).collect();
    let before = builder.len();
    scalar(&builder, primitive, &x);
    builder.len() - before
}

/// One element of a step's result, from its sources.
pub(crate) fn scalar<'k>(
    builder: &'k KernelBuilder,
    primitive: &Primitive,
    x: &[Scalar<'k>],
) -> Scalar<'k> {
    match primitive {
        Primitive::Constant(literal) => builder.literal(*literal),
        Primitive::Check(fault) => x[2].check(*fault, x[0], x[1]),
        Primitive::Unary(op) => unary(*op, x[0]),
        Primitive::Binary(op) => binary(*op, x[0], x[1]),
        Primitive::Compare(Compare::Less) => x[0].less(x[1]),
        Primitive::Compare(Compare::LessEqual) => x[0].at_most(x[1]),
        Primitive::Compare(Compare::Equal) => x[0].equal(x[1]),
        Primitive::Select => x[0].branch(x[1], x[2]),
        Primitive::Rotate { shift, .. } => x[0].rotated(*shift),
        Primitive::Cast(dtype) => x[0].cast(*dtype),
        Primitive::Reduce(reduction, _) => {
            x[1..].iter().fold(x[0], |total, &term| binary(reduction.op(), total, term))
        }
        Primitive::StopGradient { .. }
        | Primitive::Reshape(_)
        | Primitive::Broadcast(_)
        | Primitive::Permute(_)
        | Primitive::Slice(_)
        | Primitive::Concat { .. } => x[0],
        Primitive::Iota(_) | Primitive::Gather(_) => unreachable!("`compute` handles these"),
        Primitive::Solve(_)
        | Primitive::Decomposition(_)
        | Primitive::Associative(_)
        | Primitive::Recurrence(_) => {
            unreachable!("these are expanded")
        }
        Primitive::MatMul { .. }
        | Primitive::Scatter(..)
        | Primitive::Update(..)
        | Primitive::Argsort
        | Primitive::Fourier(_)
        | Primitive::Scan(_)
        | Primitive::Call(_)
        | Primitive::Host(_) => unreachable!("these have their own tasks"),
        Primitive::Mark(_) => unreachable!("strong zeros have been resolved"),
        Primitive::Named(_) => unreachable!("`simplify` inlines it"),
    }
}

fn unary(op: Unary, x: Scalar) -> Scalar {
    match op {
        Unary::Neg => -x,
        Unary::Not => !x,
        Unary::Abs if x.dtype.is_integer() => x.unless(x.less(0.0), -x),
        Unary::Sign if x.dtype.is_integer() => x.clamp(-1.0, 1.0),
        Unary::Abs => x.abs(),
        Unary::Sign => x.unless(x.abs().greater(0.0), x.constant(1.0).copysign(x)),
        Unary::Floor => x.floor(),
        Unary::Round => x.round(),
        Unary::Sqrt => x.sqrt(),
        Unary::Cbrt => elementary::cbrt(x),
        Unary::Exp => elementary::exp(x),
        Unary::Expm1 => elementary::expm1(x),
        Unary::Log => elementary::log(x),
        Unary::Log1p => elementary::log1p(x),
        Unary::Log2 => elementary::log2(x),
        Unary::Log10 => elementary::log10(x),
        Unary::Sin => elementary::sin(x),
        Unary::Cos => elementary::cos(x),
        Unary::Tan => elementary::tan(x),
        Unary::Asin => elementary::asin(x),
        Unary::Acos => elementary::acos(x),
        Unary::Atan => elementary::atan(x),
        Unary::Sinh => elementary::sinh(x),
        Unary::Cosh => elementary::cosh(x),
        Unary::Tanh => elementary::tanh(x),
        Unary::SechSquared => elementary::sech_squared(x),
        Unary::FiniteGuard => x.finite_guard(),
        Unary::Asinh => elementary::asinh(x),
        Unary::Acosh => elementary::acosh(x),
        Unary::Atanh => elementary::atanh(x),
        Unary::Sigmoid => elementary::sigmoid(x),
        Unary::Erf => elementary::erf(x),
        Unary::Lgamma => elementary::lgamma(x),
        Unary::Exponent => elementary::exponent(x),
        Unary::Pow2 => elementary::pow2(x),
    }
}

pub(crate) fn binary<'k>(op: Binary, a: Scalar<'k>, b: Scalar<'k>) -> Scalar<'k> {
    match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Gap => (a - b).unless(a.equal(b), 0.0),
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::MulAbsorbing => a.mul_absorbing(b),
        Binary::DivAbsorbing => a.div_absorbing(b),
        Binary::ChainMul | Binary::ChainDiv => unreachable!("strong zeros have been resolved"),
        Binary::Pow => elementary::pow(a, b),
        Binary::Atan2 => elementary::atan2(a, b),
        Binary::Fmod => elementary::fmod(a, b),
        Binary::Hypot => elementary::hypot(a, b),
        Binary::LogAddExp => elementary::log_add_exp(a, b),
        Binary::Maximum => b.unless(b.at_most(a) | a.is_nan(), a),
        Binary::Minimum => b.unless(a.at_most(b) | a.is_nan(), a),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a.xor(b),
        Binary::ShiftLeft => a.shift_left(b),
        Binary::ShiftRight => a.shift_right(b),
    }
}
