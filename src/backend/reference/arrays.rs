//! The value of each primitive that moves or combines elements.

use super::element::{Word, binary, combine, element};
use super::{Tensor, probe_words};
use crate::backend::fourier::Transform;
use crate::error::Result;
use crate::ir::{
    Binary, Combine, DType, Fourier, Indexing, Literal, Primitive, Reduction, Slice, Type,
};
use ndarray::{ArrayD, Axis, Dimension, IxDyn};
use smallvec::SmallVec;

pub(super) fn from_elements(shape: &[usize], elements: Vec<Word>) -> Tensor {
    Tensor::from_shape_vec(shape, elements).expect("as many elements as the shape has")
}

/// The `result` of a primitive that runs no program, whose first operand has type `from`.
pub(super) fn apply(
    primitive: &Primitive,
    x: &[Tensor],
    from: DType,
    result: &Type,
) -> Result<Tensor> {
    let (dtype, shape) = (result.dtype, &result.shape[..]);
    probe_words(match primitive {
        Primitive::Permute(_) | Primitive::Slice(_) => 0,
        // Beside the result: a copy and partial sums, or a row and its sorting space.
        Primitive::Reduce(..) => result.len().saturating_mul(3) + 2 * x[0].len(),
        Primitive::Argsort => result.len().saturating_mul(4),
        _ => result.len(),
    })?;
    Ok(match primitive {
        _ if primitive.is_elementwise() => {
            let mut operands: SmallVec<[_; 3]> = x.iter().map(|x| x.iter().copied()).collect();
            let (mut words, mut elements) =
                ([Word::default(); 3], Vec::with_capacity(result.len()));
            for _ in 0..result.len() {
                words
                    .iter_mut()
                    .zip(&mut operands)
                    .for_each(|(word, x)| *word = x.next().expect("one shape"));
                elements.push(element(primitive, from, dtype, &words)?);
            }
            from_elements(shape, elements)
        }
        &Primitive::Iota(length) => from_elements(shape, (0..length).map(Word::position).collect()),
        Primitive::Reshape(_) => from_elements(shape, x[0].iter().copied().collect()),
        Primitive::Broadcast(_) => x[0].broadcast(shape).expect("stretchable").to_shared(),
        Primitive::Permute(axes) => x[0].clone().permuted_axes(axes.as_slice()),
        Primitive::Slice(Slice { len: 0, .. }) => Tensor::default(shape),
        &Primitive::Slice(Slice { axis, start, step, len }) => {
            let last = start.wrapping_add_signed(step * (len as isize - 1));
            let range = ndarray::Slice::from(start.min(last)..=start.max(last)).step_by(step);
            x[0].clone().slice_axis_move(Axis(axis), range)
        }
        Primitive::Concat { axis } => {
            let parts: Vec<_> = x.iter().map(|part| part.view()).collect();
            ndarray::concatenate(Axis(*axis), &parts).expect("matching parts").into()
        }
        Primitive::Reduce(Reduction::Sum, axes) if dtype.is_float() => {
            let sums = axes.iter().rev().fold(x[0].mapv(Word::float), |x, &a| x.sum_axis(Axis(a)));
            sums.mapv(|sum| Word::rounded(dtype, sum)).into()
        }
        Primitive::Reduce(reduction, axes) => {
            let identity = Literal::new(dtype, reduction.identity()).into();
            let step = |&a: &Word, &b: &Word| combine(reduction.op(), dtype, a, b);
            axes.iter()
                .rev()
                .fold(x[0].clone(), |x, &a| x.fold_axis(Axis(a), identity, step).into())
        }
        &Primitive::Gather(indexing) => {
            let last = x[0].shape()[indexing.axis].saturating_sub(1);
            let entry =
                |at| x[0].get(indexed(indexing, &x[1], at, last)).copied().unwrap_or_default();
            ArrayD::from_shape_fn(shape, entry).into()
        }
        &Primitive::Scatter(indexing, length) => {
            let (mut sums, wide) =
                (Tensor::default(shape), if dtype.is_float() { DType::F64 } else { dtype });
            for (at, &update) in x[0].indexed_iter() {
                let sum = &mut sums[indexed(indexing, &x[1], at, length - 1)];
                *sum = combine(Binary::Add, wide, *sum, update);
            }
            if dtype.is_float() {
                sums.mapv_into(|sum| Word::rounded(dtype, sum.float()))
            } else {
                sums
            }
        }
        &Primitive::Update(indexing, how) => {
            let (mut array, last) = (x[0].clone(), shape[indexing.axis].saturating_sub(1));
            for (at, &update) in x[1].indexed_iter() {
                let element = &mut array[indexed(indexing, &x[2], at, last)];
                *element = match how {
                    Combine::Replace => update,
                    Combine::Add => combine(Binary::Add, dtype, *element, update),
                };
            }
            array
        }
        Primitive::Rotate { .. } => unreachable!("only the compiler rotates"),
        Primitive::Argsort => {
            let order = |a: Word, b: Word| match from.is_integer() {
                true => a.integer().cmp(&b.integer()),
                false => crate::backend::sort_order(a.float(), b.float()),
            };
            let rows = x[0].rows().into_iter().flat_map(|row| {
                let mut positions: Vec<_> = (0..row.len()).collect();
                positions.sort_by(|&i, &j| order(row[i], row[j]));
                positions.into_iter().map(Word::position)
            });
            from_elements(shape, rows.collect())
        }
        &Primitive::MatMul { absorbing } => {
            let op = if absorbing { Binary::MulAbsorbing } else { Binary::Mul };
            let last = shape.len() - 1;
            let entry = |at: IxDyn| {
                let (mut left, mut right) = (at.clone(), at);
                let term = |k| {
                    (left[last], right[last - 1]) = (k, k);
                    binary(op, x[0][left.slice()].float(), x[1][right.slice()].float())
                };
                Word::rounded(
                    dtype,
                    (0..x[0].shape()[last]).map(term).fold(0.0, |sum, term| sum + term),
                )
            };
            ArrayD::from_shape_fn(shape, entry).into()
        }
        _ => unreachable!("`evaluate` handles `{primitive}`"),
    })
}

pub(super) fn transform(fourier: Fourier, planes: &[Tensor], dtype: DType) -> Result<Vec<Tensor>> {
    let shape = planes[0].shape();
    probe_words(planes[0].len().saturating_mul(4))?;
    let from = [0, 1].map(|i| Vec::from_iter(planes[i].iter().map(|word| word.float())));
    let mut to = from.clone();
    if !planes[0].is_empty() {
        let transform = Transform::new(fourier, shape)?;
        transform.run([&from[0], &from[1]], to.each_mut().map(|x| &mut x[..]))?;
    }
    let rounded = |plane: Vec<f64>| plane.into_iter().map(|x| Word::rounded(dtype, x)).collect();
    Ok(to.map(|plane| from_elements(shape, rounded(plane))).into())
}

/// `at`, with its position along the indexed axis looked up in its list, and kept up to `last`.
fn indexed(
    Indexing { batch, axis }: Indexing,
    lists: &Tensor,
    mut at: IxDyn,
    last: usize,
) -> IxDyn {
    let own: SmallVec<[usize; 4]> = at.slice()[..batch].iter().copied().chain([at[axis]]).collect();
    at[axis] = (lists[own.as_slice()].integer() as usize).min(last);
    at
}
