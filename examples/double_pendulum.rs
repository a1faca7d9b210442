//! A double pendulum, from its Lagrangian alone.
//!
//! The Euler-Lagrange equations are `∂²L/∂ω² · ω̇ = ∂L/∂θ − ∂²L/∂ω∂θ · ω`. The Hessian's blocks
//! carry their units, so the accelerations come out in s⁻², or this would not compile.

use covector::units::{constants::STANDARD_GRAVITY, *};
use covector::{Array, HiType, Linear, Rate, grad, hessian, iterate};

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

fn runge_kutta(state: &State, dt: &Time) -> State {
    let a = motion(state);
    let b = motion(&state.advance(dt / 2.0, &a));
    let c = motion(&state.advance(dt / 2.0, &b));
    let d = motion(&state.advance(dt, &c));
    state.advance(dt / 6.0, &(a + d + (b + c).scale(2.0)))
}

/// The state a second later.
fn swing(state: &State) -> State {
    iterate(|state| (runge_kutta(state, &(1.0 * MS)), ()), state, 1000).0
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
