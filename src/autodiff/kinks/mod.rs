//! Rewrites that give a function of `abs`, `hypot` or a norm the right higher derivatives at zero.
//!
//! The slope of each of these at zero is taken to be 0. That is right for a first derivative, but the
//! chain rule would then find no curvature in `‖x‖²` or in `cos |x|`. So [`powers`] differentiates a
//! power of a norm as a polynomial, and what is left has a second derivative of NaN, but for an `abs`
//! that [`curvature`] finds to stand by itself.

mod curvature;
mod powers;

use crate::ir::{Binary, Composite, Named, Primitive, Program, Role, Unary};
use std::borrow::Cow;

/// The same function, ready to be differentiated by its first `count` inputs. If it will run
/// `with_units`, the rewritten steps keep those consistent.
pub(crate) fn prepare_kinks(program: &Program, count: usize, with_units: bool) -> Cow<'_, Program> {
    if !program.contains(&is_kink) {
        return Cow::Borrowed(program);
    }
    let smoothed = powers::smoothed(program, with_units).pruned();
    Cow::Owned(curvature::marked(&smoothed, count))
}

fn is_kink(primitive: &Primitive) -> bool {
    matches!(
        primitive,
        Primitive::Unary(Unary::Abs)
            | Primitive::Binary(Binary::Hypot)
            | Primitive::Named(Named { role: Role::Composite(Composite::Norm, _), .. })
    )
}

/// The programs that a derivative of the step looks into.
fn differentiated_programs(primitive: &mut Primitive) -> &mut [std::sync::Arc<Program>] {
    match primitive {
        Primitive::Named(Named { role: Role::Custom(custom), .. }) if custom.has_derivative() => {
            &mut []
        }
        Primitive::Named(Named {
            role: Role::Composite(..) | Role::Correlation(_) | Role::Linalg(_) | Role::Deferred(_),
            ..
        }) => &mut [],
        // It prepares the program that it is refined to.
        Primitive::Named(Named { role: Role::Adaptive(_), .. }) => &mut [],
        other => other.programs_mut(),
    }
}
