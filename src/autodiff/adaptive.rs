//! The rules for an [`Adaptive`] call, which is built again once it is known what is differentiated.

use super::batch::Batched;
use super::custom::over_rows;
use super::jvp::Duals;
use super::named::undefined;
use super::tangent::moving;
use super::{Mode, Tangent};
use crate::ir::{Adaptive, Binary, Builder, DType, Named, Primitive, Role, Type, Value};
use std::sync::Arc;

/// How many steps back to look for the zeros of a tangent.
const SUPPORT_DEPTH: usize = 6;

pub(super) fn jvp<'b>(
    builder: &'b Builder,
    named: &Named,
    Adaptive(refine): &Adaptive,
    x: &[Value<'b>],
    dx: &[Tangent<'b>],
    mode: Mode,
) -> Duals<'b> {
    let refined = match refine(&moving(dx)) {
        Ok(program) => program,
        Err(error) => {
            let y = builder.push(Primitive::Named(named.clone()), x);
            let dy = undefined(builder, &y, dx, error);
            return (y, dy);
        }
    };
    let masks = x.iter().zip(dx).map(|(x, dx)| support(dx.dense(builder, &x.ty()), SUPPORT_DEPTH));
    let operands = Vec::from_iter(x.iter().copied().chain(masks));
    let tangents = [dx, &vec![Tangent::ZERO; x.len()]].concat();
    super::jvp(builder, &refined, &operands, &tangents, mode)
}

/// Where a tangent may be other than zero, whatever direction the derivative is taken in.
fn support(tangent: Value, depth: usize) -> Value {
    let throughout = |flag: bool| {
        tangent.builder.full(&Type::new(DType::Bool, &tangent.shape()), f64::from(u8::from(flag)))
    };
    match tangent.step().filter(|_| depth > 0) {
        _ if tangent.literal().is_some_and(|number| number.value() == 0.0) => throughout(false),
        Some((primitive, x))
            if primitive.is_view() || matches!(primitive, Primitive::Concat { .. }) =>
        {
            let parts = Vec::from_iter(x.iter().map(|&part| support(part, depth - 1)));
            tangent.builder.apply(primitive, &parts)
        }
        Some((Primitive::Binary(Binary::ChainMul), x)) => {
            support(x[0], depth - 1) & !x[1].equal(0.0)
        }
        _ => throughout(true),
    }
}

/// An adaptive call again, which batches whatever program it is refined to.
pub(super) fn batch<'b>(
    builder: &'b Builder,
    single: &Named,
    adaptive: &Arc<Adaptive>,
    operands: &[Batched<'b>],
    size: usize,
) -> Vec<Batched<'b>> {
    let (mapped, adaptive) = (Batched::flags(operands), adaptive.clone());
    let body = over_rows(&single.body, &mapped, &[], size);
    let refine =
        move |active: &[bool]| Ok(over_rows(&adaptive.0(active)?, &mapped.repeat(2), &[], size));
    let named = Named::new(Role::Adaptive(Arc::new(Adaptive(Box::new(refine)))), body);
    Batched::all(&builder.push(Primitive::Named(named), &Batched::values(operands)))
}
