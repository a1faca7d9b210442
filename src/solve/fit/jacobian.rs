//! The Jacobian on the host, as the dense panels of its pattern, and how it is filled.

use super::residuals::{Given, Residuals};
use super::sparse::Analysis;
use crate::backend::allocation::{collected, probe};
use crate::error::or_fail;
use crate::ir::{DType, Data, Type};
use crate::run::{Leaf, Purpose};
use crate::solve::dense::{add_multiple, dot, ratio};
use crate::solve::unknowns::Unknowns;
use crate::sparsity::{Graph, Input, Pattern};
use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

/// With fewer columns than this, finding the pattern cannot pay.
const FEWEST_COLUMNS: usize = 48;
/// The trailing axes of an array of parameters are one block, if they hold no more numbers than this.
const WIDEST_BLOCK: usize = 16;
/// A pattern is used if `JᵀJ` takes this many times fewer products with it.
const SAVING: f64 = 8.0;
/// The most slopes that one call computes for a sparse Jacobian.
const SLOPES_AT_ONCE: usize = 1 << 21;

/// What is the same about the Jacobian at every point. It has a column for each free coordinate.
pub(super) struct Structure {
    pattern: Arc<Pattern>,
    /// That of each column, and the same for each coordinate as arrays. A fixed one has −1.
    colours: Vec<u32>,
    seeds: Vec<Leaf>,
    /// `None` if it is dense.
    pub analysis: Option<Arc<Analysis>>,
}

impl Structure {
    pub fn dense(residuals: &Residuals, start: &Unknowns, free: &[bool]) -> Self {
        let columns = free.iter().filter(|&&free| free).count();
        let pattern = Pattern::dense(residuals.rows(), columns);
        Self::new(pattern, (0..columns as u32).collect(), None, start, free)
    }

    /// `None` unless the Jacobian is sparse enough for that to pay.
    pub fn sparse(residuals: &Residuals, given: &Given, free: &[bool]) -> Option<Self> {
        let (m, n) = (residuals.rows(), free.iter().filter(|&&free| free).count());
        if n < FEWEST_COLUMNS {
            return None;
        }
        let (mut inputs, mut starts, mut flags) = (Vec::new(), vec![0], free);
        for ty in &given.start.space.step.types {
            let widths = (1..ty.shape.len()).map(|axis| ty.shape[axis..].iter().product());
            let width =
                widths.into_iter().find(|width| (1..=WIDEST_BLOCK).contains(width)).unwrap_or(1);
            let mut blocks = Vec::new();
            for run in flags.split_off(..ty.len())?.chunks(width) {
                blocks.extend(run.iter().map(|free| free.then_some(starts.len() as u32 - 1)));
                let count = run.iter().filter(|&&free| free).count();
                starts.extend((count > 0).then_some(starts[starts.len() - 1] + count));
            }
            inputs.push(Input::Varying(blocks));
        }
        inputs.extend(given.start.arrays.iter().map(|_| Input::Unknown));
        inputs.extend(given.data.0.iter().cloned().map(Input::Known));
        inputs.extend(given.free.0.iter().map(|_| Input::Unknown));
        let runs =
            residuals.parts.iter().flat_map(|part| repeat_n(part.size, part.rows / part.size));
        let budget = starts.len().saturating_mul(64 + m / 8);
        let pattern = Pattern::find(&residuals.slopes, inputs, starts, runs, budget)?;

        let widths = || {
            pattern.panels().map(|panel| (panel.entries.len() / panel.rows.len(), panel.rows.len()))
        };
        let products: f64 =
            widths().map(|(width, rows)| (width as f64).powi(2) * rows as f64).sum();
        if SAVING * products > m as f64 * (n as f64).powi(2) {
            return None;
        }
        // One wide row makes that much of `JᵀJ` dense.
        or_fail(probe(
            widths().map(|(width, _)| width).max()?.saturating_pow(2).saturating_mul(16),
        ));
        let graph = Graph::of(&pattern);
        let (colours, analysis) = (graph.colours(&pattern), Analysis::new(&pattern, &graph));
        Some(Self::new(pattern, colours, Some(Arc::new(analysis)), &given.start, free))
    }

    fn new(
        pattern: Pattern,
        colours: Vec<u32>,
        analysis: Option<Arc<Analysis>>,
        start: &Unknowns,
        free: &[bool],
    ) -> Self {
        let mut next = colours.iter().map(|&colour| colour as i32);
        let mut all = free.iter().map(|&free| if free { next.next().unwrap_or(-1) } else { -1 });
        let array = |ty: &Type| {
            Leaf::from_data(&ty.shape, Data::I32(all.by_ref().take(ty.len()).collect()))
        };
        let seeds = start.space.step.types.iter().map(array).collect();
        Self { pattern: Arc::new(pattern), colours, seeds, analysis }
    }

