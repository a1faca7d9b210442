//! Two-axis reduction: sums along both axes of a matrix, from one evaluation of each entry.
//!
//! The gradient of a sum over pairs has these. A tile of rows goes through the columns, a run of lanes at
//! a time. Sums down the columns are its carries. Sums along the rows grow in memory, a run wide, and
//! are added up as the tile ends. Each matrix of a batch has tiles of its own.

use super::reduction::{Unfinished, reduced};
use super::{IterationSpace, Sum, Tiling};
use crate::compile::kernel::builder::{Code, KernelBuilder};
use crate::compile::plan::{Launch, Task, Tiles};
use crate::compile::schedule::Planner;
use crate::compile::{Affine, Op, Place, Work};
use crate::ir::Type;
use rustc_hash::FxHashMap;

impl Tiling {
    /// The numbers of rows, of columns and of matrices in a box of `extents`, and its coordinates by those.
    pub(super) fn axes(self, extents: &[usize]) -> ([usize; 3], Vec<Affine>) {
        let role = |axis| [self.rows, self.columns].iter().position(|&a| a == axis).unwrap_or(2);
        let mut lengths = [1; 3];
        (0..extents.len()).for_each(|axis| lengths[role(axis)] = extents[axis]);
        (lengths, (0..extents.len()).map(|axis| Affine::along(role(axis), 1)).collect())
    }

    /// A sum down the columns, as one over the matrices, their tiles and their columns.
    pub(super) fn by_tile(sum: &Sum, by_row: &[Affine]) -> Sum {
        let index = sum.index.substitute(by_row);
        Sum {
            index: Affine::new(index.offset, [index.stride(2), 0, index.stride(1)]),
            ..sum.clone()
        }
    }
}

/// The tiles of one launch, which follow each other along the rows or along the batch.
struct Series {
    /// The positions of the first, in the batch and among the tiles of its matrix.
    matrix: usize,
    tile: usize,
    count: usize,
    is_along_batch: bool,
    rows: usize,
}

/// The fewest launches that cover a `batch` of matrices, whose tiles have up to `height` of their `rows`.
fn series(batch: usize, rows: usize, height: usize) -> Vec<Series> {
    let across_batch = |tile: usize| {
        let rows = height.min(rows - tile * height);
        Series { matrix: 0, tile, count: batch, is_along_batch: true, rows }
    };
    let (whole, tiles) = (rows / height, rows.div_ceil(height));
    if whole <= batch {
        return (0..tiles).map(across_batch).collect();
    }
    let down_matrix =
        |matrix| Series { matrix, tile: 0, count: whole, is_along_batch: false, rows: height };
    (0..batch).map(down_matrix).chain((whole..tiles).map(across_batch)).collect()
}

impl Planner<'_> {
    pub(super) fn in_tiles(&mut self, space: &IterationSpace, tiling: Tiling) -> Vec<Task> {
        self.decisions.two_axis_reduction.take();
        // From here on, the axes are the rows, the columns and the batch.
        let ([rows, columns, batch], by_row) = tiling.axes(&space.extents);
        let (Tiling { height, width, .. }, mut main) = (tiling, space.code.substitute(&by_row));
        let (tiles, all_series) = (rows.div_ceil(height), series(batch, rows, height));
        let workers = self.target.threads.min(all_series[0].count);

        let (start, end) = (KernelBuilder::default(), KernelBuilder::default());
        let (mut partials, mut growing, mut unfinished) =
            (Vec::new(), Vec::new(), Unfinished::default());
        for sum in &space.sums {
            if sum.is_along(tiling.rows) {
                let by_tile = Tiling::by_tile(sum, &by_row);
                let partial =
                    self.finish_later(&mut unfinished, &by_tile, &[batch, tiles, columns]);
                let index = Affine::new(0, [0, 1, (tiles * columns) as isize]);
                main.instructions[sum.store].op = Op::Store(main.access(&partial, index));
                partials.push(partial.slot);
                continue;
            }
            let (mut place, mut result) = (sum.place.clone(), sum.index.substitute(&by_row));
            if batch > 1 && result.stride(2) == 0 {
                let index = Affine::new(result.offset, [0, result.stride(0)]);
                place = self.finish_later(
                    &mut unfinished,
                    &Sum { index, ..sum.clone() },
                    &[batch, rows],
                );
                result = Affine::new(0, [1, 0, rows as isize]);
            }
            let run =
                self.allocate(&Type::new(sum.dtype, &[workers * height * width + Tiles::SLACK]));
            let index = Affine::new(0, [width as isize, 1]);
            start.constant(sum.dtype, sum.reduction.identity()).store(&run, index.clone());
            reduced(sum.reduction, end.load(sum.dtype, &run, index.clone())).store(&place, result);
            main.keep_in_memory(sum.store, &run, index);
            growing.push(run.slot);
        }

        let (start, end, mut tasks) = (start.finish(), end.finish(), Vec::new());
        for Series { matrix, tile, count, is_along_batch, rows: tile_rows } in all_series {
            let (mut work, mut places) =
                (Tiles { count, workers: workers.min(count), ..Tiles::default() }, Vec::new());
            // Adds a kernel on `len` of the tile's columns. Its loop is along `looped`.
            let mut add = |code: &Code, column: usize, len: usize, looped: usize| {
                let (mut instructions, mut operands) =
                    (code.instructions.clone(), FxHashMap::default());
                for access in
                    instructions.iter_mut().filter_map(|instruction| instruction.op.access_mut())
                {
                    let (Place { slot, offset }, next) =
                        (&code.places[access.operand], operands.len());
                    let strides = [0, 1, 2].map(|axis| access.index.stride(axis) as usize);
                    let (per_tile, per_worker, per_column) = match slot {
                        _ if growing.contains(slot) => (0, height * width, 0),
                        _ if partials.contains(slot) => (columns, 0, 1),
                        _ => (height * strides[0], 0, strides[1]),
                    };
                    let further = matrix * strides[2] + tile * per_tile + column * per_column;
                    let step = [if is_along_batch { strides[2] } else { per_tile }, per_worker];
                    access.index = Affine::new(
                        access.index.offset,
                        [1 - looped, looped].map(|a| strides[a] as isize),
                    );
                    access.operand =
                        *operands.entry((access.operand, strides)).or_insert_with(|| {
                            let offset = offset.shifted(further as isize);
                            places.push(Place { slot: *slot, offset });
                            work.steps.push(step);
                            next
                        });
                }
                let extents = [tile_rows, len];
                let kernel = self.kernel_of(
                    [extents[1 - looped]][..].into(),
                    extents[looped],
                    &instructions,
                );
                work.kernels.push((kernel, places.len() - operands.len()..places.len()));
            };
            add(&start, 0, width, 0);
            (0..columns).step_by(width).for_each(|at| add(&main, at, width.min(columns - at), 0));
            add(&end, 0, width, 1);
            let (work, lines) = (Work::Tiles(work), self.lines.clone());
            tasks.push(Task::Launch(Launch { work, places, lines }));
        }
        tasks.extend(self.finish(unfinished));
        tasks
    }
}

impl Code {
    /// Makes each trip add its term to an element in memory, and not to a carry.
    fn keep_in_memory(&mut self, store: usize, place: &Place, index: Affine) {
        let ([carry, update], access) = (self.parts_of_sum(store), self.access(place, index));
        self.instructions[store].op = Op::Copy;
        self.instructions[carry].op = Op::Load(access.clone());
        self.instructions[carry].args.clear();
        self.instructions[update].op = Op::Store(access);
        self.instructions[update].args.remove(0);
    }
}
