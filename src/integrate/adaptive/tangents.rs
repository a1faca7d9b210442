//! Derivatives that a solver takes for its own use, of the steps that a closure builds.
//!
//! They are no result of the user's, so they have no guards and no exact form. Every zero in them absorbs an
//! infinite slope.

use super::bundle::{Bundle, Recording, record};
use super::vector::finite_or;
use crate::autodiff::{Mode, Tangent, batch, check_defined, jvp};
use crate::error::or_fail;
use crate::ir::{Binary, Builder, Pass, Primitive, Program, Solve, Unary, Value, kept, merged};
use std::sync::Arc;

/// Variables, each with a stack of `count` tangents.
pub(super) struct Directions<'b> {
    pub builder: &'b Builder,
    pub count: usize,
    pub seeds: Vec<(Value<'b>, Value<'b>)>,
}

impl<'b> Directions<'b> {
    /// The result of `f`, and a stack of its derivatives along each direction. Both can be differentiated.
    ///
    /// `f` must compute from the seeds' variables themselves: any other value that it captures is a constant.
    pub fn push<S: Bundle<'b>>(&self, f: impl FnOnce() -> S) -> (S, S) {
        let recording = record(self.builder, &[], f);
        let (derivative, operands) = self.derivative(&recording);
        or_fail(check_defined(&derivative));
        let tangents = self.stacked(&derivative, &operands, recording.captured.len(), false);
        let tangents = recording.result.with(tangents);
        (recording.result, tangents)
    }

    /// The same for derivatives that only steer the solver. They have none of their own, and what has no
    /// forward rule adds nothing to them. Nor does an infinite slope, which would hide all else in its direction.
    pub fn push_detached<S: Bundle<'b>>(&self, f: impl FnOnce() -> S) -> (S, S) {
        let recording = record(self.builder, &[], f);
        let (derivative, operands) = self.derivative(&recording);
        let tangents =
            self.stacked(&derivative, &operands.detached(), recording.captured.len(), true);
        let tangents = recording.result.with(tangents);
        (recording.result, tangents)
    }

    /// A program from one tangent of each seed that is read, and the captured values, to the result's tangents.
    /// Also returns its operands, with the tangents stacked.
    fn derivative<S>(&self, recording: &Recording<'b, S>) -> (Program, Vec<Value<'b>>) {
        let Recording { program, captured, .. } = recording;
        let stack_of = |x: &Value| {
            let seed = self.seeds.iter().find(|(seed, _)| seed.var == x.var);
            seed.filter(|_| x.dtype().is_float()).map(|&(_, stack)| stack)
        };
        let moves = Vec::from_iter(captured.iter().map(|x| stack_of(x).is_some()));
        let types = Value::types(captured);
        let inputs = [kept(&types, &moves), types].concat();
        let derivative = self.builder.nested(&inputs, |builder, inputs| {
            let (dx, x) = inputs.split_at(inputs.len() - captured.len());
            let zeros = vec![Tangent::ZERO; x.len()];
            let dx = merged(&moves, &mut dx.iter().map(|&dx| dx.into()), &zeros);
            let (y, dy) = jvp(builder, program, x, &dx, Mode::Forward);
            dy.iter().zip(y).map(|(dy, y)| dy.dense(builder, &y.ty())).collect()
        });
        (derivative, captured.iter().filter_map(stack_of).chain(captured.iter().copied()).collect())
    }

    fn stacked(
        &self,
        derivative: &Program,
        x: &[Value<'b>],
        shared: usize,
        skips_poles: bool,
    ) -> Vec<Value<'b>> {
        let (stacks, shared) = x.split_at(x.len() - shared);
        batch(
            self.builder,
            &with_absorbing_zeros(derivative, skips_poles),
            stacks,
            shared,
            self.count,
        )
    }
}

/// The derivative of `f` at the scalar `at`. It has no derivative of its own.
pub(super) fn slope_at<'b, S: Bundle<'b>>(at: Value<'b>, f: impl FnOnce(Value<'b>) -> S) -> S {
    let at = at.detached();
    let seeds = vec![(at, at.full_like(1.0).insert_axis(0))];
    let (_, slopes) = Directions { builder: at.builder, count: 1, seeds }.push(|| f(at));
    slopes.each(&mut |stack| stack.row(0)).detached()
}

/// Replaces each chain product by a plain one, or by an absorbing one if its slope may be infinite where the
/// function is finite. Such a slope comes from a quotient, a power or a logarithm in a derivative's rule.
///
/// If it `skips_poles`, such a product is zero where it would not be finite.
fn with_absorbing_zeros(program: &Program, skips_poles: bool) -> Program {
    let rewritten = Program::build(&program.types_of(&program.inputs), |builder, inputs| {
        let inputs = Vec::from_iter(inputs.iter().map(|&x| (x, false)));
        let outputs = program.rewrite(builder, &inputs, |step, operands| {
            let (x, is_unbounded): (Vec<_>, Vec<_>) = operands.iter().copied().unzip();
            let product = |op| {
                let y = x[0].binary(op, x[1]);
                let may_be_pole = skips_poles && op != Binary::Mul;
                vec![(if may_be_pole { finite_or(y, y.full_like(0.0)) } else { y }, false)]
            };
            let mut primitive = match step.primitive {
                Primitive::Mark(_) => return vec![operands[0]],
                Primitive::Binary(Binary::ChainDiv) => return product(Binary::DivAbsorbing),
                Primitive::Binary(Binary::ChainMul) if is_unbounded[1] => {
                    return product(Binary::MulAbsorbing);
                }
                Primitive::Binary(Binary::ChainMul) => return product(Binary::Mul),
                Primitive::MatMul { .. } => Primitive::MatMul { absorbing: false },
                Primitive::Solve(solve) => Primitive::Solve(Solve { absorbing: false, ..solve }),
                ref other => other.clone(),
            };
            for inner in primitive.programs_mut() {
                *inner = Arc::new(with_absorbing_zeros(inner, skips_poles));
            }
            let has_pole = matches!(
                primitive,
                Primitive::Binary(Binary::Div | Binary::Pow) | Primitive::Unary(Unary::Log)
            );
            let is_unbounded =
                step.source.pass != Pass::Value && (has_pole || is_unbounded.contains(&true));
            builder.push(primitive, &x).into_iter().map(|y| (y, is_unbounded)).collect()
        });
        outputs.into_iter().map(|(y, _)| y).collect()
    });
    rewritten.pruned()
}
