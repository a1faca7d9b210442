//! What a value calls its arrays, for messages. Only the leaves of a tree have names.
//!
//! They are wanted too rarely to be part of `Lower`, so a value is lowered again to hear them.

use super::Lower;
use crate::error::scoped;
use std::cell::Cell;

thread_local! {
    /// The position that is asked about, and then its name.
    static WANTED: Cell<Option<usize>> = const { Cell::new(None) };
    static HEARD: Cell<Option<String>> = const { Cell::new(None) };
}

/// Called while lowering, for the array that is about to take this `position`.
pub(crate) fn announce(position: usize, name: impl FnOnce() -> String) {
    if WANTED.get() == Some(position) {
        HEARD.set(Some(name()));
    }
}

/// The name of the array at a `position` among those of `value`, if it has one.
pub(crate) fn name_of(value: &impl Lower, position: usize) -> Option<String> {
    scoped(&WANTED, Some(position), || value.lower(&mut Vec::new()));
    HEARD.take()
}
