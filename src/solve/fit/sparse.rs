//! Linear least squares by the sparse Cholesky factor of `JᵀJ`, in an order that is found once.
//!
//! Forming `JᵀJ` leaves its eigenvalues with an error of some ε. If the least is not well above that, a *shift*
//! is added to the diagonal, and the unknowns whose variances follow the shift are undetermined.

use super::equations::{Damped, Equations};
use super::jacobian::Jacobian;
use crate::backend::allocation::{collected, make_room, reserve};
use crate::error::or_fail;
use crate::routines::{SparseCholesky, elimination_order};
use crate::solve::dense::{Inverse, add_multiple, dot, norm, probe};
use crate::sparsity::{Graph, Pattern};
use std::cell::{OnceCell, RefCell};
use std::iter::repeat_n;
use std::sync::Arc;

/// An eigenvalue below this many times the rounding error counts as zero.
const SINGULAR: f64 = 8.0;
/// The shift, in rounding errors.
const SHIFT: f64 = 64.0;
/// An unknown is undetermined if halving the shift multiplies its variance by more than this.
const FOLLOWS_SHIFT: f64 = 1.05;
/// A weight that holds its unknown at zero.
const HOLDING: f64 = 1e100;
/// The most columns of zeros that are listed as dependent.
const MOST_DEPENDENCES: usize = 8;

/// The pattern of `JᵀJ` in its order of elimination. The columns of a block stay together, and each holds all
/// the rows of the blocks that it meets from itself on.
pub(super) struct Analysis {
    cholesky: SparseCholesky,
    /// The position of each column in that order.
    positions: Vec<usize>,
    /// The most rows of any column of `J`.
    longest: usize,
    /// Rows of `J` with more entries than this are left out.
    pub widest: usize,
}

impl Analysis {
    pub fn new(pattern: &Pattern, graph: &Graph, widest: usize) -> Self {
        let order = or_fail(elimination_order(&graph.starts, &graph.neighbours));
        let mut positions = vec![0; pattern.columns()];
        order
            .iter()
            .flat_map(|&block| pattern.block(block))
            .zip(0..)
            .for_each(|(j, at)| positions[j] = at);
        let (mut starts, mut rows, mut met) = (vec![0], Vec::new(), Vec::new());
        for &block in &order {
            let first = positions[pattern.block(block).start];
            let columns =
                graph.neighbours(block).iter().flat_map(|&other| &positions[pattern.block(other)]);
            met.clear();
            met.extend(
                columns.filter(|&&position| position >= first).map(|&position| position as u32),
            );
            met.sort_unstable();
            for _ in pattern.block(block) {
                or_fail(reserve(&mut rows, met.len()));
                rows.extend_from_slice(&met);
                starts.push(rows.len());
            }
        }
        rows.shrink_to_fit();
        let mut lengths = vec![0; pattern.columns()];
        pattern.for_each_column(|j, rows, _| lengths[j] += rows.len());
        let longest = lengths.into_iter().max().unwrap_or(0);
        Self { cholesky: or_fail(SparseCholesky::new(&starts, rows)), positions, longest, widest }
    }

    /// The entries of `JᵀJ`.
    fn assemble(&self, Jacobian { pattern, entries }: &Jacobian) -> Vec<f64> {
        let mut normal = or_fail(collected(repeat_n(0.0, self.cholesky.entries())));
        let mut blocks = Vec::new();
        for panel in pattern.panels().filter(|panel| panel.width() <= self.widest) {
            let (mut rest, rows) = (&entries[panel.entries], panel.rows.len());
            blocks.clear();
            blocks.extend(panel.blocks.iter().filter_map(|&block| {
                let columns = pattern.block(block);
                Some((self.positions[columns.start], rest.split_off(..columns.len() * rows)?))
            }));
            // The loops are several times faster for a number of rows that the compiler knows.
            match rows {
                1 => self.add_panel(&mut normal, &blocks, 1),
                2 => self.add_panel(&mut normal, &blocks, 2),
                3 => self.add_panel(&mut normal, &blocks, 3),
                6 => self.add_panel(&mut normal, &blocks, 6),
                _ => self.add_panel(&mut normal, &blocks, rows),
            }
        }
        normal
    }

    /// Adds the products of a panel's `blocks`, each of which is its position and its columns.
    #[inline(always)]
    fn add_panel(&self, normal: &mut [f64], blocks: &[(usize, &[f64])], rows: usize) {
        for &(left, left_columns) in blocks {
            let (start, pattern) = self.cholesky.column(left);
            for &(top, top_columns) in blocks.iter().filter(|block| block.0 >= left) {
                let mut place = start + pattern.partition_point(|&row| (row as usize) < top);
                for a in left_columns.chunks_exact(rows) {
                    for (entry, b) in normal[place..].iter_mut().zip(top_columns.chunks_exact(rows))
                    {
                        *entry += dot(a, b);
                    }
                    place += pattern.len();
                }
            }
        }
    }

    /// The position of the diagonal entry of a column of `J`.
    fn diagonal(&self, column: usize) -> usize {
        let (start, rows) = self.cholesky.column(self.positions[column]);
        start + rows.partition_point(|&row| (row as usize) < self.positions[column])
    }
}

