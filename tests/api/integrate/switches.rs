//! Rates that jump.

use super::on_cpu;
use crate::harness::{assert_near, compiled_devices, failure};
use covector::integrate::{CubicSpline, DormandPrince, Event, Rodas, Status, Trajectory, quad};
use covector::*;
use std::f64::consts::PI;

pub(super) fn solver() -> DormandPrince<Array> {
    DormandPrince::new(Array::scalar(1e-10)).relative_tolerance(1e-10)
}

pub(super) fn from_zero(rate: impl Fn(&Array, &Array) -> Array, until: f64) -> Trajectory<Array> {
    solver().solve(rate, &Array::scalar(0.0), &Array::from([0.0, until]))
}

/// The value and the derivative, in forward mode.
pub(super) fn value_and_slope(f: impl FnOnce(&Array) -> Array, x: f64) -> [f64; 2] {
    let (value, slope) = jvp(f, Array::scalar(x), &Array::scalar(1.0));
    [value.item(), slope.item()]
}

/// A level rises at the speed `a` up to `b`, and at half of that from there. At `t = 2` it is `a + b/2`.
#[test]
fn the_derivative_includes_that_a_jump_moves() {
    type Speed = fn(&Array, &Array, &Array) -> Array;
    let spellings: [Speed; 7] = [
        |a, b, x| x.less(b).select(a, 0.5 * a),
        |a, b, x| {
            a * Array::from([0.0, 0.5, 1.0])
                .take(0, &stack(0, [x - 1.0, x.clone(), b.clone()]).argmax_axis(0))
        },
        |a, b, x| a * (1.0 - 0.5 * stack(0, [x, b]).argmin_axis(0).cast::<f64>()),
        |a, b, x| cond(&x.less(b), || a.clone(), || 0.5 * a),
        |a, b, x| a * (0.75 - 0.25 * (x - b).sign()),
        |a, b, x| a * (1.0 - 0.5 * (x / b).floor()),
        |a, b, x| x.less(b).select(a, 0.0) + (x - b).greater_equal(0.0).select(0.5 * a, 0.0),
    ];
    let point = (Array::scalar(1.1), Array::scalar(1.3));
    let end = |speed: Speed, (a, b): &(Array, Array)| from_zero(|_, x| speed(a, b, x), 2.0).end;
    on_cpu(|| {
        for speed in spellings {
            let (value, slope) =
                jvp(|x| end(speed, x), &point, &(Array::scalar(1.0), Array::scalar(10.0)));
            assert_near(&[value.item(), slope.item()], &[1.75, 6.0], 1e-12, "forwards");
        }
    });
    for device in compiled_devices() {
        let (by_a, by_b) = with_device(device, || grad(|x| end(spellings[0], x), &point));
        assert_near(&[by_a.item(), by_b.item()], &[1.0, 0.5], 1e-12, "in reverse");
    }
}

/// `x = eᵃᵗ` up to 2, and from there it rises at the speed `t`.
#[test]
fn second_derivatives_hold_and_third_ones_are_nan() {
    let end = |a: &Array| {
        let rate = |t: &Array, x: &Array| x.less(2.0).select(a * x, t);
        solver().solve(rate, &Array::scalar(1.0), &Array::from([0.0, 3.0])).end
    };
    let along = |f: &dyn Fn(&Array) -> Array, a: &Array| jvp(f, a, &Array::scalar(1.0)).1;
    let (second, squared) = (|a: &Array| along(&|a| along(&end, a), a), 2_f64.ln().powi(2));
    on_cpu(|| {
        let [second, third] = value_and_slope(second, 1.0);
        assert_near(&[second, third], &[-3.0 * squared, f64::NAN], 1e-6, "of 6.5 − ln²2 / 2a²");
    });
}

#[test]
fn switches_at_one_instant_have_their_own_derivatives() {
    let ends = |speeds: &Array| {
        let rate = |_: &Array, x: &Array| x.less(1.0).select(speeds, 0.5 * speeds);
        let end = solver().solve(rate, &Array::zeros([3]), &Array::from([0.0, 2.0])).end;
        (end * Array::from([1.0, 2.0, 3.0])).sum()
    };
    on_cpu(|| {
        assert_near(&grad(ends, Array::ones([3])).to_vec(), &[1.0, 2.0, 3.0], 1e-12, "by each")
    });
}

