//! The optimisations that are choices made while fusing and scheduling, and not rewrites of their own.

use std::cell::Cell;

#[derive(Default)]
pub(crate) struct Decisions {
    /// Computing an array of all pairs again wherever it is read.
    pub rematerialisation: Decision,
    /// Keeping the steps on many small arrays apart, so that their kernels can be bundled.
    pub horizontal_fusion: Decision,
    /// Letting sums along different axes share a group, and so one traversal.
    pub two_axis_reduction: Decision,
    /// Copying a small operand into the order in which a kernel's vectors read it.
    pub packing: Decision,
    /// Running a `scan` inside one kernel.
    pub loop_kernels: Decision,
    /// Keeping a loop's carry in the array that stacks its values.
    pub carry_stacking: Decision,
}

/// Whether a choice may be made, and whether it has been.
#[derive(Default)]
pub(crate) struct Decision {
    is_allowed: Cell<bool>,
    was_taken: Cell<bool>,
}

impl Decision {
    pub fn allow(&self, is_allowed: bool) {
        self.is_allowed.set(is_allowed);
    }

    pub fn is_allowed(&self) -> bool {
        self.is_allowed.get()
    }

    /// What `choose` gives, if the choice is allowed. It counts as taken unless that is `None`.
    pub fn attempt<T>(&self, choose: impl FnOnce() -> Option<T>) -> Option<T> {
        self.is_allowed().then(choose).flatten().inspect(|_| self.take())
    }

    pub fn take(&self) {
        self.was_taken.set(true);
    }

    pub fn was_taken(&self) -> bool {
        self.was_taken.get()
    }
}
