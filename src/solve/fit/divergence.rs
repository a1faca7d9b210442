//! Whether a fit that can gain no more has run off to infinity, or lies on a plateau.
//!
//! In both cases some parameter has no effect, as it also has if the model does not use it or has a
//! symmetry. Those leave a true minimum, so they must be told apart.

use super::marquardt::Search;
use super::model::Model;
use crate::hi::with_starts;
use crate::ir::kept;
use crate::solve::asymptote::is_asymptote;
use crate::solve::dense::norm;
use crate::solve::unknowns::Unknowns;

/// The factor by which a parameter must have grown to count as running away.
const RUNAWAY_GROWTH: f64 = 1e3;
/// A parameter is insignificant if a change of its whole size moves the residuals by less than this
/// share of them, once the other parameters have made up for it.
const INSIGNIFICANT: f64 = 1e-2;

/// What is kept of each iterate of a dense fit.
pub(super) struct Visit {
    pub ranks: [usize; 2],
    pub magnitudes: Vec<f64>,
}

impl Search<'_> {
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
        let Some(ranks) = model.ranks() else {
            return self.has_run_away_since_start(model, magnitudes);
        };
        let last_of_higher_rank =
            |k: usize| self.visits.iter().rfind(|visit| visit.ranks[k] > ranks[k]);
        let has_grown = |j: usize, since: &Visit| {
            since.magnitudes[j] > 0.0 && magnitudes[j] > RUNAWAY_GROWTH * since.magnitudes[j]
        };
        let earlier = Vec::from_iter((0..2).filter_map(last_of_higher_rank));
        !earlier.is_empty() && {
            let significances = model.significances(magnitudes);
            (0..magnitudes.len()).any(|j| {
                significances[j] < INSIGNIFICANT
                    && earlier.iter().any(|since| has_grown(j, since))
                    && !self.could_return(j, model, magnitudes)
            })
        }
    }

    /// Whether parameter `j` would do as well where it started, as the rate of a decay does whose amplitude is zero.
    fn could_return(&self, j: usize, model: &Model, magnitudes: &[f64]) -> bool {
        let back = self.alone(j, self.problem.way_back(&self.point.x)[j]);
        let hidden = model.hidden(magnitudes, self.problem.epsilon);
        model.column_norms[j] == 0.0
            && self
                .along(&back, 1.0)
                .is_some_and(|(_, there)| self.problem.gain(&self.point, &there) > -hidden)
    }

    /// Whether they have run away together in a sparse Jacobian, whose rank at each step is not known. A parameter that has grown so must
    /// have been far better told from the others at the start.
    fn has_run_away_since_start(&self, model: &Model, magnitudes: &[f64]) -> bool {
        let (problem, none) = (self.problem, vec![false; magnitudes.len()]);
        let (start, significances) = (&problem.given.start, model.significances(magnitudes));
        let (first, now) = (problem.magnitudes(start), model.inverse(&none));
        let typical = kept(&medians(start), &problem.free);
        let deviation = |j: usize| now.deviations[j].unwrap_or(f64::INFINITY);
        let is_suspect = |&j: &usize| {
            // Among many parameters, some start near zero by chance.
            let has_grown =
                first[j] > 0.0 && magnitudes[j] > typical[j].max(RUNAWAY_GROWTH * first[j]);
            has_grown
                && significances[j] < INSIGNIFICANT
                && deviation(j) > problem.epsilon.powf(-0.25)
                && !self.could_return(j, model, magnitudes)
        };
        let suspects = Vec::from_iter((0..none.len()).filter(is_suspect));
        let at_start = || Some(problem.trial_model(&problem.trial(start.clone())?)?.inverse(&none));
        !suspects.is_empty()
            && at_start().is_some_and(|then| {
                suspects.iter().any(|&j| {
                    then.deviations[j].is_some_and(|then| RUNAWAY_GROWTH * then < deviation(j))
                })
            })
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
        let mut to_start = self.problem.way_back(&self.point.x);
        to_start
            .iter_mut()
            .zip(&model.held)
            .filter(|(_, held)| **held)
            .for_each(|(change, _)| *change = 0.0);
        let is_singular = match model.ranks() {
            Some(ranks) => ranks[1] < magnitudes.len(),
            None => {
                let deviations = &model.inverse(&vec![false; magnitudes.len()]).deviations;
                deviations.iter().any(|deviation| deviation.is_none_or(|x| x > epsilon.powf(-0.25)))
            }
        };
        if levels_off(&to_start) || is_singular && levels_off(&model.weak_part(&to_start, epsilon))
        {
            return true;
        }
        let weak = model.weak(&self.largest, magnitudes, epsilon);
        weak.into_iter().take(self.problem.affordable_probes()).any(|j| {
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

/// For each coordinate, the median magnitude in its array.
fn medians(x: &Unknowns) -> Vec<f64> {
    let mut all = x.magnitudes();
    for (first, ty) in with_starts(&x.space.step.types).filter(|(_, ty)| ty.len() > 0) {
        let array = &mut all[first..][..ty.len()];
        let median = *array.select_nth_unstable_by(ty.len() / 2, f64::total_cmp).1;
        array.fill(median);
    }
    all
}

/// The changes that multiply a parameter of this `magnitude`, and of either sign, by factors from 10⁻¹⁵
/// to 10⁴. The mildest come first.
pub(super) fn rescalings(magnitude: f64) -> impl Iterator<Item = f64> {
    let factors = (1..24).flat_map(|power| [1.5_f64.powi(-power), 1.5_f64.powi(power)]);
    let factors = factors.chain((5..16).map(|power| 0.1_f64.powi(power)));
    let changes = factors.map(move |factor| (factor - 1.0) * magnitude);
    changes.flat_map(|change| [change, -change]).filter(|&change| change != 0.0)
}
