//! Finds Neptune from the way that it disturbs Jupiter, Saturn and Uranus.
//!
//! The only physics here is Newton's potential energy. Forces are its gradient, orbits are a loop
//! over those, and the fit differentiates the loop. The compiler checks every unit on the way.

#[path = "neptune/report.rs"]
mod report;
#[path = "neptune/table.rs"]
mod table;

use clap::Parser;
use covector::solve::{Fit, LeastSquares, least_squares};
use covector::units::{constants::G, *};
use covector::{Array, Device, HiType, Linear, Rate};
use covector::{checked, grad, iterate, jacfwd, jit, measure, s, stack};
use report::Discovery;
use std::{error::Error, path::PathBuf, process::ExitCode};
use table::Table;

const STEPS_PER_YEAR: f64 = 20.0;

/// A point mass.
#[derive(HiType, Clone)]
struct Body {
    mass: Mass,
    position: Length,
    velocity: Velocity,
}

/// The Sun, which includes the inner planets, and the outer planets around it.
#[derive(HiType, Clone)]
struct System {
    sun: Mass,
    /// From afar the inner planets are a ring, which pulls a little harder than a point would.
    quadrupole: Quadrupole,
    planets: Vec<Body>,
}

type Quadrupole = Array<f64, Si<Kilograms<1>, Metres<2>>>;

/// Where the bodies are, and how they move.
#[derive(HiType)]
struct Motion {
    positions: Vec<Length>,
    velocities: Vec<Velocity>,
}

/// Body 0 is the Sun.
fn potential(masses: &[Mass], quadrupole: &Quadrupole, positions: &[Length]) -> Energy {
    let energy = |(i, j): (usize, usize)| {
        let distance = (&positions[i] - &positions[j]).norm();
        let ring = if j == 0 { quadrupole / distance.square() } else { 0.0 * KG };
        -G * &masses[i] * (&masses[j] + ring) / distance
    };
    (0..masses.len()).flat_map(|i| (0..i).map(move |j| (i, j))).map(energy).sum()
}

/// Newton's second law. The gradient of an energy with respect to a length is a force.
fn rate(masses: &[Mass], quadrupole: &Quadrupole, motion: &Motion) -> Rate<Motion, Second> {
    let slopes: Vec<Force> = grad(|x| potential(masses, quadrupole, x), &motion.positions);
    MotionParts {
        positions: motion.velocities.clone(),
        velocities: slopes.iter().zip(masses).map(|(slope, mass)| -slope / mass).collect(),
    }
}

/// One step of the classical Runge-Kutta method, for any state.
fn rk4<X: HiType>(rate: impl Fn(&X) -> Rate<X, Second>, x: &X, dt: &Time) -> X {
    let a = rate(x);
    let b = rate(&x.advance(dt / 2.0, &a));
    let c = rate(&x.advance(dt / 2.0, &b));
    let d = rate(&x.advance(dt, &c));
    x.advance(dt / 6.0, &a.add(&d).add(&b.add(&c).scale(2.0)))
}

impl System {
    /// Each planet's position relative to the Sun, at `count` epochs that are `interval` apart.
    fn orbits(&self, count: usize, interval: &Time) -> Vec<Length> {
        let at_rest = Body {
            mass: self.sun.clone(),
            position: Length::zeros([3]),
            velocity: Velocity::zeros([3]),
        };
        let bodies = || [&at_rest].into_iter().chain(&self.planets);
        let masses: Vec<_> = bodies().map(|body| body.mass.clone()).collect();
        let start = Motion {
            positions: bodies().map(|body| body.position.clone()).collect(),
            velocities: bodies().map(|body| body.velocity.clone()).collect(),
        };

        let steps = (interval.value_in(YEAR).item().abs() * STEPS_PER_YEAR).ceil().max(1.0);
        let rate = |motion: &Motion| rate(&masses, &self.quadrupole, motion);
        let step = |motion: &Motion| (rk4(rate, motion, &(interval / steps)), ());
        let observe_and_advance = |motion: &Motion| {
            let (sun, planets) = (&motion.positions[0], &motion.positions[1..]);
            let (later, ()) = iterate(step, motion, steps as usize);
            (later, planets.iter().map(|planet| planet - sun).collect())
        };
        iterate(observe_and_advance, &start, count).1
    }

    /// How far the listed planets are from where the table has them.
    fn residuals(&self, table: &Table) -> Vec<Length> {
        let orbits = self.orbits(table.epochs, &table.interval);
        orbits.iter().zip(&table.positions).map(|(model, seen)| model - seen).collect()
    }

    /// Adds a planet on a circular orbit in the ecliptic, at the distance that Bode's rule gives.
    fn with_newcomer(&self, mass: &Mass, longitude: &Angle) -> Self {
        let (radius, obliquity) = (38.8 * AU, 23.4393 * DEG);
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
        let fit =
            least_squares(|step| residuals.add(&jacobian.apply(step)), &start.zero_tangent())?;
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
            let (rms, rms_without) = (report.rms, known.report.rms);
            return Ok(Discovery { position, mass, rms, rms_without });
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
}

fn run(options: &Options) -> Result<(), Box<dyn Error>> {
    let mut device = Device::current()?;
    device.open()?;
    let table = options.csv.as_deref().map_or_else(Table::bundled, Table::read)?;
    let epoch = options.epoch * YEAR;
    let (discovery, usage) = measure(|| discover(&table, &epoch));
    if device == Device::Auto {
        device = if usage.dispatches > 0 { Device::Vulkan(0) } else { Device::Cpu };
    }
    match options.json {
        true => println!("{}", discovery?.to_json(&device.open()?, usage.dispatches)),
        false => print!("{}", discovery?.describe(&epoch)),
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
