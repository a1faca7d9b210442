//! Indexing and rearranging the batch axes. Each leaf's features stay as they are.
//!
//! A negative axis counts from the last batch axis, and a negative position from the end.

use super::align::stand_in;
use super::{DynArray, DynOperand, Tree};
use crate::array::{Array, AxisIndex, AxisList, check_indexed, position_among, resolve_axes};
use crate::dynamic::{Term, with_array};
use crate::error::{blaming, user_site, wrong_argument, wrong_shape};
use crate::ir::{DType, Shape, broadcast_shapes};
use crate::run::{Arguments, apply_one, trace};
use ndarray::SliceInfoElem;
use std::iter::repeat_n;

/// The tree with `$body` of each leaf's `Array`. The same of an array with no features checks the
/// arguments, and gives the new batch shape.
macro_rules! rearrange {
    ($tree:ident, $operation:expr, |$x:ident, $features:pat_param| $body:expr) => {{
        let rank = $tree.batch.len();
        $tree.rearranged($operation, &|leaf| {
            let $features = &leaf.shape()[rank..];
            with_array!(leaf, |$x| leaf.with($body))
        })
    }};
}

impl Tree {
    /// One position along the first batch axis, which the result lacks.
    #[track_caller]
    #[must_use]
    pub fn index(&self, position: impl AxisIndex) -> Self {
        self.index_axis(0, position)
    }

    /// One position along a batch axis, which the result lacks.
    #[track_caller]
    #[must_use]
    pub fn index_axis(&self, axis: impl AxisIndex, position: impl AxisIndex) -> Self {
        let whole = repeat_n(SliceInfoElem::from(..), self.batch_axis("index_axis", axis));
        self.slice(Vec::from_iter(whole.chain([SliceInfoElem::Index(position.signed())])))
    }

    /// A part of the batch, chosen with [`s!`](crate::s) as in [`Array::slice`].
    #[track_caller]
    #[must_use]
    pub fn slice(&self, parts: impl AsRef<[SliceInfoElem]>) -> Self {
        let parts = parts.as_ref();
        rearrange!(self, "slice", |x, _| x.slice(parts))
    }

    /// The positions at which `mask` is true, in row-major order. It has the shape of the first batch
    /// axes, whose place one axis takes.
    ///
    /// The result's shape depends on the mask, so that is read: under `jit` or `vmap` it cannot depend
    /// on the argument. [`fill_where`](Self::fill_where) has no such limit.
    #[track_caller]
    #[must_use]
    pub fn mask(&self, mask: impl DynOperand) -> Self {
        let mask = mask.term().array;
        if !mask.is::<bool>() || !self.batch.starts_with(mask.shape()) {
            let problem = "the mask must be booleans, in the shape of the first batch axes";
            wrong_shape("mask", &[&self.batch, mask.shape()], problem);
        }
        let flags = Array::<bool>::from_leaf(mask.leaf.clone()).to_vec();
        check_indexed("mask", mask.shape(), flags.len());
        let chosen: Array<i32> =
            (0..).zip(&flags).filter(|(_, keep)| **keep).map(|(i, _)| i).collect();
        let merged = [&[flags.len()], &self.batch[mask.ndim()..]].concat();
        Self::fused("mask", &|| self.reshape(&merged).picked("mask", 0, &chosen))
    }

    /// The parts at `indices` along a batch axis, whose place the axes of `indices` take.
    #[track_caller]
    #[must_use]
    pub fn take(&self, axis: impl AxisIndex, indices: impl DynOperand) -> Self {
        let axis = self.batch_axis("take", axis);
        self.take_wide(axis, &positions("take", &indices.term().array))
    }

    /// A [`take`](Self::take) with its own indices for each position of the other batch axes. `indices`
    /// has the batch shape but for its length along `axis`, and so has the result.
    #[track_caller]
    #[must_use]
    pub fn gather(&self, axis: impl AxisIndex, indices: impl DynOperand) -> Self {
        let axis = self.batch_axis("gather", axis);
        self.gather_wide(axis, &positions("gather", &indices.term().array))
    }

