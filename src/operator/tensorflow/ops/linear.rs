//! Matrix products, Einstein sums and Fourier transforms.

use super::Domain::Inexact;
use super::Kernel::{self, One};
use super::{Call, broadcast};
use crate::array::{Array, Float, einsum};
use crate::composite::Planes;
use crate::ir::{DType, Fourier, LONGEST_FOURIER, Value};
use crate::operator::tensorflow::number::Number;
use crate::operator::tensorflow::problem::{Outcome, ensure};
use crate::operator::tensorflow::tensor::{Tensor, check_shape};
use crate::run::Leaf;

pub fn find(op: &str) -> Option<Kernel> {
    Some(One(match op {
        "MatMul" => |c| product(c, ["transpose_a", "transpose_b"], |x| x.map(Value::adjoint)),
        "BatchMatMulV2" => |c| product(c, ["adj_x", "adj_y"], |x| x.map(Value::adjoint).conj()),
        "Einsum" => einstein_sum,
        "FFT" => |c| fourier(c, 1, false),
        "FFT2D" => |c| fourier(c, 2, false),
        "FFT3D" => |c| fourier(c, 3, false),
        "IFFT" => |c| fourier(c, 1, true),
        "IFFT2D" => |c| fourier(c, 2, true),
        "IFFT3D" => |c| fourier(c, 3, true),
        _ => return None,
    }))
}

/// Each of the two `flags` says whether to `turn` its operand first.
fn product(call: &Call, flags: [&str; 2], turn: fn(Number) -> Number) -> Outcome<Tensor> {
    let operands @ [a, b] = call.operands()?;
    Inexact.check(&operands)?;
    ensure!(a.rank() >= 2 && b.rank() >= 2, "{a} and {b} are not both matrices");
    let [a, b] = [0, 1].map(|i| {
        Tensor::compute([operands[i]], |[x]| if call.has(flags[i]) { turn(x) } else { x })
    });
    let [(left_batch, left), (right_batch, right)] =
        [&a, &b].map(|x| x.shape().split_at(x.rank() - 2));
    ensure!(left[1] == right[0], "it cannot multiply {a} by {b}");
    let batch = broadcast(&[left_batch, right_batch])?;
    check_shape(&[&batch[..], &[left[0], right[1]]].concat())?;
    Ok(Tensor::compute([&a, &b], |[a, b]| {
        let product = |a, b| Value::matmul(a, b, false);
        a.zip(b, product, |a, b| a.bilinear(b, product))
    }))
}

fn einstein_sum(call: &Call) -> Outcome<Tensor> {
    Inexact.check(call.operands)?;
    let formula = call.def.text("equation").unwrap_or_default();
    match (call.operands, call.operands[0].kind().dtype) {
        ([_] | [_, _], DType::F32) => Ok(contracted::<f32>(formula, call.operands)),
        ([_] | [_, _], _) => Ok(contracted::<f64>(formula, call.operands)),
        (operands, _) => Err(format!("it takes 1 or 2 operands, but has {}", operands.len())),
    }
}

/// The `formula` of one operand or two, real or complex.
fn contracted<E: Float>(formula: &str, operands: &[&Tensor]) -> Tensor {
    let array = |part: &Leaf| Array::<E>::from_leaf(part.clone());
    let [left, right] = operands else {
        return operands[0].map_leaves(|x| einsum(formula, &array(x)).leaf().clone());
    };
    let term = |i: usize, j: usize| {
        einsum::<E, _>(formula, (&array(&left.parts()[i]), &array(&right.parts()[j])))
    };
    let parts = match left.kind().is_complex {
        true => vec![term(0, 0) - term(1, 1), term(0, 1) + term(1, 0)],
        false => vec![term(0, 0)],
    };
    Tensor::from_parts(parts.iter().map(|part| part.leaf().clone()))
}

/// Over the last `count` axes. The inverse divides by the number of elements.
fn fourier(call: &Call, count: usize, inverse: bool) -> Outcome<Tensor> {
    let [z] = call.operands()?;
    ensure!(z.kind().is_complex && z.rank() >= count, "it cannot take {z}");
    let axes = z.rank() - count..z.rank();
    let lengths = &z.shape()[axes.clone()];
    ensure!(lengths.iter().all(|&n| n <= LONGEST_FOURIER), "it takes lengths up to 2²⁷");
    let divisor = if inverse { lengths.iter().product::<usize>() as f64 } else { 1.0 };
    Ok(Tensor::compute([z], |[z]| {
        let along = |z, axis| Fourier { axis, inverse, centred: false }.of(z);
        Number::Complex(Planes::from(axes.fold(z.planes().both(), along)).map(|x| x / divisor))
    }))
}
