//! Notes on values, which derivatives read. To everything else each is the identity.

use super::{Primitive, Program, Value};
use std::fmt::{self, Display, Formatter};

/// The result is the first operand. No mark is left in a program when it is compiled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Mark {
    /// The value varies near the point of a derivative, so a zero in it is not a strong zero. With a
    /// second operand of the same type, that holds only where the second is not itself a strong zero.
    Active,
    /// `value, twin`: the value was stored by another program, and `twin` computes it again, for
    /// the exact form of a derivative.
    Residual,
    /// A result of a derivative, which is a datum to any later one. A derivative around it removes this.
    Inactive,
    /// A tangent or cotangent that the exact form must compute again unless it is finite.
    Guard,
    /// `tangent, change`: the tangent of a function's result, and the step from that result to itself.
    /// The step is NaN if the result has overflowed, and then no overflow proves that the function is flat.
    Output,
    /// The same for the cotangent of that result.
    Seed,
    /// The operand of an `abs` that is composed with something that is not linear.
    Curved,
    /// `a / b, b`: a quotient as the slope by its divisor. Reverse mode divides it by `b` again, which may
    /// underflow though the whole derivative does not.
    Quotient,
    /// `a / r, a, b, r` for `r = hypot(a, b)`: a slope of `hypot`, whose own derivative is not taken as that
    /// of a quotient, since that cancels where `b` is small.
    Cosine,
    /// `value, cause, [where]`: the derivatives of this order and above are NaN along any direction
    /// that moves `cause`. They are so `where` that is true, or else where `cause` is zero. `cause`
    /// may have further axes after those of the value.
    Singular { order: u8 },
}

impl<'b> Value<'b> {
    pub fn mark(self, mark: Mark, others: &[Self]) -> Self {
        match self.dtype().is_float() {
            true => self.builder.apply(Primitive::Mark(mark), &[&[self], others].concat()),
            false => self,
        }
    }

    pub fn active(self) -> Self {
        self.mark(Mark::Active, &[])
    }
}

impl Program {
    /// The same function, in which the point of a derivative does not depend on its direction.
    pub fn active_everywhere(&self) -> Self {
        let mut steps = self.steps.clone();
        let marks = steps.iter_mut().filter(|step| step.primitive == Primitive::Mark(Mark::Active));
        marks.for_each(|step| step.inputs.truncate(1));
        Self::extract(&self.types, &self.inputs, &steps, &self.outputs)
    }
}

impl Display for Mark {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Singular { order } => write!(f, "singular[order {order}]"),
            other => f.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}
