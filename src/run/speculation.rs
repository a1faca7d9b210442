//! Running the speculative form of a derivative, and falling back to its exact form.

use crate::autodiff::{exact, has_derivative, is_unresolved, speculative};
use crate::backend::{Device, Executable, Storage, is_finding_nan};
use crate::error::{Error, Result};
use crate::ir::Program;
use std::sync::{Arc, OnceLock};

/// Each run starts with the first form, so that no result depends on the runs before it.
pub(crate) struct Forms {
    first: Executable,
    /// The program as it was traced, and its exact form once that has been needed.
    fallback: Option<(Program, OnceLock<Executable>)>,
}

impl Forms {
    /// `in_place`, the outputs replace the first inputs.
    pub fn new(program: Program, in_place: bool) -> Self {
        let only = |program| Self { first: Executable::new(program, in_place), fallback: None };
        if !is_unresolved(&program) {
            only(program)
        } else if !has_derivative(&program) {
            only(speculative(&program))
        } else if in_place || program.communicates() || is_finding_nan() {
            // A second run would find its inputs overwritten, or the other ranks gone on.
            only(exact(&program))
        } else {
            let first = Executable::new(speculative(&program), false);
            Self { first, fallback: Some((program, OnceLock::new())) }
        }
    }

    /// As [`Executable::check`].
    pub fn check(&self, device: Device, bytes: i64) -> Result<()> {
        self.first.check(device, bytes)
    }

    /// As [`Executable::run`].
    pub fn run(
        &self,
        device: Device,
        targets: &mut [&mut Storage],
        others: &[Arc<Storage>],
    ) -> Result<Vec<Storage>> {
        match (self.first.run(device, targets, others), &self.fallback) {
            (Err(Error::Nan { .. }), Some((program, second))) => second
                .get_or_init(|| Executable::new(exact(program), false))
                .run(device, targets, others),
            (results, _) => results,
        }
    }
}
