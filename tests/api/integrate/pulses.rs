//! Smooth pulses and peaks, far narrower than a step or than the gaps between nodes.

use super::on_cpu;
use super::switches::{from_zero, solver, value_and_slope};
use crate::harness::{assert_near, compiled_devices};
use covector::integrate::{DormandPrince, Quadrature, Rodas, quad};
use covector::*;
use std::f64::consts::{FRAC_PI_2, PI, TAU};

const INFINITY: f64 = f64::INFINITY;

type Function = fn(&Array) -> Array;
type Particle = (Array, Array);

/// Each is on a ramp that lets the steps grow.
#[test]
fn no_smooth_pulse_is_missed() {
    type Case = (fn(&Array) -> Array, f64);
    let cases: [Case; 5] = [
        (|x| (-x.square()).exp(), PI.sqrt()),
        (|x| (x + 5.0).tanh() - (x - 5.0).tanh(), 20.0),
        (|x| x.cosh().powi::<-2>(), 2.0),
        (|x| x.sigmoid() * (-x).sigmoid(), 1.0),
        (|x| 1.0 / (1.0 + x.square()).square(), 0.5 * PI),
    ];
    let area = |pulse: fn(&Array) -> Array, width: &Array| {
        from_zero(|t, _| 1.0 + 1e3 * pulse(&((t - 37.3) / width)), 100.0).end - 100.0
    };
    on_cpu(|| {
        for (pulse, expected) in cases {
            let [value, slope] = value_and_slope(|width| area(pulse, width), 1e-3);
            let plain = area(pulse, &Array::scalar(1e-3)).item();
            assert_near(&[plain, value, 1e-3 * slope], &[expected; 3], 1e-6, "the area");
        }
    });
    for device in compiled_devices() {
        let found = with_device(device, || area(cases[0].0, &Array::scalar(1e-3)).item());
        assert_near(&[found], &[cases[0].1], 1e-6, "on a device");
    }
}

/// Shockley's diode conducts for a twentieth of each period. The value is that of SciPy's Radau.
#[test]
fn a_rectifier_meets_every_crest() {
    let rate = |t: &Array, v: &Array| {
        1e-8 * ((10.0 * (100.0 * PI * t).sin() - v) / 0.025).expm1() - v / 0.1
    };
    let (absolute, times) = (Array::scalar(1e-10), Array::from([0.0, 0.095]));
    on_cpu(|| {
        let end = Rodas::new(&absolute).solve(rate, 0.0, &times).end.to_vec();
        assert_near(&end, &[8.542_195_68], 1e-7, "the capacitor's voltage");
    });
}

/// The state after a time of 100, in this `potential`.
fn flight(potential: impl Fn(&Array) -> Array, start: &Particle) -> Particle {
    let rate = |_: &Array, (x, v): &Particle| (v.clone(), -grad(&potential, x));
    let solver = DormandPrince::new((Array::scalar(1e-11), Array::scalar(1e-11)));
    solver.relative_tolerance(1e-10).solve(rate, start, &Array::from([0.0, 100.0])).end
}

/// The particle has half the energy that it would need to pass.
#[test]
fn a_free_particle_is_turned_back_by_a_thin_barrier() {
    let barriers: [Function; 6] = [
        |x| x.tanh(),
        |x| (-0.5 * x * x).exp(),
        |x| x.cosh().powi::<-2>(),
        |x| 1.0 / (1.0 + (-x).exp()),
        |x| x.sigmoid(),
        |x| (-(1.0 + x.square()).sqrt()).exp() * 3.0,
    ];
    let last_speed = |barrier: Function, speed: &Array| {
        flight(|x| barrier(&((x - 37.3) / 1e-3)), &(Array::scalar(0.0), speed.clone())).1
    };
    on_cpu(|| {
        for barrier in barriers {
            let plain = last_speed(barrier, &Array::scalar(1.0)).item();
            assert_near(&[plain], &[-1.0], 1e-8, "the speed");
        }
        let found = value_and_slope(|speed| last_speed(barriers[1], speed), 1.0);
        assert_near(&found, &[-1.0; 2], 1e-5, "the speed and its derivative");
    });
    for device in compiled_devices() {
        let found = with_device(device, || last_speed(barriers[1], &Array::scalar(1.0)).item());
        assert_near(&[found], &[-1.0], 1e-8, "on a device");
    }
}

