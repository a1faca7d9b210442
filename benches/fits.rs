//! Large fits, and many small ones.
//!
//! `cargo bench --bench fits -- [peaks] [curves] [bundle=POINTS[,VIEWS]]` prints a line of JSON for each: its
//! times, and numbers to check its result by. `benches/fits_against_peers.py` runs it beside SciPy and Optimistix.

use covector::solve::{LeastSquares, least_squares};
use covector::types::Rotation;
use covector::{Arrange, Array, HiType, Key, jit, s, vmap};
use serde_json::{Value, json};
use std::time::Instant;

const REPEATS: usize = 3;

/// Numbers between −1 and 1 with no pattern, which the peers can make too.
fn wave(len: usize) -> Array {
    (<Array>::arange(len) + 1.0).square().sin()
}

/// The time of the first call, the least time of some more, and the result.
fn timed(repeats: usize, run: impl Fn() -> Value) -> Value {
    let once = || {
        let begun = Instant::now();
        (run(), begun.elapsed().as_secs_f64())
    };
    let (check, first) = once();
    json!({ "first": first, "seconds": (0..repeats).map(|_| once().1).fold(first, f64::min), "check": check })
}

/// 133 overlapping peaks on a baseline, at 2,000 points: 400 parameters, and their covariance.
fn peaks() -> Value {
    const PEAKS: usize = 133;
    let x = Array::linspace(-1.0, PEAKS as f64, 2000).insert_axis(1);
    let model = |[heights, centres, widths, baseline]: &[Array; 4]| {
        (heights / (1.0 + ((&x - centres) / widths).square())).sum_axis(1) + baseline
    };
    let start = [
        Array::ones([PEAKS]),
        Array::arange(PEAKS),
        0.25 * Array::ones([PEAKS]),
        Array::scalar(0.0),
    ];
    let offsets = wave(3 * PEAKS).reshape([3, PEAKS]);
    let [a, c, w] = [(0, 0.3), (1, 0.1), (2, 0.05)]
        .map(|(i, size)| &start[i] + size * offsets.index_axis(0, i));
    let seen = model(&[a, c, w, Array::scalar(0.1)]) + 0.01 * wave(2000);
    timed(REPEATS, || {
        let fit = least_squares(|p| model(p) - &seen, &start).unwrap();
        assert!(fit.report.converged() && !fit.report.is_sparse, "{}", fit.report);
        json!([fit.parameters[0].sum().item(), fit.covariance().deviations()[1].sum().item()])
    })
}

/// 10,000 decays of 100 points, each with an amplitude, a rate and an offset.
fn curves() -> Value {
    const CURVES: usize = 10_000;
    let times = Array::linspace(0.0, 5.0, 100);
    let model =
        |[amplitude, rate, offset]: &[Array; 3]| amplitude * (-rate * &times).exp() + offset;
    let spread = wave(3 * CURVES).reshape([3, CURVES]);
    let truth =
        [(0, 2.0), (1, 1.0), (2, 0.0)].map(|(i, mean)| mean + 0.5 * spread.index_axis(0, i));
    let seen = vmap(model, &truth) + 0.05 * wave(100 * CURVES).reshape([CURVES, 100]);
    let start = [1.0, 1.0, 0.0].map(Array::scalar);
    let fit_all = jit(|seen: &Array| {
        vmap(|seen| LeastSquares::new().try_solve(|p| model(p) - seen, &start), seen)
    });
    timed(REPEATS, || {
        let fits = fit_all(&seen);
        assert!(fits.status.converged().all().item(), "{}", fits.status);
        json!([fits.parameters[0].sum().item(), fits.parameters[1].sum().item()])
    })
}

#[derive(HiType)]
struct Scene {
    rotations: Rotation,
    translations: Array,
    points: Array,
}

/// 20 cameras, of which `views` see each point. Nothing is fixed, so the scene may move and grow as a whole.
fn bundle(points: usize, views: usize) -> Value {
    const CAMERAS: usize = 20;
    let keys: [Key; 5] = Key::new(1).split();
    let camera = Array::from_iter(
        (0..points * views).map(|i| ((i / views + 7 * (i % views)) % CAMERAS) as i32),
    );
    let point = Array::from_iter((0..points * views).map(|i| (i / views) as i32));
    let project = |scene: &Scene| {
        let seen = scene.rotations.take(0, &camera).apply(&scene.points.take(0, &point))
            + scene.translations.take(0, &camera);
        500.0 * seen.slice(s![.., ..2]) / seen.slice(s![.., 2..])
    };
    let truth = Scene {
        rotations: Rotation::from_vector(&(0.5 * keys[0].normal::<f64>([CAMERAS, 3]))),
        translations: keys[1].normal::<f64>([CAMERAS, 3]) + Array::from([0.0, 0.0, 12.0]),
        points: keys[2].normal::<f64>([points, 3]),
    };
    let pixels = jit(project)(&truth) + keys[3].normal::<f64>([points * views, 2]);
    let start = Scene {
        translations: &truth.translations + 0.05 * wave(3 * CAMERAS).reshape([CAMERAS, 3]),
        points: &truth.points + 0.1 * keys[4].normal::<f64>([points, 3]),
        ..truth
    };
    timed(0, || {
        let report = least_squares(|scene| project(scene) - &pixels, &start).unwrap().report;
        assert!(report.converged(), "{report}");
        let rank = 2 * points * views - report.degrees_of_freedom;
        json!({ "iterations": report.iterations, "sigma": report.sigma.item(), "symmetries": 3 * points + 6 * CAMERAS - rank })
    })
}

fn main() {
    let mut names = Vec::from_iter(std::env::args().skip(1).filter(|name| !name.starts_with('-')));
    if names.is_empty() {
        names = ["peaks", "curves", "bundle=100000"].map(String::from).into();
    }
    for name in names {
        let mut result = match name.split_once('=') {
            None if name == "peaks" => peaks(),
            None if name == "curves" => curves(),
            Some(("bundle", sizes)) => {
                let (points, views) = sizes.split_once(',').unwrap_or((sizes, "4"));
                bundle(
                    points.parse().expect("a number of points"),
                    views.parse().expect("a number of views"),
                )
            }
            _ => panic!("there is no workload {name:?}"),
        };
        result["name"] = name.into();
        println!("{result}");
    }
}
