//! The portable CPU back end: an interpreter that runs each instruction over a tile of lanes.

mod code;
mod fourier;
mod indexing;
mod machine;
mod matmul;
mod real;
mod tile;

use super::{Storage, usage};
use crate::compile::{Executor, Limits, Location, Plan, Slot, Work, compile};
use crate::error::Result;
use crate::ir::{DType, Data, Host, Program, Stored, with_element};
use code::{Code, WIDE};
use fourier::Planned;
use machine::Machine;
use std::borrow::Cow;
use std::sync::Arc;

const LIMITS: Limits = Limits {
    instructions: 1 << 10,
    loop_instructions: 1 << 15,
    accesses: 1 << 10,
    trips: usize::MAX,
    bindings: u32::MAX as usize,
    bindings_of: &|_| 0,
    in_order: true,
};

pub(super) struct Compiled {
    plan: Plan,
    kernels: Vec<Code>,
    transforms: Vec<Planned>,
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
    fn writing<const N: usize>(
        self,
        written: [usize; N],
        f: impl FnOnce(&Self, [(&mut Data, usize); N]),
    ) {
        let places = written.map(|operand| self.places[operand]);
        let mut results = places.map(|(slot, offset)| {
            (std::mem::replace(&mut self.buffers[slot], Cow::Owned(Data::EMPTY)), offset)
        });
        f(&self, results.each_mut().map(|(result, offset)| (result.to_mut(), *offset)));
        places
            .into_iter()
            .zip(results)
            .for_each(|((slot, _), (result, _))| self.buffers[slot] = result);
    }

    fn call(self, host: &Host, sizes: &[Slot]) -> Result<()> {
        let count = sizes.len() - host.results.len();
        let copy = |(i, &Slot { dtype, len })| with_element!(dtype, T => T::wrap(self.elements::<T>(i)[..len].to_vec()));
        let results = (host.run)(sizes[..count].iter().enumerate().map(copy).collect())?;
        for (result, &(slot, offset)) in results.iter().zip(&self.places[count..]) {
            with_element!(result.dtype(), T => {
                let (from, to) = (T::view(result), T::view_mut(self.buffers[slot].to_mut()));
                to[offset..][..from.len()].copy_from_slice(from);
            });
        }
        Ok(())
    }
}

/// One run of a plan.
struct Run<'a> {
    kernels: &'a [Code],
    transforms: &'a [Planned],
    buffers: Vec<Cow<'a, Data>>,
    narrow: Machine<1>,
    wide: Machine<WIDE>,
    launches: u64,
}

impl Executor for Run<'_> {
    fn launch(&mut self, work: &Work, places: &[Location]) -> Result<()> {
        let operands = Operands { buffers: &mut self.buffers, places };
        self.launches += 1;
        match *work {
            Work::Kernel(k) if self.kernels[k].width == 1 => {
                self.narrow.run(&self.kernels[k], operands)?
            }
            Work::Kernel(k) => self.wide.run(&self.kernels[k], operands)?,
            Work::Bundle(_) => unreachable!("launches in order are not bundled"),
            Work::MatMul(ref product) => matmul::run(product, operands),
            Work::Scatter(ref scatter) => indexing::scatter(scatter, operands),
            Work::Argsort { rows, length } => indexing::argsort(rows, length, operands),
            Work::Fourier(transform) => self.transforms[transform].run(operands),
            Work::Host(ref host, ref sizes) => operands.call(host, sizes)?,
        }
        Ok(())
    }

    fn read(&mut self, (slot, offset): Location) -> Result<bool> {
        Ok(bool::view(&self.buffers[slot])[offset])
    }
}

impl Compiled {
    pub fn new(program: &Program, in_place: bool) -> Self {
        let plan = compile(program, &LIMITS, in_place);
        let transforms = plan.transforms.iter().map(|(f, ty)| Planned::new(*f, ty)).collect();
        Self { kernels: plan.kernels.iter().map(Code::new).collect(), transforms, plan }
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
        let own = own.map(|slot| Data::zeros(slot.dtype, slot.len).map(Cow::Owned));
        let buffers = lent.chain(given).chain(own).collect::<Result<Vec<_>>>()?;
        let mut exchange = |buffers: &mut [Cow<Data>]| {
            targets.iter_mut().zip(buffers).for_each(|(a, b)| std::mem::swap(*a, b.to_mut()));
        };

        let (narrow, wide) = (Machine::default(), Machine::default());
        let mut run = Run {
            kernels: &self.kernels,
            transforms: &self.transforms,
            buffers,
            narrow,
            wide,
            launches: 0,
        };
        exchange(&mut run.buffers);
        let outcome = self.plan.walk(&mut run);
        exchange(&mut run.buffers);
        outcome?;
        usage::count(|usage| {
            usage.cpu_kernels += run.launches;
            usage.bytes_allocated += self.plan.bytes();
        });
        let outputs = run.buffers.into_iter().skip(self.plan.inputs).take(self.plan.outputs);
        Ok(outputs.map(|data| data.into_owned().into()).collect())
    }
}
