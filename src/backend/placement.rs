//! How `auto` chooses between the CPU and a GPU for one run of a program.
//!
//! It compares estimates, which favour the CPU. Opening a GPU and compiling shaders cost time once, so each waits until the
//! CPU has spent enough to repay it, as one rents skis until their price has been paid. No run is timed, so a process makes
//! the same choices every time, once the GPU's rate of `f64` is known.

use super::vulkan::{Compiled, Gpu};
use super::{Storage, lock};
use crate::ir::Program;
use std::sync::{Arc, Mutex, OnceLock};

/// On a GPU, an array of up to this many elements shares a buffer with others.
pub(super) const SMALL: usize = 4096;
/// In seconds. No GPU answers sooner.
const SHORTEST_RUN: f64 = 1e-4;
/// What runs longer than that must have taken in all before a GPU is looked for, opened and tested.
const BEFORE_OPENING: f64 = 2.0;
/// A GPU must promise to take no more than this share of the CPU's time.
const MARGIN: f64 = 0.8;

/// Seconds that the CPU has spent on work that a GPU might have done.
#[derive(Default)]
pub(super) struct Spent(Mutex<f64>);

impl Spent {
    /// The total, with these `seconds` more.
    fn add(&self, seconds: f64) -> f64 {
        let mut total = lock(&self.0);
        *total += seconds;
        *total
    }
}

/// One run that is to be placed.
pub(super) struct Run<'a, Inputs> {
    pub program: &'a Program,
    pub inputs: Inputs,
    /// The estimate for the CPU, with the inputs on the host.
    pub on_cpu: f64,
    /// That of this program so far.
    pub spent: &'a Spent,
}

impl<'a, Inputs: Iterator<Item = &'a Storage> + Clone> Run<'a, Inputs> {
    /// The GPU to run on, if any. `compile` plans the program for one.
    pub fn gpu(&self, compile: impl FnOnce(&'static Gpu) -> Arc<Compiled>) -> Option<&'static Gpu> {
        static BY_ALL: Spent = Spent(Mutex::new(0.0));
        if self.on_cpu < SHORTEST_RUN && self.inputs.clone().all(Storage::is_on_host) {
            return None;
        }
        let gpu = Gpu::for_auto(BY_ALL.add(self.on_cpu) >= BEFORE_OPENING)?;
        let (speeds, per_shader) = (gpu.speeds(), gpu.shader_seconds());

        let (mut fetched, mut sent, mut resident) = (0.0, 0.0, 0);
        for (input, &var) in self.inputs.clone().zip(&self.program.inputs) {
            let ty = &self.program[var];
            let (bytes, is_resident) =
                (ty.bytes() as f64, input.on_device().is_some_and(|array| array.belongs_to(gpu)));
            resident += if is_resident { ty.bytes() as u64 } else { 0 };
            match (input.is_on_host(), is_resident) {
                (false, _) => fetched += bytes,
                // The copy of a large array is kept, so one that comes again and again shares its cost among its uses.
                (true, false) if ty.len() > SMALL => sent += bytes / f64::from(input.count_use()),
                (true, false) => sent += bytes,
                (true, true) => {}
            }
        }
        // The results may be wanted on the host. Small ones come together.
        let results = self.program.outputs.iter().map(|&var| &self.program[var]);
        let (small, large): (Vec<_>, Vec<_>) = results.partition(|ty| ty.len() <= SMALL);
        let returned = speeds.moving(small.iter().map(|ty| ty.bytes() as f64).sum())
            + large.iter().map(|ty| speeds.moving(ty.bytes() as f64)).sum::<f64>();
        let (on_cpu, transfers) =
            (self.on_cpu + speeds.moving(fetched), speeds.moving(sent) + returned);
        if transfers + speeds.wait > MARGIN * on_cpu {
            return None;
        }
        let spent = self.spent.add(on_cpu);
        if spent < per_shader {
            return None;
        }
        let compiled = compile(gpu);
        let share = (compiled.duration() + transfers) / on_cpu;
        let gains =
            share <= MARGIN && spent * (1.0 - share) >= compiled.shaders() as f64 * per_shader;
        (gains && gpu.check_room(compiled.bytes().saturating_sub(resident)).is_ok()).then_some(gpu)
    }
}

static RANK_ON_NODE: OnceLock<usize> = OnceLock::new();

/// Tells which of a job's processes on this machine this is, so that they can take different GPUs.
#[cfg(feature = "mpi")]
pub(crate) fn set_rank_on_node(rank: usize) {
    RANK_ON_NODE.get_or_init(|| rank);
}

pub(super) fn rank_on_node() -> usize {
    RANK_ON_NODE.get().copied().unwrap_or(0)
}
