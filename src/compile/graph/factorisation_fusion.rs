//! Runs a factorisation of small matrices in one kernel, with its scaling, its loops and its checks:
//!
//! ```text
//! factor(a)   →   (for the only row r of [a]: factor(r))[0]
//! ```
//!
//! That is a mapped loop of one step. Its body mixes nothing along the batch, so the matrices become its
//! lanes, and each is held in registers. If that does not fit a kernel, `expansion` undoes the loop.

use crate::compile::{Target, Threshold};
use crate::ir::{Builder, Composite, Linalg, Loop, Named, Primitive, Program, Role, Step};
use crate::ir::{Sweep, System, Value, Var};

/// No side of a matrix or of a right side may be longer than this.
const LONGEST_SIDE: Threshold = Threshold { usual: 8, small: 4 };

pub(crate) fn fuse_factorisations(program: &Program, _: &Target) -> Option<Program> {
    has_small_factorisation(program).then(|| {
        Program::build(&program.types_of(&program.inputs), |builder, inputs| {
            rewrite(builder, program, inputs)
        })
    })
}

/// It looks into named calls, but not into loops, which have kernels of their own.
fn has_small_factorisation(program: &Program) -> bool {
    program.steps.iter().any(|step| {
        is_small_factorisation(program, step)
            || matches!(&step.primitive, Primitive::Named(named) if has_small_factorisation(&named.body))
    })
}

fn is_small_factorisation(program: &Program, step: &Step) -> bool {
    let matrices = match &step.primitive {
        Primitive::Named(Named { role: Role::Linalg(function), .. }) => match function {
            Linalg::Lu | Linalg::Cholesky | Linalg::Qr | Linalg::Eigh | Linalg::Svd => 1,
            Linalg::FactoredSolve => 2,
            _ => return false,
        },
        Primitive::Named(Named {
            role: Role::Composite(Composite::Det | Composite::Slogdet, _),
            ..
        }) => 1,
        Primitive::Solve(solve) if matches!(solve.system, System::General { .. }) => 2,
        _ => return false,
    };
    program.types_of(&step.inputs[..matrices]).iter().all(|ty| {
        ty.len() > 0 && ty.shape.iter().rev().take(2).all(|&side| side <= LONGEST_SIDE.get())
    })
}

fn rewrite<'b>(builder: &'b Builder, program: &Program, inputs: &[Value<'b>]) -> Vec<Value<'b>> {
    let is_variable = program.dependents(&vec![true; inputs.len()]);
    program.rewrite(builder, inputs, |step, operands| match &step.primitive {
        primitive if is_small_factorisation(program, step) => {
            let streams = &Vec::from_iter(operands.iter().map(|operand| operand.insert_axis(0)));
            let rows = Loop { carries: &[], streams, captured: &[] };
            let results = builder.scan(Sweep::mapped(1), rows, |builder, row| {
                let mut operands = row.streams.to_vec();
                for (operand, &var) in operands.iter_mut().zip(&step.inputs).skip(1) {
                    if let Some(recipe) = generator(program, &is_variable, var) {
                        *operand = recipe.inline(builder, &[])[0];
                    }
                }
                builder.push(primitive.clone(), &operands)
            });
            results.iter().map(|result| result.remove_axis(0)).collect()
        }
        Primitive::Named(named) => rewrite(builder, &named.body, operands),
        primitive => builder.push(primitive.clone(), operands),
    })
}

/// The steps that make `var` from nothing, as for the identity of an inverse, if a kernel can repeat them.
fn generator(program: &Program, is_variable: &[bool], var: Var) -> Option<Program> {
    if is_variable[var.index()] {
        return None;
    }
    let steps =
        program.steps.iter().filter(|step| !step.inputs.iter().any(|x| is_variable[x.index()]));
    let recipe = Program::extract(&program.types, &[], steps, &[var]).pruned();
    let is_scalar = |own: &Primitive| own.is_generated() || own.is_view() || own.is_elementwise();
    (!recipe.contains(&|primitive| !is_scalar(primitive))).then_some(recipe)
}