    /// The same positions, in row-major order, in another batch shape.
    #[track_caller]
    #[must_use]
    pub fn reshape(&self, batch: impl AsRef<[usize]>) -> Self {
        let batch = batch.as_ref();
        rearrange!(self, "reshape", |x, features| x.reshape([batch, features].concat()))
    }

    /// A new batch axis of length 1, which becomes the result's `axis`.
    #[track_caller]
    #[must_use]
    pub fn insert_axis(&self, axis: impl AxisIndex) -> Self {
        let mut batch = self.batch.clone();
        batch.insert(self.new_axis("insert_axis", axis), 1);
        self.reshape(batch)
    }

    /// Adds leading batch axes, and stretches those of length 1.
    #[track_caller]
    #[must_use]
    pub fn expand(&self, batch: impl AsRef<[usize]>) -> Self {
        let (batch, rank) = (batch.as_ref(), self.batch.len());
        if broadcast_shapes(&self.batch, batch).as_deref() != Some(batch) {
            wrong_shape("expand", &[&self.batch, batch], "only batch axes of length 1 can stretch");
        }
        self.moved("expand", batch, &|x| x.broadcast([batch, &x.shape()[rank..]].concat()))
    }

    /// Batch axis `i` of the result is batch axis `axes[i]` of this tree.
    #[track_caller]
    #[must_use]
    pub fn permute(&self, axes: impl AxisList) -> Self {
        let (axes, rank) = (&self.batch_axes("permute", &axes.listed()), self.batch.len());
        rearrange!(self, "permute", |x, _| x
            .permute(Shape::from_iter(axes.iter().copied().chain(rank..x.ndim()))))
    }

    /// Repeats the whole batch so many `times` along each of its axes.
    #[track_caller]
    #[must_use]
    pub fn repeat(&self, times: impl AsRef<[usize]>) -> Self {
        let times = times.as_ref();
        if times.len() != self.batch.len() {
            let problem = format!("it needs an item for each batch axis, not {}", times.len());
            wrong_shape("repeat", &[&self.batch], problem);
        }
        rearrange!(self, "repeat", |x, features| x.tile([times, &vec![1; features.len()]].concat()))
    }

    /// Repeats each position along a batch axis, before the next. There is one number of `times` for
    /// them all, or one for each.
    #[track_caller]
    #[must_use]
    pub fn repeat_interleave(&self, axis: impl AxisIndex, times: impl AsRef<[usize]>) -> Self {
        const OPERATION: &str = "repeat_interleave";
        let (axis, mut batch) = (self.batch_axis(OPERATION, axis), self.batch.clone());
        match *times.as_ref() {
            [times] => {
                batch.insert(axis + 1, times);
                let mut merged = self.batch.clone();
                merged[axis] = merged[axis].saturating_mul(times);
                Self::fused(OPERATION, &|| {
                    self.insert_axis(axis as isize + 1).expand(&batch).reshape(&merged)
                })
            }
            ref each if each.len() == batch[axis] => {
                let total = each.iter().fold(0, |sum: usize, &times| sum.saturating_add(times));
                check_indexed(OPERATION, &batch, total.max(each.len()));
                let chosen = (0..).zip(each).flat_map(|(i, &times)| repeat_n(i, times));
                self.picked(OPERATION, axis, &chosen.collect())
            }
            ref each => {
                let problem =
                    format!("it needs one count, or one for each position along axis {axis}");
                wrong_shape(OPERATION, &[&batch, &[each.len()]], problem)
            }
        }
    }

    /// Adds zeros before and after the first batch axes, each of which has a pair of `widths`.
    #[track_caller]
    #[must_use]
    pub fn pad(&self, widths: impl AsRef<[(usize, usize)]>) -> Self {
        let widths = widths.as_ref();
        if widths.len() > self.batch.len() {
            wrong_shape(
                "pad",
                &[&self.batch],
                format!("{widths:?} has more pairs than there are batch axes"),
            );
        }
        rearrange!(self, "pad", |x, _| x
            .pad([widths, &vec![(0, 0); x.ndim() - widths.len()]].concat()))
    }

