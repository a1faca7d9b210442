//! The transpose of a linear program: its linear steps, run backwards on cotangents.

use super::{Tangent, call, collective, correlation, named, recurrence, scan, unwind};
use crate::ir::{Binary, Builder, Pass, Primitive, Program, Reduction, Shape, Slice, Source};
use crate::ir::{Combine, Indexing, Mark, Named, Role, Step, Unary, Value};

/// Transposes `program` in the inputs that are `None`, given the others.
///
/// Returns the outputs that do not depend on the linear inputs, and a cotangent for each input.
pub(crate) fn transpose<'b>(
    builder: &'b Builder,
    program: &Program,
    inputs: &[Option<Value<'b>>],
    cotangents: &[Tangent<'b>],
) -> (Vec<Option<Value<'b>>>, Vec<Tangent<'b>>) {
    let mut linear_steps = Vec::new();
    let known = program.rewrite(builder, inputs, |step, operands| {
        match operands.iter().copied().collect::<Option<Vec<_>>>() {
            Some(all) => {
                // A slope is computed for the sake of the cotangent that it multiplies.
                let pass =
                    if step.source.pass == Pass::Value { Pass::Value } else { Pass::Cotangent };
                let results = builder.during(pass, || builder.push(step.primitive.clone(), &all));
                results.into_iter().map(Some).collect()
            }
            None => {
                linear_steps.push((step.clone(), operands.to_vec()));
                vec![None; step.outputs.len()]
            }
        }
    });

    let mut sums = vec![Tangent::ZERO; program.types.len()];
    for ((var, known), &cotangent) in program.outputs.iter().zip(&known).zip(cotangents) {
        if known.is_none() {
            sums[var.index()] = sums[var.index()] + cotangent;
        }
    }
    for (step, operands) in linear_steps.iter().rev() {
        let g: Vec<_> = step.outputs.iter().map(|var| sums[var.index()]).collect();
        if g.iter().all(|cotangent| cotangent.is_zero()) {
            continue;
        }
        builder.at(Source { pass: Pass::Cotangent, ..step.source }, || {
            let shares = rule(builder, program, step, operands, &g);
            for ((var, known), share) in step.inputs.iter().zip(operands).zip(shares) {
                if known.is_none() {
                    sums[var.index()] = sums[var.index()] + share;
                }
            }
        });
    }
    (known, program.inputs.iter().map(|var| sums[var.index()]).collect())
}

/// Each operand's share of the cotangents `g`. Those of known operands are ignored.
fn rule<'b>(
    builder: &'b Builder,
    program: &Program,
    step: &Step,
    known: &[Option<Value<'b>>],
    cotangents: &[Tangent<'b>],
) -> Vec<Tangent<'b>> {
    let (g, zero) = (cotangents[0], Tangent::ZERO);
    let operand = &program[step.inputs[0]];
    let shape = &operand.shape;
    match (&step.primitive, known) {
        (Primitive::Mark(Mark::Output), &[_, Some(change)]) => {
            vec![g.map(|g| g.mark(Mark::Seed, &[change])), zero]
        }
        (Primitive::Mark(_), _) => vec![g],
        (Primitive::Unary(Unary::Neg), _) => vec![-g],
        (Primitive::Binary(Binary::Add), _) => vec![g, g],
        (Primitive::Binary(Binary::Sub), _) => vec![g, -g],
        (&Primitive::Binary(op), &[None, Some(factor)]) => vec![g.scaled(op, factor), zero],
        (Primitive::Select, &[Some(condition), ..]) => {
            vec![zero, Tangent::select(condition, g, zero), Tangent::select(condition, zero, g)]
        }
        (Primitive::Cast(_), _) => vec![g.each(|g| g.cast(operand.dtype))],
        (Primitive::Reshape(_), _) => vec![g.view(|g| g.reshape(shape))],
        (Primitive::Broadcast(wide), _) => {
            let stretched: Shape = (0..shape.len()).filter(|&a| shape[a] != wide[a]).collect();
            vec![g.map(|g| g.sum(&stretched).reshape(shape))]
        }
        (Primitive::Permute(axes), _) => vec![g.view(|g| g.unpermute(axes))],
        (Primitive::Slice(slice), _) if slice.len == 0 => vec![zero],
        (Primitive::Slice(slice), _) => vec![g.map(|g| spread(g, *slice, shape[slice.axis]))],
        (&Primitive::Concat { axis }, _) => {
            let lengths = step.inputs.iter().map(|&var| program[var].shape[axis]);
            let cut = |end: &mut usize, len| {
                *end += len;
                Some(g.view(|g| g.narrow(axis, *end - len, len)))
            };
            lengths.scan(0, cut).collect()
        }
        (&Primitive::Gather(indexing), &[None, Some(indices)]) => {
            vec![g.map(|g| g.scatter(indexing, indices, shape[indexing.axis])), zero]
        }
        (&Primitive::Scatter(indexing, _), &[None, Some(indices)]) => {
            vec![g.map(|g| g.gather(indexing, indices)), zero]
        }
        (&Primitive::Update(indexing, Combine::Replace), &[_, _, Some(indices)]) => {
            let read = g.map(|g| g.gather(indexing, indices));
            let cleared = g.map(|g| {
                g.update(
                    indexing,
                    Combine::Replace,
                    builder.full(&program[step.inputs[1]], 0.0),
                    indices,
                )
            });
            let is_kept = is_last_to(indices, shape[indexing.axis]).map(|is_last| {
                indexing.aligned(is_last, shape.len()).broadcast(&program[step.inputs[1]].shape)
            });
            vec![
                cleared,
                is_kept.map_or(read, |is_kept| Tangent::select(is_kept, read, zero)),
                zero,
            ]
        }
        (&Primitive::Solve(solve), &[Some(matrix), None]) => {
            vec![zero, g.solved_by(matrix, solve.transpose())]
        }
        (Primitive::Fourier(fourier), _) => Tangent::transformed(fourier.adjoint(), cotangents),
        (Primitive::Reduce(Reduction::Sum, axes), _) => {
            vec![g.view(|g| g.restore_axes(axes).broadcast(shape))]
        }
        (Primitive::MatMul { .. }, &[None, Some(right)]) => {
            vec![g.matmul(right.adjoint()), zero]
        }
        (Primitive::MatMul { .. }, &[Some(left), None]) => {
            vec![zero, g.matmul_by(left.adjoint())]
        }
        (Primitive::Scan(scan), _) if scan.sweep.conditional => {
            unwind::transpose(builder, scan, known, cotangents)
        }
        (Primitive::Scan(scan), _) => scan::transpose(builder, scan, known, cotangents),
        (Primitive::Recurrence(linear), _) => {
            recurrence::transpose(builder, linear, known, operand, cotangents)
        }
        (Primitive::Call(call), _) => call::transpose(builder, call, known, cotangents),
        (Primitive::Named(Named { role: Role::Correlation(form), .. }), _) => {
            correlation::transpose(form, known, g)
        }
        (Primitive::Named(Named { role: Role::Deferred(deferred), .. }), _) => {
            named::transpose(builder, deferred, known, cotangents)
        }
        (primitive, _) if let Some(collective) = primitive.as_collective() => {
            collective::transpose(builder, collective, cotangents, &program.types_of(&step.outputs))
        }
        (primitive, _) => unreachable!("no forward rule applies `{primitive}` to a tangent so"),
    }
}

/// For each entry of some lists of `indices` into an axis of this `length`, whether no later one equals
/// it. `None` if that is so of all.
fn is_last_to(indices: Value, length: usize) -> Option<Value> {
    let (list, mut ty) = (indices.rank() - 1, indices.ty());
    let (count, places) = (ty.shape[list], indices.positions(list).broadcast(&ty.shape));
    ty.shape[list] = length;
    match count {
        0 | 1 => None,
        // Comparing all pairs costs less than an array of that length.
        _ if count.saturating_mul(count) <= length => {
            let pairs = [indices, places].map(|x| (x.insert_axis(list + 1), x.insert_axis(list)));
            let is_replaced = pairs[0].0.equal(pairs[0].1) & pairs[1].0.less(pairs[1].1);
            Some(!is_replaced.any(&[list + 1]))
        }
        _ => {
            let (within, nobody) = (Indexing::within(list), indices.builder.full(&ty, 0.0));
            let last = nobody.update(within, Combine::Replace, places, indices);
            Some(last.gather(within, indices).equal(places))
        }
    }
}

/// Puts `part` where `slice` would find it in an axis of length `total`, with zeros elsewhere.
fn spread(part: Value, slice: Slice, total: usize) -> Value {
    let Slice { axis, start, step, len } = slice;
    let gap = step.unsigned_abs();
    let span = (len - 1) * gap + 1;
    let (mut part, first) =
        if step < 0 { (part.flip(axis), start + 1 - span) } else { (part, start) };
    if span > len {
        let mut shape = part.shape();
        shape[axis] = len * gap;
        part = part.insert_axis(axis + 1).pad(axis + 1, 0, gap - 1).reshape(&shape);
        part = part.narrow(axis, 0, span);
    }
    part.pad(axis, first, total - first - span)
}
