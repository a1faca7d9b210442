//! Fits one pendulum to many simulated experiments, which are shared out among the ranks of an MPI job.
//!
//! ```sh
//! cargo build --release --features mpi --example ensemble
//! mpirun -n 3 target/release/examples/ensemble --json
//! ```
//!
//! An experiment's data depend only on its number, so any number of ranks gives the same fit.

use clap::Parser;
use covector::integrate::rk4;
use covector::solve::LeastSquares;
use covector::units::{constants::STANDARD_GRAVITY, *};
use covector::{Array, HiType, Key, mpi, vmap};
use std::error::Error;

/// How often each experiment measures the angle, and the error of that in radians.
const READINGS: usize = 41;
const NOISE: f64 = 0.01;

/// Fits a pendulum's length and damping to experiments that release it from different angles.
#[derive(Parser)]
struct Options {
    /// The number of experiments, over all ranks
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(i32).range(1..))]
    experiments: i32,
    /// Print the length in m, the friction in 1/s and the drag as JSON
    #[arg(long)]
    json: bool,
}

#[derive(HiType)]
struct Pendulum {
    length: Length,
    /// The damping that grows as the speed, and that which grows as its square.
    friction: Frequency,
    drag: Array,
}

impl Pendulum {
    /// The angle at each reading over four seconds, after a release from rest.
    fn swing(&self, release: &Array) -> Array {
        let motion = |_: &Time, (angle, rate): &(Array, Frequency)| {
            let damping = (&self.friction + &self.drag * rate.abs()) * rate;
            (rate.clone(), -STANDARD_GRAVITY / &self.length * angle.sin() - damping)
        };
        let times = <Array>::linspace(0.0, 4.0, READINGS) * S;
        rk4(motion, &(release.clone(), 0.0 * HERTZ), &times, 5).states.0
    }
}

/// The angle of release in the experiment with this `number`, and the readings.
fn simulate(number: &Array<i32>) -> (Array, Array) {
    let truth = Pendulum { length: 0.8 * M, friction: 0.15 * HERTZ, drag: Array::scalar(0.04) };
    let [angle, noise] = Key::new(1851).fold_in(number).split();
    let release = 0.2 + 1.3 * angle.uniform::<f64>([]);
    let readings = truth.swing(&release) + NOISE * noise.normal::<f64>([READINGS]);
    (release, readings)
}

fn fit(world: &mpi::World, options: &Options) -> Result<(), Box<dyn Error>> {
    let own = (0..options.experiments).skip(world.rank()).step_by(world.size());
    let (releases, readings) = vmap(simulate, &Array::from(Vec::from_iter(own)));

    let residuals = |guess: &Pendulum| vmap(|release| guess.swing(release), &releases) - &readings;
    let start = Pendulum { length: 0.9 * M, friction: 0.3 * HERTZ, drag: Array::scalar(0.0) };
    let solver = LeastSquares::new().across(world);
    let fit = solver.fit_with_sigma(residuals, Array::scalar(NOISE), &start)?;
    if !fit.report.converged() {
        return Err(fit.report.to_string().into());
    }

    let (Pendulum { length, friction, drag }, errors) = (fit.parameters, fit.standard_errors);
    match (world.rank(), options.json) {
        (0, true) => {
            let numbers = [length.value_in(M), friction.value_in(HERTZ), drag].map(|x| x.item());
            println!("{}", serde_json::json!({ "parameters": numbers }));
        }
        (0, false) => {
            let (chi_squared, freedom) = (fit.report.chi_squared, fit.report.degrees_of_freedom);
            let [length, error] = [length, errors.length].map(|x| x.value_in(MM));
            println!("length    {length:.2} mm ± {error:.2} mm");
            println!("friction  {friction:.4} ± {:.4}", errors.friction);
            println!("drag      {drag:.4} ± {:.4}", errors.drag);
            println!("χ² = {chi_squared:.0} on {freedom} degrees of freedom");
        }
        _ => {}
    }
    Ok(())
}

fn main() {
    let options = Options::parse();
    mpi::run(|world| fit(world, &options));
}
