//! States that are more than one array of `f64`.

use super::on_cpu;
use crate::harness::{assert_near, compiled_devices, failure, numbers};
use covector::integrate::{DormandPrince, rk4};
use covector::types::{Rotation, RotationVector, Unitful};
use covector::units::*;
use covector::*;

/// `R(t) = exp(t·a)·exp(t·b)` turns at `exp(−t·b)·a + b` in its own frame, so its steps do not commute.
#[test]
fn rotations_keep_the_order_of_the_method() {
    let (a, b) = (Array::from([0.9, 0.0, 0.3]), Array::from([0.0, 1.1, -0.4]));
    let rate =
        |t: &Array, _: &Rotation| RotationVector(Rotation::from_vector(&(-t * &b)).apply(&a) + &b);
    let (start, times) = (Rotation::identity(), Array::from([0.0, 1.0]));
    on_cpu(|| {
        let exact = Rotation::from_vector(&a) * Rotation::from_vector(&b);
        let error = |end: Rotation| exact.local(&end).0.norm().item();
        let [coarse, fine] = [16, 32].map(|steps| error(rk4(rate, &start, &times, steps).end));
        assert_near(&[(coarse / fine).log2()], &[4.0], 0.01, "the order");

        let solver = DormandPrince::new(RotationVector(Array::scalar(1e-10)));
        let solution = solver.solve(rate, &start, &times);
        assert!(solution.report.steps.item() < 60 && error(solution.end) < 1e-9);
    });
}

#[derive(HiType)]
struct Sample {
    fast: Array<f32, Kilogram>,
    slow: Array<f32, Metre>,
    serial: Array<i32>,
    #[hi(static)]
    name: &'static str,
}

#[test]
fn a_struct_of_single_precision_keeps_what_has_no_tangent() {
    let start = Sample {
        fast: Array::from([1.0_f32, 2.0]) * KG,
        slow: Array::scalar(3.0_f32) * M,
        serial: Array::scalar(7),
        name: "first",
    };
    let rate = |_: &Array<f32, Second>, x: &Sample| SampleParts {
        fast: -2.0 * &x.fast / S,
        slow: -0.5 * &x.slow / S,
        serial: (),
    };
    let (small, times) = (Array::scalar(1e-7_f32), Array::from([0.0_f32, 1.0]) * S);
    let solver =
        DormandPrince::new(&SampleParts { fast: &small * KG, slow: &small * M, serial: () });
    for device in compiled_devices() {
        let states = with_device(device, || solver.solve(rate, &start, &times).states);
        let (fast, slow) = ((-2_f64).exp(), (-0.5_f64).exp());
        assert_near(&numbers(&states.fast), &[1.0, 2.0, fast, 2.0 * fast], 1e-6, "one array");
        assert_near(&numbers(&states.slow), &[3.0, 3.0 * slow], 1e-6, "the other");
        assert_eq!((states.serial.to_vec(), states.name), (vec![7, 7], "first"));
    }
}

#[test]
fn units_that_are_known_at_run_time_are_converted() {
    let quantity = |text: &str| text.parse::<Unitful>().unwrap();
    let (start, times) = (quantity("2 km"), Array::from([0.0, 1.0]) * HOUR);
    let rate = |_: &Time, x: &Unitful| (x / quantity("1 h")).to("m/min").unwrap();
    on_cpu(|| {
        let adaptive = DormandPrince::new(quantity("1e-6 mm")).relative_tolerance(0.0);
        for end in [rk4(rate, &start, &times, 500).end, adaptive.solve(rate, &start, &times).end] {
            assert_eq!(format!("{end:.10}"), "5.4365636569 km");
        }
    });
}

#[test]
fn plain_code_takes_its_units_from_overload() {
    let solve = |(x, lifetime, absolute): &(Array, Array, Array)| {
        let times = lifetime * Array::from([0.0, 1.0]);
        let adaptive = DormandPrince::new(absolute).solve(|_, x| -x / lifetime, x, &times);
        (rk4(|_, x| -x / lifetime, x, &times, 50).end, adaptive.end)
    };
    let [x, lifetime, absolute] = ["2 km", "3 h", "1e-3 mm"].map(|x| x.parse::<Unitful>().unwrap());
    on_cpu(|| {
        let (fixed, adaptive): (Unitful, Unitful) = overload(solve, &(x, lifetime, absolute));
        assert_eq!(format!("{fixed:.6}, {adaptive:.6}"), "0.735759 km, 0.735759 km");
    });
}