/// The atom drifts freely for most of the way, so the steps grow far longer than the potential's range.
#[test]
fn an_atom_from_far_away_is_scattered_by_a_steep_power_law() {
    // From SciPy's DOP853 with short steps, and its finite differences.
    const ONWARD: f64 = 0.151_534_246;
    const SLOPE: f64 = 3.555_828_45;
    let last_velocity = |potential: Function, miss: &Array| {
        let start = Array::stack(0, [&Array::scalar(-100.0), miss]);
        flight(|x| potential(&x.norm()), &(start, Array::from([1.5, 0.0]))).1
    };
    let lennard_jones: [Function; 3] = [
        |r| 4.0 * (r.powi::<-12>() - r.powi::<-6>()),
        |r| 4.0 * (r.pow(-12.0) - r.pow(-6.0)),
        |r| 4.0 * (1.0 - r.powi::<6>()) / r.powi::<12>(),
    ];
    on_cpu(|| {
        for potential in lennard_jones {
            let onward = |miss: &Array| last_velocity(potential, miss).index_axis(0, 0);
            let [value, slope] = value_and_slope(onward, 0.8);
            let found = [onward(&Array::scalar(0.8)).item(), value, slope];
            assert_near(&found, &[ONWARD, ONWARD, SLOPE], 1e-6, "the speed and its derivative");
            assert_near(&onward(&Array::scalar(0.0)).to_vec(), &[-1.5], 1e-8, "head on");
        }
    });
    for device in compiled_devices() {
        let found = with_device(device, || last_velocity(lennard_jones[0], &Array::scalar(0.8)));
        assert_near(&found.to_vec()[..1], &[ONWARD], 1e-6, "on a device");
    }
}

/// Some are undefined where a box is negative or a Gaussian is above 1, and some are spelled so that their bounds are loose.
#[test]
fn a_pulse_is_found_through_whatever_follows_it() {
    fn boxed(t: &Array) -> Array {
        0.5 * ((100.0 * (t - 37.0)).tanh() - (100.0 * (t - 37.2)).tanh())
    }
    fn gaussian(t: &Array) -> Array {
        (-(t - 37.0) * (t - 37.0) * 100.0).exp()
    }
    let pulses: [Function; 5] = [
        |t| boxed(t).maximum(0.0),
        |t| boxed(t).pow(1.5),
        |t| (1.0 - 0.5 * gaussian(t)).log(),
        |t| gaussian(t) * (-gaussian(t)).exp(),
        |t| 1e-12 / ((t - 37.0) * (t - 37.0) + 1e-8).square(),
    ];
    on_cpu(|| {
        for (number, pulse) in pulses.into_iter().enumerate() {
            let expected = quad(pulse, 36.0, 37.0).item() + quad(pulse, 37.0, 38.0).item();
            assert!(expected.abs() > 0.05);
            let found = [from_zero(|t, _| pulse(t), 1e3).end.item(), quad(pulse, 0.0, 1e3).item()];
            assert_near(&found, &[expected; 2], 1e-7, &format!("pulse {number}"));
        }
    });
}

/// The matrix is positive definite, but would not be at the loose bounds on its Gaussian.
#[test]
fn what_can_fail_gets_only_values_that_the_function_takes() {
    let f = |x: &Array| {
        let share = 0.5 * (1e2 * (74.6 * x - x * x - 37.3 * 37.3)).exp();
        let factor = (Array::eye(2) + share * Array::from([[0.0, 1.0], [1.0, 0.0]])).cholesky();
        factor.slice(s![1, 0])
    };
    on_cpu(|| {
        let found = [from_zero(|t, _| f(t), 100.0).end.item(), quad(f, 30.0, 45.0).item()];
        assert_near(&found, &[0.05 * PI.sqrt(); 2], 1e-7, "the area");
    });
}

