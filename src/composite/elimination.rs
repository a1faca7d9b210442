//! Gaussian elimination, on matrices along the last two axes.
//!
//! Each step updates the whole matrix under a mask, so it is one loop with a body of fixed shape.

use crate::ir::{Binary, Builder, Indexing, Loop, Primitive, Problem, Reduction, Solve};
use crate::ir::{Sweep, Unary, Value};

/// A pivot is taken for zero if it is within this many rounding errors of the terms that made it.
pub(crate) const CANCELLATION: f64 = 16.0;

/// Runs `f` on the carries and `captured`, for the position `k` of each step.
pub(super) fn for_each_pivot<'b>(
    sweep: Sweep,
    carries: &[Value<'b>],
    captured: &[Value<'b>],
    f: impl for<'c> FnOnce(Value<'c>, &[Value<'c>], &[Value<'c>]) -> Vec<Value<'c>>,
) -> Vec<Value<'b>> {
    let builder: &Builder = carries[0].builder;
    let operands = Loop { carries, streams: &[builder.iota(sweep.length)], captured };
    builder.scan(sweep, operands, |_, step| f(step.streams[0], step.carries, step.captured))
}

impl<'b> Value<'b> {
    /// Each element's row, and its column.
    pub(super) fn grid(self) -> (Self, Self) {
        (self.positions(self.rank() - 2), self.positions(self.rank() - 1))
    }

    /// Position `k` of `axis`, which keeps a length of 1. `k` is a scalar, or one for each matrix.
    pub(super) fn pick(self, axis: usize, k: Self) -> Self {
        let batch = k.rank().saturating_sub(2);
        self.gather(Indexing { batch, axis }, k.reshape(&[&k.shape()[..batch], &[1]].concat()))
    }

    /// Exchanges two positions of `axis`, given as in [`pick`](Self::pick).
    pub(super) fn exchange(self, axis: usize, a: Self, b: Self) -> Self {
        let at = self.positions(axis);
        self.unless(at.equal(a), self.pick(axis, b)).unless(at.equal(b), self.pick(axis, a))
    }

    /// The position along `axis` of the greatest element that is `eligible`, with the axis kept.
    pub(super) fn greatest(self, axis: usize, eligible: Self) -> Self {
        self.unless(!eligible, -1.0).arg_extreme(Reduction::Max, axis).insert_axis(axis)
    }
}

/// `L` and `U` in one matrix, and for each of their rows, the row of `a` that it stands for.
fn factor(a: Value) -> (Value, Value) {
    let (row, shape) = (a.rank() - 2, a.shape());
    let order = a.grid().0.broadcast(&[&shape[..=row], &[1]].concat());
    let results =
        for_each_pivot(Sweep::new(shape[row], false), &[a, order], &[], |k, carries, _| {
            let (rows, columns) = carries[0].grid();
            let largest = carries[0].pick(row + 1, k).abs().greatest(row, k.at_most(rows));
            let [a, order] = [0, 1].map(|i| carries[i].exchange(row, k, largest));
            let (top, left) = (a.pick(row, k), a.pick(row + 1, k));
            let multiples = left.binary(Binary::DivAbsorbing, top.pick(row + 1, k));
            let reduced =
                a.unless(columns.equal(k), multiples).unless(k.less(columns), a - multiples * top);
            vec![a.unless(k.less(rows), reduced), order]
        });
    (results[0], results[1].remove_axis(row + 1))
}

/// Solves with the part of `matrix` on one side of its diagonal, and `diagonal` or else ones.
fn substitute<'b>(
    matrix: Value<'b>,
    diagonal: Option<Value<'b>>,
    upper: bool,
    b: Value<'b>,
    absorbing: bool,
) -> Value<'b> {
    let (times, over) = if absorbing {
        (Binary::MulAbsorbing, Binary::DivAbsorbing)
    } else {
        (Binary::Mul, Binary::Div)
    };
    let row = b.rank() - 2;
    let captured: Vec<_> = [matrix].into_iter().chain(diagonal).collect();
    for_each_pivot(Sweep::new(b.shape()[row], upper), &[b], &captured, |k, carries, captured| {
        let (b, rows) = (carries[0], carries[0].grid().0);
        let x = captured[1..].iter().fold(b.pick(row, k), |x, d| x.binary(over, d.pick(row, k)));
        let later = if upper { rows.less(k) } else { k.less(rows) };
        vec![
            b.unless(rows.equal(k), x)
                .unless(later, b - x.binary(times, captured[0].pick(row + 1, k))),
        ]
    })[0]
}

