//! `rk4` and `leapfrog`, against closed forms.

use super::on_cpu;
use crate::harness::{assert_near, check, failure, numbers, on_every_device};
use covector::integrate::{Status, leapfrog, rk4};
use covector::units::*;
use covector::*;

#[test]
fn each_method_has_its_order() {
    // Both depend on the time, and are solved by exp(sin t).
    let times = Array::from([0.0, 0.7, 2.0]);
    let (one, exact) = (Array::scalar(1.0), times.sin().exp());
    let by_rk4 = |steps| rk4(|t, x| t.cos() * x, &one, &times, steps).states;
    let by_leapfrog = |steps| {
        let start = (one.clone(), one.clone());
        leapfrog(|t, x| (t.cos().square() - t.sin()) * x, &start, &times, steps).states.0
    };
    on_cpu(|| {
        let error = |states: Array| (states - &exact).norm();
        let order = |coarse, fine| (error(coarse) / error(fine)).log2().to_vec();
        assert_near(&order(by_rk4(32), by_rk4(64)), &[4.0], 0.01, "the order of rk4");
        assert_near(&order(by_leapfrog(32), by_leapfrog(64)), &[2.0], 0.01, "that of leapfrog");
    });
}

/// `x = x₀·exp(−k·(t₁² − t₀²) / 2)`, by `x₀`, `k`, `t₀` and `t₁`, forwards and backwards.
#[test]
fn rk4_differentiates_by_the_state_a_parameter_and_both_ends() {
    let end = |(x, k, t0, t1): &(Length, Array, Time, Time)| {
        rk4(|t, x| -k * t * x / S / S, x, &stack(0, [t0, t1]), 200).end
    };
    on_every_device(|| {
        for (t0, t1) in [(0.5_f64, 1.5_f64), (1.5, -0.5)] {
            let (point, exponent) =
                ((2.0 * M, Array::scalar(0.8), t0 * S, t1 * S), t1 * t1 - t0 * t0);
            let x = 2.0 * (-0.4 * exponent).exp();
            let exact = [x / 2.0, -0.5 * exponent * x, 0.8 * t0 * x, -0.8 * t1 * x];
            let (a, b, c, d): (Array, Length, Velocity, Velocity) = grad(end, &point);
            let gradient = [numbers(&a), numbers(&b), numbers(&c), numbers(&d)].concat();
            assert_near(&gradient, &exact, 1e-8, "the gradient");
            let (a, b, c, d) = &*jacfwd(end, &point);
            let columns = [numbers(a), numbers(b), numbers(c), numbers(d)].concat();
            assert_near(&columns, &gradient, 1e-12, "forward mode");
        }
    });
}

/// `x = cos ω(t₁ − t₀)`, by `ω` and by both ends.
#[test]
fn leapfrog_differentiates_too() {
    let end = |(omega, times): &(Frequency, Time)| {
        leapfrog(|_, x| -omega.square() * x, &(1.0 * M, 0.0 * M / S), times, 1000).end.0
    };
    on_every_device(|| {
        let (point, sine) = ((2.0 * HERTZ, Array::from([1.0, 0.25]) * S), 1.5_f64.sin());
        let (by_omega, by_times) = grad(end, &point);
        let gradient = [numbers(&by_omega), numbers(&by_times)].concat();
        assert_near(&gradient, &[-0.75 * sine, -2.0 * sine, 2.0 * sine], 1e-6, "the gradient");
        let change = jvp(end, &point, &(1.0 * HERTZ, Array::from([0.0, 1.0]) * S)).1;
        check(&change, &[gradient[0] + gradient[2]]);
    });
}

#[test]
fn leapfrog_keeps_the_energy_and_retraces_its_steps() {
    let gravity = |_: &Array, x: &Array| -x / x.norm().powi::<3>();
    let start = (Array::from([1.0, 0.0]), Array::from([0.0, 1.2]));
    on_cpu(|| {
        let times = Array::linspace(0.0, 3000.0, 201);
        let there = leapfrog(gravity, &start, &times, 300);
        let (x, v) = &there.states;
        let energy = 0.5 * v.square().sum_axis(1) - x.norm_axis(1).recip();
        assert_near(&energy.to_vec(), &[-0.28; 201], 2e-4, "the energy over 200 orbits");
        let back = leapfrog(gravity, &there.end, &times.flip(0), 300).end;
        assert_near(&back.0.to_vec(), &[1.0, 0.0], 1e-8, "the position on returning");
        assert_eq!(there.report.steps.item(), 60_000);
    });
}

#[test]
fn one_time_gives_the_start() {
    on_every_device(|| {
        let solution = rk4(|_, x| -x, &Array::from([2.0, 3.0]), &Array::from([5.0]), 3);
        assert_eq!((solution.states.shape(), solution.end.to_vec()), (&[1, 2][..], vec![2.0, 3.0]));
        assert_eq!((solution.report.status(), solution.report.steps.item()), (Status::Finished, 0));
    });
}

#[test]
fn reverse_mode_checkpoints_a_long_solution() {
    let times = Array::from([0.0, 1.0]);
    let loss = |x: &Array| rk4(|_, x| x.sin(), x, &times, 100_000).end.sum();
    let text = listing(|x| grad(loss, x), &<Array>::zeros([1 << 17])).to_string();
    let stacks = text.match_indices(", 131072]").map(|(end, _)| text[..end].rsplit('[').next());
    assert_eq!(stacks.map(|rows| rows.unwrap().parse::<usize>().unwrap()).max(), Some(316));
}

#[test]
fn wrong_arguments_are_named() {
    let (x, times) = (Array::from([1.0, 2.0]), Array::from([0.0, 1.0]));
    for (message, expected) in [
        (failure(|| rk4(|_, x| -x, &x, &times, 0)), "`rk4` needs at least one step"),
        (failure(|| rk4(|_, x| -x, &x, &times, usize::MAX)), "under 2³¹ in all"),
        (failure(|| rk4(|_, x| -x, &x, &Array::scalar(1.0), 1)), "the times must be a vector"),
        (failure(|| rk4(|_, x| -x, &x, &<Array>::zeros([0]), 1)), "the times must be a vector"),
        (failure(|| rk4(|_, x| x.sum(), &x, &times, 1)), "`rk4` cannot take shapes [2] and []"),
        (
            failure(|| leapfrog(|_, x| -x, &(x.clone(), x.sum()), &times, 1)),
            "`leapfrog` cannot take shapes [2] and []",
        ),
    ] {
        assert!(message.contains(expected) && message.contains(file!()), "{message}");
    }
}
