//! A robot drives round a banked loop. Its odometry drifts, until it recognises where it started.
//!
//! Each measurement is the motion from one pose to another. The fit finds the poses that agree best
//! with all of them, moving each by twists, so that none ever stops being a rigid motion.

use covector::solve::LeastSquares;
use covector::types::{Pose, Twist};
use covector::units::*;
use covector::{Array, HiType, Key, Result, scan, scan_map};

const LEGS: usize = 24;

/// The true motion along each leg, and that motion as the wheels and gyroscopes report it.
fn drive(sigma: &Twist) -> (Pose, Pose) {
    let turn = std::f64::consts::TAU / LEGS as f64;
    let leg = Twist {
        rotation: (turn * Array::from([0.0, 0.28, 0.96])).broadcast([LEGS, 3]),
        translation: (Array::from([2.5, 0.0, 0.0]) * M).broadcast([LEGS, 3]),
    };
    let [turning, moving] = Key::new(1).split().map(|key| key.normal::<f64>([LEGS, 3]));
    let noise =
        Twist { rotation: &sigma.rotation * turning, translation: &sigma.translation * moving };
    let truth = Pose::from_twist(&leg);
    (truth.clone(), truth.retract(&noise))
}

/// The pose after each of the `motions`, from the origin.
fn follow(motions: &Pose) -> Pose {
    scan(|pose, motion| pose * motion, &Pose::identity(), motions)
}

/// The inverse of `follow`, and the last pose.
fn legs(path: &Pose) -> (Pose, Pose) {
    let (end, legs) =
        scan_map(|from, to| (to.clone(), from.inverse() * to), &Pose::identity(), path);
    (legs, end)
}

fn main() -> Result<()> {
    let sigma = Twist { rotation: 1.0 * DEG, translation: 5.0 * CM };
    let (truth, odometry) = drive(&sigma);
    let (truth, guess) = (follow(&truth), follow(&odometry));

    let residuals = |path: &Pose| {
        let (legs, end) = legs(path);
        // The loop closure: the last pose is seen to be the first.
        (odometry.local(&legs), end.to_twist())
    };
    let closure_sigma = Twist { rotation: 0.1 * DEG, translation: 1.0 * CM };
    let fit = LeastSquares::new().tolerance(1e-10).fit_with_sigma(
        residuals,
        &(sigma, closure_sigma),
        &guess,
    )?;

    for (name, path) in [("odometry alone", &guess), ("with the loop closed", &fit.parameters)] {
        let misses = (path.translation() - truth.translation()).norm_axis(1);
        let turns = truth.rotation().local(path.rotation()).0.norm_axis(1);
        let (gap, mean) = (misses.index_axis(0, LEGS - 1), misses.mean());
        println!(
            "{name}: ends {gap:.3} off; on average {mean:.2} and {:.1}",
            turns.mean().display_in(DEG)
        );
    }
    println!("{:?} after {} iterations", fit.report.stop, fit.report.iterations);
    Ok(())
}
