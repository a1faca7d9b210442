//! `Rodas`, against closed forms and against SciPy's Radau on the sensitivity equations.

#[path = "../../../benches/odes/problems.rs"]
mod problems;

use super::on_cpu;
use crate::harness::{assert_near, compiled_devices, failure, numbers};
use covector::integrate::{DormandPrince, Rodas, Status};
use covector::units::*;
use covector::*;
use problems::{PROBLEMS, loss};

/// `benches/odes_against_peers.py --write-expected` makes it.
const EXPECTED: &str = include_str!("../../data/odes/expected.json");

/// The last state, then its derivatives by the logarithm of each parameter.
fn expected(name: &str) -> Vec<Vec<f64>> {
    let all: serde_json::Value = serde_json::from_str(EXPECTED).unwrap();
    let rows = [&all[name]["end"]].into_iter().chain(all[name]["slopes"].as_array().unwrap());
    rows.map(|row| serde_json::from_value(row.clone()).unwrap()).collect()
}

/// The greatest error in any number, over the greatest number.
fn error(got: &[f64], exact: &[f64]) -> f64 {
    assert!(got.len() == exact.len() && got.iter().all(|x| x.is_finite()), "{got:?}");
    let greatest =
        |numbers: &mut dyn Iterator<Item = f64>| numbers.fold(0.0, |most, x| x.abs().max(most));
    greatest(&mut got.iter().zip(exact).map(|(a, b)| a - b)) / greatest(&mut exact.iter().copied())
}

#[test]
fn values_and_derivatives_converge_to_scipys() {
    for problem in &PROBLEMS[..5] {
        let (exact, point) = (expected(problem.name), Array::zeros([problem.parameters.len()]));
        let errors = [1e-5, 1e-8].map(|relative| {
            let (end, slopes) = with_device(Device::Cpu, || {
                let end = |point: &Array| problem.end(point, relative);
                (end(&point), jacfwd(end, &point).matrix_transpose())
            });
            let errors =
                [error(&end.to_vec(), &exact[0]), error(&slopes.to_vec(), &exact[1..].concat())];
            assert!(
                errors.iter().all(|&error| error < 30.0 * relative),
                "{}: {errors:?}",
                problem.name
            );
            errors
        });
        let has_fallen = (0..2).all(|i| errors[1][i] < errors[0][i] / 30.0);
        assert!(has_fallen, "{}: {errors:?}", problem.name);
    }
}

/// The first has a dense Jacobian, and the second a sparse one.
#[test]
fn gradients_agree_with_scipys() {
    for problem in [&PROBLEMS[0], &PROBLEMS[4]] {
        on_cpu(|| {
            let rows = expected(problem.name);
            let exact =
                Vec::from_iter(rows[1..].iter().map(|row| loss(&Array::from(row.clone())).item()));
            let gradient = grad(|point| loss(&problem.end(point, 1e-6)), Array::zeros([3]));
            assert!(error(&gradient.to_vec(), &exact) < 1e-5, "{}: {gradient}", problem.name);
        });
    }
}

/// Heat in a ring of cells, which reach their neighbours by index. Each wave decays at its own rate.
#[test]
fn a_large_system_is_sparse() {
    const CELLS: usize = 20_000;
    let angle = std::f64::consts::TAU / CELLS as f64;
    let (wave, decay) = ((<Array>::arange(CELLS) * angle).cos(), 4e7 * (angle / 2.0).sin().powi(2));
    let end = |k: &Array| {
        let [left, right] = [CELLS as i32 - 1, 1]
            .map(|by| (Array::<i32>::arange(CELLS) + by).remainder(CELLS as i32));
        let rate =
            |_: &Array, x: &Array| 1e7 * k * (x.take(0, &left) - 2.0 * x + x.take(0, &right));
        let solver = Rodas::new(Array::scalar(1e-6)).relative_tolerance(1e-6);
        solver.solve(rate, &wave, &Array::from([0.0, 1.0])).end.slice(s![0])
    };
    on_cpu(|| {
        let one = Array::scalar(1.0);
        let ((value, slope), usage) = measure(|| jvp(end, &one, &one));
        let exact = [(-decay).exp(), -decay * (-decay).exp()];
        assert_near(&[value.item(), slope.item()], &exact, 1e-6, "the first cell");
        // A dense Jacobian would take 3.2 GB.
        assert!(usage.bytes_allocated < 100_000_000, "{}", usage.bytes_allocated);
    });
}

#[derive(HiType)]
struct Circuit {
    charge: Array<f64, Coulomb>,
    current: Array<f32, Ampere>,
}