/// The state rests, so only its probe bounds the steps.
#[test]
fn derivatives_are_controlled_on_either_side_of_overload() {
    let end = |(x, lifetime, absolute): &(Array, Array, Array)| {
        let times = lifetime * Array::from([0.0, 1.0]);
        DormandPrince::new(absolute)
            .solve(|t, x| 500.0 * (500.0 * t / lifetime).cos() * x / lifetime, x, &times)
            .end
    };
    let [x, lifetime, absolute, step] =
        ["0 km", "3 h", "1e-3 mm", "1 km"].map(|x| x.parse::<Unitful>().unwrap());
    let expected = format!("{:.5} km", 500_f64.sin().exp());
    on_cpu(|| {
        let outside = |x: &Unitful| -> Unitful {
            overload(end, &(x.clone(), lifetime.clone(), absolute.clone()))
        };
        assert_eq!(format!("{:.5}", jvp(outside, &x, &step).1), expected);
        let inside = |(x, lifetime, absolute, step): &(Array, Array, Array, Array)| {
            jvp(|x| end(&(x.clone(), lifetime.clone(), absolute.clone())), x, step).1
        };
        let slope: Unitful =
            overload(inside, &(x.clone(), lifetime.clone(), absolute.clone(), step.clone()));
        assert_eq!(format!("{slope:.5}"), expected);
    });
}

/// A parameter of zero has no size that its probe could take its unit from.
#[test]
fn a_parameter_of_zero_has_a_probe_under_overload() {
    let end = |(speed, x, period): &(Array, Array, Array)| {
        let rate = |t: &Array, _: &Array| speed * (500.0 * t / period).cos();
        DormandPrince::new(&(1e-9 * x)).solve(rate, x, &(period * Array::from([0.0, 10.0]))).end
    };
    let [speed, x, period, step] =
        ["0 m/s", "1 m", "1 s", "1 m/s"].map(|x| x.parse::<Unitful>().unwrap());
    let outside =
        |speed: &Unitful| -> Unitful { overload(end, &(speed.clone(), x.clone(), period.clone())) };
    on_cpu(|| {
        let slope = jvp(outside, &speed, &step).1;
        assert_eq!(format!("{slope:.6}"), format!("{:.6} m", 5000_f64.sin() / 500.0));
    });
}

/// Numbers with the rules for a solve, and with `sin` but not its slope.
#[derive(HiType)]
struct Bare(Array);

impl ArrayLike for Bare {
    type Element = f64;
    const ELEMENTWISE: bool = true;
}

#[rules]
impl Bare {
    fn lift(x: &Array) -> Self {
        Self(x.clone())
    }

    fn select(condition: &Array<bool>, a: &Self, b: &Self) -> Self {
        Self(condition.select(&a.0, &b.0))
    }
}

#[rule(neg, abs, sign, sin)]
fn of_one(op: &Operation, x: &Bare) -> Bare {
    Bare(op.apply([&x.0]))
}

#[rule(add, sub, mul, div, pow, maximum, minimum)]
fn of_two(op: &Operation, a: &Bare, b: &Bare) -> Bare {
    Bare(op.apply([&a.0, &b.0]))
}

#[rule(less, less_equal, equal)]
fn compared(op: &Operation, a: &Bare, b: &Bare) -> Array<bool> {
    op.apply([&a.0, &b.0])
}

#[test]
fn a_derivative_names_the_rule_that_its_probes_lack() {
    let (solver, times) = (DormandPrince::new(Array::scalar(1e-9)), Array::from([0.0, 1.0]));
    let end = |x: &Array| {
        let end: Bare =
            overload(|x: &Array| solver.solve(|_, x| x.sin(), x, &times).end, &Bare(x.clone()));
        end.0
    };
    on_cpu(|| {
        let (one, exact) = (Array::scalar(1.0), 2.0 * (1_f64.exp() * 0.5_f64.tan()).atan());
        assert_near(&end(&one).to_vec(), &[exact], 1e-7, "the value");
        let message = failure(|| grad(end, &one));
        assert!(message.contains("`cos`"), "{message}");
    });
}

#[test]
fn a_tree_gains_a_batch_axis_of_times() {
    let tree = |u: Array, v: Array| Tree::from_entries([], [("u", u), ("v", v)]).unwrap();
    let (start, times) =
        (tree(Array::from([1.0, 2.0]), Array::scalar(3.0)), Array::from([0.0, 1.0, 2.0]));
    on_cpu(|| {
        let solver = DormandPrince::new(tree(Array::scalar(1e-10), Array::scalar(1e-10)));
        let states = solver.solve(|_, x| x.scale(-1.0), &start, &times).states;
        assert_eq!(states.batch_shape(), [3]);
        assert_eq!(format!("{:.6}", states["v"]), "[3.000000, 1.103638, 0.406006]");
    });
}
