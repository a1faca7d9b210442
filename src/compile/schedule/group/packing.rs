//! Packing: a small operand that a kernel reads again and again is first copied into the order in which
//! its vectors want it.
//!
//! Distances between the rows of two matrices have one. Their vectors lie along the rows of one matrix, and
//! would gather each of its columns again for every row of the other.

use super::{IterationSpace, Packing};
use crate::compile::kernel::builder::KernelBuilder;
use crate::compile::plan::Task;
use crate::compile::schedule::Planner;
use crate::compile::{Access, Affine, Op};
use crate::ir::{Shape, Type};

/// The row-major copy of what one load reads.
pub(super) struct Packed {
    pub shape: Shape,
    /// Where each of its elements comes from.
    pub source: Affine,
    /// Where the load finds its element in the copy.
    pub index: Affine,
}

impl Packing {
    /// For a load at `index`, over a box of `extents`.
    pub(super) fn of(&self, index: &Affine, extents: &[usize]) -> Packed {
        let mut moving = Shape::from_iter(index.axes().iter());
        moving.sort_by_key(|&axis| axis == self.axis);
        let shape = Shape::from_iter(moving.iter().map(|&axis| extents[axis]));
        let coordinates = Vec::from_iter(moving.iter().map(|&axis| Affine::along(axis, 1)));
        Packed {
            source: Affine::new(index.offset, moving.iter().map(|&axis| index.stride(axis))),
            index: Affine::row_major(&shape).substitute(&coordinates),
            shape,
        }
    }
}

impl Planner<'_> {
    /// Makes the code read copies, and returns the launches that make them.
    pub(super) fn pack(&mut self, space: &mut IterationSpace, packing: &Packing) -> Vec<Task> {
        self.decisions.packing.take();
        // Copies of one shape share a kernel.
        let (code, mut copies) = (&mut space.code, Vec::<(Shape, KernelBuilder)>::new());
        for &position in &packing.loads {
            let load = &code.instructions[position];
            let Access { operand, index } = load.op.access().expect("a load");
            let Packed { shape, source, index } = packing.of(index, &space.extents);
            let place = self.allocate(&Type::new(load.dtype, &shape));
            let layout = Affine::row_major(&shape);
            let copy = copies.iter().position(|(known, _)| *known == shape).unwrap_or_else(|| {
                copies.push((shape, KernelBuilder::default()));
                copies.len() - 1
            });
            copies[copy].1.load(load.dtype, &code.places[*operand], source).store(&place, layout);
            code.instructions[position].op = Op::Load(code.access(&place, index));
        }
        copies.iter().map(|(shape, copy)| self.launch_coalesced(shape, 1, &copy.finish())).collect()
    }
}
