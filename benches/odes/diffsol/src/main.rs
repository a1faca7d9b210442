//! The problems of `../problems.rs`, solved by diffsol: with BDF if they are stiff, and Tsit45 if not.
//!
//! It takes the same arguments as `../main.rs` and prints the same lines, but without gradients.

use diffsol::{
    DiffsolError, FaerSparseLU, FaerSparseMat, NalgebraLU, NalgebraMat, OdeBuilder, OdeEquations,
    OdeSolverMethod, OdeSolverStopReason, Vector,
};
use num_complex::Complex64;
use num_traits::Num;
use std::f64::consts::TAU;
use std::time::{Duration, Instant};

const POINTS: usize = 500;
const ORBITS: usize = 10_000;
const DURATION: Duration = Duration::from_millis(300);
/// The imaginary part of `f(y + i·h·v)` is `h·J·v`, to rounding error.
const COMPLEX_STEP: f64 = 1e-100;

trait Number: Num + Copy + From<f64> {}
impl<T: Num + Copy + From<f64>> Number for T {}

fn robertson<T: Number>(y: &[T], rate: &mut [T]) {
    let [k1, k2, k3] = [0.04, 3e7, 1e4].map(T::from);
    let (r1, r2, r3) = (k1 * y[0], k2 * y[1] * y[1], k3 * y[1] * y[2]);
    rate.copy_from_slice(&[r3 - r1, r1 - r2 - r3, r2]);
}

fn hires<T: Number>(y: &[T], rate: &mut [T]) {
    let ([k1, k2, k3, k4], c) = ([1.71, 0.43, 8.32, 280.0].map(T::from), T::from);
    let binding = k4 * y[5] * y[7];
    rate.copy_from_slice(&[
        k2 * y[1] - k1 * y[0] + k3 * y[2] + c(0.0007),
        k1 * y[0] - c(8.75) * y[1],
        k2 * y[3] - c(10.03) * y[2] + c(0.035) * y[4],
        k3 * y[1] + k1 * y[2] - c(1.12) * y[3],
        k2 * (y[5] + y[6]) - c(1.745) * y[4],
        c(0.69) * (y[3] + y[6]) - binding + k1 * y[4] - k2 * y[5],
        binding - c(1.81) * y[6],
        c(1.81) * y[6] - binding,
    ]);
}

fn oregonator<T: Number>(y: &[T], rate: &mut [T]) {
    let ([s, q, w, one], [a, b, c]) =
        ([77.27, 8.375e-6, 0.161, 1.0].map(T::from), [y[0], y[1], y[2]]);
    rate.copy_from_slice(&[s * (b + a * (one - q * a - b)), (c - (one + a) * b) / s, w * (a - c)]);
}

fn van_der_pol<T: Number>(y: &[T], rate: &mut [T]) {
    rate.copy_from_slice(&[y[1], T::from(1000.0) * (T::one() - y[0] * y[0]) * y[1] - y[0]]);
}

fn brusselator<T: Number>(y: &[T], rate: &mut [T]) {
    let [a, b, coupling] = [1.0, 3.0, 0.02 * (POINTS as f64 + 1.0).powi(2)].map(T::from);
    let diffusion = |z: &[T], i: usize, edge: f64| {
        let at = |j: usize| z.get(j).copied().unwrap_or(edge.into());
        coupling * (at(i.wrapping_sub(1)) - z[i] - z[i] + at(i + 1))
    };
    let (u, v) = y.split_at(POINTS);
    for i in 0..POINTS {
        let reaction = u[i] * u[i] * v[i] - b * u[i];
        rate[i] = a + reaction - u[i] + diffusion(u, i, 1.0);
        rate[POINTS + i] = diffusion(v, i, 3.0) - reaction;
    }
}

fn last_state<'a, Equations>(
    mut solver: impl OdeSolverMethod<'a, Equations>,
    end: f64,
) -> Result<Vec<f64>, DiffsolError>
where
    Equations: OdeEquations<T = f64> + 'a,
{
    solver.set_stop_time(end)?;
    while !matches!(solver.step()?, OdeSolverStopReason::TstopReached) {}
    Ok(solver.state().y.clone_as_vec())
}

