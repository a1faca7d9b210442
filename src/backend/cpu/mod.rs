//! The CPU back end. Kernels run as machine code where the emitter can write it, and otherwise in an
//! interpreter that takes each instruction over a tile of lanes.

mod fourier;
#[cfg(target_arch = "x86_64")]
mod gemm;
mod helpers;
mod indexing;
mod interpreter;
#[cfg_attr(
    not(any(
        target_arch = "x86_64",
        all(
            target_arch = "aarch64",
            target_endian = "little",
            any(target_os = "linux", target_os = "macos")
        )
    )),
    path = "no_emitter.rs"
)]
mod jit;
mod matmul;
mod prepared;
mod real;
mod settings;
mod threads;

use super::allocation::{copied, probe};
use super::{Storage, pool, profile, usage};
use crate::compile::{Executor, Launch, Location, Plan, Slot, Speeds, Target, Work, compile};
use crate::error::Result;
use crate::ir::{DType, Data, Host, Primitive, Program, Step, Stored, with_element};
use fourier::Planned;
use prepared::Prepared;
use settings::settings;
use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

pub(super) struct Compiled {
    plan: Plan,
    kernels: Vec<Prepared>,
    transforms: Vec<Planned>,
    /// If it runs in place, a bound on the memory that a routine takes for itself. That is tried
    /// first, since a refusal midway would leave the inputs half overwritten.
    routine_bytes: usize,
    duration: OnceLock<f64>,
}

/// Those of a fast processor with so many `threads`, and with vectors of this size if it runs machine code.
pub(super) fn speeds(threads: usize, vector_bytes: Option<usize>) -> Speeds {
    /// The operations of one core in a second, and how many times fewer the interpreter does.
    const CORE: f64 = 4e9;
    const INTERPRETED: f64 = 10.0;
    let (threads, core) =
        (threads as f64, if vector_bytes.is_some() { CORE } else { CORE / INTERPRETED });
    let double = threads * core * vector_bytes.unwrap_or(32) as f64 / 8.0;
    let (memory, cached) = ((threads * 1.5e10).min(6e10), threads * 1e6);
    Speeds {
        launch: 2e-7,
        wait: 0.0,
        lane: core,
        double,
        single: 2.0 * double,
        memory,
        cached,
        transfer: f64::INFINITY,
    }
}

#[cfg(test)]
thread_local! {
    /// The processor that `auto` takes this machine to have, on this thread.
    pub(super) static PRETENDED: std::cell::Cell<Option<Speeds>> = const { std::cell::Cell::new(None) };
}

/// No sort, scatter, Fourier transform or factorisation in `program` takes more scratch memory.
fn routine_bytes(program: &Program) -> usize {
    let bytes = |step: &Step| {
        let result = || &program[step.outputs[0]];
        match &step.primitive {
            Primitive::Scatter(..) => result().len().saturating_mul(size_of::<f64>()),
            Primitive::Argsort => 2 * size_of::<(f64, i32)>() * result().shape.last().unwrap_or(&1),
            // A complex copy, and the scratch space of a transform that is up to four times as long.
            Primitive::Fourier(_) => result().bytes().saturating_mul(2 * (1 + 8)),
            // Copies of the operands and the results in `f64`, and the workspace of an SVD.
            Primitive::Solve(_) | Primitive::Decomposition(_) => {
                let matrices = step.inputs.iter().map(|&var| program[var].len()).sum::<usize>();
                matrices.saturating_mul(12 * size_of::<f64>())
            }
            other => other.programs().iter().map(|body| routine_bytes(body)).max().unwrap_or(0),
        }
    };
    program.steps.iter().map(bytes).max().unwrap_or(0)
}

/// The buffers of a plan, and where in them the operands of one launch start.
struct Operands<'a, 'b> {
    buffers: &'a mut [Cow<'b, Data>],
    places: &'a [Location],
}

impl Operands<'_, '_> {
    /// The elements of an operand, and whatever follows them.
    fn elements<T: Stored>(&self, operand: usize) -> &[T] {
        let (slot, offset) = self.places[operand];
        &T::view(&self.buffers[slot])[offset..]
    }

    /// Runs `f` on the other operands, with the buffer and the offset of each that it writes.
    fn writing<const N: usize, R>(
        self,
        written: [usize; N],
        f: impl FnOnce(&Self, [(&mut Data, usize); N]) -> R,
    ) -> R {
        let places = written.map(|operand| self.places[operand]);
        let mut results = places.map(|(slot, offset)| {
            (std::mem::replace(&mut self.buffers[slot], Cow::Owned(Data::EMPTY)), offset)
        });
        let outcome =
            f(&self, results.each_mut().map(|(result, offset)| (result.to_mut(), *offset)));
        places
            .into_iter()
            .zip(results)
            .for_each(|((slot, _), (result, _))| self.buffers[slot] = result);
        outcome
    }

