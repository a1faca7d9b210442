//! Fits whose Jacobians are sparse give what the dense method does.

use crate::harness::{Random, assert_near, numbers, on_every_device};
use covector::Sliding;
use covector::solve::{Fit, LeastSquares, Robust, Stop, least_squares};
use covector::types::{Pose2, Rotation2, Twist};
use covector::units::*;
use covector::{
    Arrange, Array, HiType, concat, cond, fold, grad, s, scan, scan_map, vmap, while_loop,
};

type Residuals<'a> = &'a dyn Fn(&Array) -> Array;

/// The same residuals, each of which seems to depend on every parameter.
fn seemingly_dense(residuals: Residuals, x: &Array) -> Array {
    residuals(x) + 1e-300 * x.sum()
}

#[track_caller]
fn assert_same(sparse: &Fit<Array>, dense: &Fit<Array>, what: &str) {
    assert!(sparse.report.is_sparse && !dense.report.is_sparse, "{what}: {:?}", sparse.report);
    assert!(sparse.report.converged() && dense.report.converged(), "{what}: {}", sparse.report);
    assert_eq!(sparse.report.degrees_of_freedom, dense.report.degrees_of_freedom, "{what}");
    assert_near(&numbers(&sparse.parameters), &numbers(&dense.parameters), 1e-9, what);
    assert_near(&numbers(&sparse.standard_errors), &numbers(&dense.standard_errors), 1e-7, what);
}

fn indices(random: &mut Random, count: usize, below: usize) -> Array<i32> {
    Array::from_iter((0..count).map(|_| random.below(below) as i32))
}

#[test]
fn random_graphs_agree_with_the_dense_method() {
    for seed in 0..6 {
        let random = &mut Random(seed);
        let (nodes, width) = (50 + random.below(20), 1 + random.below(3));
        let [from, to] = [(); 2].map(|()| indices(random, 3 * nodes, nodes));
        let (seen, prior) = (
            random.array(&[3 * nodes, width], -0.5, 0.5),
            random.array(&[nodes, width], -1.0, 1.0),
        );
        let residuals = |x: &Array| {
            // One parameter is shared by all the edges.
            let gain = 1.0 + 0.1 * x.slice(s![0, 0]);
            let edges = gain * (x.take(0, &to) - 0.5 * x.take(0, &from).flip(1)).sin() - &seen;
            concat(0, [edges, x - &prior])
        };
        let solver = || match seed % 3 {
            0 => LeastSquares::new(),
            1 => LeastSquares::new()
                .robust(Robust::SoftL1, 0.5)
                .fix(|x: &Array| x.slice(s![5..9, 0])),
            _ => LeastSquares::new().bounds(|x: &Array| x.slice(s![1..]), -0.2, 0.3),
        };
        let start = Array::zeros([nodes, width]);
        let sparse = solver().fit(residuals, &start).unwrap();
        let dense = solver().fit(|x| seemingly_dense(&residuals, x), &start).unwrap();
        assert_same(&sparse, &dense, &format!("seed {seed}"));
        assert_eq!(sparse.report.at_bounds, dense.report.at_bounds);
        assert_near(
            &numbers(&sparse.covariance()),
            &numbers(&dense.covariance()),
            1e-8,
            "the covariance",
        );
        let part = sparse.covariance_of(|x| x.index_axis(0, 7));
        assert_near(
            &numbers(&part),
            &numbers(&dense.covariance().slice(s![7, .., 7, ..])),
            1e-8,
            "its part",
        );
    }
}

