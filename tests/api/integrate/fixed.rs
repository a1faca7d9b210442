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
        assert_near(&order(by_rk4(128), by_rk4(256)), &[4.0], 0.01, "the order of rk4");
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

/// The arithmetic in the most deeply nested loop of `f`, and in that of its Jacobian.
fn innermost(f: impl Fn(&Array) -> Array) -> [Vec<String>; 2] {
    let x = Array::from([1.0, 2.0, 3.0]);
    [listing(&f, &x).to_string(), listing(|x| jacfwd(&f, x), &x).to_string()].map(|text| {
        let depth = |line: &str| line.len() - line.trim_start().len();
        let deepest = text.lines().map(depth).max();
        let lines = text.lines().filter(|line| Some(depth(line)) == deepest);
        // A constant has no operands.
        let names = lines.filter_map(|line| Some(line.split_once(" = ")?.1.split_once(' ')?.0));
        let computes = |name: &&str| !["reshape", "broadcast"].contains(name);
        let mut operations: Vec<_> = names.filter(computes).map(String::from).collect();
        operations.sort();
        operations
    })
}

#[test]
fn a_step_is_no_more_work_than_one_written_by_hand() {
    type State = (Array, Array);
    let (dt, times) = (Array::scalar(0.05), <Array>::linspace(0.0, 3.0, 4));
    let pull = |x: &Array| x / x.norm().powi::<3>();
    let rate = |(x, v): &State| (v.clone(), pull(x));
    let runge_kutta = |x: &State| {
        let a = rate(x);
        let b = rate(&x.advance(&dt / 2.0, &a));
        let c = rate(&x.advance(&dt / 2.0, &b));
        let d = rate(&x.advance(&dt, &c));
        x.advance(&dt / 6.0, &a.add(&d).add(&b.add(&c).scale(2.0)))
    };
    let drift_kick_drift = |(x, v): &State| {
        let halfway = x + &dt / 2.0 * v;
        let v = v + &dt * pull(&halfway);
        (halfway + &dt / 2.0 * &v, v)
    };
    let start = |x: &Array| (x.clone(), x.flip(0));
    let by_hand = |step: &dyn Fn(&State) -> State| {
        let cross = |x: &State| (iterate(|x| (step(x), ()), x, 20).0, x.0.clone());
        innermost(|x| iterate(cross, start(x), 4).1)
    };
    let by_rk4 = innermost(|x| rk4(|_, x| rate(x), &start(x), &times, 20).states.0);
    let by_leapfrog = innermost(|x| leapfrog(|_, x| pull(x), &start(x), &times, 20).states.0);
    for (own, plain) in [(by_rk4, by_hand(&runge_kutta)), (by_leapfrog, by_hand(&drift_kick_drift))]
    {
        for (own, plain) in own.iter().zip(&plain) {
            assert!((10..=plain.len()).contains(&own.len()), "{own:?}\n{plain:?}");
        }
    }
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