    /// A [`pad`](Self::pad) with another scalar, which is converted to each leaf's type and unit.
    #[track_caller]
    #[must_use]
    pub fn pad_with(&self, widths: impl AsRef<[(usize, usize)]>, value: impl DynOperand) -> Self {
        let (widths, value) = (widths.as_ref(), Term::shared(value.term().array));
        if value.array.ndim() > 0 {
            wrong_shape("pad_with", &[value.array.shape()], "the value must be a scalar");
        }
        Self::fused("pad_with", &|| {
            let padded = self.pad(widths);
            let inside = Array::full(&self.batch, true)
                .pad([widths, &vec![(0, 0); self.batch.len() - widths.len()]].concat());
            let values = padded.each("pad_with", &padded.batch, &|leaf| {
                stand_in(&Term::shared(value.conformed("pad_with", leaf)), leaf, self.batch.len())
            });
            padded.fill_where(!inside, values)
        })
    }

    #[track_caller]
    fn take_wide(&self, axis: usize, indices: &Array<i64>) -> Self {
        Self::fused("take", &|| {
            // The shapes are checked on a bare batch, and the indices once for all leaves.
            _ = Array::full(&self.batch, false).take(axis, indices);
            let checked =
                apply_one([indices.leaf()], |[i]| i.checked_index("take", self.batch[axis], true));
            self.picked("take", axis, &Array::from_leaf(checked))
        })
    }

    #[track_caller]
    fn gather_wide(&self, axis: usize, indices: &Array<i64>) -> Self {
        rearrange!(self, "gather", |x, features| {
            let spread = indices.reshape([indices.shape(), &vec![1; features.len()]].concat());
            x.take_along_axis(axis, &spread.broadcast([indices.shape(), features].concat()))
        })
    }

    /// A `take` of positions that are known to be in range.
    #[track_caller]
    fn picked(&self, operation: &'static str, axis: usize, positions: &Array<i32>) -> Self {
        self.rearranged(operation, &|leaf| {
            let taken = apply_one([&leaf.leaf, positions.leaf()], |[x, at]| x.take(axis, at));
            DynArray { leaf: taken, unit: leaf.unit.clone() }
        })
    }

    #[track_caller]
    fn rearranged(&self, operation: &'static str, f: &dyn Fn(&DynArray) -> DynArray) -> Self {
        let bare = Array::full(&self.batch, false).into();
        let shape = |_| (Vec::new(), Shape::from(f(&bare).shape()));
        let (_, batch) = blaming(user_site(), || trace(operation, Arguments::Unknown, &[], shape));
        self.moved(operation, &batch, f)
    }

    #[track_caller]
    pub(super) fn batch_axis(&self, operation: &'static str, axis: impl AxisIndex) -> usize {
        self.batch_axes(operation, &[axis.signed()])[0]
    }

    #[track_caller]
    pub(super) fn batch_axes(&self, operation: &'static str, axes: &[isize]) -> Shape {
        resolve_axes(operation, &self.batch, "batch axis", axes)
    }

    /// An axis of a result that has one more.
    #[track_caller]
    pub(super) fn new_axis(&self, operation: &'static str, axis: impl AxisIndex) -> usize {
        let axis = axis.signed();
        match position_among(self.batch.len() + 1, axis) {
            Some(position) => position,
            None => wrong_shape(
                operation,
                &[&self.batch],
                format!("a new batch axis cannot be at {axis}"),
            ),
        }
    }
}

#[track_caller]
fn positions(operation: &'static str, indices: &DynArray) -> Array<i64> {
    if !indices.dtype().is_integer() {
        wrong_argument(
            operation,
            format!("needs indices that are integers, not {}", indices.dtype()),
        );
    }
    Array::from_leaf(indices.as_type(DType::I64).leaf)
}
