//! Whole quotients and remainders, as in NumPy.

use crate::ir::{Binary, Problem, Unary, Value};

/// The quotient and the remainder.
pub(crate) fn divide<'b>(
    operation: &'static str,
    a: Value<'b>,
    b: Value<'b>,
) -> (Value<'b>, Value<'b>) {
    let by_zero = b.equal(0.0);
    let overshoots = |rest: Value<'b>| !rest.equal(0.0) & (rest.less(0.0) ^ b.less(0.0));
    if a.dtype().is_float() {
        let rest = a.binary(Binary::Fmod, b);
        let truncated = ((a - rest) / b).unless(by_zero, a / b).unary(Unary::Round);
        let back = overshoots(rest);
        return (truncated.unless(back, truncated - 1.0), (rest + 0.0).unless(back, rest + b));
    }
    // A device need not survive dividing by 0, or its least integer by −1, so neither reaches it.
    let negates = b.equal(-1.0);
    let truncated = (a / b.unless(by_zero | negates, 1.0)).unless(negates, -a);
    let quotient = truncated.unless(overshoots(a - truncated * b), truncated - 1.0);
    let quotient = quotient.check(operation, Problem::DivisionByZero, by_zero, None);
    (quotient, a - b * quotient)
}
