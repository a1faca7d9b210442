//! The tensors that a graph or a checkpoint spells out.

use super::problem::{Outcome, ensure};
use super::proto::{TensorProto, TensorShapeProto};
use super::tensor::{Kind, Tensor, shape_of};
use crate::ir::{DType, Data, Shape, Type, Value};
use crate::run::{Leaf, apply};
use bytemuck::pod_read_unaligned;

/// Leading elements, the last of which repeats to fill the shape. The repeats take no memory.
pub struct Constant {
    head: Tensor,
    shape: Shape,
}

impl Constant {
    /// The value of a `Const`.
    pub fn from_proto(proto: &TensorProto) -> Outcome<Self> {
        if !proto.tensor_content.is_empty() {
            return Self::from_bytes(proto.dtype, &proto.tensor_shape, &proto.tensor_content);
        }
        let kind = Kind::from_code(proto.dtype)?;
        let listed = match (kind.dtype, kind.is_complex) {
            (DType::F32, false) => Data::F32(proto.float_val.clone()),
            (DType::F32, true) => Data::F32(proto.scomplex_val.clone()),
            (DType::F64, false) => Data::F64(proto.double_val.clone()),
            (DType::F64, true) => Data::F64(proto.dcomplex_val.clone()),
            (DType::I32, _) => Data::I32(proto.int_val.clone()),
            (DType::I64, _) => Data::I64(proto.int64_val.clone()),
            (DType::Bool, _) => Data::Bool(proto.bool_val.clone()),
        };
        Self::new(kind, shape_of(&proto.tensor_shape.sizes())?, listed)
    }

    /// Every element, little-endian and in row-major order.
    pub fn from_bytes(code: i32, shape: &TensorShapeProto, bytes: &[u8]) -> Outcome<Self> {
        let (kind, shape) = (Kind::from_code(code)?, shape_of(&shape.sizes())?);
        let (needed, held) = (Type::new(kind.dtype, &shape).bytes() * kind.parts(), bytes.len());
        ensure!(held == needed, "{kind} {shape:?} takes {needed} bytes, but it has {held}");
        let words = bytes.chunks_exact(kind.dtype.bytes());
        let (narrow, wide) = (
            words.clone().map(|word| u32::from_le(pod_read_unaligned(word))),
            words.map(|word| u64::from_le(pod_read_unaligned(word))),
        );
        let listed = match kind.dtype {
            DType::F32 => Data::F32(narrow.map(f32::from_bits).collect()),
            DType::F64 => Data::F64(wide.map(f64::from_bits).collect()),
            DType::I32 => Data::I32(narrow.map(u32::cast_signed).collect()),
            DType::I64 => Data::I64(wide.map(u64::cast_signed).collect()),
            DType::Bool => Data::Bool(bytes.iter().map(|&byte| byte != 0).collect()),
        };
        Self::new(kind, shape, listed)
    }

    /// `listed` alternates real and imaginary parts if `kind` is complex. If it is empty, all is zero.
    fn new(kind: Kind, shape: Shape, listed: Data) -> Outcome<Self> {
        let (numbers, len) = (listed.len(), shape.iter().product());
        let count = numbers / kind.parts();
        ensure!(
            numbers % kind.parts() == 0 && count <= len,
            "it lists {numbers} numbers for {kind} {shape:?}"
        );
        let held: &[usize] = if count == len { &shape } else { &[count] };
        let head = match count {
            0 => Tensor::filled(kind, &shape, 0.0),
            _ if kind.is_complex => Tensor::from_parts(
                [0, 1].map(|part| Leaf::from_data(held, every_other(&listed, part))),
            ),
            _ => Leaf::from_data(held, listed).into(),
        };
        Ok(Self { head, shape })
    }

    /// Records it in the open trace.
    pub fn tensor(&self) -> Tensor {
        let len = self.shape.iter().product::<usize>();
        self.head.map_leaves(|head| match head.uniform() {
            // A number that is part of the program can simplify it, as an exponent of 2 does.
            Some(literal) if head.dtype().is_float() => {
                apply([], |builder, _| vec![builder.constant(literal).broadcast(&self.shape)])
                    .remove(0)
            }
            Some(literal) => Leaf::repeating(literal, &self.shape),
            None if *head.shape() == *self.shape => head.clone(),
            None => apply([head], |_, head| {
                let count = head[0].shape()[0];
                let tail = head[0].narrow(0, count - 1, 1).broadcast(&[len - count]);
                vec![Value::concat(&[head[0], tail], 0).reshape(&self.shape)]
            })
            .remove(0),
        })
    }
}

fn every_other(data: &Data, first: usize) -> Data {
    match data {
        Data::F32(all) => Data::F32(all.iter().copied().skip(first).step_by(2).collect()),
        Data::F64(all) => Data::F64(all.iter().copied().skip(first).step_by(2).collect()),
        _ => unreachable!("complex numbers are made of floats"),
    }
}
