//! Whole quotients and remainders, as in NumPy.

use super::{Array, Number, Operand, zip};
use crate::ir::{Binary, Problem, Unary, Value};
use crate::unit::{SameUnit, Unit};

impl<E: Number, U: Unit> Array<E, U> {
    /// The exact quotient, rounded towards −∞. Dividing integers by zero is an error.
    #[track_caller]
    pub fn floor_divide<R: Operand<E>>(&self, divisor: R) -> Array<E>
    where
        R::Unit: SameUnit<U>,
    {
        let operands = [&self.leaf, &divisor.to_leaf(E::DTYPE)];
        zip("floor_divide", operands, |[a, b]| divide("floor_divide", a, b).0)
    }

    /// What [`floor_divide`](Self::floor_divide) leaves, which has the sign of the divisor.
    #[track_caller]
    pub fn remainder<R: Operand<E>>(&self, divisor: R) -> Self
    where
        R::Unit: SameUnit<U>,
    {
        let operands = [&self.leaf, &divisor.to_leaf(E::DTYPE)];
        zip("remainder", operands, |[a, b]| divide("remainder", a, b).1)
    }
}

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
