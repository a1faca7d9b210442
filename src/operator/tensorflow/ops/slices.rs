//! Operations that take parts of a tensor.

use super::Kernel::{self, Many, One};
use super::{Call, replaced};
use crate::ir::{Indexing, Shape, Slice};
use crate::operator::tensorflow::problem::{Outcome, ensure};
use crate::operator::tensorflow::tensor::{Tensor, axis_among, check_shape};

/// The most outputs of one node.
const MOST_PARTS: usize = 1 << 16;

pub fn find(op: &str) -> Option<Kernel> {
    Some(match op {
        "Slice" => One(block),
        "StridedSlice" => One(|c| {
            let [x, begin, end, strides] = c.operands()?;
            Ok(Subscript::new(c, x.shape(), [begin, end, strides])?.of(x))
        }),
        "StridedSliceGrad" => One(|c| {
            let [shape, begin, end, strides, g] = c.operands()?;
            let x = Tensor::filled(g.kind(), &shape.as_shape()?, 0.0);
            let subscript = Subscript::new(c, x.shape(), [begin, end, strides])?;
            g.pulled_back(&x, |x| subscript.of(x))
        }),
        "GatherV2" => One(gather),
        "Unpack" => Many(|c| {
            let [x] = c.operands()?;
            let axis = x.axis(c.def.integer("axis").unwrap_or(0))?;
            let (len, count) = (x.shape()[axis], c.def.integer("num").unwrap_or(0));
            ensure!(len as i64 == count, "it cannot unpack {x} into {count}");
            Ok(even_parts(x, axis, count)?.iter().map(|x| x.map(|x| x.remove_axis(axis))).collect())
        }),
        "Split" => Many(|c| {
            let [axis, x] = c.operands()?;
            even_parts(x, x.axis(axis.integer()?)?, c.def.integer("num_split").unwrap_or(0))
        }),
        "SplitV" => Many(|c| {
            let [x, sizes, axis] = c.operands()?;
            parts(x, x.axis(axis.integer()?)?, &sizes.integers()?)
        }),
        _ => return None,
    })
}

/// A size of −1 is all that is left.
fn block(call: &Call) -> Outcome<Tensor> {
    let [x, begin, size] = call.operands()?;
    let (begin, size) = (begin.integers()?, size.integers()?);
    let misfit = || format!("{x} has no block of {size:?} at {begin:?}");
    ensure!([begin.len(), size.len()] == [x.rank(); 2], "{}", misfit());
    let slice = |axis: usize| {
        let start = usize::try_from(begin[axis]).ok()?;
        let rest = x.shape()[axis].checked_sub(start)?;
        let len = if size[axis] == -1 { rest } else { usize::try_from(size[axis]).ok()? };
        (len <= rest).then_some(Slice { axis, start, step: 1, len })
    };
    let slices = (0..x.rank()).map(slice).collect::<Option<Vec<_>>>().ok_or_else(misfit)?;
    Ok(Subscript { shape: slices.iter().map(|slice| slice.len).collect(), slices }.of(x))
}

fn even_parts(x: &Tensor, axis: usize, count: i64) -> Outcome<Vec<Tensor>> {
    ensure!((1..=MOST_PARTS as i64).contains(&count), "it cannot make {count} parts");
    parts(x, axis, &vec![x.shape()[axis] as i64 / count; count as usize])
}

/// One of the `sizes` may be −1, for what the others leave.
fn parts(x: &Tensor, axis: usize, sizes: &[i64]) -> Outcome<Vec<Tensor>> {
    ensure!(sizes.len() <= MOST_PARTS, "it cannot make {} parts", sizes.len());
    let misfit = || format!("it cannot split axis {axis} of {x} into {sizes:?}");
    let total = |lengths: &[usize]| lengths.iter().copied().fold(0, usize::saturating_add);
    let mut lengths = Vec::from_iter(sizes.iter().map(|&size| size.max(0) as usize));
    match Vec::from_iter((0..sizes.len()).filter(|&part| sizes[part] < 0))[..] {
        [] => {}
        [open] if sizes[open] == -1 => {
            lengths[open] = x.shape()[axis].saturating_sub(total(&lengths))
        }
        _ => return Err(misfit()),
    }
    ensure!(total(&lengths) == x.shape()[axis], "{}", misfit());
    let mut end = 0;
    let next = |len| {
        end += len;
        x.map(|x| x.narrow(axis, end - len, len))
    };
    Ok(lengths.into_iter().map(next).collect())
}

