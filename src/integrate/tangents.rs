//! Derivatives that a solver takes for its own use, of the steps that a closure builds.
//!
//! They are no result of the user's, so they have no guards and no exact form. Every zero in them absorbs an
//! infinite slope.

use super::bundle::{Bundle, Recording, record};
use super::vector::finite_or;
use crate::autodiff::{Mode, Tangent, batch, check_defined, jvp, transpose};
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
        let (derivative, operands) = self.derivative(&recording, 1);
        or_fail(check_defined(&derivative));
        let (stacks, shared) = operands.split_at(operands.len() - recording.captured.len());
        let tangents = batch(
            self.builder,
            &with_absorbing_zeros(&derivative, false),
            stacks,
            shared,
            self.count,
        );
        let tangents = recording.result.with(tangents);
        (recording.result, tangents)
    }

    /// The same for derivatives that only steer the solver. They have none of their own, and what has no
    /// forward rule adds nothing to them. Nor does an infinite slope, which would hide all else in its direction.
    ///
    /// With several `orders`, each stack is that many blocks of rows: the first derivatives along some curves, then the
    /// second, and so on.
    pub fn push_detached<S: Bundle<'b>>(&self, orders: usize, f: impl FnOnce() -> S) -> (S, S) {
        let recording = record(self.builder, &[], f);
        let (derivative, operands) = self.derivative(&recording, orders);
        let (derivative, operands) = (with_absorbing_zeros(&derivative, true), operands.detached());
        let (stacks, shared) = operands.split_at(operands.len() - recording.captured.len());
        let blocks = batch(self.builder, &derivative, stacks, shared, self.count / orders);
        let results = recording.program.outputs.len();
        let joined = |i: usize| {
            Value::concat(&Vec::from_iter(blocks[i..].iter().copied().step_by(results)), 0)
        };
        let tangents = recording.result.with((0..results).map(joined));
        (recording.result, tangents)
    }

    /// A program from the derivatives of each seed that is read, and the captured values, to the result's derivatives.
    /// Those of one order come together. Also returns its operands, with the derivatives stacked.
    fn derivative<S>(
        &self,
        recording: &Recording<'b, S>,
        orders: usize,
    ) -> (Program, Vec<Value<'b>>) {
        let Recording { program, captured, .. } = recording;
        let stack_of = |x: &Value| {
            let seed = self.seeds.iter().find(|(seed, _)| seed.var == x.var);
            seed.filter(|_| x.dtype().is_float()).map(|&(_, stack)| stack)
        };
        let moves = Vec::from_iter(captured.iter().map(|x| stack_of(x).is_some()));
        let (types, results) = (Value::types(captured), program.outputs.len());
        let tangents = kept(&types, &moves);

        // Along a curve, the tangent of each derivative is the next. Only the last program drops the values.
        let mut derivative = program.clone();
        for order in 1..=orders {
            let inputs = [vec![tangents.clone(); order].concat(), types.clone()].concat();
            derivative = self.builder.nested(&inputs, |builder, inputs| {
                let (dx, x) = inputs.split_at(inputs.len() - captured.len());
                let mut given = dx.iter().map(|&dx| Tangent::from(dx));
                let first = merged(&moves, &mut given, &vec![Tangent::ZERO; x.len()]);
                let point = [&dx[..dx.len() - tangents.len()], x].concat();
                let (y, dy) = jvp(
                    builder,
                    &derivative,
                    &point,
                    &Vec::from_iter(given.chain(first)),
                    Mode::Forward,
                );
                let values = y[..if order < orders { results } else { 0 }].iter().copied();
                values.chain(dy.iter().zip(&y).map(|(dy, y)| dy.dense(builder, &y.ty()))).collect()
            });
        }
        let rows = self.count / orders;
        let block = |order| {
            captured
                .iter()
                .filter_map(stack_of)
                .map(move |stack| stack.narrow(0, order * rows, rows))
        };
        (derivative, (0..orders).flat_map(block).chain(captured.iter().copied()).collect())
    }
}

/// The pullback of a `cotangent` of the result of `f`, to some variables that it reads. It only steers the solver, and
/// is `None` if `f` has no reverse derivative.
pub(super) fn pull_detached<'b>(
    builder: &'b Builder,
    variables: &[Value<'b>],
    cotangent: &[Value<'b>],
    f: impl FnOnce() -> Vec<Value<'b>>,
) -> Option<Vec<Value<'b>>> {
    let Recording { program, captured, .. } = record(builder, variables, f);
    let (count, point) = (variables.len(), [variables, &captured].concat());
    let linear = builder.nested(&Value::types(&[variables, &point].concat()), |builder, inputs| {
        let (dx, x) = inputs.split_at(count);
        let mut dx = Vec::from_iter(dx.iter().map(|&dx| Tangent::from(dx)));
        dx.resize(x.len(), Tangent::ZERO);
        let (y, dy) = jvp(builder, &program, x, &dx, Mode::Reverse);
        dy.iter().zip(y).map(|(dy, y)| dy.dense(builder, &y.ty())).collect()
    });
    check_defined(&linear).ok()?;
    let operands = [cotangent, &point].concat().detached();
    let pullback = builder.nested(&Value::types(&operands), |builder, inputs| {
        let (cotangent, x) = inputs.split_at(cotangent.len());
        let known =
            Vec::from_iter(vec![None; count].into_iter().chain(x.iter().copied().map(Some)));
        let cotangent = Vec::from_iter(cotangent.iter().map(|&g| Tangent::from(g)));
        let (_, shares) = transpose(builder, &linear, &known, &cotangent);
        shares.iter().zip(&x[..count]).map(|(share, x)| share.dense(builder, &x.ty())).collect()
    });
    Some(with_absorbing_zeros(&pullback, true).inline(builder, &operands))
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
