//! How well the data determine the parameters: the linear model at the end of a fit, inverted.

use super::Noise;
use super::marquardt::Search;
use super::model::Model;
use super::problem::Problem;
use crate::backend::allocation::collected;
use crate::error::or_fail;
use crate::ir::{kept, merged};
use crate::solve::dense::{Inverse, norm};
use crate::solve::space::flat;
use std::sync::Arc;

#[derive(Clone)]
pub(super) struct Uncertainty {
    free: Vec<bool>,
    /// That of `JᵀJ` with its columns scaled to norm 1. `None` if the Jacobian is not finite.
    inverse: Option<Arc<Inverse>>,
    /// Those of the columns.
    norms: Vec<f64>,
    pub degrees_of_freedom: usize,
    /// The noise of one residual.
    pub sigma: f64,
}

impl Uncertainty {
    /// The covariance is `σ²(JᵀJ)⁻¹`, whatever the bounds. Under a robust loss, known noise weights each row as
    /// the loss does, and unknown noise is [`huber_sigma`].
    pub fn of(search: &Search) -> Self {
        let Search { problem, point, count, largest, .. } = search;
        let (noise, free) = (problem.residuals.noise, problem.free.clone());
        let inverted = search.model.as_ref().and_then(|last| {
            let faded = last.faded(largest, &problem.magnitudes(&point.x), problem.epsilon);
            if problem.losses.is_plain() && !last.held.contains(&true) {
                return Some((last.inverse(&faded), last.column_norms.clone()));
            }
            let mut jacobian = problem.jacobian(&point.x);
            if noise == Noise::Given {
                problem
                    .losses
                    .weigh(&mut jacobian, &point.errors, |loss, z| [loss.weight(z).sqrt(); 2]);
            }
            let model = Model::new(problem, jacobian, point, &[])?;
            Some((model.inverse(&faded), model.column_norms))
        });
        let (inverse, norms) = inverted.unzip();
        let rank = inverse.as_ref().map_or(kept(&free, &free).len(), |inverse| inverse.rank);
        let degrees_of_freedom = count.saturating_sub(rank);
        let sigma = match noise {
            Noise::Given => 1.0,
            Noise::Estimated if degrees_of_freedom == 0 => f64::NAN,
            Noise::Estimated => huber_sigma(problem, &point.errors, *count, rank),
        };
        Self { free, inverse, norms: norms.unwrap_or_default(), degrees_of_freedom, sigma }
    }

    /// The noise over the norm of column `j`.
    fn scale(&self, j: usize) -> f64 {
        self.sigma / self.norms[j]
    }

    pub fn is_accurate(&self) -> bool {
        self.inverse.as_ref().is_none_or(|inverse| inverse.is_accurate)
    }

    /// A value for each coordinate, from one for each column.
    fn with_fixed<T: Clone>(&self, fixed: T, mut columns: impl Iterator<Item = T>) -> Vec<T> {
        merged(&self.free, &mut columns, &vec![fixed; self.free.len()])
    }

    /// The standard error of each coordinate.
    pub fn deviations(&self) -> Vec<f64> {
        let Some(inverse) = &self.inverse else {
            return self.with_fixed(0.0, std::iter::repeat(f64::NAN));
        };
        let pairs = inverse.deviations.iter().zip((0..self.norms.len()).map(|j| self.scale(j)));
        self.with_fixed(
            0.0,
            pairs.map(|(deviation, scale)| deviation.map_or(f64::INFINITY, |x| x * scale)),
        )
    }

    pub fn undetermined(&self) -> Vec<bool> {
        let Some(inverse) = &self.inverse else { return Vec::new() };
        self.with_fixed(false, inverse.deviations.iter().map(Option::is_none))
    }

