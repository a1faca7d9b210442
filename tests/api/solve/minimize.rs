//! L-BFGS, Adam and gradient descent.

use crate::harness::{assert_near, check, failure, numbers, on_every_device};
use covector::solve::{Adam, GradientDescent, Lbfgs, Solution, Stop};
use covector::units::*;
use covector::{Array, HiType, check_grads, custom_vjp, fold, grad, s, scan, vmap};

fn one() -> Array {
    Array::scalar(1.0)
}

fn rosenbrock(x: &Array) -> Array {
    let (head, tail) = (x.slice(s![..-1]), x.slice(s![1..]));
    (100.0 * (tail - head.square()).square() + (1.0 - head).square()).sum()
}

fn lbfgs(loss: impl Fn(&Array) -> Array, start: impl Into<Array>) -> Solution<Array> {
    Lbfgs::new(one()).minimize(loss, start.into()).unwrap()
}

/// The same problem by each method.
fn each(loss: impl Fn(&Array) -> Array, start: &Array) -> [Solution<Array>; 3] {
    let decaying = |i: usize| 0.3 * 0.99_f64.powi(i as i32);
    [
        Lbfgs::new(one()).minimize(&loss, start),
        Adam::new(one()).max_iterations(600).minimize(&loss, start, decaying),
        GradientDescent::new(one()).max_iterations(600).minimize(&loss, start, |_| 0.1),
    ]
    .map(Result::unwrap)
}

#[derive(HiType, Debug)]
struct Trap {
    position: Length,
    charge: Charge,
}

#[test]
fn every_method_minimises_a_struct_with_units() {
    let energy = |trap: &Trap| {
        let (x, q) = (trap.position.value_in(NM) - 3.0, trap.charge.value_in(COULOMB) * 1e19 + 2.0);
        (x.square() + q.square() + x * q + 5.0) * (1e-21 * JOULE)
    };
    let scales = TrapParts { position: 1.0 * NM, charge: 1e-19 * COULOMB };
    let (start, typical) = (Trap { position: 0.0 * M, charge: 0.0 * COULOMB }, 1e-21 * JOULE);
    on_every_device(|| {
        let descent = GradientDescent::new_for(&typical, &scales).momentum(0.2);
        for (found, tolerance) in [
            (Lbfgs::new(&scales).minimize(energy, &start), 2e-12),
            (Adam::new_for(&typical, &scales).minimize(energy, &start, |_| 0.3), 6e-6),
            (descent.minimize(energy, &start, |_| 0.3), 6e-6),
        ] {
            let Solution { parameters, report, .. } = found.unwrap();
            assert!(report.converged() && report.undetermined.is_empty(), "{report}");
            assert!(
                (parameters.position.value_in(NM).item() - 3.0).abs() < tolerance,
                "{parameters:?}"
            );
            assert_near(&numbers(&(report.value / &typical)), &[5.0], 1e-9, "the energy");
        }
    });
}

#[test]
fn lbfgs_follows_a_valley_in_few_dimensions_and_in_many() {
    for n in [2, 120] {
        let found = lbfgs(rosenbrock, <Array>::zeros([n]));
        assert!(found.report.converged() && found.report.iterations < 25 + 6 * n, "{found:?}");
        assert_near(&numbers(&found.parameters), &vec![1.0; n], 1e-11, "the minimum");
    }
}

#[test]
fn lbfgs_does_not_depend_on_the_size_or_the_offset_of_the_loss() {
    for (factor, offset) in [(1e-250, 0.0), (1e250, 0.0), (1.0, 1e9)] {
        let found = lbfgs(|x| rosenbrock(x) * factor + offset, [-1.2, 1.0]);
        assert!(found.report.converged(), "{found:?}");
        assert_near(&numbers(&found.parameters), &[1.0, 1.0], 1e-10, "the minimum");
    }
    let single = |x: &Array<f32>| (x - 0.3).square().sum().exp();
    let found = Lbfgs::new(Array::scalar(1.0)).minimize(single, Array::zeros([3])).unwrap();
    assert!(
        found.report.converged() && (found.parameters.to_vec()[0] - 0.3).abs() < 1e-5,
        "{found:?}"
    );
}

#[test]
fn a_step_that_fails_is_shortened() {
    let nan = |x: &Array| 30.0 * x - 6.0 * x.log();
    let error = |x: &Array| 30.0 * x - 12.0 * x.reshape([1, 1]).cholesky().sum().log();
    for loss in [nan, error] {
        let start = Array::scalar(0.5);
        for found in
            [
                Lbfgs::new(one()).minimize(loss, &start),
                Adam::new(one()).minimize(loss, &start, |i| if i == 0 { 5.0 } else { 0.01 }),
                GradientDescent::new(one())
                    .minimize(loss, &start, |i| if i == 0 { 5.0 } else { 0.005 }),
            ]
        {
            let found = found.unwrap();
            assert!(
                found.report.converged() && (found.parameters.item() - 0.2).abs() < 1e-5,
                "{found:?}"
            );
        }
    }
}

