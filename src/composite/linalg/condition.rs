//! How near a factored matrix is to a singular one, from a few substitutions.

use crate::ir::{CANCELLATION, Factors, Reduction, Solve, Value};

/// An estimate of `‖A‖₁·‖A⁻¹‖₁` that is never too large, by Hager's ascent over the columns of `A⁻¹`.
pub(crate) fn condition<'b>(matrix: Value<'b>, factors: Factors<'b>) -> Value<'b> {
    const ASCENTS: usize = 2;
    let (row, n) = (matrix.rank() - 2, matrix.matrix_size().0);
    let norm = |x: Value<'b>| x.abs().sum(&[row]).max(&[row]);
    // Two starts climb side by side: equal entries, and unequal ones of both signs.
    let starts = probes(matrix, 2);
    let starts = starts.unless(starts.grid().1.equal(0.0), 1.0);
    let starts = starts / starts.abs().sum(&[0]);
    let mut images = factors.substitute(starts, false, false);
    for _ in 0..ASCENTS {
        let slopes = factors.substitute(images.sign_or_one(), true, false);
        let steepest = slopes.abs().arg_extreme(Reduction::Max, row).as_row();
        let columns = matrix.builder.iota(n).as_column().equal(steepest).cast(matrix.dtype());
        images = factors.substitute(columns, false, false);
    }
    let estimate = norm(matrix) * norm(images);
    estimate.unless(estimate.is_nan(), f64::INFINITY)
}

/// Whether a column of a matrix is within [`CANCELLATION`] rounding errors of the span of those before it,
/// given its square factor `r`. It estimates the rows of `R⁻ᵀ`, with the columns scaled to one size.
pub(crate) fn has_dependent_columns(r: Value) -> Value {
    const PROBES: usize = 4;
    let row = r.rank() - 2;
    let right = r.abs().max(&[row]).as_column() * probes(r, PROBES);
    let growth = r.solve(right, Solve::UPPER.transpose()).abs();
    (!growth.at_most(1.0 / (CANCELLATION * r.dtype().epsilon()))).any(&[row, row + 1])
}

/// So many columns with entries from −2 to 2, in no pattern that a `matrix` is likely to share.
fn probes(matrix: Value, count: usize) -> Value {
    let n = matrix.matrix_size().0;
    let i = matrix.builder.iota(n * count).reshape(&[n, count]).cast(matrix.dtype()) + 1.0;
    2.0 * (i * i.sqrt() * 7.0).sin()
}
