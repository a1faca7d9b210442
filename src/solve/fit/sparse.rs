//! Linear least squares by the sparse Cholesky factor of `JᵀJ`, in an order that is found once.
//!
//! Forming `JᵀJ` leaves its eigenvalues with an error of some ε. If the least is not well above that, a *shift*
//! is added to the diagonal, and the unknowns whose variances follow the shift are undetermined.

use super::equations::{Damped, Equations};
use super::jacobian::Jacobian;
use crate::backend::allocation::{collected, make_room, reserve};
use crate::error::or_fail;
use crate::routines::{SparseCholesky, elimination_order};
use crate::solve::dense::{Conjugates, Inverse, add_multiple, dot, norm, probe};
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
/// The most steps of conjugate gradients that undo the shift.
const MOST_REFINEMENTS: usize = 30;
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
    /// For each wide row, the root of the factor by which it multiplies the determinant.
    growths: Vec<f64>,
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
                self.growths.push(scale);
            }
        }
    }

    /// Numbers whose product is the root of the determinant.
    fn pivots(&self) -> Vec<f64> {
        [self.analysis.cholesky.pivots(&self.lower), self.growths.clone()].concat()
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
    /// The relative error of an entry of `J`.
    epsilon: f64,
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
            epsilon,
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
                let mut factor = Factor {
                    analysis: self.analysis.clone(),
                    lower,
                    shift,
                    downdates: Vec::new(),
                    growths: Vec::new(),
                };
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
        let make = || Arc::new(self.factor(holding(ignored), 0.0));
        if self.ignores_any(ignored) {
            make()
        } else {
            self.undamped.borrow_mut().get_or_insert_with(make).clone()
        }
    }

    fn ignores_any(&self, ignored: &[bool]) -> bool {
        ignored.iter().zip(&self.is_zero).any(|(&ignored, &is_zero)| ignored && !is_zero)
    }

    /// The solution under these weights, which the `factor` has too where they are above its shift.
    fn step(&self, factor: Arc<Factor>, weight: impl Fn(usize) -> f64) -> Step {
        let mut solution = Vec::from_iter(self.gradient.iter().map(|slope| -slope));
        factor.solve(&mut solution);
        let damping = Vec::from_iter((0..solution.len()).map(|j| weight(j).min(HOLDING).powi(2)));
        if damping.iter().any(|&damping| damping < factor.shift) {
            self.refine(&factor, &damping, &mut solution);
        }
        Step { factor, solution }
    }

    /// Recovers what the shift has damped away, by conjugate gradients with products by `J` itself. Those resolve
    /// singular values down to ε, where `JᵀJ` ends at √ε.
    fn refine(&self, factor: &Factor, damping: &[f64], x: &mut [f64]) {
        let times = |x: &[f64]| {
            let (image, pulls) =
                (self.jacobian.times(x), Vec::from_iter(x.iter().zip(damping).map(|(x, w)| x * w)));
            let mut product = self.jacobian.along(&image);
            add_multiple(&mut product, 1.0, &pulls);
            (product, dot(&image, &image) + dot(x, &pulls))
        };
        let residual = times(x).0.iter().zip(&self.gradient).map(|(a, g)| -g - a).collect();
        let mut search = Conjugates::new(residual, |residual: &[f64]| {
            let mut image = residual.to_vec();
            factor.solve(&mut image);
            image
        });
        for _ in 0..MOST_REFINEMENTS {
            if search.square * factor.shift <= (16.0 * self.epsilon).powi(2) {
                return;
            }
            let direction = &search.direction;
            let (product, curvature) = times(direction);
            let has_effect = curvature > self.epsilon.powf(1.5) * dot(direction, direction);
            if !has_effect {
                return;
            }
            let length = search.square / curvature;
            add_multiple(x, length, direction);
            search.turn(length, &product);
        }
    }

    /// With a shift `μ`, the inverse is extrapolated to no shift from those at `μ` and `2μ`.
    fn invert(&self, ignored: &[bool]) -> Inverse {
        let factor = self.undamped(ignored);
        let (shift, first) = (factor.shift, Factor::clone(&factor).variances());
        let (mut second, mut nullity) = (first.clone(), 0.0);
        if shift > 0.0 {
            let doubled = self.factor(holding(ignored), 2.0 * shift);
            // Each null direction doubles the determinant, in one of its pivots.
            let doublings = |(new, old): (f64, f64)| (2.0 * (new / old).log2()).round();
            nullity = doubled.pivots().into_iter().zip(factor.pivots()).map(doublings).sum();
            second = doubled.variances();
        }
        let is_counted = Vec::from_iter((0..first.len()).map(|j| !(ignored[j] || self.is_zero[j])));
        let counted = || (0..first.len()).filter(|&j| is_counted[j]);
        let mut deviations = vec![None; first.len()];
        for j in counted().filter(|&j| first[j] <= FOLLOWS_SHIFT * second[j]) {
            deviations[j] = Some((2.0 * first[j] - second[j]).sqrt());
        }
        // A symmetry is singular in `J` too, and a dense factor would find no more.
        let is_symmetry =
            || norm(&self.jacobian.times(&factor.softest().0)) < self.rounding.sqrt() / 32.0;
        let is_accurate = deviations.iter().flatten().all(|x| x * x * self.rounding < 1e-7)
            && (shift == 0.0 || is_symmetry());
        let rank = counted().count().saturating_sub(nullity as usize);
        let determines = Box::new(move |terms: &[f64], image: &[f64]| {
            // Along a null direction, the image is 2/μ times the terms.
            terms.iter().zip(&is_counted).all(|(&term, &is_counted)| is_counted || term == 0.0)
                && shift * dot(image, image) <= 4.0 * (FOLLOWS_SHIFT - 1.0) * dot(terms, image)
        });
        let times = Box::new(move |x: &mut [f64]| {
            factor.solve(x);
            if shift > 0.0 {
                let mut again = x.to_vec();
                factor.solve(&mut again);
                add_multiple(x, shift, &again);
            }
        });
        Inverse { rank, deviations, times, determines, is_accurate }
    }
}

/// The weights that hold the `ignored` unknowns, and no others.
fn holding(ignored: &[bool]) -> impl Fn(usize) -> f64 {
    |j| if ignored.get(j) == Some(&true) { HOLDING } else { 0.0 }
}

impl Equations for Sparse {
    fn jacobian(&self) -> &Jacobian {
        &self.jacobian
    }

    fn damped(&self, weights: &[f64]) -> Box<dyn Damped> {
        let shift = SHIFT * self.rounding;
        let is_negligible = weights.iter().all(|weight| weight * weight <= shift);
        let factor = if is_negligible {
            self.undamped(&[])
        } else {
            Arc::new(self.factor(|j| weights[j], shift))
        };
        Box::new(self.step(factor, |j| weights[j]))
    }

    fn gain(&self, x: &[f64]) -> f64 {
        let image = self.jacobian.times(x);
        -2.0 * dot(&self.gradient, x) - dot(&image, &image)
    }

    fn solution(&self, ignored: &[bool]) -> (Vec<f64>, f64) {
        let Step { solution, .. } = self.step(self.undamped(ignored), holding(ignored));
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
