//! Batching: one program for many inputs, stacked along a new leading axis.

use super::{associative, call, collective, divergence, mark, named, recurrence, scan};
use crate::ir::{Builder, Fourier, Indexing, Primitive, Program, Shape, Slice, Value};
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

    pub fn all(values: &[Value<'b>]) -> Vec<Self> {
        values.iter().map(|&value| Self { value, mapped: true }).collect()
    }

    pub fn values(batched: &[Self]) -> Vec<Value<'b>> {
        batched.iter().map(|x| x.value).collect()
    }

    pub fn flags(batched: &[Self]) -> Vec<bool> {
        batched.iter().map(|x| x.mapped).collect()
    }

    /// Each lane that is not `active` takes the value of the first that is.
    ///
    /// It then does just what that lane does, so it can neither fail nor run for ever by itself.
    pub fn borrowed_unless(self, active: Value<'b>) -> Self {
        if !self.mapped {
            return self;
        }
        let lent = self.value.stop_gradient(None).take(0, active.first_true(0));
        Self { value: active.align_left(self.value.rank()).select(self.value, lent), mapped: true }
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
    batch_stacked(builder, program, &inputs, size)
}

/// [`batch_steps`], with the batch axis on every output.
pub(super) fn batch_stacked<'b>(
    builder: &'b Builder,
    program: &Program,
    inputs: &[Batched<'b>],
    size: usize,
) -> Vec<Value<'b>> {
    batch_steps(builder, program, inputs, size).iter().map(|output| output.stacked(size)).collect()
}

pub(super) fn batch_steps<'b>(
    builder: &'b Builder,
    program: &Program,
    inputs: &[Batched<'b>],
    size: usize,
) -> Vec<Batched<'b>> {
    program.rewrite(builder, inputs, |step, operands| {
        match divergence::keeps_apart(&step.primitive, &Batched::flags(operands)) {
            true => divergence::row_by_row(builder, &step.primitive, operands, size),
            false => batch_step(builder, &step.primitive, operands, size),
        }
    })
}

/// One step, with all the rows in lockstep.
pub(super) fn batch_step<'b>(
    builder: &'b Builder,
    primitive: &Primitive,
    operands: &[Batched<'b>],
    size: usize,
) -> Vec<Batched<'b>> {
    match primitive {
        primitive if operands.iter().all(|operand| !operand.mapped) => {
            let results = builder.push(primitive.clone(), &Batched::values(operands));
            results.into_iter().map(|value| Batched { value, mapped: false }).collect()
        }
        &Primitive::Mark(kind) => vec![mark::batch(kind, operands, size)],
        Primitive::Scan(scan) => scan::batch(builder, scan, operands, size),
        Primitive::Associative(scan) => associative::batch(builder, scan, operands, size),
        Primitive::Recurrence(linear) => recurrence::batch(builder, linear, operands, size),
        Primitive::Call(call) => call::batch(builder, call, operands, size),
        Primitive::Named(call) => named::batch(builder, call, operands, size),
        Primitive::Decomposition(kind) => Batched::all(&kind.of(operands[0].value)),
        &Primitive::Fourier(fourier) => {
            let planes = [0, 1].map(|i| operands[i].stacked(size));
            Batched::all(&Fourier { axis: fourier.axis + 1, ..fourier }.of(planes))
        }
        primitive if let Some(collective) = primitive.as_collective() => {
            collective::batch(collective, operands, size)
        }
        Primitive::Host(host) => named::host_batch(builder, host, operands, size),
        primitive => {
            vec![Batched { value: rule(builder, primitive, operands, size), mapped: true }]
        }
    }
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
        | Primitive::Check(_)
        | Primitive::Argsort
        | Primitive::Rotate { .. }
        | Primitive::Cast(_)
        | Primitive::StopGradient { .. } => builder.apply(primitive.clone(), &x),
        // The product broadcasts a shared operand itself, without repeating it.
        Primitive::MatMul { absorbing } => operands[0].value.matmul(operands[1].value, *absorbing),
        Primitive::Solve(solve) => operands[0].value.solve(operands[1].value, *solve),
        // A table that the batch shares is read through one long list.
        &Primitive::Gather(indexing) if !operands[0].mapped => {
            let Indexing { batch, axis } = indexing;
            let indices = x[1].move_axis(0, batch).merge_last(&[batch, batch + 1]);
            let rows = operands[0].value.gather(indexing, indices);
            let mut shape = rows.shape();
            shape[axis] = x[1].shape()[batch + 1];
            shape.insert(axis, size);
            rows.reshape(&shape).move_axis(axis, 0)
        }
        Primitive::Gather(indexing) | Primitive::Scatter(indexing, _) => {
            let at = if operands[1].mapped { 0 } else { indexing.batch };
            let batch = indexing.batch + usize::from(operands[1].mapped);
            let (own, indices) = (x[0].move_axis(0, at), operands[1].value);
            let indexing = Indexing { batch, axis: indexing.axis + 1 };
            let result = match *primitive {
                Primitive::Scatter(_, length) => own.scatter(indexing, indices, length),
                _ => own.gather(indexing, indices),
            };
            result.move_axis(at, 0)
        }
        &Primitive::Update(Indexing { batch, axis }, combine) => {
            let at = if operands[2].mapped { 0 } else { batch };
            let indexing =
                Indexing { batch: batch + usize::from(operands[2].mapped), axis: axis + 1 };
            let [array, updates] = [x[0], x[1]].map(|x| x.move_axis(0, at));
            array.update(indexing, combine, updates, operands[2].value).move_axis(at, 0)
        }
        Primitive::Reshape(shape) => x[0].reshape(&stacked(shape)),
        Primitive::Broadcast(shape) => x[0].broadcast(&stacked(shape)),
        Primitive::Permute(axes) => x[0].permute(&once(0).chain(shifted(axes)).collect::<Shape>()),
        Primitive::Slice(slice) => x[0].slice(Slice { axis: slice.axis + 1, ..*slice }),
        Primitive::Concat { axis } => Value::concat(&x, axis + 1),
        Primitive::Reduce(reduction, axes) => x[0].reduce(*reduction, &shifted(axes)),
        Primitive::Constant(_)
        | Primitive::Iota(_)
        | Primitive::Mark(_)
        | Primitive::Decomposition(_)
        | Primitive::Fourier(_)
        | Primitive::Scan(_)
        | Primitive::Associative(_)
        | Primitive::Recurrence(_)
        | Primitive::Call(_)
        | Primitive::Named(_)
        | Primitive::Host(_) => unreachable!("`batch_steps` handles these"),
    }
}

/// Batches a loop that has `states` carries, then streams, and returns its carries and their rows.
///
/// `f` adds the loop, given the carries and the streams with the batch as one more axis of a row.
pub(super) fn batch_states<'b>(
    own: &[Batched<'b>],
    states: usize,
    size: usize,
    f: impl FnOnce(&[Value<'b>]) -> Vec<Value<'b>>,
) -> Vec<Batched<'b>> {
    let swapped = |(i, x): (usize, Value<'b>)| if i < states { x } else { x.swap_axes(0, 1) };
    let own: Vec<_> = own.iter().map(|x| x.stacked(size)).enumerate().map(swapped).collect();
    Batched::all(&f(&own).into_iter().enumerate().map(swapped).collect::<Vec<_>>())
}
