//! Linear least squares by the R factor of a dense Jacobian.
//!
//! Damping is just more equations, which Givens rotations add, so each trial step reuses the factor. The normal
//! equations would square its condition number.

use super::equations::{Damped, Equations};
use super::jacobian::Jacobian;
use crate::backend::allocation::{collected, probe};
use crate::error::or_fail;
use crate::routines;
use crate::solve::dense::{Inverse, Pivoted, add_multiple, dot, norm};
use crate::solve::peers::Peers;
use crate::solve::space::max_norm;
use std::sync::Arc;

/// With more columns than this, blocked routines pay.
const MANY_COLUMNS: usize = 32;

pub(super) struct Dense {
    /// This process's rows.
    jacobian: Jacobian,
    r_factor: RFactor,
    revealed: Pivoted,
    epsilon: f64,
}

impl Dense {
    /// The entries of the `jacobian` have the relative error `epsilon`.
    pub fn new(jacobian: Jacobian, residuals: &[f64], epsilon: f64, peers: &dyn Peers) -> Self {
        let (m, n) = (residuals.len(), jacobian.pattern.columns());
        let (mut r_factor, mut equation) = (RFactor::new(n), Vec::new());
        if n > MANY_COLUMNS && m > 0 {
            let both =
                jacobian.entries.iter().copied().chain(residuals.iter().map(|residual| -residual));
            let rows = or_fail(routines::r_factor(&mut or_fail(collected(both)), m));
            rows.into_iter().for_each(|mut row| r_factor.add(&mut row));
        } else {
            for (i, residual) in residuals.iter().enumerate() {
                equation.clear();
                equation.extend((0..n).map(|j| jacobian.entries[j * m + i]).chain([-residual]));
                r_factor.add(&mut equation);
            }
        }
        let (r_factor, revealed) = r_factor.merged(peers).truncated(epsilon);
        Self { jacobian, r_factor, revealed, epsilon }
    }

    fn ignoring<T>(&self, ignored: &[bool], f: impl FnOnce(&Pivoted) -> T) -> T {
        match ignored.contains(&true) {
            true => f(&self.r_factor.pivoted(ignored, self.epsilon)),
            false => f(&self.revealed),
        }
    }
}

impl Equations for Dense {
    fn jacobian(&self) -> &Jacobian {
        &self.jacobian
    }

    fn damped(&self, weights: &[f64]) -> Box<dyn Damped> {
        let mut damped = self.r_factor.clone();
        for (i, &weight) in weights.iter().enumerate() {
            let mut equation = vec![0.0; weights.len() + 1];
            equation[i] = weight;
            damped.add(&mut equation);
        }
        Box::new(damped)
    }

    fn gain(&self, x: &[f64]) -> f64 {
        let term = |(i, row): (usize, &Vec<f64>)| {
            let image = dot(row, &x[i..]);
            image * (2.0 * row[row.len() - 1] - image)
        };
        self.r_factor.rows.iter().enumerate().map(term).sum()
    }

    fn solution(&self, ignored: &[bool]) -> (Vec<f64>, f64) {
        self.ignoring(ignored, |factor| (factor.solution(), factor.explained()))
    }

    fn inverse(&self, ignored: &[bool]) -> Arc<Inverse> {
        Arc::new(self.ignoring(ignored, Pivoted::inverse))
    }

    fn dependences(&self, skipped: &[bool]) -> Vec<(usize, Vec<f64>)> {
        self.revealed.dependences().filter(|&(j, _)| !skipped[j]).collect()
    }

    fn ranks(&self) -> Option<[usize; 2]> {
        // Under column pivoting, the pivot is the largest entry of its row.
        let pivots = self.revealed.equations().map(|row| max_norm(&row[..row.len() - 1]));
        Some([
            self.revealed.rank(),
            pivots.filter(|&pivot| pivot > self.epsilon.powf(0.25)).count(),
        ])
    }
}

/// The factor `[R | Qᵀb]` of the equations `a · x = b` so far.
#[derive(Clone)]
struct RFactor {
    /// Row `i` starts at column `i`.
    rows: Vec<Vec<f64>>,
}

