//! Which entries of a Jacobian can be other than zero, read from the program that computes its products.
//!
//! The pattern holds at every point, since no derivative is evaluated to find it. Columns that share no row
//! get one [colour](Graph::colours), and one tangent for each colour gives the whole matrix.

mod arrays;
mod graph;
mod interpreter;
mod sets;

pub(crate) use graph::Graph;
pub(crate) use interpreter::Input;

use crate::ir::Program;
use sets::Sets;
use std::ops::Range;

/// A matrix as dense panels. Columns come in *blocks* and rows in *groups*, and each group meets some blocks.
#[derive(PartialEq)]
pub(crate) struct Pattern {
    /// The first column of each block, then the number of columns.
    block_starts: Vec<usize>,
    /// Where each group starts, then where the last ends.
    bounds: Vec<Bound>,
    /// The blocks of each group, in increasing order.
    blocks: Vec<u32>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Bound {
    row: usize,
    block: usize,
    entry: usize,
}

/// One group of rows. Its `entries` are stored column by column, after those of the group before.
pub(crate) struct Panel<'a> {
    pub rows: Range<usize>,
    pub blocks: &'a [u32],
    pub entries: Range<usize>,
}

impl Panel<'_> {
    /// The number of its columns.
    pub fn width(&self) -> usize {
        self.entries.len() / self.rows.len().max(1)
    }
}

impl Pattern {
    pub fn dense(rows: usize, columns: usize) -> Self {
        let end = Bound { row: rows, block: 1, entry: rows.saturating_mul(columns) };
        Self {
            block_starts: vec![0, columns],
            bounds: vec![Bound::default(), end],
            blocks: vec![0],
        }
    }

    /// The pattern of a `program` that is linear in its [varying](Input::Varying) inputs. The rows are the
    /// elements of its outputs. `runs` cuts them into lengths that must each lie within one group.
    ///
    /// `None` if that takes sets of more than `budget` blocks in all.
    pub fn find(
        program: &Program,
        inputs: Vec<Input>,
        block_starts: Vec<usize>,
        runs: impl IntoIterator<Item = usize>,
        budget: usize,
    ) -> Option<Self> {
        let mut sets = Sets::new(block_starts.len() - 1, budget);
        let rows = interpreter::dependences(program, inputs, &mut sets)?;
        let mut pattern = Self { block_starts, bounds: vec![Bound::default()], blocks: Vec::new() };
        let (mut end, mut last) = (Bound::default(), None);
        for length in runs.into_iter().filter(|&length| length > 0) {
            let set = sets.union_of(rows[end.row..][..length].iter().copied());
            let blocks = sets.members(set)?;
            if last.is_some_and(|last| sets.members(last) == Some(blocks)) {
                pattern.bounds.pop();
            } else {
                pattern.blocks.extend(blocks);
            }
            let width: usize = blocks.iter().map(|&block| pattern.block(block).len()).sum();
            let (row, entry) = (end.row + length, end.entry + length * width);
            (end, last) = (Bound { row, block: pattern.blocks.len(), entry }, Some(set));
            pattern.bounds.push(end);
        }
        Some(pattern)
    }

    pub fn rows(&self) -> usize {
        self.bounds[self.bounds.len() - 1].row
    }

    pub fn columns(&self) -> usize {
        self.block_starts[self.block_starts.len() - 1]
    }

    pub fn entries(&self) -> usize {
        self.bounds[self.bounds.len() - 1].entry
    }

    /// The columns of a block.
    #[inline]
    pub fn block(&self, block: u32) -> Range<usize> {
        self.block_starts[block as usize]..self.block_starts[block as usize + 1]
    }

    pub fn columns_of(&self, blocks: &[u32]) -> impl Iterator<Item = usize> {
        blocks.iter().flat_map(|&block| self.block(block))
    }

    #[inline]
    fn panel(&self, group: usize) -> Panel<'_> {
        let (start, end) = (self.bounds[group], self.bounds[group + 1]);
        let blocks = &self.blocks[start.block..end.block];
        Panel { rows: start.row..end.row, blocks, entries: start.entry..end.entry }
    }

    pub fn panels(&self) -> impl Iterator<Item = Panel<'_>> {
        (0..self.bounds.len() - 1).map(|group| self.panel(group))
    }

    /// Calls `f` with each column of each panel: its number, its rows, and the place of its entries.
    #[inline]
    pub fn for_each_column(&self, mut f: impl FnMut(usize, Range<usize>, Range<usize>)) {
        for Panel { rows, blocks, entries } in self.panels() {
            let mut start = entries.start;
            for &block in blocks {
                for column in self.block(block) {
                    f(column, rows.clone(), start..start + rows.len());
                    start += rows.len();
                }
            }
        }
    }
}
