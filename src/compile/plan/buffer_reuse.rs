//! Buffer reuse: scratch buffers whose lives do not overlap share a slot.

use super::{Plan, Task};
use crate::compile::{Slot, Target};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

/// Merges the scratch slots, and renumbers the tasks.
pub(crate) fn reuse_buffers(plan: &mut Plan, target: &Target) -> bool {
    let (fixed, Plan { slots, tasks, .. }) = (plan.inputs + plan.outputs, plan);
    let mut lives = vec![None; slots.len()];
    measure(tasks, &mut lives, &mut 0);
    let mut births: Vec<_> =
        (fixed..slots.len()).filter_map(|slot| Some((lives[slot]?, slot))).collect();
    births.sort_unstable();

    // Kernels were planned around each buffer's bindings, so only like slots may merge. Their sizes
    // must be alike too, or a small array that lives long would tie up a large slot.
    let class = |slot: Slot| (slot.dtype, (target.bindings_of)(slot), slot.len.max(1).ilog(8));
    let mut merged = slots[..fixed].to_vec();
    let mut names: Vec<_> = (0..slots.len()).collect();
    let mut busy: BinaryHeap<Reverse<(usize, usize)>> = BinaryHeap::new();
    let mut idle: FxHashMap<_, BTreeSet<(usize, usize)>> = FxHashMap::default();
    for ((birth, death), slot) in births {
        while let Some(&Reverse((end, name))) = busy.peek()
            && end < birth
        {
            busy.pop();
            idle.entry(class(merged[name])).or_default().insert((merged[name].len, name));
        }
        // The smallest idle slot that is large enough; failing that, the largest one grows.
        let idle = idle.entry(class(slots[slot])).or_default();
        let choice = idle.range((slots[slot].len, 0)..).next().or(idle.last()).copied();
        let name = choice.map_or(merged.len(), |(_, name)| name);
        match choice {
            Some(entry) => {
                idle.remove(&entry);
                merged[name].len = merged[name].len.max(slots[slot].len);
            }
            None => merged.push(slots[slot]),
        }
        names[slot] = name;
        busy.push(Reverse((death, name)));
    }
    rename(tasks, &names);
    std::mem::replace(slots, merged).len() > slots.len()
}

/// Finds the first and last moment at which each slot matters, and returns the slots it met.
fn measure(
    tasks: &mut [Task],
    lives: &mut [Option<(usize, usize)>],
    now: &mut usize,
) -> Vec<usize> {
    let mut met = Vec::new();
    for task in tasks {
        *now += 1;
        let start = *now;
        let (places, swaps, lists) = task.parts();
        let mut slots: Vec<_> = places.iter().map(|place| place.slot).collect();
        slots.extend(swaps.as_flattened());
        // What is only used within one round may be reused in it. The rest spans them all:
        // carries, what was there before, and what is filled row by row.
        for tasks in lists {
            let inside = measure(tasks, lives, now);
            slots.extend(
                inside.iter().filter(|&&slot| lives[slot].is_some_and(|(birth, _)| birth < start)),
            );
            slots.extend(moving(tasks));
            met.extend(inside);
        }
        for &slot in &slots {
            lives[slot] = Some((lives[slot].map_or(start, |(birth, _)| birth.min(start)), *now));
        }
        met.extend(slots);
    }
    met.sort_unstable();
    met.dedup();
    met
}

/// The slots in which a place moves from round to round.
fn moving(tasks: &mut [Task]) -> Vec<usize> {
    let mut slots = Vec::new();
    for (places, _, lists) in tasks.iter_mut().map(Task::parts) {
        slots.extend(
            places.iter().filter(|place| !place.offset.is_constant()).map(|place| place.slot),
        );
        slots.extend(lists.into_iter().flat_map(|tasks| moving(tasks)));
    }
    slots
}

pub(super) fn rename(tasks: &mut [Task], names: &[usize]) {
    for (places, swaps, lists) in tasks.iter_mut().map(Task::parts) {
        places.iter_mut().for_each(|place| place.slot = names[place.slot]);
        swaps.as_flattened_mut().iter_mut().for_each(|slot| *slot = names[*slot]);
        lists.into_iter().for_each(|tasks| rename(tasks, names));
    }
}