    pub fn evaluate(&self, residuals: &Residuals, given: &Given, x: &Unknowns) -> Jacobian {
        let entries = or_fail(collected(repeat_n(0.0, self.pattern.entries())));
        let mut jacobian = Jacobian { pattern: self.pattern.clone(), entries };
        let count = self.colours.iter().max().map_or(0, |&last| last as usize + 1);
        let most =
            if self.analysis.is_some() { SLOPES_AT_ONCE / self.pattern.rows() } else { count };
        let size = count.div_ceil(count.div_ceil(most.max(1)).max(1)).max(1);
        for first in (0..count).step_by(size) {
            let colour = Leaf::filled(&Type::new(DType::I32, &[]), first as f64);
            let operands = [&colour].into_iter().chain(&self.seeds).chain(&x.arrays);
            let operands = operands.chain(&given.data.0).chain(&given.free.0);
            let mut top = 0;
            for slopes in residuals.by_colours(size, &x.space.step.types).call(operands) {
                let rows = top..top + slopes.ty().len() / size;
                or_fail(slopes.read(Purpose::Compute, residuals.at, |data| match data {
                    Data::F64(slopes) => {
                        self.fill(&mut jacobian, slopes, first..first + size, &rows)
                    }
                    other => self.fill(&mut jacobian, &other.to_f64s(), first..first + size, &rows),
                }));
                top = rows.end;
            }
        }
        jacobian
    }

    /// Copies the `slopes` of one array of residuals, which are these `rows`, along these `colours`.
    fn fill(
        &self,
        jacobian: &mut Jacobian,
        slopes: &[f64],
        colours: Range<usize>,
        rows: &Range<usize>,
    ) {
        jacobian.for_each_column(|column, met, entries| {
            let (colour, start, end) =
                (self.colours[column] as usize, met.start.max(rows.start), met.end.min(rows.end));
            if start < end && colours.contains(&colour) {
                let from = &slopes[(colour - colours.start) * rows.len() + start - rows.start..];
                entries[start - met.start..end - met.start]
                    .iter_mut()
                    .zip(from)
                    .for_each(|(to, from)| *to = *from);
            }
        });
    }
}

pub(super) struct Jacobian {
    pub pattern: Arc<Pattern>,
    pub entries: Vec<f64>,
}

impl Jacobian {
    /// Calls `f` with the number, the rows and the entries of each column of each panel.
    #[inline]
    pub fn for_each_column(&mut self, mut f: impl FnMut(usize, Range<usize>, &mut [f64])) {
        let entries = &mut self.entries;
        self.pattern.for_each_column(|column, rows, place| f(column, rows, &mut entries[place]));
    }

    /// The norm of each column, free of overflow. It is not finite if an entry is not.
    pub fn norms(&mut self) -> Vec<f64> {
        let mut largest = vec![f64::MIN_POSITIVE; self.pattern.columns()];
        self.for_each_column(|j, _, entries| {
            largest[j] = entries
                .iter()
                .fold(largest[j], |most, x| if x.abs() > most { x.abs() } else { most });
        });
        let (scales, mut sums) =
            (Vec::from_iter(largest.iter().map(|x| x.recip())), vec![0.0; largest.len()]);
        self.for_each_column(|j, _, entries| {
            sums[j] += entries.iter().map(|x| (x * scales[j]).powi(2)).sum::<f64>()
        });
        largest.iter().zip(sums).map(|(largest, sum)| largest * sum.sqrt()).collect()
    }

    /// A divisor of zero clears its column.
    pub fn divide_columns(&mut self, divisors: &[f64]) {
        self.for_each_column(|j, _, entries| {
            entries.iter_mut().for_each(|x| *x = ratio(*x, divisors[j]))
        });
    }

    /// `J·step`.
    pub fn times(&self, step: &[f64]) -> Vec<f64> {
        let mut image = vec![0.0; self.pattern.rows()];
        self.pattern.for_each_column(|j, rows, place| {
            add_multiple(&mut image[rows], step[j], &self.entries[place])
        });
        image
    }

    /// `Jᵀ·vector`.
    pub fn along(&self, vector: &[f64]) -> Vec<f64> {
        let mut image = vec![0.0; self.pattern.columns()];
        self.pattern
            .for_each_column(|j, rows, place| image[j] += dot(&self.entries[place], &vector[rows]));
        image
    }
}
