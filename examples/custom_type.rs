//! A tutorial: a type of your own, with its own steps, gradients and operations.
//!
//! The type is a direction in a plane. It is stored as two numbers, but it can move in only one way.

use covector::solve::least_squares;
use covector::units::*;
use covector::{Array, ArrayLike, HiType, Linear, Lower, Metric, Result};
use covector::{
    check_grads, check_hitype, grad, hessian, on_host, overload, pair_for, primitive, rules,
};

// 1. The value. `Lower` lets it through `jit`, `vmap` and loops.

#[derive(Clone, Lower)]
struct Heading {
    cos: Array,
    sin: Array,
}

impl Heading {
    /// From −π to π.
    fn angle(&self) -> Angle {
        self.sin.atan2(&self.cos)
    }
}

// 2. A step from it, and a gradient at it. Each is generic, since a gradient's unit is the loss's.

#[derive(Linear)]
#[hi(dual = Torque)]
struct Turn<A = Angle>(A);

#[derive(Linear)]
#[hi(dual = Turn)]
struct Torque<A = Array>(A);

// 3. How a step is taken, and found. Every derivative follows from these two.

impl HiType for Heading {
    type Tangent = Turn;

    fn retract(&self, step: &Turn) -> Self {
        self.add(&Self::lift(&step.0))
    }

    fn local(&self, other: &Self) -> Turn {
        Turn(other.add(&self.neg()).angle())
    }
}

// 4. Its operations. They are methods, and also rules by which it can stand for a plain angle.

impl ArrayLike for Heading {
    type Element = f64;
    const ELEMENTWISE: bool = true;
}

#[rules]
impl Heading {
    fn lift(angle: &Angle) -> Self {
        Self { cos: angle.cos(), sin: angle.sin() }
    }

    fn add(&self, other: &Self) -> Self {
        let cos = &self.cos * &other.cos - &self.sin * &other.sin;
        Self { cos, sin: &self.sin * &other.cos + &self.cos * &other.sin }
    }

    fn neg(&self) -> Self {
        Self { cos: self.cos.clone(), sin: -&self.sin }
    }

    fn cos(&self) -> Array {
        self.cos.clone()
    }
}

// 5. An operation from outside: a Bessel function in plain Rust, with its derivative.

#[primitive(jvp = |(n, x), _, (_, dx)| 0.5 * (bessel(n - 1, x) - bessel(n + 1, x)) * dx)]
fn bessel(n: i32, x: &Array) -> Array {
    on_host(move |x| x.mapv(|x| libm::jn(n, x)), x, x)
}

/// The amplitude that a dish 2 wavelengths wide picks up, with the source `off` its axis.
fn amplitude(off: &Heading) -> Array {
    let x = std::f64::consts::TAU * &off.sin;
    2.0 * bessel(1, &x) / x
}

fn main() -> Result<()> {
    let needle = Heading::lift(&(170.0 * DEG));
    check_hitype(&needle)?;

    // A compass needle, in a function that was written for plain angles.
    let alignment = |angle: &Angle| (angle + 160.0 * DEG).cos();
    let energy = |needle: &Heading| -2.0 * JOULE * overload::<_, Array>(alignment, needle);
    let slope: Torque<Energy> = grad(energy, &needle);
    println!("the torque on the needle is {:.3}", -&slope.0);
    println!("a turn of 1° gains {:.4}", pair_for(&energy(&needle), &slope, &Turn(1.0 * DEG)));

    let step = Metric::from_hessian(hessian(energy, &needle)).step(&slope);
    println!("Newton's method turns it to {:.1}", needle.retract(&-step).angle().display_in(DEG));

    // A source's direction from the amplitudes in three dishes, across the jump at 180°.
    let dishes = Heading::lift(&(Array::from([165.0, 178.0, -170.0]) * DEG));
    let model = |source: &Heading| amplitude(&source.add(&dishes.neg()));
    check_grads(model, &needle)?;
    let seen = model(&Heading::lift(&(-176.0 * DEG)));
    let fit = least_squares(|source| model(source) - &seen, &needle)?;
    println!("the source is at {:.1}", fit.parameters.angle().display_in(DEG));
    Ok(())
}
