//! Telling a saddle from a minimum, which `JᵀJ` cannot do.
//!
//! A start on a mirror line of the problem stays on it, and the slope across it is zero all the way.

use super::marquardt::Search;
use super::model::Model;
use crate::solve::dense::{Conjugates, dot, probe};

/// Enough to keep a singular `JᵀJ` from magnifying rounding error, and too little to need another sparse factor.
const DAMPING: f64 = 1e-14;
const MOST_STEPS: usize = 20;

impl Search<'_> {
    /// A step along which the sum of squares curves down, and whose effect is as large as the residuals.
    ///
    /// Conjugate gradients on the Hessian, from an arbitrary right side, must come across such a direction before they
    /// converge. `JᵀJ` preconditions them, so that takes a few steps, each of which is a difference of gradients.
    pub fn downward_curve(&self, model: &Model) -> Option<Vec<f64>> {
        let (problem, share) = (self.problem, self.problem.epsilon.powf(0.25));
        let damped = model.damped(DAMPING, &model.column_norms);
        let right = model.pulled_back(&probe(self.point.errors.len()), problem.peers);
        let mut search = Conjugates::new(right, |x: &[f64]| damped.solve_normal(x.to_vec()));
        // Any one direction holds about 1/n of it.
        let enough = 0.01 * search.square / search.direction.len() as f64;
        for _ in 0..MOST_STEPS {
            let direction = &search.direction;
            let effect = model.effect(direction, problem.peers);
            if !(search.square > enough && effect > 0.0) {
                break;
            }
            let step = model.unscaled(&Vec::from_iter(direction.iter().map(|x| x / effect)));
            let mut image = model.slopes_beyond(&problem.gradient(&self.along(&step, share)?.1)?);
            image.iter_mut().for_each(|change| *change *= effect / share);
            let curvature = dot(direction, &image);
            if curvature < 0.0 {
                return Some(step);
            }
            search.turn(search.square / curvature, &image);
        }
        None
    }
}
