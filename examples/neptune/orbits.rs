//! The only physics here is Newton's potential energy. Forces are its gradient, and orbits follow
//! from those. The compiler checks every unit on the way.

use covector::integrate::rk4;
use covector::units::{constants::G, *};
use covector::{Array, HiType, Rate, grad};

const STEPS_PER_YEAR: f64 = 20.0;

/// A point mass.
#[derive(HiType, Clone)]
pub struct Body {
    pub mass: Mass,
    pub position: Length,
    pub velocity: Velocity,
}

/// The Sun, which includes the inner planets, and the outer planets around it.
#[derive(HiType, Clone)]
pub struct System {
    pub sun: Mass,
    /// From afar the inner planets are a ring, which pulls a little harder than a point would.
    pub quadrupole: Quadrupole,
    pub planets: Vec<Body>,
}

pub type Quadrupole = Array<f64, Si<Kilograms<1>, Metres<2>>>;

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

impl System {
    /// Each planet's position relative to the Sun, at `count` epochs that are `interval` apart.
    pub fn orbits(&self, count: usize, interval: &Time) -> Vec<Length> {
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
        let rate = |_: &Time, motion: &Motion| rate(&masses, &self.quadrupole, motion);
        let epochs = interval * <Array>::arange(count);
        let positions = rk4(rate, &start, &epochs, steps as usize).states.positions;
        positions[1..].iter().map(|planet| planet - &positions[0]).collect()
    }
}
