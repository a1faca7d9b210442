//! Rosenbrock methods: linearly implicit Runge-Kutta methods, for stiff equations.
//!
//! With `J = ∂f/∂x` at the start of a step of length `h`, stage `i` solves
//!
//! ```text
//! (I − γ·h·J)·kᵢ = γ·(f(t + cᵢ·h, x + h·Σ aᵢⱼ·kⱼ) + Σ Cᵢⱼ·kⱼ + dᵢ·h·∂f/∂t)
//! ```
//!
//! All stages share one factorisation, and nothing iterates. So a step is a smooth function, whose derivative
//! is the same method applied to the sensitivity equations.

use super::jacobian::{Flat, StageMatrix};
use super::method::{Attempt, Method, POWERS, Trial};
use crate::integrate::bundle::Bundle;
use crate::integrate::tangents::Directions;
use crate::integrate::vector::{Vector, finite_or, weighted_sum};
use crate::ir::Value;

/// A stiffly accurate method: its result is the state of its last stage plus that stage, which therefore
/// estimates the error.
pub(in crate::integrate) struct Rosenbrock {
    pub(super) gamma: f64,
    pub(super) stages: &'static [Stage],
    /// The weights of `K₁`, `K₂` and `K₃`, where the mean slope up to the share θ of the step is that of
    /// the whole step plus `(1 − θ)·(K₁ + θ·K₂ + θ²·K₃)`.
    pub(super) dense: [&'static [f64]; POWERS - 1],
    pub(super) error_order: u8,
}

pub(super) struct Stage {
    /// `cᵢ`.
    pub share: f64,
    /// `dᵢ`.
    pub time_weight: f64,
    /// `aᵢⱼ`.
    pub state_weights: &'static [f64],
    /// `Cᵢⱼ`.
    pub slope_weights: &'static [f64],
}

/// Steinebach's Rodas5P (BIT Numer. Math. 63, 2023): L-stable and of order 5, with an embedded method and an
/// interpolant of order 4.
#[rustfmt::skip]
pub(in crate::integrate) static RODAS_5P: Rosenbrock = Rosenbrock {
    gamma: 0.21193756319429014,
    stages: &[
        Stage { share: 0.0, time_weight: 0.21193756319429014, state_weights: &[], slope_weights: &[] },
        Stage {
            share: 0.6358126895828704,
            time_weight: -0.42387512638858027,
            state_weights: &[3.0],
            slope_weights: &[-14.155112264123755],
        },
        Stage {
            share: 0.4095798393397535,
            time_weight: -0.3384627126235924,
            state_weights: &[2.849394379747939, 0.45842242204463923],
            slope_weights: &[-17.97296035885952, -2.859693295451294],
        },
        Stage {
            share: 0.9769306725060716,
            time_weight: 1.8046452872882734,
            state_weights: &[-6.954028509809101, 2.489845061869568, -10.358996098473584],
            slope_weights: &[147.12150275711716, -1.41221402718213, 71.68940251302358],
        },
        Stage {
            share: 0.4288403609558664,
            time_weight: 2.325825639765069,
            state_weights: &[2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641],
            slope_weights: &[165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306],
        },
        Stage {
            share: 1.0,
            time_weight: 0.0,
            state_weights: RODAS_5P_RESULT.split_at(5).0,
            slope_weights: &[
                24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125, -0.6610691825249471,
            ],
        },
        Stage {
            share: 1.0,
            time_weight: 0.0,
            state_weights: RODAS_5P_RESULT.split_at(6).0,
            slope_weights: &[
                30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783, -19.097331116725623,
                -28.087943162872662,
            ],
        },
        Stage {
            share: 1.0,
            time_weight: 0.0,
            state_weights: RODAS_5P_RESULT,
            slope_weights: &[
                37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047, -40.06618937091002,
                -54.66780262877968, -9.48861652309627,
            ],
        },
    ],
    dense: [
        &[
            25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204, 0.524948541321073,
            1.1241088310450404, 0.4272876194431874, -0.17202221070155493,
        ],
        &[
            -9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796, 20.176138334709044,
            15.98066361424651, -6.789040303419874, -6.710236069923372,
        ],
        &[
            11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643, -52.072871366152654,
            -59.78993625266729, -0.15582684282751913, 4.883087185713722,
        ],
    ],
    error_order: 5,
};

/// Each of the last three stages starts where the one before it has ended.
#[rustfmt::skip]
const RODAS_5P_RESULT: &[f64] = &[
    -7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256, 0.030198172008377946, 1.0, 1.0,
];

impl Rosenbrock {
    pub(super) fn result_weights(&self) -> Vec<f64> {
        [self.stages[self.stages.len() - 1].state_weights, &[1.0]].concat()
    }

