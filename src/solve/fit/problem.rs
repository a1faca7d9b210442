//! A least-squares problem, as the plain numbers that the iteration works on.

use super::Robust;
use super::model::Model;
use crate::error::Site;
use crate::hi::HiType;
use crate::ir::{kept, merged};
use crate::solve::peers::Peers;
use crate::solve::space::{attempt, flat, magnitudes, retracted};

/// Steps and columns are for the `free` parameters alone.
pub(super) struct Problem<'a, X> {
    pub at: Site,
    /// The relative rounding error of its least precise arithmetic.
    pub epsilon: f64,
    /// The residuals, in units of the noise if that is known.
    pub errors: &'a dyn Fn(&X) -> Vec<f64>,
    /// Their derivative by each parameter.
    pub columns: &'a dyn Fn(&X) -> Vec<Vec<f64>>,
    pub free: Vec<bool>,
    pub robust: Option<(Robust, f64)>,
    pub peers: &'a dyn Peers,
}

pub(super) struct Point<X> {
    pub x: X,
    pub errors: Vec<f64>,
    /// The errors, shrunk so that their squares sum to the loss.
    pub residuals: Vec<f64>,
    /// The norm of the residuals of all peers.
    pub size: f64,
}

impl<X: HiType> Problem<'_, X> {
    pub fn point(&self, x: X, errors: Vec<f64>) -> Point<X> {
        let shrunk =
            |&e: &f64| self.robust.map_or(e, |(loss, scale)| e * loss.shrinkage(e / scale));
        let residuals = Vec::from_iter(errors.iter().map(shrunk));
        Point { x, errors, size: self.peers.norms([&residuals])[0], residuals }
    }

    /// The point that `step` leads to, and the step that this is once it has been rounded.
    pub fn moved(&self, x: &X, step: &[f64]) -> Option<(X, Vec<f64>)> {
        let whole = merged(&self.free, &mut step.iter().copied(), &vec![0.0; self.free.len()]);
        retracted(x, &whole, self.at).map(|(x, taken)| (x, kept(&taken, &self.free)))
    }

    pub fn step_between(&self, from: &X, to: &X) -> Vec<f64> {
        kept(&flat(&from.local(to), self.at), &self.free)
    }

    /// `None` if the residuals of any peer fail at `x`, or are not finite.
    pub fn trial(&self, x: X) -> Option<Point<X>> {
        let errors = self.everywhere(attempt(|| (self.errors)(&x)))?;
        Some(self.point(x, errors)).filter(|point| point.size.is_finite())
    }

    /// `None` if the Jacobian of any peer fails at a `point` that was reached, or is not finite.
    pub fn trial_model(&self, point: &Point<X>) -> Option<Model> {
        self.model(point, self.everywhere(attempt(|| (self.columns)(&point.x)))?)
    }

    /// The model of the shrunk residuals, from the `columns` of the errors.
    pub fn model(&self, point: &Point<X>, columns: Vec<Vec<f64>>) -> Option<Model> {
        self.weighted_model(point, columns, |loss, z| loss.weight(z) / loss.shrinkage(z))
    }

    /// A model in which a robust loss multiplies each row by a `factor`.
    pub fn weighted_model(
        &self,
        point: &Point<X>,
        columns: Vec<Vec<f64>>,
        factor: impl Fn(Robust, f64) -> f64,
    ) -> Option<Model> {
        let columns = columns.into_iter().zip(&self.free);
        let mut columns =
            Vec::from_iter(columns.filter_map(|(column, free)| free.then_some(column)));
        if let Some((loss, scale)) = self.robust {
            let factors = Vec::from_iter(point.errors.iter().map(|e| factor(loss, e / scale)));
            for column in &mut columns {
                column.iter_mut().zip(&factors).for_each(|(entry, factor)| *entry *= factor);
            }
        }
        Model::new(columns, &point.residuals, self.epsilon, self.peers)
    }

    /// The fraction of the sum of squares that is lost between two points, without cancellation.
    pub fn gain(&self, from: &Point<X>, to: &Point<X>) -> f64 {
        let term = |(old, new): (&f64, &f64)| (old - new) / from.size * ((old + new) / from.size);
        self.peers.sum(from.residuals.iter().zip(&to.residuals).map(term).sum())
    }

    pub fn magnitudes(&self, x: &X) -> Vec<f64> {
        kept(&magnitudes(x, self.at), &self.free)
    }

    fn everywhere<T>(&self, mine: Option<T>) -> Option<T> {
        if self.peers.any(mine.is_none()) { None } else { mine }
    }
}
