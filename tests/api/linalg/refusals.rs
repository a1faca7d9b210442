//! Matrices that are singular, not finite or empty, and those that only look singular.

use crate::harness::{Random, assert_near, failure, numbers, on_every_device};
use covector::linalg::{Cholesky, Triangle};
use covector::solve::LeastSquares;
use covector::*;

/// The stiffness of a free chain, whose rows add up to zero.
fn free_chain(springs: &Array) -> Array {
    let stretches = Array::eye(springs.len() + 1).diff(0);
    (stretches.transpose() * springs).matmul(&stretches)
}

fn scales(random: &mut Random, n: usize, decades: f64) -> Array {
    Array::scalar(10.0).pow(random.array(&[n], -decades, decades))
}

#[test]
fn singular_matrices_whose_pivots_look_sound_are_refused() {
    let integers = Array::from([[-1.0, -1.0, -4.0], [-8.0, -7.0, 4.0], [9.0, 8.0, 0.0]]);
    let chain = free_chain(&Array::from([66.0, 3.0]));
    on_every_device(|| {
        assert!(failure(|| integers.solve(Array::ones([3]))).contains("singular"));
        assert!(failure(|| integers.lu().solve(Array::ones([3]))).contains("singular"));
        assert!(failure(|| integers.qr().solve(Array::ones([3]))).contains("singular"));
        assert!(failure(|| chain.cholesky()).contains("pivot of row 2"));
    });
    let noise = Covariance::<Array>::from_covariances(chain.clone(), &Array::ones([3]));
    let fit =
        LeastSquares::new().fit_with_covariance(|x: &Array| x - 1.0, &noise, Array::zeros([3]));
    assert!(fit.err().unwrap().to_string().contains("not positive definite"));
    let hermitian =
        Complex::new(Array::ones([2, 2]) * Array::eye(2), Array::from([[0.0, -1.0], [1.0, 0.0]]));
    assert!(failure(|| hermitian.cholesky()).contains("pivot of row 1"));
    assert!(failure(|| hermitian.solve(Array::ones([2]))).contains("singular"));
}

#[test]
fn every_seeded_singular_matrix_is_refused_at_any_scaling() {
    let mut random = Random(11);
    for (n, trials) in [(2, 300), (3, 300), (5, 300), (16, 60), (40, 60), (200, 6)] {
        for trial in 0..trials {
            let [left, right] = [(); 2].map(|()| random.array(&[n, n - 1], -9.0, 9.0).round());
            let decades = [0.0, 8.0][trial % 2];
            let [rows, columns] = [(); 2].map(|()| scales(&mut random, n, decades));
            let general = left.matmul(right.transpose()) * rows.insert_axis(1) * &columns;
            let springs = free_chain(&scales(&mut random, n - 1, 2.0));
            let symmetric = [left.matmul(left.transpose()), springs].map(|a| a * rows.outer(&rows));
            let what = format!("size {n}, trial {trial}");
            for a in symmetric.iter().chain([&general]) {
                assert!(checked(|| a.inverse()).is_err(), "{what}");
                assert!(a.cast::<f32>().lu().is_singular().item(), "{what}, in f32");
            }
            for a in &symmetric {
                assert!(checked(|| a.cholesky()).is_err(), "{what}");
                assert!(checked(|| a.cast::<f32>().cholesky()).is_err(), "{what}, in f32");
            }
        }
    }
}

