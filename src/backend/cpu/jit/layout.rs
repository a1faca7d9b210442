//! A kernel's [`Mapping`] as the emitter needs it: the lengths of its loops, its pointers and its prefetches.

use super::listing::Listing;
use crate::backend::cpu::prepared::LINE;
use crate::compile::{Access, Affine, Instruction, Kernel, Mapping, Op};
use crate::ir::{DType, Shape};
use rustc_hash::FxHashMap;

/// The bytes by which an access may be from its stream's pointer, for each of three reasons: its offset,
/// its lane, and a prefetch.
const REACH: isize = 1 << 28;
/// An access that spans this many bytes waits for memory, unless it prefetches so many bytes ahead.
const LONG_SPAN: isize = 256 << 10;
const BYTES_AHEAD: isize = 1024;
/// One that takes longer strides than that looks so many trips ahead.
const TRIPS_AHEAD: isize = 8;

/// A pointer that moves with the loops. Accesses that differ only in their offsets share one.
pub(super) struct Stream {
    /// The operand that it points into. With none, it is a plain number that counts positions.
    pub operand: Option<usize>,
    pub element_bytes: isize,
    pub index: Affine,
}

pub(super) struct Layout {
    /// The size of a vector, and of a lane in it.
    pub bytes: usize,
    pub lane_bytes: usize,
    /// Past the loop's axis if the kernel has too few, so that every stride along it is 0.
    pub vector_axis: usize,
    pub row_axis: usize,
    pub row_len: usize,
    pub rows: usize,
    /// The axes that each block loops over, outermost first.
    pub inner: Shape,
    /// The kernel's lanes, with all those axes collapsed.
    pub outer: Shape,
    /// The vectors in a block.
    pub vectors: usize,
    pub streams: Vec<Stream>,
    /// For each instruction that has an index, its stream.
    pub stream_of: Vec<usize>,
    /// For each instruction, whether it differs along the vectors.
    pub varies: Vec<bool>,
    /// For each instruction, the bytes further on that it prefetches.
    pub prefetches: Vec<Option<isize>>,
}

impl Layout {
    /// `None` if the kernel has an operation or a stride that the emitter cannot take.
    pub fn new(kernel: &Kernel, mapping: &Mapping) -> Option<Self> {
        let (lanes, instructions) = (&kernel.lanes, &kernel.instructions);
        let Mapping { bytes, lane_bytes, vectors, ref inner, .. } = *mapping;
        let [vector_axis, row_axis] =
            [mapping.vector_axis, mapping.row_axis].map(|axis| axis.unwrap_or(lanes.len() + 1));
        let extent = |axis: usize| lanes.get(axis).copied().unwrap_or(1);
        let is_looped =
            |axis: usize| axis == vector_axis || axis == row_axis || inner.contains(&axis);
        let outer = (0..lanes.len()).map(|axis| if is_looped(axis) { 1 } else { lanes[axis] });

        let is_possible = instructions.iter().all(|each| {
            let from = each.args.last().map_or(each.dtype, |arg| instructions[arg.index()].dtype);
            let block = |stride: isize| stride.abs() * (8 * Mapping::MOST_VECTORS * LINE / 4) as isize;
            Listing::is_supported(&each.op, from, each.dtype)
                && each
                    .op
                    .access()
                    .is_none_or(|access| block(access.index.stride(vector_axis)) < REACH)
                && !matches!(each.op, Op::Gather(_, span) | Op::Scatter(_, span) if span.stride * 8 > REACH as usize)
        });
        let (streams, stream_of) = streams(kernel);
        is_possible.then(|| Self {
            bytes,
            lane_bytes,
            vector_axis,
            row_axis,
            row_len: extent(vector_axis),
            rows: extent(row_axis),
            outer: outer.collect(),
            inner: inner.clone(),
            vectors,
            streams,
            stream_of,
            prefetches: (0..instructions.len())
                .map(|position| prefetch(kernel, position, vector_axis))
                .collect(),
            varies: kernel.varying(|index| index.stride(vector_axis) != 0),
        })
    }

    /// The lanes in a vector.
    pub fn width(&self) -> usize {
        self.bytes / self.lane_bytes
    }

    pub fn block_len(&self) -> usize {
        self.vectors * self.width()
    }

    /// The whole blocks in a row.
    pub fn blocks(&self) -> usize {
        self.row_len / self.block_len()
    }

    pub fn blocks_and_tail(&self) -> usize {
        self.row_len.div_ceil(self.block_len())
    }
}

fn prefetch(kernel: &Kernel, position: usize, vector_axis: usize) -> Option<isize> {
    let Instruction { op: Op::Load(access) | Op::Store(access), dtype, .. } =
        &kernel.instructions[position]
    else {
        return None;
    };
    let (index, size) = (&access.index, dtype.bytes() as isize);
    let extents: Shape = kernel.lanes.iter().copied().chain([kernel.trips]).collect();
    let ((least, greatest), along) = (index.range(&extents), index.stride(vector_axis));
    if (greatest - least) * size < LONG_SPAN || along.abs() > 1 {
        return None;
    }
    // Of a stencil's accesses, only the foremost meets new lines.
    let leads = |other: &Access| {
        (other.operand, other.index.strides()) == (access.operand, index.strides())
            && (1..LONG_SPAN / 8).contains(&((other.index.offset - index.offset) * size))
    };
    if kernel.instructions.iter().filter_map(|each| each.op.access()).any(leads) {
        return None;
    }
    match size * if kernel.trips > 1 { index.stride(kernel.lanes.len()) } else { along } {
        0 => None,
        step if step.abs() <= BYTES_AHEAD / TRIPS_AHEAD => Some(step.signum() * BYTES_AHEAD),
        // A row that is not aligned starts in a line which the block before has already fetched.
        step => {
            (step.abs() < REACH / TRIPS_AHEAD).then_some(step * TRIPS_AHEAD + LINE as isize - 1)
        }
    }
}

fn streams(kernel: &Kernel) -> (Vec<Stream>, Vec<usize>) {
    let (mut streams, mut known) = (Vec::new(), FxHashMap::default());
    let mut stream_of = |op: &Op, dtype: DType| {
        let Some(index) = op.index() else { return usize::MAX };
        let operand = op.access().map(|access| access.operand);
        let element_bytes = operand.map_or(1, |_| dtype.bytes() as isize);
        let index = index.shifted(-(index.offset % (REACH / element_bytes)));
        *known.entry((operand, index.clone())).or_insert_with(|| {
            streams.push(Stream { operand, element_bytes, index });
            streams.len() - 1
        })
    };
    let positions =
        kernel.instructions.iter().map(|each| stream_of(&each.op, each.dtype)).collect();
    (streams, positions)
}
