//! The linear model of the residuals at one point.
//!
//! The Jacobian's columns and the residuals are scaled to norm 1, so every quantity here is a
//! pure ratio, and nothing depends on the units of the problem.

use super::problem::Point;
use super::r_factor::RFactor;
use crate::solve::dense::{Pivoted, add_multiple, dot, norm, ratio};
use crate::solve::peers::Peers;

const LOST: f64 = 1e-2;

/// Its gains are fractions of the sum of squares.
pub(super) struct Model {
    r_factor: RFactor,
    /// The norm of the residuals.
    size: f64,
    /// This process's part of each.
    columns: Vec<Vec<f64>>,
    pub column_norms: Vec<f64>,
    /// The cosine of the angle between each column and the residuals.
    cosines: Vec<f64>,
    /// The Jacobian's rank: to rounding error, and counting only the directions that are well conditioned.
    pub ranks: [usize; 2],
}

impl Model {
    /// `None` if the Jacobian is not finite.
    pub fn new(
        mut columns: Vec<Vec<f64>>,
        residuals: &Vec<f64>,
        epsilon: f64,
        peers: &dyn Peers,
    ) -> Option<Self> {
        let mut column_norms = peers.norms(columns.iter().chain([residuals]));
        let size = column_norms.pop()?;
        if !column_norms.iter().all(|norm| norm.is_finite()) {
            return None;
        }
        for (column, &norm) in columns.iter_mut().zip(&column_norms) {
            column.iter_mut().for_each(|entry| *entry = ratio(*entry, norm));
        }
        let residuals = Vec::from_iter(residuals.iter().map(|&residual| ratio(residual, size)));
        let (mut r_factor, mut equation) = (RFactor::new(columns.len()), Vec::new());
        for (i, residual) in residuals.iter().enumerate() {
            equation.clear();
            equation.extend(columns.iter().map(|column| column[i]).chain([-residual]));
            r_factor.add(&mut equation);
        }
        let cosines = along(&columns, &residuals, peers);
        let (r_factor, pivots) = r_factor.merged(peers).truncated(epsilon);
        let ranks =
            [pivots.len(), pivots.iter().filter(|&&pivot| pivot > epsilon.powf(0.25)).count()];
        Some(Self { r_factor, size, columns, column_norms, cosines, ranks })
    }

    /// The equations, when each parameter is damped as if its column had the norm in `scales`.
    pub fn damped(&self, damping: f64, scales: &[f64]) -> RFactor {
        let weight = |(&scale, &norm): (&f64, &f64)| ratio(scale, norm).max(1.0) * damping.sqrt();
        self.r_factor.damped(scales.iter().zip(&self.column_norms).map(weight))
    }

    /// The best step under that damping.
    pub fn step(&self, damped: &RFactor) -> Vec<f64> {
        self.unscaled(&damped.solution())
    }

    /// `step`, bent to follow a curved valley, given that it led `from` one point `to` another.
    ///
    /// What the model did not predict of that change is undone by a second damped step. `None` if
    /// that is no small correction.
    pub fn bent<X>(
        &self,
        damped: &RFactor,
        step: &[f64],
        [from, to]: [&Point<X>; 2],
        peers: &dyn Peers,
    ) -> Option<Vec<f64>> {
        let (mut step, [surprise, _]) = (self.scaled(step), self.changes(step, from, to));
        let correction = damped.solve_normal(along(&self.columns, &surprise, peers));
        let is_small = norm(&correction) <= 0.5 * norm(&step);
        add_multiple(&mut step, -1.0, &correction);
        is_small.then(|| self.unscaled(&step))
    }

    /// The norms of the two [`changes`](Self::changes).
    pub fn surprise<X>(
        &self,
        step: &[f64],
        from: &Point<X>,
        to: &Point<X>,
        peers: &dyn Peers,
    ) -> (f64, f64) {
        let norms = peers.norms(&self.changes(step, from, to));
        (norms[0], norms[1])
    }

    /// What a `step` did to the residuals beyond the prediction, and the prediction.
    fn changes<X>(&self, step: &[f64], from: &Point<X>, to: &Point<X>) -> [Vec<f64>; 2] {
        let mut predicted = vec![0.0; from.residuals.len()];
        let terms = self.columns.iter().zip(self.scaled(step));
        terms.for_each(|(column, share)| add_multiple(&mut predicted, share, column));
        let changes = to.residuals.iter().zip(&from.residuals).map(|(a, b)| (a - b) / self.size);
        [changes.zip(&predicted).map(|(change, part)| change - part).collect(), predicted]
    }

    /// Whether the sum of squares grows in the direction of `step`.
    pub fn rises_along(&self, step: &[f64]) -> bool {
        dot(&self.cosines, &self.scaled(step)) > 0.0
    }

    /// The best step of each parameter alone, where that promises more than `least`.
    pub fn lone_steps(&self, least: f64) -> impl Iterator<Item = Vec<f64>> {
        let n = self.cosines.len();
        (0..n).filter(move |&j| self.cosines[j].powi(2) > least).map(move |j| {
            self.unscaled(&Vec::from_iter((0..n).map(|i| -self.cosines[i] * f64::from(i == j))))
        })
    }

