//! The vibrations of a water molecule, and how their frequencies depend on the atoms' masses.
//!
//! The coordinates are two lengths and an angle, so the stiffness and the mass have a unit for each block.
//! The squared frequencies come out in s⁻², and each mode is a change of those lengths and that angle.

use covector::units::constants::{ATOMIC_MASS, SPEED_OF_LIGHT};
use covector::units::*;
use covector::{
    Array, Cotangent, HiType, Linear, Scaled, Tangent, grad, hessian, jacrev, s, stack,
};
use std::f64::consts::TAU;

const PM: Named<Metre> = M.scaled("pm", 1e-12);
const ATTOJOULE: Named<Joule> = JOULE.scaled("aJ", 1e-18);

#[derive(HiType)]
struct Shape {
    bonds: Length,
    angle: Angle,
}

/// What goes with the rates of a shape, as a momentum goes with a velocity.
type Momenta = Scaled<Cotangent<Shape, Energy>, Second>;

/// The oxygen atom and then the hydrogen atoms, in their plane.
fn equilibrium() -> Length {
    let directions = Array::from([-52.26, 52.26]) * DEG;
    stack(1, [directions.cos(), directions.sin()]).pad([(1, 0), (0, 0)]) * 95.72 * PM
}

fn shape_of(atoms: &Length) -> Shape {
    let arms = atoms.slice(s![1..]) - atoms.slice(s![0]);
    let directions = arms.slice(s![.., 1]).atan2(arms.slice(s![.., 0]));
    Shape { bonds: arms.norm_axis(1), angle: directions.diff(0).sum() }
}

/// A harmonic force field, in which each bond also feels the other and the angle.
fn potential(shape: &Shape) -> Energy {
    let change = shape_of(&equilibrium()).local(shape);
    let (stretches, bend) = (change.bonds, change.angle);
    let springs = Array::from([[845.4, -10.1], [-10.1, 845.4]]) * NEWTON / M;
    0.5 * stretches.matmul(springs.matmul(&stretches))
        + 0.5 * 0.697 * ATTOJOULE * bend.square()
        + 2.19e-9 * NEWTON * stretches.sum() * bend
}

/// The kinetic energy of a molecule that neither drifts nor turns.
fn kinetic(masses: &Mass, momenta: &Momenta) -> Energy {
    let action = |atoms: &Length| {
        let shape = shape_of(atoms);
        momenta.bonds.matmul(shape.bonds) + &momenta.angle * shape.angle
    };
    0.5 * (grad(action, equilibrium()).square().sum_axis(1) / masses).sum()
}

/// The wavenumber and the shape of each mode.
fn vibrations(masses: &Mass) -> (Array<f64, Inverse<Metre>>, Tangent<Shape>) {
    let rest = shape_of(&equilibrium());
    let momenta: Momenta = grad(potential, &rest).times(0.0 * S);
    let mass = hessian(|momenta| kinetic(masses, momenta), &momenta).inverse();
    let (squares, modes) = hessian(potential, &rest).normal_modes(&mass);
    (squares.sqrt() / (TAU * SPEED_OF_LIGHT), modes)
}

fn main() {
    let masses = Array::from([15.995, 1.008, 1.008]) * ATOMIC_MASS;
    let (wavenumbers, modes) = vibrations(&masses);
    let slopes = jacrev(|masses| vibrations(masses).0, &masses).into_blocks();

    for (i, name) in ["bend", "symmetric stretch", "antisymmetric stretch"].iter().enumerate() {
        let (bonds, angle) = (modes.bonds.slice(s![i]), modes.angle.slice(s![i]));
        let scale = 1.0 * PM / bonds.slice(s![0]);
        println!("{name}: {:.0} /cm", wavenumbers.slice(s![i]) * CM);
        println!(
            "  the bonds change by {:.2} pm while the angle changes by {}°",
            (bonds * &scale).value_in(PM),
            (angle * scale).value_in(DEG).round().cast::<i32>(),
        );
        println!("  per dalton on O, H and H: {:.1} /cm", slopes.slice(s![i]) * ATOMIC_MASS * CM);
    }
    let heavy = Array::from([15.995, 2.014, 2.014]) * ATOMIC_MASS;
    println!("heavy water: {:.0} /cm", vibrations(&heavy).0 * CM);
}
