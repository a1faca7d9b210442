//! Checking a type's invariant as its values are read from a file.
//!
//! Transforms put values together all the time, from arrays that they took out of such values, and
//! those need no check. So a reader announces itself for the thread, which also reaches a type that
//! is inside one with a handwritten `Lower`.

use crate::backend::{Device, with_device};
use crate::error::{checked, scoped};
use crate::run::untraced;
use std::any::type_name;
use std::cell::Cell;
use std::fmt::Display;

/// A value that its type has refused.
pub(crate) struct Invalid {
    /// Without its path and its parameters.
    pub type_name: &'static str,
    pub problem: String,
}

thread_local! {
    /// Whether a file is being read, and nothing in it has been refused yet.
    static VALIDATING: Cell<bool> = const { Cell::new(false) };
    static PREDATES_VALIDATION: Cell<bool> = const { Cell::new(false) };
    static REFUSED: Cell<Option<Invalid>> = const { Cell::new(None) };
}

/// `value`, once `validate` has seen it, if it is being read from a file. Otherwise it does nothing.
///
/// This is for the `raise` of a handwritten [`Lower`](crate::Lower); a derived one takes
/// `#[hi(validate = function)]`. `validate` may mend the value, or return what is wrong with it,
/// which the reader reports as an [`Error::File`](crate::Error::File).
pub fn validated<T, E: Display>(mut value: T, validate: impl FnOnce(&mut T) -> Result<(), E>) -> T {
    if VALIDATING.get() {
        run_hook(type_name::<T>(), Box::new(|| validate(&mut value).map_err(|e| e.to_string())));
    }
    value
}

/// Within a `validate` hook: whether the file is a safetensors file from a covector that checked no
/// invariants. A hook may mend there what it would otherwise refuse, so that stored work still opens.
pub fn predates_validation() -> bool {
    PREDATES_VALIDATION.get()
}

/// The hook runs on the CPU, so that a file opens whatever the device lacks.
#[cold]
fn run_hook(full_name: &'static str, hook: Box<dyn FnOnce() -> Result<(), String> + '_>) {
    let on_host = || untraced(|| with_device(Device::Cpu, || checked(hook)));
    let outcome = scoped(&VALIDATING, false, on_host);
    if let Err(problem) = outcome.unwrap_or_else(|error| Err(error.to_string())) {
        let path = full_name.split('<').next().unwrap_or(full_name);
        let type_name = path.rsplit("::").next().unwrap_or(path);
        REFUSED.set(Some(Invalid { type_name, problem }));
        VALIDATING.set(false);
    }
}

/// Runs `build`, which makes a value from the contents of a file, with every hook in force.
pub(crate) fn validating<T>(
    predates_validation: bool,
    build: impl FnOnce() -> T,
) -> Result<T, Invalid> {
    REFUSED.take();
    let value =
        scoped(&PREDATES_VALIDATION, predates_validation, || scoped(&VALIDATING, true, build));
    REFUSED.take().map_or(Ok(value), Err)
}

/// Within [`validating`]: whether every value so far has passed.
pub(crate) fn is_valid_so_far() -> bool {
    VALIDATING.get()
}
