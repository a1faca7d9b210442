//! The tangents of eigenvalues, singular values, their vectors, and functions of a matrix.
//!
//! The vectors of a repeated value are not unique, so their tangents are NaN. The values share their
//! mean tangent, which makes any symmetric function of them right. A function of the matrix has a rule
//! of its own, which never divides by a gap that is zero.

use crate::autodiff::Tangent;
use crate::ir::{DType, Value};

/// With `M = Vᵀ·dA·V`: `dλ = diag M`, and `dV = V·(M / gaps)`.
///
/// The first of the `bases` is `V`. A complex `V` has a second, `i·V`, for the imaginary part of `M`.
pub(super) fn eigh<'b>(
    values: Value<'b>,
    bases: &[Value<'b>],
    da: Tangent<'b>,
) -> Vec<Tangent<'b>> {
    let (moved, gaps) = (da.symmetric_part().matmul(bases[0]), gaps(values));
    let turns =
        bases.iter().map(|&basis| (moved.matmul_by(basis.adjoint()) / gaps).matmul_by(basis));
    vec![
        shared(values, moved.column_products(bases[0])),
        turns.fold(Tangent::ZERO, |sum, turn| sum + turn),
    ]
}

/// With `M = Uᵀ·dA·V`: `dσ = diag M`. Its symmetric part over the gaps turns `U` and `V` together, and the rest
/// over the sums turns them apart. The longer side also leaves its span, by what `M` misses over `σ`.
pub(super) fn svd<'b>(
    values: Value<'b>,
    u: Value<'b>,
    v: Value<'b>,
    da: Tangent<'b>,
) -> Vec<Tangent<'b>> {
    let moved = da.matmul(v);
    let m = moved.matmul_by(u.adjoint());
    let (floor, sums) = (noise(values), values.as_row() + values.as_column());
    let sums = sums
        .unless(sums.at_most(floor.as_row()), f64::NAN)
        .unless(sums.on_diagonal(), f64::INFINITY);
    let (together, apart) = (m.symmetric_part() / gaps(values), (m - m.adjoint()).halved() / sums);
    let divisors = values.unless(values.at_most(floor), f64::NAN).as_row();
    let [out_of_u, out_of_v] = outside_spans(u, v, da, m).map(|outside| outside / divisors);
    vec![
        shared(values, moved.column_products(u)),
        (together + apart).matmul_by(u) + out_of_u,
        (together - apart).matmul_by(v) + out_of_v,
    ]
}

/// `(I − U·Uᵀ)·dA·V` and `(I − V·Vᵀ)·dAᵀ·U`, given `m = Uᵀ·dA·V`. That of a square factor is zero.
fn outside_spans<'b>(
    u: Value<'b>,
    v: Value<'b>,
    da: Tangent<'b>,
    m: Tangent<'b>,
) -> [Tangent<'b>; 2] {
    let outside = |own: Value<'b>, other, da: Tangent<'b>, m: Tangent<'b>| match own.matrix_size() {
        (rows, columns) if rows == columns => Tangent::ZERO,
        _ => da.matmul(other) - m.matmul_by(own),
    };
    [outside(u, v, da, m), outside(v, u, da.adjoint(), m.adjoint())]
}

/// `dP = −P·dA·P + P·Pᵀ·dAᵀ·(I − A·P) + (I − P·A)·dAᵀ·Pᵀ·P`, which holds while the rank stays.
pub(super) fn pinv<'b>(a: Value<'b>, p: Value<'b>, da: Tangent<'b>) -> Tangent<'b> {
    let (rows, columns) = a.matrix_size();
    // The products below are grouped so that none is square in the number of rows.
    if rows < columns {
        return pinv(a.adjoint(), p.adjoint(), da.adjoint()).adjoint();
    }
    let inner = da.matmul_by(p);
    let by_range = da.adjoint().matmul_by(p.matmul(p.adjoint(), false));
    let by_null_space = inner.adjoint() - inner.adjoint().matmul_by(p.matmul(a, false));
    by_range + (by_null_space - inner - by_range.matmul(a)).matmul(p)
}

