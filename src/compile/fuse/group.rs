//! The work of one kernel, with a running count of what it takes.

use crate::compile::Affine;
use crate::compile::access::Element;
use crate::error::Site;
use crate::ir::{Reduction, Shape, Step, Var};
use rustc_hash::FxHashMap;

/// Jobs over one box of `extents`.
#[derive(Default)]
pub(crate) struct Group<'p> {
    pub extents: Shape,
    pub partition: usize,
    /// Last to first.
    pub jobs: Vec<Job<'p>>,
    /// Where its steps come from.
    pub sites: Vec<Site>,
    pub level: usize,
    /// Only reductions over these axes may join it, or those that pass for such.
    pub summed_axes: Option<Shape>,
    /// Instructions include accesses, which are loads and stores.
    pub instructions: usize,
    pub accesses: usize,
    /// The values that it reads or writes in memory, as far as is known, with their bindings.
    pub buffers: FxHashMap<Var, usize>,
    pub bindings: usize,
}

pub(crate) enum Job<'p> {
    Compute(&'p Step, Affine),
    Store {
        value: Element,
        into: Element,
    },
    /// Reduces over the axes that `into` ignores.
    Reduce {
        reduction: Reduction,
        value: Element,
        into: Element,
    },
}

impl Group<'_> {
    /// Counts one load or store of `var`.
    pub fn touch(&mut self, var: Var, bindings: usize) {
        self.forget(var);
        self.instructions += 1;
        self.accesses += 1;
        self.bindings += bindings;
        self.buffers.insert(var, bindings);
    }

    /// Takes back a load of an element that is computed here instead.
    pub fn cancel_load(&mut self) {
        self.instructions -= 1;
        self.accesses -= 1;
    }

    /// Notes that `var` is not in memory after all.
    pub fn forget(&mut self, var: Var) {
        self.bindings -= self.buffers.remove(&var).unwrap_or(0);
    }
}