/// Each pulse has the area `2·width`, on a ramp that lets the steps grow.
#[test]
fn no_short_pulse_is_missed() {
    type Pulse = fn(&Array, &Array, &Array) -> Array;
    let pulses: [Pulse; 5] = [
        |t, at, width| (t.greater(at - width) & t.less(at + width)).cast(),
        |t, at, width| (t - at).abs().less(width).cast(),
        |t, at, width| (t - at).square().less(width.square()).cast(),
        |t, at, width| 2.0 * (1.0 - (t - at).abs() / width).maximum(0.0),
        |t, at, width| {
            let dose = |sum: &Array, start: &Array| {
                sum + cond(
                    &t.greater(start),
                    || t.less(start + width).cast(),
                    || Array::scalar(0.0),
                )
            };
            fold(dose, Array::scalar(0.0), &stack(0, [at, &(at + 0.5)]))
        },
    ];
    on_cpu(|| {
        for pulse in pulses {
            let area = |at: &Array| {
                from_zero(|t, _| 1.0 + pulse(t, at, &Array::scalar(1e-4)), 24.0).end - 24.0
            };
            let areas = vmap(area, &Array::linspace(0.1, 23.0, 37));
            assert_near(&areas.to_vec(), &[2e-4; 37], 1e-11, "the areas");
        }
    });
}

#[test]
fn a_periodic_switch_is_met_in_every_period() {
    on_cpu(|| {
        let duty = |level: &Array| {
            from_zero(|t, _| 1.0 + t.sin().greater(level).cast::<f64>(), 256.0 * PI).end
        };
        let exact = [256.0 * (PI + 0.999_f64.acos()), -256.0 / (1.0 - 0.999_f64.powi(2)).sqrt()];
        assert_near(&value_and_slope(duty, 0.999), &exact, 1e-11, "a sine");

        let doses = |period: &Array| {
            from_zero(|t, _| t.remainder(period).less(0.01).cast::<f64>() * t, 10.5).end
        };
        assert_near(&value_and_slope(doses, 1.0), &[0.55055, 0.55], 1e-12, "a remainder");
    });
}

#[test]
fn a_table_is_read_by_the_time_up_to_its_end() {
    let table = Array::from([1.0, 10.0, 100.0]);
    let read = |t: &Array| table.take(0, &t.floor().cast::<i32>());
    on_cpu(|| {
        let guarded = |t: &Array, _: &Array| cond(&t.less(3.0), || read(t), || Array::scalar(0.0));
        assert_near(&from_zero(guarded, 50.0).end.to_vec(), &[111.0], 1e-13, "the sum");
        let message = failure(|| from_zero(|t, _| read(t), 3.5).end);
        assert!(message.contains("take") && message.contains(file!()), "{message}");
    });
}

/// `√x` falls at the rate 1/2 until the tank is empty, and is NaN past that surface.
#[test]
fn a_branch_may_be_undefined_past_its_surface() {
    let drain = |_: &Array, (x, _): &(Array, Array)| {
        (x.greater(0.0).select(-x.sqrt(), 0.0), x.greater(0.0).cast())
    };
    on_cpu(|| {
        let solver = DormandPrince::new(&(Array::scalar(1e-12), Array::scalar(1e-6)));
        let run = solver.solve(
            drain,
            &(Array::scalar(1.0), Array::scalar(0.0)),
            &Array::from([0.0, 1.0, 3.0]),
        );
        assert_near(&run.states.0.to_vec(), &[1.0, 0.25, 0.0], 1e-8, "the level");
        assert_near(&run.end.1.to_vec(), &[2.0], 1e-4, "the time to drain");
    });
}

/// A tank fills up to its weir, and settles 1/4 above it. The outflow has an infinite slope on that surface.
#[test]
fn a_root_may_start_at_a_surface() {
    let level = |weir: &Array| {
        let rate = |_: &Array, x: &Array| 1.0 - x.less(weir).select(0.0, 2.0 * (x - weir).sqrt());
        let solver = DormandPrince::new(Array::scalar(1e-7)).relative_tolerance(1e-7);
        solver.solve(rate, &Array::scalar(0.0), &Array::from([0.0, 30.0])).end
    };
    on_cpu(|| assert_near(&value_and_slope(level, 1.0), &[1.25, 1.0], 1e-6, "the level"));
}