#[test]
fn the_pattern_is_followed_through_every_kind_of_step() {
    let random = &mut Random(7);
    let (seen, order) = (random.array(&[64], 0.5, 1.5), indices(random, 64, 64));
    let design = Array::eye(64).take(0, &order) + Array::eye(64);
    let rows = |x: &Array| x.reshape([16, 4]);
    let cases: [(&str, Residuals); 12] = [
        ("stencil", &|x| x.diff(0).diff(0)),
        ("convolution", &|x| x.convolve(&Array::from([1.0, -2.0, 0.5]), &Sliding::valid())),
        ("design matrix", &|x| design.matmul(x.tanh())),
        ("mask", &|x| (&design * x).sum_axis(1)),
        ("scatter", &|x| <Array>::zeros([64]).scatter_add(0, &order, x.square())),
        ("short sums", &|x| rows(x).cumsum(1).sin()),
        ("norms", &|x| rows(x).norm_axis(1)),
        ("previous element", &|x| {
            scan_map(|last: &Array, x: &Array| (x.clone(), x * last), Array::scalar(1.0), x).1
        }),
        ("time steps", &|x| fold(|y: &Array, h: &Array| y - h * y * x, x, &Array::from([0.1; 30]))),
        ("solves", &|x| {
            vmap(|x| (x.reshape([2, 2]) + 4.0 * Array::eye(2)).solve(&Array::ones([2])), &rows(x))
        }),
        ("loops of each row", &|x| {
            vmap(|x| while_loop(|y: &Array| y.less(20.0), |y| 2.0 * y, &(0.01 * x + 1.0)), x)
        }),
        ("branches", &|x| cond(&x.sum().greater(0.0), || 0.1 * x * x.flip(0), || x.clone())),
    ];
    for (name, part) in cases {
        let residuals = |x: &Array| concat(0, [0.3 * part(x).flatten(), x - &seen]);
        let dense = least_squares(|x| seemingly_dense(&residuals, x), &seen).unwrap();
        assert_same(&least_squares(residuals, &seen).unwrap(), &dense, name);
    }
}

#[test]
fn a_slope_that_is_zero_at_the_start_is_in_the_pattern() {
    let residuals = |x: &Array| concat(0, [x.slice(s![1..]) * x.slice(s![..-1]) - 0.5, x - 1.0]);
    let start = Array::zeros([60]);
    let dense = least_squares(|x| seemingly_dense(&residuals, x), &start).unwrap();
    on_every_device(|| {
        assert_same(&least_squares(residuals, &start).unwrap(), &dense, "the chain")
    });
}

#[test]
fn a_large_graph_that_floats_names_what_is_free_and_keeps_the_other_errors() {
    const NODES: usize = 1500;
    let random = &mut Random(3);
    let from = Array::from_iter((0..3 * NODES).map(|i| (i % NODES) as i32));
    let to = Array::from_iter((0..3 * NODES).map(|i| ((i + 1 + 5 * (i / NODES)) % NODES) as i32));
    let (load, seen) =
        (random.array(&[3 * NODES], -1.0, 1.0), random.array(&[3 * NODES], -1.0, 1.0));
    let residuals =
        |[x, gain, _]: &[Array; 3]| x.take(0, &to) - x.take(0, &from) + gain * &load - &seen;
    let start = [Array::zeros([NODES]), Array::scalar(0.0), Array::scalar(1.0)];
    let floating = least_squares(residuals, &start).unwrap();
    let held = LeastSquares::new()
        .fix(|[x, _, unused]: &[Array; 3]| (x.slice(s![0]), unused.clone()))
        .fit(residuals, &start)
        .unwrap();
    assert!(floating.report.converged() && floating.report.is_sparse, "{:?}", floating.report);
    assert_eq!(floating.report.undetermined, ["parameters[0]", "parameters[2]"]);
    assert_eq!(
        (floating.report.degrees_of_freedom, held.report.degrees_of_freedom),
        (2 * NODES, 2 * NODES)
    );
    let gain = |fit: &Fit<[Array; 3]>| {
        [
            fit.parameters[1].item(),
            fit.standard_errors[1].item(),
            fit.covariance_of(|p| p[1].clone()).item(),
        ]
    };
    assert_near(&gain(&floating), &gain(&held), 1e-9, "the gain, its error and its variance");
}

