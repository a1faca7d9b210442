//! Launch merging: independent kernels in a loop share one launch, however unlike they are.
//!
//! Each takes its own range of the lanes. So a step of a stencil is one launch for its interior, its edges and its corners.

use super::dependences::Dependences;
use super::{Launch, Plan, Task, lines};
use crate::compile::{Kernel, Op, Slot, Target, Work};
use rustc_hash::FxHashSet;

/// A kernel with more lanes than this does not move ahead of others, since its results would take their memory for longer.
const MOST_MOVED_LANES: usize = 1 << 17;
/// Beside the work of more lanes than this, a launch costs nothing.
const MOST_LANES: usize = 1 << 28;
/// A merged launch may have this many times the instructions, and the loads and stores, of one kernel.
const LARGER: usize = 3;
/// A kernel tries to join no more launches than this.
const MOST_TRIES: usize = 4;

/// Merges the launches in a plan's loops, whose slots have not yet been shared.
pub(crate) fn merge(plan: &mut Plan, target: &Target) -> bool {
    let Plan { tasks, kernels, slots, .. } = plan;
    Merger { kernels, slots, target }.list(tasks, false)
}

struct Merger<'a> {
    kernels: &'a [Kernel],
    slots: &'a [Slot],
    target: &'a Target<'a>,
}

impl Merger<'_> {
    /// Says whether any launches were merged.
    fn list(&self, tasks: &mut Vec<Task>, in_loop: bool) -> bool {
        let (count, mut has_merged) = (tasks.len(), false);
        let (mut dependences, mut open) = (Dependences::default(), Vec::new());
        for mut task in std::mem::take(tasks) {
            let is_loop = matches!(task, Task::Repeat { .. } | Task::While { .. });
            task.parts()
                .2
                .into_iter()
                .for_each(|inner| has_merged |= self.list(inner, in_loop || is_loop));
            let (uses, mut position) = (task.uses(self.kernels), tasks.len());
            if let Task::Launch(launch @ Launch { work: Work::Kernel(kernel), .. }) = &task
                && in_loop
                && !self.kernels[*kernel]
                    .instructions
                    .iter()
                    .any(|instruction| matches!(instruction.op, Op::Check(_)))
            {
                let is_large = self.kernels[*kernel].lane_count() > MOST_MOVED_LANES;
                let earliest = dependences.earliest(&uses).max(if is_large {
                    position.saturating_sub(1)
                } else {
                    0
                });
                let mut candidates =
                    open[open.partition_point(|&at| at < earliest)..].iter().take(MOST_TRIES);
                match candidates.find(|&&at| self.join(&mut tasks[at], launch)) {
                    Some(&at) => position = at,
                    None => open.push(position),
                }
            }
            dependences.record(&uses, position);
            tasks.extend((position == tasks.len()).then_some(task));
        }
        has_merged || tasks.len() < count
    }

    /// Adds a kernel's `launch` to another, if there is room.
    fn join(&self, host: &mut Task, launch: &Launch) -> bool {
        let Task::Launch(host) = host else { unreachable!("only launches are open") };
        let (mut parts, start) = (host.kernels(), host.places.len());
        parts.extend(
            launch
                .kernels()
                .into_iter()
                .map(|(kernel, operands)| (kernel, start..start + operands.len())),
        );
        let instructions =
            || parts.iter().flat_map(|(kernel, _)| &self.kernels[*kernel].instructions);
        let slots =
            FxHashSet::from_iter(host.places.iter().chain(&launch.places).map(|place| place.slot));
        let bindings: usize =
            slots.iter().map(|&slot| (self.target.bindings_of)(self.slots[slot])).sum();
        let has_room = instructions().count() <= LARGER * self.target.instructions
            && instructions().filter(|instruction| instruction.op.access().is_some()).count()
                <= LARGER * self.target.accesses
            && bindings <= self.target.bindings
            && parts.iter().map(|(kernel, _)| self.kernels[*kernel].lane_count()).sum::<usize>()
                <= MOST_LANES;
        if has_room {
            host.work = Work::Merged(parts);
            host.places.extend_from_slice(&launch.places);
            host.lines = lines(host.lines.iter().chain(&*launch.lines).copied());
        }
        has_room
    }
}
