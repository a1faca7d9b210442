//! Least squares whose residuals are spread over the ranks.

use super::meeting::{Purpose, meet};
use super::transport::gather;
use super::world::World;
use crate::hi::HiType;
use crate::solve::{LeastSquares, Peers};
use crate::unit::Unit;
use std::panic::Location;

impl<'a, X: HiType, U: Unit> LeastSquares<'a, X, U> {
    /// Fits the residuals of all ranks together, and gives each the same [`Fit`](crate::solve::Fit).
    ///
    /// Every rank passes the same settings and start, and its own residuals: any number of them, or none.
    /// Those of different ranks are taken to be independent. Neither they nor their Jacobian are sent,
    /// only a triangular factor of the size of the parameters.
    #[track_caller]
    pub fn across(self, world: &'a World) -> Self {
        world.fitting.set(Location::caller());
        self.with_peers(world)
    }
}

impl Peers for World {
    fn gather(&self, mine: &[f64]) -> Vec<Vec<f64>> {
        let action = "is in a fit `across` the ranks".into();
        meet(&Purpose { operation: "across", at: self.fitting.get(), action, subject: "" });
        gather(mine)
    }
}
