//! Tiling: kernels that pass large arrays along, lane by lane, run in turn on one tile of lanes at a time.
//!
//! An array that only they use then needs room for one tile, which stays in a cache. That is how a loop
//! over an ensemble hands the states of all its steps to its gradient.

use super::{Launch, Place, Plan, Task, Tiles, lines};
use crate::compile::{Access, Affine, Kernel, Op, Slot, Target, Threshold, Work, costs};
use crate::ir::Shape;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// What a tile may touch, so that it fits a second-level cache.
const TILE_BYTES: Threshold = Threshold { usual: costs::CACHE, small: 256 };
/// The least that must be kept out of memory.
const LEAST_SAVED: Threshold = Threshold { usual: 1 << 20, small: 16 };
/// How far after a loop to look for kernels that go with it.
const MOST_TASKS: usize = 64;
/// The size of the widest vectors, and how many of them hide each other's latency.
const VECTOR_BYTES: Threshold = Threshold { usual: 64, small: 16 };
const SIDE_BY_SIDE: Threshold = Threshold { usual: 4, small: 1 };
/// Several tiles each let the others make up for a thread that starts late.
const TILES_EACH: usize = 4;

/// For each array that some kernels write, the stride from each lane's elements to the next's.
type Strides = BTreeMap<usize, usize>;

/// Tiles a plan's tasks, whose slots have not yet been merged.
pub(crate) fn tile(plan: &mut Plan, target: &Target) -> bool {
    let Plan { slots, kernels, tasks, .. } = plan;
    let mut uses = vec![0; slots.len()];
    uses[..plan.inputs + plan.outputs].fill(1);
    tasks.iter_mut().flat_map(Task::slots).for_each(|slot| uses[slot] += 1);
    let mut tiler = Tiler { slots, kernels, threads: target.threads, has_tiled: false };
    tiler.tile_list(tasks, &uses);
    tiler.has_tiled
}

struct Tiler<'a> {
    slots: &'a mut [Slot],
    kernels: &'a mut Vec<Kernel>,
    threads: usize,
    has_tiled: bool,
}

