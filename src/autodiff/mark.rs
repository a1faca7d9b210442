//! The rules for [`Mark`]s.

use super::Tangent;
use super::batch::Batched;
use crate::ir::{Mark, Shape, Value};

pub(super) fn jvp<'b>(mark: Mark, x: &[Value<'b>], dx: &[Tangent<'b>]) -> (Value<'b>, Tangent<'b>) {
    let marked = || x[0].mark(mark, &x[1..]);
    match mark {
        Mark::Inactive => (x[0], dx[0]),
        // A tangent that is itself differentiated may move the point in any direction.
        Mark::Active if dx[1..].iter().any(|dx| !dx.is_zero()) => (x[0].active(), dx[0]),
        Mark::Singular { order } => (marked(), dx[0] + singular(order, x, dx[1])),
        Mark::Cosine => {
            let (cos, sin, r) = (marked(), cosine(x[2], x[1], x[3]), x[3]);
            (cos, (dx[1] * sin - dx[2] * cos) * sin / r.unless(r.equal(0.0), f64::NAN))
        }
        _ => (marked(), dx[0]),
    }
}

/// The slope of `r = hypot(a, b)` by `a`. At the origin it is 0, and has no derivative.
pub(super) fn cosine<'b>(a: Value<'b>, b: Value<'b>, r: Value<'b>) -> Value<'b> {
    (a / r).unless(r.equal(0.0), 0.0).mark(Mark::Cosine, &[a, b, r])
}

/// A tangent whose slope is NaN for the first order, and otherwise a zero that is singular one order lower.
fn singular<'b>(order: u8, x: &[Value<'b>], dcause: Tangent<'b>) -> Tangent<'b> {
    let (value, cause) = (x[0], x[1]);
    let at = x.get(2).copied().unwrap_or_else(|| cause.equal(0.0));
    let slope = match order {
        1 => value.full_like(f64::NAN),
        _ => value.full_like(0.0).mark(Mark::Singular { order: order - 1 }, &[cause, at]),
    };
    // Terms that cancel in this sum must not pass for a direction in which nothing moves.
    let axes: Shape = (value.rank()..cause.rank()).collect();
    let moved = (dcause * cause.full_like(1.0).active()).map(|terms| terms.sum(&axes));
    Tangent::select(at, moved * slope, Tangent::ZERO)
}

pub(super) fn batch<'b>(mark: Mark, operands: &[Batched<'b>], size: usize) -> Batched<'b> {
    match (mark, operands) {
        // Directions that share a point go on sharing it, and it varies wherever any of them moves it.
        (Mark::Active, &[Batched { value, mapped: false }, directions]) => {
            Batched { value: value.mark(mark, &[directions.value.abs().max(&[0])]), mapped: false }
        }
        _ => {
            let x: Vec<_> = operands.iter().map(|operand| operand.stacked(size)).collect();
            Batched { value: x[0].mark(mark, &x[1..]), mapped: true }
        }
    }
}
