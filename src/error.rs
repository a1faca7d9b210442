//! What can go wrong, and how it reaches the caller.
//!
//! Whatever fails for an outside reason returns a [`Result`]. Operators cannot, so they panic at
//! the user's line through [`fail`], and [`checked`] turns that panic back into the same error.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe, Location};
use std::path::PathBuf;
use std::thread::LocalKey;

/// A line of the user's code.
pub(crate) type Site = &'static Location<'static>;

/// A result whose error is covector's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Every failure in covector. Each message names the cause and, where there is one, the remedy.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message shows what its fields hold")]
pub enum Error {
    /// The operands' shapes do not suit an operation.
    #[error("`{operation}` cannot take {}: {problem} (at {at})", list_shapes(.shapes))]
    #[non_exhaustive]
    Shape { operation: &'static str, shapes: Vec<Vec<usize>>, problem: String, at: Site },

    /// Two structured values differ in their lengths, keys, variants or static fields.
    #[error("`{operation}` needs values of one structure, but got {left} and {right} (at {at})")]
    #[non_exhaustive]
    Structure { operation: &'static str, left: String, right: String, at: Site },

    /// An argument or a setting has a value that cannot be used.
    #[error("`{operation}` {problem} (at {at})")]
    #[non_exhaustive]
    Argument { operation: &'static str, problem: String, at: Site },

    /// Some keys of a tree are missing, taken, or hold the wrong kind of entry.
    #[error("`{operation}` {problem} (at {at})")]
    #[non_exhaustive]
    Keys { operation: &'static str, keys: Vec<String>, problem: String, at: Site },

    /// An operation on a tree failed for one of its leaves.
    #[error("`{operation}` failed for `{key}`: {cause}")]
    #[non_exhaustive]
    AtKey { operation: &'static str, key: String, cause: Box<Error> },

    /// A quantity would overflow or vanish as an `f32`.
    #[error(
        "{value:e} (in SI base units) is outside the range of f32; use f64, or divide by a \
         typical size in f64 and continue with plain numbers (at {at})"
    )]
    #[non_exhaustive]
    OutOfRange { value: f64, at: Site },

    /// An index is past either end of its axis. One beyond 32 bits is reported as the last within.
    #[error("`{operation}` got the index {}, for a length of {length} (at {at})", saturated(*.index))]
    #[non_exhaustive]
    Index { operation: &'static str, index: i64, length: usize, at: Site },

    /// A matrix is singular, or would be after changes as small as its rounding errors.
    #[error("`{operation}` got a matrix that is singular to working precision (at {at})")]
    #[non_exhaustive]
    Singular { operation: &'static str, at: Site },

    /// A matrix has no Cholesky factor.
    #[error(
        "`{operation}` got a matrix that is not positive definite: the pivot of row {row} is not \
         clearly above zero (at {at})"
    )]
    #[non_exhaustive]
    NotPositiveDefinite { operation: &'static str, row: usize, at: Site },

    /// [`find_nan`](crate::find_nan) traced a NaN in a result back to the step that made it.
    #[error("`{operation}` first made a NaN, in {pass}{operands} (at {at})")]
    #[non_exhaustive]
    Nan { operation: String, pass: &'static str, operands: String, at: Site },

    /// One of the checks, such as [`check_grads`](crate::check_grads), found a counterexample.
    #[error("`{operation}` failed: {problem} (at {at})")]
    #[non_exhaustive]
    Disproved { operation: &'static str, problem: String, at: Site },

    /// A derivative needs a rule that a user's function lacks.
    #[error("`{operation}` {problem} (at {at})")]
    #[non_exhaustive]
    NoDerivative { operation: &'static str, problem: String, at: Site },

    /// [`overload`](crate::overload) met an operation that has no rule for its operands.
    #[error("`overload` has no rule for `{operation}` of ({}) (at {at}). {remedy}", .operands.join(", "))]
    #[non_exhaustive]
    NoRule { operation: String, operands: Vec<String>, remedy: String, at: Site },

    /// The code that was given to [`on_host`](crate::on_host) returned an error.
    #[error("`on_host` failed: {problem} (at {at})")]
    #[non_exhaustive]
    Host { problem: String, at: Site },

    /// A file is missing, damaged, or holds what cannot be used.
    #[error("{}: {problem}", .path.display())]
    #[non_exhaustive]
    File { path: PathBuf, problem: String },

    /// The ranks of an MPI job disagree, or MPI cannot be used.
    #[error("`{operation}` failed on rank {rank}: {problem} (at {at})")]
    #[non_exhaustive]
    Mpi { operation: &'static str, rank: usize, problem: String, at: Site },

    /// Text is not a unit, or a name cannot be given to one.
    #[error("{text:?} is not a usable unit: {problem}")]
    #[non_exhaustive]
    Unit { text: String, problem: String },

    /// Two units that are known at run time measure different things.
    #[error("cannot convert {from} to {to} (at {at})")]
    #[non_exhaustive]
    UnitMismatch { from: String, to: String, at: Site },

    /// A value was read while it stood for many values.
    #[error(
        "cannot read an array that depends on an argument of `{transform}`, which has no single \
         value here; choose with `cond` or `select`, repeat with `while_loop`, or return the \
         array and read it outside (at {at})"
    )]
    #[non_exhaustive]
    Unreadable { transform: &'static str, at: Site },

    /// A differentiated value was read as a plain number.
    #[error(
        "reading this array as plain numbers would lose its derivative; read \
         `stop_gradient(&array)` if that is what you mean (at {at})"
    )]
    #[non_exhaustive]
    LostDerivative { at: Site },

    /// An array that depends on an argument of a transform left the closure or the thread that made it.
    #[error(
        "an array made inside `{transform}` was used after its trace ended, or on another \
         thread; return it from the closure instead (at {at})"
    )]
    #[non_exhaustive]
    Escaped { transform: &'static str, at: Site },

    /// A device's name was not understood.
    #[error(
        "unknown device {name:?}; COVECTOR_DEVICE takes `auto`, `cpu`, `reference`, `vulkan` or \
         `vulkan:N`"
    )]
    #[non_exhaustive]
    UnknownDevice { name: String },

    /// An environment variable has a value that cannot be used.
    #[error("{variable} is {value:?}, but must be {expected}")]
    #[non_exhaustive]
    Environment { variable: &'static str, value: String, expected: &'static str },

    /// There is no Vulkan library, driver or device.
    #[error(
        "Vulkan is not available: {reason}. Install your GPU's driver or lavapipe (Debian: \
         mesa-vulkan-drivers), or set COVECTOR_DEVICE=cpu"
    )]
    #[non_exhaustive]
    NoVulkan { reason: String },