/// Crossing it at the speed 1/2 in place of 1 loses as much time as it is wide.
#[test]
fn a_box_in_the_state_is_found_though_each_of_its_edges_is_no_pulse() {
    let edges = |x: &Array| ((x - Array::from([37.3, 37.4])) / 1e-7).sigmoid();
    let speed = |_: &Array, x: &Array| 1.0 - 0.5 * (edges(x) * Array::from([1.0, -1.0])).sum();
    on_cpu(|| assert_near(&from_zero(speed, 100.0).end.to_vec(), &[99.9], 1e-8, "the place"));
}

/// Steps from zero end at round numbers, and the force is zero on the very crest.
#[test]
fn a_step_may_end_on_the_crest_of_a_barrier() {
    let last_speed = |at: &Array| {
        let barrier = |x: &Array| (-((x - at) / 1e-3).square()).exp();
        flight(barrier, &(Array::scalar(0.0), Array::scalar(1.0))).1
    };
    on_cpu(|| {
        let speeds = vmap(last_speed, &Array::linspace(1.0, 99.0, 99));
        assert_near(&speeds.to_vec(), &[-1.0; 99], 1e-8, "the speeds");
    });
}

/// One step could hold the whole parabola, with both of its ends far below the ceiling.
#[test]
fn a_barrier_is_found_near_a_turning_point() {
    let rate = |_: &Array, (x, v): &Particle| {
        (v.clone(), -grad(|x| x + 100.0 * (-((x - 45.0) / 0.01).square()).exp(), x))
    };
    let (absolute, times) =
        ((Array::scalar(1e-10), Array::scalar(1e-10)), Array::from([0.0, 20.0]));
    let (start, explicit) =
        ((Array::scalar(0.0), Array::scalar(10.0)), DormandPrince::new(&absolute));
    on_cpu(|| {
        let expected = explicit.clone().longest_step(1e-3).solve(rate, &start, &times).end.0.item();
        assert!(expected < -80.0);
        let ends = [
            explicit.solve(rate, &start, &times),
            Rodas::new(&absolute).solve(rate, &start, &times),
        ];
        assert_near(&ends.map(|run| run.end.0.item()), &[expected; 2], 1e-6, "the height");
    });
}

#[test]
fn a_pulse_of_zero_strength_still_has_its_derivative() {
    let pulse = |x: &Array| (-((x - 37.3) / 1e-3).square()).exp() / 1e-3;
    on_cpu(|| {
        let in_time = |strength: &Array| from_zero(|t, _| 1.0 + strength * pulse(t), 100.0).end;
        let in_state = |strength: &Array| from_zero(|_, x| 1.0 + strength * pulse(x), 100.0).end;
        let slopes = [grad(in_time, 0.0).item(), grad(in_state, 0.0).item()];
        assert_near(&slopes, &[PI.sqrt(); 2], 1e-6, "the derivatives");
    });
}

#[test]
fn steps_are_not_cut_for_loose_bounds_or_for_pulses_too_weak_to_matter() {
    let pair = |x: f64, y: f64| (Array::scalar(x), Array::scalar(y));
    let orbit = |drag: Function| {
        let rate = |_: &Array, (x, v): &Particle| {
            (v.clone(), -x / x.norm().powi::<3>() - 1e-7 * drag(&x.norm()) * v)
        };
        let start = (Array::from([1.0, 0.0]), Array::from([0.0, 1.0]));
        DormandPrince::new(pair(1e-9, 1e-9)).solve(rate, &start, &Array::from([0.0, 100.0])).report
    };
    on_cpu(|| {
        let in_atmosphere = orbit(|r| (-(r - 1.0) / 1e-3).exp()).steps.item();
        assert!(in_atmosphere < 2 * orbit(Array::recip).steps.item(), "{in_atmosphere} steps");

        let fading = |t: &Array, (angle, _): &Particle| {
            (Array::scalar(1.0), (5.0 * angle.sin()).exp() * (-t).exp())
        };
        let run = DormandPrince::new(pair(1e-9, 1e-9)).solve(
            fading,
            pair(0.0, 0.0),
            &Array::from([0.0, 1e6]),
        );
        assert!(run.report.finished().item() && run.report.steps.item() < 1000, "{}", run.report);
    });
}