#[test]
fn a_stiff_equation_steps_to_its_switches_in_both_directions() {
    let solver = Rodas::new(&(Array::scalar(1e-10), Array::scalar(1e-10)));
    let end = |at: &Array, fast: f64, times: [f64; 2]| {
        let rate =
            |t: &Array, (x, _): &(Array, Array)| (fast * (t.less(at).cast::<f64>() - x), x.clone());
        solver.solve(rate, &(Array::scalar(1.0), Array::scalar(0.0)), &Array::from(times)).end.1
    };
    on_cpu(|| {
        let forwards = value_and_slope(|at| end(at, 1e6, [0.0, 2.0]), 0.7);
        assert_near(&forwards, &[0.7 + 1e-6, 1.0], 1e-7, "forwards");
        let backwards = value_and_slope(|at| end(at, -1e6, [2.0, 0.0]), 0.7);
        assert_near(&backwards, &[-0.7, -1.0], 1e-7, "backwards");
    });
}

#[test]
fn a_rate_that_points_at_its_surface_from_both_sides_chatters() {
    on_cpu(|| {
        let run = from_zero(|_, x| x.less(1.0).select(Array::scalar(1.0), -0.3), 5.0);
        assert_eq!(run.report.status(), Status::Chatter);
        assert!(run.end.item().is_nan() && run.report.steps.item() < 100, "{}", run.report);
    });
}

#[test]
fn the_knots_of_a_smooth_rate_cost_no_steps() {
    let knots = <Array>::linspace(0.0, 1.0, 1001);
    on_cpu(|| {
        let spline = CubicSpline::new(&knots, &knots.exp());
        let smooth = from_zero(|t, _| spline.at(t), 1.0);
        let rate = |t: &Array, _: &Array| (t * 1000.0).sin().abs().maximum(2.0);
        let declared =
            solver().assume_continuous().solve(rate, &Array::scalar(0.0), &Array::from([0.0, 1.0]));
        assert_near(
            &[smooth.end.item(), declared.end.item()],
            &[1_f64.exp_m1(), 2.0],
            1e-10,
            "the ends",
        );
        assert!(smooth.report.steps.item() < 20 && declared.report.steps.item() < 20);
    });
}

#[test]
fn jumps_that_no_comparison_spells_out_are_found() {
    type Case = (fn(&Array, &Array, &Array) -> Array, [f64; 2]);
    let cases: [Case; 3] = [
        (|p, _, x| 2.0 + (x - p) / (x - p).abs(), [4.0, -2.0]),
        (|p, t, _| (t - p).atan2(Array::scalar(-1.0)), [0.0, -1.5 * PI]),
        // The level is NaN from just past its surface on.
        (|p, _, x| (1.0 - x).sqrt().less(0.1).select(0.0, 40.0 * p), [0.99, 0.0]),
    ];
    for (rate, expected) in cases {
        let end = |p: &Array| from_zero(|t, x| rate(p, t, x), 2.0).end;
        assert_near(&value_and_slope(end, 1.0), &expected, 1e-8, "the end and its slope");
    }
}

/// A hundred particles are more than an ordinary clamp is a switch for.
#[test]
fn a_fast_particle_does_not_pass_through_a_soft_wall() {
    let rate = |_: &Array, (x, v): &(Array, Array)| {
        (v.clone(), 1e3 * (x - 37.3) * (1.0 - (x - 37.3).abs()).maximum(0.0))
    };
    let solver = DormandPrince::new(&(Array::scalar(1e-10), Array::scalar(1e-10)));
    for count in [1, 100] {
        let start = (<Array>::arange(count) * -1e-3, Array::ones([count]));
        let end = solver.solve(rate, &start, &Array::from([0.0, 100.0])).end;
        assert_near(&end.1.to_vec(), &vec![-1.0; count], 1e-6, "their speeds");
    }
}

