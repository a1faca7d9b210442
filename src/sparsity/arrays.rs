//! Row-major arrays of sets, and what the primitives that move or combine elements do to them.

use super::sets::{EMPTY, Set, Sets};
use crate::ir::{Indexing, Primitive, Shape, strides};

/// The result of a view, whose operand has this `shape`.
pub(super) fn viewed(view: &Primitive, x: &[Set], shape: &[usize]) -> Vec<Set> {
    let mut axes = Vec::from_iter(shape.iter().zip(strides(shape)).map(|(&n, s)| (n, s as isize)));
    let mut start = 0;
    match view {
        Primitive::Broadcast(result) => {
            let stretched = axes.iter_mut().zip(result).filter(|(axis, length)| axis.0 != **length);
            stretched.for_each(|(axis, &length)| *axis = (length, 0));
        }
        Primitive::Permute(order) => axes = order.iter().map(|&axis| axes[axis]).collect(),
        Primitive::Slice(slice) => {
            let stride = axes[slice.axis].1;
            (start, axes[slice.axis]) =
                (slice.start as isize * stride, (slice.len, slice.step * stride));
        }
        _ => return x.to_vec(),
    }
    axes.retain(|&(length, _)| length != 1);
    let mut result = Vec::with_capacity(axes.iter().map(|axis| axis.0).product());
    copy_strided(x, start, &axes, &mut result);
    result
}

fn copy_strided(x: &[Set], start: isize, axes: &[(usize, isize)], to: &mut Vec<Set>) {
    match *axes {
        [] => to.push(x[start as usize]),
        [(length, stride)] => {
            to.extend((0..length as isize).map(|i| x[(start + i * stride) as usize]));
        }
        [(length, stride), ref rest @ ..] => {
            (0..length as isize).for_each(|i| copy_strided(x, start + i * stride, rest, to));
        }
    }
}

/// The union along `axes`, which are in increasing order.
pub(super) fn reduced(sets: &mut Sets, x: &[Set], shape: &[usize], axes: &[usize]) -> Vec<Set> {
    let others = (0..shape.len()).filter(|axis| !axes.contains(axis));
    let order = Primitive::Permute(others.chain(axes.iter().copied()).collect());
    let terms = axes.iter().map(|&axis| shape[axis]).product();
    viewed(&order, x, shape).chunks(terms).map(|run| sets.union_of(run.iter().copied())).collect()
}

/// An array of the `result` shape, each of whose elements depends on all those of `x` along `axes`.
pub(super) fn mixed(
    sets: &mut Sets,
    (x, shape): (&[Set], &[usize]),
    axes: &[usize],
    result: &[usize],
) -> Vec<Set> {
    let mut kept = Shape::from(shape);
    axes.iter().for_each(|&axis| kept[axis] = 1);
    viewed(&Primitive::Broadcast(result.into()), &reduced(sets, x, shape, axes), &kept)
}

/// For each element that a gather gives, its position in a table of this `shape`.
pub(super) fn gathered_positions(
    Indexing { batch, axis }: Indexing,
    shape: &[usize],
    indices: &[i32],
) -> impl Iterator<Item = usize> {
    let size = |axes: &[usize]| axes.iter().product::<usize>();
    let (list, between) = (indices.len() / size(&shape[..batch]), size(&shape[batch..axis]));
    let (length, inner) = (shape[axis], size(&shape[axis + 1..]));
    (0..size(&shape[..axis])).flat_map(move |outer| {
        indices[outer / between * list..][..list].iter().flat_map(move |&index| {
            let start = (outer * length + (index.max(0) as usize).min(length - 1)) * inner;
            start..start + inner
        })
    })
}

/// An array of `len` elements, each the union of the `updates` that go to its position.
pub(super) fn scattered(
    sets: &mut Sets,
    updates: &[Set],
    positions: impl Iterator<Item = usize>,
    len: usize,
) -> Vec<Set> {
    let mut pairs = Vec::from_iter(positions.zip(updates.iter().copied()));
    pairs.sort_unstable();
    let mut result = vec![EMPTY; len];
    for run in pairs.chunk_by(|a, b| a.0 == b.0) {
        result[run[0].0] = sets.union_of(run.iter().map(|pair| pair.1));
    }
    result
}

/// Joins `parts` along the axis before which each has `outer` elements.
pub(super) fn joined(parts: &[&[Set]], outer: usize) -> Vec<Set> {
    let mut result = Vec::with_capacity(parts.iter().map(|part| part.len()).sum());
    for i in 0..outer {
        for part in parts {
            let run = part.len() / outer;
            result.extend_from_slice(&part[i * run..][..run]);
        }
    }
    result
}
