//! What the iteration asks of the linear problem `min ‖J·x + r‖`, whether `J` is dense or sparse.
//!
//! `r` and the columns of `J` have norm 1, but for columns of zeros.

use super::jacobian::Jacobian;
use crate::solve::dense::Inverse;
use std::sync::Arc;

pub(super) trait Equations {
    fn jacobian(&self) -> &Jacobian;

    /// With the terms `(weights[i]·x[i])²` added, for positive weights.
    fn damped(&self, weights: &[f64]) -> Box<dyn Damped>;

    /// `‖r‖² − ‖J·x + r‖²`, without the cancellation of that formula.
    fn gain(&self, x: &[f64]) -> f64;

    /// A solution in which the `ignored` unknowns are zero, and the norm of the part of `r` that it accounts for.
    fn solution(&self, ignored: &[bool]) -> (Vec<f64>, f64);

    /// That of `JᵀJ`, as if the `ignored` columns were zero.
    fn inverse(&self, ignored: &[bool]) -> Arc<Inverse>;

    /// Some columns that are not `skipped`, each with the combination of others that it is.
    fn dependences(&self, skipped: &[bool]) -> Vec<(usize, Vec<f64>)>;

    /// Frees a large factor that can be computed again, before another problem needs the memory.
    fn release(&self) {}

    /// The rank to rounding error, and the same counting only the directions that are well conditioned, if
    /// those come at no cost.
    fn ranks(&self) -> Option<[usize; 2]>;
}

pub(super) trait Damped {
    fn solution(&self) -> Vec<f64>;

    /// `(JᵀJ + diag(weights²))⁻¹·x`.
    fn solve_normal(&self, x: Vec<f64>) -> Vec<f64>;
}
