//! A least-squares problem, as the plain numbers that the iteration works on.

use super::Robust;
use super::jacobian::Jacobian;
use super::model::Model;
use super::residuals::{Given, Residuals};
use super::robust::Losses;
use super::structure::Structure;
use crate::ir::{kept, merged};
use crate::solve::bounds::Blocked;
use crate::solve::dense::ratio;
use crate::solve::peers::Peers;
use crate::solve::space::{attempt, flat};
use crate::solve::unknowns::Unknowns;
use std::cell::Cell;

/// Steps and columns are for the `free` parameters alone.
pub(super) struct Problem<'a> {
    pub residuals: &'a Residuals,
    pub given: &'a Given,
    pub peers: &'a dyn Peers,
    /// The relative rounding error of its least precise arithmetic.
    pub epsilon: f64,
    pub free: Vec<bool>,
    pub losses: Losses,
    pub structure: Structure,
    pub evaluations: Cell<usize>,
}

pub(super) struct Point {
    pub x: Unknowns,
    /// The residuals, in units of the noise if that is known.
    pub errors: Vec<f64>,
    /// The errors, shrunk so that their squares sum to the loss. `None` if they are the same.
    shrunk: Option<Vec<f64>>,
    /// The norm of the residuals of all peers.
    pub size: f64,
}

impl Point {
    pub fn residuals(&self) -> &[f64] {
        self.shrunk.as_ref().unwrap_or(&self.errors)
    }
}

impl<'a> Problem<'a> {
    /// Peers exchange a dense factor, so only a process that is alone goes sparse.
    pub fn new(
        residuals: &'a Residuals,
        given: &'a Given,
        free: Vec<bool>,
        peers: &'a dyn Peers,
    ) -> Self {
        let sparse = peers.is_alone().then(|| Structure::sparse(residuals, given, &free)).flatten();
        let structure = sparse.unwrap_or_else(|| Structure::dense(residuals, &given.start, &free));
        let losses = Losses::new(&residuals.parts, &flat(&given.scales, residuals.at));
        let (epsilon, evaluations) = (residuals.precision.epsilon(), Cell::new(0));
        Self { residuals, given, peers, epsilon, free, losses, structure, evaluations }
    }

    pub fn is_sparse(&self) -> bool {
        self.structure.analysis.is_some()
    }

    pub fn errors(&self, x: &Unknowns) -> Vec<f64> {
        self.evaluations.update(|count| count + 1);
        flat(&self.residuals.at(x, &self.given.data), self.residuals.at)
    }

    /// That of the errors. Where it is not finite at a bound, it is taken just inside.
    pub fn jacobian(&self, x: &Unknowns) -> Jacobian {
        let (jacobian, bounds) =
            (self.structure.evaluate(self.residuals, self.given, x), &self.given.bounds);
        if bounds.is_empty() || jacobian.entries.iter().all(|entry| entry.is_finite()) {
            return jacobian;
        }
        self.structure.evaluate(self.residuals, self.given, &bounds.interior(x.clone()))
    }

    pub fn point(&self, x: Unknowns, errors: Vec<f64>) -> Point {
        let shrunk = self.losses.shrunk(&errors);
        Point { x, size: self.peers.norm(shrunk.as_ref().unwrap_or(&errors)), errors, shrunk }
    }

    /// The point that `step` leads to, and the step that this is once it has been rounded and clipped.
    pub fn moved(&self, x: &Unknowns, step: &[f64]) -> Option<(Unknowns, Vec<f64>)> {
        let whole = merged(&self.free, &mut step.iter().copied(), &vec![0.0; self.free.len()]);
        x.moved(&whole, &self.given.bounds).map(|(x, taken)| (x, kept(&taken, &self.free)))
    }

    /// The step from `x` back to the start.
    pub fn way_back(&self, x: &Unknowns) -> Vec<f64> {
        kept(&x.step_to(&self.given.start), &self.free)
    }

    /// It is empty if there are no bounds.
    pub fn blocked(&self, x: &Unknowns) -> Vec<Blocked> {
        kept(&self.given.bounds.blocked(x), &self.free)
    }

    /// `None` if the residuals of any peer fail at `x`, or are not finite.
    pub fn trial(&self, x: Unknowns) -> Option<Point> {
        let errors = self.everywhere(attempt(|| self.errors(&x)))?;
        Some(self.point(x, errors)).filter(|point| point.size.is_finite())
    }

    /// `None` if the Jacobian of any peer fails at a `point` that was reached, or is not finite.
    pub fn trial_model(&self, point: &Point) -> Option<Model> {
        self.model(point, self.everywhere(attempt(|| self.jacobian(&point.x)))?)
    }

    /// The model of the shrunk residuals, from the `jacobian` of the errors.
    pub fn model(&self, point: &Point, jacobian: Jacobian) -> Option<Model> {
        Model::new(self, self.shrunk(point, jacobian), point, &self.blocked(&point.x))
    }

    /// That of half the sum of squares, as a product of `Jᵀr / ‖r‖` and `‖r‖` that cannot overflow.
    pub fn gradient(&self, point: &Point) -> Option<(Vec<f64>, f64)> {
        let jacobian = self.shrunk(point, self.everywhere(attempt(|| self.jacobian(&point.x)))?);
        let unit = Vec::from_iter(point.residuals().iter().map(|&x| ratio(x, point.size)));
        Some((self.peers.sums(&jacobian.along(&unit)), point.size))
    }

    fn shrunk(&self, point: &Point, mut jacobian: Jacobian) -> Jacobian {
        let slopes = |loss: Robust, z| [loss.weight(z) / loss.shrinkage(z), loss.shrinkage(z)];
        self.losses.weigh(&mut jacobian, &point.errors, slopes);
        jacobian
    }

    /// The fraction of the sum of squares that is lost between two points, without cancellation.
    pub fn gain(&self, from: &Point, to: &Point) -> f64 {
        let term = |(old, new): (&f64, &f64)| (old - new) / from.size * ((old + new) / from.size);
        self.peers.sum(from.residuals().iter().zip(to.residuals()).map(term).sum())
    }

    pub fn magnitudes(&self, x: &Unknowns) -> Vec<f64> {
        kept(&x.magnitudes(), &self.free)
    }

    /// How many parameters can be tried one by one, at dozens of evaluations each.
    pub fn affordable_probes(&self) -> usize {
        const ROWS_IN_ALL: usize = 1 << 16;
        if self.is_sparse() { (ROWS_IN_ALL / self.residuals.rows()).max(1) } else { usize::MAX }
    }

    fn everywhere<T>(&self, mine: Option<T>) -> Option<T> {
        if self.peers.any(mine.is_none()) { None } else { mine }
    }
}
