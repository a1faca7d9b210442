//! Scalar code for one element of one step.

use super::access::{Element, sources};
use super::draft::{Draft, Scalar};
use super::plan::Place;
use super::{Affine, elementary};
use crate::ir::{Binary, Compare, DType, Primitive, Program, Step, Unary, Var};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The elements that a kernel has computed. Any other element is loaded.
pub(super) struct Elements<'a, 'k> {
    pub draft: &'k Draft,
    pub program: &'a Program,
    pub extents: &'a [usize],
    /// Where a variable is stored, and the position of its first element there.
    pub home: &'a dyn Fn(Var) -> (Place, Affine),
    pub known: FxHashMap<Element, Scalar<'k>>,
}

impl<'k> Elements<'_, 'k> {
    pub fn get(&self, element: &Element) -> Scalar<'k> {
        self.known.get(element).copied().unwrap_or_else(|| {
            let (place, first) = (self.home)(element.0);
            self.draft.load(self.program[element.0].dtype, &place, first.plus(1, &element.1))
        })
    }

    pub fn compute(&mut self, step: &Step, index: &Affine) {
        let sources = sources(self.program, step, index, self.extents).expect("planned as affine");
        let x: SmallVec<[_; 3]> = sources.iter().map(|element| self.get(element)).collect();
        self.known
            .insert((step.outputs[0], index.clone()), scalar(self.draft, &step.primitive, &x));
    }
}

/// The number of instructions that one element takes, from `count` sources of type `dtype`.
pub(super) fn cost(primitive: &Primitive, dtype: DType, count: usize) -> usize {
    let draft = Draft::default();
    let x: Vec<_> = (0..count).map(|_| draft.constant(dtype, 0.0).carry()).collect();
    let before = draft.len();
    scalar(&draft, primitive, &x);
    draft.len() - before
}

fn scalar<'k>(draft: &'k Draft, primitive: &Primitive, x: &[Scalar<'k>]) -> Scalar<'k> {
    match primitive {
        Primitive::Constant(literal) => draft.constant(literal.dtype, literal.value()),
        Primitive::Unary(op) => unary(*op, x[0]),
        Primitive::Binary(op) => binary(*op, x[0], x[1]),
        Primitive::Compare(Compare::Less) => x[0].less(x[1]),
        Primitive::Compare(Compare::LessEqual) => x[0].at_most(x[1]),
        Primitive::Compare(Compare::Equal) => x[0].equal(x[1]),
        Primitive::Select => x[2].unless(x[0], x[1]),
        Primitive::Cast(dtype) => x[0].cast(*dtype),
        Primitive::Sum(_) => x[1..].iter().fold(x[0], |sum, &term| sum + term),
        Primitive::StopGradient { .. }
        | Primitive::Reshape(_)
        | Primitive::Broadcast(_)
        | Primitive::Permute(_)
        | Primitive::Slice(_)
        | Primitive::Concat { .. } => x[0],
        Primitive::MatMul { .. } | Primitive::Scan(_) => unreachable!("these have their own tasks"),
    }
}

fn unary(op: Unary, x: Scalar) -> Scalar {
    match op {
        Unary::Neg => -x,
        Unary::Not => !x,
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
        Unary::Asinh => elementary::asinh(x),
        Unary::Acosh => elementary::acosh(x),
        Unary::Atanh => elementary::atanh(x),
    }
}

fn binary<'k>(op: Binary, a: Scalar<'k>, b: Scalar<'k>) -> Scalar<'k> {
    match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::MulAbsorbing => a.mul_absorbing(b),
        Binary::DivAbsorbing => a.div_absorbing(b),
        Binary::Pow => elementary::pow(a, b),
        Binary::Atan2 => elementary::atan2(a, b),
        Binary::Hypot => elementary::hypot(a, b),
        Binary::Maximum => b.unless(b.at_most(a) | a.is_nan(), a),
        Binary::Minimum => b.unless(a.at_most(b) | a.is_nan(), a),
        Binary::And => a & b,
        Binary::Or => a | b,
    }
}