impl Tiler<'_> {
    /// The position of a kernel in the plan.
    fn intern(&mut self, kernel: Kernel) -> usize {
        self.kernels.iter().position(|known| *known == kernel).unwrap_or_else(|| {
            self.kernels.push(kernel);
            self.kernels.len() - 1
        })
    }

    fn tile_list(&mut self, tasks: &mut Vec<Task>, uses: &[usize]) {
        let mut start = 0;
        while start < tasks.len() {
            tasks[start].parts().2.into_iter().for_each(|inner| self.tile_list(inner, uses));
            let end = tasks.len().min(start + MOST_TASKS);
            if let Some(roles) = self.chain(&mut tasks[start..end]) {
                let members =
                    tasks[start..].iter().zip(&roles).filter(|(_, is)| **is == Role::Member);
                let members: Vec<_> = members.filter_map(|(task, _)| self.member(task)).collect();
                if let Some(tiling) = self.tiling(&members, uses) {
                    let mut parts = [Vec::new(), Vec::new(), Vec::new()];
                    tasks
                        .drain(start..end)
                        .zip(roles)
                        .for_each(|(t, role)| parts[role as usize].push(t));
                    let [before, members, after] = parts;
                    let tiled = self.tiled(&members, &tiling);
                    tasks.splice(start..start, before.into_iter().chain(tiled).chain(after));
                    self.has_tiled = true;
                    continue;
                }
            }
            start += 1;
        }
    }

    /// A task's kernel, if that can run on a part of its first axis.
    fn member<'t>(&'t self, task: &'t Task) -> Option<Member<'t>> {
        let Task::Launch(Launch { work: Work::Kernel(kernel), places, .. }) = task else {
            return None;
        };
        let kernel = &self.kernels[*kernel];
        let suits = |op: &Op| match op {
            Op::Check(_) | Op::Scatter(..) => false,
            Op::Index(index) => index.stride(0) == 0,
            _ => op.index().is_none_or(|index| index.stride(0) >= 0),
        };
        (!kernel.lanes.is_empty()
            && kernel.instructions.iter().all(|instruction| suits(&instruction.op)))
        .then_some(Member { kernel, places })
    }

    /// If the first task is a loop that writes much: which of the others join it, and where the rest go.
    fn chain(&self, tasks: &mut [Task]) -> Option<Vec<Role>> {
        let first = self.member(&tasks[0]).filter(|first| first.kernel.trips > 1)?;
        let lanes = first.kernel.lanes[0];
        let bytes = |&slot: &usize| self.slots[slot].len * self.slots[slot].dtype.bytes();
        if owned(&[first])?.keys().map(bytes).sum::<usize>() < LEAST_SAVED.get() {
            return None;
        }
        let uses: Vec<_> = tasks.iter_mut().map(|task| task.uses(self.kernels)).collect();
        let (mut members, mut touched) = (Vec::new(), [(); 3].map(|()| FxHashSet::default()));
        let role = |(task, uses): (_, Vec<(usize, bool)>)| {
            let follows = |role: Role| {
                let has =
                    |slot: usize, written: bool| touched[role as usize].contains(&(slot, written));
                uses.iter().any(|&(slot, writes)| has(slot, true) || writes && has(slot, false))
            };
            let role = if follows(Role::After) {
                Role::After
            } else if !members.is_empty() && !follows(Role::Member) {
                Role::Before
            } else {
                let member = self.member(task).filter(|member| member.kernel.lanes[0] == lanes);
                let longer = member.map(|member| [&members[..], &[member]].concat());
                longer.filter(|all| owned(all).is_some()).map_or(Role::After, |all| {
                    members = all;
                    Role::Member
                })
            };
            touched[role as usize].extend(uses);
            role
        };
        Some(tasks.iter().zip(uses).map(role).collect())
    }

    /// `None` if too little would be saved, or there are too few lanes to cut.
    fn tiling(&self, members: &[Member], uses: &[usize]) -> Option<Tiling> {
        let (lanes, mut private) = (members[0].kernel.lanes[0], owned(members)?);
        let places = || members.iter().flat_map(|member| member.places);
        private.retain(|&slot, &mut stride| {
            places().filter(|place| place.slot == slot).count() == uses[slot]
                && self.slots[slot].len.is_multiple_of(stride * lanes)
        });
        let bytes = |&slot: &usize| self.slots[slot].len * self.slots[slot].dtype.bytes();
        let moving = members.iter().flat_map(|member| member.accesses());
        let moving = moving.filter(|(_, access, _)| access.index.stride(0) != 0);
        let slots: FxHashSet<_> = moving.clone().map(|(_, _, place)| place.slot).collect();
        let lane_bytes = slots.iter().map(bytes).sum::<usize>().div_ceil(lanes);

        // Lanes that lie far apart each take a stream of their own, and a processor follows few.
        let size = slots.iter().map(|&slot| self.slots[slot].dtype.bytes()).fold(4, usize::max);
        let is_apart = moving
            .clone()
            .any(|(_, access, _)| access.index.stride(0) > VECTOR_BYTES.get() as isize);
        let least = VECTOR_BYTES.get() / size * if is_apart { 1 } else { SIDE_BY_SIDE.get() };
        let width = (TILE_BYTES.get() / lane_bytes).min(lanes / (TILES_EACH * self.threads));
        let width = (width / least).max(1) * least;
        let workers = self.threads.min(lanes / width);
        (private.keys().map(bytes).sum::<usize>() >= LEAST_SAVED.get() && lanes >= 2 * width)
            .then_some(Tiling { lanes, width, workers, private })
    }

    /// A launch for the whole tiles, and one for the lanes that are left.
    fn tiled(&mut self, members: &[Task], tiling: &Tiling) -> Vec<Task> {
        let &Tiling { lanes, width, workers, ref private } = tiling;
        let room = |len: usize| (len / lanes * width).next_multiple_of(VECTOR_BYTES.get());
        let mut launches = Vec::new();
        for (first, count, tile_lanes) in
            [(0, lanes / width, width), (lanes / width * width, 1, lanes % width)]
        {
            let mut tiles = Tiles { count, workers: workers.min(count), ..Tiles::default() };
            let (mut places, mut sites) = (Vec::new(), Vec::new());
            for task in members.iter().filter(|_| tile_lanes > 0) {
                let Task::Launch(launch) = task else { unreachable!("a member is a launch") };
                let mut kernel = self.member(task).expect("it was chosen as one").kernel.clone();
                kernel.lanes[0] = tile_lanes;
                // Accesses that move differently from tile to tile need operands of their own.
                let mut operands = FxHashMap::default();
                for access in kernel
                    .instructions
                    .iter_mut()
                    .filter_map(|instruction| instruction.op.access_mut())
                {
                    let (place, stride) = (&launch.places[access.operand], access.index.stride(0));
                    let (offset, steps) = match private.get(&place.slot) {
                        Some(&stride) => {
                            let index = access.index.shifted(place.offset.offset);
                            access.index = narrowed(&index, stride * lanes, stride * width);
                            (Affine::default(), [0, room(self.slots[place.slot].len)])
                        }
                        None => (
                            place.offset.shifted(first as isize * stride),
                            [width * stride as usize, 0],
                        ),
                    };
                    let next = operands.len();
                    access.operand =
                        *operands.entry((access.operand, stride)).or_insert_with(|| {
                            places.push(Place { slot: place.slot, offset });
                            tiles.steps.push(steps);
                            next
                        });
                }
                tiles
                    .kernels
                    .push((self.intern(kernel), places.len() - operands.len()..places.len()));
                sites.extend(launch.lines.iter());
            }
            let launch = Launch { work: Work::Tiles(tiles), places, lines: lines(sites) };
            launches.extend((tile_lanes > 0).then_some(Task::Launch(launch)));
        }
        for &slot in private.keys() {
            self.slots[slot].len = workers * room(self.slots[slot].len) + Tiles::SLACK;
        }
        launches
    }
}

