//! The linear model of the residuals at one point.
//!
//! The Jacobian's columns and the residuals are scaled to norm 1, so every quantity here is a
//! pure ratio, and nothing depends on the units of the problem.

use super::triangle::Triangle;
use crate::solve::dense::{add_multiple, norm, ratio};
use crate::solve::peers::Peers;

/// Its gains are fractions of the sum of squares.
pub(super) struct Model {
    pub triangle: Triangle,
    /// The norm of the residuals.
    size: f64,
    pub column_norms: Vec<f64>,
    /// The cosine of the angle between each column and the residuals.
    cosines: Vec<f64>,
}

impl Model {
    /// `None` if the Jacobian is not finite.
    pub fn new(columns: &[Vec<f64>], residuals: &Vec<f64>, peers: &dyn Peers) -> Option<Self> {
        let mut column_norms = peers.norms(columns.iter().chain([residuals]));
        let size = column_norms.pop()?;
        if !column_norms.iter().all(|norm| norm.is_finite()) {
            return None;
        }
        let (mut triangle, mut own) = (Triangle::new(columns.len()), vec![0.0; columns.len()]);
        let mut equation = Vec::new();
        for (i, &residual) in residuals.iter().enumerate() {
            equation.clear();
            equation.extend(
                columns.iter().zip(&column_norms).map(|(column, &norm)| ratio(column[i], norm)),
            );
            add_multiple(&mut own, ratio(residual, size), &equation);
            equation.push(-ratio(residual, size));
            triangle.add(&mut equation);
        }
        let mut cosines = vec![0.0; columns.len()];
        peers.gather(&own).iter().for_each(|share| add_multiple(&mut cosines, 1.0, share));
        Some(Self { triangle: triangle.merged(peers), size, column_norms, cosines })
    }

    /// The best step, when each parameter is damped as if its column had the norm in `scales`.
    pub fn step(&self, damping: f64, scales: &[f64]) -> Vec<f64> {
        let weight = |(&scale, &norm): (&f64, &f64)| ratio(scale, norm).max(1.0) * damping.sqrt();
        self.unscaled(&self.triangle.solve(scales.iter().zip(&self.column_norms).map(weight)))
    }

    /// The step with no damping, and its effect on the residuals as a fraction of them.
    pub fn gauss_newton(&self, epsilon: f64) -> (Vec<f64>, f64) {
        let factor = self.triangle.pivoted(&vec![false; self.cosines.len()], epsilon);
        (self.unscaled(&factor.solution()), factor.explained())
    }

    fn unscaled(&self, step: &[f64]) -> Vec<f64> {
        step.iter().zip(&self.column_norms).map(|(&s, &norm)| ratio(s * self.size, norm)).collect()
    }

    pub fn gain(&self, step: &[f64]) -> f64 {
        let scaled =
            step.iter().zip(&self.column_norms).map(|(step, norm)| step * norm / self.size);
        self.triangle.gain(&scaled.collect::<Vec<_>>())
    }

    /// The gain that rounding error could hide, for parameters of these `magnitudes`.
    pub fn hidden(&self, magnitudes: &[f64], epsilon: f64) -> f64 {
        let effects = Vec::from_iter(magnitudes.iter().zip(&self.column_norms).map(|(x, n)| x * n));
        epsilon.sqrt() + 16.0 * epsilon * norm(&effects) / self.size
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
