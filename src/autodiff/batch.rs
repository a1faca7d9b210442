//! Batching: one program for many inputs, stacked along a new leading axis.

use super::scan;
use crate::ir::{Builder, Primitive, Program, Shape, Slice, Value};
use std::iter::once;

/// A value that either has the batch as its leading axis, or is shared by the whole batch.
#[derive(Clone, Copy)]
pub(super) struct Batched<'b> {
    pub value: Value<'b>,
    pub mapped: bool,
}

impl<'b> Batched<'b> {
    pub fn zip(values: &[Value<'b>], mapped: &[bool]) -> Vec<Self> {
        values.iter().zip(mapped).map(|(&value, &mapped)| Self { value, mapped }).collect()
    }

    /// The value with a batch axis, repeated if it had none.
    pub fn stacked(self, size: usize) -> Value<'b> {
        if self.mapped {
            self.value
        } else {
            self.value.broadcast(&self.value.ty().stacked(size).shape)
        }
    }
}

/// Adds `size` runs of `program` to `builder`: one for each row of the `mapped` inputs, all of
/// which see the `shared` inputs that follow them. Every output has the batch axis.
pub(crate) fn batch<'b>(
    builder: &'b Builder,
    program: &Program,
    mapped: &[Value<'b>],
    shared: &[Value<'b>],
    size: usize,
) -> Vec<Value<'b>> {
    let flags = [vec![true; mapped.len()], vec![false; shared.len()]].concat();
    let inputs = Batched::zip(&[mapped, shared].concat(), &flags);
    batch_steps(builder, program, &inputs, size).iter().map(|output| output.stacked(size)).collect()
}

pub(super) fn batch_steps<'b>(
    builder: &'b Builder,
    program: &Program,
    inputs: &[Batched<'b>],
    size: usize,
) -> Vec<Batched<'b>> {
    program.rewrite(builder, inputs, |step, operands| match &step.primitive {
        primitive if operands.iter().all(|operand| !operand.mapped) => {
            let values: Vec<_> = operands.iter().map(|operand| operand.value).collect();
            let results = builder.push(primitive.clone(), &values);
            results.into_iter().map(|value| Batched { value, mapped: false }).collect()
        }
        Primitive::Scan(scan) => scan::batch(builder, scan, operands, size),
        primitive => {
            vec![Batched { value: rule(builder, primitive, operands, size), mapped: true }]
        }
    })
}

fn rule<'b>(
    builder: &'b Builder,
    primitive: &Primitive,
    operands: &[Batched<'b>],
    size: usize,
) -> Value<'b> {
    let x: Vec<_> = operands.iter().map(|operand| operand.stacked(size)).collect();
    let stacked = |shape: &[usize]| [&[size], shape].concat();
    let shifted = |axes: &[usize]| axes.iter().map(|axis| axis + 1).collect::<Shape>();
    match primitive {
        Primitive::Unary(_)
        | Primitive::Binary(_)
        | Primitive::Compare(_)
        | Primitive::Select
        | Primitive::Cast(_)
        | Primitive::StopGradient { .. } => builder.apply(primitive.clone(), &x),
        // The product broadcasts a shared operand itself, without repeating it.
        Primitive::MatMul { absorbing } => operands[0].value.matmul(operands[1].value, *absorbing),
        Primitive::Reshape(shape) => x[0].reshape(&stacked(shape)),
        Primitive::Broadcast(shape) => x[0].broadcast(&stacked(shape)),
        Primitive::Permute(axes) => x[0].permute(&once(0).chain(shifted(axes)).collect::<Shape>()),
        Primitive::Slice(slice) => x[0].slice(Slice { axis: slice.axis + 1, ..*slice }),
        Primitive::Concat { axis } => Value::concat(&x, axis + 1),
        Primitive::Sum(axes) => x[0].sum(&shifted(axes)),
        Primitive::Constant(_) | Primitive::Scan(_) => unreachable!("`batch_steps` handles these"),
    }
}
