//! Operations that compute with shapes, or make a tensor from one. Shapes are known while tracing.

use super::Domain::Ordered;
use super::Kernel::{self, Many, One};
use super::{Call, broadcast};
use crate::ir::{DType, Shape};
use crate::operator::tensorflow::problem::{Outcome, ensure};
use crate::operator::tensorflow::tensor::{Kind, Tensor, axis_among, check_shape};

pub fn find(op: &str) -> Option<Kernel> {
    Some(match op {
        "Shape" | "ShapeN" => Many(|c| {
            let dtype = index_type(c)?;
            Ok(c.operands.iter().map(|x| Tensor::list(dtype, x.shape().iter().copied())).collect())
        }),
        "Size" => One(|c| c.operands().and_then(|[x]| Ok(count(index_type(c)?, x.len())))),
        "Rank" => One(|c| c.operands().map(|[x]| count(DType::I32, x.rank()))),
        "ZerosLike" => One(|c| c.operands().map(|[x]| Tensor::filled(x.kind(), x.shape(), 0.0))),
        "OnesLike" => One(|c| c.operands().map(|[x]| Tensor::filled(x.kind(), x.shape(), 1.0))),
        "Fill" => One(|c| c.operands().and_then(|[shape, value]| broadcast_to(value, shape))),
        "BroadcastTo" => One(|c| c.operands().and_then(|[x, shape]| broadcast_to(x, shape))),
        "EnsureShape" => One(ensure_shape),
        "Range" => One(range),
        "InvertPermutation" => One(|c| {
            let [list] = c.operands()?;
            let order = permutation(list)?;
            let mut inverse = Vec::from_iter(0..order.len());
            inverse.sort_by_key(|&position| order[position]);
            Ok(Tensor::list(list.kind().dtype, inverse))
        }),
        "BroadcastGradientArgs" => Many(stretched_axes),
        "ConcatOffset" => Many(concat_offsets),
        _ => return None,
    })
}

fn index_type(call: &Call) -> Outcome<DType> {
    let kind =
        call.def.data_type("out_type").map_or(Ok(Kind::real(DType::I32)), Kind::from_code)?;
    ensure!(kind.dtype.is_integer(), "it cannot count in {kind}");
    Ok(kind.dtype)
}

fn count(dtype: DType, value: usize) -> Tensor {
    Tensor::filled(Kind::real(dtype), &[], value as f64)
}

/// The elements of `list`, which must be each position in it once.
pub fn permutation(list: &Tensor) -> Outcome<Shape> {
    let given = list.integers()?;
    let order = given.iter().map(|&at| axis_among(given.len(), at)).collect::<Outcome<Shape>>()?;
    let mut sorted = order.clone();
    sorted.sort_unstable();
    ensure!(sorted.into_iter().eq(0..order.len()), "{given:?} is not a permutation");
    Ok(order)
}

fn broadcast_to(x: &Tensor, shape: &Tensor) -> Outcome<Tensor> {
    let shape = shape.as_shape()?;
    ensure!(broadcast(&[x.shape(), &shape])? == shape, "{x} does not broadcast to {shape:?}");
    Ok(x.map(|x| x.broadcast(&shape)))
}

fn ensure_shape(call: &Call) -> Outcome<Tensor> {
    let [x] = call.operands()?;
    if let Some(shape) = call.def.shape() {
        let agrees = |(&own, &wanted): (&usize, &i64)| wanted < 0 || own as i64 == wanted;
        let fits = shape.len() == x.rank() && x.shape().iter().zip(&shape).all(agrees);
        ensure!(fits, "it expects {shape:?}, but got {x}");
    }
    Ok(x.clone())
}

fn range(call: &Call) -> Outcome<Tensor> {
    let operands @ [first, _, stride] = call.operands()?;
    Ordered.check(&operands)?;
    ensure!(operands.iter().all(|x| x.rank() == 0), "its ends and its step must be scalars");
    let [start, end, step] = operands.map(|x| x.literals().map(|list| list[0]));
    let (start, end, step) = (start?, end?, step?);
    ensure!(step.value() != 0.0, "its step is zero");
    // Rounding decides the length, so it is found in the precision of the elements.
    let steps = match first.kind().dtype {
        DType::F32 => f64::from((end.value() as f32 - start.value() as f32) / step.value() as f32),
        DType::F64 => (end.value() - start.value()) / step.value(),
        _ => (i128::from(end.integer()) - i128::from(start.integer())) as f64 / step.value(),
    };
    ensure!((0.0..).contains(&steps), "its step does not lead to its end");
    let len = steps.ceil() as usize;
    check_shape(&[len])?;
    Ok(Tensor::merge(&[first, stride], |x| x[0] + x[0].builder.iota(len).cast(x[0].dtype()) * x[1]))
}

/// For each of two shapes, the axes of their broadcast over which its gradient is summed.
fn stretched_axes(call: &Call) -> Outcome<Vec<Tensor>> {
    let [a, b] = call.operands()?;
    let shapes = [a.as_shape()?, b.as_shape()?];
    let rank = broadcast(&[&shapes[0], &shapes[1]])?.len();
    let summed = |own: &Shape| {
        let is_one =
            |axis: usize| (axis + own.len()).checked_sub(rank).is_none_or(|at| own[at] == 1);
        Tensor::list(
            a.kind().dtype,
            (0..rank).filter(|&axis| shapes[0] != shapes[1] && is_one(axis)),
        )
    };
    Ok(shapes.iter().map(summed).collect())
}

/// Where each part of a concatenation starts.
fn concat_offsets(call: &Call) -> Outcome<Vec<Tensor>> {
    let (axis, shapes) = call.operands.split_first().ok_or("it has no operands")?;
    let (axis, mut reached) = (axis.integer()?, 0);
    let offset = |list: &&Tensor| {
        let shape = list.as_shape()?;
        let (axis, mut start) = (axis_among(shape.len(), axis)?, vec![0; shape.len()]);
        start[axis] = reached;
        reached += shape[axis];
        Ok(Tensor::list(list.kind().dtype, start))
    };
    shapes.iter().map(offset).collect()
}
