//! Linear least squares by Givens rotations, one equation at a time.
//!
//! Damping is just more equations, so each trial step reuses the Jacobian's factor. The normal
//! equations would square its condition number.

use crate::backend::allocation::probe;
use crate::error::or_fail;
use crate::solve::dense::{Pivoted, add_multiple, dot};
use crate::solve::peers::Peers;
use crate::solve::space::max_norm;

/// The factor `[R | Qᵀb]` of the equations `a · x = b` so far.
#[derive(Clone)]
pub(super) struct RFactor {
    /// Row `i` starts at column `i`.
    rows: Vec<Vec<f64>>,
}

impl RFactor {
    pub fn new(unknowns: usize) -> Self {
        // The factor is copied and factored as a square later on.
        or_fail(probe(unknowns.saturating_pow(2).saturating_mul(2 * size_of::<f64>())));
        Self { rows: (0..unknowns).map(|i| vec![0.0; unknowns + 1 - i]).collect() }
    }

    /// Adds the equation `[a | b]`, and leaves garbage in it.
    pub fn add(&mut self, equation: &mut [f64]) {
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
    pub fn merged(&self, peers: &dyn Peers) -> Self {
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
    pub fn pivoted(&self, ignored: &[bool], epsilon: f64) -> Pivoted {
        let n = self.rows.len();
        let entry = |i: usize, j: usize| if i > j { 0.0 } else { self.rows[i][j - i] };
        let column = |j: usize| Vec::from_iter((0..n).map(|i| entry(i, j)));
        let columns = (0..n).map(|j| if ignored[j] { vec![0.0; n] } else { column(j) });
        Pivoted::new(columns.collect(), column(n), epsilon)
    }

    /// Without what only rounding error determines, which would send a step far along a direction
    /// that has no effect. With it come the pivots that are left.
    pub fn truncated(self, epsilon: f64) -> (Self, Vec<f64>) {
        let n = self.rows.len();
        let equations = Vec::from_iter(self.pivoted(&vec![false; n], epsilon).into_equations());
        // Under column pivoting, the pivot is the largest entry of its row.
        let pivots = equations.iter().map(|row| max_norm(&row[..n])).collect();
        if equations.len() == n {
            return (self, pivots);
        }
        let mut truncated = Self::new(n);
        equations.into_iter().for_each(|mut equation| truncated.add(&mut equation));
        (truncated, pivots)
    }

    /// With the terms `(damping[i] · x[i])²` added to `‖Ax − b‖²`, for positive dampings.
    pub fn damped(&self, damping: impl Iterator<Item = f64>) -> Self {
        let mut damped = self.clone();
        for (i, weight) in damping.enumerate() {
            let mut equation = vec![0.0; self.rows.len() + 1];
            equation[i] = weight;
            damped.add(&mut equation);
        }
        damped
    }

    /// The `x` that minimises `‖Ax − b‖`.
    pub fn solution(&self) -> Vec<f64> {
        self.substituted(self.rows.iter().map(|row| row[row.len() - 1]).collect())
    }

    /// `(AᵀA)⁻¹·x`.
    pub fn solve_normal(&self, mut x: Vec<f64>) -> Vec<f64> {
        for (i, row) in self.rows.iter().enumerate() {
            x[i] /= row[0];
            let (known, rest) = x.split_at_mut(i + 1);
            add_multiple(rest, -known[i], &row[1..]);
        }
        self.substituted(x)
    }

    /// `R⁻¹·x`.
    fn substituted(&self, mut x: Vec<f64>) -> Vec<f64> {
        for (i, row) in self.rows.iter().enumerate().rev() {
            x[i] = (x[i] - dot(&row[1..], &x[i + 1..])) / row[0];
        }
        x
    }

    /// `‖b‖² − ‖Ax − b‖²`, without the cancellation of that formula.
    pub fn gain(&self, x: &[f64]) -> f64 {
        let term = |(i, row): (usize, &Vec<f64>)| {
            let image = dot(row, &x[i..]);
            image * (2.0 * row[row.len() - 1] - image)
        };
        self.rows.iter().enumerate().map(term).sum()
    }
}

/// The careful way is slow, and is needed only near the ends of the range.
fn hypot(a: f64, b: f64) -> f64 {
    let squares = a * a + b * b;
    if (1e-280..1e280).contains(&squares) { squares.sqrt() } else { libm::hypot(a, b) }
}
