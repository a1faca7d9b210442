//! Forward mode: each step is followed by the steps that compute its tangent.

use super::tangent::Kind;
use super::{Tangent, elementwise, scan};
use crate::ir::{Builder, Primitive, Program, Value};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// A loop carries its values and their tangents together, and stores nothing.
    Forward,
    /// No step computes both values and tangents, so the result can be split or transposed.
    Linearize,
}

/// Adds `program` and its derivative along `tangents` to `builder`, and returns both outputs.
pub(crate) fn jvp<'b>(
    builder: &'b Builder,
    program: &Program,
    values: &[Value<'b>],
    tangents: &[Tangent<'b>],
    mode: Mode,
) -> (Vec<Value<'b>>, Vec<Tangent<'b>>) {
    let inputs: Vec<_> = values.iter().copied().zip(tangents.iter().copied()).collect();
    let outputs = program.rewrite(builder, &inputs, |step, operands| {
        let (x, dx): (Vec<_>, Vec<_>) = operands.iter().copied().unzip();
        let constant = dx.iter().all(|tangent| tangent.is_zero());
        match &step.primitive {
            Primitive::StopGradient { levels: Some(1) } => vec![(x[0], Tangent::ZERO)],
            Primitive::StopGradient { levels } => {
                vec![(x[0].stop_gradient(levels.map(|n| n - 1)), Tangent::ZERO)]
            }
            primitive if constant => builder
                .push(primitive.clone(), &x)
                .into_iter()
                .map(|y| (y, Tangent::ZERO))
                .collect(),
            Primitive::Scan(scan) => {
                let (y, dy) = scan::jvp(builder, scan, &x, &dx, mode);
                y.into_iter().zip(dy).collect()
            }
            primitive => {
                let y = builder.apply(primitive.clone(), &x);
                vec![(y, rule(primitive, &x, y, &dx))]
            }
        }
    });
    outputs.into_iter().unzip()
}

/// The tangent of `y = primitive(x)`.
fn rule<'b>(
    primitive: &Primitive,
    x: &[Value<'b>],
    y: Value<'b>,
    dx: &[Tangent<'b>],
) -> Tangent<'b> {
    let builder = y.builder;
    match primitive {
        Primitive::Constant(_) | Primitive::Compare(_) => Tangent::ZERO,
        Primitive::Unary(op) => elementwise::unary(*op, x[0], y, dx[0]),
        Primitive::Binary(op) => elementwise::binary(*op, [x[0], x[1]], y, [dx[0], dx[1]]),
        Primitive::Select => Tangent::select(x[0], dx[1], dx[2]),
        Primitive::Cast(_)
        | Primitive::Reshape(_)
        | Primitive::Broadcast(_)
        | Primitive::Permute(_)
        | Primitive::Slice(_)
        | Primitive::Sum(_) => dx[0].map(|dx| builder.apply(primitive.clone(), &[dx])),
        Primitive::Concat { axis } => {
            let parts: Vec<_> =
                dx.iter().zip(x).map(|(dx, x)| dx.dense(builder, &x.ty())).collect();
            let masked = dx.iter().any(|dx| dx.kind() == Kind::Masked);
            Tangent::from(Value::concat(&parts, *axis)).masked_if(masked)
        }
        &Primitive::MatMul { absorbing } => {
            dx[0].masked_if(absorbing).matmul(x[1]) + dx[1].masked_if(absorbing).matmul_by(x[0])
        }
        Primitive::StopGradient { .. } | Primitive::Scan(_) => unreachable!("`jvp` handles these"),
    }
}
