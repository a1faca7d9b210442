//! Large matrix products, through `gemm` if that suits them, and otherwise through matrixmultiply.

#[cfg(target_arch = "x86_64")]
use super::gemm::{self, AVX2, AVX512};
use super::real::Real;
use super::{Operands, threads};
use crate::compile::{Affine, MatMul};
use crate::ir::{DType, Data, Shape, strides};
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2, ArrayViewMut3, Axis, ShapeBuilder, s};

/// About so many multiplications take the time of one vector operation.
const PER_OPERATION: usize = 16;
/// Threads take whole multiples of this many rows, which the library's kernels all divide.
const ROWS: usize = 48;

#[cfg(target_arch = "x86_64")]
trait Tiled: gemm::Tiled<AVX2> + gemm::Tiled<AVX512> {}
/// Other processors have no routine of ours.
#[cfg(not(target_arch = "x86_64"))]
trait Tiled {}
impl Tiled for f32 {}
impl Tiled for f64 {}

pub(super) fn run(product: &MatMul, operands: Operands) {
    operands.writing([2], |operands, [(result, offset)]| match result.dtype() {
        DType::F32 => multiply::<f32>(product, operands, result, offset),
        DType::F64 => multiply::<f64>(product, operands, result, offset),
        other => unreachable!("a product is of floats, not {other}"),
    });
}

fn multiply<T: Real + Tiled>(
    product: &MatMul,
    operands: &Operands,
    result: &mut Data,
    offset: usize,
) {
    let ([rows, terms, columns], batch) = (product.size, &product.batch);
    let count = batch.iter().product::<usize>();
    let results = &mut T::view_mut(result)[offset..][..count * rows * columns];
    let mut results =
        ArrayViewMut3::from_shape((count, rows, columns), results).expect("whole matrices");

    // Threads take whole matrices, or else rows. An entry's terms are added in one order either way.
    let pieces = threads::pieces(count * rows, terms * columns / PER_OPERATION, 1);
    let (axis, each) = match count >= pieces {
        true => (0, count.div_ceil(pieces)),
        false => (1, rows.div_ceil(pieces).next_multiple_of(ROWS)),
    };
    let parts = results.axis_chunks_iter_mut(Axis(axis), each).enumerate();
    threads::each_of(parts, |(piece, mut part)| {
        let (first, first_row) = if axis == 0 { (piece * each, 0) } else { (0, piece * each) };
        for (number, result) in (first..).zip(part.outer_iter_mut()) {
            let at: Shape = strides(batch).iter().zip(batch).map(|(s, n)| number / s % n).collect();
            let operand = |which: usize, index: &Affine, shape| {
                let (slot, offset) = operands.places[which];
                let steps = [index.stride(at.len()), index.stride(at.len() + 1)];
                let start = offset as isize + index.at(&at);
                matrix(T::view(&operands.buffers[slot]), start, shape, steps)
            };
            let left = operand(0, &product.left, [rows, terms]);
            let left = left.slice_move(s![first_row..first_row + result.nrows(), ..]);
            let right = operand(1, &product.right, [terms, columns]);
            multiply_into(result, left, right, product.absorbing);
        }
    });
}

fn multiply_into<T: Real + Tiled>(
    mut result: ArrayViewMut2<T>,
    left: ArrayView2<T>,
    right: ArrayView2<T>,
    absorbing: bool,
) {
    #[cfg(target_arch = "x86_64")]
    let is_done = match super::settings().map(|settings| settings.vector_bytes) {
        Ok(Some(32)) => gemm::multiply::<T, AVX2>(&mut result, &left, &right),
        Ok(Some(64)) => gemm::multiply::<T, AVX512>(&mut result, &left, &right),
        _ => false,
    };
    #[cfg(not(target_arch = "x86_64"))]
    let is_done = false;
    if !is_done {
        general_mat_mul(T::one(), &left, &right, T::zero(), &mut result);
    }

    // Absorbing zeros can only change an entry that came out as NaN.
    let is_nan = |x: &T| x.partial_cmp(x).is_none();
    if absorbing && result.fold(false, |any, entry| any | is_nan(entry)) {
        for ((row, column), entry) in result.indexed_iter_mut().filter(|(_, entry)| is_nan(entry)) {
            let pairs = left.row(row).into_iter().zip(right.column(column));
            let pairs = pairs.filter(|(a, b)| !a.is_zero() && !b.is_zero());
            *entry = pairs.fold(T::zero(), |sum, (&a, &b)| sum + a * b);
        }
    }
}

/// The matrix whose first entry is at `start`, with strides of either sign.
fn matrix<T>(
    memory: &[T],
    start: isize,
    shape: [usize; 2],
    steps: [isize; 2],
) -> ArrayView2<'_, T> {
    let (lowest, _) = Affine::new(start, steps).range(&shape);
    let layout = shape.strides(steps.map(isize::unsigned_abs));
    let mut matrix = ArrayView2::from_shape(layout, &memory[lowest as usize..]).expect("in bounds");
    (0..2).filter(|&axis| steps[axis] < 0).for_each(|axis| matrix.invert_axis(Axis(axis)));
    matrix
}
