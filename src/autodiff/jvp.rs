//! Forward mode: each step is followed by the steps that compute its tangent.

use super::{
    Tangent, associative, call, collective, elementwise, linalg, mark, named, recurrence, scan,
};
use crate::ir::{Builder, Pass, Primitive, Program, Reduction, Value, Var};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// A loop carries its values and their tangents together, and stores nothing.
    Forward,
    /// No value comes from a step that computes tangents, so the result can be split in two.
    Linearize,
    /// The same for a result that will only be transposed, so it prefers a user's reverse rule.
    Reverse,
}

/// Values, and their tangents.
pub(crate) type Duals<'b> = (Vec<Value<'b>>, Vec<Tangent<'b>>);

/// Adds `program` and its derivative along `tangents` to `builder`, and returns both outputs.
pub(crate) fn jvp<'b>(
    builder: &'b Builder,
    program: &Program,
    values: &[Value<'b>],
    tangents: &[Tangent<'b>],
    mode: Mode,
) -> Duals<'b> {
    jvp_given(builder, program, (values, tangents), mode, &[])
}

/// The same, with the values of some variables `given`, so that only their tangents are computed.
pub(super) fn jvp_given<'b>(
    builder: &'b Builder,
    program: &Program,
    (values, tangents): (&[Value<'b>], &[Tangent<'b>]),
    mode: Mode,
    given: &[(Var, Value<'b>)],
) -> Duals<'b> {
    let inputs: Vec<_> = values.iter().copied().zip(tangents.iter().copied()).collect();
    let pairs = |(y, dy): Duals<'b>| y.into_iter().zip(dy).collect();
    let outputs = program.rewrite(builder, &inputs, |step, operands| {
        let (x, dx): (Vec<_>, Vec<_>) = operands.iter().copied().unzip();
        let constant = dx.iter().all(|tangent| tangent.is_zero());
        let mut results: Vec<_> = match &step.primitive {
            Primitive::StopGradient { levels: Some(1) } => vec![(x[0], Tangent::ZERO)],
            Primitive::StopGradient { levels } => {
                vec![(x[0].stop_gradient(levels.map(|n| n - 1)), Tangent::ZERO)]
            }
            primitive if constant => builder
                .push(primitive.clone(), &x)
                .into_iter()
                .map(|y| (y, Tangent::ZERO))
                .collect(),
            &Primitive::Mark(kind) => {
                vec![builder.during(Pass::Tangent, || mark::jvp(kind, &x, &dx))]
            }
            Primitive::Scan(scan) => pairs(scan::jvp(builder, scan, &x, &dx, mode)),
            Primitive::Associative(scan) => pairs(associative::jvp(builder, scan, &x, &dx, mode)),
            Primitive::Recurrence(linear) => pairs(recurrence::jvp(builder, linear, &x, &dx)),
            Primitive::Call(call) => pairs(call::jvp(builder, call, &x, &dx, mode)),
            Primitive::Named(call) => pairs(named::jvp(builder, call, &x, &dx, mode)),
            &Primitive::Fourier(fourier) => {
                let dy = builder.during(Pass::Tangent, || Tangent::transformed(fourier, &dx));
                pairs((fourier.of([x[0], x[1]]).into(), dy))
            }
            primitive if let Some(collective) = primitive.as_collective() => {
                pairs(collective::jvp(builder, collective, &x, &dx))
            }
            Primitive::Host(host) => pairs(named::host_jvp(builder, host, &x, &dx)),
            primitive => {
                let y = builder.apply(primitive.clone(), &x);
                vec![(y, builder.during(Pass::Tangent, || rule(primitive, &x, y, &dx)))]
            }
        };
        if let Some(&(_, value)) = given.iter().find(|(var, _)| *var == step.outputs[0]) {
            results[0].0 = value;
        }
        results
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
        Primitive::Constant(_) | Primitive::Iota(_) => Tangent::ZERO,
        Primitive::Compare(_) | Primitive::Argsort => Tangent::ZERO,
        Primitive::Cast(dtype) if !dtype.is_float() => Tangent::ZERO,
        Primitive::Check(_) => dx[2],
        Primitive::Rotate { .. } => unreachable!("only the compiler rotates"),
        Primitive::Unary(op) => elementwise::unary(*op, x[0], y, dx[0]),
        Primitive::Binary(op) => elementwise::binary(*op, [x[0], x[1]], y, [dx[0], dx[1]]),
        Primitive::Select => Tangent::select(x[0], dx[1], dx[2]),
        &Primitive::Cast(dtype) => dx[0].each(|dx| dx.cast(dtype)),
        Primitive::Reshape(_)
        | Primitive::Broadcast(_)
        | Primitive::Permute(_)
        | Primitive::Slice(_) => dx[0].view(|dx| builder.apply(primitive.clone(), &[dx])),
        Primitive::Reduce(Reduction::Sum, _) | Primitive::Gather(_) | Primitive::Scatter(..) => {
            dx[0].map(|dx| builder.apply(primitive.clone(), &[&[dx], &x[1..]].concat()))
        }
        // The first extreme element is found by its position, so nothing is counted in floats.
        Primitive::Reduce(_, axes) => {
            let (x, last) = (x[0].merge_last(axes), y.rank());
            let first = (x.equal(y.insert_axis(last)) | x.is_nan()).first_true(last);
            let chosen = x.positions(last).equal(first.insert_axis(last));
            Tangent::select(chosen, dx[0].map(|dx| dx.merge_last(axes)), Tangent::ZERO)
                .map(|dx| dx.sum(&[last]))
        }
        &Primitive::Solve(solve) => linalg::solve(solve, x[0], y, [dx[0], dx[1]]),
        Primitive::Decomposition(_) => unreachable!("the named call around it has the rule"),
        Primitive::Concat { axis } => {
            let parts: Vec<_> =
                dx.iter().zip(x).map(|(dx, x)| dx.dense(builder, &x.ty())).collect();
            Value::concat(&parts, *axis).into()
        }
        &Primitive::Update(indexing, combine) => {
            let [array, updates] = [0, 1].map(|i| dx[i].dense(builder, &x[i].ty()));
            array.update(indexing, combine, updates, x[2]).into()
        }
        Primitive::MatMul { .. } => dx[0].matmul(x[1]) + dx[1].matmul_by(x[0]),
        Primitive::StopGradient { .. }
        | Primitive::Mark(_)
        | Primitive::Fourier(_)
        | Primitive::Scan(_)
        | Primitive::Associative(_)
        | Primitive::Recurrence(_)
        | Primitive::Call(_)
        | Primitive::Named(_)
        | Primitive::Host(_) => unreachable!("`jvp` handles these"),
    }
}
