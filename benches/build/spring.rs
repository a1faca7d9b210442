//! A user's program of ordinary size, whose build `times.sh` measures: a fit through a differential equation.

use covector::integrate::DormandPrince;
use covector::solve::least_squares;
use covector::units::*;
use covector::{Array, HiType, Key, grad, jit, vmap};

#[derive(HiType)]
struct State {
    position: Length,
    speed: Velocity,
}

#[derive(HiType)]
struct Spring {
    frequency: Frequency,
    damping: Frequency,
}

fn positions(spring: &Spring, times: &Time) -> Length {
    let rate = |_: &Time, s: &State| StateParts {
        position: s.speed.clone(),
        speed: -spring.frequency.square() * &s.position - &spring.damping * &s.speed,
    };
    let solver = DormandPrince::new(&StateParts { position: 1e-9 * M, speed: 1e-9 * M / S });
    solver.solve(rate, &State { position: 1.0 * M, speed: 0.0 * M / S }, times).states.position
}

fn main() {
    let times = Array::linspace(0.0, 5.0, 50) * S;
    let truth = Spring { frequency: 2.0 * HERTZ, damping: 0.3 * HERTZ };
    let seen = positions(&truth, &times) + Key::new(1).normal::<f64>([50]) * 0.01 * M;
    let start = Spring { frequency: 1.9 * HERTZ, damping: 0.2 * HERTZ };
    let fit = least_squares(|spring| positions(spring, &times) - &seen, &start).unwrap();
    let errors = &fit.standard_errors;
    println!("{:.3} ± {:.3}", fit.parameters.frequency, errors.frequency);
    let energy =
        |s: &State| 0.5 * KG * (s.speed.square() + (&truth.frequency * &s.position).square());
    let forces = jit(|all: &State| vmap(|s| -grad(energy, s).position, all));
    let all = State { position: seen.clone(), speed: &seen / S };
    println!("{:.3}", forces(&all).mean());
}
