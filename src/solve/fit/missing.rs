//! Finding the residuals that a fit leaves out, as `y.is_nan().select(0.0, model − y)` does.
//!
//! Their numbers cannot tell them from data: `slope·0 − 0` is zero for every slope too, and is a
//! measurement. So the traced program is read, to see whether the zero was put in place of a residual.

use crate::error::Site;
use crate::hi::{Floats, numbers};
use crate::ir::{Binary, Builder, DType, Primitive, Reduction, Step, Unary, Value};
use crate::run::{Closure, apply};

#[derive(Clone, Copy)]
enum Term<'b> {
    /// A value that does not depend on the parameters.
    Data(Value<'b>),
    /// For a value that does, the mask of the elements that the data force to zero.
    Masked(Value<'b>),
}

impl<'b> Term<'b> {
    fn zeros(self) -> Value<'b> {
        match self {
            Self::Data(value) => value.cast(DType::F64).equal(0.0),
            Self::Masked(mask) => mask,
        }
    }

    fn data(&self) -> Option<Value<'b>> {
        if let Self::Data(value) = *self { Some(value) } else { None }
    }
}

/// Whether each result of the `residuals` is replaced by zero, or is given a weight of zero.
pub(super) fn left_out(residuals: &Closure, at: Site) -> Vec<bool> {
    let Closure { program, captured } = residuals;
    let masks = apply(captured, |builder, captured| {
        let unmasked =
            |var| Term::Masked(builder.scalar(DType::Bool, 0.0).broadcast(&program[var].shape));
        let parameters = &program.inputs[..program.inputs.len() - captured.len()];
        let mut inputs = Vec::from_iter(parameters.iter().copied().map(unmasked));
        inputs.extend(captured.iter().copied().map(Term::Data));
        let outputs = program.rewrite(builder, &inputs, |step, operands| {
            match operands.iter().map(Term::data).collect::<Option<Vec<_>>>() {
                Some(data) => builder
                    .push(step.primitive.clone(), &data)
                    .into_iter()
                    .map(Term::Data)
                    .collect(),
                None => match mask(builder, step, operands) {
                    Some(mask) => vec![Term::Masked(mask)],
                    None => step.outputs.iter().copied().map(unmasked).collect(),
                },
            }
        });
        outputs.into_iter().map(|term| term.zeros().cast(DType::F64)).collect()
    });
    numbers(&Floats(masks), at).concat().into_iter().map(|flag| flag != 0.0).collect()
}

/// The mask of a step that depends on the parameters. `None` if it does not keep zeros.
fn mask<'b>(builder: &'b Builder, step: &Step, operands: &[Term<'b>]) -> Option<Value<'b>> {
    use Term::{Data, Masked};
    let primitive = &step.primitive;
    Some(match (primitive, operands) {
        (Primitive::Select, &[Data(condition), then, otherwise]) => {
            condition.select(then.zeros(), otherwise.zeros())
        }
        (Primitive::Select, &[_, a, b])
        | (Primitive::Binary(Binary::Add | Binary::Sub), &[a @ Masked(_), b @ Masked(_)]) => {
            a.zeros() & b.zeros()
        }
        (Primitive::Binary(Binary::Mul), &[a, b]) => a.zeros() | b.zeros(),
        (Primitive::Binary(Binary::Div), &[a, Data(divisor)]) if divisor.dtype().is_float() => {
            a.zeros() | divisor.is_infinite()
        }
        (Primitive::Binary(Binary::Div), &[a, _])
        | (Primitive::Unary(Unary::Neg | Unary::Abs) | Primitive::Cast(_), &[a]) => a.zeros(),
        (Primitive::Reduce(Reduction::Sum, axes), &[a]) => !(!a.zeros()).any(axes),
        (Primitive::Gather(_), &[table, Data(indices)]) => {
            builder.apply(primitive.clone(), &[table.zeros(), indices])
        }
        _ if primitive.is_view() || matches!(primitive, Primitive::Concat { .. }) => {
            let masks = Vec::from_iter(operands.iter().map(|operand| operand.zeros()));
            builder.apply(primitive.clone(), &masks)
        }
        _ => return None,
    })
}
