//! Solutions that fail, alone and beside others.

use super::on_cpu;
use crate::harness::{assert_near, compiled_devices};
use covector::integrate::{DormandPrince, Status, Trajectory, rk4};
use covector::*;

const NAN: f64 = f64::NAN;

fn solver() -> DormandPrince<Array> {
    DormandPrince::new(Array::scalar(1e-10)).relative_tolerance(1e-10)
}

/// `x = x₀ / (1 − k·x₀·t)`, which for `k = 1` blows up before the last time if `x₀` is over 1/2.
fn adaptive(k: &Array, start: &Array) -> Trajectory<Array> {
    solver().solve(|_, x| k * x.square(), start, &Array::from([0.0, 0.5, 2.0]))
}

fn fixed(k: &Array, start: &Array) -> Trajectory<Array> {
    rk4(|_, x| k * x.square(), start, &Array::from([0.0, 0.5, 2.0]), 300)
}

type Method = fn(&Array, &Array) -> Trajectory<Array>;

fn starts() -> Array {
    Array::from([0.25, 1.0, NAN, -1.0])
}

#[test]
fn each_lane_has_its_own_status() {
    use Status::*;
    for device in compiled_devices() {
        for (method, blown_up) in [(adaptive as Method, StepTooSmall), (fixed, NotFinite)] {
            with_device(device, || {
                let all = vmap(|start| method(&Array::scalar(1.0), start), &starts());
                assert_eq!(all.report.statuses(), [Finished, blown_up, NotFinite, Finished]);
                assert_eq!(all.report.finished().to_vec(), [true, false, false, true]);
                let rows = [
                    [0.25, 2.0 / 7.0, 0.5],
                    [1.0, 2.0, NAN],
                    [NAN; 3],
                    [-1.0, -2.0 / 3.0, -1.0 / 3.0],
                ];
                assert_near(&all.states.to_vec(), rows.as_flattened(), 1e-9, "the states");
                assert_near(&all.end.to_vec(), &rows.map(|row| row[2]), 1e-9, "the ends");
            });
        }
    }
}

/// `∂x/∂k = t·x²` and `∂x/∂x₀ = (x / x₀)²`.
#[test]
fn a_failed_lane_spoils_no_other_gradient() {
    let (k, by_k) = (Array::scalar(1.0), [0.5, NAN, NAN, 2.0 / 9.0]);
    for method in [adaptive as Method, fixed] {
        let ends = |k: &Array, starts: &Array| vmap(|start| method(k, start).end, starts);
        let of_finished = |(k, starts): &(Array, Array)| {
            let all = vmap(|start| method(k, start), starts);
            all.report.finished().select(all.end, 0.0).sum()
        };
        for device in compiled_devices() {
            let (shared, own) = with_device(device, || grad(of_finished, &(k.clone(), starts())));
            assert_near(&shared.to_vec(), &[by_k[0] + by_k[3]], 1e-8, "by what all share");
            assert_near(&own.to_vec(), &[4.0, 0.0, 0.0, 1.0 / 9.0], 1e-8, "by each start");
        }
        on_cpu(|| {
            let forward = jacfwd(|k| ends(k, &starts()), &k);
            assert_near(&forward.to_vec(), &by_k, 1e-8, "forward mode");
            let reverse = jacrev(|k| ends(k, &starts()), &k);
            assert_near(&reverse.to_vec(), &by_k, 1e-8, "reverse mode");
            let inside = vmap(|start| grad(|k| method(k, start).end, &k), &starts());
            assert_near(&inside.to_vec(), &by_k, 1e-8, "a gradient in each lane");
        });
    }
}

#[test]
fn the_states_before_a_failure_keep_their_derivatives() {
    on_cpu(|| {
        let early = |k: &Array| adaptive(k, &Array::scalar(1.0)).states.slice(s![1]);
        assert_near(&grad(early, Array::scalar(1.0)).to_vec(), &[2.0], 1e-8, "at t = 1/2");
    });
}

#[test]
fn a_stiff_equation_reaches_the_step_limit_and_has_no_derivative() {
    let solve = |k: &Array| {
        let times = Array::from([0.0, 1.0]);
        solver().max_steps(50).solve(|t, x| k * (t.cos() - x), &Array::scalar(0.0), &times)
    };
    on_cpu(|| {
        let k = Array::scalar(1e6);
        let ((end, report), slope) = value_and_grad_aux(|k| (solve(k).end, solve(k).report), &k);
        assert_eq!(report.status(), Status::StepLimit);
        assert_eq!((&report.steps + &report.rejected).item(), 50);
        assert!(end.item().is_nan() && slope.item().is_nan(), "{end}, {slope}");
    });
}

#[test]
fn a_step_that_meets_a_nan_is_shortened_and_leaves_no_trace() {
    // x = exp(−k·t). The first steps overshoot to where the root is NaN.
    let solve = |k: &Array| {
        let solver = DormandPrince::new(Array::scalar(1e-300)).relative_tolerance(1e-10);
        let times = Array::from([0.0, 1.0, 600.0]) / 1e3;
        let rate = |t: &Array, x: &Array| t.less(2e-3).select(-k * x.sqrt().square(), 0.0);
        solver.solve(rate, &Array::scalar(1.0), &times)
    };
    on_cpu(|| {
        let k = Array::scalar(5e3);
        assert!(solve(&k).report.rejected.item() > 0);
        let slope = grad(|k| solve(k).states.slice(s![1]).log(), &k);
        assert_near(&(slope * 1e3).to_vec(), &[-1.0], 1e-8, "the gradient");
    });
}

#[test]
fn what_is_not_finite_ends_the_solution_there() {
    let solve = |times: [f64; 3]| {
        solver().solve(|t, _| (1.0 - t).sqrt(), &Array::scalar(0.0), &Array::from(times))
    };
    on_cpu(|| {
        for last in [2.0, NAN, f64::INFINITY] {
            let Trajectory { states, report, .. } = solve([0.0, 0.75, last]);
            assert_eq!(report.status(), Status::NotFinite);
            assert_near(&states.to_vec(), &[0.0, 7.0 / 12.0, NAN], 1e-9, "the states");
        }
        assert_eq!(solve([2.0, 3.0, 4.0]).report.rejected.item(), 1);

        let rate = |t: &Array, (_, y): &(Array, Array)| ((1.0 - t).sqrt(), y.clone());
        let start = (Array::scalar(0.0), Array::scalar(1.0));
        let (_, bystander) = rk4(rate, &start, &Array::from([0.0, 2.0]), 4).states;
        assert_near(&bystander.to_vec(), &[1.0, NAN], 0.0, "the rest of a failed state");
    });
}
