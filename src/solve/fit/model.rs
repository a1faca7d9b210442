//! The linear model of the residuals at one point.
//!
//! The Jacobian's columns and the residuals are scaled to norm 1, so every quantity here is a
//! pure ratio, and nothing depends on the units of the problem.

use super::dense::Dense;
use super::equations::{Damped, Equations};
use super::jacobian::Jacobian;
use super::problem::{Point, Problem};
use super::sparse::Sparse;
use crate::solve::bounds::{Blocked, is_pressed};
use crate::solve::dense::{Inverse, add_multiple, dot, norm, ratio};
use crate::solve::peers::Peers;
use std::sync::Arc;

const LOST: f64 = 1e-2;
/// A weight that keeps a parameter where it is.
const PINNING: f64 = 1e30;

/// Its gains are fractions of the sum of squares.
pub(super) struct Model {
    equations: Box<dyn Equations>,
    /// The norm of the residuals.
    size: f64,
    pub column_norms: Vec<f64>,
    /// The cosine of the angle between each column and the residuals.
    cosines: Vec<f64>,
    /// The parameters that are pressed against a bound. Their columns count as zero.
    pub held: Vec<bool>,
}

impl Model {
    /// `None` if the Jacobian is not finite. `blocked` may be empty.
    pub fn new(
        problem: &Problem,
        mut jacobian: Jacobian,
        point: &Point,
        blocked: &[Blocked],
    ) -> Option<Self> {
        let (peers, epsilon, size) = (problem.peers, problem.epsilon, point.size);
        let column_norms = peers.norms(&jacobian.norms());
        if !column_norms.iter().all(|norm| norm.is_finite()) {
            return None;
        }
        jacobian.divide_columns(&column_norms);
        let residuals =
            Vec::from_iter(point.residuals().iter().map(|&residual| ratio(residual, size)));
        let mut cosines = peers.sums(&jacobian.along(&residuals));
        let mut held = Vec::from_iter(
            blocked.iter().zip(&cosines).map(|(&sides, &slope)| is_pressed(sides, slope)),
        );
        held.resize(cosines.len(), false);
        if held.contains(&true) {
            jacobian.divide_columns(&Vec::from_iter(held.iter().map(|&held| f64::from(!held))));
            cosines
                .iter_mut()
                .zip(&held)
                .filter(|(_, held)| **held)
                .for_each(|(cosine, _)| *cosine = 0.0);
        }
        let equations: Box<dyn Equations> = match problem.structure.analysis.clone() {
            Some(analysis) => {
                let is_zero =
                    column_norms.iter().zip(&held).map(|(&norm, &held)| held || norm == 0.0);
                Box::new(Sparse::new(
                    jacobian,
                    analysis,
                    cosines.clone(),
                    is_zero.collect(),
                    epsilon,
                ))
            }
            None => Box::new(Dense::new(jacobian, &residuals, epsilon, peers)),
        };
        Some(Self { equations, size, column_norms, cosines, held })
    }

    /// The Jacobian's rank: to rounding error, and counting only the directions that are well conditioned.
    /// A parameter that is held counts too. `None` for a sparse one.
    pub fn ranks(&self) -> Option<[usize; 2]> {
        let held = self.held.iter().filter(|&&held| held).count();
        self.equations.ranks().map(|ranks| ranks.map(|rank| rank + held))
    }

    /// As [`Equations::release`].
    pub fn release(&self) {
        self.equations.release();
    }

    fn weights(&self, damping: f64, scales: &[f64]) -> Vec<f64> {
        let weight = |(&scale, &norm): (&f64, &f64)| ratio(scale, norm).max(1.0) * damping.sqrt();
        scales.iter().zip(&self.column_norms).map(weight).collect()
    }

    /// The equations, when each parameter is damped as if its column had the norm in `scales`.
    pub fn damped(&self, damping: f64, scales: &[f64]) -> Box<dyn Damped> {
        self.equations.damped(&self.weights(damping, scales))
    }

    /// The best step under that damping.
    pub fn step(&self, damped: &dyn Damped) -> Vec<f64> {
        self.unscaled(&damped.solution())
    }

    /// The same for the other parameters, given the steps of those that are `pinned`.
    pub fn step_with(
        &self,
        pinned: &[Option<f64>],
        damping: f64,
        scales: &[f64],
        peers: &dyn Peers,
    ) -> Vec<f64> {
        let weights = self.weights(damping, scales).into_iter().zip(pinned);
        let damped = self
            .equations
            .damped(&Vec::from_iter(weights.map(|(weight, pin)| pin.map_or(weight, |_| PINNING))));
        let given = self.scaled(&Vec::from_iter(pinned.iter().map(|pin| pin.unwrap_or(0.0))));
        let (jacobian, mut step) = (self.equations.jacobian(), damped.solution());
        add_multiple(
            &mut step,
            -1.0,
            &damped.solve_normal(self.pulled_back(&jacobian.times(&given), peers)),
        );
        self.unscaled(&step)
    }

    /// A function that multiplies by about `(JᵀJ)⁻¹`.
    pub fn preconditioner(&self) -> impl Fn(&[f64]) -> Vec<f64> {
        const DAMPING: f64 = 1e-12;
        let damped = self.damped(DAMPING, &self.column_norms);
        let over_norms = |x: &[f64]| {
            Vec::from_iter(x.iter().zip(&self.column_norms).map(|(&x, &norm)| ratio(x, norm)))
        };
        move |x| over_norms(&damped.solve_normal(over_norms(x)))
    }

