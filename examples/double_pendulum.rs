//! A double pendulum, from its Lagrangian alone.
//!
//! The Euler-Lagrange equations are `∂²L/∂ω² · ω̇ = ∂L/∂θ − ∂²L/∂ω∂θ · ω`. The Hessian's blocks
//! carry their units, so the accelerations come out in s⁻², or this would not compile.

use covector::integrate::rk4;
use covector::units::{constants::STANDARD_GRAVITY, *};
use covector::{Array, HiType, Rate, grad, hessian};

/// Each rod's angle from the vertical, and its rate.
#[derive(HiType)]
struct State {
    angle: Angle,
    rate: Frequency,
}

/// The kinetic and the potential energy.
fn energies(State { angle, rate }: &State) -> (Energy, Energy) {
    let (mass, rod) = (Array::from([1.0, 0.5]) * KG, Array::from([1.0, 0.75]) * M);
    let height = -(&rod * angle.cos()).cumsum(0);
    let across = (&rod * rate * angle.cos()).cumsum(0);
    let upward = (&rod * rate * angle.sin()).cumsum(0);
    (
        0.5 * (&mass * (across.square() + upward.square())).sum(),
        (mass * height * STANDARD_GRAVITY).sum(),
    )
}

fn lagrangian(state: &State) -> Energy {
    let (kinetic, potential) = energies(state);
    kinetic - potential
}

fn motion(state: &State) -> Rate<State, Second> {
    let (slope, curvature) = (grad(lagrangian, state), hessian(lagrangian, state));
    let torque = slope.angle - curvature.rate.angle.matmul(&state.rate);
    StateParts { angle: state.rate.clone(), rate: curvature.rate.rate.solve(torque) }
}

/// The state a second later.
fn swing(state: &State) -> State {
    rk4(|_, state| motion(state), state, &(Array::from([0.0, 1.0]) * S), 1000).end
}

fn main() {
    let total = |state: &State| {
        let (kinetic, potential) = energies(state);
        kinetic + potential
    };
    let mut state = State { angle: Array::from([120.0, -10.0]) * DEG, rate: Frequency::zeros([2]) };
    let (start, swing) = (total(&state), covector::jit(swing));
    println!("at rest, the accelerations are {:.4}", motion(&state).rate);
    for second in 1..=5 {
        state = swing(&state);
        let drift = ((total(&state) - &start) / &start).abs();
        println!(
            "{second} s: angles {:7.2}, energy {:.5}",
            state.angle.display_in(DEG),
            total(&state)
        );
        assert!(drift.less(1e-7).item(), "the energy has drifted by {drift} of itself");
    }
}
