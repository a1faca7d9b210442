//! Bundling: one launch for many small kernels that differ only in their sizes and strides.
//!
//! Each launch joins the first bundle of its *form* that comes after everything it must wait for.

use super::dependences::Dependences;
use super::{Launch, Place, Plan, Task};
use crate::compile::{Affine, Kernel, Slot, Target, Work};
use crate::ir::DType;
use rustc_hash::FxHashMap;

/// Every member takes as many invocations as the one with the most lanes.
const MOST_LANES: usize = 1 << 12;
/// The members of one bundle, and the offsets, sizes and strides of them all.
const MOST_MEMBERS: usize = 1 << 14;
const MOST_NUMBERS: usize = 1 << 19;

/// Bundles a plan's tasks, whose slots have not yet been merged.
pub(crate) fn bundle(plan: &mut Plan, target: &Target) -> bool {
    let Plan { tasks, kernels, slots, .. } = plan;
    let mut known = FxHashMap::default();
    let form = |kernel: &Kernel| {
        let next = known.len();
        *known.entry(without_sizes(kernel)).or_insert(next)
    };
    Bundler { forms: kernels.iter().map(form).collect(), kernels, slots, target }.list(tasks)
}

fn without_sizes(kernel: &Kernel) -> Kernel {
    let mut form = Kernel { trips: 0, ..kernel.clone() };
    form.lanes.fill(0);
    for index in form.instructions.iter_mut().filter_map(|instruction| instruction.op.index_mut()) {
        let axes = 0..=kernel.lanes.len();
        *index = Affine::new(0, axes.map(|axis| isize::from(index.stride(axis) != 0)));
    }
    form
}

struct Bundler<'a> {
    forms: Vec<usize>,
    kernels: &'a [Kernel],
    slots: &'a [Slot],
    target: &'a Target<'a>,
}

impl Bundler<'_> {
    /// Says whether any launches were joined.
    fn list(&self, tasks: &mut Vec<Task>) -> bool {
        let (count, mut has_joined) = (tasks.len(), false);
        let mut dependences = Dependences::default();
        let mut open: FxHashMap<_, Vec<usize>> = FxHashMap::default();
        for mut task in std::mem::take(tasks) {
            task.parts().2.into_iter().for_each(|inner| has_joined |= self.list(inner));
            let uses = task.uses(self.kernels);
            let mut position = tasks.len();
            if let Task::Launch(Launch { work: Work::Kernel(kernel), places, .. }) = &task
                && self.kernels[*kernel].lane_count() <= MOST_LANES
            {
                let bundles = open.entry((self.forms[*kernel], self.bindings(places))).or_default();
                let earliest = dependences.earliest(&uses);
                let first = bundles.partition_point(|&position| position < earliest);
                match bundles.get(first) {
                    Some(&bundle) => {
                        position = bundle;
                        if self.join(&mut tasks[bundle], *kernel, places) {
                            bundles.remove(first);
                        }
                    }
                    None => bundles.push(position),
                }
            }
            dependences.record(&uses, position);
            tasks.extend((position == tasks.len()).then_some(task));
        }
        has_joined || tasks.len() < count
    }

    /// What the operands are bound through: a slot's own binding, or that of all small ones of a type.
    fn bindings(&self, places: &[Place]) -> Vec<(DType, Option<usize>)> {
        let binding = |&Place { slot, .. }: &Place| {
            let has_own = (self.target.bindings_of)(self.slots[slot]) > 0;
            (self.slots[slot].dtype, has_own.then_some(slot))
        };
        places.iter().map(binding).collect()
    }

    /// Adds a member to a launch, and says whether that is now full.
    fn join(&self, bundle: &mut Task, kernel: usize, operands: &[Place]) -> bool {
        let Task::Launch(Launch { work, places, .. }) = bundle else {
            unreachable!("a bundle is a launch")
        };
        if let Work::Kernel(first) = *work {
            *work = Work::Bundle(vec![first]);
        }
        let Work::Bundle(members) = work else { unreachable!("it has just become one") };
        members.push(kernel);
        places.extend_from_slice(operands);
        let Kernel { lanes, instructions, .. } = &self.kernels[kernel];
        let indices =
            instructions.iter().filter(|instruction| instruction.op.index().is_some()).count();
        let numbers = operands.len() + (indices + 2) * (lanes.len() + 2);
        members.len() >= MOST_MEMBERS.min(MOST_NUMBERS / numbers)
    }
}
