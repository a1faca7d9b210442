//! Whether a user's rule is linear, judged from its steps alone.

use crate::ir::{
    Associative, Binary, Linalg, Named, Primitive, Program, Reduction, Role, Scan, Step, Unary,
};
use std::convert::Infallible;

/// How a value depends on the inputs in question.
#[derive(Clone, Copy, PartialEq)]
enum Degree {
    Zero,
    Constant,
    Linear,
    Other,
}

use Degree::{Constant, Linear, Other, Zero};

/// Whether every output is linear in the flagged inputs.
pub(super) fn is_linear(program: &Program, linear: &[bool]) -> bool {
    let inputs = linear.iter().map(|&linear| if linear { Linear } else { Constant });
    degrees(program, &inputs.collect::<Vec<_>>()).iter().all(|y| matches!(y, Zero | Linear))
}

fn degrees(program: &Program, inputs: &[Degree]) -> Vec<Degree> {
    let Ok(outputs) = program.try_interpret(inputs, |step, x| Ok::<_, Infallible>(rule(step, x)));
    outputs
}

fn rule(step: &Step, x: &[Degree]) -> Vec<Degree> {
    let result = match &step.primitive {
        Primitive::Constant(literal) if literal.value() == 0.0 => Zero,
        Primitive::Cast(dtype) if dtype.is_float() => x[0],
        Primitive::Mark(_) => x[0],
        view if view.is_view() => x[0],
        Primitive::Unary(Unary::Neg)
        | Primitive::Binary(Binary::Add | Binary::Sub)
        | Primitive::Reduce(Reduction::Sum, _)
        | Primitive::Fourier(_)
        | Primitive::Concat { .. } => sum(x),
        Primitive::Binary(Binary::Mul | Binary::ChainMul | Binary::MulAbsorbing)
        | Primitive::Named(Named { role: Role::Correlation(_), .. })
        | Primitive::MatMul { .. } => {
            if is_fixed(&x[..1]) && x[1] != Constant {
                given(&x[..1], x[1])
            } else {
                given(&x[1..], x[0])
            }
        }
        Primitive::Binary(Binary::Div | Binary::ChainDiv | Binary::DivAbsorbing)
        | Primitive::Gather(_)
        | Primitive::Scatter(..) => given(&x[1..], x[0]),
        Primitive::Select | Primitive::Solve(_) => given(&x[..1], sum(&x[1..])),
        Primitive::Named(Named { role: Role::Linalg(Linalg::FactoredSolve), .. }) => {
            given(&[&x[..1], &x[2..]].concat(), x[1])
        }
        Primitive::Update(..) => given(&x[2..], sum(&x[..2])),
        Primitive::Check(_) => given(&x[..2], x[2]),
        Primitive::Recurrence(recurrence) => {
            let (state, slopes, terms) = recurrence.split(x);
            given(slopes, sum(&[state, terms].concat()))
        }
        Primitive::Named(Named { role: Role::Deferred(deferred), .. }) => {
            given(&x[..deferred.known], sum(&x[deferred.known..]))
        }
        Primitive::Scan(scan) => return settled(scan, x),
        Primitive::Associative(Associative(scan)) => return settled(scan, x).repeat(2),
        Primitive::Call(call) => {
            let (predicate, arguments) = call.split(x);
            let branches: Vec<_> = call.branches.iter().map(|b| degrees(b, arguments)).collect();
            let result = |i| sum(&branches.iter().map(|y| y[i]).collect::<Vec<_>>());
            return (0..step.outputs.len()).map(|i| given(predicate, result(i))).collect();
        }
        _ => given(x, Constant),
    };
    vec![result; step.outputs.len()]
}

/// The results of a loop, once its carries are what any number of steps may make them.
fn settled(scan: &Scan, operands: &[Degree]) -> Vec<Degree> {
    let (n, mut inputs) = (scan.carries, operands.to_vec());
    loop {
        let mut results = degrees(&scan.body, &inputs);
        (0..n).for_each(|i| results[i] = sum(&[inputs[i], results[i]]));
        if results[..n] == inputs[..n] {
            let flag = &inputs[..usize::from(scan.sweep.conditional)];
            return results.into_iter().map(|result| given(flag, result)).collect();
        }
        inputs[..n].copy_from_slice(&results[..n]);
    }
}

fn sum(terms: &[Degree]) -> Degree {
    let terms = terms.iter().copied().filter(|&term| term != Zero);
    terms.reduce(|a, b| if a == b { a } else { Other }).unwrap_or(Zero)
}

/// `result`, as long as the `others` do not vary.
fn given(others: &[Degree], result: Degree) -> Degree {
    if is_fixed(others) { result } else { Other }
}

fn is_fixed(values: &[Degree]) -> bool {
    values.iter().all(|x| matches!(x, Zero | Constant))
}
