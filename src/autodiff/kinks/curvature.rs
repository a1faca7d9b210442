//! Finds each `abs` that has something curved before it or after it, as in `|x²|` and `cos |x|`.
//!
//! Where all the steps around an `abs` are piecewise linear, its higher derivatives are 0 on both sides of
//! the kink, and so at it. The others get a [`Mark::Curved`].

use super::differentiated_programs;
use crate::ir::{Binary, Mark, Primitive, Program, Step, Unary};
use std::sync::Arc;

/// How a value depends on what is differentiated.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Dependence {
    Constant,
    PiecewiseLinear,
    Curved,
}

use Dependence::{Constant, Curved, PiecewiseLinear};

/// For a program that is differentiated by its first `count` inputs.
pub(super) fn marked(program: &Program, count: usize) -> Program {
    let inputs =
        (0..program.inputs.len()).map(|i| if i < count { PiecewiseLinear } else { Constant });
    mark(program, &Vec::from_iter(inputs), &vec![false; program.outputs.len()])
}

/// `is_bent` says of each output whether something curved is computed from it.
fn mark(program: &Program, inputs: &[Dependence], is_bent: &[bool]) -> Program {
    let (dependence, bent) = analyse(program, inputs, is_bent);
    Program::build(&program.types_of(&program.inputs), |builder, values| {
        program.rewrite(builder, values, |step, x| {
            let operands = Vec::from_iter(step.inputs.iter().map(|var| dependence[var.index()]));
            let results = Vec::from_iter(step.outputs.iter().map(|var| bent[var.index()]));
            if operands.iter().all(|&operand| operand == Constant) {
                return builder.push(step.primitive.clone(), x);
            }
            if is_abs(&step.primitive) && (operands[0] == Curved || results[0]) {
                return vec![x[0].mark(Mark::Curved, &[]).abs()];
            }
            let (mut primitive, carries) = (step.primitive.clone(), carries(&step.primitive));
            let is_linear = is_piecewise_linear(step, &operands);
            for inner in differentiated_programs(&mut primitive) {
                if !inner.contains(&is_abs) {
                    continue;
                }
                let mut inputs = arguments(inner, carries, &operands);
                // What one step of a loop computes, the next may bend, or find already curved.
                let mut is_bent = results[..inner.outputs.len()].to_vec();
                if carries > 0 {
                    let is_any_bent = results.contains(&true);
                    is_bent.fill(is_any_bent);
                    let (inside, bent_inside) = analyse(inner, &inputs, &is_bent);
                    let bends = inner.inputs[..carries].iter().any(|var| bent_inside[var.index()]);
                    is_bent[..carries].fill(is_any_bent || bends);
                    let curves =
                        inner.outputs[..carries].iter().any(|var| inside[var.index()] == Curved);
                    if curves && !is_linear {
                        inputs[..carries].fill(Curved);
                    }
                }
                *inner = Arc::new(mark(inner, &inputs, &is_bent));
            }
            builder.push(primitive, x)
        })
    })
}

/// For each variable, its dependence, and whether something curved is computed from it.
fn analyse(
    program: &Program,
    inputs: &[Dependence],
    is_bent: &[bool],
) -> (Vec<Dependence>, Vec<bool>) {
    let mut dependence = vec![Constant; program.types.len()];
    program.inputs.iter().zip(inputs).for_each(|(var, &input)| dependence[var.index()] = input);
    let mut bends = Vec::new();
    for step in &program.steps {
        let operands = Vec::from_iter(step.inputs.iter().map(|var| dependence[var.index()]));
        let most = operands.iter().copied().max().filter(|_| !is_flat(&step.primitive));
        let most = most.unwrap_or(Constant);
        let is_curved = most != Constant && !is_piecewise_linear(step, &operands);
        for var in step.outputs.iter().filter(|&&var| program[var].dtype.is_float()) {
            dependence[var.index()] = if is_curved { Curved } else { most };
        }
        bends.push(is_curved);
    }
    let mut bent = vec![false; program.types.len()];
    program.outputs.iter().zip(is_bent).for_each(|(var, &flag)| bent[var.index()] |= flag);
    for (step, bends) in program.steps.iter().zip(bends).rev() {
        let mut moving = step.outputs.iter().filter(|var| dependence[var.index()] != Constant);
        if moving.any(|var| bends || bent[var.index()]) {
            step.inputs.iter().for_each(|var| bent[var.index()] = true);
        }
    }
    (dependence, bent)
}

fn is_abs(primitive: &Primitive) -> bool {
    *primitive == Primitive::Unary(Unary::Abs)
}

/// Whether its derivative is zero everywhere.
fn is_flat(primitive: &Primitive) -> bool {
    use Unary::{Exponent, Floor, Pow2, Round, Sign};
    matches!(
        primitive,
        Primitive::StopGradient { .. } | Primitive::Unary(Sign | Floor | Round | Exponent | Pow2)
    )
}

fn carries(primitive: &Primitive) -> usize {
    match primitive {
        Primitive::Scan(scan) => scan.carries,
        Primitive::Associative(associative) => associative.0.carries,
        _ => 0,
    }
}

/// The inputs of a nested program, from the operands of its step. Any operand may reach a carry.
fn arguments(inner: &Program, carries: usize, operands: &[Dependence]) -> Vec<Dependence> {
    let mut inputs = operands[operands.len() - inner.inputs.len()..].to_vec();
    inputs[..carries].fill(operands.iter().copied().max().unwrap_or(Constant));
    inputs
}

fn is_piecewise_linear(step: &Step, x: &[Dependence]) -> bool {
    use Binary::*;
    match &step.primitive {
        Primitive::Unary(op) => matches!(op, Unary::Neg | Unary::Abs),
        Primitive::Binary(Add | Sub | Gap | Maximum | Minimum) => true,
        Primitive::Binary(Mul | ChainMul | MulAbsorbing) | Primitive::MatMul { .. } => {
            x.contains(&Constant)
        }
        Primitive::Binary(Div | ChainDiv | DivAbsorbing | Fmod) => x[1] == Constant,
        Primitive::Binary(_) => false,
        Primitive::Solve(_) => x[0] == Constant,
        Primitive::Recurrence(linear) => linear.split(x).1.iter().all(|&slope| slope == Constant),
        Primitive::Host(_) => step.primitive.as_collective().is_some(),
        other => other.programs().iter().all(|inner| {
            let straight = Vec::from_iter(x.iter().map(|&operand| operand.min(PiecewiseLinear)));
            let (inside, _) = analyse(inner, &arguments(inner, carries(other), &straight), &[]);
            inner.outputs.iter().all(|var| inside[var.index()] != Curved)
        }),
    }
}
