//! A run says that it converged if it is at a minimum, and only then.

use crate::harness::assert_near;
use covector::solve::{
    Adam, Fit, GradientDescent, Lbfgs, LeastSquares, Solution, Stop, least_squares,
};
use covector::types::{LogRatio, Positive};
use covector::{Array, Key, concat, jit, s, stack};

type Surface = fn(&Array, &Array) -> Array;

fn one() -> Array {
    Array::scalar(1.0)
}

fn fit<const N: usize>(f: &dyn Fn(&[Array; N]) -> Array, start: [f64; N]) -> Fit<[Array; N]> {
    least_squares(f, start.map(Array::from)).unwrap()
}

fn lbfgs(loss: &dyn Fn(&Array) -> Array, start: &Array) -> Solution<Array> {
    Lbfgs::new(one()).minimize(loss, start).unwrap()
}

/// A loss of two parameters, beside others that have a plain minimum of 0.
fn padded(surface: Surface) -> impl Fn(&Array) -> Array {
    move |p| surface(&p.slice(s![0]), &p.slice(s![1])) + (p.slice(s![2..]) - 1.0).square().sum()
}

/// Starts for that, with the Hessian formed and not.
fn starts(first: [f64; 2]) -> [Array; 2] {
    [1, 118].map(|rest| concat(0, [Array::from(first), Array::zeros([rest])]))
}

#[test]
fn a_peak_that_flattens_into_a_constant_has_not_converged() {
    let x = Array::linspace(90.0, 110.0, 41);
    let peak = |[height, centre, width]: &[Array; 3]| {
        height * (-0.5 * ((&x - centre) / width).square()).exp()
    };
    let seen = peak(&[5.0, 100.0, 2.0].map(Array::scalar));
    for centre in [70.0, 80.0, 97.0, 120.0] {
        let fit = fit(&|p| peak(p) - &seen, [1.0, centre, 1.0]);
        let is_found = (fit.parameters[1].item() - 100.0).abs() < 1e-6;
        assert_eq!(fit.report.converged(), is_found, "from {centre}: {fit:?}");
    }
}

#[test]
fn a_fit_that_runs_to_infinity_has_not_converged() {
    let residuals: [fn(&Array) -> Array; 4] =
        [|x| (-x).exp(), |x| x.recip() + 1.0, |x| x.tanh() - 2.0, |x| x.sigmoid() - 1.0];
    for (i, residual) in residuals.into_iter().enumerate() {
        let fit = fit(&|[x, y]| stack(0, [residual(x), y - 1.0, y + 1.0]), [1.0, 3.0]);
        assert_eq!(fit.report.stop, Stop::Stalled, "{i}: {fit:?}");
    }
    let together = fit(&|[x, y]| stack(0, [(-x - y).exp(), x - y - 1.0, x - y + 1.0]), [0.0, 3.0]);
    assert_eq!(together.report.stop, Stop::Stalled, "{together:?}");
    // A curve that saturates is straight only in the limit.
    let t = Array::linspace(0.0, 5.0, 30);
    let straight = fit(&|[top, half]| top * &t / (half + &t) - &t, [1.0, 1.0]);
    assert!(!straight.report.converged(), "{straight:?}");
    let step = t.greater(2.0).cast::<f64>();
    let separable = fit(&|[a, b]| (a * &t + b).sigmoid() - &step, [1.0, 0.0]);
    assert!(!separable.report.converged(), "{separable:?}");
}

#[test]
fn a_fit_goes_on_from_a_saddle_among_many_flat_directions() {
    for n in [3, 40] {
        let residuals = |p: &Array| {
            let product = p.slice(s![..1]) * p.slice(s![1..2]) - 1.0;
            concat(0, [product, p.slice_axis(0, 2..n - 1).square() + 0.5, p.slice(s![-1..]) - 1.0])
        };
        let fit = least_squares(residuals, Array::zeros([n])).unwrap();
        let product = fit.parameters.to_vec()[..2].iter().product::<f64>();
        assert!(fit.report.converged() && (product - 1.0).abs() < 1e-6, "{fit:?}");
    }
}

