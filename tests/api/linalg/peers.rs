//! Each operation against SciPy's values and JAX's derivatives, which `tests/data/linalg` holds.

use crate::harness::{numbers, vulkan};
use covector::linalg::{Cholesky, Triangle};
use covector::*;

/// The results of the case of this `name`, joined along one axis after those of the batch.
pub fn results<E: Float>(name: &str, a: &Array<E>, b: &Array<E>) -> Array<E> {
    let (batch, &[m, n]) = a.shape().split_last_chunk().unwrap();
    let eye = Array::<E>::eye(m);
    let complex = |x: &Array<E>| Complex::new(x, x * x - 0.5);
    let parts = |z: Complex<Array<E>>| vec![z.re().clone(), z.im().clone()];
    let arrays = match name {
        "solve" => vec![a.solve(b), a.inverse()],
        "lu" => {
            let lu = a.lu();
            let (sign, logarithm) = lu.slogdet();
            vec![lu.lower().clone(), lu.upper().clone(), lu.solve(b), sign, logarithm]
        }
        "cholesky" => {
            let factors = Cholesky::new(&(a.matmul(a.matrix_transpose()) + eye));
            vec![factors.lower(), factors.solve(b), factors.log_det()]
        }
        "solve_triangular" => {
            let shifted = a + m as f64 * eye;
            [Triangle::Lower, Triangle::Upper].map(|half| shifted.solve_triangular(half, b)).into()
        }
        "qr" => {
            let qr = a.qr();
            [qr.q().clone(), qr.r().clone()]
                .into_iter()
                .chain((m >= n).then(|| qr.solve(b)))
                .collect()
        }
        "eigh" => {
            let eigh = a.eigh();
            vec![eigh.values().clone(), eigh.vectors().clone(), eigh.map(|x| (x / 4.0).exp())]
        }
        "svd" => {
            let svd = a.svd();
            vec![svd.values().clone(), svd.u().clone(), svd.v().clone(), svd.map(|x| x.sqrt())]
        }
        "pinv" => vec![a.pinv(), a.lstsq(b)],
        "expm" => vec![(3.0 * a).expm()],
        "complex_solves" => {
            let z = complex(a);
            let definite = z.matmul(z.conj().matrix_transpose()) + eye;
            [parts(z.solve(complex(b))), parts(definite.cholesky())].concat()
        }
        "complex_eigh" => {
            let eigh = complex(a).eigh();
            [vec![eigh.values()], parts(eigh.vectors()), parts(eigh.map(|x| (x / 4.0).exp()))]
                .concat()
        }
        _ => panic!("no case is called {name}"),
    };
    let count: usize = batch.iter().product();
    concat(batch.len(), arrays.iter().map(|x| x.reshape([batch, &[x.len() / count]].concat())))
}

fn wave(len: usize, seed: usize) -> Vec<f64> {
    (1..=len).map(|i| ((i * i + seed * i) as f64).sin()).collect()
}

fn array(shape: &[usize], seed: usize) -> Array {
    Array::from_vec(shape, wave(shape.iter().product(), seed))
}

fn check_case(case: &serde_json::Value, shape: &[usize], device: Device) {
    let name = case["name"].as_str().unwrap();
    let right = [shape[shape.len() - 2], 2];
    let point = vec![array(shape, 1), array(&right, 2)];
    let direction = vec![array(shape, 3), array(&right, 4)];
    let f = |x: &Vec<Array>| results(name, &x[0], &x[1]);
    let loss = |x: &Vec<Array>| {
        let y = f(x);
        (array(y.shape(), 5) * y).sum()
    };
    let all = |x: &Vec<Array>| {
        let (value, change) = jvp(f, x, &direction);
        let (slopes, curvatures) = jvp(|x| grad(loss, x), x, &direction);
        [vec![value], vec![change], slopes, curvatures]
    };
    let found = with_device(device, || jit(all)(&point));
    for (arrays, key) in found.iter().zip(["value", "jvp", "grad", "hvp"]) {
        let x = Vec::from_iter(arrays.iter().flat_map(numbers));
        let expected: Vec<f64> = serde_json::from_value(case[key].clone()).unwrap();
        for (seed, product) in (7..).zip(&expected[1..]) {
            let own: f64 = x.iter().zip(wave(x.len(), seed)).map(|(x, weight)| x * weight).sum();
            let error = (own - product).abs() / expected[0];
            assert!(error < 1e-9, "{name} of {shape:?} on {device}: the {key} is off by {error:e}");
        }
    }
}

/// Checks the cases whose shapes are `wanted`.
fn check_cases(device: Device, wanted: impl Fn(&[usize]) -> bool) {
    for line in include_str!("../../data/linalg/expected.jsonl").lines() {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        let shape: Vec<usize> = serde_json::from_value(case["shape"].clone()).unwrap();
        if wanted(&shape) {
            check_case(&case, &shape, device);
        }
    }
}

#[test]
fn on_the_reference() {
    check_cases(Device::Reference, |shape| shape[1] < 100);
}

#[test]
fn on_the_cpu() {
    check_cases(Device::Cpu, |_| true);
}

#[test]
fn on_vulkan() {
    // Shaders are slow to compile, so wide matrices are left to the other back ends.
    let is_wanted = |shape: &[usize]| matches!(*shape, [.., m, n] if n <= m && m < 100);
    vulkan().into_iter().for_each(|device| check_cases(device, is_wanted));
}
