//! From the work of a launch to the pipeline that does it.

use super::gpu::Abilities;
use super::memory::MOST_ELEMENTS;
use super::source::Signature;
use super::stream::{Dispatch, Position};
use super::wgsl::Part;
use super::{Gpu, product, radix, watchdog, wgsl};
use crate::compile::{Kernel, Launch, MatMul, Op, RadixSort, Work};
use crate::error::Result;
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

/// What a shader is written from.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Job {
    /// A kernel, or those of a bundle.
    Kernels(SmallVec<[usize; 1]>),
    /// Each kernel with its operands among those of the launch.
    Merged(Vec<(usize, Range<usize>)>),
    Product(MatMul),
    Sort(RadixSort, radix::Stage),
}

/// A job's pipeline, and what the plan does not say of it.
pub(super) struct Prepared {
    pub dispatch: Dispatch,
    /// The numbers in which the members of a bundle differ.
    pub columns: Vec<Vec<u32>>,
    /// For each operand of one member, whether it is written.
    pub writes: Vec<bool>,
}

impl Job {
    /// Those of a launch on these `operands`, in order. Each has the words that it reads after the offsets.
    pub fn all(launch: &Launch, operands: &[Position]) -> SmallVec<[(Self, Vec<u32>); 1]> {
        let job = match &launch.work {
            Work::Kernel(kernel) => Self::Kernels([*kernel].into()),
            Work::Bundle(members) => Self::Kernels(members[..].into()),
            Work::Merged(parts) => Self::Merged(parts.clone()),
            Work::MatMul(product) => Self::Product(product.clone()),
            &Work::RadixSort(sort) => {
                return radix::stages(sort, operands[0].0.slot.dtype)
                    .map(|(stage, words)| (Self::Sort(sort, stage), words.into()))
                    .collect();
            }
            _ => unreachable!("other routines were planned as kernels"),
        };
        smallvec![(job, Vec::new())]
    }

    pub fn members(&self) -> usize {
        if let Self::Kernels(members) = self { members.len() } else { 1 }
    }

    /// Compiles it for operands that are bound by `signature`. The `kernels` are those of the plan.
    pub fn prepare(
        &self,
        gpu: &Gpu,
        kernels: &[Kernel],
        signature: &Signature,
    ) -> Result<Prepared> {
        let Abilities { piece_bytes, team, exact_division, bindings, .. } = gpu.abilities;
        let count = signature.operands.len();
        let parts = match self {
            Self::Kernels(members) => {
                vec![Part {
                    members: members.iter().map(|&kernel| &kernels[kernel]).collect(),
                    operands: 0..count,
                }]
            }
            Self::Merged(parts) => Vec::from_iter(parts.iter().map(|(kernel, operands)| Part {
                members: vec![&kernels[*kernel]],
                operands: operands.clone(),
            })),
            Self::Product(_) | Self::Sort(..) => Vec::new(),
        };
        let (lanes, lane_work, writes, (shader, columns)) = match self {
            Self::Kernels(_) | Self::Merged(_) => {
                let work = |part: &Part| {
                    part.members.iter().map(|kernel| watchdog::kernel_work(kernel)).sum()
                };
                let shader = wgsl::shader(&parts, signature, piece_bytes, team, exact_division);
                (
                    wgsl::lanes(&parts),
                    parts.iter().map(work).max().unwrap_or(0),
                    wgsl::writes(&parts),
                    shader,
                )
            }
            Self::Product(product) => {
                let work = watchdog::product_work(product, signature.arrays[0].0);
                let shader = product::shader(product, signature, piece_bytes);
                (
                    product::invocations(product),
                    work,
                    vec![false, false, true],
                    (shader, Vec::new()),
                )
            }
            &Self::Sort(sort, stage) => {
                let ([lanes, entries], shader) =
                    (stage.extents(sort), radix::shader(stage, signature, piece_bytes));
                (
                    lanes,
                    watchdog::sort_work(entries),
                    Vec::from_iter((0..count).map(|operand| operand > 0)),
                    (shader, Vec::new()),
                )
            }
        };
        if lanes > MOST_ELEMENTS {
            return Err(gpu.error(format!("a kernel of {lanes} lanes passes the limit of 2³¹")));
        }
        if shader.bindings > bindings {
            let needed = shader.bindings;
            return Err(gpu.error(format!(
                "a kernel needs {needed} buffers of up to {piece_bytes} bytes, and the device binds {bindings}"
            )));
        }
        let ops = || {
            parts
                .iter()
                .flat_map(|part| &part.members[0].instructions)
                .map(|instruction| &instruction.op)
        };
        let dispatch = Dispatch {
            pipeline: gpu.pipelines.get(gpu, shader)?,
            lanes,
            trips: parts.first().map_or(1, |part| part.members[0].trips),
            lane_work,
            faults: ops()
                .filter_map(|op| if let Op::Check(fault) = op { Some(*fault) } else { None })
                .collect(),
            has_guard: ops().any(|op| *op == Op::FiniteGuard),
        };
        Ok(Prepared { dispatch, columns, writes })
    }
}
