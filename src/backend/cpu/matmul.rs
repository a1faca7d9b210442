//! Large matrix products, through ndarray and matrixmultiply.

use super::Operands;
use super::real::Real;
use crate::compile::{Affine, MatMul};
use crate::ir::{DType, Data, Shape, strides};
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2, Axis, ShapeBuilder};

pub(super) fn run(product: &MatMul, operands: Operands) {
    operands.writing([2], |operands, [(result, offset)]| match result.dtype() {
        DType::F32 => multiply::<f32>(product, operands, result, offset),
        DType::F64 => multiply::<f64>(product, operands, result, offset),
        other => unreachable!("a product is of floats, not {other}"),
    });
}

fn multiply<T: Real>(product: &MatMul, operands: &Operands, result: &mut Data, offset: usize) {
    let ([rows, terms, columns], batch) = (product.size, &product.batch);
    let results = T::view_mut(result)[offset..].chunks_exact_mut(rows * columns);
    for (number, result) in results.take(batch.iter().product()).enumerate() {
        let at: Shape = strides(batch).iter().zip(batch).map(|(s, n)| number / s % n).collect();
        let operand = |which: usize, index: &Affine, shape| {
            let (slot, offset) = operands.places[which];
            let steps = [index.stride(at.len()), index.stride(at.len() + 1)];
            matrix(T::view(&operands.buffers[slot]), offset as isize + index.at(&at), shape, steps)
        };
        let left = operand(0, &product.left, [rows, terms]);
        let right = operand(1, &product.right, [terms, columns]);
        let mut result =
            ArrayViewMut2::from_shape((rows, columns), result).expect("a whole matrix");
        general_mat_mul(T::one(), &left, &right, T::zero(), &mut result);

        // Absorbing zeros can only change an entry that came out as NaN.
        let suspects = product.absorbing.then(|| result.indexed_iter_mut()).into_iter().flatten();
        for ((row, column), entry) in suspects.filter(|(_, entry)| entry.to_f64().is_nan()) {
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