#[test]
fn an_ill_conditioned_fit_keeps_its_digits() {
    // The times are far from zero, so the offsets and the slope are hard to tell apart.
    let (group, times) = (
        Array::from_iter((0..300).map(|i| i / 5)),
        Array::from_iter((0..300).map(|i| f64::from(i % 5))),
    );
    let seen = Random(1).array(&[300], -1.0, 1.0);
    let fit = |origin: f64| {
        let residuals = |[offsets, slope]: &[Array; 2]| {
            offsets.take(0, &group) + slope * (&times + origin) - &seen
        };
        let fit = least_squares(residuals, &[Array::zeros([60]), Array::scalar(0.0)]).unwrap();
        assert!(fit.report.converged(), "{}", fit.report);
        [fit.parameters[1].item(), fit.standard_errors[1].item()]
    };
    assert_near(&fit(1e7), &fit(0.0), 1e-8, "the slope and its error");
}

#[test]
fn a_large_fit_that_runs_to_infinity_has_not_converged() {
    let (t, seen) = (Array::linspace(0.0, 5.0, 30), Random(1).array(&[2, 1500], -1.0, 1.0));
    type Misfit<'a> = &'a dyn Fn(&Array, &Array) -> Array;
    let runs: [Misfit; 2] = [&|top, half| top * &t / (half + &t) - &t, &|top, rate| {
        top * (1.0 - (-rate * (&t + 1.0)).exp()) - 1.0 - (-&t).exp()
    }];
    for run in runs {
        let residuals = |[x, a, b]: &[Array; 3]| (x - &seen, run(a, b));
        let start = [Array::zeros([1500]), Array::scalar(1.0), Array::scalar(1.0)];
        let fit = LeastSquares::new().max_iterations(300).fit(residuals, &start).unwrap();
        assert!(
            fit.report.is_sparse && fit.report.stop != Stop::Converged,
            "{:?} at {}",
            fit.report,
            fit.parameters[2]
        );
    }
}

#[test]
fn a_graph_of_poses_closes_its_loops() {
    const POSES: usize = 200;
    let random = &mut Random(5);
    let legs = Pose2::new(
        Rotation2::from_angle(&random.array(&[POSES], -0.5, 0.6)),
        random.array(&[POSES, 2], 0.0, 1.0) * M,
    );
    let truth = scan(|pose, leg| pose * leg, Pose2::identity(), &legs);
    let from = concat(0, [Array::from_iter(1..POSES as i32), indices(random, 50, POSES)]);
    let to = concat(0, [Array::from_iter(0..POSES as i32 - 1), indices(random, 50, POSES)]);
    let between = |poses: &Pose2| poses.take(0, &from).inverse() * poses.take(0, &to);
    let measured = between(&truth);
    let mask = <Array>::arange(POSES).minimum(1.0);
    let drift = Twist {
        rotation: random.array(&[POSES], -0.1, 0.1) * &mask,
        translation: random.array(&[POSES, 2], -1.0, 1.0) * mask.insert_axis(1) * M,
    };
    let sigma = Twist { rotation: 1.0 * DEG, translation: 1.0 * CM };
    let solver = LeastSquares::new().fix(|poses: &Pose2| poses.index_axis(0, 0));
    let fit = solver
        .fit_with_sigma(|poses| measured.local(&between(poses)), &sigma, truth.retract(&drift))
        .unwrap();
    assert!(
        fit.report.converged() && fit.report.is_sparse && fit.report.iterations < 20,
        "{:?}",
        fit.report
    );
    assert_near(
        &numbers(fit.parameters.translation()),
        &numbers(truth.translation()),
        1e-11,
        "the path",
    );
}

#[test]
fn a_large_fit_has_derivatives() {
    let (seen, weights) = (Random(2).array(&[600], 0.5, 1.5), Random(3).array(&[600], -1.0, 1.0));
    let smoothed = |stiffness: &Array| {
        let residuals = |x: &Array| (stiffness * x.square().diff(0), x - &seen);
        let solver = LeastSquares::new().at_most(|x: &Array| x.clone(), 1.2);
        (solver.solve(residuals, Array::ones([600])) * &weights).sum()
    };
    let at = |stiffness: f64| smoothed(&Array::scalar(stiffness)).item();
    assert_near(
        &[grad(smoothed, Array::scalar(0.7)).item()],
        &[(at(0.700_001) - at(0.699_999)) / 2e-6],
        1e-7,
        "the slope",
    );
}

