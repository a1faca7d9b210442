//! The Levenberg-Marquardt iteration, on plain numbers.
//!
//! The Jacobian's columns and the residuals are scaled to norm 1, so every quantity here is a
//! pure ratio, and nothing depends on the units of the problem.

use super::Stop;
use super::triangle::{Triangle, norm};

const FIRST_DAMPING: f64 = 1e-4;

pub(super) trait Problem {
    type Point;
    /// The relative rounding error of its arithmetic.
    fn epsilon(&self, x: &Self::Point) -> f64;
    fn residuals(&self, x: &Self::Point) -> Vec<f64>;
    /// The residuals' derivative by each parameter.
    fn columns(&self, x: &Self::Point) -> Vec<Vec<f64>>;
    /// The magnitude of each parameter, to which its rounding error is proportional.
    fn sizes(&self, x: &Self::Point) -> Vec<f64>;
    fn retract(&self, x: &Self::Point, step: &[f64]) -> Self::Point;
}

pub(super) struct Settings {
    pub max_iterations: usize,
    pub tolerance: f64,
}

pub(super) struct Outcome<X> {
    pub point: X,
    pub stop: Stop,
    pub iterations: usize,
    pub evaluations: usize,
    pub rms: f64,
}

/// The linear model of the residuals at one point. Its gains are fractions of the sum of squares.
struct Model {
    triangle: Triangle,
    column_norms: Vec<f64>,
    /// What an undamped step would gain.
    promise: f64,
    /// How far rounding the parameters moves the residuals, as a fraction of their norm.
    noise: f64,
}

impl Model {
    /// `None` if the Jacobian is not finite.
    fn new<P: Problem>(problem: &P, x: &P::Point, residuals: &[f64], epsilon: f64) -> Option<Self> {
        let (columns, size) = (problem.columns(x), norm(residuals));
        let column_norms: Vec<_> = columns.iter().map(norm).collect();
        if !column_norms.iter().all(|norm| norm.is_finite()) {
            return None;
        }
        let (mut triangle, mut equation) = (Triangle::new(columns.len()), Vec::new());
        for (i, residual) in residuals.iter().enumerate() {
            equation.clear();
            equation.extend(
                columns.iter().zip(&column_norms).map(|(column, &norm)| ratio(column[i], norm)),
            );
            equation.push(-residual / size);
            triangle.add(&mut equation);
        }
        // A trace of damping ignores the directions that only rounding error determines.
        let newton = triangle.solve(columns.iter().map(|_| epsilon.powf(0.625)));
        let effects: Vec<_> =
            problem.sizes(x).iter().zip(&column_norms).map(|(x, norm)| x * norm).collect();
        let (promise, noise) = (triangle.gain(&newton), epsilon * norm(&effects) / size);
        Some(Self { triangle, column_norms, promise, noise })
    }
}

/// A parameter with no effect has a column of zeros, and takes no step.
fn ratio(value: f64, column_norm: f64) -> f64 {
    if column_norm == 0.0 { 0.0 } else { value / column_norm }
}

/// An `Err` says what is wrong with the problem.
pub(super) fn minimise<P: Problem>(
    problem: &P,
    mut x: P::Point,
    settings: &Settings,
    mut progress: impl FnMut(usize, f64),
) -> Result<Outcome<P::Point>, String> {
    let (epsilon, mut residuals) = (problem.epsilon(&x), problem.residuals(&x));
    if residuals.is_empty() {
        return Err("needs at least one residual".into());
    }
    if let Some(i) = residuals.iter().position(|residual| !residual.is_finite()) {
        return Err(format!(
            "needs finite residuals at the start, but number {i} is {}",
            residuals[i]
        ));
    }
    let rms = |residuals: &[f64]| norm(residuals) / (residuals.len() as f64).sqrt();
    let (mut iterations, mut evaluations, mut damping) = (0, 1, FIRST_DAMPING);
    let mut largest_norms = Vec::new();

    let stop = 'fit: loop {
        let size = norm(&residuals);
        if size == 0.0 {
            break Stop::Converged;
        }
        let Some(model) = Model::new(problem, &x, &residuals, epsilon) else {
            break Stop::NotDifferentiable;
        };
        if model.column_norms.iter().all(|&norm| norm == 0.0) {
            break Stop::Stalled;
        }
        if model.promise <= settings.tolerance.max(model.noise.powi(2)) {
            break Stop::Converged;
        }
        if iterations == settings.max_iterations {
            break Stop::IterationLimit;
        }
        // A parameter whose effect has faded stays damped as before, so that it cannot run away.
        largest_norms.resize(model.column_norms.len(), 0.0);
        largest_norms.iter_mut().zip(&model.column_norms).for_each(|(a, b)| *a = b.max(*a));

        let mut growth = 4.0;
        loop {
            let weights =
                largest_norms.iter().zip(&model.column_norms).map(|(&a, &b)| ratio(a, b).max(1.0));
            let scaled = model.triangle.solve(weights.map(|weight| weight * damping.sqrt()));
            let expected = model.triangle.gain(&scaled);
            let step: Vec<_> =
                scaled.iter().zip(&model.column_norms).map(|(&s, &n)| ratio(s * size, n)).collect();
            let trial = problem.retract(&x, &step);
            let trial_residuals = problem.residuals(&trial);
            evaluations += 1;

            // This is NaN if a trial residual is, and then the step is refused.
            let gain = |(old, new): (&f64, &f64)| (old - new) / size * ((old + new) / size);
            let quality = residuals.iter().zip(&trial_residuals).map(gain).sum::<f64>() / expected;
            if quality > 1e-4 {
                let factor = (1.0 - (2.0 * quality.min(1.0) - 1.0).powi(3)).max(0.1);
                (x, residuals, damping) =
                    (trial, trial_residuals, (damping * factor).max(epsilon.powi(2)));
                break;
            }
            let can_shrink = expected > epsilon.powi(2);
            if !can_shrink || model.promise <= epsilon + 16.0 * model.noise {
                let hidden_by_rounding = model.promise <= epsilon.sqrt() + 16.0 * model.noise;
                break 'fit if hidden_by_rounding { Stop::Converged } else { Stop::Stalled };
            }
            (damping, growth) = (damping * growth, growth * 2.0);
        }
        iterations += 1;
        progress(iterations, rms(&residuals));
    };
    Ok(Outcome { point: x, stop, iterations, evaluations, rms: rms(&residuals) })
}
