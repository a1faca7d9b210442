//! Steps that only move or guard elements. They act on each array of a value, and need no rule.

use super::item::Class;
use super::replay::data_operands;
use super::{Item, Operation};
use crate::ir::{Primitive, Shape, Value};
use crate::run::apply;

/// Whether the step would need no rule, if its operands were all of the first hi one's type.
pub(super) fn would_apply(Operation { primitive, operands, .. }: &Operation) -> bool {
    let is_elementwise = |x: &Item| matches!(x.class(), Class::Hi(class) if class.elementwise);
    match primitive {
        Primitive::StopGradient { .. } | Primitive::Check(_) => true,
        Primitive::Select | Primitive::Concat { .. } | Primitive::Gather(_) => {
            operands.iter().any(is_elementwise)
        }
        other => other.is_view() && is_elementwise(&operands[0]),
    }
}

/// The step on each array of the `operands`, unless that would not be the step on their elements.
pub(super) fn apply_to_arrays(operation: &Operation, operands: &[Item]) -> Option<Vec<Item>> {
    let (primitive, range) = (operation.primitive, data_operands(operation.primitive));
    let (data, others): (Vec<_>, Vec<_>) =
        operands.iter().enumerate().partition(|(i, _)| range.contains(i));
    let first = data[0].1;
    if !would_apply(operation)
        || others.iter().any(|(_, x)| x.is_hi())
        || !data.iter().all(|(_, x)| x.kind.has_meta_of(&first.kind))
    {
        return None;
    }
    if !matches!(primitive, Primitive::StopGradient { .. } | Primitive::Check(_)) {
        data.iter().for_each(|(_, x)| x.expect_elementwise());
    }
    let (rank, arrays) = (first.plain_type().shape.len(), first.leaves.len());
    let leaves = others.iter().chain(&data).flat_map(|(_, x)| &x.leaves);
    let leaves = apply(leaves, |_, values| {
        let (others, data) = values.split_at(others.len());
        let own = |array| data.iter().copied().skip(array).step_by(arrays).collect::<Vec<_>>();
        (0..arrays).map(|array| moved(primitive, others, &own(array), rank)).collect()
    });
    Some(vec![Item { kind: first.kind.clone(), leaves }])
}

/// The step on arrays `x`, whose axes after the first `rank` stay as they are.
fn moved<'b>(
    primitive: &Primitive,
    others: &[Value<'b>],
    x: &[Value<'b>],
    rank: usize,
) -> Value<'b> {
    let own = x[0].shape();
    match primitive {
        Primitive::Reshape(shape) => x[0].reshape(&[shape, &own[rank..]].concat()),
        Primitive::Broadcast(shape) => x[0].broadcast(&[shape, &own[rank..]].concat()),
        Primitive::Permute(axes) => {
            x[0].permute(&axes.iter().copied().chain(rank..own.len()).collect::<Shape>())
        }
        Primitive::Select => others[0].align_left(own.len()).select(x[0], x[1]),
        Primitive::Check(_) => {
            let (failed, all) = (others[0], (0..rank).collect::<Shape>());
            let detail = others[1].unless(!failed, f64::NEG_INFINITY).max(&all);
            let operands = [failed.any(&all).broadcast(&own), detail.broadcast(&own), x[0]];
            x[0].builder.apply(primitive.clone(), &operands)
        }
        _ => x[0].builder.apply(primitive.clone(), &[x, others].concat()),
    }
}
