//! Events, against the closed forms of free fall.

use super::on_cpu;
use crate::harness::{assert_near, compiled_devices, failure, numbers};
use covector::integrate::{DormandPrince, Event, EventTrajectory, Rodas, Status};
use covector::units::*;
use covector::*;

type Ball = (Length, Velocity);

fn flight(_: &Time, (_, speed): &Ball) -> (Velocity, Acceleration) {
    (speed.clone(), -2.0 * M / S / S)
}

fn solver() -> DormandPrince<Ball, f64, Second> {
    DormandPrince::new(&(1e-10 * M, 1e-10 * M / S))
}

/// From 1 m above the `floor`, it lands after 1 s, and then flies for `2e`, `2e²`, … seconds.
fn bounces(floor: f64, restitution: &Array, until: f64) -> EventTrajectory<Ball, f64, Second> {
    let impact = Event::falling(|_, (x, _): &Ball| x - floor * M)
        .then(|_, (x, v)| (x.clone(), -restitution * v))
        .record(4);
    let (start, times) = (((floor + 1.0) * M, 0.0 * M / S), Array::from([0.0, until]) * S);
    solver().solve_with_events(flight, &start, &times, &[impact])
}

#[test]
fn an_event_ends_the_run_and_its_time_and_state_differentiate() {
    let drop = |height: &Length| {
        let (start, times) = ((height.clone(), 0.0 * M / S), Array::from([0.0, 1.9, 2.5, 1.0]) * S);
        solver().solve_with_events(flight, &start, &times, &[Event::rising(|_, (x, _): &Ball| -x)])
    };
    on_cpu(|| {
        let run = vmap(drop, &(Array::from([4.0, 9.0]) * M));
        assert_eq!(run.report.statuses(), [Status::Stopped, Status::Finished]);
        assert_eq!(run.report.finished().to_vec(), [true, true]);
        let heights = [4.0, 0.39, 0.0, 0.0, 9.0, 5.39, 2.75, 8.0];
        assert_near(&numbers(&run.states.0), &heights, 1e-12, "the heights");
        assert_near(&numbers(&run.end_time), &[2.0, 1.0], 1e-12, "the last times");

        let curvature = jacfwd(|x| jacfwd(|x| drop(x).end_time, x), &(4.0 * M));
        assert_near(&numbers(&curvature), &[-1.0 / 32.0], 1e-10, "the second derivative of √h");
    });
    for device in compiled_devices() {
        let landing = |x: &Length| {
            let run = drop(x);
            (run.end_time, run.end)
        };
        let (_, (time, (x, v))) = with_device(device, || jvp(landing, &(4.0 * M), &(1.0 * M)));
        assert_near(
            &[numbers(&time), numbers(&x), numbers(&v)].concat(),
            &[0.25, 0.0, -0.5],
            1e-12,
            "slopes",
        );
    }
}

#[test]
fn a_jump_changes_the_state_and_differentiates() {
    let restitution = Array::scalar(0.5);
    on_cpu(|| {
        let run = bounces(0.0, &restitution, 2.6);
        assert_eq!((run.report.status(), run.events[0].count.item()), (Status::Finished, 3));
        assert_near(&numbers(&run.events[0].times), &[1.0, 2.0, 2.5, f64::NAN], 1e-12, "the times");
        assert_near(
            &numbers(&run.events[0].states.1),
            &[-2.0, -1.0, -0.5, f64::NAN],
            1e-12,
            "the speeds",
        );

        // The last speed is 2e³ − 2·(2.6 − t₃), where t₃ = 1 + 2e + 2e².
        let observed = |e: &Array| {
            let run = bounces(0.0, e, 2.6);
            stack(0, [run.events[0].times.slice(s![2]) / S, run.end.1 / (M / S)])
        };
        assert_near(&jacrev(observed, &restitution).to_vec(), &[4.0, 9.5], 1e-11, "in reverse");
        let curvature = jacfwd(|e| jacfwd(observed, e), &restitution);
        assert_near(&curvature.to_vec(), &[4.0, 14.0], 1e-9, "the second derivatives");
    });
}

#[test]
fn endless_bouncing_ends_with_a_status() {
    let restitutions = Array::from([0.0, 0.01, 0.5, 0.9]);
    on_cpu(|| {
        for floor in [0.0, 1000.0] {
            let all = vmap(|e| bounces(floor, e, 30.0), &restitutions);
            assert_eq!(all.report.statuses(), [Status::Chatter; 4]);
            let rest = (1.0 + &restitutions) / (1.0 - &restitutions);
            assert_near(&numbers(&all.end_time), &rest.to_vec(), 1e-5, "the time of rest");
            assert_near(&numbers(&all.end.0), &[f64::NAN; 4], 0.0, "the ends");
        }
    });
}

#[test]
fn events_at_one_instant_each_act_once() {
    let ends = |heights: &Length| {
        let impact = |ball: usize| {
            let flip = Array::from([[-1.0, 1.0], [1.0, -1.0]][ball]);
            Event::falling(move |_, (x, _): &Ball| x.index_axis(0, ball))
                .then(move |_, (x, v)| (x.clone(), v * &flip))
        };
        let flight = |_: &Time, (_, v): &Ball| (v.clone(), Array::from([-2.0; 2]) * M / S / S);
        let (start, times) = ((heights.clone(), Velocity::zeros([2])), Array::from([0.0, 1.5]) * S);
        solver().solve_with_events(flight, &start, &times, &[impact(0), impact(1)]).end.1
    };
    on_cpu(|| {
        let (speeds, slopes) = jvp(ends, &(Array::ones([2]) * M), &(Array::from([1.0, 3.0]) * M));
        assert_near(
            &[numbers(&speeds), numbers(&slopes)].concat(),
            &[1.0, 1.0, 2.0, 6.0],
            1e-11,
            "4√h − 3",
        );
    });
}

