//! Finding the residuals that a fit leaves out, as `y.is_nan().select(0.0, model − y)` does.
//!
//! Their numbers cannot tell them from data: `slope·0 − 0` is zero for every slope too, and is a
//! measurement. So the traced program is read, to see whether the zero was put in place of a residual.

use crate::error::Site;
use crate::hi::Floats;
use crate::ir::{Binary, Builder, DType, Primitive, Program, Reduction, Step, Unary, Value, Var};
use crate::run::{Closure, Leaf, apply};
use crate::solve::peers::Peers;
use crate::solve::space::flat;
use crate::solve::staged::types_of;

#[derive(Clone, Copy)]
enum Term<'b> {
    /// A value that does not depend on the parameters.
    Data(Value<'b>),
    /// A value that does.
    Varying(Forced<'b>),
}

/// The masks of the elements that the data force to one of two values, whatever the parameters are:
/// to zero and to NaN for a number, or to false and to true for a condition.
type Forced<'b> = [Value<'b>; 2];

impl<'b> Term<'b> {
    fn forced(self) -> Forced<'b> {
        match self {
            Self::Data(condition) if condition.dtype() == DType::Bool => [!condition, condition],
            Self::Data(number) => [number.equal(0.0), number.is_nan()],
            Self::Varying(forced) => forced,
        }
    }

    fn data(&self) -> Option<Value<'b>> {
        if let Self::Data(value) = *self { Some(value) } else { None }
    }
}

/// For each array of the `residuals`, 0 where one is left out and 1 elsewhere. `None` if all are known to be
/// present. `values` computes them at the start.
pub(super) fn present(
    residuals: &Closure,
    values: &dyn Fn() -> Vec<Leaf>,
    at: Site,
    peers: &dyn Peers,
) -> Option<Vec<Leaf>> {
    let masks = left_out(residuals);
    let may_mask = |masks: &Vec<Leaf>| {
        masks.iter().any(Leaf::is_traced) || flat(&Floats(masks.clone()), at).contains(&1.0)
    };
    // The residuals may exchange numbers with other ranks, so all compute them or none does.
    let values = peers.any(masks.as_ref().is_some_and(may_mask)).then(values)?;
    Some(apply(masks?.iter().chain(&values), |_, all| {
        let flags = all.iter().zip(&all[values.len()..]);
        flags
            .map(|(&is_masked, value)| (!(is_masked & value.equal(0.0))).cast(value.dtype()))
            .collect()
    }))
}

/// Whether each result of the `residuals` is replaced by zero, or is given a weight of zero. `None` if no data
/// could make that so.
fn left_out(Closure { program, captured }: &Closure) -> Option<Vec<Leaf>> {
    let mut is_possible = false;
    let masks = Program::build(&types_of(captured), |builder, captured| {
        let nowhere = |var: Var| builder.scalar(DType::Bool, 0.0).broadcast(&program[var].shape);
        let unforced = |var| Term::Varying([nowhere(var); 2]);
        let parameters = &program.inputs[..program.inputs.len() - captured.len()];
        let mut inputs = Vec::from_iter(parameters.iter().copied().map(unforced));
        inputs.extend(captured.iter().copied().map(Term::Data));
        let outputs = program.rewrite(builder, &inputs, |step, operands| {
            match operands.iter().map(Term::data).collect::<Option<Vec<_>>>() {
                Some(data) => builder
                    .push(step.primitive.clone(), &data)
                    .into_iter()
                    .map(Term::Data)
                    .collect(),
                None => match forced(builder, program, step, operands, nowhere(step.inputs[0])) {
                    Some(forced) => vec![Term::Varying(forced)],
                    None => step.outputs.iter().copied().map(unforced).collect(),
                },
            }
        });
        let masks = Vec::from_iter(outputs.into_iter().map(|term| term.forced()[0]));
        is_possible = masks.iter().any(|mask| !mask.literal().is_some_and(|flag| flag.is(0.0)));
        masks
    });
    is_possible
        .then(|| apply(captured, |builder, captured| masks.pruned().inline(builder, captured)))
}

/// What is forced in the result of a step that depends on the parameters, if anything is. `nowhere` is an
/// empty mask for its first operand.
fn forced<'b>(
    builder: &'b Builder,
    program: &Program,
    step: &Step,
    operands: &[Term<'b>],
    nowhere: Value<'b>,
) -> Option<Forced<'b>> {
    let primitive = &step.primitive;
    let is_condition = program[step.inputs[0]].dtype == DType::Bool;
    let masks = Vec::from_iter(operands.iter().map(|operand| operand.forced()));
    Some(match (primitive, &masks[..]) {
        (Primitive::Select, &[[no, yes], then, otherwise]) => {
            [0, 1].map(|k| yes.select(then[k], no.select(otherwise[k], then[k] & otherwise[k])))
        }
        (Primitive::Unary(Unary::Not), &[[no, yes]]) if is_condition => [yes, no],
        (Primitive::Gather(_), &[table, _]) => {
            let indices = operands[1].data()?;
            table.map(|mask| builder.apply(primitive.clone(), &[mask, indices]))
        }
        _ if primitive.is_view() || matches!(primitive, Primitive::Concat { .. }) => {
            [0, 1].map(|k| {
                builder
                    .apply(primitive.clone(), &Vec::from_iter(masks.iter().map(|forced| forced[k])))
            })
        }
        _ if is_condition => return None,
        (Primitive::Compare(_), &[[_, a], [_, b]]) => [a | b, nowhere],
        (Primitive::Binary(operation), &[[a, a_is_nan], [b, b_is_nan]]) => {
            let zero = match (operation, operands[0].data(), operands[1].data()) {
                (Binary::Mul, ..) => a | b,
                (Binary::Div, _, Some(divisor)) if divisor.dtype().is_float() => {
                    a | divisor.is_infinite()
                }
                (Binary::Div, ..) => a,
                (Binary::Add | Binary::Sub, None, None) => a & b,
                // A zero that is compared with the model is a measurement.
                (Binary::Add | Binary::Sub, ..) => nowhere,
                _ => return None,
            };
            [zero, a_is_nan | b_is_nan]
        }
        (Primitive::Unary(Unary::Neg | Unary::Abs), &[same]) => same,
        (Primitive::Cast(dtype), &[same]) if dtype.is_float() => same,
        (Primitive::Unary(_), &[[_, nan]]) => [nowhere, nan],
        (Primitive::Reduce(Reduction::Sum, axes), &[[zero, nan]]) => {
            [!(!zero).any(axes), nan.any(axes)]
        }
        _ => return None,
    })
}