/// The formula of Daleckii and Krein, `dF = V·(Γ ∘ M)·Vᵀ`, for the divided differences `Γ` of `f` between the values.
///
/// For singular values that takes the symmetric part of `M`, and the rest meets the differences between `σ`
/// and `−σ`, with `f` taken to be odd. What `f` captures moves only the diagonal.
pub(super) fn matrix_function<'b>(x: &[Value<'b>], dx: &[Tangent<'b>]) -> Tangent<'b> {
    let (values, images, slopes, u, v) = (x[1], x[2], x[3], x[4], x[x.len() - 1]);
    let m = dx[0].matmul(v).matmul_by(u.adjoint());
    let captured = (dx[2] - dx[1] * slopes).map(Value::diag);
    let inner = captured + m.symmetric_part() * divided_differences(values, images, slopes);
    if x.len() == 5 {
        return inner.matmul_by(u).matmul(v.adjoint());
    }
    let ratios = odd_differences(values, images, slopes);
    let inner = inner + (m - m.adjoint()).halved() * ratios;
    let [out_of_u, out_of_v] =
        outside_spans(u, v, dx[0], m).map(|part| part * ratios.diagonal().as_row());
    (inner.matmul_by(u) + out_of_u).matmul(v.adjoint()) + out_of_v.adjoint().matmul_by(u)
}

/// `(f(λᵢ) − f(λⱼ)) / (λᵢ − λⱼ)`, or the mean of the two slopes where that would cancel. It is NaN between equal
/// values whose images differ.
fn divided_differences<'b>(values: Value<'b>, images: Value<'b>, slopes: Value<'b>) -> Value<'b> {
    let [gaps, rises] = [values, images].map(|x| x.as_row() - x.as_column());
    let half_the_digits = values.dtype().epsilon().sqrt();
    let [is_near, cancels] = [(gaps, largest(values).as_row()), (rises, images.abs().as_row())]
        .map(|(difference, size)| difference.abs().at_most(half_the_digits * size));
    let is_close = is_near & cancels | repeats(values);
    let mean = 0.5 * slopes.as_row() + 0.5 * slopes.as_column();
    let [sizes, steepness] = [images, slopes].map(|x| x.abs().as_row() + x.abs().as_column());
    let jumps =
        (half_the_digits * sizes + 2.0 * steepness * noise(values).as_row()).less(rises.abs());
    let limit = mean.unless(jumps & repeats(values), f64::NAN);
    (rises / gaps.unless(is_close, f64::INFINITY)).unless(is_close, limit)
}

/// `(f(σᵢ) + f(σⱼ)) / (σᵢ + σⱼ)`. Between zeros it is the slope if `f` vanishes there, and otherwise NaN.
fn odd_differences<'b>(values: Value<'b>, images: Value<'b>, slopes: Value<'b>) -> Value<'b> {
    let [runs, rises, slopes] = [values, images, slopes].map(|x| x.as_row() + x.as_column());
    let (floor, limit) = (noise(values).as_row(), 0.5 * slopes);
    let limit = limit.unless(!rises.abs().at_most(slopes.abs() * floor), f64::NAN);
    (rises / runs.unless(runs.at_most(floor), f64::INFINITY)).unless(runs.at_most(floor), limit)
}

/// `λⱼ − λᵢ` at `[i, j]`. It is NaN between repeated values, and infinite on the diagonal.
fn gaps(values: Value) -> Value {
    let gaps = values.as_row() - values.as_column();
    gaps.unless(repeats(values), f64::NAN).unless(gaps.on_diagonal(), f64::INFINITY)
}

/// Gives each run of equal `values`, which are sorted, the mean of its `tangents`.
fn shared<'b>(values: Value<'b>, tangents: Tangent<'b>) -> Tangent<'b> {
    let (last, n) = (values.rank() - 1, values.shape()[values.rank() - 1]);
    if n == 1 {
        return tangents;
    }
    let (earlier, later) = (values.narrow(last, 0, n - 1), values.narrow(last, 1, n - 1));
    // Values that are tiny beside the largest may still differ, and a logarithm would tell them apart.
    let tolerance = noise(values).minimum(values.dtype().epsilon().sqrt() * later.abs());
    let starts_run = (!(later - earlier).abs().at_most(tolerance)).cast(DType::I32).as_row();
    let is_before = starts_run.positions(last + 1).less(values.positions(last).as_column());
    let runs = (starts_run * is_before.cast(DType::I32)).sum(&[last + 1]);
    let is_same = runs.as_row().equal(runs.as_column());
    let counts = is_same.cast(values.dtype()).sum(&[last + 1]);
    let pairs = tangents.map(|tangents| tangents.as_row().broadcast(&is_same.shape()));
    pairs.only(is_same).map(|terms| terms.sum(&[last + 1])) / counts
}

/// Whether each pair of values differs by no more than their rounding errors.
fn repeats(values: Value) -> Value {
    (values.as_row() - values.as_column()).abs().at_most(noise(values).as_row())
}

/// A bound on the rounding error in any of the values. Large matrices are factored in `f64`, so only there
/// does it grow with their size.
fn noise(values: Value) -> Value {
    const ROUNDING_ERRORS: f64 = 32.0;
    let n = values.shape()[values.rank() - 1] as f64;
    ROUNDING_ERRORS * values.dtype().epsilon().max(n.sqrt() * f64::EPSILON) * largest(values)
}

/// The largest magnitude among the values, with their axis kept.
fn largest(values: Value) -> Value {
    values.stop_gradient(None).abs().max(&[values.rank() - 1]).as_column()
}