/// Solves a stiff problem with this type of matrix and its factorisation.
macro_rules! stiff {
    ($matrix:ty, $lu:ty, $rate:ident, $start:expr, $end:expr, $relative:expr, $scale:expr) => {{
        let start = $start;
        let problem = OdeBuilder::<$matrix>::new()
            .rtol($relative)
            .atol([$relative * $scale])
            .rhs_implicit(
                |y, _, _, rate| $rate(y, rate),
                |y, _, _, direction, product| {
                    let pairs = y.iter().zip(direction);
                    let point =
                        Vec::from_iter(pairs.map(|(&y, v)| Complex64::new(y, COMPLEX_STEP * v)));
                    let mut rate = point.clone();
                    $rate(&point, &mut rate);
                    for (product, rate) in product.iter_mut().zip(rate) {
                        *product = rate.im / COMPLEX_STEP;
                    }
                },
            )
            .init(|_, _, y| y.copy_from_slice(&start), start.len())
            .build()?;
        last_state(problem.bdf::<$lu>()?, $end)
    }};
}

fn orbit(e: f64, relative: f64) -> Result<Vec<f64>, DiffsolError> {
    let start = [1.0 - e, 0.0, 0.0, ((1.0 + e) / (1.0 - e)).sqrt()];
    let problem = OdeBuilder::<NalgebraMat<f64>>::new()
        .rtol(relative)
        .atol([relative])
        .rhs(|y, _, _, rate| {
            let squared = y[0] * y[0] + y[1] * y[1];
            let pull = -1.0 / (squared.sqrt() * squared);
            rate.copy_from_slice(&[y[2], y[3], pull * y[0], pull * y[1]]);
        })
        .init(|_, _, y| y.copy_from_slice(&start), start.len())
        .build()?;
    last_state(problem.tsit45()?, 10.0)
}

fn solve(name: &str, relative: f64) -> Result<Vec<f64>, DiffsolError> {
    type Dense = NalgebraMat<f64>;
    type Lu = NalgebraLU<f64>;
    match name {
        "robertson" => stiff!(Dense, Lu, robertson, [1.0, 0.0, 0.0], 4e5, relative, 1e-6),
        "hires" => {
            let start = [1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0057];
            stiff!(Dense, Lu, hires, start, 321.8122, relative, 1e-4)
        }
        "oregonator" => stiff!(Dense, Lu, oregonator, [1.0, 2.0, 3.0], 360.0, relative, 1.0),
        "van_der_pol" => stiff!(Dense, Lu, van_der_pol, [2.0, 0.0], 2000.0, relative, 1e-3),
        "brusselator" => {
            let wave = (1..=POINTS).map(|i| 1.0 + (TAU * i as f64 / (POINTS as f64 + 1.0)).sin());
            let start = Vec::from_iter(wave.chain([3.0; POINTS]));
            stiff!(FaerSparseMat<f64>, FaerSparseLU<f64>, brusselator, start, 10.0, relative, 1.0)
        }
        "orbits" => {
            let ends = (0..ORBITS).map(|i| orbit(0.8 * i as f64 / (ORBITS - 1) as f64, relative));
            Ok(ends.collect::<Result<Vec<_>, _>>()?.concat())
        }
        _ => Err(DiffsolError::Other(format!("there is no problem `{name}`"))),
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let name = arguments.next().ok_or("give a problem and relative tolerances")?;
    for relative in arguments {
        let relative = relative.parse()?;
        // A run that fails has no point in the diagram.
        let Ok(end) = solve(&name, relative).inspect_err(|error| eprintln!("diffsol: {error}"))
        else {
            continue;
        };
        let (begun, mut seconds) = (Instant::now(), Vec::new());
        while seconds.len() < 3 || begun.elapsed() < DURATION {
            let start = Instant::now();
            std::hint::black_box(solve(&name, relative)?);
            seconds.push(start.elapsed().as_secs_f64());
        }
        let seconds = seconds.into_iter().fold(f64::INFINITY, f64::min);
        println!("{}", serde_json::json!({ "end": end, "value_seconds": seconds }));
    }
    Ok(())
}
