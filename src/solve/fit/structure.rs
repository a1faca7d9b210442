//! Choosing between a dense and a sparse Jacobian, and computing its entries.

use super::jacobian::Jacobian;
use super::residuals::{Given, Residuals};
use super::sparse::Analysis;
use crate::backend::allocation::{collected, probe};
use crate::error::or_fail;
use crate::hi::Floats;
use crate::ir::{DType, Data, Type, kept};
use crate::run::{Leaf, Purpose};
use crate::solve::space::flat;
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
/// A row with more entries than this is *wide*, as that of a sum over all the parameters is. It would need a colour
/// for each, and fill `JᵀJ`. So if there are few, they come from reverse mode, and stay out of the factor.
const WIDE_ROW: usize = 256;
const MOST_WIDE_ROWS: usize = 32;
/// The most slopes that one call computes for a sparse Jacobian.
const SLOPES_AT_ONCE: usize = 1 << 21;

/// What is the same about the Jacobian at every point. It has a column for each free coordinate.
pub(super) struct Structure {
    pattern: Arc<Pattern>,
    /// That of each column, and the same for each coordinate as arrays. A fixed one has −1.
    colours: Vec<u32>,
    seeds: Vec<Leaf>,
    free: Vec<bool>,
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

        let wide_rows =
            pattern.panels().filter(|panel| panel.width() > WIDE_ROW).map(|panel| panel.rows.len());
        let are_few = (1..=MOST_WIDE_ROWS).contains(&wide_rows.sum());
        let widest =
            if are_few && residuals.gradient(&given.start).is_ok() { WIDE_ROW } else { usize::MAX };
        let narrow = || pattern.panels().filter(|panel| panel.width() <= widest);
        let products: f64 =
            narrow().map(|panel| panel.width() as f64 * panel.entries.len() as f64).sum();
        if SAVING * products > m as f64 * (n as f64).powi(2) {
            return None;
        }
        // Each row makes a square of `JᵀJ` dense.
        or_fail(probe(
            narrow().map(|panel| panel.width()).max()?.saturating_pow(2).saturating_mul(16),
        ));
        let graph = Graph::of(&pattern, widest);
        let (colours, analysis) =
            (graph.colours(&pattern), Analysis::new(&pattern, &graph, widest));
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
        Self { pattern: Arc::new(pattern), colours, seeds, free: free.to_vec(), analysis }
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
        let widest = self.analysis.as_ref().map_or(usize::MAX, |analysis| analysis.widest);
        for panel in self.pattern.panels().filter(|panel| panel.width() > widest) {
            for (i, row) in panel.rows.clone().enumerate() {
                let number = Leaf::filled(&Type::new(DType::I32, &[]), row as f64);
                let operands = x.arrays.iter().chain(&given.data.0).chain([&number]);
                let gradient = Floats(or_fail(residuals.gradient(x)).call(operands));
                let gradient = kept(&flat(&gradient, residuals.at), &self.free);
                let entries = jacobian.entries[panel.entries.clone()]
                    .iter_mut()
                    .skip(i)
                    .step_by(panel.rows.len());
                entries
                    .zip(self.pattern.columns_of(panel.blocks))
                    .for_each(|(entry, j)| *entry = gradient[j]);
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
