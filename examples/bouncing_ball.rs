//! A ball that bounces, and the derivatives of when and where it lands.
//!
//! The solver finds each impact as an event. Without air, the bounces would end after
//! `t₁·(1 + e) / (1 − e)`, where `t₁` is the time of the first fall.

use covector::integrate::{DormandPrince, Event, EventTrajectory};
use covector::units::{constants::STANDARD_GRAVITY, *};
use covector::{Array, HiType, grad};

#[derive(HiType)]
struct Ball {
    height: Length,
    speed: Velocity,
}

/// Drops a ball that keeps the share `restitution` of its speed in each bounce.
fn bounces(
    height: &Length,
    restitution: &Array,
    until: Time,
) -> EventTrajectory<Ball, f64, Second> {
    let flight = |_: &Time, ball: &Ball| BallParts {
        height: ball.speed.clone(),
        speed: -0.02 / M * ball.speed.abs() * &ball.speed - STANDARD_GRAVITY,
    };
    let impact = Event::falling(|_, ball: &Ball| ball.height.clone())
        .then(|_, ball| Ball { height: ball.height.clone(), speed: -restitution * &ball.speed })
        .record(4);

    let solver = DormandPrince::new(&BallParts { height: 1e-9 * M, speed: 1e-9 * M / S });
    let start = Ball { height: height.clone(), speed: 0.0 * M / S };
    solver.solve_with_events(flight, &start, &(Array::from([0.0, 1.0]) * until), &[impact])
}

fn main() {
    let (height, restitution) = (2.0 * M, Array::scalar(0.8));
    let run = bounces(&height, &restitution, 3.5 * S);
    println!("impacts at {:.4}", run.events[0].times);
    println!("with speeds {:.4}", run.events[0].states.speed);
    println!("after {}, the height is {:.4}", run.end_time, run.end.height);

    let fourth = |(height, restitution): &(Length, Array)| {
        bounces(height, restitution, 3.5 * S).events[0].times.index_axis(0, 3)
    };
    let (by_height, by_restitution) = grad(fourth, &(height.clone(), restitution.clone()));
    println!("the fourth impact moves by {by_height:.4} with the height,");
    println!("and by {by_restitution:.4} with the restitution");

    let endless = bounces(&height, &restitution, 10.0 * S);
    println!("at {:.4} the solver {}", endless.end_time, endless.report.status());
}
