//! Dense linear algebra on 1,000 × 1,000 matrices, and a Gaussian process of 1,000 points.
//!
//! `cargo bench --bench linalg -- [NAME…]` prints a line of JSON for each: its least time, and a number to
//! check its result by. `benches/linalg_against_scipy.py` runs it beside SciPy and JAX.

use covector::linalg::Cholesky;
use covector::{Array, jit, s, value_and_grad};
use std::time::Instant;

const SIZE: usize = 1000;
const REPEATS: usize = 5;

/// The negative log likelihood, for the logarithms of the length scale, the signal and the noise.
fn gaussian_process(logarithms: &Array, x: &Array, y: &Array) -> Array {
    let [length, signal, noise] = [0, 1, 2].map(|i| logarithms.slice(s![i]).exp());
    let distances = (x.insert_axis(1) - x) / length;
    let kernel = signal.square() * (-0.5 * distances.square()).exp();
    let factors = Cholesky::new(&(kernel + noise.square() * Array::eye(SIZE)));
    0.5 * (y.matmul(factors.solve(y)) + factors.log_det())
}

fn main() {
    let wave = |len: usize| (<Array>::arange(len) + 1.0).square().sin();
    let (a, b) = (wave(SIZE * SIZE).reshape([SIZE, SIZE]), wave(SIZE));
    let definite = a.matmul(a.transpose()) + Array::eye(SIZE);
    let x = <Array>::arange(SIZE) * (10.0 / SIZE as f64);
    let (y, logarithms) = (x.sin() + 0.1 * &b, Array::from([0.0, 0.0, -2.0]));
    let likelihood = jit(|at: &Array| value_and_grad(|at| gaussian_process(at, &x, &y), at));

    // Each call also computes the factors that are not returned.
    let workloads: [(&str, &dyn Fn() -> Array); 7] = [
        ("solve", &|| a.solve(&b)),
        ("cholesky", &|| definite.cholesky()),
        ("inverse", &|| a.inverse()),
        ("qr", &|| a.qr().r().clone()),
        ("eigh", &|| definite.eigh().values().clone()),
        ("svd", &|| a.svd().values().clone()),
        ("gaussian_process", &|| likelihood(&logarithms).1),
    ];
    let wanted = Vec::from_iter(std::env::args().skip(1).filter(|name| !name.starts_with('-')));
    for (name, run) in workloads {
        if !wanted.is_empty() && !wanted.iter().any(|wanted| wanted == name) {
            continue;
        }
        let check = run().abs().sum().item();
        let timed = |_| {
            let start = Instant::now();
            run();
            start.elapsed().as_secs_f64()
        };
        let seconds = (0..REPEATS).map(timed).fold(f64::INFINITY, f64::min);
        println!("{}", serde_json::json!({ "name": name, "seconds": seconds, "check": check }));
    }
}
