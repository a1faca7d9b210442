//! Conjugate gradients, against elimination.

use crate::complex::{Single, assert_close, noise};
use crate::harness::{Random, assert_near, check, failure, numbers, on_every_device};
use crate::transform::laws::{Function, check_laws};
use covector::solve::ConjugateGradient;
use covector::*;

fn solve<E: Float>(matrix: &Array<E>, right: &Array<E>) -> Array<E> {
    ConjugateGradient::new().solve(|x: &Array<E>| matrix.matmul(x), right, &right.zeros_like())
}

fn definite<E: Float>(root: &Array<E>) -> Array<E> {
    root.matmul(root.transpose()) + Array::eye(root.shape()[0])
}

#[test]
fn it_matches_elimination_in_value_and_gradient() {
    let random = &mut Random(1);
    let point = (definite(&random.array(&[5, 5], -1.0, 1.0)), random.array(&[5], -1.0, 1.0));
    let results = |solve: fn(&Array, &Array) -> Array| {
        let loss = |(a, b): &(Array, Array)| solve(a, b).square().sum();
        let (loss, (by_matrix, by_right)) = value_and_grad(loss, &point);
        [loss, by_matrix, by_right].iter().flat_map(numbers).collect::<Vec<_>>()
    };
    let expected = results(|a, b| a.solve(b));
    on_every_device(|| assert_near(&results(solve), &expected, 1e-11, "the loss and its slopes"));
}

#[test]
fn it_keeps_the_laws() {
    struct Case(bool);
    impl Function for Case {
        fn call<E: Float>(&self, x: &[Array<E>]) -> Array<E> {
            let (root, right) = if self.0 { (&x[0], &x[1]) } else { (&x[1], &x[0]) };
            let linear = |v: &Array<E>| definite(root).matmul(v);
            let start = if self.0 { right.zeros_like() } else { right.square() };
            ConjugateGradient::new().tolerance(1e-15).truncated(20).solve(linear, right, &start)
        }
    }
    let random = &mut Random(1);
    let (root, right) = (random.array(&[3, 3], -1.0, 1.0), random.array(&[3], -1.0, 1.0));
    check_laws("mapped matrices", &Case(true), vec![root.clone(), right.clone()], &[Device::Cpu]);
    check_laws("mapped right sides", &Case(false), vec![right, root], &[Device::Cpu]);
}

#[test]
fn rows_of_any_size_stop_by_themselves() {
    let matrix = Array::from([[2.0, 1.0], [1.0, 2.0]]);
    let sizes = Array::from([[1.0], [1e300], [1e-300], [1.0]]);
    let rights = Array::from([[4.0, 5.0], [3.0, 3.0], [1.0, -4.0], [0.0, 0.0]]) * &sizes;
    on_every_device(|| {
        let solutions = jit(|rights| vmap(|right| solve(&matrix, right), rights) / &sizes)(&rights);
        check(&solutions, &[1.0, 2.0, 1.0, 1.0, 2.0, -3.0, 0.0, 0.0]);
    });
    assert_eq!(solve(&<Array>::zeros([0, 0]), &Array::zeros([0])).shape(), [0]);
}

#[test]
fn complex_and_mixed_vectors() {
    let (mask, truth) = (Array::from([1.0_f32, 0.0, 0.0, 1.0, 0.0, 1.0]), noise(1, &[6]));
    let normal = |z: &Single| (z.fft_centred([0]) * &mask).ifft_centred([0]) + z * 0.5;
    let found = ConjugateGradient::new().solve(normal, &normal(&truth.cast()), &Single::zeros([6]));
    assert_close(&found.cast(), &truth.to_vec(), 1e-6, "a complex system");

    let linear = |(a, b): &(Array, Array<f32>)| (2.0 * a, 4.0 * b);
    for size in [1.0, 0.0, 1e-100] {
        let right = (Array::scalar(size), Array::scalar(size as f32));
        let (a, b) = ConjugateGradient::new().solve(linear, &right, &right.zero_tangent());
        let expected = [size / 2.0, f64::from(size as f32) / 4.0];
        for (got, expected) in [a.item(), b.item().into()].into_iter().zip(expected) {
            assert!((got - expected).abs() <= 1e-6 * expected, "{got} for {expected}");
        }
    }
}

#[test]
fn what_is_not_differentiated_needs_no_derivative() {
    let (w, right) = (Array::from([0.0, -3.0]), Array::from([2.0, 20.0]));
    let functions: [&dyn Fn(&Array) -> Array; 3] =
        [&|x| w.pow(2.0) * x, &|x| w.square().sqrt().square() * x, &|x| {
            custom_vjp(|x: &Array| w.square() * x, |_, _, g| w.square() * g, x)
        }];
    for linear in functions {
        let solve = |(shift, right): &(Array, Array)| {
            ConjugateGradient::new().solve(|x| linear(x) + shift * x, right, &right.zeros_like())
        };
        let point = (Array::scalar(1.0), right.clone());
        check(&jvp(solve, &point, &(Array::scalar(1.0), Array::ones([2]))).1, &[-1.0, -0.1]);
        let (by_shift, by_right) = grad(|point| solve(point).sum(), &point);
        check(&concat(0, [by_shift.flatten(), by_right]), &[-2.2, 1.0, 0.1]);
    }

    let hidden = |w: &Array| {
        let linear = |x: &Array| custom_vjp(|x: &Array| w * x, |_, _, g| w * g, x);
        ConjugateGradient::new().solve(linear, &right, &right.zeros_like()).sum()
    };
    let message = failure(|| grad(hidden, Array::from([1.0, 2.0])));
    assert!(message.contains("captures a value that is being differentiated"), "{message}");
}

#[test]
fn failures_are_errors_unless_it_is_truncated() {
    let (ones, spread) = (<Array>::ones([3]), Array::from([1.0, 2.0, 3.0]));
    let run = |method: ConjugateGradient, diagonal: &Array| {
        method.solve(|x: &Array| diagonal * x, &ones, &ones.zeros_like())
    };
    let method = ConjugateGradient::new().max_iterations(2);
    on_every_device(|| {
        for (diagonal, cause) in [
            (spread.clone(), "did not converge"),
            (Array::from([1.0, -2.0, 0.5]), "positive definite"),
            (Array::from([1.0, f64::NAN, 1.0]), "not finite"),
        ] {
            let message = failure(|| run(method, &diagonal).to_vec());
            assert!(message.contains(cause) && message.contains(file!()), "{message}");
        }
    });
    check(&run(method.max_iterations(3), &spread), &[1.0, 0.5, 1.0 / 3.0]);
    check(&run(method.truncated(1), &spread), &[0.5; 3]);
    check(&run(method.tolerance(0.5), &spread), &[0.5; 3]);
    check(&run(method.truncated(0), &spread), &[0.0; 3]);
    check(&run(method.truncated(9), &(&spread * f64::NAN)), &[f64::NAN; 3]);
    assert!(failure(|| run(method.tolerance(1.0), &spread)).contains("needs a tolerance"));
    assert!(failure(|| run(method, &Array::ones([2, 3]))).contains("`conjugate_gradient`"));
}
