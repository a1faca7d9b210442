//! What the choice of a schedule knows of a group.

use super::{IterationSpace, Sum};
use crate::compile::affine::coalesce;
use crate::compile::schedule::estimate::{Counts, Transfer};
use crate::compile::{Affine, Mapping, Threshold};
use crate::ir::Shape;

/// The size of the vectors that the estimates assume. It is the same on every processor, since a schedule
/// decides how a sum rounds.
pub(super) const VECTOR_BYTES: Threshold = Threshold { usual: 64, small: 16 };
/// A loop is short if it has no more instructions than this for each of its sums.
const SHORT_PER_SUM: usize = 12;

/// An iteration space without its code.
#[derive(Clone)]
pub(super) struct Outline {
    pub extents: Shape,
    /// Without the stores of the sums, which depend on the schedule.
    pub counts: Counts,
    pub sums: Vec<Sum>,
    instructions: usize,
}

impl Outline {
    pub fn of(IterationSpace { code, extents, sums }: &IterationSpace) -> Self {
        let is_counted = |position: usize| {
            code.instructions[position].guard.is_none()
                && sums.iter().all(|sum| sum.store != position)
        };
        let counts =
            Counts::new(&code.instructions, extents, |at, axes| (axes, is_counted(at).into()));
        let (extents, sums) = (extents.clone(), sums.clone());
        Self { extents, counts, sums, instructions: code.instructions.len() }
    }

    /// That of the kernel which finishes a sum, from terms that fill a box of `extents`.
    pub fn finishing(sum: &Sum, extents: &[usize]) -> Self {
        let terms = Affine::row_major(extents);
        let (extents, merge) = coalesce(extents, &[&terms, &sum.index]);
        let load = Transfer::plain(terms.substitute(&merge), sum.dtype, &extents);
        let (lane_bytes, arithmetic) = (sum.dtype.bytes().max(4), vec![(load.axes, 1)]);
        let sums = vec![Sum { index: sum.index.substitute(&merge), ..sum.clone() }];
        let counts = Counts { lane_bytes, arithmetic, transfers: vec![load] };
        Self { extents, counts, sums, instructions: 0 }
    }

    pub fn elements(&self) -> usize {
        self.extents.iter().product()
    }

    /// The lanes in a vector, and in a block of them.
    pub fn widths(&self) -> [usize; 2] {
        let vector = VECTOR_BYTES.get() / self.counts.lane_bytes;
        [vector, vector * Mapping::MOST_VECTORS]
    }

    /// The sums of a short loop that hide each other's latency, as a power of two. Its runs can be that much
    /// narrower, so that one pass through memory has all their carries in registers.
    pub fn interleaved_sums(&self) -> usize {
        match self.instructions <= SHORT_PER_SUM * self.sums.len() {
            true => 1 << self.sums.len().min(Mapping::MOST_VECTORS).ilog2(),
            false => 1,
        }
    }
}
