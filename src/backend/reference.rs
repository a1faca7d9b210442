//! The reference back end: ndarray and libm, one step at a time, on the program as it was written.
//!
//! Every array is held as `f64`, and rounded to its own type after each step.

use super::{Data, Storage, usage};
use crate::error::Result;
use crate::ir::{Binary, Compare, Literal, Primitive, Program, Scan, Slice, Step, Type, Unary};
use ndarray::{ArcArray, ArrayD, Axis, Dimension, IxDyn, Zip};
use std::convert::Infallible;
use std::sync::Arc;

type Tensor = ArcArray<f64, IxDyn>;

pub(super) fn run(program: &Program, inputs: &[Arc<Storage>]) -> Result<Vec<Storage>> {
    let mut tensors = Vec::new();
    for (input, &var) in inputs.iter().zip(&program.inputs) {
        tensors.push(from_elements(&program[var].shape, input.host()?.to_f64s()));
    }
    let outputs = evaluate(program, &tensors).into_iter().zip(&program.outputs);
    Ok(outputs.map(|(tensor, &var)| Data::from_f64s(program[var].dtype, tensor).into()).collect())
}

fn from_elements(shape: &[usize], elements: Vec<f64>) -> Tensor {
    Tensor::from_shape_vec(shape, elements).expect("as many elements as the shape has")
}

fn evaluate(program: &Program, inputs: &[Tensor]) -> Vec<Tensor> {
    let Ok(outputs) = program.try_interpret(inputs, |step, x| {
        usage::count(|usage| usage.reference_steps += 1);
        Ok::<_, Infallible>(match &step.primitive {
            Primitive::Scan(body) => scan(body, x, &program.types_of(&step.outputs)),
            _ => {
                let Type { dtype, shape } = &program[step.outputs[0]];
                vec![apply(step, x, shape).mapv_into(|y| Literal::new(*dtype, y).value())]
            }
        })
    });
    outputs
}

fn apply(step: &Step, x: &[Tensor], shape: &[usize]) -> Tensor {
    let pairs = || Zip::from(&x[0]).and(&x[1]);
    match &step.primitive {
        Primitive::Constant(literal) => Tensor::from_elem(shape, literal.value()),
        Primitive::Unary(op) => x[0].mapv(|x| unary(*op, x)).into(),
        Primitive::Binary(op) => pairs().map_collect(|&a, &b| binary(*op, a, b)).into(),
        Primitive::Compare(op) => {
            pairs().map_collect(|&a, &b| f64::from(compare(*op, a, b))).into()
        }
        Primitive::Select => {
            pairs().and(&x[2]).map_collect(|&c, &a, &b| if c != 0.0 { a } else { b }).into()
        }
        Primitive::Cast(_) | Primitive::StopGradient { .. } => x[0].clone(),
        Primitive::Reshape(_) => from_elements(shape, x[0].iter().copied().collect()),
        Primitive::Broadcast(_) => x[0].broadcast(shape).expect("stretchable").to_shared(),
        Primitive::Permute(axes) => x[0].clone().permuted_axes(axes.as_slice()),
        &Primitive::Slice(Slice { axis, start, step, len }) => {
            let positions: Vec<_> =
                (0..len).map(|i| start.wrapping_add_signed(step * i as isize)).collect();
            x[0].select(Axis(axis), &positions).into()
        }
        Primitive::Concat { axis } => {
            let parts: Vec<_> = x.iter().map(|part| part.view()).collect();
            ndarray::concatenate(Axis(*axis), &parts).expect("matching parts").into()
        }
        Primitive::Sum(axes) => {
            axes.iter().rev().fold(x[0].clone(), |x, &a| x.sum_axis(Axis(a)).into())
        }
        &Primitive::MatMul { absorbing } => {
            let op = if absorbing { Binary::MulAbsorbing } else { Binary::Mul };
            let last = shape.len() - 1;
            let entry = |at: IxDyn| {
                let (mut left, mut right) = (at.clone(), at);
                let term = |k| {
                    (left[last], right[last - 1]) = (k, k);
                    binary(op, x[0][left.slice()], x[1][right.slice()])
                };
                (0..x[0].shape()[last]).map(term).fold(0.0, |sum, term| sum + term)
            };
            ArrayD::from_shape_fn(shape, entry).into()
        }
        Primitive::Scan(_) => unreachable!("`evaluate` handles loops"),
    }
}

fn scan(scan: &Scan, operands: &[Tensor], results: &[Type]) -> Vec<Tensor> {
    let (carries, streams, captured) = scan.split(operands);
    let mut carries = carries.to_vec();
    let mut stacks: Vec<_> =
        results[scan.carries..].iter().map(|ty| Tensor::zeros(&*ty.shape)).collect();
    for done in 0..scan.sweep.length {
        let row = if scan.sweep.reverse { scan.sweep.length - 1 - done } else { done };
        let rows = streams.iter().map(|stream| stream.index_axis(Axis(0), row).to_shared());
        let inputs: Vec<_> = carries.into_iter().chain(rows).chain(captured.to_vec()).collect();
        carries = evaluate(&scan.body, &inputs);
        for (stack, value) in stacks.iter_mut().zip(carries.split_off(scan.carries)) {
            stack.index_axis_mut(Axis(0), row).assign(&value);
        }
    }
    [carries, stacks].concat()
}

fn unary(op: Unary, x: f64) -> f64 {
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
        Unary::Asinh => libm::asinh(x),
        Unary::Acosh if x < 1.0 => f64::NAN,
        Unary::Acosh => libm::acosh(x),
        Unary::Atanh => libm::atanh(x),
    }
}

fn binary(op: Binary, a: f64, b: f64) -> f64 {
    match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::MulAbsorbing if a == 0.0 || b == 0.0 => 0.0,
        Binary::DivAbsorbing if a == 0.0 => 0.0,
        Binary::Mul | Binary::MulAbsorbing | Binary::And => a * b,
        Binary::Div | Binary::DivAbsorbing => a / b,
        Binary::Pow => libm::pow(a, b),
        Binary::Atan2 => libm::atan2(a, b),
        Binary::Hypot => libm::hypot(a, b),
        Binary::Maximum if a >= b || a.is_nan() => a,
        Binary::Minimum if a <= b || a.is_nan() => a,
        Binary::Maximum | Binary::Minimum => b,
        Binary::Or => a.max(b),
    }
}

fn compare(op: Compare, a: f64, b: f64) -> bool {
    match op {
        Compare::Less => a < b,
        Compare::LessEqual => a <= b,
        Compare::Equal => a == b,
    }
}
