//! Newton's method, and the derivatives of its roots.

use crate::harness::{assert_near, check, failure, numbers, on_every_device};
use covector::solve::{NewtonRaphson, Solution, Stop};
use covector::types::{Rotation, RotationVector};
use covector::units::*;
use covector::{Array, HiType, check_grads, grad, hessian, jit, jvp, s, vmap, while_loop};

fn find(equations: impl Fn(&Array) -> Array, start: impl Into<Array>) -> Solution<Array> {
    NewtonRaphson::new(Array::scalar(1.0)).find(equations, start.into()).unwrap()
}

fn cube_root(a: &Array) -> Array {
    NewtonRaphson::new(Array::scalar(1.0)).solve(|x: &Array| x.powi::<3>() - a, a)
}

#[test]
fn equations_and_unknowns_may_have_any_units() {
    on_every_device(|| {
        // A diode and a resistor, across 5 V.
        let equations = |(v, i): &(Voltage, Current)| {
            (i - 1e-14 * AMPERE * (v / (0.025 * VOLT)).expm1(), v + i * (1e3 * OHM) - 5.0 * VOLT)
        };
        let newton = NewtonRaphson::new(&(0.1 * VOLT, 1e-3 * AMPERE));
        let found = newton.find(equations, &(0.0 * VOLT, 0.0 * AMPERE)).unwrap();
        assert!(found.report.converged(), "{found:?}");
        let (current, voltage) = equations(&found.parameters);
        assert_near(
            &[numbers(&current)[0] * 1e3, numbers(&voltage)[0]],
            &[0.0; 2],
            1e-13,
            "the equations",
        );
    });
}

#[test]
fn a_root_has_derivatives_of_every_order() {
    on_every_device(|| {
        let a = Array::scalar(8.0);
        check(&jvp(cube_root, &a, &Array::scalar(3.0)).1, &[0.25]);
        check(&vmap(|a| grad(cube_root, a), &Array::from([1.0, 27.0])), &[1.0 / 3.0, 1.0 / 27.0]);
    });
    let a = Array::scalar(8.0);
    check(&jit(cube_root)(&a), &[2.0]);
    check(&grad(cube_root, &a), &[1.0 / 12.0]);
    check(&hessian(cube_root, &a), &[-2.0 / 9.0 / 32.0]);
    check(&grad(|a| grad(|a| grad(cube_root, a), a), &a), &[10.0 / 27.0 / 256.0]);

    let crossing = |(radius, slope): &(Array, Array)| {
        let equations =
            |p: &Array| (p.norm() - radius, p.slice(s![1]) - slope * p.slice(s![0]).exp());
        NewtonRaphson::new(Array::scalar(1.0)).solve(equations, Array::from([1.0, 1.0]))
    };
    check_grads(crossing, &(Array::scalar(2.0), Array::scalar(0.4))).unwrap();
}

#[test]
fn a_root_may_be_on_a_manifold() {
    let half = |turn: &Array| {
        let whole = Rotation::identity().retract(&RotationVector(turn.clone()));
        let equations = |half: &Rotation| whole.local(&(half * half));
        let root = NewtonRaphson::new(RotationVector(Array::scalar(1.0)))
            .solve(equations, Rotation::identity());
        Rotation::identity().local(&root).0
    };
    let turn = Array::from([0.2, -0.4, 0.6]);
    check(&half(&turn), &[0.1, -0.2, 0.3]);
    check(&grad(|turn| half(turn).sum(), &turn), &[0.5; 3]);
}

#[test]
fn equations_with_only_a_forward_derivative_have_a_root_with_one() {
    let tripled = |a: &Array| {
        let step = |(x, i): &(Array, Array)| (x + a, i + 1.0);
        while_loop(|(_, i)| i.less(2.0), step, &(a.clone(), Array::scalar(0.0))).0
    };
    let root = |a: &Array| {
        NewtonRaphson::new(Array::scalar(1.0)).solve(|x: &Array| tripled(&(x * a)) - 1.0, a)
    };
    check(&jvp(root, Array::scalar(2.0), &Array::scalar(1.0)).1, &[-1.0 / 12.0]);
}