    /// The weights of the interpolant halfway: in its mean slope up to there, and in its slope there.
    fn halfway_weights(&self) -> (Vec<f64>, Vec<f64>) {
        let halfway = |[a, b, c, d]: [f64; POWERS]| {
            (a + b / 2.0 + c / 4.0 + d / 8.0, a + b + 3.0 * c / 4.0 + d / 2.0)
        };
        self.dense_weights().into_iter().map(halfway).unzip()
    }
}

/// `∂f/∂t` at the start, unless the rate does not read the time. An infinite one counts as zero.
fn time_slope<'b>(attempt: &Attempt<'_, 'b>, flat: Flat) -> Option<Value<'b>> {
    let Attempt { system, modes, start, state, .. } = *attempt;
    let seeds = vec![(start, start.full_like(1.0).insert_axis(0))];
    let directions = Directions { builder: system.builder, count: 1, seeds };
    let (_, slopes) = directions.push(|| system.rate(start, state, modes));
    let is_zero = |slope: &Value| slope.literal().is_some_and(|number| number.value() == 0.0);
    (!slopes.iter().all(is_zero)).then(|| {
        let slope = flat.join(&slopes.each(&mut |stack| stack.row(0)));
        finite_or(slope, slope.full_like(0.0))
    })
}

impl Method for Rosenbrock {
    fn step<'b>(&self, attempt: &Attempt<'_, 'b>) -> Trial<'b> {
        let Attempt { system, modes, state: origin, .. } = *attempt;
        let flat = Flat::of(system.equation);
        let (length, first) = (attempt.length().cast(flat.dtype()), flat.join(attempt.slope));
        let matrix = StageMatrix::new(attempt, self.gamma * length);
        let time_slope = time_slope(attempt, flat);

        let sum = |weights: &[f64], stages: &[Vector<'b>]| weighted_sum(weights, stages)[0];
        let rate = |share: f64, mean_slope: Value<'b>| {
            let step = flat.split(length * mean_slope);
            flat.join(&system.rate_in_chart(attempt.time_at(share), (origin, &step), modes))
        };
        let mut stages: Vec<Vector> = Vec::new();
        for stage in self.stages {
            let mut right = match stages.is_empty() {
                true => first,
                false => {
                    rate(stage.share, sum(stage.state_weights, &stages))
                        + sum(stage.slope_weights, &stages)
                }
            };
            if let Some(time_slope) = time_slope.filter(|_| stage.time_weight != 0.0) {
                right = right + stage.time_weight * length * time_slope;
            }
            stages.push(vec![matrix.solve(self.gamma * right)]);
        }

        let change = flat.split(length * sum(&self.result_weights(), &stages));
        let mut errors = vec![flat.split(length * stages[stages.len() - 1][0])];
        // A stiff component can end a very long step accurately, and yet stray in between. The interpolant's
        // defect shows that, once the matrix has turned it from a slope into a distance.
        if attempt.is_interpolated {
            let (mean_slope, slope) = self.halfway_weights();
            let defect = rate(0.5, 0.5 * sum(&mean_slope, &stages)) - sum(&slope, &stages);
            errors.push(flat.split(self.gamma * length * matrix.solve(defect)));
        }
        let state = system.moved(origin, &change);
        let slope = system.rate(attempt.end, &state, modes);
        let stages = stages.iter().map(|stage| flat.split(stage[0])).collect();
        Trial { state, slope, change, errors, stages }
    }

    fn dense_weights(&self) -> Vec<[f64; POWERS]> {
        let row = |(stage, whole): (usize, f64)| {
            let [first, second, third] = self.dense.map(|weights| weights[stage]);
            [whole + first, second - first, third - second, -third]
        };
        self.result_weights().into_iter().enumerate().map(row).collect()
    }

    fn error_order(&self) -> u8 {
        self.error_order
    }

    /// The weights are large, and cancel.
    fn least_roundings(&self) -> f64 {
        100.0
    }

    fn stability_limit(&self) -> Option<f64> {
        None
    }
}
