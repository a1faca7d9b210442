//! Solves with a matrix that is first scaled, since its blocks have different units.

use crate::ir::{Decomposition, Factors, Problem, Solve, System, Unary, Value};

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
        a.solve(b, Solve::new(System::General { singular, refuses_nan: false }))
    })
}

/// The same, but a singular matrix gives NaNs and no error. It is not meant to be differentiated.
pub(crate) fn solve_or_nan<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    equilibrated(a, b, |a, b| {
        let results = Decomposition::Lu.of(a);
        let factors = Factors::Lu { lower: results[0], upper: results[0], order: results[1] };
        factors.substitute(b, false, false).unless(results[2], f64::NAN)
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