#[test]
fn hard_starts_and_hard_roots_are_reached() {
    type Function = fn(&Array) -> Array;
    let cases: [(Function, f64, f64); 7] = [
        (Array::atan, 1e6, 0.0),
        (|x| x.exp() - 2.0, -50.0, 2_f64.ln()),
        (|x| x.log() + 5.0, 10.0, (-5_f64).exp()),
        (|x| x.reshape([1, 1]).cholesky().sum() - 0.1, 4.0, 0.01),
        (|x| (x - 1.0).square(), 3.0, 1.0),
        (|x| 1e-300 * (x.square() - 2e24), 1e12, 2e24_f64.sqrt()),
        (Array::square, 0.0, 0.0),
    ];
    for (equations, start, root) in cases {
        let found = find(equations, Array::scalar(start));
        assert!(found.report.converged(), "from {start}: {found:?}");
        assert_near(&numbers(&found.parameters), &[root], 1e-14, "the root");
    }
    let single = NewtonRaphson::new(Array::<f32>::scalar(1.0))
        .solve(|x: &Array<f32>| x.cos() - x, Array::scalar(0.0));
    assert!((single.item() - 0.739_085_1).abs() < 2e-7);
}

#[test]
fn only_a_root_is_a_success() {
    let stop = |f: fn(&Array) -> Array, start: f64| find(f, Array::scalar(start)).report.stop;
    assert_ne!(stop(|x| x.square() + 1e-20, 0.7), Stop::Converged);
    assert_eq!(stop(|x| x + x.sign() + 0.5, 3.0), Stop::Stalled);
    assert_ne!(stop(|x| 1.0 / x, 1e-12), Stop::Converged);
    assert_eq!(stop(|x| (-x).exp(), 0.0), Stop::IterationLimit);
    assert_eq!(stop(|x| x.sqrt() + 1.0, 0.0), Stop::NotDifferentiable);

    let report =
        find(|x| x.slice(s![0]) + x.slice(s![1]) * Array::from([1.0, 1.0]) - 1.0, [0.0, 0.0])
            .report;
    assert_eq!((report.stop, report.undetermined), (Stop::Stalled, vec!["parameters".into()]));
    on_every_device(|| {
        let newton = NewtonRaphson::new(Array::scalar(1.0));
        let message =
            failure(|| newton.solve(|x: &Array| x.square() + 1.0, Array::scalar(0.0)).item());
        assert!(message.contains("found no root") && message.contains(file!()), "{message}");
    });
}

#[test]
fn what_cannot_start_is_an_error() {
    let error = |f: fn(&Array) -> Array| {
        NewtonRaphson::new(Array::scalar(1.0))
            .find(f, Array::from([1.0, -1.0]))
            .unwrap_err()
            .to_string()
    };
    assert!(
        error(Array::sum)
            .contains("as many equations as unknowns, and at least one, but got 1 for 2")
    );
    assert!(error(Array::sqrt).contains("finite equations at the start, but number 1 is NaN"));
}

#[test]
fn the_equations_may_hold_a_root_or_a_rule_of_their_own() {
    let (newton, two) = (NewtonRaphson::new(Array::from(1.0)), Array::from(2.0));
    let cube = |a: &Array| newton.solve(|x: &Array| cube_root(x) - a, a);
    assert_near(&[grad(cube, &two).item(), jit(cube)(&two).item()], &[12.0, 8.0], 1e-12, "a³");

    let terms = Array::from([1.0, 2.0]);
    let slope = |x: &Array, _: &Array, dx: &Array| 2.0 * x * dx * terms.sum();
    let square = |x: &Array| covector::custom_jvp(|x: &Array| x * x * terms.sum(), slope, x);
    let root = |a: &Array| newton.solve(|x: &Array| square(x) - a, &two);
    assert_near(&[grad(root, Array::from(27.0)).item()], &[1.0 / 18.0], 1e-12, "√(a/3)");
}