/// Each bump is above 1/2 for this many of its widths, and that changes at this rate with the threshold.
#[test]
fn a_level_may_be_a_narrow_bump() {
    type Case = (fn(&Array) -> Array, [f64; 2]);
    let half = 2_f64.ln().sqrt();
    let cases: [Case; 3] = [
        (|x| (-x.square()).exp(), [2.0 * half, -2.0 / half]),
        (|x| 1.0 / (1.0 + x * x), [2.0, -4.0]),
        (|x| (x + 40.0).sigmoid() - (x - 40.0).sigmoid(), [80.0, -8.0]),
    ];
    on_cpu(|| {
        for (bump, expected) in cases {
            let widths = |p: &Array| {
                let rate = |t: &Array, _: &Array| {
                    1.0 + bump(&((t - 37.3) / 1e-3)).greater(p).cast::<f64>()
                };
                (from_zero(rate, 100.0).end - 100.0) / 1e-3
            };
            assert_near(&value_and_slope(widths, 0.5), &expected, 1e-8, "a switch");
        }
    });
    let stopped = |p: &Array| {
        let near = Event::rising(|_, x: &Array| (-((x - 37.3) / 0.01).square()).exp() - p);
        let times = Array::from([0.0, 100.0]);
        solver()
            .solve_with_events(|_, _| Array::scalar(1.0), &Array::scalar(0.0), &times, &[near])
            .end_time
    };
    for device in compiled_devices() {
        let found = with_device(device, || value_and_slope(stopped, 0.5));
        assert_near(&found, &[37.3 - 0.01 * half, 0.01 / half], 1e-10, "an event");
    }
}

/// The level never gets near its surface but at the bump, and its bounds tell that only of windows shorter than a period.
#[test]
fn a_bump_is_found_after_thousands_of_oscillations() {
    let is_open = |t: &Array| {
        let ripple = (1e3 * t).sin().square() + (1e3 * t).cos().square();
        let bump = 1.0 / (1.0 + ((t - 7.3) / 1e-5).square());
        (ripple + bump).greater(1.5).cast::<f64>()
    };
    // A solver would look for a trough in the time, so here the state keeps the time.
    let pair = |x: f64, y: f64| (Array::scalar(x), Array::scalar(y));
    let rate = |_: &Array, (clock, _): &(Array, Array)| (Array::scalar(1.0), is_open(clock));
    let (solver, times) = (DormandPrince::new(pair(1e-12, 1e-12)), Array::from([0.0, 10.0]));
    for device in compiled_devices() {
        let widths = with_device(device, || {
            [solver.solve(rate, &pair(0.0, 0.0), &times).end.1, quad(is_open, 0.0, 10.0)]
                .map(|x| x.item() / 1e-5)
        });
        assert_near(&widths, &[2.0, 2.0], 1e-8, "a solver and `quad`");
    }
}

/// No window is narrow enough for the bounds on such a level.
#[test]
fn a_level_may_cancel_to_nothing() {
    let level = |t: &Array| t.sin().square() + t.cos().square() - 1.0;
    on_cpu(|| {
        let end = from_zero(|t, _| 1.0 + level(t).greater(1e-12).cast::<f64>(), 1e3).end.item();
        assert_near(&[end], &[1e3], 1e-12, "the end");
    });
}

/// While an ideal diode conducts, the voltage across it is below the tolerance.
#[test]
fn a_stiff_clamp_neither_chatters_nor_opens_late() {
    let (turning, lifetime) = (100.0 * PI, 0.1);
    let opens = PI - (turning * lifetime).atan();
    let ideal = 10.0 * opens.sin() * ((opens / turning - 0.015) / lifetime).exp();
    on_cpu(|| {
        for (time_constant, tolerance) in [(1e-7, 1e-4), (1e-7, 1e-8), (1e-9, 1e-6), (1e-9, 1e-8)] {
            let rate = |t: &Array, v: &Array| {
                (10.0 * (turning * t).sin() - v).maximum(0.0) / time_constant - v / lifetime
            };
            let solver = Rodas::new(Array::scalar(0.1 * tolerance)).relative_tolerance(tolerance);
            let end = solver.solve(rate, 0.0, &Array::from([0.0, 0.095])).end;
            assert_near(&end.to_vec(), &[ideal], tolerance, "the capacitor's voltage");
        }
    });
}
