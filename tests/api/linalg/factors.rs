//! That factors multiply back to hard matrices, by each of the two algorithms, and what they say of them.

use crate::harness::{Random, assert_near, check, numbers, on_every_device};
use covector::linalg::Cholesky;
use covector::units::*;
use covector::*;

/// Matrices of every rank, with repeated and graded singular values, and with zero columns.
fn hard_matrices(m: usize, n: usize) -> Array {
    let (mut random, k) = (Random(9), m.min(n));
    let steps = <Array>::arange(k);
    let mut spectra = vec![(-5.0 * &steps).exp(), steps.less(k as f64 / 2.0).cast::<f64>() + 1.0];
    spectra.extend([0, 1, k / 2, k].map(|rank| steps.less(rank as f64).cast()));
    let mut all = Vec::new();
    for values in spectra.iter().cycle().take(4 * spectra.len()) {
        let [u, v] = [m, n].map(|rows| random.array(&[rows, k], -1.0, 1.0).qr().q().clone());
        all.push((&u * values).matmul(if m == n { u.transpose() } else { v.transpose() }));
        all.push(random.array(&[m, n], -1.0, 1.0).round() * random.array(&[n], 0.0, 1.4).round());
    }
    all.extend([Array::ones([m, n]), Array::eye(m.max(n)).slice(s![..m, ..n]).flip(0)]);
    stack(0, all)
}

fn check_products<E: Float + Into<f64>>(a: &Array<E>, scale: f64, tolerance: f64) {
    let what = format!("{:?} times {scale:e}", a.shape());
    let is = |x: Array<E>, y: &Array<E>, name: &str| {
        assert_near(
            &numbers(&x),
            &numbers(&y.broadcast(x.shape())),
            tolerance,
            &format!("{name}, {what}"),
        );
    };
    let (m, n) = (a.shape()[1], a.shape()[2]);
    let is_orthonormal =
        |q: &Array<E>, name| is(q.matrix_transpose().matmul(q), &Array::eye(m.min(n)), name);
    let scaled = a * scale;
    let qr = scaled.qr();
    is(qr.q().matmul(qr.r() / scale), a, "QR");
    is_orthonormal(qr.q(), "Q");
    let svd = scaled.svd();
    is(svd.map(|x| x / scale), a, "SVD");
    is_orthonormal(svd.u(), "U");
    is_orthonormal(svd.v(), "V");
    assert!(svd.values().diff(1).less_equal(0.0).all().item(), "{what}");
    if m == n {
        let eigh = scaled.eigh();
        is(eigh.map(|x| x / scale), &(0.5 * (a + a.matrix_transpose())), "eigh");
        is_orthonormal(eigh.vectors(), "eigenvectors");
        assert!(eigh.values().diff(1).greater_equal(0.0).all().item(), "{what}");
        let lu = a.lu();
        let rows = lu.order().insert_axis(2).broadcast(a.shape());
        is(lu.lower().matmul(lu.upper()), &a.take_along_axis(1, &rows), "LU");
    }
}

#[test]
fn factors_multiply_back_at_any_rank_and_scale() {
    for (m, n) in
        [(1, 1), (2, 2), (3, 3), (4, 4), (8, 8), (7, 4), (1, 5), (16, 16), (40, 40), (20, 33)]
    {
        let a = hard_matrices(m, n);
        with_device(Device::Cpu, || {
            [1.0, 1e-250, 1e250].into_iter().for_each(|scale| check_products(&a, scale, 1e-13));
            check_products(&a.cast::<f32>(), 1e-20, 1e-5);
        });
    }
}

#[test]
fn hermitian_vectors_are_orthonormal_where_values_repeat() {
    for n in [4, 12] {
        let mut random = Random(1);
        let [re, im] = [(); 2].map(|()| random.array(&[n, n], -1.0, 1.0));
        let steps = Complex::new(re, im).eigh().map(|x| x.sign());
        let (eigh, near) =
            (steps.eigh(), |z: Complex| assert!(z.abs().max().item() < 1e-13, "{z}"));
        let vectors = eigh.vectors();
        near(vectors.conj().transpose().matmul(&vectors) - Array::eye(n));
        near(steps.matmul(&vectors) - &vectors * eigh.values());
        let b = Complex::new(Array::ones([n]), Array::arange(n));
        near(steps.matmul(steps.solve(&b)) - b);
    }
}

#[test]
fn determinants_agree() {
    for n in [1, 2, 5, 20] {
        let a = Random(n as u64).array(&[12, n, n], -1.0, 1.0);
        let determinants = a.det();
        for (sign, logarithm) in [a.slogdet(), a.lu().slogdet(), a.qr().slogdet()] {
            check(&sign, &numbers(&determinants.sign()));
            check(&logarithm, &numbers(&determinants.abs().log()));
        }
        let slopes = grad(|a| a.slogdet().1.sum(), &a);
        assert_near(&numbers(&slopes), &numbers(&a.inverse().matrix_transpose()), 1e-11, "slopes");
        let zeros = <Array>::zeros([n, n]);
        for (sign, logarithm) in [zeros.slogdet(), zeros.lu().slogdet()] {
            check(&stack(0, [sign, logarithm]), &[0.0, f64::NEG_INFINITY]);
        }
        assert!(grad(|a| a.slogdet().1, &zeros).is_nan().all().item());
    }
}