#[test]
fn a_few_rows_may_depend_on_everything() {
    const NODES: usize = 1200;
    let random = &mut Random(8);
    let from = Array::from_iter((0..2 * NODES).map(|i| (i % NODES) as i32));
    let to = Array::from_iter((0..2 * NODES).map(|i| ((i + 1 + 36 * (i / NODES)) % NODES) as i32));
    let seen = random.array(&[2 * NODES], -1.0, 1.0);
    let edges = |x: &Array| x.take(0, &to) - x.take(0, &from) - &seen;
    let (start, one) = (Array::zeros([NODES]), Array::scalar(1.0));
    let centred = |x: &Array| (edges(x), 10.0 * (x.mean() + x.mean().powi::<3>() - 2.0));
    let centred =
        LeastSquares::new().fit_with_sigma(centred, &(one.clone(), one.clone()), &start).unwrap();
    let pinned = LeastSquares::new()
        .fix(|x: &Array| x.slice(s![0]))
        .fit_with_sigma(edges, &one, &start)
        .unwrap();
    assert!(centred.report.converged() && centred.report.is_sparse, "{:?}", centred.report);
    assert_eq!(
        (centred.report.degrees_of_freedom, centred.report.undetermined.len()),
        (NODES + 1, 0)
    );
    let expected = &pinned.parameters - pinned.parameters.mean() + 1.0;
    assert_near(&numbers(&centred.parameters), &numbers(&expected), 1e-10, "the nodes");
    // The mean has the error 1/40, and is independent of the differences.
    let variance = pinned.covariance_of(|x| x.slice(s![5]) - x.mean()).item() + 1.0 / 1600.0;
    assert_near(
        &[centred.standard_errors.to_vec()[5]],
        &[variance.sqrt()],
        1e-5,
        "a standard error",
    );
}

#[test]
fn thousands_of_symmetries_are_counted_exactly() {
    let (n, random) = (4000, &mut Random(3));
    let [seen, weights] = [(); 2].map(|()| random.array(&[3, n], -1.0, 1.0));
    let mixture = random.array(&[n, 2], -1.0, 1.0);
    let residuals = |x: &Array| (x * &mixture).sum_axis(1) * &weights - &seen;
    let report = least_squares(residuals, Array::ones([n, 2])).unwrap().report;
    assert!(report.converged(), "{report}");
    assert_eq!(report.degrees_of_freedom, 2 * n);
}

#[test]
fn differences_are_determined_where_the_whole_can_drift() {
    for n in [3, 200] {
        let rises = |x: &Array| x.diff(0) - 1.0;
        let fit = LeastSquares::new()
            .fit_with_sigma(rises, Array::scalar(0.5), Array::zeros([n]))
            .unwrap();
        assert_eq!(fit.report.is_sparse, n > 3);
        let ends = |x: &Array| [x.slice(s![2]) - x.slice(s![0]), x.slice(s![2]) + x.slice(s![0])];
        let [difference, sum] = fit.covariance_of(ends).deviations().map(|x| x.item());
        assert_near(&[difference], &[0.5_f64.sqrt()], 1e-6, "over two steps");
        assert_eq!(sum, f64::INFINITY);
    }
}

#[test]
fn directions_too_soft_for_the_normal_equations_are_fitted() {
    let places = Array::linspace(0.0, 1.0, 2000);
    let seen = Random(1).array(&[2000], -1.0, 1.0) + 10.0 * places.square();
    let residuals = |x: &Array| concat(0, [x - &seen, x.diff(0).diff(0) * 1e8]);
    let fit = least_squares(residuals, Array::zeros([2000])).unwrap();
    // So stiff a curve is a straight line.
    let basis = covector::stack(1, [Array::ones([2000]), places]);
    assert!(fit.report.converged() && fit.report.is_sparse, "{}", fit.report);
    assert_near(
        &numbers(&fit.parameters),
        &numbers(&basis.matmul(basis.lstsq(&seen))),
        1e-3,
        "the line",
    );
}
