//! What a launch does, in words and in bytes.

use crate::compile::{Kernel, Launch, MatMul, Op, Plan, RadixSort, Scatter, Tiles, Work};
use rustc_hash::FxHashMap;

impl Plan {
    /// A description, and the bytes that it reads and writes on the host.
    pub fn summary(&self, launch: &Launch) -> (String, u64) {
        let description = match &launch.work {
            Work::Kernel(kernel) => describe(&self.kernels[*kernel]),
            Work::Bundle(members) => {
                format!("{} like {}", members.len(), describe(&self.kernels[members[0]]))
            }
            Work::Merged(parts) => {
                Vec::from_iter(parts.iter().map(|(kernel, _)| describe(&self.kernels[*kernel])))
                    .join(" beside ")
            }
            Work::Tiles(Tiles { kernels, count, .. }) => {
                let mut each = Vec::from_iter(
                    kernels.iter().map(|(kernel, _)| describe(&self.kernels[*kernel])),
                );
                each.dedup();
                format!("{count} tiles of {}", each.join("; "))
            }
            Work::MatMul(MatMul { batch, size: [rows, terms, columns], .. }) => {
                let (left, right) = ([&batch[..], &[*rows, *terms]].concat(), [terms, columns]);
                format!("product of {left:?} and {right:?}")
            }
            Work::Scatter(Scatter { lists, count, length, .. }) => {
                format!("scatter of {} into {length}", lists * count)
            }
            Work::Argsort { rows, length } | Work::RadixSort(RadixSort { rows, length }) => {
                format!("sort of {:?}", [rows, length])
            }
            Work::Fourier(transform) => {
                let (fourier, ty) = &self.transforms[*transform];
                format!("Fourier transform of {:?} along {}", ty.shape, fourier.axis)
            }
            Work::Host(..) => "host code".into(),
        };
        (description, self.bytes_moved(launch) as u64)
    }

    pub(super) fn bytes_moved(&self, launch: &Launch) -> usize {
        let size = |operand: usize| self.slots[launch.places[operand].slot].dtype.bytes();
        let of_kernels =
            || launch.kernels().iter().map(|(kernel, _)| traffic(&self.kernels[*kernel])).sum();
        match &launch.work {
            Work::Kernel(_) | Work::Bundle(_) | Work::Merged(_) => of_kernels(),
            Work::Tiles(tiles) => tiles.count * of_kernels(),
            Work::MatMul(MatMul { batch, size: [rows, terms, columns], .. }) => {
                batch.iter().product::<usize>()
                    * (rows * terms + terms * columns + rows * columns)
                    * size(0)
            }
            Work::Scatter(Scatter { lists, count, outer, length, inner }) => {
                lists * (outer * (count + length) * inner * size(0) + count * size(1))
            }
            Work::Argsort { rows, length } => rows * length * (size(0) + size(1)),
            // A pass for each byte, if none is skipped, reads a position and a word twice and writes them once.
            Work::RadixSort(RadixSort { rows, length }) => rows * length * size(0) * 6 * size(1),
            Work::Fourier(transform) => 4 * self.transforms[*transform].1.bytes(),
            Work::Host(_, sizes) => sizes.iter().map(|slot| slot.len * slot.dtype.bytes()).sum(),
        }
    }
}

fn describe(kernel: &Kernel) -> String {
    let operations = kernel.operations().div_ceil(kernel.trips);
    match kernel.trips {
        1 => format!("{operations} operations on {:?}", kernel.lanes),
        trips => format!("{operations} operations on {:?}, {trips} times", kernel.lanes),
    }
}

/// Accesses to one operand may overlap, so they count for no more than the stretch that they span.
fn traffic(kernel: &Kernel) -> usize {
    let all = kernel.extents();
    let mut operands = FxHashMap::default();
    for instruction in &kernel.instructions {
        let Some(access) = instruction.op.access() else { continue };
        let moves = |&axis: &usize| access.index.stride(axis) != 0;
        let (mut count, (least, mut greatest)) = (
            (0..all.len()).filter(moves).map(|axis| all[axis]).product::<usize>(),
            access.index.range(&all),
        );
        if let Op::Gather(_, span) | Op::Scatter(_, span) = instruction.op {
            (count, greatest) = (all.iter().product(), greatest + span.reach() as isize);
        }
        let (total, low, high): &mut (usize, _, _) =
            operands.entry((access.operand, instruction.dtype)).or_insert((0, least, greatest));
        (*total, *low, *high) = (*total + count, least.min(*low), greatest.max(*high));
    }
    let each = operands.into_iter();
    each.map(|((_, dtype), (total, low, high))| {
        dtype.bytes() * total.min((high - low + 1) as usize)
    })
    .sum()
}
