//! Failures that do not yet name their file.

use crate::error::{Error, checked};

/// The error is a clause, such as "its mask has 3 axes". The caller adds the node and the file.
pub type Outcome<T> = Result<T, String>;

/// Returns a problem, in the words of a format string, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($problem:tt)+) => {
        if !$condition {
            return Err(format!($($problem)+));
        }
    };
}
pub(super) use ensure;

/// Runs `f`, and makes a problem of any error that an array operation raises in it.
pub fn caught<T>(f: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    checked(f).unwrap_or_else(|error| match error {
        Error::Shape { shapes, problem, .. } => Err(format!("{problem}, in {shapes:?}")),
        Error::Argument { problem, .. } => Err(format!("it {problem}")),
        other => other.raise(),
    })
}

/// Names for a message: "`a`, `b`".
pub fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    Vec::from_iter(names.into_iter().map(|name| format!("`{name}`"))).join(", ")
}