#[test]
fn a_matrix_that_is_only_badly_scaled_or_ill_conditioned_is_solved() {
    let mut random = Random(12);
    for n in [3, 12, 60] {
        let (x, sizes) = (random.array(&[n], 1.0, 2.0), scales(&mut random, n, 60.0));
        let a = random.array(&[n, n], -1.0, 1.0) + n as f64 * Array::eye(n);
        let bidiagonal = Array::eye(n) + Array::eye(n + 1).slice(s![1.., ..n]);
        for a in [&a, &bidiagonal] {
            let found = (a * &sizes).solve(a.matmul(&x)) * &sizes;
            assert_near(&numbers(&found), &numbers(&x), 1e-12, "scaled columns");
        }
        let definite = &a + a.transpose();
        let found =
            Cholesky::new(&(&definite * sizes.outer(&sizes))).solve(definite.matmul(&x) * &sizes);
        assert_near(&numbers(&(found * &sizes)), &numbers(&x), 1e-12, "scaled on both sides");

        // Its condition number is 10¹².
        let q = a.qr().q().clone();
        let graded = (&q * (Array::arange(n) * (-12.0 * 10_f64.ln() / (n - 1) as f64)).exp())
            .matmul(q.transpose());
        let b = graded.matmul(&x);
        for found in [graded.solve(&b), Cholesky::new(&graded).solve(&b), graded.qr().solve(&b)] {
            assert_near(&numbers(&found), &numbers(&x), 1e-2, "ill-conditioned");
        }
    }
}

type Operation = fn(&Array) -> Array;

const OPERATIONS: [(&str, Operation); 10] = [
    ("lu", |a| a.lu().upper().clone()),
    ("cholesky", |a| Cholesky::new(a).log_det()),
    ("qr", |a| a.qr().q().clone()),
    ("eigh", |a| a.eigh().vectors().clone()),
    ("eigh", |a| Complex::from(a.clone()).eigh().values()),
    ("svd", |a| a.svd().values().clone()),
    ("pinv", |a| a.pinv()),
    ("lstsq", |a| a.lstsq(a)),
    ("expm", |a| a.expm()),
    ("solve_triangular", |a| a.solve_triangular(Triangle::Lower, a)),
];

#[test]
fn a_nan_or_an_empty_matrix_is_an_error_that_names_it() {
    let solves: [(&str, Operation); 2] = [("solve", |a| a.solve(a)), ("inverse", |a| a.inverse())];
    let with = |n: usize, entry: f64| {
        Array::from_vec([n, n], [vec![1.0; n * n - 1], vec![entry]].concat())
    };
    for (name, f) in OPERATIONS.into_iter().chain(solves) {
        let expected = format!("`{name}` got a matrix with a NaN");
        let is_refused = |message: String| assert!(message.starts_with(&expected), "{message}");
        on_every_device(|| {
            is_refused(failure(|| numbers(&f(&(with(2, f64::NAN) + Array::eye(2))))))
        });
        let large = with(20, f64::NAN) + Array::eye(20);
        is_refused(failure(|| f(&large)));
        is_refused(failure(|| grad(|a| f(a).sum(), &large)));
    }
    let others: [(&str, Operation); 3] = [
        ("cholesky", Array::cholesky),
        ("cholesky", |a| Complex::from(a.clone()).cholesky().abs()),
        ("solve", |a| Complex::from(a.clone()).solve(a).abs()),
    ];
    for (name, f) in OPERATIONS.into_iter().chain(solves).chain(others) {
        let message = failure(|| f(&Array::zeros([0, 0])));
        assert!(message.contains(name) && message.contains("the matrix is empty"), "{message}");
        assert!(f(&Array::zeros([0, 2, 2])).is_empty(), "{name} of no matrices");
    }
    for (name, f) in OPERATIONS {
        assert!(failure(|| f(&with(2, f64::INFINITY))).contains("or an infinity"), "{name}");
        assert!(failure(|| f(&Array::ones([3]))).contains("matrices along the last two axes"));
    }
}

#[test]
fn wrong_shapes_are_errors() {
    let (square, wide) = (<Array>::eye(2), <Array>::ones([2, 3]));
    assert!(failure(|| wide.eigh()).contains("square"));
    assert!(failure(|| wide.qr().slogdet()).contains("square"));
    assert!(failure(|| wide.qr().solve(&square)).contains("use `lstsq`"));
    assert!(failure(|| wide.lstsq(Array::ones([3]))).contains("must have 2 rows"));
    assert!(failure(|| square.eigh().map(|x| x.sum())).contains("one result for each value"));
    assert!(
        failure(|| square.flip(0).solve_triangular(Triangle::Upper, &square)).contains("singular")
    );
    assert!(failure(|| <Array>::ones([2]).matrix_transpose()).contains("needs a matrix"));
}