/// Where a task goes. They are in order.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Before,
    Member,
    After,
}

#[derive(Clone, Copy)]
struct Member<'t> {
    kernel: &'t Kernel,
    places: &'t [Place],
}

struct Tiling {
    lanes: usize,
    /// The lanes in a tile.
    width: usize,
    workers: usize,
    /// The arrays that nothing else uses.
    private: Strides,
}

impl<'t> Member<'t> {
    fn accesses(self) -> impl Iterator<Item = (&'t Op, &'t Access, &'t Place)> + Clone {
        self.kernel.instructions.iter().filter_map(move |instruction| {
            instruction
                .op
                .access()
                .map(|access| (&instruction.op, access, &self.places[access.operand]))
        })
    }
}

/// The arrays in which `members` write elements for each lane, unless a lane touches another's.
///
/// Element `p` belongs to lane `p / stride % lanes`. An array that is the same for all lanes may be
/// written too, by one kernel and before it is read, since every tile then writes the same.
fn owned(members: &[Member]) -> Option<Strides> {
    let mut written = FxHashMap::default();
    for (number, member) in members.iter().enumerate() {
        for (_, access, place) in member.accesses().filter(|(op, ..)| matches!(op, Op::Store(_))) {
            written.entry(place.slot).or_insert((access.index.stride(0), number));
        }
    }
    for (number, member) in members.iter().enumerate() {
        let Kernel { lanes, trips, .. } = member.kernel;
        let extents: Shape = [1].iter().chain(&lanes[1..]).chain([trips]).copied().collect();
        for (op, Access { index, .. }, place) in member.accesses() {
            let Some(&(stride, writer)) = written.get(&place.slot) else { continue };
            let is_own = match op {
                Op::Gather(..) => false,
                Op::Store(_) if stride == 0 => number == writer,
                _ if stride == 0 => number > writer,
                _ => {
                    let index = index.shifted(place.offset.offset);
                    let (least, greatest) =
                        narrowed(&index, stride as usize * lanes[0], 0).range(&extents);
                    least >= 0 && greatest < stride
                }
            };
            if !(is_own && index.stride(0) == stride && place.offset.is_constant()) {
                return None;
            }
        }
    }
    let moving = written.into_iter().filter(|&(_, (stride, _))| stride > 0);
    Some(moving.map(|(slot, (stride, _))| (slot, stride as usize)).collect())
}

/// The same position in an array of rows, once each row is cut from `old` elements to `new`.
fn narrowed(index: &Affine, old: usize, new: usize) -> Affine {
    let (old, new) = (old as isize, new as isize);
    let stride = |&stride: &isize| if stride % old == 0 { stride / old * new } else { stride };
    let offset = index.offset.div_euclid(old) * new + index.offset.rem_euclid(old);
    Affine::new(offset, index.strides().iter().map(stride))
}