#[derive(Clone)]
struct Factor {
    analysis: Arc<Analysis>,
    lower: Vec<f64>,
    shift: f64,
    /// For each wide row, the `v` whose `v·vᵀ` it takes from the inverse, by Sherman and Morrison's formula.
    downdates: Vec<Vec<f64>>,
}

impl Factor {
    /// Multiplies each of the columns in `x` by the inverse.
    fn solve(&self, x: &mut [f64]) {
        let (positions, mut permuted) =
            (&self.analysis.positions, or_fail(collected(x.iter().copied())));
        let n = positions.len();
        for (to, from) in permuted.chunks_mut(n).zip(x.chunks(n)) {
            positions.iter().zip(from).for_each(|(&at, &entry)| to[at] = entry);
        }
        or_fail(self.analysis.cholesky.solve(&self.lower, &mut permuted));
        for (to, from) in x.chunks_mut(n).zip(permuted.chunks(n)) {
            let shares = Vec::from_iter(self.downdates.iter().map(|v| dot(v, to)));
            to.iter_mut().zip(positions).for_each(|(entry, &at)| *entry = from[at]);
            self.downdates.iter().zip(shares).for_each(|(v, share)| add_multiple(to, -share, v));
        }
    }

    /// Adds the rows of the `jacobian` that the sparse factor leaves out.
    fn add_wide_rows(&mut self, Jacobian { pattern, entries }: &Jacobian) {
        let widest = self.analysis.widest;
        for panel in pattern.panels().filter(|panel| panel.width() > widest) {
            for i in 0..panel.rows.len() {
                let mut row = vec![0.0; pattern.columns()];
                let slopes =
                    entries[panel.entries.clone()].iter().skip(i).step_by(panel.rows.len());
                pattern.columns_of(panel.blocks).zip(slopes).for_each(|(j, &slope)| row[j] = slope);
                let mut image = row.clone();
                self.solve(&mut image);
                let scale = (1.0 + dot(&row, &image).max(0.0)).sqrt();
                self.downdates.push(image.iter().map(|x| x / scale).collect());
            }
        }
    }

    fn variances(self) -> Vec<f64> {
        let diagonal = or_fail(self.analysis.cholesky.inverse_diagonal(self.lower));
        let taken = |j: usize| self.downdates.iter().map(|v| v[j] * v[j]).sum::<f64>();
        self.analysis.positions.iter().enumerate().map(|(j, &at)| diagonal[at] - taken(j)).collect()
    }

    /// A unit vector near the space of the least eigenvalues, and about the least of them: inverse iteration.
    fn softest(&self) -> (Vec<f64>, f64) {
        let (mut x, mut growth) = (probe(self.analysis.positions.len()), 1.0);
        for _ in 0..2 {
            self.solve(&mut x);
            growth = norm(&x);
            x.iter_mut().for_each(|entry| *entry /= growth);
        }
        (x, growth.recip())
    }
}

pub(super) struct Sparse {
    jacobian: Jacobian,
    analysis: Arc<Analysis>,
    /// `Jᵀr`.
    gradient: Vec<f64>,
    is_zero: Vec<bool>,
    /// The error of an eigenvalue of `JᵀJ`.
    rounding: f64,
    undamped: RefCell<Option<Arc<Factor>>>,
    inverse: OnceCell<Arc<Inverse>>,
}

impl Sparse {
    /// The entries of the `jacobian` have the relative error `epsilon`.
    pub fn new(
        jacobian: Jacobian,
        analysis: Arc<Analysis>,
        gradient: Vec<f64>,
        is_zero: Vec<bool>,
        epsilon: f64,
    ) -> Self {
        let summing = f64::EPSILON * (4.0 + (analysis.longest as f64).sqrt());
        let rounding = summing.max(epsilon.powf(1.5) / SINGULAR);
        Self {
            jacobian,
            analysis,
            gradient,
            is_zero,
            rounding,
            undamped: RefCell::default(),
            inverse: OnceCell::new(),
        }
    }

    /// With `shift` or the square of its weight added to each diagonal entry, whichever is greater. The shift
    /// grows until the matrix is positive definite, and is not singular.
    fn factor(&self, weight: impl Fn(usize) -> f64, mut shift: f64) -> Factor {
        make_room(2 * self.analysis.cholesky.entries() * size_of::<f64>());
        loop {
            let mut normal = self.analysis.assemble(&self.jacobian);
            for (j, &is_zero) in self.is_zero.iter().enumerate() {
                let added = weight(j).min(HOLDING).powi(2).max(shift);
                normal[self.analysis.diagonal(j)] += if is_zero { added.max(1.0) } else { added };
            }
            if let Some(lower) = or_fail(self.analysis.cholesky.factor(&normal)) {
                let mut factor =
                    Factor { analysis: self.analysis.clone(), lower, shift, downdates: Vec::new() };
                if shift > 0.0 || factor.softest().1 > SINGULAR * self.rounding {
                    factor.add_wide_rows(&self.jacobian);
                    return factor;
                }
            }
            shift = (16.0 * shift).max(SHIFT * self.rounding);
        }
    }