/// They swap their speeds, also while both travel a thousand times faster.
#[test]
fn two_particles_collide_in_any_frame() {
    let repulsion =
        |x: &Array| (-((x.index_axis(0, 1) - x.index_axis(0, 0)) / 1e-2).square()).exp();
    on_cpu(|| {
        for drift in [0.0, 1e3] {
            let start = (Array::from([0.0, 37.3]), Array::from([1.0, 0.0]) + drift);
            let speeds = flight(repulsion, &start).1 - drift;
            assert_near(&(speeds + 1.0).to_vec(), &[1.0, 2.0], 1e-5, "the speeds");
        }
    });
}

#[test]
fn a_pulse_may_be_in_a_branch_or_a_short_loop() {
    let pulse = |t: &Array, at: &Array| 1e3 * (-((t - at) / 1e-3).square()).exp();
    let times = Array::from([37.3, 61.7]);
    let in_branch = |t: &Array, is_on: &Array<bool>| {
        cond(is_on, || pulse(t, &Array::scalar(37.3)), || Array::scalar(0.0))
    };
    let in_loop = |t: &Array| fold(|sum: &Array, at| sum + pulse(t, at), 0.0, &times);
    on_cpu(|| {
        let branched = jit(|is_on| from_zero(|t, _| 1.0 + in_branch(t, is_on), 100.0).end);
        let looped = solver().solve(|t, _| 1.0 + in_loop(t), 0.0, &Array::from([0.0, 100.0])).end;
        let areas = [branched(&Array::scalar(true)), looped].map(|x| x.item() - 100.0);
        assert_near(&areas, &[PI.sqrt(), 2.0 * PI.sqrt()], 1e-7, "the areas");
    });
}

#[test]
fn quadrature_finds_peaks_between_its_nodes() {
    let cases: [(Function, [f64; 2], f64); 13] = [
        (|x| (-(x - 1e3).square()).exp(), [-INFINITY, INFINITY], PI.sqrt()),
        (|x| (-0.5 * (x + 1e6) * (x + 1e6)).exp(), [-INFINITY, INFINITY], TAU.sqrt()),
        (|x| 1.0 + 1e6 * (-((x - 0.37) / 1e-6).square()).exp(), [0.0, 1.0], 1.0 + PI.sqrt()),
        (|x| ((x - 0.3) / 1e-5).cosh().powi::<-2>(), [1.0, 0.0], -2e-5),
        (
            |x| (-35.0 - (x - 123.4).square()).exp() * (35.0 - 1e-20 * x * x).exp(),
            [-1e6, 1e6],
            PI.sqrt(),
        ),
        (
            |x| ((x - 0.25) / 1e-5).square() * (-((x - 0.25) / 1e-5).square()).exp(),
            [0.0, 2.0],
            5e-6 * PI.sqrt(),
        ),
        (|x| (-1e12 * x).exp(), [0.0, 1.0], 1e-12),
        (|x| (1e12 * x).exp(), [-1.0, 0.0], 1e-12),
        (|x| x.powi::<3>() / (1e9 * x).expm1(), [0.0, INFINITY], PI.powi(4) / 15.0 * 1e-36),
        (|x| x.sqrt() * (-x / 4e-20).exp(), [0.0, INFINITY], 4e-30 * PI.sqrt()),
        (|x| (-500.0 - (x - 123.4).square()).exp() * 500_f64.exp(), [-1e6, 1e6], PI.sqrt()),
        (|x| x.greater(0.1).select((-(x - 7e3).square()).exp(), 0.0), [0.0, INFINITY], PI.sqrt()),
        (
            |x| (-((x - Array::linspace(0.1, 0.9, 7)) / 1e-5).square()).exp().sum(),
            [0.0, 1.0],
            7e-5 * PI.sqrt(),
        ),
    ];
    on_cpu(|| {
        for (number, (f, [from, to], expected)) in cases.into_iter().enumerate() {
            let share = quad(f, from, to).item() / expected;
            assert_near(&[share], &[1.0], 1.5e-8, &format!("case {number}"));
        }
        // The exponent is a sum of 1,000 terms that partly cancel, and its greatest value is −500.
        let data = Array::from(Vec::from_iter((0..1000).map(|i| 58.5 + f64::from(i % 2 * 2 - 1))));
        let likelihood = |mean: &Array| (-0.5 * (&data - mean).square().sum()).exp();
        let share = quad(likelihood, -INFINITY, INFINITY) * 500_f64.exp() / (TAU / 1e3).sqrt();
        assert_near(&share.to_vec(), &[1.0], 1.5e-8, "a likelihood");

        let area = |width: &Array| quad(|x| (-((x - 1e3) / width).square()).exp(), 0.0, INFINITY);
        assert_near(&grad(area, 0.5).to_vec(), &[PI.sqrt()], 1.5e-8, "the derivative");
    });
    for device in compiled_devices() {
        let area = |at: &Array| quad(|x| (-(x - at).square()).exp(), -INFINITY, INFINITY);
        let areas = with_device(device, || vmap(area, &Array::from([0.0, 30.0, -3e4])).to_vec());
        assert_near(&areas, &[PI.sqrt(); 3], 1.5e-8, "on a device");
    }
}

