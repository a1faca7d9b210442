//! A robot's odometry drifts, until it recognises places where it has been.
//!
//! Each edge of the graph measures the motion from one pose to another. The fit finds the poses that agree best
//! with all of them, moving each by twists, so that none ever stops being a rigid motion. Nothing tells it that
//! an edge meets only two poses: it reads that from the program.

#[path = "pose_graph/g2o.rs"]
mod g2o;

use clap::Parser;
use covector::solve::{FitReport, LeastSquares, NoiseModel};
use covector::types::{Pose, Pose2, Rotation, Rotation2, Twist};
use covector::units::*;
use covector::{Arrange, Array, HiType, Key, concat, jit, s, scan};
use g2o::Graph;
use std::{error::Error, path::PathBuf, process::ExitCode, time::Instant};

/// Optimises a pose graph.
#[derive(Parser)]
struct Options {
    /// A planar or a spatial graph in g2o's format. Without one, a robot drives round a banked loop
    file: Option<PathBuf>,
    /// Print one line with the cost, the iterations and the seconds
    #[arg(long)]
    json: bool,
    /// Draw the path from above, before and after, as PNG or SVG
    #[cfg(feature = "plot")]
    #[arg(long)]
    plot: Option<PathBuf>,
}

/// What planar and spatial poses have in common.
trait Motion: HiType<Tangent = Twist> + Arrange {
    /// The shapes of one twist's translation and rotation.
    const SHAPES: [&[usize]; 2];
    fn from_rows(rows: &Array) -> Self;
    fn seen_from(&self, origin: &Self) -> Self;
    fn position(&self) -> Length;
}

impl Motion for Pose2 {
    const SHAPES: [&[usize]; 2] = [&[2], &[]];

    fn from_rows(rows: &Array) -> Self {
        Self::new(Rotation2::from_angle(&rows.slice(s![.., 2])), rows.slice(s![.., ..2]) * M)
    }

    fn seen_from(&self, origin: &Self) -> Self {
        origin.inverse() * self
    }

    fn position(&self) -> Length {
        self.translation().clone()
    }
}

impl Motion for Pose {
    const SHAPES: [&[usize]; 2] = [&[3], &[3]];

    fn from_rows(rows: &Array) -> Self {
        let quaternion = concat(1, [rows.slice(s![.., 6..]), rows.slice(s![.., 3..6])]);
        Self::new(Rotation::from_quaternion(&quaternion), rows.slice(s![.., ..3]) * M)
    }

    fn seen_from(&self, origin: &Self) -> Self {
        origin.inverse() * self
    }

    fn position(&self) -> Length {
        self.translation().clone()
    }
}

/// The best positions, their standard errors along each pose's own axes, and how the fit went.
fn optimise<P: Motion>(graph: &Graph) -> covector::Result<(Length, Length, FitReport)> {
    let poses = jit(P::from_rows);
    let (guess, measured) = covector::checked(|| (poses(&graph.poses), poses(&graph.motions)))?;
    let residuals = |poses: &P| {
        let error =
            measured.local(&poses.take(0, &graph.to).seen_from(&poses.take(0, &graph.from)));
        (error.translation, error.rotation)
    };
    let units = (Array::ones(P::SHAPES[0]) * M, Array::ones(P::SHAPES[1]));
    let noise = NoiseModel::from_information_matrix(&graph.information, &units);
    let solver = LeastSquares::new().tolerance(1e-5).fix(|poses: &P| poses.take(0, &graph.fixed));
    let fit = solver.fit_with_noise(residuals, &noise, &guess)?;
    Ok((fit.parameters.position(), fit.standard_errors.translation, fit.report))
}

/// Three laps of a banked loop, on which each pose is also seen from the one a lap before.
fn banked_loop() -> Graph {
    const LAP: usize = 24;
    const LEGS: usize = 3 * LAP;
    let leg = Twist {
        rotation: (std::f64::consts::TAU / LAP as f64 * Array::from([0.0, 0.28, 0.96]))
            .broadcast([LEGS, 3]),
        translation: (Array::from([2.5, 0.0, 0.0]) * M).broadcast([LEGS, 3]),
    };
    let follow = |motions: &Pose| {
        let path = scan(|pose, motion| pose * motion, Pose::identity(), motions);
        Pose::concat(0, [&Pose::stack(0, [&Pose::identity()]), &path])
    };
    let ends = |ranges: [std::ops::Range<usize>; 2]| {
        Array::from_iter(ranges.into_iter().flatten().map(|i| i as i32))
    };
    let (from, to) = (ends([0..LEGS, 0..LEGS + 1 - LAP]), ends([1..LEGS + 1, LAP..LEGS + 1]));

    let (truth, sigma) =
        (follow(&Pose::from_twist(&leg)), Twist { rotation: 1.0 * DEG, translation: 5.0 * CM });
    let [turning, moving] = Key::new(1).split().map(|key| key.normal::<f64>([to.len(), 3]));
    let noise =
        Twist { rotation: &sigma.rotation * turning, translation: &sigma.translation * moving };
    let measured = truth.take(0, &to).seen_from(&truth.take(0, &from)).retract(&noise);

    let rows = |poses: &Pose| {
        let quaternion = poses.rotation().quaternion();
        concat(
            1,
            [
                poses.translation().value_in(M),
                quaternion.slice(s![.., 1..]),
                quaternion.slice(s![.., ..1]),
            ],
        )
    };
    let deviations =
        concat(0, [sigma.translation.value_in(M).broadcast([3]), sigma.rotation.broadcast([3])]);
    let (poses, information) =
        (rows(&follow(&measured.slice_axis(0, ..LEGS))), Array::eye(6) / deviations.square());
    Graph {
        is_spatial: true,
        poses,
        fixed: Array::from([0]),
        from,
        to,
        motions: rows(&measured),
        information,
    }
}

fn run(options: &Options) -> Result<(), Box<dyn Error>> {
    let graph = options.file.as_deref().map_or_else(|| Ok(banked_loop()), Graph::read)?;
    let begun = Instant::now();
    let (positions, errors, report) =
        if graph.is_spatial { optimise::<Pose>(&graph)? } else { optimise::<Pose2>(&graph)? };
    let seconds = begun.elapsed().as_secs_f64();
    if !report.converged() {
        return Err(format!("the fit {report}").into());
    }
    let cost = report.chi_squared / 2.0;
    if options.json {
        println!(
            "{}",
            serde_json::json!({ "cost": cost, "iterations": report.iterations, "seconds": seconds })
        );
    } else {
        let (count, history) = (graph.poses.shape()[0], report.history.to_vec());
        let first = cost * (history[0] / history[report.iterations]).powi(2);
        println!(
            "{count} poses and {} edges: the cost falls from {first:.3} to {cost:.3}",
            graph.to.len()
        );
        println!("{report:.1}");
        let [position, error] = [&positions, &errors].map(|rows| rows.index_axis(0, count - 1));
        println!("the last pose is at {position:.2}, to within {error:.2} along its own axes");
    }
    #[cfg(feature = "plot")]
    if let Some(path) = &options.plot {
        let panel = |title: &str, positions: &Length| {
            let [x, y] = [0, 1].map(|axis| positions.index_axis(1, axis));
            covector::plot::Plot::new(("x", M), ("y", M))
                .title(title)
                .equal_scales()
                .line("", &x, &y)
        };
        panel("as measured", &(&graph.poses * M))
            .beside(panel("optimised", &positions))
            .save(path)?;
    }
    Ok(())
}

fn main() -> ExitCode {
    run(&Options::parse()).map_or_else(
        |error| {
            eprintln!("pose_graph: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
