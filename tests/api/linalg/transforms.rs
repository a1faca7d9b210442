//! The factorisations under `vmap`, in loops, in single precision, and under `overload`.

use super::peers::results;
use crate::harness::{Random, assert_near, check, compiled_devices, numbers, vulkan};
use crate::transform::laws::{Function, check_laws};
use covector::linalg::{Cholesky, Lu};
use covector::types::Unitful;
use covector::units::*;
use covector::*;

struct Case(&'static str, bool);

impl Function for Case {
    fn call<E: Float>(&self, x: &[Array<E>]) -> Array<E> {
        let Self(name, matrix_first) = *self;
        results(name, &x[usize::from(!matrix_first)], &x[usize::from(matrix_first)])
    }
}

#[test]
fn each_keeps_the_laws_of_a_smooth_function() {
    let square =
        "solve lu cholesky solve_triangular eigh expm complex_solves complex_eigh".split(' ');
    let oblong =
        ["qr", "svd", "pinv"].into_iter().flat_map(|name| [(name, [4, 3]), (name, [2, 4])]);
    for (name, [m, n]) in square.map(|name| (name, [3, 3])).chain(oblong) {
        let mut random = Random(3);
        let diagonal = Array::from([1.0, -0.6, 1.5, 0.0]).diag().slice(s![..m, ..n]);
        let (a, b) =
            (random.array(&[m, n], -0.3, 0.3) + diagonal, random.array(&[m, 2], -1.0, 1.0));
        check_laws(name, &Case(name, true), vec![a.clone(), b.clone()], &[Device::Cpu]);
        // The laws map the first operand, so here the factors are shared.
        if matches!(name, "lu" | "cholesky") {
            check_laws(name, &Case(name, false), vec![b, a], &[Device::Cpu]);
        }
    }
}

#[test]
fn nested_maps_may_take_the_matrix_and_the_right_side_apart() {
    let mut random = Random(5);
    let (a, b) = (random.array(&[2, 3, 3], -1.0, 1.0), random.array(&[4, 3], -1.0, 1.0));
    let loss = |solve: fn(&Array, &Array) -> Array| {
        let all = |(a, b): &(Array, Array)| vmap(|a| vmap(|b| solve(a, b), b), a).sin().sum();
        let (by_a, by_b) = grad(all, &(a.clone(), b.clone()));
        [numbers(&by_a), numbers(&by_b)].concat()
    };
    assert_near(&loss(|a, b| a.lu().solve(b)), &loss(|a, b| a.solve(b)), 1e-12, "the gradient");
}

#[test]
fn a_loop_keeps_its_factors() {
    let a = Random(2).array(&[20, 20], -1.0, 1.0) + 9.0 * Array::eye(20);
    let start = <Array>::ones([20]);
    let carried = |a: &Array| {
        let step = |(lu, x): &(Lu, Array)| ((lu.clone(), lu.solve(x) * 9.0), ());
        iterate(step, &(a.lu(), start.clone()), 10).0.1.sum()
    };
    let afresh = |a: &Array| iterate(|x| (a.solve(x) * 9.0, ()), &start, 10).0.sum();
    assert_near(&numbers(&grad(carried, &a)), &numbers(&grad(afresh, &a)), 1e-12, "the gradient");
    for device in compiled_devices() {
        for f in [&carried as &dyn Fn(&Array) -> Array, &afresh] {
            let usage = with_device(device, || measure(|| jit(f)(&a).item()).1);
            assert_eq!(usage.host_steps, 1 + 2 * 10, "one factorisation, on {device}");
        }
    }
}

#[test]
fn rows_that_loop_for_different_times_share_one_factorisation() {
    let a = Random(2).array(&[20, 20], -0.1, 0.1) + 2.0 * Array::eye(20);
    let starts = Array::from([[0.1], [3.0], [40.0]]) * Array::ones([20]);
    let shrunk = |a: &Array| {
        vmap(|x| while_loop(|x| x.max().greater(1.0), |x| a.solve(x), x), &starts).sum()
    };
    let both = || [numbers(&shrunk(&a)), numbers(&grad(shrunk, &a))].concat();
    let expected = with_device(Device::Reference, both);
    let longest = std::iter::successors(Some(starts.slice(s![2])), |x| Some(a.solve(x)));
    let steps = longest.take_while(|x| x.max().item() > 1.0).count() as u64;
    for device in compiled_devices() {
        assert_near(&with_device(device, both), &expected, 1e-12, "the sum and its gradient");
        let usage = with_device(device, || measure(|| shrunk(&a).item()).1);
        assert_eq!(usage.host_steps, 1 + 2 * steps, "one factorisation, on {device}");
    }
}

#[test]
fn a_batch_of_small_matrices_takes_one_kernel() {
    let Some(device) = vulkan() else { return };
    let a = Random(2).array(&[500, 3, 3], -1.0, 1.0).cast::<f32>() + 4.0 * Array::eye(3);
    type Operation = fn(&Array<f32>) -> Array<f32>;
    let operations: [Operation; 9] = [
        |a| a.solve(a),
        |a| a.lu().upper().clone(),
        |a| a.det(),
        |a| jit(|a| vmap(Array::inverse, a))(a),
        |a| a.inverse(),
        |a| a.cholesky(),
        |a| a.qr().r().clone(),
        |a| a.eigh().values().clone(),
        |a| a.svd().values().clone(),
    ];
    for operation in operations {
        let (found, usage) = with_device(device, || measure(|| numbers(&operation(&a))));
        assert_near(
            &found,
            &numbers(&with_device(Device::Reference, || operation(&a))),
            2e-6,
            "f32",
        );
        assert!(usage.host_steps == 0 && usage.dispatches == 1, "{usage:?}");
    }
}

#[test]
fn factors_serve_as_a_linear_operator() {
    let factors = Cholesky::new(&Array::from([[4.0, 2.0], [2.0, 5.0]]));
    let method = solve::ConjugateGradient::new();
    let image = |b: &Array| method.solve(|x: &Array| factors.solve(x), b, &b.zeros_like());
    check(&grad(|b| image(b).sum(), Array::from([1.0, 2.0])), &[6.0, 7.0]);
}

#[test]
fn units_that_are_known_at_run_time_follow() {
    let plain = Array::from([[4.0, 1.0], [1.5, 3.0]]);
    let lengths = Unitful::from(&plain * M);
    type Operation = fn(&Array) -> Array;
    let operations: [(Operation, &str); 12] = [
        (|a| a.lu().upper().clone(), "m"),
        (|a| a.lu().solve(a.square()), "m"),
        (|a| a.lu().condition() * a, "m"),
        (|a| Cholesky::new(a).solve(a.square()), "m"),
        (|a| a.solve_triangular(linalg::Triangle::Upper, a.square()), "m"),
        (|a| a.qr().solve(a.square()), "m"),
        (|a| a.eigh().map(|x| x.square()), "m^2"),
        (|a| a.eigh().vectors() * a, "m"),
        (|a| a.svd().u() * a.svd().values(), "m"),
        (|a| a.svd().map(|x| x.square()), "m^2"),
        (|a| a.lstsq(a.square()), "m"),
        (|a| (a / a.sum()).expm() * a, "m"),
    ];
    for (i, (f, unit)) in operations.into_iter().enumerate() {
        let with_gradient = |a: &Array| f(a).sum() + (grad(|a| f(a).sum(), a) * a).slice(s![0, 1]);
        let found: Unitful = overload(with_gradient, &lengths);
        let found = found.value_in(unit).unwrap();
        assert_near(
            &numbers(&found),
            &numbers(&with_gradient(&plain)),
            1e-13,
            &format!("case {i}"),
        );
    }
}
