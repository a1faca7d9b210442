//! Running the speculative form of a derivative, and falling back to its exact form.

use crate::autodiff::{exact, has_derivative, is_unresolved, speculative};
use crate::backend::{Device, Executable, Storage, is_finding_nan};
use crate::error::{Error, Result};
use crate::ir::{Journal, Program, exchanged_bytes};
use std::sync::{Arc, OnceLock};

/// The most that a run keeps of what other ranks have sent it, in case it must start again.
const JOURNAL_BYTES: usize = 256 << 20;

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
        } else if in_place || exchanged_bytes(&program) > JOURNAL_BYTES || is_finding_nan() {
            // A second run would find its inputs overwritten, or need too long a journal.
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
        let Some((program, second)) = &self.fallback else {
            return self.first.run(device, targets, others);
        };
        let journal = program.communicates().then(Journal::record);
        match self.first.run(device, targets, others) {
            Err(Error::Nan { .. }) => {
                journal.iter().for_each(Journal::rewind);
                let second = second.get_or_init(|| Executable::new(exact(program), false));
                second.run(device, targets, others)
            }
            results => results,
        }
    }
}