    /// With no shift, unless the matrix is singular.
    fn undamped(&self, ignored: &[bool]) -> Arc<Factor> {
        let weight = |j: usize| if ignored.get(j) == Some(&true) { HOLDING } else { 0.0 };
        let make = || Arc::new(self.factor(weight, 0.0));
        if self.ignores_any(ignored) {
            make()
        } else {
            self.undamped.borrow_mut().get_or_insert_with(make).clone()
        }
    }

    fn ignores_any(&self, ignored: &[bool]) -> bool {
        ignored.iter().zip(&self.is_zero).any(|(&ignored, &is_zero)| ignored && !is_zero)
    }

    fn step(&self, factor: Arc<Factor>) -> Step {
        let mut solution = Vec::from_iter(self.gradient.iter().map(|slope| -slope));
        factor.solve(&mut solution);
        Step { factor, solution }
    }

    /// With a shift `μ`, the inverse is extrapolated to no shift from those at `μ` and `2μ`.
    fn invert(&self, ignored: &[bool]) -> Inverse {
        let factor = self.undamped(ignored);
        let (shift, first) = (factor.shift, Factor::clone(&factor).variances());
        let weight = |j: usize| if ignored[j] { HOLDING } else { 0.0 };
        let second =
            if shift > 0.0 { self.factor(weight, 2.0 * shift).variances() } else { first.clone() };
        let counted = || (0..first.len()).filter(|&j| !(ignored[j] || self.is_zero[j]));
        // Each null direction adds 1/μ to the trace.
        let nullity: f64 = counted().map(|j| 2.0 * shift * (first[j] - second[j])).sum();
        let mut deviations = vec![None; first.len()];
        for j in counted().filter(|&j| first[j] <= FOLLOWS_SHIFT * second[j]) {
            deviations[j] = Some((2.0 * first[j] - second[j]).sqrt());
        }
        let is_accurate =
            shift == 0.0 && first.iter().all(|variance| variance * self.rounding < 1e-7);
        let times = Box::new(move |x: &mut [f64]| {
            factor.solve(x);
            if shift > 0.0 {
                let mut again = x.to_vec();
                factor.solve(&mut again);
                add_multiple(x, shift, &again);
            }
        });
        Inverse {
            rank: counted().count().saturating_sub(nullity.round() as usize),
            deviations,
            times,
            is_accurate,
        }
    }
}

impl Equations for Sparse {
    fn jacobian(&self) -> &Jacobian {
        &self.jacobian
    }

    fn damped(&self, weights: &[f64]) -> Box<dyn Damped> {
        let shift = SHIFT * self.rounding;
        let is_negligible = weights.iter().all(|weight| weight * weight <= shift);
        Box::new(self.step(if is_negligible {
            self.undamped(&[])
        } else {
            Arc::new(self.factor(|j| weights[j], shift))
        }))
    }

    fn gain(&self, x: &[f64]) -> f64 {
        let image = self.jacobian.times(x);
        -2.0 * dot(&self.gradient, x) - dot(&image, &image)
    }

    fn solution(&self, ignored: &[bool]) -> (Vec<f64>, f64) {
        let Step { solution, .. } = self.step(self.undamped(ignored));
        let explained = (-dot(&self.gradient, &solution)).max(0.0).sqrt();
        (solution, explained)
    }

    fn inverse(&self, ignored: &[bool]) -> Arc<Inverse> {
        let make = || Arc::new(self.invert(ignored));
        if self.ignores_any(ignored) { make() } else { self.inverse.get_or_init(make).clone() }
    }

    fn dependences(&self, skipped: &[bool]) -> Vec<(usize, Vec<f64>)> {
        let (n, factor) = (skipped.len(), self.undamped(&[]));
        let zeros = (0..n).filter(|&j| self.is_zero[j] && !skipped[j]).take(MOST_DEPENDENCES);
        let mixture = (factor.shift > 0.0)
            .then(|| factor.softest())
            .filter(|&(_, least)| least < 2.0 * factor.shift);
        let mixture = mixture.map(|(null, _)| {
            let j = (0..n).max_by(|&a, &b| null[a].abs().total_cmp(&null[b].abs())).unwrap_or(0);
            (j, null.iter().map(|share| -share / null[j]).collect())
        });
        mixture.into_iter().chain(zeros.map(|j| (j, vec![0.0; n]))).collect()
    }

    fn release(&self) {
        /// A factor with fewer entries is worth keeping.
        const LARGE: usize = 1 << 23;
        self.undamped.borrow_mut().take_if(|factor| factor.lower.len() > LARGE);
    }

    fn ranks(&self) -> Option<[usize; 2]> {
        None
    }
}

struct Step {
    factor: Arc<Factor>,
    solution: Vec<f64>,
}

impl Damped for Step {
    fn solution(&self) -> Vec<f64> {
        self.solution.clone()
    }

    fn solve_normal(&self, mut x: Vec<f64>) -> Vec<f64> {
        self.factor.solve(&mut x);
        x
    }
}
