//! Tracing a NaN back to the step that made it.
//!
//! Each NaN carries the number of its origin in its payload, wherever it is moved. So a NaN that a
//! `select` discards is never reported, and one that reaches a result names its own step.

use super::Tensor;
use super::element::Word;
use crate::error::{Error, Result, checked, scoped};
use crate::ir::{Pass, Program, Step, Var};
use std::cell::Cell;

/// The origin of a NaN that was in an input. Those of steps count from 1, and 0 is none yet.
const GIVEN: u32 = u32::MAX;

thread_local! {
    static FINDING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `f`, and reports the line that made the first NaN to reach a result, in a value or in a
/// derivative. Other errors are returned as by [`checked`].
///
/// Everything runs on the reference back end, whatever the device, so it is slow. A NaN that was
/// already in the data is not reported, nor is one that a transform's function discards.
///
/// ```
/// use covector::{Array, find_nan, grad};
///
/// let slope = || grad(|x: &Array| x.sqrt().cos(), &Array::scalar(0.0));
/// let message = find_nan(slope).unwrap_err().to_string();
/// assert!(message.starts_with("`mul` first made a NaN, in the backward pass, from -0 and inf"));
/// ```
pub fn find_nan<T>(f: impl FnOnce() -> T) -> Result<T> {
    scoped(&FINDING, true, || checked(f))
}

pub(crate) fn is_finding_nan() -> bool {
    FINDING.get()
}

/// The error for each origin, in the order in which they arose.
#[derive(Default)]
pub(super) struct Origins(Vec<Error>);

impl Word {
    /// `None` unless it is a NaN.
    fn origin(self) -> Option<u32> {
        self.float().is_nan().then_some(self.0 as u32)
    }

    fn nan_from(origin: u32) -> Self {
        Self(f64::NAN.to_bits() | u64::from(origin))
    }

    /// A float from outside the program.
    pub fn given(self) -> Self {
        self.origin().map_or(self, |_| Self::nan_from(GIVEN))
    }
}

impl Origins {
    /// Gives an origin to each NaN in the `result` of a step that has none.
    pub fn mark(
        &mut self,
        program: &Program,
        step: &Step,
        operands: &[Tensor],
        result: &mut Tensor,
    ) {
        if !program[step.outputs[0]].dtype.is_float()
            || result.iter().all(|x| x.origin() != Some(0))
        {
            return;
        }
        let floats =
            operands.iter().zip(&step.inputs).filter(|(_, var)| program[**var].dtype.is_float());
        let aligned: Vec<_> =
            floats.map(|(x, _)| x).filter(|_| step.primitive.is_elementwise()).collect();
        let mut own = None;
        for (at, word) in result.indexed_iter_mut().filter(|(_, word)| word.origin() == Some(0)) {
            let sources: Vec<_> = aligned.iter().map(|x| x[&at]).collect();
            let inherited = sources.iter().find_map(|source| source.origin());
            *word = Word::nan_from(
                inherited.unwrap_or_else(|| *own.get_or_insert_with(|| self.add(step, &sources))),
            );
        }
    }

    /// The same for a step whose insides are unknown. It is blamed only if no operand had a NaN.
    pub fn mark_opaque(
        &mut self,
        program: &Program,
        step: &Step,
        operands: &[Tensor],
        results: &mut [Tensor],
    ) {
        let is_float = |var: &Var| program[*var].dtype.is_float();
        let given = operands.iter().zip(&step.inputs).filter(|(_, var)| is_float(var));
        let mut origin = given.flat_map(|(x, _)| x).find_map(|word| word.origin());
        let made = results.iter_mut().zip(&step.outputs).filter(|(_, var)| is_float(var));
        for word in made.flat_map(|(y, _)| y).filter(|word| word.origin().is_some()) {
            *word = Word::nan_from(*origin.get_or_insert_with(|| self.add(step, &[])));
        }
    }

    fn add(&mut self, step: &Step, sources: &[Word]) -> u32 {
        let numbers: Vec<_> = sources.iter().map(|word| word.float().to_string()).collect();
        self.0.push(Error::Nan {
            operation: step.primitive.to_string(),
            pass: match step.source.pass {
                Pass::Value => "the forward pass",
                Pass::Tangent => "a forward derivative",
                Pass::Cotangent => "the backward pass",
            },
            operands: if numbers.is_empty() {
                String::new()
            } else {
                format!(", from {}", numbers.join(" and "))
            },
            at: step.source.site,
        });
        self.0.len() as u32
    }

    /// The earliest origin of any NaN in these arrays of floats.
    pub fn first<'a>(&self, arrays: impl Iterator<Item = &'a Tensor>) -> Option<Error> {
        let origin = arrays.flatten().filter_map(|word| word.origin()).min()?;
        self.0.get((origin as usize).checked_sub(1)?).cloned()
    }
}