#[test]
fn only_a_minimum_is_a_success() {
    type Cost = fn(&Array) -> Array;
    let cases: [(Cost, [f64; 2]); 6] = [
        (|x| (x.square() * Array::from([1.0, -1.0])).sum(), [1.0, 0.0]),
        (|x| x.floor().sum(), [0.5, 0.5]),
        (|x| x.sum(), [0.0, 0.0]),
        (
            |x| (x.square() * Array::from([1.0, 0.0]) + x * Array::from([0.0, 1e-3])).sum(),
            [1.0, 0.0],
        ),
        (|x| x.less(1.0).select((x - 5.0).square(), f64::NAN).sum(), [0.0, 0.0]),
        (|x| x.sqrt().sum(), [0.0, 1.0]),
    ];
    for (i, (loss, start)) in cases.into_iter().enumerate() {
        for found in each(loss, &start.into()) {
            assert!(
                !found.report.converged() && found.report.value.item().is_finite(),
                "{i}: {found:?}"
            );
            assert_eq!(found.report.stop == Stop::NotDifferentiable, i == 5);
        }
    }
    // The gradient along the valley is tiny, but the minimum is far away.
    let narrow = |x: &Array| ((x - 1.0).square() * Array::from([1.0, 1e-9])).sum();
    let found =
        GradientDescent::new(one())
            .max_iterations(200)
            .minimize(narrow, Array::zeros([2]), |_| 0.4);
    assert_eq!(found.unwrap().report.stop, Stop::IterationLimit);
}

#[test]
fn level_directions_are_named() {
    let loss = |x: &Array| {
        (x.slice(s![0]) * x.slice(s![1]) - 1.0).square() + (x.slice(s![2]) - 1.0).square()
    };
    for found in each(loss, &Array::from([1.0, 0.5, 0.0, 7.0])) {
        assert!(found.report.converged(), "{found:?}");
        assert_eq!(found.report.undetermined, ["parameters[0]", "parameters[1]", "parameters[3]"]);
    }
}

#[test]
fn a_loss_with_only_a_backward_rule_can_be_minimised() {
    let host =
        |x: &Array| custom_vjp(|x| (x - 2.0).square(), |x, _, share| 2.0 * (x - 2.0) * share, x);
    for found in each(|x| host(x).sum(), &Array::zeros([2])) {
        assert!(found.report.converged(), "{found:?}");
    }
}

#[test]
fn steps_are_those_of_the_papers() {
    on_every_device(|| {
        let (gradients, scale) = (Array::from([4.0, -2.0]) / M, 3.0 * M);
        let adam = Adam::<Length>::new(&scale).decays(0.5, 0.75).epsilon(1e-3);
        let states = scan(
            |state, gradient| adam.step(state, gradient, 0.1),
            adam.init(&(0.0 * M)),
            &gradients,
        );
        // In scales the gradients are 12 and −6, so the corrected moments end at 0 and 82.29.
        let first = -0.3 * 12.0 / 12.001;
        check(&states.parameters, &[first, first]);

        let descent = GradientDescent::<Length>::new(&scale).momentum(0.25);
        let start = descent.init(&(0.0 * M));
        let states = scan(|state, gradient| descent.step(state, gradient, 0.1), &start, &gradients);
        check(&states.parameters, &[-3.6, -3.6 - 0.9 * (0.25 * 4.0 - 2.0)]);
    });
}

#[test]
fn a_descent_can_be_mapped_and_differentiated() {
    on_every_device(|| {
        let adam = Adam::new(one());
        // The second parameter's gradient is always zero.
        let loss = |x: &Array| (x.slice(s![0]) - 1.0).square();
        let trained = |rate: &Array| {
            let step = |state: &_, decay: &Array| {
                let state: &covector::solve::DescentState<Array> = state;
                adam.step(state, &grad(loss, &state.parameters), rate * decay)
            };
            fold(step, adam.init(Array::zeros([2])), &Array::from([1.0, 0.5, 0.25]))
                .parameters
                .sum()
        };
        check_grads(trained, Array::scalar(0.2)).unwrap();
        let each = [0.1, 0.2].map(|rate| trained(&Array::scalar(rate)).item());
        check(&vmap(trained, &Array::from([0.1, 0.2])), &each);
    });
}

#[test]
fn what_cannot_start_is_an_error() {
    let start = Array::from([1.0, 1.0]);
    for (outcome, expected) in [
        (
            Lbfgs::new(one()).minimize(|x: &Array| (-x).log().sum(), &start),
            "finite loss at the start, not NaN",
        ),
        (Lbfgs::new(one()).minimize(Array::square, &start), "shape [2]"),
        (Lbfgs::new(Array::zeros([])).minimize(rosenbrock, &start), "scales that are positive"),
        (Lbfgs::new(Array::ones([3])).minimize(rosenbrock, &start), "each scale must broadcast"),
        (
            Adam::new(one()).decays(1.0, 0.5).minimize(rosenbrock, &start, |_| 0.1),
            "decays of at least 0",
        ),
        (Adam::new(one()).minimize(rosenbrock, &start, |_| f64::NAN), "finite rates"),
    ] {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(expected) && message.contains(file!()), "{message}");
    }
    let state = GradientDescent::new(one()).init(&start);
    assert!(failure(|| Adam::new(one()).step(&state, &start, 0.1)).contains("its own `init`"));
}

#[test]
fn an_inflection_is_no_minimum() {
    for start in [3.0_f64, 100.0] {
        let solver = Lbfgs::new(Array::from(1.0));
        let found = solver.minimize(|x| x.powi::<3>() + x.powi::<4>(), Array::from(start)).unwrap();
        let is_right = (found.parameters.item() + 0.75).abs() < 1e-9;
        assert_eq!(found.report.converged(), is_right, "{found:?}");
    }
}