    /// `vulkan:N` is past the last device.
    #[error("there is no device `vulkan:{index}`; choose from {}", .available.join(", "))]
    #[non_exhaustive]
    NoSuchDevice { index: usize, available: Vec<String> },

    /// The device cannot compute in `f64`.
    #[error("{device} has no f64 arithmetic; use f32 arrays, or set COVECTOR_DEVICE=cpu")]
    #[non_exhaustive]
    NoFloat64 { device: String },

    /// The device cannot compute in `i64`.
    #[error("{device} has no i64 arithmetic; use i32 arrays, or set COVECTOR_DEVICE=cpu")]
    #[non_exhaustive]
    NoInteger64 { device: String },

    /// The work does not fit the device's memory.
    #[error(
        "{device} has too little memory: {needed} more bytes are needed, with {used} in use and \
         a budget of {budget}. Drop arrays, work in smaller pieces, raise \
         COVECTOR_VULKAN_MEMORY_MB or set COVECTOR_DEVICE=cpu"
    )]
    #[non_exhaustive]
    OutOfDeviceMemory { device: String, needed: u64, used: u64, budget: u64 },

    /// The work does not fit the host's memory.
    #[error("cannot allocate {needed} bytes of host memory; work in smaller pieces")]
    #[non_exhaustive]
    OutOfHostMemory { needed: u64 },

    /// The work passes a limit of the device, or its driver failed.
    #[error("{device} could not run the program: {problem}. COVECTOR_DEVICE=cpu avoids the device")]
    #[non_exhaustive]
    Device { device: String, problem: String },
}

impl Error {
    /// What ends the speculative form of a derivative. The exact form then runs, so no user sees it.
    pub(crate) fn guard_fired() -> Self {
        let at = std::panic::Location::caller();
        Self::Nan {
            operation: "finite_guard".into(),
            pass: "a derivative",
            operands: String::new(),
            at,
        }
    }

    /// An [`Argument`](Self::Argument) error at the caller's line, for your own types and rules.
    #[track_caller]
    pub fn argument(operation: &'static str, problem: impl Display) -> Self {
        Self::Argument { operation, problem: problem.to_string(), at: Location::caller() }
    }

