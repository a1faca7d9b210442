//! Standard test problems, from Hairer and Wanner's *Solving Ordinary Differential Equations II*, and an
//! ensemble of Kepler orbits. `benches/odes_against_peers.py` has the same ones.

use covector::integrate::{DormandPrince, Rodas};
use covector::{Array, concat, s, stack, vmap};
use std::f64::consts::TAU;

/// The points of the Brusselator's grid, each of which has two unknowns.
const POINTS: usize = 500;
const ORBITS: usize = 10_000;

pub struct Problem {
    pub name: &'static str,
    pub parameters: &'static [f64],
    /// The absolute tolerance, over the relative one.
    pub scale: f64,
    solve: fn(&Array, Tolerances) -> Array,
}

/// The relative tolerance is a setting, and the absolute one an array.
type Tolerances<'a> = (f64, &'a Array);

pub const PROBLEMS: [Problem; 6] = [
    Problem { name: "robertson", parameters: &[0.04, 3e7, 1e4], scale: 1e-6, solve: robertson },
    Problem { name: "hires", parameters: &[1.71, 0.43, 8.32, 280.0], scale: 1e-4, solve: hires },
    Problem {
        name: "oregonator",
        parameters: &[77.27, 8.375e-6, 0.161],
        scale: 1.0,
        solve: oregonator,
    },
    Problem { name: "van_der_pol", parameters: &[1000.0], scale: 1e-3, solve: van_der_pol },
    Problem { name: "brusselator", parameters: &[1.0, 3.0, 0.02], scale: 1.0, solve: brusselator },
    Problem { name: "orbits", parameters: &[1.0], scale: 1.0, solve: orbits },
];

impl Problem {
    /// The last state as a vector, with each parameter multiplied by the exponential of its `logarithms`.
    pub fn end(&self, logarithms: &Array, relative: f64) -> Array {
        let parameters = logarithms.exp() * Array::from(self.parameters.to_vec());
        (self.solve)(&parameters, (relative, &Array::scalar(self.scale * relative)))
    }
}

/// The scalar whose gradient is taken.
pub fn loss(end: &Array) -> Array {
    (end * (<Array>::arange(end.len()) + 1.0).cos()).sum()
}

fn entries<const N: usize>(vector: &Array) -> [Array; N] {
    std::array::from_fn(|i| vector.index_axis(0, i))
}

fn stiff(
    rate: impl Fn(&Array) -> Array,
    start: Array,
    end: f64,
    (relative, absolute): Tolerances,
) -> Array {
    let solver = Rodas::new(absolute).relative_tolerance(relative);
    solver.solve(|_, y| rate(y), &start, &Array::from([0.0, end])).end
}

fn robertson(parameters: &Array, tolerances: Tolerances) -> Array {
    let [k1, k2, k3] = &entries(parameters);
    let rate = |y: &Array| {
        let [a, b, c] = &entries(y);
        let (r1, r2, r3) = (&(k1 * a), &(k2 * b * b), &(k3 * b * c));
        stack(0, [r3 - r1, r1 - r2 - r3, r2.clone()])
    };
    stiff(rate, Array::from([1.0, 0.0, 0.0]), 4e5, tolerances)
}

fn hires(parameters: &Array, tolerances: Tolerances) -> Array {
    let [k1, k2, k3, k4] = &entries(parameters);
    let rate = |y: &Array| {
        let [y1, y2, y3, y4, y5, y6, y7, y8] = &entries(y);
        let binding = &(k4 * y6 * y8);
        let rates = [
            k2 * y2 - k1 * y1 + k3 * y3 + 0.0007,
            k1 * y1 - 8.75 * y2,
            k2 * y4 - 10.03 * y3 + 0.035 * y5,
            k3 * y2 + k1 * y3 - 1.12 * y4,
            k2 * (y6 + y7) - 1.745 * y5,
            0.69 * (y4 + y7) - binding + k1 * y5 - k2 * y6,
            binding - 1.81 * y7,
            1.81 * y7 - binding,
        ];
        stack(0, rates)
    };
    stiff(rate, Array::from([1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0057]), 321.8122, tolerances)
}

fn oregonator(parameters: &Array, tolerances: Tolerances) -> Array {
    let [s, q, w] = &entries(parameters);
    let rate = |y: &Array| {
        let [a, b, c] = &entries(y);
        stack(0, [s * (b + a * (1.0 - q * a - b)), (c - (1.0 + a) * b) / s, w * (a - c)])
    };
    stiff(rate, Array::from([1.0, 2.0, 3.0]), 360.0, tolerances)
}

fn van_der_pol(parameters: &Array, tolerances: Tolerances) -> Array {
    let [mu] = &entries(parameters);
    let rate = |y: &Array| {
        let [x, v] = &entries(y);
        stack(0, [v.clone(), mu * (1.0 - x * x) * v - x])
    };
    stiff(rate, Array::from([2.0, 0.0]), 2000.0, tolerances)
}

fn brusselator(parameters: &Array, tolerances: Tolerances) -> Array {
    let [a, b, alpha] = &entries(parameters);
    let diffusion = |y: &Array, edge: f64| {
        let padded = concat(0, [Array::from([edge]), y.clone(), Array::from([edge])]);
        alpha
            * (POINTS as f64 + 1.0).powi(2)
            * (padded.slice(s![..-2]) - 2.0 * y + padded.slice(s![2..]))
    };
    let rate = |y: &Array| {
        let (u, v) = (&y.slice_axis(0, ..POINTS as isize), &y.slice_axis(0, POINTS as isize..));
        let reaction = &(u * u * v - b * u);
        concat(0, [a + reaction - u + diffusion(u, 1.0), diffusion(v, 3.0) - reaction])
    };
    let places = (<Array>::arange(POINTS) + 1.0) / (POINTS as f64 + 1.0);
    let start = concat(0, [1.0 + (TAU * places).sin(), 3.0 * <Array>::ones([POINTS])]);
    stiff(rate, start, 10.0, tolerances)
}

/// Each starts at its pericentre, with a period of 2π and an eccentricity of up to 0.8.
fn orbits(parameters: &Array, (relative, absolute): Tolerances) -> Array {
    let ([gravity], solver) =
        (&entries(parameters), DormandPrince::new(absolute).relative_tolerance(relative));
    let rate = |_: &Array, state: &Array| {
        let [x, y, vx, vy] = entries(state);
        let squared = &x * &x + &y * &y;
        let pull = &(-gravity / (squared.sqrt() * squared));
        stack(0, [vx, vy, pull * x, pull * y])
    };
    let end = |e: &Array| {
        let start =
            stack(0, [1.0 - e, e.zeros_like(), e.zeros_like(), ((1.0 + e) / (1.0 - e)).sqrt()]);
        solver.solve(rate, &start, &Array::from([0.0, 10.0])).end
    };
    vmap(end, &Array::linspace(0.0, 0.8, ORBITS)).reshape([4 * ORBITS])
}
