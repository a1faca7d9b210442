//! A program, with what each back end has compiled it to.

use super::placement::{Run, Spent};
use super::vulkan::Gpu;
use super::{Device, Storage, cpu, lock, reference, usage, vulkan};
use crate::compile::check_environment;
use crate::error::{Error, Result};
use crate::ir::{DType, Data, Program};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, OnceLock};

pub(crate) struct Executable {
    program: Program,
    /// Whether its outputs replace its first inputs.
    in_place: bool,
    spent: Spent,
    cpu: OnceLock<cpu::Compiled>,
    /// By the address of the device.
    vulkan: Mutex<FxHashMap<usize, Arc<vulkan::Compiled>>>,
}

impl Executable {
    pub fn new(program: Program, in_place: bool) -> Self {
        Self {
            program,
            in_place,
            spent: Spent::default(),
            cpu: OnceLock::new(),
            vulkan: Mutex::default(),
        }
    }

    /// The inputs are `targets`, one for each output if it runs in place, and then `others`.
    pub fn run(
        &self,
        device: Device,
        targets: &mut [&mut Storage],
        others: &[Arc<Storage>],
    ) -> Result<Vec<Storage>> {
        check_environment()?;
        match device {
            _ if reference::is_finding_nan() => self.on_reference(targets, others),
            Device::Reference => self.on_reference(targets, others),
            Device::Cpu => self.for_cpu()?.run(targets, others),
            Device::Vulkan(index) => self.on_gpu(Gpu::get(index)?, targets, others),
            Device::Auto => {
                let (program, on_cpu) = (&self.program, self.for_cpu()?.duration()?);
                let run =
                    Run { program, inputs: inputs(targets, others), on_cpu, spent: &self.spent };
                let gpu = run.gpu(|gpu| self.for_gpu(gpu));
                drop(run);
                let Some(gpu) = gpu else { return self.for_cpu()?.run(targets, others) };
                let (outcome, usage) = usage::measure(|| self.on_gpu(gpu, targets, others));
                if !matches!(outcome, Err(Error::OutOfDeviceMemory { .. } | Error::Device { .. })) {
                    return outcome;
                }
                self.for_gpu(gpu).note_failure();
                // The failure may have come midway. The other ranks would not repeat an exchange, and an array that has been
                // overwritten is gone.
                let has_exchanged = usage.host_steps > 0 && self.program.communicates();
                let can_restart = !has_exchanged && !inputs(targets, others).any(Storage::is_lost);
                if can_restart { self.for_cpu()?.run(targets, others) } else { outcome }
            }
        }
    }

    /// Fails as a run would for want of an element type, or of memory once so many more `bytes` of it
    /// are in use than now.
    pub fn check(&self, device: Device, bytes: i64) -> Result<()> {
        let needed = |own: u64| own.saturating_add_signed(bytes).min(isize::MAX as u64);
        let Device::Vulkan(index) = device else {
            return Data::zeros(DType::Bool, needed(self.for_cpu()?.bytes()) as usize).map(drop);
        };
        let gpu = Gpu::get(index)?;
        let compiled = self.for_gpu(gpu);
        compiled.check_types().and_then(|()| gpu.check_room(needed(compiled.bytes())))
    }

    /// The program, for a back end that is about to compile it.
    fn counted(&self) -> &Program {
        usage::count(|usage| usage.compilations += 1);
        &self.program
    }

    fn on_reference(
        &self,
        targets: &mut [&mut Storage],
        others: &[Arc<Storage>],
    ) -> Result<Vec<Storage>> {
        let mut results = reference::run(&self.program, &Vec::from_iter(inputs(targets, others)))?;
        for (result, target) in results.drain(..targets.len()).zip(targets) {
            target.host_mut()?.copy_from(result.host()?);
        }
        Ok(results)
    }

    fn for_cpu(&self) -> Result<&cpu::Compiled> {
        if let Some(compiled) = self.cpu.get() {
            return Ok(compiled);
        }
        // A failure is not kept, since it may be for want of memory.
        let compiled = cpu::Compiled::new(self.counted(), self.in_place)?;
        Ok(self.cpu.get_or_init(|| compiled))
    }

    fn for_gpu(&self, gpu: &'static Gpu) -> Arc<vulkan::Compiled> {
        let compile = || Arc::new(vulkan::Compiled::new(gpu, self.counted(), self.in_place));
        lock(&self.vulkan).entry(std::ptr::from_ref(gpu).addr()).or_insert_with(compile).clone()
    }

    fn on_gpu(
        &self,
        gpu: &'static Gpu,
        targets: &mut [&mut Storage],
        others: &[Arc<Storage>],
    ) -> Result<Vec<Storage>> {
        let compiled = self.for_gpu(gpu);
        let run = || compiled.run(&Vec::from_iter(inputs(targets, others)));
        let (outcome, usage) = usage::measure(run);
        if outcome.is_err() && usage.dispatches > 0 {
            targets.iter_mut().for_each(|target| target.distrust(gpu));
        }
        let mut results = outcome?;
        // These are the same arrays on the device, without their stale copies on the host.
        results.drain(..targets.len()).zip(targets).for_each(|(result, target)| **target = result);
        Ok(results)
    }
}

fn inputs<'a>(
    targets: &'a [&mut Storage],
    others: &'a [Arc<Storage>],
) -> impl Iterator<Item = &'a Storage> + Clone {
    targets.iter().map(|target| &**target).chain(others.iter().map(Arc::as_ref))
}
