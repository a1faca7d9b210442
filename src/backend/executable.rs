//! A program, with what each back end has compiled it to.

use super::vulkan::Gpu;
use super::{Device, Storage, cpu, lock, reference, usage, vulkan};
use crate::compile::simplify;
use crate::error::{Error, Result};
use crate::ir::{Primitive, Program};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, OnceLock};

/// `auto` takes a GPU when a program's steps make this many elements each, on average. Below that,
/// launching a kernel takes longer than running it on the CPU.
const LARGE_STEP: usize = 1 << 18;

pub(crate) struct Executable {
    program: Program,
    is_large: bool,
    cpu: OnceLock<cpu::Compiled>,
    vulkan: Mutex<FxHashMap<usize, Arc<vulkan::Compiled>>>,
}

impl Executable {
    pub fn new(program: Program) -> Self {
        let (elements, steps) = size(&program);
        let is_large = elements >= LARGE_STEP as f64 * steps.max(1.0);
        Self { program, is_large, cpu: OnceLock::new(), vulkan: Mutex::default() }
    }

    pub fn run(&self, device: Device, inputs: &[Arc<Storage>]) -> Result<Vec<Storage>> {
        match device {
            _ if reference::is_finding_nan() => reference::run(&self.program, inputs),
            Device::Reference => reference::run(&self.program, inputs),
            Device::Cpu => self.on_cpu(inputs),
            Device::Vulkan(index) => self.on_gpu(Gpu::get(index)?, inputs),
            Device::Auto => {
                let wanted = self.is_large || inputs.iter().any(|input| !input.is_on_host());
                match wanted.then(Gpu::hardware).flatten().map(|gpu| self.on_gpu(gpu, inputs)) {
                    None
                    | Some(Err(Error::NoFloat64 { .. } | Error::OutOfDeviceMemory { .. }))
                    | Some(Err(Error::NoInteger64 { .. } | Error::Device { .. })) => {
                        self.on_cpu(inputs)
                    }
                    Some(result) => result,
                }
            }
        }
    }

    fn simplified(&self) -> Program {
        usage::count(|usage| usage.compilations += 1);
        simplify(&self.program)
    }

    fn on_cpu(&self, inputs: &[Arc<Storage>]) -> Result<Vec<Storage>> {
        self.cpu.get_or_init(|| cpu::Compiled::new(&self.simplified())).run(inputs)
    }

    fn on_gpu(&self, gpu: &'static Gpu, inputs: &[Arc<Storage>]) -> Result<Vec<Storage>> {
        let compile = || Arc::new(vulkan::Compiled::new(gpu, &self.simplified()));
        let compiled = lock(&self.vulkan).entry(gpu.index).or_insert_with(compile).clone();
        compiled.run(inputs)
    }
}

/// The elements that a program's steps make, and the number of those steps, as loops run them.
fn size(program: &Program) -> (f64, f64) {
    let steps =
        program.steps.iter().filter(|step| !step.primitive.is_view() && !step.inputs.is_empty());
    steps.fold((0.0, 0.0), |(elements, count), step| match &step.primitive {
        Primitive::Scan(scan) => {
            let length = if scan.sweep.conditional { 1.0 } else { scan.sweep.length as f64 };
            let body = size(&scan.body);
            (elements + length * body.0, count + length * body.1)
        }
        call @ (Primitive::Call(_) | Primitive::Named(_)) => call
            .programs()
            .iter()
            .map(|branch| size(branch))
            .fold((elements, count), |(elements, count), branch| {
                (elements + branch.0, count + branch.1)
            }),
        _ => {
            let largest =
                step.inputs.iter().chain(&step.outputs).map(|&var| program[var].len()).max();
            (elements + largest.unwrap_or(0) as f64, count + 1.0)
        }
    })
}
