//! A Gaussian process through noisy readings of a tide gauge.
//!
//! Its time scale and its two deviations are those that make the readings most likely. One Cholesky
//! factorisation gives that likelihood and its gradient, and another the predictions with their errors.

use covector::linalg::Cholesky;
use covector::solve::Lbfgs;
use covector::types::Positive;
use covector::units::*;
use covector::{Array, HiType, Key, s};
use std::f64::consts::TAU;

const READINGS: usize = 200;

#[derive(HiType)]
struct Kernel {
    time_scale: Positive<Second>,
    signal: Positive<Metre>,
    noise: Positive<Metre>,
}

impl Kernel {
    /// Of the true level at each of some times with that at each of others.
    fn covariance(&self, rows: &Time, columns: &Time) -> Area {
        let lags = (rows.insert_axis(1) - columns) / self.time_scale.value();
        self.signal.value().square() * (-0.5 * lags.square()).exp()
    }

    fn of_readings(&self, times: &Time) -> Area {
        self.covariance(times, times) + self.noise.value().square() * Array::eye(times.len())
    }
}

/// The negative logarithm of the readings' density, per metre of each and up to a constant.
fn surprise(kernel: &Kernel, times: &Time, levels: &Length) -> Array {
    let (factors, levels) = (Cholesky::new(&(kernel.of_readings(times) / M / M)), levels / M);
    0.5 * (levels.matmul(factors.solve(&levels)) + factors.log_det())
}

/// The mean and the deviation of the true level at the `wanted` times.
fn predict(kernel: &Kernel, times: &Time, levels: &Length, wanted: &Time) -> (Length, Length) {
    let shared = kernel.covariance(times, wanted);
    let weights = Cholesky::new(&kernel.of_readings(times)).solve(&shared);
    let variance = kernel.signal.value().square() - (&weights * shared).sum_axis(0);
    (levels.matmul(weights), variance.sqrt())
}

fn tide(times: &Time) -> Length {
    1.2 * M * (TAU * times / (12.42 * HOUR)).sin() + 0.4 * M * (TAU * times / (23.93 * HOUR)).cos()
}

fn main() -> covector::Result<()> {
    let [when, errors] = Key::new(1).split();
    let times = when.uniform::<f64>([READINGS]) * 48.0 * HOUR;
    let levels = tide(&times) + errors.normal::<f64>([READINGS]) * 10.0 * CM;

    let start = Kernel {
        time_scale: Positive::new(&(2.0 * HOUR)),
        signal: Positive::new(&(1.0 * M)),
        noise: Positive::new(&(30.0 * CM)),
    };
    let scales = start.local(&Kernel {
        time_scale: Positive::new(&(4.0 * HOUR)),
        signal: Positive::new(&(2.0 * M)),
        noise: Positive::new(&(60.0 * CM)),
    });
    let best = Lbfgs::new(&scales).minimize(|kernel| surprise(kernel, &times, &levels), &start)?;
    let kernel = best.parameters;
    println!("converged: {}", best.report.converged());
    println!(
        "time scale {:.1} h, signal {:.1}, noise {:.1} cm",
        kernel.time_scale.value().value_in(HOUR),
        kernel.signal.value(),
        kernel.noise.value().value_in(CM),
    );

    // The readings end at 48 h.
    let wanted = Array::from([10.0, 30.0, 49.0, 52.0, 70.0]) * HOUR;
    let (mean, deviation) = predict(&kernel, &times, &levels, &wanted);
    for i in 0..wanted.len() {
        let time = wanted.slice(s![i]);
        println!(
            "at {:.0} h: {:.2} ± {:.2}, truly {:.2}",
            time.value_in(HOUR),
            mean.slice(s![i]),
            deviation.slice(s![i]),
            tide(&time),
        );
    }
    Ok(())
}