#[test]
fn a_fit_leaves_a_plateau_or_says_that_it_is_on_one() {
    let t = Array::linspace(1.0, 6.0, 30);
    let rise = |[top, rate]: &[Array; 2]| top * (1.0 - (-rate * &t).exp());
    let seen = rise(&[3.0, 0.5].map(Array::scalar));
    let left = fit(&|p| rise(p) - &seen, [1.0, 3000.0]);
    assert!(left.report.converged(), "{left:?}");
    assert_near(&left.parameters.map(|p| p.item()), &[3.0, 0.5], 1e-10, "the curve");
    let falling = fit(&|p| rise(p) - 3.0 - (-&t).exp(), [1.0, 3000.0]);
    assert_eq!(falling.report.stop, Stop::Stalled, "{falling:?}");
}

#[test]
fn a_fit_with_a_flat_minimum_has_converged() {
    let t = Array::linspace(0.0, 5.0, 30);
    let seen = 1e6 * ((-0.7 * &t).exp() + 0.01 * (1.3 * <Array>::arange(30).square() + 0.4).sin());
    let two = |[a, k, b, l]: &[Array; 4]| a * (-k * &t).exp() + b * (-l * &t).exp();
    let penalty = |[x, y]: &[Array; 2]| stack(0, [(1.0 - x).maximum(0.0), y - 1.0, y + 1.0]);
    for report in [
        fit(&|[a, b]| a * b * &t - &seen, [1.0, 1.0]).report,
        fit(&|p| two(p) - 1e6 * (-0.7 * &t).exp(), [1.0, 0.5, 1.0, 1.0]).report,
        fit(&|[a, k, c]| a * (-k * &t).exp() + c - 2.0, [1.0; 3]).report,
        fit(&|[x]| x.powi::<4>() + 1.0, [3.0]).report,
        fit(&penalty, [0.0, 3.0]).report,
    ] {
        assert!(report.converged(), "{report}");
    }
}

#[test]
fn no_step_makes_a_positive_quantity_zero() {
    let start = (Positive::new(&one()), Array::scalar(0.0));
    let residuals = |(p, q): &(Positive, Array)| stack(0, [p.value() + 1.0, q - 2.0, q - 3.0]);
    let fit = least_squares(residuals, &start).unwrap();
    assert!(fit.parameters.0.value().item() > 0.0 && !fit.report.converged(), "{fit:?}");
    assert_near(&[fit.parameters.1.item()], &[2.5], 1e-7, "the other parameter");

    let descent = GradientDescent::new(LogRatio(one())).max_iterations(3);
    let found = descent.minimize(|p: &Positive| p.value().clone(), &start.0, |_| 1e4).unwrap();
    assert!(found.parameters.value().item() > 0.0, "{found:?}");
}

#[test]
fn lbfgs_goes_on_from_a_saddle_of_any_order_and_size() {
    let saddles: [(Surface, f64); 5] = [
        (|x, y| (x * y - 1.0).square(), 0.0),
        (|x, y| x.square() - y.powi::<4>() + y.powi::<6>(), -4.0 / 27.0),
        (|x, y| (x + y).square() - (x - y).powi::<4>() + (x - y).powi::<6>(), -4.0 / 27.0),
        (|x, y| x.powi::<3>() + x.powi::<4>() + y.square(), -27.0 / 256.0),
        // This one rises along every straight line through the origin.
        (|x, y| (y - x.square()) * (y - 2.0 * x.square()) + x.powi::<6>(), -1.0 / 432.0),
    ];
    for (i, (surface, least)) in saddles.into_iter().enumerate() {
        for start in starts([0.0; 2]) {
            let report = lbfgs(&padded(surface), &start).report;
            assert!(report.converged(), "{i}: {report}");
            assert_near(&[report.value.item()], &[least], 1e-12, "the minimum");
        }
    }
}

