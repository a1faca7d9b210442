//! Whether a fit that can gain no more has run off to infinity, or lies on a plateau.
//!
//! In both cases some parameter has no effect, as it also has if the model does not use it or has a
//! symmetry. Those leave a true minimum, so they must be told apart.

use super::marquardt::Search;
use super::model::Model;
use crate::hi::HiType;
use crate::solve::asymptote::is_asymptote;
use crate::solve::dense::norm;

/// The factor by which a parameter must have grown to count as running away.
const RUNAWAY_GROWTH: f64 = 1e3;
/// A parameter is insignificant if a change of its whole size moves the residuals by less than this
/// share of them, once the other parameters have made up for it.
const INSIGNIFICANT: f64 = 1e-2;

/// What is kept of each iterate.
pub(super) struct Visit {
    ranks: [usize; 2],
    magnitudes: Vec<f64>,
}

impl Visit {
    pub fn new(model: &Model, magnitudes: Vec<f64>) -> Self {
        Self { ranks: model.ranks, magnitudes }
    }
}

impl<X: HiType> Search<'_, X> {
    pub fn has_diverged(&self) -> bool {
        let Some(model) = &self.model else { return false };
        let magnitudes = self.problem.magnitudes(&self.point.x);
        self.has_run_away_together(model, &magnitudes) || self.is_on_asymptote(model, &magnitudes)
    }

    /// Whether parameters have grown by orders of magnitude while their effects became the same, as
    /// the centre and the width of a peak do when it flattens into a constant.
    ///
    /// A symmetry lowers the Jacobian's rank everywhere, and a singular minimum does so with no growth.
    fn has_run_away_together(&self, model: &Model, magnitudes: &[f64]) -> bool {
        let last_of_higher_rank =
            |k: usize| self.visits.iter().rfind(|visit| visit.ranks[k] > model.ranks[k]);
        let has_grown = |j: usize, since: &Visit| {
            since.magnitudes[j] > 0.0 && magnitudes[j] > RUNAWAY_GROWTH * since.magnitudes[j]
        };
        let earlier = Vec::from_iter((0..2).filter_map(last_of_higher_rank));
        !earlier.is_empty() && {
            let significances = model.significances(magnitudes, self.problem.epsilon);
            (0..magnitudes.len()).any(|j| {
                significances[j] < INSIGNIFICANT && earlier.iter().any(|since| has_grown(j, since))
            })
        }
    }

    /// Whether the residuals level off along a line, as they do for the rate in `1 − exp(−rate·t)`.
    ///
    /// The lines that are tried are the way back to the start, its part along the directions that have
    /// next to no effect, and the axis of each parameter that has none.
    fn is_on_asymptote(&self, model: &Model, magnitudes: &[f64]) -> bool {
        let (epsilon, size) = (self.problem.epsilon, self.point.size);
        let noise = epsilon.powf(0.75) * size + model.rounding(magnitudes, epsilon);
        let levels_off = |back: &[f64]| {
            let rise = |share| Some(self.along(back, share)?.1.size - size);
            norm(back) > 0.0 && is_asymptote(rise, noise, epsilon)
        };
        let to_start = self.problem.step_between(&self.point.x, self.start);
        let is_singular = model.ranks[1] < magnitudes.len();
        if levels_off(&to_start) || is_singular && levels_off(&model.weak_part(&to_start, epsilon))
        {
            return true;
        }
        model.weak(&self.largest, magnitudes, epsilon).any(|j| {
            levels_off(&self.alone(j, to_start[j]))
                || size > noise && self.is_on_plateau(j, model, magnitudes[j], noise)
        })
    }

    /// The same for a parameter that may have had no effect from the start, so that the way back has to
    /// be searched for.
    fn is_on_plateau(&self, j: usize, model: &Model, magnitude: f64, noise: f64) -> bool {
        let (epsilon, size) = (self.problem.epsilon, self.point.size);
        let rise = |change: f64| Some(self.along(&self.alone(j, change), 1.0)?.1.size - size);
        let noticeable = (1e3 * noise).max(epsilon.powf(0.25) * size);
        let is_noticed = |&change: &f64| rise(change).is_some_and(|rise| rise.abs() > noticeable);
        // A slope of exactly zero is no minimum's, so it does not matter what lies the other way.
        let is_of_interest = |share: f64| share >= 0.0 || model.column_norms[j] > 0.0;
        rescalings(magnitude).find(is_noticed).is_some_and(|back| {
            let rise = |share: f64| is_of_interest(share).then(|| rise(share * back))?;
            is_asymptote(rise, noise, epsilon)
        })
    }
}

/// The changes that multiply a parameter of this `magnitude`, and of either sign, by factors from 10⁻¹⁵
/// to 10⁴. The mildest come first.
pub(super) fn rescalings(magnitude: f64) -> impl Iterator<Item = f64> {
    let factors = (1..24).flat_map(|power| [1.5_f64.powi(-power), 1.5_f64.powi(power)]);
    let factors = factors.chain((5..16).map(|power| 0.1_f64.powi(power)));
    let changes = factors.map(move |factor| (factor - 1.0) * magnitude);
    changes.flat_map(|change| [change, -change]).filter(|&change| change != 0.0)
}