/// A capacitor of 1 pF discharges through 1 TΩ and 1 H, with time scales of 1 s and 1 ps.
#[test]
fn it_takes_mixed_units_and_precisions_on_every_device() {
    let solver = Rodas::new(&CircuitParts {
        charge: 1e-20 * COULOMB,
        current: Array::scalar(1e-17_f32) * AMPERE,
    });
    let charge = |resistance: &Array| {
        let rate = |_: &Time, Circuit { charge, current }: &Circuit| {
            let current = current.cast::<f64>();
            let change = -1e12 * (resistance * &current + charge / S) / S;
            CircuitParts { charge: current, current: change.cast::<f32>() }
        };
        let start = Circuit { charge: 1e-12 * COULOMB, current: Array::scalar(0_f32) * AMPERE };
        1e12 * solver.solve(rate, &start, &(Array::from([0.0, 1.0]) * S)).end.charge
    };
    for device in compiled_devices() {
        let charges = with_device(device, || vmap(charge, &Array::from([1.0, 2.0])));
        assert_near(&numbers(&charges), &[(-1_f64).exp(), (-0.5_f64).exp()], 1e-5, "the charges");
    }
}

#[test]
fn a_step_that_fails_is_shortened() {
    let (solver, one) = (Rodas::new(Array::scalar(1e-10)), Array::scalar(1.0));
    on_cpu(|| {
        // The first step is 1/256 of the range, which makes its matrix singular.
        let times = Array::from([0.0, 256.0 / 0.211_937_563_194_290_14]);
        let run = solver.solve(|_, x| x * (1.0 - x), &Array::from([0.0, 0.5]), &times);
        assert_near(&run.end.to_vec(), &[0.0, 1.0], 1e-8, "past a singular matrix");

        // The Jacobian is infinite at the start.
        let run = solver.solve(
            |_, x| 1.0 - x.sqrt(),
            &Array::scalar(0.0),
            &Array::from([0.0, 4_f64.ln() - 1.0]),
        );
        assert_near(&run.end.to_vec(), &[0.25], 1e-8, "from a root at zero");

        let run = solver.solve(|_, x| x.square(), &one, &Array::from([0.0, 2.0]));
        assert!(!run.report.finished().item() && run.end.item().is_nan(), "{}", run.report);
    });
}

#[test]
fn an_explicit_run_says_that_it_has_met_stiffness() {
    let solve = |k: &Array| {
        let solver = DormandPrince::new(Array::scalar(1e-6)).max_steps(2000);
        solver
            .solve(|t, x| k * (t.cos() - x), &Array::scalar(1.0), &Array::from([0.0, 100.0]))
            .report
    };
    on_cpu(|| {
        let reports = vmap(solve, &Array::from([1.0, 1e6]));
        assert_eq!(reports.statuses(), [Status::Finished, Status::StepLimit]);
        assert_eq!(reports.is_stiff().to_vec(), [false, true]);
        assert!(reports.to_string().ends_with("step limit; the equation is stiff, so use `Rodas`"));

        // Accuracy alone makes this one take many steps.
        let solver = DormandPrince::new(Array::scalar(1e-9)).max_steps(2000);
        let report = solver
            .solve(|t, x| (1e4 * t).cos() - x, &Array::scalar(0.0), &Array::from([0.0, 9.0]))
            .report;
        assert_eq!((report.status(), report.is_stiff().item()), (Status::StepLimit, false));
    });
}

#[test]
fn a_rate_without_a_derivative_is_an_error() {
    let rate = |_: &Array, x: &Array| on_host(|x| x.mapv(f64::sin), x, x);
    let solver = Rodas::new(Array::scalar(1e-9));
    let message = failure(|| solver.solve(rate, &Array::scalar(1.0), &Array::from([0.0, 1.0])));
    assert!(message.contains("runs code that has no derivative"), "{message}");
}

#[test]
fn under_overload_the_state_may_have_a_unit() {
    let decay = |(start, lifetime, absolute): &(Array, Array, Array)| {
        let times = lifetime * Array::from([0.0, 1.0]);
        Rodas::new(absolute).solve(|_, x| -x / lifetime, start, &times).end
    };
    let [start, lifetime, absolute] =
        ["2 km", "3 h", "1e-3 mm"].map(|x| x.parse::<types::Unitful>().unwrap());
    on_cpu(|| {
        let end: types::Unitful = overload(decay, &(start, lifetime, absolute));
        assert_eq!(format!("{end:.6}"), "0.735759 km");
    });
}