#[test]
fn a_descent_that_ends_at_a_saddle_has_not_converged() {
    let saddles: [Surface; 2] = [|x, y| (x * y - 1.0).square(), |x, y| x.square() - y.powi::<4>()];
    for (surface, start) in saddles.into_iter().zip(starts([0.0; 2]).into_iter().rev()) {
        let descent = GradientDescent::new(one()).max_iterations(100);
        let adam = Adam::new(one()).max_iterations(400);
        for found in [
            descent.minimize(padded(surface), &start, |_| 0.3),
            adam.minimize(padded(surface), &start, |_| 0.1),
        ] {
            let Solution { parameters, report, .. } = found.unwrap();
            assert!(!report.converged(), "{report}");
            assert_near(&parameters.to_vec()[..3], &[0.0, 0.0, 1.0], 1e-6, "the saddle");
        }
    }
}

#[test]
fn a_minimiser_that_runs_to_infinity_has_not_converged() {
    let slopes: [Surface; 3] = [
        |x, y| (-x).exp() + y.square(),
        |x, y| x.tanh() + y.square(),
        |x, y| (-x - y).exp() + (x - y - 0.3).square() + 1.0,
    ];
    for (i, surface) in slopes.into_iter().enumerate() {
        for start in starts([0.0, 1.0]) {
            let solver = Lbfgs::new(one()).max_iterations(300);
            let report = solver.minimize(padded(surface), &start).unwrap().report;
            assert!(!report.converged(), "{i}: {report}");
        }
    }
}

#[test]
fn a_plateau_beside_a_well_is_no_minimum() {
    let well = padded(|x, y| y.square() - (-(x - 50.0).square()).exp());
    for start in starts([0.0, 1.0]) {
        let report = lbfgs(&well, &start).report;
        assert_eq!(report.converged(), report.value.item() < -0.999, "{report}");
    }
}

#[test]
fn a_minimum_that_is_flat_is_a_success_at_any_size() {
    let minima: [(Surface, &[&str]); 4] = [
        (|x, y| (x - y - 0.3).cosh(), &["parameters[0]", "parameters[1]"]),
        (|x, y| (x.square() + y.square() - 2.0).square(), &["parameters[0]", "parameters[1]"]),
        (|x, _| (x - 1.0).square(), &["parameters[1]"]),
        (|x, y| (2.0 - x).maximum(0.0).square() + y.square(), &[]),
    ];
    for (i, (surface, free)) in minima.into_iter().enumerate() {
        for start in starts([0.3, 0.2]) {
            let report = lbfgs(&padded(surface), &start).report;
            assert!(report.converged() && report.iterations < 100, "{i}: {report}");
            assert!(free.is_empty() || report.undetermined == free, "{i}: {report}");
        }
    }
}

#[test]
fn lbfgs_stops_once_a_long_chain_is_at_rest() {
    for n in [100, 300] {
        let weight = 1.0 / n as f64;
        let hanging = |x: &Array| {
            0.5 * concat(0, [&Array::zeros([1]), x]).diff(0).square().sum() - weight * x.sum()
        };
        let found = lbfgs(&hanging, &Array::zeros([n]));
        assert!(found.report.converged() && found.report.iterations < 10 * n, "{}", found.report);
        let exact = (1.0 - weight * <Array>::arange(n)).cumsum(0);
        assert_near(&found.parameters.to_vec(), &exact.to_vec(), 1e-10, "the chain");

        // With no end held, it may lie anywhere.
        let lengths = Key::new(1).normal::<f64>([n - 1]);
        let loose = |x: &Array| (x.diff(0) * (0.5 * x.diff(0) - &lengths)).sum();
        let found = lbfgs(&loose, &Array::zeros([n]));
        assert!(found.report.converged() && found.report.iterations < 10 * n, "{}", found.report);
        assert_eq!(found.report.undetermined, ["parameters"]);
        assert_near(&found.parameters.diff(0).to_vec(), &lengths.to_vec(), 1e-10, "the springs");
    }
}