/// A dose at a time that is differentiated, counted in the state. The level goes on rising after it.
#[test]
fn a_stiff_solver_takes_events_too() {
    let end = |at: &Array| {
        let dose = Event::rising(|t, _| t - at)
            .then(|_, (x, doses): &(Array, Array<i32>)| (x + 1.0, doses + 1));
        let (start, times) = ((Array::scalar(0.0), Array::scalar(0)), Array::from([0.0, 2.0]));
        let solver = Rodas::new(&(Array::scalar(1e-10), ()));
        solver.solve_with_events(|_, (x, _)| (-x, ()), &start, &times, &[dose]).end
    };
    on_cpu(|| {
        let ((left, doses), slope) = value_and_grad_aux(end, Array::scalar(0.5));
        assert_near(&[left.item(), slope.item()], &[(-1.5_f64).exp(); 2], 1e-8, "what is left");
        assert_eq!(doses.item(), 1);
    });
}

#[test]
fn wrong_events_are_named() {
    let (x, times) = (Array::from([1.0, 2.0]), Array::from([0.0, 1.0]));
    let solver = DormandPrince::new(Array::scalar(1e-9));
    let with =
        |event: Event<Array>| failure(|| solver.solve_with_events(|_, x| -x, &x, &times, &[event]));
    for (message, expected) in [
        (with(Event::falling(|_, x: &Array| x.clone())), "an event's level must be a scalar"),
        (with(Event::falling(|_, x: &Array| x.sum()).then(|_, x| x.sum())), "shapes [2] and []"),
    ] {
        assert!(message.contains(expected) && message.contains(file!()), "{message}");
    }
}

/// From `x = 0` to the time `until`.
fn plain(
    rate: impl Fn(&Array, &Array) -> Array,
    event: Event<Array, f64, One>,
    until: f64,
) -> EventTrajectory<Array, f64, One> {
    let (solver, times) = (DormandPrince::new(Array::scalar(1e-10)), Array::from([0.0, until]));
    solver.solve_with_events(rate, &Array::scalar(0.0), &times, &[event])
}

#[track_caller]
fn check_at_one(f: impl Fn(&Array) -> Array, expected: [f64; 2]) {
    let (value, slope) = jvp(f, Array::scalar(1.0), &Array::scalar(1.0));
    assert_near(&[value.item(), slope.item()], &expected, 1e-7, "the value and its slope");
}

#[test]
fn an_event_and_a_switch_at_one_instant_move_apart() {
    let (zero, left) = (Array::scalar(0.0), (-1.0_f64).exp());
    let bolus =
        |when: Array| Event::rising(move |t: &Array, _: &Array| t - &when).then(|_, x| x + 1.0);
    let infused = |p: &Array| {
        plain(|t, x| t.less(p).select(&zero + 1.0, 0.0) - x, bolus(&zero + 1.0), 2.0).end
    };
    check_at_one(infused, [(2.0 - left) * left, left]);
    let ramp = |t: &Array, _: &Array| t.greater(1.0).select(&zero + 1.0, 0.0);
    check_at_one(|p| plain(ramp, bolus(p.clone()), 2.0).end, [2.0, 0.0]);
}

#[test]
fn a_level_may_leap_across_zero_or_be_undefined_past_it() {
    let climb = |_: &Array, x: &Array| 0.0 * x + 1.0;
    check_at_one(
        |p| plain(climb, Event::rising(|_, x: &Array| (x - p).sign()), 9.0).end_time,
        [1.0, 1.0],
    );
    check_at_one(
        |p| plain(climb, Event::falling(|_, x: &Array| ((p - x) / 0.01).log()), 90.0).end_time,
        [0.99, 1.0],
    );
    // A dose at the end of each period.
    let last_dose = |p: &Array| {
        let dose =
            Event::falling(|t: &Array, _: &Array| t.remainder(p) - 0.5).then(|t, _| t.clone());
        plain(|_, x| 0.0 * x, dose, 9.25).end
    };
    check_at_one(last_dose, [9.0, 9.0]);
}

/// A fall takes √(2·height/g), whether that is femtoseconds or millennia.
#[test]
fn a_run_that_an_event_stops_needs_no_end() {
    type Stone = (Array, Array);
    let solver = DormandPrince::new((Array::scalar(1e-10), Array::scalar(1e-10)));
    let fall = |height: &Array, g: &Array, last: &Array| {
        let ground = Event::falling(|_, (x, _): &Stone| x.clone());
        let (start, times) =
            ((height.clone(), Array::scalar(0.0)), stack(0, [&last.zeros_like(), last]));
        solver.solve_with_events(|_, (_, v)| (v.clone(), -g), &start, &times, &[ground]).end_time
    };
    on_cpu(|| {
        for last in [1e12, 1e30, 1e300, f64::INFINITY].map(Array::scalar) {
            for (g, time) in [(10.0, 1.0), (1e31, 1e-15), (1e-21, 1e11)] {
                let found = value_and_grad(|x| fall(x, &Array::scalar(g), &last) / time, 5.0);
                assert_near(&[found.0.item(), found.1.item()], &[1.0, 0.1], 1e-9, "the time");
            }
        }

        let (solver, never) = (DormandPrince::new(1e-10), Array::from([0.0, f64::INFINITY]));
        let rising = |_: &Array, _: &Array| Array::scalar(1.0);
        let run = solver.solve_with_events(
            rising,
            1.0,
            &never,
            &[Event::falling(|_, x: &Array| x.clone())],
        );
        assert_eq!(run.report.status(), Status::NotFinite);
    });
}
