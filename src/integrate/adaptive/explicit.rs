//! Explicit Runge-Kutta methods, each given by its tableau.
//!
//! Each slope is carried into the chart of the step's first state before it is added to the others, as in
//! Munthe-Kaas's methods. So the order holds where steps do not commute. For arrays that adds no operation.

use super::method::{Attempt, Method, POWERS, Trial};
use crate::integrate::vector::{scaled, weighted_sum};

/// A method whose last stage is its result, so that the slope there is the first of the next step.
pub(in crate::integrate) struct Explicit {
    /// For each stage after the first: its share of the step, and the weights of the earlier slopes.
    pub(super) stages: &'static [(f64, &'static [f64])],
    /// The weights of the result, less those of the embedded method.
    pub(super) error: &'static [f64],
    pub(super) error_order: u8,
    pub(super) dense: &'static [[f64; POWERS]],
    pub(super) stability_limit: f64,
}

/// Dormand and Prince's pair of orders 5 and 4 (J. Comput. Appl. Math. 6, 1980), with Shampine's
/// interpolant of order 4 (Math. Comp. 46, 1986).
#[rustfmt::skip]
pub(in crate::integrate) static DORMAND_PRINCE: Explicit = Explicit {
    stages: &[
        (1. / 5., &[1. / 5.]),
        (3. / 10., &[3. / 40., 9. / 40.]),
        (4. / 5., &[44. / 45., -56. / 15., 32. / 9.]),
        (8. / 9., &[19372. / 6561., -25360. / 2187., 64448. / 6561., -212. / 729.]),
        (1., &[9017. / 3168., -355. / 33., 46732. / 5247., 49. / 176., -5103. / 18656.]),
        (1., &[35. / 384., 0., 500. / 1113., 125. / 192., -2187. / 6784., 11. / 84.]),
    ],
    error: &[71. / 57600., 0., -71. / 16695., 71. / 1920., -17253. / 339200., 22. / 525., -1. / 40.],
    error_order: 5,
    dense: &[
        [1., -8048581381. / 2820520608., 8663915743. / 2820520608., -12715105075. / 11282082432.],
        [0., 0., 0., 0.],
        [0., 131558114200. / 32700410799., -68118460800. / 10900136933., 87487479700. / 32700410799.],
        [0., -1754552775. / 470086768., 14199869525. / 1410260304., -10690763975. / 1880347072.],
        [0., 127303824393. / 49829197408., -318862633887. / 49829197408., 701980252875. / 199316789632.],
        [0., -282668133. / 205662961., 2019193451. / 616988883., -1453857185. / 822651844.],
        [0., 40617522. / 29380423., -110615467. / 29380423., 69997945. / 29380423.],
    ],
    stability_limit: 3.3,
};

impl Method for Explicit {
    fn step<'b>(&self, attempt: &Attempt<'_, 'b>) -> Trial<'b> {
        let Attempt { system, modes, state: origin, .. } = *attempt;
        let (mut stages, mut last) = (vec![attempt.slope.clone()], None);
        for &(share, weights) in self.stages {
            let change = scaled(&weighted_sum(weights, &stages), attempt.length());
            let state = system.moved(origin, &change);
            let slope = system.rate(attempt.time_at(share), &state, modes);
            stages.push(system.transported(origin, &state, &slope));
            last = Some((state, slope, change));
        }
        let (state, slope, change) = last.expect("there are stages");
        let errors = vec![scaled(&weighted_sum(self.error, &stages), attempt.length())];
        Trial { state, slope, change, errors, stages }
    }

    fn dense_weights(&self) -> Vec<[f64; POWERS]> {
        self.dense.to_vec()
    }

    fn error_order(&self) -> u8 {
        self.error_order
    }

    fn least_roundings(&self) -> f64 {
        4.0
    }

    fn stability_limit(&self) -> Option<f64> {
        Some(self.stability_limit)
    }
}
