//! How well the data determine the parameters: the linear model at the end of a fit, inverted.

use super::Noise;
use super::marquardt::Search;
use super::problem::Problem;
use crate::hi::HiType;
use crate::ir::merged;
use crate::solve::dense::{dot, norm};

/// The error of one parameter.
#[derive(Clone)]
pub(super) enum Spread {
    Fixed,
    /// Its share in each of some independent errors of variance 1.
    Shares(Vec<f64>),
    Undetermined,
    /// The Jacobian is not finite.
    Unknown,
}

impl Spread {
    pub fn deviation(&self) -> f64 {
        match self {
            Self::Fixed => 0.0,
            Self::Shares(shares) => norm(shares),
            Self::Undetermined => f64::INFINITY,
            Self::Unknown => f64::NAN,
        }
    }

    /// With another parameter.
    pub fn covariance(&self, other: &Self) -> f64 {
        match (self, other) {
            (Self::Fixed, _) | (_, Self::Fixed) => 0.0,
            (Self::Shares(left), Self::Shares(right)) => dot(left, right),
            _ => f64::NAN,
        }
    }
}

pub(super) struct Uncertainty {
    pub spreads: Vec<Spread>,
    pub degrees_of_freedom: usize,
    /// The noise of one residual.
    pub sigma: f64,
}

impl Uncertainty {
    /// The covariance is `σ²(JᵀJ)⁻¹`. Under a robust loss, known noise weights each row as the loss
    /// does, and unknown noise is [`huber_sigma`].
    pub fn of<X: HiType>(search: &Search<X>, noise: Noise) -> Self {
        let Search { problem, point, count, largest, .. } = search;
        let free = problem.free.iter().filter(|&&free| free).count();
        let reweighted = problem.robust.map(|_| {
            problem.weighted_model(point, (problem.columns)(&point.x), |loss, z| match noise {
                Noise::Given => loss.weight(z).sqrt(),
                Noise::Estimated => 1.0,
            })
        });
        let models =
            search.model.as_ref().zip(reweighted.as_ref().unwrap_or(&search.model).as_ref());
        let factor = models.map(|(last, model)| {
            let faded = last.faded(largest, &problem.magnitudes(&point.x), problem.epsilon);
            (model.factor(&faded, problem.epsilon), &model.column_norms)
        });

        let rank = factor.as_ref().map_or(free, |(factor, _)| factor.rank());
        let degrees_of_freedom = count.saturating_sub(rank);
        let sigma = match noise {
            Noise::Given => 1.0,
            Noise::Estimated if degrees_of_freedom == 0 => f64::NAN,
            Noise::Estimated => huber_sigma(problem, &point.errors, *count, rank),
        };
        let spread = |(row, norm): (Option<Vec<f64>>, &f64)| match row {
            Some(row) => Spread::Shares(row.iter().map(|entry| entry * (sigma / norm)).collect()),
            None => Spread::Undetermined,
        };
        let spreads = match factor {
            Some((factor, norms)) => factor.inverse().into_iter().zip(norms).map(spread).collect(),
            None => vec![Spread::Unknown; free],
        };
        let fixed = vec![Spread::Fixed; problem.free.len()];
        let spreads = merged(&problem.free, &mut spreads.into_iter(), &fixed);
        Self { spreads, degrees_of_freedom, sigma }
    }
}

/// `K·√(Σψ² / (m − n)) / mean ψ′`, with `K = 1 + (n/m)·var ψ′ / (mean ψ′)²`, from section 7.6 of
/// Huber's *Robust Statistics*. For plain squares, `ψ` is the residual and `ψ′` is 1.
fn huber_sigma<X>(problem: &Problem<X>, errors: &[f64], count: usize, rank: usize) -> f64 {
    let (m, n, peers) = (count as f64, rank as f64, problem.peers);
    let pull = |&e: &f64| problem.robust.map_or(e, |(loss, scale)| e * loss.weight(e / scale));
    let stiffness = |e: &f64| problem.robust.map_or(1.0, |(loss, scale)| loss.stiffness(e / scale));
    let mean = peers.sum(errors.iter().map(stiffness).sum()) / m;
    let variance = peers.sum(errors.iter().map(|e| (stiffness(e) - mean).powi(2)).sum()) / m;
    let scatter = peers.norms([&errors.iter().map(pull).collect()])[0] / (m - n).sqrt();
    // However small the scale, the fit draws n residuals within it, and those tell nothing of the noise.
    let is_measured = mean * m >= (2.0 * n + 1.0).min(m / 2.0);
    if is_measured { (1.0 + n / m * variance / (mean * mean)) * scatter / mean } else { f64::NAN }
}