#[test]
fn quadrature_has_not_converged_while_it_misses_a_peak() {
    let line = |x: &Array| 1.0 + (-((x - 0.37) / 1e-9).square()).exp() / 1e-9;
    let integral =
        with_device(Device::Cpu, || Quadrature::new(0.0, 1.0).max_intervals(8).integrate(line));
    assert!(!integral.converged.item() && integral.error.item() > PI.sqrt());
}

/// Far out in `x`, the inner integral is of subnormal numbers.
#[test]
fn a_correlated_gaussian_is_integrated_over_the_plane() {
    let inner = |x: &Array| quad(|y| (-x * x - y * y - x * y).exp(), -INFINITY, INFINITY);
    on_cpu(|| {
        let total = quad(inner, -INFINITY, INFINITY);
        assert_near(&total.to_vec(), &[TAU / 3_f64.sqrt()], 1.5e-8, "the total");
        let far = Array::linspace(30.5, 31.5, 101);
        for (x, slope) in far.to_vec().into_iter().zip(vmap(|x| grad(inner, x), &far).to_vec()) {
            let exact = -1.5 * x * PI.sqrt() * (-0.75 * x * x).exp();
            let allowance = 1.5e-8 * exact.abs().max(f64::MIN_POSITIVE);
            assert!((slope - exact).abs() <= allowance, "{slope:e} for {exact:e}, at {x}");
        }
    });
}

/// Each has bounds that are loose or infinite, an edge that is as good as a jump, or crests where another factor is zero.
#[test]
fn quadrature_chases_no_peak_that_is_not_there() {
    // The integral of 1/√cos is Γ(¼)² / (2·√(2π)).
    let lemniscate = 2.622_057_554_292_12;
    let cases: [(Function, [f64; 2], f64); 9] = [
        // These two values are SciPy's.
        (|x| (-x * x).exp() * (2.0 * x.cos()).exp(), [-INFINITY, INFINITY], 9.413_157_725_685_37),
        (|x| (-x * x).exp() / (1.0 + 100.0 * x.sin().square()), [-1e3, 1e3], 0.286_999_108_428),
        (|x| ((5.0 - x) / 1e-25).sigmoid(), [0.0, 21.0], 5.0),
        (|x| (x / 1e-300).tanh(), [0.0, 1.0], 1.0),
        (|x| (x / 1e-300).tanh(), [-0.3, 1.0], 0.7),
        (|x| (-0.5 * x.log()).exp(), [0.0, 1.0], 2.0),
        (|x| 1.0 / x.cos().sqrt(), [0.0, FRAC_PI_2], lemniscate),
        (|x| (-0.5 * x.cos().log()).exp(), [0.0, FRAC_PI_2], lemniscate),
        (|x| 1e-3 / (x * x - 2.0 * x + 1.000_001), [0.0, 3.0], 1e3_f64.atan() + 2e3_f64.atan()),
    ];
    on_cpu(|| {
        for (number, (f, [from, to], expected)) in cases.into_iter().enumerate() {
            assert_near(
                &quad(f, from, to).to_vec(),
                &[expected],
                1.5e-8,
                &format!("case {number}"),
            );
        }
    });
}