/// The factors of `a` as from [`factor`], its pivots, and which of those are mere rounding error.
fn pivoted(a: Value) -> [Value; 4] {
    let ((lu, order), row) = (factor(a), a.rank() - 2);
    let ((rows, columns), pivots) = (lu.grid(), lu.diagonal());
    let terms = (lu * lu.adjoint()).abs().unless(rows.at_most(columns), 0.0).sum(&[row + 1]);
    let lost = pivots.abs().at_most(CANCELLATION * a.dtype().epsilon() * terms)
        & terms.less(f64::INFINITY);
    [lu, order, pivots, lost]
}

/// What a [`Solve`] computes, with partial pivoting.
pub(crate) fn solve_by_elimination<'b>(solve: Solve, a: Value<'b>, b: Value<'b>) -> Value<'b> {
    let ([lu, order, pivots, lost], row) = (pivoted(a), a.rank() - 2);
    let detail = pivots.positions(row).broadcast(&pivots.shape());
    let pivots = a.builder.apply(Primitive::Check(solve.singular), &[lost, detail, pivots]);
    let (pivots, indexing) = (Some(pivots.insert_axis(row + 1)), Indexing::within(row));

    let (matrix, absorbing) = (if solve.transposed { lu.adjoint() } else { lu }, solve.absorbing);
    if solve.transposed {
        let y = substitute(matrix, pivots, false, b, absorbing);
        substitute(matrix, None, true, y, absorbing).gather(indexing, order.argsort(row))
    } else {
        let y = substitute(matrix, None, false, b.gather(indexing, order), absorbing);
        substitute(matrix, pivots, true, y, absorbing)
    }
}

/// A solve for one matrix whose rows and columns may differ in scale by any amount.
///
/// Powers of two bring each to a size near 1, and a step of refinement mends what remains of a
/// poor choice of pivots.
pub(crate) fn equilibrated_solve<'b>(
    operation: &'static str,
    a: Value<'b>,
    b: Value<'b>,
) -> Value<'b> {
    equilibrated(a, b, |a, b| {
        let singular = a.builder.fault(operation, Problem::Singular);
        a.solve(b, Solve { transposed: false, absorbing: false, singular })
    })
}

/// The same, but a singular matrix gives NaNs and no error. It is not meant to be differentiated.
pub(crate) fn solve_or_nan<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    equilibrated(a, b, |a, b| {
        let [lu, order, pivots, lost] = pivoted(a);
        let y = substitute(lu, None, false, b.gather(Indexing::within(0), order), false);
        substitute(lu, Some(pivots.unless(lost, f64::NAN).insert_axis(1)), true, y, false)
    })
}

fn equilibrated<'b>(
    a: Value<'b>,
    b: Value<'b>,
    solve: impl Fn(Value<'b>, Value<'b>) -> Value<'b>,
) -> Value<'b> {
    const SWEEPS: usize = 4;
    if a.ty().len() == 0 {
        return b;
    }
    let (mut balanced, mut scales) =
        (a.stop_gradient(None).abs(), [1.0, 1.0].map(|one| a.builder.scalar(a.dtype(), one)));
    for _ in 0..SWEEPS {
        let root = |axis| {
            let size = balanced.max(&[axis]).insert_axis(axis);
            (-0.5 * size.exponent()).unary(Unary::Round).pow2().unless(size.equal(0.0), 1.0)
        };
        let (rows, columns) = (root(1), root(0));
        (balanced, scales) = (balanced * rows * columns, [scales[0] * rows, scales[1] * columns]);
    }
    let (a, b) = (a * scales[0] * scales[1], b * scales[0]);
    let x = solve(a, b);
    (x + solve(a, b - a.matmul(x, false))) * scales[1].adjoint()
}

/// The lower triangular `L` for which `L·Lᵀ` is the symmetric part of `a`.
pub(crate) fn cholesky(a: Value) -> Value {
    let (row, symmetric) = (a.rank() - 2, 0.5 * a + 0.5 * a.adjoint());
    if a.ty().len() == 0 {
        return a;
    }
    let least = CANCELLATION * a.dtype().epsilon() * a.diagonal().abs().insert_axis(row + 1);
    let results = for_each_pivot(
        Sweep::new(a.shape()[row], false),
        &[symmetric],
        &[least],
        |k, carries, least| {
            let (left, rows) = (carries[0].pick(row + 1, k), carries[0].grid().0);
            let pivot = left.pick(row, k);
            let pivot = pivot.check(
                "cholesky",
                Problem::NotPositiveDefinite,
                pivot.at_most(least[0].pick(row, k)),
                Some(k),
            );
            let column = (left / pivot.sqrt()).unless(rows.less(k), 0.0);
            vec![carries[0] - column * column.adjoint(), column.remove_axis(row + 1)]
        },
    );
    results[1].move_axis(0, row + 1)
}
