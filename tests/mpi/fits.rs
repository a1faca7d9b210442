//! Fits whose data are spread over the ranks, and the `ensemble` example.

use crate::harness::{Random, assert_near, executable, snapshot};
use crate::launch::{ends, mpirun, passes, text};
use covector::solve::{Fit, Lbfgs, LeastSquares, Robust};
use covector::*;

/// Some of twenty readings of a decay, one of which is far off.
fn residuals(rows: std::ops::Range<usize>) -> impl Fn(&Array) -> Array {
    let times = <Array>::linspace(0.0, 3.0, 20);
    let noise = Random(3).array(&[20], -0.02, 0.02) + <Array>::arange(20).equal(4.0).cast::<f64>();
    let seen = (2.0 * (-0.7 * &times).exp() + noise).slice_axis(0, rows.clone());
    let times = times.slice_axis(0, rows);
    move |x| x.slice(s![0]) * (-x.slice(s![1]) * &times).exp() - &seen
}

/// Rank 1 has none.
fn share(rank: usize) -> std::ops::Range<usize> {
    [0..19, 19..19, 19..20][rank].clone()
}

#[test]
fn a_fit_across_the_ranks_is_that_of_one_process() {
    passes(3, |world| {
        let start = Array::from([1.0, 1.0]);
        let summary = |fit: Fit<Array>| {
            assert!(fit.report.converged(), "{}", fit.report);
            assert_eq!(fit.report.degrees_of_freedom, 18);
            concat(0, [fit.parameters, fit.standard_errors, fit.report.sigma.reshape([1])])
        };
        let settings = [LeastSquares::new, || LeastSquares::new().robust(Robust::Huber, 0.05)];
        for settings in settings {
            let whole = summary(settings().fit(residuals(0..20), &start).unwrap());
            let own = residuals(share(world.rank()));
            let shared = summary(settings().across(world).fit(own, &start).unwrap());
            assert_near(&shared.to_vec(), &whole.to_vec(), 1e-9, "the fit");
            assert_eq!(shared.to_vec(), world.broadcast(&shared, 0).to_vec());
        }
    });
}

/// The first step from 1 overshoots to below zero, where rank 1 alone has no Cholesky factor.
#[test]
fn a_step_that_fails_on_one_rank_is_shortened_on_all() {
    passes(2, |world| {
        let root = |x: &Array| match world.rank() {
            0 => x.abs().sqrt(),
            _ => x.reshape([1, 1]).cholesky().sum(),
        };
        let fit = LeastSquares::new().across(world).fit(|x| root(x) - 0.1, Array::scalar(1.0));
        assert_near(&fit.unwrap().parameters.to_vec(), &[0.01], 1e-12, "the square");
    });
}

#[test]
fn a_minimiser_takes_a_data_parallel_loss() {
    passes(3, |world| {
        let (start, own) = (Array::from([1.0, 1.0]), residuals(share(world.rank())));
        let loss = |x: &Array| world.data_parallel(|x| own(x).square().sum(), x);
        let found = Lbfgs::new(&start).minimize(loss, &start).unwrap();
        assert!(found.report.converged(), "{}", found.report);
        let whole = LeastSquares::new().fit(residuals(0..20), &start).unwrap();
        assert_near(&found.parameters.to_vec(), &whole.parameters.to_vec(), 1e-7, "the minimum");
    });
}

#[test]
fn a_fit_that_cannot_start_on_one_rank_ends_the_job() {
    ends(&["rank 2 failed", "needs each σ to be positive"], |world| {
        let (own, sigma) = (residuals(share(world.rank())), 2.0 - world.rank() as f64);
        let solver = LeastSquares::new().across(world);
        solver.fit_with_sigma(own, Array::scalar(sigma), Array::from([1.0, 1.0]))?;
        Ok(())
    });
    ends(&["needs the same start and the same settings on every rank"], |world| {
        let key = ["decay", "decay", "growth"][world.rank()];
        let start = Tree::from_entries([], [(key, <Array>::ones([2]))])?;
        let own = residuals(share(world.rank()));
        LeastSquares::new().across(world).fit(|x: &Tree| own(&x.get(key).unwrap()), &start)?;
        Ok(())
    });
}

#[test]
fn ensemble_gives_the_same_parameters_on_any_number_of_ranks() {
    let ensemble = executable("--example", "ensemble");
    let run = |ranks, arguments: &[&str]| {
        let output = mpirun(ranks).arg(&ensemble).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", text(&output));
        String::from_utf8(output.stdout).unwrap()
    };
    let parameters = |ranks, more: &[&str]| {
        let json: serde_json::Value =
            serde_json::from_str(&run(ranks, &[&["--json"], more].concat())).unwrap();
        serde_json::from_value::<[f64; 3]>(json["parameters"].clone()).unwrap()
    };
    let agree = |found: [f64; 3], expected: [f64; 3], tolerance| {
        let ratios = [0, 1, 2].map(|i| found[i] / expected[i]);
        assert_near(&ratios, &[1.0; 3], tolerance, &format!("{found:?} over {expected:?}"));
    };
    let alone = parameters(1, &[]);
    agree(alone, [0.8, 0.15, 0.04], 0.05);
    agree(parameters(2, &[]), alone, 1e-9);
    agree(parameters(3, &[]), alone, 1e-9);
    let few = ["--experiments", "2"];
    agree(parameters(3, &few), parameters(1, &few), 1e-9);
    snapshot("example_ensemble", run(2, &[]));
}

#[test]
fn a_fit_that_fails_on_one_rank_fails_on_all_and_leaves_them_in_step() {
    passes(2, |world| {
        let fits = [10.0, 20.0].map(|seen| {
            let sigma = Array::scalar(f64::from(seen > 10.0 || world.rank() == 0));
            let solver = LeastSquares::new().across(world);
            solver.fit_with_sigma(|x: &Array| x - seen, &sigma, Array::scalar(0.0))
        });
        let [first, second] = fits.map(|fit| fit.map(|fit| fit.parameters.item()));
        assert!(first.unwrap_err().to_string().contains("needs each σ to be positive"));
        assert_near(&[second.unwrap()], &[20.0], 1e-12, "the second run");
    });
}
