//! Which elements of its operands each element of a step's result is made from.

use super::Span;
use super::affine::{Affine, coalesce};
use crate::ir::{Indexing, Primitive, Program, Shape, Step, Var, strides};
use smallvec::{SmallVec, smallvec};

/// An element of a variable, by its row-major position.
pub(crate) type Element = (Var, Affine);

/// The elements that make up element `index` of the result, over a box of `extents`.
///
/// For a gather, the first is the element of the table that an index of 0 would read.
///
/// `None` means that they are not affine over the box, so the result has to be stored first.
pub(super) fn sources(
    program: &Program,
    step: &Step,
    index: &Affine,
    extents: &[usize],
) -> Option<SmallVec<[Element; 3]>> {
    let shape = &program[step.outputs[0]].shape;
    let operand = || (step.inputs[0], &program[step.inputs[0]].shape);
    // `map` takes the result's coordinates to a position in the operand.
    let through = |map: Affine| {
        let (merged, substitution) = coalesce(shape, &[&map]);
        Some(map.substitute(&substitution).substitute(&index.unflatten(&merged, extents)?))
    };
    let view = |map: Affine| Some(smallvec![(step.inputs[0], through(map)?)]);
    match &step.primitive {
        Primitive::Constant(_)
        | Primitive::Iota(_)
        | Primitive::Check(_)
        | Primitive::Unary(_)
        | Primitive::Binary(_)
        | Primitive::Compare(_)
        | Primitive::Select
        | Primitive::Cast(_)
        | Primitive::StopGradient { .. }
        | Primitive::Mark(_)
        | Primitive::Rotate { .. }
        | Primitive::Reshape(_) => {
            Some(step.inputs.iter().map(|&var| (var, index.clone())).collect())
        }
        Primitive::Broadcast(_) => {
            let (_, narrow) = operand();
            let layout = Affine::row_major(narrow);
            view(Affine::new(
                0,
                (0..narrow.len()).map(|a| layout.stride(a) * isize::from(narrow[a] > 1)),
            ))
        }
        Primitive::Permute(axes) => view(along(operand().1, axes.iter().copied())),
        Primitive::Slice(slice) => {
            let layout = Affine::row_major(operand().1);
            let stride = layout.stride(slice.axis);
            let map = layout.plus(slice.step - 1, &Affine::along(slice.axis, stride));
            view(map.shifted(slice.start as isize * stride))
        }
        &Primitive::Gather(Indexing { batch, axis }) => {
            let [table, list] = [0, 1].map(|i| Affine::row_major(&program[step.inputs[i]].shape));
            let first = table.plus(-1, &Affine::along(axis, table.stride(axis)));
            let in_list =
                Affine::new(0, (0..batch).map(|a| list.stride(a))).plus(1, &Affine::along(axis, 1));
            Some(smallvec![(step.inputs[0], through(first)?), (step.inputs[1], through(in_list)?)])
        }
        Primitive::Reduce(_, axes) => {
            let (var, full) = operand();
            let first = through(along(full, (0..full.len()).filter(|a| !axes.contains(a))))?;
            let lengths: Shape = axes.iter().map(|&axis| full[axis]).collect();
            let offsets = offsets(&lengths, &along(full, axes.iter().copied()));
            Some(offsets.into_iter().map(|offset| (var, first.shifted(offset))).collect())
        }
        &Primitive::Concat { axis } => {
            let mut coordinates = index.unflatten(shape, extents)?;
            for &var in &step.inputs {
                let part = &program[var].shape;
                let (lo, hi) = coordinates[axis].range(extents);
                if lo >= 0 && hi < part[axis] as isize {
                    return Some(smallvec![(
                        var,
                        Affine::row_major(part).substitute(&coordinates)
                    )]);
                }
                coordinates[axis].offset -= part[axis] as isize;
            }
            None
        }
        Primitive::MatMul { .. }
        | Primitive::Scatter(..)
        | Primitive::Update(..)
        | Primitive::Argsort
        | Primitive::Fourier(_)
        | Primitive::Solve(_)
        | Primitive::Decomposition(_)
        | Primitive::Scan(_)
        | Primitive::Associative(_)
        | Primitive::Recurrence(_)
        | Primitive::Call(_)
        | Primitive::Named(_)
        | Primitive::Host(_) => None,
    }
}

/// Whether a step is a copy, which is a reshape to the same shape.
pub(super) fn is_copy(program: &Program, step: &Step) -> bool {
    matches!(&step.primitive, Primitive::Reshape(shape) if *shape == program[step.inputs[0]].shape)
}

/// Where a gather reads, given the `first` of its sources: the array behind its table's views, if it can
/// be reached by strides.
pub(super) fn table(
    program: &Program,
    origins: &[Option<&Step>],
    axis: usize,
    first: Element,
    extents: &[usize],
) -> (Element, Span) {
    let shape = &program[first.0].shape;
    // The index is one more axis.
    let (last, length) = (extents.len(), shape[axis]);
    let extents: Shape = extents.iter().copied().chain([length]).collect();
    let (mut var, mut index) =
        (first.0, first.1.plus(1, &Affine::along(last, strides(shape)[axis] as isize)));
    while let Some(view) =
        origins[var.index()].filter(|step| step.primitive.is_view() && !is_copy(program, step))
        && let Some(mut source) = sources(program, view, &index, &extents)
        && source[0].1.stride(last) >= 0
    {
        (var, index) = source.remove(0);
    }
    let stride = index.stride(last);
    ((var, index.plus(-1, &Affine::along(last, stride))), Span { stride: stride as usize, length })
}

/// The position in a row-major array of `shape`, as a function of some of its axes.
pub(super) fn along(shape: &[usize], axes: impl Iterator<Item = usize>) -> Affine {
    let layout = Affine::row_major(shape);
    Affine::new(0, axes.map(|axis| layout.stride(axis)))
}

/// Every value of `map` over a box, in row-major order.
pub(super) fn offsets(extents: &[usize], map: &Affine) -> Vec<isize> {
    extents.iter().enumerate().fold(vec![map.offset], |outer, (axis, &extent)| {
        let row = |start: isize| (0..extent as isize).map(move |i| start + i * map.stride(axis));
        outer.into_iter().flat_map(row).collect()
    })
}
