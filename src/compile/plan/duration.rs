//! A rough estimate of how long a plan takes on a machine, by which a device is chosen for it.

use super::{Launch, MatMul, Plan, Scatter, Task, Work};
use crate::compile::{Kernel, Op};
use crate::ir::DType;

/// What a machine does in a second, and how many seconds it loses at each launch and each wait.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Speeds {
    pub launch: f64,
    /// For the host to learn that the work so far is done.
    pub wait: f64,
    /// The operations of one lane, one after another.
    pub lane: f64,
    /// The operations of all lanes together, on `f64` and on anything else.
    pub double: f64,
    pub single: f64,
    /// Bytes that kernels read and write, beyond the first `cached` of each launch.
    pub memory: f64,
    pub cached: f64,
    /// Bytes to and from the host.
    pub transfer: f64,
}

/// The rounds that are counted of a conditional loop, or of a loop inside a kernel's own. Too few keep work on the CPU, which
/// is the safe mistake.
const ROUNDS: usize = 4;
/// The operations of a routine for each comparison of a sort, each element of a scatter, and each element of a stage of a
/// Fourier transform.
const ROUTINE_OPERATIONS: f64 = 4.0;

impl Speeds {
    /// The seconds to move some arrays of so many `bytes` in all between the host and the machine.
    pub fn moving(&self, bytes: f64) -> f64 {
        if bytes > 0.0 { self.wait + bytes / self.transfer } else { 0.0 }
    }

    fn rate(&self, dtype: DType) -> f64 {
        if dtype == DType::F64 { self.double } else { self.single }
    }

    /// Kernels that run side by side are bound by their work in all, or by the depth of one lane.
    fn computing<'k>(&self, kernels: impl Iterator<Item = &'k Kernel>) -> f64 {
        let (mut work, mut depth) = (0.0, 0.0_f64);
        for kernel in kernels {
            let counted = kernel.instructions.iter().zip(kernel.repeats(ROUNDS));
            let counted = counted.filter(|(instruction, _)| {
                instruction.guard.is_none() && !matches!(instruction.op, Op::Constant(_))
            });
            let lane_work = counted
                .clone()
                .map(|(instruction, repeats)| repeats as f64 / self.rate(instruction.dtype));
            work += lane_work.sum::<f64>() * kernel.lane_count() as f64;
            depth = depth.max(counted.map(|(_, repeats)| repeats as f64).sum::<f64>() / self.lane);
        }
        depth.max(work)
    }
}

impl Plan {
    /// In seconds, with its inputs in place and its kernels compiled.
    pub fn duration(&self, speeds: &Speeds) -> f64 {
        speeds.wait + self.tasks_duration(&self.tasks, speeds)
    }

    fn tasks_duration(&self, tasks: &[Task], speeds: &Speeds) -> f64 {
        let of_list = |tasks| self.tasks_duration(tasks, speeds);
        let each = tasks.iter().map(|task| match task {
            Task::Launch(launch) => speeds.launch + self.launch_duration(launch, speeds),
            Task::Repeat { times, tasks, .. } => *times as f64 * of_list(tasks),
            Task::While { times, tasks, .. } => {
                ROUNDS.min(*times) as f64 * (speeds.wait + of_list(tasks))
            }
            Task::Choose { branches: [a, b], .. } => speeds.wait + of_list(a).min(of_list(b)),
        });
        each.sum()
    }

    fn launch_duration(&self, launch: &Launch, speeds: &Speeds) -> f64 {
        let bytes = self.bytes_moved(launch) as f64;
        let kernels = launch.kernels().into_iter().map(|(kernel, _)| &self.kernels[kernel]);
        let in_turn = |elements: usize, stages: f64| {
            elements as f64 * stages * ROUTINE_OPERATIONS / speeds.lane
        };
        let computing = match &launch.work {
            Work::Kernel(_) | Work::Bundle(_) | Work::Merged(_) => speeds.computing(kernels),
            // What passes between them stays in a cache.
            Work::Tiles(tiles) => {
                return tiles.count as f64
                    * kernels.map(|kernel| speeds.computing([kernel].into_iter())).sum::<f64>();
            }
            Work::MatMul(MatMul { batch, size, .. }) => {
                let products: f64 = batch.iter().chain(size).map(|&length| length as f64).product();
                products / speeds.rate(self.slots[launch.places[0].slot].dtype)
            }
            &Work::Scatter(Scatter { lists, count, outer, inner, .. }) => {
                in_turn(lists * count * outer * inner, 1.0)
            }
            &Work::Argsort { rows, length } => {
                in_turn(rows * length, (length.max(1) as f64).log2())
            }
            // It has three launches for each byte of a key, and its writes are scattered.
            Work::RadixSort(_) => {
                let passes = self.slots[launch.places[0].slot].dtype.bytes() as f64;
                3.0 * passes * speeds.launch + ROUTINE_OPERATIONS * bytes / speeds.memory
            }
            Work::Fourier(transform) => {
                let (fourier, ty) = &self.transforms[*transform];
                in_turn(ty.len(), (ty.shape[fourier.axis].max(1) as f64).log2())
                    / ROUTINE_OPERATIONS
            }
            // The host's own time is the same whichever machine runs the rest.
            Work::Host(..) => return speeds.moving(bytes),
        };
        computing.max((bytes - speeds.cached) / speeds.memory)
    }
}