    fn call(self, host: &Host, sizes: &[Slot]) -> Result<()> {
        let count = sizes.len() - host.results.len();
        let (operands, results) = (sizes[..count].iter().enumerate(), &sizes[count..]);
        let results = match &host.routine {
            Some(routine) if sizes[..count].iter().all(|size| size.dtype == DType::F64) => {
                let lent = Vec::from_iter(operands.map(|(i, size)| &self.elements(i)[..size.len]));
                let floats = results.iter().map(|size| pool::take(DType::F64, size.len));
                let mut floats = floats.collect::<Result<Vec<_>>>()?;
                routine(&lent, &mut Vec::from_iter(floats.iter_mut().map(f64::view_mut)))?;
                floats.into_iter().zip(results).map(|(y, size)| y.cast(size.dtype)).collect()
            }
            _ => {
                let copy = |(i, &Slot { dtype, len })| with_element!(dtype, T => copied(&self.elements::<T>(i)[..len]).map(T::wrap));
                (host.run)(operands.map(copy).collect::<Result<_>>()?)
            }
        };
        usage::count(|usage| usage.host_steps += 1);
        for (result, &(slot, offset)) in results?.into_iter().zip(&self.places[count..]) {
            with_element!(result.dtype(), T => {
                let (from, to) = (T::view(&result), T::view_mut(self.buffers[slot].to_mut()));
                to[offset..][..from.len()].copy_from_slice(from);
            });
            if host.routine.is_some() {
                pool::give(result);
            }
        }
        Ok(())
    }
}

/// One run of a plan.
struct Run<'a> {
    compiled: &'a Compiled,
    buffers: Vec<Cow<'a, Data>>,
    launches: u64,
}

impl Executor for Run<'_> {
    fn launch(&mut self, launch: &Launch, places: &[Location]) -> Result<()> {
        let operands = Operands { buffers: &mut self.buffers, places };
        let kernels = &self.compiled.kernels;
        self.launches += 1;
        match launch.work {
            Work::Kernel(kernel) => kernels[kernel].run(operands)?,
            Work::Tiles(ref tiles) => prepared::run_tiles(kernels, tiles, operands)?,
            Work::Bundle(_) | Work::Merged(_) => {
                launch.kernels().into_iter().try_for_each(|(kernel, range)| {
                    kernels[kernel]
                        .run(Operands { buffers: operands.buffers, places: &places[range] })
                })?
            }
            Work::MatMul(ref product) => matmul::run(product, operands),
            Work::Scatter(ref scatter) => indexing::scatter(scatter, operands)?,
            Work::Argsort { rows, length } => indexing::argsort(rows, length, operands)?,
            Work::RadixSort(_) => unreachable!("the CPU has its own routine to sort"),
            Work::Fourier(transform) => self.compiled.transforms[transform].run(operands)?,
            Work::Host(ref host, ref sizes) => operands.call(host, sizes)?,
        }
        Ok(())
    }

    fn read(&mut self, (slot, offset): Location) -> Result<bool> {
        Ok(bool::view(&self.buffers[slot])[offset])
    }
}

impl Compiled {
    pub fn new(program: &Program, in_place: bool) -> Result<Self> {
        let settings = settings()?;
        let vector_bytes = settings.vector_bytes.unwrap_or(Target::CPU.vector_bytes);
        let target = Target { threads: settings.threads, vector_bytes, ..Target::CPU };
        let plan = compile(program, &target, in_place);
        let kernels = Prepared::all(&plan, settings)?;
        let transforms = plan.transforms.iter().map(|(f, ty)| Planned::new(*f, ty));
        let transforms = transforms.collect::<Result<_>>()?;
        let routine_bytes = if in_place { routine_bytes(program) } else { 0 };
        Ok(Self { kernels, transforms, plan, routine_bytes, duration: OnceLock::new() })
    }

    /// An estimate of the seconds that a run takes.
    pub fn duration(&self) -> Result<f64> {
        #[cfg(test)]
        if let Some(speeds) = PRETENDED.get() {
            return Ok(self.plan.duration(&speeds));
        }
        if let Some(&known) = self.duration.get() {
            return Ok(known);
        }
        let settings = settings()?;
        Ok(*self
            .duration
            .get_or_init(|| self.plan.duration(&speeds(settings.threads, settings.vector_bytes))))
    }

    /// The most memory that a run takes.
    pub fn bytes(&self) -> u64 {
        self.plan.bytes()
    }

    /// The inputs are `targets`, which it overwrites, and then `others`.
    pub fn run(
        &self,
        targets: &mut [&mut Storage],
        others: &[Arc<Storage>],
    ) -> Result<Vec<Storage>> {
        let mut targets =
            targets.iter_mut().map(|target| target.host_mut()).collect::<Result<Vec<_>>>()?;
        let lent = targets.iter().map(|_| Ok(Cow::Owned(Data::EMPTY)));
        let given = others.iter().map(|input| input.host().map(Cow::Borrowed));
        let own = self.plan.slots[self.plan.inputs..].iter();
        let own = own.map(|slot| pool::take(slot.dtype, slot.len).map(Cow::Owned));
        let buffers = lent.chain(given).chain(own).collect::<Result<Vec<_>>>()?;
        probe(self.routine_bytes)?;
        let mut exchange = |buffers: &mut [Cow<Data>]| {
            targets.iter_mut().zip(buffers).for_each(|(a, b)| std::mem::swap(*a, b.to_mut()));
        };

        let mut run = Run { compiled: self, buffers, launches: 0 };
        exchange(&mut run.buffers);
        let outcome = profile::walk(&self.plan, &mut run);
        exchange(&mut run.buffers);
        outcome?;
        usage::count(|usage| {
            usage.cpu_kernels += run.launches;
            usage.bytes_allocated += self.plan.bytes();
        });
        let mut own = run.buffers.into_iter().skip(self.plan.inputs).map(Cow::into_owned);
        let outputs = own.by_ref().take(self.plan.outputs).map(Storage::from).collect();
        own.for_each(pool::give);
        Ok(outputs)
    }
}
