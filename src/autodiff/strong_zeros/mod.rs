//! Which zeros absorb NaN and infinity in the products of the chain rule.
//!
//! A *strong zero* is zero not only at the point of a derivative, but all around it: a zero in the
//! user's tangent or data, or the cotangent of something unused. Its product with any slope is zero. A
//! zero that the point's neighbours do not share, as the slope of `cos` at 0, absorbs nothing.
//!
//! Telling the two apart takes several times the work of a derivative, and matters only where plain
//! arithmetic leaves the finite numbers. So a program with derivatives in it has two forms:
//!
//! | form | its chain products | its [guards](Mark::Guard) |
//! |---|---|---|
//! | [`speculative`] | are plain products | end the run at a NaN or an infinity, so that the other form runs |
//! | [`exact`] | follow the [`activity`] of their factors, and have a wider [`range`] | are dropped |

mod activity;
mod exact;
mod range;
mod speculative;

use crate::ir::{Binary, Mark, Named, Primitive, Program, Role, Solve};
pub(crate) use exact::exact;
pub(crate) use speculative::speculative;

/// Whether a program must be put in one of the two forms before it can run.
pub(crate) fn is_unresolved(program: &Program) -> bool {
    program.contains(&is_unresolved_step)
}

/// Whether its two forms may differ.
pub(crate) fn has_derivative(program: &Program) -> bool {
    program.contains(&|step| {
        *step == Primitive::Mark(Mark::Guard) || is_chain_product(step) || exchanges_tangents(step)
    })
}

fn is_unresolved_step(primitive: &Primitive) -> bool {
    matches!(primitive, Primitive::Mark(_))
        || is_chain_product(primitive)
        || exchanges_tangents(primitive)
}

/// Whether the step may multiply a tangent by a slope, or runs a program that does.
pub(crate) fn applies_slopes(primitive: &Primitive) -> bool {
    is_chain_product(primitive)
        || primitive.communicates()
        || matches!(
            primitive,
            Primitive::Recurrence(_) | Primitive::Named(Named { role: Role::Deferred(_), .. })
        )
        || primitive
            .programs()
            .iter()
            .any(|inner| inner.steps.iter().any(|step| applies_slopes(&step.primitive)))
}

fn is_chain_product(primitive: &Primitive) -> bool {
    matches!(
        primitive,
        Primitive::Binary(Binary::ChainMul | Binary::ChainDiv)
            | Primitive::MatMul { absorbing: true }
            | Primitive::Solve(Solve { absorbing: true, .. })
    )
}

fn exchanges_tangents(primitive: &Primitive) -> bool {
    primitive.as_collective().is_some_and(|collective| !collective.derivatives.is_empty())
}