/// What Python writes as `x[1, ..., None, ::-2]`: slices, and then a reshape.
struct Subscript {
    slices: Vec<Slice>,
    shape: Shape,
}

impl Subscript {
    /// Entry `i` of each list, and bit `i` of each mask, tell of the `i`th item in the brackets.
    fn new(call: &Call, from: &[usize], lists: [&Tensor; 3]) -> Outcome<Self> {
        let [begin, end, strides] = lists.map(Tensor::integers);
        let (begin, end, strides) = (begin?, end?, strides?);
        let items = begin.len();
        ensure!([end.len(), strides.len()] == [items; 2] && items < 64, "its lists do not match");
        let is = |mask: &str, item: usize| call.def.integer(mask).unwrap_or(0) >> item & 1 == 1;
        let count = |test: &dyn Fn(usize) -> bool| (0..items).filter(|&item| test(item)).count();
        let named = count(&|item| !is("ellipsis_mask", item) && !is("new_axis_mask", item));
        ensure!(count(&|item| is("ellipsis_mask", item)) <= 1, "it has more than one ellipsis");
        ensure!(named <= from.len(), "it has {named} indices for the shape {from:?}");

        let (mut slices, mut shape, mut axis) = (Vec::new(), Shape::new(), 0);
        for item in 0..items {
            if is("ellipsis_mask", item) {
                shape.extend_from_slice(&from[axis..][..from.len() - named]);
                axis += from.len() - named;
            } else if is("new_axis_mask", item) {
                shape.push(1);
            } else if is("shrink_axis_mask", item) {
                let (index, len) = (begin[item], from[axis]);
                let start = axis_among(len, index)
                    .map_err(|_| format!("it has the index {index}, for a length of {len}"))?;
                slices.push(Slice { axis, start, step: 1, len: 1 });
                axis += 1;
            } else {
                ensure!(strides[item] != 0, "it has a stride of zero");
                let ends = [("begin_mask", &begin), ("end_mask", &end)];
                let ends = ends.map(|(mask, list)| (!is(mask, item)).then_some(list[item]));
                let slice = python_slice(axis, from[axis], ends, strides[item]);
                shape.push(slice.len);
                slices.push(slice);
                axis += 1;
            }
        }
        shape.extend_from_slice(&from[axis..]);
        Ok(Self { slices, shape })
    }

    fn of(&self, x: &Tensor) -> Tensor {
        x.map(|x| self.slices.iter().fold(x, |x, &slice| x.slice(slice)).reshape(&self.shape))
    }
}

/// `begin:end:step` along an axis of this `length`. An end past the axis is moved to its edge.
fn python_slice(axis: usize, length: usize, [begin, end]: [Option<i64>; 2], step: i64) -> Slice {
    let length = length as i64;
    let (first, past) = if step > 0 { (0, length) } else { (length - 1, -1) };
    let place =
        |at: i64| (if at < 0 { at + length } else { at }).clamp(first.min(past), first.max(past));
    let (start, end) = (begin.map_or(first, place), end.map_or(past, place));
    let len =
        (((end - start) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs()) as usize;
    let start = if len > 0 && length > 0 { start as usize } else { 0 };
    Slice {
        axis,
        start,
        step: if len > 1 { step as isize } else { 1 },
        len: len.min(length as usize),
    }
}

/// The first `batch_dims` axes of the indices go with those of the table.
fn gather(call: &Call) -> Outcome<Tensor> {
    let [table, indices, axis] = call.operands()?;
    let axis = table.axis(axis.integer()?)?;
    let batch = call.def.integer("batch_dims").unwrap_or(0);
    let batch = if batch < 0 { indices.axis(batch)? } else { batch as usize };
    let length = table.shape()[axis];
    let fits = batch <= axis
        && indices.kind().dtype.is_integer()
        && indices.shape().starts_with(&table.shape()[..batch])
        && length > 0;
    ensure!(fits, "it cannot gather {indices} from axis {axis} of {table}");
    let (shared, own) = indices.shape().split_at(batch);
    let shape = replaced(table.shape(), axis, own);
    check_shape(&shape)?;
    Ok(Tensor::compute([table, indices], |[table, indices]| {
        let lists = indices.re().reshape(&[shared, &[own.iter().product()]].concat());
        let lists = lists.checked_index("GatherV2", length, false);
        table.map(|x| x.gather(Indexing { batch, axis }, lists).reshape(&shape))
    }))
}