    /// `step`, bent to follow a curved valley, given that it led `from` one point `to` another.
    ///
    /// What the model did not predict of that change is undone by a second damped step. `None` if
    /// that is no small correction.
    pub fn bent(
        &self,
        damped: &dyn Damped,
        step: &[f64],
        [from, to]: [&Point; 2],
        peers: &dyn Peers,
    ) -> Option<Vec<f64>> {
        let (mut step, [surprise, _]) = (self.scaled(step), self.changes(step, from, to));
        let correction = damped.solve_normal(self.pulled_back(&surprise, peers));
        let is_small = norm(&correction) <= 0.5 * norm(&step);
        add_multiple(&mut step, -1.0, &correction);
        is_small.then(|| self.unscaled(&step))
    }

    /// The norms of the two [`changes`](Self::changes).
    pub fn surprise(
        &self,
        step: &[f64],
        from: &Point,
        to: &Point,
        peers: &dyn Peers,
    ) -> (f64, f64) {
        let norms = peers.norms(&self.changes(step, from, to).map(|change| norm(&change)));
        (norms[0], norms[1])
    }

    /// What a `step` did to the residuals beyond the prediction, and the prediction.
    fn changes(&self, step: &[f64], from: &Point, to: &Point) -> [Vec<f64>; 2] {
        let predicted = self.equations.jacobian().times(&self.scaled(step));
        let changes = to.residuals().iter().zip(from.residuals()).map(|(a, b)| (a - b) / self.size);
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
    pub fn idle_steps(&self, sizes: &[f64]) -> Vec<Vec<f64>> {
        let step = |(j, null): (usize, Vec<f64>)| {
            let length = if sizes[j] > 0.0 { sizes[j] } else { 1.0 };
            let effect = length * self.column_norms[j] / self.size;
            let mut step = self.unscaled(&Vec::from_iter(null.iter().map(|x| -x * effect)));
            step[j] = length;
            step
        };
        self.equations.dependences(&self.held).into_iter().map(step).collect()
    }

    /// That of `JᵀJ` with its columns scaled to norm 1, as if the `ignored` parameters had no effect.
    pub fn inverse(&self, ignored: &[bool]) -> Arc<Inverse> {
        self.equations.inverse(ignored)
    }

    /// Whether some parameter has almost none of the effect that it had a step `earlier`.
    pub fn has_lost_a_column(&self, earlier: &Self) -> bool {
        self.column_norms.iter().zip(&earlier.column_norms).any(|(new, old)| *new < LOST * old)
    }

    /// The step with no damping and none in the `ignored` parameters, and its effect on the residuals as a
    /// fraction of them.
    pub fn gauss_newton(&self, ignored: &[bool]) -> (Vec<f64>, f64) {
        let (solution, explained) = self.equations.solution(ignored);
        (self.unscaled(&solution), explained)
    }

    pub fn unscaled(&self, step: &[f64]) -> Vec<f64> {
        step.iter().zip(&self.column_norms).map(|(&s, &norm)| ratio(s * self.size, norm)).collect()
    }

    fn scaled(&self, step: &[f64]) -> Vec<f64> {
        step.iter().zip(&self.column_norms).map(|(step, norm)| step * norm / self.size).collect()
    }

    pub fn gain(&self, step: &[f64]) -> f64 {
        self.equations.gain(&self.scaled(step))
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
    pub fn significances(&self, magnitudes: &[f64]) -> Vec<f64> {
        let inverse = self.inverse(&vec![false; magnitudes.len()]);
        let significance = |(j, effect): (usize, f64)| match inverse.deviations[j] {
            _ if self.held[j] => f64::INFINITY,
            deviation => deviation.map_or(0.0, |deviation| effect / deviation),
        };
        self.scaled(magnitudes).into_iter().enumerate().map(significance).collect()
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

    /// The parameters that have next to no effect: first those beside the `largest` that they had, and then
    /// those beside the residuals.
    pub fn weak(&self, largest: &[f64], magnitudes: &[f64], epsilon: f64) -> Vec<usize> {
        let has_faded = |&j: &usize| self.column_norms[j] <= epsilon.powf(0.25) * largest[j];
        let is_small =
            |&j: &usize| self.column_norms[j] * magnitudes[j] < epsilon.sqrt() * self.size;
        let (faded, others): (Vec<_>, Vec<_>) =
            (0..magnitudes.len()).filter(|&j| !self.held[j]).partition(has_faded);
        faded.into_iter().chain(others.into_iter().filter(is_small)).collect()
    }

    /// `Jᵀ·vector`, over all `peers`.
    pub fn pulled_back(&self, vector: &[f64], peers: &dyn Peers) -> Vec<f64> {
        peers.sums(&self.equations.jacobian().along(vector))
    }

    /// `‖J·scaled‖`, over all `peers`.
    pub fn effect(&self, scaled: &[f64], peers: &dyn Peers) -> f64 {
        peers.norm(&self.equations.jacobian().times(scaled))
    }

    /// How much a [gradient](Problem::gradient) exceeds the one here, in this model's scales.
    pub fn slopes_beyond(&self, (direction, size): &(Vec<f64>, f64)) -> Vec<f64> {
        let excess = |j: usize| match self.held[j] {
            true => 0.0,
            false => {
                ratio(direction[j], self.column_norms[j]) * (size / self.size) - self.cosines[j]
            }
        };
        (0..direction.len()).map(excess).collect()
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
