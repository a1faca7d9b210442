//! Two-axis reduction: sums along both axes of a matrix that is never stored, from one evaluation of
//! each entry.
//!
//! The gradient of a sum over pairs has these. A tile of rows goes through the columns, a run of lanes at
//! a time. Sums down the columns are its carries. Sums along the rows grow in memory, a run wide, and
//! are added up as the tile ends.

use super::Planner;
use super::reduction::{reduced, sum_stores};
use crate::compile::Place;
use crate::compile::kernel::builder::{Code, KernelBuilder};
use crate::compile::plan::{Launch, Task, Tiles};
use crate::compile::{Access, Affine, Op, Work};
use crate::ir::{DType, Reduction, Type};
use rustc_hash::FxHashMap;

/// The most rows in a tile, whose sums should stay in a cache.
const MOST_ROWS: usize = 512;

/// One of the sums, and the position of the instruction that stores it.
struct Sum {
    store: usize,
    reduction: Reduction,
    dtype: DType,
    place: Place,
    index: Affine,
}

impl Planner<'_> {
    /// Launches `code`, which has sums along each of two axes.
    pub(super) fn schedule_two_axes(
        &mut self,
        code: &Code,
        extents: &[usize],
        reductions: &[Reduction],
    ) -> Vec<Task> {
        let sums = sum_stores(&code.instructions).into_iter().zip(reductions).map(
            |(store, &reduction)| {
                let instruction = &code.instructions[store];
                let Access { operand, index } = instruction.op.access().expect("a store").clone();
                Sum {
                    store,
                    reduction,
                    dtype: instruction.dtype,
                    place: code.places[operand].clone(),
                    index,
                }
            },
        );
        let (first, second): (Vec<_>, Vec<_>) = sums.partition(|sum| sum.index.stride(0) == 0);
        let can_move = |op: &Op| match op {
            Op::Check(_) | Op::Index(_) => false,
            _ => op.index().is_none_or(|index| index.strides().iter().all(|&stride| stride >= 0)),
        };
        if !code.instructions.iter().all(|instruction| can_move(&instruction.op)) {
            return self.one_after_another(code, extents, [first, second]);
        }
        self.decisions.two_axis_reduction.take();
        // Carries are the cheaper, so the axis with more sums is that of the rows.
        let (along, down, across) =
            if first.len() >= second.len() { (0, first, second) } else { (1, second, first) };
        let by_row = [Affine::along(along, 1), Affine::along(1 - along, 1)];
        let ([rows, columns], width) = ([extents[along], extents[1 - along]], code.run_width());
        let height = self.block(rows * columns).min(MOST_ROWS).min(rows);
        let (tiles, workers) = (rows.div_ceil(height), self.target.threads.min(rows / height));

        // From here on, the axes are the rows and the columns.
        let (mut main, finish) = (code.substitute(&by_row), KernelBuilder::default());
        let (start, end) = (KernelBuilder::default(), KernelBuilder::default());
        let (mut partials, mut growing) = (Vec::new(), Vec::new());
        for sum in &down {
            let partial = self.allocate(&Type::new(sum.dtype, &[tiles, columns]));
            let term = finish.load(sum.dtype, &partial, Affine::row_major(&[tiles, columns]));
            reduced(sum.reduction, term).store(&sum.place, sum.index.substitute(&by_row));
            main.instructions[sum.store].op = Op::Store(main.access(&partial, Affine::along(1, 1)));
            partials.push(partial.slot);
        }
        for sum in &across {
            let run =
                self.allocate(&Type::new(sum.dtype, &[workers * height * width + Tiles::SLACK]));
            let index = Affine::new(0, [width as isize, 1]);
            start.constant(sum.dtype, sum.reduction.identity()).store(&run, index.clone());
            let term = end.load(sum.dtype, &run, index.clone());
            reduced(sum.reduction, term).store(&sum.place, sum.index.substitute(&by_row));
            main.keep_in_memory(sum.store, &run, index);
            growing.push(run.slot);
        }

        let (start, end, mut tasks) = (start.finish(), end.finish(), Vec::new());
        for (first_tile, count, tile_rows) in
            [(0, rows / height, height), (rows / height, 1, rows % height)]
        {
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
                    let strides = [0, 1].map(|axis| access.index.stride(axis) as usize);
                    let (step, further) = match slot {
                        _ if growing.contains(slot) => ([0, height * width], 0),
                        _ if partials.contains(slot) => ([columns, 0], column),
                        _ => ([height * strides[0], 0], column * strides[1]),
                    };
                    access.index = Affine::new(
                        access.index.offset,
                        [1 - looped, looped].map(|a| strides[a] as isize),
                    );
                    access.operand =
                        *operands.entry((access.operand, strides)).or_insert_with(|| {
                            let offset = offset.shifted((first_tile * step[0] + further) as isize);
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
            if tile_rows > 0 {
                add(&start, 0, width, 0);
                (0..columns)
                    .step_by(width)
                    .for_each(|at| add(&main, at, width.min(columns - at), 0));
                add(&end, 0, width, 1);
                tasks.push(Task::Launch(Launch {
                    work: Work::Tiles(work),
                    places,
                    lines: self.lines.clone(),
                }));
            }
        }
        let reductions = Vec::from_iter(down.iter().map(|sum| sum.reduction));
        tasks.extend(self.schedule(finish.finish(), &[tiles, columns], &reductions));
        tasks
    }

    fn one_after_another(
        &mut self,
        code: &Code,
        extents: &[usize],
        sums: [Vec<Sum>; 2],
    ) -> Vec<Task> {
        let each = [0, 1].map(|axis| {
            let mut code = code.clone();
            sums[1 - axis].iter().for_each(|other| code.drop_sum(other.store));
            self.schedule(
                code,
                extents,
                &Vec::from_iter(sums[axis].iter().map(|sum| sum.reduction)),
            )
        });
        each.into_iter().flatten().collect()
    }
}

impl Code {
    fn access(&mut self, place: &Place, index: Affine) -> Access {
        self.places.push(place.clone());
        Access { operand: self.places.len() - 1, index }
    }

    /// The positions of the carry and the update of the sum that is stored here.
    fn parts_of_sum(&self, store: usize) -> [usize; 2] {
        let first_arg = |position: usize| self.instructions[position].args[0].index();
        let update = first_arg(first_arg(store));
        [first_arg(update), update]
    }

    fn drop_sum(&mut self, store: usize) {
        for position in [store, self.parts_of_sum(store)[1]] {
            self.instructions[position].op = Op::Copy;
        }
    }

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