    /// Whether a linear combination of the columns is determined, as a difference may be whose terms are not.
    fn determines(&self, terms: &[(usize, f64)]) -> bool {
        let Some(inverse) = &self.inverse else { return terms.is_empty() };
        let unknown = terms.iter().filter(|&&(j, _)| inverse.deviations[j].is_none()).count();
        if unknown < 2 {
            return unknown == 0;
        }
        let mut scaled = vec![0.0; self.norms.len()];
        terms.iter().for_each(|&(j, weight)| scaled[j] = weight / self.norms[j]);
        let length = norm(&scaled);
        scaled.iter_mut().for_each(|term| *term /= length);
        let mut image = scaled.clone();
        (inverse.times)(&mut image);
        (inverse.determines)(&scaled, &image)
    }

    /// The covariance of some linear combinations of the coordinates, in row-major order. Each is given by its
    /// terms. One that is undetermined has an infinite variance, and NaN for the rest.
    pub fn covariance(&self, combinations: &[Vec<(usize, f64)>]) -> Vec<f64> {
        /// The most columns of the inverse that are held at once.
        const BATCH: usize = 512;
        let (columns, n) = (self.with_fixed(None, (0..).map(Some)), self.norms.len());
        let in_columns = |terms: &Vec<(usize, f64)>| {
            Vec::from_iter(terms.iter().filter_map(|&(i, weight)| Some((columns[i]?, weight))))
        };
        let combinations = Vec::from_iter(combinations.iter().map(in_columns));
        let count = combinations.len();
        let mut matrix = or_fail(collected(std::iter::repeat_n(0.0, count * count)));
        let is_known = Vec::from_iter(combinations.iter().map(|terms| self.determines(terms)));
        for first in (0..count).step_by(BATCH) {
            let batch = first..count.min(first + BATCH);
            let mut images = vec![0.0; n * batch.len()];
            for (k, a) in batch.clone().enumerate().filter(|&(_, a)| is_known[a]) {
                combinations[a]
                    .iter()
                    .for_each(|&(j, weight)| images[k * n + j] = weight * self.scale(j));
            }
            self.inverse.iter().filter(|_| n > 0).for_each(|inverse| (inverse.times)(&mut images));
            for (k, a) in batch.enumerate() {
                for (b, terms) in combinations.iter().enumerate().skip(a) {
                    let entry = match () {
                        _ if terms.is_empty() || combinations[a].is_empty() => 0.0,
                        _ if is_known[a] && is_known[b] => terms
                            .iter()
                            .map(|&(j, weight)| weight * self.scale(j) * images[k * n + j])
                            .sum(),
                        _ if a == b && self.inverse.is_some() => f64::INFINITY,
                        _ => f64::NAN,
                    };
                    (matrix[a * count + b], matrix[b * count + a]) = (entry, entry);
                }
            }
        }
        matrix
    }
}

/// `K·√(Σψ² / (m − n)) / mean ψ′`, with `K = 1 + (n/m)·var ψ′ / (mean ψ′)²`, from section 7.6 of
/// Huber's *Robust Statistics*. For plain squares, `ψ` is the residual and `ψ′` is 1.
fn huber_sigma(problem: &Problem, errors: &[f64], count: usize, rank: usize) -> f64 {
    let (m, n, peers, robust) = (count as f64, rank as f64, problem.peers, problem.losses.first());
    let present = flat(&problem.given.present, problem.residuals.at);
    let errors =
        errors.iter().enumerate().filter(|&(i, _)| present.get(i) != Some(&0.0)).map(|(_, &e)| e);
    let pull = |e: f64| robust.map_or(e, |(loss, scale)| e * loss.weight(e / scale));
    let stiffness = |e: f64| robust.map_or(1.0, |(loss, scale)| loss.stiffness(e / scale));
    let mean = peers.sum(errors.clone().map(stiffness).sum()) / m;
    let variance = peers.sum(errors.clone().map(|e| (stiffness(e) - mean).powi(2)).sum()) / m;
    let scatter = peers.norm(&Vec::from_iter(errors.map(pull))) / (m - n).sqrt();
    // However small the scale, the fit draws n residuals within it, and those tell nothing of the noise.
    let is_measured = mean * m >= (2.0 * n + 1.0).min(m / 2.0);
    if is_measured { (1.0 + n / m * variance / (mean * mean)) * scatter / mean } else { f64::NAN }
}
