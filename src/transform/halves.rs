//! A derivative in two programs: one that computes the values, and one that is linear in a step.
//!
//! The first stores *residuals* for the second. Which zeros among them are strong is not stored. The
//! second computes that again from the function's inputs, and only once a NaN has appeared.

use crate::ir::{Custom, Mark, Named, Primitive, Program, Role, kept};
use std::sync::Arc;

pub(super) struct Halves {
    /// From the captured values, to the function's `outputs` and the residuals.
    values: Program,
    /// From the `steps` and the residuals, to the change.
    linear: Program,
    steps: usize,
    outputs: usize,
    /// For each residual. One that only tells about strong zeros is not stored.
    is_stored: Vec<bool>,
}

impl Halves {
    /// `derivative` takes the inputs that `is_step` flags first, and gives the function's `outputs` first.
    pub fn new(derivative: &Program, is_step: &[bool], outputs: usize) -> Self {
        let (values, linear) = derivative.partition(is_step, outputs);
        let steps = is_step.iter().filter(|&&flag| flag).count();
        let mut is_read = vec![values.communicates(); linear.types.len()];
        linear.outputs.iter().for_each(|var| is_read[var.index()] = true);
        for step in linear.steps.iter().rev() {
            if step.outputs.iter().any(|var| is_read[var.index()]) {
                step.sources().iter().for_each(|var| is_read[var.index()] = true);
            }
        }
        let is_stored = linear.inputs[steps..].iter().map(|var| is_read[var.index()]).collect();
        Self { values, linear, steps, outputs, is_stored }
    }

    /// The number of stored residuals.
    pub fn stored(&self) -> usize {
        self.is_stored.iter().filter(|&&flag| flag).count()
    }

    /// From the captured values, to the function's outputs and the stored residuals.
    pub fn values(&self) -> Program {
        let Program { types, inputs, steps, outputs, .. } = &self.values;
        let (own, residuals) = outputs.split_at(self.outputs);
        Program::extract(types, inputs, steps, &[own, &kept(residuals, &self.is_stored)].concat())
    }

    /// From a step, the stored residuals and the captured values, to the change.
    ///
    /// A function that communicates cannot run again, so all that it computed counts as active.
    pub fn linear(self) -> Program {
        let Self { values, linear, steps, outputs, is_stored } = self;
        let own = linear.types_of(&linear.inputs);
        let (stored, captured) = (kept(&own[steps..], &is_stored), values.types_of(&values.inputs));
        Program::build(&[&own[..steps], &stored, &captured].concat(), |builder, inputs| {
            let (step, rest) = inputs.split_at(steps);
            let (stored, captured) = rest.split_at(stored.len());
            let mut operands = step.to_vec();
            if values.communicates() {
                let residuals = stored.iter().zip(&values.outputs[outputs..]);
                operands.extend(residuals.map(|(&x, var)| match values.inputs.contains(var) {
                    true => x,
                    false => x.active(),
                }));
            } else {
                let role = Role::Custom(Arc::new(Custom::new("residuals", captured.len())));
                let twins = builder.push(Primitive::Named(Named::new(role, values)), captured);
                let mut stored = stored.iter();
                operands.extend(twins[outputs..].iter().zip(is_stored).map(
                    |(&twin, is_stored)| {
                        let residual = is_stored.then(|| stored.next()).flatten();
                        residual.map_or(twin, |x| x.mark(Mark::Residual, &[twin]))
                    },
                ));
            }
            linear.inline(builder, &operands)
        })
    }
}
