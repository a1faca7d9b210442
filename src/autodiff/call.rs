//! The rules for `cond` and `checkpoint`. Each gives a call of the rewritten branches.

use super::batch::{Batched, batch_stacked};
use super::collective::agreed;
use super::jvp::Duals;
use super::tangent::{dense, moving, pack, unpack};
use super::{Mode, Tangent};
use crate::ir::{Builder, Call, Primitive, Program, Value};

/// The tangents that a call returned as `values`, given which of them move in each branch.
fn joined<'b>(moving: &[Vec<bool>], values: &[Value<'b>]) -> Vec<Tangent<'b>> {
    let tangent =
        |(i, &value)| Tangent::when(moving.iter().any(|branch: &Vec<_>| branch[i]), value);
    values.iter().enumerate().map(tangent).collect()
}

/// To linearize, the values come from the call itself, and a second call computes them again on
/// its way to the tangents.
pub(super) fn jvp<'b>(
    builder: &'b Builder,
    call: &Call,
    x: &[Value<'b>],
    dx: &[Tangent<'b>],
    mode: Mode,
) -> Duals<'b> {
    let ((predicate, arguments), (_, dx)) = (call.split(x), call.split(dx));
    let (given, mut found) = (moving(dx), Vec::new());
    let operands = [arguments, &pack(builder, &given, dx, &Value::types(arguments))].concat();
    let mut values = builder.call(predicate, &operands, |number, builder, operands| {
        let (x, dx) = operands.split_at(arguments.len());
        let (y, dy) = super::jvp(builder, &call.branches[number], x, &unpack(&given, dx), mode);
        found.push(moving(&dy));
        [&y[..], &dense(builder, &dy, &Value::types(&y))].concat()
    });
    let tangents = joined(&found, &values.split_off(values.len() / 2));
    match mode {
        Mode::Forward => (values, tangents),
        Mode::Linearize | Mode::Reverse => {
            (builder.push(Primitive::Call(call.clone()), x), tangents)
        }
    }
}

pub(super) fn transpose<'b>(
    builder: &'b Builder,
    call: &Call,
    known: &[Option<Value<'b>>],
    g: &[Tangent<'b>],
) -> Vec<Tangent<'b>> {
    let given = |values: &[Option<Value<'b>>]| values.iter().flatten().copied().collect::<Vec<_>>();
    let ((predicate, known), first) = (call.split(known), &call.branches[0]);
    let (g_moving, count, mut found) = (moving(g), given(known).len(), Vec::new());
    let operands =
        [given(known), pack(builder, &g_moving, g, &first.types_of(&first.outputs))].concat();
    let shares = builder.call(&given(predicate), &operands, |number, builder, operands| {
        let (mut values, g) =
            (operands[..count].iter().copied(), unpack(&g_moving, &operands[count..]));
        let inputs: Vec<_> =
            known.iter().map(|operand| operand.and_then(|_| values.next())).collect();
        let (_, shares) = super::transpose(builder, &call.branches[number], &inputs, &g);
        found.push(moving(&shares));
        dense(builder, &shares, &first.types_of(&first.inputs))
    });
    [vec![Tangent::ZERO; predicate.len()], joined(&found, &shares)].concat()
}

/// Where the lanes choose for themselves, both branches run, and each lane selects its result.
pub(super) fn batch<'b>(
    builder: &'b Builder,
    call: &Call,
    operands: &[Batched<'b>],
    size: usize,
) -> Vec<Batched<'b>> {
    let (predicate, arguments) = call.split(operands);
    let (values, mapped) = (Batched::values(arguments), Batched::flags(arguments));
    let &[Batched { value: chosen, mapped: true }] = predicate else {
        let results =
            builder.call(&Batched::values(predicate), &values, |number, builder, values| {
                batch_stacked(builder, &call.branches[number], &Batched::zip(values, &mapped), size)
            });
        return Batched::all(&results);
    };
    let run = |branch: &Program, active: Value<'b>| {
        if !branch.is_fallible() {
            return batch_stacked(builder, branch, arguments, size);
        }
        let active = agreed("cond", active, branch);
        let operands = [&[active], &values[..]].concat();
        builder.call(&[active.any(&[0])], &operands, |number, builder, operands| {
            if number == 1 {
                let types = branch.types_of(&branch.outputs);
                return types.iter().map(|ty| builder.full(&ty.stacked(size), 0.0)).collect();
            }
            let arguments = Batched::zip(&operands[1..], &mapped);
            let safe: Vec<_> = arguments.iter().map(|x| x.borrowed_unless(operands[0])).collect();
            batch_stacked(builder, branch, &safe, size)
        })
    };
    let pairs = run(&call.branches[0], chosen).into_iter().zip(run(&call.branches[1], !chosen));
    let results =
        pairs.map(|(then, otherwise)| chosen.align_left(then.rank()).select(then, otherwise));
    Batched::all(&results.collect::<Vec<_>>())
}
