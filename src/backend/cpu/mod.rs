//! The portable CPU back end: an interpreter that runs each instruction over a tile of lanes.

mod code;
mod machine;
mod matmul;
mod real;
mod tile;

use super::{Data, Storage, usage};
use crate::compile::{Limits, Plan, Work, compile};
use crate::error::Result;
use crate::ir::Program;
use code::{Code, WIDE};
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
    matmul: true,
};

pub(super) struct Compiled {
    plan: Plan,
    kernels: Vec<Code>,
}

/// The buffers of a plan, and where in them the operands of one launch start.
struct Operands<'a, 'b> {
    buffers: &'a mut [Cow<'b, Data>],
    places: &'a [(usize, usize)],
}

impl Compiled {
    pub fn new(program: &Program) -> Self {
        let plan = compile(program, &LIMITS);
        Self { kernels: plan.kernels.iter().map(Code::new).collect(), plan }
    }

    pub fn run(&self, inputs: &[Arc<Storage>]) -> Result<Vec<Storage>> {
        let given = inputs.iter().map(|input| input.host().map(Cow::Borrowed));
        let own = self.plan.slots[self.plan.inputs..].iter();
        let own = own.map(|slot| Data::zeros(slot.dtype, slot.len).map(Cow::Owned));
        let mut buffers = given.chain(own).collect::<Result<Vec<_>>>()?;

        let (mut narrow, mut wide) = (Machine::<1>::default(), Machine::<WIDE>::default());
        let mut launches = 0;
        self.plan.walk(|work, places| {
            let operands = Operands { buffers: &mut buffers, places };
            match work {
                &Work::Kernel(k) if self.kernels[k].width == 1 => {
                    narrow.run(&self.kernels[k], operands)
                }
                &Work::Kernel(k) => wide.run(&self.kernels[k], operands),
                Work::MatMul(product) => matmul::run(product, operands),
            }
            launches += 1;
            Ok::<_, crate::Error>(())
        })?;
        usage::count(|usage| usage.cpu_kernels += launches);
        let outputs = buffers.into_iter().skip(self.plan.inputs).take(self.plan.outputs);
        Ok(outputs.map(|data| data.into_owned().into()).collect())
    }
}
