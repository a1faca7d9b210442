//! The verifier of kernels: the types of instructions, the shape of the loop, and stores that no two
//! lanes disagree about.

use super::{Instruction, Kernel, Op};
use crate::compile::{Affine, Target};
use crate::ir::verify::{Verdict, require};
use crate::ir::{DType, Shape};

impl Kernel {
    pub fn verify(&self, target: &Target) -> Verdict {
        let Self { body, instructions, .. } = self;
        require!(
            body.start <= body.end && body.end <= instructions.len(),
            "its loop is out of range"
        );
        for (position, instruction) in instructions.iter().enumerate() {
            (self.check_types(position, instruction, target))
                .and_then(|()| self.check_phase(position, instruction))
                .map_err(|flaw| format!("instruction {position}: {flaw}"))?;
        }
        let with_op = |op: Op| (0..instructions.len()).filter(move |&at| instructions[at].op == op);
        let mut updated: Vec<_> =
            with_op(Op::Update).map(|at| instructions[at].args[0].index()).collect();
        updated.sort_unstable();
        require!(with_op(Op::Carry).eq(updated), "each carry must be updated once");
        self.check_regions()?;
        self.check_stores()
    }

    /// Regions are closed, inside the loop, and keep their values to themselves.
    fn check_regions(&self) -> Verdict {
        let (regions, all) = (self.regions(), &self.instructions);
        let bounds = all.iter().filter(|own| matches!(own.op, Op::If | Op::While(_) | Op::End));
        require!(bounds.count() == 2 * regions.len(), "a region is not closed");
        let mut ends = vec![all.len(); all.len()];
        for region in regions.into_iter().rev() {
            let is_inside = self.body.start <= region.start && region.end <= self.body.end;
            require!(is_inside, "the region at {} is outside the loop", region.start);
            ends[region.clone()].fill(region.end);
        }
        for (position, instruction) in all.iter().enumerate() {
            let is_visible = instruction.reads().all(|reg| position < ends[reg.index()]);
            require!(is_visible, "instruction {position} reads from a region that has ended");
        }
        Ok(())
    }

    /// An `index` as a function over a box, which leaves out the trips after a lane has stopped.
    ///
    /// With a `Stop`, an index that moves with the trip is a multiple of the stop's own, plus a part that
    /// does not move. The stop's negative values then take the place of the trips as the last axis.
    pub fn until_stop(&self, index: &Affine) -> (Affine, Shape) {
        let (trip, mut extents) = (self.lanes.len(), self.extents());
        let mut head =
            self.instructions[self.body.clone()].iter().map(|instruction| &instruction.op);
        match head.find(|&op| *op != Op::Carry) {
            Some(Op::Stop(stop)) if stop.stride(trip) != 0 => {
                let (least, greatest) = stop.range(&extents);
                extents[trip] = (greatest.min(-1) - least + 1).max(1) as usize;
                let difference = Affine::along(trip, 1).shifted(least).plus(-1, stop);
                (index.plus(index.stride(trip) / stop.stride(trip), &difference), extents)
            }
            _ => (index.clone(), extents),
        }
    }

