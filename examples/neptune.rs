//! Finds Neptune from the way that it disturbs Jupiter, Saturn and Uranus.
//!
//! The fit differentiates the integrator in `neptune/orbits.rs`.

#[path = "neptune/orbits.rs"]
mod orbits;
#[cfg(feature = "plot")]
#[path = "neptune/picture.rs"]
mod picture;
#[path = "neptune/report.rs"]
mod report;
#[path = "neptune/table.rs"]
mod table;

use clap::Parser;
use covector::solve::{Fit, LeastSquares, least_squares};
use covector::units::{constants::G, *};
use covector::{Device, HiType, Linear, checked, jacfwd, jit, measure, s, stack};
use orbits::{Body, Quadrupole, System};
use report::Discovery;
use std::{error::Error, path::PathBuf, process::ExitCode};
use table::Table;

/// The tilt of the ecliptic to the equator, in degrees.
const OBLIQUITY: f64 = 23.4393;

impl System {
    /// How far the listed planets are from where the table has them.
    fn residuals(&self, table: &Table) -> Vec<Length> {
        let orbits = self.orbits(table.epochs, &table.interval);
        orbits.iter().zip(&table.positions).map(|(model, seen)| model - seen).collect()
    }

    /// Adds a planet on a circular orbit in the ecliptic, at the distance that Bode's rule gives.
    fn with_newcomer(&self, mass: &Mass, longitude: &Angle) -> Self {
        let (radius, obliquity) = (38.8 * AU, OBLIQUITY * DEG);
        let direction = |angle: &Angle| {
            stack(0, [angle.cos(), angle.sin() * obliquity.cos(), angle.sin() * obliquity.sin()])
        };
        let newcomer = Body {
            mass: mass.clone(),
            position: &radius * direction(longitude),
            velocity: (G * &self.sun / &radius).sqrt() * direction(&(longitude + 90.0 * DEG)),
        };
        Self { planets: [&self.planets[..], &[newcomer]].concat(), ..self.clone() }
    }
}

/// Rough masses, and the velocities of circular orbits through the table's first two epochs.
fn first_guess(table: &Table) -> System {
    let sun = 2e30 * KG;
    let planet = |(seen, mass): (&Length, Mass)| {
        let (position, next) = (seen.slice(s![0]), seen.slice(s![1]));
        let frequency: Frequency = (G * &sun / position.norm().powi::<3>()).sqrt();
        let arc = &frequency * &table.interval;
        Body { mass, velocity: frequency * (next - &position * arc.cos()) / arc.sin(), position }
    };
    let planets =
        table.positions.iter().zip([1e27 * KG, 1e27 * KG, 1e26 * KG]).map(planet).collect();
    System { sun, quadrupole: Quadrupole::zeros([]), planets }
}

/// Fits every mass, position and velocity.
fn fit(start: &System, table: &Table) -> covector::Result<Fit<System, Metre>> {
    let solver =
        LeastSquares::new().tolerance(1e-8).max_iterations(200).on_iteration(report::progress);
    solver.fit(|system| system.residuals(table), start)
}

/// Tries the newcomer at 24 longitudes. With its orbit fixed, the rest is a linear fit.
///
/// Returns those that give it a positive mass, the best first.
fn candidates(known: &System, table: &Table) -> covector::Result<Vec<(Angle, System)>> {
    let start = (known.clone(), 1e20 * KG);
    let linear_model = jit(|longitude: &Angle| {
        let residuals =
            |(known, mass): &(System, Mass)| known.with_newcomer(mass, longitude).residuals(table);
        (residuals(&start), jacfwd(residuals, &start))
    });
    let mut found = Vec::new();
    for longitude in (0..24).map(|sector| f64::from(sector) * 15.0 * DEG) {
        let (residuals, jacobian) = linear_model(&longitude);
        let fit = least_squares(|step| residuals.add(&jacobian.apply(step)), start.zero_tangent())?;
        let (known, mass) = start.retract(&fit.parameters);
        if mass.greater(0.0 * KG).item() {
            let system = known.with_newcomer(&mass, &longitude);
            found.push((fit.report.rms.value_in(KM).item(), system, longitude));
        }
    }
    found.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(found.into_iter().map(|(_, system, longitude)| (longitude, system)).collect())
}

fn discover(table: &Table, epoch: &Time) -> Result<Discovery, Box<dyn Error>> {
    eprintln!("Fitting the Sun, Jupiter, Saturn and Uranus");
    let known = fit(&first_guess(table), table)?;
    report::outcome(&known.report);

    eprintln!("Trying a fourth planet all round the ecliptic");
    for (longitude, start) in candidates(&known.parameters, table)?.iter().take(3) {
        eprintln!("Fitting all five bodies, from a longitude of {:.0}", longitude.display_in(DEG));
        let Fit { parameters: system, report, .. } = fit(start, table)?;
        report::outcome(&report);
        let mass = system.planets[3].mass.clone();
        let explains_most = report.rms.less(0.1 * &known.report.rms);
        if report.converged() && (explains_most & mass.greater(0.0 * KG)).item() {
            let position = system.orbits(2, &(epoch - &table.start))[3].slice(s![1]);
            let (rms, without, rms_without) = (report.rms, known.parameters, known.report.rms);
            return Ok(Discovery { position, mass, system, rms, without, rms_without });
        }
    }
    Err("no fourth planet explains these positions".into())
}

/// Finds Neptune from the positions of Jupiter, Saturn and Uranus.
#[derive(Parser)]
struct Options {
    /// A table with the columns `body`, `epoch [yr]`, `x [km]`, `y [km]` and `z [km]`
    /// [default: the years 1800 to 1846]
    csv: Option<PathBuf>,
    /// The year for which to give the position
    #[arg(long, value_name = "YEAR", default_value_t = 1846.73, value_parser = table::parse_year)]
    epoch: f64,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Draw the orbits and Uranus's residuals, as PNG or SVG
    #[cfg(feature = "plot")]
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

fn run(options: &Options) -> Result<(), Box<dyn Error>> {
    let mut device = Device::current()?;
    device.open()?;
    let table = options.csv.as_deref().map_or_else(Table::bundled, Table::read)?;
    let epoch = options.epoch * YEAR;
    let (discovery, usage) = measure(|| discover(&table, &epoch));
    let discovery = discovery?;
    if device == Device::Auto {
        device = if usage.dispatches > 0 { Device::Vulkan(0) } else { Device::Cpu };
    }
    match options.json {
        true => println!("{}", discovery.to_json(&device.open()?, usage.dispatches)),
        false => print!("{}", discovery.describe(&epoch)),
    }
    #[cfg(feature = "plot")]
    if let Some(path) = &options.plot {
        picture::draw(&discovery, &table).save(path)?;
    }
    Ok(())
}

fn main() -> ExitCode {
    let options = Options::parse();
    match checked(|| run(&options)).unwrap_or_else(|error| Err(error.into())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
