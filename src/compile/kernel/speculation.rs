//! A quicker form of a kernel, in the hope that no zero has an infinity or a NaN to absorb.
//!
//! An absorbing product is then `a · b + 0`, if that is fused. Where the hope fails it is NaN, and stays
//! so through arithmetic. So the kernel looks for NaN only where such a value is stored or tested, and
//! if it finds one, the exact kernel must run instead.

use super::builder::{KernelBuilder, Scalar};
use crate::compile::{Instruction, Kernel, Op, Reg, Threshold};
use crate::ir::{DType, Literal};

const FLOATS: [DType; 2] = [DType::F32, DType::F64];
/// It pays if one operation in so many absorbs, over so many lanes and trips.
const LEAST_SHARE: usize = 16;
const LEAST_ELEMENTS: Threshold = Threshold { usual: 256, small: 2 };

impl Kernel {
    pub fn absorbs_much(&self) -> bool {
        let usual = self.instructions.iter().filter(|own| !matches!(own.op, Op::Constant(_)));
        let absorbing = usual.clone().filter(|own| own.op == Op::MulAbsorbing).count();
        absorbing * LEAST_SHARE >= usual.count()
            && self.lane_count() * self.trips >= LEAST_ELEMENTS.get()
    }

    /// `None` if a value that would need watching is not always computed.
    pub fn hopeful(&self) -> Option<Self> {
        let all = &self.instructions;
        let passes_on = |own: &Instruction| {
            use Op::*;
            let moves = matches!(own.op, Carry | Update | Last | Copy | Select | Cast | Neg | Abs);
            let computes = matches!(
                own.op,
                Add | Sub | Mul | Div | MulAdd | MulAbsorbing | DivAbsorbing | Sqrt
            );
            own.dtype.is_float() && (moves || computes)
        };
        let is_doubtful = self.reached(|own| own.op == Op::MulAbsorbing, passes_on);
        let read = all.iter().filter(|own| !passes_on(own)).flat_map(|own| &own.args);
        let mut watched: Vec<_> =
            read.map(|reg| reg.index()).filter(|&own| is_doubtful[own]).collect();
        watched.sort_unstable();
        watched.dedup();
        if watched.iter().any(|&own| all[own].guard.is_some()) {
            return None;
        }

        // The zeros come first.
        let moved = |position: usize| Reg((position + FLOATS.len()) as u32);
        let zeros = FLOATS.map(|dtype| {
            let (op, args) = (Op::Constant(Literal::new(dtype, 0.0)), Default::default());
            Instruction { op, args, dtype, guard: None }
        });
        let plain = all.iter().cloned().map(|mut own| {
            own.args.iter_mut().chain(&mut own.guard).for_each(|reg| *reg = moved(reg.index()));
            if own.op == Op::MulAbsorbing {
                own.op = Op::MulAdd;
                own.args.push(Reg(u32::from(own.dtype == FLOATS[1])));
            }
            own
        });
        let builder = KernelBuilder::after(zeros.into_iter().chain(plain).collect());
        for (dtype, in_body) in FLOATS.into_iter().flat_map(|dtype| [(dtype, true), (dtype, false)])
        {
            let is_wanted =
                |&&own: &&usize| all[own].dtype == dtype && self.body.contains(&own) == in_body;
            let values = watched.iter().filter(is_wanted).map(|&own| builder.value(moved(own)));
            let Some(mut sum) = total(values.collect()) else { continue };
            if in_body {
                let so_far = sum.constant(0.0).carry();
                sum = so_far.update(so_far + sum);
            }
            sum.doubt();
        }
        Some(Self::new(self.lanes.clone(), self.trips, &builder.finish().instructions))
    }
}

/// By pairs, so that it makes no long chain.
fn total(mut values: Vec<Scalar>) -> Option<Scalar> {
    while values.len() > 1 {
        values =
            values.chunks(2).map(|pair| pair.get(1).map_or(pair[0], |&b| pair[0] + b)).collect();
    }
    values.pop()
}