#[test]
fn the_condition_estimate_is_a_close_lower_bound() {
    for n in [3, 30] {
        let a = Random(4).array(&[50, n, n], -1.0, 1.0);
        let definite = a.matmul(a.matrix_transpose());
        let norm = |a: &Array| a.abs().sum_axis(1).max_axis(1);
        for (a, estimate) in
            [(&a, a.lu().condition()), (&definite, Cholesky::new(&definite).condition())]
        {
            let shares = estimate / (norm(a) * norm(&a.inverse()));
            assert!(shares.min().item() > 0.33 && shares.max().item() < 1.0 + 1e-6, "{shares}");
        }
    }
    on_every_device(|| check(&<Array>::ones([2, 2]).lu().condition(), &[f64::INFINITY]));
}

#[test]
fn least_squares_takes_the_shortest_answer() {
    on_every_device(|| {
        let a = Array::from([[1.0, 1.0], [2.0, 2.0], [2.0, 2.0]]) * S;
        let speeds: Velocity = a.lstsq(Array::from([2.0, 5.0, 3.0]) * M);
        check(&speeds, &[1.0, 1.0]);
    });
    // Along matrices of rank 2, the pseudo-inverse is smooth.
    let factors = (Random(1).array(&[4, 2], -1.0, 1.0), Random(2).array(&[2, 3], -1.0, 1.0));
    assert_eq!(check_grads(|(a, b): &(Array, Array)| a.matmul(b).pinv(), &factors), Ok(()));
}

#[test]
fn each_exponential_of_a_batch_takes_its_own_squarings() {
    let angles = Array::from([0.0, 1e-9, 3.0, 500.0]);
    let turns = (angles.reshape([4, 1, 1]) * Array::from([[0.0, -1.0], [1.0, 0.0]])).expm();
    check(&turns.slice(s![.., 0, 0]), &numbers(&angles.cos()));
    check(&turns.slice(s![.., 1, 0]), &numbers(&angles.sin()));
}

#[test]
fn units_follow() {
    let stiffness = Array::from([[5.0, 4.0], [4.0, 5.0]]) * NEWTON / M;
    let load = Array::from([13.0, 14.0]) * NEWTON;
    for forces in [stiffness.eigh().values() * M, stiffness.svd().values().flip(0) * M] {
        let forces: Force = forces;
        check(&forces, &[1.0, 9.0]);
    }
    let stretches: [Length; 4] = [
        stiffness.lu().solve(&load),
        stiffness.qr().solve(&load),
        Cholesky::new(&stiffness).solve(&load),
        stiffness.pinv().matmul(&load),
    ];
    stretches.iter().for_each(|stretch| check(stretch, &[1.0, 2.0]));
    let frequencies: Frequency = (&stiffness / KG).eigh().map(|x| x.sqrt());
    check(&frequencies, &[2.0, 1.0, 1.0, 2.0]);
}

#[test]
fn a_batch_may_be_empty() {
    on_every_device(|| {
        for n in [2, 20] {
            let none = <Array>::zeros([0, n, n]);
            assert_eq!(none.eigh().values().shape(), [0, n]);
            assert_eq!(none.lu().solve(Array::ones([n])).shape(), [0, n]);
            assert_eq!(Cholesky::new(&none).log_det().shape(), [0]);
            assert_eq!(none.expm().shape(), [0, n, n]);
        }
    });
}

#[test]
fn a_large_determinant_comes_from_an_lu_factorisation_unless_it_is_singular() {
    const SIZE: usize = 20;
    let mut random = Random(9);
    let rotation = random.array(&[SIZE, SIZE], -1.0, 1.0).qr().q().clone();
    let (corner, direction) = (random.array(&[2, 2], -1.0, 1.0), random.array(&[2, 2], -1.0, 1.0));
    let rest = concat(0, [Array::zeros([2]), Array::ones([SIZE - 2])]).diag();
    let embedded = |corner: &Array| {
        let blocks = corner.pad([(0, SIZE - 2); 2]) + &rest;
        rotation.matmul(blocks).matmul(rotation.transpose()).det()
    };
    let all = |f: &dyn Fn(&Array) -> Array, x: &Array| {
        let (value, slope) = value_and_grad(f, x);
        let curvature = jvp(|x| grad(f, x), x, &direction).1;
        let reversed = grad(|x| (grad(f, x) * &direction).sum(), x);
        concat(0, [value, slope, curvature, reversed].map(|x| x.flatten())).to_vec()
    };
    with_device(Device::Cpu, || {
        for x in [corner, Array::ones([2, 2]), Array::zeros([2, 2])] {
            assert_near(&all(&embedded, &x), &all(&Array::det, &x), 1e-12, "the determinant");
        }
        // Its partial products overflow.
        let huge = concat(0, [Array::full([200], 1e3), Array::full([200], -1e-3)]).diag();
        let (value, usage) = measure(|| huge.det());
        check(&value, &[1.0]);
        assert!(usage.cpu_kernels < 50, "{usage:?}");
    });
}

#[test]
fn the_exponential_keeps_slow_rates_beside_fast_ones() {
    for rate in [1e3, 1e9, 1e15] {
        // A fast nuclide feeds a slow one, and an oscillator in SI units turns by a radian.
        let chain = Array::from([[-rate, 0.0], [rate, -1.0]]).expm().to_vec();
        let turn = Array::from([[0.0, 1.0 / rate], [-rate, 0.0]]).expm().to_vec();
        let (left, (sin, cos)) = ((-1.0_f64).exp(), 1.0_f64.sin_cos());
        let found = [chain[3], chain[2] * (rate - 1.0) / rate, turn[0], turn[1] * rate];
        crate::harness::assert_near(&found, &[left, left, cos, sin], 1e-13, &format!("{rate:e}"));
    }
    let single = Array::<f32>::from([[-1e8, 0.0], [1e8, -1.0]]).expm().to_vec()[3];
    assert!((single - (-1.0_f32).exp()).abs() < 1e-5, "{single}");
}
