//! Fits the noise levels of a Kalman filter, by maximum likelihood through an associative scan.
//!
//! A cart is pushed at random, and its position is measured with noise. Filtering looks sequential,
//! but what a stretch of measurements says can be joined to what the next one says, in any grouping
//! (Särkkä and García-Fernández, 2021). So the filter and its derivatives all run in parallel.

use covector::units::*;
use covector::{Along, Array, Cotangent, Covariance, HiType, Jacobian, Key, LinearMap, Tangent};
use covector::{grad, jacfwd, jit, scan, vmap};

const MEASUREMENTS: usize = 2000;

#[derive(HiType)]
struct Cart {
    position: Length,
    velocity: Velocity,
}

/// Standard deviations.
#[derive(HiType)]
struct Noise {
    push: Acceleration,
    sensor: Length,
}

/// What a stretch of measurements says. Given the state `x` before it, the state after it has mean
/// `transition·x + mean` and this `covariance`; and `x` itself has this `evidence` and `precision`.
#[derive(HiType)]
struct Stretch {
    transition: Jacobian<Cart, Cart>,
    mean: Tangent<Cart>,
    covariance: Covariance<Cart>,
    evidence: Cotangent<Cart>,
    precision: LinearMap<Cotangent<Cart>, Tangent<Cart>>,
}

fn join(a: &Stretch, b: &Stretch) -> Stretch {
    let weight = (LinearMap::identity(&a.mean) + &a.covariance * &b.precision).inverse();
    let (forward, backward) = (&b.transition * &weight, (&weight * &a.transition).transpose());
    Stretch {
        transition: &forward * &a.transition,
        mean: forward.apply(&(&a.mean + a.covariance.apply(&b.evidence))) + &b.mean,
        covariance: &forward * &a.covariance * b.transition.transpose() + &b.covariance,
        evidence: backward.apply(&(&b.evidence - b.precision.apply(&a.mean))) + &a.evidence,
        precision: &backward * &b.precision * &a.transition + &a.precision,
    }
}

fn at_rest() -> Cart {
    Cart { position: 0.0 * M, velocity: 0.0 * M / S }
}

fn advance(cart: &Cart, push: &Acceleration) -> Cart {
    let dt = 0.5 * S;
    let velocity = &cart.velocity + push * &dt;
    Cart { position: &cart.position + 0.5 * (&cart.velocity + &velocity) * dt, velocity }
}

/// The logarithm of each measurement's likelihood, given those before it, up to a constant.
fn log_likelihoods(noise: &Noise, measured: &Length) -> Array {
    let (origin, still) = (at_rest().zero_tangent(), Acceleration::zeros([]));
    let drift = jacfwd(|cart| advance(cart, &still), at_rest());
    let kick = jacfwd(|push| advance(&at_rest(), push), &still);
    let sensor = jacfwd(|cart: &Cart| cart.position.clone(), at_rest());
    let spread = &kick * LinearMap::from_deviations(&noise.push) * kick.transpose();
    let expected = |covariance: &Covariance<Cart>| {
        &sensor * covariance * sensor.transpose() + LinearMap::from_deviations(&noise.sensor)
    };

    let trust = sensor.transpose() * expected(&spread).inverse();
    let kept = LinearMap::identity(&origin) - &spread * &trust * &sensor;
    let stretch = |y: &Length| Stretch {
        transition: &kept * &drift,
        mean: (&spread * &trust).apply(y),
        covariance: &kept * &spread,
        evidence: (drift.transpose() * &trust).apply(y),
        precision: drift.transpose() * &trust * &sensor * &drift,
    };
    // The identity of `join`. With it, each result is for a cart that started at rest.
    let zero_slope = grad(|_| Array::scalar(0.0), at_rest());
    let nothing = Stretch {
        transition: LinearMap::identity(&origin),
        covariance: LinearMap::from_deviations(&origin),
        precision: LinearMap::zeros(&zero_slope, &origin),
        mean: origin,
        evidence: zero_slope,
    };
    let before =
        Along::axis(0).exclusive().associative_scan(join, &nothing, &vmap(stretch, measured));

    let surprise = |(before, y): &(Stretch, Length)| {
        let deviation =
            expected(&(&drift * &before.covariance * drift.transpose() + &spread)).deviations();
        let miss = y - (&sensor * &drift).apply(&before.mean);
        -0.5 * (miss / &deviation).square() - (deviation / M).log()
    };
    vmap(surprise, &(before, measured.clone()))
}

fn main() {
    let truth = Noise { push: 0.3 * M / S / S, sensor: 2.0 * M };
    let [pushes, errors] = Key::new(1).split().map(|key: Key| key.normal::<f64>([MEASUREMENTS]));
    let measured =
        scan(advance, at_rest(), &(pushes * &truth.push)).position + errors * &truth.sensor;

    // Fisher's scoring: the slopes of the single terms give the curvature of their sum.
    let improve = jit(|noise: &Noise| {
        let scores = jacfwd(|noise| log_likelihoods(noise, &measured), noise);
        let information = scores.transpose() * &scores;
        let slope = grad(|noise| log_likelihoods(noise, &measured).sum(), noise);
        (noise.retract(&information.solve(&slope)), information.inverse().deviations())
    });
    let mut noise = Noise { push: 0.1 * M / S / S, sensor: 1.0 * M };
    for step in 1..=50 {
        let (next, error) = improve(&noise);
        let change = noise.local(&next);
        noise = next;
        if (change.push / &error.push).hypot(change.sensor / &error.sensor).less(1e-3).item() {
            println!("from {MEASUREMENTS} measurements, in {step} steps:");
            println!("push   {:.3} ± {:.3}, truly {:.3}", noise.push, error.push, truth.push);
            println!("sensor {:.3} ± {:.3}, truly {:.3}", noise.sensor, error.sensor, truth.sensor);
            return;
        }
    }
    panic!("the fit did not settle");
}