impl RFactor {
    fn new(unknowns: usize) -> Self {
        // The factor is copied and factored as a square later on.
        or_fail(probe(unknowns.saturating_pow(2).saturating_mul(2 * size_of::<f64>())));
        Self { rows: (0..unknowns).map(|i| vec![0.0; unknowns + 1 - i]).collect() }
    }

    /// Adds the equation `[a | b]`, and leaves garbage in it.
    fn add(&mut self, equation: &mut [f64]) {
        for (i, row) in self.rows.iter_mut().enumerate() {
            if equation[i] != 0.0 {
                let radius = hypot(row[0], equation[i]);
                let (cos, sin) = (row[0] / radius, equation[i] / radius);
                for (upper, lower) in row.iter_mut().zip(&mut equation[i..]) {
                    (*upper, *lower) = (cos * *upper + sin * *lower, cos * *lower - sin * *upper);
                }
            }
        }
    }

    /// The factor of the equations of all `peers`. The rows of each are equations too.
    fn merged(&self, peers: &dyn Peers) -> Self {
        let n = self.rows.len();
        let mut merged = Self::new(n);
        for rows in peers.gather(&self.rows.concat()) {
            let mut entries = rows.into_iter();
            for i in 0..n {
                let mut equation = vec![0.0; i];
                equation.extend(entries.by_ref().take(n + 1 - i));
                merged.add(&mut equation);
            }
        }
        merged
    }

    /// The same equations with their rank revealed, and with zeros for the `ignored` columns.
    fn pivoted(&self, ignored: &[bool], epsilon: f64) -> Pivoted {
        let n = self.rows.len();
        let entry = |i: usize, j: usize| if i > j { 0.0 } else { self.rows[i][j - i] };
        let column = |j: usize| Vec::from_iter((0..n).map(|i| entry(i, j)));
        let columns = (0..n).map(|j| if ignored[j] { vec![0.0; n] } else { column(j) });
        Pivoted::new(columns.collect(), column(n), epsilon)
    }

    /// Without what only rounding error determines, which would send a step far along a direction
    /// that has no effect. With it come the same equations with their rank revealed.
    fn truncated(self, epsilon: f64) -> (Self, Pivoted) {
        let n = self.rows.len();
        let padded =
            || self.rows.iter().enumerate().map(|(i, row)| [&vec![0.0; i][..], row].concat());
        if n > MANY_COLUMNS {
            // No pivot is less than the least singular value, so a small inverse spares the pivoting.
            let square = Vec::from_iter(padded().flat_map(|row| row.into_iter().take(n)));
            if norm(&or_fail(routines::invert_upper(&square, n))) < epsilon.powf(-0.25) {
                let revealed = Pivoted::of_full_rank(padded());
                return (self, revealed);
            }
        }
        let revealed = self.pivoted(&vec![false; n], epsilon);
        if revealed.rank() == n {
            return (self, revealed);
        }
        let mut truncated = Self::new(n);
        revealed.equations().for_each(|equation| truncated.add(&mut equation.clone()));
        (truncated, revealed)
    }

    /// `R⁻¹·x`.
    fn substituted(&self, mut x: Vec<f64>) -> Vec<f64> {
        for (i, row) in self.rows.iter().enumerate().rev() {
            x[i] = (x[i] - dot(&row[1..], &x[i + 1..])) / row[0];
        }
        x
    }
}

impl Damped for RFactor {
    fn solution(&self) -> Vec<f64> {
        self.substituted(self.rows.iter().map(|row| row[row.len() - 1]).collect())
    }

    fn solve_normal(&self, mut x: Vec<f64>) -> Vec<f64> {
        for (i, row) in self.rows.iter().enumerate() {
            x[i] /= row[0];
            let (known, rest) = x.split_at_mut(i + 1);
            add_multiple(rest, -known[i], &row[1..]);
        }
        self.substituted(x)
    }
}

/// The careful way is slow, and is needed only near the ends of the range.
fn hypot(a: f64, b: f64) -> f64 {
    let squares = a * a + b * b;
    if (1e-280..1e280).contains(&squares) { squares.sqrt() } else { libm::hypot(a, b) }
}