    /// Panics with this error as covector's own operators do, so that [`checked`] returns it.
    #[track_caller]
    pub fn raise(self) -> ! {
        fail(self)
    }

    /// Its line, if it is a kind of error that a rule may meet.
    fn site(&mut self) -> Option<&mut Site> {
        match self {
            Self::Shape { at, .. }
            | Self::Structure { at, .. }
            | Self::Argument { at, .. }
            | Self::Keys { at, .. }
            | Self::OutOfRange { at, .. }
            | Self::NoRule { at, .. }
            | Self::UnitMismatch { at, .. } => Some(at),
            _ => None,
        }
    }
}

fn list_shapes(shapes: &[Vec<usize>]) -> String {
    let shapes: Vec<_> = shapes.iter().map(|shape| format!("{shape:?}")).collect();
    let noun = if shapes.len() == 1 { "shape" } else { "shapes" };
    format!("{noun} {}", shapes.join(" and "))
}

/// A number that a device reported in 32 bits.
pub(crate) fn saturated(number: i64) -> String {
    match i32::try_from(number) {
        Ok(i32::MAX) => format!("{number} or more"),
        Ok(i32::MIN) => format!("{number} or less"),
        _ => number.to_string(),
    }
}

thread_local! {
    static CHECKED: Cell<bool> = const { Cell::new(false) };
    static BLAMED: Cell<Option<Site>> = const { Cell::new(None) };
}

/// Runs `f` with `value` in a thread's `cell`, and restores it even if `f` panics.
pub(crate) fn scoped<V: Default, T>(
    cell: &'static LocalKey<Cell<V>>,
    value: V,
    f: impl FnOnce() -> T,
) -> T {
    struct Restore<V: Default + 'static>(&'static LocalKey<Cell<V>>, V);
    impl<V: Default> Drop for Restore<V> {
        fn drop(&mut self) {
            self.0.set(std::mem::take(&mut self.1));
        }
    }
    let _restore = Restore(cell, cell.replace(value));
    f()
}

/// Runs `f` on behalf of the user's line `site`, to which its steps and its errors are put down.
pub(crate) fn blaming<T>(site: Site, f: impl FnOnce() -> T) -> T {
    scoped(&BLAMED, Some(site), f)
}

/// The line on whose behalf this thread is working: the caller's, unless it is [`blaming`] another.
#[track_caller]
pub(crate) fn user_site() -> Site {
    BLAMED.get().unwrap_or(Location::caller())
}

/// Runs `f`, and returns the error with which an operation in it would have panicked.
///
/// Other panics pass through. This relies on unwinding, so not on `panic = "abort"`.
///
/// ```
/// use covector::{Array, checked};
///
/// let error = checked(|| <Array>::zeros([2]) + <Array>::zeros([3])).unwrap_err();
/// assert!(error.to_string().starts_with("`add` cannot take shapes [2] and [3]"));
/// ```
pub fn checked<T>(f: impl FnOnce() -> T) -> Result<T> {
    let outcome = scoped(&CHECKED, true, || panic::catch_unwind(AssertUnwindSafe(f)));
    outcome.map_err(|payload| match payload.downcast::<Error>() {
        Ok(error) => *error,
        Err(other) => panic::resume_unwind(other),
    })
}

/// Panics with `error`; under [`checked`], silently.
#[cold]
#[track_caller]
pub(crate) fn fail(mut error: Error) -> ! {
    if let (Some(at), Some(blamed)) = (error.site(), BLAMED.get()) {
        *at = blamed;
    }
    if CHECKED.get() { panic::resume_unwind(Box::new(error)) } else { panic!("{error}") }
}

#[track_caller]
pub(crate) fn or_fail<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => fail(error),
    }
}

#[cold]
#[track_caller]
pub(crate) fn wrong_shape(
    operation: &'static str,
    shapes: &[&[usize]],
    problem: impl Into<String>,
) -> ! {
    #[track_caller]
    fn raise(operation: &'static str, shapes: &[&[usize]], problem: String) -> ! {
        let shapes = shapes.iter().map(|shape| shape.to_vec()).collect();
        fail(Error::Shape { operation, shapes, problem, at: Location::caller() })
    }
    raise(operation, shapes, problem.into())
}

#[cold]
#[track_caller]
pub(crate) fn wrong_argument(operation: &'static str, problem: impl Into<String>) -> ! {
    fail(Error::Argument { operation, problem: problem.into(), at: Location::caller() })
}