    /// Steps that have no effect. Each changes one parameter by its size, or by 1 if that is zero.
    pub fn idle_steps(&self, sizes: &[f64], epsilon: f64) -> Vec<Vec<f64>> {
        let step = |(j, null): (usize, Vec<f64>)| {
            let length = if sizes[j] > 0.0 { sizes[j] } else { 1.0 };
            let effect = length * self.column_norms[j] / self.size;
            let mut step = self.unscaled(&Vec::from_iter(null.iter().map(|x| -x * effect)));
            step[j] = length;
            step
        };
        self.factor(&vec![false; sizes.len()], epsilon).dependences().map(step).collect()
    }

    /// The equations, as if the `ignored` parameters had no effect.
    pub fn factor(&self, ignored: &[bool], epsilon: f64) -> Pivoted {
        self.r_factor.pivoted(ignored, epsilon)
    }

    /// Whether some parameter has almost none of the effect that it had a step `earlier`.
    pub fn has_lost_a_column(&self, earlier: &Self) -> bool {
        self.column_norms.iter().zip(&earlier.column_norms).any(|(new, old)| *new < LOST * old)
    }

    /// The step with no damping, and its effect on the residuals as a fraction of them.
    pub fn gauss_newton(&self, epsilon: f64) -> (Vec<f64>, f64) {
        let factor = self.factor(&vec![false; self.cosines.len()], epsilon);
        (self.unscaled(&factor.solution()), factor.explained())
    }

    pub fn unscaled(&self, step: &[f64]) -> Vec<f64> {
        step.iter().zip(&self.column_norms).map(|(&s, &norm)| ratio(s * self.size, norm)).collect()
    }

    fn scaled(&self, step: &[f64]) -> Vec<f64> {
        step.iter().zip(&self.column_norms).map(|(step, norm)| step * norm / self.size).collect()
    }

    pub fn gain(&self, step: &[f64]) -> f64 {
        self.r_factor.gain(&self.scaled(step))
    }

    /// The gain that rounding error could hide, for parameters of these `magnitudes`.
    pub fn hidden(&self, magnitudes: &[f64], epsilon: f64) -> f64 {
        epsilon.sqrt() + self.rounding(magnitudes, epsilon) / self.size
    }

    /// How far the rounding of parameters of these `magnitudes` may move the residuals.
    pub fn rounding(&self, magnitudes: &[f64], epsilon: f64) -> f64 {
        let effects = Vec::from_iter(magnitudes.iter().zip(&self.column_norms).map(|(x, n)| x * n));
        16.0 * epsilon * norm(&effects)
    }

    /// For each parameter, the share by which a change of its whole magnitude moves the residuals, once
    /// the other parameters have made up for it.
    pub fn significances(&self, magnitudes: &[f64], epsilon: f64) -> Vec<f64> {
        let rows = self.factor(&vec![false; magnitudes.len()], epsilon).inverse();
        let significance =
            |(row, effect): (Option<Vec<f64>>, f64)| row.map_or(0.0, |row| effect / norm(&row));
        rows.into_iter().zip(self.scaled(magnitudes)).map(significance).collect()
    }

    /// The part of a `step` along the directions that are ill conditioned, by inverse iteration.
    pub fn weak_part(&self, step: &[f64], epsilon: f64) -> Vec<f64> {
        let damped = self.damped(epsilon.sqrt(), &self.column_norms);
        let mut part = Vec::from_iter(step.iter().zip(&self.column_norms).map(|(x, n)| x * n));
        for _ in 0..3 {
            part = damped.solve_normal(part.iter().map(|x| x * epsilon.sqrt()).collect());
        }
        part.iter().zip(&self.column_norms).map(|(&x, &norm)| ratio(x, norm)).collect()
    }

    /// The parameters that have next to no effect: beside the `largest` that they had, or beside the
    /// residuals.
    pub fn weak(
        &self,
        largest: &[f64],
        magnitudes: &[f64],
        epsilon: f64,
    ) -> impl Iterator<Item = usize> {
        (0..magnitudes.len()).filter(move |&j| {
            let norm = self.column_norms[j];
            norm <= epsilon.powf(0.25) * largest[j]
                || norm * magnitudes[j] < epsilon.sqrt() * self.size
        })
    }

    /// Whether no slope promises more than is `hidden`.
    ///
    /// Each slope is measured against the `largest` norm that its column has had, so that a column
    /// which vanishes at a minimum, as that of `x² + 1` does, counts as flat.
    pub fn is_flat(&self, largest: &[f64], hidden: f64) -> bool {
        let mut slopes = self.cosines.iter().zip(&self.column_norms).zip(largest);
        slopes.all(|((cosine, &norm), &largest)| (cosine * ratio(norm, largest)).powi(2) <= hidden)
    }

    /// The parameters that have lost the effect that they had, as a rate does when it runs off to
    /// infinity. Scaling their columns to norm 1 would hide that.
    pub fn faded(&self, largest: &[f64], magnitudes: &[f64], epsilon: f64) -> Vec<bool> {
        let faded = |((&norm, largest), magnitude): ((&f64, &f64), &f64)| {
            norm <= epsilon.sqrt() * largest && norm * magnitude < epsilon.sqrt() * self.size
        };
        self.column_norms.iter().zip(largest).zip(magnitudes).map(faded).collect()
    }
}

/// `Jᵀ·vector`.
fn along(columns: &[Vec<f64>], vector: &[f64], peers: &dyn Peers) -> Vec<f64> {
    peers.sums(&Vec::from_iter(columns.iter().map(|column| dot(column, vector))))
}
