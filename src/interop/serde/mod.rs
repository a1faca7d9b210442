//! serde for the types that cannot derive it, because what is read must be converted or checked.

mod arrays;
mod trees;
mod values;

use crate::error::Error;

/// A failure of ours, without the line of the library at which it arose.
fn refusal<E: serde::de::Error>(error: Error) -> E {
    let text = error.to_string();
    E::custom(text.rsplit_once(" (at ").map_or(&*text, |(cause, _)| cause))
}