#[test]
fn a_soft_direction_is_not_mistaken_for_a_symmetry() {
    let n = 300;
    let hanging = |x: &Array<f32>| {
        0.5 * concat(0, [&Array::zeros([1]), x]).diff(0).square().sum() - x.sum() / n as f64
    };
    let found = Lbfgs::new(Array::<f32>::scalar(1.0)).minimize(hanging, Array::zeros([n])).unwrap();
    // The distance that rounding may excuse in `f32` is 5·10⁻³.
    let end = found.parameters.to_vec()[n - 1];
    assert!(found.report.converged() && (end - 150.5).abs() < 5.3e-3, "{} at {end}", found.report);
}

#[test]
fn a_saddle_is_found_among_curvatures_of_many_sizes() {
    // Conjugate gradients would need far more steps than there are parameters to reach the downward curve.
    let n = 150;
    let axes = Key::new(2).normal::<f64>([n, n]).qr().q().clone();
    let curvatures = concat(0, [Array::from([-3e-7]), Array::linspace(-16.0, 0.0, n - 1).exp()]);
    let loss = |x: &Array| {
        let y = axes.matmul(x);
        0.5 * (&curvatures * y.square()).sum() + 1e-7 * y.slice(s![0]).powi::<4>()
    };
    let report =
        Lbfgs::new(one()).max_iterations(50).minimize(loss, Array::zeros([n])).unwrap().report;
    assert!(!report.converged() || report.value.item() < -5e-8, "{report}");
}

#[test]
fn a_start_on_a_mirror_line_does_not_end_at_a_saddle() {
    let residuals = |[x, y]: &[Array; 2]| stack(0, [x + y - 2.0, (x - y).square() - 1.0, x - y]);
    let start = [0.0; 2].map(Array::scalar);
    let in_lanes = jit(|start: &[Array; 2]| LeastSquares::new().solve(residuals, start))(&start);
    for found in [fit(&residuals, [0.0; 2]).parameters, in_lanes] {
        assert_near(&[residuals(&found).square().sum().item()], &[0.75], 1e-9, "the minimum");
    }
    // One pair among many is at a saddle, and the Jacobian is sparse.
    let depths = <Array>::arange(60).equal(17.0).cast::<f64>();
    let pairs = |[x, y]: &[Array; 2]| stack(0, [x + y - 2.0, (x - y).square() - &depths, x - y]);
    let found = least_squares(pairs, &[Array::zeros([60]), Array::zeros([60])]).unwrap();
    assert!(found.report.is_sparse && found.report.converged(), "{}", found.report);
    assert_near(&[pairs(&found.parameters).square().sum().item()], &[0.75], 1e-9, "pairs");
}

#[test]
fn a_valley_that_the_hessian_has_lost_to_rounding_is_no_minimum() {
    let times = Array::linspace(0.0, 3.0, 12);
    for offset in [1e4, 2.46e6, 1e8, 1.7e9] {
        let loss = |p: &Array| {
            (p.slice(s![0]) + p.slice(s![1]) * (&times + offset) - &times * 2.0).square().sum()
        };
        let Solution { parameters, report, .. } = lbfgs(&loss, &Array::zeros([2]));
        let is_right = (parameters.to_vec()[1] - 2.0).abs() < 1e-4;
        assert!(is_right || !report.converged(), "{offset}: {parameters}, {report}");
    }
    // A decay is a straight line only in the limit.
    let loss = |[a, k, c]: &[Array; 3]| (a * (-&times * k).exp() + c + &times).square().sum();
    let ones = [one(), one(), one()];
    assert!(!Lbfgs::new(&ones).minimize(loss, &ones).unwrap().report.converged());
    // A peak that starts far off flattens into a constant.
    let peak = |[a, centre, width]: &[Array; 3]| a * (-((&times - centre) / width).square()).exp();
    let loss =
        |p: &[Array; 3]| (peak(p) - peak(&[1.0, 1.5, 1.0].map(Array::scalar))).square().sum();
    let report =
        Lbfgs::new(&ones).minimize(loss, [1.0, 30.0, 0.3].map(Array::scalar)).unwrap().report;
    assert!(!report.converged() || report.value.item() < 1e-12, "{report}");
}