    fn check_types(&self, position: usize, instruction: &Instruction, target: &Target) -> Verdict {
        use DType::{Bool, I32};
        let (Instruction { op, args, dtype, guard, .. }, all) = (instruction, &self.instructions);
        require!(
            instruction.reads().all(|reg| reg.index() < position),
            "it reads a later register"
        );
        require!(guard.is_none_or(|reg| all[reg.index()].dtype == Bool), "its guard is no boolean");
        let types: Vec<_> = args.iter().map(|reg| all[reg.index()].dtype).collect();
        let takes = |count: usize| types.len() == count && types.iter().all(|arg| arg == dtype);
        let fits = |arg: usize, last: usize| matches!(all[args[arg].index()].op, Op::Local(length) if last < length);
        let is_right = match op {
            Op::Constant(literal) => takes(0) && literal.dtype == *dtype,
            Op::Index(_) | Op::Stop(_) => takes(0) && *dtype == I32,
            Op::Load(_) => takes(0),
            Op::Gather(_, span) => types == [I32] && span.length > 0,
            Op::Scatter(_, span) => types == [I32, *dtype] && span.length > 0,
            Op::Local(length) => takes(0) && *length > 0,
            Op::Read(first, span) => types == [I32, *dtype] && fits(1, first + span.reach()),
            Op::Write(first, span) => {
                types == [I32, *dtype, *dtype] && fits(1, first + span.reach())
            }
            Op::If => types == [Bool],
            Op::While(_) => types == [Bool] && all[args[0].index()].op == Op::Local(1),
            Op::End => takes(0),
            Op::Check(_) => types == [Bool, I32, *dtype],
            Op::Select => types == [Bool, *dtype, *dtype],
            Op::Cast => types.len() == 1,
            Op::Less | Op::LessEqual | Op::Equal => {
                matches!(types[..], [a, b] if a == b) && *dtype == Bool
            }
            Op::Store(_) | Op::Carry | Op::Last | Op::Rotate(_) | Op::Copy => takes(1),
            Op::Update => takes(2),
            Op::Neg | Op::Abs => takes(1) && *dtype != Bool,
            Op::Not => takes(1) && !dtype.is_float(),
            Op::FiniteGuard | Op::Sqrt | Op::Round | Op::Pow2 | Op::Exponent | Op::Mantissa => {
                takes(1) && dtype.is_float()
            }
            Op::Lookup(table) => takes(1) && table.iter().all(|entry| entry.dtype == *dtype),
            Op::Add | Op::Sub | Op::Mul | Op::Div | Op::MulAbsorbing | Op::DivAbsorbing => {
                takes(2) && *dtype != Bool
            }
            Op::CopySign => takes(2) && dtype.is_float(),
            Op::MulAdd => takes(3) && dtype.is_float(),
            Op::And | Op::Or | Op::Xor | Op::ShiftLeft | Op::ShiftRight => {
                takes(2) && !dtype.is_float()
            }
        };
        require!(is_right, "`{op}` cannot make {dtype} of {types:?}");
        let is_supported = match *op {
            Op::Stop(_) => !target.vectors,
            Op::Rotate(shift) => {
                shift < target.subgroup_size
                    && self.lane_count().is_multiple_of(target.subgroup_size)
            }
            _ => true,
        };
        require!(is_supported, "the target cannot run `{op}`");
        Ok(())
    }

    /// Checks that an instruction is on the right side of the loop's bounds.
    fn check_phase(&self, position: usize, instruction: &Instruction) -> Verdict {
        let (Self { body, instructions, .. }, Instruction { op, args, .. }) = (self, instruction);
        let is_inside = body.contains(&position);
        if let Some(index) = op.index() {
            require!(index.strides().len() <= self.lanes.len() + 1, "its index has too many axes");
            let moves = index.stride(self.lanes.len()) != 0;
            require!(is_inside || !moves, "its index moves with the trip, outside the loop");
        }
        let op_of = |arg: usize| &instructions[args[arg].index()].op;
        let is_placed = match op {
            Op::Carry => {
                is_inside
                    && args[0].index() < body.start
                    && (position == body.start || instructions[position - 1].op == Op::Carry)
            }
            Op::Update => {
                is_inside
                    && *op_of(1) != Op::Carry
                    && (position + 1 == body.end || instructions[position + 1].op == Op::Update)
            }
            Op::Last => position >= body.end && *op_of(0) == Op::Update,
            Op::Stop(_) => {
                is_inside && (position == body.start || instructions[position - 1].op == Op::Carry)
            }
            _ => is_inside || instruction.reads().all(|reg| !body.contains(&reg.index())),
        };
        require!(is_placed, "`{op}` is out of place in or around the loop");
        Ok(())
    }

    /// Lanes and trips store to distinct elements, but along an axis where they all have one value.
    fn check_stores(&self) -> Verdict {
        let extents = self.extents();
        let stores = || {
            (self.instructions.iter().enumerate()).filter_map(|(position, instruction)| {
                let Op::Store(access) = &instruction.op else { return None };
                Some((position, &access.index, instruction.args[0]))
            })
        };
        for (position, index, _) in stores() {
            let (index, extents) = self.until_stop(index);
            require!(is_injective(&index, &extents), "store {position} writes an element twice");
        }
        // The lanes of a subgroup have one value once they have combined theirs.
        for axis in
            (0..self.lanes.len()).filter(|&axis| extents[axis] > 1 && !self.uses_subgroups())
        {
            let mut varies = None;
            for (position, _, value) in stores().filter(|(_, index, _)| index.stride(axis) == 0) {
                let varies = varies.get_or_insert_with(|| self.varying(|at| at.stride(axis) != 0));
                require!(!varies[value.index()], "store {position} is a race along axis {axis}");
            }
        }
        Ok(())
    }
}

/// Whether each axis that `index` depends on steps over all that the finer ones cover.
fn is_injective(index: &Affine, extents: &[usize]) -> bool {
    let axes = index.strides().iter().map(|stride| stride.unsigned_abs()).zip(extents);
    let mut axes: Vec<_> = axes.filter(|&(stride, &extent)| stride > 0 && extent > 1).collect();
    axes.sort_unstable();
    let widen = |covered: usize, (stride, extent): (usize, &usize)| {
        (stride > covered).then(|| covered + stride * (extent - 1))
    };
    axes.into_iter().try_fold(0, widen).is_some()
}
