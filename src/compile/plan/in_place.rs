//! Results that go into the memory of inputs.
//!
//! A result is computed straight into its input if nothing reads that afterwards, or if the kernel
//! that writes each element has just read it. Any other is copied there once it is safe to.

use super::buffer_reuse;
use super::{Launch, Place, Task};
use crate::compile::schedule::Planner;
use crate::compile::schedule::loops::Strided;
use crate::compile::{Kernel, Op, Work};

impl Planner<'_> {
    /// Makes `tasks` leave each of `outputs` in the slot of its position, which is an input's.
    pub(crate) fn overwrite(&mut self, mut tasks: Vec<Task>, outputs: &[Place]) -> Vec<Task> {
        let mut spans = vec![None; self.slots.len()];
        for (position, task) in tasks.iter_mut().enumerate() {
            for slot in task.slots() {
                spans[slot] = Some((spans[slot].map_or(position, |(first, _)| first), position));
            }
        }
        self.lines = Default::default();
        let mut names: Vec<_> = (0..self.slots.len()).collect();
        let mut copies: Vec<Vec<Task>> = tasks.iter().map(|_| Vec::new()).collect();
        for (input, output) in outputs.iter().enumerate() {
            let (written, done) = spans[output.slot].expect("an output is written");
            match spans[input] {
                Some((_, read))
                    if read > written
                        || (read == written
                            && !self.is_in_step(&tasks[read], input, output.slot)) =>
                {
                    let shape = [self.slots[output.slot].len];
                    let [from, to] = [output.clone(), Place::start_of(input)]
                        .map(|own| Strided::dense(own, &shape));
                    copies[read.max(done)].push(self.copy(&shape, &from, &to));
                }
                _ => names[output.slot] = input,
            }
        }
        let tasks = tasks.into_iter().zip(copies);
        let mut tasks: Vec<_> =
            tasks.flat_map(|(task, copies)| [task].into_iter().chain(copies)).collect();
        buffer_reuse::rename(&mut tasks, &names);
        tasks
    }

    /// Whether each lane reads of `input` only the element that it goes on to write of `output`.
    fn is_in_step(&self, task: &Task, input: usize, output: usize) -> bool {
        let Task::Launch(Launch { work: Work::Kernel(kernel), places, .. }) = task else {
            return false;
        };
        let Kernel { lanes, body, instructions, .. } = &self.kernels[*kernel];
        let accesses = instructions.iter().map(|own| &own.op).filter(|op| {
            op.access().is_some_and(|access| [input, output].contains(&places[access.operand].slot))
        });
        let [Op::Load(load), Op::Store(store)] = accesses.collect::<Vec<_>>()[..] else {
            return false;
        };
        body.is_empty()
            && !self.kernels[*kernel].has_teams()
            && load.index == store.index
            && places[load.operand].offset == places[store.operand].offset
            && (0..lanes.len()).all(|axis| store.index.stride(axis) != 0)
    }
}
