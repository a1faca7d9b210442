//! The planets' integrator on plain arrays, with units from `overload`, beside the typed one.

#[path = "../../../examples/neptune/orbits.rs"]
mod typed;

use crate::harness::{assert_near, failure, numbers, on_every_device};
use covector::types::Unitful;
use covector::units::*;
use covector::*;

#[derive(HiType)]
struct Plain {
    gravity: Array,
    quadrupole: Array,
    masses: Vec<Array>,
    positions: Vec<Array>,
    velocities: Vec<Array>,
    interval: Array,
}

const EPOCHS: usize = 4;
const STEPS: usize = 20;

/// The same method as the typed one. Body 0 is the Sun.
fn orbits(system: &Plain) -> Vec<Array> {
    type Motion = (Vec<Array>, Vec<Array>);
    let Plain { gravity, quadrupole, masses, .. } = system;
    let potential = |positions: &Vec<Array>| -> Array {
        let energy = |(i, j): (usize, usize)| {
            let distance = (&positions[i] - &positions[j]).norm();
            let ring = if j == 0 { quadrupole / distance.square() } else { Array::scalar(0.0) };
            -gravity * &masses[i] * (&masses[j] + ring) / distance
        };
        (0..masses.len()).flat_map(|i| (0..i).map(move |j| (i, j))).map(energy).sum()
    };
    let rate = |(positions, velocities): &Motion| -> Motion {
        let slopes = grad(potential, positions);
        (velocities.clone(), slopes.iter().zip(masses).map(|(slope, mass)| -slope / mass).collect())
    };
    let dt = &system.interval / STEPS as f64;
    let step = |x: &Motion| {
        let a = rate(x);
        let b = rate(&x.advance(&dt / 2.0, &a));
        let c = rate(&x.advance(&dt / 2.0, &b));
        let d = rate(&x.advance(&dt, &c));
        (x.advance(&dt / 6.0, &a.add(&d).add(&b.add(&c).scale(2.0))), ())
    };
    let observe_and_advance = |motion: &Motion| {
        let seen = motion.0[1..].iter().map(|planet| planet - &motion.0[0]).collect();
        (iterate(step, motion, STEPS).0, seen)
    };
    iterate(observe_and_advance, &(system.positions.clone(), system.velocities.clone()), EPOCHS).1
}

type Quantities = PlainParts<Unitful, Unitful, Vec<Unitful>, Vec<Unitful>, Vec<Unitful>, Unitful>;

fn with_units(system: &Quantities) -> Vec<Unitful> {
    overload(|parts| orbits(&Plain::from(PlainParts::clone(parts))), system)
}

/// Two planets, in types and in the mixed units of a table.
fn systems() -> (typed::System, Quantities) {
    let planets =
        [(317.8, [5.0, 1.0, 0.1], [-2.6, 12.9, 0.3]), (95.2, [-3.0, 9.0, -0.4], [-9.1, -3.1, 0.4])];
    let body = |(mass, x, v): (f64, [f64; 3], [f64; 3])| typed::Body {
        mass: mass * EARTH_MASS,
        position: Array::from(x) * AU,
        velocity: Array::from(v) * KM / S,
    };
    let quadrupole = 2.0 * EARTH_MASS * AU * AU;
    let typed =
        typed::System { sun: 1.0 * SOLAR_MASS, quadrupole, planets: planets.map(body).into() };

    let (one, vector) = (
        |text: &str| text.parse::<Unitful>().unwrap(),
        |x, unit| Unitful::new(Array::from(x), unit).unwrap(),
    );
    let (at_rest, [jupiter, saturn]) = ([0.0; 3], planets);
    let quantities = PlainParts {
        gravity: one("6.67430e-11 m^3 kg^-1 s^-2"),
        quadrupole: one("2 Mearth AU²"),
        masses: vec![one("1 Msun"), one("317.8 Mearth"), one("95.2 Mearth")],
        positions: vec![vector(at_rest, "km"), vector(jupiter.1, "AU"), vector(saturn.1, "AU")],
        velocities: vec![
            vector(at_rest, "m/s"),
            vector(jupiter.2, "km/s"),
            vector(saturn.2, "km/s"),
        ],
        interval: one("1 yr"),
    };
    (typed, quantities)
}

#[test]
fn it_agrees_with_the_typed_integrator_in_numbers_and_units() {
    let (typed, quantities) = systems();
    let expected: Vec<Length> = with_device(Device::Cpu, || typed.orbits(EPOCHS, &(1.0 * YEAR)));
    on_every_device(|| {
        for (got, expected) in with_units(&quantities).iter().zip(&expected) {
            assert_eq!(got.unit().to_string(), "au");
            assert_near(
                &numbers(&got.to_static::<Metre>().unwrap()),
                &numbers(expected),
                1e-12,
                "an orbit",
            );
        }
    });
}

#[test]
fn so_does_its_gradient() {
    let (typed, quantities) = systems();
    with_device(Device::Cpu, || {
        let expected = grad(|system| system.orbits(EPOCHS, &(1.0 * YEAR))[1].norm(), &typed);
        let got = grad(|system| with_units(system)[1].map(Array::norm), &quantities);
        assert_eq!(got.velocities[2].unit().to_string(), "au·s/km");
        let by_speed: Time = got.velocities[2].to_static().unwrap();
        assert_near(
            &numbers(&by_speed),
            &numbers(&expected.planets[1].velocity),
            1e-11,
            "by a velocity",
        );
        let by_mass = got.masses[1].to_static::<Quotient<Metre, Kilogram>>().unwrap()
            / &expected.planets[0].mass;
        assert_near(&by_mass.to_vec(), &[1.0], 1e-10, "by a mass");
    });
}

#[test]
fn a_wrong_constant_is_found_before_anything_runs() {
    let quantities =
        PlainParts { gravity: "6.67430e-11 m^3/(kg s)".parse().unwrap(), ..systems().1 };
    let (message, usage) = measure(|| failure(|| with_units(&quantities)));
    assert!(message.starts_with("cannot convert") && message.contains(file!()), "{message}");
    assert_eq!((usage.cpu_kernels, usage.dispatches, usage.reference_steps), (0, 0, 0));
}
