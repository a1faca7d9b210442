//! Results that go into the memory of inputs.
//!
//! A result is computed straight into its input if nothing reads that afterwards, or if the kernel
//! that writes each element has just read it. Any other is copied there once it is safe to.

use super::{Launch, Place, Plan, Task, buffer_reuse};
use crate::compile::kernel::builder::KernelBuilder;
use crate::compile::{Affine, Kernel, Op, Slot, Work};
use crate::ir::Shape;
use rustc_hash::FxHashMap;

/// Makes a plan leave each output in the input of the same position.
pub(crate) fn overwrite_inputs(plan: &mut Plan) {
    let mut tasks = std::mem::take(&mut plan.tasks);
    let mut spans = vec![None; plan.slots.len()];
    for (position, task) in tasks.iter_mut().enumerate() {
        for slot in task.slots() {
            spans[slot] = Some((spans[slot].map_or(position, |(first, _)| first), position));
        }
    }
    let mut names: Vec<_> = (0..plan.slots.len()).collect();
    let mut copies: Vec<Vec<Task>> = tasks.iter().map(|_| Vec::new()).collect();
    let mut copiers = FxHashMap::default();
    for (input, output) in (plan.inputs..plan.inputs + plan.outputs).enumerate() {
        let (written, done) = spans[output].expect("an output is written");
        match spans[input] {
            Some((_, read))
                if read > written
                    || read == written && !plan.is_in_step(&tasks[read], input, output) =>
            {
                let slot = plan.slots[output];
                let kernel = *copiers.entry((slot.dtype, slot.len)).or_insert_with(|| {
                    plan.kernels.push(copier(slot));
                    plan.kernels.len() - 1
                });
                let places = [output, input].map(Place::start_of).into();
                let launch =
                    Launch { work: Work::Kernel(kernel), places, lines: Default::default() };
                copies[read.max(done)].push(Task::Launch(launch));
            }
            _ => names[output] = input,
        }
    }
    let tasks = tasks.into_iter().zip(copies);
    plan.tasks = tasks.flat_map(|(task, copies)| [task].into_iter().chain(copies)).collect();
    buffer_reuse::rename(&mut plan.tasks, &names);
    plan.overwritten = std::mem::take(&mut plan.outputs);
}

/// A kernel that copies its first operand to its second.
fn copier(Slot { dtype, len }: Slot) -> Kernel {
    let (builder, lanes) = (KernelBuilder::default(), Shape::from_iter((len > 1).then_some(len)));
    let index = Affine::row_major(&lanes);
    builder.load(dtype, &Place::start_of(0), index.clone()).store(&Place::start_of(1), index);
    Kernel::new(lanes, 1, &builder.finish().instructions)
}

impl Plan {
    /// Whether each lane reads of `input` only the element that it goes on to write of `output`.
    fn is_in_step(&self, task: &Task, input: usize, output: usize) -> bool {
        let Task::Launch(Launch { work: Work::Kernel(kernel), places, .. }) = task else {
            return false;
        };
        let Kernel { lanes, body, instructions, .. } = &self.kernels[*kernel];
        let accesses = instructions.iter().map(|instruction| &instruction.op).filter(|op| {
            op.access().is_some_and(|access| [input, output].contains(&places[access.operand].slot))
        });
        let [Op::Load(load), Op::Store(store)] = accesses.collect::<Vec<_>>()[..] else {
            return false;
        };
        body.is_empty()
            && !self.kernels[*kernel].uses_subgroups()
            && load.index == store.index
            && places[load.operand].offset == places[store.operand].offset
            && (0..lanes.len()).all(|axis| store.index.stride(axis) != 0)
    }
}
